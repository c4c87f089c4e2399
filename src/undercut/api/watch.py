"""Keeping watch from Python, and the watch's folder between calls."""

import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
from filelock import FileLock, Timeout
from pydantic import Field

from undercut.api.audit import AuditRequest, merge_config, parse_request
from undercut.api.job import Cancel, Delivery, Output, Render, Warn, given, ignore_warning, run_job
from undercut.api.read import assign_roles, locate_files, read_inputs
from undercut.audit.build import within_dates
from undercut.audit.methods import DEFAULT_METHOD
from undercut.audit.options import AuditOptions
from undercut.audit.rivals import find_client
from undercut.audit.watch.constants import LONGEST_TERM_WEEKS, TERM_WEEKS
from undercut.audit.watch.state import State, StateHeader, dump_state, load_state
from undercut.audit.watch.update import Batch, apply_update
from undercut.core.errors import InputError, VerificationError
from undercut.core.messages import Message, Option, Remedy
from undercut.core.results.watch import WatchResult, WatchUpdate
from undercut.core.runner import Progress, Runner, silent
from undercut.core.settings import Settings
from undercut.evidence.canonical import canonical_bytes, sha256_hex
from undercut.evidence.chain import FOLLOWS, WATCH, Entry, update_details
from undercut.evidence.disk import check_writable, write_new
from undercut.evidence.folder import (
    RECEIPT,
    RESULT,
    finish_commit,
    is_half_committed,
    open_result,
    read_receipt,
)
from undercut.evidence.log import PathLike, check_log, find_entries, log_path, writing
from undercut.panel.model import ALL, Panel, frame_digest, panel_digest
from undercut.panel.options import WatchReadOptions

FORMAT_OPTIONS = frozenset(
    {"time", "date_order", "decimal", "encoding", "sheet", "repeated_hour", "time_from_filename", "table"}
)
"""Reading options that only say how a file is written. A later call may change them, from then on."""
KEPT_FILES = ("sellers", "products")
ONLY_IN_AUDITS = (
    "reference",
    "peers",
    "decisions",
    "features",
    "deflator",
    "taxes",
    "vendors",
    "automated_threshold_s",
    "terms",
    "scheduler",
)
_FIXED = {"client", "start", "radius"}

STATE = "state.zip"
LOCK = ".watch.lock"
LOCK_TIMEOUT_S = 1800
DELIVERY = ".delivery.json"
"""Where and how the last update was recorded. Paths have no place in a result, so they are kept here."""
UNANNOUNCED = ".unannounced"
"""While it exists, the alarms from the position that it holds may not have been shown to anyone."""
_PATHS = ("log", "sign")


class WatchTerm(Settings):
    term: int = Field(TERM_WEEKS, ge=2, le=LONGEST_TERM_WEEKS)
    """In weeks."""


Announce = Callable[[WatchResult, bool], None]
"""Is given the result, and whether its last update is news."""


def watch_prices(
    data: Any,
    *,
    config: PathLike | None = None,
    term: int | None = None,
    client: str | int | None = None,
    start: str | date | int | None = None,
    end: str | date | int | None = None,
    radius: float | None = None,
    sellers: Any = None,
    products: Any = None,
    costs: Any = None,
    out: PathLike | None = None,
    report: str | Collection[str] | None = None,
    log: PathLike | None = None,
    sign: PathLike | None = None,
    timestamp: str | None = None,
    progress: Progress | None = None,
    warn: Warn | None = None,
    cancel: Cancel | None = None,
    **reading: Any,
) -> WatchResult:
    """Add prices to a watch, or start one, and return how it stands. `new_alarms` holds this call's.

    The first call fixes the options, so later ones need only `out` and the new prices.

    Args:
        data: As for `audit_prices`. The prices may overlap earlier ones.
        config: An audit's TOML file. A keyword overrides it.
        term: How long to watch, in weeks. Default: 104.
        client: Watch only this seller or firm and its rivals.
        start: The first day to watch.
        end: The last day to take in this call.
        radius: Rivals are sellers within this many kilometres.
        sellers: A path or a frame of owners, markets and coordinates. It is kept.
        products: A path or a frame of rivals' names for one item. It is kept.
        costs: A path or a frame of new costs, which may overlap old ones.
        out: The watch's folder. Without it, the prices are watched from their start and nothing is written.
        report: "html", "pdf", "html,pdf" (the default) or "none".
        log: The evidence log. Default: undercut-evidence.jsonl in the working folder.
        sign: A private key from `undercut keygen`.
        timestamp: The URL of an RFC 3161 authority, to date each update.
        progress: Is called with a stage's name, the tasks done and the tasks in all.
        warn: Is called with each warning, as it arises. The result's `looks` hold them too.
        cancel: A `threading.Event`, or a function. Once it is set or true, the job stops.
        reading: Any keyword of `read_prices`, such as `seller="Address"`.

    Raises:
        InputError: On bad input, with the cause and the remedy.
        Cancelled: Within two seconds of `cancel`. The watch then stands as it did before the call.
    """
    typed = given(locals() | reading, "data", "config", "reading")
    options = merge_config(config, typed, skip={"fail_on"})
    return keep_watch(data, options, progress or silent, warn or ignore_warning, cancel=cancel)


