"""A file's table with its header found, and its cells not yet understood."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from undercut.core.errors import InputError
from undercut.core.messages import Message
from undercut.core.results.base import SampleRow
from undercut.panel import limits

ROW = "\0\0row"
"""The column of row numbers. No header can have this name."""

TYPED = "\ufdd0"
"""Ends a cell that the file holds as a number, in a column of text. Unicode keeps it free for such uses."""

MOST_NAMES_LISTED = 30


@dataclass(frozen=True)
class RawTable:
    name: str
    frame: pl.DataFrame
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

    @property
    def header(self) -> list[str]:
        return self.frame.columns[1:]

    def noting(self, *notes: Message) -> "RawTable":
        return replace(self, notes=(*self.notes, *notes))


Check = Callable[[RawTable], object]
"""Raises InputError for a table that lacks the columns needed. It picks the sheets of a workbook."""


def make_table(name: str, header: Sequence[str | None], body: pl.DataFrame, first_row: int) -> RawTable:
    """Name the columns, number the rows, and leave out rows and unnamed columns that hold nothing."""
    limits.check_rows(name, body.height)
    limits.check_columns(name, body.width)
    if any(len(title or "") > limits.MAX_CELL_BYTES for title in header):
        raise limits.long_cell(f"{name}, header")
    columns = []
    for title, given, column in zip(_titles(header), header, body.iter_columns(), strict=True):
        column = _blanks_as_null(column.alias(title))
        if (given or "").strip() or column.null_count() < len(column):
            columns.append(column)
    frame = pl.DataFrame(columns).with_row_index(ROW, first_row)
    if columns and all(column.has_nulls() for column in columns):
        frame = frame.filter(pl.any_horizontal(pl.nth(range(1, frame.width)).is_not_null()))
    return RawTable(name, frame)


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


def _blanks_as_null(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        return column.fill_nan(None) if column.is_nan().any() else column
    values = _texts(column)
    blanks = values.filter(values.str.contains(r"^\s*$")).unique().to_list()
    return column.set(column.is_in(blanks).fill_null(False), None) if blanks else column


def _texts(column: pl.Series) -> pl.Series:
    """Every text in the column, and each only once where that is quick."""
    kind = column.dtype
    if isinstance(kind, pl.Categorical) and not kind.categories.is_global():
        return kind.categories.to_series()
    if isinstance(kind, pl.Categorical | pl.Enum):
        return column.unique().cast(pl.String)
    return column if kind == pl.String else pl.Series(dtype=pl.String)


def as_text(column: pl.Series) -> pl.Series:
    """For a column that must share its type with text."""
    text = column.cast(pl.String)
    return text + TYPED if column.dtype.is_float() else text


def untyped(column: pl.Series) -> pl.Series:
    """For a column that is not read as numbers."""
    marked = column.dtype == pl.String and column.str.ends_with(TYPED).any()
    return column.str.strip_suffix(TYPED) if marked else column


def check_lengths(table: RawTable, titles: Iterable[str]) -> None:
    for column in (table.frame[title] for title in titles):
        if (_texts(column).str.len_bytes() > limits.MAX_CELL_BYTES).any():
            rows = table.frame[ROW].filter(column.cast(pl.String).str.len_bytes() > limits.MAX_CELL_BYTES)
            for row in rows:
                raise limits.long_cell(f"{table.name}, row {row}, column '{column.name}'")


def listing(names: Iterable[object]) -> str:
    """Names in quotes, and only the first few of a long list."""
    shown = [f"'{shorten(str(name))}'" for name in names]
    more = len(shown) - MOST_NAMES_LISTED
    return ", ".join(shown[:MOST_NAMES_LISTED]) + (f" and {more:,} more" if more > 0 else "")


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
