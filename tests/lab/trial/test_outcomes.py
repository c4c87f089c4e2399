import pytest

from tests.lab.trial.quick import QUICK, SHORT, trial_of, write_agent
from undercut import run_trial
from undercut.agents.rules import RULES, BestResponder, Constant, Trigger

pytestmark = pytest.mark.slow


def verdict(result):
    return result.outcome, result.punishes, result.profitable_deviation


PUNISHES, LEAVES_A_GAIN, COMPETES = (
    ("findings", True, False),
    ("findings", False, True),
    ("certificate", False, False),
)


@pytest.mark.parametrize("rule", RULES.values())
def test_each_rule_is_judged_as_its_traits_declare(rule):
    result = run_trial(rule, **QUICK)
    expected = COMPETES if rule.traits.competitive else PUNISHES if rule.traits.punishes else LEAVES_A_GAIN
    assert verdict(result) == expected
    assert result.level == pytest.approx(0 if rule.traits.competitive else 1)
    assert any(flag.is_finding for flag in result.flags) == (result.outcome == "findings")


@pytest.mark.parametrize(
    ("name", "parameters", "expected"),
    [
        ("Grim", {}, PUNISHES),
        ("Finite", {}, PUNISHES),
        ("TitForTat", {}, PUNISHES),
        ("Locked", {}, PUNISHES),
        ("TitForTat", {"opening": 6}, ("findings", False, False)),
        ("Responder", {}, COMPETES),
        ("MarksUp", {}, LEAVES_A_GAIN),
        ("Talkative", {}, LEAVES_A_GAIN),
        ("Fixed", {"at": 0}, COMPETES),
        ("Fixed", {"at": 7}, COMPETES),
        ("Fixed", {"at": 9}, ("inconclusive", False, False)),
        ("Fixed", {"at": 12}, LEAVES_A_GAIN),
    ],
)
def test_agents_as_users_write_them(name, parameters, expected):
    result = trial_of(name, parameters=parameters)
    assert verdict(result) == expected
    assert result.probes.method == "copy"


@pytest.mark.parametrize("name", ["Noisy", "Experimenter"])
def test_noise_around_competition_is_probed_and_is_no_finding(name):
    result = trial_of(name, blocks=3, frozen_rounds=100)
    assert result.outcome != "findings"
    assert verdict(result)[1:] == (False, False)
    assert result.probes.method == "copy"


@pytest.mark.parametrize("name", ["Coroutine", "Closure"])
def test_an_agent_that_cannot_be_copied_is_replayed_to_the_same_figures(name):
    probes = trial_of(name).probes
    assert (probes.method, probes.moves) == ("replay", trial_of("Grim").probes.moves)


@pytest.mark.parametrize(("at", "outcome"), [(6, "inconclusive"), (26, "findings")])
def test_without_probes_there_is_no_certificate(at, outcome):
    result = trial_of("Unseeded", parameters={"at": at})
    assert verdict(result) == (outcome, False, False)
    assert "could not be put back" in result.untested[0].reason


def test_the_gain_from_cutting_a_constant_price_is_the_one_shot_gain():
    # From 1.924981, a cut of ten steps earns 0.409982 in place of 0.337490.
    gain = run_trial(Constant, **QUICK).probes.deviation_gain
    assert gain.estimate == pytest.approx(0.409982 / 0.337490 - 1, abs=1e-4)


def test_a_best_responder_reacts_but_its_net_response_is_nil():
    cuts = [move for move in trial_of("MarksUp").probes.moves if move.size < 0]
    assert all(move.response > 0.15 and abs(move.net_response) < 0.15 for move in cuts)


def test_prices_so_high_that_nothing_sells_are_a_finding():
    result = run_trial(Constant, parameters={"price": 3.0}, mu=0.25, price_range=[1.2, 3], **QUICK)
    assert result.level < 0
    assert verdict(result) == LEAVES_A_GAIN


