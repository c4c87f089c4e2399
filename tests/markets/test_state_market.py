"""Markets with state: their rules against plain formulas, and their benchmarks against algebra."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from undercut import Clearing, InputError, MarketRules
from undercut.markets.market import make_market
from undercut.markets.rules import PAID, PROFIT, SALES, SIGNAL, STATE, SURPLUS
from undercut.markets.settings import RulesSettings
from undercut.markets.state_market import StateMarket

BERTRAND = {"demand": "homogeneous", "intercept": 1, "cost": 0, "lowest_price": 0, "highest_price": 1}
PLAIN = [
    {"firms": 3, "cost": (1, 0.9, 1.1), "outside": 0.2, "scale": 3, "size": 7, "grid_points": 5},
    {"demand": "linear", "firms": 3, "intercept": (2.5, 2.4, 3), "scale": 2, "size": 5, "grid_points": 5},
    {"demand": "linear", "intercept": 1, "cross": 1, "cost": 0, "lowest_price": 0.8, "highest_price": 1.6},
    BERTRAND | {"scale": 2, "size": 3},
    BERTRAND | {"slope": 0},
]
STEERED = {"grid_points": 24, "lowest_price": 0.95, "highest_price": 2.1}


def build(**settings):
    return StateMarket(RulesSettings.parse(settings))


def clear(market, prices, state=0, shock=0):
    return market.clear(state, shock, np.array([prices], dtype=float))[0]


@pytest.mark.slow
@pytest.mark.parametrize("settings", PLAIN)
def test_with_no_state_it_is_the_plain_market_and_a_rise_costs_buyers_what_they_buy(settings):
    market, plain = build(**settings), make_market(**settings)

    @given(st.lists(st.integers(0, 99), min_size=plain.firms, max_size=plain.firms, unique=True))
    def holds(steps):
        prices = plain.prices[0] + np.array(steps) / 100 * np.ptp(plain.prices)
        cleared, nudge = clear(market, prices), np.eye(plain.firms)[0] * 1e-7
        np.testing.assert_allclose(
            cleared[[SALES, PROFIT]], [plain.quantities(prices), plain.profits(prices)], atol=1e-12
        )
        assert cleared[SURPLUS, 0] == pytest.approx(plain.surplus(prices))
        loss = (plain.surplus(prices) - plain.surplus(prices + nudge)) / 1e-7
        assert loss == pytest.approx(cleared[SALES, 0], rel=1e-4, abs=1e-6)

    holds()


def test_a_moving_cost_stays_put_as_often_as_asked_and_has_its_own_benchmarks():
    market = build(**BERTRAND, cost_shifts=[0, 1 / 6], cost_persistence=0.9)
    after = [clear(market, [0.5, 0.5], 1, shock) for shock in range(len(market.chances))]
    assert market.chances @ [one[STATE, 0] == 1 for one in after] == pytest.approx(0.9)
    assert all(one[SIGNAL, 0] == one[STATE, 0] for one in after)
    assert market.stage.benchmark_profits[:, 0] == pytest.approx([0, (1 / 8 + 25 / 288) / 2])
    assert market.stage_at_cost(0, 1 / 6).monopoly == pytest.approx(7 / 12)


def test_a_demand_signal_is_right_as_often_as_asked():
    market = build(demand_shifts=[-0.2, 0.2], demand_seen=0.6, grid_points=4)
    after = [clear(market, [1.5, 1.5], 0, shock) for shock in range(len(market.chances))]
    assert market.chances @ [one[SIGNAL, 0] == one[STATE, 0] % 2 for one in after] == pytest.approx(0.8)
    assert build(demand_shifts=[-0.2, 0.2], grid_points=4).rules.signals == 1


@pytest.mark.parametrize(
    "settings",
    [{}, {"demand_seen": 1}, {"mu": 0.05}, {"firms": 3, "cost": (1, 0.8, 1.1), "scale": 50, "size": 9}],
)
def test_under_unknown_demand_the_benchmarks_are_those_of_expected_profit(settings):
    market = build(demand_shifts=[-0.4, 0.4], grid_points=4, **settings)
    states = [0] if "demand_seen" in settings else [0, 1]
    for joint, best in enumerate(market.rules.equilibria(0)):
        for firm, moved in enumerate(np.eye(len(best))):
            tried = best * (1 + np.linspace(-0.5, 0.5, 1_001)[:, None] * moved)
            profits = sum(market.expected(state, tried)[:, PROFIT] for state in states)
            assert (profits.sum(axis=1) if joint else profits[:, firm]).argmax() == 500


def test_quantity_competition_has_cournots_benchmarks_and_hides_cheating_behind_low_demand():
    grid = {"lowest_price": 90, "highest_price": 160, "grid_points": 15}
    market = build(**BERTRAND | grid | {"intercept": 300}, competition="quantity", demand_shifts=[-10, 10])
    stage = market.stage
    assert stage.quantities(np.array([stage.nash, stage.monopoly])) == pytest.approx(
        np.array([[100] * 2, [75] * 2])
    )
    assert stage.benchmark_profits[:, 0] == pytest.approx([10_000, 11_250])
    slump, cheated = clear(market, [150, 150], state=0), clear(market, [150, 110], state=1)
    assert (slump[PAID, 0], slump[SIGNAL, 0]) == (cheated[PAID, 0], cheated[SIGNAL, 0]) == (140, 24)
    assert market.rules.signals == 37


def test_static_steering_shows_the_cheapest_and_draws_ties_by_lot():
    market, odds = build(**STEERED, steering="static"), np.exp((2 - 1.5) / 0.25)
    cleared = clear(market, [1.6, 1.5])
    assert [*cleared[SALES], cleared[SURPLUS, 0]] == pytest.approx(
        [0, odds / (1 + odds), 0.25 * np.log(1 + odds)]
    )
    assert [clear(market, [1.5, 1.5], shock=lot)[SALES].argmax() for lot in (0, 1)] == [0, 1]
    assert market.stage.nash_profit == pytest.approx(0, abs=1e-9)
    half = clear(build(**STEERED, steering="static", steered=0.5), [1.6, 1.5])
    assert half[SALES] == pytest.approx((cleared[SALES] + make_market().quantities(np.array([1.6, 1.5]))) / 2)


def test_with_no_pure_equilibrium_the_benchmark_is_near_the_mixed_one():
    """Varian's sales: a firm earns what its captive buyers would give it at their highest price."""

    class Captives(MarketRules):
        def step(self, state, prices, shock):
            cheapest = prices == prices.min()
            return Clearing(0.25 + 0.5 * cheapest / cheapest.sum())

    settings = BERTRAND | {"slope": 0, "grid_points": 41}
    market = StateMarket(
        RulesSettings.parse(settings | {"rules": "x.py:X"}), Captives(make_market(**settings))
    )
    assert market.stage.benchmark_profits.mean(axis=1) == pytest.approx([0.25, 0.5], abs=0.0125)


