import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.lab.designs import write_study
from undercut import Cancelled, InputError, read_prices, run_study
from undercut.api.study import StudyOptions, carry_out
from undercut.core.checkpoints import FOLDER_NAME
from undercut.core.runner import Runner
from undercut.lab.design import load_design
from undercut.lab.engine import Context, Run
from undercut.lab.frames import runs_frame
from undercut.lab.study import analyse, play
from undercut.markets.market import make_market


def stored(folder):
    return [Path(folder, name).read_bytes() for name in ("result.json", "runs.parquet")]


def test_the_result_follows_from_the_runs():
    result = run_study(write_study(), out="out", report="none")
    runs = pl.read_parquet("out/runs.parquet")
    assert (runs.height, result.periods, result.market_periods) == (6 * 4 * 2, 6 * 4 * 600, 6 * 4 * 600 * 4)
    fixed, shuffled = (runs.filter(matching=arm) for arm in ("fixed", "shuffled"))
    contrast = result.contrasts[0]
    assert contrast.estimate == pytest.approx(fixed["level"].mean() - shuffled["level"].mean(), rel=1e-5)
    assert (contrast.pairs, contrast.blocks, contrast.exact) == (12, 6, True)
    assert result.cells[3].level_final == pytest.approx(
        runs.filter(cell=3, round=600)["level"].mean(), rel=1e-5
    )
    assert result.to_frame()["matching"].to_list() == ["fixed", "fixed", "shuffled", "shuffled"]
    assert "4 cells by 6 blocks" in repr(result)


def test_without_a_folder_nothing_is_written():
    study = write_study()
    assert run_study(Path(study), blocks=1).contrasts[0].reason == "A test needs two blocks or more."
    assert [path.name for path in Path().iterdir()] == [study]
    with pytest.raises(InputError, match="Give out"):
        run_study(study, export=True)


def test_more_blocks_extend_a_study_and_another_seed_replaces_it():
    def levels(**options):
        run_study(write_study(), out="out", report="none", **options)
        return pl.read_parquet("out/runs.parquet").filter(pl.col("block") < 2)["level"].to_list()

    assert levels(blocks=2) == levels(blocks=3) != levels(blocks=2, seed=2)


@pytest.mark.slow
@pytest.mark.parametrize("study", ["partners", "calvano"])
def test_one_worker_and_two_give_the_same_bytes(study):
    for workers in (1, 2):
        run_study(study, blocks=4, workers=workers, out=f"by{workers}", report="none")
    assert stored("by1") == stored("by2")


@pytest.mark.slow
def test_a_cluster_gives_the_same_result():
    distributed = pytest.importorskip("distributed", reason="needs the 'cluster' extra")
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None, "processes": False}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster:
        assert run_study(write_study(), scheduler=cluster.scheduler_address) == run_study(write_study())


@pytest.mark.slow
def test_a_killed_study_resumes_and_gives_the_same_bytes():
    options = {"blocks": 30, "report": "none", "workers": 1}
    run_study("calvano", out="whole", **options)
    arguments = [f"--{name}={value}" for name, value in options.items()]
    with subprocess.Popen(
        [sys.executable, "-m", "undercut", "lab", "run", "calvano", "--out=killed", *arguments]
    ) as study:
        while study.poll() is None and len(list(Path("killed", FOLDER_NAME).glob("*"))) < 3:
            time.sleep(0.002)
        study.kill()
    assert study.returncode == -signal.SIGKILL
    assert not Path("killed/result.json").exists()

    progress = []
    carry_out(
        "calvano", StudyOptions(out="killed", **options), lambda stage, done, total: progress.append(done)
    )
    assert 2 <= progress[0] < 30
    assert stored("killed") == stored("whole")
    assert not Path("killed", FOLDER_NAME).exists()


