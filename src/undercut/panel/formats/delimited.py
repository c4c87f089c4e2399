"""CSV, TSV and other text with separators."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import polars as pl

from undercut.core.errors import InputError
from undercut.core.results.base import SampleRow
from undercut.panel import limits
from undercut.panel.batches import compact
from undercut.panel.options import ReadOptions
from undercut.panel.table import ROWS_SEARCHED, Header, RawTable, find_header, make_table, shorten

SEPARATORS = (",", ";", "\t", "|")
SNIFFED_LINES = 40
SNIFFED_LINE_BYTES = 600
SNIFFED_BYTES = 2**20
LARGE_FILE_BYTES = 64 * 2**20
PROFILED_ROWS = 100_000
BATCH_ROWS = 100_000

_FIGURES = re.compile(r"\d[\d.,:/T +-]*\r?")
_LONG_QUOTED_CELL = re.compile(rb'([,;\t|\n])"(?:[^"]|""){200}(?:[^"]++|"")*+"(?=[,;\t|\r\n]|$)')
_ODD_QUOTE = re.compile(rb'[,;\t|] +"')


def read_delimited(name: str, data: bytes, options: ReadOptions) -> RawTable:
    """`data` is UTF-8."""
    if b"\r" in data and re.search(rb"\r(?!\n)", data):
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if len(data) > limits.MAX_ROWS:
        limits.check_rows(name, data.count(b"\n") - ROWS_SEARCHED)
    separator = _separator(data)
    head = list(islice(_records(name, data, separator), ROWS_SEARCHED))
    limits.check_columns(name, max(map(len, head), default=0))
    header = find_header(name, head, options)
    regular = _regular_body(data, separator, header)
    body, overlong = _irregular_body(name, data, separator, header) if regular is None else (regular, ())
    table = make_table(name, header.names, body, header.skipped + 1)
    return replace(table, semicolons=separator == ";", notes=header.notes, overlong=overlong)


def _separator(data: bytes) -> str:
    head = data[:SNIFFED_BYTES]
    head = _LONG_QUOTED_CELL.sub(rb'\1"x"', head) if b'"' in head else head
    lines = islice((line for line in io.BytesIO(head) if line.strip()), SNIFFED_LINES)
    sample = "\n".join(line[:SNIFFED_LINE_BYTES].decode(errors="ignore").rstrip("\r\n") for line in lines)
    if all(re.search("[;\t|]", line) for line in sample.split("\n")):
        # With no header to go by, decimal commas would pass for separators.
        sample = re.sub(r"(?<=\d),(?=\d)", ".", sample)
    present = [separator for separator in SEPARATORS if separator in sample]
    if len(present) <= 1:
        return present[0] if present else ","
    import clevercsv

    # Only the separator is wanted, and each further kind of quote or escape multiplies the search.
    dialect = clevercsv.Detector().detect(re.sub(r"['~\\\0]", "", sample), delimiters=present)
    return dialect.delimiter if dialect and dialect.delimiter in present else max(present, key=sample.count)


def _records(name: str, data: bytes, separator: str) -> Iterator[list[str]]:
    text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", errors="replace", newline="")
    # A long cell matters only in a column that is used, and is refused there.
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    line = width = 0
    for record in reader:
        if reader.line_num > line + 1 and _swallows_rows(record, separator, width):
            raise InputError(
                '{file}, line {line}: a quotation mark (") is never closed, so the rows below it '
                "cannot be told apart. Close it or remove it.",
                code="unclosed_quote",
                file=name,
                line=line + 1,
            )
        if len(record) == 1 < width and len(record[0]) > limits.MAX_CELL_BYTES:
            raise limits.long_cell(f"{name}, line {line + 1}")
        line, width = reader.line_num, len(record) or width
        yield record


def _swallows_rows(record: list[str], separator: str, width: int) -> bool:
    """A cell may hold line breaks, but not a line as wide as a row that has a cell of figures."""
    lines = (line.split(separator) for cell in record for line in cell.split("\n")[1:])
    return any(len(cells) >= max(width, 2) and any(map(_FIGURES.fullmatch, cells)) for cells in lines)


def _regular_body(data: bytes, separator: str, header: Header) -> pl.DataFrame | None:
    """None when the file needs the slower reader, which forgives stray quotes and extra cells."""
    if b'"' in data and b' "' in data and _ODD_QUOTE.search(data):
        return None

    def read(schema: dict[str, pl.DataType], rows: int | None = None) -> pl.DataFrame:
        return pl.read_csv(
            data, has_header=False, separator=separator, schema=schema, skip_rows=header.skipped, n_rows=rows
        )

    schema: dict[str, pl.DataType] = {str(position): pl.String() for position in range(len(header.names))}
    try:
        if len(data) > LARGE_FILE_BYTES:
            # Reading straight into categories is slower, but takes a quarter of the memory.
            schema = {column.name: compact(column).dtype for column in read(schema, PROFILED_ROWS)}
        body = read(schema)
    except pl.exceptions.PolarsError:
        return None
    return body.with_columns(map(compact, body)) if body.height > PROFILED_ROWS else body


def _irregular_body(
    name: str, data: bytes, separator: str, header: Header
) -> tuple[pl.DataFrame, tuple[SampleRow, ...]]:
    width = len(header.names)
    schema = {str(position): pl.String for position in range(width)}
    records = enumerate(islice(_records(name, data, separator), header.skipped, None), header.skipped + 1)
    frames, overlong = [pl.DataFrame(schema=schema)], []
    while batch := list(islice(records, BATCH_ROWS)):
        rows = []
        for number, record in batch:
            if "".join(record[width:]).strip():
                overlong.append(SampleRow(file=name, row=number, text=shorten(separator.join(record), 200)))
                record = []
            rows.append(record[:width] + [""] * (width - len(record)))
        frames.append(pl.DataFrame(rows, schema=schema, orient="row"))
    return pl.concat(frames), tuple(overlong)
