"""Documents stored in format 1, on simulated data. Every release must open them: never regenerate them."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from undercut import run_study, verify_chain
from undercut.core.results.audit import AuditResult
from undercut.core.results.scoreboard import ScoreboardResult
from undercut.core.results.study import StudyResult
from undercut.core.results.trial import TrialResult
from undercut.evidence.folder import open_result
from undercut.lab.design import load_design

SHAPES = {
    "audit": AuditResult,
    "audit-aac": AuditResult,
    "audit-level": AuditResult,
    "study": StudyResult,
    "trial": TrialResult,
    "scoreboard": ScoreboardResult,
}


@pytest.fixture
def samples(tmp_path):
    return Path(shutil.copytree(Path(__file__).parent / "samples", tmp_path / "samples"))


@pytest.mark.parametrize("name", SHAPES)
def test_a_result_opens_whole_and_verifies(samples, name):
    opened = open_result(samples / name, SHAPES[name])
    stored = json.loads((samples / name / "result.json").read_bytes())
    assert opened.model_dump(mode="json", exclude_unset=True) == stored
    assert (
        verify_chain(samples / name, log=samples / "evidence.jsonl", key=samples / "signer.pub").entries == 7
    )


def test_a_study_file_keeps_its_registered_hash_and_its_runs_open(samples):
    assert load_design(samples / "study.toml").hash == open_result(samples / "study", StudyResult).design_hash
    assert pl.read_parquet(samples / "study" / "runs.parquet").height == 4 * 4 * 2


def test_the_log_takes_new_entries(samples):
    run_study(samples / "study.toml", out="again", report="none", log=samples / "evidence.jsonl")
    assert verify_chain(samples / "evidence.jsonl").entries == 8
