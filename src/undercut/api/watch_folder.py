"""A watch's folder, between calls."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from undercut.api.job import Delivery
from undercut.audit.watch.state import State, load_state
from undercut.core.errors import InputError, VerificationError
from undercut.core.results.watch import WatchResult
from undercut.evidence.canonical import sha256_hex
from undercut.evidence.chain import Entry
from undercut.evidence.disk import write_new
from undercut.evidence.folder import (
    RECEIPT,
    RESULT,
    finish_commit,
    is_half_committed,
    open_result,
    read_receipt,
)
from undercut.evidence.log import check_log, log_path, writing
from undercut.evidence.verification import KIND, STATE

DELIVERY = ".delivery.json"
"""Where and how the last look was recorded. Paths have no place in a result, so they are kept here."""
UNANNOUNCED = ".unannounced"
"""While it exists, the alarms from the position that it holds may not have been shown to anyone."""
_PATHS = ("log", "sign")


@dataclass(frozen=True)
class Kept:
    result: WatchResult
    state: State
    entry: Entry


def recall_delivery(folder: Path, given: Delivery) -> Delivery:
    """What a call leaves unsaid is done as it was last time."""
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
    stored = {key: path and _from(folder, path) for key, path in paths.items()}
    text = json.dumps(stored | {"report": sorted(delivery.report), "timestamp": delivery.timestamp})
    _write(folder / DELIVERY, text)


def count_announced(folder: Path, alarms: int) -> int:
    """Of the `alarms` on record. A call that was killed may have raised some and told no one."""
    return int((folder / UNANNOUNCED).read_text()) if (folder / UNANNOUNCED).is_file() else alarms


def expect_to_announce(folder: Path, first: int) -> None:
    _write(folder / UNANNOUNCED, str(first))


def _write(path: Path, text: str) -> None:
    (draft := path.with_name(f"{path.name}.new")).unlink(missing_ok=True)
    write_new(draft, text.encode())
    draft.replace(path)


def _from(folder: Path, path: Path) -> str:
    try:
        return os.path.relpath(path.resolve(), folder.resolve())
    except ValueError:  # on another drive
        return str(path.resolve())


def recover(folder: Path, log: Path) -> None:
    """Put in place a look that was logged by a call that was then killed."""
    if is_half_committed(folder) and log.is_file():
        with writing(log) as writer:
            finish_commit(folder, [entry for entry in writer.entries if entry.body.kind == KIND])


def open_watch(folder: Path, log: Path) -> Kept | None:
    """None if no watch is kept in the folder."""
    try:
        entry = read_receipt(folder)
    except VerificationError as error:
        raise InputError(f"{error} Restore it, or copy the watch's last line of the log into it.") from None
    if entry is None and (folder / STATE).exists():
        raise InputError(f"{folder / RECEIPT}: is missing. Copy the watch's last line of the log into it.")
    if entry is None or entry.body.kind != KIND:
        return None
    if entry not in check_log(log):
        raise InputError(
            f"{log}: does not hold this watch's last look, and a watch keeps to one log. Name it with --log."
        )
    data = {}
    for name, digest in {RESULT: entry.body.document, STATE: entry.body.views.get(STATE)}.items():
        data[name] = (folder / name).read_bytes() if (folder / name).is_file() else b""
        if sha256_hex(data[name]) != digest:
            raise InputError(
                f"{folder / name}: is missing or was changed, so the watch cannot go on from it. Restore it, "
                "or give all the files to a new watch in another folder."
            )
    return Kept(open_result(folder, WatchResult), load_state(data[STATE], str(folder / STATE)), entry)
