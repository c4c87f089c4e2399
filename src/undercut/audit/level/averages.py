"""Averages that skip blanks, and averages over time, in which polls and logs of changes agree."""

from functools import lru_cache

import numpy as np

from undercut.audit.case import Path, Series
from undercut.audit.timeline import WEEK
from undercut.core.arrays import Floats

MAD_TO_SD = 1.4826

STALE_AFTER_POLLS = 4
SMALLEST_COVER = 0.5


def known_mean(values: Floats, axis: int = 0) -> Floats:
    """The mean of the values that are not NaN; NaN, with no warning, if there are none."""
    known = np.isfinite(values)
    counts = known.sum(axis)
    return np.where(counts > 0, np.where(known, values, 0).sum(axis) / np.maximum(counts, 1), np.nan)


def known_median(values: Floats) -> Floats:
    """Down the first axis, without NaNs; several times quicker than numpy's."""
    ordered = np.sort(values, axis=0)
    counts = np.isfinite(values).sum(axis=0, keepdims=True)
    middle = np.concatenate([np.maximum(counts - 1, 0) // 2, counts // 2])
    return np.asarray(np.take_along_axis(ordered, middle, axis=0).mean(axis=0))


def middle_mean(values: Floats) -> Floats:
    """The mean of the middle half: blind to experiments, and halfway round a price cycle."""
    quarter = len(values) // 4
    return np.asarray(np.sort(values, axis=0)[quarter : len(values) - quarter].mean(axis=0))


def share_on_schedule(times: Floats) -> float:
    """The share of gaps between rows that are about the usual gap. Months pass as equal."""
    return _share_usual(np.diff(times))


def _share_usual(gaps: Floats) -> float:
    return float(np.mean(np.abs(gaps / np.median(gaps) - 1) < 0.15)) if gaps.size else 0.0


def average(times: Floats, values: Floats, until: Floats, starts: Floats, ends: Floats) -> Floats:
    """The mean over each interval of `values`, which hold from `times` to `until`. NaN if mostly unknown."""
    known = np.isfinite(values)
    times, values, lengths = times[known], values[known], (until - times)[known]
    if not times.size:
        return np.full(len(starts), np.nan)
    moments = np.stack([starts, ends])
    rows = np.maximum(np.searchsorted(times, moments, side="right") - 1, 0)
    into = np.clip(moments - times[rows], 0, lengths[rows])

    def integral(heights: Floats) -> Floats:
        areas = heights * lengths
        totals = (np.cumsum(areas) - areas)[rows] + heights[rows] * into
        return np.asarray(totals[1] - totals[0])

    cover = integral(np.ones_like(values))
    # Measured from the first value, a constant comes back exactly.
    mean = values[0] + integral(values - values[0]) / np.maximum(cover, 1e-9)
    return np.where(cover >= SMALLEST_COVER * (ends - starts), mean, np.nan)


def average_column(series: Series, values: Floats, starts: Floats, ends: Floats) -> Floats:
    """Of a seller's prices, or another of its columns. A polled value goes stale; a logged one holds."""
    times = series.times
    until = np.append(times[1:], max(ends[-1], times[-1]))
    life = _life(np.diff(times).astype(float).tobytes(), bool((np.diff(series.prices) == 0).any()))
    return average(times, values, np.minimum(until, times + life), starts, ends)


@lru_cache(maxsize=8)
def _life(gap_bytes: bytes, repeats: bool) -> float:
    """How long a row's value holds. Sellers in one survey share this."""
    gaps = np.frombuffer(gap_bytes)
    polled = repeats or (len(gaps) >= 2 * STALE_AFTER_POLLS and _share_usual(gaps) > 0.9)
    return max(STALE_AFTER_POLLS * float(np.quantile(gaps, 0.9)), WEEK) if polled else np.inf


def average_cost(cost: Path, starts: Floats, ends: Floats) -> Floats:
    """NaN where the costs on file do not reach."""
    if not cost.times.size:
        return np.full(len(starts), np.nan)
    until = np.minimum(cost.known_until(), max(ends[-1], cost.times[-1]))
    return average(cost.times, cost.values, until, starts, ends)
