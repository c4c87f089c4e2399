import json
from pathlib import Path

import polars as pl
import pytest

from undercut.audit.methods import DEFAULT_METHOD, METHODS
from undercut.scoreboard import run
from undercut.scoreboard.registry import all_worlds

pytestmark = pytest.mark.slow

WORLDS = ("--world", "copier-fast", "--world", "daily-survey")
SMALL = ("scoreboard", *WORLDS, "--markets", 6, "--report", "none", "--workers", 1)


def stored(folder):
    return Path(folder, "result.json").read_bytes()


def test_the_files_and_the_terminal_agree_and_the_folder_verifies(cli):
    finished = cli(*SMALL, "--out", "out")
    assert finished.status == 0
    result = json.loads(stored("out"))
    rows = pl.read_csv("out/markets.csv")
    assert rows.height == 2 * 6 * len(METHODS)
    for score in result["totals"][0]["scores"]:
        found = rows.filter(method=score["method"], outcome="findings")
        assert score["detections"]["count"] == found.filter(truth="coordinated").height
        assert score["false_findings"]["count"] == found.filter(truth="competitive").height
        assert f"{score['method']} gave findings in {score['false_findings']['count']} of 6" in finished.out
    assert "| copier-fast |" in Path("out/scoreboard.md").read_text()
    assert not Path("out/report.html").exists()
    assert cli("verify", "out").status == 0


def test_the_seed_decides_the_markets_and_workers_and_other_worlds_do_not(cli):
    quick = ("scoreboard", "--markets", 6, "--report", "none", "--method", "aac-0.3.0")
    cli(*quick, *WORLDS, "--out", "one", "--workers", 1)
    cli(*quick, *WORLDS, "--out", "two", "--workers", 2)
    cli(*quick, "--world", "daily-survey", "--out", "alone", "--workers", 1)
    cli(*quick, "--world", "daily-survey", "--out", "reseeded", "--seed", 1, "--workers", 1)
    one, alone, reseeded = (
        pl.read_csv(f"{name}/markets.csv").filter(world="daily-survey")["sellers"].to_list()
        for name in ("one", "alone", "reseeded")
    )
    assert stored("one") == stored("two")
    assert one == alone != reseeded


def test_an_interrupted_run_resumes_where_it_stopped(cli, monkeypatch):
    cli(*SMALL, "--out", "whole")
    judge, judged = run.judge_market, []

    def interrupted_once(world, seed, number, methods):
        judged.append((world.name, number))
        if len(judged) == 8:
            raise KeyboardInterrupt
        return judge(world, seed, number, methods)

    monkeypatch.setattr(run, "judge_market", interrupted_once)
    assert cli(*SMALL, "--out", "out").status != 0
    assert not Path("out/result.json").exists()
    assert cli(*SMALL, "--out", "out").status == 0
    assert judged[8:] == [("copier-fast", number) for number in range(6)]
    assert stored("out") == stored("whole")
    assert not Path("out/.unfinished").exists()


def test_files_are_scored_by_pair_and_the_tables_print_from_the_stored_result(cli):
    worlds = ("--world", "lone-copier-gap", "--world", "lone-successors", "--world", "copier-fast")
    sizes = ("--markets", 3, "--files", 2, "--method", "aac-0.3.0")
    assert cli("scoreboard", *worlds, *sizes, "--report", "none", "--workers", 1, "--out", "out").status == 0
    rows = pl.read_csv("out/markets.csv")
    assert dict(rows["world"].value_counts().iter_rows()) == dict(zip(worlds[1::2], (2, 2, 3), strict=True))
    cleared = json.loads(stored("out"))["totals"][0]["scores"][0]["copiers_cleared"]
    assert (cleared["count"], cleared["markets"]) == (rows["copiers_cleared"].sum(), 2)
    printed = cli("scoreboard", "--tables", "out").out
    assert f"| Copier cleared | {cleared['count']} of 2 (" in printed
    assert "`lone-copier-gap`" in printed and "`copier-fast`" not in printed


def test_the_list_needs_no_folder(cli):
    finished = cli("scoreboard", "--list")
    assert finished.status == 0
    assert all(name in finished.out for name in all_worlds())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--world", "copyer"), "No world matches 'copyer'"),
        (("--method", "undercut-9"), f"'{DEFAULT_METHOD}' or 'aac-0.3.0'"),
        (("--method", "undercut-1"), "undercut-1 was withdrawn"),
        (("--markets", 0), "'markets'"),
        (("--files", 0), "'files'"),
        (("--world", "real"), "--data"),
        (("--data", "absent"), "no such file"),
        (("--tables", "absent"), "cannot be read"),
        (("--markets", 10**9), "10000"),
        (("--seed", 2**53), "'seed'"),
        (("--workers", 0), "--workers"),
        (("--sign", "absent.key"), "absent.key"),
    ],
)
def test_bad_options_are_refused_before_any_work(cli, arguments, message):
    finished = cli("scoreboard", "--out", "out", *arguments)
    assert (finished.status, finished.out) == (2, "")
    assert message in finished.err
    assert not Path("out").exists()
