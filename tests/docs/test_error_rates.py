"""The manual's error rates are those of the scoreboards stored beside it."""

from pathlib import Path

import pytest

from undercut.core.results.scoreboard import ScoreboardResult
from undercut.evidence.folder import open_result
from undercut.report.scoreboard import manual_tables

ROOT = Path(__file__).parents[2]
ON_THE_PAGE = [
    "conduct",
    "firms",
    "real",
    *sorted(path.name for path in ROOT.glob("docs/scoreboard/generated*")),
]


def stored(family):
    return open_result(ROOT / "docs" / "scoreboard" / family, ScoreboardResult)


@pytest.mark.parametrize("family", ON_THE_PAGE)
def test_the_scoreboards_page_holds_the_stored_tables(family):
    page = (ROOT / "docs" / "scoreboard.md").read_text(encoding="utf-8")
    assert f"\n\n{manual_tables(stored(family))}\n" in page


@pytest.mark.parametrize(
    ("row", "family", "prefix"),
    [
        ("simulated leaders", "generated", ""),
        ("real leaders", "generated-real", ""),
        ("lone sellers", "conduct", ""),
        ("chains and catalogues", "firms", ""),
        ("New South Wales", "real", "nsw-"),
        ("Western Australian", "real", "wa-"),
        ("Canadian grocers", "real", "grocers-"),
    ],
)
def test_the_readmes_headline_adds_up_the_stored_worlds(row, family, prefix):
    scores = [world.scores[0] for world in stored(family).worlds if world.name.startswith(prefix)]

    def total(name):
        rates = [rate for score in scores if (rate := getattr(score, name))]
        return f"{sum(rate.count for rate in rates):,} of {sum(rate.markets for rate in rates):,}"

    found = "detections" if family == "conduct" else "pairs_found"
    lines = (ROOT / "README.md").read_text(encoding="utf-8").splitlines()
    (line,) = (line for line in lines if line.startswith("|") and row in line)
    columns = ("false_findings", "innocents_following", "named", found, "false_certificates")
    assert line.endswith(f"| {' | '.join(map(total, columns))} |")
