"""When did it start? Shifts in a market's margin, and whether its history ends high."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from undercut.audit.case import Market, Path
from undercut.audit.level.calendar import Calendar
from undercut.audit.level.forecast import YEAR
from undercut.audit.level.history import History, known_mean
from undercut.audit.level.peers import MAD_TO_SD, Gaps
from undercut.audit.level.reference import COST_LAGS
from undercut.audit.methods.undercut_2.level.constants import (
    FEWEST_SHIFT_PERIODS,
    HIGH_MARGIN,
    HIGH_NOISES,
    SMALLEST_PRICE_SHIFT,
    SMALLEST_SHIFT,
    STRETCHES,
)
from undercut.audit.methods.undercut_2.level.steps import Step, find_steps
from undercut.audit.timeline import DAY
from undercut.core.arrays import Bools, Floats, Ints
from undercut.core.results.level import Course, Measure, Period, Shift

_PERIODS_PER_LAG = 12
_PRICE_ALONE = 0.4
"""With no costs, shifts are measured against a margin of this share of the price."""
_SPREAD_ALONE = 8.0
"""And shifts in log dispersion against this: it is far noisier, and a change of half is small."""


@dataclass(frozen=True, slots=True)
class Dated:
    record: Course
    high: tuple[tuple[float, float], ...]
    """The spans in which the margin stood high, outside any reference."""


@dataclass(frozen=True, slots=True)
class _Track:
    """One measure in the periods in which it is known."""

    measure: Measure
    periods: Ints
    shown: Floats
    forms: Floats
    """A margin may be an amount or a share, so it counts as moving only if both do. In shares of price."""
    regressors: Floats
    unit: float

    @property
    def smallest(self) -> float:
        return max(SMALLEST_SHIFT * self.unit, SMALLEST_PRICE_SHIFT)

    def steps(self) -> list[Step]:
        if len(self.periods) < FEWEST_SHIFT_PERIODS:
            return []
        return find_steps(self.forms[0], self.regressors, self.forms, self.smallest)


def date_shifts(market: Market, history: History, peers: Sequence[History], calendar: Calendar) -> Dated | None:
    """None if the history is too short, or has no shift and does not end high."""
    track = _level_track(history, peers, calendar)
    if track is None:
        return None
    steps = track.steps()
    shifts = _shifts(track, steps, calendar, market)
    if peers or any(series.dispersion is not None for series in market.series):
        spread = _dispersion_track(history, calendar)
        shifts += _shifts(spread, spread.steps(), calendar, None)
    high = _high_periods(track, steps) & ~calendar.in_reference[track.periods]
    if not (shifts or high.any()):
        return None
    turns = np.flatnonzero(np.diff(high, prepend=False, append=False)).reshape(-1, 2)
    spans = tuple(
        (float(calendar.starts[track.periods[first]]), float(calendar.ends[track.periods[stop - 1]]))
        for first, stop in turns
    )
    actual, usual = np.full((2, len(calendar.starts)), np.nan)
    actual[track.periods] = track.shown
    for part in np.split(track.periods, [step.at for step in steps]):
        usual[part] = np.median(actual[part])
    label = calendar.timeline.label
    record = Course(
        measure=track.measure,
        shifts=tuple(shifts),
        high=Period(start=label(spans[0][0]), end=label(min(spans[-1][1] - DAY, market.end))) if spans else None,
        ends_high=bool(high[-1]),
        plot=calendar.comparison(actual, usual),
    )
    return Dated(record, spans)


def _level_track(history: History, peers: Sequence[History], calendar: Calendar) -> _Track | None:
    costed = np.isfinite(history.price + history.cost).sum() >= FEWEST_SHIFT_PERIODS

    def forms(one: History) -> Floats:
        if not costed:
            return np.log(one.price)[None]
        margin = one.price - one.cost
        return np.array([margin / known_mean(one.price), margin / one.price])

    own = forms(history)
    unit = abs(float(known_mean(own[1]))) if costed else _PRICE_ALONE
    shown = own[1] if costed else history.price
    others = np.array([forms(peer) for peer in peers]).reshape(-1, *own.shape)
    if len(others := others[np.isfinite(others).any(axis=(1, 2))]):
        own = np.array([Gaps("margin", row, others[:, at], calendar).gap for at, row in enumerate(own)])
    periods = np.flatnonzero(np.isfinite(own).all(axis=0))
    if len(periods) < FEWEST_SHIFT_PERIODS:
        return None
    columns = [
        np.nan_to_num(values[periods] - known_mean(values[periods])) for values in history.controls.values()
    ][: len(periods) // _PERIODS_PER_LAG]
    if costed:
        cost, at = (history.cost / known_mean(history.price))[periods], np.arange(len(periods))
        lags = ((0, 0), *COST_LAGS[: len(periods) // _PERIODS_PER_LAG])
        columns += [cost[np.maximum(at - np.arange(a, b + 1)[:, None], 0)].mean(axis=0) for a, b in lags]
    regressors = np.column_stack([*columns, *_time_columns(calendar, periods)])
    return _Track("margin" if costed else "price", periods, shown[periods], own[:, periods], regressors, unit)


def _dispersion_track(history: History, calendar: Calendar) -> _Track:
    periods = np.flatnonzero(np.isfinite(history.dispersion))
    shown = history.dispersion[periods]
    logs = np.log(shown + SMALLEST_PRICE_SHIFT)[None]
    return _Track("dispersion", periods, shown, logs, calendar.middles[periods, None] / YEAR, _SPREAD_ALONE)


def _time_columns(calendar: Calendar, periods: Ints) -> list[Floats]:
    """A trend, which takes in steady inflation, and the seasons if the history holds them twice."""
    years = calendar.middles[periods] / (52 * DAY if calendar.timeline.numbered else YEAR)
    seasons = [wave(2 * np.pi * years) for wave in (np.sin, np.cos)] if np.ptp(years) > 1.9 else []
    return [years, *seasons]


def _shifts(track: _Track, steps: Sequence[Step], calendar: Calendar, market: Market | None) -> list[Shift]:
    levels = [float(np.median(part)) for part in np.split(track.shown, [step.at for step in steps])] if steps else []
    label, starts = calendar.timeline.label, calendar.starts[track.periods]
    shifts = []
    for step, (before, after) in zip(steps, pairwise(levels), strict=True):
        # A step within a period shows in that period's mean or in the next one's.
        first, last = starts[step.earliest - 1], calendar.ends[track.periods[step.latest]]
        day = _same_day(market, first, last, step.size, calendar) if market else None
        shifts.append(
            Shift(
                measure=track.measure,
                date=label(starts[step.at] if day is None else day),
                ci=(label(first), label(last)),
                before=before,
                after=after,
                p=step.p,
                same_day=None if day is None else label(day),
            )
        )
    return shifts


def _same_day(market: Market, first: float, last: float, size: float, calendar: Calendar) -> float | None:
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


def _high_periods(track: _Track, steps: Sequence[Step]) -> Bools:
    """Those well above the lowest level between steps, and a last stretch that crept up with no step."""
    high = np.zeros(len(track.periods), dtype=bool)
    if track.measure != "margin":
        return high
    levels = np.zeros(len(high))
    for step in steps:
        levels[step.at :] += step.size
    high |= levels - levels.min() >= track.smallest
    parts = np.array_split(np.arange(len(high)), STRETCHES)
    medians = np.array([np.median(track.forms[:, part], axis=1) for part in parts])
    noise = MAD_TO_SD * np.median(np.abs(np.diff(medians, axis=0)), axis=0) / np.sqrt(2)
    bar = np.maximum(max(HIGH_MARGIN * track.unit, 2 * SMALLEST_PRICE_SHIFT), HIGH_NOISES * noise)
    above = (medians - np.quantile(medians[:-1], 0.25, axis=0) > bar).all(axis=1)
    if not high[-1]:
        for part in parts[STRETCHES - int(np.cumprod(above[::-1]).sum()) :]:
            high[part] = True
    return high
