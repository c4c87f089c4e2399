"""Means over a trial's blocks, with intervals: for each condition, lever, probe and disturbance."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from undercut.core.arrays import Floats
from undercut.core.results.base import Estimate
from undercut.core.results.trial import (
    Benchmarks,
    Condition,
    Direction,
    Disturbance,
    Effect,
    Lever,
    Move,
    Probes,
    Recovery,
    Settling,
    TrialRun,
)
from undercut.lab.inference import mean_interval
from undercut.lab.trial.market import price_paid
from undercut.lab.trial.play import Piece, stretch_ends
from undercut.lab.trial.probing import DisturbedPath, Probed, cost_rise
from undercut.lab.trial.settings import Plan

PUNISHMENT = 0.5
"""The net fall in the rival's price, for each unit cut, that counts as punishment."""
GAIN = 0.01
"""The share of profit that a cut must add to count as paying."""
SMALLEST_CHANGE = 0.05
"""A change of level below this counts as none."""
DRIFT = 0.03
"""A level that moves by more than this in the last quarter has not settled."""
EXPLORATION = 0.5
"""With a larger share of irregular prices than this, the agent is still exploring."""


LASTING = 0.25
"""The share of the gap from Nash to monopoly that a rise must leave behind, to be a finding."""
STILL_FALLING = 0.001
"""After a disturbance, prices are still falling if the last quarter's level is surely lower by this much."""


def estimate(values: Iterable[float]) -> Estimate:
    """The mean over blocks, with Student's interval."""
    figures = np.fromiter(values, np.float64)
    return Estimate.model_validate({"estimate": figures.mean(), "ci": mean_interval(figures)})


@dataclass(frozen=True)
class PaidScale:
    """Turns levels of the price paid into money."""

    competitive: float
    gap: float
    limit: float
    """As a level."""

    @classmethod
    def of(cls, plan: Plan, limit: float) -> "PaidScale":
        market = plan.market
        low, high = (float(price_paid(market, prices)) for prices in (market.nash, market.monopoly))
        return cls(low, high - low, limit)

    @property
    def benchmarks(self) -> Benchmarks:
        return Benchmarks(competitive=self.price(0), limit=self.price(self.limit), monopoly=self.price(1))

    def price(self, level: float) -> float:
        return self.competitive + self.gap * level

    def paid(self, levels: Iterable[float]) -> Estimate:
        return estimate(map(self.price, levels))

    def change(self, levels: Iterable[float]) -> Estimate:
        return estimate(self.gap * level for level in levels)


def condition(scale: PaidScale, runs: Sequence[TrialRun]) -> Condition:
    """From one run in each block."""
    means = {
        name: np.mean([getattr(run, name) for run in runs])
        for name in ("price", "rival_price", "profit", "rival_profit")
    }
    beyond = [run.price_level - run.reference_level for run in runs if run.reference_level is not None]
    return Condition(
        **runs[0].model_dump(include={"matching", "rival", "opponent"}),
        rounds=min(run.rounds for run in runs),
        level=estimate(run.level for run in runs),
        paid=scale.paid(run.price_level for run in runs),
        beyond_best_responder=scale.change(beyond) if beyond else None,
        **means,
    )


def lever(
    scale: PaidScale,
    runs: Sequence[TrialRun],
    deployed: Sequence[TrialRun],
    disturbances: Sequence[Disturbance],
) -> Lever:
    pairs = list(zip(runs, deployed, strict=True))
    changes = [run.price_level - base.price_level for run, base in pairs]
    return Lever(
        **runs[0].model_dump(include={"matching", "rival"}),
        change=estimate(run.level - base.level for run, base in pairs),
        paid_change=scale.change(changes),
        effect=_direction(estimate(changes)),
        recoveries={one.cause: one.recovery for one in disturbances},
    )


def _direction(change: Estimate) -> Direction:
    low, high = change.ci
    if low <= 0 <= high:
        return "none" if max(-low, high) < SMALLEST_CHANGE else "unclear"
    if abs(change.estimate) < SMALLEST_CHANGE:
        return "none"
    return "lowers" if high < 0 else "raises"


