"""The corrections for trying many pairs and many hypotheses are made where they must be, and nowhere else."""

import numpy as np
import polars as pl
import pytest

from tests.audit import markets as sim
from tests.audit.following.files import alone, audit, case_of, firms_of, pair_of, town
from tests.audit.markets import DAY, HOUR, wanderer
from undercut.audit.following.constants import DOUBT_LEVEL, FINDING_LEVEL
from undercut.audit.following.decision import PairContext, decide
from undercut.audit.following.scan import scan

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def strangers():
    """Forty-eight ordered pairs of firms that meet neither Alder nor Birch."""
    rng = np.random.default_rng(1)
    return [
        town(alone(rng, 4, per_day=0.5), f"town {at}", firms=[f"{at}{letter}" for letter in "abcd"])
        for at in range(4)
    ]


def test_independent_sellers_seldom_have_a_small_p():
    rng = np.random.default_rng(0)
    pairs = [pair for _ in range(3) for pair in audit(sim.frame(alone(rng, 8, per_day=2, days=120))).firms]
    assert np.mean([pair.p <= DOUBT_LEVEL for pair in pairs]) <= DOUBT_LEVEL
    assert np.mean([pair.bars_certificate for pair in pairs]) <= 0.02


def test_a_finding_must_be_surer_among_many_pairs(strangers):
    lost = 0
    for rises in range(6, 14):
        rng = np.random.default_rng(rises)
        times = (np.arange(rises) + rng.uniform(0.1, 0.9, rises)) * 90 / rises * DAY
        sellers = [
            sim.from_steps(times + late, rng.uniform(0.02, 0.025, rises))
            for late in (0, rng.uniform(10, 250, rises))
        ]
        few, many = (firms_of(audit(town(sellers), *others)) for others in ((), strangers))
        assert many.q == pytest.approx(min(50 * many.p, 1), rel=0.01)
        assert many.status != "finding" or many.q <= FINDING_LEVEL
        lost += few.status == "finding" != many.status
    assert lost


def decided(prices, pairs_in_the_file=1):
    pair = pair_of(prices, "Alder", "Birch")
    context = PairContext(pairs_in_the_file, frozenset(), case_of(prices).timeline, passed_on=0.0)
    return decide(pair, scan(pair, pair.plan.least), None, context)


def test_a_doubt_is_not_weakened_by_many_pairs():
    """Birch copies Alder's last few rises, after a long history that would clear it."""
    doubted = []
    for rises in range(1, 7):
        rng = np.random.default_rng(rises)
        clean, times = alone(rng, days=200), (np.arange(rises + 1) * 1.4 + rng.random(rises + 1) / 4) * DAY
        steps = 1.02 ** np.arange(rises + 1)
        rising = [(times + late, one[1][-1] * steps) for late, one in zip((0, 120), clean, strict=True)]
        prices = pl.concat([town(clean), town(rising, days_later=200)])
        few, many = (decided(prices, pairs).status not in ("clear", "responsive") for pairs in (1, 10**12))
        assert few == many
        doubted.append(few)
    assert (doubted[0], doubted[-1]) == (False, True)


@pytest.mark.parametrize("seed", range(3))
def test_the_bound_holds_for_the_last_stretch(seed):
    """In the last quarter, Birch copies Alder's smaller rises. By size that is next to nothing."""
    rng = np.random.default_rng(seed)
    leader, cuts = wanderer(rng, per_day=2, days=600), sim.arrivals(rng, 2, 600)[1:]
    times, steps = leader[0][1:], np.diff(np.log(leader[1]))
    late = (times > 440 * DAY) & (steps > 0)
    chosen = late & (steps < np.quantile(steps[late], 0.4))
    rival = sim.from_steps(
        np.r_[times[chosen] + HOUR / 2, cuts], np.r_[steps[chosen], np.full(len(cuts), -0.0003)]
    )
    assert decided(town([leader, rival])).views.bound >= 0.35
