"""Chains, catalogues and long histories get one answer for each pair of firms."""

from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.audit import markets as sim
from tests.audit.following.files import alone, audit, catalogue, copied, firms_of, town
from tests.audit.markets import DAY, HOUR, follower, wanderer
from undercut import audit_prices
from undercut.audit.following import constants, examine
from undercut.core.results.audit import AuditResult
from undercut.scoreboard.judge import judge_market
from undercut.scoreboard.registry import find_world

CASES = Path(__file__).parent / "cases"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def case(name):
    return audit_prices(CASES / f"{name}.csv", workers=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "status", "outcome"),
    [
        ("one-town", "follows", "inconclusive"),
        ("two-towns", "follows", "inconclusive"),
        ("copier", "finding", "findings"),
        ("copier-with-one-old-row", "finding", "findings"),
    ],
)
def test_a_copier_throughout_is_named_with_no_start(name, status, outcome):
    result = case(name)
    assert [(pair.follower, pair.status, pair.since) for pair in result.firms] == [
        ("Birch", status, None),
        ("Alder", "clear", None),
    ]
    assert {result.outcome, *(market.outcome for market in result.markets)} == {outcome}


@pytest.mark.parametrize("name", ["copier-after-clean-years", "copier-after-a-gap"])
def test_a_late_copier_is_found_and_dated(name):
    pair = firms_of(case(name))
    assert (pair.status, pair.extent) == ("finding", "period")
    assert pair.since.ci[0] < "2024-01-01" < pair.since.estimate < "2024-01-04"
    assert pair.share.ci[0] > 0.9


def test_sellers_who_never_traded_at_the_same_time_are_no_pair():
    result = case("successors")
    assert result.outcome == "certificate"
    assert all("Alder" in (pair.leader, pair.follower) for pair in (*result.firms, *result.markets[0].pairs))


def test_no_stated_delay_is_shorter_than_the_records_step():
    result = case("daily-noise")
    assert result.outcome == "certificate"

    def delays(value, key=""):
        if key == "window_s":  # Its ends lie between two polls, and are never stated.
            return []
        if isinstance(value, dict):
            return [delay for name, inner in value.items() for delay in delays(inner, name)]
        if isinstance(value, list):
            return [delay for inner in value for delay in delays(inner, key)]
        return [value] if value is not None and (key.endswith("_s") or key == "seconds") else []

    stored = result.model_dump(mode="json", include={"firms", "markets", "reasons"})
    assert min(delays(stored)) == DAY
    assert not any(unit in str(stored) for unit in (" second", " minute", " hour"))


def test_a_copier_who_stopped_has_both_dates(rng):
    parts = [town(alone(rng), days_later=-91), town(copied(rng)), town(alone(rng), days_later=91)]
    pair = firms_of(audit(*parts))
    assert (pair.status, pair.since.estimate[:7], pair.until.estimate[:7]) == (
        "follows",
        "2024-01",
        "2024-03",
    )


def test_one_move_across_a_whole_chain_counts_about_once(rng):
    times = np.array([0, 11, 30, 53, 69, 90]) * DAY + rng.uniform(0, DAY, 6)
    prices = 100 * 1.03 ** np.array([0, 1, 2, 3, 4, 3])
    result = audit(*(town([(times, prices), (times + 2 * HOUR, prices)], f"town {at}") for at in range(100)))
    pair = firms_of(result)
    assert (result.outcome, pair.items, pair.rises) == ("inconclusive", 100, 400)
    assert pair.share.ci[0] < 0.6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("copies", "extent", "share"),
    [
        (lambda product, day: True, "whole", 1),
        (lambda product, day: product % 5 == 0, "group", 0.2),
        (lambda product, day: day > 100, "period", 1),
    ],
)
def test_copying_product_by_product(rng, copies, extent, share):
    result = audit(catalogue(rng, copies, products=150))
    pair = firms_of(result)
    assert [one for one in result.firms if not one.is_cleared] == [pair]
    assert (pair.status, pair.extent, pair.median_delay_s) == ("finding", extent, DAY)
    assert pair.share.estimate == pytest.approx(share, abs=0.07)
    assert "certificate" not in {market.outcome for market in result.markets}


@pytest.mark.slow
def test_shared_shocks_are_no_finding_but_a_copier_among_them_is(rng):
    assert audit(catalogue(rng, firms=4, rate=0.005, shared=0.03)).outcome == "inconclusive"
    result = audit(catalogue(rng, lambda *_: True, firms=4, products=120, rate=0.03, shared=0.02))
    assert [(pair.leader, pair.follower) for pair in result.firms if pair.claim] == [("Alder", "Birch")]


