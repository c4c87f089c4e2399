"""The bytes of a log, read as a chain of entries."""

import json
from dataclasses import dataclass
from pathlib import Path

from undercut.core.errors import VerificationError
from undercut.evidence.entry import NO_PREVIOUS, Entry, parse_entry

LINE_START = b'{"body":'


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
            f"{place}: holds entry {entry.body.number} where entry {expected} belongs. Entries were {cause}."
        )
    if entry.body.previous != (earlier[-1].hash if earlier else NO_PREVIOUS):
        raise VerificationError(
            f"{place}: entry {expected} does not carry the hash of the entry before it. "
            "One of the two was replaced."
        )
