"""The two pages before a run: how the files are read, and what the user wants to know."""

import csv
from collections.abc import Iterable

from fastapi import APIRouter, HTTPException
from fastapi.responses import Response

from undercut.app import controls, forms
from undercut.app.available_tests import available_tests
from undercut.app.listings import whole_number
from undercut.app.pages.cases import editable_controls, tidy_name
from undercut.app.pages.uploads import forget_verdict
from undercut.app.pages.visit import CASE, CurrentCase, CurrentVisit, Form, Redirect, Visit, field
from undercut.app.survey import Survey, last_survey, stamp_of
from undercut.app.wording import asked_for, reworded
from undercut.app.workspace import CaseRecord
from undercut.core.results.base import Reading

router = APIRouter()


def _draft(visit: Visit, case: CaseRecord) -> tuple[CaseRecord, Survey, bool]:
    """The case, its survey, and whether the survey is up to date. If it is not, a new one is started."""
    if case.kind == "verification" or case.is_busy("run") or visit.storage.has_result(case):
        raise Redirect(case.address)
    survey = last_survey(visit.storage, case)
    fresh = survey.stamp == stamp_of(case) and not case.is_busy()
    stopped = case.job is not None and case.job.name == "read"
    if not (fresh or stopped) and (case.uploads or case.sample):
        case = visit.queue.start(case.number, "read")
    return case, survey, fresh


@router.get(f"{CASE}/data")
def data(visit: CurrentVisit, case: CurrentCase) -> Response:
    case, survey, fresh = _draft(visit, case)
    if fresh and not survey.problem and visit.query.get("then") == "question":
        raise Redirect(f"{case.address}question")
    unplaced = {key: one for key, one in editable_controls(visit, case).items() if key in controls.READING}

    def place(keys: Iterable[str]) -> list[forms.FilledControl]:
        """Each control appears once: beside the first message that asks for it, or else in its group."""
        return [forms.fill(key, case.options, survey) for key in keys if unplaced.pop(key, None)]

    def with_controls(messages: list[str]) -> list[tuple[str, list[forms.FilledControl]]]:
        asking = [(message, asked_for(message)) for message in messages if fresh]
        return [
            (message, [one.as_asked(asked[one.key]) for one in place(asked)]) for message, asked in asking
        ]

    remarks = [survey.problem] if survey.problem else survey.things_to_check()

    def account(reading: Reading) -> Reading:
        notes = tuple(note for note in reading.notes if note not in remarks)
        return reworded(reading.model_copy(update={"notes": notes}), survey.messages)

    return visit.page(
        "data.html",
        case=case,
        survey=survey if fresh else None,
        remarks=with_controls(remarks),
        accounts={role: account(reading) for role, reading in survey.readings().items()},
        row_warnings=with_controls(survey.warnings(of_rows=True)),
        columns=place(controls.MAIN_COLUMNS),
        groups={
            title: [one for one in place(group) if one.choices or one.control.widget != "choices"]
            for title, group in controls.GROUPS.items()
        },
    )


@router.get(f"{CASE}/question")
def question(visit: CurrentVisit, case: CurrentCase) -> Response:
    case, survey, fresh = _draft(visit, case)
    if not fresh or survey.problem:
        raise Redirect(f"{case.address}data" + "?then=question" * (not fresh))
    visit.queue.warm_up("run")
    filled = {key: forms.fill(key, case.options, survey) for key in controls.QUESTION}
    tests = available_tests(case, survey)
    return visit.page("question.html", case=case, survey=survey, filled=filled, available_tests=tests)


@router.post(f"{CASE}/answers")
def answers(visit: CurrentVisit, case: CurrentCase, form: Form) -> Response:
    """Every form of answers comes here. Its button says what is to happen next."""
    then, finished = field(form, "then"), visit.storage.has_result(case)
    if case.is_busy("run", "index"):
        raise Redirect(case.address)
    with visit.queue.interrupting(case.number):
        if allowed := editable_controls(visit, case):
            _take(visit, case, form, allowed)
        if then == "run" and case.kind != "verification" and (case.pending or case.kind == "audit"):
            visit.queue.start(case.number, "index" if finished and case.kind == "audit" else "run")
    if then == "run" or finished or case.kind == "verification":
        return visit.go(case.address)
    edited = visit.workspace.get(case.number)
    # A changed answer may raise new questions, which the user must see before going on.
    unchanged = edited is not None and stamp_of(edited) == stamp_of(case)
    return visit.go(case.address + ("question" if then == "question" and unchanged else "data"))


def _take(visit: Visit, case: CaseRecord, form: Form, allowed: dict[str, controls.Control]) -> None:
    with visit.workspace.editing(case.number) as edited:
        edited.options = forms.answered(edited.options, form, allowed)
        edited.name = tidy_name(field(form, "name")) or edited.name
        for upload in edited.pending:
            if role := field(form, f"role-{upload.number}"):
                if role not in case.roles:
                    raise HTTPException(400, "A file cannot be marked as that.")
                upload.role = role
    visit.workspace.remove_file(case.number, whole_number(field(form, "remove")))
    forget_verdict(visit, case)
    if "owner" in allowed and any(map(str.strip, form.get("owned-by", ()))):
        _list_owners(visit, case, zip(form.get("owned", ()), form["owned-by"], strict=False))


def _list_owners(visit: Visit, case: CaseRecord, owners: Iterable[tuple[str, str]]) -> None:
    """Typed owners become an ordinary side file, so that a replay and the command line have them too."""
    path = visit.workspace.scratch() / str(case.number)
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = [(seller, tidy_name(owner) or seller) for seller, owner in owners]
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([("seller", "owner"), *rows])
    visit.workspace.add_file(case.number, path, "owners.csv", "sellers")
