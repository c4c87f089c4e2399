"""The lists of audits, watches and verifications, and the page that shows each as it now stands."""

import json
import shutil
import time
from os import link
from typing import Any

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse, Response

from undercut.api.watch import SPELLING
from undercut.app import controls
from undercut.app.bundle import REPORT, VERDICT
from undercut.app.documents import CHARTS, draw_chart, flags_in_names, shown
from undercut.app.index import open_index, searchable
from undercut.app.pages.handover import downloads
from undercut.app.pages.visit import DOSSIER, Form, Named, Visit, Visiting, field, standing
from undercut.app.survey import last_survey
from undercut.app.wording import asked
from undercut.app.workspace import PRICES, SECTIONS, Dossier
from undercut.core.results.watch import WatchResult
from undercut.evidence.stored import open_result
from undercut.report.watch import watch_document

NAME_CHARACTERS = 120
SAMPLES = {
    "chain": ("Six chains, 27 towns", "One chain copies another. See how a finding is shown."),
    "copier": ("Two shops and a bot", "The bot answers every rise within minutes."),
    "competitive": ("Honest rivals", "They ignore each other. See what a certificate says."),
}
KINDS = {section: kind for kind, section in SECTIONS.items()}
_NOT_WATCHED = ("reference", "peers", "end", "keep_outliers")

router = APIRouter()


@router.get("/")
def home(visit: Visiting) -> Response:
    return listed(visit, SECTIONS["audit"])


@router.get("/{section}/")
def listed(visit: Visiting, section: str) -> Response:
    if section not in KINDS:
        raise HTTPException(404)
    own = [one for one in visit.workspace.dossiers() if one.kind == KINDS[section] and not one.is_blank]
    words = searchable(visit.query.get("q", "")).split()

    def matches(one: Dossier) -> bool:
        text = searchable(one.title, one.headline, standing(one).text, *(file.name for file in one.uploads))
        return all(word in text for word in words)

    found = list(filter(matches, own))
    return visit.page(
        "list.html", section=section, total=len(own), found=found, query=visit.query, samples=SAMPLES
    )


@router.post("/{section}/")
def begin(visit: Visiting, section: str, form: Form) -> Response:
    sample = field(form, "sample")
    if section not in KINDS or sample not in ("", *SAMPLES):
        raise HTTPException(404)
    fields = {"sample": sample, "name": f"Sample: {SAMPLES[sample][0].lower()}"} if sample else {}
    return visit.go(visit.workspace.create(KINDS[section], **fields).address)


@router.get(f"{DOSSIER}/")
def as_it_stands(visit: Visiting, dossier: Named) -> Response:
    errand, finished = dossier.errand, visit.shelves.has_result(dossier)
    if dossier.kind == "verification":
        return _verification(visit, dossier)
    if dossier.is_busy("run", "index"):
        return visit.page("busy.html", dossier=dossier)
    if dossier.kind == "watch" and finished:
        return _watch(visit, dossier)
    if errand and errand.name != "read":
        return visit.page("stopped.html", dossier=dossier, finished=finished, **_questions(visit, dossier))
    if not finished:
        return visit.go(f"{dossier.address}data")
    with open_index(visit.shelves, dossier) as index:
        if index:
            visit.illustrator.prepare()
            return visit.page(
                "answer.html",
                dossier=dossier,
                counts=index.counts,
                document=index.part("opening"),
                has_pdf=_has_pdf(visit, dossier),
            )
    return as_it_stands(visit, visit.dispatcher.start(dossier.number, "index"))


def _has_pdf(visit: Visit, dossier: Dossier) -> bool:
    return REPORT in downloads(visit, dossier)


def _questions(visit: Visit, dossier: Dossier) -> dict[str, Any]:
    """The controls that the last errand's message asks about."""
    keys = asked(dossier.errand.message) if dossier.errand else []
    survey, allowed = last_survey(visit.shelves, dossier), open_to_change(visit, dossier)
    return {"questions": [controls.fill(key, dossier.options, survey) for key in keys if key in allowed]}


def open_to_change(visit: Visit, dossier: Dossier) -> dict[str, controls.Control]:
    if dossier.kind == "verification":
        return {"head": controls.CONTROLS["head"]}
    known = controls.READING | controls.QUESTION
    if not visit.shelves.has_result(dossier):
        barred = _NOT_WATCHED if dossier.kind == "watch" else ("term", "sign")
        return {key: control for key, control in known.items() if key not in barred}
    return {key: known[key] for key in SPELLING} if dossier.kind == "watch" else {}


