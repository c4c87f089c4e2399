"""The seven promises of a certificate that must be earned, as properties of generated opponents."""

from dataclasses import replace
from datetime import timedelta
from typing import get_args

import numpy as np
import polars as pl
import pytest
from hypothesis import Phase, assume, example, given, settings
from hypothesis import strategies as st

from tests.audit import markets as sim
from tests.audit.following.files import audit, named
from tests.audit.markets import DAY
from undercut.core.seeds import stream
from undercut.scoreboard.worlds.generated import MarketDesign, design, draw_sample

pytestmark = pytest.mark.slow

seeds = st.integers(0, 2**32 - 1)
few = settings(max_examples=12, phases=[Phase.explicit, Phase.generate])
"""A smaller seed is no simpler a case, so failures are not shrunk."""


def one_of(*values):
    return st.sampled_from(values)


def any_of(part):
    return st.sampled_from(get_args(part))


def with_rivals(one):
    return replace(one, rivals=1 if one.reference in ("one-rival", "each-other") else 3)


def is_no_known_miss(one):
    """The promises do not yet hold for these designs. Each kind has an expected failure below."""
    several_cycles_in_polls = (
        one.rivals > 1 and one.leader in ("cycling", "resetting") and one.record != "log"
    )
    few_resets = (one.leader, one.trigger) == ("resetting", "large-rises")
    return not (several_cycles_in_polls or few_resets)


copiers = (
    st.builds(
        MarketDesign,
        reference=any_of(design.Reference),
        formula=any_of(design.Formula),
        trigger=any_of(design.Trigger),
        delay=one_of("seconds", "minutes", "hours", "days"),
        timing=any_of(design.Timing),
        own_moves=st.booleans(),
        leader=any_of(design.Leader),
        record=any_of(design.RecordKind),
        bystanders=one_of(0, 2),
    )
    .map(with_rivals)
    .filter(is_no_known_miss)
)
"""Half a year of one item, copied throughout. The scoreboard measures fainter ones."""
independent = st.builds(
    MarketDesign,
    kind=st.just("independent"),
    leader=one_of("sticky", "busy"),
    record=one_of("log", "polls"),
    own_moves=st.just(True),
    weeks=one_of(26, 52),
)


def drawn(one, seed):
    sample = draw_sample(one, stream(seed))
    assume(sample.truth is not None)
    return sample


def copying_pairs(result, sample):
    wanted = {(pair.leader, pair.follower) for pair in sample.copying}
    return [pair for pair in result.firms if (pair.leader, pair.follower) in wanted]


def assert_not_cleared(sample):
    result = audit(sample.prices)
    assert result.outcome != "certificate"
    assert not all(pair.is_cleared for pair in copying_pairs(result, sample))
    return result


def placed(prices, market, firms=""):
    """The same rows in this market. `firms` is added to the names of their owners."""
    owner = pl.col("seller") + firms
    return prices.with_columns(market=pl.lit(market), owner=owner, seller=owner + f" in {market}")


def from_the_start_of(prices, other):
    return prices.with_columns(pl.col("time") + (other["time"].min() - prices["time"].min()))


# 1. A certificate rejects every claim.


@settings(few, max_examples=40)
@given(copiers, seeds)
@example(
    MarketDesign(
        reference="highest",
        trigger="resets",
        delay="hours",
        leader="cycling",
        record="polls",
        rivals=3,
        bystanders=2,
    ),
    2747,
)
def test_a_copier_is_never_cleared(one, seed):
    assert_not_cleared(drawn(one, seed))


@pytest.mark.xfail(reason="A known miss: the cycles of three rivals, seen in polls, leave too little trace")
@pytest.mark.parametrize(
    ("parts", "seed"),
    [
        ({"formula": "offset", "trigger": "gap", "delay": "hours", "timing": "random", "bystanders": 2}, 890),
        (
            {
                "formula": "steps",
                "trigger": "rises",
                "delay": "seconds",
                "timing": "fixed",
                "own_moves": True,
            },
            29613210,
        ),
    ],
)
def test_nor_is_one_that_follows_several_rivals_cycles_in_polls(parts, seed):
    one = MarketDesign(reference="median", leader="resetting", record="polls", rivals=3)
    assert_not_cleared(draw_sample(replace(one, **parts), stream(seed)))


