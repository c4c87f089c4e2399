import numpy as np
import pytest

from undercut.core.seeds import stream
from undercut.scoreboard.worlds.level.learners import WORLDS

MOVING_COST = [world for world in WORLDS if world.name.startswith("moving-cost-")]


@pytest.mark.slow
@pytest.mark.parametrize("world", MOVING_COST, ids=lambda world: world.name)
def test_the_cost_moves_and_the_stated_level_is_that_of_the_margins(world):
    sample = world.draw(stream(0, world.name))
    rows = sample.prices
    unit = np.sort(rows["cost"].unique().to_numpy())[1]
    assert rows["cost"].n_unique() == 3
    profit = ((rows["price"] - rows["cost"]) * rows["quantity"]).mean() / unit
    assert (profit - 0.2229) / (0.3375 - 0.2229) == pytest.approx(sample.level, abs=0.2)
