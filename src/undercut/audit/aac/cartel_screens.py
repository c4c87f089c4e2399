"""The variance, break and Benford screens of each seller. They inform, and do not feed the risk."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, stdtr

from undercut.audit.aac.alignment import TimeGrid, align, make_grid
from undercut.audit.aac.parallelism import MIN_POINTS, window_layout
from undercut.audit.aac.time_series import EXACT_FIT
from undercut.audit.case import Series
from undercut.audit.reactions import ROUNDING, median_spacing, price_changes
from undercut.audit.significance import ScreenResult
from undercut.audit.timeline import Timeline
from undercut.core.arrays import Floats, Ints
from undercut.core.results.base import Record, Untested
from undercut.core.results.markets import Marker

VARIANCE_WINDOW_S = 604_800
STEADY_SHARE = 0.5
MIN_WINDOWS = 2

BREAK_TRIM = 0.15
BREAK_MIN_POINTS = 10
BREAK_NULL = "The mean is the same before and after the break."

_TOLERANCE = 1e-9

BENFORD_MIN_PRICES = 30
BENFORD_NULL = "The first digits of prices follow Benford's law."

_BENFORD_SHARES = np.log10(1 + 1 / np.arange(1, 10))

SCREEN_LEVEL = 0.05


@dataclass(frozen=True, slots=True)
class SteadyWindows:
    starts: Ints
    """The first grid point of each window that was steady and high."""
    windows: int = 0
    baseline: float = 0.0
    """The whole sample's coefficient of variation."""
    reason: str | None = None


def steady_windows(prices: Floats, step_s: int) -> SteadyWindows:
    """The variance screen: weeks in which a price was both unusually steady and above its mean."""
    points, windows = window_layout(len(prices), step_s, VARIANCE_WINDOW_S)
    none = np.empty(0, np.int64)
    if windows < MIN_WINDOWS:
        return SteadyWindows(none, reason=f"It needs {MIN_WINDOWS} windows of at least {MIN_POINTS} prices.")
    if prices.min() == prices.max():
        return SteadyWindows(none, reason="The price never changes.")
    level = prices.mean()
    baseline = float(prices.std(ddof=1) / level)
    table = prices[: points * windows].reshape(windows, points)
    means = table.mean(axis=1)
    marked = (table.std(axis=1, ddof=1) / means < STEADY_SHARE * baseline) & (
        means > level * (1 + _TOLERANCE)
    )
    return SteadyWindows(np.flatnonzero(marked) * np.int64(points), windows, baseline)


@dataclass(frozen=True, slots=True)
class Break:
    test: ScreenResult
    """A pooled t test. Its p allows neither for the search over dates nor for serial correlation."""
    position: int = 0
    """The first point after the break."""
    before: float = 0.0
    after: float = 0.0


def mean_shift(values: Floats) -> Break:
    """The single most significant shift in the mean."""
    size = len(values)
    if size < BREAK_MIN_POINTS:
        return Break(ScreenResult(BREAK_NULL, n=size, reason=f"It needs {BREAK_MIN_POINTS} points."))
    if np.ptp(values) <= _TOLERANCE * np.abs(values).max():
        return Break(ScreenResult(BREAK_NULL, n=size, reason="The series is constant."))
    centred = values - values.mean()
    margin = math.ceil(BREAK_TRIM * size - _TOLERANCE)
    splits = np.arange(margin, size - margin + 1)
    # The largest sum of squares explained gives the largest t, and stays finite for a clean jump.
    explained = np.cumsum(centred)[splits - 1] ** 2 * size / (splits * (size - splits))
    best = int(np.argmax(explained >= explained.max() * (1 - _TOLERANCE)))
    position, total = int(splits[best]), float(np.square(centred).sum())
    before, after = float(values[:position].mean()), float(values[position:].mean())
    residual = max(total - explained[best], EXACT_FIT * total)
    statistic = math.copysign(math.sqrt(explained[best] / residual * (size - 2)), after - before)
    p = 2 * float(stdtr(size - 2, -abs(statistic)))
    return Break(ScreenResult(BREAK_NULL, statistic, p, size), position, before, after)


