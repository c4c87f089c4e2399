"""Running jobs in spawned processes, so that pages stay quick and any job can be killed.

Each lane does one job at a time, and keeps its process for a while, since starting one takes seconds.
"""

import multiprocessing
import os
import signal
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from queue import Empty, SimpleQueue
from threading import Event, Lock, Thread
from typing import Any

from undercut.app.workspace import CaseRecord, Job, JobName, Storage, Workspace
from undercut.core.errors import Cancelled, UndercutError

LANES: dict[JobName, str] = {
    "read": "reading",
    "run": "running",
    "index": "checking",
    "verify": "checking",
}
IDLE_S = 120
GRACE_S = 3
"""How long a cancelled job has to stop by itself."""
POLL_S = 0.1
CANCEL = "cancel"
CRASHED = "Undercut crashed. That says nothing about your data. The window that started the app has details."
KILLED = "The work was ended by the system, most likely for want of memory. Try fewer products or months."

Worker = tuple[BaseProcess, Connection]


@dataclass
class Ticket:
    """One job, from the queue to its end."""

    number: int
    stages: dict[str, tuple[int, int]] = field(default_factory=dict)
    started: float | None = None
    withdrawn: Event = field(default_factory=Event)
    ended: Event = field(default_factory=Event)


class JobQueue:
    """A case records its job, so one that the server left unfinished is begun again and resumes."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._tickets: dict[int, Ticket] = {}
        self._lanes = {name: Lane(self, workspace) for name in set(LANES.values())}
        for case in reversed(workspace.cases()):
            if case.job and case.is_busy():
                self.start(case.number, case.job.name)

    def ticket(self, number: int) -> Ticket | None:
        return self._tickets.get(number)

    def expect(self, name: JobName) -> None:
        """Have a process load its libraries while the user is still reading."""
        self._lanes[LANES[name]].queue.put(None)

    def start(self, number: int, name: JobName) -> CaseRecord:
        """Does nothing if the case already waits for a job."""
        with self._workspace.editing(number) as case:
            if number not in self._tickets:
                case.job, case.notice = Job(name=name), ""
                self._tickets[number] = ticket = Ticket(number)
                self._lanes[LANES[name]].queue.put(ticket)
        return case

    def cancel(self, number: int) -> None:
        """Returns once the job has stopped, or finished after all."""
        with self._workspace.lock:
            if (ticket := self._tickets.get(number)) is None:
                return
            ticket.withdrawn.set()
            if ticket.started is None:
                self.finish(ticket, "cancelled", "")
        ticket.ended.wait()

    @contextmanager
    def interrupting(self, number: int) -> Iterator[None]:
        """For a change to a case, which no job may be working from meanwhile."""
        while True:
            self.cancel(number)
            with self._workspace.lock:
                if number not in self._tickets:
                    with self._workspace.editing(number) as case:
                        case.job = None
                    yield
                    return

    def finish(self, ticket: Ticket, state: str, value: Any) -> None:
        try:
            with self._workspace.editing(ticket.number) as case:
                del self._tickets[ticket.number]
                assert case.job
                stopped = {"job": case.job.model_copy(update={"state": state, "message": value})}
                for name, new in (value | {"job": None} if state == "done" else stopped).items():
                    setattr(case, name, new)
        finally:
            ticket.ended.set()

    def close(self) -> None:
        for lane in self._lanes.values():
            lane.close()


class Lane:
    def __init__(self, queue: JobQueue, workspace: Workspace) -> None:
        self.queue: SimpleQueue[Ticket | None] = SimpleQueue()
        self._queue, self._workspace = queue, workspace
        self._worker: Worker | None = None
        self._closed = False
        self._hiring = Lock()
        Thread(target=self._serve, daemon=True).start()

    def close(self) -> None:
        self._closed = True
        self._dismiss()

    def _serve(self) -> None:
        while not self._closed:
            try:
                ticket = self.queue.get(timeout=IDLE_S)
            except Empty:
                self._dismiss()
                continue
            if ticket is None:
                with suppress(EOFError, OSError):
                    self._hire()
                continue
            with self._workspace.lock:
                if ticket.withdrawn.is_set():
                    continue
                ticket.started, case = time.monotonic(), self._workspace.get(ticket.number)
            try:
                state, value = self._attend(ticket, case)
            except (EOFError, OSError):
                state, value = "failed", KILLED
            if state == "cancelled" or value == KILLED:
                self._dismiss()
            if not self._closed:
                with suppress(OSError):  # a full disk must not end the lane
                    self._queue.finish(ticket, state, value)

    def _attend(self, ticket: Ticket, case: CaseRecord | None) -> tuple[str, Any]:
        pipe, deadline = self._hire(), None
        pipe.send((self._workspace.storage, case))
        while deadline is None or time.monotonic() < deadline:
            if deadline is None and ticket.withdrawn.is_set():
                pipe.send(CANCEL)
                deadline = time.monotonic() + GRACE_S
            if pipe.poll(POLL_S):
                state, value = pipe.recv()
                if state != "progress":
                    return state, value
                ticket.stages = ticket.stages | {value[0]: value[1:]}
        return "cancelled", ""

    def _hire(self) -> Connection:
        with self._hiring:
            if self._closed:
                raise EOFError
            if self._worker is None or not self._worker[0].is_alive():
                self._worker = spawn(work)
            return self._worker[1]

    def _dismiss(self) -> None:
        with self._hiring:
            if self._worker:
                self._worker[0].kill()
                self._worker[0].join()
            self._worker = None


def spawn(life: Callable[[Connection], None]) -> Worker:
    spawning = multiprocessing.get_context("spawn")  # a fork would deadlock polars
    ours, theirs = spawning.Pipe()
    process = spawning.Process(target=life, args=(theirs,), daemon=True)
    process.start()
    theirs.close()
    return process, ours


def work(pipe: Connection) -> None:
    """A worker's whole life."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server answers Ctrl-C
    if hasattr(os, "nice"):
        os.nice(10)  # an audit fills every core, and pages come first
    orders: SimpleQueue[tuple[Storage, CaseRecord]] = SimpleQueue()
    cancel, sending = Event(), Lock()

    def listen() -> None:
        with suppress(EOFError, OSError):
            while True:
                if (order := pipe.recv()) == CANCEL:
                    cancel.set()
                else:
                    cancel.clear()
                    orders.put(order)
        os._exit(0)  # even in mid-job: a server that was killed cannot stop its workers

    def send(state: str, value: Any) -> None:
        with sending:
            pipe.send((state, value))

    Thread(target=listen, daemon=True).start()
    from undercut.app.jobs import carry_out

    while True:
        storage, case = orders.get()
        try:
            send("done", carry_out(storage, case, lambda *report: send("progress", report), cancel))
        except Cancelled:
            send("cancelled", "")
        except UndercutError as error:
            send("failed", str(error))
        except OSError as error:
            send("failed", f"A file could not be used ({error.strerror or error}). Check the free space.")
        except BaseException:  # a panic in a Rust library is no Exception
            traceback.print_exc()
            send("failed", CRASHED)
