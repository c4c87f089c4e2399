"""Columns that change what a price means. Where one is not used, a warning names it."""

import re
from collections.abc import Callable
from functools import cached_property

import numpy as np
import polars as pl

from undercut.core.arrays import Bools
from undercut.core.messages import Message, Option
from undercut.panel.batches import Column
from undercut.panel.model import Panel
from undercut.panel.options import ReadOptions, advice
from undercut.panel.parsing.columns import holds_times, is_named_after, mostly
from undercut.panel.parsing.names import BLANK, fold, read_names
from undercut.panel.parsing.numbers import parse_yes_or_no
from undercut.panel.parsing.rows import NAME_THE_COLUMN, SERIES, Rows
from undercut.panel.table import listing
from undercut.panel.vocabulary import (
    MARKET_HINTS,
    OFFER_NAMES,
    OWNER_HINTS,
    POLL_WORDS,
    TAX_WORDS,
    ZONE_NAMES,
    bare_key,
    mentions,
    names_a_change,
    names_a_pack,
)

ROWS_CHECKED, COLUMNS_CHECKED = 200_000, 100
NEARLY_ALL = 0.95
FEWEST_STEPS = 3
# On average, a column of products has at least this many values for each seller, each seen this often.
VALUES_A_SELLER, RECURRENCES = 1.5, 3

_AMOUNT = re.compile(r"(\d+ ?x ?)?\d+([.,]\d+)? ?(k?g|[mc]?l|oz|lbs?)", re.IGNORECASE)
_FRACTION = re.compile(r"-?\d+[.,]\d{2,}")
_NO_PRODUCT = re.compile(r"true|false|yes|no|mon(day)?|\d{4}-\d\d-\d\d.*|[\W\d]*", re.IGNORECASE)

# Series are mixed when splitting them by a column shrinks the mean price step to this share.
ZIGZAG = 0.4
FEWEST_TO_ZIGZAG, ZIGZAG_ROWS, ZIGZAG_COLUMNS, MOST_PRODUCTS = 20, 100_000, 30, 50


def check_unused_columns(rows: Rows, options: ReadOptions) -> None:
    """Warn of each unused column that seems to change what a price means."""
    packs = _set_aside_pack_sizes(rows, options)
    sample = _Sample(rows, options)
    for title, cells in list((packs | rows.cells.unused()).items())[:COLUMNS_CHECKED]:
        column = cells.gather(rows.positions[:ROWS_CHECKED])
        name = bare_key(title.rpartition(".")[2])
        test: Callable[[str, pl.Series], Message | None] = sample.check_second_time
        if names_a_pack(title) or title in packs or mostly(column, _AMOUNT.fullmatch):
            test = sample.check_pack_size
        elif name in OFFER_NAMES:
            test = sample.check_offer
        elif name in ZONE_NAMES:
            test = sample.check_zone
        elif mentions(title, TAX_WORDS):
            test = sample.check_tax
        if problem := test(title, column) or sample.check_product(title, column):
            rows.cells.warn_of_file(
                "{file}: the unused column '{column}' {problem}",
                code=problem.code,
                column=title,
                problem=problem,
            )


def likely_columns(panel: Panel) -> dict[str, str]:
    """The unused columns whose titles suggest that they give the owner or the market, by that field."""
    unused = (*panel.reading.unused_columns, *panel.unused_seller_columns)
    hints = {"owner": OWNER_HINTS, "market": MARKET_HINTS}
    found = {name: [title for title in unused if bare_key(title) in hints[name]] for name in hints}
    return {name: titles[0] for name, titles in found.items() if titles and name not in panel.reading.columns}


