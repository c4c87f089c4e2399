"""The worked example on the watch's page is what the code gives."""

from pathlib import Path

import numpy as np

from undercut.audit.following.constants import FAST_SHARE
from undercut.audit.watch.scoring import capital

PAGE = Path(__file__).resolve().parents[2] / "docs" / "watch.md"


def test_the_evidence_in_the_example():
    for days in (5, 6, 7):
        won = capital(np.arange(days), np.ones(days), np.full(days, 0.02), FAST_SHARE)
        assert f"| {days} | {won / (728 * 6 * 100):.2g} |" in PAGE.read_text(encoding="utf-8")
