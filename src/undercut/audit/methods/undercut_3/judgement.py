"""The order of work: test firms and price levels, describe and screen sellers, then decide and rank."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from undercut.audit.case import Case, Judgement
from undercut.audit.exhibits.collect import collect_exhibits
from undercut.audit.exhibits.source_rows import with_source_rows
from undercut.audit.following import constants, wording
from undercut.audit.following.event_table import event_frame
from undercut.audit.following.examine import Examined, examine_firms, gravity, is_brief
from undercut.audit.following.pairs import Firms, find_meetings
from undercut.audit.level.assess import assess_level, level_hypotheses, level_parameters
from undercut.audit.level.constants import ALPHA as LEVEL_ALPHA
from undercut.audit.level.summary import for_whole_file
from undercut.audit.level.vendors import assess_vendors
from undercut.audit.level.verdict import LevelVerdict
from undercut.audit.markers import MARKER_PARAMETERS, describe_market
from undercut.audit.methods.undercut_3 import verdict
from undercut.audit.methods.undercut_3.market_pairs import MarketPairs, by_market
from undercut.audit.methods.undercut_3.scope import gaps_in_scope, measure_scope, shortfall, storage_notes
from undercut.audit.methods.undercut_3.verdict import decide
from undercut.audit.ranking import ranked_by_evidence
from undercut.audit.sellers import HYPOTHESES, assess_sellers, seller_notes, seller_parameters
from undercut.core.checkpoints import json_codec
from undercut.core.results.audit import MarketResult
from undercut.core.results.base import Outcome
from undercut.core.results.firms import FirmPair, PriceRule, Scope
from undercut.core.results.markets import Marker
from undercut.core.runner import Runner

MARKETS_PER_BATCH = 100
RULES_CHARTED = 20
STRONGEST_FOLLOWING = 10
"""In ranking markets, complete following counts as much as a level test's statistic of this size."""

LIMITS = (
    "This is a statistical screen. It does not show an agreement or an offence, and it has no legal force.",
    "Prices can rest high with no following at all. Only a test of the price level can see that.",
    "Answers slower than the longest delay stated for a pair are not ruled out, and the order of moves "
    "within one step of the records cannot be seen.",
    "Matching a rival's promotions is never a finding, but firms whose rises mostly come together get no "
    "certificate.",
    "A cost that only two firms share, and that one always passes on later, gives the very prices of "
    "following. Third firms are assumed to show a common shock at least half of the time, and supplied costs "
    "nine times in ten.",
    "The result covers only the sellers, products and period in the data, which are taken as supplied.",
)


def judge(case: Case, runner: Runner) -> Judgement:
    vendors = None if case.vendors is None else assess_vendors(case)
    levels = assess_level(case, runner)
    overall = for_whole_file(case, levels)
    levels = vendors.applied(case.markets, levels) if vendors else levels
    with runner.stage("Finding price changes"):
        meetings = find_meetings(case)
    examined = examine_firms(case, meetings, runner)
    met = list(by_market(case, meetings, examined))
    scope = measure_scope(case, meetings, examined)
    sellers, brief = assess_sellers(case), is_brief(case, meetings)
    by_name = {result.seller: result for result in sellers}
    markets = [
        decide(*parts, by_name, case.timeline)
        for parts in zip(case.markets, met, levels, _markers(case, met, brief, runner), strict=True)
    ]
    ranked = _ranked(markets, met, levels)
    firms = tuple(one.firms for one in sorted(examined.values(), key=_gravity))
    outcome, reasons = _verdict(case, firms, ranked, overall, scope)
    if vendors:
        outcome, reasons = vendors.over(outcome, reasons)
    tested = sum(level.tested for level in levels)
    return Judgement(
        markets=ranked,
        limits=LIMITS,
        parameters=_parameters(case) | (vendors.parameters if vendors else {}),
        hypotheses=wording.HYPOTHESES
        | level_hypotheses()
        | HYPOTHESES
        | (vendors.hypotheses if vendors else {}),
        sellers=sellers,
        notes=(*storage_notes(scope, brief), *seller_notes(case)),
        expected_false_findings=constants.FINDING_LEVEL * bool(firms) + LEVEL_ALPHA * tested,
        firms=firms,
        rules=_rules(firms, examined),
        events=partial(
            event_frame, meetings, firms, case.timeline, finish=partial(with_source_rows, case=case)
        ),
        exhibits=collect_exhibits(case, meetings, firms, ranked),
        scope=scope,
        vendors=vendors.test if vendors else None,
        verdict=(outcome, (*reasons, *(gaps_in_scope(case, scope) if firms else ()))),
    )


