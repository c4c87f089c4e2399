"""What each row is about: its seller, product, currency, market and owner, and the names to show."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from undercut.core import scratch
from undercut.core.errors import InputError
from undercut.core.messages import Message, Option
from undercut.core.text import count
from undercut.panel.batches import Column
from undercut.panel.dates import DAY_US
from undercut.panel.model import ALL
from undercut.panel.options import Condition, ReadOptions, advice
from undercut.panel.parsing.cells import LABEL, ONLY, TITLE, where
from undercut.panel.parsing.columns import by_synonym, named, no_column, unknown_columns
from undercut.panel.parsing.money import currencies, has_sign, is_code, spelling
from undercut.panel.parsing.names import BLANK, Names, clean, commonest_spellings, fold, read_names
from undercut.panel.parsing.rows import SERIES, Rows
from undercut.panel.table import RawTable, listing
from undercut.panel.vocabulary import key, words

# With no seller column, more rows than this sharing a time mean that there are several sellers after all.
MOST_SHARED_TIMES = 0.1
REGULAR_SHARE = 0.7

EXCLUDED = Message("excluded by {option}", code="excluded", option=Option("only"))
"""A key of `Reading.dropped`. Stored results hold it, so its wording must stay."""

_LOOSELY = "a closing full stop or the width of their letters"
_UNBRANDED = re.compile(
    r"independ[ae]nte?s?|ind|unbranded|no brand|none|na|other|unknown|private|branca|bandeira branca|"
    r"freie?( tankstelle)?|pompe bianche|sans marque",
    re.IGNORECASE,
)


def keep_only(rows: Rows, options: ReadOptions) -> None:
    """Values for one column are alternatives. A row must match in every column."""
    cells = rows.cells
    tables: dict[tuple[str, Condition], list[int]] = {}
    for number, table in enumerate(cells.tables):
        for condition in options.for_table(table.name).conditions().items():
            tables.setdefault(condition, []).append(number)
    for (title, (wanted, unwanted)), numbers in tables.items():
        names = _tested_names(rows, title, [cells.tables[number] for number in numbers])
        tested = cells.in_tables(numbers)[rows.positions]
        used = names.where(tested).used()
        present = {fold(label) for label in ("", *used)}
        # A piece of a history need not have the value that is to be left out.
        expected = wanted if options.in_pieces else wanted + unwanted
        if absent := [value for value in expected if fold(clean(value)) not in present]:
            raise InputError(
                "{file}: no row is left with '{value}' in column '{column}'. {remedy}",
                code="no_such_value",
                file=cells.name if numbers[1:] else cells.tables[numbers[0]].name,
                value=absent[0],
                column=title,
                remedy=advice("Choose one of its values with {only}: {names}.", names=listing(used)),
            )
        kept, left = ({fold(clean(value)) for value in values} for values in (wanted, unwanted))
        rows.drop(EXCLUDED, tested & ~names.renamed(fold).among((kept or present) - left))


def _tested_names(rows: Rows, title: str, tables: Sequence[RawTable]) -> Names:
    """A column of the prices, a column of the list of sellers, or a field such as `product`."""
    tested = ONLY + key(title)
    listed = rows.names.pop(tested, None)
    lacking = [table for table in tables if not named(table, title)]
    if not lacking:
        return rows.names_in(rows.cells.frame[tested])
    if names := listed or rows.names.get(key(title)):
        return names
    raise no_column(lacking[0].name, lacking[0].header, "only", title)


def ignore_empty_columns(rows: Rows) -> None:
    for name in ("product", "market", "owner"):
        if name in rows.names and not rows.names[name].codes.any():
            del rows.names[name]
            rows.cells.report_empty(name)


def merge_spellings(rows: Rows, options: ReadOptions) -> None:
    """BP, bp and BP. are one owner. Two sellers with different prices at the same time stay two.

    Joining markets makes new rivals, and so could make a finding. That is left to the user.
    """
    cells = rows.cells
    for name, names in list(rows.names.items()):
        respelt = commonest_spellings(names)
        if not respelt:
            continue
        cased = {label for label, usual in respelt.items() if label.casefold() == usual.casefold()}
        if name == "market" and not options.ignore_case:
            pair = next(iter(respelt.items()))
            how = "letter case" if pair[0] in cased else _LOOSELY
            cells.warn_of_file(
                "{file}: markets that differ only in {how}, such as {names}, are kept apart. {remedy}",
                code="similar_markets",
                how=how,
                names=listing(pair),
                remedy=advice("{ignore_case} joins them."),
            )
            continue
        apart = _kept_apart(rows, name, respelt) - (cased if name == "product" else set())
        if name != "owner" and (unexpected := sorted(apart - cased)):
            cells.warn_of_file(
                "{file}: {field}s that differ only in {how} are kept apart where they have "
                "different prices at one time, such as {names}.",
                code="similar_names",
                field=name,
                how=_LOOSELY,
                names=listing([unexpected[0], respelt[unexpected[0]]]),
            )
        joined = {label: usual for label, usual in respelt.items() if label not in apart}
        rows.enter("repaired", f"{name} in another letter case", names.among(joined.keys() & cased))
        rows.enter("repaired", f"{name} spelt another way", names.among(joined.keys() - cased))
        rows.names[name] = Names.of(names.codes, [joined.get(label, label) for label in names.labels])


def _kept_apart(rows: Rows, name: str, respelt: dict[str, str]) -> set[str]:
    if name == "owner" and "seller" in rows.names:
        # Owning themselves does not make two sellers one firm.
        sellers = set(rows.names["seller"].labels)
        return {label for label, usual in respelt.items() if {label, usual} <= sellers}
    if name not in ("seller", "product"):
        return set()
    folded = rows.names[name].renamed(fold)
    chosen = rows.names[name].among({*respelt, *respelt.values()})
    columns = {field: rows.names[field].codes for field in SERIES if field in rows.names}
    others: dict[str, NDArray[Any]] = {
        "folded": folded.codes,
        "time": rows.time,
        "price": rows.numbers["price"],
    }
    frame = pl.DataFrame({field: values[chosen] for field, values in (columns | others).items()})
    groups = frame.group_by(pl.exclude(name, "price")).agg(pl.col(name, "price").n_unique())
    together = {
        folded.labels[code] for code in groups.filter(pl.col(name) > 1, pl.col("price") > 1)["folded"]
    }
    return {label for label in respelt if fold(label) in together}


def complete_names(rows: Rows, options: ReadOptions) -> None:
    """Supply the market, product and seller of a file that names none."""
    for name in ("market", "product"):
        rows.names.setdefault(name, Names.constant(ALL, len(rows)))
    if "seller" in rows.names:
        return
    rows.sort(SERIES)
    steps = np.diff(rows.time)[~rows.starts(SERIES)[1:]]
    usual = np.median(steps) if len(steps) else DAY_US
    # Averages come daily, weekly or monthly. Anything else beside an unused column may be several sellers.
    regular = usual >= DAY_US and np.sum(np.abs(steps - usual) <= usual / 8) >= REGULAR_SHARE * len(steps)
    unused = list(rows.cells.unused().values())
    # Once the user has named the markets, only a column that could name sellers is cause for doubt.
    told = options.for_table(rows.cells.tables[0].name).market
    doubts = [column for column in unused if not told or _could_name_sellers(rows, column)]
    if np.sum(steps == 0) > MOST_SHARED_TIMES * len(steps) or (doubts and not regular):
        if told:
            alone = advice("If each market has one seller, {seller:give}.", Option("seller", value=told))
        else:
            alone = advice(
                "For one series of averages in each market, {market:give}.", Option("market", "COLUMN")
            )
        remedy = advice(
            "{seller:Give}, or {seller_from_filename:give} if each file holds one seller. {alone}",
            Option("seller", "COLUMN"),
            alone=alone,
        )
        raise unknown_columns(rows.cells.tables[0], ["seller"], remedy)
    rows.names["seller"] = rows.names["market"]
    rows.cells.warn_of_file(
        "{file}: has no seller column, so each market is read as one series, with no rivals to compare. "
        "{remedy}",
        code="no_seller_column",
        remedy=advice(
            "If a column does hold sellers, name it with {seller}. If each file holds one seller, "
            "{seller_from_filename:give}."
        ),
    )


def _could_name_sellers(rows: Rows, column: Column) -> bool:
    """Words or long codes that recur, and that differ within a market."""
    names = rows.names_in(column)
    used = names.used()
    if all(re.fullmatch(r"-?\d{1,2}|-?\d*[.,]\d+", name) for name in used) or len(used) > len(rows) / 2:
        return False
    return bool((rows.starts(SERIES)[1:] < (np.diff(names.codes) != 0)).any())


def complete_owners(rows: Rows, options: ReadOptions) -> None:
    """In sorted rows, a blank owner is the seller's owner before or after. With none, it owns itself."""
    sellers = rows.names["seller"]
    if "owner" not in rows.names:
        rows.names["owner"] = sellers
        return
    owners = _carry_owners(rows)
    independent = {fold(clean(label)) for label in options.independent}
    if absent := independent - set(map(fold, owners.labels)):
        rows.cells.log.warn(
            "{option}: no owner is called {names}.",
            code="no_such_owner",
            option=Option("independent"),
            names=listing(sorted(absent)),
        )
    owners = owners.renamed(lambda label: "" if fold(label) in independent else label)
    for label in filter(_UNBRANDED.fullmatch, owners.used()):
        number = len(sellers.take(owners.among({label})).used())
        if number > 1:
            remedy = advice(
                "If it means that they have no common owner, {independent:give}.",
                Option("independent", value=label),
            )
            rows.cells.log.warn(
                "{sellers:,} sellers have the owner '{owner}', so they are not each other's rivals. {remedy}",
                code="unbranded_owner",
                sellers=number,
                owner=label,
                remedy=remedy,
            )
    rows.names["owner"] = owners.filled_from(sellers)
    changes = ~rows.starts(SERIES) & rows.starts(("owner",))
    rows.enter("suspect", "owner changes", changes)
    if changed := len(np.unique(sellers.codes[where(changes)])):
        rows.cells.log.note(
            "The owner changes over time for {sellers}.",
            code="owner_changes",
            sellers=count(changed, "seller"),
        )


