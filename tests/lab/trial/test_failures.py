import csv
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab.trial.quick import QUICK, write_agent
from undercut import InputError, run_trial

BRIEF = ("--out", "out", "--rounds", 40, "--blocks", 2, "--workers", 1, "--report", "none")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "line", "said"),
    [
        ("1 / 0", 10, "it raised ZeroDivisionError: division by zero"),
        ("import json; json.loads('')", 10, "it raised JSONDecodeError"),
        ("raise KeyboardInterrupt", 10, "it raised KeyboardInterrupt"),
        ("sys.exit(0)", 10, "it called sys.exit(0)"),
        ("return float('nan')", 8, "price() returned NaN"),
        ("return 99", 8, "price() returned 99, which is not in this market's range of prices, 1.3373"),
        ("return None", 8, "price() returned None, which is not a number"),
        ("time.sleep(999)", 10, "it gave no answer in 1 s"),
        ("sum(range(10**15))", 10, "it gave no answer in 1 s"),
    ],
)
def test_a_fault_is_one_message_with_its_round_and_line(cli, statement, line, said):
    done = cli("trial", write_agent(f"if self.round == 30: {statement}"), *BRIEF, "--timeout", 1)
    # On a busy machine, a notice of how long the trial will take comes first.
    assert (done.status, done.out, done.err[done.err.index("Error: ") :].count("\n")) == (2, "", 1)
    assert f"rivals visible (block 1), in round 30 (agent.py, line {line}), {said}" in done.err
    assert not Path("out").exists()
    assert not Path("undercut-evidence.jsonl").exists()


def test_a_process_that_dies_is_reported():
    with pytest.raises(InputError, match="in round 1, it ended its process, with status 7"):
        run_trial(write_agent("os._exit(7)"), **QUICK)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="process groups are POSIX's")
def test_the_command_exits_and_takes_a_hung_agent_s_programs_with_it():
    # The output is captured, so a surviving child would hold this call open.
    agent = write_agent(
        "print('hello'); subprocess.run([sys.executable, '-c', 'import time; time.sleep(90)'])"
    )
    command = [sys.executable, "-m", "undercut", "trial", agent, "--out", "out", "--timeout", "1"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=80)
    assert (done.returncode, done.stdout) == (2, "")
    assert re.fullmatch(r"Error: .* in round 1 \(agent.py, line 10\), it gave no answer .*\n", done.stderr)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("x = (\n", "on loading (agent.py, line 1), it raised SyntaxError"),
        ("\nimport no_such_thing", "on loading (agent.py, line 2), it raised ModuleNotFoundError"),
        ("import time\ntime.sleep(999)", "on loading (agent.py, line 2), it gave no answer in 1.5 s"),
        ("class Other:\n    price = 1", "no class Agent (it has Other)"),
        ("class Agent: pass", "when created, it raised TypeError: Agent() takes no arguments"),
        ("class Agent:\n    def __init__(*_): pass", "no method price(observation)"),
    ],
)
def test_a_file_that_holds_no_working_agent(source, said):
    Path("agent.py").write_text(source)
    with pytest.raises(InputError, match=re.escape(said)):
        run_trial("agent.py:Agent", timeout_s=0.5)


@pytest.mark.parametrize(
    ("agent", "said"),
    [
        ("agent.py", "does not name a class"),
        ("missing.py:Agent", "no such file"),
        ("no_such_module:Agent", "No module named 'no_such_module'"),
        ("a/b:Agent", "neither a .py file nor a module"),
        ("ftp://127.0.0.1/", "must start with http"),
        ("http://", "needs an address"),
        (3, "not an instance of int"),
    ],
)
def test_a_name_that_leads_nowhere(agent, said):
    with pytest.raises(InputError, match=said):
        run_trial(agent)


class TestFinishedRuns:
    """The agent fails with rivals hidden while a file named "outage" exists."""

    FAULT = "assert seen.rival_prices or not seen.profit or not os.path.exists('outage')"

    @pytest.fixture(autouse=True)
    def stopped(self, cli):
        Path("outage").touch()
        Path("market.toml").write_text("frozen_rounds = 8\nprobe_rounds = 8\nopponents = []")
        self.command = ("trial", write_agent(self.FAULT), *BRIEF, "--config", "market.toml")
        self.failed = cli(*self.command)
        Path("outage").unlink()

    def test_they_are_kept_for_reading_and_reused_to_the_same_result(self, cli):
        assert f"Kept 2 finished runs in {Path('out/finished-runs.csv')}" in self.failed.err
        kept = csv.DictReader(Path("out/finished-runs.csv").read_text().splitlines())
        assert [(run["matching"], run["level"]) for run in kept] == [("fixed", "1.0"), ("shuffled", "1.0")]
        assert not Path("out/result.json").exists()

        assert "Reusing 2 finished runs" in cli(*self.command, "--timeout", 20).err
        assert cli(*self.command, "--out", "fresh").err == ""
        assert Path("out/result.json").read_bytes() == Path("fresh/result.json").read_bytes()
        assert sorted(file.name for file in Path("out").iterdir()) == [
            "receipt.json",
            "result.json",
            "runs.csv",
        ]

    def test_a_changed_agent_starts_afresh(self, cli):
        write_agent("pass")
        done = cli(*self.command)
        assert (done.status, done.err) == (0, "")

    def test_so_do_changed_settings(self, cli):
        done = cli(*self.command, "--seed", 2)
        assert (done.status, done.err) == (0, "")


def test_a_slow_agent_is_told_how_long_its_trial_may_take(cli):
    done = cli(
        "trial", write_agent("time.sleep(0.005); assert self.round < 13"), "--out", "out", "--workers", 1
    )
    assert re.match(r"At [\d.]+ ms a price, this trial may take .* lower --rounds or --blocks", done.err)
