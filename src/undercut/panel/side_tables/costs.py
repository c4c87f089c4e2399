"""The file of costs, which may also hold variables that shift demand."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from undercut.core.errors import InputError
from undercut.core.messages import Option
from undercut.core.text import count
from undercut.panel.formats.files import load_side_file, sheets_of
from undercut.panel.model import Panel, SideTable
from undercut.panel.options import ReadOptions, advice
from undercut.panel.parsing import columns
from undercut.panel.parsing.names import clean, match_names
from undercut.panel.parsing.numbers import read_numbers
from undercut.panel.parsing.rows import SERIES, Rows, drop_repeats
from undercut.panel.side_tables import (
    SideLayout,
    names_in,
    open_side_file,
    read_side_times,
    refuse_unknown,
    respell,
    shared_keys,
    side_columns,
    side_table,
)
from undercut.panel.table import RawTable
from undercut.panel.vocabulary import key

# Costs outside these multiples of the prices are probably in another unit.
PRICES_SAMPLED = 1_000_000
PLAUSIBLE_COST = (0.05, 5)


def options_for_prices(options: ReadOptions, costs: Any) -> ReadOptions:
    """Without the cost column and any sheets that are meant for the file of costs."""
    if costs is None:
        return options
    theirs = {key(sheet) for sheet in sheets_of(costs)} if options.sheet else set()
    sheets = tuple(sheet for sheet in options.sheet if key(sheet) not in theirs)
    return options.model_copy(update={"cost": None, "sheet": sheets})


def read_costs(source: Any, options: ReadOptions, panel: Panel) -> SideTable:
    """`time` and `cost`, after whichever of `market`, `product` and `seller` the file has."""
    cells, origin = open_side_file(
        source, "the costs", options, panel.sources, lambda table: _cost_columns(table, options, panel)
    )
    rows = Rows.of(cells, SERIES)
    read_side_times(rows, options, panel)
    rows.require_number("cost", read_numbers(cells, ["cost"], options)["cost"])
    rows.drop("placeholder cost below zero", rows.numbers["cost"] < 0)
    for name in shared_keys(rows, panel):
        rows.drop_blank(name)
        known = names_in(panel, name)
        unknown = respell(rows, name, known)
        # Wholesale lists cover more markets than are audited. That is harmless if every market has its rows.
        if name == "market" and not set(known) <= set(rows.names[name].used()):
            refuse_unknown(rows, name, unknown, known)
        rows.drop(f"{name} not in the prices", unknown)
    rows.sort(SERIES)
    drop_repeats(rows, SERIES, "cost", options.keeps_lowest)
    _compare_with_prices(rows, panel)
    return side_table(rows, origin)


def _cost_columns(table: RawTable, options: ReadOptions, panel: Panel) -> SideLayout:
    """A named column, one for each market, product or seller of the prices, or the only one left."""
    mapped = side_columns(table, options, ["time"], [*SERIES, "cost"]).mapped
    if wanted := options.for_table(table.name).cost:
        return SideLayout(mapped | {"cost": columns.require_named(table, "cost", wanted)})
    if "cost" in mapped:
        return SideLayout(mapped)
    free = [title for title in table.header if not any(title in titles for titles in mapped.values())]
    for name in (name for name in SERIES if name not in mapped):
        matches = match_names(names_in(panel, name), [clean(title) for title in free])
        if titles := tuple(title for title in free if clean(title) in matches):
            return SideLayout(mapped, titles, name)
    # A lone column named as the prices are may be the prices again, from the same workbook.
    if len(free) != 1 or free[0] == panel.reading.columns.get("price"):
        raise columns.unknown_columns(table, ["cost"], advice("{cost:Give}.", Option("cost", "COLUMN")))
    return SideLayout(mapped | {"cost": (free[0],)})


def _compare_with_prices(rows: Rows, panel: Panel) -> None:
    times = panel.frame["time"].dt.epoch("us").to_numpy()
    if rows.time.min() > times.max():
        raise InputError(
            "{file}: the costs start after the last price. Give costs for the same period.",
            code="starts_after_prices",
            file=rows.cells.name,
        )
    if early := int(np.sum(times < rows.time.min())):
        rows.cells.warn_of_file(
            "{file}: the costs start on {instant}, after {prices}.",
            code="late_costs",
            instant=rows.span()[0],
            prices=count(early, "price"),
        )
    during = (rows.time >= times.min()) & (rows.time <= times.max())
    cost = np.median(rows.numbers["cost"][during] if during.any() else rows.numbers["cost"])
    price = np.median(panel.frame["price"].to_numpy()[:: 1 + len(times) // PRICES_SAMPLED])
    if cost > 0 and not PLAUSIBLE_COST[0] < cost / price < PLAUSIBLE_COST[1]:
        rows.cells.warn_of_file(
            "{file}: a typical cost is {cost:g} and a typical price {price:g}. Use one unit for both.",
            code="cost_unit",
            cost=float(cost),
            price=float(price),
        )


def controls_among_costs(source: Any, options: ReadOptions) -> tuple[str, ...]:
    """Those of the controls that the file of costs has."""
    if source is None or not options.control:
        return ()
    table = load_side_file(
        source, options, lambda t: side_columns(t, options, ["time"], []), "the costs"
    ).tables[0]
    return tuple(name for name in options.control if columns.named(table, name))


def join_controls(panel: Panel, source: Any, names: Sequence[str], options: ReadOptions) -> Panel:
    """Each price gets the controls' latest values in the file of costs, from the most particular rows."""

    def find(table: RawTable) -> SideLayout:
        named = {f"control:{name}": columns.require_named(table, "control", name) for name in names}
        return SideLayout(side_columns(table, options, ["time"], SERIES).mapped | named)

    cells, _ = open_side_file(source, "the costs", options, panel.sources, find)
    rows, fields = Rows.of(cells, SERIES), [f"control:{name}" for name in names]
    read_side_times(rows, options, panel)
    for name, parsed in read_numbers(cells, fields, options, yes_no=fields).items():
        rows.allow_number(name, parsed)
    for name in shared_keys(rows, panel):
        respell(rows, name, names_in(panel, name))
    keys, table = list(rows.names), side_table(rows, None).frame
    prices = panel.frame.select(pl.col(keys).cast(pl.String), "time").with_row_index().sort("time")
    joined = [
        prices.join_asof(
            table.drop_nulls(name).sort("time", name), on="time", by=keys or None, check_sortedness=False
        ).sort("index")[name]
        for name in fields
    ]
    return replace(panel, frame=panel.frame.with_columns(joined))