def _carry_owners(rows: Rows) -> Names:
    owners = rows.names["owner"]
    blank = owners.codes == BLANK
    if not blank.any():
        return owners
    sellers = rows.names["seller"]
    # Only a seller that has an owner in some rows, and none in others, has one to carry.
    mixed = sellers.among(set(sellers.take(blank).used()) & set(sellers.take(~blank).used()))
    columns = {name: rows.names[name].codes for name in ("market", "seller", "owner")} | {"time": rows.time}
    frame = pl.DataFrame({name: values[mixed] for name, values in columns.items()})
    carried = pl.col("owner").replace(BLANK, None).forward_fill().backward_fill()
    carried = carried.over("market", "seller", order_by=["time", "owner"]).fill_null(BLANK)
    codes = scratch.rowwise(np.copy, owners.codes)
    codes[mixed] = frame.select(carried).to_series().to_numpy()
    rows.enter("repaired", "blank owner, taken from the seller's other rows", blank & (codes != BLANK))
    rows.enter("repaired", "blank owner, so the seller owns itself", codes == BLANK)
    return Names(codes, owners.labels)


def separate_currencies(rows: Rows, signs: Names | None) -> None:
    """Prices in different currencies are never compared, so each currency gets products of its own.

    `signs` has the currency sign written in each cell of prices.
    """
    for origin, given in _currency_sources(rows, signs):
        codes = _as_currency_codes(given)
        if len(codes.used()) > 1:
            _split_products(rows, _fill_blank_currencies(rows, codes))
            rows.cells.warn_of_file(
                "{file}: {origin} has more than one currency: {currencies}. Prices are not converted, so "
                "those in each currency count as separate products and are never compared. "
                "To compare them, convert the prices to one currency.",
                code="mixed_currencies",
                origin=origin,
                currencies=listing(codes.used()),
            )
            return


