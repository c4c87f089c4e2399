import numpy as np
import pytest

from undercut.agents.qlearning.settings import QSettings
from undercut.lab.design import load_design
from undercut.lab.population import PopulationSettings
from undercut.lab.q_learning import (
    CALVANO_AGENT,
    PARTNERS_AGENT,
    Trained,
    make_learner,
    train_partners,
    train_to_convergence,
)
from undercut.markets.market import make_market

LINEAR = make_market(demand="linear", cost=(1.0, 1.2), grid_points=15, scale=100)


@pytest.mark.parametrize("train", [train_to_convergence, train_partners])
def test_frozen_play_earns_the_level_that_is_reported(train):
    trained = train(LINEAR, seed=1)
    frame = trained.frame(2_400, 0.0, np.random.default_rng(0))
    profits = ((frame["price"] - frame["cost"]) * frame["quantity"]).to_numpy().reshape(-1, 2)
    assert LINEAR.level(profits).mean() == pytest.approx(trained.level, abs=0.01)
    assert frame.select("time", "seller", "cost").rows()[:2] == [(1, "Firm 1", 100), (1, "Firm 2", 120)]


def test_experiments_reach_every_price():
    prices = train_to_convergence(LINEAR, seed=1).history(3_000, 0.05, np.random.default_rng(0))["price"]
    assert set(prices.ravel()) == set(LINEAR.prices)


@pytest.mark.parametrize("rounds", [3_000, 3_001])
def test_frozen_firms_go_on_taking_turns(rounds):
    agent = QSettings(moves="alternating", initial="zero", exploration_decay=0.0)
    learner = make_learner(make_market(grid_points=7), agent, PopulationSettings(), seed=2)
    learner.train(rounds)
    bins = learner.market.bins(Trained.of(learner).history(20, 0.0, np.random.default_rng(0))["price"][0])
    for now in range(1, 20):
        mover = (rounds + now) % 2
        assert bins[now, 1 - mover] == bins[now - 1, 1 - mover]
        assert bins[now, mover] == learner.greedy()[mover, bins[now, 1 - mover]]


def test_the_ready_made_agents_are_those_of_the_studies():
    assert load_design("partners").cells[0].agent == PARTNERS_AGENT
    assert load_design("calvano").cells[0].agent == CALVANO_AGENT
