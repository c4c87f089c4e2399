"""The parallelism index in three simulated competitive worlds.

The index is free of scale, so its distribution depends only on the grid's length and step. The worlds
share their Gaussian shocks, and a kernel for series that move in every cell scores all three at once.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from undercut.audit.aac.parallelism import HORIZONS_S, LAGS, MAX_LAG, MIN_WINDOWS, composite, window_layout
from undercut.audit.order_statistics import sign
from undercut.core.arrays import Floats, kernel

WORLDS = ("independent", "common_shock", "human_follower")
DRAWS = 199
COMMON_CORRELATION = 0.5
PASS_THROUGH = 0.5
FOLLOWER_DELAY_S = 4 * 3_600
NULL = "Returns are no more parallel than in the simulated competitive world that comes closest to them."

_BATCH_CELLS = 50_000
_BUCKETS_PER_VALUE = 3

# Narrow integers fit more to a vector instruction, and unsigned indices need no check for wrapping.
_Scores = NDArray[np.int32]
_Scratch = NDArray[np.uint32]


@dataclass(frozen=True, order=True, slots=True)
class NullDesign:
    """All that the null distributions depend on. Pairs with equal designs share their draws."""

    points: int
    windows: int
    tail: int
    """Cells after the last window that a lag can reach."""
    delay: int


def null_design(length: int, step_s: int) -> NullDesign:
    """For a grid with a PPI. Simulated prices always move, so the longest horizon that fits is used."""
    layouts = (window_layout(length, step_s, horizon_s) for horizon_s in reversed(HORIZONS_S))
    points, windows = next(layout for layout in layouts if layout[1] >= MIN_WINDOWS)
    delay = max(round(FOLLOWER_DELAY_S / step_s), 1)
    return NullDesign(points, windows, min(length - points * windows, MAX_LAG), delay)


def draw_returns(design: NullDesign, draws: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The leader's returns by draw, and the follower's by draw and world. All have unit variance."""
    length = design.points * design.windows + design.tail
    leader, noise = rng.standard_normal((2, draws, length))
    return leader, _followers(leader, noise, design.delay)