@pytest.mark.slow
def test_the_examples_are_rows_of_the_file(rng):
    prices = catalogue(rng, lambda *_: True)
    rows, pair = set(prices.iter_rows()), firms_of(audit(prices))
    assert len(pair.examples) == 10
    for one in pair.examples:
        assert (datetime.fromisoformat(one.leader_time), "Alder", one.product, one.leader_to) in rows
        assert (datetime.fromisoformat(one.follower_time), "Birch", one.product, one.follower_to) in rows
        assert (one.leader_to > one.leader_from, one.latency_s) == (True, DAY)
    assert sum(stretch.rises for stretch in pair.timeline) == pair.rises


def test_parallelism_sees_rivals_who_make_the_same_moves_half_a_day_apart(rng):
    leader = wanderer(rng, per_day=1, days=200)
    [market] = audit(town([leader, follower(rng, leader, (10 * HOUR, 14 * HOUR))])).markets
    assert all(pair.indices.ppi > 0.85 > 0.4 > pair.conduct.chance.ppi for pair in market.pairs)


@pytest.mark.slow
def test_what_would_settle_it_is_never_what_was_given(rng):
    cost = wanderer(rng, per_day=0.8)
    prices = town([follower(rng, cost, (0, DAY)) for _ in range(3)])
    early = sim.cost_index(tuple(part[cost[0] < 30 * DAY] for part in cost))
    assert firms_of(audit(prices)).needed.startswith("Costs")
    assert not any((pair.needed or "").startswith("Costs") for pair in audit(prices, costs=early).firms)


def test_many_thin_pairs_are_counted_and_change_no_answer(rng, monkeypatch):
    prices = catalogue(rng, lambda *_: True)
    whole = audit(prices)
    monkeypatch.setattr(examine, "MOST_THIN_PAIRS", 359)
    counted = audit(prices)
    assert (whole.scope.pairs_not_stored, counted.scope.pairs_not_stored) == (0, 360)
    assert not any(market.pairs for market in counted.markets)
    assert "360 pairs of outlets" in counted.notes[0]
    assert counted.firms == whole.firms
    assert [market.outcome for market in counted.markets] == [market.outcome for market in whole.markets]


def test_a_finding_keeps_its_thin_pairs_while_the_others_are_counted(rng, monkeypatch):
    prices = catalogue(rng, lambda *_: True)
    whole = audit(prices)
    monkeypatch.setattr(examine, "MOST_THIN_PAIRS_LISTED", 359)
    counted = audit(prices)
    assert 0 < counted.scope.pairs_not_stored < 360
    assert counted.firms == whole.firms
    for one, other in zip(counted.markets, whole.markets, strict=True):
        assert one.pairs == tuple(pair for pair in other.pairs if pair.status == "finding")
        assert one.model_dump(exclude={"pairs"}) == other.model_dump(exclude={"pairs"})


def test_pairs_too_large_to_keep_give_the_same_result(rng, monkeypatch):
    prices = catalogue(rng, lambda product, day: day > 70)
    kept = audit(prices)
    monkeypatch.setattr(examine, "MOST_BYTES_KEPT", 0)
    assert audit(prices) == kept


@pytest.mark.slow
def test_any_number_of_workers_gives_the_same_bytes_and_the_result_reads_back(rng):
    prices = catalogue(rng, lambda product, day: day > 70, firms=4)
    one, several = (audit_prices(prices, workers=workers).model_dump_json() for workers in (1, 3))
    assert one == several == AuditResult.model_validate_json(one).model_dump_json()


def test_every_constant_is_stored(rng):
    stored = audit(town(alone(rng))).parameters["following"]
    assert stored["copy_size"] == constants.COPY_SIZE
    assert len(stored) == sum(name.isupper() for name in vars(constants))


def test_the_table_of_firms_is_flat(rng):
    result = audit(town(alone(rng), days_later=-91), town(copied(rng)))
    row, pair = result.to_frame("firms").row(0, named=True), firms_of(result)
    assert (row["share_low"], row["share"], row["share_high"]) == (
        pair.share.ci[0],
        pair.share.estimate,
        pair.share.ci[1],
    )
    assert (row["since"], row["input_hash"]) == (pair.since.estimate, result.input_hash)
    assert result.to_frame("pairs").select(pl.col("method").unique()).item() == "undercut-3"


