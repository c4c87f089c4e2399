"""Records of a pricing model: the recommendations that it made, and the features that it uses."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from undercut.panel.model import Panel, SideTable
from undercut.panel.options import ReadOptions
from undercut.panel.parsing.names import fold
from undercut.panel.parsing.numbers import read_numbers
from undercut.panel.parsing.rows import Rows
from undercut.panel.side_tables import (
    names_in,
    open_side_file,
    read_side_times,
    respell,
    side_columns,
    side_table,
)

DECISION_NUMBERS = ("previous_price", "recommended_price", "accepted")
FEATURE_NAMES = ("seller", "name", "provenance", "granularity")


def read_decisions(source: Any, options: ReadOptions, panel: Panel) -> SideTable:
    """`seller`, `time`, `previous_price`, `recommended_price` and `accepted`."""
    needed = ("time", "seller", *DECISION_NUMBERS)
    cells, origin = open_side_file(
        source,
        "the decisions",
        options,
        panel.sources,
        lambda t: side_columns(t, options, needed, ("product",)),
    )
    rows = Rows.of(cells, ("seller", "product"))
    read_side_times(rows, options, panel)
    rows.drop_blank("seller")
    parsed = read_numbers(cells, DECISION_NUMBERS, options, yes_no=["accepted"])
    for name in DECISION_NUMBERS[:2]:
        rows.require_number(name, parsed[name])
        rows.drop("placeholder price of zero or less", rows.numbers[name] <= 0)
    rows.require_number("accepted", parsed["accepted"], "yes or no")
    rows.drop_unreadable("accepted", ~np.isin(rows.numbers["accepted"], (0, 1)), "yes or no")
    _sort_and_drop_duplicates(rows, panel)
    rows.names.pop("product", None)
    table = side_table(rows, origin)
    return replace(table, frame=table.frame.cast({"accepted": pl.Boolean}))


def read_features(source: Any, options: ReadOptions, panel: Panel) -> SideTable:
    """`seller`, `name`, `provenance`, `granularity` and `age_days`. The last three may be null."""
    optional = (*FEATURE_NAMES[2:], "age_days")
    cells, origin = open_side_file(
        source,
        "the features",
        options,
        panel.sources,
        lambda t: side_columns(t, options, FEATURE_NAMES[:2], optional),
    )
    rows = Rows.of(cells, FEATURE_NAMES)
    rows.add_blank_names(FEATURE_NAMES)
    rows.names["granularity"] = rows.names["granularity"].renamed(fold)
    rows.numbers["age_days"] = np.full(len(rows), np.nan)
    if "age_days" in cells:
        rows.allow_number("age_days", read_numbers(cells, ["age_days"], options)["age_days"])
    rows.drop_blank("name")
    rows.drop_blank("seller")
    _sort_and_drop_duplicates(rows, panel)
    return side_table(rows, origin)


def _sort_and_drop_duplicates(rows: Rows, panel: Panel) -> None:
    unknown = respell(rows, "seller", names_in(panel, "seller"))
    rows.enter("suspect", "seller not in the prices", unknown)
    rows.cells.warn(
        rows.positions[unknown],
        "seller",
        "is not a seller in the prices. Check its spelling.",
        code="not_in_prices",
    )
    seller, *others = (names.codes for names in rows.names.values())
    keys: list[NDArray[Any]] = [seller, rows.time, *others] if len(rows.time) else [seller, *others]
    keys += [np.nan_to_num(values, nan=-np.inf) for values in rows.numbers.values()]
    order = np.lexsort(keys[::-1])
    rows.take(order)
    rows.drop(
        "duplicate row", np.append(False, np.all([k[order][1:] == k[order][:-1] for k in keys], axis=0))
    )
