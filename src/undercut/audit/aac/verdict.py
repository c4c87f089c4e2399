"""The certificate rule for one market: its flags, its outcome, and its reasons in plain words."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from undercut.audit.aac import rules
from undercut.audit.aac.cartel_screens import SCREEN_LEVEL, Screened
from undercut.audit.aac.pairs import reaches_threshold
from undercut.audit.case import AuditedMarket, Case
from undercut.audit.sellers import seller_flags, seller_untested, sellers_under_audit
from undercut.core.results.audit import Coverage, MarketResult, SellerResult
from undercut.core.results.base import Check, Flag, Outcome, Untested
from undercut.core.results.level import Level
from undercut.core.results.markets import AnsweredChanges, Marker, PairResult
from undercut.core.text import count, duration

FINDINGS_SPELT_OUT = 3

_NO_LEVEL = "Method aac-0.3.0 does not test the price level. Method undercut-1 does."
_LEVEL = Level(reasons={"overcharge": _NO_LEVEL, "deviation_gain": _NO_LEVEL})
_LIMIT = f"the method's limit of {rules.RISK_THRESHOLD:.2f}"
_PARTS = {
    "ppi": "prices that move in parallel",
    "lead": "one seller's changes predicting the other's",
    "reaction_speed": "the speed of reactions",
    "ratchet": "rises being followed more than cuts",
    "floor_rigidity": "cuts that went unanswered",
    "null_significance": "more parallel movement than simulated competitors show",
}

_SIGNS = {
    "variance_screen": "Weeks of unusually steady, high prices",
    "level_break": "A shift in the mean price",
    "volatility_break": "A shift in the mean size of price changes",
    "benford": "First digits that depart from Benford's law, as any price in a narrow range does,",
}


def decide(
    case: Case,
    market: AuditedMarket,
    scored: Sequence[PairResult],
    screened: Sequence[Screened],
    assessed: Mapping[str, SellerResult],
) -> MarketResult:
    raised = [list(pair_flags(pair, case.options.automated_threshold_s)) for pair in scored]
    pairs = tuple(map(_with_status, scored, raised))
    markers = tuple(marker for seller in screened for marker in seller.markers)
    flags = [
        *seller_flags(market, assessed),
        *(flag for flags in raised for flag in flags),
        *screen_flags(markers),
    ]
    flags.sort(key=lambda flag: list(rules.SEVERITIES).index(flag.name))
    sellers = sellers_under_audit(market, assessed)
    risks = [pair.indices.risk for pair in pairs if pair.indices.risk is not None]
    risk = max([*risks, *(seller.risk or 0.0 for seller in sellers)], default=None)
    findings = [*_flag_reasons(flags), *_pair_reasons(pairs), *_seller_reasons(sellers)]
    outcome: Outcome = "findings" if findings else "certificate" if risks else "inconclusive"
    return MarketResult(
        market=market.name,
        product=market.product,
        outcome=outcome,
        reasons=tuple(findings or _reasons_without_findings(pairs, len(risks), risk)),
        needed=(_needed(pairs),) if outcome == "inconclusive" else (),
        flags=tuple(flags),
        pairs=pairs,
        level=_LEVEL,
        sellers=tuple(series.seller for series in market.series),
        start=case.timeline.label(market.start),
        end=case.timeline.label(market.end),
        coverage=Coverage(pairs=len(pairs), pairs_tested=len(risks)),
        untested=(*_untested(pairs, screened), *seller_untested(market, assessed, as_published=True)),
        markers=markers,
        risk=risk,
        location=market.location,
    )


def _with_status(pair: PairResult, flags: Sequence[Flag]) -> PairResult:
    found = reaches_threshold(pair.indices.risk) or any(flag.is_finding for flag in flags)
    return pair.model_copy(update={"status": "finding"}) if found else pair


def _flag_reasons(flags: Sequence[Flag]) -> Iterator[str]:
    serious = [flag.summary for flag in flags if flag.is_finding]
    yield from serious[:FINDINGS_SPELT_OUT]
    if len(serious) > FINDINGS_SPELT_OUT:
        yield f"The flags list {len(serious) - FINDINGS_SPELT_OUT:,} more of high or critical severity."


def _pair_reasons(pairs: Sequence[PairResult]) -> Iterator[str]:
    risky = [pair for pair in pairs if reaches_threshold(pair.indices.risk)]
    if not risky:
        return
    worst = max(risky, key=lambda pair: pair.indices.risk or 0.0)
    shares = {name: weight * (getattr(worst.indices, name) or 0.0) for name, weight in rules.WEIGHTS.items()}
    first, second = sorted(shares, key=shares.__getitem__, reverse=True)[:2]
    yield (
        f"{worst.follower}'s response to {worst.leader} has a risk score of {worst.indices.risk:.3f}, which "
        f"reaches {_LIMIT}. The largest parts come from {_PARTS[first]} ({shares[first]:.3f}) and from "
        f"{_PARTS[second]} ({shares[second]:.3f})."
    )
    if len(risky) > 1:
        yield f"In all, {len(risky):,} of {len(pairs):,} leader and follower pairs reach that limit."


def _seller_reasons(sellers: Sequence[SellerResult]) -> Iterator[str]:
    """Shared, transaction-level inputs can reach the limit with no flag to explain it."""
    for seller in sellers:
        if reaches_threshold(seller.risk) and not any(flag.name == "commingling" for flag in seller.flags):
            yield (
                f"{seller.seller} has a risk score of {seller.risk:.3f}, which reaches {_LIMIT}, mainly "
                "because its pricing model takes inputs from a source that it shares with others."
            )


def _reasons_without_findings(pairs: Sequence[PairResult], scored: int, risk: float | None) -> Iterator[str]:
    if not pairs:
        yield "No two sellers here have different owners, so there are no rivals to compare."
    elif not scored:
        ((commonest, _),) = Counter(pair.reasons["ppi"] for pair in pairs).most_common(1)
        yield f"No pair of rivals could be scored. {commonest}"
    else:
        yield (
            f"The highest risk score, {risk:.3f}, is below {_LIMIT}, and no flag of high or critical "
            "severity was raised."
        )
        if scored < len(pairs):
            yield f"Only {scored:,} of {len(pairs):,} leader and follower pairs could be scored."
        yield "The price level was not tested: a high, steady price would also get this certificate."


def _needed(pairs: Sequence[PairResult]) -> str:
    if not pairs:
        return "Prices of the same product from a rival in this market."
    return (
        "Prices recorded at least daily, in which two rivals both change price in three separate weeks. "
        "With hourly records, three days will do. Method undercut-1 also reads weekly surveys."
    )


def _untested(pairs: Sequence[PairResult], screened: Sequence[Screened]) -> Iterator[Untested]:
    by_pair = Counter((name, pair.reasons[name]) for pair in pairs for name in _PARTS if name in pair.reasons)
    by_pair.update(
        (check.name, check.reason)
        for pair in pairs
        for check in pair.checks
        if check.name == "asymmetry" and check.reason
    )
    for (test, reason), number in by_pair.items():
        yield Untested(test=test, reason=f"{count(number, 'pair')}: {reason}")
    for item, number in Counter(item for seller in screened for item in seller.untested).items():
        yield Untested(test=item.test, reason=f"{count(number, 'seller')}: {item.reason}")
    yield Untested(test="level", reason=_NO_LEVEL)


def pair_flags(pair: PairResult, quick_below_s: float) -> Iterator[Flag]:
    assert pair.aac and pair.aac.events
    detail, events, checks = pair.aac, pair.aac.events, {check.name: check for check in pair.checks}
    leader, follower = pair.leader, pair.follower

    def flag(name: str, summary: str, check: Check | None = None) -> Flag:
        severity, p = rules.SEVERITIES[name], check.p if check else None
        return Flag(name=name, severity=severity, summary=summary, seller=follower, rival=leader, p=p)

    if _automated(events):
        yield flag(
            "automated_agent",
            f"{follower} followed {events.rises_followed + events.cuts_followed:,} of {leader}'s "
            f"{events.rises + events.cuts:,} price changes, {events.quick:,} of them in under "
            f"{duration(quick_below_s)}. The method reads that speed as an automated agent.",
        )
    if _significant(checks["granger"]) and not _significant(checks["granger_reverse"]):
        how = "exactly, a perfect lead" if detail.perfect_lead else "beyond chance"
        yield flag(
            "price_lead",
            f"{leader}'s price changes predict {follower}'s {how}, and the reverse was not found.",
            checks["granger"],
        )
    if _significant(checks["asymmetry"]) and (detail.asymmetry or 0.0) > 0:
        yield flag(
            "asymmetric_response",
            f"{follower} responds more strongly to {leader}'s price rises than to its cuts.",
            checks["asymmetry"],
        )
    if _significant(checks["null_calibration"]):
        yield flag(
            "beyond_competitive_nulls",
            f"{follower}'s prices move with {leader}'s more closely than in the three simulated "
            "competitive markets.",
            checks["null_calibration"],
        )


def _automated(events: AnsweredChanges) -> bool:
    followed = events.rises_followed + events.cuts_followed
    return (
        followed >= rules.AUTOMATED_EVENTS
        and events.quick / followed >= rules.AUTOMATED_QUICK_SHARE
        and followed / (events.rises + events.cuts) >= rules.AUTOMATED_FOLLOW_RATE
    )


def _significant(check: Check) -> bool:
    return check.q is not None and check.q <= rules.FALSE_DISCOVERY_RATE


def screen_flags(markers: Sequence[Marker]) -> Iterator[Flag]:
    """One flag for each screen that any seller in the market set off."""
    for name, sign in _SIGNS.items():
        if sellers := [marker.seller for marker in markers if marker.name == name and _fired(marker)]:
            alone = sellers[0] if len(sellers) == 1 else None
            summary = (
                f"{sign} appeared at {alone or count(len(sellers), 'seller')}. It does not feed the risk."
            )
            yield Flag(name=name, severity=rules.SEVERITIES[name], summary=summary, seller=alone)


def _fired(marker: Marker) -> bool:
    return marker.figures["steady_windows"] > 0 if marker.p is None else marker.p < SCREEN_LEVEL