def keep_watch(
    data: Any,
    options: Mapping[str, Any],
    progress: Progress,
    warn: Warn,
    announce: Announce | None = None,
    cancel: Cancel | None = None,
) -> WatchResult:
    if unused := [name for name in ONLY_IN_AUDITS if name in options]:
        warn(
            Message(
                "Only an audit uses these options, so the watch ignores them: {names}.",
                code="ignored_options",
                names=", ".join(unused),
            )
        )
    used = {name: value for name, value in options.items() if name not in unused}
    term = WatchTerm.parse({"term": used.pop("term")}).term if "term" in used else None
    request = parse_request(used, delivered=Delivery)
    if request.audit.method != DEFAULT_METHOD:
        raise InputError(
            "A watch uses {default}, not {method}. Leave {option} out.",
            code="wrong_method",
            default=DEFAULT_METHOD,
            method=request.audit.method,
            option=Option("method"),
        )
    delivery = request.delivery
    if delivery.out is not None:
        with _locked(delivery.out):
            latest, changed = _in_folder(delivery.out, data, request, term, progress, warn, cancel)
            if announce:
                announce(latest, changed)
            (delivery.out / UNANNOUNCED).unlink(missing_ok=True)
            return latest
    fixed = _fixed_options(request, term)

    def compute(runner: Runner) -> tuple[WatchResult, None]:
        result = _update(new_state(fixed), None, data, request, fixed, runner.progress, warn)
        assert result is not None
        return result, None

    return run_job(Output(WATCH, delivery), compute, progress, cancel)[0]


def _in_folder(
    folder: Path,
    data: Any,
    request: AuditRequest,
    term: int | None,
    progress: Progress,
    warn: Warn,
    cancel: Cancel | None,
) -> tuple[WatchResult, bool]:
    from undercut.report.watch import PAIRS, render_watch

    delivery = _recall_delivery(folder, request.delivery)
    log = log_path(delivery.log)
    _recover(folder, log)
    kept = _open_watch(folder, log)
    fixed = kept.result.options if kept else _fixed_options(request, term)
    state, earlier = (kept.state, kept.result) if kept else (new_state(fixed), None)
    if kept:
        _check_fixed(fixed, request, term)
        if later := find_entries(WATCH, log, **{FOLLOWS: kept.entry.hash}):
            warn(
                Message(
                    "{folder} is an old copy of this watch: entry {number} of the log records a "
                    "later update. It verifies only if it is given the same files again, in the same order.",
                    code="old_copy",
                    folder=folder,
                    number=later[0].body.number,
                )
            )
    announced = _count_announced(folder, len(earlier.alarms)) if earlier else 0

    def compute(runner: Runner) -> tuple[WatchResult, Render | None]:
        result = _update(state, earlier, data, request, fixed, runner.progress, warn)
        if result is None:
            assert earlier is not None
            return earlier, None

        def render(document_hash: str) -> Mapping[str, bytes]:
            return render_watch(result, document_hash, delivery.report) | {STATE: dump_state(state)}

        return result, render

    def prepare() -> None:
        _remember_delivery(folder, delivery)
        _replace_text(folder / UNANNOUNCED, str(announced))

    details = update_details(kept.entry if kept else None)
    output = Output(WATCH, delivery, [PAIRS, STATE], request.paths(data), details, prepare)
    latest = run_job(output, compute, progress, cancel)[0]
    changed = (folder / UNANNOUNCED).exists()
    return latest.model_copy(update={"new_alarms": latest.alarms[announced:]}), changed


def _fixed_options(request: AuditRequest, term: int | None) -> dict[str, Any]:
    return {
        "term": term or TERM_WEEKS,
        "audit": request.audit.model_dump(mode="json", include=_FIXED, exclude_defaults=True),
        "reading": request.reading.model_dump(
            mode="json", exclude=set(FORMAT_OPTIONS), exclude_defaults=True
        ),
    }


def _check_fixed(fixed: Mapping[str, Any], request: AuditRequest, term: int | None) -> None:
    """Options that were chosen with the prices in view would void the promise about false alarms."""
    first, now = (
        {"term": one["term"], **one["audit"], **one["reading"]}
        for one in (fixed, _fixed_options(request, term or fixed["term"]))
    )
    for name in (name for name in now if now[name] != first.get(name)):
        was = f"as {first[name]}" if name in first else "without it"
        raise InputError(
            "{option}: the watch's first call fixed its options, {was}. Leave it out, or start another "
            "watch in a new folder.",
            code="fixed_option",
            option=Option(name),
            was=was,
        )


