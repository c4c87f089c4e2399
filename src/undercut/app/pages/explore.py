"""From an audit's answer down to any pair of firms, firm, market and product."""

import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException
from fastapi.responses import Response

from undercut.app import listings
from undercut.app.index import AuditIndex, open_index
from undercut.app.listings import listing_page, whole_number
from undercut.app.pages.visit import CASE, CurrentCase, CurrentVisit, Redirect, Visit
from undercut.app.price_chart import MOST_LINES, outlet_name, price_chart, scored_between
from undercut.app.wording import shown_blocks
from undercut.app.workspace import CaseRecord
from undercut.core.results.firms import Example, FirmPair
from undercut.report.audit.aac import brief_market
from undercut.report.audit.firms import words
from undercut.report.audit.firms.market import market_section
from undercut.report.audit.firms.pair import clearest, pair_section, tests_table
from undercut.report.audit.words import name_of
from undercut.report.document import Section

FIRST_LINES = 4
MOST_QUOTED_PAIRS = 200

router = APIRouter()


def _index(visit: CurrentVisit, case: CurrentCase) -> Iterator[AuditIndex]:
    with open_index(visit.storage, case) as index:
        if index is None:
            raise Redirect(case.address)
        yield index


CurrentIndex = Annotated[AuditIndex, Depends(_index)]


def _page(visit: Visit, case: CaseRecord, index: AuditIndex, template: str, **values: Any) -> Response:
    client = index.result.client and name_of(index.result, index.result.client)
    return visit.page(template, case=case, counts=index.counts, query=visit.query, client=client, **values)


def _found(index: AuditIndex, table: str, number: int) -> sqlite3.Row:
    if number > index.counts[table] or (row := index.row(table, number)) is None:
        raise HTTPException(404)
    return row


def _once(condition: str) -> str:
    """The pairs that meet this SQL condition, with one row for each basket."""
    return f"number IN (SELECT min(number) FROM pairs WHERE {condition} GROUP BY first_alike)"


def _add_listing_page(listing: listings.Listing) -> None:
    @router.get(f"{CASE}/{listing.table}")
    def page(visit: CurrentVisit, case: CurrentCase, index: CurrentIndex) -> Response:
        listed = listing_page(index, listing, visit.query, _once("1") if listing.table == "pairs" else "1")
        return _page(visit, case, index, "listing.html", tab=listing.table, listed=listed)


for _listing in (listings.PAIRS, listings.FIRMS, listings.MARKETS, listings.PRODUCTS):
    _add_listing_page(_listing)


@router.get(f"{CASE}/method")
def method(visit: CurrentVisit, case: CurrentCase, index: CurrentIndex) -> Response:
    return _page(visit, case, index, "method.html", account=index.part("account"))


@router.get(f"{CASE}/firm-{{at:int}}")
def firm(visit: CurrentVisit, case: CurrentCase, index: CurrentIndex, at: int) -> Response:
    row = _found(index, "firms", at)
    if visit.query.get("list") == "markets":
        listed = listing_page(index, listings.MARKETS, visit.query, f"number IN ({_markets_of(at)})")
    else:
        listed = listing_page(index, listings.PAIRS, visit.query, _once(f"leader = {at} OR follower = {at}"))
    return _page(visit, case, index, "firm.html", row=row, listed=listed)


def _markets_of(firm: int) -> str:
    return f"SELECT market FROM outlets WHERE firm = {firm}"


