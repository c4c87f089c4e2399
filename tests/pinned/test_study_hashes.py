"""A registration names a design by its hash, so a released study must keep it."""

import tomllib
from pathlib import Path

import pytest

from undercut.lab.design import load_design

RELEASED = tomllib.loads((Path(__file__).parent / "study_hashes.toml").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("name", RELEASED)
def test_a_built_in_study_keeps_its_design_hash(name):
    assert load_design(name).hash == RELEASED[name]
