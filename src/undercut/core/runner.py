"""Spreading independent tasks over threads, processes or a Dask cluster, with progress and resumption."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import TypeVar

from undercut.core.checkpoints import Checkpoints, Codec
from undercut.core.errors import Cancelled, InputError, missing_extra
from undercut.core.messages import Option
from undercut.core.process_pool import ProcessPool

MAX_WORKERS = 1024
CONNECT_TIMEOUT_S = 10

Task = TypeVar("Task")
Value = TypeVar("Value")

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the tasks done and the tasks in all."""


def silent(stage: str, done: int, total: int) -> None:
    """The progress callback of a caller who wants none."""


@dataclass(frozen=True)
class Runner:
    """With no executor, tasks run one by one in the calling thread."""

    executor: Executor | None = None
    workers: int = 1
    progress: Progress = silent
    checkpoints: Checkpoints | None = None
    pool: ProcessPool | None = None

    @property
    def on_cluster(self) -> bool:
        return self.executor is not None and not isinstance(self.executor, ThreadPoolExecutor)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Report a stage that is not cut into tasks."""
        self.progress(name, 0, 1)
        yield
        self.progress(name, 1, 1)

    def map(
        self,
        stage: str,
        work: Callable[[Task], Value],
        tasks: Sequence[Task],
        codec: Codec[Value] | None = None,
        *,
        in_python: bool = False,
    ) -> list[Value]:
        """Results in task order. With a codec, finished tasks survive an interruption.

        Tasks run on threads, which suits compiled kernels. Those that spend much of their time `in_python`
        go to processes instead. For that, and for a cluster, `work` and the tasks must pickle. How a job is
        cut into tasks must not depend on the worker count, since a resumed job finds its pieces by stage
        and position.
        """
        store = self.checkpoints
        results: dict[int, Value] = {}
        if store and codec:
            saved = ((index, store.get(f"{stage} {index}")) for index in range(len(tasks)))
            results = {index: codec.decode(data) for index, data in saved if data is not None}
        self.progress(stage, len(results), len(tasks))
        remaining = [index for index in range(len(tasks)) if index not in results]
        if in_python and self.pool:
            work = self.pool.share(work, len(remaining))
        for index, value in self._finish(work, tasks, remaining):
            results[index] = value
            if store and codec:
                store.put(f"{stage} {index}", codec.encode(value))
            self.progress(stage, len(results), len(tasks))
        return [results[index] for index in range(len(tasks))]

    def map_groups(
        self,
        stage: str,
        work: Callable[[Task], Value],
        groups: Sequence[Sequence[Task]],
        batch_size: int,
        codec: Codec[list[Value]] | None = None,
        *,
        in_python: bool = True,
    ) -> list[list[Value]]:
        """For many small tasks: run them in even batches, and hand the results back in their groups."""
        tasks = list(chain.from_iterable(groups))
        batches = [tasks[first : first + batch_size] for first in range(0, len(tasks), batch_size)]
        values = chain.from_iterable(
            self.map(stage, partial(_each, work), batches, codec, in_python=in_python)
        )
        return [list(islice(values, len(group))) for group in groups]

    def _finish(
        self, work: Callable[[Task], Value], tasks: Sequence[Task], indices: Sequence[int]
    ) -> Iterator[tuple[int, Value]]:
        if self.executor is None:
            yield from ((index, work(tasks[index])) for index in indices)
            return
        waiting = iter(indices)
        running: dict[Future[Value], int] = {}
        try:
            while True:
                # A short queue bounds memory and lets an interruption take effect at once.
                for index in islice(waiting, 2 * self.workers - len(running)):
                    running[self.executor.submit(work, tasks[index])] = index
                if not running:
                    return
                done, _ = wait(running, return_when=FIRST_COMPLETED)
                for future in sorted(done, key=running.__getitem__):
                    yield running.pop(future), future.result()
        finally:
            for future in running:
                future.cancel()


IN_THIS_THREAD = Runner()


def _each(work: Callable[[Task], Value], tasks: Sequence[Task]) -> list[Value]:
    return [work(task) for task in tasks]


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def open_runner(
    workers: int | None = None, scheduler: str | None = None, progress: Progress = silent
) -> Iterator[Runner]:
    """A runner on all cores, on `workers` of them, or on the Dask cluster at `scheduler`."""
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(
            "{option} must be from 1 to {most}, not {given}.",
            code="out_of_range",
            option=Option("workers"),
            most=MAX_WORKERS,
            given=workers,
        )
    if scheduler is not None:
        with _cluster(scheduler) as (executor, threads):
            yield Runner(executor, workers or threads, progress)
        return
    count = workers or available_cores()
    if count == 1:
        yield Runner(None, 1, progress)
        return
    executor, pool = ThreadPoolExecutor(count, thread_name_prefix="undercut"), ProcessPool(count - 1)
    cancelled = False
    try:
        yield Runner(executor, count, progress, pool=pool)
    except Cancelled:
        cancelled = True
        raise
    finally:
        pool.close()
        executor.shutdown(wait=not cancelled)


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Executor, int]]:
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra(Option("scheduler"), "cluster") from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            "No Dask scheduler answers at {address}. Start one, or leave {option} out to run here.",
            code="no_scheduler",
            address=address,
            option=Option("scheduler"),
        ) from None
    with client:
        threads = sum(client.nthreads().values())
        if threads == 0:
            raise InputError(
                "The Dask scheduler at {address} has no workers. Start some with `dask worker`.",
                code="no_cluster_workers",
                address=address,
            )
        yield client.get_executor(pure=False), threads
