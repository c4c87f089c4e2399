"""RFC 3161 timestamps of a document's hash, from an authority that the user names.

Real authorities stray from DER, for one in the order of their certificates, and rfc3161_client's own parser
refuses that. So a response is read leniently, and its signed bytes go to OpenSSL as they came.
"""

import hashlib
from base64 import b64decode, b64encode
from dataclasses import dataclass
from datetime import UTC, datetime
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import rfc3161_client as rfc3161
from asn1crypto import cms, core, tsp
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from rfc3161_client._rust import verify as openssl

from undercut.core.errors import InputError, VerificationError
from undercut.core.messages import Option
from undercut.evidence.keys import read_pem

TIMEOUT_S = 30
MAX_RESPONSE_BYTES = 1 << 16
GRANTED = ("granted", "granted_with_mods")


class _Response(core.Sequence):  # type: ignore[misc]
    """As `tsp.TimeStampResp`, which cannot read a refusal."""

    _fields = [("status", tsp.PKIStatusInfo), ("token", cms.ContentInfo, {"optional": True})]


class _Refusal(ValueError):
    pass


@dataclass(frozen=True)
class _Stamp:
    token: bytes
    imprint: tuple[str, bytes]
    nonce: int | None
    time: datetime


def check_address(address: str) -> None:
    try:
        parts = urlsplit(address)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError(
            "{option} needs an authority's http:// or https:// address, not '{address}'.",
            code="bad_address",
            option=Option("timestamp"),
            address=address,
        )


def request_timestamp(address: str, document: str) -> str:
    """The authority's response in base64. It is sent a hash of the document's hash, and nothing else."""
    check_address(address)
    query = rfc3161.TimestampRequestBuilder(document.encode(), rfc3161.HashAlgorithm.SHA256).build()
    try:
        request = Request(address, query.as_bytes(), {"Content-Type": "application/timestamp-query"})
        with urlopen(request, timeout=TIMEOUT_S) as reply:
            data = reply.read(MAX_RESPONSE_BYTES)
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "reason", error)
        raise _no_stamp(address, "the timestamp request failed ({cause})", cause=str(cause)) from None
    try:
        stamp = _read_stamp(data)
    except _Refusal as why:
        raise _no_stamp(
            address, "the authority refused the timestamp request ({cause})", cause=str(why)
        ) from None
    except ValueError:
        raise _no_stamp(address, "the answer is not an RFC 3161 timestamp") from None
    if stamp.nonce != query.nonce or stamp.imprint != _imprint(document):
        raise _no_stamp(address, "the timestamp answers some other request")
    return b64encode(data).decode()


def _no_stamp(address: str, fault: str, **values: object) -> InputError:
    return InputError(
        "{address}: " + fault + ". Check the address and try again, or leave {option} out.",
        code="timestamp_failed",
        address=address,
        option=Option("timestamp"),
        **values,
    )


def read_roots(path: Path) -> list[x509.Certificate]:
    pem = read_pem(path)
    try:
        return x509.load_pem_x509_certificates(pem)
    except ValueError:
        raise InputError(
            "{file}: holds no certificate. {option:Give} the authority's root certificate as PEM.",
            code="no_certificate",
            file=path,
            option=Option("timestamp_root"),
        ) from None


def verify_timestamp(token: str, document: str, roots: list[x509.Certificate], place: str) -> datetime:
    """When an authority that `roots` vouch for saw the document's hash."""
    try:
        stamp = _read_stamp(b64decode(token, validate=True))
        if stamp.imprint != _imprint(document):
            raise ValueError("it is for another document")
        # The signature, and a chain that was valid for timestamping at the stamp's time.
        openssl.pkcs7_verify(stamp.token, stamp.time, [root.public_bytes(Encoding.DER) for root in roots])
    except ValueError as error:
        raise VerificationError(
            "{place}: its timestamp is not one that this authority gave for this document ({cause}).",
            code="wrong_timestamp",
            place=place,
            cause=str(error),
        ) from None
    return stamp.time


def _read_stamp(data: bytes) -> _Stamp:
    try:
        response = _Response.load(data)
        status = response["status"].native
        if status["status"] not in GRANTED:
            reasons = status["status_string"] or sorted(status["fail_info"] or [status["status"]], key=str)
            raise _Refusal(" ".join(map(str, reasons)))
        token = response["token"].dump()
        signed = response["token"]["content"]["encap_content_info"]
        if signed["content_type"].native != "tst_info":
            raise ValueError("it signs something else")
        facts = tsp.TSTInfo.load(bytes(signed["content"]))
        imprint = facts["message_imprint"].native
        return _Stamp(
            token,
            (imprint["hash_algorithm"]["algorithm"], imprint["hashed_message"]),
            facts["nonce"].native,
            facts["gen_time"].native.astimezone(UTC),
        )
    except (TypeError, LookupError, AttributeError, OverflowError, RecursionError):  # as asn1crypto fails
        raise ValueError("it is malformed") from None


def _imprint(document: str) -> tuple[str, bytes]:
    return "sha256", hashlib.sha256(document.encode()).digest()