@router.get(f"{CASE}/pair-{{at:int}}")
def pair(visit: CurrentVisit, case: CurrentCase, index: CurrentIndex, at: int) -> Response:
    row, result = _found(index, "pairs", at), index.result
    judged = result.firms[at - 1]
    shared, asked = _places_of(index, row), whole_number(visit.query.get("example"))
    opening = judged.examples[asked - 1] if 0 < asked <= len(judged.examples) else None
    place = _charted_market(index, at, shared, whole_number(visit.query.get("market")), opening)
    outlets = _outlets(index, place) if place else []
    section = pair_section(
        result, at - 1, None, link=lambda one: f"pair-{at}?example={judged.examples.index(one) + 1}#prices"
    )
    markets = replace(
        listings.MARKETS, noun=words.place_noun(result, judged) if index.counts["meetings"] else "market"
    )
    tests = Section("Statistical tests", [tests_table(result, [judged])], folded=True)
    summary, *blocks = shown_blocks([*section.blocks, tests], index.cache)
    reverse = index.rows(
        "SELECT number FROM pairs WHERE leader = ? AND follower = ?", row["follower"], row["leader"]
    )
    return _page(
        visit,
        case,
        index,
        "pair.html",
        row=row,
        summary=summary,
        blocks=blocks,
        meaning=words.status(judged).meaning,
        followed=words.names(result, judged)[0],
        leaders=_leaders(index, row),
        reverse=reverse[0]["number"] if reverse and not judged.basket else None,
        place=place,
        listed=listing_page(index, markets, visit.query, shared, link=f"pair-{at}?market={{}}#prices"),
        **_chart(visit, index, outlets, row, only_pair=True, opening=opening),
    )


def _leaders(index: AuditIndex, pair: sqlite3.Row) -> list[sqlite3.Row]:
    """The pair's leader, or all the firms in its basket."""
    alike = "SELECT leader FROM pairs WHERE follower = ? AND first_alike = ?"
    query = f"SELECT number, name FROM firms WHERE number IN ({alike}) ORDER BY name"
    return index.rows(query, pair["follower"], pair["first_alike"])


def _places_of(index: AuditIndex, pair: sqlite3.Row) -> str:
    """The markets in which the audit compared them or, where that is not known, those in which both sell."""
    if index.counts["meetings"]:
        return f"number IN (SELECT market FROM meetings WHERE pair = {pair['number']})"
    return f"number IN ({_markets_of(pair['leader'])} INTERSECT {_markets_of(pair['follower'])})"


def _example_of(pair: FirmPair, asked: Example | None) -> Example | None:
    return asked or (clearest(pair) if pair.examples else None)


def _charted_market(
    index: AuditIndex, pair: int, shared: str, asked: int, opening: Example | None
) -> sqlite3.Row | None:
    """The one asked for, or else that of an example, or else that with the most answers and rises."""
    example = _example_of(index.result.firms[pair - 1], opening)
    busiest = scored_between(index, pair)[:1] if not (asked or example) else []
    selling = "SELECT market FROM outlets WHERE first_row = ?"
    found = index.rows(
        f"SELECT * FROM markets WHERE {shared} ORDER BY number = ? DESC, "
        "(market IS ? AND product IS (SELECT number FROM products WHERE product = ?)) DESC, "
        f"number IN ({selling} INTERSECT {selling}) DESC, number LIMIT 1",
        asked,
        *((example.market, example.product) if example else (None, None)),
        *(busiest[0][1:] if busiest else (None, None)),
    )
    return found[0] if found else None


@router.get(f"{CASE}/market-{{at:int}}")
def market(visit: CurrentVisit, case: CurrentCase, index: CurrentIndex, at: int) -> Response:
    row = _found(index, "markets", at)
    own = _pairs_in(index, row)
    serious = index.rows(
        f"SELECT number FROM pairs WHERE serious AND {own} ORDER BY number LIMIT {MOST_QUOTED_PAIRS}"
    )
    result = index.result.model_copy(
        update={"firms": [index.result.firms[one["number"] - 1] for one in serious]}
    )
    judged = result.markets[at - 1]
    section = (
        market_section(result, judged, None, level_charts=True)
        if result.scope
        else brief_market(result, judged)
    )
    return _page(
        visit,
        case,
        index,
        "market.html",
        row=row,
        product=index.row("products", row["product"]),
        blocks=shown_blocks(section.blocks, index.cache),
        listed=listing_page(index, listings.PAIRS, visit.query, _once(own), link=f"pair-{{}}?market={at}"),
        **_market_chart(visit, index, row),
    )


