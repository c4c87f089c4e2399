"""The layout of a price table: long, or with a column for each product, seller or date."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import polars as pl

from undercut.core.errors import InputError
from undercut.panel import columns, reshape
from undercut.panel.cells import LABEL, ONLY, Cells, Ledger
from undercut.panel.columns import Mapped
from undercut.panel.dates import looks_like_date
from undercut.panel.options import ReadOptions
from undercut.panel.table import Table, listing, shorten
from undercut.panel.vocabulary import key

NAMED_FIELDS = ("time", "seller", "product", "market", "owner", "cost", "quantity", "dispersion")
PLACE = ("latitude", "longitude")

_SUMMARY = re.compile(r"\b(average|mean|median|total|min|max|minimum|maximum)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    mapped: Mapped
    prices: tuple[str, ...]
    across: str | None
    """With several columns of prices, the field that their titles give."""
    tested: dict[str, str]
    """The column for each key of `--only` that this table has."""

    def unused(self, table: Table) -> list[str]:
        used = {*self.prices, *self.tested.values(), *(t for titles in self.mapped.values() for t in titles)}
        return [title for title in table.header if title not in used]


def find_layout(table: Table, options: ReadOptions, elsewhere: Collection[str] = ()) -> Layout:
    """`elsewhere` are the fields that the list of sellers supplies."""
    supplied = {*elsewhere, *options.fields_without_a_column()}
    mapped = _named_fields(table, options, supplied)
    prices = tuple(dict.fromkeys(columns.require_named(table, "price", name)[0] for name in options.price))
    wanted = ("seller", "price", *NAMED_FIELDS[2:], *PLACE)
    columns.recognise(table, [name for name in wanted if name not in supplied], mapped, prices)
    columns.recognise_time(table, mapped, prices)
    if not all(name in mapped for name in PLACE):
        mapped = {name: titles for name, titles in mapped.items() if name not in PLACE}
    tested = {key(name): title for name in options.conditions() if (title := columns.named(table, name))}
    layout = Layout(mapped, prices or mapped.pop("price", ()), "product" if prices[1:] else None, tested)
    return _checked(table, _spread(table, layout, options))


def _named_fields(table: Table, options: ReadOptions, supplied: Collection[str]) -> Mapped:
    mapped = {
        name: columns.require_named(table, name, wanted)
        for name in NAMED_FIELDS
        if (wanted := getattr(options, name)) and name not in supplied
    }
    for kind in ("control", "instrument"):
        titles = [title for title in table.header if title.lower().startswith(f"{kind}:")]
        titles += [columns.require_named(table, kind, wanted)[0] for wanted in getattr(options, kind)]
        mapped |= {f"{kind}:{title.lower().removeprefix(kind + ':').strip()}": (title,) for title in titles}
    return mapped


def _spread(table: Table, layout: Layout, options: ReadOptions) -> Layout:
    if options.wide:
        return replace(layout, prices=layout.prices or tuple(layout.unused(table)), across="seller")
    if "time" not in layout.mapped and not layout.prices:
        dates = tuple(filter(looks_like_date, layout.unused(table)))
        if len(dates) > 2:
            return replace(layout, prices=dates, across="time")
    return layout


def _checked(table: Table, layout: Layout) -> Layout:
    present = {"time": "time" in layout.mapped or layout.across == "time", "price": bool(layout.prices)}
    if missing := [name for name, found in present.items() if not found]:
        remedy = "Give " + " and ".join(f"--{name} COLUMN" for name in missing) + "."
        if not layout.prices:
            remedy += " Repeat --price if each product has a column, or give --wide if each seller has one."
        raise columns.unknown_columns(table, missing, remedy)
    if layout.across == "seller":
        titles = set(layout.prices)
        if long := [title for title in layout.prices if key(title) in ("seller", "price")]:
            raise InputError(f"{table.name}: has a column '{long[0]}', so it is not wide. Leave --wide out.")
        if twice := [title for title in layout.prices if f"{title} (2)" in titles]:
            raise InputError(f"{table.name}: has two columns named '{twice[0]}'. Rename one of them.")
    return layout


def price_cells(
    tables: Sequence[Table], options: ReadOptions, elsewhere: Collection[str], ledger: Ledger
) -> Cells:
    """One row for each price in the tables."""
    layouts = [find_layout(table, options, elsewhere) for table in tables]
    _check_alike(tables, layouts)
    frames = [_long(table, layout, options, ledger) for table, layout in zip(tables, layouts, strict=True)]
    first = layouts[0]
    origins = {name: " + ".join(titles) for layout in layouts[::-1] for name, titles in layout.mapped.items()}
    origins["price"] = shorten(", ".join(first.prices), 200)
    if first.across:
        origins[first.across] = "the titles of the price columns"
    if options.seller_from_filename:
        origins["seller"] = "the names of the files"
    if label := _label_columns(tables[0], options):
        origins["label"] = " + ".join(label)
    if first.across == "seller" and (summaries := list(filter(_SUMMARY.search, first.prices))):
        ledger.warnings.append(
            f"{tables[0].name}: {listing(summaries)} may be a summary, but is read as a seller. "
            "If so, name each real seller's column with --price."
        )
    return Cells(tables, frames, dict(sorted(origins.items(), key=lambda item: _rank(item[0]))), ledger)


def _label_columns(table: Table, options: ReadOptions) -> tuple[str, ...] | None:
    return columns.named_parts(table, options.label) if options.label and not options.wide else None


def _rank(name: str) -> int:
    order = ("time", "seller", "price", *NAMED_FIELDS[2:])
    return order.index(name) if name in order else len(order)


def _check_alike(tables: Sequence[Table], layouts: Sequence[Layout]) -> None:
    for name in ("seller", "product", "market"):
        has = [name in layout.mapped or name == layout.across for layout in layouts]
        if any(has) and not all(has):
            lacking = tables[has.index(False)]
            raise InputError(
                f"{lacking.name}: has no {name} column, though {tables[has.index(True)].name} has. "
                f"Its columns are {listing(lacking.header)}. Give the files the same columns."
            )


def _long(table: Table, layout: Layout, options: ReadOptions, ledger: Ledger) -> pl.DataFrame:
    mapped = layout.mapped | {ONLY + name: (title,) for name, title in layout.tested.items()}
    frame = table.frame
    if options.fill_down:
        keys = [title for titles in mapped.values() for title in titles if title not in layout.prices]
        frame = reshape.fill_down(table, keys, ledger)
    if layout.across is None:
        mapped["price"] = layout.prices
    if label := _label_columns(table, options):
        mapped[LABEL] = label
    long = reshape.select(frame, mapped, layout.unused(table))
    if options.seller_from_filename:
        long = long.with_columns(seller=pl.lit(table.stem))
    return reshape.stack(table, long, layout.prices, layout.across, "price") if layout.across else long
