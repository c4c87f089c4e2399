"""Auditing prices from Python."""

import os
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path
from typing import Any

from undercut.api.job import Cancel, Delivery, Output, Render, Warn, given, ignore_warning, run_job
from undercut.api.read import SIDE_FILES, Inputs, assign_roles, locate_files, read_inputs
from undercut.audit.build import SideTables, build_case, check_side_files, within_dates
from undercut.audit.case import Case
from undercut.audit.methods import METHODS
from undercut.audit.options import AuditOptions
from undercut.audit.run import judge_case
from undercut.core.errors import InputError
from undercut.core.messages import Message
from undercut.core.results.audit import TABLES, AuditResult
from undercut.core.runner import Progress, Runner, open_runner, silent
from undercut.core.settings import read_toml
from undercut.evidence.chain import ISSUED
from undercut.evidence.log import PathLike
from undercut.panel.formats.inputs import files_at, with_folders_listed
from undercut.panel.model import Panel
from undercut.panel.options import ReadOptions
from undercut.panel.provenance import TracedReadOptions
from undercut.report.choice import FORMATS, AuditFormats


class AuditDelivery(Delivery):
    report: AuditFormats = FORMATS


@dataclass(frozen=True)
class AuditRequest:
    reading: ReadOptions
    audit: AuditOptions
    side: Mapping[str, Any]
    delivery: Delivery

    def inputs(self, data: Any) -> list[Any]:
        """The prices and the side tables, each a path or a frame."""
        return [*(data if isinstance(data, list | tuple) else [data]), *self.side.values()]

    def paths(self, data: Any) -> list[Path]:
        named = [Path(one) for one in self.inputs(data) if isinstance(one, str | os.PathLike)]
        return [file for path in named for file in files_at(path)]

    def with_roles(self, data: Any) -> tuple[Any, "AuditRequest"]:
        """The prices, and the request with each table that has another role among its side files."""
        data, reading, side = assign_roles(data, self.reading, self.side)
        return data, replace(self, reading=reading, side=side)

    def can_be_replayed(self, data: Any) -> bool:
        return all(isinstance(one, str | os.PathLike) for one in self.inputs(data))


def audit_prices(
    data: Any,
    *,
    config: PathLike | None = None,
    method: str | None = None,
    client: str | int | None = None,
    start: str | date | int | None = None,
    end: str | date | int | None = None,
    radius: float | None = None,
    reference: str | Sequence[str] | None = None,
    peers: bool | None = None,
    area: str | None = None,
    event: str | date | int | None = None,
    event_markets: str | Sequence[str] | None = None,
    matter: str | None = None,
    author: str | None = None,
    unit: str | None = None,
    automated_threshold_s: float | None = None,
    terms: Mapping[str, Sequence[str]] | None = None,
    sellers: Any = None,
    products: Any = None,
    costs: Any = None,
    deflator: Any = None,
    taxes: Any = None,
    vendors: Any = None,
    decisions: Any = None,
    features: Any = None,
    out: PathLike | None = None,
    report: str | Collection[str] | None = None,
    log: PathLike | None = None,
    sign: PathLike | None = None,
    timestamp: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    warn: Warn | None = None,
    cancel: Cancel | None = None,
    **reading: Any,
) -> AuditResult:
    """Audit price histories, as `undercut audit` does. Each side table is a path or a frame.

    Args:
        data: A file or a folder, several of them, a polars or pandas frame, or a panel from `read_prices`.
        config: A TOML file with these keys. A keyword overrides it.
        method: "aac-0.3.0" gives the published method in place of Undercut's own.
        client: Audit only this seller or firm against its rivals.
        start: The first day, or numbered period, to audit.
        end: The last one.
        radius: Make a market of the rivals within this many kilometres of each seller.
        reference: Competitive periods, such as "2024-01-01..2024-06-30".
        peers: Compare each market's price level with the other markets'.
        area: The column, in the prices or in `sellers`, that groups outlets for the search for rounds.
        event: Compare pricing before this day with pricing from it on.
        event_markets: The markets or areas that the event touched. With `peers`, the others are controls.
        matter: The name of the case, for the report.
        author: Who prepared the report.
        unit: The unit of the prices, such as "cents a litre".
        automated_threshold_s: aac-0.3.0 takes reactions quicker than this as automated. Default: 30.
        terms: More words for the screen of `features`, under competitor, private, public or shared.
        sellers: Owners, markets and coordinates, by seller.
        products: Rivals' names for one item: product, item.
        costs: A cost index: time, cost.
        deflator: A price index, to take out inflation: time, index.
        taxes: The taxes in the prices: time, and duty or rate.
        vendors: Who uses which pricing vendor: seller, vendor, start.
        decisions: Recommended prices, and whether each was accepted.
        features: The inputs of each seller's pricing model.
        out: The folder for the result and its reports. Without it, nothing is written or resumed.
        report: Any of "html", "pdf" and "xlsx", or "none". Default: "html,pdf".
        log: The evidence log. Default: undercut-evidence.jsonl in the working folder.
        sign: A private key from `undercut keygen`.
        timestamp: The URL of an RFC 3161 authority, to date the result.
        workers: The cores to use. Default: all.
        scheduler: The address of a Dask cluster to run on.
        progress: Is called with a stage's name, the tasks done and the tasks in all.
        warn: Is called with each warning, as it arises. The result's `reading` holds them too.
        cancel: A `threading.Event`, or a function. Once it is set or true, the job stops.
        reading: Any keyword of `read_prices`, such as `seller="Address"`.

    Raises:
        InputError: On bad input, with the cause and the remedy.
        Cancelled: Within two seconds of `cancel`. With `out`, the same call then resumes.
    """
    options = given(locals() | reading, "data", "config", "reading")
    request = parse_request(merge_config(config, options, skip={"fail_on"}))
    return carry_out(data, request, progress or silent, warn or ignore_warning, cancel)[0]


