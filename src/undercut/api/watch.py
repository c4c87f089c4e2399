"""Keeping watch from Python."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
from pydantic import Field

from undercut.api import watch_folder
from undercut.api.audit import AuditRequest, merge_config, parse_request
from undercut.api.job import Cancel, Output, Render, Warn, given, run_job, unheard
from undercut.api.read import read_inputs
from undercut.audit.build import within_dates
from undercut.audit.options import AuditOptions
from undercut.audit.rivals import find_client
from undercut.audit.watch.constants import LONGEST_TERM_WEEKS, TERM_WEEKS
from undercut.audit.watch.state import State, StateHeader, dump_state
from undercut.audit.watch.update import Call, take_look
from undercut.core.errors import InputError
from undercut.core.results.watch import WatchResult
from undercut.core.runner import Progress, Runner, silent
from undercut.core.settings import Settings
from undercut.evidence.canonical import canonical_bytes, sha256_hex
from undercut.evidence.log import PathLike, find_entries, log_path
from undercut.evidence.verification import FOLLOWS, KIND, STATE, look_details, taking_turns
from undercut.panel.model import ALL, Panel, frame_digest, panel_digest
from undercut.panel.options import PieceOptions

SPELLING = frozenset(
    {"time", "date_order", "decimal", "encoding", "sheet", "repeated_hour", "time_from_filename"}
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


class WatchTerm(Settings):
    term: int = Field(TERM_WEEKS, ge=2, le=LONGEST_TERM_WEEKS)
    """In weeks."""


Announce = Callable[[WatchResult, bool], None]
"""Is given the result, and whether its last look is news."""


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
        timestamp: The URL of an RFC 3161 authority, to date each look.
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
    return keep_watch(data, options, progress or silent, warn or unheard, cancel=cancel)


def keep_watch(
    data: Any,
    options: Mapping[str, Any],
    progress: Progress = silent,
    warn: Warn = unheard,
    announce: Announce | None = None,
    cancel: Cancel | None = None,
) -> WatchResult:
    if unused := [name for name in ONLY_IN_AUDITS if name in options]:
        warn(f"Only an audit uses these options, so the watch ignores them: {', '.join(unused)}.")
    used = {name: value for name, value in options.items() if name not in unused}
    term = WatchTerm.parse({"term": used.pop("term")}).term if "term" in used else None
    request = parse_request(used)
    if request.audit.method != "undercut-2":
        raise InputError(f"A watch stands on undercut-2, not {request.audit.method}. Leave --method out.")
    delivery = request.delivery
    if delivery.out is not None:
        with taking_turns(delivery.out):
            latest, changed = _in_folder(delivery.out, data, request, term, progress, warn, cancel)
            if announce:
                announce(latest, changed)
            (delivery.out / watch_folder.UNANNOUNCED).unlink(missing_ok=True)
            return latest
    fixed = _fix(request, term)

    def compute(runner: Runner) -> tuple[WatchResult, None]:
        result = look(new_state(fixed), None, data, request, fixed, runner.progress, warn)
        assert result is not None
        return result, None

    return run_job(Output(KIND, delivery), compute, progress, cancel)[0]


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

    delivery = watch_folder.recall_delivery(folder, request.delivery)
    log = log_path(delivery.log)
    watch_folder.recover(folder, log)
    kept = watch_folder.open_watch(folder, log)
    fixed = kept.result.options if kept else _fix(request, term)
    state, earlier = (kept.state, kept.result) if kept else (new_state(fixed), None)
    if kept:
        _check_fixed(fixed, request, term)
        if later := find_entries(KIND, log, **{FOLLOWS: kept.entry.hash}):
            warn(
                f"{folder} is an old copy of this watch: entry {later[0].body.number} of the log records a "
                "later look. It verifies only if it is given the same files again, in the same order."
            )
    announced = watch_folder.count_announced(folder, len(earlier.alarms)) if earlier else 0

    def compute(runner: Runner) -> tuple[WatchResult, Render | None]:
        result = look(state, earlier, data, request, fixed, runner.progress, warn)
        if result is None:
            assert earlier is not None
            return earlier, None

        def render(document_hash: str) -> Mapping[str, bytes]:
            return render_watch(result, document_hash, delivery.report) | {STATE: dump_state(state)}

        return result, render

    def prepare() -> None:
        watch_folder.remember_delivery(folder, delivery)
        watch_folder.expect_to_announce(folder, announced)

    details = look_details(kept.entry if kept else None)
    output = Output(KIND, delivery, [PAIRS, STATE], request.paths(data), details, prepare)
    latest = run_job(output, compute, progress, cancel)[0]
    changed = (folder / watch_folder.UNANNOUNCED).exists()
    return latest.model_copy(update={"new_alarms": latest.alarms[announced:]}), changed


def _fix(request: AuditRequest, term: int | None) -> dict[str, Any]:
    return {
        "term": term or TERM_WEEKS,
        "audit": request.audit.model_dump(mode="json", include=_FIXED, exclude_defaults=True),
        "reading": request.reading.model_dump(mode="json", exclude=set(SPELLING), exclude_defaults=True),
    }


def _check_fixed(fixed: Mapping[str, Any], request: AuditRequest, term: int | None) -> None:
    """Options that were chosen with the prices in view would void the promise about false alarms."""
    first, now = (
        {"term": one["term"], **one["audit"], **one["reading"]}
        for one in (fixed, _fix(request, term or fixed["term"]))
    )
    for name in (name for name in now if now[name] != first.get(name)):
        was = f"as {first[name]}" if name in first else "without it"
        raise InputError(
            f"--{name.replace('_', '-')}: the watch's first call fixed its options, {was}. Leave it out, or "
            "start another watch in a new folder."
        )


def new_state(fixed: Mapping[str, Any]) -> State:
    options = AuditOptions.parse(fixed["audit"])
    return State(StateHeader(term=WatchTerm.parse({"term": fixed["term"]}).term, radius=options.radius))


def look(
    state: State,
    earlier: WatchResult | None,
    data: Any,
    request: AuditRequest,
    fixed: Mapping[str, Any],
    progress: Progress = silent,
    warn: Warn = unheard,
) -> WatchResult | None:
    """Read a call's files as the watch reads all its files, and add them to `state`."""
    spelling = dict(earlier.looks[-1].reading) if earlier else {}
    spelling |= request.reading.model_dump(mode="json", include=set(SPELLING), exclude_defaults=True)
    # Whether a price looks like an error depends on the rows beside it, and so on how the files were cut.
    reading = PieceOptions.parse({**fixed["reading"], **spelling, "keep_outliers": True})
    options = AuditOptions.parse({**fixed["audit"], "end": request.audit.end})
    files_before = dict(state.files)
    progress("Reading", 0, 1)
    with TemporaryDirectory() as scratch:
        side = _with_kept_files(state, request.side, Path(scratch))
        if "costs" not in side and len(state.costs):
            reading = reading.model_copy(update={"cost": None})
        panel, tables = read_inputs(data, reading, side)
    progress("Reading", 1, 1)
    warnings = tuple(warning for table in (panel, *tables.values()) for warning in table.warnings)
    heard = {warning for one in (earlier.looks if earlier else ()) for warning in one.reading_warnings}
    for warning in (warning for warning in warnings if warning not in heard):
        warn(warning)
    panel = within_dates(panel, options)
    _check_fit(state, panel, options)
    files: dict[str, Any] = {role: table.source.name for role, table in tables.items() if table.source}
    names = [source.name for source in panel.sources]
    if _is_path(side.get("sellers")):
        files["sellers"] = names.pop()
    digests = [panel_digest(panel), {role: frame_digest(table.frame) for role, table in tables.items()}]
    call = Call(
        panel=panel,
        costs=tables["costs"].frame if "costs" in tables else None,
        input_hash=sha256_hex(canonical_bytes(digests)),
        sources=(*panel.sources, *(table.source for table in tables.values() if table.source)),
        files=files | {"prices": names} if request.can_be_replayed(data) else None,
        reading=spelling,
        end=options.end,
        warnings=warnings,
        brings_side_files=sorted(state.files.values()) != sorted(files_before.values()),
    )
    return take_look(state, earlier, call, fixed, progress)


