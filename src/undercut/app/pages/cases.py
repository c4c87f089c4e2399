"""The lists of audits, watches and verifications, and the page that shows each as it now stands."""

import shutil
import time
from os import link
from typing import Any, Literal

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse, Response

from undercut.api.watch import FORMAT_OPTIONS, starved_if_stale
from undercut.app import controls, forms
from undercut.app.bundle import REPORT, VERDICT, read_verdict
from undercut.app.chart_worker import CHARTS
from undercut.app.index import open_index, searchable
from undercut.app.pages.handover import downloads
from undercut.app.pages.visit import CASE, OUTDATED, CurrentCase, CurrentVisit, Form, Visit, case_badge, field
from undercut.app.survey import last_survey
from undercut.app.tables import answered_tables
from undercut.app.watching import current_preview, last_entry, summary
from undercut.app.wording import asked_for, shown, shown_blocks, with_codes
from undercut.app.workspace import SECTIONS, Amendment, CaseRecord, place_file
from undercut.core.results.watch import WatchResult
from undercut.evidence.folder import open_result
from undercut.report.watch import preview_blocks, watch_document

NAME_CHARACTERS = 120
SAMPLES = {
    "chain": ("Six chains, 27 towns", "One chain follows another. See how a finding is shown."),
    "copier": ("Two shops and a bot", "The bot answers every rise within minutes."),
    "competitive": ("Honest rivals", "They ignore each other. See what a certificate says."),
}
KINDS = {section: kind for kind, section in SECTIONS.items()}
_NOT_WATCHED = ("reference", "peers", "end", *controls.EXHIBITS)

router = APIRouter()


@router.get("/")
def home(visit: CurrentVisit) -> Response:
    return listed(visit, SECTIONS["audit"])


@router.get("/{section}/")
def listed(visit: CurrentVisit, section: str) -> Response:
    if section not in KINDS:
        raise HTTPException(404)
    own = [one for one in visit.workspace.cases() if one.kind == KINDS[section] and not one.is_blank]
    words = searchable(visit.query.get("q", "")).split()

    def matches(one: CaseRecord) -> bool:
        text = searchable(one.title, one.headline, case_badge(one).text, *(file.name for file in one.uploads))
        return all(word in text for word in words)

    found = list(filter(matches, own))
    return visit.page(
        "list.html", section=section, total=len(own), found=found, query=visit.query, samples=SAMPLES
    )


@router.post("/{section}/")
def begin(visit: CurrentVisit, section: str, form: Form) -> Response:
    sample = field(form, "sample")
    if section not in KINDS or sample not in ("", *SAMPLES):
        raise HTTPException(404)
    fields = {"sample": sample, "name": f"Sample: {SAMPLES[sample][0].lower()}"} if sample else {}
    return visit.go(visit.begin(form, lambda: visit.workspace.create(KINDS[section], **fields)).address)


@router.get(f"{CASE}/")
def case_page(visit: CurrentVisit, case: CurrentCase) -> Response:
    job, finished = case.job, visit.storage.has_result(case)
    if case.kind == "verification":
        return _verification(visit, case)
    if case.is_busy("run", "index", "preview"):
        return visit.page("busy.html", case=case)
    if case.kind == "watch" and finished:
        return _watch(visit, case)
    if job and job.name not in ("read", "check", "match"):
        return visit.page("stopped.html", case=case, finished=finished, **_questions(visit, case))
    if not finished:
        return visit.go(f"{case.address}data")
    with open_index(visit.storage, case) as index:
        if index:
            visit.chart_worker.warm_up()
            return _result_page(
                visit, case, "answer.html", counts=index.counts, document=index.part("opening")
            )
    return case_page(visit, visit.queue.start(case.number, "index"))


def _result_page(visit: Visit, case: CaseRecord, template: str, **values: Any) -> Response:
    return visit.page(template, case=case, has_pdf=REPORT in downloads(visit, case), **values)


def _questions(visit: Visit, case: CaseRecord) -> dict[str, Any]:
    """The controls that the last job's message asks about."""
    keys = asked_for(case.job.reason if case.job else "")
    survey, allowed = last_survey(visit.storage, case), editable_controls(visit, case)
    return {"questions": [forms.fill(key, case.options, survey) for key in keys if key in allowed]}


def editable_controls(visit: Visit, case: CaseRecord) -> dict[str, controls.Control]:
    if case.kind == "verification":
        return {"head": controls.CONTROLS["head"]}
    known = controls.READING | controls.QUESTION
    if not visit.storage.has_result(case):
        barred = _NOT_WATCHED if case.kind == "watch" else controls.WATCH_ONLY
        return {key: control for key, control in known.items() if key not in barred}
    return {key: known[key] for key in FORMAT_OPTIONS & known.keys()} if case.kind == "watch" else {}


