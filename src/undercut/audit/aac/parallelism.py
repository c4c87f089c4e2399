"""The Price Parallelism Index (PPI): how closely two sellers' returns move together, at the best lag.

The kernels visit only the cells where a price changed, and keep ranks as the scores of `order_statistics`.
"""

import math
from dataclasses import dataclass

import numpy as np

from undercut.audit.aac.alignment import Returns, too_flat
from undercut.audit.order_statistics import median, rank_scores, sign, swap
from undercut.core.arrays import Floats, Ints, kernel

HORIZONS_S = (3_600, 86_400, 604_800)
MAX_LAG = 3
LAGS = 2 * MAX_LAG + 1
MIN_POINTS = 5
MIN_WINDOWS = 3
PEARSON_WEIGHT, SPEARMAN_WEIGHT, CONCORDANCE_WEIGHT = 0.4, 0.3, 0.3

_NOISE = 1e-12
_TIE_ORDER = (0, 1, -1, 2, -2, 3, -3)


@dataclass(frozen=True, slots=True)
class HorizonIndex:
    seconds: int
    ppi: float | None
    composites: Floats
    """One for each window in which both prices varied."""
    lags: Ints
    """The best lag of each, in steps. Positive means that the follower moved later."""
    skipped: int


@dataclass(frozen=True, slots=True)
class Parallelism:
    headline: HorizonIndex | None
    reason: str | None = None

    @property
    def ppi(self) -> float | None:
        return self.headline.ppi if self.headline else None


def window_layout(length: int, step_s: int, horizon_s: int) -> tuple[int, int]:
    """The points in a window and the number of whole windows, which is 0 if they are too short."""
    points = horizon_s // step_s
    return points, length // points if points >= MIN_POINTS else 0


def horizon_index(leader: Returns, follower: Returns, step_s: int, horizon_s: int) -> HorizonIndex:
    points, windows = window_layout(follower.length, step_s, horizon_s)
    composites, lags = _scan(follower.cells, follower.values, leader.cells, leader.values, points, windows)
    ppi = median(composites) if len(composites) else None
    return HorizonIndex(horizon_s, ppi, composites, lags, windows - len(composites))


def parallelism(
    leader: Returns, follower: Returns, step_s: int, horizons_s: tuple[int, ...] = HORIZONS_S
) -> Parallelism:
    """The index at the longest horizon that has enough windows."""
    if reason := too_flat(leader, follower):
        return Parallelism(None, reason)
    for horizon_s in reversed(horizons_s):
        index = horizon_index(leader, follower, step_s, horizon_s)
        if len(index.composites) >= MIN_WINDOWS:
            return Parallelism(index)
    if horizons_s[-1] // step_s < MIN_POINTS:
        return Parallelism(None, f"Rows are too far apart: no window holds {MIN_POINTS} returns.")
    if all(window_layout(follower.length, step_s, seconds)[1] < MIN_WINDOWS for seconds in horizons_s):
        return Parallelism(None, f"The history is too short: it holds fewer than {MIN_WINDOWS} windows.")
    return Parallelism(None, f"Too few changes: both prices move in fewer than {MIN_WINDOWS} windows.")


@kernel
def composite(pearson: float, spearman: float, concordance: float) -> float:
    return (
        PEARSON_WEIGHT * max(pearson, 0.0)
        + SPEARMAN_WEIGHT * max(spearman, 0.0)
        + CONCORDANCE_WEIGHT * max(2 * concordance - 1, 0.0)
    )


@kernel
def _scan(
    cells: Ints, values: Floats, lead_cells: Ints, lead_values: Floats, points: int, windows: int
) -> tuple[Floats, Ints]:
    composites, lags = np.empty(len(cells)), np.empty(len(cells), np.int64)
    used = high = lead_low = lead_high = 0
    while high < len(cells) and cells[high] < points * windows:
        low, first = high, cells[high] // points * points
        while high < len(cells) and cells[high] < first + points:
            high += 1
        while lead_low < len(lead_cells) and lead_cells[lead_low] < first - MAX_LAG:
            lead_low += 1
        while lead_high < len(lead_cells) and lead_cells[lead_high] < first + points + MAX_LAG:
            lead_high += 1
        near_cells, near_values = lead_cells[lead_low:lead_high], lead_values[lead_low:lead_high]
        best, lag = _best_lag(cells[low:high], values[low:high], near_cells, near_values, first, points)
        composites[used], lags[used] = best, lag
        used += best >= 0
    return composites[:used], lags[:used]