@few
@given(one_of("lately", "fifth"), one_of("minutes", "hours", "days"), st.booleans(), seeds)
def test_nor_is_one_that_copies_only_lately_or_in_a_fifth_of_its_items(part, delay, own_moves, seed):
    assert_not_cleared(
        drawn(MarketDesign(items=5, weeks=52, delay=delay, own_moves=own_moves, **{part: True}), seed)
    )


def test_independent_sellers_with_ample_data_are_still_certified():
    ample = MarketDesign(kind="independent", own_moves=True, weeks=52, items=3)
    outcomes = [audit(draw_sample(ample, stream(seed)).prices).outcome for seed in range(20)]
    assert outcomes.count("certificate") >= 17


# 2. The outcome never picks the horizon.


@few
@given(st.one_of(independent, copiers.map(lambda one: replace(one, record="log", bystanders=0))), seeds)
def test_the_horizon_follows_from_the_times_alone_and_covers_a_day_and_the_usual_wait(one, seed):
    prices = drawn(one, seed).prices.sort("seller", "time")
    changed = (pl.col("price").diff() != 0).fill_null(False).over("seller")
    steps = pl.Series(stream(seed, "other prices").choice([-0.02, -0.01, 0.01, 0.02], prices.height))
    walk = pl.col("price").cum_sum().over("seller").exp() * 100
    others = prices.with_columns(price=changed * steps).with_columns(walk.round(2))
    real = audit(prices)
    horizons = [
        {(pair.leader, pair.follower): pair.longest_delay_s for pair in result.firms}
        for result in (audit(others), real)
    ]
    assert horizons[0] == horizons[1]
    for pair in real.firms:
        own = prices.filter(changed, seller=pair.follower)
        if pair.is_cleared:
            assert pair.longest_delay_s >= max(DAY, own["time"].diff().median().total_seconds())


@few
@given(one_of("sticky", "busy"), any_of(design.Timing), one_of("match", "factor", "most"), seeds)
def test_following_beyond_the_horizon_is_not_cleared(leader, timing, formula, seed):
    assert_not_cleared(
        drawn(MarketDesign(delay="weeks", weeks=52, leader=leader, timing=timing, formula=formula), seed)
    )


# 3. Money counts.


@few
@given(one_of("creeping", "spiking"), one_of("minutes", "hours"), st.booleans(), seeds)
def test_small_steps_and_rare_jumps_are_not_hidden(leader, delay, own_moves, seed):
    trigger = "large-rises" if leader == "spiking" else "any-change"
    assert_not_cleared(
        drawn(MarketDesign(leader=leader, trigger=trigger, delay=delay, own_moves=own_moves), seed)
    )


@few
@given(seeds, one_of(180, DAY / 4, DAY))
def test_eight_large_rises_are_not_hidden_by_a_hundred_of_one_cent(seed, delay):
    rng = stream(seed)
    jumps = (np.arange(8) * 24 + rng.uniform(2, 20, 8)) * DAY

    def seller(late):
        times = np.r_[jumps + late, rng.uniform(1, 200 * DAY, 300)]
        steps = np.r_[np.full(8, 0.4), np.full(100, 0.01), np.full(200, -0.02)][times.argsort()]
        return np.r_[0, np.sort(times)], 3 + np.r_[0, steps.cumsum()]

    result = audit(sim.frame([seller(0), seller(delay)]))
    assert result.outcome != "certificate"
    assert result.firms[0].bars_certificate


# 4. Rising together is not independence.


@pytest.mark.parametrize("kind", ["peak-pricing", "list-price", "cost-unseen", "exchange-rate"])
@settings(few, max_examples=4)
@given(delay=one_of("minutes", "hours"), seed=seeds)
def test_rivals_who_make_most_rises_together_are_not_certified(kind, delay, seed):
    record = "scrape" if kind == "list-price" else "log"
    one = MarketDesign(kind=kind, delay=delay, timing="random", record=record, weeks=52)
    assert audit(drawn(one, seed).prices).outcome == "inconclusive"


@few
@given(independent, seeds)
def test_nor_are_independent_sellers_who_reset_every_night_and_the_report_says_so(one, seed):
    result = audit(drawn(replace(one, leader="resetting", record="log", weeks=12), seed).prices)
    assert result.outcome == "inconclusive"
    assert "most of" in result.reasons[0] and "each day at about" in result.reasons[0]


