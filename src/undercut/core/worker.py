"""A worker process that can be killed at any moment. The process pool, the web app and the trial all use it.

Every worker has these guarantees:

- Killing it also kills the programs that it started.
- It ends when its parent does, even if the parent is killed and the worker is in the middle of a task.
- It ignores Ctrl-C, which is for the parent to answer.
- Messages travel on a pipe of their own, so nothing that it prints can corrupt them. It never reads standard
  input: on Windows, a thread that waits there makes the import of numpy hang.
- Starting it never runs the caller's script again, so scripts need no `__main__` guard.
"""

import atexit
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from threading import Lock, Thread
from types import ModuleType
from typing import Any, Literal

StartMethod = Literal["spawn", "fork", "forkserver"]

CAN_FORK = sys.platform == "linux"
EXIT_WAIT_S = 1

_starting = Lock()


class WorkerEnded(Exception):
    """The process at the other end of a channel has gone."""


class Channel:
    """One end of the pipe between a worker and its parent. Several threads may send, and one may receive."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._sending = Lock()

    def send(self, message: object) -> None:
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        with self._sending, _noticing_the_end():
            self.connection.send_bytes(data)

    def receive(self) -> Any:
        with _noticing_the_end():
            data = self.connection.recv_bytes()
        return pickle.loads(data)

    def poll(self, timeout_s: float = 0) -> bool:
        """Whether `receive` has a message to return, or the end to report."""
        return bool(wait([self.connection], timeout_s))


class Worker(Channel):
    """A process that runs `main(channel, *arguments)`, and the parent's end of that channel.

    The default is a fresh interpreter, because a fork would copy polars' threads in the middle of their work.
    Standard output is always discarded, and a `quiet` worker's standard error is too.
    """

    def __init__(
        self,
        main: Callable[..., None],
        *arguments: Any,
        start: StartMethod = "spawn",
        niceness: int = 0,
        quiet: bool = False,
    ) -> None:
        context: Any = multiprocessing.get_context(start)
        ours, theirs = context.Pipe()
        super().__init__(ours)
        self._killed = False
        self._process = context.Process(
            target=_run, args=(main, theirs, arguments, niceness, quiet), daemon=True
        )
        with theirs, _starting_by(start):
            self._process.start()
        atexit.register(self.kill)  # multiprocessing would end the process, but not its programs

    def is_alive(self) -> bool:
        return bool(self._process.is_alive())

    def exit_status(self) -> int | None:
        """Waits a moment for a process that is ending. None if it is still running."""
        self._process.join(EXIT_WAIT_S)
        status: int | None = self._process.exitcode
        return status

    def terminate(self) -> None:
        """Send SIGTERM, and give the process a moment to act on it."""
        self._process.terminate()
        self._process.join(EXIT_WAIT_S)

    def kill(self) -> None:
        """Returns once the process has gone. Any thread that waits for it gets `WorkerEnded`."""
        if not self._killed:
            self._killed = True
            atexit.unregister(self.kill)
            _kill_group(self._process.pid)
            self._process.kill()
        self._process.join()


class LazyWorker:
    """A worker that is started when it is first needed, and again if it has ended."""

    def __init__(self, start: Callable[[], Worker]) -> None:
        self._start = start
        self._worker: Worker | None = None
        self._closed = False
        self._lock, self._calling = Lock(), Lock()

    def get(self) -> Worker:
        with self._lock:
            if self._closed:
                raise WorkerEnded
            if self._worker is None or not self._worker.is_alive():
                self._discard()
                self._worker = self._start()
            return self._worker

    def call(self, request: object) -> Any:
        """Send a request, and wait for its answer. Threads take turns."""
        with self._calling:
            worker = self.get()
            worker.send(request)
            return worker.receive()

    def kill(self) -> None:
        with self._lock:
            self._discard()

    def close(self) -> None:
        """Kill it, and start no other."""
        self._closed = True
        self.kill()

    def _discard(self) -> None:
        if self._worker:
            self._worker.kill()
        self._worker = None


def wait_for_any(channels: Iterable[Channel], timeout_s: float) -> None:
    wait([channel.connection for channel in channels], timeout_s)


def has_native_threads() -> bool:
    """Whether a library runs threads of its own, for which a fork would wait for ever. Linux only."""
    if "polars" in sys.modules:  # known to, and the test below is slow in a process with much memory
        return True
    try:
        # A library that is safe to fork, such as numpy's OpenBLAS, stops its threads when it sees one coming.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()
        if child == 0:
            os._exit(0)
        os.waitpid(child, 0)
        running = {int(task.name) for task in Path("/proc/self/task").iterdir()}
    except OSError:
        return True
    return bool(running - {thread.native_id for thread in threading.enumerate()})


@contextmanager
def _noticing_the_end() -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError) as error:
        raise WorkerEnded from error


@contextmanager
def _starting_by(method: StartMethod) -> Iterator[None]:
    """Keep the caller's own use of multiprocessing apart from ours, while a process is started."""
    with _starting:
        caller = multiprocessing.current_process()
        daemon, main = caller.daemon, sys.modules["__main__"]
        default = multiprocessing.get_start_method(allow_none=True)
        # A daemon may have no children, lest they outlive it. Ours do not.
        caller.daemon = False
        if method != "fork":
            # Otherwise the new process would import the caller's script, and take on its start method.
            sys.modules["__main__"] = ModuleType("__main__")
            multiprocessing.set_start_method(method, force=True)
        try:
            yield
        finally:
            caller.daemon, sys.modules["__main__"] = daemon, main
            multiprocessing.set_start_method(default, force=True)


def _run(
    main: Callable[..., None], connection: Connection, arguments: tuple[Any, ...], niceness: int, quiet: bool
) -> None:
    global _starting
    _starting = Lock()  # a fork copied it while it was held
    multiprocessing.current_process().daemon = False  # users' code may start processes too
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if sys.platform == "win32":
        from undercut.core import windows

        windows.end_children_with_this_process()
        if niceness:
            windows.lower_priority()
    else:
        # Not a new session: Linux shares the cores evenly among sessions, whatever their niceness.
        os.setpgid(0, 0)
        for stop in (signal.SIGTTIN, signal.SIGTTOU):  # or touching the terminal could suspend the group
            signal.signal(stop, signal.SIG_IGN)
        os.nice(niceness)
    Thread(target=_end_with_parent, daemon=True).start()
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (1, 2) if quiet else (1,):
        os.dup2(nowhere, descriptor)
    # In a fork, the parent's streams may be proxies that hold locks.
    sys.stdout, sys.stderr = (os.fdopen(fd, "w", 1, errors="replace", closefd=False) for fd in (1, 2))
    try:
        main(Channel(connection), *arguments)
    except WorkerEnded:  # the channel may show the parent's end before the thread sees it
        _end_now()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        _end_now()


def _end_now() -> None:
    _kill_group(os.getpid())
    os._exit(1)


def _kill_group(leader: int) -> None:
    if sys.platform != "win32":
        with suppress(OSError):  # it has ended, or has not made its group yet
            os.killpg(leader, signal.SIGKILL)
