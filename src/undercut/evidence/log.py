"""The evidence log on disk: reading it, and locked, durable appends."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from filelock import FileLock, Timeout

from undercut.core.errors import InputError, VerificationError
from undercut.core.messages import Option, Remedy
from undercut.evidence.canonical import sha256_hex
from undercut.evidence.chain import Chain, Entry, Statement, parse_chain, seal
from undercut.evidence.disk import bad_path, check_not_a_device, check_writable, sync, sync_folder, write_new
from undercut.evidence.keys import read_private_key
from undercut.evidence.timestamps import request_timestamp

DEFAULT_LOG = "undercut-evidence.jsonl"
LOCK_TIMEOUT_S = 120
LOCK_POLL_S = 0.02

_NAME_A_FILE = Remedy(
    "{option:Give} a file name, such as {usual}.", code="name_a_log", option=Option("log"), usual=DEFAULT_LOG
)

PathLike = str | os.PathLike[str]


def log_path(log: PathLike | None) -> Path:
    return Path(DEFAULT_LOG if log is None else log)


def append_entry(
    kind: str,
    document: str,
    details: Mapping[str, str] | None = None,
    *,
    log: PathLike | None = None,
    sign: PathLike | None = None,
    timestamp: str | None = None,
) -> Entry:
    """Put the SHA-256 `document` on record. Once this returns, the entry is on the disk."""
    path = log_path(log)
    key = None if sign is None else read_private_key(Path(sign))
    check_log(path)
    token = None if timestamp is None else request_timestamp(timestamp, document)
    statement = Statement(kind=kind, document=document, details=dict(details or {}), timestamp=token)
    with writing(path) as writer, writer.appending(statement, key) as entry:
        return entry


def find_entries(kind: str, log: PathLike | None = None, **details: str) -> list[Entry]:
    """The entries of one kind that have these details, oldest first. A log that is absent has none."""
    path = log_path(log)
    with _refusing_broken_log():
        entries = read_chain(path).entries if path.exists() else ()
    return [e for e in entries if e.body.kind == kind and details.items() <= e.body.details.items()]


def read_chain(path: Path) -> Chain:
    with waiting_for_writers(path):
        data = path.read_bytes()
    return parse_chain(data, path)


@contextmanager
def waiting_for_writers(path: Path) -> Iterator[None]:
    """Hide a result that is being recorded. A copied or read-only log has no writer to wait for."""
    with ExitStack() as stack:
        if _lock_path(path).exists():
            with suppress(OSError):
                stack.enter_context(_locked(path))
        yield


def check_log(path: Path) -> tuple[Entry, ...]:
    """Refuse a log that could not be appended to, or return its entries. Changes nothing."""
    check_not_a_device(path)
    if path.exists() and not path.is_file():
        raise InputError("{file}: is not a file. {remedy}", code="not_a_file", file=path, remedy=_NAME_A_FILE)
    check_writable(path.parent, "log")
    if not path.exists():
        return ()
    if not os.access(path, os.R_OK | os.W_OK):
        raise bad_path("{file}: cannot be written to. Check its permissions.", "unwritable", path, "log")
    with _refusing_broken_log():
        return read_chain(path).entries


def repair_log(path: Path) -> Path | None:
    """Move a torn last line to a file of its own, and return that file. Refuses any other damage."""
    with _locked(path):
        return _set_aside(path, parse_chain(path.read_bytes(), path).torn)


@dataclass(frozen=True)
class Writer:
    """A log whose lock is held and whose chain has been checked. Good for one append."""

    path: Path
    entries: tuple[Entry, ...]
    stored: bytes

    @contextmanager
    def appending(self, statement: Statement, key: Ed25519PrivateKey | None) -> Iterator[Entry]:
        """Append durably. If the block then fails, the entry is taken back before anyone can build on it."""
        entry = seal(statement, self.entries[-1] if self.entries else None, key)
        separator = b"" if self.stored[-1:] in (b"", b"\n") else b"\n"
        existed = self.path.exists()
        try:
            with self.path.open("ab") as file:
                file.write(separator + entry.line + b"\n")
                file.flush()
                sync(file.fileno())
            sync_folder(self.path.resolve().parent)
            yield entry
        except BaseException:
            if existed:
                _truncate(self.path, len(self.stored))
            else:
                self.path.resolve().unlink(missing_ok=True)
            raise


@contextmanager
def writing(path: Path) -> Iterator[Writer]:
    """Hold the log's lock. A torn last line, which no writer ever acknowledged, is set aside first."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _locked(path):
            data = path.read_bytes() if path.exists() else b""
            with _refusing_broken_log():
                chain = parse_chain(data, path)
            _set_aside(path, chain.torn)
            yield Writer(path, chain.entries, data.removesuffix(chain.torn))
    except OSError as error:
        raise InputError(
            "{file}: cannot be written ({cause}). Nothing was recorded. "
            "Check the free space and the permissions, then run the command again.",
            code="unwritable",
            file=error.filename or path,
            cause=error.strerror,
        ) from None


def _set_aside(path: Path, torn: bytes) -> Path | None:
    if not torn:
        return None
    aside = path.with_name(f"{path.name}.torn-{sha256_hex(torn)[:8]}")
    aside.unlink(missing_ok=True)  # left by a repair that was itself interrupted
    write_new(aside, torn)
    sync_folder(aside.parent)
    _truncate(path, path.stat().st_size - len(torn))
    return aside


def _truncate(path: Path, size: int) -> None:
    with path.open("r+b") as file:
        file.truncate(size)
        sync(file.fileno())


def _lock_path(path: Path) -> Path:
    """Every symbolic link to one log leads to the same lock."""
    return Path(f"{path.resolve()}.lock")


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    try:
        # Readers look for the lock's file, which on Windows would otherwise be deleted after each use.
        held = FileLock(_lock_path(path), preserve_lock_file=True).acquire(LOCK_TIMEOUT_S, LOCK_POLL_S)
    except Timeout:
        raise InputError(
            "{file}: another process has held its lock for {seconds} seconds. Let that process finish.",
            code="locked",
            file=path,
            seconds=LOCK_TIMEOUT_S,
        ) from None
    with held:
        yield


@contextmanager
def _refusing_broken_log() -> Iterator[None]:
    """Outside verification, a broken log is bad input."""
    try:
        yield
    except VerificationError as error:
        remedy = Remedy("Or name a new log with {option}.", code="new_log", option=Option("log"))
        refusal = error.message.followed_by("A broken log is never used or added to. Restore it from a copy.")
        raise InputError(refusal.followed_by(remedy)) from None
