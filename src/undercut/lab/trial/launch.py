"""Starting the process for a job: a fork of this one where that is safe, and otherwise a fresh one."""

import multiprocessing
import os
import pickle
import sys
import threading
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from undercut.agents import guard
from undercut.agents.guard import AgentError, describe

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
