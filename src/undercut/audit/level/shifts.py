"""When did it start? The shifts in a market's margin, and the stretches in which it stood high."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from undercut.audit.case import AuditedMarket
from undercut.audit.level.averages import MAD_TO_SD, known_mean
from undercut.audit.level.change_points import ChangePoint, find_change_points, shortest_regime
from undercut.audit.level.common_steps import PossibleTax, possible_tax, same_day
from undercut.audit.level.constants import (
    FEWEST_SHIFT_PERIODS,
    HIGH_MARGIN,
    HIGH_NOISES,
    HIGH_PRICE,
    LEAST_PASS_THROUGH,
    SMALLEST_PRICE_SHIFT,
    SMALLEST_SHIFT,
    STRETCHES,
)
from undercut.audit.level.forecast import YEAR
from undercut.audit.level.overcharge import COST_LAGS
from undercut.audit.level.peers import Gaps
from undercut.audit.level.periods import Calendar, PeriodSeries
from undercut.audit.level.sales import REWEIGHTINGS
from undercut.audit.timeline import DAY
from undercut.core.arrays import Bools, Floats, Ints
from undercut.core.results.base import round_figure
from undercut.core.results.level import Comparison, Course, Measure, Period, Shift

_PERIODS_PER_LAG = 12
_MARGIN_IF_NO_COSTS = 0.4
"""With no costs, shifts are measured against a margin of this share of the price."""
_DISPERSION_UNIT = 8.0
"""And shifts in log dispersion against this: it is far noisier, and a change of half is small."""


@dataclass(frozen=True, slots=True)
class DatedShifts:
    record: Course | None
    """None if nothing shifted, and the history does not end high."""
    swings: tuple[float, float] | None
    high: tuple[tuple[float, float], ...]
    """The spans in which the margin stood high, outside any reference."""
    tax: PossibleTax | None = None


@dataclass(frozen=True, slots=True)
class _Measured:
    """One measure in the periods in which it is known."""

    measure: Measure
    periods: Ints
    shown: Floats
    values: Floats
    """In shares of the mean price, or in logs."""
    unexplained: Floats
    regressors: Floats
    unit: float

    @property
    def smallest(self) -> float:
        return max(SMALLEST_SHIFT * self.unit, SMALLEST_PRICE_SHIFT)

    def medians(self) -> Floats:
        return np.array([np.median(part) for part in np.array_split(self.unexplained, STRETCHES)])

    def swings(self) -> tuple[float, float]:
        changes = np.tril(np.subtract.outer(*[self.medians()] * 2))
        return round_figure(float(changes.max())), round_figure(float(-changes.min()))

    def steps(self) -> list[ChangePoint]:
        if len(self.periods) < FEWEST_SHIFT_PERIODS:
            return []
        return find_change_points(self.values, self.regressors, self.unexplained, self.smallest)

    def plot(self, steps: Sequence[ChangePoint], calendar: Calendar) -> Comparison:
        actual, usual = np.full((2, len(calendar.starts)), np.nan)
        actual[self.periods] = self.shown
        for part in np.split(self.periods, [step.at for step in steps]):
            usual[part] = np.median(actual[part])
        return calendar.comparison(actual, usual)


def date_shifts(
    market: AuditedMarket, history: PeriodSeries, peers: Sequence[PeriodSeries], calendar: Calendar
) -> DatedShifts | None:
    """None if the history is too short."""
    measured = _margin_or_price(history, peers, calendar)
    if measured is None:
        return None
    steps = measured.steps()
    shifts, spread_plot = _shifts(measured, steps, calendar, market), None
    if peers or any(series.dispersion is not None for series in market.series):
        spread = _log_dispersion(history, calendar)
        if spread_steps := spread.steps():
            shifts += _shifts(spread, spread_steps, calendar, None)
            spread_plot = spread.plot(spread_steps, calendar)
    # A price with nothing to hold it against may go anywhere.
    held = measured.measure == "margin" or bool(peers) or calendar.in_reference.any()
    high = held & _high_periods(measured, steps) & ~calendar.in_reference[measured.periods]
    swings = measured.swings() if held else None
    if not (shifts or high.any()):
        return DatedShifts(None, swings, ())
    turns = np.flatnonzero(np.diff(high, prepend=False, append=False)).reshape(-1, 2)
    spans = tuple(
        (float(calendar.starts[measured.periods[first]]), float(calendar.ends[measured.periods[stop - 1]]))
        for first, stop in turns
    )
    label, latest = calendar.timeline.label, measured.shown[high][-(len(high) // STRETCHES) :]
    record = Course(
        measure=measured.measure,
        shifts=tuple(shifts),
        high=Period(start=label(spans[0][0]), end=label(min(spans[-1][1] - DAY, market.end)))
        if spans
        else None,
        high_stretches=len(spans),
        ends_high=bool(high[-1]),
        plainly_high=bool(spans and np.median(latest) > np.median(measured.shown[~high])),
        plot=measured.plot(steps, calendar),
        dispersion_plot=spread_plot,
    )
    return DatedShifts(
        record, swings, spans, possible_tax(market, steps, measured.periods, measured.unexplained, calendar)
    )


def _margin_or_price(
    history: PeriodSeries, peers: Sequence[PeriodSeries], calendar: Calendar
) -> _Measured | None:
    costed = np.isfinite(history.price + history.cost).sum() >= FEWEST_SHIFT_PERIODS

    def level(one: PeriodSeries) -> Floats:
        return (one.price - one.cost) / known_mean(one.price) if costed else np.log(one.price)

    def against_peers(figure: Callable[[PeriodSeries], Floats]) -> Floats:
        others = [values for values in map(figure, peers) if np.isfinite(values).any()]
        return Gaps("margin", figure(history), np.array(others), calendar).gap if others else figure(history)

    own = against_peers(level)
    unit = abs(float(known_mean(level(history)))) if costed else _MARGIN_IF_NO_COSTS
    periods = np.flatnonzero(np.isfinite(own))
    if len(periods) < FEWEST_SHIFT_PERIODS:
        return None
    own, room = own[periods], len(periods) // _PERIODS_PER_LAG
    columns = [np.nan_to_num(v[periods] - known_mean(v[periods])) for v in history.controls.values()][:room]
    if not costed:
        regressors = np.column_stack([*columns, *_time_columns(calendar, periods)])
        return _Measured("price", periods, history.price[periods], own, own, regressors, unit)
    # A cost that the peers bear too has gone out with their margins.
    cost, at = against_peers(lambda one: one.cost / known_mean(one.price))[periods], np.arange(len(periods))
    lags = [
        cost[np.maximum(at - np.arange(a, b + 1)[:, None], 0)].mean(0) - cost for a, b in COST_LAGS[:room]
    ]
    causes = np.column_stack([cost, *lags, *columns])
    regressors = np.column_stack([causes, *_time_columns(calendar, periods)])
    shown = (1 - history.cost / history.price)[periods]
    return _Measured("margin", periods, shown, own, _unexplained(own, causes, unit), regressors, unit)


def _unexplained(margin: Floats, causes: Floats, unit: float) -> Floats:
    """Less what cost and the controls do to it over a short while. The fit is robust, to spare a step.

    A margin may be an amount, a share of cost or a little less, which limits the cost's lasting effect.
    """
    reach = max(len(margin) // (2 * STRETCHES), 1)
    y, x = margin[reach:] - margin[:-reach], causes[reach:] - causes[:-reach]

    def fitted(y: Floats, x: Floats) -> Floats:
        errors = np.ones(len(y))
        for _ in range(REWEIGHTINGS):
            root = np.maximum(np.abs(errors), max(np.median(np.abs(errors)), 1e-6)) ** -1.0
            coefficients = np.linalg.lstsq(x * root[:, None], y * root, rcond=1e-6)[0]
            errors = y - x @ coefficients
        return np.asarray(coefficients, dtype=float)

    lasting = np.clip(fitted(y, x)[0], LEAST_PASS_THROUGH - 1, unit / max(1 - unit, unit))
    return np.asarray(margin - causes @ np.append(lasting, fitted(y - lasting * x[:, 0], x[:, 1:])))


def _log_dispersion(history: PeriodSeries, calendar: Calendar) -> _Measured:
    periods = np.flatnonzero(np.isfinite(history.dispersion))
    shown = history.dispersion[periods]
    logs = np.log(shown + SMALLEST_PRICE_SHIFT)
    return _Measured(
        "dispersion", periods, shown, logs, logs, calendar.middles[periods, None] / YEAR, _DISPERSION_UNIT
    )


def _time_columns(calendar: Calendar, periods: Ints) -> list[Floats]:
    """A trend, which takes in steady inflation, and the seasons if the history holds them twice."""
    years = calendar.middles[periods] / (52 * DAY if calendar.timeline.numbered else YEAR)
    seasons = [wave(2 * np.pi * years) for wave in (np.sin, np.cos)] if np.ptp(years) > 1.9 else []
    return [years, *seasons]


def _shifts(
    measured: _Measured, steps: Sequence[ChangePoint], calendar: Calendar, market: AuditedMarket | None
) -> list[Shift]:
    regimes, reach = (
        np.split(measured.shown, [step.at for step in steps]),
        2 * shortest_regime(len(measured.shown)),
    )
    label, starts = calendar.timeline.label, calendar.starts[measured.periods]
    shifts = []
    for step, (before, after) in zip(steps, pairwise(regimes), strict=True):
        # A step within a period shows in that period's mean or in the next one's.
        first, last = starts[step.earliest - 1], calendar.ends[measured.periods[step.latest]]
        day = same_day(market, first, last, step.size, calendar) if market else None
        shifts.append(
            Shift(
                measure=measured.measure,
                date=label(starts[step.at] if day is None else day),
                ci=(label(first), label(last)),
                before=float(np.median(before[-reach:])),
                after=float(np.median(after[:reach])),
                p=step.p,
                same_day=None if day is None else label(day),
            )
        )
    return shifts


def _high_periods(measured: _Measured, steps: Sequence[ChangePoint]) -> Bools:
    """Those well above the lowest level between steps, and a last stretch that crept up with no step."""
    high = np.zeros(len(measured.periods), dtype=bool)
    levels = np.zeros(len(high))
    for step in steps:
        levels[step.at :] += step.size
    high |= levels - levels.min() >= measured.smallest
    parts = np.array_split(np.arange(len(high)), STRETCHES)
    medians = measured.medians()
    noise = MAD_TO_SD * np.median(np.abs(np.diff(medians))) / np.sqrt(2)
    bar = max(np.clip(HIGH_MARGIN * measured.unit, 2 * SMALLEST_PRICE_SHIFT, HIGH_PRICE), HIGH_NOISES * noise)
    above = medians - np.quantile(medians[:-1], 0.25) > bar
    if not high[-1]:
        for part in parts[STRETCHES - int(np.cumprod(above[::-1]).sum()) :]:
            high[part] = True
    return high
