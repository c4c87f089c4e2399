"""What every method's report says of the audit as a whole: what it covers, and where its markets are."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from undercut.core.results.audit import AuditResult, MarketResult
from undercut.core.results.base import Outcome, Reading
from undercut.core.text import count, day, is_period
from undercut.panel.model import ALL
from undercut.report.audit.words import (
    OUTCOMES,
    TITLES,
    anchor,
    market_name,
    name_of,
    radius_km,
    short,
    shown_labels,
    span,
    zone_of,
)
from undercut.report.charts import PlaceName, PlottedSeries, point_maps
from undercut.report.document import Block, Code, Document, Facts, Figure, Section
from undercut.report.drawing import BENCHMARK, PENS, Pen
from undercut.report.formats import listing

TABLE_BYTES = 6_000_000
"""The table's share of a page that must stay under 10 MB."""
ROW_BYTES = 160
"""What a row takes beyond its names."""
SEARCHED_SELLERS = 40
NAMES_CHARACTERS = 220
NAMED_PLACES = 500

_PENS: dict[Outcome, Pen] = {
    "certificate": PENS[0],
    "inconclusive": BENCHMARK,
    "findings": replace(PENS[1], hollow=False),
}


def document(
    result: AuditResult,
    verdict: str,
    summary: Sequence[Block],
    sections: Sequence[Section],
    document_hash: str,
    headline: str = "",
) -> Document:
    """A report, with the title and tone of the result's outcome."""
    kind, title = f"Price audit · method {result.method}", TITLES[result.outcome]
    return Document(
        kind, title, verdict, summary, sections, document_hash, OUTCOMES[result.outcome].tone, headline
    )


def byline(result: AuditResult, issued: str | None) -> dict[str, str]:
    options = result.options["audit"]
    parts = {
        "Matter": options.get("matter"),
        "Prepared by": options.get("author"),
        "Issued": issued and day(issued),
    }
    return {name: text for name, text in parts.items() if text}


def market_section(result: AuditResult, market: MarketResult, blocks: Sequence[Block]) -> Section:
    title = f"{market.rank:,}. {market_name(result, market)}"
    return Section(title, blocks, OUTCOMES[market.outcome], anchor(market))


def hashes(result: AuditResult, document_hash: str) -> Facts:
    return Facts([("Document hash", Code(document_hash)), ("Input hash", Code(result.input_hash))])


def client(result: AuditResult) -> str:
    return f"{name_of(result, result.client)}; only its own pairs were audited" if result.client else ""


def subjects(result: AuditResult) -> dict[str, str]:
    """The sellers, markets and products that were audited."""
    labels = shown_labels(result)
    sellers = {labels.get(seller, seller) for market in result.markets for seller in market.sellers}
    # A file of aggregates has one series for each market, under the market's name.
    aggregates = all(market.sellers == (market.market,) for market in result.markets)
    return {
        "Sellers": "" if aggregates else _some_names(sellers),
        "Markets": _markets(result),
        "Products": _some_names({market.product for market in result.markets} - {ALL}),
    }


def _markets(result: AuditResult) -> str:
    if radius := radius_km(result):
        return f"One around each seller, taking in its rivals within {radius:g} km"
    return _some_names({market.market for market in result.markets} - {ALL})


def _some_names(names: set[str]) -> str:
    """All of them if they fit a line or two; otherwise a count and the first few."""
    first = [short(name) for name in sorted(names)[:NAMES_CHARACTERS]]
    fit = max(
        (n for n in range(1, len(first) + 1) if len(", ".join(first[:n])) <= NAMES_CHARACTERS), default=0
    )
    return (
        listing(first, fit)
        if fit == len(names)
        else f"{len(names):,}, among them {listing(first[: min(fit, 3)])}"
    )


def period(result: AuditResult) -> str:
    text = span(result.start, result.end)
    if is_period(result.start):
        return text.capitalize()
    return f"{text} ({zone_of(result)})"


def rows_read(reading: Reading) -> str:
    dropped = [f"{reason} ({rows:,})" for reason, rows in Counter(reading.dropped).most_common()]
    text = f"{count(reading.rows_read, 'row')} read, {count(reading.rows_kept, 'price')} kept."
    if dropped:
        text += f" Dropped: {listing(dropped, 3)}."
    if reading.warnings:
        text += f" Reading the input raised {count(len(reading.warnings), 'warning')}."
    return text


def level_scope(result: AuditResult) -> str:
    levels = [market.level for market in result.markets if market.level_tested]
    if not levels and any(market.level.course for market in result.markets):
        return "Only searched for shifts. Prices that were high throughout would not have been noticed."
    if not levels:
        return "Not tested. Prices that are high but steady would not have been noticed."
    ways = {
        "against a reference period": any(level.reference for level in levels),
        "against peer markets": any(level.peers for level in levels),
        "for a profitable price cut": any(level.deviations for level in levels),
    }
    text = f"Tested {listing([way for way, used in ways.items() if used])}"
    if untested := len(result.markets) - len(levels):
        return f"{text} in {count(len(levels), 'market')}. Not tested in the other {untested:,}."
    return f"{text}."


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
    caption = (
        "Where there is room, a market is named with its rank. Markets with one outcome that lie very close "
        "together share a mark."
    )
    if unplaced := len(result.markets) - len(located):
        caption += f" Not shown, as they have no coordinates: {count(unplaced, 'market')}."
    named = [
        PlaceName(f"{market.rank:,}. {market_name(result, market, around='')}", *market.location[::-1])
        for market in result.ranked()[:NAMED_PLACES]
        if market.location
    ]
    whole, *closer = point_maps(groups, named)
    return [
        Figure(whole, "Where the markets are", caption),
        *(Figure(chart, "A closer view") for chart in closer),
    ]