def benford(prices: Floats) -> ScreenResult:
    """Benford's first-digit test. Prices in a narrow range fail it whatever their conduct."""
    if len(prices) < BENFORD_MIN_PRICES:
        return ScreenResult(BENFORD_NULL, n=len(prices), reason=f"It needs {BENFORD_MIN_PRICES} prices.")
    # The nudge keeps 0.3, which is stored as 0.2999..., on its own digit.
    mantissas = (np.log10(prices) + ROUNDING) % 1
    observed = np.bincount(
        np.cumsum(_BENFORD_SHARES[:-1]).searchsorted(mantissas), minlength=len(_BENFORD_SHARES)
    )
    expected = len(prices) * _BENFORD_SHARES
    statistic = float(((observed - expected) ** 2 / expected).sum())
    return ScreenResult(
        BENFORD_NULL, statistic, float(chdtrc(len(_BENFORD_SHARES) - 1, statistic)), len(prices)
    )


class Screened(Record):
    markers: tuple[Marker, ...]
    untested: tuple[Untested, ...]


@dataclass(frozen=True, slots=True)
class Subject:
    series: Series
    end: float


def screen_seller(subject: Subject, timeline: Timeline) -> Screened:
    items = list(_screen(subject, timeline))
    return Screened(
        markers=tuple(item for item in items if isinstance(item, Marker)),
        untested=tuple(item for item in items if isinstance(item, Untested)),
    )


def _screen(subject: Subject, timeline: Timeline) -> Iterator[Marker | Untested]:
    series = subject.series
    grid = make_grid(float(series.times[0]), subject.end, median_spacing(series.times))
    points = grid.start + grid.step_s * np.arange(grid.length + 1.0)
    prices = np.repeat(series.prices, np.diff(points.searchsorted(series.times), append=len(points)))
    sizes = np.abs(align(price_changes(series.times, series.prices), grid).dense())
    yield _variance(series.seller, prices, grid, timeline)
    yield _shift("level_break", series.seller, mean_shift(prices), points, timeline)
    yield _shift("volatility_break", series.seller, mean_shift(sizes), points[1:], timeline)
    yield _digits(series)


def _variance(seller: str, prices: Floats, grid: TimeGrid, timeline: Timeline) -> Marker | Untested:
    found = steady_windows(prices, grid.step_s)
    if found.reason:
        return Untested(test="variance_screen", reason=found.reason)
    return Marker(
        name="variance_screen",
        seller=seller,
        summary=f"{seller}'s price was above its mean, with under half its usual variation, in "
        f"{len(found.starts):,} of {found.windows:,} windows.",
        time=timeline.label(grid.start + grid.step_s * found.starts[0]) if len(found.starts) else None,
        figures={"steady_windows": len(found.starts), "windows": found.windows, "baseline": found.baseline},
    )


def _shift(name: str, seller: str, found: Break, times: Floats, timeline: Timeline) -> Marker | Untested:
    if found.test.statistic is None:
        return Untested(test=name, reason=found.test.reason or "")
    measure, form = ("price", ".4g") if name == "level_break" else ("absolute return per step", ".2%")
    return Marker(
        name=name,
        seller=seller,
        summary=f"The clearest shift in {seller}'s mean {measure} is from {found.before:{form}} to "
        f"{found.after:{form}}, on {timeline.day_label(times[found.position])}.",
        time=timeline.label(times[found.position]),
        p=found.test.p,
        figures={"t": found.test.statistic, "before": found.before, "after": found.after},
    )


def _digits(series: Series) -> Marker | Untested:
    test = benford(series.prices)
    if test.statistic is None or test.p is None:
        return Untested(test="benford", reason=test.reason or "")
    verb = "depart from" if test.p < SCREEN_LEVEL else "fit"
    return Marker(
        name="benford",
        seller=series.seller,
        summary=f"The first digits of {series.seller}'s {test.n:,} prices {verb} Benford's law.",
        p=test.p,
        figures={"chi_squared": test.statistic},
    )
