"""The one way to run a job: check, compute, render and record, with progress and cancelling throughout."""

from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple, Protocol, TypeVar

from undercut.core.checkpoints import Checkpoints
from undercut.core.errors import Cancelled, InputError
from undercut.core.garbage import fewer_garbage_collections
from undercut.core.results.base import Record
from undercut.core.runner import Progress, Runner, open_runner, silent
from undercut.core.settings import Settings
from undercut.evidence.canonical import canonical_bytes, sha256_hex
from undercut.evidence.chain import DRAWN_WITH, Statement
from undercut.evidence.disk import bad_path, check_writable
from undercut.evidence.folder import RECEIPT, RESULT, USUAL_FILES, check_names, replaceable, staging
from undercut.evidence.keys import read_private_key
from undercut.evidence.log import check_log, log_path, waiting_for_writers, writing
from undercut.evidence.timestamps import check_address, request_timestamp
from undercut.report.choice import FILE_NAMES, FORMATS, ReportFormats, report_names
from undercut.report.drawing import NO_CHARTS, can_draw

POLL_S = 0.1
WINDING_DOWN_S = 0.5

Result = TypeVar("Result", bound=Record)
Value = TypeVar("Value")

Warn = Callable[[str], None]
Render = Callable[[str], Mapping[str, bytes]]
"""From the document's hash to its views, by file name."""

LOGGED_FIELDS = ("method", "input_hash", "study", "design_hash")
"""A log is shown to outsiders, so it names no seller and no outcome."""


class _Event(Protocol):
    def is_set(self) -> bool: ...


Cancel = _Event | Callable[[], bool]
"""An event, or a function that answers whether to stop."""


def ignore_warning(warning: str) -> None:
    """The warning callback of a caller who wants none. A result holds its own warnings."""


def given(keywords: Mapping[str, Any], *left_out: str) -> dict[str, Any]:
    """The options among a public function's `locals()`. None means that a keyword was not given."""
    hooks = ("progress", "warn", "cancel", *left_out)
    return {name: value for name, value in keywords.items() if value is not None and name not in hooks}


class LocalDelivery(Settings):
    """The options that say where and how a job runs. None of them changes its result."""

    out: Path | None = None
    report: ReportFormats = frozenset({"html", "pdf"})
    log: Path | None = None
    sign: Path | None = None
    timestamp: str | None = None
    workers: int | None = None

    def checkpoints(self, fingerprint: str) -> Checkpoints | None:
        return None if self.out is None else Checkpoints(self.out, fingerprint)


class Delivery(LocalDelivery):
    """For a job that can also run on a cluster."""

    scheduler: str | None = None


@dataclass(frozen=True)
class Output:
    """What a job will write, known before any work."""

    kind: str
    delivery: LocalDelivery
    tables: Collection[str] = ()
    """The files besides result.json and the reports."""
    inputs: Collection[Path] = ()
    """Files that must not be written over."""
    details: Mapping[str, str] = field(default_factory=dict)
    """More for its entry in the evidence log."""
    before_recording: Callable[[], None] = lambda: None

    def check(self) -> None:
        """Raise now what recording would raise after the long work. Writes nothing and contacts no one."""
        delivery, folder = self.delivery, self.delivery.out
        if folder is None:
            if delivery.log or delivery.sign or delivery.timestamp:
                raise needs_folder("log, sign and timestamp")
            return
        log, views = log_path(delivery.log), [*self.tables, *report_names(delivery.report)]
        check_writable(folder, "out")
        check_names(folder, USUAL_FILES)
        taken = (folder, *folder.resolve().parents, *(folder / name for name in (*USUAL_FILES, *views)))
        if log.resolve() in {place.resolve() for place in taken}:
            raise bad_path(
                "{file}: is needed for the output in {folder}.", "would_overwrite", log, "log", folder=folder
            )
        logged = check_log(log)
        if delivery.sign is not None:
            read_private_key(delivery.sign)
        if delivery.timestamp is not None:
            check_address(delivery.timestamp)
        with waiting_for_writers(log):
            replaceable(folder, self.kind, views, logged, self.inputs)


def needs_folder(keywords: str) -> InputError:
    """Only Python can leave the folder out, so this names keywords."""
    return InputError(
        "{keywords} apply to a written result. Give out=FOLDER too.", code="needs_folder", keywords=keywords
    )


class _Serialised(NamedTuple):
    """A result as the bytes of its result.json."""

    data: bytes
    digest: str
    details: Mapping[str, str]


