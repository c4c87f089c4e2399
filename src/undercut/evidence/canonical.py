"""RFC 8785 canonical JSON and its SHA-256."""

import hashlib
from functools import lru_cache
from json.encoder import encode_basestring
from pathlib import Path
from types import GeneratorType
from typing import Any

import rfc8785

LARGEST_EXACT_INTEGER = 2**53 - 1
# Between these, Python and RFC 8785 both write a number's shortest digits with no exponent.
SMALLEST_PLAIN_FLOAT, LARGEST_PLAIN_FLOAT = 1e-4, 1e15


def canonical_bytes(value: Any) -> bytes:
    """The bytes of `rfc8785.dumps`, sooner. Raises ValueError for what JSON cannot hold exactly."""
    return _text(value).encode()


def sha256_hex(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _text(value: Any) -> str:
    """Writes the common cases itself, and leaves every awkward one to the library."""
    if value is None:
        return "null"
    kind = type(value)
    if kind is float and (value == 0 or SMALLEST_PLAIN_FLOAT <= abs(value) <= LARGEST_PLAIN_FLOAT):
        return repr(value).removesuffix(".0") if value else "0"
    if kind is str:
        return encode_basestring(value)
    if kind is int and abs(value) <= LARGEST_EXACT_INTEGER:
        return str(value)
    if kind is dict:
        return "{" + ",".join([label + _text(value[key]) for key, label in _labels(tuple(value))]) + "}"
    if kind is list or kind is tuple or kind is GeneratorType:
        return "[" + ",".join(map(_text, value)) + "]"
    return rfc8785.dumps(value).decode()


@lru_cache(maxsize=256)
def _labels(keys: tuple[str, ...]) -> list[tuple[str, str]]:
    """Records of one shape share their keys, so each shape is sorted and escaped once."""
    if not all(isinstance(key, str) for key in keys):
        raise rfc8785.CanonicalizationError("object keys must be strings")
    ordered = sorted(keys, key=lambda key: key.encode("utf-16be"))
    return [(key, encode_basestring(key) + ":") for key in ordered]
