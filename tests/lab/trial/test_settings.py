import tomllib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.lab.trial.quick import documented
from undercut import InputError, run_trial
from undercut.agents.rules import Constant
from undercut.lab.trial.market import competitive_limit
from undercut.lab.trial.settings import make_plan, normalise_keys
from undercut.markets.market import make_market


def plan_of(text):
    return make_plan(normalise_keys(tomllib.loads(text), "market.toml"))


def test_the_default_market_is_the_partners_study_s():
    assert np.array_equal(plan_of("").market.stage.prices, make_market().prices)


def test_the_documented_file_gives_the_sales_and_responses_that_it_states():
    market = plan_of(documented("market.toml")).market.stage
    before, after = market.quantities(np.array([[60, 60], [60.0006, 60]]))
    assert before[0] == pytest.approx(500)
    assert (1 - after[0] / before[0]) / 1e-5 == pytest.approx(3, rel=1e-3)
    assert (after[1] - before[1]) / (before[0] - after[0]) == pytest.approx(0.8, rel=1e-3)
    assert market.prices[[0, -1]].tolist() == [45, 95]


@given(st.floats(0.01, 1e6), st.floats(0.01, 3), st.floats(0.01, 3), st.integers(2, 5))
def test_demand_is_fitted_to_any_two_benchmarks(cost, markup, gap, firms):
    nash, monopoly = cost * (1 + markup), cost * (1 + markup + gap)
    plan = make_plan({"cost": cost, "firms": firms, "competitive_price": nash, "monopoly_price": monopoly})
    assert plan.market.stage.nash == pytest.approx(nash, rel=1e-6)
    assert plan.market.stage.monopoly == pytest.approx(monopoly, rel=1e-6)


def test_a_cost_alone_scales_the_default_market_and_says_so():
    plan = plan_of("cost = 40")
    assert plan.market.stage.prices == pytest.approx(40 * make_market().prices)
    assert "assumed" in plan.basis


def test_spelling_and_sections_make_no_difference():
    plain = plan_of("cost = 40\nprice_range = [50, 82]\nrival = ['hidden']\nrounds = 50")
    loose = plan_of(
        "[Market]\nUnit-Cost = 40\nmin_price = 50\n'max price' = 82\n[trial]\nrival = 'Hidden'\nROUNDS = 50"
    )
    assert (loose.settings, loose.market_settings) == (plain.settings, plain.market_settings)
    assert (plain.market.stage.nash[0], plain.market.stage.monopoly[0]) == pytest.approx((56, 76))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("cots = 3", "Did you mean 'cost"),
        ("cost = 'a lot'", "'cost"),
        ("cost = -1", "cannot be negative"),
        ("cost = 1\n[market]\nunit_cost = 2", "'cost' is set twice"),
        ("price_range = 3", "lowest and highest price"),
        ("price_range = [9, 3]", "cannot run from 9 to 3"),
        ("cost = 10\nprice_range = [2, 8]", "at or below 'cost'"),
        ("cost = 40\nprice = 60\nelasticity = 3", "'diversion' is missing"),
        ("price = 60\nelasticity = 3\ndiversion = 0.5", "'cost' is missing"),
        ("mu = 1\nprice = 60", "but demand is given"),
        ("slope = 2", "no part in logit demand"),
        ("cost = 9\ncompetitive_price = 5\nmonopoly_price = 20", "must lie above 'cost'"),
        ("blocks = 1", "'blocks'"),
        ("rounds = 1e12", "'rounds'"),
        ("opponents = ['bully']", "not a standard rival"),
        ("cost = ", "not valid TOML"),
    ],
)
def test_a_bad_file_is_refused_by_name(text, said):
    Path("market.toml").write_text(text)
    with pytest.raises(InputError, match=f"^market.toml: .*{said}"):
        run_trial(Constant, config="market.toml")


def test_a_range_in_which_no_price_is_high_could_only_certify_and_is_refused():
    with pytest.raises(InputError, match="cannot tell the competitive price"):
        run_trial(Constant, mu=0.25, price_range=[1.1, 1.5])


def test_the_limit_allows_for_the_grid_s_own_equilibria():
    assert competitive_limit(make_market()) == pytest.approx(0.1)
    # With one good, a price one step above cost is an equilibrium: a cut earns nothing.
    market = make_market(demand="homogeneous", lowest_price=1, highest_price=2, grid_points=21)
    assert competitive_limit(market) == pytest.approx(0.1 + 0.05 * 1.45 / 0.75**2)