def new_state(fixed: Mapping[str, Any]) -> State:
    options = AuditOptions.parse(fixed["audit"])
    return State(StateHeader(term=WatchTerm.parse({"term": fixed["term"]}).term, radius=options.radius))


def _update(
    state: State,
    earlier: WatchResult | None,
    data: Any,
    request: AuditRequest,
    fixed: Mapping[str, Any],
    progress: Progress = silent,
    warn: Warn = ignore_warning,
) -> WatchResult | None:
    """Read a call's files with the watch's options, and add them to `state`. None if they hold no news."""
    file_format = dict(earlier.looks[-1].reading) if earlier else {}
    tables_before = file_format.get("table", {})
    file_format |= request.reading.model_dump(mode="json", include=set(FORMAT_OPTIONS), exclude_defaults=True)
    file_format["table"] = tables_before | file_format.get("table", {})
    # Whether a price looks like an error depends on the rows beside it, and so on how the files were cut.
    reading = WatchReadOptions.parse({**fixed["reading"], **file_format, "keep_outliers": True})
    data, reading, brought = assign_roles(data, reading, request.side)
    file_format = reading.model_dump(mode="json", include=set(FORMAT_OPTIONS), exclude_defaults=True)
    options = AuditOptions.parse({**fixed["audit"], "end": request.audit.end})
    files_before = dict(state.files)
    progress("Reading", 0, 1)
    with TemporaryDirectory() as scratch:
        side = _with_kept_files(state, brought, Path(scratch))
        if "costs" not in side and len(state.costs):
            reading = reading.model_copy(update={"cost": None})
        inputs = read_inputs(data, reading, side)
    progress("Reading", 1, 1)
    shown = {warning for one in (earlier.looks if earlier else ()) for warning in one.reading_warnings}
    for warning in (warning for warning in inputs.warnings if warning not in shown):
        warn(warning)
    panel, tables = within_dates(inputs.panel, options), inputs.tables
    _check_fit(state, panel, options)
    digests = [panel_digest(panel), {role: frame_digest(table.frame) for role, table in tables.items()}]
    batch = Batch(
        panel=panel,
        costs=tables["costs"].frame if "costs" in tables else None,
        input_hash=sha256_hex(canonical_bytes(digests)),
        sources=inputs.sources,
        files=inputs.file_names("sellers" in side) if request.can_be_replayed(data) else None,
        reading=file_format,
        end=options.end,
        warnings=inputs.warnings,
        brings_side_files=sorted(state.files.values()) != sorted(files_before.values()),
    )
    return apply_update(state, earlier, batch, fixed, progress)


def repeat_update(
    state: State,
    earlier: WatchResult | None,
    made: WatchUpdate,
    fixed: Mapping[str, Any],
    files: Mapping[str, Path],
) -> WatchResult | None:
    """Make a stored update again, with its sources found at `files`."""
    prices, side = locate_files(made.files or {}, files)
    request = parse_request({**made.reading, "end": made.end}, "result.json")
    return _update(state, earlier, prices, replace(request, side=side), fixed)


def _with_kept_files(state: State, brought: Mapping[str, Any], scratch: Path) -> dict[str, Any]:
    """The lists of sellers and of products are kept, and hold until a call brings others."""
    side = dict(brought)
    for name, data in list(state.files.items()):
        role = name.partition("/")[0]
        if role in brought:
            del state.files[name]
        elif role in KEPT_FILES:
            (scratch / role).mkdir()
            side[role] = scratch / role / Path(name).name
            side[role].write_bytes(data)
    for role in brought.keys() & KEPT_FILES:
        source = brought[role]
        if isinstance(source, str | os.PathLike) and (path := Path(source).expanduser()).is_file():
            state.files[f"{role}/{path.name}"] = path.read_bytes()
        elif isinstance(source, pl.DataFrame | pl.LazyFrame):
            state.files[f"{role}/{role}.csv"] = source.lazy().collect().write_csv().encode()
        elif hasattr(source, "to_csv"):
            state.files[f"{role}/{role}.csv"] = source.to_csv(index=False).encode()
    state.files = dict(sorted(state.files.items()))
    return side


