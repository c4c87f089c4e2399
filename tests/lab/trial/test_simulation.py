"""The trial's market is a study's market, plus stock."""

import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.lab.trial.quick import QUICK, trial_of
from undercut import InputError, run_trial
from undercut.agents.protocol import START, LiveView
from undercut.lab.population import PopulationSettings
from undercut.lab.seats.settings import lineup_of
from undercut.lab.seats.training import Trainer
from undercut.lab.trial.settings import make_plan
from undercut.lab.trial.simulation import SimulatedFirm, Simulation
from undercut.markets.market import make_market

SHOP = {"cost": 40, "price": 60, "quantity": 100, "elasticity": 3, "diversion": 0.8, "uncertainty": 0}
slow = pytest.mark.slow

RULES = """
from undercut import Clearing, MarketRules

class Fee(MarketRules):
    def __init__(self, market, fee):
        super().__init__(market)
        self.fee = fee

    def costs(self, state):
        return self.market.costs + self.fee

    def step(self, state, prices, shock):
        return Clearing(self.market.quantities(prices))
"""


class Recorder:
    """It walks up the grid, and keeps what it sees."""

    def __init__(self, market, rng=None, fixed=None):
        self.market, self.fixed, self.seen, self.costs = market, fixed, [], []

    def price(self, observation):
        self.seen.append(observation)
        self.costs.append((self.market.cost, self.market.signal))
        return self.fixed or float(self.market.prices[len(self.seen) % len(self.market.prices)])


def played(values, rounds, prices=(None, None)):
    plan = make_plan(values)
    views = [LiveView(plan.market.stage, firm) for firm in range(2)]
    agents = [Recorder(view, fixed=price) for view, price in zip(views, prices, strict=True)]
    firms = [
        SimulatedFirm(agent, agent.market, *turns) for agent, turns in zip(agents, plan.turns, strict=True)
    ]
    return agents, Simulation(plan.market, firms, True, START, 300, random.Random(0)).play(rounds)


@given(st.lists(st.floats(0, 500), min_size=3, max_size=3))
def test_one_round_s_sales_are_those_of_many(prices):
    demand = make_market(firms=3, quality=(2, 2.5, 1), outside=0.2, size=7).demand
    assert demand.sales(prices) == pytest.approx(demand.quantities(np.array(prices)))


@slow
def test_firms_with_intervals_see_what_they_would_see_in_a_study():
    seated = []

    def seat(market, rng):
        seated.append(Recorder(market))
        return seated[-1]

    lineup = lineup_of({}, {"interval": 2}, {"interval": 3, "offset": 1})
    Trainer(lineup, PopulationSettings(), 0, factories=(seat, seat)).train(30)
    ours, _ = played({"interval": [2, 3], "offset": [0, 1]}, 30)

    def figures(agent):
        return np.array(
            [(one.own_price, *one.rival_prices, one.profit, one.quantity) for one in agent.seen[1:]]
        )

    for trial, study in zip(ours, seated, strict=True):
        assert figures(trial) == pytest.approx(figures(study))


def test_noise_is_in_the_firm_s_own_units_and_changes_only_what_it_sees():
    (agent, _), path = played(SHOP | {"sales_noise": 10, "price_noise": 0.5}, 500, (60, 60))
    sales, rivals = np.array([(one.quantity, *one.rival_prices) for one in agent.seen[1:]]).T
    assert (sales.min(), sales.max(), rivals.max()) == pytest.approx((90, 110, 60.5), abs=0.3)
    assert path.sales == pytest.approx(100)


def test_a_moving_cost_is_shown_before_each_price_and_is_no_excess():
    (agent, _), path = played({"cost_shifts": [0, 0.2], "cost_persistence": 0.9}, 2000)
    costs = np.array(agent.costs)[:, 0]
    assert set(agent.costs) == {(1, 0), (1.2, 1)}
    assert np.mean(costs[1:] == costs[:-1]) == pytest.approx(0.9, abs=0.03)
    assert path.profits[:, 0] == pytest.approx((path.prices[:, 0] - costs) * path.sales[:, 0])
    nash = np.where(costs == 1, make_market().nash[0], make_market(cost=1.2).nash[0])
    assert path.excess[:, 0] == pytest.approx(path.prices[:, 0] - nash)


def test_a_firm_that_sells_out_loses_buyers_to_its_rival_until_the_next_delivery():
    (cheap, _), path = played(SHOP | {"stock": 1200, "delivery_s": 3000}, 20, (52, 68))
    assert [one.stock for one in cheap.seen[8:11]] == [0, 0, 1200]
    assert path.sales[:10, 0].sum() == pytest.approx(1200)
    assert path.sales[9, 1] == pytest.approx(path.sales[0, 1] + 0.8 * path.sales[0, 0], rel=0.01)


def test_scarce_stock_raises_the_competitive_price_to_that_which_clears_it():
    stage = make_plan(SHOP | {"stock": 900, "delivery_s": 3000}).market.stage
    assert stage.quantities(stage.nash) == pytest.approx(90)


@slow
def test_a_rule_that_prices_by_stock_runs_short():
    plenty, scarce = (
        trial_of("ByStock", **SHOP, stock=stock, delivery_s=7 * 86_400, price_range=[45, 95])
        for stock in (2000, 710)
    )
    assert (plenty.price, plenty.outcome) == (55, "certificate")
    assert scarce.price > 57


@slow
def test_a_user_s_rules_are_found_beside_the_settings_and_hashed():
    Path("firm").mkdir()
    Path("firm/fees.py").write_text(RULES)
    Path("firm/market.toml").write_text('rules = "fees.py:Fee"\nrules_parameters = { fee = 0.1 }')
    result = run_trial("best-responder", config="firm/market.toml", **QUICK)
    assert (result.outcome, result.market.costs, result.sources[-1].name) == (
        "certificate",
        (1.1, 1.1),
        "fees.py",
    )
    assert result.paid.estimate == pytest.approx(make_market(cost=1.1).nash[0], abs=0.025)


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"interval": [1, 2, 3]}, "one for each of the 2 firms"),
        ({"interval": 2, "offset": 2}, "below its interval"),
        (SHOP | {"stock": 10}, "even a monopolist"),
        (SHOP | {"price": 30}, "not above 'cost'"),
        ({"round_s": 0}, "round_s"),
        ({"round_s": 10**7, "rounds": 10**7}, "year 9999"),
    ],
)
def test_bad_settings(values, said):
    with pytest.raises(InputError, match=said):
        make_plan(values)
