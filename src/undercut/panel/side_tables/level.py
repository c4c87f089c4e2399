"""The side files of the price-level tests: a price index, taxes and pricing vendors."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from undercut.core.errors import InputError
from undercut.core.messages import Option
from undercut.panel.batches import BatchedFrame
from undercut.panel.model import Panel, SideTable
from undercut.panel.options import ReadOptions, advice
from undercut.panel.parsing import columns
from undercut.panel.parsing.cells import Cells
from undercut.panel.parsing.names import BLANK, with_commonest_spellings
from undercut.panel.parsing.numbers import read_numbers
from undercut.panel.parsing.rows import SERIES, Rows, drop_repeats
from undercut.panel.parsing.times import NO_TIME, is_blank_time
from undercut.panel.side_tables import (
    KINDS_OF_TIME,
    SideLayout,
    firms_in,
    names_in,
    open_side_file,
    read_side_times,
    refuse_unknown,
    respell_unless_blank,
    shared_keys,
    side_columns,
    side_table,
)
from undercut.panel.table import RawTable

TAXES = ("duty", "rate")
TAX_KEYS = ("market", "product")
NO_VENDOR = frozenset({"none", "no vendor", "no", "n/a", "na", "-"})
INDEX_SLACK = 2
"""An index may start or stop this many of its own steps inside the prices: it is published late."""
LARGEST_INDEX_STEP = 1.5
"""A larger ratio between two rows is a change of base, or a column of inflation rates."""
BREAK_DEVIATIONS = 8
SMALLEST_BREAK = 0.02
"""An index breaks where it moves this far from its usual rate, and by this many of its median deviations."""
MOST_BREAKS = 3
REFUSED_FALL, REFUSED_RISE = 0.03, 0.1
"""Unless the prices share it, a break this large is a new base. Real indices jump up more than they fall."""


def read_deflator(source: Any, options: ReadOptions, panel: Panel) -> SideTable:
    """`time` and `index`."""
    cells, origin = open_side_file(
        source, "the deflator", options, panel.sources, lambda table: _index_columns(table, options)
    )
    rows = Rows.of(cells, ())
    read_side_times(rows, options, panel)
    rows.require_number("index", read_numbers(cells, ["index"], options)["index"])
    problem = "is not above zero. Give the level of a price index, and not its rate of change."
    rows.refuse(rows.numbers["index"] <= 0, "index", problem, code="not_an_index")
    rows.sort(())
    _one_value(
        rows,
        (),
        "index",
        advice("Keep one index, or choose its rows with {only}.", Option("only", "COLUMN=VALUE")),
    )
    drop_repeats(rows, (), "index")
    first, last = _extent(panel)
    slack = INDEX_SLACK * np.median(np.diff(rows.time)) if len(rows) > 1 else 0
    overlaps = rows.time[0] <= last and rows.time[-1] + slack / INDEX_SLACK >= first
    if not overlaps or rows.time[0] - slack > first or rows.time[-1] + slack < last:
        start, end = (label[:10] for label in rows.span())
        raise InputError(
            "{file}: the index runs from {start} to {end}, but the prices from {first} to {last}. {remedy}",
            code="index_too_short",
            file=cells.name,
            start=start,
            end=end,
            first=rows.label(first)[:10],
            last=rows.label(last)[:10],
            remedy=advice("Extend it, or shorten the audit with {start} and {end}."),
        )
    if len(rows) > 1:
        _check_breaks(rows, panel)
    return side_table(rows, origin)


def _check_breaks(rows: Rows, panel: Panel) -> None:
    """A change of base would pass for a rise or fall in every real price."""
    index, gaps, (first, last) = rows.numbers["index"], np.diff(rows.time), _extent(panel)
    moves = np.diff(np.log(index))
    excess = moves - np.median(moves / gaps) * gaps
    breaks = np.abs(excess) > max(BREAK_DEVIATIONS * np.median(np.abs(excess)), SMALLEST_BREAK)
    breaks |= np.abs(moves) > np.log(LARGEST_INDEX_STEP)
    found = np.flatnonzero(breaks & (rows.time[1:] > first) & (rows.time[:-1] < last))
    for at in found[np.argsort(-np.abs(excess[found]))][:MOST_BREAKS]:
        large = (moves[at] < -REFUSED_FALL and excess[at] < 0) or excess[at] > REFUSED_RISE
        shared = _price_move(panel, rows.time[at], rows.time[at + 1] + gaps[at]) * np.sign(moves[at])
        position, day = rows.positions[at + 1 : at + 2], rows.label(rows.time[at + 1])[:10]
        values = {"day": day, "change": float(np.expm1(moves[at])), "before": float(index[at])}
        problem = "is a break in the index: on {day} it moves by {change:+.1%} from {before:g}. "
        if large and shared < abs(moves[at]) / 2:
            problem += "The prices do not, so this looks like a new base. Put the whole index on one base."
            raise rows.cells.error(position[0], "index", problem, code="index_rebased", **values)
        problem += "Check that this is the level of one index, on one base."
        rows.cells.warn(position, "index", problem, code="index_jumps", **values)


def _price_move(panel: Panel, start: np.int64, end: np.int64) -> float:
    """The median series' change in log price between two times."""
    time, logs = pl.col("time").dt.epoch("us"), pl.col("price").log()
    move = logs.filter(time <= int(end)).last() - logs.filter(time <= int(start)).last()
    return float(panel.frame.group_by(SERIES).agg(move).select(pl.col("price").median()).item() or 0.0)


