"""The list of sellers, which gives their owners, markets and places."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from undercut.core import scratch
from undercut.core.arrays import Bools, Floats
from undercut.core.errors import InputError
from undercut.core.messages import Message, Option
from undercut.core.results.base import Source
from undercut.core.text import count
from undercut.panel.batches import BatchedFrame, Column
from undercut.panel.formats.files import load_side_file
from undercut.panel.options import ReadOptions, advice
from undercut.panel.parsing import columns
from undercut.panel.parsing.cells import ONLY, Cells, Positions, where
from undercut.panel.parsing.columns import Mapped
from undercut.panel.parsing.layout import select
from undercut.panel.parsing.names import BLANK, Names, match_names, read_names
from undercut.panel.parsing.places import places_of, read_places
from undercut.panel.parsing.rows import Rows
from undercut.panel.table import RawTable, check_lengths, listing
from undercut.panel.vocabulary import PLACE, key

FRAME_NAME = "the sellers"


@dataclass(frozen=True)
class SellerList:
    table: RawTable
    source: Source | None
    mapped: Mapped

    @property
    def fields(self) -> set[str]:
        return set(self.mapped)

    @property
    def unused_columns(self) -> tuple[str, ...]:
        used = columns.used_titles(self.mapped)
        return tuple(title for title in self.table.header if title not in used)


def load_seller_list(data: Any, options: ReadOptions) -> SellerList:
    loaded = load_side_file(data, options, lambda table: _fields(table, options), FRAME_NAME)
    table = loaded.tables[0]
    if len(loaded.tables) > 1 or table.frame.is_empty():
        raise InputError(
            "{file}: {option} needs one table, with a row for each seller.",
            code="one_table_needed",
            file=table.name,
            option=Option("sellers"),
        )
    return SellerList(table, next(iter(loaded.sources), None), _fields(table, options))


def _fields(table: RawTable, options: ReadOptions) -> Mapped:
    own, options = options.own(table.name), options.for_table(table.name)
    mapped = {n: columns.require_named(table, n, own[n]) for n in ("owner", "market") if own.get(n)}
    for name in ("owner", "market"):
        if (wanted := getattr(options, name)) and (titles := columns.named_parts(table, wanted)):
            mapped[name] = titles
    columns.recognise(
        table, [name for name in ("owner", "market", *PLACE) if not getattr(options, name, None)], mapped
    )
    if sum(name in mapped for name in PLACE) == 1:
        raise columns.unknown_columns(
            table, [n for n in PLACE if n not in mapped], "Name them latitude and longitude."
        )
    mapped |= {
        ONLY + key(name): (title,) for name in options.conditions() if (title := columns.named(table, name))
    }
    if options.label and (titles := columns.named_parts(table, options.label)):
        mapped["label"] = titles
    if (area := getattr(options, "area", None)) and (titles := columns.named_parts(table, area)):
        mapped["area"] = titles
    if not mapped:
        remedy = advice(
            "Name one with {label}, {owner} or {market}, or add the columns latitude and longitude."
        )
        raise columns.unknown_columns(table, ["owner", "market", "place"], remedy)
    if currency := columns.by_synonym("currency", table.header):
        mapped["currency"] = currency[:1]
    return mapped


@contextmanager
def list_columns_offered(listed: SellerList | None, options: ReadOptions) -> Iterator[None]:
    """A mistyped column of owners or markets was as likely meant for the list as for the prices."""
    try:
        yield
    except InputError as problem:
        wanted = problem.values.get("column") if problem.code == "no_column" else None
        if not (listed and wanted and wanted in (options.owner, options.market)):
            raise
        remedy = Message(
            "Or choose a column of {list}: {others}.",
            code="columns_of_list",
            list=listed.table.name,
            others=listing(listed.table.header),
        )
        raise problem.offering(remedy) from None


class Joined(NamedTuple):
    sellers: frozenset[str] = frozenset()
    """Those of the prices that the list has."""
    labels: dict[str, str] | None = None


def join_sellers(rows: Rows, listed: SellerList, options: ReadOptions) -> Joined:
    """Give `rows` the list's fields. A seller that it lacks keeps those that the prices give."""
    sellers = rows.names["seller"]
    wanted = options.own(listed.table.name).get("seller")
    joined_on = columns.require_named(listed.table, "seller", wanted) if wanted else None
    mapped = {"seller": joined_on or _seller_column(listed.table, rows)} | listed.mapped
    origins = {name: " + ".join(titles) for name, titles in mapped.items()}
    check_lengths(listed.table, columns.used_titles(mapped))
    cells = Cells([listed.table], BatchedFrame([select(listed.table.frame, mapped)]), origins, rows.cells.log)
    given = read_names(cells.frame["seller"])
    matches = match_names(sellers.labels[1:], given.labels[1:])
    index = {label: code for code, label in enumerate(sellers.labels)}
    codes = np.array([index[matches.get(label, "")] for label in given.labels])[given.codes]
    respelt = given.among({label for label, match in matches.items() if label != match})
    cells.enter("repaired", "seller spelt differently in the list", where(respelt))
    unlisted = ~np.isin(np.arange(len(index)), codes)[sellers.codes]
    for name in sorted(listed.fields - {*PLACE, "label"}):
        names = read_names(cells.frame[name])
        of_seller = _one_each(cells, name, codes, names.codes.astype(float), names.codes != BLANK, len(index))
        joined = Names(np.nan_to_num(of_seller).astype(np.int32), names.labels).take(sellers.codes)
        if (
            name in ("owner", "market")
            and unlisted.any()
            and (own := _in_prices(rows, name, options)) is not None
        ):
            spelt = read_names(own)
            joined = joined.filled_from(spelt.where(unlisted))
        rows.names.setdefault(name, joined)
    if "latitude" in listed.fields:
        for name, degrees in read_places(cells, where(codes != BLANK)).items():
            of_seller = _one_each(cells, name, codes, degrees, ~np.isnan(degrees), len(index))
            rows.numbers[name] = scratch.take(of_seller, sellers.codes)
        _fill_places(rows, options)
    rows.cells.origins |= {
        n: f"{origins[n]} in {listed.table.name}"
        for n in listed.mapped
        if not n.startswith(ONLY) and n != "currency"
    }
    labels = None
    if "label" in listed.fields:
        shown = read_names(cells.frame["label"])
        pairs = sorted(zip(codes, shown.codes, strict=True))
        labels = {sellers.labels[seller]: shown.labels[label] for seller, label in pairs if label != BLANK}
    return Joined(frozenset(matches.values()), labels)


