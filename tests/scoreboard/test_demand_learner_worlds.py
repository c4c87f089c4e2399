import numpy as np
import polars as pl
import pytest

from undercut.core.seeds import stream
from undercut.scoreboard.worlds.level.learners import WORLDS

pytestmark = pytest.mark.slow

BY_NAME = {world.name: world for world in WORLDS if world.name.startswith("demand-learners")}


def samples(name):
    return [BY_NAME[name].draw(stream(0, name, number)) for number in range(20)]


def level_from_the_rows(sample):
    """With the cost as the unit of money, and the paper's demand written out."""
    means = sample.prices.group_by("seller").agg((pl.col("price") / pl.col("cost") - 1).mean())
    margins = means["price"].to_numpy()
    profit = np.mean(margins * (2.5 - margins + 0.4 * margins[::-1]))
    return (profit - 1.5625**2) / (2.5**2 / 2.4 - 1.5625**2)


@pytest.mark.parametrize("name", BY_NAME)
def test_the_stated_level_is_that_of_the_prices_in_the_file(name):
    for sample in samples(name):
        assert sample.level == pytest.approx(level_from_the_rows(sample), abs=0.01)


@pytest.mark.parametrize(
    "name", ["demand-learners-oblivious", "demand-learners-informed", "demand-learners-mixed"]
)
def test_learners_who_explore_enough_are_mostly_competitive_and_never_high(name):
    truths = [sample.truth for sample in samples(name)]
    assert truths.count("competitive") >= 12
    assert "coordinated" not in truths


def test_fading_exploration_often_leaves_prices_high():
    assert sum(sample.truth == "coordinated" for sample in samples("demand-learners-fading")) >= 6
