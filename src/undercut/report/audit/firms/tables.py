"""Pairs of firms, and markets, as ranked tables."""

from collections import defaultdict
from collections.abc import Container, Sequence

from undercut.audit.following.wording import ceiling
from undercut.core.results.audit import AuditResult, MarketResult
from undercut.core.results.firms import FirmPair
from undercut.core.text import count
from undercut.report.audit.firms import words
from undercut.report.audit.words import OUTCOMES, anchor, cut_note, label, market_name, wait
from undercut.report.document import Badge, Cell, Link, Table
from undercut.report.formats import MISSING, listing, probability
from undercut.report.layout import SHORT_CELL

ALWAYS_LISTED = 5
FEWEST_FOLDED = 4
NAMED_IN_A_GROUP = 3
NO_RIVALS = "No rivals to compare"


def leading_pairs(result: AuditResult, limit: int, anchors: Container[str] = (), fold: bool = True) -> Table:
    """Pairs too thin for any figure are only counted. With `fold`, so is a long run that shows nothing."""
    telling = {at: pair for at, pair in enumerate(result.firms) if not words.is_vague(pair)}
    alike = {at: pair for at, pair in list(telling.items())[ALWAYS_LISTED:] if words.is_quiet(pair)}
    folded = alike if fold and len(alike) >= FEWEST_FOLDED else {}
    repeated = words.mirrors(result.firms) if fold else set()
    listed = [at for at in telling if at not in folded and at not in repeated]
    joined = any(len(name) > SHORT_CELL for at in listed[:limit] for name in words.names(result, telling[at]))
    rows = [_pair_row(result, telling[at], words.anchor(at), anchors, joined) for at in listed[:limit]]
    used = [name for name in (rows[0] if rows else ()) if any(row[name] != MISSING for row in rows)]
    left_out = [f"{count(len(listed) - len(rows), 'weaker pair')}"] if len(listed) > len(rows) else []
    if repeated:
        left_out.append(f"the reverse of {count(len(repeated), 'pair')} whose order is unknown")
    if bounds := [pair.bound for pair in folded.values() if words.is_bounded(pair)]:
        left_out.append(
            f"{count(len(bounds), 'clear pair')} with at most {ceiling(max(bounds))} of rises copied"
        )
    if others := len(folded) - len(bounds):
        left_out.append(f"{count(others, 'other pair')} with no sign of following")
    if vague := len(result.firms) - len(telling):
        left_out.append(f"{count(vague, 'pair')} with too few rises for a figure")
    note = "Rises are those of the whole history. Shares are beyond chance, with 95% intervals."
    if "At most" in used:
        note += " “At most” holds up to the delay beside it."
    if left_out:
        note += f" Only in firms.csv: {'; '.join(left_out)}."
    return Table(used, [[row[name] for name in used] for row in rows], note=note, text_columns=3 - joined)


def _pair_row(
    result: AuditResult, pair: FirmPair, link: str, anchors: Container[str], joined: bool
) -> dict[str, Cell]:
    """Long names are `joined` in one column, since two would each be too narrow to read."""
    leader, follower = words.names(result, pair)
    heading, name = ("Leader → follower", f"{leader} → {follower}") if joined else ("Follower", follower)
    most = f"{ceiling(pair.bound)} ({wait(result, pair.longest_delay_s)})"
    dates = words.when(pair) if pair.since or pair.until else ""
    return {
        **({} if joined else {"Leader": leader}),
        heading: Link(name, link) if link in anchors else name,
        "Result": words.badge(pair),
        "Rises": f"{pair.rises:,}",
        "Share followed": words.share(pair.share),
        "At most": most if words.is_bounded(pair) else MISSING,
        "Usual delay": words.usual_delay(result, pair),
        "Extent": words.capital(", ".join(filter(None, [words.share_in_part(pair), dates]))) or MISSING,
    }


def tests_table(result: AuditResult, pairs: Sequence[FirmPair]) -> Table:
    rows = [(*words.names(result, pair), probability(pair.p), probability(pair.q)) for pair in pairs]
    note = (
        "p allows for every delay, period and group of items tried for the pair, and the corrected p "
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
    if market.level.course and market.level.course.high:
        return f"The {market.level.course.measure} stood high"
    if any(flag.name == "shared_vendor" for flag in market.flags):
        return "Rivals share a pricing vendor"
    if market.level_tested:
        return "Following or the price level is not settled"
    if not coverage.pairs:
        return NO_RIVALS
    return "Its firms are not all cleared"
