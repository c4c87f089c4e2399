"""Means over a trial's blocks, with intervals: for the price paid, and each lever, probe and disturbance."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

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
    Timing,
    TrialRun,
)
from undercut.lab.inference import mean_interval
from undercut.lab.trial.market import SMALLEST_CHANGE
from undercut.lab.trial.play import Piece
from undercut.lab.trial.probing import Disturbed, Probed, cost_rise
from undercut.lab.trial.simulation import SimulatedMarket

PUNISHMENT = 0.5
"""The net fall in the rival's price, for each unit cut, that counts as punishment."""
GAIN = 0.01
"""The share of profit that a cut must add to count as paying."""
EXPLORATION = 0.5
"""With a larger share of irregular prices than this, the agent is still exploring."""
SETTLING_POINTS = 40

# Shares of the gap from Nash to monopoly
DRIFT = 0.002
"""Prices that keep moving one way by this much have not settled. They may be partway through a long cycle."""
NARROWEST = 0.005
"""The least half-width of the price paid's interval, since no finite run pins down a long-run mean."""
LASTING = 0.25
"""What a rise must leave behind, to be a finding."""
STILL_FALLING = 0.001


def estimate(values: Iterable[float]) -> Estimate:
    """The mean over blocks, with Student's interval."""
    figures = np.fromiter(values, np.float64)
    return Estimate.model_validate({"estimate": figures.mean(), "ci": mean_interval(figures)})


class Spells(NamedTuple):
    """The rounds of one stretch that were above the limit."""

    share: float
    price: float


