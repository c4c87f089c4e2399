"""The one statistic: the share of rises followed beyond chance, (followed - chance) / (1 - chance).

Rises are pooled into blocks of time, and the blocks are the observations.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from undercut.audit.following.constants import HEAVIEST_BLOCK, SURE_LEVEL
from undercut.core.arrays import Floats, Ints, inner_kernel, kernel

FIRST, LAST, RISES, MOVES, CHANCE, FOLLOWED = range(6)
"""The columns of a table of blocks. The share answered at each control comes after `FOLLOWED`."""

SURE_Z = float(-ndtri(SURE_LEVEL))
_STUDENT = (SURE_Z**3 + SURE_Z) / 4, (5 * SURE_Z**5 + 16 * SURE_Z**3 + 3 * SURE_Z) / 96
"""The Cornish-Fisher terms of Student's quantile, in one over the degrees of freedom."""


class Share(NamedTuple):
    estimate: float
    low: float
    high: float
    followed: float
    chance: float
    moves: float
    """The effective number of separate moves."""
    error: float
    """From the scatter between blocks."""
    freedom: float

    def above(self, least: float) -> float:
        """The p-value against a share of `least`: the larger of a binomial one and one from the scatter."""
        if self.moves == 0 or self.chance >= 1:
            return 1.0
        expected = self.chance + least * (1 - self.chance)
        binomial = (self.followed - expected) / math.sqrt(expected * (1 - expected) / self.moves)
        scatter = (self.estimate - least) / max(self.error, 1e-12)
        return float(max(ndtr(-binomial), stdtr(self.freedom, -scatter)))


@kernel
def cut_blocks(rows: Ints, times: Floats, moves: Floats, width: float, shifts: int) -> tuple[Floats, Floats]:
    """From these rows, in time order. A block starts at a rise and lasts for `width`.

    The caller fills in the answers at each shift, and in the second table how many were known.
    """
    blocks, made, at = np.empty((len(rows), FOLLOWED + shifts)), 0, 0
    while at < len(rows):
        first, start, moved = times[rows[at]], at, 0.0
        while at < len(rows) and times[np.uint64(rows[np.uint64(at)])] < first + width:
            moved, at = moved + moves[np.uint64(rows[np.uint64(at)])], at + 1
        blocks[made, FIRST], blocks[made, LAST] = first, times[rows[at - 1]]
        blocks[made, RISES], blocks[made, MOVES], made = at - start, max(moved, 1.0), made + 1
        for shift in range(shifts):
            blocks[made - 1, FOLLOWED + shift] = 0.0
    return blocks[:made], np.zeros((made, shifts))


@kernel
def as_rates(blocks: Floats, known: Floats) -> Floats:
    """Turns the answers into shares, and drops the blocks that have no control."""
    made = 0
    for at in range(len(blocks)):
        answered = controls = 0.0
        for shift in range(1, known.shape[1]):
            answered, controls = answered + blocks[at, FOLLOWED + shift], controls + known[at, shift]
        if controls:
            for column in range(CHANCE):
                blocks[made, column] = blocks[at, column]
            for shift in range(known.shape[1]):
                total, count = blocks[at, FOLLOWED + shift], known[at, shift]
                blocks[made, FOLLOWED + shift] = total / count if count else np.nan
            blocks[made, CHANCE], made = answered / controls, made + 1
    return blocks[:made]


@kernel
def make_blocks(outcomes: Floats, times: Floats, moves: Floats, width: float, rows: Ints) -> Floats:
    """From these rows of a table by trigger and shift, in which NaN is unknown."""
    scored, count = np.empty(len(rows), np.int64), 0
    for row in rows:
        scored[count], count = row, count + (not np.isnan(outcomes[row, 0]))
    (blocks, known), at = cut_blocks(scored[:count], times, moves, width, outcomes.shape[1]), 0
    for block in range(len(blocks)):
        first, at = at, at + int(blocks[block, RISES])
        for shift in range(outcomes.shape[1]):
            total, count = 0.0, 0
            for one in range(first, at):
                outcome = outcomes[np.uint64(scored[np.uint64(one)]), shift]
                if not np.isnan(outcome):
                    total, count = total + outcome, count + 1
            blocks[block, FOLLOWED + shift], known[block, shift] = total, count
    return as_rates(blocks, known)


