"""From files or a data frame to the tidy panel."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from undercut.core.errors import InputError
from undercut.core.messages import Option
from undercut.core.results.base import Source
from undercut.core.runner import Progress, silent
from undercut.panel.checks.gaps import check_gaps
from undercut.panel.checks.losses import check_lost_rows, check_priceless_sellers, check_prices_elsewhere
from undercut.panel.checks.outliers import check_outliers
from undercut.panel.checks.unused_columns import check_mixed_series, check_unused_columns
from undercut.panel.export import export_frame
from undercut.panel.formats.files import load
from undercut.panel.model import Panel
from undercut.panel.options import ReadOptions, advice
from undercut.panel.parsing import identity
from undercut.panel.parsing.barcodes import restore_codes
from undercut.panel.parsing.cells import ReadingLog
from undercut.panel.parsing.layout import find_layout, price_cells
from undercut.panel.parsing.names import Names
from undercut.panel.parsing.numbers import LARGEST, read_numbers
from undercut.panel.parsing.places import read_places, take_locations
from undercut.panel.parsing.rows import SERIES, Rows, drop_repeats
from undercut.panel.provenance import SOURCE_FILE, SOURCE_ROW, TracedReadOptions, provenance_columns
from undercut.panel.side_tables.sellers import (
    Joined,
    SellerList,
    account_for_unlisted,
    join_sellers,
    list_columns_offered,
    load_seller_list,
)
from undercut.panel.table import RawTable

FRAME_NAME = "the prices"
NAME_FIELDS = (*SERIES, "owner")
AMOUNTS = ("cost", "quantity", "dispersion")

_DEFAULTS = ReadOptions()


def read_panel(
    data: Any, options: ReadOptions = _DEFAULTS, sellers: Any = None, progress: Progress = silent
) -> Panel:
    """`data` is a path, several paths, a data frame or a panel. `sellers` is a path or a data frame."""
    if isinstance(data, Panel):
        return _refine(data, options, sellers)
    listed = None if sellers is None else load_seller_list(sellers, options)
    listed_fields = listed.fields if listed else set()
    listed_sources = [listed.source] if listed and listed.source else []
    loaded = load(
        data, options, lambda t: find_layout(t, options, listed_fields), FRAME_NAME, listed_sources, progress
    )
    log = ReadingLog()
    with list_columns_offered(listed, options):
        rows = Rows.of(price_cells(with_rows(loaded.tables, log), options, listed_fields, log), NAME_FIELDS)
    joined = _parse(rows, options, listed)
    rows.sort(SERIES)
    drop_repeats(rows, SERIES, "price", options.keeps_lowest)
    # The order matters. Sales can clear an outlier, so a column of pack sizes must first be told from sales.
    # The last two checks look only at the rows that are kept.
    check_unused_columns(rows, options)
    check_outliers(rows, options.keep_outliers, options.in_pieces)
    check_priceless_sellers(rows)
    check_mixed_series(rows)
    check_gaps(rows)
    identity.complete_owners(rows, options)
    labels = identity.seller_labels(rows, options.label, joined.labels)
    panel = replace(_panel(rows, [*loaded.sources, *listed_sources]), labels=labels)
    if isinstance(options, TracedReadOptions):
        panel = replace(panel, frame=panel.frame.hstack(provenance_columns(rows, options)))
    return replace(panel, unused_seller_columns=listed.unused_columns) if listed else panel


def with_rows(tables: Sequence[RawTable], log: ReadingLog) -> list[RawTable]:
    """Among several files, one with no rows is only worth a warning."""
    empty = [table for table in tables if not table.rows.height and not table.overlong]
    if len(empty) == len(tables):
        what = "has a header but no rows" if tables[0].header else "is empty"
        raise InputError(
            "{file}: {what}. Export it again, with a row for each price.",
            code="empty_file",
            file=tables[0].name,
            what=what,
        )
    for table in empty:
        log.warn("{file}: has no rows, and was skipped.", code="empty_file", file=table.name)
    return [table for table in tables if table.rows.height or table.overlong]


def _parse(rows: Rows, options: ReadOptions, listed: SellerList | None) -> Joined:
    """Understand each cell, and drop the rows that lack what a price needs."""
    cells = rows.cells
    rows.read_times(options)
    if "latitude" in cells:
        rows.numbers |= read_places(cells, rows.positions)
    joined = _join(rows, listed, options)
    identity.keep_only(rows, options)
    identity.ignore_empty_columns(rows)
    rows.drop_unknown_times()
    signs = _parse_numbers(rows, options)
    restore_codes(rows)
    rows.warn_of_zero_dates()
    rows.drop_blank("seller")
    if listed:
        account_for_unlisted(rows, listed, joined.sellers)
    rows.drop_blank("product")
    rows.drop_blank("market")
    check_lost_rows(rows)
    identity.merge_spellings(rows, options)
    identity.complete_names(rows, options)
    identity.separate_currencies(rows, signs)
    return joined


def _join(rows: Rows, listed: SellerList | None, options: ReadOptions) -> Joined:
    if listed is None:
        return Joined()
    if "seller" not in rows.names:
        raise InputError(
            "{file}: {option} needs a seller column. {remedy}",
            code="no_seller_column",
            file=rows.cells.name,
            option=Option("sellers"),
            remedy=advice("Name it with {seller}.", Option("seller", "COLUMN")),
        )
    return join_sellers(rows, listed, options)


def _parse_numbers(rows: Rows, options: ReadOptions) -> Names | None:
    """Returns the currencies written in the cells of prices, if there are several."""
    cells = rows.cells
    shifters = sorted(name for name in cells.frame.schema if name.startswith(("control:", "instrument:")))
    optional = [*(name for name in AMOUNTS if name in cells), *shifters]
    parsed = read_numbers(cells, ["price", *optional], options, yes_no=shifters)
    signs = parsed["price"].currencies
    check_prices_elsewhere(rows)
    rows.require_number("price", parsed.pop("price"))
    rows.drop("placeholder price of zero or less", rows.numbers["price"] < 1 / LARGEST)
    for name in optional:
        try:
            rows.allow_number(name, parsed.pop(name))
        except InputError as problem:
            if name in shifters or any(getattr(options.for_table(t.name), name) for t in cells.tables):
                raise
            # The user did not ask for this column, so a fault in it is only a warning.
            cells.log.warn(
                "{problem} The column was not used.",
                code=problem.code,
                problem=problem.message,
                row=problem.values["row"],
            )
            del cells.origins[name]
            continue
        if name in AMOUNTS:
            negative = rows.numbers[name] < 0
            rows.enter("repaired", f"negative {name}, taken as blank", negative)
            rows.numbers[name][negative] = np.nan
        if np.isnan(rows.numbers[name]).all():
            del rows.numbers[name]
            cells.report_empty(name)
    return signs


def _panel(rows: Rows, sources: Sequence[Source]) -> Panel:
    cells = rows.cells
    locations = take_locations(rows)
    names = {name: rows.names[name].to_enum(name) for name in NAME_FIELDS}
    frame = pl.DataFrame([*names.values(), rows.time_column(), *map(rows.number_column, rows.numbers)])
    start, end = rows.span()
    reading = cells.log.reading(
        rows_read=cells.rows_read,
        rows_kept=len(rows),
        start=start,
        end=end,
        columns=cells.columns(),
        unused_columns=tuple(
            t for t in cells.unused() if t not in cells.origins.get("label", "").split(" + ")
        ),
        **{f"{name}s": len(rows.names[name].used()) for name in SERIES},
    )
    return Panel(
        frame, reading, tuple(sources), rows.clock, rows.timezone, locations, messages=cells.log.messages()
    )


def _refine(panel: Panel, options: ReadOptions, sellers: Any) -> Panel:
    """A panel that is already tidy can still be filtered, or joined to a list of sellers."""
    kept = options.model_dump(include={"owner", "market", "label", "only", "independent"})
    area = getattr(options, "area", None)
    if sellers is None and not area and not any(kept.values()):
        return replace(panel, timezone=options.timezone) if options.timezone else panel
    kept |= options.model_dump(include={"sheet", "encoding", "table"})
    kept["quantity"] = "quantity" if "quantity" in panel.frame else None
    refined = read_panel(
        export_frame(panel), TracedReadOptions(**kept, keep_outliers=True, area=area), sellers
    )
    refined = replace(refined, frame=refined.frame.drop(SOURCE_FILE, SOURCE_ROW))
    before, after = panel.reading, refined.reading
    reading = after.model_copy(
        update={
            "rows_read": before.rows_read,
            "dropped": dict(Counter(before.dropped) + Counter(after.dropped)),
            "repaired": dict(Counter(before.repaired) + Counter(after.repaired)),
            "samples": after.samples | before.samples,
            "columns": before.columns | {n: title for n, title in after.columns.items() if title != n},
            "unused_columns": before.unused_columns,
            "notes": tuple(dict.fromkeys(before.notes + after.notes)),
            "warnings": before.warnings + after.warnings,
        }
    )
    timezone = options.timezone or panel.timezone
    sources, labels = panel.sources + refined.sources, refined.labels if options.label else panel.labels
    messages = tuple(dict.fromkeys(panel.messages + refined.messages))
    return replace(
        refined, reading=reading, messages=messages, sources=sources, timezone=timezone, labels=labels
    )
