"""Finding the header among titles, export details and empty rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high

from undercut.core.errors import InputError
from undercut.core.messages import Message, Option
from undercut.core.text import count
from undercut.panel.dates import looks_like_date
from undercut.panel.limits import MAX_CELL_BYTES
from undercut.panel.options import ReadOptions, advice
from undercut.panel.table import TYPED, listing
from undercut.panel.vocabulary import KNOWN_NAMES, bare_key

ROWS_SEARCHED = 100

Row = Sequence[str | None]

_NUMBER = re.compile(r"\W{0,3}\d[\d.,]*\W{0,3}")


@dataclass(frozen=True)
class Header:
    names: list[str | None]
    skipped: int
    """How many rows lie above the data, the header included."""
    notes: tuple[Message, ...] = ()


def find_header(name: str, rows: Sequence[Row], options: ReadOptions) -> Header:
    """`rows` are the first rows of the file."""
    cells = [[(cell or "").removesuffix(TYPED).strip()[: MAX_CELL_BYTES + 1] for cell in row] for row in rows]
    if not any(map(any, cells)):
        raise InputError(
            "{file}: is empty. Export it again, with a header and a row for each price.",
            code="empty_file",
            file=name,
        )
    width = median_high(_extent(row) for row in cells if _filled(row) >= min(2, max(map(_filled, cells))))
    if options.columns:
        return _given_header(name, cells, width, options.columns)
    position = _header_position(cells, width, KNOWN_NAMES | {bare_key(n) for n in options.named_columns()})
    titles = cells[position]
    if sum(map(looks_like_date, titles)) in (1, 2) and not any(bare_key(t) in KNOWN_NAMES for t in titles):
        raise InputError(
            "{file}: has no header, since row {row} ({cells}) holds data. {remedy}",
            code="no_header",
            file=name,
            row=position + 1,
            cells=listing(titles),
            remedy=advice("Name its columns in order with {columns}, as in time,seller,price.", "columns"),
        )
    return Header(list(titles), position + 1, _skipped(cells[:position], "the header"))


def _header_position(rows: list[list[str]], width: int, known: frozenset[str]) -> int:
    scores = [len({bare_key(cell) for cell in row} & known) for row in rows]
    # A header may leave its first cell blank.
    full = [i for i, row in enumerate(rows) if _extent(row) >= width and _filled(row) >= width - 1]
    first = full[0] if full else max(range(len(rows)), key=lambda i: _filled(rows[i]))
    first_data = next((i for i in full if scores[i] == 0 and _holds_data(rows[i])), len(rows))
    best = max(range(max(first_data, first + 1)), key=lambda i: (scores[i], not _holds_data(rows[i])))
    return best if scores[best] >= 2 or (best in full and scores[best] > scores[first]) else first


def _given_header(name: str, rows: list[list[str]], width: int, columns: tuple[str, ...]) -> Header:
    if not width <= len(columns) <= max(map(len, rows)):
        raise InputError(
            "{file}: has {columns}, but {option} names {named}. Name each in order.",
            code="wrong_column_count",
            file=name,
            columns=count(width, "column"),
            option=Option("columns"),
            named=len(columns),
        )
    first = next((i for i, row in enumerate(rows) if _holds_data(row)), len(rows))
    return Header(list(columns), first, _skipped(rows[:first], "the data, such as a header"))


def _skipped(rows: list[list[str]], above: str) -> tuple[Message, ...]:
    if not (filled := sum(map(any, rows))):
        return ()
    return (
        Message("Skipped {rows} above {above}.", code="skipped_rows", rows=count(filled, "row"), above=above),
    )


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _extent(row: list[str]) -> int:
    return max((position for position, cell in enumerate(row, 1) if cell), default=0)


def _holds_data(row: list[str]) -> bool:
    return _filled(row) >= 2 and any(_NUMBER.fullmatch(cell) or looks_like_date(cell) for cell in row)