def _currency_sources(rows: Rows, signs: Names | None) -> list[tuple[str, Names]]:
    cells, found = rows.cells, []
    if "currency" in rows.names:
        found.append(("the list of sellers", rows.names.pop("currency")))
    for title, column in cells.unused().items():
        if _names_currencies(title, column):
            found.append((f"the column '{title}'", rows.names_in(column)))
    if signs:
        found.append((f"the column '{cells.origins['price']}'", signs.take(rows.positions)))
    titles = read_names(cells.frame[TITLE]) if TITLE in cells else None
    if titles is None and len(set(own := [titles["price"] for titles in cells.titles])) > 1:
        titles = Names.of(cells.files, own)
    if titles and len((units := titles.renamed(_currency_in_title)).labels) > 2:
        found.append(("the header", units.take(rows.positions)))
    return found


def _names_currencies(title: str, column: Column) -> bool:
    """By its title, or else by its first cells."""
    if by_synonym("currency", [title.rpartition(".")[2]]):
        return True
    if column.dtype.is_numeric():
        return False
    first = {cell.strip().upper() for cell in column.head(1000).drop_nulls().cast(pl.String)}
    if "currency" in words(title):
        return all(len(cell) <= 3 and not cell.isdigit() for cell in first)
    return bool(first) and all(
        is_code(cell) or (len(cell) <= 4 and has_sign(cell) and currencies(cell)) for cell in first
    )


