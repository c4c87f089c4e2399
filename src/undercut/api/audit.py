"""Auditing prices from Python."""

import os
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from undercut.api.publish import check, publish
from undercut.api.read import SIDE_READERS, read_inputs
from undercut.audit.build import SideTables, build_case, check_side_files
from undercut.audit.dates import within_dates
from undercut.audit.methods import METHODS
from undercut.audit.options import AuditOptions
from undercut.audit.run import judge_case
from undercut.core.checkpoints import Checkpoints
from undercut.core.errors import InputError
from undercut.core.results.audit import AuditResult
from undercut.core.runner import Progress, Runner, open_runner, silent
from undercut.core.settings import Settings, read_toml
from undercut.evidence.log import PathLike
from undercut.panel.model import Panel
from undercut.panel.options import ReadOptions
from undercut.report.choice import ReportFormats, report_names

SIDE_FILES = ("sellers", *SIDE_READERS)


Warn = Callable[[str], None]


def _unheard(warning: str) -> None:
    """In Python, the readers' warnings are found in the result's `reading`."""


class Delivery(Settings):
    """The options that say where and how an audit runs. None of them changes its result."""

    out: Path | None = None
    report: ReportFormats = frozenset({"html", "pdf"})
    log: Path | None = None
    sign: Path | None = None
    timestamp: str | None = None
    workers: int | None = None
    scheduler: str | None = None


@dataclass(frozen=True)
class Request:
    reading: ReadOptions
    audit: AuditOptions
    side: Mapping[str, Any]
    delivery: Delivery


def audit_prices(data: Any, *, config: PathLike | None = None, **options: Any) -> AuditResult:
    """Audit a path, several paths, a polars or pandas frame, or a panel from `read_prices`.

    The keywords are the options of `undercut audit`, such as `method="aac-0.3.0"`, `client="A"` or
    `costs=frame`; they override those in the `config` file. With `out`, the result, its reports and its
    entry in the evidence log are written; without it, nothing is. Raises `InputError`, with the cause and
    the remedy, on bad input.
    """
    return carry_out(data, parse_request(merge_config(config, options, skip={"fail_on"})))[0]


def merge_config(
    config: PathLike | None, options: Mapping[str, Any], skip: Container[str] = ()
) -> dict[str, Any]:
    """The given options over those in audit.toml, less `skip`. Its paths start from its own folder."""
    given = {key: value for key, value in options.items() if value is not None}
    if config is None:
        return given
    stored = {key.replace("-", "_").lower(): value for key, value in read_toml(Path(config)).items()}
    for key in stored.keys() & {*SIDE_FILES, "out", "log", "sign"}:
        if not isinstance(stored[key], str):
            raise InputError(f"{config}: '{key}' must be a path in quotes, such as {key} = \"name\".")
        stored[key] = Path(config).parent / Path(stored[key]).expanduser()
    parse_request(
        {key: value for key, value in stored.items() if key not in ("fail_on", "term")}, str(config)
    )
    return {key: value for key, value in stored.items() if key not in skip} | given


def parse_request(options: Mapping[str, Any], origin: str = "options") -> Request:
    def take(keys: Iterable[str]) -> dict[str, Any]:
        return {key: rest.pop(key) for key in keys if key in rest}

    rest = dict(options)
    side = take(SIDE_FILES)
    reading = ReadOptions.parse(take(ReadOptions.model_fields), origin)
    delivery = Delivery.parse(take(Delivery.model_fields), origin)
    return Request(reading, AuditOptions.parse(rest, origin), side, delivery)


def carry_out(
    data: Any, request: Request, progress: Progress = silent, warn: Warn = _unheard
) -> tuple[AuditResult, str | None]:
    """The result and, if it was written, its hash."""
    delivery = request.delivery
    check_delivery(data, request)
    with open_runner(delivery.workers, delivery.scheduler, progress) as runner:
        result, panel = _audit(data, request, runner, warn)
    if delivery.out is None:
        return result, None
    from undercut.report.audit import render_audit

    def render(document_hash: str) -> Mapping[str, bytes]:
        return render_audit(result, panel, document_hash, set(delivery.report))

    return result, publish(result, delivery.out, render, **_publishing(data, request))


