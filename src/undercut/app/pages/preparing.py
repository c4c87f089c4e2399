"""The two pages before a run: how the files are read, and what the user wants to know."""

import csv
import io

from fastapi import APIRouter
from fastapi.responses import JSONResponse, Response

from undercut.app import controls, forms
from undercut.app.data_form import DataForm
from undercut.app.listings import whole_number
from undercut.app.pages.cases import editable_controls, tidy_name
from undercut.app.pages.uploads import forget_verdict
from undercut.app.pages.visit import CASE, OUTDATED, CurrentCase, CurrentVisit, Form, Redirect, Visit, field
from undercut.app.question import QuestionCheck, current_check
from undercut.app.survey import Survey, last_survey, stamp_of
from undercut.app.tables import answered_tables
from undercut.app.wording import reworded
from undercut.app.workspace import CaseRecord, place_file
from undercut.core.messages import Message, Option
from undercut.core.results.base import Reading

_NO_CLIENT = Message(
    "{client:Give}, or ask about the whole market.", code="no_client", client=Option("client")
)

router = APIRouter()


def _draft(visit: Visit, case: CaseRecord) -> tuple[CaseRecord, Survey, bool]:
    """The case, its survey, and whether the survey is up to date. If it is not, a new one is started."""
    if case.kind == "verification" or case.is_busy("run") or visit.storage.has_result(case):
        raise Redirect(case.address)
    case, survey = _with_typed_owners(visit, case), last_survey(visit.storage, case)
    fresh = survey.stamp == stamp_of(case) and not case.is_busy("read")
    stopped = case.job is not None and case.job.name == "read"
    if not (fresh or stopped) and (case.uploads or case.sample):
        case = visit.queue.start(case.number, "read")
    return case, survey, fresh


@router.get(f"{CASE}/data")
def data(visit: CurrentVisit, case: CurrentCase) -> Response:
    case, survey, fresh = _draft(visit, case)
    if fresh and not survey.problem and visit.query.get("then") == "question":
        raise Redirect(f"{case.address}question")
    form = DataForm(case, survey, editable_controls(visit, case))
    remarks = [survey.problem] if survey.problem else survey.things_to_check()

    # The list of files shows what each sheet is read as.
    sheets = [one for one in survey.messages if isinstance(one, Message) and one.code == "chosen_sheets"]

    def account(reading: Reading) -> Reading:
        notes = tuple(note for note in reading.notes if note not in (*remarks, *sheets))
        return reworded(reading.model_copy(update={"notes": notes}), survey.messages)

    return visit.page(
        "data.html",
        case=case,
        survey=survey if fresh else None,
        remarks=[form.remark(one, with_role=bool(survey.problem)) for one in remarks if fresh],
        accounts={role: account(reading) for role, reading in survey.readings().items()},
        row_warnings=[form.remark(one) for one in survey.warnings(of_rows=True) if fresh],
        columns=form.group(controls.MAIN_COLUMNS),
        groups={title: form.group(group) for title, group in controls.GROUPS.items()},
        table_sets=form.rest(),
    )


@router.get(f"{CASE}/question")
def question(visit: CurrentVisit, case: CurrentCase) -> Response:
    case, survey, fresh = _draft(visit, case)
    if not fresh or survey.problem:
        raise Redirect(f"{case.address}data" + "?then=question" * (not fresh))
    visit.queue.warm_up("run")
    filled = {key: forms.fill(key, case.options, survey) for key in controls.QUESTION}
    check = QuestionCheck(problem=_NO_CLIENT) if case.choosing_client else current_check(visit.storage, case)
    return visit.page("question.html", case=case, survey=survey, filled=filled, check=check)


@router.get(f"{CASE}/check")
def check(visit: CurrentVisit, case: CurrentCase) -> Response:
    """The part of the question's page that says what will be tried. It waits for the check."""
    return visit.page("check.html", check=_checked(visit, case))


def _checked(visit: Visit, case: CaseRecord) -> QuestionCheck:
    if case.choosing_client:
        return QuestionCheck(problem=_NO_CLIENT)
    while (check := current_check(visit.storage, case)) is None:
        if case.is_busy("run", "index") or visit.storage.has_result(case):
            raise Redirect(case.address)
        visit.queue.start(case.number, "check")
        visit.queue.wait(case.number)
        case = visit.current(case)
        if case.job and case.job.state == "failed":
            return QuestionCheck(problem=case.job.reason)
    return check


@router.put(f"{CASE}/answers")
def save_answers(visit: CurrentVisit, case: CurrentCase, form: Form) -> Response:
    """A page sends its form here each time that an answer changes."""
    taken = _take(visit, case, form)
    return JSONResponse({"revision": taken and taken.revision})


