"""The sellers' products, read from files of prices. Times are not read, so movements cannot make a match."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import polars as pl

from undercut.core.errors import InputError
from undercut.core.messages import Message, Option, Remedy
from undercut.panel.batches import TYPED
from undercut.panel.formats.files import load
from undercut.panel.options import ReadOptions, Texts, advice
from undercut.panel.parsing import identity
from undercut.panel.parsing.barcodes import SURELY_A_BARCODE, barcode, is_rounded, restore_codes
from undercut.panel.parsing.cells import Cells, ReadingLog
from undercut.panel.parsing.columns import no_column, unknown_columns
from undercut.panel.parsing.layout import find_layout, price_cells
from undercut.panel.parsing.names import BLANK, Names, clean, fold, with_commonest_spellings
from undercut.panel.parsing.numbers import read_numbers
from undercut.panel.parsing.rows import Rows
from undercut.panel.read import FRAME_NAME, with_rows
from undercut.panel.table import shorten
from undercut.panel.vocabulary import BARCODE_NAMES, DETAIL_NAMES, TITLE_NAMES, bare_key, key

DETAIL = "detail "
LONGEST_TEXT = 300
MOST_PRODUCTS = 1_000_000


class MatchOptions(ReadOptions):
    needs_history: ClassVar[bool] = False

    name: Texts = ()
    """Columns that describe a product, in place of those with the usual titles."""
    barcode: Texts = ()


@dataclass(frozen=True)
class ProductList:
    frame: pl.DataFrame
    """A row for each `seller` and `product`, with its `key`, `text`, `barcode`, median `price` and `rows`.

    A product is spelt as in its file, spaces and all, so that a spreadsheet can look it up there.
    """
    warnings: tuple[Message, ...] = ()


def read_catalogue(data: Any, options: MatchOptions) -> ProductList:
    log = ReadingLog()
    loaded = load(data, options, lambda table: find_layout(table, options), FRAME_NAME)
    cells = price_cells(with_rows(loaded.tables, log), options, (), log)
    if missing := [field for field in ("seller", "product") if field not in cells]:
        remedy = Remedy("{option:Give}.", code=f"set_{missing[0]}", option=Option(missing[0], "COLUMN"))
        raise unknown_columns(cells.tables[0], missing[:1], remedy)
    rows = Rows.of(cells, ("seller", "product"))
    identity.keep_only(rows, options)
    rows.drop_blank("seller")
    rows.drop_blank("product")
    restore_codes(rows)
    details, codes = _details(cells, options), _barcode_titles(cells, options)
    frame = _one_row_each(rows, [*details, *codes], options)
    if frame.height > MOST_PRODUCTS:
        raise InputError(
            "{file}: has {products:,} products, past the limit of {limit:,}. Match one category at a time.",
            code="too_many_products",
            file=cells.name,
            products=frame.height,
            limit=MOST_PRODUCTS,
        )
    _warn_of_rounding(frame, codes, cells)
    parts, barcodes = (
        frame[["product", *(DETAIL + t for t in titles)]].rows() for titles in (details, codes)
    )
    described = frame.select("seller", "product", "key", "price", "rows").with_columns(
        product=_as_written(frame, cells),
        text=pl.Series([_text(*row) for row in parts], dtype=pl.String),
        barcode=pl.Series([_barcode_of(*row) for row in barcodes], dtype=pl.String),
    )
    return ProductList(_with_shared_codes(described, cells), tuple(dict.fromkeys(log.warnings)))


def product_keys(products: pl.Series) -> pl.Series:
    """The same for names that the reader takes for one."""
    return pl.Series("key", [_key(product) for product in products], pl.String)


def _key(product: str) -> str:
    product = clean(product)
    return (product[:1].isdigit() and barcode(product)) or fold(product)


def _as_written(frame: pl.DataFrame, cells: Cells) -> pl.Series:
    """The reader's names, with the spaces and zeros that each seller's own rows have."""
    written = pl.DataFrame(
        [cells.frame[n].whole().cast(pl.String) for n in ("seller", "product")]
    ).drop_nulls()
    found = written.group_by("seller", "product").len().sort("len", "product")
    spellings = {
        (fold(clean(seller)), _key(product)): product.removesuffix(TYPED).lstrip()
        for seller, product, _ in found.iter_rows()
        if clean(product) == " ".join(product.removesuffix(TYPED).split())
    }
    names = frame.select("seller", "key", "product").iter_rows()
    return pl.Series(
        [spellings.get((fold(seller), key), name) for seller, key, name in names], dtype=pl.String
    )


def _details(cells: Cells, options: MatchOptions) -> list[str]:
    """The columns that describe a product: its brand, its name, then its model and size."""
    if options.name:
        return _named(cells, "name", options.name)
    unused, titles = cells.unused(), []
    for number, table in enumerate(cells.tables):
        own = [title for title in table.header if title in unused]
        names, descriptions = ([title for title in own if bare_key(title) in tier] for tier in TITLE_NAMES)
        # A long description counts only where there is no name.
        if (
            descriptions
            and not names
            and not _has_words(cells.frame["product"].whole().filter(cells.files == number))
        ):
            names = descriptions
        titles += names[:1]
    brands, *others = ([title for title in unused if bare_key(title) in tier] for tier in DETAIL_NAMES)
    return list(dict.fromkeys([*brands, *titles, *(title for tier in others for title in tier)]))


def _has_words(column: pl.Series) -> bool:
    first = column.head(100).drop_nulls().cast(pl.String)
    return 2 * first.str.contains(r"\p{L}{3} | \p{L}{3}").sum() > len(first)


def _barcode_titles(cells: Cells, options: MatchOptions) -> list[str]:
    if options.barcode:
        return _named(cells, "barcode", options.barcode)
    return [title for title in cells.unused() if bare_key(title) in BARCODE_NAMES]


def _named(cells: Cells, option: str, wanted: Sequence[str]) -> list[str]:
    """Each may be in any of the tables. The product's own column always counts, so it is passed over."""
    headers = list(dict.fromkeys(title for table in cells.tables for title in table.header))
    for name in (name for name in wanted if key(name) not in map(key, headers)):
        raise no_column(cells.name, headers, option, name)
    return [title for name in wanted for title in cells.unused() if key(title) == key(name)]