def merge_config(
    config: PathLike | None, options: Mapping[str, Any], skip: Container[str] = ()
) -> dict[str, Any]:
    """The given options over those in audit.toml, less `skip`. Its paths start from its own folder."""
    typed = {key: value for key, value in options.items() if value is not None}
    if config is None:
        return typed
    stored = {key.replace("-", "_").lower(): value for key, value in read_toml(Path(config)).items()}
    for key in stored.keys() & {*SIDE_FILES, "out", "log", "sign"}:
        if not isinstance(stored[key], str):
            raise InputError(
                "{file}: '{key}' must be a path in quotes, such as {key} = \"name\".",
                code="bad_setting",
                file=config,
                key=key,
            )
        stored[key] = Path(config).parent / Path(stored[key]).expanduser()
    parse_request(
        {key: value for key, value in stored.items() if key not in ("fail_on", "term")}, str(config)
    )
    return {key: value for key, value in stored.items() if key not in skip} | typed


def parse_request(
    options: Mapping[str, Any], origin: str = "options", delivered: type[Delivery] = AuditDelivery
) -> AuditRequest:
    def take(keys: Iterable[str]) -> dict[str, Any]:
        return {key: rest.pop(key) for key in keys if key in rest}

    rest = dict(options)
    side = take(SIDE_FILES)
    reading = ReadOptions.parse(take(ReadOptions.model_fields), origin)
    delivery = delivered.parse(take(Delivery.model_fields), origin)
    return AuditRequest(reading, AuditOptions.parse(rest, origin), side, delivery)


def carry_out(
    data: Any,
    request: AuditRequest,
    progress: Progress = silent,
    warn: Warn = ignore_warning,
    cancel: Cancel | None = None,
) -> tuple[AuditResult, str | None]:
    """The result and, if it was written, its hash."""
    details: dict[str, str] = {}
    data = with_folders_listed(data)

    def compute(runner: Runner) -> tuple[AuditResult, Render]:
        result, panel = _audit(data, request, runner, warn)

        def render(document_hash: str) -> Mapping[str, bytes]:
            from undercut.report.audit.views import render_audit

            # The log's entry is made last, so it takes the date that the reports were given.
            details[ISSUED] = datetime.now(UTC).date().isoformat()
            return render_audit(result, panel, document_hash, request.delivery.report, details[ISSUED])

        return result, render

    return run_job(replace(audit_output(data, request), details=details), compute, progress, cancel, warn)


def audit_output(data: Any, request: AuditRequest) -> Output:
    """The tables that depend on what is found are checked too, so that no long audit ends in a refusal."""
    options, tables = request.audit, ["pairs.csv"]
    if METHODS[options.method].judges_firms:
        unasked = {"changes": not options.event, "harm": not options.reference}
        tables = [*(f"{name}.csv" for name in TABLES if not unasked.get(name)), "events.parquet"]
    return Output("audit", request.delivery, tables, request.paths(data))


def rerun(options: Mapping[str, Any], files: Mapping[str, Path]) -> tuple[AuditResult, Panel]:
    """Audit again from a result's recorded options, with its sources found at `files`."""
    prices, side = locate_files(options["files"], files)
    request = parse_request({**options["reading"], **options["audit"], **side}, "result.json")
    with open_runner() as runner:
        return _audit(prices, request, runner, ignore_warning)


def prepare(
    data: Any, request: AuditRequest, runner: Runner, warn: Warn = ignore_warning
) -> tuple[Case, Panel, SideTables]:
    """Read the files and form the markets. Options that do not fit the data are refused here."""
    with runner.stage("Reading"):
        data, request = request.with_roles(data)
        check_side_files(request.audit, request.side)
        audited = partial(within_dates, options=request.audit)
        traced = TracedReadOptions(**request.reading.model_dump(exclude_unset=True), area=request.audit.area)
        whole, tables = read_inputs(data, traced, request.side, audited, runner.progress)
        panel, side = audited(whole), SideTables(**tables)
    for warning in Inputs(panel, side.given()).warnings:
        warn(warning)
    with runner.stage("Forming markets"):
        return build_case(panel, request.audit, side), panel, side


def _audit(data: Any, request: AuditRequest, runner: Runner, warn: Warn) -> tuple[AuditResult, Panel]:
    data, request = request.with_roles(data)
    case, panel, side = prepare(data, request, runner, warn)
    # Finished pieces hold times as text, so they belong to one zone.
    runner = replace(runner, checkpoints=request.delivery.checkpoints(f"{case.input_hash} {panel.timezone}"))
    for_replay = {"reading": request.reading.model_dump(mode="json", exclude_defaults=True)}
    if request.can_be_replayed(data):
        for_replay["files"] = Inputs(panel, side.given()).file_names("sellers" in request.side)
    result = judge_case(case, panel, side, runner, for_replay)
    for warning in result.exhibits.event.warnings if result.exhibits.event else ():
        warn(Message(warning, code="recording_changed"))
    return result, panel
