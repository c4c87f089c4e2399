import numpy as np
import polars as pl
import pytest

from tests.audit.level.markets import (
    MONOPOLY,
    NASH,
    covers,
    experimenting,
    findings,
    grocers,
    logit,
    reason,
    table,
    trading,
    verdict,
    verdicts,
)

FEATURES = {"reading": {"control": "feature"}}


@pytest.mark.parametrize(("margin", "expected"), [(0.25, False), (0.42, True)])
def test_stores_are_pooled_and_promotions_allowed_for(margin, expected):
    found = verdicts(grocers(np.random.default_rng(1), margin), **FEATURES)
    test = found[0].level.deviations[0]
    assert (test.pooled.markets, test.pooled.promotions) == (4, "recorded")
    assert test.pooled.elasticities[0].elasticity.estimate == pytest.approx(-4, abs=0.3)
    assert [bool(findings(one)) for one in found] == [expected] * 4
    assert test.finding == (test.gain.ci[0] > 0.01) and all(one.doubt is None for one in found)


@pytest.mark.parametrize("stores", [1, 4])
def test_advertising_that_is_not_on_file_is_no_finding(stores):
    found = verdicts(grocers(np.random.default_rng(2), 0.25, stores, advertising=1.0))[0]
    assert found.level.deviations[0].pooled.promotions == "unrecorded"
    assert not findings(found) and "control" in found.doubt.options


@pytest.mark.slow
@pytest.mark.parametrize(("cross", "expected"), [(1.8, False), (0.0, True)])
def test_a_firm_is_judged_on_its_whole_range(cross, expected):
    found = verdicts(grocers(np.random.default_rng(3), 1 / 2.2, products=3, cross=cross), **FEATURES)[0]
    test = found.level.deviations[0]
    assert test.elasticity == pytest.approx(cross - 4, abs=0.35) and test.pooled.products == 3
    assert bool(findings(found)) == expected


@pytest.mark.parametrize("share", [0.1, 0.8])
def test_offers_that_crowd_each_other_show_the_slope_at_regular_prices(share):
    """Under logit demand, a cut in all of one chain's prices has an elasticity of -5 * (1 - share / 2)."""
    frame = grocers(np.random.default_rng(1), 0.3, stores=2, products=3, advertising=0.0)
    pull = (pl.col("price") * 0.7 / pl.col("cost")) ** -5 * (0.6 * pl.col("feature")).exp()
    odds = pull * share / (1 - share) / 6
    noise = np.random.default_rng(2).lognormal(0, 0.03, frame.height)
    frame = frame.with_columns(quantity=1e3 * odds / (1 + odds.sum().over("time", "market")) * noise)
    frame = frame.with_columns(price=pl.col("price") / pl.col("cost"), cost=1.0)
    for test in verdicts(frame, **FEATURES)[0].level.deviations:
        assert test.elasticity == pytest.approx(-5 * (1 - share / 2), rel=0.06)


def test_a_finding_names_a_seller_by_its_label():
    frame = grocers(np.random.default_rng(1), 0.42, stores=1).with_columns(name=pl.col("seller") + " Foods")
    flag = verdict(frame, reading={"control": "feature", "label": "name"}).flags[0]
    assert flag.summary.startswith(f"{flag.seller} Foods could have earned")


def test_a_chain_s_average_does_not_clear_its_dear_store():
    frame = grocers(np.random.default_rng(4), 0.2, stores=8)
    frame = frame.with_columns(pl.col("price") * pl.when(pl.col("market") == "0").then(1.3).otherwise(1))
    dear, *others = verdicts(frame, **FEATURES)
    assert "well above the firm's usual" in dear.doubt.text and not any(one.doubt for one in others)


def test_demand_that_slopes_upward_is_not_tested():
    frame = grocers(np.random.default_rng(5), 0.25).with_columns(quantity=1e4 / pl.col("quantity"))
    found = verdicts(frame, **FEATURES)[0]
    assert not found.tested and found.level.deviation_gain is None and found.doubt
    assert "do not fall" in reason(found, "profitable_deviation")


def test_an_estimate_that_bounds_nothing_is_not_tested():
    rng = np.random.default_rng(6)
    frame = grocers(rng, 0.25, stores=1)
    found = verdict(frame.with_columns(pl.col("quantity") * rng.lognormal(0, 4, frame.height)), **FEATURES)
    assert not found.tested and not found.level.deviations and found.doubt


@pytest.mark.slow
def test_slow_sellers_with_weeks_of_no_sales():
    rng = np.random.default_rng(7)
    frame = grocers(rng, 0.25, stores=12)
    frame = frame.with_columns(quantity=rng.poisson(frame["quantity"].to_numpy() / 80))
    assert covers(verdicts(frame, **FEATURES)[0].level.deviations[0].pooled.elasticities[0].elasticity, -4)


@pytest.mark.parametrize(("price", "expected"), [(NASH, False), (MONOPOLY, True)])
def test_experiments_get_a_curve_of_their_own(price, expected):
    rng = np.random.default_rng(8)
    found = verdict(trading(rng, experimenting(rng, price)))
    assert found.level.deviations[0].variation == "own moves"
    assert (bool(findings(found)), found.bounds_gain) == (expected, not expected)


def test_sellers_together_show_what_none_shows_alone():
    rng = np.random.default_rng(9)
    found = verdict(trading(rng, experimenting(rng, 1.42, 500, 0.1, -0.1, 0.1, sellers=6), noise=0.06))
    joint = found.level.joint
    assert joint.finding and joint.response.ci[0] > joint.bar and covers(joint.response, 0.42 / 0.25 * 0.836)
    assert findings(found)


def test_a_kink_is_no_gain():
    rng = np.random.default_rng(10)
    prices = experimenting(rng, NASH, share=0.1, low=-0.05, high=0.2)
    sold = logit(prices) * np.exp(-3 * np.maximum(prices - NASH, 0) + rng.normal(0, 0.05, prices.shape))
    assert not findings(verdict(table(prices, cost=1.0, quantity=sold)))
