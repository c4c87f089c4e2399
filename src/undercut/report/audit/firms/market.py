"""The markets beneath the firms: tables of them all, and each one's prices, outlets and patterns."""

from collections import defaultdict
from collections.abc import Container, Sequence

from undercut.core.results.audit import AuditResult, MarketResult
from undercut.core.results.markets import Marker, PairResult
from undercut.core.text import count
from undercut.report.audit import overview
from undercut.report.audit.firms.level import level_sections
from undercut.report.audit.firms.words import MOST_RISES, VAGUE_INTERVAL, share
from undercut.report.audit.prices import ChartedPrices
from undercut.report.audit.words import (
    OUTCOMES,
    by_evidence,
    capital,
    clip,
    cut_note,
    first_of,
    label,
    market_link,
    market_name,
    name_of,
    radius_km,
    span,
)
from undercut.report.document import Badge, Block, Bullets, Cell, Paragraph, Section, Table
from undercut.report.formats import MISSING, listing, number

MAX_REASONS = 4
MAX_SELLERS = 12
FEWEST_PAIRS, MAX_PAIRS = 4, 10
MAX_MARKERS = 8
FEWEST_RISES = 5
NAMED_IN_A_GROUP = 3
NO_RIVALS = "No rivals to compare"

# A pair of outlets does not store its firms' own result, so it gets an answer and no label of its own.
_CLEARED = {"finding": "No: a finding", "responsive": "Yes", "clear": "Yes", "untested": "No"}


def market_table(result: AuditResult, markets: Sequence[MarketResult], anchors: Container[str] = ()) -> Table:
    rows = [
        [
            f"{market.rank:,}",
            market_link(result, market, anchors),
            OUTCOMES[market.outcome],
            grounds_of(market),
        ]
        for market in markets
    ]
    note = cut_note(len(markets), len(result.markets))
    return Table(["Rank", "Market", "Outcome", "Grounds"], rows, note=note, text_columns=4)


def market_groups(result: AuditResult) -> Table:
    """Markets with one outcome on the same grounds share a row."""
    groups: dict[tuple[Badge, str], list[MarketResult]] = defaultdict(list)
    for market in result.ranked():
        groups[OUTCOMES[market.outcome], grounds_of(market)].append(market)
    rows: list[list[Cell]] = [
        [*why, f"{len(own):,}", listing([market_name(result, one) for one in own[:NAMED_IN_A_GROUP]])]
        for why, own in groups.items()
    ]
    return Table(["Outcome", "Grounds", "Markets", "First among them"], rows, text_columns=2)


def grounds_of(market: MarketResult) -> str:
    if market.outcome == "certificate":
        return "Nothing found"
    if market.outcome == "findings":
        found = (label(flag.name).lower() for flag in market.flags if flag.is_finding)
        return capital(", ".join(dict.fromkeys(found)))
    stepped = any(flag.name == "common_step" for flag in market.flags)
    return _doubt(market) + "; rivals took a large step together" * stepped


def _doubt(market: MarketResult) -> str:
    coverage = market.coverage
    if any(flag.name == "follows" for flag in market.flags):
        return "One firm follows another, and why is not settled"
    if market.level.course and market.level.course.high:
        return f"The {market.level.course.measure} stood high"
    if any(flag.name == "shared_vendor" for flag in market.flags):
        return "Rivals share a pricing vendor"
    if market.level_tested:
        return f"{'Following or the' if coverage.pairs else 'The'} price level is not settled"
    if not coverage.pairs:
        return NO_RIVALS
    return "Its sellers are not all cleared"


def market_section(
    result: AuditResult, market: MarketResult, prices: ChartedPrices | None, level_charts: bool = False
) -> Section:
    """With `prices`, it has all its charts."""
    ordered = by_evidence(market.pairs)
    sellers = listing([name_of(result, seller) for seller in market.sellers], MAX_SELLERS)
    dates = capital(span(market.start, market.end))
    about = f"Sellers: {sellers}. {dates}."
    if radius_km(result) and market.coverage.pairs:
        about += f" Only {name_of(result, market.market)} is judged here, as a follower of the others."
    blocks: list[Block] = [
        Paragraph(about),
        Bullets(_reasons(result, market) if len(result.markets) > 1 else []),
        *([prices.whole_period(_flagged_first(market), ordered)] if prices else []),
        *level_sections(result, market.level, charts=level_charts or prices is not None),
        _outlets(result, market, ordered),
        _patterns(result, market),
    ]
    return overview.market_section(result, market, blocks)


