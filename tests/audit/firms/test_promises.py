"""The method's five promises, as properties of random markets."""

import re
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.audit import markets as sim
from tests.audit.firms.files import alone, audit, catalogue, copied, firms_of, town
from tests.audit.markets import DAY, HOUR, follower, wanderer

pytestmark = pytest.mark.slow

rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)
delays = st.sampled_from([(20, 200), (HOUR, 2 * HOUR), (4 * HOUR, 8 * HOUR)])

MORE_EVIDENCE = {
    "clean towns": lambda rng: [town(alone(rng), f"town {at}") for at in range(6)],
    "copied towns": lambda rng: [town(copied(rng), "South")],
    "clean years": lambda rng: [town(alone(rng, days=720), days_later=-721)],
    "a gap": lambda rng: [town(alone(rng, days=200), days_later=-1_500)],
    "an old row": lambda rng: [town([(np.zeros(1), np.full(1, 80.0))], days_later=-3_000)],
}


@given(rngs, delays, st.sampled_from(list(MORE_EVIDENCE)), st.sampled_from([25, 40, 90, 90]))
def test_more_evidence_never_clears(rng, delay, more, days):
    first = town(copied(rng, delay, days=days))
    before, after = audit(first), audit(first, *MORE_EVIDENCE[more](rng))
    if before.outcome == "findings":
        assert after.outcome != "certificate"
    if days == 90:
        assert (firms_of(before).status, firms_of(after).status) == ("finding", "finding")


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
    if evidence in ("nothing", "own towns"):
        assert result.outcome == "inconclusive"
        assert not any(market.outcome == "certificate" for market in result.markets)
        assert result.firms[0].needed
    else:
        assert (pair.status, pair.cause) == ("responsive", evidence.replace(" ", "_"))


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


@settings(max_examples=10)
@given(rngs, st.sampled_from([(0.2, 1), (0.3, 1), (1, 1 / 3), (1, 0.5)]), st.integers(10, 30))
def test_size_alone_makes_no_finding(rng, answer, towns):
    share, size = answer
    behaviour = {"rises": share, "cuts": share, "size": size, "own_per_day": 0.3}
    result = audit(*(town(copied(rng, days=200, **behaviour), f"town {at}") for at in range(towns)))
    assert (firms_of(result).status, result.outcome) == ("responsive", "certificate")
    assert firms_of(result).q < 1e-6


@settings(max_examples=8)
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
