"""Many markets at a glance: the ranked table and the map."""

from bisect import bisect_right
from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import accumulate

from undercut.core.results.audit import AuditResult, MarketResult
from undercut.core.results.base import Outcome
from undercut.core.text import count
from undercut.report.audit.ranking import ranking_table
from undercut.report.audit.words import OUTCOMES, market_name, name_of
from undercut.report.charts import PlottedSeries, point_maps
from undercut.report.document import Block, Figure, Section
from undercut.report.drawing import BENCHMARK, PENS, Pen
from undercut.report.layout import FIRST_ROWS

TABLE_BYTES = 6_000_000
"""The table's share of a page that must stay under 10 MB."""
ROW_BYTES = 160
"""What a row takes beyond its names."""
SEARCHED_SELLERS = 40

_PENS: dict[Outcome, Pen] = {
    "certificate": PENS[0],
    "inconclusive": BENCHMARK,
    "findings": replace(PENS[1], hollow=False),
}


def overview_section(
    result: AuditResult, anchors: Container[str], places: Sequence[Block], searchable: bool
) -> Section:
    if len(result.markets) == 1:
        return Section("", [])
    ranked = result.ranked()
    markets, keywords = within_budget(result, ranked) if searchable else (ranked[:FIRST_ROWS], [])
    table = replace(ranking_table(result, markets, anchors), searchable=searchable, keywords=keywords)
    return Section("Markets, ranked by evidence", [table, *places])


def within_budget(result: AuditResult, markets: list[MarketResult]) -> tuple[list[MarketResult], list[str]]:
    """As many markets as fit, and with the room that is left, their sellers' names to search by."""
    sizes = list(accumulate(ROW_BYTES + _stored_size(market_name(result, market)) for market in markets))
    listed = markets[: bisect_right(sizes, TABLE_BYTES)]
    room = TABLE_BYTES - sizes[len(listed) - 1]
    keywords = []
    for market in listed:
        others = (name for name in market.sellers[:SEARCHED_SELLERS] if name != market.market)
        sellers = " ".join(name_of(result, name) for name in others)
        room -= _stored_size(sellers)
        keywords.append(sellers if room >= 0 else "")
    return listed, keywords


def _stored_size(text: str) -> int:
    """In the page's JSON, each character that HTML or JSON treats specially takes up to six bytes."""
    return len(text.encode()) + 5 * sum(map(text.count, "<>&'\"\\"))


def map_figures(result: AuditResult) -> list[Block]:
    located = [(market.outcome, market.location) for market in result.markets if market.location]
    if len(located) < 2:
        return []
    groups = []
    for outcome, pen in _PENS.items():
        if places := [place for its_outcome, place in located if its_outcome == outcome]:
            latitudes, longitudes = zip(*places, strict=True)
            name = f"{OUTCOMES[outcome].text} ({len(places):,})"
            groups.append(PlottedSeries(name, longitudes, latitudes, "points", pen=pen))
    caption = "Markets with one outcome that lie very close together share a mark."
    if unplaced := len(result.markets) - len(located):
        caption += f" Not shown, for want of coordinates: {count(unplaced, 'market')}."
    whole, *closer = point_maps(groups)
    return [
        Figure(whole, "Where the markets are", caption),
        *(Figure(chart, "A closer view") for chart in closer),
    ]