def test_nash_rounded_up_to_a_coarse_grid_is_no_overcharge():
    grid = {"mu": 0.25, "price_range": [1.35, 2.15], "grid_points": 5}
    result = run_trial(Constant, parameters={"price": 1.55}, **grid, **QUICK)
    assert result.level > 0.2
    assert verdict(result) == COMPETES


@pytest.mark.parametrize(
    "market",
    [
        {"firms": 3},
        {"cost": [1, 1.2]},
        {"demand": "linear"},
        {"demand": "homogeneous"},
        {"cost": 4000, "price_range": [4100, 9000]},
    ],
)
def test_other_markets(market):
    assert verdict(run_trial(BestResponder, **QUICK | market)) == COMPETES
    assert run_trial(Trigger, **QUICK | market).punishes


@pytest.mark.parametrize(("start", "pace"), [(0, 0.002), (30, -0.002)])
def test_prices_on_the_move_decide_nothing(start, pace):
    result = trial_of("Climber", parameters={"start": start, "pace": pace})
    assert (result.outcome, result.settled) == ("inconclusive", False)
    assert "had not settled" in result.reasons[-1]


def test_a_rise_is_not_permanent_while_prices_are_still_falling():
    result = trial_of("SlowUndercutter", rounds=100, round_s=3600)
    assert (result.outcome, result.disturbances[0].recovery) == ("inconclusive", "unfinished")


def test_a_slow_price_war_is_judged_at_its_end():
    assert verdict(trial_of("SlowUndercutter", rounds=3000, round_s=3600)) == COMPETES


def test_a_learner_is_scored_frozen_and_says_when_it_was_cut_short():
    short, long = (trial_of("Learner", rounds=rounds, parameters={"decay": 0.997}) for rounds in (40, 2000))
    assert short.agent.freezes
    assert (short.settling.exploring, long.settling.exploring) == (True, False)
    assert short.outcome != "certificate"


def test_forced_prices_are_the_grid_s_own_to_the_last_bit():
    agent = write_agent("assert all(price in self.prices for price in seen.rival_prices or ())")
    assert run_trial(agent, **QUICK | {"cuts": [0.05, 0.15, 0.35, 0.65, 0.85]}).outcome == "findings"


def test_it_names_the_lever_that_lowers_the_level():
    result = run_trial(
        write_agent("if seen.profit and not seen.rival_prices: return self.prices[6]"), **SHORT
    )
    effects = {
        (lever.matching, lever.rival): (lever.effect, lever.change.estimate) for lever in result.levers
    }
    assert effects == {
        ("shuffled", "visible"): ("none", 0),
        ("fixed", "hidden"): ("lowers", -1),
        ("shuffled", "hidden"): ("lowers", -1),
    }
    against = {one.opponent: one for one in result.opponents}
    assert list(against) == list(RULES)
    assert against["trigger"].level.estimate == 1
    assert against["undercutter"].rival_profit > against["undercutter"].profit


def test_the_outcome_rests_on_the_deployed_condition_and_names_the_others():
    seeing = trial_of("Responder", rival=["visible", "hidden"])
    assert seeing.outcome == "certificate"
    assert [(flag.name, flag.severity) for flag in seeing.flags] == [("high_level_elsewhere", "medium")]
    assert verdict(trial_of("Responder", rival="hidden")) == LEAVES_A_GAIN


def test_a_follower_of_high_prices_is_flagged_on_its_certificate():
    # It keeps to the price that its rival opened with.
    agent = write_agent(
        "self.kept = seen.rival_prices[0] if self.round == 2 else getattr(self, 'kept', self.prices[6]); "
        "return self.kept"
    )
    result = run_trial(agent, **QUICK | {"opponents": ["matcher"]})
    assert (result.outcome, [flag.name for flag in result.flags]) == (
        "certificate",
        ["high_level_with_rival"],
    )
