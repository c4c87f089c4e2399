"""An audit's tables as files: a CSV file for each, and one workbook that holds them all."""

import io
from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

import polars as pl

from undercut.core.results.audit import MOST_EVENTS_OVER, TABLES, AuditResult
from undercut.core.text import count
from undercut.panel.export import write_csv

if TYPE_CHECKING:
    from xlsxwriter.worksheet import Worksheet

MOST_CSV_EVENTS = 50_000
MOST_EVENTS = 2_000_000
"""The file of events ends with the pair of firms that brings it to this many rows."""
SHEET_ROWS = 1_048_575
COLUMN_WIDTHS = 9, 40

_NO_WEIGHTS = "No weighted rises"
_REDO = (
    "Type a pair's number. The formula gives its 'followed' in the sheet 'firms', if its 'basis' is 'rival' "
    "and its rises are in 'events'."
)
_ABOUT = {
    "markets": "Each product in each market, strongest evidence first.",
    "pairs": "Each ordered pair of sellers in a market.",
    "firms": "Each ordered pair of firms. Its number in the column 'pair' leads to its rows in 'events'.",
    "rules": "Each firm whose prices a formula on its rivals' reproduces.",
    "events": "Each scored rise, with its answer and the rows of the source file.",
    "rounds": "Each firm's part in each market-wide round of rises.",
    "leaders": "How often each firm started a round.",
    "changes": "Each measure before and after the event.",
    "levels": "Each market's tests of the price level.",
    "harm": "What buyers paid above the benchmark, by market, firm and year.",
}


def audit_tables(result: AuditResult) -> dict[str, pl.DataFrame]:
    """Those that have rows. pairs and, where firms are judged, firms are always there."""
    if not result.scope:
        return {"pairs": result.to_frame("pairs")}
    tables = {
        name: result.event_rows(MOST_EVENTS) if name == "events" else result.to_frame(name)
        for name in TABLES
        if name != "events" or result.has_events
    }
    return {name: table for name, table in tables.items() if table.height or name in ("pairs", "firms")}


def table_files(tables: Mapping[str, pl.DataFrame]) -> dict[str, bytes]:
    files = {}
    for name, table in tables.items():
        if name == "events" and table.height > MOST_CSV_EVENTS:
            table.write_parquet(stream := io.BytesIO())
            files["events.parquet"] = stream.getvalue()
        else:
            files[f"{name}.csv"] = write_csv(table)
    return files


def events_note(tables: Mapping[str, pl.DataFrame]) -> str:
    """Where to find the scored rises, and whether that is all of them."""
    if (events := tables.get("events")) is None:
        return ""
    name = "events.parquet" if events.height > MOST_CSV_EVENTS else "events.csv"
    if events.height < MOST_EVENTS:
        return f"{name} has every scored rise, with its answer and its row in the source file."
    cut = ", though only the earlier rises of the last one" * (
        events.height == MOST_EVENTS + MOST_EVENTS_OVER
    )
    return (
        f"{name} has the scored rises of the first {count(events['pair'][-1], 'pair')} in firms.csv{cut}. "
        "For another pair's, audit one of its firms as the client."
    )


def workbook(tables: Mapping[str, pl.DataFrame], about: Mapping[str, str]) -> bytes:
    """The same tables always give the same bytes, so that a replay can check them."""
    import xlsxwriter

    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"constant_memory": True, "use_zip64": True}) as book:
        book.set_properties({"created": datetime(1980, 1, 1)})
        bold, clock = book.add_format({"bold": True}), book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        _about(book.add_worksheet("about"), tables, about, bold, book.add_format({"bg_color": "#fcf4dc"}))
        for name, table in tables.items():
            _fill(book.add_worksheet(name), table.head(SHEET_ROWS), bold, clock)
    return stream.getvalue()


def _write_text(sheet: "Worksheet", row: int, column: int, text: str) -> None:
    """XlsxWriter takes a string in these tags for its own XML, unless it comes in pieces."""
    if text.startswith("<r>") and text.endswith("</r>"):
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)


def _fill(sheet: "Worksheet", table: pl.DataFrame, bold: Any, clock: Any) -> None:
    times = [name for name, kind in table.schema.items() if kind == pl.Datetime]
    for at, column in enumerate(table):
        longest = column.head(100).str.len_chars().max() if column.dtype == pl.String else 0
        width = max(
            len(column.name) + 3, 19 * (column.name in times), longest if isinstance(longest, int) else 0
        )
        sheet.set_column(at, at, min(max(width, COLUMN_WIDTHS[0]), COLUMN_WIDTHS[1]))
    sheet.write_row(0, 0, table.columns, bold)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, table.height, table.width - 1)

    def writer(column: pl.Series) -> Any:
        if column.name in times:
            return lambda row, at, time: sheet.write_datetime(row, at, time, clock)
        if column.dtype == pl.String:
            return lambda row, at, text: _write_text(sheet, row, at, text)
        return sheet.write_boolean if column.dtype == pl.Boolean else sheet.write_number

    writers = list(enumerate(map(writer, table)))
    for row, values in enumerate(table.with_columns(pl.col(times).dt.replace_time_zone(None)).iter_rows(), 1):
        for at, write in writers:
            if values[at] is not None:
                write(row, at, values[at])


def _about(
    sheet: "Worksheet", tables: Mapping[str, pl.DataFrame], about: Mapping[str, str], bold: Any, typed: Any
) -> None:
    from xlsxwriter.utility import xl_col_to_name

    sheet.set_column(0, 0, 24)
    sheet.set_column(1, 1, 110)
    lines = [*about.items(), ("Units", "Shares are fractions, and delays are in seconds."), ("", "")]
    lines.insert(-1, ("Times", "In UTC, unless they are text that gives another offset."))
    for name, table in tables.items():
        cut = f" Only the first {SHEET_ROWS:,} of {table.height:,} rows fit." * (table.height > SHEET_ROWS)
        lines.append((name, _ABOUT[name] + cut))
    lines += [("Events", events_note(tables))] * ("events" in tables)
    for row, (label, text) in enumerate(lines):
        sheet.write_string(row, 0, label, bold)
        _write_text(sheet, row, 1, text)
    if "events" not in tables or (events := tables["events"].head(SHEET_ROWS))["weight"].is_null().all():
        return
    row, pair = len(lines) + 1, events.drop_nulls("weight")["pair"][0]
    weight, number, followed = (
        "events!{0}:{0}".format(xl_col_to_name(events.columns.index(name)))
        for name in ("weight", "pair", "followed")
    )
    sheet.write_string(row, 0, "Redo a share", bold)
    sheet.write_string(row, 1, _REDO)
    sheet.write_number(row + 1, 0, pair, typed)
    # Without weights the sum is 0, which would read as a share.
    chosen = f"{weight},{number},A{row + 2}"
    formula = f'=IF(SUMIFS({chosen})>0,SUMIFS({chosen},{followed},1),"{_NO_WEIGHTS}")'
    sheet.write_formula(
        row + 2, 0, formula, None, round(events.filter(pair=pair, followed=1)["weight"].sum(), 9)
    )
    sheet.write_string(row + 2, 1, formula)