def test_failed_runs_are_counted_and_their_pairs_left_out():
    design = load_design(write_study())
    played = play(design, Context(Runner()))
    played = replace(played, runs=[Run([], {}, failure="no usable reply"), *played.runs[1:]])
    result = analyse(design, played)
    assert (result.cells[0].runs, result.cells[0].failures) == (5, {"no usable reply": 1})
    assert result.contrasts[0].pairs == 11
    assert runs_frame(design, played).select("round", "level", "failure").row(0) == (
        None,
        None,
        "no usable reply",
    )


def test_families_of_contrasts_are_judged_together():
    plans = [("a", "level", "joint"), ("b", "clamp", "joint"), ("c", "price", "holm"), ("d", "clamp", "holm")]
    text = "".join(
        f'[[contrasts]]\nname = "{name}"\nmeasure = "{measure}"\n{family} = "x"\n'
        f'direction = "{"less" if measure == "clamp" else "greater"}"\n'
        for name, measure, family in plans
    )
    _, a, b, c, d = run_study(write_study(add=text), blocks=8).contrasts
    assert a.p < 0.05 < b.p == a.q
    assert c.q == pytest.approx(2 * c.p)
    assert [contrast.rejected for contrast in (a, b, c, d)] == [False, False, True, False]


def test_an_exported_run_is_a_panel_that_the_audit_reads():
    run_study("calvano", blocks=2, export=True, set=["export.periods=300"], out="out", report="none")
    panel = read_prices("out/panel.csv")
    assert (panel.clock, panel.reading.rows_kept, panel.reading.sellers) == ("periods", 600, 2)
    prices, quantities = (panel.frame[column].to_numpy().reshape(2, -1).T for column in ("price", "quantity"))
    np.testing.assert_allclose(make_market().quantities(prices), quantities)


def test_a_run_that_does_not_converge_says_so():
    cell = run_study("calvano", blocks=2, set={"rounds": 50_000}).cells[0]
    assert (cell.measures["converged"].mean, cell.measures["rounds"].mean) == (0, 50_000)


def test_a_plain_study_measures_buyers_once_it_asks():
    assert run_study(write_study(), blocks=1).cells[0].consumer_surplus is None
    asked = write_study(('name = "level"', 'name = "level"\nmeasure = "consumer_surplus"'))
    assert load_design(asked).input_hash == load_design(write_study(name="b.toml")).input_hash
    cell = run_study(asked, blocks=1).cells[0]
    assert np.mean([firm.level for firm in cell.firms]) == pytest.approx(cell.level_final, abs=1e-5)
    prices = np.array([firm.price for firm in cell.firms])
    assert cell.consumer_surplus == pytest.approx(make_market().surplus(prices), rel=0.1)


@pytest.mark.slow
def test_untrained_tables_and_a_swap_with_nobody_are_not_passed_over(cli):
    Path("bare.toml").write_text("blocks = 2")
    bare = cli("lab", "run", "bare.toml", "--out", "out", "--report", "none")
    assert all("exploration is still 97%" in " ".join(said.split()) for said in (bare.out, bare.err))
    (warning,) = run_study("bare.toml", set={"run": ["swap"], "exploration_decay": 9e-4}).warnings
    assert "'swap' was not measured" in warning
    assert (warning.code, warning.values["probe"]) == ("no_strangers", "swap")
    assert not load_design("partners").warnings


def test_runs_in_batches_resume_and_give_the_same_result(monkeypatch):
    whole = run_study(write_study(), workers=1)
    monkeypatch.setattr("undercut.lab.q_learning.FEWEST_TASKS", 5)
    reports = []
    options = {"out": "out", "report": "none", "workers": 1, "progress": lambda *now: reports.append(now)}
    with pytest.raises(Cancelled):
        run_study(write_study(), cancel=lambda: ("Learning", 2, 6) in reports, **options)
    reports.clear()
    assert run_study(write_study(), **options) == whole
    assert reports[0] == ("Learning", 2, 6)
