import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.agents.qlearning import reference
from undercut.agents.qlearning.learners import OneMarket, Population
from undercut.agents.qlearning.settings import QSettings
from undercut.lab.population import PopulationSettings, Seating
from undercut.lab.q_learning import make_learner
from undercut.markets.market import make_market

CALVANO = {"grid_points": 15, "grid_margin": 0.1}
KLEIN = {"demand": "homogeneous", "cost": 0, "intercept": 1, "lowest_price": 0, "highest_price": 1}
PARTNERS = {"agents": 4, "markets": 4, "episode_end": 0.05}
FORGETFUL = {"initial": "zero", "learning_rate": 1.0, "discount": 0.0, "exploration_floor": 0.1}

CASES = {
    "calvano": (CALVANO, {}, {}),
    "memory 2": (CALVANO, {"memory": 2}, {}),
    "no memory": (CALVANO, {"memory": 0}, {}),
    "stable, yet still exploring": (CALVANO, {"discount": 0.3, "exploration_floor": 0.1}, {}),
    "ties": (CALVANO | KLEIN, FORGETFUL, {}),
    "ties in a population": (CALVANO | KLEIN, FORGETFUL | {"buckets": 2}, {}),
    "three unequal firms": (CALVANO | {"firms": 3, "cost": (1.0, 0.9, 1.1)}, {}, {}),
    "a row wider than a word of bits": ({"grid_points": 70}, {}, {}),
    "partners": ({}, {"buckets": 4}, PARTNERS),
    "shuffled and hidden": ({}, {"buckets": 4}, PARTNERS | {"matching": "shuffled", "rival": "hidden"}),
    "unequal and shuffled": ({"cost": (1.0, 0.8)}, {"buckets": 3}, PARTNERS | {"matching": "shuffled"}),
    "remembering": ({}, {"buckets": 2, "memory": 3}, PARTNERS | {"matching": "shuffled", "forget": False}),
    "lasting, with a floor": (
        {},
        {"buckets": 4, "exploration_floor": 0.2},
        PARTNERS | {"matching": "lasting"},
    ),
    "synchronous": (CALVANO, {"buckets": 4, "update": "synchronous"}, {"episode_end": 0.05}),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_the_same_draws_give_the_plain_learners_tables(case):
    market, agent, population = CASES[case]
    # Exploration dies out early, so both the stable and the branch-free updates are used.
    agent = QSettings(exploration_decay=0.008, **agent)
    market, population = make_market(**market), PopulationSettings(**population)
    rounds = 1_200 if population.has_episodes else 2_500
    learner = make_learner(market, agent, population, seed=3)
    learner.train(rounds)
    tables, _ = reference.simultaneous(market, agent, population, 3, rounds)
    np.testing.assert_array_equal(learner.values(), tables)
    np.testing.assert_array_equal(learner.greedy(), tables.argmax(axis=-1))


@pytest.mark.parametrize("market", [KLEIN, {"cost": (1.0, 0.8)}])
def test_alternating_moves_give_the_plain_learners_tables(market):
    market = make_market(grid_points=7, **market)
    agent = QSettings(moves="alternating", initial="zero", learning_rate=0.3, exploration_decay=0.001)
    learner = make_learner(market, agent, PopulationSettings(), seed=5)
    learner.train(1_001)
    learner.train(6_000)
    np.testing.assert_array_equal(learner.values(), reference.alternating(market, agent, 5, 6_000))


@pytest.mark.slow
@pytest.mark.parametrize("rival", ["visible", "hidden"])
def test_training_stops_in_the_very_round_that_policies_have_been_stable_long_enough(rival):
    market, population = make_market(**CALVANO), PopulationSettings(rival=rival)
    agent = QSettings(exploration_decay=0.01, discount=0.5)
    learner = make_learner(market, agent, population, seed=1)
    learner.train(20_000, patience=40)
    tables, rounds = reference.simultaneous(market, agent, population, 1, 20_000, patience=40)
    assert (learner.round, learner.stable_for) == (rounds, 40)
    np.testing.assert_array_equal(learner.values(), tables)


def test_the_two_kernels_agree_all_the_way_to_convergence():
    market, agent = make_market(**CALVANO), QSettings()
    fast = OneMarket(market, agent, 7)
    general = Population(market, agent, 7, Seating(market, PopulationSettings(), 7), True, True)
    for learner in (fast, general):
        learner.train(10**8, patience=100_000)
    assert fast.round == general.round > 10**6
    assert fast.positions() == general.positions()
    np.testing.assert_array_equal(fast.values(), general.values())


@pytest.mark.slow
@settings(max_examples=25)
@given(st.integers(0, 2**32), st.sampled_from([1, 2]), st.lists(st.integers(1, 60_000), max_size=4))
def test_the_two_kernels_agree_on_settled_play_that_is_disturbed_and_paused(seed, memory, stops):
    market, agent = make_market(**CALVANO), QSettings(memory=memory, exploration=0.01, discount=0.5)
    fast = OneMarket(market, agent, seed)
    general = Population(market, agent, seed, Seating(market, PopulationSettings(), seed), True, True)
    for stop in [*sorted(stops), 60_000]:
        fast.train(stop)
    general.train(60_000)
    assert (fast.stable_for, fast.positions()) == (general.stable_for, general.positions())
    assert np.array_equal(fast.values(), general.values())


@settings(max_examples=15)
@given(stops=st.lists(st.integers(1, 40_000), max_size=6), seed=st.integers(0, 2**32))
def test_pauses_change_nothing(stops, seed):
    population = PopulationSettings(**PARTNERS, matching="shuffled")
    agent = QSettings(buckets=4, exploration_decay=2e-4)
    paused, straight = (make_learner(make_market(), agent, population, seed) for _ in range(2))
    for stop in [*sorted(stops), 40_000]:
        paused.train(stop)
    straight.train(40_000)
    np.testing.assert_array_equal(paused.values(), straight.values())


def test_memory_does_not_grow_with_the_rounds():
    def peak(rounds):
        population = PopulationSettings(**PARTNERS, matching="shuffled")
        learner = make_learner(make_market(), QSettings(buckets=4), population, 1)
        tracemalloc.start()
        learner.train(rounds)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(10)
    assert peak(1_000_000) < 1.2 * peak(100_000)
