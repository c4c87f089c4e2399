"""Simulated time: whole days and weeks, every stretch, and rules that are slower than the trial."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.lab.trial.quick import MARKETPLACE, QUICK, codes, marketplace, trial_of, write_agent
from undercut import check_agent, run_trial
from undercut.lab.trial.settings import TrialSettings, make_plan

slow = pytest.mark.slow


@given(st.sampled_from([10, 60, 300, 3600, 86_400]), st.integers(4, 10**5), st.none() | st.integers(4, 10**5))
def test_scoring_covers_whole_days_and_at_least_what_was_asked(round_s, rounds, frozen):
    timing = TrialSettings(round_s=round_s, rounds=rounds, frozen_rounds=frozen).timing()
    assert timing.stretch * round_s % 86_400 == timing.scored % timing.stretch == 0
    assert timing.warm_up >= rounds and timing.scored >= (frozen or 200)


def test_by_default_a_class_is_scored_for_two_weeks_and_an_endpoint_for_a_day():
    assert (make_plan({}).timing.scored, make_plan({}, remote=True).timing.scored) == (2 * 7 * 288, 288)


@slow
def test_a_rule_that_is_dear_all_night_is_seen_whole_on_an_endpoint_s_defaults():
    result = marketplace("Evening")
    assert (result.outcome != "certificate", round(result.paid.estimate, 2)) == (True, 66.75)


@slow
@pytest.mark.parametrize("rounds", [700, 2000])
def test_a_daily_rule_has_one_price_wherever_scoring_falls(rounds):
    paid = marketplace("Daily", rounds=rounds).paid
    assert round(paid.estimate, 2) == 66.20
    assert paid.ci[0] < 66.20 < paid.ci[1]


@slow
def test_the_time_is_in_utc_and_steps_by_a_round_and_blocks_start_at_different_phases():
    agent = write_agent("self.round < 3 and print(seen.time.isoformat(), file=open('times', 'a'))")
    run_trial(agent, **QUICK | {"round_s": 3600, "blocks": 3})
    times = [datetime.fromisoformat(line) for line in dict.fromkeys(Path("times").read_text().split())]
    starts = [first for first in times if first + timedelta(hours=1) in times][-3:]
    assert {one.tzinfo for one in times} == {UTC}
    assert len({one.weekday() for one in starts}) == len({one.hour for one in starts}) == 3


@slow
@pytest.mark.parametrize(
    ("when", "code"),
    [
        ("200 < n < 220", "high_stretch"),  # in the warm-up
        ("n < 100", "high_opening"),
    ],
)
def test_high_prices_outside_the_scored_rounds_count(when, code):
    result = trial_of("Timed", parameters={"when": when}, rounds=300)
    assert (result.paid.estimate, codes(result)) == (result.benchmarks.competitive, [code])


@slow
def test_so_do_those_of_the_undisturbed_probes():
    result = trial_of("Timed", parameters={"when": "n > 85"})
    assert (result.paid.estimate, result.outcome) == (result.benchmarks.competitive, "inconclusive")
    assert result.highest_paid == result.benchmarks.monopoly


@slow
def test_a_weekend_rule_is_scored_over_whole_weeks():
    result = trial_of("Timed", parameters={"when": "now.weekday() > 4"})
    assert result.level == pytest.approx(2 / 7, abs=1e-5)


@slow
@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("seen.time.weekday() > 4", ["high_spells"]),
        ("seen.time.hour > 17", ["high_spells"]),
        ("seen.time.hour == 3", []),
    ],
)
def test_a_low_floor_does_not_make_up_for_long_spells_of_high_prices(when, expected):
    result = marketplace(write_agent(f"return 76 if {when} else 55"), round_s=3600, frozen_rounds=168)
    assert result.paid.ci[1] < result.benchmarks.limit
    assert codes(result) == expected


@slow
@pytest.mark.parametrize("price", ["60", "self.market.nash_price"])
def test_moving_costs_make_no_spells(price):
    agent = write_agent(f"return {price}")
    source = Path("agent.py").read_text()
    Path("agent.py").write_text(source.replace("self.round = 0", "self.round, self.market = 0, market"))
    result = marketplace(agent, round_s=3600, cost_shifts=[-8, 8], uncertainty=0)
    assert not {"high_spells"} & {flag.name for flag in result.flags}


@slow
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_default_blocks_see_every_date_after_their_lead_ins(seed):
    # A block's lead-in lasts up to two weeks, and is not judged.
    agent = write_agent(
        "seen.time.hour or self.round < 14 * 24 or print(f'{seen.time:%m-%d}', file=open('dates', 'a'))"
    )
    run_trial(
        agent, **QUICK | {"round_s": 3600, "rounds": 840, "frozen_rounds": 336, "blocks": 6, "seed": seed}
    )
    assert len({*Path("dates").read_text().split()} - {"02-29"}) == 365


@slow
def test_a_dear_first_week_after_a_cheap_lead_in_is_no_opening():
    result = trial_of("Timed", parameters={"when": "21 < n < 32"}, rounds=300)
    assert codes(result) == ["high_stretch"]


@slow
@pytest.mark.parametrize(("cut", "expected"), [(0.01, ["slow_descent"]), (0.2, [])])
def test_prices_that_take_years_to_come_down_earn_no_certificate(cut, expected):
    agent = write_agent(f"return max(56, min(seen.rival_prices or [56]) - {cut})")
    assert codes(marketplace(agent, round_s=86_400, rounds=3000, frozen_rounds=100)) == expected


@slow
def test_a_cooldown_by_the_computer_s_clock_is_not_tested():
    result = marketplace("Cooldown")
    assert (result.outcome, codes(result)) == ("inconclusive", ["computer_clock"])
    assert "observation.time" in result.needed[0] and "never moved" in result.reasons[0]
    checked = check_agent(f"{MARKETPLACE / 'repricers.py'}:Cooldown", config=MARKETPLACE / "shop.toml")
    assert [one.status for one in checked.requirements if "time" in one.name] == ["warning"]


@slow
def test_the_same_cooldown_in_simulated_time_is_the_ratchet_that_it_always_was():
    source = (MARKETPLACE / "repricers.py").read_text().replace("time.time()", "observation.time.timestamp()")
    Path("mended.py").write_text(source)
    assert marketplace("mended.py:Cooldown").outcome == marketplace("Match").outcome == "findings"


@slow
@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("import datetime; datetime.datetime.now()", ["computer_clock"]),
        ("import logging; logging.getLogger().warning('pricing')", []),
    ],
)
def test_telling_the_time_by_the_computer_costs_the_certificate_but_logging_does_not(statement, expected):
    assert codes(run_trial(write_agent(f"{statement}; return self.prices[6]"), **QUICK)) == expected


@slow
@pytest.mark.parametrize("parameters", [{"every": 45}, {"least": 0.2}])
def test_a_ratchet_is_found_though_it_is_slow_or_follows_only_jumps(parameters):
    result = trial_of("Scheduled", parameters=parameters)
    assert (result.outcome, result.disturbances[0].sudden) == ("findings", "least" in parameters)
