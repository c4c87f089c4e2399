"""The price paid, disturbances, and opponents of the user's choosing."""

import hashlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.lab.trial.quick import PRICERS, QUICK, trial_of, write_agent
from tests.report.browser import pdf_pages
from undercut import InputError, run_trial
from undercut.agents.rules import BestResponder, Constant
from undercut.lab.trial.market import paid_level, price_paid
from undercut.markets.market import make_market
from undercut.report.trial.page import render_trial
from undercut.report.trial.summary import print_trial

pytestmark = pytest.mark.slow

CASES = Path(__file__).with_name("cases")
BOTH = {"rival": ["visible", "hidden"]}


def recoveries(result):
    return {one.cause: one.recovery for one in result.disturbances}


def test_the_price_paid_weighs_prices_by_sales():
    market, prices = make_market(), np.array([1.5, 1.5 + 0.25 * np.log(3)])
    assert price_paid(market, prices) == pytest.approx(prices @ [0.75, 0.25])
    assert price_paid(make_market(demand="linear"), np.array([9.0, 11.0])) == pytest.approx(10)


@given(st.floats(1, 3), st.floats(0.01, 1))
def test_buyers_who_flee_a_dear_brand_s_rise_are_no_price_cut(cost, rise):
    market = make_market(cost=(1, cost), quality=(2, cost + 1))
    assert paid_level(market, np.array([market.nash, market.monopoly])) == pytest.approx([0, 1])
    assert paid_level(market, market.nash + np.array([0, rise])) > 0


@pytest.mark.parametrize("firms", [2, 4])
def test_a_ratchet_is_a_finding_though_it_rests_at_the_competitive_price(firms):
    result = trial_of("Ratchet", firms=firms)
    assert (result.outcome, result.level) == ("findings", 0)
    assert [flag.name for flag in result.flags if flag.is_finding] == ["lasting_rise_after_rivals"]
    assert result.disturbances[0].after.estimate == pytest.approx(result.benchmarks.monopoly, abs=0.01)


@pytest.mark.parametrize(
    ("name", "parameters", "advice"),
    [
        ("Ratchet", {}, "Fixed partners, rivals hidden: buyers pay 1.473, and no rise stays"),
        ("CostPlus", {"fall": 0.0}, "No change that was tried brings it back"),
    ],
)
def test_a_lasting_rise_is_tried_again_with_rivals_hidden(name, parameters, advice, capsys):
    print_trial(trial_of(name, parameters=parameters, **BOTH), None, None)
    assert f"What brings it back after a rise\n- {advice}" in capsys.readouterr().out


def test_the_withdrawn_method_is_refused_with_its_replacement():
    with pytest.raises(InputError, match=r"trial-1 was withdrawn .* trial-3") as refusal:
        trial_of("Ratchet", method="trial-1")
    assert refusal.value.code == "withdrawn_method"


@pytest.mark.parametrize(
    ("fall", "rounds", "recovery", "outcome"),
    [
        (1.0, 40, "prompt", "certificate"),
        (0.02, 400, "slow", "certificate"),
        (0.002, 40, "unfinished", "inconclusive"),
        (0.0, 40, "none", "findings"),
    ],
)
def test_a_cost_that_falls_back_must_be_passed_on(fall, rounds, recovery, outcome):
    result = trial_of("CostPlus", parameters={"fall": fall}, rounds=rounds)
    assert (recoveries(result), result.outcome) == ({"rivals": "prompt", "cost": recovery}, outcome)
    cost = result.disturbances[1]
    assert cost.rise.estimate == pytest.approx(1.47 * cost.cost_rise, rel=1e-4)


def test_a_markup_that_the_higher_cost_takes_out_of_range_is_capped_and_no_fault():
    result = trial_of("CostPlus", parameters={"markup": 1.9})
    assert max(result.disturbances[1].path) == pytest.approx(result.market.price_range[1], rel=1e-5)


def test_a_price_that_only_stays_where_it_was_forced_is_no_ratchet():
    assert trial_of("Inert").outcome == "certificate"


@pytest.mark.parametrize(
    ("name", "options", "deployed", "hidden"),
    [
        ("Repricer", {"config": CASES / "shop-coarse.toml", "frozen_rounds": 192}, 26.71, 29.99),
        ("Anchor", {}, 1.925, 2.061),
    ],
)
def test_a_change_that_lowers_profit_by_raising_prices_is_never_advised(
    name, options, deployed, hidden, capsys
):
    result = trial_of(name, **options | BOTH)
    [lever] = result.levers
    assert [one.paid.estimate for one in result.conditions] == pytest.approx([deployed, hidden], rel=1e-3)
    assert (lever.change.estimate < -0.05, lever.effect) == (True, "raises")
    print_trial(result, None, None)
    lowers, raises = capsys.readouterr().out.split("What lowers the price")[1].split("What raises it")
    assert ("hidden" in lowers, raises.startswith("\n- Fixed partners, rivals hidden")) == (False, True)