def check_delivery(data: Any, request: Request) -> None:
    """Refuse, before any work, an audit that could not be written or that would overwrite a user's file."""
    delivery = request.delivery
    if delivery.out is not None:
        check(delivery.out, kind="audit", views=_view_names(request), **_publishing(data, request))
    elif delivery.log or delivery.sign or delivery.timestamp:
        raise InputError("log, sign and timestamp apply to a written result. Give out=FOLDER too.")


def _publishing(data: Any, request: Request) -> dict[str, Any]:
    inputs = [Path(one) for one in _inputs(data, request) if isinstance(one, str | os.PathLike)]
    return request.delivery.model_dump(include={"log", "sign", "timestamp"}) | {"inputs": inputs}


def _inputs(data: Any, request: Request) -> list[Any]:
    return [*(data if isinstance(data, list | tuple) else [data]), *request.side.values()]


def _view_names(request: Request) -> list[str]:
    """What `render_audit` will write, so that a file in the way is named before any work."""
    tables = ["pairs.csv", "firms.csv"] if METHODS[request.audit.method].judges_firms else ["pairs.csv"]
    return [*tables, *report_names(request.delivery.report)]


def rerun(options: Mapping[str, Any], files: Mapping[str, Path]) -> AuditResult:
    """Audit again from a result's recorded options, with its sources found at `files`."""
    return rerun_with_panel(options, files)[0]


def rerun_with_panel(options: Mapping[str, Any], files: Mapping[str, Path]) -> tuple[AuditResult, Panel]:
    """As `rerun`, with the panel from which the reports are drawn."""
    named = options.get("files")
    if not named:
        raise InputError("This audit read a data frame rather than files, so it cannot be replayed.")
    side = {role: files[named[role]] for role in SIDE_FILES if role in named}
    request = parse_request({**options["reading"], **options["audit"], **side}, "result.json")
    with open_runner() as runner:
        return _audit([files[name] for name in named["prices"]], request, runner, _unheard)


def _audit(data: Any, request: Request, runner: Runner, warn: Warn) -> tuple[AuditResult, Panel]:
    if misses := METHODS[request.audit.method].known_misses:
        warn(misses)
    runner.progress("Reading", 0, 1)
    panel, side = _read(data, request)
    runner.progress("Reading", 1, 1)
    readings = [panel.reading, *(table.reading for table in side.given().values())]
    for warning in (warning for reading in readings for warning in reading.warnings):
        warn(warning)
    case = build_case(panel, request.audit, side)
    if request.delivery.out is not None:
        # Finished pieces hold times as text, so they belong to one zone.
        job = f"{case.input_hash} {panel.timezone}"
        runner = replace(runner, checkpoints=Checkpoints(request.delivery.out, job))
    return judge_case(case, panel, side, runner, _replay_record(data, request, panel, side)), panel


def _read(data: Any, request: Request) -> tuple[Panel, SideTables]:
    check_side_files(request.audit, request.side)
    audited = partial(within_dates, options=request.audit)
    panel, tables = read_inputs(data, request.reading, request.side, audited)
    return audited(panel), SideTables(**tables)


def _replay_record(data: Any, request: Request, panel: Panel, side: SideTables) -> dict[str, Any]:
    record: dict[str, Any] = {"reading": request.reading.model_dump(mode="json", exclude_defaults=True)}
    if not all(isinstance(one, str | os.PathLike) for one in _inputs(data, request)):
        return record
    names = [source.name for source in panel.sources]
    files: dict[str, Any] = {role: table.source.name for role, table in side.given().items() if table.source}
    if "sellers" in request.side:
        files["sellers"] = names.pop()
    return record | {"files": files | {"prices": names}}
