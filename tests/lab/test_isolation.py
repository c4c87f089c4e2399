"""A study survives the code that it names, shows itself without running it, and takes it to a cluster."""

import json
import shutil
import sys
from pathlib import Path
from types import ModuleType

import pytest

from undercut import InputError, run_study
from undercut.core.errors import Cancelled
from undercut.lab.seats import isolation

pytestmark = pytest.mark.slow

CODE = """
import os, sys, time
from undercut import CompiledPricer, MarketRules
from helper import PRICE

class Steady:
    def __init__(self, market, rng):
        pass
    def price(self, observation):
        return PRICE

class Hangs(Steady):
    def price(self, observation):
        time.sleep(600)

class Exits(Steady):
    def price(self, observation):
        os._exit(0)

class ExitsAtOnce:
    def __init__(self, market, rng):
        os._exit(0)

class Spins(CompiledPricer):
    @staticmethod
    def choose(seen, memory, table):
        while seen.round >= 3 and seen.draw >= 0:
            seen.draw = seen.draw / 2
        return 0

class StuckRules(MarketRules):
    def step(self, state, prices, shock):
        time.sleep(600)
"""


def study(kind="mine.py:Steady", more=""):
    Path("theirs").mkdir(exist_ok=True)
    Path("theirs/mine.py").write_text(CODE)
    Path("theirs/helper.py").write_text("PRICE = 1.625")
    Path("theirs/study.toml").write_text(
        f"blocks = 2\n{more}\ntraining = {{ rounds = 10, checkpoints = 1 }}\n"
        "probes = { run = [], horizon = 10 }\n"
        f'seats = [{{ kind = "{kind}" }}, {{ kind = "matcher" }}]'
    )
    return "theirs/study.toml"


@pytest.mark.parametrize(
    ("kind", "more", "cause"),
    [
        (
            "mine.py:Hangs",
            "",
            "seat 1 (mine.py:Hangs): in round 1 (mine.py, line 14), it gave no answer in 1 s",
        ),
        ("mine.py:Exits", "", "seat 1 (mine.py:Exits): in round 1, it ended its process, with status 0"),
        ("mine.py:ExitsAtOnce", "", "seat 1 (mine.py:ExitsAtOnce): when created, it ended its process"),
        ("mine.py:Spins", "", "block 0: in a compiled choose(), it gave no answer"),
        ("matcher", 'market.rules = "mine.py:StuckRules"', "rules (mine.py, line 33), it gave no answer"),
    ],
)
def test_code_that_hangs_or_exits_is_a_clear_error(cli, kind, more, cause):
    failed = cli("lab", "run", study(kind, more), "--out", "out", "--set", "timeout_s=1", "--workers", 1)
    assert (failed.status, Path("out/result.json").exists()) == (2, False)
    assert cause in " ".join(failed.err.split())


@pytest.mark.parametrize("option", [(), ("--json",), ("--settings",)])
@pytest.mark.parametrize(
    ("kind", "more"), [("loud.py:A", ""), ("loud:A", ""), ("ucb", 'market.rules = "loud.py:A"')]
)
def test_showing_a_study_runs_none_of_its_code(cli, kind, more, option):
    file = study(kind, more)
    for folder in (".", "theirs"):
        Path(folder, "loud.py").write_text("open('ran', 'w').close()")
    shown = cli("lab", "show", file, *option)
    assert (shown.status, Path("ran").exists()) == (0, False)
    assert "was not run" in " ".join(shown.err.split())


def test_a_class_typed_in_a_notebook_plays_and_a_stopped_study_resumes(monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", notebook := ModuleType("__main__"))
    exec("class Typed:\n __init__ = lambda self, market, rng: None\n price = lambda *_: 1.5", vars(notebook))
    options, done = {"out": "out", "report": "none", "workers": 1}, []

    def stop(stage, finished, total):
        if stage == isolation.STAGE and finished:
            raise Cancelled

    with pytest.raises(Cancelled):
        run_study(study("__main__:Typed"), progress=stop, **options)
    result = run_study(study("__main__:Typed"), progress=lambda *report: done.append(report), **options)
    assert (done[0], result.cells[0].firms[0].price) == ((isolation.STAGE, 1, 2), 1.5)


def test_a_cluster_needs_none_of_the_studys_files(cli, monkeypatch):
    distributed = pytest.importorskip("distributed", reason="needs the 'cluster' extra")
    file, pack = study(), isolation.StudyFiles.of
    shown = json.loads(cli("lab", "show", file, "--json", "--run-code").out)

    def pack_and_remove(lineup):
        files = pack(lineup)
        shutil.rmtree("theirs")
        return files

    monkeypatch.setattr(isolation.StudyFiles, "of", pack_and_remove)
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None, "processes": False}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        result = run_study(file, blocks=1, scheduler=cluster.scheduler_address)
        with pytest.raises(InputError, match="ended its process"):
            run_study(study("mine.py:Exits"), blocks=1, scheduler=cluster.scheduler_address)
    assert result.cells[0].firms[0].price == 1.625
    assert len(shown["design_hash"]) == 64
