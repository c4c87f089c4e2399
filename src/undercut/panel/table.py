"""A file's table with its header found, and its cells not yet understood."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median_high

import polars as pl

from undercut.core.errors import InputError
from undercut.core.messages import Message, Option
from undercut.core.results.base import SampleRow
from undercut.core.text import count, some_names
from undercut.panel import limits
from undercut.panel.batches import TYPED, Batch, in_memory, texts_in
from undercut.panel.dates import looks_like_date
from undercut.panel.options import ReadOptions, advice
from undercut.panel.vocabulary import KNOWN_NAMES, bare_key

ROW = "\0\0row"
"""The column of row numbers. No header can have this name."""

OUTER, INNER = "outer ", "inner "
"""In JSON, these start the name of a record's field and of its list's, where both have one title."""

MOST_NAMES_LISTED = 30

ROWS_SEARCHED = 100
Row = Sequence[str | None]
_NUMBER = re.compile(r"\W{0,3}\d[\d.,]*\W{0,3}")


@dataclass(frozen=True)
class RawTable:
    name: str
    rows: Batch
    """The non-empty rows below the header, and `ROW`."""
    stem: str = ""
    """The file's name without its extensions."""
    semicolons: bool = False
    notes: tuple[Message, ...] = ()
    warnings: tuple[Message, ...] = ()
    overlong: tuple[SampleRow, ...] = ()
    """Rows left out because they have more cells than the header."""
    levels: tuple[str, ...] = ()
    """The columns that hold the keys of nested JSON, outermost first."""
    with_long_cells: frozenset[str] = frozenset()
    """The columns that cannot be used, since a cell is too long."""

    @property
    def header(self) -> list[str]:
        return self.rows.columns[1:]

    @property
    def frame(self) -> pl.DataFrame:
        return in_memory(self.rows)

    def noting(self, *notes: Message) -> "RawTable":
        return replace(self, notes=(*self.notes, *notes))


TableCheck = Callable[[RawTable], object]
"""Raises InputError for a table that lacks the columns needed. It picks the sheets of a workbook."""


def make_table(name: str, header: Sequence[str | None], body: pl.DataFrame, first_row: int) -> RawTable:
    """Name the columns, number the rows, and leave out rows and unnamed columns that hold nothing."""
    limits.check_rows(name, body.height)
    limits.check_columns(name, body.width)
    if any(len(title or "") > limits.MAX_CELL_BYTES for title in header):
        raise limits.long_cell(f"{name}, header")
    columns, long = [], set()
    for title, given, column in zip(_titles(header), header, body.iter_columns(), strict=True):
        texts = texts_in(column)
        column = _blanks_as_null(column.alias(title), texts)
        if (texts.str.len_bytes() > limits.MAX_CELL_BYTES).any():
            long.add(title)
        if (given or "").strip() or column.null_count() < len(column):
            columns.append(column)
    frame = pl.DataFrame(columns).with_row_index(ROW, first_row)
    if columns and all(column.has_nulls() for column in columns):
        frame = frame.filter(pl.any_horizontal(pl.nth(range(1, frame.width)).is_not_null()))
    return RawTable(name, frame, with_long_cells=frozenset(long))


def empty_table(name: str) -> RawTable:
    return RawTable(name, pl.DataFrame(schema={ROW: pl.UInt32}))


def numbered(name: str, seen: Counter[str]) -> str:
    """The name, or "name (2)" and so on if it has been seen."""
    unique = name
    while unique in seen:
        seen[name] += 1
        unique = f"{name} ({seen[name]})"
    seen[unique] = 1
    return unique


def _titles(header: Sequence[str | None]) -> list[str]:
    seen: Counter[str] = Counter()
    titles = (" ".join(re.sub(f"[\0\ufeff{TYPED}]", "", given or "").split()) for given in header)
    # polars would take these titles for patterns. The word joiner that prevents it is invisible.
    titles = (re.sub(r"^(\*|\^.*\$)$", "\\1\u2060", title) for title in titles)
    return [numbered(title or f"column {position}", seen) for position, title in enumerate(titles, 1)]


def _blanks_as_null(column: pl.Series, texts: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        return column.fill_nan(None) if column.is_nan().any() else column
    blanks = texts.filter(texts.str.strip_chars_start().str.len_bytes() == 0).unique().to_list()
    return column.set(column.is_in(blanks).fill_null(False), None) if blanks else column


def check_lengths(table: RawTable, titles: Iterable[str]) -> None:
    for title in (title for title in titles if title in table.with_long_cells):
        lengths = table.rows[title].cast(pl.String).str.len_bytes()
        for row in table.rows[ROW].filter(lengths > limits.MAX_CELL_BYTES):
            raise limits.long_cell(f"{table.name}, row {row}, column '{title}'")


def listing(names: Iterable[object]) -> str:
    """Names in quotes, and only the first few of a long list."""
    return some_names([f"'{shorten(str(name))}'" for name in names], MOST_NAMES_LISTED)


def shorten(text: str, length: int = 60) -> str:
    text = text.replace(TYPED, "")
    return text if len(text) <= length else text[: length - 1] + "…"


def damaged(name: str, kind: str) -> InputError:
    return InputError(
        "{file}: is damaged, or is not {kind}. Export or download it again.",
        code="damaged_file",
        file=name,
        kind=kind,
    )


@dataclass(frozen=True)
class Header:
    names: list[str | None]
    skipped: int
    """How many rows lie above the data, the header included."""
    notes: tuple[Message, ...] = ()


def find_header(name: str, rows: Sequence[Row], options: ReadOptions) -> Header:
    """Find the header among titles, export details and empty rows. `rows` are the first of the file."""
    cells = [
        [(cell or "").removesuffix(TYPED).strip()[: limits.MAX_CELL_BYTES + 1] for cell in row]
        for row in rows
    ]
    if not any(map(any, cells)):
        raise InputError(
            "{file}: is empty. Export it again, with a header and a row for each price.",
            code="empty_file",
            file=name,
        )
    least = min(2, max(map(_filled, cells)))
    width = median_high(_extent(row) for row in cells if _filled(row) >= least)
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
            remedy=advice("Name its columns in order with {columns}, as in time,seller,price."),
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
