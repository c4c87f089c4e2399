"""The names to show for sellers. They are for readers, and never tell sellers apart."""

from collections import Counter
from collections.abc import Mapping, Sequence

import polars as pl

from undercut.core.errors import InputError
from undercut.core.text import count
from undercut.panel.cells import LABEL
from undercut.panel.names import BLANK, read_names
from undercut.panel.rows import Rows
from undercut.panel.table import listing


def seller_labels(rows: Rows, wanted: str | None, listed: Mapping[str, str] | None) -> dict[str, str]:
    """`listed` are the labels in the list of sellers, which come before those in the prices."""
    if wanted is None:
        return {}
    cells, sellers = rows.cells, rows.names["seller"].used()
    if listed is None and LABEL not in cells:
        raise InputError(
            f"{cells.name}: has no column '{wanted}' with a name for each seller. Give --label a column of "
            f"--sellers, or one of these: {listing(cells.tables[0].header)}."
        )
    given = (_latest_labels(rows) if LABEL in cells else {}) | dict(listed or {})
    if unnamed := [seller for seller in sellers if seller not in given]:
        cells.ledger.notes.append(
            f"'{wanted}' gives no name for {count(len(unnamed), 'seller')}, such as {listing(unnamed[:3])}."
        )
    return distinguishable(sellers, given)


def _latest_labels(rows: Rows) -> dict[str, str]:
    sellers, labels = rows.names["seller"], read_names(rows.cells.frame[LABEL])
    frame = pl.DataFrame({"seller": sellers.codes, "time": rows.time, "label": labels.codes[rows.positions]})
    seen = frame.lazy().filter(pl.col("label") != BLANK).group_by("seller", "label").agg(pl.col("time").max())
    pairs = seen.sort("time", "label").select("seller", "label").collect()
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
