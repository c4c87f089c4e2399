"""A withdrawn method cannot be chosen, and its stored results verify with a warning."""

import json
import re
import shlex
import shutil
from pathlib import Path
from typing import get_args

import pytest

from undercut import InputError, VerificationError, audit_prices, run_trial, verify_chain, watch_prices
from undercut.audit.methods import DEFAULT_METHOD
from undercut.core.releases import RELEASE_COMMITS
from undercut.core.results.audit import MethodName
from undercut.core.results.trial import TrialMethodName
from undercut.core.withdrawn import WITHDRAWN

HERE = Path(__file__).parent
PRICES = HERE.parent / "pinned" / "inputs" / "copier-fast.csv.gz"
LOG = ("--log", "evidence.jsonl")


@pytest.fixture(autouse=True)
def samples(in_a_scratch_folder):
    shutil.copytree(HERE / "samples-0.2.0", ".", dirs_exist_ok=True)


@pytest.mark.parametrize("method", WITHDRAWN.values(), ids=WITHDRAWN)
def test_each_record_leads_to_a_living_method_and_to_a_commit(method):
    living = {*get_args(MethodName), *get_args(TrialMethodName)}
    assert method.replacement in living and method.name not in living
    assert RELEASE_COMMITS[method.release] in (HERE.parents[1] / "CHANGELOG.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("run", "data", "name"),
    [
        (audit_prices, PRICES, "undercut-1"),
        (watch_prices, PRICES, "undercut-1"),
        (run_trial, "ucb", "trial-1"),
        (run_trial, "ucb", "trial-2"),
    ],
)
def test_naming_one_gives_its_replacement(run, data, name):
    Path("config.toml").write_text(f'method = "{name}"')
    for how in ({"method": name}, {"config": "config.toml"}):
        with pytest.raises(InputError) as refusal:
            run(data, **how)
        assert refusal.value.code == "withdrawn_method"
        assert refusal.value.values["replacement"] == WITHDRAWN[name].replacement


def test_the_command_line_gives_the_replacement(cli):
    finished = cli("audit", PRICES, "--method", "undercut-1", "--out", "out")
    assert finished.status == 2 and f"Its replacement is {DEFAULT_METHOD}." in finished.err


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("audit-undercut-1", "undercut-1"),
        ("trial-1", "trial-1"),
        ("trial-2", "trial-2"),
        ("scoreboard", "undercut-1"),
    ],
)
def test_verify_says_why_it_was_withdrawn_and_which_release_replays_it(cli, folder, name):
    finished = cli("verify", folder, *LOG)
    not_proved = finished.out.partition("Not proved")[2]
    assert finished.status == 0
    assert WITHDRAWN[name].notice in not_proved and "Undercut 0.2.0 (commit 925a798)" in not_proved


def test_the_release_that_issued_it_is_the_one_named():
    first = shutil.copytree(HERE / "samples", Path("first"))
    assert (
        "0.1.0 (commit cbe9ec2)" in verify_chain(first / "audit", log=first / "evidence.jsonl").not_proved[0]
    )


def test_a_living_methods_result_has_no_such_warning(cli):
    finished = cli("verify", "audit-aac", *LOG)
    assert finished.status == 0 and "withdrawn" not in finished.out


@pytest.mark.parametrize("folder", ["audit-undercut-1", "trial-1"])
def test_it_cannot_be_drawn_again_and_is_not_called_altered(cli, folder):
    finished = cli("verify", folder, *LOG, "--redraw", "fresh")
    assert finished.status == 2 and not Path("fresh").exists()
    assert "as they were issued" in finished.err and "was withdrawn because" in finished.err


@pytest.mark.slow
def test_a_replay_offers_a_fresh_audit_that_runs(cli):
    shutil.copy(PRICES, "exhibit 1.csv.gz")
    finished = cli("verify", "audit-undercut-1", *LOG, "--replay", "exhibit 1.csv.gz")
    assert finished.status == 2 and "commit 925a798" in finished.err
    command = shlex.split(re.search(r"run: undercut (.*)", finished.err)[1])
    assert cli(*command, "--report", "none", "--workers", 1).status == 0
    old, new = (json.loads(Path(name, "result.json").read_bytes()) for name in ("audit-undercut-1", "fresh"))
    assert (new["method"], new["options"]["reading"]) == (DEFAULT_METHOD, old["options"]["reading"])
    assert new["sources"][0]["sha256"] == old["sources"][0]["sha256"]


def test_changes_to_its_files_are_still_found():
    with pytest.raises(VerificationError, match="source is missing"):
        verify_chain("audit-undercut-1", log="evidence.jsonl", replay="study.toml")
    Path("audit-undercut-1/pairs.csv").write_text("edited")
    with pytest.raises(VerificationError, match="changed since being issued"):
        verify_chain("audit-undercut-1", log="evidence.jsonl", replay=PRICES)
