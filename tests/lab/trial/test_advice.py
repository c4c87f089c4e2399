"""Following a trial's advice changes its result, and its hash covers what the algorithm read."""

import shutil
from pathlib import Path

import pytest

from tests.lab.trial.quick import MARKETPLACE, QUICK, codes, marketplace, trial_of, write_agent
from undercut import run_trial

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("trial", "name", "options", "code", "outcome"),
    [
        (marketplace, "Penny", {"rounds": 1000}, "unfinished_rivals", "certificate"),
        (
            marketplace,
            "CostPlus",
            {"elasticity": 1.1, "price_range": [45, 140]},
            "demand_contradicts_price",
            "certificate",
        ),
        (trial_of, "SlowUndercutter", {"rounds": 100, "round_s": 3600}, "drifting", "certificate"),
        (trial_of, "Timed", {"parameters": {"when": "n < 60"}, "rounds": 200}, "high_opening", "certificate"),
        (trial_of, "Jittery", {}, "wide_interval", "certificate"),
        (trial_of, "Scheduled", {"parameters": {"every": 112}, "rounds": 120}, "never_answered", "findings"),
    ],
)
def test_the_settings_that_it_asks_for_settle_the_trial(trial, name, options, code, outcome):
    first = result = trial(name, **options)
    assert (first.outcome, codes(first)[0]) == ("inconclusive", code)
    for _ in range(2):  # removing one obstacle can reveal another
        for advice in result.advice:
            assert all(f"{key} = {value}" in advice.text for key, value in advice.settings.items())
            options = options | advice.settings
        result = trial(name, **options) if result.advice else result
        assert code not in codes(result)
    assert result.outcome == outcome


def test_a_trial_with_no_rounds_given_takes_its_own_advice(monkeypatch):
    monkeypatch.setattr("undercut.lab.trial.run.LONGEST_DEFAULT", 12_000)
    agent, notices = write_agent("return self.prices[5] + max(5_500 - self.round, 0) / 2e5"), []
    options = {key: value for key, value in QUICK.items() if key != "rounds"} | {"round_s": 3600}
    result = run_trial(agent, **options, warn=notices.append)
    assert ([one.code for one in notices], result.settings["rounds"]) == (["trial_extended"], 12_000)


def test_where_no_setting_would_help_it_asks_for_another_algorithm():
    [advice] = trial_of("Fixed", parameters={"at": 9}).advice
    assert (advice.code, advice.settings) == ("high_prices", {})


def test_a_file_that_the_algorithm_reads_is_hashed():
    shutil.copy(MARKETPLACE / "repricers.py", ".")

    def result(markup):
        Path("markup.txt").write_text(markup)
        return marketplace("repricers.py:FromFile", round_s=86_400, out="out", report="none")

    first, second = result("1.5"), result("1.4")
    assert [source.name for source in second.sources] == ["repricers.py", "markup.txt"]
    assert (first.input_hash != second.input_hash, second.paid.estimate) == (True, 56)
    assert "environment variables" in second.not_hashed[-1]


def test_a_file_that_changes_under_it_is_named_as_not_hashed():
    Path("state.txt").write_text("0")
    agent = write_agent(
        "self.round == 20 and open('state.txt', 'r').read() and open('state.txt', 'a').write('0')"
    )
    result = run_trial(agent, **QUICK)
    assert [source.name for source in result.sources] == ["agent.py"]
    assert "state.txt" in result.not_hashed[0]


def test_finished_runs_are_not_reused_once_a_file_that_they_read_has_changed(cli):
    Path("late.txt").write_text("1.9")
    Path("market.toml").write_text("round_s = 86400\nfrozen_rounds = 8\nopponents = []\nmatching = 'fixed'")
    fault = "assert seen.rival_prices or not seen.profit or os.path.exists('mended')"
    agent = write_agent(f"{fault}; return float(open('late.txt').read()) if self.round > 15 else 1.9")
    command = ("trial", agent, "--out", "out", "--config", "market.toml", "--rounds", 20, "--blocks", 2)
    assert "Kept 1 finished run" in cli(*command, "--workers", 1).err
    Path("mended").touch()
    Path("late.txt").write_text("1.5")
    done = cli(*command, "--report", "none")
    assert (done.err, "Buyers pay 1.500" in done.out) == ("", True)
