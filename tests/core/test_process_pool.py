"""Tasks that go to other processes."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from undercut.core import process_pool
from undercut.core.runner import open_runner


def where(task):
    """In the first process, waits until another has done a task."""
    home, folder, number, fault = task
    if os.getpid() != home:
        Path(folder, "helped").touch()
        if fault:
            os._exit(1)
    deadline = time.monotonic() + 60
    while not Path(folder, "helped").exists() and time.monotonic() < deadline and number == 0:
        time.sleep(0.01)
    return number, os.getpid()


def run(folder, fault):
    with open_runner(2) as runner:
        # The second thread's task waits for a process, which the slow first task makes worth starting.
        tasks = [(os.getpid(), folder, number, fault) for number in range(6)]
        return runner.map("Working", where, tasks, in_python=True), runner.pool


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(process_pool, "WORTH_A_PROCESS_S", 0.01)


@pytest.mark.slow
@pytest.mark.usefixtures("eager")
def test_a_long_stage_is_shared_and_keeps_its_order(tmp_path):
    done, _ = run(tmp_path, fault=False)
    assert [number for number, _ in done] == list(range(6))
    [other] = {process for _, process in done} - {os.getpid()}
    with pytest.raises(ProcessLookupError):
        os.kill(other, 0)


@pytest.mark.slow
@pytest.mark.usefixtures("eager")
def test_the_tasks_of_a_process_that_dies_are_done_here(tmp_path):
    done, _ = run(tmp_path, fault=True)
    assert (tmp_path / "helped").exists()
    assert done == [(number, os.getpid()) for number in range(6)]


@pytest.mark.usefixtures("eager")
def test_work_that_cannot_travel_is_done_here():
    with open_runner(2) as runner:
        done = runner.map("Working", lambda task: time.sleep(0.05) or -task, range(4), in_python=True)
    assert done == [0, -1, -2, -3]


FORKING = """
import threading, time
import undercut.api.study
from undercut.core.runner import open_runner
{before}
with open_runner(3) as runner:
    assert runner.map("Working", abs, range(-50, 0), in_python=True) == list(range(50, 0, -1))
    print(len(runner.pool.workers))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
@pytest.mark.parametrize(
    ("before", "workers"),
    [
        ("", 2),
        ("import polars", 0),
        ("threading.Thread(target=time.sleep, args=[60], daemon=True).start()", 0),
    ],
)
def test_a_study_forks_its_workers_at_once_unless_another_thread_is_running(before, workers):
    assert int(subprocess.check_output([sys.executable, "-c", FORKING.format(before=before)])) == workers


def test_a_short_stage_spawns_no_process(monkeypatch):
    monkeypatch.setattr(process_pool, "WORTH_A_PROCESS_S", 600)
    monkeypatch.setattr(process_pool, "CAN_FORK", False)
    with open_runner(4) as runner:
        assert runner.map("Working", abs, range(-50, 0), in_python=True) == list(range(50, 0, -1))
    assert runner.pool.workers == []