@pytest.mark.parametrize("bought", [True, False])
def test_an_outlet_that_changes_hands_is_a_rival_while_its_owner_is_another(rng, bought):
    late = pl.col("time") > datetime.fromisoformat("2024-03-10T00:00Z")
    owner = pl.when(late if bought else ~late).then(pl.lit("Alder")).otherwise("owner")
    result = audit(town(copied(rng, (60, 90), per_day=3)).with_columns(owner=owner))
    pair = firms_of(result)
    assert (result.outcome, pair.status) == ("findings", "finding")
    assert all((one.leader_time < "2024-03-10") == bought for one in pair.examples)


def test_a_copier_that_reaches_the_leaders_price_in_steps(rng):
    times, prices = wanderer(rng, per_day=0.4, days=200)
    steps = np.tile(np.diff(np.log(prices)) / 3, 3)
    rival = sim.from_steps(np.concatenate([times[1:] + hours * HOUR for hours in (1, 2, 3)]), steps)
    assert (
        firms_of(audit(town([(times, prices), (rival[0], rival[1] * prices[0] / 100)]))).status == "follows"
    )


def test_copying_that_began_days_ago_earns_no_certificate(rng):
    times = np.array([0, 1.2, 3.1, 4.4, 6.3]) * DAY
    clean = alone(rng, days=200)
    rising = [
        (times + late, one[1][-1] * 1.02 ** np.arange(5)) for late, one in zip((0, 120), clean, strict=True)
    ]
    assert audit(town(clean)).outcome == "certificate"
    assert audit(town(clean), town(rising, days_later=200)).outcome == "inconclusive"


def test_costs_do_not_clear_a_copier_of_the_few_rises_that_they_leave(rng):
    cost = wanderer(rng, per_day=0.3, days=200)
    own = np.array([40, 90, 140]) * DAY
    quiet = [
        time for time in (own[:, None] + np.arange(20) * DAY).ravel() if np.abs(cost[0] - time).min() > DAY
    ][::17]
    leader = sim.from_steps(
        np.r_[cost[0][1:] + HOUR, quiet], np.r_[np.diff(np.log(cost[1])), np.full(len(quiet), 0.05)]
    )
    result = audit(town([leader, follower(rng, leader, (HOUR, 2 * HOUR))]), costs=sim.cost_index(cost))
    assert len(quiet) == 3
    assert (firms_of(result).status, firms_of(result).cause) == ("follows", "costs")


@pytest.mark.parametrize(("waits_for", "status"), [("leader", "follows"), ("cost", "responsive")])
def test_where_costs_prompt_every_rise_they_clear_only_a_firm_that_does_not_wait_for_the_leader(
    rng, waits_for, status
):
    cost = wanderer(rng, per_day=0.3, days=200)
    moved, steps = cost[0][1:], np.diff(np.log(cost[1]))
    led = moved + rng.uniform(HOUR, 4 * HOUR, len(moved))
    after = led if waits_for == "leader" else moved + 4 * HOUR
    sellers = [sim.from_steps(times, steps) for times in (led, after + rng.uniform(600, 1800, len(moved)))]
    pair = firms_of(audit(town(sellers), costs=sim.cost_index(cost)))
    assert pair.share.estimate > 0.9
    assert (pair.status, pair.cause) == (status, "costs")


def test_a_coincidence_does_not_clear_the_follower_of_a_single_rise(rng):
    def seller(times, steps):
        small_cuts = sim.arrivals(rng, 1)
        return sim.from_steps(np.r_[times, small_cuts], np.r_[steps, np.full(len(small_cuts), -0.002)])

    rise = 40.3 * DAY
    sellers = [seller([rise], [0.03]), seller([rise + 0.6 * HOUR, rise + 0.9 * HOUR], [0.03, -0.03])]
    pair = firms_of(audit(town(sellers)))
    assert (pair.rises, pair.share.estimate, pair.status) == (1, 1, "undecided")


@pytest.mark.slow
@pytest.mark.parametrize(("world", "number"), [("chains-copier-costs", 16), ("chains-copier-mutual", 2)])
def test_a_bot_amid_frequent_costs_and_two_chains_that_copy_each_other_are_not_certified(world, number):
    [verdict] = judge_market(find_world(world), 90433, number, ["undercut-3"])
    assert verdict.outcome == "inconclusive"