@kernel
def _best_lag(
    cells: Ints, values: Floats, lead_cells: Ints, lead_values: Floats, first: int, points: int
) -> tuple[float, int]:
    """The window's largest composite and its lag; -1 where a side is constant."""
    scores, zero_score = rank_scores(values, points - len(values))
    total, spread, rank_spread = _moments(values, scores, zero_score, points)
    if spread == 0 or len(lead_cells) == 0:
        return -1.0, 0
    lead_scores, lead = _lagged_windows(lead_cells, lead_values, first, points)
    products = _cross_products(cells, values, scores, zero_score, lead_cells, lead_values, lead_scores)
    best, best_lag = -1.0, 0
    for lag in _TIE_ORDER:
        row = MAX_LAG - lag
        if lead[row, 1] == 0:
            continue
        pearson = (products[row, 0] - total * lead[row, 0] / points) / math.sqrt(spread * lead[row, 1])
        rank_product = products[row, 1] - points * zero_score * lead[row, 3]
        spearman = rank_product / math.sqrt(rank_spread * lead[row, 2])
        value = composite(pearson, spearman, products[row, 2] / max(products[row, 3], 1.0))
        if value > best + _NOISE:
            best, best_lag = value, lag
    return min(best, 1.0), best_lag


@kernel
def _lagged_windows(cells: Ints, values: Floats, first: int, points: int) -> tuple[Floats, Floats]:
    """A row for each of the leader's windows, earliest first.

    Returns every value's score above zero's, and the window's three moments with zero's score.
    """
    size = len(values)
    scores, zero_score = rank_scores(values, points + 2 * MAX_LAG - size)
    low, high = 0, size
    # Cut the widest window down to the earliest, by swapping its last values for zeros and dropping those.
    while high > 0 and cells[high - 1] >= first + points - MAX_LAG:
        high -= 1
        zero_score += swap(scores, values, values[high], 0.0)
    for index in range(size):
        scores[index] -= 2 * MAX_LAG * sign(values[index])
    above_zero, moments = np.empty((LAGS, size)), np.empty((LAGS, 4))
    for row in range(LAGS):
        moments[row, 0], moments[row, 1], moments[row, 2] = _moments(
            values[low:high], scores[low:high], zero_score, points
        )
        moments[row, 3] = zero_score
        for index in range(size):
            above_zero[row, index] = scores[index] - zero_score
        edge, leaving, entering = first - MAX_LAG + row, 0.0, 0.0
        if low < size and cells[low] == edge:
            leaving, low = values[low], low + 1
        if high < size and cells[high] == edge + points:
            entering, high = values[high], high + 1
        if leaving != entering:
            zero_score += swap(scores, values, leaving, entering)
    return above_zero, moments


@kernel
def _cross_products(
    cells: Ints,
    values: Floats,
    scores: Floats,
    zero_score: float,
    lead_cells: Ints,
    lead_values: Floats,
    lead_scores: Floats,
) -> Floats:
    """Over the cells where both moved, by lag: products of returns and of scores, agreements, and cells."""
    products = np.zeros((LAGS, 4))
    low = 0
    for index in range(len(cells)):
        cell, value, score = cells[index], values[index], scores[index] - zero_score
        while low < len(lead_cells) and lead_cells[low] < cell - MAX_LAG:
            low += 1
        other = low
        while other < len(lead_cells) and lead_cells[other] <= cell + MAX_LAG:
            row = lead_cells[other] - cell + MAX_LAG
            product = value * lead_values[other]
            products[row, 0] += product
            products[row, 1] += score * lead_scores[row, other]
            products[row, 2] += product > 0
            products[row, 3] += 1
            other += 1
    return products


@kernel
def _moments(values: Floats, scores: Floats, zero_score: float, points: int) -> tuple[float, float, float]:
    """The sum of returns, their centred sum of squares (0 if constant), and that of the scores."""
    total = squares = 0.0
    rank_spread = (points - len(values)) * zero_score * zero_score
    for index in range(len(values)):
        total += values[index]
        squares += values[index] * values[index]
        rank_spread += scores[index] * scores[index]
    spread = squares - total * total / points
    return total, spread if spread > _NOISE * squares else 0.0, rank_spread
