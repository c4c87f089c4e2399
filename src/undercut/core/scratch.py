"""Arrays with a value for every price, which are kept on disk once they are long.

A long array is a memory map of a temporary file, so it is used like any other. The file has no name, and goes
when its array does, even if the process is killed. The same calls make short arrays, which stay in memory.
"""

import mmap
import os
import shutil
import tempfile
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from threading import Lock, Thread
from typing import IO, Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from undercut.core.errors import InputError

CHUNK_ROWS = 2**21
"""How many rows are worked on at once. No result depends on it."""
THREADS = 2
"""Each holds a chunk, so more would cost memory."""
RELEASE_BYTES, RELEASE_EVERY_S = 2**25, 0.02

Array = NDArray[Any]
Item = TypeVar("Item")
Value = TypeVar("Value")

_mappings: "weakref.WeakSet[mmap.mmap]" = weakref.WeakSet()
_mappings_lock = Lock()


def chunks(rows: int) -> Iterator[slice]:
    """There is always at least one, though it may be empty."""
    return (slice(start, min(start + CHUNK_ROWS, rows)) for start in range(0, max(rows, 1), CHUNK_ROWS))


def in_threads(work: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
    """As `map`, with the next few items under way."""
    waiting = iter(items)
    first = list(islice(waiting, THREADS))
    if not first[1:]:
        yield from map(work, first)
        return
    with ThreadPoolExecutor(THREADS, thread_name_prefix="undercut-chunk") as threads:
        running = deque(threads.submit(work, first.pop(0)) for _ in range(THREADS))
        while running:
            running[0].exception()
            running.extend(threads.submit(work, item) for item in islice(waiting, 1))
            yield running.popleft().result()


class ScratchFile:
    """Bytes that are written once, end to end."""

    def __init__(self) -> None:
        try:
            self._file: IO[bytes] = tempfile.TemporaryFile(dir=_folder())  # noqa: SIM115
        except OSError as error:
            raise _unusable(error) from None
        self._lock = Lock()
        weakref.finalize(self, _discard, self._file)

    def append(self, data: bytes | memoryview) -> slice:
        try:
            with self._lock:
                start = self._file.seek(0, 2)
                self._file.write(data)
                self._file.flush()
                return slice(start, self._file.tell())
        except OSError as error:
            raise _unusable(error) from None

    def read(self, place: slice) -> bytes:
        with self._lock:
            self._file.seek(place.start)
            return self._file.read(place.stop - place.start)

    def mapped(self) -> mmap.mmap:
        mapping = mmap.mmap(self._file.fileno(), 0)
        if len(mapping) > RELEASE_BYTES and hasattr(mmap, "MADV_DONTNEED"):
            with _mappings_lock:
                if not _mappings:
                    Thread(target=_keep_releasing, daemon=True).start()
                _mappings.add(mapping)
        return mapping


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # on a full disk, closing tries the failed write again
        file.close()


def _keep_releasing() -> None:
    while _release():
        time.sleep(RELEASE_EVERY_S)


def _release() -> bool:
    """Leaves the pages to the system's file cache, or each that was ever read would stay resident."""
    with _mappings_lock:
        for mapping in _mappings:
            mapping.madvise(mmap.MADV_DONTNEED)
        return bool(_mappings)


class Appender:
    """Builds one array from parts of one type."""

    def __init__(self) -> None:
        self._waiting: list[Array] = []
        self._rows = self._written = 0
        self._file: ScratchFile | None = None

    def append(self, part: Array) -> None:
        if self._rows - self._written > CHUNK_ROWS // 2 and self._rows + len(part) > CHUNK_ROWS:
            self._write()
        self._waiting.append(part)
        self._rows += len(part)

    def finish(self) -> Array:
        if self._rows <= CHUNK_ROWS:
            return self._joined()
        last = self._waiting[-1]
        return np.frombuffer(self._write().mapped(), last.dtype).reshape(-1, *last.shape[1:])

    def _joined(self) -> Array:
        return (
            np.concatenate(self._waiting)
            if self._waiting[1:]
            else np.require(self._waiting[0], None, ["C", "W"])
        )

    def _write(self) -> ScratchFile:
        self._file = self._file or ScratchFile()
        self._file.append(self._joined().reshape(-1).view(np.uint8).data)
        self._waiting, self._written = [], self._rows
        return self._file


def concatenate(parts: Iterable[Array]) -> Array:
    whole = Appender()
    for part in parts:
        whole.append(part)
    return whole.finish()


def rowwise(function: Callable[..., Array], *arrays: Array) -> Array:
    """`function(*arrays)`, for a function that treats each row by itself."""
    return concatenate(
        in_threads(lambda chunk: function(*(one[chunk] for one in arrays)), chunks(len(arrays[0])))
    )


def take(values: Array, chosen: Array) -> Array:
    """`values[chosen]`, for a mask or for indices."""
    if chosen.dtype == np.bool_:
        return rowwise(np.ndarray.__getitem__, values, chosen)
    return rowwise(values.take, chosen)


def full(rows: int, value: Any, dtype: DTypeLike) -> Array:
    return concatenate(np.full(chunk.stop - chunk.start, value, dtype) for chunk in chunks(rows))


def arange(rows: int) -> NDArray[np.int32]:
    return concatenate(np.arange(chunk.start, chunk.stop, dtype=np.int32) for chunk in chunks(rows))


def flatnonzero(mask: Array) -> NDArray[np.int32]:
    return concatenate(
        chunk.start + np.flatnonzero(mask[chunk]).astype(np.int32) for chunk in chunks(len(mask))
    )


def bincount(codes: Array, size: int) -> NDArray[np.int64]:
    counts = np.zeros(size, np.int64)
    for chunk in chunks(len(codes)):
        counts += np.bincount(codes[chunk], minlength=size)
    return counts


def require_space(needed: float) -> None:
    """In bytes."""
    if (free := shutil.disk_usage(_folder()).free) < needed:
        raise _refusal(f"has {free / 1e9:.1f} GB free, and these prices need about {needed / 1e9:.1f} GB")


def _folder() -> str:
    """tempfile would pass over a mistyped TMPDIR, and /tmp may be held in memory."""
    return os.environ.get("TMPDIR") or tempfile.gettempdir()


def _unusable(error: OSError) -> InputError:
    return _refusal(f"cannot be written ({error.strerror})")


def _refusal(problem: str) -> InputError:
    return InputError(
        "The folder for temporary files, {folder}, {problem}. Set the environment variable TMPDIR to a "
        "folder with enough room.",
        code="no_scratch_space",
        folder=_folder(),
        problem=problem,
    )
