"""What every page needs: the workspace, the dossier that its address names, and the templates."""

import re
from collections.abc import Collection
from datetime import datetime
from functools import cache, partial
from typing import Annotated, Any
from urllib.parse import parse_qs

from fastapi import Depends, HTTPException, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response
from jinja2 import Environment

from undercut.app import controls
from undercut.app.illustrator import Illustrator
from undercut.app.lanes import Dispatcher
from undercut.app.wording import flags_in, plain, spelled_out
from undercut.app.workspace import SECTIONS, Dossier, Shelves, Workspace
from undercut.core.text import count, printable
from undercut.report.audit.words import OUTCOMES, span
from undercut.report.document import Badge
from undercut.report.formats import MISSING, keep_in_order
from undercut.report.render import make_templates

MAX_FORM_BYTES = 2**20
_OUTCOMES: dict[str | None, Badge] = {
    **{str(name): badge for name, badge in OUTCOMES.items()},
    "quiet": Badge("No alarm"),
    "verified": Badge("Verified", "good"),
    "intact": Badge("Intact"),
    "failed": Badge("Not verified", "alert"),
}


class Elsewhere(Exception):
    """The dossier is at another step than this page is for."""

    def __init__(self, address: str) -> None:
        self.address = address


def standing(dossier: Dossier) -> Badge:
    if dossier.is_busy("run", "verify"):
        return Badge("Running")
    if dossier.errand and not dossier.is_busy():
        return Badge("Stopped", "caution")
    if (dossier.kind, dossier.outcome) == ("watch", "findings"):
        return Badge("Alarm", "alert")
    return _OUTCOMES.get(dossier.outcome, Badge("From the command line" if dossier.is_adopted else "Draft"))


def _size(size: int) -> str:
    unit, name = next(
        (one for one in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")) if size >= one[0]), (1, "bytes")
    )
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
    templates.globals |= {"standing": standing, "count": count, "files": controls.FILES, "span": span}
    return templates


class Visit:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.workspace: Workspace = request.app.state.workspace
        self.dispatcher: Dispatcher = request.app.state.dispatcher
        self.illustrator: Illustrator = request.app.state.illustrator
        self.shelves: Shelves = self.workspace.shelves
        self.root = f"{request.scope['root_path']}/"
        self.query = dict(request.query_params)

    def page(self, template: str, status: int = 200, **values: Any) -> Response:
        static = f"{self.root}static/{self.request.app.state.edition}/"
        uploads = values["dossier"].uploads if values.get("dossier") else ()
        values = {
            "root": self.root,
            "static": static,
            "say": partial(self.say, spared=flags_in(upload.name for upload in uploads)),
            "dossier": None,
            "section": "",
        } | values
        return HTMLResponse(_templates().get_template(template).render(values), status)

    def go(self, address: str) -> Response:
        return RedirectResponse(self.root + address, 303)

    def say(self, message: str, spared: Collection[str] = ()) -> str:
        """With no flag, and with no more of a path than the user knows."""
        folders = re.escape(str(self.shelves.root)) + r"[/\\](app[/\\]\d+[/\\](files|cache)[/\\]\w+[/\\])?"
        return keep_in_order(printable(plain(spelled_out(re.sub(folders, "", message)), spared)))


Visiting = Annotated[Visit, Depends()]


async def _named(visit: Visiting, section: str, number: int) -> Dossier:
    dossier = visit.workspace.get(number)
    if dossier is None or SECTIONS[dossier.kind] != section:
        raise HTTPException(404)
    return dossier


async def _form(request: Request) -> dict[str, list[str]]:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_FORM_BYTES:
            raise HTTPException(413, "That form holds more than the limit of 1 MB.")
    return parse_qs(body.decode(errors="replace"), keep_blank_values=True)


Named = Annotated[Dossier, Depends(_named)]
Form = Annotated[dict[str, list[str]], Depends(_form)]
DOSSIER = "/{section}/{number:int}"


def field(form: Form, name: str) -> str:
    return form.get(name, [""])[0]
