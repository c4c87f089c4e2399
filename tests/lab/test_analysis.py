"""Contrasts on invented runs, whose p-values can be counted by hand."""

from pathlib import Path

import numpy as np

from undercut.lab.analysis import judge_contrasts
from undercut.lab.design import load_design
from undercut.lab.engine import Run

BLOCKS = 5
P = 2**-BLOCKS
"""One-sided, when the measure is positive in every block."""


def judged(*plans):
    """Each plan tests a measure against 0. The runs have a positive level and price, and no profit."""
    tables = (
        f'[[contrasts]]\nname = "{measure}"\nmeasure = "{measure}"\ndirection = "greater"\n{keys}\n'
        for measure, keys in plans
    )
    Path("study.toml").write_text(f"blocks = {BLOCKS}\n" + "".join(tables))
    values = np.arange(1.0, 1 + BLOCKS)[:, None]
    runs = [Run([1], {"level": value, "price": value}) for value in values]
    return judge_contrasts(load_design("study.toml"), runs, registered=())


def test_each_contrast_is_judged_at_its_own_alpha():
    usual, strict = judged(("level", ""), ("price", "alpha = 0.03"))
    assert (usual.q, usual.rejected, usual.verdict) == (P, True, "positive")
    assert (strict.q, strict.rejected, strict.verdict) == (P, False, "inconclusive")


def test_holms_correction_decides_the_verdict():
    for contrast in judged(("level", 'holm = "main"'), ("price", 'holm = "main"')):
        assert contrast.p < contrast.alpha < contrast.q == 2 * P
        assert (contrast.rejected, contrast.verdict) == (False, "inconclusive")


def test_a_contrast_that_could_not_be_tested_still_counts_in_its_family():
    tested, untested = judged(("level", 'holm = "main"'), ("profit", 'holm = "main"'))
    assert (tested.q, untested.p) == (2 * P, None)
    tested, _ = judged(("level", 'joint = "main"'), ("profit", 'joint = "main"'))
    assert (tested.q, tested.rejected) == (1, False)
