"""Pairs of firms, and markets, as ranked tables."""

from collections import defaultdict
from collections.abc import Container, Sequence

from undercut.core.results.audit import AuditResult, MarketResult
from undercut.core.results.firms import FirmPair
from undercut.core.text import count
from undercut.report.audit.firms import words
from undercut.report.audit.words import OUTCOMES, anchor, cut_note, label, market_name, wait
from undercut.report.document import Badge, Cell, Link, Table
from undercut.report.formats import MISSING, listing, probability

NAMED_IN_A_GROUP = 3


def leading_pairs(result: AuditResult, limit: int, anchors: Container[str] = ()) -> Table:
    """Pairs with too few rises for any figure are counted, not listed."""
    telling = [(at, pair) for at, pair in enumerate(result.firms) if not words.is_vague(pair)]
    rows = [_pair_row(result, pair, words.anchor(at), anchors) for at, pair in telling[:limit]]
    columns = ["Leader", "Follower", "Result", "Rises", "Share followed", "At most", "Usual delay", "When"]
    used = [at for at in range(len(columns)) if any(row[at] != MISSING for row in rows)]
    vague = len(result.firms) - len(telling)
    notes = [
        "Shares are beyond chance, with 95% intervals.",
        f"Not listed: {count(vague, 'pair')} with too few rises for any figure." if vague else "",
        cut_note(len(rows), len(telling), "firms.csv"),
    ]
    return Table(
        [columns[at] for at in used],
        [[row[at] for at in used] for row in rows],
        note=" ".join(filter(None, notes)),
        text_columns=3,
    )


def _pair_row(result: AuditResult, pair: FirmPair, link: str, anchors: Container[str]) -> list[Cell]:
    leader, follower = words.names(result, pair)
    bounded = pair.is_cleared and not pair.cause and words.bound(pair) != MISSING
    return [
        leader,
        Link(follower, link) if link in anchors else follower,
        words.badge(pair),
        f"{pair.rises:,}",
        words.share(pair.share),
        f"{words.bound(pair)} (within {wait(result, pair.longest_delay_s)})" if bounded else MISSING,
        words.usual_delay(result, pair),
        words.capital(words.when(pair)) or MISSING,
    ]


def tests_table(result: AuditResult, pairs: Sequence[FirmPair]) -> Table:
    rows = [(*words.names(result, pair), probability(pair.p), probability(pair.q)) for pair in pairs]
    note = (
        "p allows for every delay, period and group of items that was tried for the pair, and the corrected p "
        "for the other pairs too. firms.csv has both for every pair."
    )
    return Table(["Leader", "Follower", "p", "Corrected p"], rows, note=note, text_columns=2)


def market_table(result: AuditResult, markets: Sequence[MarketResult], anchors: Container[str] = ()) -> Table:
    rows = [
        [f"{market.rank:,}", _market(result, market, anchors), OUTCOMES[market.outcome], grounds(market)]
        for market in markets
    ]
    note = cut_note(len(markets), len(result.markets))
    return Table(["Rank", "Market", "Outcome", "Grounds"], rows, note=note, text_columns=4)


def market_groups(result: AuditResult) -> Table:
    """Markets with one outcome on the same grounds share a row."""
    groups: dict[tuple[Badge, str], list[MarketResult]] = defaultdict(list)
    for market in result.ranked():
        groups[OUTCOMES[market.outcome], grounds(market)].append(market)
    rows: list[list[Cell]] = [
        [*why, f"{len(own):,}", listing([market_name(result, one) for one in own[:NAMED_IN_A_GROUP]])]
        for why, own in groups.items()
    ]
    return Table(["Outcome", "Grounds", "Markets", "First among them"], rows, text_columns=2)


def _market(result: AuditResult, market: MarketResult, anchors: Container[str]) -> Cell:
    name = market_name(result, market)
    return Link(name, anchor(market)) if anchor(market) in anchors else name


def grounds(market: MarketResult) -> str:
    coverage = market.coverage
    if market.outcome == "certificate":
        return "Nothing found"
    if market.outcome == "findings":
        found = (label(flag.name).lower() for flag in market.flags if flag.is_finding)
        return words.capital(", ".join(dict.fromkeys(found)))
    if any(flag.severity == "medium" and not flag.rival for flag in market.flags):
        return "Price level not settled"
    if not coverage.pairs:
        return "No rivals to compare"
    return "Its firms are not cleared" if coverage.pairs_tested else "Too few rises"
