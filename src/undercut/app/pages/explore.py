"""From an audit's answer down to any pair of firms, firm, market and product."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException
from fastapi.responses import Response

from undercut.app import listings
from undercut.app.index import AuditIndex, open_index
from undercut.app.listings import listing_page, whole_number
from undercut.app.pages.visit import CASE, CurrentCase, CurrentVisit, Redirect, Visit
from undercut.app.price_chart import MOST_LINES, outlet_name, price_chart
from undercut.app.wording import shown_blocks
from undercut.app.workspace import CaseRecord
from undercut.core.results.firms import FirmPair
from undercut.report.audit.aac import brief_market
from undercut.report.audit.firms import words
from undercut.report.audit.firms.market import market_section
from undercut.report.audit.firms.pair import clearest, pair_section, tests_table
from undercut.report.audit.words import name_of, radius_km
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
    shared = f"number IN ({_markets_of(row['leader'])} INTERSECT {_markets_of(row['follower'])})"
    if radius_km(result):  # two firms in one circle meet only if one is at its centre
        centres = f"SELECT seller FROM outlets WHERE firm IN ({row['leader']}, {row['follower']})"
        shared += f" AND market IN ({centres})"
    place = _charted_market(index, judged, shared, whole_number(visit.query.get("market")))
    outlets = _outlets(index, place) if place else []
    section = pair_section(result, at - 1, None)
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
        listed=listing_page(
            index, listings.MARKETS, visit.query, shared, link=f"pair-{at}?market={{}}#prices"
        ),
        **_chart(visit, index, outlets, row, only_pair=True),
    )


def _leaders(index: AuditIndex, pair: sqlite3.Row) -> list[sqlite3.Row]:
    """The pair's leader, or all the firms in its basket."""
    alike = "SELECT leader FROM pairs WHERE follower = ? AND first_alike = ?"
    query = f"SELECT number, name FROM firms WHERE number IN ({alike}) ORDER BY name"
    return index.rows(query, pair["follower"], pair["first_alike"])


def _charted_market(index: AuditIndex, pair: FirmPair, shared: str, asked: int) -> sqlite3.Row | None:
    """The one asked for, or else that of the clearest example, or else the first."""
    example = clearest(pair) if pair.examples else None
    found = index.rows(
        f"SELECT * FROM markets WHERE {shared} ORDER BY number = ? DESC, "
        "(market IS ? AND product IS (SELECT number FROM products WHERE product = ?)) DESC, number LIMIT 1",
        asked,
        example and example.market,
        example and example.product,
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
    firms = f"SELECT firm FROM outlets WHERE market = {market['number']}"
    both = f"leader IN ({firms}) AND follower IN ({firms})"
    if not radius_km(index.result):
        return both
    centre = f"{firms} AND seller = (SELECT market FROM markets WHERE number = {market['number']})"
    return f"{both} AND (leader IN ({centre}) OR follower IN ({centre}))"


def _outlets(index: AuditIndex, market: sqlite3.Row) -> list[sqlite3.Row]:
    return index.rows(
        "SELECT outlets.rowid AS number, outlets.*, firms.name AS firm_name FROM outlets "
        "LEFT JOIN firms ON firms.number = outlets.firm WHERE market = ? ORDER BY outlets.rowid",
        market["number"],
    )


def _market_chart(visit: Visit, index: AuditIndex, market: sqlite3.Row) -> dict[str, Any]:
    strongest = index.rows(f"SELECT * FROM pairs WHERE {_pairs_in(index, market)} ORDER BY number LIMIT 1")
    return _chart(visit, index, _outlets(index, market), next(iter(strongest), None), only_pair=False)


def _chart(
    visit: Visit, index: AuditIndex, outlets: Sequence[sqlite3.Row], pair: sqlite3.Row | None, only_pair: bool
) -> dict[str, Any]:
    """The outlets that the address names, or else some with the pair's own first."""
    judged = index.result.firms[pair["number"] - 1] if pair else None
    firms = [pair["leader"], pair["follower"]] if pair else []
    basket = judged is not None and bool(judged.basket)
    if pair and basket:
        firms = [pair["follower"], *(one["number"] for one in _leaders(index, pair))]
    ticked = set(map(whole_number, visit.request.query_params.getlist("outlet")))
    chosen = [outlet for outlet in outlets if outlet["number"] in ticked]
    example = clearest(judged) if judged and judged.examples else None
    quoted = (example.leader_seller, example.follower_seller) if example else ()
    candidates = sorted(chosen or outlets, key=lambda outlet: outlet["seller"] not in quoted)
    leads = [one for firm in firms if (one := next((one for one in candidates if one["firm"] == firm), None))]
    drawn = list({outlet["seller"]: outlet for outlet in [*leads, *candidates]}.values())
    marked = not basket and len(leads) == 2 and leads[0]["seller"] != leads[1]["seller"]
    drawn = drawn[: MOST_LINES if chosen or basket else 2 if only_pair else FIRST_LINES]
    showing = {outlet["seller"] for outlet in drawn}
    choices = {one["seller"]: (one["number"], outlet_name(index, one)) for one in outlets}
    return {
        "chart": price_chart(index, drawn, judged if marked else None),
        "outlets": [(*choice, seller in showing) for seller, choice in choices.items()],
        "most_lines": MOST_LINES,
    }
