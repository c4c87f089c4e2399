"""Limits on input, set above real use. docs/input.md lists them."""

from undercut.core.errors import InputError

MAX_ROWS = 50_000_000
"""In one table, which is read whole."""
MAX_ROWS_IN_ALL = 120_000_000
MAX_COLUMNS = 20_000
MAX_CELL_BYTES = 10_000
MAX_BYTES = 4 * 2**30
# JSON and workbooks take many times their size in memory.
MAX_DOCUMENT_BYTES = 2**30
MAX_SHEET_CELLS = 100_000_000
# Price files pack 5 to 40 times. A small file may pack as well as it likes.
MAX_PACKING = 250
PACKING_ALLOWANCE_BYTES = 64 * 2**20

_SPLIT = "Split the data by region, product or period, and read one part at a time."


def check_rows(name: str, rows: int) -> None:
    _check_count(name, rows, MAX_ROWS, "Split it into several files, such as one for each day or month.")


def check_rows_in_all(name: str, rows: int) -> None:
    _check_count(name, rows, MAX_ROWS_IN_ALL, _SPLIT)


def _check_count(name: str, rows: int, limit: int, remedy: str) -> None:
    if rows > limit:
        raise InputError(
            "{file}: has {rows:,} rows or prices, and the limit is {limit:,}. {remedy}",
            code="too_many_rows",
            file=name,
            rows=rows,
            limit=limit,
            remedy=remedy,
        )


def check_columns(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            "{file}: has {columns:,} columns, and the limit is {limit:,}. "
            "Save it with one row for each price.",
            code="too_many_columns",
            file=name,
            columns=columns,
            limit=MAX_COLUMNS,
        )


def check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(
            "{file}: holds more than the limit of {gigabytes:g} GB. {remedy}",
            code="file_too_large",
            file=name,
            gigabytes=limit / 2**30,
            remedy=_SPLIT,
        )


def check_unpacked(name: str, packed: int, unpacked: int, limit: int) -> None:
    check_size(name, unpacked, limit)
    if unpacked > max(PACKING_ALLOWANCE_BYTES, MAX_PACKING * packed):
        raise InputError(
            "{file}: unpacks to more than the limit of {limit} times its size. "
            "If it really is a price file, unpack it and save it as CSV.",
            code="packed_too_tightly",
            file=name,
            limit=MAX_PACKING,
        )


def long_cell(place: str) -> InputError:
    return InputError(
        "{place}: a cell is longer than the limit of {limit:,} bytes. "
        'Shorten it, or close the quotation mark (") that opens it.',
        code="cell_too_long",
        place=place,
        limit=MAX_CELL_BYTES,
    )
