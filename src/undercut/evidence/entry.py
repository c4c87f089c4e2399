"""One line of the evidence log: a body, the body's hash and, optionally, its signature."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Annotated, Literal

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import StringConstraints, ValidationError

from undercut.core.errors import InputError, VerificationError
from undercut.core.results.base import Record
from undercut.evidence import keys
from undercut.evidence.canonical import canonical_bytes, sha256_hex

FORMAT = 1
NO_PREVIOUS = "0" * 64
DRAWN_WITH = "drawn_with"
"""The detail that stands for the fonts and libraries with which the reports were drawn."""

_LINE = re.compile(rb'\{"body":(\{.*\}),"hash":"([0-9a-f]{64})","signature":(?:null|"([A-Za-z0-9+/=]+)")\}')

Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
# A receipt may come from anyone, so the files that it names must lie inside its own folder.
FileName = Annotated[str, StringConstraints(pattern=r"^[^./\\:\x00][^/\\:\x00]*$")]


class Statement(Record):
    """What an entry puts on record."""

    kind: str
    document: Sha256
    views: dict[FileName, Sha256] = {}
    details: dict[str, str] = {}
    timestamp: str | None = None
    """An RFC 3161 response for `document`, in base64."""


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
        release=version("undercut"),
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
        raise VerificationError(f"{place}: is not an entry as Undercut writes one. It was edited or damaged.")
    message, digest, signature = parts[1], parts[2].decode(), parts[3]
    if sha256_hex(message) != digest:
        raise VerificationError(f"{place}: the entry was edited. Its content does not match its hash.")
    body = _parse_body(message, place)
    if body.signer is None:
        intact = signature is None
    else:
        intact = signature is not None and keys.is_signed_by(body.signer, signature.decode(), message)
    if not intact:
        raise VerificationError(f"{place}: the entry was edited. Its signature does not match its content.")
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
    raise VerificationError(f"{place}: the entry was edited. Its fields are not those that Undercut writes.")


def refuse_newer_format(found: object, known: int, place: str) -> None:
    if isinstance(found, int) and found > known:
        raise InputError(
            f"{place}: has format {found}, and this release reads formats up to {known}. Upgrade Undercut."
        )