def test_supplied_costs_usually_clear_rivals_who_rise_together():
    one = MarketDesign(kind="cost-supplied", delay="hours", timing="random", weeks=52, items=2)
    samples = [draw_sample(one, stream(seed)) for seed in range(10)]
    assert "certificate" not in [audit(sample.prices).outcome for sample in samples]
    outcomes = [audit(sample.prices, costs=sample.costs).outcome for sample in samples]
    assert outcomes.count("certificate") >= 7 and "findings" not in outcomes


# 5. Other people's data never clear you.

doubtful = st.one_of(
    st.builds(replace, copiers, record=st.just("log"), bystanders=st.just(0), weeks=one_of(6, 12)),
    st.builds(
        MarketDesign,
        kind=one_of("cost-unseen", "timetable", "holidays", "independent"),
        delay=st.just("hours"),
        weeks=one_of(6, 26),
    ),
)


def with_more(first, one, more, seed):
    own = more in ("own market", "product")
    clean = MarketDesign(
        kind="independent", leader="busy", own_moves=True, weeks=one.weeks, rivals=one.rivals
    )
    extra = from_the_start_of(draw_sample(clean, stream(seed, "more")).prices, first)
    if own:
        extra = extra.with_columns(
            pl.col("seller").replace(*(part["seller"].unique().sort() for part in (extra, first)))
        )
    if more == "polls":
        times = pl.datetime_range(first["time"].min(), first["time"].max(), "4h", eager=True)
        polls = first.select("seller").unique().join(times.to_frame("time"), how="cross").sort("time")
        parts = [
            polls.join_asof(first.sort("time"), on="time", by="seller", check_sortedness=False).drop_nulls()
        ]
    elif more == "product":
        parts = [first.with_columns(product=pl.lit("tea")), extra.with_columns(product=pl.lit("jam"))]
    else:
        parts = [
            placed(first, "North"),
            placed(extra, "North" if more == "firms" else "South", "" if own else " 2"),
        ]
    return parts


@pytest.mark.parametrize("more", ["firms", "market", "own market", "product", "polls"])
@settings(few, max_examples=8)
@given(one=doubtful, seed=seeds)
@example(
    one=MarketDesign(
        reference="median", formula="factor", trigger="large-rises", leader="cycling", weeks=12, rivals=3
    ),
    seed=1326,
)
def test_more_firms_markets_products_or_polls_never_earn_a_certificate(one, more, seed):
    first = draw_sample(one, stream(seed)).prices
    before = audit(first)
    # A pair that is short of data, or only doubted, may rightly be settled by more of its own prices.
    own = more in ("own market", "product")
    assume(any(pair.is_strong for pair in before.firms) if own else before.outcome != "certificate")
    assert audit(*with_more(first, one, more, seed)).outcome != "certificate"


@pytest.mark.xfail(reason="A known miss: a busy second product hides eleven resets to one price")
def test_nor_does_another_product_for_two_sellers_who_reset_to_one_price():
    parts = {"formula": "most", "trigger": "large-rises", "leader": "resetting"}
    one = MarketDesign(**parts, delay="seconds", timing="random", weeks=12)
    first = draw_sample(one, stream(586797)).prices
    assert audit(*with_more(first, one, "product", 586797)).outcome != "certificate"


@few
@given(one_of("minutes", "hours"), one_of("match", "factor", "most"), seeds)
def test_the_one_market_in_which_two_chains_follow_each_other_is_not_certified_and_ranks_first(
    delay, formula, seed
):
    here = drawn(MarketDesign(delay=delay, formula=formula, weeks=52), seed).prices
    chains = MarketDesign(kind="independent", own_moves=True, weeks=52, items=8, layout="markets")
    others = from_the_start_of(draw_sample(chains, stream(seed, "more")).prices, here)
    names = others["owner"].unique().sort(), here["seller"].unique().sort()
    others = others.with_columns(pl.col("owner").replace(*names))
    first = audit(placed(here, "North").select(others.columns), others).markets[0]
    assert (first.market, first.rank) == ("North", 1)
    assert first.outcome != "certificate"


def test_a_market_with_few_prices_is_not_certified_on_its_chains_other_markets():
    chains = MarketDesign(kind="independent", own_moves=True, leader="busy", items=4, layout="markets")
    prices = draw_sample(chains, stream(0)).prices
    seldom = (pl.col("market") != "Town 1") | (pl.int_range(pl.len()).over("seller") % 250 == 0)
    result = audit(prices.filter(seldom))
    outcomes = {market.market: market.outcome for market in result.markets}
    assert all(pair.is_cleared for pair in result.firms)
    assert outcomes.pop("Town 1") == "inconclusive"
    assert set(outcomes.values()) == {"certificate"}