def _watch(visit: Visit, dossier: Dossier) -> Response:
    receipt = visit.shelves.receipt(dossier)
    result = open_result(visit.shelves.result(dossier), WatchResult)
    report = watch_document(result, receipt.body.document if receipt else "")
    document = shown(report, visit.shelves.cache(dossier), flags_in_names(result))
    return visit.page(
        "watch.html",
        dossier=dossier,
        document=document,
        has_pdf=_has_pdf(visit, dossier),
        warnings=result.looks[-1].reading_warnings,
        **_questions(visit, dossier),
    )


def _verification(visit: Visit, dossier: Dossier) -> Response:
    stored = visit.shelves.cache(dossier) / VERDICT
    if dossier.uploads and not (dossier.errand or (dossier.outcome and stored.exists())):
        dossier = visit.dispatcher.start(dossier.number, "verify")
    if dossier.is_busy():
        return visit.page("busy.html", dossier=dossier)
    verdict = json.loads(stored.read_bytes()) if dossier.outcome and not dossier.errand else None
    head = controls.fill("head", dossier.options, last_survey(visit.shelves, dossier))
    has_pdf = _has_pdf(visit, dossier)
    return visit.page("verification.html", dossier=dossier, verdict=verdict, head=head, has_pdf=has_pdf)


@router.get(f"{DOSSIER}/progress")
async def progress(visit: Visiting, dossier: Named) -> dict[str, Any]:
    ticket = visit.dispatcher.ticket(dossier.number)
    if ticket is None or ticket.started is None:
        return {"busy": ticket is not None, "seconds": None, "stages": []}
    stages = [[name, *counts] for name, counts in ticket.stages.items()]
    return {"busy": True, "seconds": round(time.monotonic() - ticket.started), "stages": stages}


@router.post(f"{DOSSIER}/cancel")
def cancel(visit: Visiting, dossier: Named) -> Response:
    visit.dispatcher.cancel(dossier.number)
    return visit.go(dossier.address)


@router.post(f"{DOSSIER}/name")
def rename(visit: Visiting, dossier: Named, form: Form) -> Response:
    with visit.workspace.editing(dossier.number) as edited:
        edited.name = tidy_name(field(form, "name")) or edited.name
    return visit.go(dossier.address + field(form, "back"))


def tidy_name(typed: str) -> str:
    return " ".join(typed.split())[:NAME_CHARACTERS]


@router.post(f"{DOSSIER}/delete")
def delete(visit: Visiting, dossier: Named) -> Response:
    with visit.dispatcher.interrupting(dossier.number):
        visit.workspace.delete(dossier.number)
    return visit.go(f"{SECTIONS[dossier.kind]}/")


@router.post(f"{DOSSIER}/again")
def again(visit: Visiting, dossier: Named, form: Form) -> Response:
    """A new draft with this audit's answers and side files and, unless it is for new data, its prices."""
    purpose = field(form, "for")
    kind = "watch" if purpose == "watch" else "audit"
    # Dates belong to the data that they were chosen for.
    dropped = {"watch": _NOT_WATCHED, "data": ("start", "end")}.get(purpose, ())
    options = {key: value for key, value in dossier.options.items() if key not in dropped}
    name = tidy_name(dossier.title if kind == "watch" else f"{dossier.title} (again)")
    draft = visit.workspace.create(kind, name=name, options=options)
    for upload in dossier.uploads:
        if upload.role in draft.roles and (purpose, upload.role) != ("data", PRICES):
            source, copy = visit.shelves.path(dossier, upload), visit.workspace.scratch() / str(draft.number)
            try:
                link(source, copy)
            except OSError:  # not every disk has links
                shutil.copyfile(source, copy)
            visit.workspace.add_file(draft.number, copy, upload.name, upload.role)
    return visit.go(draft.address + ("question" if purpose == "question" else "data"))


@router.get(f"{DOSSIER}/{CHARTS}/{{name}}/{{width}}.svg")
def chart(visit: Visiting, dossier: Named, name: str, width: str) -> Response:
    cache = visit.shelves.cache(dossier)
    if not (name.isalnum() and len(name) == 64 and (cache / CHARTS / f"{name}.json").is_file()):
        raise HTTPException(404)
    drawn = draw_chart(visit.illustrator, cache, name, width == "narrow")
    return FileResponse(drawn, media_type="image/svg+xml")
