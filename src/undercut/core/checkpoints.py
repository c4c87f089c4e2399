"""Finished pieces of a long job, kept on disk so that an interrupted job resumes."""

import contextlib
import hashlib
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

from undercut.core.releases import VERSION

FOLDER_NAME = ".unfinished"
DIGEST_BYTES = 32
NAME_DIGITS = 32

Value = TypeVar("Value")


@dataclass(frozen=True)
class Codec(Generic[Value]):
    """An exact round trip through bytes. Never pickle: an output folder may come from someone else."""

    encode: Callable[[Value], bytes]
    decode: Callable[[bytes], Value]


def json_codec(shape: Any) -> Codec[Any]:
    """For anything that pydantic can validate, such as a record or a list of records."""
    adapter = TypeAdapter(shape)
    return Codec(adapter.dump_json, adapter.validate_json)


def array_codec() -> Codec[dict[str, Any]]:
    """For a dict of named numpy arrays."""
    import numpy as np

    def encode(arrays: dict[str, Any]) -> bytes:
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        return buffer.getvalue()

    return Codec(encode, lambda data: dict(np.load(io.BytesIO(data), allow_pickle=False)))


class Checkpoints:
    """Pieces of the job that `fingerprint` identifies. Another job or release never sees them."""

    def __init__(self, out: Path, fingerprint: str) -> None:
        self._root = out / FOLDER_NAME
        self._job = f"{VERSION} {fingerprint}"

    def get(self, key: str) -> bytes | None:
        try:
            stored = self._path(key).read_bytes()
        except FileNotFoundError:
            return None
        digest, data = stored[:DIGEST_BYTES], stored[DIGEST_BYTES:]
        # A piece torn by a kill or a power cut is simply computed again.
        return data if hashlib.sha256(data).digest() == digest else None

    def put(self, key: str, data: bytes) -> None:
        self._root.mkdir(parents=True, exist_ok=True)
        partial = self._path(key).with_suffix(".partial")
        partial.write_bytes(hashlib.sha256(data).digest() + data)
        partial.replace(self._path(key))

    def clear(self) -> None:
        """Remove every job's pieces, and nothing else."""
        for piece in self._root.glob("[0-9a-f]" * NAME_DIGITS + "*"):
            piece.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # only an empty folder goes
            self._root.rmdir()

    def _path(self, key: str) -> Path:
        return self._root / hashlib.sha256(f"{self._job} {key}".encode()).hexdigest()[:NAME_DIGITS]
