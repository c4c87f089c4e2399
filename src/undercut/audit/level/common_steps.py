"""Steps that all sellers take at once, as they would for a tax, a list price or an agreement."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from undercut.audit.case import AuditedMarket, Path, Series
from undercut.audit.following.constants import GAP_WAITS
from undercut.audit.level.averages import average_column, known_mean, known_median
from undercut.audit.level.change_points import ChangePoint
from undercut.audit.level.constants import (
    LARGE_MARGIN_STEP,
    LARGE_STEP,
    LATE_SELLERS,
    REAL_STEP_LOOKBACK,
    STEP_DEVIATIONS,
    STEP_LOOKBACK,
    STEP_WINDOW,
)
from undercut.audit.level.periods import MAX_PERIODS, Calendar, Spans, within
from undercut.audit.level.real_prices import PriceAdjustment
from undercut.audit.timeline import DAY, WEEK, Timeline
from undercut.core.arrays import Bools, Floats, Ints

_FEWEST_BEFORE, _FEWEST_AFTER = 4, 2
_WEEKLY_FROM = 26 * WEEK
_SHORT_READINGS = 60
_SMALLEST_STEP = math.log1p(LARGE_MARGIN_STEP)


@dataclass(frozen=True, slots=True)
class CommonStep:
    time: float
    """Of the first reading at the new level."""
    size: float
    """The median seller's rise, as a share of its price."""
    sellers: int
    trading: int
    costed: bool


@dataclass(frozen=True, slots=True)
class PossibleTax:
    start: float
    """Of the period of the step that explains most."""
    effect: float
    """What the steps add to log prices outside the reference, against those inside."""


