import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from undercut.agents.demand_learners import (
    COEFFICIENTS,
    DemandLearner,
    InformedSettings,
    ObliviousSettings,
    compete,
)
from undercut.agents.protocol import NO_HISTORY, MarketView, Observation
from undercut.core.errors import InputError
from undercut.lab.population import MarketSimulator, PopulationSettings
from undercut.markets.market import make_market

KINDS = st.sampled_from(
    [ObliviousSettings(), ObliviousSettings(decay=2), InformedSettings(), InformedSettings(forecast="last")]
)


def linear(firms=2, cost=0):
    return make_market(demand="linear", firms=firms, cost=cost, lowest_price=0.5, highest_price=2.5)


def learners(market, kinds, seed=0):
    return [
        DemandLearner(MarketView(market, firm), np.random.default_rng([seed, firm]), kind)
        for firm, kind in enumerate(kinds)
    ]


def shocks(rounds, firms):
    return np.random.default_rng(9).normal(0, 0.2, (rounds, firms))


@given(st.lists(KINDS, min_size=2, max_size=3), st.integers(0, 99))
def test_the_compiled_market_is_the_protocol_played_round_by_round(kinds, seed):
    market, noise = linear(len(kinds)), shocks(40, len(kinds))
    arena, by_round, compiled = (
        MarketSimulator(market, PopulationSettings(), 0),
        *(learners(market, kinds, seed) for _ in "12"),
    )
    played = [
        arena.step(
            [by_round[turn.agent].price(turn.observation) for turn in arena.turns()], shocks=row
        ).prices[0]
        for row in noise
    ]
    in_two_parts = np.vstack([compete(market, compiled, part)[0] for part in np.split(noise, [7])])
    np.testing.assert_allclose(in_two_parts, played, atol=1e-6)
    assert 0.5 <= in_two_parts.min() <= in_two_parts.max() <= 2.5


def test_the_fits_are_least_squares_and_the_prices_are_best_on_them():
    market = linear(firms=3, cost=0.2)
    sellers = learners(
        market, [ObliviousSettings(), InformedSettings(decay=0), InformedSettings(decay=0, forecast="last")]
    )
    prices, sales = compete(market, sellers, shocks(500, 3))
    slope, intercept = np.polyfit(prices[:, 0], sales[:, 0], 1)
    assert sellers[0].best_price == pytest.approx(-intercept / (2 * slope) + 0.1)
    for firm, rivals, forecast in [(1, [0, 2], prices.mean(axis=0)), (2, [0, 1], prices[-1])]:
        fit = np.linalg.lstsq(np.column_stack([np.ones(500), prices[:, [firm, *rivals]]]), sales[:, firm])[0]
        assert sellers[firm].memory[COEFFICIENTS] == pytest.approx(fit, abs=1e-5)
        assert sellers[firm].best_price == pytest.approx(
            -(fit[0] + fit[2:] @ forecast[rivals]) / (2 * fit[1]) + 0.1
        )


def test_a_fit_that_slopes_upwards_is_projected_on_the_box():
    [seller] = learners(linear(), [ObliviousSettings()])
    for price, sold in [(1.0, 1.6), (2.0, 2.1)]:
        seller.price(Observation(price, None, price * sold, sold))
    assert seller.best_price == pytest.approx(1.1 / (2 * 0.25), abs=1e-4)


def test_exploration_has_the_stated_variance():
    [seller] = learners(linear(), [ObliviousSettings(variance=0.4, decay=0.5)])
    seller.memory[COEFFICIENTS, :2], seller.rounds = (3, -1), 99
    assert np.var([seller.price(NO_HISTORY) for _ in range(5000)]) == pytest.approx(0.04, rel=0.05)


def test_a_frozen_seller_stops_learning_but_still_answers_the_last_price():
    market = linear()
    sellers = learners(market, [InformedSettings(decay=0, forecast="last"), ObliviousSettings()])
    compete(market, sellers, shocks(5000, 2))
    for seller in sellers:
        seller.freeze()
    answers = np.array(
        [[seller.price(Observation(1.5, (p,), 9.0, 6.0)) for p in (1, 2, 1)] for seller in sellers]
    )
    assert answers == pytest.approx(np.array([[1.45, 1.65, 1.45], [1.5625] * 3]), abs=0.04)
    assert (answers[:, 0] == answers[:, 2]).all()


def test_an_informed_seller_needs_to_see_its_rivals():
    [seller] = learners(linear(), [InformedSettings()])
    with pytest.raises(InputError, match="Make them visible"):
        seller.price(Observation(1.5, None, 2.0, 1.4))
