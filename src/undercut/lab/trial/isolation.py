"""Users' code runs in processes of its own, so that one that hangs, crashes or prints harms nothing."""

import faulthandler
import multiprocessing
import os
import re
import signal
import sys
import time
import traceback
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from multiprocessing.connection import Connection, wait
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any, TypeVar, cast

from undercut.agents import guard
from undercut.agents.guard import AgentError, locate
from undercut.lab.trial.launch import Launch, prepare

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
