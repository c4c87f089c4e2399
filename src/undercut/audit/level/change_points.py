"""Finding and dating lasting steps in a series whose errors may wander.

A step is weighed against every error process on a grid, up to a random walk, by a Bayes factor that is
averaged over all dates. So the search for the date is paid for, and slow drift is not taken for a step.
The processes are defined by their spectra in the cosine basis, in which every fit is a weighted one.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from undercut.audit.level.averages import known_median
from undercut.audit.level.constants import (
    MEMORIES,
    MOST_SHIFTS,
    NOISE_RATIOS,
    REGIMES,
    SHIFT_ODDS,
    SHORTEST_REGIME,
    STEP_SIGNALS,
)
from undercut.audit.level.regression import basis_of
from undercut.audit.level.uncertainty import TAIL
from undercut.core.arrays import Floats

_ROUNDING = 1e-4


@dataclass(frozen=True, slots=True)
class ChangePoint:
    """Positions of the first period at the new level: the likeliest, and a 95% interval."""

    at: int
    earliest: int
    latest: int
    size: float
    p: float


def shortest_regime(count: int) -> int:
    return max(SHORTEST_REGIME, count // REGIMES)


def find_change_points(
    values: Floats, regressors: Floats, plain: Floats, smallest: float
) -> list[ChangePoint]:
    """In order of time. `values` are of the order of 1, with no blanks.

    A step must also show, at `smallest` or more, in the nearby medians of `plain`. That keeps
    out brief jumps, to which a fit under persistent errors gives great weight.
    """
    count = len(values)
    cosines, steps, weights = _cosine_basis(count)
    shortest = shortest_regime(count)
    jumps = _median_jumps(plain, 2 * shortest)
    free = np.zeros(count, dtype=bool)
    free[shortest : count - shortest + 1] = True
    series, columns = cosines @ values, cosines @ regressors
    found: list[ChangePoint] = []
    while free.any() and len(found) < MOST_SHIFTS:
        odds, sizes = _bayes_factors(series, basis_of(columns), steps, weights)
        shown = jumps * np.sign(sizes) >= np.maximum(smallest, np.abs(sizes) / 2)
        if not (free & shown).any():
            break
        factor = np.logaddexp.reduce(odds[free & shown]) - np.log(free.sum())
        if factor < np.log(SHIFT_ODDS):
            break
        at = int(np.where(free & shown, odds, -np.inf).argmax())
        near = free & (np.sign(sizes) == np.sign(sizes[at])) & (np.abs(np.arange(count) - at) <= 2 * shortest)
        chances = np.cumsum(np.exp(np.where(near, odds - odds[near].max(), -np.inf)))
        earliest, latest = np.searchsorted(chances / chances[-1], [TAIL, 1 - TAIL])
        p = float(np.exp(-factor))
        found.append(ChangePoint(at, min(int(earliest), at), max(int(latest), at), float(sizes[at]), p))
        columns = np.column_stack([columns, steps[:, at]])
        free[max(at - shortest + 1, 0) : at + shortest] = False
    return sorted(found, key=lambda step: step.at)


def _bayes_factors(series: Floats, columns: Floats, steps: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """For a step at each date, the log of its Bayes factor, and its size. The first axis below is process."""
    degrees = len(series) - columns.shape[1]
    weighted = weights[:, None, :] * columns.T
    gram = weighted @ columns
    inverse = np.linalg.inv(gram)
    rest = series - np.matvec(inverse, weighted @ series) @ columns.T
    squares = (weights * rest**2).sum(axis=1) + degrees * _ROUNDING**2
    evidence = (np.log(weights).sum(axis=1) - np.linalg.slogdet(gram)[1] - degrees * np.log(squares)) / 2
    overlap = weighted @ steps
    lengths = np.maximum(weights @ steps**2 - (overlap * (inverse @ overlap)).sum(axis=1), 1e-9)
    scores = (weights * rest) @ steps
    explained = np.minimum(scores**2 / lengths / squares[:, None], 1.0)
    g = np.array(STEP_SIGNALS)[:, None, None]
    factors = -(np.log1p(g) + degrees * np.log1p(-g / (1 + g) * explained)) / 2 - np.log(len(g))
    joint = np.logaddexp.reduce(factors) + (evidence - np.logaddexp.reduce(evidence))[:, None]
    odds = np.logaddexp.reduce(joint)
    return odds, (np.exp(joint - odds) * scores / lengths).sum(axis=0)


@lru_cache(maxsize=8)
def _cosine_basis(count: int) -> tuple[Floats, Floats, Floats]:
    """The cosines without the constant, a step at each date in their terms, and each process's weights."""
    angles = np.pi * np.arange(1, count) / count
    cosines = np.sqrt(2 / count) * np.cos(angles[:, None] * (np.arange(count) + 0.5))
    spectra = [
        1 / (1 + memory**2 - 2 * memory * np.cos(angles)) + noise
        for memory in MEMORIES
        for noise in (NOISE_RATIOS if memory else NOISE_RATIOS[:1])
    ]
    return cosines, np.cumsum(cosines[:, ::-1], axis=1)[:, ::-1].copy(), 1 / np.array(spectra)


def _median_jumps(values: Floats, reach: int) -> Floats:
    """At each position, the median of the next `reach` values less that of the last."""
    padded = np.pad(values, reach, constant_values=np.nan)
    medians = known_median(sliding_window_view(padded, reach).T)
    return np.nan_to_num(medians[reach:-1] - medians[: -reach - 1])
