"""Running the code that a study names in worker processes, so that a hang or an exit is only an error."""

import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, TypeVar

from undercut.agents.loading import name_candidate
from undercut.core.errors import InputError, UndercutError
from undercut.core.results.study import describe
from undercut.core.runner import Runner
from undercut.evidence.canonical import sha256_hex
from undercut.lab.engine import RUN_CODEC, Run, RunJob
from undercut.lab.seats.settings import LineupSettings
from undercut.lab.seats.user_code import LoadedClass, UserClass, handed_over
from undercut.lab.trial.isolation import Doing, Job, supervise

STAGE = "Playing"

Value = TypeVar("Value")
SeatedJob = RunJob[LineupSettings]
Play = Callable[[SeatedJob], Run]


def call_apart(work: Callable[[], Value], classes: Sequence[UserClass], timeout_s: float) -> Value:
    values: list[Value] = list(filter(None, _supervise([partial(_once, work)], classes, timeout_s)))
    return values[0]


def play_apart(play: Play, jobs: Sequence[SeatedJob], runner: Runner) -> list[Run]:
    """Like `runner.map`. A process plays a share of the runs, since loading the code can take seconds."""
    store, cells = runner.checkpoints, sum(job.block == jobs[0].block for job in jobs)
    saved = ((index, store and store.get(f"{STAGE} {index}")) for index in range(len(jobs)))
    runs = {index: RUN_CODEC.decode(data) for index, data in saved if data}
    # Dealt cell by cell, so that no process gets all the slow ones.
    left = sorted(set(range(len(jobs))) - runs.keys(), key=lambda index: (index % cells, index))
    shares = [sorted(left[first :: runner.workers]) for first in range(min(runner.workers, len(left)))]
    work = [partial(_play_share, play, {index: jobs[index] for index in share}) for share in shares]
    classes = [code for job in jobs[:cells] for code in job.cell.agent.classes]
    timeout_s = max(job.cell.training.timeout_s for job in jobs[:cells])
    with closing(_supervise(work, classes, timeout_s)) as finished:
        for one in finished:
            if one:
                index, run = one
                runs[index] = run
                if store:
                    store.put(f"{STAGE} {index}", RUN_CODEC.encode(run))
            runner.progress(STAGE, len(runs), len(jobs))
    return [runs[index] for index in range(len(jobs))]


@dataclass(frozen=True)
class StudyFiles:
    """The code and policies that one cell names, to take to a machine that lacks them."""

    contents: dict[str, dict[str, bytes]]
    """For each class's target or policy's hash: its files by their relative paths, with its own first."""
    classes: dict[str, LoadedClass]

    @classmethod
    def of(cls, lineup: LineupSettings) -> Self:
        contents = {seat.policy.sha256: _read([seat.policy.path]) for seat in lineup.seats if seat.policy}
        classes = {}
        for code in lineup.classes:
            if files := code.own_files:
                contents[code.target] = _read(files)
                if not {digest for _, digest in code.hashes} <= {
                    *map(sha256_hex, contents[code.target].values())
                }:
                    raise InputError(
                        "{who}: its files changed after the study began. Run the study again.",
                        code="code_changed",
                        who=code.label,
                    )
            elif loaded := code.already_imported():
                classes[code.target] = loaded
        return cls(contents, classes)

    def unpack(self, lineup: LineupSettings, folder: Path) -> LineupSettings:
        """Write the files, and return the line-up that names the copies."""
        copies: dict[str, Path] = {}
        for number, (key, files) in enumerate(self.contents.items()):
            for name, content in files.items():
                path = folder / str(number) / name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
                copies.setdefault(key, path)

        def moved(code: UserClass | None) -> UserClass | None:
            return code.moved_to(copies[code.target]) if code and code.target in copies else code

        seats = []
        for seat in lineup.seats:
            policy = seat.policy and seat.policy.model_copy(update={"path": copies[seat.policy.sha256]})
            seats.append(seat.model_copy(update={"code": moved(seat.code), "policy": policy}))
        return lineup.model_copy(update={"seats": tuple(seats), "rules": moved(lineup.rules)})


def play_on_cluster(play: Play, jobs: Sequence[SeatedJob], runner: Runner) -> list[Run]:
    cells = sum(job.block == jobs[0].block for job in jobs)
    files = [StudyFiles.of(job.cell.agent) for job in jobs[:cells]]
    tasks = [(job, files[index % cells]) for index, job in enumerate(jobs)]
    return runner.map(STAGE, partial(_play_from_files, play), tasks, RUN_CODEC)


def _play_from_files(play: Play, task: tuple[SeatedJob, StudyFiles]) -> Run:
    job, files = task
    with TemporaryDirectory(prefix="undercut-") as folder:
        lineup = files.unpack(job.cell.agent, Path(folder))
        work = partial(play, replace(job, cell=replace(job.cell, agent=lineup)))
        if not lineup.classes:
            return work()
        return call_apart(partial(_with_classes, files.classes, work), (), job.cell.training.timeout_s)


def _read(files: Sequence[Path]) -> dict[str, bytes]:
    return {file.relative_to(files[0].parent).as_posix(): file.read_bytes() for file in files}


def _with_classes(classes: dict[str, LoadedClass], work: Callable[[], Value]) -> Value:
    handed_over.update(classes)
    return work()


def _once(work: Callable[[], Value]) -> Iterator[Value | Doing]:
    yield Doing("The study stopped: ")
    yield work()


def _play_share(play: Play, jobs: dict[int, SeatedJob]) -> Iterator[tuple[int, Run] | Doing]:
    for index, job in jobs.items():
        cell = describe(job.cell.factors)
        yield Doing(f"The study stopped in block {job.block}{f' ({cell})' * bool(cell)}: ")
        yield index, play(job)


def _supervise(jobs: Sequence[Job[Any]], classes: Sequence[UserClass], timeout_s: float) -> Generator[Any]:
    imported = {code.target: loaded for code in classes if (loaded := code.already_imported())}
    modules = [module for target in imported for module in name_candidate(target).modules]
    wrapped = [partial(_with_classes, imported, partial(_passing_errors, job)) for job in jobs]
    with closing(supervise(wrapped, len(jobs), timeout_s, modules)) as messages:
        for message in messages:
            if isinstance(message, _Raised):
                raise message.error
            yield message


@dataclass(frozen=True)
class _Raised:
    error: BaseException


def _passing_errors(job: Job[Any]) -> Iterator[Any]:
    """These errors already say where they arose, so they reach the caller as they are."""
    try:
        with redirect_stdout(sys.stderr):  # a worker's own is discarded, and people debug with print
            yield from job()
    except (UndercutError, KeyboardInterrupt) as error:
        yield _Raised(error)
