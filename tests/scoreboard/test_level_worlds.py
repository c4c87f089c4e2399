"""The level worlds hold the truth that they claim."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from undercut.audit.methods import DEFAULT_METHOD
from undercut.audit.timeline import DAY, Timeline
from undercut.scoreboard.draw import draw_file
from undercut.scoreboard.judge import judge_market
from undercut.scoreboard.registry import all_worlds
from undercut.scoreboard.worlds.level.sales import draw_economy


@given(st.integers(0, 2**32), st.sampled_from([0.0, 0.4, 1.0]))
def test_no_seller_could_do_better_by_its_own_aims(seed, sympathy):
    economy = draw_economy(np.random.default_rng(seed))
    chosen = economy.prices(sympathy)
    for seller, margin in enumerate(chosen - economy.costs):
        prices = np.tile(chosen, (61, 1))
        prices[:, seller] += margin * np.linspace(-0.15, 0.15, 61)
        profits = (prices - economy.costs) * economy.sales(prices)
        aims = (1 - sympathy) * profits[:, seller] + sympathy * profits.sum(axis=1)
        assert aims.argmax() == 30


@pytest.mark.slow
@pytest.mark.parametrize("name", ["margin-step", "margin-no-step"])
def test_the_step_is_in_the_prices(name):
    steps = []
    for number in range(40):
        sample = draw_file(name, 0, number).truth
        timeline = Timeline(numbered=sample.prices["time"].dtype.is_integer())
        days = pl.col("time").cast(pl.Int64) * DAY
        spans = (timeline.span(text) for text in sample.options["reference"])
        inside = pl.any_horizontal(days.is_between(*span, closed="left") for span in spans)
        ratios = sample.prices.group_by(inside=inside).agg((pl.col("price") / pl.col("cost")).log().mean())
        judged, reference = ratios.sort("inside")["price"]
        steps.append(np.expm1(judged - reference) - sample.level)
    assert np.median(steps) == pytest.approx(0, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "outcome"), [("learners-calvano", "findings"), ("cartel-still", "inconclusive")]
)
def test_quiet_collusion_is_found_or_left_open(name, outcome):
    verdicts = [judge_market(all_worlds()[name], 0, number, [DEFAULT_METHOD])[0] for number in range(4)]
    assert [verdict.outcome for verdict in verdicts] == [outcome] * 4


def test_a_gain_that_only_a_richer_curve_disputes_earns_no_certificate():
    (verdict,) = judge_market(all_worlds()["learners-hidden"], 8101, 119, [DEFAULT_METHOD])
    assert verdict.level > 0.7 and verdict.outcome != "certificate"


@pytest.mark.parametrize(("name", "number"), [("cartel-change-log", 56), ("cartel-demand-known", 111)])
def test_a_duopoly_halfway_to_monopoly_earns_no_certificate(name, number):
    """Elasticity times margin is only about 1.25 in these."""
    (verdict,) = judge_market(all_worlds()[name], 60785, number, [DEFAULT_METHOD])
    assert verdict.level > 0.5 and verdict.outcome == "inconclusive"
