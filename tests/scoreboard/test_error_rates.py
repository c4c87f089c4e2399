"""A quick slice of the scoreboard. A method that meets its targets fails each bound once in 1,000 seeds."""

import pytest
from scipy.stats import binom

from undercut.audit.methods import DEFAULT_METHOD, METHODS
from undercut.core.runner import Runner
from undercut.scoreboard.options import ScoreboardOptions
from undercut.scoreboard.registry import select_worlds
from undercut.scoreboard.run import judge_worlds, summarise

MARKETS, FILES = 6, 3
FALSE_ALARM = 0.001
ORDINARY = [world.name for world in select_worlds(["conduct"]) if not world.hard]
COMPETITIVE = [name for name in ORDINARY if not name.startswith("copier")]
COPIERS = [
    f"copier-{kind}{crowd}" for kind in ("fast", "slow", "part-time", "ratchet") for crowd in ("", "-hidden")
]
INNOCENT_FIRMS = [
    *(f"chains-{name}" for name in ("costs-unseen", "weekly-cycle", "answers-small", "answers-seldom")),
    *(f"catalogue-{name}" for name in ("promotions", "list-prices", "answers-small")),
]
COPYING_FIRMS = [
    *(f"chains-copier-{name}" for name in ("wide", "towns", "late")),
    *(f"catalogue-copier-{name}" for name in ("duo", "gap")),
    "lone-copier-years",
]


def most_errors(markets, error_rate):
    return binom.isf(FALSE_ALARM, markets, error_rate)


def misses(rate):
    return rate.markets - rate.count


def scoreboard(worlds, method=DEFAULT_METHOD):
    options = ScoreboardOptions(markets=MARKETS, files=FILES, world=worlds, method=method)
    return summarise(judge_worlds(options, Runner()), options)


@pytest.fixture(scope="module")
def competitive():
    return scoreboard(COMPETITIVE)


def test_false_findings_are_rare_in_each_world_and_overall(competitive):
    counts = {world.name: world.scores[0].false_findings.count for world in competitive.worlds}
    assert {name: count for name, count in counts.items() if count > most_errors(MARKETS, 0.05)} == {}
    assert sum(counts.values()) <= most_errors(MARKETS * len(COMPETITIVE), 0.03)


def test_competitive_markets_with_enough_moves_get_certificates(competitive):
    certificates = competitive.totals[0].scores[0].certificates_given_enough
    assert certificates.markets > MARKETS * len(COMPETITIVE) / 2
    assert misses(certificates) <= most_errors(certificates.markets, 0.1)


def test_copiers_are_found():
    result = scoreboard(COPIERS)
    missed = {world.name: misses(world.scores[0].detections) for world in result.worlds}
    assert {name: count for name, count in missed.items() if count > most_errors(MARKETS, 0.05)} == {}
    assert sum(missed.values()) <= most_errors(MARKETS * len(COPIERS), 0.05)


def too_often(result, name, error_rate, errors=lambda rate: rate.count):
    """The worlds, and the pool of them, with more errors than that rate explains."""
    rates = {part.name: getattr(part.scores[0], name) for part in (*result.worlds, result.totals[0])}
    return [
        part for part, rate in rates.items() if rate and errors(rate) > most_errors(rate.markets, error_rate)
    ]


def test_innocent_firms_are_rarely_accused():
    result = scoreboard(INNOCENT_FIRMS)
    assert too_often(result, "false_findings", 0.03) == []
    assert too_often(result, "bounds_true", 0.05, misses) == []


def test_copying_firms_are_named_dated_and_not_cleared():
    result = scoreboard(COPYING_FIRMS)
    assert too_often(result, "pairs_found", 0.05, misses) == []
    assert too_often(result, "copiers_cleared", 0.01) == []
    assert too_often(result, "wrong_pairs", 0.03) == []
    assert too_often(result, "starts_covered", 0.1, misses) == []
    assert too_often(result, "bounds_true", 0.05, misses) == []


def test_the_slice_can_tell_a_method_that_certifies_late_copiers():
    assert too_often(scoreboard(["lone-copier-years"], "undercut-1"), "copiers_cleared", 0.01)


def test_the_slice_can_tell_a_method_that_mistakes_fetch_order_for_speed():
    (world,) = scoreboard(["daily-scrape"], "aac-0.3.0").worlds
    assert world.scores[0].false_findings.count > most_errors(MARKETS, 0.05)


@pytest.mark.parametrize(
    "name",
    [world.name for world in select_worlds(["conduct", "level"]) if world.name not in COMPETITIVE + COPIERS],
)
def test_every_other_world_can_be_audited(name):
    """The older methods take many seconds on a level world, and their results there are pinned."""
    methods = list(METHODS) if select_worlds([name])[0].family == "conduct" else [DEFAULT_METHOD]
    options = ScoreboardOptions(markets=1, world=name, method=methods)
    result = summarise(judge_worlds(options, Runner()), options)
    assert [score.inconclusive.markets for score in result.totals[0].scores] == [1] * len(methods)
