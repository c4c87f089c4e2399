"""The guarantees of a worker process."""

import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from undercut.core.worker import LazyWorker, Worker, WorkerEnded

posix = pytest.mark.skipif(os.name != "posix", reason="process groups and niceness are POSIX's")

SCRIPT = """
from undercut.core.worker import Worker
import tasks

print("started", flush=True)
worker = Worker(tasks.start_a_program)
print(worker.receive(), flush=True)
{ending}
"""
TASKS = """
import subprocess, sys, time

def start_a_program(channel):
    print("noise")
    subprocess.Popen([sys.executable, "-c", "import time; time.sleep(90)"])
    channel.send("ready")
    time.sleep(90)
"""


def echo(channel):
    while True:
        if (message := channel.receive()) == "interrupt":
            signal.raise_signal(signal.SIGINT)
        channel.send(message)


def report_niceness(channel):
    channel.send(os.nice(0))


def start_a_worker(results):
    worker = Worker(echo)
    worker.send("hello")
    results.put(worker.receive())
    worker.kill()


@posix
@pytest.mark.parametrize("ending", ["worker.kill()", "import os; os.kill(os.getpid(), 9)", "pass"])
def test_a_worker_and_its_programs_end_with_a_script_that_is_run_only_once(ending):
    Path("tasks.py").write_text(TASKS)
    Path("script.py").write_text(SCRIPT.format(ending=ending))
    # Any survivor would hold standard error open, and so this call.
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=60)
    assert (done.stdout.split(), done.stderr) == (["started", "ready"], "")


@posix
@pytest.mark.slow
def test_a_worker_is_as_nice_as_it_was_asked_to_be():
    worker = Worker(report_niceness, niceness=3)
    assert worker.receive() == min(os.nice(0) + 3, 19)
    with pytest.raises(WorkerEnded):
        worker.receive()
    assert worker.exit_status() == 0


@posix
@pytest.mark.slow
def test_a_lazy_worker_ignores_ctrl_c_and_is_replaced_until_it_is_closed():
    lazy = LazyWorker(lambda: Worker(echo))
    first = lazy.get()
    first.send("interrupt")
    assert (first.receive(), lazy.get()) == ("interrupt", first)
    first.kill()
    assert lazy.get() is not first
    lazy.close()
    with pytest.raises(WorkerEnded):
        lazy.get()


@pytest.mark.slow
def test_a_caller_s_own_use_of_multiprocessing_is_no_obstacle_and_is_left_alone():
    before = multiprocessing.get_start_method(allow_none=True)
    Worker(echo).kill()
    assert multiprocessing.get_start_method(allow_none=True) == before
    context = multiprocessing.get_context("spawn")
    results = context.Queue()
    context.Process(target=start_a_worker, args=(results,), daemon=True).start()
    assert results.get(timeout=60) == "hello"
