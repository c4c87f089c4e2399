"""Keeping watch from Python."""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
from pydantic import Field

from undercut.api import watch_folder
from undercut.api.audit import AuditRequest, merge_config, parse_request
from undercut.api.job import (
    Cancel,
    Delivery,
    Output,
    Render,
    Warn,
    given,
    ignore_warning,
    needs_folder,
    run_job,
)
from undercut.api.read import Inputs, assign_roles, locate_files, read_inputs
from undercut.audit.build import within_dates
from undercut.audit.methods import DEFAULT_METHOD
from undercut.audit.options import DESCRIPTIVE, AuditOptions
from undercut.audit.rivals import find_client
from undercut.audit.watch.constants import LONGEST_TERM_WEEKS, TERM_WEEKS
from undercut.audit.watch.intake import History, catalogue, describe, take_costs, take_prices
from undercut.audit.watch.standing import conclude
from undercut.audit.watch.state import State, dump_state
from undercut.audit.watch.weeks import Scorer, first_difference, next_calendar
from undercut.core.errors import InputError
from undercut.core.messages import Message, Option
from undercut.core.results.watch import Intake, WatchResult, WatchUpdate
from undercut.core.runner import Progress, Runner, open_runner, silent
from undercut.core.settings import Settings
from undercut.core.text import count
from undercut.evidence.canonical import canonical_bytes, sha256_hex
from undercut.evidence.chain import FOLLOWS, STATE, WATCH, Entry, update_details
from undercut.evidence.log import PathLike, find_entries, log_path
from undercut.panel.formats.inputs import input_name, with_folders_listed
from undercut.panel.model import Panel, SideTable, frame_digest, panel_digest
from undercut.panel.options import ReadOptions, WatchReadOptions
from undercut.panel.side_tables.costs import options_for_prices, read_costs
from undercut.panel.side_tables.products import join_products, read_products

FORMAT_OPTIONS = frozenset(
    {"time", "seller", "price", "product", "table", "seller_name", "time_from_filename"}
    | {"date_order", "decimal", "encoding", "sheet", "repeated_hour"}
)
"""Reading options that only say how a file is written. A later call may change them, from then on."""
RENAMABLE = frozenset({"market", "owner", "label", "cost"})
"""The first call decides whether these columns are used. A later file may rename one that it named."""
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
    *sorted(DESCRIPTIVE),
)
_MISSING_COLUMN = ("no_column", "unknown_columns")
_FIXED = {"client", "start", "radius"}

STALE = timedelta(weeks=4)
"""A watch that is given nothing new for this long is starved."""


class WatchCall(Settings):
    term: int | None = Field(None, ge=2, le=LONGEST_TERM_WEEKS)
    """In weeks."""
    dry_run: bool = False
    undo: bool = False
    renew: bool = False


Announce = Callable[[WatchResult, bool], None]
"""Is given the result, and whether its last update is news."""


