"""What every job shares: its keywords, progress, cancelling and resuming."""

import gc
import inspect
import threading
from pathlib import Path

import pytest

import undercut
from undercut import Cancelled, InputError, audit_prices, read_prices, run_study, run_trial, watch_prices
from undercut.api.audit import SIDE_FILES
from undercut.api.job import Delivery, LocalDelivery, Output, run_job
from undercut.api.study import StudyOptions
from undercut.audit.options import AuditOptions
from undercut.panel.options import ReadOptions

PRICES = Path(__file__).parents[1] / "pinned" / "inputs" / "independent.csv.gz"


class Steady:
    def __init__(self, market, rng):
        self.asked = market.prices[2]

    def price(self, observation):
        return self.asked


JOBS = {
    "audit": lambda **more: audit_prices(PRICES, **more),
    "watch": lambda **more: watch_prices(PRICES, **more),
    "study": lambda **more: run_study("partners", blocks=2, set={"rounds": 200}, **more),
    "trial": lambda **more: run_trial(Steady, blocks=2, rounds=50, round_s=86_400, **more),
}


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (read_prices, ReadOptions.model_fields),
        (audit_prices, [*AuditOptions.model_fields, *Delivery.model_fields, *SIDE_FILES]),
        (watch_prices, ["term", "out"]),
        (run_study, StudyOptions.model_fields),
        (run_trial, LocalDelivery.model_fields),
    ],
)
def test_a_public_function_spells_out_and_documents_its_keywords(function, options):
    keywords = inspect.signature(function).parameters
    assert set(options) <= set(keywords)
    assert [name for name in keywords if f"\n    {name}: " not in inspect.getdoc(function)] == []


def test_every_exported_name_exists():
    assert all(getattr(undercut, name).__name__ == name for name in undercut.__all__)


@pytest.mark.parametrize("job", JOBS)
def test_a_misspelt_keyword_is_refused(job):
    with pytest.raises(InputError, match="wrokers"):
        JOBS[job](wrokers=1)


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS)
def test_a_job_reports_every_stage_and_a_cancelled_one_writes_nothing_and_resumes(job):
    stages, cancel = [], threading.Event()
    JOBS[job](out="whole", report="none", progress=lambda *report: stages.append(report))
    names = list(dict.fromkeys(stage for stage, _, _ in stages))
    assert names[-3:] == ["Storing the result", "Writing reports", "Recording"]
    assert {stage for stage, done, total in stages if done == total} == set(names)
    logged = Path("undercut-evidence.jsonl").read_bytes()

    for last in (names[0], names[-4], "Writing reports"):
        with pytest.raises(Cancelled):
            JOBS[job](
                out="out",
                report="none",
                cancel=cancel,
                progress=lambda at, *_, last=last: at == last and cancel.set(),
            )
        cancel.clear()
        assert not Path("out/result.json").exists()
        assert Path("undercut-evidence.jsonl").read_bytes() == logged

    JOBS[job](out="out", report="none", cancel=cancel)
    assert Path("out/result.json").read_bytes() == Path("whole/result.json").read_bytes()


@pytest.mark.slow
def test_cancelling_does_not_wait_for_a_step_that_cannot_be_broken_into():
    inside, release, ended, after = threading.Event(), threading.Event(), threading.Event(), []

    def compute(runner):
        inside.set()
        release.wait(60)
        try:
            runner.progress("Next", 0, 1)
            after.append("went on")
        finally:
            ended.set()

    with pytest.raises(Cancelled):
        run_job(Output("audit", Delivery()), compute, cancel=inside.is_set)
    assert not ended.is_set()
    inside.clear()
    release.set()
    assert ended.wait(60)
    assert after == []


def test_a_job_leaves_the_garbage_collector_as_it_found_it_even_if_it_fails():
    usual, during = gc.get_threshold(), []

    def fail(runner):
        during.append(gc.get_threshold())
        raise InputError("No prices.")

    with pytest.raises(InputError):
        run_job(Output("audit", LocalDelivery()), fail)
    assert during[0] > usual == gc.get_threshold()