def unexplained_step(
    market: AuditedMarket, adjustment: PriceAdjustment, reference: Spans, timeline: Timeline
) -> CommonStep | None:
    """The largest lasting rise that nearly all rivals took, and that no cost, tax or index on file explains.

    It needs only prices. It also sees a step in the last weeks, which is too late to be dated as a shift
    and too short to move the mean overcharge.
    """
    times = _reading_times(market, timeline)
    if not market.pairs or len(times) < _FEWEST_BEFORE + _FEWEST_AFTER:
        return None
    prices = np.array([_readings(series, times) for series in market.series])
    highest, lowest = np.fmax.reduce(prices, axis=1), np.fmin.reduce(prices, axis=1)
    if np.count_nonzero(highest >= (1 + LARGE_MARGIN_STEP) * lowest) < 2:
        return None
    nominal = _Steps.of(np.log(prices))
    trading = np.isfinite(nominal.sizes)

    def common(taken: Bools) -> Bools:
        return np.asarray(taken.sum(axis=0) >= np.maximum((1 - LATE_SELLERS) * trading.sum(axis=0) - 1e-9, 2))

    rose = nominal.sizes >= _SMALLEST_STEP
    if not common(rose).any():
        return None
    duty, rate = adjustment.taxes(times, times + 1)
    untaxed = np.where(prices > duty * (1 + rate), prices / (1 + rate) - duty, np.nan)
    index = adjustment.index_at(times)
    adjusted = not np.array_equal(untaxed / index, prices, equal_nan=True)
    real = markups = amounts = _Steps.of(np.log(untaxed / index)) if adjusted else nominal
    costed, taken = np.zeros_like(rose), nominal.sizes >= math.log1p(LARGE_STEP)
    if taken.any():
        taken &= rose & real.unusual()
    if any(series.cost for series in market.series):
        costs = np.array([_cost_readings(series.cost, times) for series in market.series])
        # A margin may be a share of the cost or an amount of money. Either may explain the step.
        markups = _Steps.of(np.log(untaxed / np.where(costs > 0, costs, np.nan)))
        amounts = _Steps.of((untaxed - costs) / index / known_mean(untaxed / index, axis=1)[:, None])
        costed = np.isfinite(markups.sizes)
        taken = np.where(costed, rose & markups.unusual() & amounts.unusual(), taken)
    if not common(taken).any():
        return None
    jumps = np.nan_to_num(known_mean(np.diff(nominal.values, prepend=np.nan)))
    steps, lookback = [], REAL_STEP_LOOKBACK if adjustment.index else STEP_LOOKBACK
    for at in np.flatnonzero(common(taken)).tolist():
        near = slice(max(at - STEP_WINDOW // 2, 0), at + STEP_WINDOW // 2 + 1)
        time = float(times[near][jumps[near].argmax()])
        above = np.where(
            costed[:, at],
            markups.above_usual(at, lookback) & amounts.above_usual(at, lookback),
            real.above_usual(at, lookback),
        )
        takers = np.flatnonzero(taken[:, at] & above)
        sellers = int(trading[:, at].sum())
        enough = len(takers) >= (1 - LATE_SELLERS) * sellers - 1e-9
        rivals = len({market.series[one].owner for one in takers}) > 1
        if enough and rivals and not within(reference, np.array([time]))[0]:
            size = float(np.expm1(np.median(nominal.sizes[takers, at])))
            steps.append(CommonStep(time, size, len(takers), sellers, bool(costed[takers, at].all())))
    return max(steps, key=lambda step: step.size, default=None)


@dataclass(frozen=True, slots=True)
class _Steps:
    """Tables are [seller, reading], in logs or in shares of the price."""

    values: Floats
    after: Floats
    """The median of this reading and the next few."""
    sizes: Floats
    """That less the median of the few before. NaN where either side has too few readings."""

    @classmethod
    def of(cls, values: Floats) -> "_Steps":
        padded = np.full((len(values), values.shape[1] + 2 * STEP_WINDOW), np.nan)
        padded[:, STEP_WINDOW:-STEP_WINDOW] = values
        windows = np.moveaxis(sliding_window_view(padded, STEP_WINDOW, axis=1), -1, 0)
        medians, counts = known_median(windows), np.isfinite(windows).sum(axis=0)
        earlier, later = np.s_[:, : values.shape[1]], np.s_[:, STEP_WINDOW:-1]
        enough = (counts[earlier] >= _FEWEST_BEFORE) & (counts[later] >= _FEWEST_AFTER)
        return cls(values, medians[later], np.where(enough, medians[later] - medians[earlier], np.nan))

    def unusual(self) -> Bools:
        """Where the step stands out from the seller's wandering, as a whole or as one nearby jump."""
        jumps = np.pad(_stands_out(np.diff(self.values)), ((0, 0), (2, 1)))
        sudden = jumps[:, :-2] | jumps[:, 1:-1] | jumps[:, 2:]
        return np.asarray(_stands_out(self.sizes) | (sudden & (self.sizes >= _SMALLEST_STEP)))

    def above_usual(self, at: int, lookback: int) -> Bools:
        """Whether each seller's new level is well above the upper quartile of its earlier ones."""
        earlier = np.sort(self.values[:, max(at - lookback, 0) : at], axis=1)
        quartile = earlier[np.arange(len(earlier)), 3 * (np.isfinite(earlier).sum(axis=1) - 1) // 4]
        return np.asarray(self.after[:, at] - quartile >= _SMALLEST_STEP)


def _stands_out(changes: Floats) -> Bools:
    """Large against the seller's own falls, net of trend. A wandering price falls as far as it rises."""
    excess = changes - np.maximum(known_median(changes.T), 0)[:, None]
    deviations = np.sqrt(2 * known_mean(np.minimum(excess, 0) ** 2, axis=1))
    return np.asarray(excess >= np.maximum(STEP_DEVIATIONS * deviations, _SMALLEST_STEP)[:, None])


def _reading_times(market: AuditedMarket, timeline: Timeline) -> Floats:
    """Whole weeks or days apart, so that weekly and daily cycles drop out. The last is the market's end."""
    span = market.end - market.start
    if span >= _WEEKLY_FROM and not timeline.numbered:
        step = WEEK * math.ceil(span / WEEK / MAX_PERIODS)
    else:
        step = DAY * max(span // (DAY * _SHORT_READINGS), 1)
    return np.asarray(market.end - step * np.arange(span // step, -1, -1))


def _readings(series: Series, times: Floats) -> Floats:
    """NaN before the seller's first row, in a gap, and once it has been silent for twice as long as ever.

    A price that drifts up during a gap would otherwise seem to take one step at its end.
    """
    rows = series.times.searchsorted(times, "right") - 1
    waits = np.diff(series.times) if len(series.times) > 1 else np.array([np.inf])
    in_gap = np.append(waits, 0)[rows] > max(GAP_WAITS * waits.mean(), WEEK)
    seen = (rows >= 0) & ~in_gap & (times <= series.times[-1] + 2 * waits.max())
    return np.where(seen, series.prices[rows], np.nan)


def _cost_readings(cost: Path | None, times: Floats) -> Floats:
    if cost is None:
        return np.full(len(times), np.nan)
    rows = cost.times.searchsorted(times, "right") - 1
    return np.where((rows >= 0) & (times <= cost.known_until()[rows]), cost.values[rows], np.nan)


def possible_tax(
    market: AuditedMarket, steps: Sequence[ChangePoint], periods: Ints, level: Floats, calendar: Calendar
) -> PossibleTax | None:
    """Prices cannot tell such a step from a cartel's. One at the reference's edge is what the user foretold.

    `level` is the margin in shares of the price, or the log price, in each of `periods`.
    """
    inside = calendar.in_reference[periods]
    edges = np.flatnonzero(np.diff(inside)) + 1
    effects = {}
    for step in steps if edges.size else ():
        later = np.arange(len(periods)) >= step.at
        effect = step.size * (later[~inside].mean() - later[inside].mean())
        foretold = ((step.earliest <= edges) & (edges <= step.latest)).any()
        if effect > 0 and not foretold and _at_once(market, step, periods, level, calendar):
            effects[float(calendar.starts[periods[step.at]])] = float(effect)
    return PossibleTax(max(effects, key=effects.__getitem__), sum(effects.values())) if effects else None


def _at_once(
    market: AuditedMarket, step: ChangePoint, periods: Ints, level: Floats, calendar: Calendar
) -> bool:
    """Whether nearly every seller took half of it within two periods, since a tax falls in mid-period too."""
    around = slice(step.at - 2, step.at + 2)
    starts, ends = calendar.starts[periods[around]], calendar.ends[periods[around]]
    logs = np.log([average_column(series, series.prices, starts, ends) for series in market.series])
    for first in (0, 1):
        moves = logs[:, first + 2] - logs[:, first]
        if (moves := moves[np.isfinite(moves)]).size:
            # What cost did to all prices meanwhile goes out with their mean.
            own = moves - moves.mean() + level[around][first + 2] - level[around][first]
            if np.quantile(own / step.size, LATE_SELLERS, method="lower") >= 0.5:
                return True
    return False


def same_day(
    market: AuditedMarket, first: float, last: float, size: float, calendar: Calendar
) -> float | None:
    """When the first of them moved, if every seller then trading took half the step or more on one day."""
    days: list[dict[object, float]] = []
    for series in market.series:
        if series.times[0] < first and (series.times[-1] >= first):
            moved = series.times[(first <= series.times) & (series.times <= last)]
            prices = Path(series.times, series.prices)
            taken = moved[np.log(prices.at(moved) / prices.at(moved - DAY)) / size >= 0.5]
            days.append({calendar.timeline.day_label(time): float(time) for time in taken[::-1]})
    common = set(days[0]).intersection(*days) if len(days) > 1 else set()
    return min((own[day] for own in days for day in common), default=None)
