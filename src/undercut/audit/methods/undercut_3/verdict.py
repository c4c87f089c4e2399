"""The outcome of one market or of the whole audit, and its reasons."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from undercut.audit.case import AuditedMarket
from undercut.audit.following.constants import FAST_S, FINDING_LEVEL, MARKET_LEVEL, SHORTEST_HISTORY_S
from undercut.audit.following.wording import ceiling
from undercut.audit.level.constants import ALPHA as LEVEL_ALPHA
from undercut.audit.level.summary import summarise
from undercut.audit.level.verdict import LevelVerdict
from undercut.audit.methods.undercut_3.market_pairs import MarketPairs, Met
from undercut.audit.sellers import seller_flags, seller_untested
from undercut.audit.timeline import Timeline
from undercut.core.results.audit import Coverage, MarketResult, SellerResult
from undercut.core.results.base import Flag, Outcome, Severity, Untested
from undercut.core.results.firms import FirmPair
from undercut.core.results.markets import Marker
from undercut.core.text import count

MOST_QUOTED = 3
NO_RIVALS = "No two sellers with different owners sold the same product in the same market at the same time."

_TOO_FEW = "Some of the sellers changed their prices too seldom to be judged."
_SEVERITIES: tuple[Severity, ...] = ("critical", "high", "medium", "information")


def decide(
    market: AuditedMarket,
    met: MarketPairs,
    level: LevelVerdict,
    markers: tuple[Marker, ...],
    sellers: Mapping[str, SellerResult],
    timeline: Timeline,
) -> MarketResult:
    flags = _ordered([*filter(None, map(_flag, met.listed)), *level.flags, *seller_flags(market, sellers)])
    coverage = Coverage(
        pairs=met.meetings,
        pairs_tested=met.decided,
        resolution_s=met.firms.resolution_s,
        longest_delay_s=met.firms.longest_delay_s,
    )
    outcome: Outcome = "findings"
    needed: tuple[str, ...]
    if findings := [flag.summary for flag in flags if flag.is_finding]:
        reasons, needed = quoted(findings, "finding"), ()
    else:
        following = _of_market(met, timeline)
        outcome, reasons, needed = without_findings(following, [level], market.end - market.start, timeline)
    return MarketResult(
        market=market.name,
        product=market.product,
        outcome=outcome,
        reasons=reasons,
        needed=needed,
        level_tested=level.tested,
        flags=flags,
        pairs=met.stored,
        level=level.level,
        sellers=tuple(series.seller for series in market.series),
        start=timeline.label(market.start),
        end=timeline.label(market.end),
        coverage=coverage,
        untested=(*_untested(coverage, timeline), *level.untested, *seller_untested(market, sellers)),
        markers=markers,
        p=_market_p(flags, coverage, level),
        location=market.location,
    )


def _flag(met: Met) -> Flag | None:
    firms, shows = met.examined.firms, met.at in met.examined.shows
    severity: Severity
    if firms.claim and shows:
        name, severity = str(firms.claim), "high"
    elif shows:
        name, severity = firms.status, "medium"
    elif firms.status == "responsive" and firms.meetings == 1:
        name, severity = "responsive", "information"
    else:
        return None
    return Flag(
        name=name,
        severity=severity,
        summary=firms.summary,
        seller=met.meeting.follower.seller,
        rival=met.meeting.leader.seller,
        p=firms.q if firms.claim else None,
    )


def _ordered(flags: Sequence[Flag]) -> tuple[Flag, ...]:
    return tuple(sorted(flags, key=lambda flag: (_SEVERITIES.index(flag.severity), flag.p or 0)))


def _untested(coverage: Coverage, timeline: Timeline) -> Iterator[Untested]:
    if coverage.pairs == 0:
        yield Untested(test="following", reason=NO_RIVALS)
    elif missing := coverage.pairs - coverage.pairs_tested:
        reason = f"{missing:,} of {count(coverage.pairs, 'ordered pair')} could not be decided."
        yield Untested(test="following", reason=reason)
    if coverage.resolution_s and coverage.resolution_s > FAST_S:
        reason = f"Some prices are recorded only every {timeline.duration(coverage.resolution_s)}."
        yield Untested(test="speed", reason=reason)


def _market_p(flags: Sequence[Flag], coverage: Coverage, level: LevelVerdict) -> float | None:
    """Scaled so that a statistical finding is a p of at most 5%."""
    parts = [flag.p / FINDING_LEVEL for flag in flags if flag.rival and flag.p]
    if coverage.pairs_tested:
        parts.append(1 / FINDING_LEVEL)
    if level.p is not None:
        parts.append(level.p / LEVEL_ALPHA)
    return min(MARKET_LEVEL * min(parts), 1.0) if parts else None


def quoted(summaries: Sequence[str], noun: str) -> tuple[str, ...]:
    distinct = list(dict.fromkeys(summaries))
    rest = len(distinct) - MOST_QUOTED
    return (*distinct[:MOST_QUOTED], *([f"And {count(rest, f'more {noun}')}."] if rest > 0 else []))


class FollowingVerdict(NamedTuple):
    """What the pairs of firms mean for a certificate."""

    earned: bool
    barred: bool
    """Following shows, so that not even a test of the price level can earn one."""
    reasons: tuple[str, ...]
    needed: tuple[str, ...] = ()


_ALONE = FollowingVerdict(
    False,
    False,
    (f"There are no rivals to compare. {NO_RIVALS}",),
    ("Prices of rival sellers with different owners, for the same products and dates.",),
)


def without_findings(
    following: FollowingVerdict, levels: Sequence[LevelVerdict], span: float, timeline: Timeline
) -> tuple[Outcome, tuple[str, ...], tuple[str, ...]]:
    """The outcome, its reasons, and what would settle it."""
    doubts = list(dict.fromkeys(level.doubt for level in levels if level.doubt))
    reasons, needed = following.reasons, [*following.needed, *(doubt.needed for doubt in doubts)]
    if span < SHORTEST_HISTORY_S and not following.barred:
        seen, least = timeline.duration(span), timeline.duration(SHORTEST_HISTORY_S)
        reasons = (f"The prices cover {seen}, and a certificate needs {least}.",)
        needed = [f"Prices over at least {least}.", *needed[len(following.needed) :]]
    elif not (following.barred or doubts):
        if following.earned:
            return "certificate", (*reasons, summarise(levels)), ()
        if all(level.bounds_gain for level in levels):
            return "certificate", (summarise(levels), *reasons), ()
    said = quoted([doubt.text for doubt in doubts], "such market")
    reasons = (
        (*said, *reasons) if doubts and not following.barred else (*reasons, *(said or [summarise(levels)]))
    )
    return "inconclusive", reasons, tuple(dict.fromkeys(needed))


def of_audit(firms: Sequence[FirmPair], shortfall: str | None, timeline: Timeline) -> FollowingVerdict:
    """Every pair must be cleared, but for those too thin to judge. So more firms never earn a certificate."""
    if not firms:
        return _ALONE
    if barring := [pair for pair in firms if pair.bars_certificate]:
        return FollowingVerdict(
            False, True, quoted([pair.summary for pair in barring], "such pair"), _needed(barring)
        )
    left = [pair for pair in firms if not pair.is_cleared]
    unsettled = [pair for pair in left if not pair.thin]
    why = quoted([pair.summary for pair in unsettled or left], "such pair")
    if unsettled or shortfall:
        return FollowingVerdict(
            False,
            False,
            (*(why if unsettled else (str(shortfall), *why)), *_cleared(firms, timeline)),
            _needed(left),
        )
    return FollowingVerdict(True, False, (*_cleared(firms, timeline), *why))


def _of_market(met: MarketPairs, timeline: Timeline) -> FollowingVerdict:
    """A market's certificate also needs each two of its sellers to be cleared on their own prices."""
    firms = met.firms.pairs
    if all(pair.meetings == 1 for pair in firms):
        cleared = {frozenset((pair.leader, pair.follower)) for pair in firms if pair.is_cleared}
        unmatched = any(frozenset((pair.leader, pair.follower)) not in cleared for pair in firms)
        return of_audit(firms, _TOO_FEW if unmatched else None, timeline)
    # A catalogue has thousands of markets, so each points to the firms rather than repeating them.
    if barring := met.firms.barring:
        pairs = f"{len(barring):,} of the {count(len(firms), 'pair')} of firms compared here"
        reason = f"Following is shown or unsettled in {pairs}, judged over all the places where they meet."
        return FollowingVerdict(False, True, (reason,), _needed(barring))
    if left := met.meetings - met.cleared:
        pairs = count(met.meetings, "ordered pair")
        reason = f"This market's own prices do not clear {left:,} of its {pairs} of sellers."
        return FollowingVerdict(False, False, (reason,), ("A longer history of this market's prices.",))
    reach = timeline.duration(min(pair.longest_delay_s or 0 for pair in firms))
    costs = ", or the supplied costs account for it" * any(pair.cause for pair in firms)
    return FollowingVerdict(
        True, False, (f"No seller judged here followed half of a rival's price rises within {reach}{costs}.",)
    )


def _needed(pairs: Sequence[FirmPair]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(pair.needed for pair in pairs if pair.needed))


def _cleared(firms: Sequence[FirmPair], timeline: Timeline) -> Iterator[str]:
    bounded = [pair for pair in firms if pair.is_cleared and not pair.cause]
    explained = sum(pair.is_cleared for pair in firms) - len(bounded)
    if bounded:
        reach = timeline.duration(min(pair.longest_delay_s or 0 for pair in bounded))
        who = (
            "No firm"
            if len(bounded) == len(firms)
            else f"In {count(len(bounded), 'pair')} of firms, no follower"
        )
        yield (
            f"{who} followed more than {ceiling(max(pair.bound for pair in bounded))} of a rival's price "
            f"rises within {reach}, in the whole history or in its last stretch."
        )
    if explained:
        yield f"In {count(explained, 'pair')} of firms, the supplied costs account for moving together."
