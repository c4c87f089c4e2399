"""The list of products, which joins those that sellers name differently into items."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from undercut.core import scratch
from undercut.core.arrays import Bools
from undercut.core.errors import InputError
from undercut.core.messages import Message, Option
from undercut.core.results.base import Source
from undercut.core.text import count
from undercut.panel.batches import take_rows
from undercut.panel.model import ALL, Panel, SideTable
from undercut.panel.options import ReadOptions, advice
from undercut.panel.parsing.barcodes import restore_codes
from undercut.panel.parsing.cells import Cells
from undercut.panel.parsing.columns import named
from undercut.panel.parsing.names import BLANK, Names, read_names, with_commonest_spellings
from undercut.panel.parsing.numbers import parse_yes_or_no, read_numbers
from undercut.panel.parsing.rows import SERIES, Rows
from undercut.panel.side_tables import (
    SideLayout,
    firms_in,
    names_in,
    open_side_file,
    respell,
    respell_unless_blank,
    side_columns,
    side_table,
)
from undercut.panel.table import RawTable, listing, numbered

ITEM_NAMES = ("seller", "product", "item")
MATCH_COLUMNS = pl.Schema(dict.fromkeys(ITEM_NAMES, pl.String) | {"score": pl.Float64, "status": pl.String})
"""Those of matches.csv."""
SURE, REVIEW, YES, NO = STATUSES = ("sure", "review", "yes", "no")

_Key = tuple[str | None, str]
"""A seller or owner, or None for any, and a product."""


def read_products(source: Any, options: ReadOptions, panel: Panel) -> SideTable:
    """`seller`, `product` and `item`. The seller may be an owner, or null for any seller."""
    cells, origin = _open(source, options, panel.sources)
    if names_in(panel, "product") == [ALL]:
        raise InputError(
            "{file}: {option} needs prices with products. {remedy}",
            code="no_product_column",
            file=cells.name,
            option=Option("products"),
            remedy=advice("{product:Give}.", Option("product", "COLUMN")),
        )
    if not cells.frame.height:
        return _no_items(cells, origin, {})
    rows = _listed(cells)
    restore_codes(rows)
    respell(rows, "product", names_in(panel, "product"))
    respell_unless_blank(rows, "seller", firms_in(panel))
    rows.names["item"] = with_commonest_spellings(rows.names["item"])
    statuses = rows.names.pop("status")
    counts = {status: n for status, n in zip(statuses.labels, statuses.counts(), strict=True) if status and n}
    unused = statuses.among({REVIEW, NO}) & ~_keep_apart(rows, statuses)
    if unused.all():
        return _no_items(cells, origin, counts)
    rows.drop("match not confirmed", unused)
    rows.sort(ITEM_NAMES)
    rows.drop("duplicate row", ~rows.starts(ITEM_NAMES))
    problem = "has more than one item. Keep one row, or tell them apart with a seller column."
    rows.refuse(~rows.starts(ITEM_NAMES[:2]), "product", problem, code="conflicting_values")
    table = side_table(rows, origin)
    return replace(table, reading=table.reading.model_copy(update={"matches": counts}))


def read_decided(source: Any, options: ReadOptions) -> pl.DataFrame:
    """The rows of an earlier file that are not for review. With no statuses, every row is a yes."""
    cells, _ = _open(source, options, ())
    if not cells.frame.height:
        return pl.DataFrame(schema=MATCH_COLUMNS)
    rows = _listed(cells)
    restore_codes(rows)
    scores = read_numbers(cells, ["score"], options)["score"].values if "score" in cells else None
    frame = pl.DataFrame([names.to_text(name) for name, names in rows.names.items()]).with_columns(
        pl.col("status").fill_null(YES),
        score=None if scores is None else pl.Series(scores[rows.positions], nan_to_null=True),
    )
    kept = frame.filter(pl.col("status") != REVIEW)
    return kept.select(MATCH_COLUMNS.names()).cast(MATCH_COLUMNS).unique(["seller", "product"], keep="first")


def _open(source: Any, options: ReadOptions, taken: Sequence[Source]) -> tuple[Cells, Source | None]:
    # A blank seller means any, and a blank item none.
    find = partial(_item_columns, options=options)
    return open_side_file(source, "the products", options, taken, find, ["product"], may_be_empty=True)


def _listed(cells: Cells) -> Rows:
    """The rows with their names, and with a `status` that is blank where the file gives none."""
    rows = Rows.of(cells, (*ITEM_NAMES, "status"))
    rows.add_blank_names((*ITEM_NAMES, "status"))
    rows.drop("blank item", rows.names["item"].codes == BLANK)
    rows.drop_blank("product")
    if "status" in cells:
        rows.names["status"] = rows.names["status"].renamed(_status)
        problem = "is no status. Write sure, review, yes or no."
        rows.refuse(~rows.names["status"].among(STATUSES), "status", problem, code="unknown_status")
    return rows


def _status(text: str) -> str:
    answer = parse_yes_or_no(text).with_point
    return {1.0: YES, 0.0: NO}.get(answer, text.casefold())


def _keep_apart(rows: Rows, statuses: Names) -> Bools:
    """A product that is not to be joined gets an item of its own, where its very name would join it."""
    frame = pl.DataFrame(
        [rows.names[name].to_text(name) for name in ITEM_NAMES] + [statuses.to_text("status")]
    )
    status, product = pl.col("status"), pl.col("product")
    joined = frame.filter(~status.is_in([REVIEW, NO]).fill_null(False), product != pl.col("item"))["item"]
    drawn_in = status.is_in([REVIEW, NO]) & product.is_in(joined.implode())
    apart = (drawn_in | (status == NO) & (pl.len().over("product") > 1)).fill_null(False)
    own = pl.concat_str(product, pl.lit(" ("), pl.col("seller").fill_null("other"), pl.lit(")"))
    found = frame.select(apart=apart, item=pl.when(apart).then(own).otherwise("item"))
    if found["apart"].any():
        rows.names["item"] = read_names(found["item"])
    return found["apart"].to_numpy()


def _no_items(cells: Cells, origin: Source | None, counts: dict[str, int]) -> SideTable:
    """`undercut match` may have found nothing, or nothing that is sure."""
    reading = cells.log.reading(
        rows_read=cells.rows_read, rows_kept=0, sellers=0, products=0, start="", end="", matches=counts
    )
    frame = pl.DataFrame(schema=dict.fromkeys(ITEM_NAMES, pl.String))
    return SideTable(frame, origin, reading, cells.log.messages())


def _item_columns(table: RawTable, options: ReadOptions) -> SideLayout:
    """The item comes first, since in a file of prices "item" is a name for the product."""
    item = side_columns(table, options, ["item"], []).mapped
    rest = replace(table, rows=table.frame.drop(item["item"]))
    mapped = side_columns(rest, options, ["product"], ["seller"]).mapped
    if "seller" not in mapped:
        owner = side_columns(rest, options, [], ["owner"]).mapped
        mapped |= {"seller": owner["owner"]} if owner else {}
    status = {name: (title,) for name in ("status", "score") if (title := named(table, name))}
    return SideLayout(mapped | item | status)


class _Run(NamedTuple):
    """The rows of one series."""

    market: str
    product: str
    seller: str
    owners: list[str]
    rows: int
    start: int
    end: int


def join_products(panel: Panel, table: SideTable) -> Panel:
    """The panel with each product named after its item. `table` comes from `read_products`.

    A row for the seller comes before one for its owner, and that before one for anyone. Where a seller has
    several products of one item at the same time, the one with most prices stands for the item and the others
    stay apart. The warnings are added to the panel's.
    """
    name = table.source.name if table.source else "the products"
    items: dict[_Key, str] = {(seller, product): item for seller, product, item in table.frame.iter_rows()}
    runs = _runs(panel.frame)
    keys = [[(who, run.product) for who in (run.seller, *run.owners, None)] for run in runs]
    wanted = [
        next((items[key] for key in own if key in items), run.product)
        for run, own in zip(runs, keys, strict=True)
    ]
    apart = _sold_alongside(runs, wanted)
    taken = Counter({item for index, item in enumerate(wanted) if index not in apart})
    own_names = {product: numbered(product, taken) for product in sorted({runs[i].product for i in apart})}
    products = [own_names[runs[i].product] if i in apart else item for i, item in enumerate(wanted)]

    warnings = []
    used = {key for own in keys for key in own}
    if idle := [
        product + (f" of {who}" if who else "") for who, product in items if (who, product) not in used
    ]:
        warnings.append(
            Message(
                "{file}: no price matches {rows}, such as {names}. "
                "Check the spelling of the products and sellers.",
                code="not_in_prices",
                file=name,
                rows=count(len(idle), "row"),
                names=listing(idle[:3]),
            )
        )
    if apart:
        first = min(apart)
        warnings.append(
            Message(
                "{file}: a seller has several products of one item at the same time, so only the one with "
                "most prices was joined. Kept apart: {products}, such as '{product}' of '{seller}', "
                "from the item '{item}'.",
                code="products_kept_apart",
                file=name,
                products=count(len(own_names), "product"),
                product=runs[first].product,
                seller=runs[first].seller,
                item=wanted[first],
            )
        )
    number = len(set(products))
    note = Message(
        "With {file}, {products} became {items}.",
        code="joined_products",
        file=name,
        products=count(panel.reading.products, "product"),
        items=count(number, "item"),
    )
    notes = [note, who_matched(table.reading.matches)] if table.reading.matches else [note]
    reading = panel.reading.model_copy(
        update={
            "products": number,
            "matches": table.reading.matches,
            "notes": (*panel.reading.notes, *map(str, notes)),
            "warnings": (*panel.reading.warnings, *map(str, warnings)),
        }
    )
    return replace(
        panel,
        frame=_renamed(panel.frame, runs, products),
        reading=reading,
        messages=(*panel.messages, *warnings, *notes),
    )


def who_matched(statuses: Mapping[str, int]) -> Message:
    left = [
        f"{statuses[s]:,} {how}" for s, how in ((NO, "rejected"), (REVIEW, "not reviewed")) if s in statuses
    ]
    return Message(
        "Of the sellers' products, the program matched {sure:,} and a person confirmed {yes:,}. {rest}",
        code="who_matched",
        rest=f"Other proposals were not used: {' and '.join(left)}." if left else "",
        **{status: statuses.get(status, 0) for status in STATUSES},
    )


def _runs(frame: pl.DataFrame) -> list[_Run]:
    starts = pl.any_horizontal(pl.col(SERIES).ne_missing(pl.col(SERIES).shift()))
    first = frame.select(starts).to_series().arg_true().to_numpy().astype(np.int64)
    end = np.append(first[1:], frame.height)
    owners: dict[str, list[str]] = {}
    new_owner = starts | pl.col("owner").ne_missing(pl.col("owner").shift())
    held = frame.filter(new_owner).group_by("seller", "owner").agg(pl.col("time").max())
    for seller, owner, _ in held.sort("time", "owner", descending=True).iter_rows():
        owners.setdefault(seller, []).append(owner)
    times = frame["time"].to_physical()
    return [
        _Run(market, product, seller, owners[seller], rows, start, last)
        for (market, product, seller), rows, start, last in zip(
            frame.select(SERIES)[first].iter_rows(), end - first, times[first], times[end - 1], strict=True
        )
    ]


def _sold_alongside(runs: list[_Run], items: list[str]) -> set[int]:
    """The series that overlap in time a longer one of the same seller and item. A successor does not."""
    joined: dict[tuple[str, str, str], list[_Run]] = {}
    apart = set()
    for index, run in sorted(enumerate(runs), key=lambda pair: -pair[1].rows):
        others = joined.setdefault((run.market, items[index], run.seller), [])
        if any(run.start <= other.end and other.start <= run.end for other in others):
            apart.add(index)
        else:
            others.append(run)
    return apart


def _renamed(frame: pl.DataFrame, runs: list[_Run], products: list[str]) -> pl.DataFrame:
    """Whole series move, so only they need sorting."""
    order = sorted(
        range(len(runs)), key=lambda i: (runs[i].market, products[i], runs[i].seller, runs[i].start)
    )
    sizes = np.array([run.rows for run in runs])
    firsts = np.cumsum(sizes) - sizes
    rows = scratch.concatenate(np.arange(firsts[i], firsts[i] + sizes[i], dtype=np.int32) for i in order)
    names = Names.of(scratch.concatenate(np.full(sizes[i], i, np.int32) for i in order), products)
    return take_rows(frame, rows).with_columns(names.to_enum("product"))