def _flagged_first(market: MarketResult) -> MarketResult:
    """So that the chart holds a finding's sellers even where their pair was too thin to store."""
    flagged = [name for flag in market.flags for name in (flag.rival, flag.seller) if name in market.sellers]
    return market.model_copy(update={"sellers": tuple(dict.fromkeys([*flagged, *market.sellers]))})


def _reasons(result: AuditResult, market: MarketResult) -> list[str]:
    """What is said of its firms is not said again for each of their markets."""
    of_firms = {pair.summary for pair in result.firms if pair.bars_certificate}
    return first_of([text for text in market.reasons if text not in of_firms], MAX_REASONS)


def _outlets(result: AuditResult, market: MarketResult, pairs: Sequence[PairResult]) -> Table:
    """Every finding, and enough of the other pairs to compare it with."""
    mixed = len({pair.status for pair in pairs}) > 1
    telling = [
        pair
        for pair in pairs
        if pair.conduct and (pair.conduct.rises >= FEWEST_RISES or (mixed and pair.status == "untested"))
    ]
    # Those that keep the market from being cleared come first.
    telling.sort(
        key=lambda pair: (pair.status != "finding", pair.status != "untested", -(pair.indices.ppi or 0))
    )
    room = min(max(sum(pair.status == "finding" for pair in telling), FEWEST_PAIRS), MAX_PAIRS)
    timetabled = any(pair.timetables and not pair.is_cleared for pair in result.firms)
    rows = [_outlet_row(result, pair, timetabled) for pair in telling[:room]]
    note = (
        "Two firms are cleared if their result, over all the places where they meet, is Clear, Responsive or "
        "Explained. A market's certificate also needs its own prices to clear each two outlets. The figures "
        "are these outlets' own. The correlation of their weekly price changes runs from 0 (unrelated) to 1 "
        "(in step). It decides nothing."
    )
    if any(MISSING in row for row in rows):
        note += f" A dash is too uncertain to state{', or could hide a shared timetable' * timetabled}."
    if rest := market.coverage.pairs - len(rows):
        note += f" Not listed: {count(rest, 'other pair')} of outlets."
    columns = ["Leader", "Follower", "Firms cleared?", "Share followed here", "Correlation"]
    return Table(columns, rows, "Outlet by outlet", note, text_columns=3)


def _outlet_row(result: AuditResult, pair: PairResult, timetabled: bool) -> list[Cell]:
    """Outlets have no in-step share, and on a timetable a low share followed would mislead without one."""
    excess = pair.conduct.excess if pair.conduct else None
    telling = excess and excess.ci[1] - excess.ci[0] <= VAGUE_INTERVAL
    if timetabled and pair.status == "untested" and excess and excess.estimate < MOST_RISES:
        telling = False
    return [
        name_of(result, pair.leader),
        name_of(result, pair.follower),
        _CLEARED[pair.status],
        share(excess) if telling else MISSING,
        number(pair.indices.ppi),
    ]


def _patterns(result: AuditResult, market: MarketResult) -> Section:
    """One row for each kind of pattern, with the first seller's figures and the others' names."""
    kinds: dict[str, list[Marker]] = defaultdict(list)
    for marker in market.markers:
        kinds[marker.name].append(marker)
    rows = []
    for name, (first, *rest) in list(kinds.items())[:MAX_MARKERS]:
        text = clip(first.summary)
        others = [name_of(result, one.seller) for one in rest if one.seller and one.seller != first.seller]
        if others := list(dict.fromkeys(others)):
            text += f" Also seen for {listing(others, 3)}."
        rows.append((label(name), text))
    table = Table(["Pattern", "What was seen"], rows, note="These describe the market and decide nothing.")
    return Section("Pricing patterns", [table], folded=True)
