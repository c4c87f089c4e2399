import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.audit.level.markets import (
    MONOPOLY,
    NASH,
    by_market,
    covers,
    experimenting,
    findings,
    logit,
    reason,
    table,
    trading,
    verdict,
)
from undercut.audit.level import wording
from undercut.scoreboard.worlds.level.sales import LogitEconomy

CALVANO = LogitEconomy(margin=0.25, qualities=np.full(2, 2.5), costs=np.ones(2))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def true_gain(price, lowest, cost=1.0):
    own = np.linspace(lowest, price, 500)
    profit = (own - cost) * logit(np.column_stack([own, np.full(500, price)]))[:, 0]
    return profit.max() / profit[-1] - 1


def test_a_cartel_s_gain_and_the_cost_that_would_justify_its_price_are_recovered(rng):
    found = verdict(trading(rng, experimenting(rng, 1.8)))
    test = found.level.deviations[0]
    assert findings(found) == ["profitable_deviation"] * 2
    assert found.tested and not found.bounds_gain and found.p <= test.p < 1e-4
    assert found.level.deviation_gain == test.gain
    assert test.gain.estimate == pytest.approx(true_gain(1.8, 1.5), abs=0.02)
    assert covers(test.gain, true_gain(1.8, 1.5))
    assert (test.price, test.cost) == pytest.approx((1.8, 1.0), rel=1e-3)
    assert true_gain(1.8, 1.5, cost=test.justifying_cost) == pytest.approx(0.01, abs=0.006)
    assert test.plot.profit[test.plot.prices.index(test.price)] == 1


def test_nash_pricers_are_bounded(rng):
    found = verdict(trading(rng, experimenting(rng, NASH, low=-0.15, high=0.15, share=0.2)))
    assert found.bounds_gain and not findings(found)
    assert found.level.deviation_gain.ci[1] < 0.01
    assert found.level.deviations[0].justifying_cost is None


@pytest.mark.parametrize("share", [0.02, 0.3])
def test_upward_experiments_are_not_held_against_a_nash_pricer(rng, share):
    prices = experimenting(rng, NASH, periods=3_000, share=share, low=-0.05, high=0.5)
    found = verdict(trading(rng, prices, noise=0.0))
    assert found.tested and found.level.deviation_gain.estimate < 0.005


def test_a_kink_at_the_usual_price_is_not_a_gain(rng):
    prices = experimenting(rng, NASH, share=0.2, low=-0.15, high=0.15)
    resentment = np.exp(-4 * np.maximum(prices - NASH, 0))
    found = verdict(trading(rng, prices).with_columns(pl.col("quantity") * resentment.ravel()))
    assert found.tested and not findings(found)


def test_sales_brought_forward_are_not_a_gain(rng):
    prices = experimenting(rng, NASH, share=0.2, low=-0.15, high=0.15)
    stocking = np.exp(2 * (np.roll(prices, 1, axis=0) - prices))
    found = verdict(trading(rng, prices).with_columns(pl.col("quantity") * stocking.ravel()))
    assert found.tested and not findings(found)


def test_sales_taken_from_the_owner_s_other_outlet_are_not_a_gain(rng):
    # The third seller is far too dear to matter, so the owner of the first two is right to price high.
    prices = experimenting(rng, np.array([MONOPOLY, MONOPOLY, 5.0]), sellers=3, share=0.2)
    frame = trading(rng, prices, owner=np.array(["Group", "Group", "C"]))
    together = verdict(frame, client="A")
    assert [test.seller for test in together.level.deviations] == ["Group"]
    assert not findings(together)
    assert findings(verdict(frame.drop("owner"), client="A"))


def test_sales_taken_from_the_seller_s_other_product_are_not_a_gain(rng):
    prices = experimenting(rng, np.array([MONOPOLY, MONOPOLY, 5.0, 5.0]), sellers=4, share=0.2)
    frame = trading(rng, prices, product=np.array(["tea", "coffee"] * 2))
    frame = frame.with_columns(pl.col("seller").replace({"B": "A", "D": "C"}))
    assert not any(findings(found) for found in by_market(frame, client="A").values())
    assert findings(verdict(frame.filter(product="tea"), client="A"))


@pytest.mark.parametrize("common_cost", [0.0, 0.05])
def test_prices_that_never_move_apart_are_not_testable(rng, common_cost):
    costs = 1 + common_cost * rng.normal(size=(600, 1))
    found = verdict(trading(rng, np.array([0.9, 0.85]) + costs * [1.0, 1.1], cost=costs))
    assert not (found.tested or found.bounds_gain or findings(found))
    assert found.level.deviation_gain is None
    assert found.level.reasons["deviation_gain"] == wording.NEVER_APART.text
    assert found.doubt == wording.LEVEL_OPEN


def test_a_price_that_only_rises_is_not_testable(rng):
    found = verdict(trading(rng, experimenting(rng, 1.8, low=0.02)))
    assert reason(found, "profitable_deviation") == wording.NEVER_CUT.text


def test_tiny_cuts_do_not_clear_a_high_price(rng):
    found = verdict(trading(rng, experimenting(rng, 1.7, share=1, low=-0.006, high=0.006), noise=0.0))
    assert found.level.deviation_gain.ci[1] < 0.01
    assert found.level.deviations[0].caveat == wording.SHALLOW_CUTS.text and not found.bounds_gain