def _watch(visit: Visit, case: CaseRecord) -> Response:
    storage, cache = visit.storage, visit.storage.cache(case)
    preview = current_preview(storage, case) if case.pending else None
    if case.pending and not (preview or case.job):
        return visit.page("busy.html", case=visit.queue.start(case.number, "preview"))
    receipt, result = storage.receipt(case), open_result(storage.result(case), WatchResult)
    result = starved_if_stale(result, receipt) if receipt else result
    # Time, or the command line, may have changed how it stands.
    with visit.workspace.editing(case.number) as case:
        vars(case).update(summary(result))
    return _result_page(
        visit,
        case,
        "watch.html",
        result=result,
        entry=last_entry(storage, case),
        document=shown(watch_document(result, receipt.body.document if receipt else ""), cache),
        preview=shown_blocks(preview_blocks(preview), cache) if preview else [],
        warnings=with_codes(result.looks[-1].reading_warnings, case.warnings),
        **_questions(visit, case),
    )


@router.post(f"{CASE}/amend/{{action}}")
def amend(visit: CurrentVisit, case: CurrentCase, action: Literal["undo", "renew"], form: Form) -> Response:
    if case.kind != "watch" or field(form, "after") != last_entry(visit.storage, case):
        return visit.go(f"{case.address}?{OUTDATED}")
    visit.queue.start(case.number, "run", Amendment(action=action, after=field(form, "after")))
    return visit.go(case.address)


def _verification(visit: Visit, case: CaseRecord) -> Response:
    stored = visit.storage.cache(case) / VERDICT
    if case.uploads and not (case.job or (case.outcome and stored.exists())):
        case = visit.queue.start(case.number, "verify")
    if case.is_busy():
        return visit.page("busy.html", case=case)
    verdict = read_verdict(stored) if case.outcome and not case.job else None
    head = forms.fill("head", case.options, last_survey(visit.storage, case))
    return _result_page(visit, case, "verification.html", verdict=verdict, head=head)


@router.get(f"{CASE}/progress")
async def progress(visit: CurrentVisit, case: CurrentCase) -> dict[str, Any]:
    job = visit.queue.job_of(case.number)
    if job is None or job.started is None:
        return {"busy": job is not None, "seconds": None, "stages": []}
    stages = [[name, *counts] for name, counts in job.stages.items()]
    return {"busy": True, "seconds": round(time.monotonic() - job.started), "stages": stages}


@router.post(f"{CASE}/cancel")
def cancel(visit: CurrentVisit, case: CurrentCase) -> Response:
    visit.queue.cancel(case.number)
    return visit.go(case.address)


@router.post(f"{CASE}/name")
def rename(visit: CurrentVisit, case: CurrentCase, form: Form) -> Response:
    with visit.workspace.editing(case.number) as edited:
        edited.name = tidy_name(field(form, "name")) or edited.name
    return visit.go(case.address + field(form, "back"))


def tidy_name(typed: str) -> str:
    return " ".join(typed.split())[:NAME_CHARACTERS]


@router.post(f"{CASE}/delete")
def delete(visit: CurrentVisit, case: CurrentCase) -> Response:
    with visit.queue.interrupting(case.number):
        visit.workspace.delete(case.number)
    return visit.go(f"{SECTIONS[case.kind]}/")


@router.post(f"{CASE}/again")
def again(visit: CurrentVisit, case: CurrentCase, form: Form) -> Response:
    """A new draft with this audit's answers and side files and, unless it is for new data, its prices."""
    purpose = field(form, "for")
    draft = visit.begin(form, lambda: _copy(visit, case, purpose))
    return visit.go(draft.address + (purpose if purpose in ("question", "matches") else "data"))


def _copy(visit: Visit, case: CaseRecord, purpose: str) -> CaseRecord:
    kind = "watch" if purpose == "watch" else "audit"
    dropped = {"watch": _NOT_WATCHED, "data": controls.ABOUT_ONE_FILE}.get(purpose, ())
    options = {key: value for key, value in case.options.items() if key not in dropped}
    name = tidy_name(case.title if kind == "watch" else f"{case.title} (again)")
    answered = answered_tables(case, last_survey(visit.storage, case).previews) if purpose == "data" else []
    draft = visit.workspace.create(kind, name=name, options=options, owners=case.owners, answered=answered)
    for upload in case.uploads:
        if upload.role in draft.roles and not (purpose == "data" and upload.has_prices):
            source, copy = visit.storage.path(case, upload), visit.workspace.scratch() / str(draft.number)
            try:
                link(source, copy)
            except OSError:  # not every disk has links
                shutil.copyfile(source, copy)
            with visit.workspace.editing(draft.number) as draft:
                placed = place_file(visit.storage, draft, copy, upload.name, upload.role)
                draft.uploads[-1] = upload.model_copy(update={"number": placed.number}, deep=True)
    return draft


@router.get(f"{CASE}/{CHARTS}/{{name}}/{{width}}.svg")
def chart(visit: CurrentVisit, case: CurrentCase, name: str, width: str) -> Response:
    drawn = visit.chart_worker.draw(visit.storage.cache(case), name, width == "narrow")
    if drawn is None:
        raise HTTPException(404)
    return FileResponse(drawn, media_type="image/svg+xml")
