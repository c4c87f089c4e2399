"""Medians and ranks, written as kernels so that other kernels can call them.

The median compiles and runs several times faster than numba's own. Ranks are kept as scores: a value's
score is the sum of sign(value - other) over its window. Scores are centred, so they correlate as
mid-ranks do, and they can be updated as a window slides.
"""

import numpy as np

from undercut.core.arrays import Floats, Ints, inner_kernel, kernel

_SORT_ABOVE = 160
_BUCKETS_A_VALUE = 3

SearchIndex = tuple[Floats, Ints, float]
"""Rising values and then infinity; how many lie before each of some equal buckets; and buckets to a unit."""


@kernel
def median(values: Floats) -> float:
    """NaN for no values."""
    size = len(values)
    if size == 0:
        return np.nan
    upper = order_statistic(values, size // 2)
    if size % 2:
        return upper
    below, lower = 0, -np.inf
    for value in values:
        below += value < upper
        lower = max(lower, value if value < upper else -np.inf)
    return (lower + upper) / 2 if below == size // 2 else upper


@kernel
def order_statistic(values: Floats, rank: int) -> float:
    """The value at `rank`, from 0, in sorted order."""
    size = len(values)
    source, smaller, larger = values, np.empty(size), np.empty(size)
    while True:
        first, middle, last = source[size // 4], source[size // 2], source[3 * size // 4]
        pivot = max(min(first, middle), min(max(first, middle), last))
        below = above = 0
        # Writing every value to both sides leaves no branch to mispredict.
        for index in range(size):
            value = source[index]
            smaller[below] = larger[above] = value
            below += value < pivot
            above += value > pivot
        if rank < below:
            source, size = smaller, below
        elif rank < size - above:
            return float(pivot)
        else:
            source, rank, size = larger, rank - (size - above), above


@kernel
def search_index(rising: Floats) -> SearchIndex:
    """With it a search takes a few steps, where bisection mispredicts a dozen."""
    size = len(rising)
    values, before = np.empty(size + 1), np.zeros(_BUCKETS_A_VALUE * size + 2, np.int64)
    for row in range(size):
        values[row] = rising[row]
    values[size] = np.inf
    scale = _BUCKETS_A_VALUE * size / (values[size - 1] - values[0] + 1) if size else 1.0
    for row in range(size):
        before[min(int((values[row] - values[0]) * scale), len(before) - 2) + 1] = row + 1
    most = 0
    for bucket in range(len(before)):
        before[bucket] = most = max(most, before[bucket])
    return values, before, scale


@inner_kernel
def count_up_to(values: Floats, before: Ints, scale: float, value: float) -> int:
    """How many values of a `SearchIndex` are no larger than this one."""
    bucket = np.uint64(min(max((value - values[0]) * scale, 0.0), len(before) - 2.0))
    low = before[bucket]
    low += values[np.uint64(low)] <= value
    if values[np.uint64(low)] <= value:
        high = before[bucket + np.uint64(1)]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if values[middle] <= value else (low, middle)
    return int(low)


@kernel
def rank_scores(values: Floats, zeros: int) -> tuple[Floats, float]:
    """The score of each value, and of zero, among `values` and `zeros` zeros."""
    size = len(values)
    scores = np.empty(size)
    if size > _SORT_ABOVE:
        order = np.argsort(values)
        low = high = 0
        for position in range(size):
            if position == high:
                low = high
                while high < size and values[order[high]] == values[order[low]]:
                    high += 1
            scores[order[position]] = low + high - size
    else:
        for index in range(size):
            score = 0
            for other in range(size):
                score += sign(values[index] - values[other])
            scores[index] = score
    zero_score = 0.0
    for index in range(size):
        scores[index] += zeros * sign(values[index])
        zero_score -= sign(values[index])
    return scores, zero_score


@kernel
def swap(scores: Floats, values: Floats, leaving: float, entering: float) -> int:
    """Update the scores as one value replaces another in the window. Returns the change in zero's."""
    for index in range(len(values)):
        scores[index] += sign(values[index] - entering) - sign(values[index] - leaving)
    return sign(leaving) - sign(entering)


@kernel
def sign(value: float) -> int:
    return int(value > 0) - int(value < 0)
