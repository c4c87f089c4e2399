"""Sellers that the reading has lost. An audit of the rest could certify a market without its copier."""

from collections import Counter
from collections.abc import Iterable

from undercut.core import scratch
from undercut.core.messages import Option
from undercut.core.text import count
from undercut.panel.checks.outliers import PLACEHOLDER
from undercut.panel.options import advice
from undercut.panel.parsing.names import Names
from undercut.panel.parsing.rows import Rows
from undercut.panel.table import listing
from undercut.panel.vocabulary import key

FAULTS = {
    "unreadable price": "price",
    "unreadable time": "time",
    "blank time": "time",
    "blank product": "product",
    "blank market": "market",
}
"""The reasons for dropping a row that may hold a real price, and the field at fault."""
NO_PRICE = ("blank price", "placeholder price of zero or less", PLACEHOLDER)
FEWEST_LOST = 2
"""A single row has its own warning."""


def check_lost_rows(rows: Rows) -> None:
    """Stop if most of the rows of a seller could not be read."""
    if not (lost := _lost(rows, FAULTS)):
        return
    kept = _counts(rows.names["seller"])
    gone = [
        seller for seller, number in lost.most_common() if number >= FEWEST_LOST and number > kept[seller]
    ]
    if not gone:
        return
    seller, cells = gone[0], rows.cells
    position, reason = min(
        (int(position), reason)
        for reason in FAULTS
        for loss in rows.losses.get(reason, ())
        for position in loss.positions[loss.sellers.among({seller})][:1]
    )
    title = cells.titles[cells.files[position]].get("seller", "seller")
    column = title if title in cells.tables[cells.files[position]].header else "seller"
    raise cells.error(
        position,
        FAULTS[reason],
        "cannot be used ({reason}), and '{seller}' would lose {lost:,} of its {rows} in this way. {others}"
        "The audit could then clear a market without it, so correct those rows. {remedy}",
        code="seller_lost",
        reason=reason,
        seller=seller,
        lost=lost[seller],
        rows=count(lost[seller] + kept[seller], "row"),
        others=f"So would {count(len(gone) - 1, 'other seller')} ({listing(gone[1:4])}). "
        if gone[1:]
        else "",
        remedy=advice(
            "To go on without this seller, {only:give}.", Option("only", value=f"{column}!={seller}")
        ),
    )


def check_priceless_sellers(rows: Rows) -> None:
    """Closed outlets are listed with no price, so they get only a warning. A whole seller's file does not."""
    if not (lost := _lost(rows, NO_PRICE)):
        return
    cells, kept = rows.cells, {seller.casefold() for seller in rows.names["seller"].used()}
    if not (gone := sorted(seller for seller in lost if seller.casefold() not in kept)):
        return
    idle = scratch.bincount(scratch.take(cells.files, rows.positions), len(cells.tables)) == 0
    for loss in (loss for reason in NO_PRICE for loss in rows.losses.get(reason, ())):
        for position in loss.positions[loss.sellers.among(set(gone)) & idle[cells.files[loss.positions]]][:1]:
            raise cells.error(
                position,
                "price",
                "is no price, and this table has none, so its sellers would be lost. {remedy}",
                code="seller_lost",
                remedy=advice("Name the right column with {price}, or leave the table out."),
            )
    cells.warn_of_file(
        "{file}: has only blanks or placeholders for {sellers}, such as {names}. They are left out.",
        code="sellers_without_prices",
        sellers=count(len(gone), "seller"),
        names=listing(gone[:3]),
    )


def check_prices_elsewhere(rows: Rows) -> None:
    """Where JSON changes its shape, some prices lie at another depth, under a name that ends the same."""
    cells = rows.cells
    title = cells.origins["price"]
    blank = rows.positions[(priceless := cells.frame["price"].is_null())[rows.positions]]
    for other, column in cells.unused().items() if len(blank) else ():
        short, long = sorted((title, other), key=len)
        if "." in long and key(long.rpartition(".")[2]) == key(short.rpartition(".")[2]):
            filled = ~column.is_null()
            if filled[blank].any() and not (filled & ~priceless).any():
                raise cells.error(
                    blank[filled[blank]][0],
                    "price",
                    "has its price under '{other}' instead, so the records differ in shape. "
                    "Save them all in one shape, or each shape in a file of its own.",
                    code="prices_elsewhere",
                    other=other,
                )


def _counts(sellers: Names) -> Counter[str]:
    return Counter({name: n for name, n in zip(sellers.labels, sellers.counts(), strict=True) if name and n})


def _lost(rows: Rows, reasons: Iterable[str]) -> Counter[str]:
    losses = (loss for reason in reasons for loss in rows.losses.get(reason, ()))
    return sum((_counts(loss.sellers) for loss in losses), Counter())
