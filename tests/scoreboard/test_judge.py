"""Marks for what a result says about pairs of firms."""

from datetime import UTC, datetime
from types import SimpleNamespace as Fields

import polars as pl
import pytest

from undercut.audit.methods import DEFAULT_METHOD
from undercut.core.results.base import Flag
from undercut.core.results.firms import FirmPair, Moment
from undercut.scoreboard.draw import File
from undercut.scoreboard.judge import PairMarks, mark_pairs
from undercut.scoreboard.world import Following, Sample

LATE = Following("A", "B", 0.4, datetime(2024, 6, 1, tzinfo=UTC))
AROUND, AFTER = (("2024-05-20T00:00:00Z", "2024-06-02T00:00:00Z"), ("2024-06-01T03:00:00+02:00",) * 2)
PANEL = Fields(frame=pl.DataFrame({"seller": ["a1", "b1", "c1"], "owner": ["A", "B", "C"]}))


def pair(names, status, bound=1.0, since=None):
    moment = since and Moment(estimate=since[0], ci=since)
    return FirmPair.model_construct(
        leader=names[0], follower=names[1], status=status, bound=bound, since=moment
    )


def marks(*firms, outcome="findings", flags=(), copying=(LATE,), family="firms", **truth):
    result = Fields(
        method=DEFAULT_METHOD if firms else "aac-0.3.0",
        outcome=outcome,
        firms=firms,
        markets=[Fields(flags=flags)],
    )
    return mark_pairs(result, File(PANEL, None, Sample(None, None, copying=copying, **truth)), family)


def test_the_right_answer_gets_every_mark():
    assert marks(pair("AB", "finding", 0.5, AROUND), pair("BA", "clear", 0.1)) == PairMarks(
        named=True,
        pairs_found=True,
        wrong_pairs=False,
        copiers_cleared=False,
        starts_covered=True,
        bounds_true=True,
    )


@pytest.mark.parametrize("names", ["BA", "AC"])
def test_a_finding_about_others_does_not_find_the_copier(names):
    firms = pair("AB", "undecided"), pair(names, "finding")
    assert (marks(*firms).pairs_found, marks(*firms).wrong_pairs) == (False, True)
    assert marks(*firms).starts_covered is None
    assert marks(*firms, others_innocent=False).wrong_pairs is None


@pytest.mark.parametrize(
    ("status", "outcome", "cleared"),
    [
        ("clear", "inconclusive", True),
        ("responsive", "findings", True),
        ("undecided", "certificate", True),
        ("moves_together", "inconclusive", False),
    ],
)
def test_a_copier_is_cleared_by_its_status_or_by_the_outcome(status, outcome, cleared):
    assert marks(pair("AB", status), outcome=outcome).copiers_cleared is cleared


@pytest.mark.parametrize("since", [None, AFTER])
def test_a_start_that_is_unstated_or_too_late_is_a_miss(since):
    assert marks(pair("AB", "finding", since=since)).starts_covered is False


@pytest.mark.parametrize(
    ("share", "bound", "true"), [(0.2, 0.19, False), (0.2, 0.2, True), (1, 0.89, False), (1, 0.9, True)]
)
def test_a_bound_must_reach_the_true_share_of_an_honest_competitor_too(share, bound, true):
    marked = marks(pair("AB", "responsive", bound), copying=(), answering=(Following("A", "B", share),))
    assert marked == PairMarks(bounds_true=true)


def test_a_result_without_firms_accuses_the_owners_of_its_sellers():
    def flag(follower, severity):
        return Flag(name="n", severity=severity, summary="", seller=follower, rival="a1")

    assert marks(flags=[flag("b1", "high"), flag("c1", "medium")]) == PairMarks(
        named=True, pairs_found=True, wrong_pairs=False, copiers_cleared=False
    )


def test_a_pair_that_follows_is_named_but_not_found():
    marked = marks(pair("AB", "follows"), outcome="inconclusive")
    assert (marked.named, marked.pairs_found) == (True, False)
    assert marks(pair("AB", "moves_together"), pair("BA", "follows")).named is False


@pytest.mark.parametrize(("second", "cleared"), [("undecided", False), ("clear", True)])
def test_a_rule_on_several_rivals_is_cleared_only_with_all_of_them(second, cleared):
    copying = (Following("A", "B", None), Following("C", "B", None))
    marked = marks(pair("AB", "clear"), pair("CB", second), copying=copying, family="generated")
    assert (marked.copiers_cleared, marked.bounds_true) == (cleared, None)
