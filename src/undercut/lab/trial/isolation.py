"""Running users' code in worker processes, so that an agent that hangs, crashes or prints harms nothing.

A job's process is a fork of this one where that is safe. Otherwise the job is pickled for a fresh process.
"""

import faulthandler
import multiprocessing
import os
import pickle
import re
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import cloudpickle

from undercut.agents import guard
from undercut.agents.guard import AgentError, describe, locate
from undercut.core.messages import Message, joined
from undercut.core.worker import (
    CAN_FORK,
    Channel,
    StartMethod,
    Worker,
    WorkerEnded,
    has_native_threads,
    wait_for_any,
)

PRELOADED = ["undercut.lab.trial.run"]
POLL_S = 0.1
LOADING_PATIENCE = 3
"""Loading may take this many time-outs, since it imports libraries and reads weights."""

_PICKLING_ADVICE = "Create that part in __init__, or put the class in a file and give FILE.py:CLASS."
_DUMPED_FRAME = re.compile(r'File "(.*)", line (\d+) in ')
_pickling = threading.Lock()

Value = TypeVar("Value")


@dataclass(frozen=True)
class Doing:
    """A job yields this to say what it is about to do, for the message if the agent then fails."""

    text: str


Job = Callable[[], Iterator[Value | Doing]]


def supervise(
    jobs: Sequence[Job[Value]], workers: int, timeout_s: float, carried: Collection[str] = ()
) -> Generator[Value | None]:
    """What the jobs yield, as it comes, with a None whenever there is time to show progress.

    Each job has a new process, so what one leaves behind in a module or class never reaches another.
    `carried` names the modules that the jobs need as they now stand. Close the iterator to stop the jobs.
    """
    waiting = list(enumerate(jobs))
    running: list[_RunningJob] = []
    with TemporaryDirectory(prefix="undercut-") as scratch:
        try:
            while waiting or running:
                while waiting and len(running) < workers:
                    number, job = waiting.pop(0)
                    running.append(_RunningJob(_plan_launch(job, carried), Path(scratch, f"{number}.txt")))
                wait_for_any([one.worker for one in running], POLL_S)
                for one in running:
                    yield from one.receive()
                    one.check_time_limit(timeout_s)
                running = [one for one in running if not one.finished]
                yield None
        finally:
            for one in running:
                one.worker.kill()


@dataclass(frozen=True)
class _Launch:
    start: StartMethod
    job: Job[Any]
    caveat: str = ""
    """What may explain a hang."""


class _RunningJob:
    def __init__(self, launch: _Launch, stack_dump: Path) -> None:
        self.finished = False
        self._stack_dump, self._caveat, self._doing = stack_dump, launch.caveat, ""
        self._heartbeat: Any = multiprocessing.RawValue(guard.Heartbeat)
        self._last_beat = (0, time.monotonic())
        self.worker = Worker(_serve, launch.job, self._heartbeat, stack_dump, start=launch.start)

    def receive(self) -> Iterator[Any]:
        while not self.finished and self.worker.poll():
            try:
                message = self.worker.receive()
            except WorkerEnded:
                status = self.worker.exit_status()
                ended = Message(
                    "it ended its process, with status {status}.", code="agent_exited", status=status
                )
                raise self._located(ended) from None
            if isinstance(message, Doing):
                self._doing = message.text
            elif isinstance(message, AgentError):
                raise AgentError(joined([self._doing, message.message], "", code=message.code))
            elif isinstance(message, Exception):
                raise message
            elif message is None:
                self.finished = True
                self.worker.kill()
            else:
                yield message

    def check_time_limit(self, timeout_s: float) -> None:
        calls, moment, now = self._heartbeat.calls, self._heartbeat.moment, time.monotonic()
        limit = timeout_s * (LOADING_PATIENCE if moment == guard.LOADING else 1)
        if self.finished or not moment or calls != self._last_beat[0]:
            self._last_beat = (calls, now)
        elif now - self._last_beat[1] > limit:
            self.worker.terminate()  # it dumps its stack, and ends
            raise self._located(
                Message(
                    "it gave no answer in {limit:g} s, and was stopped. If it is only slow, raise timeout_s."
                    "{caveat}",
                    code="agent_timed_out",
                    limit=limit,
                    caveat=self._caveat,
                )
            )

    def _located(self, fault: Message) -> AgentError:
        """The fault, after the run, round and line at which the agent was."""
        dumped = _DUMPED_FRAME.findall(self._stack_dump.read_text()) if self._stack_dump.exists() else []
        inside = takewhile(lambda frame: frame[0] != guard.__file__, dumped)
        # The dump spells characters beyond ASCII as escapes.
        stack = [(file.encode().decode("unicode_escape", "replace"), int(line)) for file, line in inside]
        moment = self._heartbeat.moment
        place = f"{guard.when(moment)}{locate(stack[::-1])}, " if moment else ""
        who = self._heartbeat.who and f"{self._heartbeat.who}: "
        return AgentError(joined([self._doing, who, place, fault], "", code=fault.code))


