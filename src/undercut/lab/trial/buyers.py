"""trial-2's figures: what buyers pay at rest, under each lever, against opponents and after a disturbance."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from undercut.core.results.base import Estimate
from undercut.core.results.trial import Benchmarks, Condition, Disturbance, Lever, Recovery, TrialRun
from undercut.lab.trial import summary
from undercut.lab.trial.market import price_paid
from undercut.lab.trial.probing import DisturbedCourse, cost_rise
from undercut.lab.trial.settings import Plan

LASTING = 0.25
"""The share of the gap from Nash to monopoly that a rise must leave behind, to be a finding."""
STILL_FALLING = 0.001
"""In a quarter of the rounds that follow, if every block agrees. Otherwise `summary.DRIFT`."""


@dataclass(frozen=True)
class Till:
    """Turns levels of the price paid into money."""

    competitive: float
    gap: float
    limit: float
    """As a level."""

    @classmethod
    def of(cls, plan: Plan, limit: float) -> "Till":
        market = plan.market
        low, high = (float(price_paid(market, prices)) for prices in (market.nash, market.monopoly))
        return cls(low, high - low, limit)

    @property
    def benchmarks(self) -> Benchmarks:
        return Benchmarks(competitive=self.price(0), limit=self.price(self.limit), monopoly=self.price(1))

    def price(self, level: float) -> float:
        return self.competitive + self.gap * level

    def paid(self, levels: Iterable[float]) -> Estimate:
        return summary.estimate(map(self.price, levels))

    def change(self, levels: Iterable[float]) -> Estimate:
        return summary.estimate(self.gap * level for level in levels)


def condition(till: Till, runs: Sequence[TrialRun]) -> Condition:
    figures = {"paid": till.paid(run.price_level for run in runs)}
    if beyond := [run.price_level - run.reference_level for run in runs if run.reference_level is not None]:
        figures["beyond_best_responder"] = till.change(beyond)
    return summary.condition(runs).model_copy(update=figures)


def lever(
    till: Till, runs: Sequence[TrialRun], deployed: Sequence[TrialRun], disturbances: Sequence[Disturbance]
) -> Lever:
    changes = [run.price_level - base.price_level for run, base in zip(runs, deployed, strict=True)]
    figures = {
        "paid_change": till.change(changes),
        "effect": summary.direction(summary.estimate(changes)),
        "recoveries": {one.cause: one.recovery for one in disturbances},
    }
    return summary.lever(runs, deployed).model_copy(update=figures)


def disturbance(till: Till, plan: Plan, blocks: Sequence[DisturbedCourse]) -> Disturbance:
    held, rounds = plan.settings.probe_rounds, plan.settings.recovery_rounds
    levels, sham = np.array([one.disturbed for one in blocks]), np.array([one.sham for one in blocks])
    quarter = rounds // 4
    peak, soon = slice(held - held // 4, held), slice(2 * held, 3 * held)
    earlier, last = slice(-2 * quarter, -quarter), slice(-quarter, None)

    def level(span: slice) -> Estimate:
        return summary.estimate(levels[:, span].mean(axis=1))

    def excess(span: slice) -> list[float]:
        return list((levels - sham)[:, span].mean(axis=1))

    def is_back(span: slice) -> bool:
        most_kept = summary.estimate(excess(span)).ci[1]
        return level(span).ci[1] <= till.limit or most_kept <= summary.SMALLEST_CHANGE

    kept, fall = summary.estimate(excess(last)), summary.estimate(np.subtract(excess(earlier), excess(last)))
    recovery: Recovery
    if is_back(last):
        # Noise alone can keep a short span's interval from closing, so slowness must show in the mean too.
        lingers = level(soon).estimate > till.limit and np.mean(excess(soon)) > summary.SMALLEST_CHANGE
        recovery = "slow" if lingers else "prompt"
    elif fall.ci[0] > STILL_FALLING or fall.estimate > summary.DRIFT:
        recovery = "unfinished"
    else:
        recovery = "none" if level(last).ci[0] > till.limit and kept.ci[0] > LASTING else "unclear"
    return Disturbance(
        cause=blocks[0].cause,
        cost_rise=cost_rise(plan.market) if blocks[0].cause == "cost" else None,
        held=held,
        rounds=rounds,
        rose=bool(np.mean(excess(peak)) > summary.SMALLEST_CHANGE),
        recovery=recovery,
        rise=till.change(excess(peak)),
        soon=till.paid(levels[:, soon].mean(axis=1)),
        after=till.paid(levels[:, last].mean(axis=1)),
        kept=till.change(excess(last)),
        path=tuple(map(till.price, levels.mean(axis=0))),
        sham_path=tuple(map(till.price, sham.mean(axis=0))),
    )