def _in_prices(rows: Rows, name: str, options: ReadOptions) -> Column | None:
    """The prices' own column for a field that the list supplies."""
    unused, wanted = rows.cells.unused(), getattr(options, name, None)
    titles = (
        [title for title in unused if key(title) == key(wanted)]
        if wanted
        else columns.by_synonym(name, unused)
    )
    return unused[titles[0]] if len(titles) == 1 else None


def _fill_places(rows: Rows, options: ReadOptions) -> None:
    unplaced = np.isnan(rows.numbers["latitude"])
    latitudes, longitudes = (_in_prices(rows, name, options) for name in PLACE)
    if unplaced.any() and latitudes is not None and longitudes is not None:
        for name, degrees in places_of(latitudes, longitudes).items():
            rows.numbers[name][unplaced] = degrees[unplaced]


def _seller_column(table: RawTable, rows: Rows) -> tuple[str, ...]:
    """The column named as in the prices, or else the one that holds most of the sellers."""
    known = rows.names["seller"].labels[1:]

    def overlap(titles: tuple[str, ...]) -> int:
        return len(match_names(known, read_names(select(table.frame, {"seller": titles})["seller"]).labels))

    namesake = columns.named_parts(table, rows.cells.origins.get("seller", "seller"))
    if namesake and overlap(namesake):
        return namesake
    best = max(((title,) for title in table.header), key=overlap)
    if overlap(best) == 0:
        raise InputError(
            "{file}: none of its columns ({columns}) holds the sellers of the prices, such as {names}. "
            "Add a column with those names.",
            code="no_names_match",
            file=table.name,
            columns=listing(table.header),
            names=listing(known[:3]),
        )
    rows.cells.log.note(
        "Joined {file} on its column '{column}'.", code="join_column", file=table.name, column=best[0]
    )
    return best


def _one_each(
    cells: Cells, name: str, sellers: Positions, values: Floats, filled: Bools, size: int
) -> Floats:
    """The value for each seller's code, or NaN."""
    filled = filled & (sellers != BLANK)
    result = np.full(size, np.nan)
    result[sellers[filled][::-1]] = values[filled][::-1]
    contrary = filled & (result[sellers] != values)
    if contrary.any():
        position = np.argmax(contrary)
        seller = cells.text(position, "seller")
        problem = "differs from an earlier row for seller '{seller}'. Keep one of the rows."
        raise cells.error(position, name, problem, code="conflicting_values", seller=seller)
    return result


def account_for_unlisted(rows: Rows, listed: SellerList, known: frozenset[str]) -> None:
    """A seller with no market cannot be audited. One with no owner or place still can."""
    gives_market = "market" in listed.fields and "market" in rows.names
    unlisted = ~rows.names["seller"].among(known)
    if gives_market:
        marketless = unlisted & (rows.names["market"].codes == BLANK)
        _warn(rows, listed, unlisted & ~marketless, "lacks", "keep the market that the prices give")
        _warn(rows, listed, marketless, "lacks", "have no market and were left out")
        rows.drop("seller not in the list", marketless)
        blank = rows.names["market"].codes == BLANK
        _warn(rows, listed, blank, "gives no market for", "were left out")
        rows.drop("seller with no market in the list", blank)
    else:
        _warn(rows, listed, unlisted, "lacks", "have no owner or place from it")
        rows.enter("suspect", "seller not in the list", unlisted)


def _warn(rows: Rows, listed: SellerList, mask: Bools, fault: str, outcome: str) -> None:
    sellers = rows.names["seller"]
    if names := sellers.take(mask).used():
        rows.cells.log.warn(
            "{file}: {fault} {sellers} of the prices, such as {names}. They {outcome}.",
            code="unlisted_sellers",
            file=listed.table.name,
            fault=fault,
            sellers=count(len(names), "seller"),
            names=listing(names[:3]),
            outcome=outcome,
        )
