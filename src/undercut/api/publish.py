"""Writing a result's folder and its entry in the evidence log, all or nothing."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from undercut.core.checkpoints import Checkpoints
from undercut.core.errors import InputError
from undercut.evidence.canonical import canonical_bytes, sha256_hex
from undercut.evidence.disk import check_writable
from undercut.evidence.entry import DRAWN_WITH, Statement
from undercut.evidence.folder import RECEIPT, RESULT, USUAL_FILES, check_names, staging
from undercut.evidence.keys import read_private_key
from undercut.evidence.log import PathLike, check_log, log_path, waiting_for_writers, writing
from undercut.evidence.ownership import replaceable
from undercut.evidence.timestamps import check_address, request_timestamp
from undercut.report.choice import FORMATS, report_names

# A log is shown to outsiders, so it names no seller and no outcome.
LOGGED_FIELDS = ("method", "input_hash", "study", "design_hash")

Render = Callable[[str], Mapping[str, bytes]]
"""From the document's hash to its views, by file name."""


@dataclass(frozen=True)
class Serialised:
    """A result as the bytes of its result.json."""

    data: bytes
    digest: str
    kind: str
    details: Mapping[str, str]


def check(
    out: PathLike,
    *,
    kind: str | None = None,
    views: Collection[str] = (),
    inputs: Collection[Path] = (),
    log: PathLike | None = None,
    sign: PathLike | None = None,
    timestamp: str | None = None,
) -> None:
    """Raise now what `publish` would raise after the long work. Writes nothing and contacts no one.

    `views` names the files that a result of this `kind` will have, and `inputs` those that it is made from.
    """
    folder, path = Path(out), log_path(log)
    check_writable(folder, "--out")
    check_names(folder, USUAL_FILES)
    taken = (folder, *folder.resolve().parents, *(folder / name for name in (*USUAL_FILES, *views)))
    if path.resolve() in {place.resolve() for place in taken}:
        raise InputError(f"{path}: is needed for the output in {folder}. Choose another --log.")
    logged = check_log(path)
    if sign is not None:
        read_private_key(Path(sign))
    if timestamp is not None:
        check_address(timestamp)
    with waiting_for_writers(path):
        replaceable(folder, kind, views, logged, inputs)


def publish(
    result: BaseModel,
    out: PathLike,
    render: Render,
    *,
    inputs: Collection[Path] = (),
    details: Mapping[str, str] | None = None,
    log: PathLike | None = None,
    sign: PathLike | None = None,
    timestamp: str | None = None,
) -> str:
    """Write result.json, its views and its receipt to `out`, log them, and return the document's hash.

    Whatever `check` was told, no view is written over a file that is not an earlier result's.
    """
    check(out, log=log, sign=sign, timestamp=timestamp)
    document = serialise(result)
    views = render(document.digest)
    record(document, views, out, inputs=inputs, details=details, log=log, sign=sign, timestamp=timestamp)
    return document.digest


def serialise(result: BaseModel) -> Serialised:
    fields = result.model_dump(mode="json")
    data = _document(fields)
    return Serialised(data, sha256_hex(data), fields["kind"], _details(fields))


def record(
    document: Serialised,
    views: Mapping[str, bytes],
    out: PathLike,
    *,
    inputs: Collection[Path],
    details: Mapping[str, str] | None,
    log: PathLike | None,
    sign: PathLike | None,
    timestamp: str | None,
) -> None:
    folder, kind, digest = Path(out), document.kind, document.digest
    key = None if sign is None else read_private_key(Path(sign))
    statement = Statement(
        kind=kind,
        document=digest,
        views={name: sha256_hex(data) for name, data in views.items()},
        details={**document.details, **(details or {}), **_drawing_details(views)},
        timestamp=None if timestamp is None else request_timestamp(timestamp, digest),
    )
    with writing(log_path(log)) as writer:
        stale = replaceable(folder, kind, views, writer.entries, inputs)
        with staging(folder) as staged:
            staged.add({**views, RESULT: document.data})
            with writer.appending(statement, key) as entry:
                staged.add({RECEIPT: entry.line + b"\n"})
                staged.commit(stale)
    with suppress(OSError):  # the document stands, whether or not its checkpoints can be removed
        Checkpoints(folder, digest).clear()


def _document(fields: Mapping[str, Any]) -> bytes:
    try:
        return canonical_bytes(fields)
    except ValueError as error:
        raise InputError(
            f"The result cannot be stored exactly: {error}. Change the setting that has this value."
        ) from None


def _details(fields: Mapping[str, Any]) -> dict[str, str]:
    return {name: fields[name] for name in LOGGED_FIELDS if isinstance(fields.get(name), str)}


def _drawing_details(views: Collection[str]) -> dict[str, str]:
    if not set(views) & set(report_names(FORMATS)):
        return {}
    from undercut.report.render import drawing_fingerprint

    return {DRAWN_WITH: drawing_fingerprint()}
