"""Five promises about a pair of firms, as properties of random markets."""

import re
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.audit import markets as sim
from tests.audit.following.files import alone, audit, catalogue, copied, firms_of, named, town
from tests.audit.markets import DAY, HOUR, follower, wanderer

pytestmark = pytest.mark.slow

few = settings(max_examples=15, phases=[Phase.generate])
rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)
delays = st.sampled_from([(20, 200), (HOUR, 2 * HOUR), (4 * HOUR, 8 * HOUR)])

MORE_EVIDENCE = {
    "clean towns": lambda rng: [town(alone(rng), f"town {at}") for at in range(6)],
    "copied towns": lambda rng: [town(copied(rng), "South")],
    "clean years": lambda rng: [town(alone(rng, days=720), days_later=-721)],
    "a gap": lambda rng: [town(alone(rng, days=200), days_later=-1_500)],
    "an old row": lambda rng: [town([(np.zeros(1), np.full(1, 80.0))], days_later=-3_000)],
}


@few
@given(rngs, delays, st.sampled_from(list(MORE_EVIDENCE)), st.sampled_from([25, 40, 90, 90]))
def test_more_evidence_never_clears(rng, delay, more, days):
    first = town(copied(rng, delay, days=days))
    before, after = audit(first), audit(first, *MORE_EVIDENCE[more](rng))
    if before.outcome != "certificate":
        assert after.outcome != "certificate"
    if days == 90:
        assert ("Alder", "Birch") in named(before) & named(after)


@few
@given(rngs, st.floats(0, 1), st.booleans())
def test_a_certificate_is_a_bound_that_holds_for_the_whole_and_the_last_stretch(rng, share, late):
    leader = wanderer(rng, per_day=2, days=200)
    steps, times = np.diff(np.log(leader[1])), leader[0][1:]
    chosen = (rng.random(len(steps)) < share) & (times > 150 * DAY * late)
    own = sim.arrivals(rng, 0.5, 200)[1:]
    rival = sim.from_steps(
        np.r_[times[chosen] + HOUR / 2, own], np.r_[steps[chosen], rng.normal(0, 0.015, len(own))]
    )
    result = audit(town([leader, rival]))
    pair, rises = firms_of(result), steps > 0.002
    if pair.is_cleared:
        assert max(chosen[rises].mean(), chosen[rises & (times > 150 * DAY)].mean()) <= pair.bound < 0.5
        assert pair.bound <= int(re.search(r"at most (\d+)%", pair.summary)[1]) / 100
    if result.outcome == "certificate":
        stated = int(re.search(r"more than (\d+)%", result.reasons[0])[1]) / 100
        assert all(one.is_cleared and one.bound <= stated for one in result.firms)
    assert pair.share.ci[0] <= pair.share.estimate <= pair.share.ci[1] <= pair.bound


@few
@given(rngs, st.integers(2, 4), st.sampled_from(["nothing", "costs", "own towns", "other owners"]))
def test_a_possible_innocent_cause_earns_no_certificate_without_evidence(rng, sellers, evidence):
    cost = wanderer(rng, per_day=0.5, days=200)

    def passing_on(number):
        return [follower(rng, cost, (0, 6 * HOUR)) for _ in range(number)]

    parts = [town(passing_on(sellers))]
    if evidence == "own towns":
        parts += [town(passing_on(sellers), name) for name in ("South", "East")]
    if evidence == "other owners":
        parts += [town(passing_on(2), name, firms=(f"{name} 1", f"{name} 2")) for name in ("South", "East")]
    result = audit(*parts, costs=sim.cost_index(cost) if evidence == "costs" else None)
    pair = firms_of(result)
    assert result.outcome != "findings"
    if evidence != "costs":
        assert result.outcome == "inconclusive"
        assert not any(market.outcome == "certificate" for market in result.markets)
        assert result.firms[0].needed
    else:
        assert (pair.status, pair.cause) == ("responsive", "costs")


@few
@given(
    rngs,
    st.lists(st.tuples(st.sampled_from([0, 400, 800]), st.sampled_from([0.1, 3])), min_size=2, max_size=4),
)
def test_every_pair_that_meets_gets_an_answer_and_no_other(rng, sellers):
    def polls(start, per_day):
        times, prices = sim.polled(wanderer(rng, per_day), sim.DAYS)
        return times + start * DAY, prices

    result = audit(town([polls(*seller) for seller in sellers]))
    starts = dict(zip(("Alder", "Birch", "Cedar", "Dogwood"), (start for start, _ in sellers), strict=False))
    meeting = {
        (one, other) for one in starts for other in starts if one != other and starts[one] == starts[other]
    }
    assert {(pair.leader, pair.follower) for pair in result.firms} == meeting
    assert len(result.markets[0].pairs) == len(meeting)
    for pair in result.firms:
        assert 0 <= pair.share.ci[0] <= pair.share.estimate <= pair.share.ci[1] <= pair.bound <= 1
        assert (pair.median_delay_s or DAY) >= DAY
    decided = [pair.share.ci[0] for pair in result.firms if pair.status == "clear"]
    assert decided == sorted(decided, reverse=True)


def test_size_alone_names_nobody_and_usually_leaves_the_certificate():
    """A group of items, or the last stretch, may by luck be too unsure to bound."""
    certified = 0
    for seed, (share, size) in enumerate([(0.2, 1), (0.3, 1), (1, 0.2)] * 3):
        rng, behaviour = np.random.default_rng(seed), {"rises": share, "cuts": share, "size": size}
        parts = (town(copied(rng, days=200, own_per_day=0.3, **behaviour), f"town {at}") for at in range(12))
        result = audit(*parts)
        assert not named(result)
        assert share == 1 or firms_of(result).q < 1e-6
        certified += result.outcome == "certificate"
    assert certified >= 6


@settings(few, max_examples=4)
@given(rngs, st.integers(1, 10))
def test_a_follower_of_half_of_each_move_is_neither_accused_nor_certified(rng, towns):
    parts = (town(copied(rng, days=200, size=0.5, own_per_day=0.3), f"town {at}") for at in range(towns))
    assert audit(*parts).outcome == "inconclusive"


@settings(few, max_examples=4)
@given(rngs, st.floats(0.01, 100))
def test_names_row_order_and_currency_change_no_answer(rng, rate):
    def answers(result, names):
        return {
            (names.get(one.leader, one.leader), names.get(one.follower, one.follower)): (
                one.status,
                one.share,
                one.p,
            )
            for one in result.firms
        }

    prices, swap = catalogue(rng, lambda product, day: product < 20, products=40), {"Alder": "Zelkova"}
    changed = prices.with_columns(pl.col("seller").replace(swap), pl.col("price") * rate).reverse()
    assert answers(audit(changed), {"Zelkova": "Alder"}) == answers(audit(prices), {})


def test_start_dates_intervals_cover_the_truth():
    began, covered = datetime.fromtimestamp(sim.MONDAY + 80 * DAY, UTC), 0
    for seed in range(20):
        since = firms_of(audit(catalogue(np.random.default_rng(seed), lambda _, day: day >= 80, 2, 30))).since
        earliest, latest = map(datetime.fromisoformat, since.ci)
        covered += earliest <= began <= latest
        assert (latest - earliest).days < 45
    assert covered >= 17