def _serve(channel: Channel, job: Job[Any], heartbeat: guard.Heartbeat, stack_dump: Path) -> None:
    # A cached module is stale if its source is mended within the second that it was written.
    sys.dont_write_bytecode = True
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # a forked process has lost its thread pool
    guard.use_heartbeat(heartbeat)
    with stack_dump.open("w") as stacks:
        faulthandler.enable(stacks, all_threads=False)
        if hasattr(faulthandler, "register"):
            faulthandler.register(signal.SIGTERM, stacks, all_threads=False, chain=True)
        try:
            for message in job():
                channel.send(message)
            channel.send(None)
        except AgentError as error:
            channel.send(error)
        except Exception:
            channel.send(RuntimeError(f"A trial's worker failed:\n{traceback.format_exc()}"))


def _plan_launch(job: Job[Any], carried: Collection[str]) -> _Launch:
    """Like a fork, a fresh process gets the classes and variables of `carried` as they now stand."""
    if CAN_FORK and not has_native_threads():
        return _Launch("fork", job)
    try:
        # Elsewhere than on Linux, a module that cannot be pickled has no fork to fall back on.
        pickled = _PickledJob(_pickle(job, carried if CAN_FORK else ()), dict(os.environ))
    except Exception as error:  # libraries refuse with all kinds of error
        cause = f"It could not be passed to a fresh process, since pickling it {describe(error)[0]}"
        if not CAN_FORK:
            raise AgentError(
                "it was not started. {cause} {advice}",
                code="agent_not_picklable",
                cause=cause,
                advice=_PICKLING_ADVICE,
            ) from None
        caveat = f" {cause} So it ran in a fork, where libraries such as polars can hang. {_PICKLING_ADVICE}"
        return _Launch("fork", job, caveat)
    if not CAN_FORK:
        return _Launch("spawn", pickled)
    # The server is spawned once and runs no job itself, so that its forks are safe and skip the imports.
    multiprocessing.set_forkserver_preload(PRELOADED)
    return _Launch("forkserver", pickled)


@dataclass(frozen=True)
class _PickledJob:
    pickled: bytes
    environment: dict[str, str]

    def __call__(self) -> Iterator[Any]:
        os.environ.clear()
        os.environ.update(self.environment)
        try:
            job: Job[Any] = guard.watched(guard.LOADING, pickle.loads, self.pickled)
        except AgentError as error:
            raise AgentError(
                "{cause} That happened as it was unpickled in a fresh process. {advice}",
                code="agent_not_picklable",
                cause=error.message,
                advice=_PICKLING_ADVICE,
            ) from None
        return job()


def _pickle(job: Job[Any], carried: Collection[str]) -> bytes:
    """Unlike pickle, cloudpickle takes a class that was typed in a notebook or made by a function."""
    with _pickling, ExitStack() as registered:
        for name in {*carried} & sys.modules.keys() - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            registered.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        return bytes(cloudpickle.dumps(job))