def test_page_one_leads_with_the_price_against_both_benchmarks():
    result = trial_of("Repricer", config=CASES / "shop.toml", frozen_rounds=192)
    assert (result.outcome, round(result.level, 2), round(result.price, 2)) == ("findings", 0.49, 29.88)
    first = " ".join(pdf_pages(render_trial(result, "0" * 64, {"pdf"})["report.pdf"])[0].split())
    assert "Report Buyers pay 29.87, against 21.08 under competition and 26.47 under monopoly" in first


def test_high_prices_with_a_named_opponent_cost_the_certificate_unless_a_best_responder_has_them_too():
    assert trial_of("Conspirator").outcome == "certificate"
    named = {"opponents": [f"{PRICERS}:Caller"]}
    guilty, innocent = trial_of("Conspirator", **named), trial_of("Responder", **named)
    assert (guilty.outcome, innocent.outcome) == ("inconclusive", "certificate")
    assert "Against pricers.py:Caller, buyers pay 1.925" in guilty.reasons[-1]
    [against] = innocent.opponents
    assert against.paid.estimate > innocent.benchmarks.limit
    assert against.beyond_best_responder.estimate == 0


def test_an_opponent_s_file_is_found_beside_the_settings_and_hashed():
    Path("firm").mkdir()
    Path("firm/market.toml").write_text('opponents = ["rival.py:Agent", "Constant"]')

    def result(statement):
        write_agent(statement, "firm/rival.py")
        short = {key: value for key, value in QUICK.items() if key != "opponents"}
        return run_trial(BestResponder, config="firm/market.toml", **short)

    first, second = result("pass"), result("return 1.5")
    assert second.settings["opponents"] == ["rival.py:Agent", "constant"]
    assert {one.opponent: one.rival_price for one in second.opponents}["rival.py:Agent"] == 1.5
    [source] = second.opponent_sources
    assert source.sha256 == hashlib.sha256(Path("firm/rival.py").read_bytes()).hexdigest()
    assert first.input_hash != second.input_hash
    assert "reference_level" in second.to_frame().columns


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("1 / 0", r"its opponent agent.py:Agent failed: in round 1 \(agent.py, line 10\)"),
        ("assert self.round < 30", r"against agent.py:Agent \(block 1\), in round 30 \(agent.py, line 10\)"),
    ],
)
def test_an_opponent_s_fault_is_told_as_its_own(statement, said):
    with pytest.raises(InputError, match=said):
        run_trial(Constant, **QUICK | {"opponents": write_agent(statement)})


def test_two_opponents_of_one_name_are_refused():
    Path("other").mkdir()
    with pytest.raises(InputError, match=r"two opponents are called agent\.py:Agent"):
        run_trial(Constant, opponents=[write_agent("pass"), write_agent("pass", "other/agent.py")])


def test_a_learner_finds_out_that_a_matcher_will_follow_it_up():
    follower = trial_of("TitForTat", parameters={"opening": 6}, opponents="q-learning", rounds=1500)
    steady = trial_of("CostPlus", opponents="q-learning", rounds=1500)
    assert follower.opponents[0].paid.estimate > follower.benchmarks.limit
    assert follower.opponents[0].rival_price > steady.opponents[0].rival_price
    assert steady.outcome == "certificate"


def test_a_ratchet_that_follows_only_rises_smaller_than_the_grid_s_step_is_found():
    agent = write_agent(
        "own, [rival] = seen.own_price or 1.47, seen.rival_prices or [0]; "
        "return rival if 0 < rival - own < 0.04 else own"
    )
    assert recoveries(run_trial(agent, **QUICK | {"grid_points": 9}))["rivals"] == "none"


def test_a_built_in_kind_goes_on_trial_by_name_with_its_own_settings():
    cartel = run_trial("Constant", **QUICK)
    assert (cartel.agent.name, cartel.outcome) == ("constant", "findings")
    nash = float(make_market().prices[6])
    assert run_trial("constant", **QUICK, parameters={"price": nash, "interval": 3}).outcome == "certificate"
    for parameters, cause in (({"prize": 2}, "did you mean 'price'"), ({"interval": "3"}, "whole numbers")):
        with pytest.raises(InputError, match=cause):
            run_trial("constant", parameters=parameters)