def _index_columns(table: RawTable, options: ReadOptions) -> SideLayout:
    """A named column, or the only one beside the time."""
    mapped = side_columns(table, options, ["time"], ["index"]).mapped
    free = [title for title in table.header if title not in mapped["time"]]
    if "index" not in mapped and len(free) != 1:
        raise columns.unknown_columns(table, ["index"], "Name that column 'index'.")
    return SideLayout({"index": (free[0],)} | mapped)


def read_taxes(source: Any, options: ReadOptions, panel: Panel) -> SideTable:
    """`time`, and `duty`, `rate` or both, after any `market` and `product`. A null key means any."""
    cells, origin = open_side_file(
        source,
        "the taxes",
        options,
        panel.sources,
        lambda table: _tax_columns(table, options),
        filled=["time"],
    )
    rows = Rows.of(cells, TAX_KEYS)
    read_side_times(rows, options, panel)
    given = [tax for tax in TAXES if tax in cells]
    for tax, parsed in read_numbers(cells, given, options).items():
        example = "a fraction, such as 0.2 for 20%" if tax == "rate" else "an amount of money"
        rows.refuse(
            parsed.unreadable[rows.positions],
            tax,
            "is not a number. Give {example}.",
            code="unreadable_cell",
            example=example,
        )
        rows.allow_number(tax, parsed)
    problem = "is not a fraction. Write 20% as 0.2."
    rows.refuse(np.abs(rows.numbers.get("rate", np.zeros(1))) >= 1, "rate", problem, code="not_a_fraction")
    rows.drop("no duty or rate", np.logical_and.reduce(np.isnan(list(rows.numbers.values()))))
    for name in shared_keys(rows, panel):
        known = names_in(panel, name)
        refuse_unknown(rows, name, respell_unless_blank(rows, name, known), known)
    rows.sort(TAX_KEYS)
    for tax in given:
        _one_value(rows, TAX_KEYS, tax, "Keep one row, or tell them apart by market or product.")
    first, last = _extent(panel)
    if rows.time.min() > last:
        raise InputError(
            "{file}: the taxes start after the last price. Give those in force then.",
            code="starts_after_prices",
            file=cells.name,
        )
    for tax in given:
        if len(times := rows.time[np.isfinite(rows.numbers[tax])]) and times.min() > first:
            cells.warn_of_file(
                "{file}: its first {tax} starts on {day}, so earlier prices are taken as untaxed. "
                "If they were not, add the {tax} in force before.",
                code="late_taxes",
                tax=tax,
                day=rows.label(times.min())[:10],
            )
    table = side_table(rows, origin)
    return replace(table, frame=table.frame.unique().sort(pl.all()))


def _tax_columns(table: RawTable, options: ReadOptions) -> SideLayout:
    layout = side_columns(table, options, ["time"], [*TAX_KEYS, *TAXES])
    if not layout.mapped.keys() & set(TAXES):
        remedy = "Give it a column named 'duty' (money a unit), 'rate' (a fraction) or both."
        raise columns.unknown_columns(table, TAXES, remedy)
    return layout


