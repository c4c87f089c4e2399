"""Running jobs in worker processes, so that pages stay quick and any job can be cancelled.

There are three queues, so that reading files and verifying never wait for an audit. Each does one job at a
time, and keeps its process for a while afterwards, because starting one takes seconds.
"""

import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue
from threading import Event, Thread
from typing import Any, Literal

from undercut.app.workspace import Amendment, CaseRecord, Job, JobName, Storage, Workspace
from undercut.core.errors import Cancelled, UndercutError
from undercut.core.messages import Message, from_json, to_json
from undercut.core.worker import Channel, LazyWorker, Worker, WorkerEnded

QUEUE_OF = {
    "read": "reading",
    "check": "reading",
    "match": "reading",
    "preview": "running",
    "run": "running",
    "index": "checking",
    "verify": "checking",
}
IDLE_S = 120
GRACE_S = 3
"""How long a cancelled job has to stop by itself, before its process is killed."""
POLL_S = 0.1
NICENESS = 10
"""An audit fills every core, and pages must come first."""

_CANCEL = "cancel"
_CRASHED = Message(
    "Undercut crashed. That says nothing about your data. The window that started the app has details.",
    code="crashed",
)
_KILLED = Message(
    "The system ended the work, most likely because memory ran out. Try fewer products or months.",
    code="killed",
)

Ending = Literal["done", "failed", "cancelled"]


@dataclass
class QueuedJob:
    """The progress of one case's job, from the queue to its end."""

    number: int
    stages: dict[str, tuple[int, int]] = field(default_factory=dict)
    started: float | None = None
    cancelled: Event = field(default_factory=Event)
    ended: Event = field(default_factory=Event)


def failure_message(error: BaseException) -> Message:
    if isinstance(error, UndercutError):
        return error.message
    if isinstance(error, OSError):
        cause = error.strerror or str(error)
        return Message("A file could not be used ({cause}). Check the free space.", code="disk", cause=cause)
    return _CRASHED


class JobQueue:
    """A case records its job, so a job that the server left unfinished is resumed at the next start."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._jobs: dict[int, QueuedJob] = {}
        self._queues = {name: _SerialQueue(workspace, self._finish) for name in set(QUEUE_OF.values())}
        for case in reversed(workspace.cases()):
            if case.job and case.is_busy():
                self.start(case.number, case.job.name, case.job.amendment)

    def job_of(self, number: int) -> QueuedJob | None:
        return self._jobs.get(number)

    def warm_up(self, name: JobName) -> None:
        """Have the process for such a job load its libraries while the user is still reading."""
        self._queues[QUEUE_OF[name]].waiting.put(None)

    def start(self, number: int, name: JobName, amendment: Amendment | None = None) -> CaseRecord:
        """Does nothing if the case already has a job under way."""
        with self._workspace.editing(number) as case:
            if number not in self._jobs:
                case.job = Job(name=name, amendment=amendment)
                case.notice = case.notice if name == "check" else ""
                self._jobs[number] = job = QueuedJob(number)
                self._queues[QUEUE_OF[name]].waiting.put(job)
        return case

    def wait(self, number: int) -> None:
        """Returns once the case's job, if it has one, has ended."""
        if job := self._jobs.get(number):
            job.ended.wait()

    def cancel(self, number: int) -> None:
        """Returns once the job has stopped, or has finished after all."""
        with self._workspace.lock:
            if (job := self._jobs.get(number)) is None:
                return
            job.cancelled.set()
            if job.started is None:
                self._finish(job, "cancelled", "")
        job.ended.wait()

    @contextmanager
    def interrupting(self, number: int) -> Iterator[None]:
        """Cancel the case's job, and let no other start while the block changes the case."""
        while True:
            self.cancel(number)
            with self._workspace.lock:
                if number not in self._jobs:
                    with self._workspace.editing(number) as case:
                        case.job = None
                    yield
                    return

    def close(self) -> None:
        for queue in self._queues.values():
            queue.close()

    def _finish(self, job: QueuedJob, ending: Ending, value: Any) -> None:
        """`value` holds the case's changed fields if the job is done, and otherwise why it stopped."""
        try:
            with self._workspace.editing(job.number) as case:
                del self._jobs[job.number]
                assert case.job
                if ending == "done":
                    for name, changed in (value | {"job": None}).items():
                        setattr(case, name, changed)
                else:
                    case.job = Job(
                        name=case.job.name, state=ending, message=str(from_json(value)), coded=value
                    )
        finally:
            job.ended.set()


class _SerialQueue:
    """A thread that hands jobs to one worker process, one at a time."""

    def __init__(self, workspace: Workspace, finish: Callable[[QueuedJob, Ending, Any], None]) -> None:
        self.waiting: SimpleQueue[QueuedJob | None] = SimpleQueue()
        """None only starts the process."""
        self._workspace, self._finish = workspace, finish
        self._worker = LazyWorker(partial(Worker, _serve, niceness=NICENESS))
        self._closed = False
        Thread(target=self._hand_out, daemon=True).start()

    def close(self) -> None:
        self._closed = True
        self._worker.close()

    def _hand_out(self) -> None:
        while not self._closed:
            try:
                job = self.waiting.get(timeout=IDLE_S)
            except Empty:
                self._worker.kill()
                continue
            if job is None:
                with suppress(WorkerEnded, OSError):
                    self._worker.get()
            else:
                self._run(job)

    def _run(self, job: QueuedJob) -> None:
        with self._workspace.lock:
            if job.cancelled.is_set():
                return
            job.started, case = time.monotonic(), self._workspace.get(job.number)
        try:
            ending, value = self._follow(job, case)
        except (WorkerEnded, OSError):
            ending, value = "failed", to_json(_KILLED)
            self._worker.kill()
        if ending == "cancelled":
            self._worker.kill()  # its threads may still be at work
        if not self._closed:  # otherwise the job stays on record, to be resumed
            with suppress(OSError):  # a full disk must not end the queue
                self._finish(job, ending, value)

    def _follow(self, job: QueuedJob, case: CaseRecord | None) -> tuple[Ending, Any]:
        worker, deadline = self._worker.get(), None
        worker.send((self._workspace.storage, case))
        while deadline is None or time.monotonic() < deadline:
            if deadline is None and job.cancelled.is_set():
                worker.send(_CANCEL)
                deadline = time.monotonic() + GRACE_S
            if worker.poll(POLL_S):
                kind, value = worker.receive()
                if kind != "progress":
                    return kind, value
                job.stages = job.stages | {value[0]: value[1:]}
        return "cancelled", ""


def _serve(channel: Channel) -> None:
    """The worker process. A second thread listens, so that a cancellation arrives during a job."""
    requests: SimpleQueue[tuple[Storage, CaseRecord]] = SimpleQueue()
    cancel = Event()

    def listen() -> None:
        with suppress(WorkerEnded):
            while True:
                if (request := channel.receive()) == _CANCEL:
                    cancel.set()
                else:
                    cancel.clear()
                    requests.put(request)

    def progress(stage: str, done: int, total: int) -> None:
        channel.send(("progress", (stage, done, total)))

    Thread(target=listen, daemon=True).start()
    from undercut.app.jobs import run_job  # takes seconds, and the server has no need of it

    while True:
        storage, case = requests.get()
        try:
            channel.send(("done", run_job(storage, case, progress, cancel)))
        except Cancelled:
            channel.send(("cancelled", ""))
        except BaseException as error:  # a panic in a Rust library is no Exception
            if not isinstance(error, UndercutError | OSError | WorkerEnded):
                traceback.print_exc()
            channel.send(("failed", to_json(failure_message(error))))