def _markers(case: Case, met: Sequence[MarketPairs], brief: bool, runner: Runner) -> list[tuple[Marker, ...]]:
    if case.outcome_only:
        return [()] * len(case.markets)
    groups = [
        [market] if not brief or own.stored else [] for market, own in zip(case.markets, met, strict=True)
    ]
    describe = partial(describe_market, timeline=case.timeline, seed=case.input_hash, labels=case.labels)
    codec = json_codec(list[tuple[Marker, ...]])
    found = runner.map_groups("Describing sellers", describe, groups, MARKETS_PER_BATCH, codec)
    return [markers[0] if markers else () for markers in found]


def _gravity(examined: Examined) -> tuple[Any, ...]:
    """Where nothing is significant, by the share that is sure. A few lucky rises must not top the list."""
    pair, rule = examined.firms, examined.rule
    thin = pair.status == "undecided" and pair.rises < constants.THIN_RISES
    sure = max(pair.share.ci[0], pair.in_step.ci[0] if pair.in_step and pair.in_step_extent else 0)
    # One outlet's exact rule is lost in a chain's share, and would rank below any shared timetable.
    if rule and pair.status == "follows":
        sure = max(sure, (rule.share - rule.chance) / (1 - rule.chance))
    uncounted = pair.bars_certificate and pair.q > constants.DOUBT_LEVEL and not rule
    return -gravity(pair), uncounted, not pair.follows, thin, -sure, -pair.share.estimate, -pair.rises


def _rules(firms: Sequence[FirmPair], examined: Mapping[Firms, Examined]) -> tuple[PriceRule, ...]:
    """For each firm, the rule that gives most changes beyond chance; in the order of the gravest pairs."""
    best: dict[str, PriceRule] = {}
    for rule in filter(None, (examined[pair.leader, pair.follower].rule for pair in firms)):
        rules = best.get(rule.follower, rule), rule
        best[rule.follower] = max(rules, key=lambda one: one.fitted - one.chance * one.changes)
    return tuple(
        rule if at < RULES_CHARTED else rule.model_copy(update={"points": ()})
        for at, rule in enumerate(best.values())
    )


def _ranked(
    markets: Sequence[MarketResult], met: Sequence[MarketPairs], levels: Sequence[LevelVerdict]
) -> tuple[MarketResult, ...]:
    effects = [STRONGEST_FOLLOWING * own.strength for own in met]
    strengths = [round(max(effect, level.strength), 4) for effect, level in zip(effects, levels, strict=True)]
    return ranked_by_evidence(markets, strengths)


def _verdict(
    case: Case,
    firms: Sequence[FirmPair],
    markets: Sequence[MarketResult],
    levels: Sequence[LevelVerdict],
    scope: Scope,
) -> tuple[Outcome, tuple[str, ...]]:
    findings = [pair.summary for pair in firms if pair.status == "finding"]
    for market in sorted(markets, key=lambda market: market.rank):
        name = case.title(market.market, market.product)
        for flag in market.flags:
            if flag.is_finding and not flag.rival:
                # A seller's own flag is the same in every market.
                names_itself = len(markets) == 1 or flag.p is None
                findings.append(flag.summary if names_itself else f"{name}: {flag.summary}")
    if findings:
        return "findings", verdict.quoted(findings, "finding")
    span = max(market.end for market in case.markets) - min(market.start for market in case.markets)
    following = verdict.of_audit(firms, shortfall(case, scope), case.timeline)
    return verdict.without_findings(following, levels, span, case.timeline)[:2]


def _parameters(case: Case) -> dict[str, Any]:
    return {
        "following": constants.stored(),
        "level": level_parameters(),
        "markers": MARKER_PARAMETERS,
        **seller_parameters(case.options),
    }
