"""The generated opponents are what their designs say, judged from their rows alone."""

from dataclasses import replace
from typing import get_args

import numpy as np
import polars as pl
import pytest

from undercut.core.seeds import stream
from undercut.scoreboard.draw import draw_file
from undercut.scoreboard.registry import select_worlds
from undercut.scoreboard.worlds.generated import (
    MarketDesign,
    design,
    draw_design,
    draw_random_sample,
    draw_sample,
)

BUSY = MarketDesign(leader="busy", weeks=12)


def draw(base=BUSY, seed=0, **changes):
    return draw_sample(replace(base, **changes), stream(seed))


def series(sample, seller):
    rows = sample.prices.filter(seller=seller).sort("time")
    return rows["time"].dt.epoch("s").to_numpy(), rows["price"].to_numpy()


def standing(sample, seller, at):
    times, prices = series(sample, seller)
    return prices[np.searchsorted(times, at, side="right") - 1]


def rise_times(sample, seller):
    times, prices = series(sample, seller)
    return times[1:][np.diff(prices) > 0]


@pytest.fixture(scope="module")
def drawn():
    return {
        coordinated: [draw_random_sample(stream(0, number), coordinated) for number in range(150)]
        for coordinated in (True, False)
    }


@pytest.mark.parametrize(
    ("reference", "formula"),
    [("mean", np.mean), ("median", np.median), ("lowest", np.min), ("highest", np.max)],
)
def test_a_bot_charges_its_formula_on_its_rivals_prices(reference, formula):
    sample = draw(reference=reference, rivals=4, delay="seconds", timing="random", bystanders=2)
    (follower,) = {pair.follower for pair in sample.copying}
    times, prices = series(sample, follower)
    rivals = [standing(sample, pair.leader, times) for pair in sample.copying]
    assert (len(rivals), sample.truth) == (4, "coordinated")
    assert np.mean(np.abs(formula(rivals, axis=0) - prices) < 0.0051) > 0.98


def test_the_share_passed_on_is_the_one_in_the_rows():
    sample = draw(formula="most", delay="seconds")
    (pair,) = sample.copying
    led, followed = (
        np.diff(series(sample, name)[1]).clip(min=0).sum() for name in (pair.leader, pair.follower)
    )
    assert 0.55 < sample.passed_on < 0.97
    assert sample.passed_on == pytest.approx(followed / led, abs=0.02)


def test_a_rule_that_misses_most_rises_or_has_few_is_not_called_coordinated():
    fortnightly = draw(trigger="schedule", delay="weeks", weeks=52)
    assert (fortnightly.truth, fortnightly.passed_on < 0.2) == (None, True)
    brief = draw(leader="promoting", weeks=6)
    assert (brief.truth, brief.passed_on > 0.9) == (None, True)


@pytest.mark.parametrize(
    ("record", "delay", "visible"),
    [
        ("log", "seconds", True),
        ("polls", "seconds", False),
        ("scrape", "seconds", False),
        ("polls", "days", True),
    ],
)
def test_the_order_is_visible_only_if_answers_fall_in_a_later_poll(record, delay, visible):
    assert draw(MarketDesign(weeks=52), record=record, delay=delay).order_visible is visible


def test_mutual_copiers_are_listed_in_both_orders():
    first, second = draw(reference="each-other").copying
    assert (first.leader, first.follower) == (second.follower, second.leader)


def test_a_late_copier_of_a_fifth_matches_only_there_and_then():
    sample = draw(items=10, fifth=True, lately=True, delay="seconds")
    (pair,) = sample.copying
    leader, follower = (
        sample.prices.filter(seller=name).sort("time") for name in (pair.leader, pair.follower)
    )
    rows = follower.join_asof(leader, on="time", by="product", check_sortedness=False)
    matches = rows.group_by("product", late=pl.col("time") > pair.since).agg(
        (pl.col("price") == pl.col("price_right")).mean()
    )
    assert matches.filter(pl.col("price") > 0.5)["late"].to_list() == [True, True]


def test_one_list_price_seems_to_have_an_order_only_through_the_scraper():
    sample = draw(kind="list-price", record="scrape")
    (times, prices), (other_times, other_prices) = (
        series(sample, one) for one in sample.prices["seller"].unique()
    )
    assert np.array_equal(prices, other_prices)
    assert 5 <= np.abs(times - other_times).min() == np.abs(times - other_times).max() <= 90


@pytest.mark.parametrize("kind", sorted(set(get_args(design.Kind)) - {"copier", "list-price"}))
def test_no_innocent_firm_keeps_rising_within_five_minutes_of_another(kind):
    designs = (draw_design(stream(1, number), coordinated=False) for number in range(400))
    checked = 0
    for one in [one for one in designs if one.kind == kind][:8]:
        sample = draw(one, record="log", items=1, other_markets=0, fifth=False, weeks=52)
        first, second = (rise_times(sample, name) for name in sample.prices["seller"].unique().sort()[:2])
        for led, followed in ((first, second), (second, first)):
            if len(led) >= 15:
                waits = np.append(followed, np.inf)[np.searchsorted(followed, led)] - led
                assert np.mean(waits <= 300) < 0.4, one
                checked += 1
    assert checked


def test_random_designs_bear_out_their_truth_and_stay_small(drawn):
    assert all(sample.truth == "coordinated" and sample.passed_on >= 0.5 for _, sample in drawn[True])
    assert all(
        sample.truth == "competitive" and (sample.passed_on or 0) <= 0.35 for _, sample in drawn[False]
    )
    for _, sample in (*drawn[True], *drawn[False]):
        prices = sample.prices
        assert prices.height < 50_000 and prices["price"].min() > 0
        assert not prices.drop("price").is_duplicated().any()
        assert 2 <= prices["owner" if "owner" in prices.columns else "seller"].n_unique() <= 10


@pytest.mark.parametrize("part", ["reference", "formula", "trigger", "delay", "leader", "record"])
def test_every_part_survives_the_measurement(drawn, part):
    assert {getattr(one, part) for one, _ in drawn[True]} == set(get_args(MarketDesign.__annotations__[part]))


def test_only_independent_sellers_and_supplied_costs_have_ample_data(drawn):
    assert {one.kind for one, sample in drawn[False] if sample.enough} == {"independent", "cost-supplied"}
    ample = replace(BUSY, kind="independent", weeks=26)
    assert draw(ample).enough
    for changes in ({"weeks": 25}, {"gaps": True}, {"leader": "promoting"}, {"leader": "resetting"}):
        assert not draw(ample, **changes).enough, changes


def test_a_file_is_decided_by_its_seed_and_its_costs_can_be_read():
    world = select_worlds(["generated-innocent"])[0]
    files = [draw_file(world, 0, number) for number in range(12)]
    assert files[0].truth.prices.equals(draw_file(world, 0, 0).truth.prices)
    assert {file.truth.design["kind"] for file in files if file.side.costs} == {"cost-supplied"}


@pytest.mark.parametrize("leader", design.REAL_LEADERS)
def test_real_series_lead_a_copier_and_are_unrelated_to_each_other(real_data, leader):
    real = MarketDesign(leader=leader, real=True, items=10, delay="seconds")
    assert draw_sample(real, stream(0), real_data).truth == "coordinated"
    prices = draw_sample(replace(real, kind="independent"), stream(0), real_data).prices
    moves = prices.select(
        "product", "time", move=pl.col("price").diff().over("product", "seller")
    ).drop_nulls()
    assert moves.is_duplicated().mean() < 0.02
