"""The evidence log's format: a hash chain of entries. Each has a body, a hash and perhaps a signature."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import StringConstraints, ValidationError

from undercut.core.errors import InputError, VerificationError
from undercut.core.releases import VERSION
from undercut.core.results.base import Record
from undercut.evidence import keys
from undercut.evidence.canonical import canonical_bytes, sha256_hex

FORMAT = 1
NO_PREVIOUS = "0" * 64
DRAWN_WITH = "drawn_with"
"""The detail that stands for the fonts and libraries with which the reports were drawn."""
ISSUED = "issued"
"""The detail that gives the date of issue, in UTC, which an audit's reports show."""
WATCH = "watch"
UPDATE, FOLLOWS = "look", "follows"
"""The details of a watch's entry: the update's number, and the hash of the previous update's entry."""
STATE, STATE_VIEW = "state", "state.zip"
"""The detail with the hash of a watch's private state. Release 0.2.0 listed the state among the views."""

_LINE = re.compile(rb'\{"body":(\{.*\}),"hash":"([0-9a-f]{64})","signature":(?:null|"([A-Za-z0-9+/=]+)")\}')

Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
# A receipt may come from anyone, so the files that it names must lie inside its own folder.
FileName = Annotated[str, StringConstraints(pattern=r"^[^./\\:\x00][^/\\:\x00]*$")]

LINE_START = b'{"body":'


class Statement(Record):
    """What an entry puts on record."""

    kind: str
    document: Sha256
    views: dict[FileName, Sha256] = {}
    details: dict[str, str] = {}
    timestamp: str | None = None
    """An RFC 3161 response for `document`, in base64."""

    @property
    def public_views(self) -> list[str]:
        return [name for name in self.views if name != STATE_VIEW]


class Body(Statement):
    """A statement with its place in the chain."""

    format: Literal[1] = 1
    number: int
    previous: Sha256
    time: str
    """By the writer's own clock, which proves nothing."""
    release: str
    signer: str | None


@dataclass(frozen=True)
class Entry:
    body: Body
    hash: str
    line: bytes
    """As stored, without the line ending."""


def seal(statement: Statement, last: Entry | None, key: Ed25519PrivateKey | None) -> Entry:
    """The entry that follows `last`."""
    body = Body(
        **statement.model_dump(),
        number=last.body.number + 1 if last else 1,
        previous=last.hash if last else NO_PREVIOUS,
        time=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        release=VERSION,
        signer=keys.signer_name(key.public_key()) if key else None,
    )
    fields = body.model_dump()
    message = canonical_bytes(fields)
    digest = sha256_hex(message)
    signature = keys.sign(key, message) if key else None
    return Entry(body, digest, canonical_bytes({"body": fields, "hash": digest, "signature": signature}))


def parse_entry(line: bytes, place: str) -> Entry:
    """Check everything that a line can show by itself. `place` starts each message."""
    parts = _LINE.fullmatch(line)
    if parts is None:
        raise VerificationError(
            "{place}: is not an entry as Undercut writes one. It was edited or damaged.",
            code="not_an_entry",
            place=place,
        )
    message, digest, signature = parts[1], parts[2].decode(), parts[3]
    if sha256_hex(message) != digest:
        raise _edited(place, "Its content does not match its hash.", "wrong_entry_hash")
    body = _parse_body(message, place)
    if body.signer is None:
        intact = signature is None
    else:
        intact = signature is not None and keys.is_signed_by(body.signer, signature.decode(), message)
    if not intact:
        raise _edited(place, "Its signature does not match its content.", "wrong_signature")
    return Entry(body, digest, line)


def _parse_body(message: bytes, place: str) -> Body:
    try:
        body = Body.model_validate_json(message, strict=True)
        # A repeated key could show one value to this program and another to a reader's own tools.
        if canonical_bytes(body.model_dump()) == message:
            return body
    except ValidationError as error:
        for problem in error.errors():
            if problem["loc"] == ("format",):
                refuse_newer_format(problem["input"], FORMAT, place)
    except ValueError:
        pass
    raise _edited(place, "Its fields are not those that Undercut writes.", "wrong_entry_fields")


def _edited(place: str, sign: str, code: str) -> VerificationError:
    return VerificationError("{place}: the entry was edited. " + sign, code=code, place=place)


def refuse_newer_format(found: object, known: int, place: str) -> None:
    if isinstance(found, int) and found > known:
        raise InputError(
            "{place}: has format {found}, and this release reads formats up to {known}. Upgrade Undercut.",
            code="newer_format",
            place=place,
            found=found,
            known=known,
        )


@dataclass(frozen=True)
class Chain:
    entries: tuple[Entry, ...]
    torn: bytes
    """What an interrupted append left after the last whole line."""


def looks_like_log(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix == ".jsonl" or file.read(len(LINE_START)) == LINE_START


def parse_chain(data: bytes, path: Path) -> Chain:
    """Recompute every hash, link and signature. Raises VerificationError at the first line that fails."""
    lines = data.split(b"\n")
    torn = lines.pop() if _is_torn(lines[-1]) else b""
    entries: list[Entry] = []
    for number, stored in enumerate(lines, start=1):
        if line := stored.removesuffix(b"\r"):
            place = f"{path}, line {number}"
            entry = parse_entry(line, place)
            _check_link(entry, entries, place)
            entries.append(entry)
    return Chain(tuple(entries), torn)


def _is_torn(tail: bytes) -> bool:
    """An append that stops early leaves the start of an object, or the zeros of an unwritten block."""
    if not tail.startswith((b"{", b"\0")):
        return False
    try:
        json.JSONDecoder().raw_decode(tail.decode(errors="replace"))
    except (ValueError, RecursionError):
        return True
    return False


def _check_link(entry: Entry, earlier: list[Entry], place: str) -> None:
    expected = len(earlier) + 1
    if entry.body.number != expected:
        cause = "removed or reordered" if entry.body.number > expected else "repeated or inserted"
        raise VerificationError(
            "{place}: holds entry {found} where entry {expected} belongs. Entries were {cause}.",
            code="entry_out_of_order",
            place=place,
            found=entry.body.number,
            expected=expected,
            cause=cause,
        )
    if entry.body.previous != (earlier[-1].hash if earlier else NO_PREVIOUS):
        raise VerificationError(
            "{place}: entry {number} does not carry the hash of the entry before it. "
            "One of the two was replaced.",
            code="broken_link",
            place=place,
            number=expected,
        )


def update_details(previous: Entry | None) -> dict[str, str]:
    """Each update of a watch names the one before it, so that none can be left out."""
    if previous is None:
        return {UPDATE: "1"}
    return {UPDATE: str(int(previous.body.details[UPDATE]) + 1), FOLLOWS: previous.hash}
