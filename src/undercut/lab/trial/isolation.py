"""Running users' code in worker processes, so that an agent that hangs, crashes or prints harms nothing."""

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
import warnings
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from types import ModuleType
from typing import Any, TypeVar, cast

import cloudpickle

from undercut.agents import guard
from undercut.agents.guard import AgentError, describe, locate

CAN_FORK = sys.platform == "linux"
PRELOADED = ["undercut.lab.trial.run"]
REMEDY = "Create that part in __init__, or put the class in a file and give FILE.py:CLASS"

_starting = threading.Lock()

AnyJob = Callable[[], Iterator[Any]]


@dataclass(frozen=True)
class Launch:
    context: Any
    job: AnyJob
    caveat: str = ""
    """What may explain a hang."""

    def start(self, target: Callable[..., None], *arguments: Any) -> BaseProcess:
        process: BaseProcess = self.context.Process(target=target, args=(self.job, *arguments))
        if isinstance(self.job, _Packed):
            with _main_hidden():
                process.start()
        else:
            process.start()
        return process


def prepare(job: AnyJob, carried: Collection[str] = ()) -> Launch:
    """Like a fork, a fresh process gets the classes and variables of `carried` as they now stand."""
    if CAN_FORK and not _has_native_threads():
        return Launch(multiprocessing.get_context("fork"), job)
    try:
        # Elsewhere than on Linux, a module that cannot be pickled has no fork to fall back on.
        packed = _Packed(_pickle(job, carried if CAN_FORK else ()), dict(os.environ))
    except Exception as error:  # libraries refuse with all kinds of error
        cause = f"It could not be passed to a fresh process, since pickling it {describe(error)[0]}"
        if not CAN_FORK:
            raise AgentError(f"it was not started. {cause}. {REMEDY}") from None
        caveat = f". {cause}. So it ran in a fork, where libraries such as polars can hang. {REMEDY}"
        return Launch(multiprocessing.get_context("fork"), job, caveat)
    if not CAN_FORK:
        return Launch(multiprocessing.get_context("spawn"), packed)
    # The server is spawned once and runs no job itself, so that its forks are safe and skip the imports.
    multiprocessing.set_forkserver_preload(PRELOADED)
    return Launch(multiprocessing.get_context("forkserver"), packed)


@dataclass(frozen=True)
class _Packed:
    pickled: bytes
    environment: dict[str, str]

    def __call__(self) -> Iterator[Any]:
        os.environ.clear()
        os.environ.update(self.environment)
        try:
            job: AnyJob = guard.watched(guard.LOADING, pickle.loads, self.pickled)
        except AgentError as error:
            raise AgentError(f"{error}, as it was unpickled in a fresh process. {REMEDY}") from None
        return job()


def _pickle(job: AnyJob, carried: Collection[str]) -> bytes:
    """Unlike pickle, cloudpickle takes a class that was typed in a notebook or made by a function."""
    with _starting, ExitStack() as registered:
        for name in {*carried} & sys.modules.keys() - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            registered.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        return bytes(cloudpickle.dumps(job))


def _has_native_threads() -> bool:
    """Whether a library runs threads of its own, for which a fork would wait for ever."""
    # A library that is safe to fork, such as numpy's OpenBLAS, stops its threads when it sees one coming.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        os._exit(0)
    try:
        os.waitpid(child, 0)
        running = {int(task.name) for task in Path("/proc/self/task").iterdir()}
    except OSError:
        return True
    return bool(running - {thread.native_id for thread in threading.enumerate()})


@contextmanager
def _main_hidden() -> Iterator[None]:
    """Else multiprocessing runs the caller's script again in the new process, and its trial with it."""
    with _starting:
        main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            yield
        finally:
            sys.modules["__main__"] = main


POLL_S = 0.1
LOADING_PATIENCE = 3
"""Loading may take this many time-outs, since it imports libraries and reads weights."""