def _currency_in_title(title: str) -> str:
    marks = [word.upper() for word in words(title)[1:]] + list(filter(has_sign, title))
    return next((mark for mark in marks if is_code(mark) or (has_sign(mark) and currencies(mark))), "")


def _as_currency_codes(given: Names) -> Names:
    """A sign stands for the one code beside it that it can mean."""
    given = given.renamed(spelling)
    if len(given.used()) < 2:
        return given

    def code(label: str) -> str:
        possible = currencies(label)
        meant = possible if len(possible) == 1 else possible & present
        return min(meant) if len(meant) == 1 else label

    present = {min(codes) for codes in map(currencies, given.used()) if len(codes) == 1}
    return given.renamed(code)


def _fill_blank_currencies(rows: Rows, currencies: Names) -> Names:
    """A blank is the seller's commonest currency, or else the file's."""
    frame = pl.DataFrame({"seller": rows.names["seller"].codes, "code": currencies.codes})
    known = pl.col("code").replace(BLANK, None)
    commonest = known.drop_nulls().mode().min()
    codes = frame.select(pl.coalesce(known, commonest.over("seller"), commonest))
    return Names(codes.to_series().to_numpy(), currencies.labels)


def _split_products(rows: Rows, currencies: Names) -> None:
    """In the commonest currency a product keeps its name, by which the side files know it."""
    products, kinds = rows.names["product"], len(currencies.labels)
    pairs, codes = np.unique(products.codes.astype(np.int64) * kinds + currencies.codes, return_inverse=True)
    named = [(products.labels[pair // kinds], currencies.labels[pair % kinds]) for pair in pairs]
    main, versions = currencies.labels[np.argmax(currencies.counts())], Counter(name for name, _ in named)

    def label(name: str, currency: str) -> str:
        if name == ALL:
            return currency
        return name if currency == main or versions[name] == 1 else f"{name} ({currency})"

    rows.names["product"] = Names.of(codes.astype(np.int32), [label(*pair) for pair in named])


def seller_labels(rows: Rows, wanted: str | None, listed: Mapping[str, str] | None) -> dict[str, str]:
    """The names to show, which never tell sellers apart. Those `listed` override those in the prices."""
    if wanted is None:
        return {}
    cells, sellers = rows.cells, rows.names["seller"].used()
    if listed is None and LABEL not in cells:
        raise InputError(
            "{file}: has no column '{column}' with a name for each seller. {remedy}",
            code="no_column",
            file=cells.name,
            column=wanted,
            remedy=advice(
                "With {label}, choose a column of the list of sellers or one of these: {columns}.",
                columns=listing(cells.tables[0].header),
            ),
        )
    given = (_latest_labels(rows) if LABEL in cells else {}) | dict(listed or {})
    if unnamed := [seller for seller in sellers if seller not in given]:
        cells.log.note(
            "'{column}' gives no name for {sellers}, such as {names}.",
            code="missing_labels",
            column=wanted,
            sellers=count(len(unnamed), "seller"),
            names=listing(unnamed[:3]),
        )
    return distinguishable(sellers, given)


def _latest_labels(rows: Rows) -> dict[str, str]:
    sellers, labels = rows.names["seller"], read_names(rows.cells.frame[LABEL])
    columns = {"seller": sellers.codes, "time": rows.time, "label": labels.take(rows.positions).codes}
    frame = pl.LazyFrame(columns).filter(pl.col("label") != BLANK)
    seen = frame.group_by("seller", "label").agg(pl.col("time").max())
    pairs = seen.sort("time", "label").select("seller", "label").collect(engine="streaming")
    return {sellers.labels[seller]: labels.labels[label] for seller, label in pairs.iter_rows()}


def distinguishable(sellers: Sequence[str], given: Mapping[str, str]) -> dict[str, str]:
    """Sellers that would show the same name, in any letter case, show their own in brackets after it."""
    shown = {seller: given[seller] for seller in sellers if given.get(seller, seller) != seller}
    while True:
        exact = Counter(shown.get(seller, seller) for seller in sellers)
        loose = Counter(shown.get(seller, seller).casefold() for seller in sellers)
        clashing = [
            seller
            for seller, name in shown.items()
            if exact[name] > 1 or (name == given[seller] and loose[name.casefold()] > 1)
        ]
        if not clashing:
            return shown
        shown |= {seller: f"{shown[seller]} ({seller})" for seller in clashing}
