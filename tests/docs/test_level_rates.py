"""The level page's error rates are those of the stored scoreboards, with no world left out."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from undercut.audit.options import DEFAULT_METHOD
from undercut.core.results.scoreboard import ScoreboardResult
from undercut.scoreboard.registry import select_worlds

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "level.md").read_text(encoding="utf-8")
RESULTS = [
    ScoreboardResult.model_validate_json(path.read_bytes())
    for path in sorted((ROOT / "docs" / "scoreboard").glob("level*/result.json"))
]
WORLDS = list({world.name: world for result in RESULTS for world in result.worlds}.values())
"""Each from the last run that holds it."""


def counted(worlds, name):
    rates = [getattr(world.scores[0], name) for world in worlds]
    return f"{sum(rate.count for rate in rates):,} of {sum(rate.markets for rate in rates):,}"


def test_the_runs_are_of_level_worlds_with_the_seeds_stated():
    assert WORLDS and {world.name for world in WORLDS} <= {world.name for world in select_worlds(["level"])}
    assert all(result.methods == (DEFAULT_METHOD,) and f"--seed {result.seed}" in PAGE for result in RESULTS)


@pytest.mark.parametrize(
    ("heading", "rates"),
    [
        ("competitive", ("false_findings", "certificates")),
        ("coordinated", ("detections", "false_certificates")),
    ],
)
def test_the_table_holds_the_stored_counts(heading, rates):
    """A row takes the worlds that it matches, and that no earlier row took."""
    left = [world for world in WORLDS if getattr(world.scores[0], rates[0])]
    for row in PAGE.split(f"| {heading} worlds |")[1].split("\n\n")[0].splitlines()[2:]:
        names, *figures = (cell.strip() for cell in row.strip("|").split("|"))
        patterns = re.findall("`(.+?)`", names)
        worlds = [world for world in left if any(fnmatchcase(world.name, one) for one in patterns)]
        assert figures == [counted(worlds, name) for name in rates], names
        assert {world.hard for world in worlds} == {"†" in names}, names
        left = [world for world in left if world not in worlds]
    assert not left


def test_the_readme_gives_the_learners_count():
    learners = [world for world in WORLDS if world.name.startswith("learners-")]
    assert f"[{counted(learners, 'detections')}](docs/level.md" in (ROOT / "README.md").read_text(
        encoding="utf-8"
    )
