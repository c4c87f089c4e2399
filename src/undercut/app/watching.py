"""A watch in the app: looking at new files, adding them, and amending what it has taken."""

from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import Any

from pydantic import BaseModel, ValidationError

from undercut.api.watch import watch_prices
from undercut.app.bundle import signing_key
from undercut.app.question import question_stamp
from undercut.app.survey import take_survey
from undercut.app.workspace import CaseRecord, Storage, fingerprint, save
from undercut.core.results.watch import WatchResult
from undercut.core.runner import Progress
from undercut.evidence.folder import open_result
from undercut.report.watch import badge


class DryRun(BaseModel):
    stamp: str
    result: WatchResult


def last_entry(storage: Storage, case: CaseRecord) -> str:
    """The hash of its last update's entry in the log."""
    return receipt.hash if (receipt := storage.receipt(case)) else ""


def _stamp(storage: Storage, case: CaseRecord) -> str:
    return fingerprint(question_stamp(case), last_entry(storage, case))


def _dry_run_path(storage: Storage, case: CaseRecord) -> Path:
    return storage.cache(case) / "dry-run.json"


def current_preview(storage: Storage, case: CaseRecord) -> WatchResult | None:
    """None if the files that wait have not been tried on the watch as it now stands."""
    with suppress(OSError, ValidationError):
        made = DryRun.model_validate_json(_dry_run_path(storage, case).read_bytes())
        return made.result if made.stamp == _stamp(storage, case) else None
    return None


def preview_update(storage: Storage, case: CaseRecord, progress: Progress, cancel: Event) -> dict[str, Any]:
    result = _give_files(storage, case, progress, cancel=cancel, dry_run=True)
    save(_dry_run_path(storage, case), DryRun(stamp=_stamp(storage, case), result=result).model_dump_json())
    return {"uploads": case.uploads}


def update_watch(storage: Storage, case: CaseRecord, progress: Progress, cancel: Event) -> dict[str, Any]:
    assert case.job
    before, amendment = last_entry(storage, case), case.job.amendment
    if amendment is None:
        warnings = list(case.warnings)  # a watch gives each warning only once
        result = _give_files(storage, case, progress, cancel=cancel, warn=warnings.append)
        news = before != last_entry(storage, case)
        return summary(result) | {
            "uploads": [upload.model_copy(update={"taken": True}) for upload in case.uploads],
            "warnings": warnings,
            "notice": "" if news else "There was nothing new in those files, so the watch stands as it did.",
        }
    if amendment.after == before:
        action: dict[str, Any] = {amendment.action: True}
        watch_prices(out=storage.result(case), progress=progress, cancel=cancel, **action)
    return summary(open_result(storage.result(case), WatchResult))


def summary(result: WatchResult) -> dict[str, Any]:
    """The fields of a case that the list of watches shows."""
    return {"outcome": result.outcome, "badge": badge(result), "headline": f"Scored {result.scored}"}


def _give_files(storage: Storage, case: CaseRecord, progress: Progress, **call: Any) -> WatchResult:
    take_survey(storage, case, progress, preview_only=True)
    prices, side = storage.inputs(case)
    keywords: dict[str, Any] = case.keywords | side | call
    if not storage.has_result(case):  # after its first call, a watch remembers its log
        keywords["log"] = storage.log
    keywords["sign"] = signing_key(storage) if keywords.get("sign") else None
    return watch_prices(prices or None, out=storage.result(case), progress=progress, **keywords)
