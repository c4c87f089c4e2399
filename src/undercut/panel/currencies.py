"""Prices in different currencies are never compared: each currency's are products of their own."""

from collections import Counter

import numpy as np
import polars as pl

from undercut.panel.cells import TITLE
from undercut.panel.columns import by_synonym
from undercut.panel.model import ALL
from undercut.panel.names import BLANK, Names, read_names
from undercut.panel.rows import Rows
from undercut.panel.table import listing
from undercut.panel.vocabulary import words

_SIGNS = {
    "€": "EUR",
    "EURO": "EUR",
    "£": "GBP",
    "$": "USD CAD AUD NZD MXN ARS CLP COP SGD HKD",
    "US$": "USD",
    "C$": "CAD",
    "CA$": "CAD",
    "A$": "AUD",
    "AU$": "AUD",
    "NZ$": "NZD",
    "R$": "BRL",
    "¥": "JPY CNY",
    "₹": "INR",
    "₪": "ILS",
    "₩": "KRW",
    "₽": "RUB",
    "₺": "TRY",
    "KR": "SEK NOK DKK ISK",
    "FR": "CHF",
    "SFR": "CHF",
    "ZŁ": "PLN",
    "KČ": "CZK",
    "FT": "HUF",
}
"""The currencies that each sign may stand for."""
_CODES = {*" ".join(_SIGNS.values()).split(), "HRK", "RON", "BGN", "ZAR"}


def separate_currencies(rows: Rows, signs: Names | None) -> None:
    """`signs` are those in the cells of prices, for each row of the cells."""
    for origin, given in _candidates(rows, signs):
        currencies = _standard(given)
        if len(currencies.used()) > 1:
            _separate(rows, _completed(rows, currencies))
            rows.cells.ledger.warnings.append(
                f"{rows.cells.name}: {origin} has more than one currency: {listing(currencies.used())}. "
                "Prices are not converted, so each currency's count as products of their own, and are never "
                "compared with another's. To compare them, convert the prices to one currency."
            )
            return


def _candidates(rows: Rows, signs: Names | None) -> list[tuple[str, Names]]:
    cells, found = rows.cells, []
    if "currency" in rows.names:
        found.append(("the list of sellers", rows.names.pop("currency")))
    for title, column in cells.spare().items():
        if _names_currencies(title, column):
            found.append((f"the column '{title}'", read_names(column.gather(rows.positions))))
    if signs:
        # Any three capitals pass for a currency in a cell, and may be a unit such as LTR.
        signs = signs.renamed(lambda sign: sign if sign.upper().rstrip(".") in {*_CODES, *_SIGNS} else "")
        found.append(
            (f"the column '{cells.origins['price']}'", Names(signs.codes[rows.positions], signs.labels))
        )
    titles = read_names(cells.frame[TITLE]) if TITLE in cells else None
    if titles is None and len(own := [titles["price"] for titles in cells.titles]) > 1:
        titles = Names.of(cells.files, own)
    if titles and len((units := titles.renamed(_in_title)).labels) > 2:
        found.append(("the header", Names(units.codes[rows.positions], units.labels)))
    return found


def _names_currencies(title: str, column: pl.Series) -> bool:
    """By its title, or else by its first cells."""
    if by_synonym("currency", [title.rpartition(".")[2]]):
        return True
    if column.dtype.is_numeric():
        return False
    first = {cell.strip().upper() for cell in column.head(1000).drop_nulls().cast(pl.String)}
    if "currency" in words(title):
        return all(len(cell) <= 3 and not cell.isdigit() for cell in first)
    return bool(first) and first <= {*_CODES, *_SIGNS} - {"FR", "FT", "KR"}


def _in_title(title: str) -> str:
    marks = [word.upper() for word in words(title)[1:]] + [sign for sign in title if sign in _SIGNS]
    return next((mark for mark in marks if mark in _CODES or not mark.isalnum()), "")


def _standard(given: Names) -> Names:
    """A sign stands for the one code beside it that it can mean."""
    given = given.renamed(lambda label: label.upper().rstrip("."))

    def code(label: str) -> str:
        possible = _SIGNS.get(label, label).split()
        meant = possible if len(possible) == 1 else [one for one in possible if one in present]
        return meant[0] if len(meant) == 1 else label

    present = {_SIGNS.get(label, label) for label in given.used()}
    return given.renamed(code)


def _completed(rows: Rows, currencies: Names) -> Names:
    """A blank is the seller's commonest currency, or else the file's."""
    frame = pl.DataFrame({"seller": rows.names["seller"].codes, "code": currencies.codes})
    known = pl.col("code").replace(BLANK, None)
    commonest = known.drop_nulls().mode().min()
    codes = frame.select(pl.coalesce(known, commonest.over("seller"), commonest))
    return Names(codes.to_series().to_numpy(), currencies.labels)


def _separate(rows: Rows, currencies: Names) -> None:
    """In the commonest currency a product keeps its name, by which the side files know it."""
    products, kinds = rows.names["product"], len(currencies.labels)
    pairs, codes = np.unique(products.codes.astype(np.int64) * kinds + currencies.codes, return_inverse=True)
    named = [(products.labels[pair // kinds], currencies.labels[pair % kinds]) for pair in pairs]
    main, versions = currencies.labels[np.argmax(currencies.counts())], Counter(name for name, _ in named)
    labels = [
        currency
        if name == ALL
        else name
        if currency == main or versions[name] == 1
        else f"{name} ({currency})"
        for name, currency in named
    ]
    rows.names["product"] = Names.of(codes.astype(np.int32), labels)
