"""The page on which proposed matches are reviewed, side by side."""

from fastapi import APIRouter, HTTPException
from fastapi.responses import JSONResponse, Response

from undercut.app.listings import whole_number
from undercut.app.pages.visit import CASE, CurrentCase, CurrentVisit, Form, Redirect, Visit, field
from undercut.app.review import FILE_NAME, Review, current_review, keep, marked_words
from undercut.app.workspace import CaseRecord
from undercut.panel.side_tables.products import NO, REVIEW, STATUSES, YES

PAGE_SIZE = 50

router = APIRouter()


def _is_open(visit: Visit, case: CaseRecord) -> bool:
    """Matches can change until an audit runs, and in a watch whenever new prices wait to be added."""
    finished = case.kind != "watch" and visit.storage.has_result(case)
    has_prices = any(upload.has_prices for upload in case.pending)
    return case.kind != "verification" and has_prices and not (finished or case.is_busy("run", "index"))


@router.get(f"{CASE}/matches")
def matches(visit: CurrentVisit, case: CurrentCase) -> Response:
    with visit.workspace.lock:
        if not _is_open(visit, case := visit.current(case)):
            raise Redirect(case.address)
        review = None if case.is_busy("read", "match") else current_review(visit.storage, case)
        if review is None:
            failed = case.job and case.job.name == "match" and not case.is_busy()
            if not failed or "again" in visit.query:
                case = visit.queue.start(case.number, "match")
            if "again" in visit.query:
                raise Redirect(f"{case.address}matches")
            return visit.page("matches.html", case=case, review=None)
        if review.upload is None:
            keep(visit.workspace, case.number, review)
    waiting = (n for n, one in enumerate(review.proposals) if review.status(one) == REVIEW)
    last = max(0, len(review.proposals) - 1) // PAGE_SIZE + 1
    page = min(last, whole_number(visit.query.get("page", "")) or next(waiting, 0) // PAGE_SIZE + 1)
    return visit.page(
        "matches.html",
        case=visit.current(case),
        review=review,
        counts=review.counts(),
        shown=list(enumerate(review.proposals))[(page - 1) * PAGE_SIZE : page * PAGE_SIZE],
        page=page,
        last=last,
        marked_words=marked_words,
        onward="./" if visit.storage.has_result(case) else "question",
    )


@router.put(f"{CASE}/matches")
def decide(visit: CurrentVisit, case: CurrentCase, form: Form) -> Response:
    """The answer has no `upload` if the page was out of date, and then nothing is changed."""
    number, status = whole_number(field(form, "proposal")), field(form, "status")
    with visit.workspace.lock:
        review = _editable(visit, visit.current(case))
        if review is None or field(form, "upload") != str(review.upload):
            return JSONResponse({})
        if not number or number > len(review.proposals) or status not in (YES, NO, REVIEW):
            raise HTTPException(404)
        changed = review.decide(number - 1, status)
        keep(visit.workspace, case.number, review)
    counts = review.counts()
    statuses = {position + 1: now for position, now in changed.items()}
    return JSONResponse(
        {"upload": review.upload, "statuses": statuses, "counts": {s: counts[s] for s in STATUSES}}
    )


def _editable(visit: Visit, case: CaseRecord) -> Review | None:
    if not _is_open(visit, case) or case.is_busy("read", "match"):
        return None
    return current_review(visit.storage, case)


@router.get(f"{CASE}/{FILE_NAME}")
def download(visit: CurrentVisit, case: CurrentCase) -> Response:
    if (review := current_review(visit.storage, case)) is None:
        raise HTTPException(404)
    return Response(
        review.as_csv(), 200, {"Content-Disposition": f'attachment; filename="{FILE_NAME}"'}, "text/csv"
    )
