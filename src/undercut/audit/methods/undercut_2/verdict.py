"""The outcome of one market or of the whole audit, and its reasons."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from undercut.audit.case import AuditedMarket
from undercut.audit.following.constants import CLEARED_SHARE, FAST_S, FINDING_LEVEL, MARKET_LEVEL
from undercut.audit.following.examine import Examined
from undercut.audit.following.pairs import Meeting
from undercut.audit.following.wording import ceiling
from undercut.audit.level.constants import ALPHA as LEVEL_ALPHA
from undercut.audit.level.summary import summarise
from undercut.audit.level.verdict import LevelVerdict
from undercut.audit.sellers import seller_flags, seller_untested
from undercut.audit.timeline import Timeline
from undercut.core.results.audit import Coverage, MarketResult, SellerResult
from undercut.core.results.base import Flag, Outcome, Severity, Untested
from undercut.core.results.firms import FirmPair
from undercut.core.results.markets import Marker
from undercut.core.text import count

_SEVERITIES: tuple[Severity, ...] = ("critical", "high", "medium", "information")


class Met(NamedTuple):
    """A meeting in this market, with its firms' result and its position there."""

    meeting: Meeting
    examined: Examined
    at: int


def decide(
    market: AuditedMarket,
    met: Sequence[Met],
    level: LevelVerdict,
    markers: tuple[Marker, ...],
    sellers: Mapping[str, SellerResult],
    timeline: Timeline,
) -> MarketResult:
    firms = list({id(one.examined): one.examined.firms for one in met}.values())
    flags = _ordered([*filter(None, map(_flag, met)), *level.flags, *seller_flags(market, sellers)])
    coverage = _coverage(firms, len(met), sum(one.examined.firms.status != "undecided" for one in met))
    outcome: Outcome = "findings"
    needed: tuple[str, ...]
    if findings := [flag.summary for flag in flags if flag.is_finding]:
        reasons, needed = quoted(findings, "finding"), ()
    else:
        outcome, reasons, needed = without_findings(firms, coverage, [level], timeline, in_market=True)
    return MarketResult(
        market=market.name,
        product=market.product,
        outcome=outcome,
        reasons=reasons,
        needed=needed,
        level_tested=level.tested,
        flags=flags,
        pairs=tuple(one.examined.outlets[one.at] for one in met if one.at in one.examined.outlets),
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
    firms, shows, stored = met.examined.firms, met.at in met.examined.shows, met.at in met.examined.outlets
    severity: Severity
    if firms.claim and shows:
        name, severity = str(firms.claim), "high"
    elif shows and stored:
        name, severity = "moves_together", "medium"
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


def _coverage(firms: Sequence[FirmPair], meetings: int, decided: int) -> Coverage:
    bounded = [pair for pair in firms if pair.is_cleared and pair.longest_delay_s]
    return Coverage(
        pairs=meetings,
        pairs_tested=decided,
        resolution_s=max((pair.resolution_s for pair in firms), default=None),
        longest_delay_s=min((pair.longest_delay_s or 0 for pair in bounded), default=None),
    )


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


MOST_QUOTED = 3
NO_RIVALS = "No two sellers with different owners sold the same product in the same market at the same time."


def quoted(summaries: Sequence[str], noun: str) -> tuple[str, ...]:
    distinct = list(dict.fromkeys(summaries))
    rest = len(distinct) - MOST_QUOTED
    return (*distinct[:MOST_QUOTED], *([f"And {count(rest, f'more {noun}')}."] if rest > 0 else []))


def without_findings(
    firms: Sequence[FirmPair],
    coverage: Coverage,
    levels: Sequence[LevelVerdict],
    timeline: Timeline,
    *,
    in_market: bool,
) -> tuple[Outcome, tuple[str, ...], tuple[str, ...]]:
    """The outcome, its reasons, and what would settle it."""
    barring = [pair for pair in firms if pair.bars_certificate]
    doubts = list(dict.fromkeys(level.doubt for level in levels if level.doubt))
    covered = coverage.pairs_tested >= CLEARED_SHARE * coverage.pairs > 0
    if barring:
        following = _barred(barring, in_market)
    else:
        following = tuple(_cleared(firms, coverage, timeline)) if covered else (_shortfall(coverage),)
    if not (barring or doubts) and (covered or all(level.bounds_gain for level in levels)):
        return (
            "certificate",
            (*following, summarise(levels)) if covered else (summarise(levels), *following),
            (),
        )
    needed = [pair.needed for pair in (barring or ([] if covered else firms)) if pair.needed]
    if coverage.pairs == 0:
        needed.append("Prices of rival sellers with different owners, for the same products and dates.")
    needed += [doubt.needed for doubt in doubts]
    said = quoted([doubt.text for doubt in doubts], "such market")
    reasons = (*said, *following) if doubts else (*following, summarise(levels))
    return "inconclusive", reasons, tuple(dict.fromkeys(needed))


def _barred(barring: Sequence[FirmPair], in_market: bool) -> tuple[str, ...]:
    # A catalogue has thousands of markets, so each points to the firms rather than repeating them.
    if in_market and any(pair.meetings > 1 for pair in barring):
        pairs = count(len(barring), "pair")
        return (f"The firms that meet here are not cleared of following ({pairs}, over all their items).",)
    return quoted([pair.summary for pair in barring], "such pair")


def _shortfall(coverage: Coverage) -> str:
    if coverage.pairs == 0:
        return f"There are no rivals to compare. {NO_RIVALS}"
    left = coverage.pairs - coverage.pairs_tested
    return f"{left:,} of {count(coverage.pairs, 'ordered pair')} of rivals had too few rises to decide."


def _cleared(firms: Sequence[FirmPair], coverage: Coverage, timeline: Timeline) -> Iterator[str]:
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
            f"{who} copied more than {ceiling(max(pair.bound for pair in bounded))} of a rival's price rises "
            f"within {reach}, in the whole history or in its last stretch."
        )
    if explained:
        yield f"In {count(explained, 'pair')} of firms, the data show an innocent reason for moving together."
    if coverage.pairs_tested < coverage.pairs:
        yield _shortfall(coverage)
