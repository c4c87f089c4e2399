"""Every prompt and reply, one JSON object a line, written as each reply arrives."""

from collections.abc import Iterator
from pathlib import Path
from threading import Lock
from typing import Any

from pydantic import ValidationError

from undercut.agents.language.model import Reply
from undercut.core.errors import InputError
from undercut.core.results.base import Record, omit_if_default

FILE_NAME = "transcripts.jsonl"
LINE_START = b'{"key":"'


class ObservedRound(Record):
    """What an agent observed of one round."""

    price: float
    rival_prices: tuple[float, ...] | None = None
    quantity: float | None = None
    profit: float


class AskedTurn(Record):
    """Who was asked, and when. Periods count from 1; `last` is the round before."""

    run: str
    agent: int
    period: int
    last: ObservedRound | None = None


class Exchange(Record):
    """`key` is the hash of all that was asked; `problem` says why a reply could not be used."""

    key: str
    model: str
    turn: AskedTurn
    attempt: int
    prompt: str
    reply: str
    reasoning: str = omit_if_default("")
    """What the server gave as the model's reasoning, apart from the reply."""
    truncated: bool
    problem: str | None


def read_exchanges(path: Path) -> Iterator[Exchange]:
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                yield Exchange.model_validate_json(line)
            except ValidationError as error:
                if not _is_torn(line.strip(), error):
                    raise InputError(
                        "{file}, line {line}: is not a stored prompt and reply. Name a {name} that Undercut "
                        "wrote, or remove that line.",
                        code="bad_transcript",
                        file=path,
                        line=number,
                        name=FILE_NAME,
                    ) from None


def _is_torn(line: bytes, error: ValidationError) -> bool:
    """A blank line, or the start of one that a kill cut short."""
    return LINE_START.startswith(line[: len(LINE_START)]) and error.errors()[0]["type"] == "json_invalid"


class Transcripts:
    """Replies by key. With no path they last only as long as this object."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        stored = read_exchanges(path) if path and path.exists() else ()
        self._replies = {exchange.key: Reply(exchange.reply, exchange.truncated) for exchange in stored}
        self._lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process reads the file afresh."""
        return Transcripts, (self.path,)

    def __contains__(self, key: str) -> bool:
        return key in self._replies

    def __getitem__(self, key: str) -> Reply:
        return self._replies[key]

    def check_writable(self) -> None:
        """Fail before a reply is paid for, rather than after."""
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.open("ab").close()

    def add(self, exchange: Exchange) -> None:
        with self._lock:
            if self.path:
                _append(self.path, exchange.model_dump_json().encode())
            self._replies[exchange.key] = Reply(exchange.reply, exchange.truncated)


def _append(path: Path, line: bytes) -> None:
    with path.open("a+b") as file:
        file.seek(max(file.tell() - 1, 0))
        after_a_torn_line = file.read(1) not in (b"", b"\n")
        file.write(b"\n" * after_a_torn_line + line + b"\n")