@router.post(f"{CASE}/answers")
def answers(visit: CurrentVisit, case: CurrentCase, form: Form) -> Response:
    """Every form of answers comes here. Its button says what is to happen next."""
    then, finished = field(form, "then"), visit.storage.has_result(case)
    if _take(visit, case, form) is None:
        return visit.go(f"{case.address}{field(form, 'page')}?{OUTDATED}")
    with visit.workspace.editing(case.number) as case:
        case.job = case.job if case.is_busy() else None  # whatever stopped it has been answered
    if removed := whole_number(field(form, "remove")):
        _remove(visit, case, removed)
    if case.kind == "verification" or case.is_busy("run", "index") or (finished and then != "run"):
        return visit.go(case.address)
    if then == "run":
        return _run(visit, case, finished)
    # A changed answer may raise new questions, which the user must see before going on.
    seen = last_survey(visit.storage, case).stamp == stamp_of(_with_typed_owners(visit, visit.current(case)))
    return visit.go(case.address + ("question" if then == "question" and seen else "data"))


def _run(visit: Visit, case: CaseRecord, finished: bool) -> Response:
    if not finished and _checked(visit, case).problem:
        return visit.go(f"{case.address}question#check")
    if visit.current(case).is_busy("run"):  # a second click
        return visit.go(case.address)
    with visit.queue.interrupting(case.number):
        if visit.current(case).revision != case.revision:  # another tab changed it during the check
            return visit.go(f"{case.address}question?{OUTDATED}")
        if case.pending or case.kind == "audit":
            visit.queue.start(case.number, "index" if finished and case.kind == "audit" else "run")
    return visit.go(case.address)


def _take(visit: Visit, case: CaseRecord, form: Form) -> CaseRecord | None:
    """The case with the form's answers. None if the form's page was out of date, and nothing is changed."""
    with visit.workspace.lock:
        case = visit.current(case)
        if field(form, "revision") not in ("", case.revision):
            return None
        if case.is_busy("run", "index", "verify", "read") or not (allowed := editable_controls(visit, case)):
            _answer(shown := case.model_copy(deep=True), form, controls.CONTROLS)
            return case if shown.revision == case.revision else None
        with visit.workspace.editing(case.number) as edited:
            _answer(edited, form, allowed)
        forget_verdict(visit, case)
        return edited


def _answer(case: CaseRecord, form: Form, allowed: dict[str, controls.Control]) -> None:
    case.options = forms.answered(case.options, form, allowed)
    if "client" in allowed and (scope := field(form, "scope")):
        if scope == "market":
            case.options.pop("client", None)
        case.choosing_client = scope == "firm" and "client" not in case.options
    if (name := tidy_name(field(form, "name"))) not in ("", case.title):
        case.name = name
    if "owner" in allowed and "owned" in form:
        typed = zip(form["owned"], map(tidy_name, form.get("owned-by", ())), strict=False)
        case.owners = {seller: owner for seller, owner in typed if owner}
    forms.answer_about_tables(case, form)


def _remove(visit: Visit, case: CaseRecord, number: int) -> None:
    """The answers that were about the file go with it, and come back with one that has its header."""
    with visit.queue.interrupting(case.number):
        leaving = [one for one in case.pending if one.number == number]
        visit.workspace.remove_file(case.number, number)
        with visit.workspace.editing(case.number) as edited:
            if any(one.typed for one in leaving):
                edited.owners = {}
            tables = last_survey(visit.storage, case).previews
            gone = {title for one in tables if one.upload == number for title in one.header}
            gone -= {title for one in tables if one.upload != number for title in one.header}
            if edited.options.get("label") in gone:
                del edited.options["label"]
            shared = {}
            if [one for one in case.uploads if one.has_prices] == leaving != []:
                edited.options = {
                    key: one for key, one in case.options.items() if key not in controls.READING
                }
                kept = controls.READING.keys() - controls.ABOUT_ONE_FILE
                shared = {key: one for key, one in case.options.items() if key in kept}
            for table in answered_tables(case, [one for one in tables if one.upload == number]):
                others = (
                    one for one in edited.answered if (one.name, one.header) != (table.name, table.header)
                )
                edited.answered = [*others, table.model_copy(update={"shared": shared})]


def _with_typed_owners(visit: Visit, case: CaseRecord) -> CaseRecord:
    """Typed owners become an ordinary side file, so that a replay and the command line have them too."""
    with visit.workspace.lock:
        case, text = visit.current(case), io.StringIO()
        sellers = dict(last_survey(visit.storage, case).sellers) | case.owners
        rows = sorted((seller, case.owners.get(seller, seller)) for seller in sellers)
        csv.writer(text, quoting=csv.QUOTE_ALL).writerows([("seller", "owner"), *rows])
        wanted = [text.getvalue().encode()] if case.owners else []
        made = [one for one in case.pending if one.typed]
        if case.is_busy("read") or [visit.storage.path(case, one).read_bytes() for one in made] == wanted:
            return case
        with visit.workspace.editing(case.number) as case:
            for content in wanted:
                (path := visit.workspace.scratch() / str(case.number)).write_bytes(content)
                place_file(visit.storage, case, path, "owners.csv", "sellers").typed = True
        for one in made:
            visit.workspace.remove_file(case.number, one.number)
        return visit.current(case)