def _one_row_each(rows: Rows, titles: Sequence[str], options: MatchOptions) -> pl.DataFrame:
    """Where a detail or a spelling varies within a seller's product, the commonest stands."""
    cells, products = rows.cells, rows.names["product"]
    varying = {DETAIL + title: rows.names_in(cells.unused()[title]) for title in titles}
    varying["product"] = products
    columns = {
        "seller": with_commonest_spellings(rows.names["seller"]),
        "key": products.renamed(_key),
    } | varying
    prices = np.full(len(rows), np.nan)
    if "price" in cells:
        prices = read_numbers(cells, ["price"], options)["price"].values[rows.positions]
    frame = (
        pl.DataFrame({name: names.codes for name, names in columns.items()})
        .with_columns(price=pl.Series(np.where(prices > 0, prices, np.nan), nan_to_null=True))
        .group_by("seller", "key")
        .agg(
            pl.col("price").median(),
            *(
                pl.col(name).replace(BLANK, None).drop_nulls().mode().min().fill_null(BLANK)
                for name in varying
            ),
            rows=pl.len(),
        )
        .sort("seller", "key")
    )
    return frame.with_columns(
        Names(frame[name].to_numpy(), names.labels).to_text(name) for name, names in columns.items()
    )


def _text(product: str, *details: str | None) -> str:
    """A seller's own code says nothing of the product, so a name takes its place."""
    parts = list(dict.fromkeys(filter(None, details)))
    if " " in product or product.isalpha() or not any(" " in part for part in parts):
        parts.append(product)
    padded = [f" {part.casefold()} " for part in parts]
    new = [part for part, own in zip(parts, padded, strict=True) if not any(own in x != own for x in padded)]
    return shorten(" ".join(dict.fromkeys(new)), LONGEST_TEXT)


def _barcode_of(product: str, *given: str | None) -> str | None:
    """Codes that start with 2 or 02 are a shop's own, and another shop may use them for anything."""
    # A short number in the product's column is more likely the seller's own code.
    texts = [*given, product if len(product) >= SURELY_A_BARCODE else None]
    codes = (barcode(text) for text in texts if text and text[0].isdigit())
    usable = (c for c in codes if c and not c.startswith(("02", "002")) and len(set(c.lstrip("0"))) > 1)
    return next(usable, None)


def _with_shared_codes(frame: pl.DataFrame, cells: Cells) -> pl.DataFrame:
    """Sellers may share the codes in the product's column, or each number its own products from one."""
    words = pl.col("text").str.to_lowercase().str.extract_all(r"\w{3,}")
    shared = (
        frame.filter(pl.col("text").n_unique().over("key") > 1)
        .group_by("key", maintain_order=True)
        .agg(pl.col("product").first(), one=words.first(), other=words.last())
    )
    if shared.is_empty():
        return frame
    alike = shared.select(
        pl.col("one").list.set_intersection("other").list.len() > pl.col("one").list.len() / 3
    )
    if 2 * alike.to_series().sum() > shared.height:
        fullest = pl.col("text").sort_by(pl.col("text").str.len_chars(), "text").last()
        return frame.with_columns(fullest.over("key"))
    if not all(map(barcode, shared["key"])):
        cells.warn_of_file(
            "{file}: sellers use the same code for what seem to be different products, such as '{product}'. "
            "An audit compares those unless they are matched to others. {remedy}",
            code="codes_collide",
            product=shared["product"][0],
            remedy=advice("If each seller has codes of its own, name the column of names with {product}."),
        )
    return frame


def _warn_of_rounding(frame: pl.DataFrame, columns: Sequence[str], cells: Cells) -> None:
    for name in columns:
        if rounded := next(filter(is_rounded, frame[DETAIL + name].drop_nulls()), None):
            cells.warn_of_file(
                "{file}: the column '{column}' has codes that a spreadsheet has rounded, such as {cell}. "
                "They were not used. Export the file again, with this column formatted as text.",
                code="rounded_code",
                column=name,
                cell=rounded,
            )
