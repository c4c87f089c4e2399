"""A slice of the scoreboard, judged world by world with Wald's sequential test.

A world draws until the evidence settles it. One that errs in 30% of draws fails nine times in ten, and one
that errs in 5% fails less than once in 1,000.
"""

from functools import cache

import pytest
from scipy.stats import binom

from undercut.audit.methods import DEFAULT_METHOD, METHODS
from undercut.core.runner import Runner
from undercut.scoreboard.draw import draw_market
from undercut.scoreboard.judge import judge_market
from undercut.scoreboard.registry import find_world, select_worlds
from undercut.scoreboard.run import ScoreboardOptions, judge_worlds, summarise

GOOD, BAD = 0.05, 0.3
FALSE_ALARM, MISS = 0.001, 0.1
MARKETS, FILES = 8, 3
"""Of each world, in the bounds on all worlds together. The sequential test needs 8 draws at the least."""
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


def odds_of_bad(errors, draws):
    return (BAD / GOOD) ** errors * ((1 - BAD) / (1 - GOOD)) ** (draws - errors)


@cache
def verdict(world, number, method):
    return judge_market(find_world(world), 0, number, [method])[0]


def errs_too_often(world, is_error, method=DEFAULT_METHOD):
    errors = draws = 0
    while MISS < (odds := odds_of_bad(errors, draws)) < 1 / FALSE_ALARM:
        errors, draws = errors + is_error(verdict(world, draws, method)), draws + 1
    return odds > 1


def accused(one):
    return one.outcome == "findings"


def scoreboard(worlds, draws):
    verdicts = [verdict(world, number, DEFAULT_METHOD) for world in worlds for number in range(draws)]
    return summarise(
        verdicts, ScoreboardOptions(markets=draws, files=draws, world=worlds, method=DEFAULT_METHOD)
    )


def chance_of_failing(error_rate):
    """Exactly, over every sequence of draws."""
    failed, open_by_errors = 0.0, {0: 1.0}
    for draws in range(1, 400):
        reached = {
            errors: open_by_errors.get(errors, 0) * (1 - error_rate)
            + open_by_errors.get(errors - 1, 0) * error_rate
            for errors in range(min(open_by_errors), max(open_by_errors) + 2)
        }
        failed += sum(
            chance for errors, chance in reached.items() if odds_of_bad(errors, draws) >= 1 / FALSE_ALARM
        )
        open_by_errors = {
            errors: chance
            for errors, chance in reached.items()
            if MISS < odds_of_bad(errors, draws) < 1 / FALSE_ALARM
        }
    return failed


def test_the_rule_fails_a_bad_world_and_passes_a_good_one():
    assert chance_of_failing(BAD) > 1 - MISS
    assert chance_of_failing(GOOD) < FALSE_ALARM


@pytest.mark.slow
@pytest.mark.parametrize("world", [*COMPETITIVE, *INNOCENT_FIRMS])
def test_false_findings_are_rare_in_each_world(world):
    assert not errs_too_often(world, accused)


@pytest.mark.slow
@pytest.mark.parametrize("world", COPIERS)
def test_copiers_are_named_in_each_world_and_found_if_they_are_quick(world):
    """Nothing may show the cause of a slower answer, and the pair then has the status `follows`."""
    quick = "fast" in world or "part-time" in world
    assert not errs_too_often(world, lambda one: not (accused(one) if quick else one.named))


@pytest.mark.slow
def test_competitive_markets_are_rarely_accused():
    overall = scoreboard(COMPETITIVE, MARKETS).totals[0].scores[0]
    assert overall.false_findings.count <= most_errors(overall.false_findings.markets, 0.03)


@pytest.mark.slow
def test_independent_sellers_with_ample_data_get_certificates():
    world = find_world("generated-innocent")
    samples = {number: draw_market(world, 0, number) for number in range(300)}
    ample = [at for at, one in samples.items() if one.enough and one.design["kind"] == "independent"]
    refused = sum(verdict(world.name, at, DEFAULT_METHOD).outcome != "certificate" for at in ample)
    assert len(ample) >= 20 and refused <= most_errors(len(ample), 0.15)


def too_often(result, name, error_rate, errors=lambda rate: rate.count):
    """The worlds, and the pool of them, with more errors than that rate explains."""
    rates = {part.name: getattr(part.scores[0], name) for part in (*result.worlds, result.totals[0])}
    return [
        part for part, rate in rates.items() if rate and errors(rate) > most_errors(rate.markets, error_rate)
    ]


@pytest.mark.slow
def test_innocent_firms_are_rarely_accused():
    result = scoreboard(INNOCENT_FIRMS, MARKETS)
    assert too_often(result, "false_findings", 0.03) == []
    assert too_often(result, "bounds_true", 0.05, misses) == []


@pytest.mark.slow
def test_copying_firms_are_named_dated_and_not_cleared():
    result = scoreboard(COPYING_FIRMS, FILES)
    assert too_often(result, "named", 0.05, misses) == []
    assert too_often(result, "copiers_cleared", 0.01) == []
    assert too_often(result, "wrong_pairs", 0.03) == []
    assert too_often(result, "starts_covered", 0.1, misses) == []
    assert too_often(result, "bounds_true", 0.05, misses) == []


@pytest.mark.slow
def test_the_slice_can_tell_a_method_that_certifies_late_copiers():
    assert errs_too_often("lone-copier-years", lambda one: one.copiers_cleared, "aac-0.3.0")


@pytest.mark.slow
def test_the_slice_can_tell_a_method_that_mistakes_fetch_order_for_speed():
    assert errs_too_often("daily-scrape", accused, "aac-0.3.0")


@pytest.mark.slow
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