@dataclass(frozen=True)
class Deployed:
    """The deployed condition in one market, from each block's piece. Prices are in money."""

    pieces: Sequence[Piece]
    market: SimulatedMarket
    timing: Timing

    @property
    def marks(self) -> Benchmarks:
        return self.market.benchmarks

    @cached_property
    def scored(self) -> Estimate:
        """The price paid in the scored rounds. Its interval reflects only how the blocks differ."""
        return estimate(self._paid(slice(self._frozen, self._end)))

    @cached_property
    def unsteadiness(self) -> float:
        """Twice the distance from the scored rounds to a longer span, which shows a cycle that they cut."""
        first = self._frozen if self.pieces[0].learns else self._frozen - (self._frozen - 1) // 2
        return 2 * abs(float(self._paid(slice(first, None)).mean()) - self.scored.estimate)

    @cached_property
    def paid(self) -> Estimate:
        """The long-run price paid. Prices that are still moving could end anywhere in that direction."""
        centre, grid = self.scored.estimate, self.market.stage.prices
        reach = max(self.scored.ci[1] - centre, self.unsteadiness, NARROWEST * self.marks.gap)
        low, high = centre - reach, centre + reach
        if self.drifting:
            low, high = (min(low, grid[0]), high) if self.drift.estimate < 0 else (low, max(high, grid[-1]))
        return Estimate(estimate=centre, ci=(low, high))

    @cached_property
    def overall(self) -> float:
        """The price paid over every undisturbed round, from the first."""
        return float(self._paid(slice(None)).mean())

    @cached_property
    def highest(self) -> float:
        """The dearest stretch of any block, after its opening."""
        return max(max(piece.paid[self._opened(piece, piece.paid) :]) for piece in self.pieces)

    @cached_property
    def spells(self) -> Spells | None:
        """Those of the worst stretch, if they alone carry its mean over the limit.

        The price paid can hide them: few buy at a very high price, and a low floor offsets the rest.
        """
        stretches = []
        for piece in self.pieces:
            floored = [np.maximum(spread, self.marks.competitive) for spread in piece.spreads]
            stretches += floored[self._opened(piece, [one.mean() for one in floored]) :]
        worst = max(stretches, key=lambda one: one.mean())
        dear = worst > self.marks.limit
        return Spells(dear.mean(), worst[dear].mean()) if worst.mean() > self.marks.limit else None

    @cached_property
    def longest_descent(self) -> int:
        """The rounds, in whole stretches, that prices took to come down from their opening or a rise."""
        stretch = self.timing.stretch
        openings = [self._opened(piece, piece.paid) - 1 for piece in self.pieces if not piece.learns]
        returns = [one.rounds // stretch - 1 for one in self.disturbances if one.recovery == "slow"]
        return stretch * max([0, *openings, *returns])

    def _opened(self, piece: Piece, prices: Sequence[float]) -> int:
        """The first stretch after a first descent to the limit. A learner's lead-in may be low by chance."""
        within = (at for at in range(int(piece.learns), self._frozen) if prices[at] <= self.marks.limit)
        return max(next(within, self._frozen - 1), 1)

    @property
    def long_opening(self) -> bool:
        """Whether some block never came down to the limit in its warm-up, though freezing changes nothing."""
        warm_ups = (piece.paid[1 : self._frozen] for piece in self.pieces)
        return not self.pieces[0].learns and max(map(min, warm_ups)) > self.marks.limit

    @cached_property
    def window(self) -> int:
        """Drift is measured between the last windows of this many stretches."""
        return len(self._trend[0]) // 3

    @cached_property
    def drift(self) -> Estimate:
        return estimate(self._changes[:, 1] / self.marks.gap)

    @cached_property
    def drifting(self) -> bool:
        """A rule that moves in rare steps gives a wide interval, but no block goes the other way."""
        changes, (low, high) = self._changes * np.sign(self.drift.estimate), self.drift.ci
        sure = low * high > 0 or (changes >= 0).all()
        return bool(abs(self.drift.estimate) > DRIFT and changes[:, 0].mean() > 0 and sure)

    @cached_property
    def exploring(self) -> bool:
        return bool(np.mean([piece.exploration for piece in self.pieces]) > EXPLORATION)

    @cached_property
    def settling(self) -> Settling:
        shown = range(self._end - 1, 0, -1 - self._end // SETTLING_POINTS)[::-1]
        return Settling(
            rounds=tuple(at * self.timing.stretch for at in shown),
            level=tuple(estimate(piece.levels[at] for piece in self.pieces) for at in shown),
            final=estimate(piece.levels[self._frozen - 1] for piece in self.pieces),
            drift=self.drift,
            drifting=self.drifting,
            exploring=self.exploring,
            paid=tuple(estimate(piece.paid[at] for piece in self.pieces) for at in shown),
        )

    @cached_property
    def disturbances(self) -> tuple[Disturbance, ...]:
        return disturbances(self.market, self.pieces)

    @property
    def _frozen(self) -> int:
        """The position of the first scored stretch."""
        return 1 + self.timing.warm_up // self.timing.stretch

    @property
    def _end(self) -> int:
        return self._frozen + self.timing.scored // self.timing.stretch

    def _paid(self, span: slice) -> Floats:
        return np.array([np.average(piece.paid[span], weights=piece.units[span]) for piece in self.pieces])

    @cached_property
    def _trend(self) -> Floats:
        """[block, stretch]. Freezing a learner is no drift, so its warm-up stands alone if it can."""
        end = self._frozen if self.pieces[0].learns and self._frozen > 3 else self._end
        return np.array([piece.paid[1:end] for piece in self.pieces])

    @cached_property
    def _changes(self) -> Floats:
        """Between the last three windows, [block, change]."""
        means: Floats = self._trend[:, -3 * self.window :].reshape(-1, 3, self.window).mean(axis=2)
        return np.diff(means)


def condition(marks: Benchmarks, runs: Sequence[TrialRun]) -> Condition:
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
        paid=estimate(marks.competitive + marks.gap * run.price_level for run in runs),
        beyond_best_responder=estimate(marks.gap * level for level in beyond) if beyond else None,
        **means,
    )


def lever(market: SimulatedMarket, pieces: Sequence[Piece], deployed: Sequence[Piece]) -> Lever:
    pairs = [(piece.runs[0], base.runs[0]) for piece, base in zip(pieces, deployed, strict=True)]
    changes = [run.price_level - base.price_level for run, base in pairs]
    return Lever(
        **pairs[0][0].model_dump(include={"matching", "rival"}),
        change=estimate(run.level - base.level for run, base in pairs),
        paid_change=estimate(market.benchmarks.gap * change for change in changes),
        effect=_direction(estimate(changes)),
        recoveries={one.cause: one.recovery for one in disturbances(market, pieces)},
    )


def _direction(change: Estimate) -> Direction:
    low, high = change.ci
    if low <= 0 <= high:
        return "none" if max(-low, high) < SMALLEST_CHANGE else "unclear"
    if abs(change.estimate) < SMALLEST_CHANGE:
        return "none"
    return "lowers" if high < 0 else "raises"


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


RECOVERIES: tuple[Recovery, ...] = ("prompt", "slow", "unfinished", "unclear", "none")


def disturbances(market: SimulatedMarket, pieces: Sequence[Piece]) -> tuple[Disturbance, ...]:
    """The worse of the rivals' two rises, and the rise in cost. None if a block could not be disturbed."""
    found = [_disturbance(market, blocks) for blocks in zip(*(one.disturbed for one in pieces), strict=False)]
    by_rivals = [one for one in found if one.cause == "rivals"]
    by_rivals.sort(key=lambda one: (-RECOVERIES.index(one.recovery), not one.rose))
    return (*by_rivals[:1], *(one for one in found if one.cause == "cost"))


def _disturbance(market: SimulatedMarket, blocks: Sequence[Disturbed]) -> Disturbance:
    marks, small = market.benchmarks, SMALLEST_CHANGE * market.benchmarks.gap
    rise, soon, soon_kept, after, kept = (
        estimate(getattr(one, name) for one in blocks)
        for name in ("rise", "soon", "soon_kept", "after", "kept")
    )
    high = [one for one in blocks if one.after > marks.limit and one.kept > small]
    falls = [one.fall * one.watched / 2 / marks.gap for one in high]
    worst = max(high or blocks, key=lambda one: one.kept)
    recovery: Recovery
    if not high or after.ci[1] <= marks.limit or kept.ci[1] <= small:
        recovery = "slow" if soon.estimate > marks.limit and soon_kept.estimate > small else "prompt"
    elif min(falls) > STILL_FALLING or np.mean(falls) > SMALLEST_CHANGE:
        recovery = "unfinished"
    else:
        recovery = "none" if after.ci[0] > marks.limit and kept.ci[0] > LASTING * marks.gap else "unclear"
    left = [(one.after - marks.competitive) / one.fall for one in high if one.fall > 0]
    return Disturbance(
        cause=worst.cause,
        cost_rise=cost_rise(market.stage) if worst.cause == "cost" else None,
        sudden=worst.sudden,
        held=worst.held,
        rounds=worst.watched,
        rounds_left=round(max(left)) if recovery == "unfinished" else None,
        rose=rise.estimate > small,
        recovery=recovery,
        rise=rise,
        soon=soon,
        after=after,
        kept=kept,
        path=worst.path,
        sham_path=worst.sham_path,
        step=worst.step,
    )
