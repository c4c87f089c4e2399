"""Running an audit in memory: a method judges a case, and the judgement becomes a result."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from undercut.audit import methods
from undercut.audit.build import NO_SIDE_TABLES, SideTables, build_case
from undercut.audit.case import Case
from undercut.audit.options import AuditOptions
from undercut.audit.ranking import WORST_FIRST
from undercut.core.results.audit import AuditResult, MarketResult
from undercut.core.results.base import Outcome
from undercut.core.runner import IN_THIS_THREAD, Runner
from undercut.core.text import count
from undercut.panel.model import Panel

MARKETS_QUOTED = 3

DEFAULT_OPTIONS = AuditOptions()


def run_audit(
    panel: Panel,
    options: AuditOptions = DEFAULT_OPTIONS,
    side: SideTables = NO_SIDE_TABLES,
    runner: Runner = IN_THIS_THREAD,
) -> AuditResult:
    return judge_case(build_case(panel, options, side), panel, side, runner)


def judge_case(
    case: Case, panel: Panel, side: SideTables, runner: Runner, files: Mapping[str, Any] | None = None
) -> AuditResult:
    """`files` records, for replay, which files were read and how."""
    judgement = methods.METHODS[case.options.method].judge(case, runner)
    outcome, reasons = judgement.verdict or _worst_markets(judgement.markets)
    tables = side.given()
    result = AuditResult(
        method=case.options.method,
        input_hash=case.input_hash,
        sources=(*panel.sources, *(table.source for table in tables.values() if table.source)),
        outcome=outcome,
        reasons=reasons,
        client=case.options.client,
        start=case.timeline.label(min(market.start for market in case.markets)),
        end=case.timeline.label(max(market.end for market in case.markets)),
        markets=judgement.markets,
        firms=judgement.firms,
        rules=judgement.rules,
        scope=judgement.scope,
        vendors=judgement.vendors,
        exhibits=judgement.exhibits,
        labels=dict(case.labels),
        sellers=judgement.sellers,
        risk=judgement.risk,
        expected_false_findings=judgement.expected_false_findings,
        hypotheses=judgement.hypotheses,
        notes=(*case.notes, *judgement.notes),
        limits=judgement.limits,
        options={"audit": case.options.model_dump(mode="json"), **(files or {})},
        parameters=judgement.parameters,
        reading=panel.reading,
        side_readings={name: table.reading for name, table in tables.items()},
    )
    return result.with_events(judgement.events) if judgement.events else result


def _worst_markets(markets: Sequence[MarketResult]) -> tuple[Outcome, tuple[str, ...]]:
    outcomes = Counter(market.outcome for market in markets)
    outcome = next(outcome for outcome in WORST_FIRST if outcomes[outcome])
    return outcome, _reasons(markets, outcome, outcomes)


def _reasons(
    markets: Sequence[MarketResult], outcome: Outcome, outcomes: Counter[Outcome]
) -> tuple[str, ...]:
    if len(markets) == 1:
        return markets[0].reasons
    tally = (
        f"{count(len(markets), 'market')} audited: {outcomes['findings']:,} with findings, "
        f"{outcomes['inconclusive']:,} inconclusive and {outcomes['certificate']:,} with a certificate."
    )
    deciding = sorted((market for market in markets if market.outcome == outcome), key=lambda one: one.rank)
    several_products = len({market.product for market in markets}) > 1

    def quote(market: MarketResult, reason: str) -> str:
        name = f"{market.market} ({market.product})" if several_products else market.market
        return reason if reason.startswith(f"{name} ") else f"{name}: {reason}"

    each = None if len(deciding) < MARKETS_QUOTED else 1
    return (
        tally,
        *(quote(one, reason) for one in deciding[:MARKETS_QUOTED] for reason in one.reasons[:each]),
    )
