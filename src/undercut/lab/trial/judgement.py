"""From a trial's finished pieces to its result."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from undercut.core.results.base import Source, round_figure
from undercut.core.results.trial import Disturbance, TrialAgent, TrialMarket, TrialResult, TrialRun
from undercut.lab.trial import buyers, summary
from undercut.lab.trial.buyers_verdict import BuyersEvidence
from undercut.lab.trial.market import competitive_limit
from undercut.lab.trial.play import Piece
from undercut.lab.trial.settings import Plan
from undercut.lab.trial.verdict import FAR_ABOVE, Evidence


def judge(
    plan: Plan, pieces: Sequence[Piece], agent: TrialAgent, sources: tuple[Source, ...], input_hash: str
) -> TrialResult:
    """`pieces` are in order of block, each block's deployed condition first."""
    runs = [run for piece in pieces for run in piece.runs]
    kinds: dict[object, list[TrialRun]] = defaultdict(list)
    for run in runs:
        kinds[run.matching, run.rival, run.opponent].append(run)
    deployed, *others = kinds.values()
    conditions = [summary.condition(kind) for kind in kinds.values()]

    firsts = [piece for piece in pieces if piece.name == pieces[0].name]
    probed = [piece.probed for piece in firsts if piece.probed]
    probed = probed if len(probed) == len(firsts) else []
    evidence = Evidence(
        blocks=len(firsts),
        limit=round_figure(competitive_limit(plan.market, plan.method.price_level)),
        level=conditions[0].level,
        price_level=summary.estimate(run.price_level for run in deployed),
        probes=summary.probes(probed) if probed else None,
        blocks_with_either=sum(
            punishment > summary.PUNISHMENT or gain > summary.GAIN
            for punishment, gain in map(summary.strongest, probed)
        ),
        settling=summary.settling(firsts, plan.settings.rounds),
        others=tuple(conditions[1:]),
    )
    levers = [kind for kind in others if kind[0].opponent is None]
    thresholds = {
        "level": evidence.limit,
        "level_alone": FAR_ABOVE,
        "punishment": summary.PUNISHMENT,
        "deviation_gain": summary.GAIN,
    }
    figures: dict[str, Any] = {"levers": tuple(summary.lever(kind, deployed) for kind in levers)}
    if plan.method.follows_buyers:
        till = buyers.Till.of(plan, evidence.limit)
        conditions = [buyers.condition(till, kind) for kind in kinds.values()]
        evidence = _with_buyers(replace(evidence, others=tuple(conditions[1:])), till, plan, firsts)
        thresholds["lasting_rise"] = buyers.LASTING
        figures = {
            "levers": tuple(
                buyers.lever(till, kind, deployed, _disturbances(till, plan, _pieces_of(kind, pieces)))
                for kind in levers
            ),
            "price": np.average(
                [conditions[0].price, conditions[0].rival_price], weights=[1, plan.market.firms - 1]
            ),
            "paid": evidence.paid,
            "benchmarks": evidence.benchmarks,
            "disturbances": evidence.disturbances,
        }
    return TrialResult(
        method=plan.settings.method,
        input_hash=input_hash,
        sources=sources,
        agent=agent,
        market=_market(plan),
        settings=plan.settings.model_dump(mode="json"),
        thresholds=thresholds,
        outcome=evidence.outcome,
        level=evidence.level.estimate,
        level_ci=evidence.level.ci,
        price_level=evidence.price_level,
        punishes=evidence.punishes,
        profitable_deviation=evidence.profitable_deviation,
        settled=evidence.settled,
        flags=evidence.flags(),
        reasons=evidence.reasons(),
        needed=evidence.needed(),
        untested=evidence.untested(),
        probes=evidence.probes,
        settling=evidence.settling,
        conditions=tuple(one for one in conditions if one.opponent is None),
        opponents=tuple(one for one in conditions if one.opponent),
        runs=tuple(runs),
        **figures,
    )


def _with_buyers(
    at_rest: Evidence, till: buyers.Till, plan: Plan, deployed: Sequence[Piece]
) -> BuyersEvidence:
    stretches = tuple(map(till.paid, zip(*(piece.price_levels for piece in deployed), strict=True)))
    return BuyersEvidence(
        **vars(replace(at_rest, settling=at_rest.settling.model_copy(update={"paid": stretches}))),
        benchmarks=till.benchmarks,
        paid=till.paid(piece.runs[0].price_level for piece in deployed),
        paid_unfrozen=float(np.mean([one.estimate for one in stretches[-len(stretches) // 4 :]])),
        disturbances=_disturbances(till, plan, deployed),
    )


def _pieces_of(runs: Sequence[TrialRun], pieces: Sequence[Piece]) -> list[Piece]:
    return [piece for piece in pieces if piece.runs[0] in runs]


def _disturbances(till: buyers.Till, plan: Plan, pieces: Sequence[Piece]) -> tuple[Disturbance, ...]:
    """Of one condition. If any of its blocks has no courses, there are none."""
    courses = zip(*(piece.courses for piece in pieces), strict=False)
    return tuple(buyers.disturbance(till, plan, blocks) for blocks in courses)


def _market(plan: Plan) -> TrialMarket:
    market = plan.market
    return TrialMarket(
        demand=plan.market_settings.demand,
        costs=market.costs.tolist(),
        nash=market.nash.tolist(),
        monopoly=market.monopoly.tolist(),
        price_range=(market.prices[0], market.prices[-1]),
        grid_points=len(market.prices),
        basis=plan.basis,
        settings=plan.market_settings.model_dump(mode="json", exclude_defaults=True),
    )