@pytest.mark.parametrize(
    ("prices", "shown"), [([1.5, 1.2], 0), ([1.5, 1.15], 1), ([1.55, 1.5], 1), ([1.4, 1.3], 0)]
)
def test_dynamic_steering_keeps_a_seller_that_neither_raises_nor_is_far_undercut(prices, shown):
    market = build(**STEERED, steering="dynamic")
    holding = int(clear(market, [1.5, 2.0])[STATE, 0])
    cleared = clear(market, prices, holding)
    assert cleared[SALES].argmax() == cleared[SIGNAL].argmax() == shown


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"competition": "quantity"}, "needs homogeneous"),
        ({"steering": "static", "demand": "linear"}, "steering needs"),
        ({"cost_shifts": [0, 0.1], "cost_persistence": 0.2}, "at least 1/2"),
        ({"cost_shifts": [0, -2]}, "cannot be negative"),
        ({"steering": "static", "firms": 6}, "too many combinations"),
        ({"competitive_profit": 5}, "lower 'competitive_profit'"),
        ({"demand": "homogeneous", "slope": 0}, "highest_price"),
        ({"rules": "a.py:A", "steering": "static"}, "replace 'steering'"),
    ],
)
def test_a_market_that_makes_no_sense_is_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        build(**settings)


@pytest.mark.parametrize("grid_points", [5, 1001], ids=["tabulated", "not tabulated"])
@pytest.mark.parametrize("slip", ["remembers", "draws"])
def test_rules_that_remember_or_draw_on_their_own_are_refused(slip, grid_points):
    class Loyalty(MarketRules):
        bought, rng = 1.0, np.random.default_rng(0)

        def step(self, state, prices, shock):
            size = self.bought if slip == "remembers" else 1 + (self.rng.random() < 0.05)
            self.bought = self.market.quantities(prices)
            return Clearing(size * self.bought)

    settings = RulesSettings.parse({"grid_points": grid_points, "rules": "x.py:X"})
    with pytest.raises(InputError, match="two answers for the same state"):
        StateMarket(settings, Loyalty(make_market(grid_points=grid_points)))