def check_mixed_series(rows: Rows) -> None:
    """Two products read as one need not conflict, but the price zigzags with the column that names them."""
    unused = rows.cells.unused()
    if not unused or len(rows) < FEWEST_TO_ZIGZAG:
        return
    head = slice(ZIGZAG_ROWS)
    frame = pl.DataFrame(
        {"series": np.cumsum(rows.starts(SERIES)[head]), "price": rows.numbers["price"][head]}
    )
    step = pl.col("price").log().diff().abs()
    for title, column in list(unused.items())[:ZIGZAG_COLUMNS]:
        split = frame.with_columns(part=column.gather(rows.positions[head]))
        if 1 < split["part"].n_unique() <= MOST_PRODUCTS and not _has_fractions(split["part"]):
            within = step.over("series", "part")
            mixed, apart, share = split.select(
                mixed=step.over("series").mean(), apart=within.mean(), share=within.is_not_null().mean()
            ).row(0)
            if share > 0.7 and apart < ZIGZAG * mixed:
                rows.cells.warn_of_file(
                    "{file}: prices jump back and forth with the unused column '{column}', "
                    "as if several series were mixed. {remedy}",
                    code="mixed_series",
                    column=title,
                    remedy=NAME_THE_COLUMN,
                )


def _has_fractions(column: pl.Series) -> bool:
    """Another product's prices move with these, and name no series."""
    return column.dtype.is_float() or mostly(column, _FRACTION.fullmatch)


def _set_aside_pack_sizes(rows: Rows, options: ReadOptions) -> dict[str, Column]:
    """Sales vary, so in sorted rows a quantity that does not is the size of a pack. Returns its column."""
    if options.quantity or "quantity" not in rows.numbers:
        return {}
    quantity, cells = rows.numbers["quantity"], rows.cells
    known = ~np.isnan(quantity)
    is_step = known[1:] & known[:-1] & ~rows.starts(SERIES)[1:]
    steps = int(is_step.sum())
    moving = np.count_nonzero(is_step & (quantity[1:] != quantity[:-1])) / max(steps, 1)
    beside_units = any(map(names_a_pack, cells.unused()))
    steady = moving < 0.5 if beside_units else steps >= FEWEST_STEPS and moving <= 1 - NEARLY_ALL
    # Slow sellers and single sales are steady too, at none or one.
    if not steady or (np.nanmedian(quantity) <= 1 and moving > 1 - NEARLY_ALL) or np.nanmedian(quantity) == 0:
        return {}
    title = cells.origins["quantity"]
    # One bare figure throughout can mislead no test of demand, so it may stay.
    harmless = np.nanmin(quantity) == np.nanmax(quantity) and not beside_units
    cells.warn_of_file(
        "{file}: the column '{column}' hardly changes over time, so it looks like the size of a pack"
        "{outcome}. {remedy}",
        code="constant_quantity",
        column=title,
        outcome="" if harmless else ", and was not used",
        remedy=advice("If it counts the units sold, name it with {quantity}."),
    )
    if harmless:
        return {}
    del rows.numbers["quantity"], cells.origins["quantity"]
    return {title: cells.frame["quantity"]}


