"""Excel and OpenDocument workbooks."""

import io
import math
import re
import zipfile
from typing import Literal

import fastexcel
import polars as pl

from undercut.core.errors import InputError
from undercut.core.messages import Message, Remedy
from undercut.panel import limits
from undercut.panel.batches import TYPED
from undercut.panel.formats import Format
from undercut.panel.options import ReadOptions, advice
from undercut.panel.table import (
    ROWS_SEARCHED,
    RawTable,
    TableCheck,
    damaged,
    empty_table,
    find_header,
    listing,
    make_table,
)
from undercut.panel.vocabulary import key

OTHER_ROLE = "other_role"
"""The code with which a check passes over a sheet that is meant for something else."""

_CELL_WITH_VALUE = re.compile(rb'<(?:\w+:)?c [^>]{0,80}?\br="([A-Z]{1,3})(\d{1,9})"[^>/]*>')
# Only where a cell could be read two ways is it worth loading the sheet again, to learn which are typed.
_TWO_WAYS = r"^\D*\d{1,3}[.,]\d{3}\D*$"


def starts_as_workbook(data: bytes) -> bool:
    """As a zip, once other archives are unpacked, or as an old Excel file."""
    return data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return any(member.startswith("xl/") or member == "content.xml" for member in archive.namelist())


def read_workbook(name: str, data: bytes, options: ReadOptions, check: TableCheck) -> list[RawTable]:
    """The sheets that the options name and that pass `check`, or else the one sheet that passes."""
    book = _open(name, data)
    sheets = _named_sheets(name, book.sheet_names, options.sheet) if options.sheet else book.sheet_names
    if len(sheets) == 1:
        usable = {sheets[0]: _read_sheet(name, book, sheets[0], options)}
    else:
        usable = _usable_sheets(name, book, sheets, options, check)
    if len(usable) > 1 and not options.sheet:
        raise InputError(
            "{file}: several sheets could hold the data: {sheets}. {remedy}",
            code="several_sheets",
            file=name,
            sheets=listing(usable),
            remedy=advice("Choose with {sheet}."),
        )
    note = Message(
        "Of the sheets in {file}, read {sheets}.", code="chosen_sheets", file=name, sheets=listing(usable)
    )
    return [table.noting(note) if book.sheet_names[1:] else table for table in usable.values()]


def _usable_sheets(
    name: str, book: fastexcel.ExcelReader, sheets: list[str], options: ReadOptions, check: TableCheck
) -> dict[str, RawTable]:
    usable, problems = {}, []
    for sheet in sheets:
        size = math.inf
        try:
            table = _read_sheet(name, book, sheet, options)
            size = table.frame.height * table.frame.width
            check(table)
            usable[sheet] = table
        except InputError as problem:
            problems.append((-1 if problem.code == OTHER_ROLE else size, problem.message))
    if not usable:
        no_sheet = Message("{file}: has no sheet.", code="empty_file", file=name)
        _, of_largest = max(problems, default=(0, no_sheet))
        raise InputError(of_largest.followed_by(_choose_among(book.sheet_names)))
    return usable


def _choose_among(sheets: list[str]) -> Remedy:
    return advice("The sheets are {sheets}; {sheet} chooses one.", sheets=listing(sheets))


def sheet_names(name: str, data: bytes) -> list[str]:
    return _open(name, data).sheet_names


def _open(name: str, data: bytes) -> fastexcel.ExcelReader:
    if data.startswith(b"PK"):
        _check_size(name, data)
    try:
        return fastexcel.read_excel(data)
    except fastexcel.FastExcelError:
        raise damaged(name, "a workbook that opens without a password") from None


def _check_size(name: str, data: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        limits.check_unpacked(name, len(data), sum(m.file_size for m in members), limits.MAX_DOCUMENT_BYTES)
        for member in members:
            if "worksheets/" in member.filename:
                _check_extent(name, archive.read(member))


def _check_extent(name: str, sheet: bytes) -> None:
    """A sheet is read as a full rectangle, so one far-off cell could take all the memory."""
    letters, last_row = set(), 0
    for cell in _CELL_WITH_VALUE.finditer(sheet):
        letters.add(cell[1])
        last_row = max(last_row, int(cell[2]))
    last_column = max(letters, key=lambda column: (len(column), column), default=b"")
    width = sum((letter - ord("@")) * 26**place for place, letter in enumerate(last_column[::-1]))
    if width * last_row > limits.MAX_SHEET_CELLS:
        raise InputError(
            "{file}: a sheet reaches cell {cell}, past the limit of {limit:,} cells. "
            "Delete stray cells, or save the table as CSV.",
            code="sheet_too_large",
            file=name,
            cell=f"{last_column.decode()}{last_row}",
            limit=limits.MAX_SHEET_CELLS,
        )


def _named_sheets(name: str, sheets: list[str], wanted: tuple[str, ...]) -> list[str]:
    """A name that this workbook lacks may be meant for another, so long as one is found."""
    by_name = {str(number): sheet for number, sheet in enumerate(sheets, 1)}
    by_name |= {key(sheet): sheet for sheet in sheets} | {sheet: sheet for sheet in sheets}
    found = [sheet for one in wanted if (sheet := by_name.get(one) or by_name.get(key(one)))]
    if not found:
        raise InputError(
            "{file}: has no sheet '{sheet}'. {remedy}",
            code="no_sheet",
            file=name,
            sheet=wanted[0],
            remedy=_choose_among(sheets),
        )
    return list(dict.fromkeys(found))


def _read_sheet(name: str, book: fastexcel.ExcelReader, sheet: str, options: ReadOptions) -> RawTable:
    try:
        grid = _cells(book, sheet)
    except fastexcel.FastExcelError:
        raise damaged(name, "a workbook") from None
    label = name if len(book.sheet_names) == 1 else f"{name}, sheet '{sheet}'"
    if grid.is_empty():
        return empty_table(label)
    header = find_header(label, grid.head(ROWS_SEARCHED).rows(), options.for_table(label))
    names = (header.names + [None] * grid.width)[: grid.width]
    return make_table(label, names, grid[header.skipped :], header.skipped + 1).noting(*header.notes)


def _cells(book: fastexcel.ExcelReader, sheet: str) -> pl.DataFrame:
    text = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_polars()

    def as_(kind: Literal["float", "boolean"]) -> pl.DataFrame:
        return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind).to_polars()

    # As text, numbers are rounded to nine decimals. Where that may have bitten, fetch the other digits.
    rounded = [column.str.contains(r"^-?\d+\.\d{5,9}$") for column in text]
    if any(column.any() for column in rounded):
        text = text.with_columns(
            pl.when(mask & (exact != column.cast(pl.Float64, strict=False)))
            .then(exact.cast(pl.String))
            .otherwise(column)
            .alias(column.name)
            for column, exact, mask in zip(text, as_("float"), rounded, strict=True)
        )
    if not any(column.str.contains(_TWO_WAYS).any() for column in text):
        return text
    # Of the cells that look like numbers, the library makes booleans only of those that are.
    return text.with_columns(
        (column + TYPED).zip_with(truth.is_not_null() & column.str.contains(r"^-?\d+\.\d+$"), column)
        for column, truth in zip(text, as_("boolean"), strict=True)
    )


FORMAT = Format("a workbook", starts_as_workbook, read_workbook)
