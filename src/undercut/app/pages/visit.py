"""What every page needs: the workspace, the case that its address names, and the templates."""

import secrets
from collections.abc import Callable
from datetime import datetime
from functools import cache
from typing import Annotated, Any
from urllib.parse import parse_qs

from fastapi import Depends, HTTPException, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response
from jinja2 import Environment

from undercut.app import controls
from undercut.app.chart_worker import ChartWorker
from undercut.app.job_queue import JobQueue
from undercut.app.wording import AppInterface
from undercut.app.workspace import SECTIONS, CaseRecord, Storage, Workspace
from undercut.core.text import count, printable, some_names
from undercut.report.audit.words import OUTCOMES, span
from undercut.report.document import Badge
from undercut.report.formats import MISSING, keep_in_order
from undercut.report.render import make_templates

MAX_FORM_BYTES = 2**20
OUTDATED = "outdated"
"""In a page's query, if the user came from an outdated page."""
_OUTCOMES: dict[str | None, Badge] = {
    **{str(name): badge for name, badge in OUTCOMES.items()},
    "quiet": Badge("No alarm"),
    "verified": Badge("Verified", "good"),
    "intact": Badge("Intact"),
    "failed": Badge("Not verified", "alert"),
}


class Redirect(Exception):
    """Sends the browser to another page, because the case is at a different step."""

    def __init__(self, address: str) -> None:
        self.address = address


def case_badge(case: CaseRecord) -> Badge:
    if case.is_busy("run", "verify"):
        return Badge("Running")
    stopped = case.job is not None and not case.is_busy()
    if (case.kind, case.outcome) == ("watch", "findings"):
        return Badge("Alarm, failed", "alert") if stopped else case.badge or Badge("Alarm", "alert")
    if stopped:
        return Badge("Failed" if case.kind == "watch" and case.outcome else "Stopped", "caution")
    return case.badge or _OUTCOMES.get(
        case.outcome, Badge("From the command line" if case.is_adopted else "Draft")
    )


def _size(size: int) -> str:
    units = ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"))
    unit, name = next((one for one in units if size >= one[0]), (1, "bytes"))
    return f"{size / unit:.{int(unit > 1e3)}f} {name}"


def _day(moment: datetime) -> str:
    local = moment.astimezone()
    return f"{local.day} {local:%b %Y, %H:%M}"


def _as_text(value: str | int | None) -> str:
    if isinstance(value, str):
        return keep_in_order(printable(value))
    return MISSING if value is None else f"{value:,}"


@cache
def _templates() -> Environment:
    # Anchors are pages here. The content security policy forbids inline styles, so app.js applies them.
    templates = make_templates("undercut.app", link_prefix="", style="data-style")
    templates.filters |= {"text": _as_text, "size": _size, "day": _day}
    templates.globals |= {
        "case_badge": case_badge,
        "count": count,
        "files": controls.FILES,
        "span": span,
        "some_names": some_names,
    }
    return templates


class Visit:
    """One request, with the parts of the app that a page may need to answer it."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.workspace: Workspace = request.app.state.workspace
        self.queue: JobQueue = request.app.state.queue
        self.chart_worker: ChartWorker = request.app.state.chart_worker
        self.storage: Storage = self.workspace.storage
        self.root = f"{request.scope['root_path']}/"
        self.query = dict(request.query_params)

    def page(self, template: str, status: int = 200, **values: Any) -> Response:
        static = f"{self.root}static/{self.request.app.state.assets_hash}/"
        values = {"root": self.root, "static": static, "say": self.say, "case": None, "section": ""} | values
        values |= {"outdated": OUTDATED in self.query, "page_id": secrets.token_hex(8)}
        return HTMLResponse(_templates().get_template(template).render(values), status)

    def go(self, address: str) -> Response:
        passed_on = f"{'&' if '?' in address else '?'}{OUTDATED}" if OUTDATED in self.query else ""
        return RedirectResponse(self.root + address + passed_on, 303)

    def current(self, case: CaseRecord) -> CaseRecord:
        """The case as it stands now, since a job or another request may have changed it."""
        if (found := self.workspace.get(case.number)) is None:
            raise HTTPException(404)
        return found

    def begin(self, form: dict[str, list[str]], make: Callable[[], CaseRecord]) -> CaseRecord:
        """The case that this form begins. A second click on the same button finds the same case."""
        return self.workspace.begun_by(repr(form), make) if "page-id" in form else make()

    def say(self, message: str) -> str:
        return keep_in_order(printable(AppInterface(self.storage.root).word(message)))


CurrentVisit = Annotated[Visit, Depends()]


async def _current_case(visit: CurrentVisit, section: str, number: int) -> CaseRecord:
    case = visit.workspace.get(number)
    if case is None or SECTIONS[case.kind] != section:
        raise HTTPException(404)
    return case


async def _form(request: Request) -> dict[str, list[str]]:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_FORM_BYTES:
            raise HTTPException(413, "That form holds more than the limit of 1 MB.")
    return parse_qs(body.decode(errors="replace"), keep_blank_values=True)


CurrentCase = Annotated[CaseRecord, Depends(_current_case)]
Form = Annotated[dict[str, list[str]], Depends(_form)]
CASE = "/{section}/{number:int}"


def field(form: Form, name: str) -> str:
    return form.get(name, [""])[0]
