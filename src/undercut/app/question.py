"""A case's question, as it was checked against its files before the run."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from undercut.app.survey import stamp_of
from undercut.app.workspace import CaseRecord, Storage, StoredMessage, fingerprint


class AvailableTest(BaseModel):
    test: str
    ready: bool
    note: StoredMessage
    """What it rests on if it is ready, and otherwise what it needs."""


class QuestionCheck(BaseModel):
    stamp: str = ""
    problem: StoredMessage = ""
    """Why the question cannot be run. If it can, the fields below are set."""
    tests: list[AvailableTest] = []
    notes: list[str] = []
    """What the audit will leave out."""


def question_stamp(case: CaseRecord) -> str:
    return fingerprint(stamp_of(case), case.options)


def check_path(storage: Storage, case: CaseRecord) -> Path:
    return storage.cache(case) / "check.json"


def current_check(storage: Storage, case: CaseRecord) -> QuestionCheck | None:
    """None if the question as it now stands has not been checked."""
    with suppress(OSError, ValidationError):
        check = QuestionCheck.model_validate_json(check_path(storage, case).read_bytes())
        return check if check.stamp == question_stamp(case) else None
    return None
