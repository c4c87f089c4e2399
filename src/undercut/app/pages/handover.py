"""What leaves the app: reports, tables, the zip, and the command that gives the same result."""

import secrets
from pathlib import Path
from typing import Any

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse, Response
from starlette.background import BackgroundTask

from undercut.app.bundle import missing_sources, signing_key, write_bundle
from undercut.app.index import MARKETS_TABLE, open_index
from undercut.app.pages.visit import CASE, CurrentCase, CurrentVisit, Form, Redirect, Visit
from undercut.app.workspace import CaseRecord, file_name
from undercut.core.text import as_arguments, as_command, flag
from undercut.evidence.folder import RESULT
from undercut.report.choice import WORKBOOK

_EVENTS = "Table of scored rises", "Each with its answer and its row in the source file."
DOWNLOADS = {
    "report.pdf": ("The report, as a PDF", "To print, file or send."),
    "report.html": ("The report, as a web page", "One file, which opens with no network."),
    WORKBOOK: ("Every table, as a workbook", "For Excel, with a formula that recomputes a pair's share."),
    "firms.csv": ("Table of pairs of firms", "Every figure, for a spreadsheet."),
    "rules.csv": ("Table of pricing rules", "Each formula on rivals' prices that gives a firm's own."),
    MARKETS_TABLE: ("Table of markets", "A row for each product in each place."),
    "pairs.csv": ("Table of pairs of outlets", "The most detailed table."),
    "events.csv": _EVENTS,
    "events.parquet": _EVENTS,
    "rounds.csv": ("Table of rounds", "Each firm's part in each round of rises."),
    "leaders.csv": ("Table of leaders", "How often each firm started a round."),
    "changes.csv": ("Table of changes", "Each measure before and after the event."),
    "levels.csv": ("Table of price levels", "Each market's tests of the price level."),
    "harm.csv": ("Table of harm", "What buyers paid above the benchmark, by firm and year."),
    RESULT: ("The result itself", "All the other files are made from it."),
}

router = APIRouter()


def downloads(visit: Visit, case: CaseRecord) -> dict[str, Path]:
    cache = visit.storage.cache(case)
    folder = cache if case.kind == "verification" else visit.storage.result(case)
    paths = {name: (cache if name == MARKETS_TABLE else folder) / name for name in DOWNLOADS}
    return {name: path for name, path in paths.items() if path.is_file()}


@router.get(f"{CASE}/hand-over")
def hand_over(visit: CurrentVisit, case: CurrentCase) -> Response:
    receipt = visit.storage.receipt(case)
    with open_index(visit.storage, case) as index:
        if receipt is None or (index is None and case.kind == "audit"):
            raise Redirect(case.address)
        counts: dict[str, Any] = index.counts if index else {}
    return visit.page(
        "handover.html",
        case=case,
        counts=counts,
        receipt=receipt,
        missing_sources=missing_sources(visit.storage, case),
        downloads=[
            (name, *DOWNLOADS[name], path.stat().st_size) for name, path in downloads(visit, case).items()
        ],
        folder=visit.storage.result(case),
        command=_command(visit, case),
    )


def _command(visit: Visit, case: CaseRecord) -> str | None:
    """The command that gives the same hash. A watch took many calls, so its command is a replay."""
    if not case.uploads:
        return None
    if case.kind == "watch":
        files = [str(visit.storage.path(case, upload)) for upload in case.uploads if upload.taken]
        return f"undercut verify {as_command([str(visit.storage.result(case)), flag('replay'), *files])}"
    prices, side = visit.storage.inputs(case)
    options = side | case.keywords | {"out": f"{case.folder}-again"}
    return f"undercut audit {as_command(prices)} {as_arguments(options)}"


@router.get(f"{CASE}/download/{{name}}")
def download(visit: CurrentVisit, case: CurrentCase, name: str) -> Response:
    if (path := downloads(visit, case).get(name)) is None:
        raise HTTPException(404)
    return FileResponse(path, filename=f"{_stem(case)} - {name}")


@router.post(f"{CASE}/zip")
def bundle(visit: CurrentVisit, case: CurrentCase, form: Form) -> Response:
    if not visit.storage.has_result(case) or case.is_busy("run"):
        raise Redirect(case.address)
    made = visit.workspace.scratch() / secrets.token_hex(8)
    write_bundle(visit.storage, case, made, "sign" in form and case.kind == "audit", "sources" in form)
    return FileResponse(made, filename=f"{_stem(case)}.zip", background=BackgroundTask(made.unlink))


@router.get("/signer.pub")
def public_key(visit: CurrentVisit) -> Response:
    with visit.workspace.lock:
        key = signing_key(visit.storage)
    return FileResponse(key.with_suffix(".pub"), filename="signer.pub", media_type="application/x-pem-file")


def _stem(case: CaseRecord) -> str:
    return file_name(case.title.replace("/", " ").replace("\\", " ").replace(":", ""))