def _check_fit(state: State, panel: Panel, options: AuditOptions) -> None:
    header, frame = state.header, panel.frame
    if options.radius is not None and panel.locations is None and not header.places:
        raise InputError(
            "{radius} needs the sellers' places. {sellers:Give} a file with latitude and longitude columns.",
            code="radius_without_places",
            radius=Option("radius"),
            sellers=Option("sellers"),
        )
    if options.client is not None and header.client is None:
        sellers, owners = (frame[name].unique().cast(pl.String) for name in ("seller", "owner"))
        header.client = str(find_client(options.client, sellers, owners))
    for at, column in enumerate(("market", "product") if header.series else ()):
        had, has = header.series[0][at] != ALL, frame[column][0] != ALL
        if had != has and all((names[at] != ALL) == had for names in header.series):
            raise InputError(
                "These prices {now} a {column}, and the watch's earlier ones {before}, so no series would "
                "go on. Give files with the same columns.",
                code="columns_changed",
                now="name" if has else "lack",
                column=column,
                before="did not" if has else "had one",
            )


@dataclass(frozen=True)
class _StoredWatch:
    result: WatchResult
    state: State
    entry: Entry


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system frees the lock of a process that is killed."""
    check_writable(folder, "out")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / LOCK).acquire(LOCK_TIMEOUT_S)
    except Timeout:
        raise InputError(
            "{folder}: another call has been updating this watch for {minutes} minutes. "
            "Let it finish, then give these files again.",
            code="locked",
            folder=folder,
            minutes=LOCK_TIMEOUT_S // 60,
        ) from None
    with held:
        yield


def _recall_delivery(folder: Path, given: Delivery) -> Delivery:
    """The log, key, reports and timestamp that a call does not name are those of the last call."""
    begun = (folder / RECEIPT).exists() or is_half_committed(folder)
    if not (begun and (folder / DELIVERY).is_file()):
        return given
    stored: dict[str, Any] = json.loads((folder / DELIVERY).read_bytes())
    stored |= {key: Path(os.path.normpath(folder.resolve() / stored[key])) for key in _PATHS if stored[key]}
    if not stored["log"].exists():  # the folder was moved without it
        del stored["log"]
    kept = {name: getattr(given, name) for name in given.model_fields_set}
    return given.model_copy(update=stored | {"report": frozenset(stored["report"])} | kept)


def _remember_delivery(folder: Path, delivery: Delivery) -> None:
    paths = {"log": log_path(delivery.log), "sign": delivery.sign}
    stored = {key: path and _relative_path(folder, path) for key, path in paths.items()}
    text = json.dumps(stored | {"report": sorted(delivery.report), "timestamp": delivery.timestamp})
    _replace_text(folder / DELIVERY, text)


def _count_announced(folder: Path, alarms: int) -> int:
    """Of the `alarms` on record. A call that was killed may have raised some and told no one."""
    return int((folder / UNANNOUNCED).read_text()) if (folder / UNANNOUNCED).is_file() else alarms


def _replace_text(path: Path, text: str) -> None:
    (draft := path.with_name(f"{path.name}.new")).unlink(missing_ok=True)
    write_new(draft, text.encode())
    draft.replace(path)


def _relative_path(folder: Path, path: Path) -> str:
    try:
        return os.path.relpath(path.resolve(), folder.resolve())
    except ValueError:  # on another drive
        return str(path.resolve())


def _recover(folder: Path, log: Path) -> None:
    """Put in place an update that was logged by a call that was then killed."""
    if is_half_committed(folder) and log.is_file():
        with writing(log) as writer:
            finish_commit(folder, [entry for entry in writer.entries if entry.body.kind == WATCH])


def _open_watch(folder: Path, log: Path) -> _StoredWatch | None:
    """None if no watch is kept in the folder."""
    try:
        entry = read_receipt(folder)
    except VerificationError as error:
        remedy = "Restore it, or copy the watch's last line of the log into it."
        raise InputError(error.message.followed_by(remedy)) from None
    if entry is None and (folder / STATE).exists():
        raise InputError(
            "{file}: is missing. Copy the watch's last line of the log into it.",
            code="no_receipt",
            file=folder / RECEIPT,
        )
    if entry is None or entry.body.kind != WATCH:
        return None
    if entry not in check_log(log):
        raise InputError(
            "{log}: does not hold this watch's last update, and a watch keeps to one log. {remedy}",
            code="not_in_log",
            log=log,
            remedy=Remedy("Name it with {option}.", code="name_the_log", option=Option("log")),
        )
    data = {}
    for name, digest in {RESULT: entry.body.document, STATE: entry.body.views.get(STATE)}.items():
        data[name] = (folder / name).read_bytes() if (folder / name).is_file() else b""
        if sha256_hex(data[name]) != digest:
            raise InputError(
                "{file}: is missing or was changed, so the watch cannot go on from it. Restore it, or give "
                "all the files to a new watch in another folder.",
                code="watch_changed",
                file=folder / name,
            )
    return _StoredWatch(open_result(folder, WatchResult), load_state(data[STATE], str(folder / STATE)), entry)
