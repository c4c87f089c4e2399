"""A watch's folder between calls: its lock, its private state, and recovery after a kill."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from undercut.api.job import Delivery
from undercut.audit.watch.state import State, load_state
from undercut.core.errors import InputError, VerificationError
from undercut.core.messages import Option, Remedy
from undercut.core.results.watch import WatchResult
from undercut.evidence.canonical import sha256_hex
from undercut.evidence.chain import STATE, STATE_VIEW, WATCH, Entry
from undercut.evidence.disk import check_writable, write_new
from undercut.evidence.folder import (
    RECEIPT,
    RESULT,
    finish_commit,
    is_half_committed,
    open_result,
    read_receipt,
)
from undercut.evidence.log import check_log, log_path, writing

LOCK = ".watch.lock"
LOCK_TIMEOUT_S = 1800
DELIVERY = ".delivery.json"
"""Where and how the last update was recorded. Paths have no place in a result, so they are kept here."""
UNANNOUNCED = ".unannounced"
"""While it exists, the updates after the number that it holds may not have been shown to anyone."""
_PATHS = ("log", "sign")


@dataclass(frozen=True)
class StoredWatch:
    result: WatchResult
    state: State
    entry: Entry


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system frees the lock of a process that is killed."""
    check_writable(folder, "out")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / LOCK).acquire(LOCK_TIMEOUT_S)
    except Timeout:
        raise InputError(
            "{folder}: another call has been updating this watch for {minutes} minutes. "
            "Let it finish, then give these files again.",
            code="locked",
            folder=folder,
            minutes=LOCK_TIMEOUT_S // 60,
        ) from None
    with held:
        yield


def recall_delivery(folder: Path, given: Delivery) -> Delivery:
    """The log, key, reports and timestamp that a call does not name are those of the last call."""
    begun = (folder / RECEIPT).exists() or is_half_committed(folder)
    if not (begun and (folder / DELIVERY).is_file()):
        return given
    stored: dict[str, Any] = json.loads((folder / DELIVERY).read_bytes())
    stored |= {key: Path(os.path.normpath(folder.resolve() / stored[key])) for key in _PATHS if stored[key]}
    if not stored["log"].exists():  # the folder was moved without it
        del stored["log"]
    kept = {name: getattr(given, name) for name in given.model_fields_set}
    return given.model_copy(update=stored | {"report": frozenset(stored["report"])} | kept)


def remember_delivery(folder: Path, delivery: Delivery) -> None:
    paths = {"log": log_path(delivery.log), "sign": delivery.sign}
    stored = {key: path and _relative_path(folder, path) for key, path in paths.items()}
    text = json.dumps(stored | {"report": sorted(delivery.report), "timestamp": delivery.timestamp})
    _replace(folder / DELIVERY, text.encode())


def count_announced(folder: Path, updates: int) -> int:
    """Of the `updates` on record. A call that was killed may have raised an alarm and told no one."""
    return int((folder / UNANNOUNCED).read_text()) if (folder / UNANNOUNCED).is_file() else updates


def stage_update(folder: Path, state: bytes, announced: int) -> None:
    """The new state lies beside the old until the log's entry, which holds its hash, chooses between them."""
    _replace(_state_path(folder, sha256_hex(state)), state)
    _replace(folder / UNANNOUNCED, str(announced).encode())


def finish_update(folder: Path) -> None:
    (folder / UNANNOUNCED).unlink(missing_ok=True)
    if (entry := read_receipt(folder)) and STATE in entry.body.details:
        for path in {*folder.glob(".state-*"), folder / STATE_VIEW} - {
            _state_path(folder, entry.body.details[STATE])
        }:
            path.unlink(missing_ok=True)


def _state_path(folder: Path, digest: str) -> Path:
    return folder / f".state-{digest[:16]}.zip"


def _replace(path: Path, data: bytes) -> None:
    (draft := path.with_name(f"{path.name}.new")).unlink(missing_ok=True)
    write_new(draft, data)
    draft.replace(path)


def _relative_path(folder: Path, path: Path) -> str:
    try:
        return os.path.relpath(path.resolve(), folder.resolve())
    except ValueError:  # on another drive
        return str(path.resolve())


def recover(folder: Path, log: Path) -> None:
    """Put in place an update that was logged by a call that was then killed."""
    if is_half_committed(folder) and log.is_file():
        with writing(log) as writer:
            finish_commit(folder, [entry for entry in writer.entries if entry.body.kind == WATCH])


def open_watch(folder: Path, log: Path) -> StoredWatch | None:
    """None if no watch is kept in the folder."""
    try:
        entry = read_receipt(folder)
    except VerificationError as error:
        remedy = "Restore it, or copy the watch's last line of the log into it."
        raise InputError(error.message.followed_by(remedy)) from None
    if entry is None and (folder / RESULT).exists() and (folder / DELIVERY).exists():
        raise InputError(
            "{file}: is missing. Copy the watch's last line of the log into it.",
            code="no_receipt",
            file=folder / RECEIPT,
        )
    if entry is None or entry.body.kind != WATCH:
        return None
    if entry not in check_log(log):
        raise InputError(
            "{log}: does not hold this watch's last update, and a watch keeps to one log. {remedy}",
            code="not_in_log",
            log=log,
            remedy=Remedy("Name it with {option}.", code="name_the_log", option=Option("log")),
        )
    digest = entry.body.details.get(STATE)
    path = _state_path(folder, digest) if digest else folder / STATE_VIEW
    _unchanged(folder / RESULT, entry.body.document)
    state, result = (
        _unchanged(path, digest or entry.body.views.get(STATE_VIEW)),
        open_result(folder, WatchResult),
    )
    return StoredWatch(result, load_state(state, str(path), len(result.looks)), entry)


def _unchanged(path: Path, digest: str | None) -> bytes:
    data = path.read_bytes() if path.is_file() else b""
    if sha256_hex(data) != digest:
        raise InputError(
            "{file}: is missing or was changed, so the watch cannot go on from it. Restore it, or give "
            "all the files to a new watch in another folder.",
            code="watch_changed",
            file=path,
        )
    return data
