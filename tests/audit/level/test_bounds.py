"""A market that the level tests clear is told what they rule out, as data and in words."""

import numpy as np
import polars as pl
import pytest

from tests.audit.level.markets import (
    MONOPOLY,
    NASH,
    experimenting,
    fuel,
    logit,
    trading,
    verdict,
    verdicts,
    weekly,
)
from undercut.audit.level.summary import summarise

YEAR = "2015-01-05..2016-01-03"


def mild(step, seed=0):
    prices, costs = fuel(np.random.default_rng(seed), 104)
    prices[52:] *= 1 + step
    return weekly(prices, costs)


def test_a_mild_overcharge_lies_under_the_bound_that_is_stated():
    found = verdict(mild(0.005), reference=YEAR)
    bound = found.level.overcharge_bound
    assert bound.against == "reference" and 0.005 < found.level.overcharge.ci[1] <= bound.at_most < 0.03
    assert f"no more than {bound.at_most:.1%} above what the reference" in summarise([found])


def test_a_later_reference_adds_what_inflation_could_hide():
    level = verdict(mild(0.0), reference="2016-01-04..2016-12-31").level
    assert level.overcharge_bound.at_most > level.overcharge.ci[1] + 0.01


def test_a_gap_in_margin_is_stated_as_a_share_of_the_price():
    frames = (
        mild(0.0, seed).with_columns(market=pl.lit(f"M{seed}"), cost=0.7, price=1.4 + seed / 500)
        for seed in range(8)
    )
    found = verdicts(pl.concat(frames), peers=True)
    level = found[-1].level
    assert level.overcharge_bound.at_most == pytest.approx(2 * level.peers[0].gap.ci[1], abs=0.0015)
    assert f"no more than {level.overcharge_bound.at_most:.1%} above the level of peer" in summarise(found)


def test_the_gain_ruled_out_is_the_highest_seller_s_and_holds_the_truth():
    rng, price = np.random.default_rng(1), NASH + 0.04
    found = verdict(trading(rng, experimenting(rng, price, share=0.2, low=-0.1, high=0.1), noise=0.06))
    bound = found.level.gain_bound
    own = price * np.linspace(1 - bound.cut, 1, 200)
    profit = (own - 1) * logit(np.column_stack([own, np.full(200, price)]))[:, 0]
    assert 0 < profit.max() / profit[-1] - 1 <= bound.at_most and 0.05 < bound.cut <= 0.1 / price
    assert bound.at_most >= max(test.gain.ci[1] for test in found.level.deviations)
    assert f"more than {bound.at_most:.1%} with a cut of up to {bound.cut:.1%}" in summarise([found])


def test_sellers_and_markets_that_were_not_tested_are_owned_up_to():
    rng = np.random.default_rng(2)
    frame = trading(rng, experimenting(rng, NASH, share=0.2, low=-0.15, high=0.15))
    partly = verdict(frame.with_columns(pl.when(seller="A").then(pl.col("cost", "quantity"))))
    untested = verdict(frame.drop("cost", "quantity"))
    assert partly.level.gain_bound.sellers_untested == 1
    assert "could not be measured for 1 seller" in summarise([partly])
    assert "tested in 1 of 2 markets" in summarise([partly, untested])
    assert untested.level.gain_bound is None and "was not tested" in summarise([untested])


def test_a_finding_rules_nothing_out():
    rng = np.random.default_rng(3)
    assert verdict(trading(rng, experimenting(rng, MONOPOLY))).level.gain_bound is None


def test_costs_for_half_the_history_do_not_clear_all_of_it():
    rng = np.random.default_rng(4)
    prices = experimenting(rng, NASH, share=0.2, low=-0.15, high=0.15)
    frame = trading(rng, prices).drop("cost")
    costs = pl.DataFrame({"period": np.arange(1, 1_201), "cost": rng.normal(1, 1e-4, 1_200)})
    assert [verdict(frame, costs=rows).bounds_gain for rows in (costs, costs.head(600))] == [True, False]