@kernel
def weigh(blocks: Floats) -> Floats:
    weights, heaviest, heavier = np.empty(len(blocks)), np.inf, 0
    while heavier < min(HEAVIEST_BLOCK, len(blocks)):
        below = 0.0
        for at in range(len(blocks)):
            below = max(below, blocks[at, RISES] if blocks[at, RISES] < heaviest else 0.0)
        for at in range(len(blocks)):
            weights[at] = min(blocks[at, RISES], below)
            heavier += blocks[at, RISES] == below
        heaviest = below
    return weights


@inner_kernel
def wilson(rate: float, trials: float, z: float) -> float:
    """The upper limit of a binomial rate, or with a negative `z` the lower."""
    spread = z * math.sqrt(max(rate * (1 - rate), 0.0) / trials + z * z / (4 * trials * trials))
    return (rate + z * z / (2 * trials) + spread) / (1 + z * z / trials)


@kernel
def student_quantile(freedom: float) -> float:
    """At `SURE_LEVEL`."""
    return SURE_Z + (_STUDENT[0] + _STUDENT[1] / freedom) / freedom


@kernel
def measure(blocks: Floats) -> tuple[float, float, float, float, float, float, float, float]:
    """The fields of a `Share`. Its interval is the wider of Wilson's and Student's."""
    if len(blocks) == 0:
        return 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0, 1.0
    weights = weigh(blocks)
    total = followed = chance = squares = per_move = 0.0
    for at, weight in enumerate(weights):
        total += weight
        followed += weight * blocks[at, FOLLOWED]
        chance += weight * blocks[at, CHANCE]
        squares += weight * weight
        per_move += weight * weight / blocks[at, MOVES]
    followed, chance, moves = followed / total, chance / total, total * total / per_move
    if chance > 1 - 1e-9:
        return 0.0, 0.0, 1.0, followed, 1.0, moves, 1.0, 1.0
    share, scatter = (followed - chance) / (1 - chance), 0.0
    for at, weight in enumerate(weights):
        left = blocks[at, FOLLOWED] - blocks[at, CHANCE] - share * (1 - blocks[at, CHANCE])
        scatter += weight * left * weight * left
    freedom = max(total * total / squares - 1, 1.0)
    error = math.sqrt(scatter * (1 + 1 / freedom)) / (total * (1 - chance))
    reach, z = error * student_quantile(freedom), SURE_Z
    low = min((wilson(followed, moves, -z) - chance) / (1 - chance), share - reach)
    high = max((wilson(followed, moves, z) - chance) / (1 - chance), share + reach)
    return share, low, min(high, 1.0), followed, chance, moves, error, freedom


def share_of(blocks: Floats) -> Share:
    return Share(*measure(blocks))


@kernel
def chance_p(blocks: Floats) -> float:
    """Chernoff's bound on the p-value of the total followed, if in each block the real time is no different
    from its controls. It holds at any size, and needs no random draws."""
    weights, heaviest = weigh(blocks), 0.0
    for weight in weights:
        heaviest = max(heaviest, weight)
    low, high, least = 0.01, 64.0, 0.0
    for _ in range(10):
        tilt = math.sqrt(low * high)
        value = slope = 0.0
        for at in range(len(blocks)):
            mass = moment = count = 0.0
            for column in range(FOLLOWED, blocks.shape[1]):
                gap = (blocks[at, column] - blocks[at, FOLLOWED]) * weights[at] / heaviest
                if not np.isnan(gap):
                    term = math.exp(tilt * gap) if gap else 1.0
                    mass, moment, count = mass + term, moment + gap * term, count + 1
            value, slope = value + math.log(mass / count), slope + moment / mass
        least = min(least, value)
        low, high = (tilt, high) if slope < 0 else (low, tilt)
    return math.exp(least)


def beats_chance(blocks: Floats, level: float = SURE_LEVEL) -> bool:
    """Whether the blocks' gains over chance surely sum to more than they would with random signs."""
    gains = weigh(blocks) * (blocks[:, FOLLOWED] - blocks[:, CHANCE])
    return bool(gains.sum() > -ndtri(level) * math.sqrt((gains**2).sum()))
