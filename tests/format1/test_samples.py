"""Results that releases 0.1.0 and 0.2.0 stored, on simulated data.

Every release must open and verify them, so never regenerate them. Their reports are in the log, but not here.
"""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from undercut import load_policies, run_study, verify_chain
from undercut.core.results.audit import AuditResult
from undercut.core.results.scoreboard import ScoreboardResult
from undercut.core.results.study import StudyResult
from undercut.core.results.trial import TrialResult
from undercut.core.results.watch import WatchResult
from undercut.evidence.folder import open_result
from undercut.lab.design import load_design

HERE = Path(__file__).parent
SHAPES = {"audit": AuditResult, "study": StudyResult, "trial": TrialResult, "scoreboard": ScoreboardResult}
FOLDERS = ("samples", "samples-0.2.0")
RESULTS = [
    f"{name}/{file.parent.name}" for name in FOLDERS for file in sorted(HERE.glob(f"{name}/*/result.json"))
]


@pytest.fixture
def samples():
    for name in FOLDERS:
        shutil.copytree(HERE / name, name)
    return Path("samples")


def test_no_sample_has_gone_missing():
    assert len(RESULTS) == 6 + 7


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_opens_whole_and_verifies(samples, name):
    folder = Path(name)
    stored = json.loads((folder / "result.json").read_bytes())
    opened = open_result(folder, SHAPES[stored["kind"]])
    assert opened.model_dump(mode="json", exclude_unset=True) == stored
    assert opened.to_frame().height > 0
    verified = verify_chain(folder, log=folder.parent / "evidence.jsonl", key=folder.parent / "signer.pub")
    assert (verified.entries, verified.outcome) == (7, stored.get("outcome"))


def test_a_watch_opens_whole(samples):
    stored = json.loads((samples / "watch/w/result.json").read_bytes())
    assert open_result(samples / "watch/w", WatchResult).model_dump(mode="json", exclude_unset=True) == stored


def test_saved_policies_load(samples):
    assert len(load_policies("samples-0.2.0/study")) > 0


@pytest.mark.parametrize(("folder", "runs"), [("samples", 4 * 4 * 2), ("samples-0.2.0", 2 * 2)])
def test_a_study_file_keeps_its_registered_hash_and_its_runs_open(samples, folder, runs):
    stored = open_result(Path(folder, "study"), StudyResult)
    assert load_design(Path(folder, "study.toml")).hash == stored.design_hash
    assert pl.read_parquet(Path(folder, "study", "runs.parquet")).height == runs


def test_the_log_takes_new_entries(samples):
    run_study(samples / "study.toml", out="again", report="none", log=samples / "evidence.jsonl")
    assert verify_chain(samples / "evidence.jsonl").entries == 8