def simulate_nulls(design: NullDesign, rng: np.random.Generator) -> Floats:
    """The index of every draw: a row for each of `WORLDS`."""
    batch = max(_BATCH_CELLS // (design.points * design.windows), 1)
    composites = [
        score_draws(*draw_returns(design, min(batch, DRAWS - done), rng), design.points, design.windows)
        for done in range(0, DRAWS, batch)
    ]
    return np.median(np.concatenate(composites), axis=2).T


def empirical_p(draws: Floats, observed: float) -> Floats:
    """For each world, the share of draws at least as large, counting the observation as one."""
    return np.asarray((1 + (draws >= observed).sum(axis=1)) / (1 + draws.shape[1]))


@kernel
def _followers(leader: Floats, noise: Floats, delay: int) -> Floats:
    draws, length = leader.shape
    followers = np.empty((draws, len(WORLDS), length))
    own_share, unexplained = math.sqrt(1 - COMMON_CORRELATION**2), math.sqrt(1 - PASS_THROUGH**2)
    for draw in range(draws):
        for cell in range(length):
            earlier = leader[draw, cell - delay] if cell >= delay else 0.0
            followers[draw, 0, cell] = noise[draw, cell]
            followers[draw, 1, cell] = COMMON_CORRELATION * leader[draw, cell] + own_share * noise[draw, cell]
            followers[draw, 2, cell] = PASS_THROUGH * earlier + unexplained * noise[draw, cell]
    return followers


@kernel
def score_draws(leader: Floats, followers: Floats, points: int, windows: int) -> Floats:
    """The best composite, by draw, world and window."""
    draws, worlds, length = followers.shape
    best = np.zeros((draws, worlds, windows))
    wide = points + 2 * MAX_LAG
    lead, own = np.empty(wide), np.empty(points)
    lead_scores, scores = np.empty((LAGS, wide), np.int32), np.empty(points, np.int32)
    moments, scratch = np.empty((LAGS, 3)), np.empty((_BUCKETS_PER_VALUE + 2) * wide + 1, np.uint32)
    for draw in range(draws):
        for window in range(windows):
            first = window * points
            for index in range(wide):
                cell = first - MAX_LAG + index
                lead[index] = leader[draw, cell] if 0 <= cell < length else 0.0
            _lagged_windows(lead, lead_scores, moments, scratch)
            for world in range(worlds):
                _centre(followers[draw, world, first : first + points], own)
                _gaussian_scores(own, scores, scratch)
                moves = followers[draw, world, first : first + points]
                best[draw, world, window] = _best_composite(moves, own, scores, lead, lead_scores, moments)
    return best


@kernel
def _best_composite(
    moves: Floats, centred: Floats, scores: _Scores, lead: Floats, lead_scores: _Scores, moments: Floats
) -> float:
    points = len(moves)
    spread, rank_spread = _dot(centred, centred), (points**3 - points) / 3
    best = 0.0
    for row in range(LAGS):
        values, ranks = lead[row : row + points], lead_scores[row, row : row + points]
        rank_product = agreements = 0
        for index in range(points):
            rank_product += scores[index] * ranks[index]
            agreements += moves[index] * values[index] > 0
        pearson = _dot(centred, values) / math.sqrt(spread * moments[row, 0])
        spearman = rank_product / math.sqrt(rank_spread * moments[row, 1])
        best = max(best, composite(pearson, spearman, agreements / moments[row, 2]))
    return best


@kernel
def _lagged_windows(lead: Floats, scores: _Scores, moments: Floats, scratch: _Scratch) -> None:
    """Fill a row for each of the leader's windows: scores; spreads of returns and of scores; cells moved."""
    wide = len(lead)
    points = wide - 2 * MAX_LAG
    _gaussian_scores(lead[:points], scores[0, :points], scratch)
    # Zeros from before the sample are the only ties in the first window. They sit in index order.
    padding = MAX_LAG if lead[0] == 0 else 0
    for index in range(padding):
        scores[0, index] += padding - 1 - 2 * index
    total = squares = 0.0
    for value in lead[:points]:
        total += value
        squares += value * value
    zeros = padding
    for row in range(LAGS):
        if row:
            leaving, entering = lead[row - 1], lead[row + points - 1]
            _slide(lead[row : row + points], scores[row - 1, row:], scores[row, row:], leaving)
            total += entering - leaving
            squares += entering * entering - leaving * leaving
            zeros += int(entering == 0) - int(leaving == 0)
        moments[row, 0] = squares - total * total / points
        moments[row, 1] = (points**3 - points - zeros**3 + zeros) / 3
        moments[row, 2] = points - zeros


@kernel
def _slide(values: Floats, before: _Scores, after: _Scores, leaving: float) -> None:
    """Scores of a window that has lost `leaving` and gained its last value."""
    last = len(values) - 1
    entering, score = values[last], 0
    for index in range(last):
        change = sign(values[index] - entering)
        after[index] = before[index] + change - sign(values[index] - leaving)
        score -= change
    after[last] = score


@kernel
def _gaussian_scores(values: Floats, scores: _Scores, scratch: _Scratch) -> None:
    """Rank scores of distinct standard normal values, in linear time: buckets put them almost in order."""
    size = len(values)
    buckets = _BUCKETS_PER_VALUE * size
    bucket, order, starts = scratch[:size], scratch[size : 2 * size], scratch[2 * size : 2 * size + buckets]
    for index in range(buckets):
        starts[index] = 0
    for index in range(size):
        bucket[index] = int(min(max((values[index] + 3) * (buckets / 6), 0.0), buckets - 1.0))
    for index in range(size):
        starts[bucket[index]] += 1
    total = 0
    for index in range(buckets):
        starts[index], total = total, total + starts[index]
    for index in range(size):
        order[starts[bucket[index]]] = index
        starts[bucket[index]] += 1
    for position in range(1, size):
        item, place = order[position], position
        while place > 0 and values[order[place - 1]] > values[item]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = item
    for position in range(size):
        scores[order[position]] = 2 * position + 1 - size


@kernel
def _centre(values: Floats, centred: Floats) -> None:
    total = 0.0
    for value in values:
        total += value
    for index in range(len(values)):
        centred[index] = values[index] - total / len(values)


@kernel
def _dot(first: Floats, second: Floats) -> float:
    # Four running sums keep the processor busy, where one would wait on each addition.
    a = b = c = d = 0.0
    whole = len(first) // 4
    for group in range(whole):
        a += first[4 * group] * second[4 * group]
        b += first[4 * group + 1] * second[4 * group + 1]
        c += first[4 * group + 2] * second[4 * group + 2]
        d += first[4 * group + 3] * second[4 * group + 3]
    for index in range(4 * whole, len(first)):
        a += first[index] * second[index]
    return a + b + c + d