_DUMPED_FRAME = re.compile(r'File "(.*)", line (\d+) in ')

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
    `carried` names the modules that the jobs need as they now stand. Close the iterator to stop them.
    """
    waiting = list(enumerate(jobs))
    running: list[_Worker] = []
    with TemporaryDirectory(prefix="undercut-") as scratch:
        try:
            while waiting or running:
                while waiting and len(running) < workers:
                    number, job = waiting.pop(0)
                    running.append(_Worker(prepare(job, carried), Path(scratch, f"{number}.txt")))
                wait([worker.receiver for worker in running], POLL_S)
                for worker in running:
                    yield from worker.receive()
                    worker.check_pulse(timeout_s)
                running = [worker for worker in running if not worker.stopped]
                yield None
        finally:
            for worker in running:
                worker.stop()


class _Worker:
    def __init__(self, launch: Launch, dump: Path) -> None:
        self.receiver, sender = launch.context.Pipe(duplex=False)
        self.stopped = False
        self._dump = dump
        self._caveat = launch.caveat
        self._doing = ""
        self._pulse: guard.Pulse = launch.context.RawValue(guard.Pulse)
        self._last_beat = (0, time.monotonic())
        self._process = launch.start(_serve, sender, self._pulse, dump)
        sender.close()

    def receive(self) -> Iterator[Any]:
        while not self.stopped and self.receiver.poll():
            try:
                message = self.receiver.recv()
            except (EOFError, OSError):
                self._process.join(1)
                raise self._fault(f"it ended its process, with status {self._process.exitcode}") from None
            if isinstance(message, Doing):
                self._doing = message.text
            elif isinstance(message, AgentError):
                raise AgentError(f"{self._doing}{message}")
            elif isinstance(message, Exception):
                raise message
            elif message is None:
                self.stop()
            else:
                yield message

    def check_pulse(self, timeout_s: float) -> None:
        calls, moment, now = self._pulse.calls, self._pulse.moment, time.monotonic()
        limit = timeout_s * (LOADING_PATIENCE if moment == guard.LOADING else 1)
        if self.stopped or not moment or calls != self._last_beat[0]:
            self._last_beat = (calls, now)
        elif now - self._last_beat[1] > limit:
            self._process.terminate()  # it writes down where it is, and ends
            self._process.join(1)
            raise self._fault(
                f"it gave no answer in {limit:g} s, and was stopped. If it is only slow, raise timeout_s"
                + self._caveat
            )

    def stop(self) -> None:
        if self.stopped:
            return
        self.stopped = True
        with suppress(AttributeError, OSError):  # with whatever programs it started, where groups exist
            os.killpg(cast(int, self._process.pid), signal.SIGKILL)
        self._process.kill()
        self._process.join()
        self.receiver.close()

    def _fault(self, what: str) -> AgentError:
        dumped = _DUMPED_FRAME.findall(self._dump.read_text()) if self._dump.exists() else []
        inside = takewhile(lambda frame: frame[0] != guard.__file__, dumped)
        # The dump spells characters beyond ASCII as escapes.
        stack = [(file.encode().decode("unicode_escape", "replace"), int(line)) for file, line in inside]
        moment = self._pulse.moment
        place = f"{guard.when(moment)}{locate(stack[::-1])}, " if moment else ""
        return AgentError(f"{self._doing}{place}{what}")


def _serve(job: Job[Any], sender: Connection, pulse: guard.Pulse, dump: Path) -> None:
    _stand_apart()
    guard.beat_on(pulse)
    with dump.open("w") as stacks:
        faulthandler.enable(stacks, all_threads=False)
        if hasattr(faulthandler, "register"):
            faulthandler.register(signal.SIGTERM, stacks, all_threads=False, chain=True)
        try:
            for message in job():
                sender.send(message)
            sender.send(None)
        except AgentError as error:
            sender.send(error)
        except Exception:
            sender.send(RuntimeError(f"A trial's worker failed:\n{traceback.format_exc()}"))


def _stand_apart() -> None:
    if hasattr(os, "setsid"):
        os.setsid()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    Thread(target=_end_with_parent, daemon=True).start()
    # Standard output carries the trial's result, and the parent's streams may be proxies that hold locks.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.stdout, sys.stderr = (os.fdopen(fd, "w", 1, errors="replace", closefd=False) for fd in (1, 2))
    # A cached module is stale if its source is mended within the second that it was written.
    sys.dont_write_bytecode = True
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # a forked process has lost its thread pool


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        with suppress(AttributeError):
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(1)