def test_a_cartel_that_starts_late_is_found_in_its_own_stretch(rng):
    usual = np.where(np.arange(1_200) < 1_000, NASH, 1.85)[:, None]
    found = verdict(trading(rng, experimenting(rng, usual, share=0.3, low=-0.12, high=0.12)))
    assert findings(found) and int(found.level.deviations[0].during.start) > 950


def test_the_reference_period_is_left_out(rng):
    prices = experimenting(rng, NASH, share=0.3, low=-0.12, high=0.12)
    prices[600:] = 1.85
    found = verdict(trading(rng, prices), reference="1..600")
    assert reason(found, "profitable_deviation") == wording.NEVER_APART.text and not found.bounds_gain


def test_prices_that_follow_demand_clear_no_cartel_and_a_control_reveals_it(rng):
    appeal = rng.normal(0, 0.06, (1_200, 2))
    prices = 1.8 + 0.5 * appeal + rng.normal(0, 0.02, appeal.shape)
    frame = trading(rng, prices, appeal=appeal, footfall=appeal)
    assert not verdict(frame).bounds_gain
    assert covers(verdict(frame, reading={"control": "footfall"}).level.deviation_gain, true_gain(1.8, 1.73))


@pytest.mark.parametrize(("sympathy", "guilty"), [(0.0, False), (1.0, True)])
def test_costs_that_differ_stand_in_for_experiments(rng, sympathy, guilty):
    costs, appeal = rng.normal(1, 0.05, (1_200, 2)), rng.normal(0, 0.05, (1_200, 2))
    prices = CALVANO.prices(sympathy, costs, appeal / 0.25)
    found = verdict(trading(rng, prices, cost=costs, appeal=appeal))
    assert found.level.deviations[0].variation == "costs and instruments"
    assert bool(findings(found)) == guilty


def test_a_named_instrument_serves_when_the_stated_cost_is_flat(rng):
    freight, appeal = rng.normal(0, 0.04, (2, 1_200, 2))
    frame = trading(rng, 1.8 + freight + appeal, appeal=appeal, freight=freight)
    assert not findings(verdict(frame))
    assert findings(verdict(frame, reading={"instrument": "freight"}))


def test_sparse_counts_with_many_zeros(rng):
    prices = experimenting(rng, MONOPOLY, periods=4_000, share=0.5)
    frame = table(prices, cost=1.0, quantity=rng.poisson(3 * logit(prices)))
    assert (frame["quantity"] == 0).mean() > 0.3
    found = verdict(frame)
    assert findings(found) and covers(found.level.deviation_gain, true_gain(MONOPOLY, MONOPOLY - 0.3))


def test_a_client_needs_only_its_rivals_prices(rng):
    frame = trading(rng, experimenting(rng, NASH, share=0.2, low=-0.15, high=0.15))
    frame = frame.with_columns(pl.when(seller="A").then(pl.col("cost", "quantity")))
    assert verdict(frame, client="A").bounds_gain
    everyone = verdict(frame)
    assert everyone.tested and not everyone.bounds_gain
    assert reason(everyone, "profitable_deviation").startswith("For B: It needs a 'cost' column")


@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        (lambda frame: frame.drop("quantity"), "It needs a 'quantity' column,"),
        (lambda frame: frame.drop("cost"), "It needs a 'cost' column or a file of costs,"),
        (lambda frame: frame.filter(seller="A"), wording.NO_RIVALS.text),
        (lambda frame: frame.head(60), "It needs 40 periods"),
        (lambda frame: frame.with_columns(cost=180.0), wording.NO_MARGIN.text),
        (lambda frame: frame.with_columns(quantity=0.0), wording.NO_SALES.text),
        (lambda frame: frame.with_columns(quantity=7.0), wording.NO_SLOPE.text),
    ],
)
def test_what_is_missing_is_named(rng, spoil, why):
    found = verdict(spoil(trading(rng, experimenting(rng, 1.8, periods=300, share=0.2))))
    assert not found.tested and found.level.reasons["deviation_gain"].startswith(why)


@pytest.mark.slow
@settings(max_examples=8)
@given(money=st.floats(1e-3, 1e6), size=st.floats(1e-6, 1e6))
def test_units_do_not_matter(money, size):
    rng = np.random.default_rng(1)
    frame = trading(rng, experimenting(rng, 1.8, periods=300, share=0.2))
    scaled = frame.with_columns(pl.col("price", "cost") * money, pl.col("quantity") * size)
    one, other = (verdict(rows).level.deviations[0] for rows in (frame, scaled))
    assert other.gain.ci == pytest.approx(one.gain.ci, rel=1e-4)
    assert other.justifying_cost == pytest.approx(one.justifying_cost * money, rel=1e-4)


def test_a_gain_that_is_sure_but_not_surely_over_one_percent_clears_nobody(rng):
    assert true_gain(1.56, 1.3) == pytest.approx(0.01, abs=0.001)
    found = verdict(trading(rng, experimenting(rng, 1.56, share=0.5, low=-0.15, high=0.15)))
    assert not any(test.finding for test in found.level.deviations)
    assert (found.doubt or found.level.joint.finding) and not found.bounds_gain