class _Sample:
    """Checks on the first of the sorted rows. Each says what is wrong with ignoring a column, or None."""

    def __init__(self, rows: Rows, options: ReadOptions) -> None:
        self.rows, self.options = rows, options

    @cached_property
    def in_series(self) -> Bools:
        """For each step from one row to the next."""
        return ~self.rows.starts(SERIES)[1:ROWS_CHECKED]

    @cached_property
    def _has_products(self) -> bool:
        return len(self.rows.names["product"].used()) > 1

    def check_second_time(self, title: str, column: pl.Series) -> Message | None:
        origins = self.rows.cells.origins
        if mentions(title, POLL_WORDS) or not holds_times(column):
            return None
        moves = column.ne_missing(column.shift()).to_numpy()[1:][self.in_series]
        prices = self.rows.numbers["price"][:ROWS_CHECKED]
        repriced = (np.diff(prices) != 0)[self.in_series]
        if not moves.any() or (repriced.any() and moves[repriced].mean() < 1 - NEARLY_ALL):
            return None
        of_price = is_named_after(title, origins["price"], ())
        if names_a_change(origins["time"]) and not of_price:
            return None
        finer = column.n_unique() > 2 * len(np.unique(self.rows.time[:ROWS_CHECKED]))
        # It moves with every new price, and mostly stands still with the price.
        tracks = FEWEST_STEPS <= repriced.sum() < len(repriced) and (
            moves[repriced].mean() > NEARLY_ALL and moves[~repriced].mean() < 0.5
        )
        if not (of_price or finer or tracks or names_a_change(title)):
            return None
        remedy = advice(
            "If so, name it with {time}, since only the times of the changes show who moved first."
        )
        return Message(
            "may say when each price was set, which '{used}' may not. {remedy}",
            code="unused_time",
            used=origins["time"],
            remedy=remedy,
        )

    def check_pack_size(self, title: str, column: pl.Series) -> Message | None:
        sizes = read_names(column).renamed(lambda size: fold(size).replace(" ", ""))
        products = self.rows.names["product"]
        frame = pl.DataFrame({"product": products.codes[:ROWS_CHECKED], "size": sizes.codes})
        seen = frame.filter(pl.col("size") != BLANK).unique().sort(pl.all())
        mixed = seen.filter(pl.len().over("product") > 1)
        if mixed.is_empty():
            return None
        return Message(
            "differs within one product, as in {sizes}, so its prices may be for different amounts. {remedy}",
            code="unused_pack_size",
            sizes=listing(sizes.labels[code] for code in mixed["size"][:2]),
            remedy=advice(
                "If so, join it to the product with {product}, or name a price for one unit with {price}.",
                Option("product", f"'NAME+{title}'"),
            ),
        )

    def check_product(self, title: str, column: pl.Series) -> Message | None:
        """Words that recur and that differ within a seller. Left unread, they splice unlike prices."""
        if "product" in self.rows.cells.origins or self._has_products:
            return None
        kinds = read_names(column)
        series = np.r_[0, np.cumsum(~self.in_series)]
        frame = pl.DataFrame({"series": series, "kind": kinds.codes}).filter(pl.col("kind") != BLANK)
        mixed = (
            0 < VALUES_A_SELLER * frame["series"].n_unique() <= frame.n_unique() <= len(frame) / RECURRENCES
        )
        if not mixed or any(map(_NO_PRODUCT.fullmatch, kinds.used())):
            return None
        return Message(
            "may say what was sold, but all of a seller's prices were read as one product. {remedy}",
            code="unused_product",
            remedy=advice("If it does, {product:give}.", Option("product", value=title)),
        )

    def check_tax(self, title: str, column: pl.Series) -> Message | None:
        answers = read_names(column).used()
        if len(answers) != 2 or {parse_yes_or_no(answer).with_point for answer in answers} != {0, 1}:
            return None
        if self.check_pack_size(title, column) is None:
            return None
        return Message(
            "differs within one product, so some prices may be before tax. If so, convert them all alike.",
            code="unused_tax_flag",
        )

    def check_offer(self, title: str, column: pl.Series) -> Message | None:
        offers = column.cast(pl.String).str.extract(r"(\d+[.,]?\d*)")
        values = offers.str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()
        if not ((values > 0) & (values < self.rows.numbers["price"][:ROWS_CHECKED])).any():
            return None
        return Message(
            "has lower prices than the one read. If buyers paid those, put them in the column of prices.",
            code="unused_sale_price",
        )

    def check_zone(self, title: str, column: pl.Series) -> Message | None:
        zones = read_names(column).used()
        told = (self.options.timezone or "UTC").casefold()
        if not self.rows.naive or [zone.casefold() for zone in zones] in ([], [told]):
            return None
        if self.options.timezone and len(zones) == 1:
            return None
        return Message(
            "gives time zones, such as {zones}, but the times were all read in {zone}. {remedy}",
            code="unused_zone",
            zones=listing(zones[:2]),
            zone=self.options.timezone or "UTC",
            remedy=advice(
                "{timezone:Give} or, if they are offsets, join it to the time with {time}.",
                Option("time", f"'TIME+{title}'"),
            ),
        )