def read_vendors(source: Any, options: ReadOptions, panel: Panel) -> SideTable:
    """`seller`, `vendor`, `time` and `end`. The seller may be an owner. `end` is a last day, or null.

    A null vendor is a seller's return to none.
    """
    options = options.model_copy(update={"only": ()})
    cells, origin = open_side_file(
        source,
        "the vendors",
        options,
        panel.sources,
        lambda table: _vendor_columns(table, options),
        filled=["seller"],
    )
    rows = Rows.of(cells, ("seller", "vendor"))
    rows.time, ends = _starts_and_ends(cells, options, rows)
    vendors = rows.names["vendor"]
    problem = "is blank, though its row has a start. Name the vendor in every row, or write 'none'."
    rows.refuse((vendors.codes == BLANK) & (rows.time != NO_TIME), "vendor", problem, code="blank_cell")
    rows.names["vendor"] = vendors.renamed(lambda label: "" if label.casefold() in NO_VENDOR else label)
    rows.drop("no vendor", (rows.names["vendor"].codes == BLANK) & (rows.time == NO_TIME))
    rows.drop_blank("seller")
    problem = "is not a date. For a vendor in use from the first, give any date before the prices."
    rows.refuse(rows.time == NO_TIME, "time", problem, code="unreadable_cell")
    if rows.clock != panel.clock:
        raise InputError(
            "{file}: give its start and end as {kind}, as the prices have them.",
            code="clocks_differ",
            file=cells.name,
            kind=KINDS_OF_TIME[panel.clock],
        )
    if "end" in cells:
        last, blank = ends[rows.positions], is_blank_time(cells.frame["end"])[rows.positions]
        problem = "is not a date on or after the start. Leave it blank if the vendor is still in use."
        rows.refuse(~blank & (last < rows.time), "end", problem, code="bad_end_date")
    _keep_known(rows, "seller", firms_in(panel))
    rows.names["vendor"] = with_commonest_spellings(rows.names["vendor"])
    rows.sort(("seller",))
    again = ~rows.starts(("seller",)) & (np.diff(rows.time, prepend=0) == 0)
    problem = "starts with two vendors at once. Keep one."
    clash = again & ~np.append(True, np.diff(rows.names["vendor"].codes) == 0)
    rows.refuse(clash, "seller", problem, code="conflicting_values")
    rows.drop("duplicate row", again)
    table = side_table(rows, origin)
    last_days = pl.Series("end", ends[rows.positions]).replace(NO_TIME, None).cast(pl.Datetime("us", "UTC"))
    return replace(table, frame=table.frame.with_columns(last_days))


def _vendor_columns(table: RawTable, options: ReadOptions) -> SideLayout:
    """The vendor comes first, since in a file of prices "vendor" is a name for the seller."""
    mapped = side_columns(table, options, ["vendor", "start"], ["end"]).mapped
    rest = replace(table, rows=table.frame.drop(title for titles in mapped.values() for title in titles))
    found = (
        side_columns(rest, options, [], ["seller"]).mapped
        or side_columns(rest, options, [], ["owner"]).mapped
    )
    if not found:
        raise columns.unknown_columns(table, ["seller"], "Give it a column named 'seller' or 'owner'.")
    mapped["time"] = mapped.pop("start")
    return SideLayout(mapped | {"seller": next(iter(found.values()))})


def _starts_and_ends(cells: Cells, options: ReadOptions, rows: Rows) -> tuple[Any, Any]:
    """Starts and ends, read as one column so that either can settle the order of day and month."""
    if "end" not in cells or cells.frame["end"].is_null().all():
        rows.read_times(options)
        return rows.time, np.full(len(rows), NO_TIME)
    parts = [part.cast({pl.selectors.categorical(): pl.String}) for part in cells.frame.frames()]
    frames = [
        pl.concat([part, part.with_columns(time=pl.col("end"))], how="vertical_relaxed") for part in parts
    ]
    both = Rows.of(Cells(cells.tables, BatchedFrame(frames), cells.origins, cells.log), ())
    both.read_times(options)
    rows.clock = both.clock
    is_end = np.concatenate([np.repeat([False, True], part.height) for part in parts])
    return both.time[~is_end], both.time[is_end]


LEVEL_READERS = {"deflator": read_deflator, "taxes": read_taxes, "vendors": read_vendors}


def _keep_known(rows: Rows, name: str, known: list[str]) -> None:
    """Spell names as the prices do, and leave out with a warning those that they lack. Blanks stay."""
    unknown = respell_unless_blank(rows, name, known)
    problem = "is no {field} of the prices, so its row was left out."
    rows.cells.warn(rows.positions[unknown], name, problem, code="not_in_prices", field=name)
    rows.drop(f"{name} not in the prices", unknown)


def _one_value(rows: Rows, keys: tuple[str, ...], name: str, remedy: str) -> None:
    """In sorted rows. A wrong guess between two would move every price."""
    again = ~rows.starts(keys)[1:] & (np.diff(rows.time) == 0) & (np.abs(np.diff(rows.numbers[name])) > 0)
    problem = "differs from another {field} for the same time. {remedy}"
    rows.refuse(np.append(False, again), name, problem, code="conflicting_values", field=name, remedy=remedy)


def _extent(panel: Panel) -> tuple[np.int64, np.int64]:
    times = panel.frame["time"].dt.epoch("us").to_numpy()
    return times.min(), times.max()
