from collections import Counter

import numpy as np
import pytest

from undercut.agents.protocol import NO_HISTORY
from undercut.lab.population import MarketSimulator, PopulationSettings, Seating, stranger_lineups
from undercut.markets.market import make_market


def seating(market=None, **settings):
    return Seating(market or make_market(), PopulationSettings(**settings), seed=1)


def partners_of(agent, seats):
    return [sum(pair) - agent for pair in seats.reshape(-1, 2).tolist() if agent in pair]


def test_episodes_end_at_the_same_rounds_in_both_arms():
    arms = [seating(agents=4, markets=16, episode_end=0.02, matching=arm) for arm in ("fixed", "shuffled")]
    (fixed_ends, fixed), (shuffled_ends, shuffled) = (arm.advance(20_000) for arm in arms)
    np.testing.assert_array_equal(fixed_ends, shuffled_ends)
    assert fixed_ends.mean() == pytest.approx(0.02, rel=0.06)
    assert set(partners_of(0, fixed)) == {1}
    shares = np.array(list(Counter(partners_of(0, shuffled)).values())) / len(shuffled)
    np.testing.assert_allclose(shares, [1 / 3] * 3, atol=0.03)


@pytest.mark.parametrize(("agents", "partners"), [(4, 1), (4, 3), (8, 2), (8, 7)])
def test_every_agent_has_exactly_as_many_lasting_partners_as_asked(agents, partners):
    lasting = seating(
        agents=agents, markets=4 * agents, matching="lasting", partners=partners, episode_rounds=1
    )
    np.testing.assert_array_equal(lasting.advance(1)[1], lasting.first)
    assert {len(set(partners_of(agent, lasting.first))) for agent in range(agents)} == {partners}


def test_unequal_firms_keep_their_roles():
    market = make_market(firms=3, cost=(1.0, 0.9, 1.1))
    seats = seating(market, agents=9, matching="shuffled", episode_rounds=2).advance(40)[1]
    assert len(seats) == 20
    assert (seats % 3 == np.arange(9) % 3).all()
    assert (np.sort(seats) == np.arange(9)).all()
    assert len(np.unique(seats, axis=0)) > 10


def test_strangers_were_never_partners():
    assert stranger_lineups(6, 2).tolist() == [[4, 1], [0, 3], [2, 5]]
    assert len(stranger_lineups(2, 2)) == 0


def test_an_agent_sees_only_its_own_market():
    simulator = MarketSimulator(make_market(), PopulationSettings(agents=4, episode_rounds=2), seed=1)
    played = simulator.step([1.5, 1.6, 1.7, 1.8], messages=["a", "b", "c", "d"])
    seen = simulator.turns()[2].observation
    assert (seen.own_price, seen.rival_prices, seen.messages) == (1.7, (1.8,), ("d",))
    assert seen.profit == pytest.approx(0.7 * seen.quantity) == played.profits[1, 0]
    assert simulator.step([1.5] * 4).ended.all()
    assert {turn.observation for turn in simulator.turns()} == {NO_HISTORY}


def test_a_hidden_rivals_price_is_in_no_observation():
    simulator = MarketSimulator(make_market(), PopulationSettings(rival="hidden"), seed=1)
    assert [seen.rival_prices for seen in simulator.step([1.5, 1.6]).observations] == [None, None]