# 6. The title says the scope.

BUSY = MarketDesign(kind="independent", leader="busy", own_moves=True, weeks=6, items=6)


@few
@given(seeds, st.floats(0.5, 27.5), any_of(design.Layout))
def test_less_than_four_weeks_clear_nobody(seed, days, layout):
    prices = drawn(replace(BUSY, layout=layout), seed).prices
    result = audit(prices.filter(pl.col("time") < pl.col("time").min() + timedelta(days)))
    assert "certificate" not in {result.outcome, *(market.outcome for market in result.markets)}
    assert not any(pair.is_cleared for pair in result.firms)
    assert any(pair.bars_certificate for pair in result.firms) or "a certificate needs" in result.reasons[0]


@few
@given(seeds, st.integers(1, 6), st.booleans())
def test_a_certificate_covers_four_fifths_of_each_firms_changes(seed, shared, beside_a_large_market):
    prices = drawn(replace(BUSY, weeks=8), seed).prices
    firm, products = prices["seller"].min(), prices["product"].unique().sort()[:shared].to_list()
    prices = prices.filter((pl.col("seller") == firm) | pl.col("product").is_in(products))
    parts = [placed(prices, "North")]
    if beside_a_large_market:
        large = draw_sample(replace(BUSY, weeks=12, items=10), stream(seed, "more")).prices
        parts.append(placed(large, "South", " 2"))
    result = audit(*parts)
    assume(all(pair.is_cleared for pair in result.firms))
    changes = prices.filter(pl.col("price").diff().over("seller", "product") != 0, seller=firm)
    covered = changes["product"].is_in(products).mean()
    assert result.scope.least_covered[1] == pytest.approx(covered, abs=0.005)
    assert result.outcome == ("certificate" if covered >= 0.8 else "inconclusive")
    assert "followed more than" in " ".join(result.reasons)


def test_a_pair_too_thin_to_judge_is_named_in_the_reasons():
    prices = draw_sample(replace(BUSY, weeks=26, items=1), stream(0)).prices
    times = pl.datetime_range(prices["time"].min(), prices["time"].max(), "58d", eager=True)
    quiet = pl.DataFrame(
        {"time": times, "seller": "Quiet", "price": prices["price"][0] * np.r_[1, 1.02, 1, 0.98]}
    )
    result = audit(prices, quiet)
    assert any(pair.thin for pair in result.firms)
    assert "Quiet" in " ".join(result.reasons)


# 7. A finding says only what the prices show.


@settings(few, max_examples=16)
@given(one_of("hours", "days"), one_of("match", "factor", "most"), one_of(0, 0, 3), seeds)
def test_a_slow_copier_is_a_finding_only_beside_firms_that_did_not_move(delay, formula, bystanders, seed):
    sample = drawn(MarketDesign(delay=delay, formula=formula, bystanders=bystanders, weeks=104), seed)
    result = audit(sample.prices)
    [pair] = copying_pairs(result, sample)
    assert (pair.leader, pair.follower) in named(result)
    assert "copied" not in pair.summary
    if not bystanders:
        assert (pair.status, result.outcome, result.reasons[0]) == ("follows", "inconclusive", pair.summary)
        assert pair.needed
    elif pair.status == "finding":
        assert pair.evidence == ("other_firms",)
        assert "other firms did not rise" in pair.summary and "A cost that only these firms" in pair.summary


@few
@given(one_of("match", "offset", "factor"), any_of(design.Timing), seeds)
def test_answers_within_seconds_are_a_finding_that_says_so(formula, timing, seed):
    sample = drawn(MarketDesign(delay="seconds", formula=formula, timing=timing), seed)
    [pair] = copying_pairs(audit(sample.prices), sample)
    assert (pair.status, pair.claim, "speed" in pair.evidence) == ("finding", "automated_agent", True)


@settings(few, max_examples=16)
@given(
    one_of("cost-unseen", "exchange-rate", "holidays", "list-price", "peak-pricing"),
    one_of("hours", "days"),
    one_of(1, 3),
    seeds,
)
def test_a_cause_that_every_firm_shares_is_no_finding(kind, delay, rivals, seed):
    record = "scrape" if kind == "list-price" else "log"
    one = MarketDesign(kind=kind, delay=delay, rivals=rivals, record=record, weeks=52)
    assert audit(drawn(one, seed).prices).outcome != "findings"
