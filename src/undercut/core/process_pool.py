"""Worker processes for tasks that spend their time in Python, where threads would only take turns.

The calling process always works too. While it has a single thread, the others are forks, which start at once.
Otherwise they are started only for a stage that is long enough to repay loading the libraries, so a short job
is never slower for having more workers. A task that fails in another process, or that cannot be sent there,
is done again in the calling process.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Lock, Thread, active_count
from typing import Any, Generic, TypeVar

from undercut.core.errors import Cancelled
from undercut.core.worker import CAN_FORK, Channel, LazyWorker, StartMethod, Worker, has_native_threads

WORTH_A_PROCESS_S = 4.0
"""Seconds of remaining work for each process that is started. Loading its libraries takes a few."""
MOST_SPENT_SENDING = 0.5
"""A process is no longer used once sending its tasks costs this share of the time that they save."""
POLL_S = 0.1

Task = TypeVar("Task")
Value = TypeVar("Value")


class ProcessPool:
    """Up to `size` processes besides this one, kept from stage to stage."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.workers: list[LazyWorker] = []
        self.closed = False
        self.lock = Lock()
        self._start: StartMethod = "spawn"

    def share(self, work: Callable[[Task], Value], count: int) -> Callable[[Task], Value]:
        """Wrap `work`, for several threads to call on `count` tasks. Each call waits for a free process."""
        if count > 1 and CAN_FORK and active_count() == 1 and not has_native_threads():
            self._start = "fork"
            with suppress(OSError):
                while len(self.workers) < min(self.size, count - 1):
                    self.add_worker().get()
            self._start = "spawn"  # for any that starts later, when threads are at work
        return _SharedWork(self, work, count)

    def add_worker(self) -> LazyWorker:
        self.workers.append(LazyWorker(lambda: Worker(_serve, start=self._start, quiet=True)))
        return self.workers[-1]

    def close(self) -> None:
        with self.lock:
            self.closed = True
        for worker in self.workers:
            worker.close()


def _serve(channel: Channel) -> None:
    """Answers with the value and its processor time. After an error it ends, and the parent does the task."""
    while True:
        work, task = channel.receive()
        began = time.process_time()
        value = work(task)
        channel.send((value, time.process_time() - began))


class _SharedWork(Generic[Task, Value]):
    def __init__(self, pool: ProcessPool, work: Callable[[Task], Value], count: int) -> None:
        self._pool, self._work, self._count = pool, work, count
        self._began, self._tasks_started, self._workers_used = time.monotonic(), 0, 0
        self._spent_sending = self._saved = 0.0
        self._free: SimpleQueue[LazyWorker | None] = SimpleQueue()
        """None stands for this process."""
        self._free.put(None)

    def __call__(self, task: Task) -> Value:
        worker = self._wait_for_a_turn()
        try:
            if worker:
                try:
                    value: Value = self._send(worker, task)
                except Exception:  # the task is done here instead, where its own error is raised whole
                    worker = None
                else:
                    if self._spent_sending > MOST_SPENT_SENDING * self._saved:
                        worker = None
                    return value
            self._check_open()
            return self._work(task)
        finally:
            self._free.put(worker)

    def _send(self, worker: LazyWorker, task: Task) -> Any:
        began = time.thread_time()
        value, seconds = worker.call((self._work, task))
        self._spent_sending += time.thread_time() - began
        self._saved += seconds
        return value

    def _wait_for_a_turn(self) -> LazyWorker | None:
        while True:
            with self._pool.lock:
                self._check_open()
                self._add_workers()
            with suppress(Empty):
                worker = self._free.get(timeout=POLL_S)
                self._tasks_started += 1
                return worker

    def _check_open(self) -> None:
        if self._pool.closed:
            raise Cancelled

    def _add_workers(self) -> None:
        pool, left = self._pool, self._count - self._tasks_started
        seconds_left = (time.monotonic() - self._began) / max(self._tasks_started, 1) * left
        wanted = min(max(int(seconds_left / WORTH_A_PROCESS_S), len(pool.workers)), pool.size, left)
        while self._tasks_started and self._workers_used < wanted:
            if self._workers_used == len(pool.workers):
                pool.add_worker()
            Thread(target=self._warm_up, args=(pool.workers[self._workers_used],), daemon=True).start()
            self._workers_used += 1

    def _warm_up(self, worker: LazyWorker) -> None:
        """A process takes no task before it has imported the work, since the stage may end first."""
        try:
            worker.call((callable, self._work))
        except Exception:
            self._free.put(None)
        else:
            self._free.put(worker)