def look_again(
    state: State, earlier: WatchResult | None, stored: WatchResult, number: int, files: Mapping[str, Path]
) -> WatchResult | None:
    """Repeat a stored look, with its sources found at `files`."""
    made = stored.looks[number]
    roles = dict(made.files or {})
    prices = [files[name] for name in roles.pop("prices")]
    request = parse_request({**made.reading, "end": made.end}, "result.json")
    side = {role: files[name] for role, name in roles.items()}
    return look(state, earlier, prices, replace(request, side=side), stored.options)


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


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
        if _is_path(source) and (path := Path(source).expanduser()).is_file():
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
            "--radius needs the sellers' places. Give --sellers a file with latitude and longitude columns."
        )
    if options.client is not None and header.client is None:
        sellers, owners = (frame[name].unique().cast(pl.String) for name in ("seller", "owner"))
        header.client = str(find_client(options.client, sellers, owners))
    for at, column in enumerate(("market", "product") if header.series else ()):
        had, has = header.series[0][at] != ALL, frame[column][0] != ALL
        if had != has and all((names[at] != ALL) == had for names in header.series):
            raise InputError(
                f"These prices {'name' if has else 'lack'} a {column}, and the watch's earlier ones "
                f"{'did not' if has else 'had one'}, so no series would go on. "
                "Give files with the same columns."
            )
