"""The stretch of periods whose values stand out most, and how often shuffled periods stand out as much."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from undercut.audit.reactions import ROUNDING
from undercut.core.arrays import Floats, Ints, inner_kernel, kernel

PERMUTATIONS = 199
LEVEL = 0.01
MIN_SPELL = 14

_WHOLE_SCORES = 1e6
"""Whole numbers add up exactly in any order, so a shuffle that ties with the data counts as a tie."""
_STRONGER_ALLOWED = round(LEVEL * (PERMUTATIONS + 1)) - 1

Streams = Callable[[str], np.random.Generator]
"""A test's own random stream, by name. It is made only if the test gets as far as shuffling."""


@dataclass(frozen=True, slots=True)
class ScannedStretch:
    start: int
    stop: int
    _scores: Floats
    _candidates: Ints
    _either_way: bool

    def p_value(self, rng: np.random.Generator) -> float | None:
        """Allows for the search. None when it is above `LEVEL`, which a few shuffles usually settle."""
        stronger = _shuffle(self._scores, self._candidates, self._either_way, rng)
        return (1 + stronger) / (1 + PERMUTATIONS) if stronger <= _STRONGER_ALLOWED else None


def ranked(values: Floats) -> Floats:
    """Centred ranks, so that no single period can make a stretch stand out."""
    rounded = np.rint(values / ROUNDING)
    ordered = np.sort(rounded)
    return (ordered.searchsorted(rounded) + ordered.searchsorted(rounded, "right") - len(values)) * 1.0


def scale_ranked(values: Floats) -> Floats:
    """Centred Savage scores: ranks that weigh the large values more, which suits a change of scale."""
    scores: Floats = -np.log(len(values) + 1 - ranked(values))
    return np.rint((scores - float(scores.mean())) * _WHOLE_SCORES)


def highest(scores: Floats, candidates: Ints, either_way: bool = False) -> ScannedStretch:
    """The candidate (start, stop) with the highest scores or, if `either_way`, the most extreme."""
    start, stop = candidates[_best(scores, candidates, either_way)].tolist()
    return ScannedStretch(start, stop, scores, candidates, either_way)


@lru_cache(maxsize=512)
def endings(size: int, margin: int) -> Ints:
    """Every stretch that runs to the end and leaves `margin` on each side of its start."""
    starts = np.arange(margin, size - margin + 1)
    return np.column_stack((starts, np.full(len(starts), size)))


@lru_cache(maxsize=512)
def spells(size: int) -> Ints:
    """Stretches of `MIN_SPELL` or more, up to three quarters of the whole. Longer ones are spaced wider."""
    found, length = [], MIN_SPELL
    while length <= 0.75 * size:
        starts = [*range(0, size - length, length // MIN_SPELL), size - length]
        found += [(start, start + length) for start in starts]
        length = round(length * 1.2)
    return np.array(found, dtype=np.int64)


@kernel
def _best(scores: Floats, candidates: Ints, either_way: bool) -> int:
    weights, totals = _weights(candidates, len(scores)), np.zeros(len(scores) + 1)
    return _peak(scores, candidates, weights, either_way, totals)[1]


@kernel
def _shuffle(scores: Floats, candidates: Ints, either_way: bool, rng: np.random.Generator) -> int:
    """How many shuffles reach the observed peak, counting no further than is needed."""
    size = len(scores)
    weights, totals, shuffled = _weights(candidates, size), np.zeros(size + 1), scores.copy()
    observed, stronger = _peak(scores, candidates, weights, either_way, totals)[0], 0
    for _ in range(PERMUTATIONS):
        for index in range(size - 1, 0, -1):
            other = int(rng.random() * (index + 1))
            shuffled[index], shuffled[other] = shuffled[other], shuffled[index]
        stronger += _peak(shuffled, candidates, weights, either_way, totals)[0] >= observed
        if stronger > _STRONGER_ALLOWED:
            break
    return stronger


@kernel
def _weights(candidates: Ints, size: int) -> Floats:
    """They give every stretch's sum the same variance under shuffling."""
    weights = np.empty(len(candidates))
    for index in range(len(candidates)):
        length = candidates[index, 1] - candidates[index, 0]
        weights[index] = 1 / math.sqrt(length * (size - length))
    return weights


@inner_kernel
def _peak(
    scores: Floats, candidates: Ints, weights: Floats, either_way: bool, totals: Floats
) -> tuple[float, int]:
    total = 0.0
    for index in range(len(scores)):
        total += scores[index]
        totals[index + 1] = total
    peak, best = -np.inf, 0
    for index in range(len(candidates)):
        value = (totals[candidates[index, 1]] - totals[candidates[index, 0]]) * weights[index]
        value = abs(value) if either_way else value
        if value > peak:
            peak, best = value, index
    return peak, best