@router.get(f"{CASE}/product-{{at:int}}")
def product(visit: CurrentVisit, case: CurrentCase, index: CurrentIndex, at: int) -> Response:
    row = _found(index, "products", at)
    (place,) = index.rows("SELECT * FROM markets WHERE product = ? ORDER BY alone, number LIMIT 1", at)
    listed = listing_page(index, listings.MARKETS, visit.query, f"product = {at}")
    chart = _market_chart(visit, index, place)
    return _page(visit, case, index, "product.html", row=row, place=place, listed=listed, **chart)


def _pairs_in(index: AuditIndex, market: sqlite3.Row) -> str:
    """Those that the audit compared there or, where that is not known, those of firms that sell there."""
    if index.counts["meetings"]:
        return f"number IN (SELECT pair FROM meetings WHERE market = {market['number']})"
    firms = f"SELECT firm FROM outlets WHERE market = {market['number']}"
    return f"leader IN ({firms}) AND follower IN ({firms})"


def _outlets(index: AuditIndex, market: sqlite3.Row) -> list[sqlite3.Row]:
    return index.rows(
        "SELECT outlets.rowid AS number, outlets.*, firms.name AS firm_name FROM outlets "
        "LEFT JOIN firms ON firms.number = outlets.firm WHERE market = ? ORDER BY outlets.rowid",
        market["number"],
    )


def _market_chart(visit: Visit, index: AuditIndex, market: sqlite3.Row) -> dict[str, Any]:
    outlets = _outlets(index, market)
    marked = {one.pair for one in scored_between(index, None, _ticked(visit, outlets) or outlets)}
    pairs = index.rows(f"SELECT * FROM pairs WHERE {_pairs_in(index, market)} ORDER BY number")
    strongest = min(pairs, key=lambda pair: pair["number"] not in marked, default=None)
    return _chart(visit, index, outlets, strongest, only_pair=False)


def _ticked(visit: Visit, outlets: Sequence[sqlite3.Row]) -> list[sqlite3.Row]:
    ticked = set(map(whole_number, visit.request.query_params.getlist("outlet")))
    return [outlet for outlet in outlets if outlet["number"] in ticked]


def _chart(
    visit: Visit,
    index: AuditIndex,
    outlets: Sequence[sqlite3.Row],
    pair: sqlite3.Row | None,
    only_pair: bool,
    opening: Example | None = None,
) -> dict[str, Any]:
    """The outlets that the address names, or else some with the pair's own first."""
    chosen, firms, basket, scored = _ticked(visit, outlets), [], False, None
    candidates = chosen or outlets
    if pair:
        judged = index.result.firms[pair["number"] - 1]
        firms, basket = [pair["leader"], pair["follower"]], bool(judged.basket)
        if basket:  # its figures rest on the rises of the combined price, which no line shows
            firms = [pair["follower"], *(one["number"] for one in _leaders(index, pair))]
        elif found := scored_between(index, pair["number"], candidates):
            example = _example_of(judged, opening)
            quoted = example and (example.leader_seller, example.follower_seller)
            sellers = {outlet["first_row"]: outlet["seller"] for outlet in candidates}
            scored = min(found, key=lambda one: (sellers[one.leader], sellers[one.follower]) != quoted)
            candidates = sorted(candidates, key=lambda one: one["first_row"] not in scored[1:])
    leads = [one for firm in firms if (one := next((one for one in candidates if one["firm"] == firm), None))]
    drawn = list({outlet["seller"]: outlet for outlet in [*leads, *candidates]}.values())
    drawn = drawn[: MOST_LINES if chosen or basket else 2 if only_pair else FIRST_LINES]
    showing = {outlet["seller"] for outlet in drawn}
    choices = {one["seller"]: (one["number"], outlet_name(index, one)) for one in outlets}
    return {
        "chart": price_chart(index, drawn, scored, opening),
        "outlets": [(*choice, seller in showing) for seller, choice in choices.items()],
        "most_lines": MOST_LINES,
    }