def watch_prices(
    data: Any = None,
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
    dry_run: bool = False,
    undo: bool = False,
    renew: bool = False,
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
        data: As for `audit_prices`. The prices may overlap earlier ones, or come late.
        config: An audit's TOML file. A keyword overrides it.
        term: How long to watch, in weeks. Default: 104.
        client: Watch only this seller or firm and its rivals.
        start: The first day to watch.
        end: The last day to take in this call.
        radius: Rivals are sellers within this many kilometres.
        sellers: A path or a frame of owners, markets and coordinates. It is kept.
        products: A path or a frame of rivals' names for one item. It is kept.
        costs: A path or a frame of new costs, which may overlap old ones.
        dry_run: Only say, in the result's `preview`, what the call would bring. Nothing is scored or written.
        undo: Take back the last update, as a new entry in the log.
        renew: Add another term of the same length.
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
    call = WatchCall.parse({name: used.pop(name) for name in WatchCall.model_fields if name in used})
    request = parse_request(used, delivered=Delivery)
    if request.audit.method != DEFAULT_METHOD:
        raise InputError(
            "A watch uses {default}, not {method}. Leave {option} out.",
            code="wrong_method",
            default=DEFAULT_METHOD,
            method=request.audit.method,
            option=Option("method"),
        )
    data, folder = with_folders_listed(data), request.delivery.out
    if folder is None:
        if call.undo or call.renew:
            raise needs_folder("undo and renew")
        watch = Watch(State(), None, _fixed_options(request, call.term))

        def compute(runner: Runner) -> tuple[WatchResult, None]:
            return watch.update(data, request, call, runner, warn), None

        return run_job(Output(WATCH, request.delivery), compute, progress, cancel)[0]
    with nullcontext() if call.dry_run and not folder.exists() else watch_folder.locked(folder):
        latest, changed = _in_folder(folder, data, request, call, progress, warn, cancel)
        if announce:
            announce(latest, changed)
        if not call.dry_run:
            watch_folder.finish_update(folder)
        return latest


def _in_folder(
    folder: Path,
    data: Any,
    request: AuditRequest,
    call: WatchCall,
    progress: Progress,
    warn: Warn,
    cancel: Cancel | None,
) -> tuple[WatchResult, bool]:
    from undercut.report.watch import PAIRS, render_watch

    delivery = watch_folder.recall_delivery(folder, request.delivery)
    log = log_path(delivery.log)
    watch_folder.recover(folder, log)
    kept = watch_folder.open_watch(folder, log)
    today = datetime.now(UTC).date()
    watch = Watch(State(), None, _fixed_options(request, call.term), today)
    if kept:
        watch = Watch(kept.state, kept.result, kept.result.options, today)
        _check_fixed(watch.fixed, request, call.term)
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
    announced = watch_folder.count_announced(folder, len(kept.result.looks)) if kept else 0
    details, stored = update_details(kept.entry if kept else None), []

    def compute(runner: Runner) -> tuple[WatchResult, Render | None]:
        result = watch.update(data, request, call, runner, warn)
        if result is watch.earlier or call.dry_run:
            return result, None
        stored.append(dump_state(watch.state))
        details[STATE] = sha256_hex(stored[0])
        return result, lambda document_hash: render_watch(result, document_hash, delivery.report)

    def prepare() -> None:
        watch_folder.remember_delivery(folder, delivery)
        watch_folder.stage_update(folder, stored[0], announced)

    output = Output(WATCH, delivery, [PAIRS], request.paths(data), details, prepare)
    latest = run_job(output, compute, progress, cancel, warn)[0]
    news = latest.looks[announced:]
    raised, named = ({names for one in news for names in getattr(one, kind)} for kind in ("raised", "leads"))
    changes: dict[str, Any] = {
        "new_alarms": tuple(one for one in latest.alarms if (one.leader, one.follower) in raised),
        "new_leads": tuple(one for one in latest.leads if (one.leader, one.follower) in named),
    }
    latest = latest.model_copy(update=changes)
    return starved_if_stale(latest, kept.entry) if kept and not news else latest, bool(news)


def starved_if_stale(result: WatchResult, entry: Entry) -> WatchResult:
    """How a stored watch stands today. An export that has stopped may go on giving the same file."""
    if result.condition == "expired" or datetime.now(UTC) - datetime.fromisoformat(entry.body.time) <= STALE:
        return result
    *earlier, last = result.looks
    warnings = (*last.warnings, f"Nothing new has been given since {entry.body.time[:10]}.")
    return result.model_copy(
        update={
            "condition": "starved",
            "outcome": "findings" if result.alarms else "inconclusive",
            "looks": (*earlier, last.model_copy(update={"warnings": warnings})),
        }
    )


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
    for name in (name for name in now if now[name] != first.get(name) and name not in RENAMABLE & set(first)):
        was = f"as {first[name]}" if name in first else "without it"
        raise InputError(
            "{option}: the watch's first call fixed its options, {was}. Leave it out, or start another "
            "watch in a new folder." + " For a further term, {renew:add}." * (name == "term"),
            renew=Option("renew"),
            code="fixed_option",
            option=Option(name),
            was=was,
        )


@dataclass(frozen=True)
class Watch:
    state: State
    earlier: WatchResult | None
    fixed: Mapping[str, Any]
    today: date | None = None
    """Set for a call on a folder. Without it, as in a replay, the files are taken just as the call says."""

    @property
    def updates(self) -> tuple[WatchUpdate, ...]:
        return self.earlier.looks if self.earlier else ()

    def update(
        self, data: Any, request: AuditRequest, call: WatchCall, runner: Runner, warn: Warn = ignore_warning
    ) -> WatchResult:
        """Changes `state`. With no news it returns `earlier`, and the state is not worth storing."""
        state, number = self.state, len(self.updates) + 1
        self._check_call(data, request.side, call)
        before, was = History.of(state).footprint(), state.calendar
        update = WatchUpdate(
            number=number, input_hash="", sources=(), files={"prices": []}, prices=Intake(rows={})
        )
        if call.undo:
            state.remove(state.header.calendars.pop().update)
            reading = self.updates[was.update - 2].reading if was.update > 1 else {}
            update = update.model_copy(update={"undoes": was.update, "reading": reading})
            prices, products = None, self._products(self._reading(reading), catalogue(state))
        else:
            with runner.stage("Reading"):
                update, prices, products = self._take(update, data, request, warn, runner.progress)
            if self.earlier and not (state.holds(number) or call.renew or call.dry_run):
                return self.earlier
            state.header.calendars.append(
                was.model_copy(update={"update": number, "terms": was.terms + call.renew})
            )
        history = History.of(state)
        state.header.calendars[-1] = calendar = next_calendar(history, self.fixed)
        if prices is not None:
            scored = was.end(was.weeks) if was.weeks >= 0 else -float("inf")
            ends = calendar.end(self.fixed["term"] * calendar.terms) if history.met else float("inf")
            update = update.model_copy(
                update={"prices": describe(state, history.fates(prices, scored, ends), "price")}
            )
        update = update.model_copy(update={"renews": call.renew})
        if call.dry_run:
            standing = self.earlier or conclude(History.of(State()), None, update, self.fixed)
            shown = {"preview": update, "looks": self.updates, "numbered": state.header.numbered}
            return standing.model_copy(update=shown | {"held_back": tuple(history.held_back())})
        changed = first_difference(before, history.footprint())
        for _ in Scorer(history, self.fixed, products).rescore(was, changed, runner):
            pass
        return conclude(history, self.earlier, update, self.fixed)

    def _check_call(self, data: Any, side: Mapping[str, Any], call: WatchCall) -> None:
        undo = Option("undo")
        if call.undo and (data is not None or side or call.renew):
            raise InputError(
                "{undo} takes the last update back. Give it alone.", code="conflicting_options", undo=undo
            )
        if call.undo and not self.state.calendar.update:
            raise InputError(
                "This watch has no update that {undo} can take back.", code="nothing_to_undo", undo=undo
            )
        if data is None and not (
            call.undo or (self.earlier and "sellers" not in side and (side or call.renew))
        ):
            raise InputError(
                "Give the watch a file of prices. Once it has begun, costs or products may come alone.",
                code="no_prices",
            )

    def _reading(self, file_format: Mapping[str, Any]) -> ReadOptions:
        return WatchReadOptions.parse({**self.fixed["reading"], **file_format})

    def _take(
        self, update: WatchUpdate, data: Any, request: AuditRequest, warn: Warn, progress: Progress
    ) -> tuple[WatchUpdate, pl.DataFrame | None, SideTable | None]:
        """Read a call's files with the watch's options. Also returns its prices, and the list of products."""
        state, number = self.state, update.number
        file_format, reading, side, panel = self._read(data, request, progress)
        for role in side.keys() & {"sellers", "products"}:
            name, content = _as_file(role, side[role])
            if (state.kept_file(role) or ())[2:] != (content,):
                state.files[number, role, name] = content
        known, prices, digests = catalogue(state), None, []
        if panel is not None:
            known = panel
            prices, digests = take_prices(state, number, known, self.today), [panel_digest(known)]
            self._check_options()
        named = replace(
            catalogue(state), sources=known.sources, messages=known.messages, reading=known.reading
        )
        tables, costs = {}, None
        if products := self._products(reading, named, side.get("products")):
            named = join_products(named, products)
            tables = {"products": products} if "products" in side else {}
        if "costs" in side:
            # They may run ahead of the prices.
            ahead = named.frame.with_columns(time=pl.lit(datetime.max).cast(named.frame["time"].dtype))
            tables["costs"] = read_costs(side["costs"], reading, replace(named, frame=ahead))
            costs = describe(state, take_costs(state, number, tables["costs"].frame), None)
        inputs = Inputs(named, tables)
        warnings = (*inputs.warnings, *_unmatched_costs(tables.get("costs")))
        shown = {warning for one in self.updates for warning in one.reading_warnings}
        for warning in (warning for warning in warnings if warning not in shown):
            warn(warning)
        with_sellers = panel is not None and ("sellers" in side or state.kept_file("sellers") is not None)
        digest = canonical_bytes(
            [*digests, {role: frame_digest(table.frame) for role, table in tables.items()}]
        )
        fields = {
            "input_hash": sha256_hex(digest),
            "sources": inputs.sources,
            "files": inputs.file_names(with_sellers)
            if request.can_be_replayed([] if data is None else data)
            else None,
            "reading": file_format,
            "end": request.audit.end,
            "reading_warnings": warnings,
            "costs": costs,
        }
        return update.model_copy(update=fields), prices, products

    def _formats(self, request: AuditRequest) -> list[dict[str, Any]]:
        """What the call says of how its files are written, on top of each earlier way, the latest first."""
        typed = request.reading.model_dump(
            mode="json", include=set(FORMAT_OPTIONS | RENAMABLE), exclude_defaults=True
        )
        formats: list[dict[str, Any]] = []
        for earlier in [one.reading for one in reversed(self.updates) if self.today] or [{}]:
            merged = {name: value for name, value in earlier.items() if name != "seller_name"} | typed
            if tables := earlier.get("table"):
                merged["table"] = tables | merged["table"]
            own = {name: value for name, value in merged.items() if value != self.fixed["reading"].get(name)}
            formats += [own] * (own not in formats)
        return formats

    def _read(
        self, data: Any, request: AuditRequest, progress: Progress
    ) -> tuple[dict[str, Any], ReadOptions, dict[str, Any], Panel | None]:
        """In the latest way that finds its columns, so that one odd export does not stop the usual ones."""
        errors: list[InputError] = []
        for file_format in self._formats(request):
            reading, side = self._reading(file_format), dict(request.side)
            if data is None:
                return file_format, reading, side, None
            try:
                prices, reading, side = assign_roles(data, reading, side)
                panel = (
                    None if prices is None else self._read_prices(prices, request, reading, side, progress)
                )
            except InputError as error:
                if error.code not in _MISSING_COLUMN:
                    raise
                errors.append(error)
            else:
                return file_format | reading.model_dump(mode="json", include={"table"}), reading, side, panel
        raise errors[0]

    def _read_prices(
        self,
        data: Any,
        request: AuditRequest,
        reading: ReadOptions,
        side: Mapping[str, Any],
        progress: Progress,
    ) -> Panel:
        reading = options_for_prices(reading, side.get("costs"))
        if self.state.tables["costs"].height:
            reading = reading.model_copy(update={"cost": None})
        with TemporaryDirectory() as scratch:
            sellers = side["sellers"] if "sellers" in side else self._kept("sellers", scratch)
            panel = read_inputs(data, reading, {"sellers": sellers}, progress=progress).panel
        return within_dates(panel, AuditOptions.parse({**self.fixed["audit"], "end": request.audit.end}))

    def _products(self, reading: ReadOptions, known: Panel, brought: Any = None) -> SideTable | None:
        """The list applies to all the prices held, however late it comes."""
        with TemporaryDirectory() as scratch:
            source = self._kept("products", scratch) if brought is None else brought
            return None if source is None else read_products(source, reading, known)

    def _kept(self, role: str, scratch: str) -> Path | None:
        if (kept := self.state.kept_file(role)) is None:
            return None
        (path := Path(scratch, Path(kept[1]).name)).write_bytes(kept[2])
        return path

    def _check_options(self) -> None:
        """Now, and not only once a week is scored."""
        options, series = AuditOptions.parse(self.fixed["audit"]), self.state.tables["series"]
        if options.radius is not None and not self.state.tables["sellers"]["latitude"].count():
            raise InputError(
                "{radius} needs the sellers' places. {sellers:Give} a file with latitude and longitude "
                "columns.",
                code="radius_without_places",
                radius=Option("radius"),
                sellers=Option("sellers"),
            )
        if options.client is not None and not self.earlier and series["owner"].n_unique() > 1:
            find_client(options.client, series["seller"].unique(), series["owner"].unique())

    def repeat(self, made: WatchUpdate, files: Mapping[str, Path]) -> "Watch":
        """Make a stored update again, with its sources found at `files`."""
        prices, side = locate_files(made.files or {}, files)
        request = replace(parse_request({**made.reading, "end": made.end}, "result.json"), side=side)
        call = WatchCall(undo=made.undoes is not None, renew=made.renews)
        with open_runner() as runner:
            return replace(self, earlier=self.update(prices or None, request, call, runner))


def _as_file(role: str, source: Any) -> tuple[str, bytes]:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return f"{role}.csv", source.lazy().collect().write_csv().encode()
    if hasattr(source, "to_csv"):
        return f"{role}.csv", source.to_csv(index=False).encode()
    # Its reader says what is wrong with anything else.
    is_file = isinstance(source, str | os.PathLike) and (path := Path(source).expanduser()).is_file()
    return (Path(input_name(source)).name, path.read_bytes()) if is_file else (role, b"")


def _unmatched_costs(costs: SideTable | None) -> list[Message]:
    left_out = costs.reading.rows_read - costs.reading.rows_kept if costs else 0
    text = "Left out: {rows} of the costs. Give them again if their sellers or products join later."
    return [Message(text, code="not_in_prices", rows=count(left_out, "row"))] * (left_out > 0)
