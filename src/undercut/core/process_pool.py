"""Worker processes for tasks that spend their time in Python, where threads would only take turns.

The calling process always works too, and others are started only for a stage that will repay their start. So
a short job is never slower for having more workers. They are fresh interpreters: a fork would copy polars'
thread pool in mid-step, and multiprocessing's spawn would run the caller's script again.
"""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Lock, Thread
from typing import IO, Any, Generic, TypeVar

from undercut.core.errors import Cancelled

WORTH_A_PROCESS_S = 4.0
"""Work still to do, for each process that is started. Importing and loading kernels takes a few seconds."""
MOST_SPENT_SENDING = 0.5
"""Of the work that a process took over. Past that, its tasks are too bulky to travel."""
POLL_S = 0.1
LENGTH_BYTES = 8

Task = TypeVar("Task")
Value = TypeVar("Value")


class ProcessPool:
    """Up to `size` processes besides this one, kept from stage to stage."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.workers: list[_Member] = []
        self.closed = False
        self.lock = Lock()

    def share(self, work: Callable[[Task], Value], count: int) -> Callable[[Task], Value]:
        """`work`, for several threads to call on `count` tasks. Each call waits for a free process."""
        return _Stage(self, work, count)

    def close(self) -> None:
        with self.lock:
            self.closed = True
        for member in self.workers:
            member.stop()


class _Stage(Generic[Task, Value]):
    def __init__(self, pool: ProcessPool, work: Callable[[Task], Value], count: int) -> None:
        self._pool, self._work, self._count = pool, work, count
        self._began, self._started, self._hired = time.monotonic(), 0, 0
        self._spent_sending = self._taken_over = 0.0
        self._free: SimpleQueue[_Member | None] = SimpleQueue()
        """None stands for this process."""
        self._free.put(None)

    def __call__(self, task: Task) -> Value:
        member = self._wait_for_a_turn()
        try:
            if member:
                try:
                    value: Value = self._send(member, task)
                except Exception:  # the task is done here instead, where its own error is raised whole
                    member = None
                else:
                    if self._spent_sending > MOST_SPENT_SENDING * self._taken_over:
                        member = None
                    return value
            self._check_open()
            return self._work(task)
        finally:
            self._free.put(member)

    def _send(self, member: "_Member", task: Task) -> Any:
        began = time.thread_time()
        value, seconds = member.call(self._work, task)
        self._spent_sending += time.thread_time() - began
        self._taken_over += seconds
        return value

    def _wait_for_a_turn(self) -> "_Member | None":
        while True:
            with self._pool.lock:
                self._check_open()
                self._hire()
            with suppress(Empty):
                member = self._free.get(timeout=POLL_S)
                self._started += 1
                return member

    def _check_open(self) -> None:
        if self._pool.closed:
            raise Cancelled

    def _hire(self) -> None:
        pool, left = self._pool, self._count - self._started
        seconds_left = (time.monotonic() - self._began) / max(self._started, 1) * left
        wanted = min(max(int(seconds_left / WORTH_A_PROCESS_S), len(pool.workers)), pool.size, left)
        while self._started and self._hired < wanted:
            if self._hired == len(pool.workers):
                pool.workers.append(_Member())
            Thread(target=self._join, args=(pool.workers[self._hired],), daemon=True).start()
            self._hired += 1

    def _join(self, member: "_Member") -> None:
        """A process takes no task before it has imported the work, since the stage may end first."""
        try:
            member.call(callable, self._work)
        except Exception:
            self._free.put(None)
        else:
            self._free.put(member)


class _Member:
    def __init__(self) -> None:
        self._turn = Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._stopped = False

    def call(self, work: Callable[[Any], Any], task: Any) -> tuple[Any, float]:
        """The value, and the processor time that it took."""
        with self._turn:
            process = self._process = self._process or _start()
            if self._stopped:
                process.kill()
            assert process.stdin and process.stdout
            _write(process.stdin, (work, task))
            value, seconds = pickle.loads(_read(process.stdout))
        return value, seconds

    def stop(self) -> None:
        self._stopped = True
        if self._process:
            self._process.kill()
        with self._turn, suppress(OSError):
            if self._process:
                self._process.communicate()


def _start() -> "subprocess.Popen[bytes]":
    program = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
    return subprocess.Popen(
        [sys.executable, "-c", program, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # the parent answers Ctrl-C
    )


def _write(pipe: IO[bytes], message: object) -> None:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    pipe.write(len(data).to_bytes(LENGTH_BYTES))
    pipe.write(data)
    pipe.flush()


def _read(pipe: IO[bytes]) -> bytes:
    return pipe.read(int.from_bytes(pipe.read(LENGTH_BYTES)))


def serve() -> None:
    """A worker's whole life. An error ends it, and the parent then does the task itself."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        while request := _read(sys.stdin.buffer):
            requests.put(request)
        os._exit(0)  # even in mid-task: a killed parent cannot stop its workers

    Thread(target=listen, daemon=True).start()
    try:
        while True:
            work, task = pickle.loads(requests.get())
            began = time.process_time()
            value = work(task)
            _write(replies, (value, time.process_time() - began))
    finally:
        os._exit(1)
