"""An index's tables a page at a time, searched, sorted and filtered as the address says."""

import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any
from urllib.parse import urlencode

from undercut.app.index import AuditIndex, searchable

PAGE_ROWS = 25
MOST_WORDS = 12


@dataclass(frozen=True)
class Heading:
    title: str
    field: str
    order: str = ""
    """The field to sort by, if it is not the one shown."""
    figure: bool = False
    link: bool = False


@dataclass(frozen=True)
class Listing:
    table: str
    noun: str
    """What a row is. Its page is at this word and its number, such as pair-3."""
    about: str
    hint: str
    headings: Sequence[Heading]
    order: str = "number"
    """The field to sort by, unless the address names another."""


_RANK = Heading("Rank", "number")
PAIRS = Listing(
    "pairs",
    "pair",
    "How each firm responds to each rival, over all their products and places. A firm that follows "
    "several rivals' combined price has one row for them all.",
    "Search for a firm, or two",
    (
        _RANK,
        Heading("Follower", "follower_name", link=True),
        Heading("Leader", "leader_name", link=True),
        Heading("Result", "result"),
        Heading("Rises", "rises_text", "rises", figure=True),
        Heading("Share followed", "share_text", "share", figure=True),
        Heading("In step", "in_step_text", "in_step", figure=True),
        Heading("Usual delay", "delay_text", "delay", figure=True),
    ),
)
FIRMS = Listing(
    "firms",
    "firm",
    "An owner with its audited outlets, or a lone seller. Only “Finding” and “Follows” count as following.",
    "Search for a firm",
    (
        Heading("Firm", "name", link=True),
        Heading("At worst, as follower", "result"),
        Heading("Outlets", "outlets", figure=True),
        Heading("Rivals", "rivals", figure=True),
        Heading("Follows", "follows", figure=True),
        Heading("Is followed by", "leads", figure=True),
    ),
)
MARKETS = Listing(
    "markets",
    "market",
    "A market has a row for each product sold in it. Findings come first, and rows with no rivals last.",
    "Search for a place, product or seller",
    (
        _RANK,
        Heading("Market", "name", link=True),
        Heading("Outcome", "result"),
        Heading("Grounds", "grounds"),
        Heading("Sellers", "sellers", figure=True),
    ),
    "alone",
)
PRODUCTS = Listing(
    "products",
    "product",
    "Each product, over all the markets in which it was audited.",
    "Search for a product",
    (
        Heading("Product", "name", link=True),
        Heading("Its worst market", "result"),
        Heading("Markets", "markets", figure=True),
        Heading("With findings", "findings", figure=True),
    ),
)


@dataclass(frozen=True)
class ListingPage:
    """One page of a listing."""

    listing: Listing
    rows: list[sqlite3.Row]
    total: int
    results: list[tuple[str, int]]
    """What it can be filtered by, with the counts."""
    page: int
    query: Mapping[str, str]
    link: str

    @property
    def pages(self) -> int:
        return ceil(self.total / PAGE_ROWS)

    @property
    def first(self) -> int:
        return (self.page - 1) * PAGE_ROWS + 1

    def address(self, **changes: Any) -> str:
        query = {**self.query, "page": None} | changes
        return "?" + urlencode({name: value for name, value in query.items() if value})

    def direction(self, heading: Heading) -> str | None:
        return {heading.field: "ascending", f"-{heading.field}": "descending"}.get(self.query.get("sort", ""))

    def sorted_by(self, heading: Heading) -> str:
        """The address that sorts by this heading. Figures start from the largest."""
        falling = self.direction(heading) == "ascending" or (heading.figure and not self.direction(heading))
        return self.address(sort="-" * falling + heading.field)


def listing_page(
    index: AuditIndex, listing: Listing, query: Mapping[str, str], within: str = "1", link: str = ""
) -> ListingPage:
    """`within` is SQL, and never holds a user's text. `link` is a row's address, with {} for its number."""
    typed = query.get("q", "").strip()
    words = searchable(typed).split()[:MOST_WORDS]
    values = words or [f"|{typed}|"] * bool(typed)  # punctuation alone matches nothing
    source = f"FROM {listing.table} WHERE ({within})"
    counted = index.rows(f"SELECT result, count(*) {source} GROUP BY result ORDER BY min(number)")
    source += " AND instr(words, ?)" * len(values)
    if result := query.get("result"):
        source, values = f"{source} AND result = ?", [*values, result]
    total = index.rows(f"SELECT count(*) {source}", *values)[0][0]
    page = min(max(whole_number(query.get("page")), 1), max(ceil(total / PAGE_ROWS), 1))
    sort = query.get("sort", "")
    field = next(
        (one.order or one.field for one in listing.headings if one.field == sort.lstrip("-")), listing.order
    )
    order = f"{field} COLLATE NOCASE {'DESC' if sort.startswith('-') else 'ASC'} NULLS LAST, number"
    if words and not sort:  # the name that was typed, then names that hold its words whole, then the rest
        whole = " + ".join(["(instr(words, ?) BETWEEN 1 AND instr(words, '|'))"] * len(words))
        order = f"instr(words, ?) = 1 DESC, {whole} DESC, {order}"
        values = [*values, f"{searchable(*words)}|", *map(searchable, words)]
    rows = index.rows(
        f"SELECT * {source} ORDER BY {order} LIMIT ? OFFSET ?", *values, PAGE_ROWS, (page - 1) * PAGE_ROWS
    )
    return ListingPage(
        listing, rows, total, [tuple(row) for row in counted], page, query, link or f"{listing.noun}-{{}}"
    )


def whole_number(text: str | None) -> int:
    """The number in an address or a form, or 0 if the text is not one."""
    return int(text) if text and text.isdecimal() and len(text) < 10 else 0