@fewer_garbage_collections()
def run_job(
    output: Output,
    compute: Callable[[Runner], tuple[Result, Render | None]],
    progress: Progress = silent,
    cancel: Cancel | None = None,
    warn: Warn = ignore_warning,
) -> tuple[Result, str | None]:
    """The result and, if it was written, its hash.

    `compute` gives the result and the way to draw it, or None if there is nothing new to write.
    """
    output.check()
    delivery, monitor = output.delivery, _Monitor(progress, cancel)
    if delivery.out and FORMATS & delivery.report and not can_draw():
        warn(NO_CHARTS)
    scheduler = delivery.scheduler if isinstance(delivery, Delivery) else None
    with open_runner(delivery.workers, scheduler, monitor.report) as runner:
        result, render = monitor.run(partial(compute, runner))
    if delivery.out is None or render is None:
        return result, None

    def draw() -> tuple[_Serialised, Mapping[str, bytes]]:
        with runner.stage("Storing the result"):
            document = _serialise(result)
        with runner.stage("Writing reports"):
            return document, render(document.digest)

    document, views = monitor.run(draw)
    # Recording is all or nothing, so from here on the job is not cancelled.
    with Runner(progress=progress).stage("Recording"):
        output.before_recording()
        _record(document, views, delivery.out, output)
    return result, document.digest


class _Monitor:
    """Passes progress on, and stops the work at its next report once it is cancelled."""

    def __init__(self, progress: Progress, cancel: Cancel | None) -> None:
        self._progress = progress
        self._asked = cancel if cancel is None or callable(cancel) else cancel.is_set
        # Stays set when the caller clears its own event to run the job again.
        self._stopped = Event()

    def report(self, stage: str, done: int, total: int) -> None:
        self._check()
        self._progress(stage, done, total)
        self._check()

    def run(self, work: Callable[[], Value]) -> Value:
        """A library call cannot be interrupted, so work that may be cancelled is waited for in a thread."""
        if self._asked is None:
            return work()
        thread = ThreadPoolExecutor(1, thread_name_prefix="undercut-job")
        future = thread.submit(work)
        thread.shutdown(wait=False)
        try:
            while not wait([future], POLL_S).done:
                self._check()
        except BaseException:
            self._stopped.set()
            wait([future], WINDING_DOWN_S)
            raise
        return future.result()

    def _check(self) -> None:
        if self._stopped.is_set() or (self._asked and self._asked()):
            self._stopped.set()
            raise Cancelled


def _serialise(result: Record) -> _Serialised:
    fields = result.stored()
    try:
        data = canonical_bytes(fields)
    except ValueError as error:
        raise InputError(
            "The result cannot be stored exactly: {cause}. Change the setting that has this value.",
            code="not_storable",
            cause=str(error),
        ) from None
    details = {name: fields[name] for name in LOGGED_FIELDS if isinstance(fields.get(name), str)}
    return _Serialised(data, sha256_hex(data), details)


def _record(document: _Serialised, views: Mapping[str, bytes], folder: Path, output: Output) -> None:
    """Write result.json, its views and its receipt, and add its entry to the log: all of that, or nothing."""
    delivery, kind, digest = output.delivery, output.kind, document.digest
    key = None if delivery.sign is None else read_private_key(delivery.sign)
    statement = Statement(
        kind=kind,
        document=digest,
        views={name: sha256_hex(data) for name, data in views.items()},
        details={**document.details, **output.details, **_drawing_details(views)},
        timestamp=None if delivery.timestamp is None else request_timestamp(delivery.timestamp, digest),
    )
    with writing(log_path(delivery.log)) as writer:
        # The folder may have changed during the work, so it is checked again under the lock.
        stale = replaceable(folder, kind, views, writer.entries, output.inputs)
        with staging(folder) as staged:
            staged.add({**views, RESULT: document.data})
            with writer.appending(statement, key) as entry:
                staged.add({RECEIPT: entry.line + b"\n"})
                staged.commit(stale)
    with suppress(OSError):  # the document stands, whether or not its checkpoints can be removed
        Checkpoints(folder, digest).clear()


def _drawing_details(views: Collection[str]) -> dict[str, str]:
    if not set(views) & set(FILE_NAMES.values()):
        return {}
    from undercut.report.render import drawing_fingerprint

    return {DRAWN_WITH: drawing_fingerprint()}