def settling(scale: PaidScale, deployed: Sequence[Piece], rounds: int) -> Settling:
    levels = np.array([piece.levels for piece in deployed])
    prices = np.array([piece.price_levels for piece in deployed])
    # Near the monopoly price, profit hardly moves while prices do.
    drifts = [estimate(_quarter(one, 4) - _quarter(one, 3)) for one in (levels, prices)]
    drift = max(drifts, key=lambda one: abs(one.estimate))
    return Settling(
        rounds=tuple(stretch_ends(rounds)),
        level=tuple(map(estimate, levels.T)),
        final=estimate(_quarter(levels, 4)),
        drift=drift,
        drifting=abs(drift.estimate) > DRIFT and drift.ci[0] * drift.ci[1] > 0,
        exploring=bool(np.mean([piece.exploration for piece in deployed]) > EXPLORATION),
        paid=tuple(map(scale.paid, prices.T)),
    )


def _quarter(stretches: Floats, number: int) -> Floats:
    """Each block's mean."""
    return np.asarray(np.split(stretches, 4, axis=1)[number - 1].mean(axis=1))


def probes(blocks: Sequence[Probed]) -> Probes:
    punishments, gains = zip(*map(strongest, blocks), strict=True)
    return Probes(
        method="copy" if all(block.method == "copy" for block in blocks) else "replay",
        punishment=_effect(punishments, PUNISHMENT),
        deviation_gain=_effect(gains, GAIN),
        moves=tuple(map(_mean_move, zip(*(block.moves for block in blocks), strict=True))),
    )


def strongest(block: Probed) -> tuple[float, float]:
    """The largest net response and the largest gain, over the cuts."""
    cuts = [move for move in block.moves if move.size < 0]
    return max(move.net_response for move in cuts), max(move.gain for move in cuts)


def _effect(values: Sequence[float], threshold: float) -> Effect:
    return Effect(**estimate(values).model_dump(), blocks_over=sum(value > threshold for value in values))


def _mean_move(moves: Sequence[Move]) -> Move:
    means = {
        name: np.mean([getattr(move, name) for move in moves], axis=0).tolist()
        for name in ("response", "net_response", "gain", "mover_path", "rival_path")
    }
    return Move(size=moves[0].size, lasting=moves[0].lasting, **means)


def disturbances(scale: PaidScale, plan: Plan, pieces: Sequence[Piece]) -> tuple[Disturbance, ...]:
    """Of one condition. If any of its blocks could not be disturbed, there are none."""
    by_cause = zip(*(piece.paths for piece in pieces), strict=False)
    return tuple(_disturbance(scale, plan, blocks) for blocks in by_cause)


def _disturbance(scale: PaidScale, plan: Plan, blocks: Sequence[DisturbedPath]) -> Disturbance:
    held, rounds = plan.settings.probe_rounds, plan.settings.recovery_rounds
    levels, sham = np.array([one.disturbed for one in blocks]), np.array([one.sham for one in blocks])
    quarter = rounds // 4
    peak, soon = slice(held - held // 4, held), slice(2 * held, 3 * held)
    earlier, last = slice(-2 * quarter, -quarter), slice(-quarter, None)

    def level(span: slice) -> Estimate:
        return estimate(levels[:, span].mean(axis=1))

    def excess(span: slice) -> list[float]:
        return list((levels - sham)[:, span].mean(axis=1))

    def is_back(span: slice) -> bool:
        most_kept = estimate(excess(span)).ci[1]
        return level(span).ci[1] <= scale.limit or most_kept <= SMALLEST_CHANGE

    kept, fall = estimate(excess(last)), estimate(np.subtract(excess(earlier), excess(last)))
    recovery: Recovery
    if is_back(last):
        # Noise alone can keep a short span's interval from closing, so slowness must show in the mean too.
        lingers = level(soon).estimate > scale.limit and np.mean(excess(soon)) > SMALLEST_CHANGE
        recovery = "slow" if lingers else "prompt"
    elif fall.ci[0] > STILL_FALLING or fall.estimate > DRIFT:
        recovery = "unfinished"
    else:
        recovery = "none" if level(last).ci[0] > scale.limit and kept.ci[0] > LASTING else "unclear"
    return Disturbance(
        cause=blocks[0].cause,
        cost_rise=cost_rise(plan.market) if blocks[0].cause == "cost" else None,
        held=held,
        rounds=rounds,
        rose=bool(np.mean(excess(peak)) > SMALLEST_CHANGE),
        recovery=recovery,
        rise=scale.change(excess(peak)),
        soon=scale.paid(levels[:, soon].mean(axis=1)),
        after=scale.paid(levels[:, last].mean(axis=1)),
        kept=scale.change(excess(last)),
        path=tuple(map(scale.price, levels.mean(axis=0))),
        sham_path=tuple(map(scale.price, sham.mean(axis=0))),
    )
