"""The one statistic: the share of rises followed beyond chance, (followed - chance) / (1 - chance).

Rises are pooled into blocks of time, and the blocks are the observations.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from undercut.audit.methods.undercut_2.constants import HEAVIEST_BLOCK, SURE_LEVEL
from undercut.core.arrays import Floats, kernel

FIRST, LAST, RISES, MOVES, CHANCE, FOLLOWED = range(6)
"""The columns of a table of blocks. The share answered at each control comes after `FOLLOWED`."""

SURE_Z = float(-ndtri(SURE_LEVEL))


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
def make_blocks(outcomes: Floats, times: Floats, moves: Floats, width: float) -> Floats:
    """A block starts at a rise and lasts for `width`. One with no control in view is left out."""
    shifts = outcomes.shape[1]
    blocks = np.empty((len(times), FOLLOWED + shifts))
    made = first = 0
    while first < len(times):
        if np.isnan(outcomes[first, 0]):
            first += 1
            continue
        end, last, moved = first, first, 0.0
        while end < len(times) and times[end] < times[first] + width:
            if not np.isnan(outcomes[end, 0]):
                last, moved = end, moved + moves[end]
            end += 1
        answered = controls = 0.0
        for shift in range(shifts):
            total = count = 0.0
            for trigger in range(first, end):
                known = not np.isnan(outcomes[trigger, shift] + outcomes[trigger, 0])
                total, count = total + (outcomes[trigger, shift] if known else 0.0), count + known
            blocks[made, FOLLOWED + shift] = total / count if count else np.nan
            if shift:
                answered, controls = answered + total, controls + count
            else:
                blocks[made, RISES] = count
        if controls:
            blocks[made, FIRST], blocks[made, LAST] = times[first], times[last]
            blocks[made, MOVES], blocks[made, CHANCE] = max(moved, 1.0), answered / controls
            made += 1
        first = end
    return blocks[:made]


@kernel
def weigh(blocks: Floats) -> Floats:
    weights = blocks[:, RISES].copy()
    heaviest, heavier = np.inf, 0
    while heavier < min(HEAVIEST_BLOCK, len(weights)):
        below = 0.0
        for weight in weights:
            below = max(below, weight if weight < heaviest else 0.0)
        for weight in weights:
            heavier += weight == below
        heaviest = below
    capped: Floats = np.minimum(weights, heaviest)
    return capped


@kernel
def wilson(rate: float, trials: float, z: float) -> float:
    """The upper limit of a binomial rate, or with a negative `z` the lower."""
    spread = z * math.sqrt(max(rate * (1 - rate), 0.0) / trials + (z / trials) ** 2 / 4)
    return (rate + z * z / (2 * trials) + spread) / (1 + z * z / trials)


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
        squares += weight**2
        per_move += weight**2 / blocks[at, MOVES]
    followed, chance, moves = followed / total, chance / total, total**2 / per_move
    if chance > 1 - 1e-9:
        return 0.0, 0.0, 1.0, followed, 1.0, moves, 1.0, 1.0
    share, scatter = (followed - chance) / (1 - chance), 0.0
    for at, weight in enumerate(weights):
        left = blocks[at, FOLLOWED] - blocks[at, CHANCE] - share * (1 - blocks[at, CHANCE])
        scatter += (weight * left) ** 2
    freedom = max(total**2 / squares - 1, 1.0)
    error = math.sqrt(scatter * (1 + 1 / freedom)) / (total * (1 - chance))
    # Student's quantile, by the Cornish-Fisher expansion.
    z = SURE_Z
    reach = error * (z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2))
    low = min((wilson(followed, moves, -z) - chance) / (1 - chance), share - reach)
    high = max((wilson(followed, moves, z) - chance) / (1 - chance), share + reach)
    return share, low, min(high, 1.0), followed, chance, moves, error, freedom


def share_of(blocks: Floats) -> Share:
    return Share(*measure(blocks))


@kernel
def chance_p(blocks: Floats) -> float:
    """Chernoff's bound on the p-value of the total followed, if in each block the real time is no different
    from its controls. It holds at any size, and needs no random draws."""
    weights = weigh(blocks)
    gaps = blocks[:, FOLLOWED:].copy()
    for at in range(len(gaps)):
        gaps[at] = (gaps[at] - blocks[at, FOLLOWED]) * weights[at] / weights.max()
    low, high, least = 0.0, 64.0, 0.0
    for _ in range(12):
        tilt = math.sqrt(max(low, 0.01) * high)
        value = slope = 0.0
        for at in range(len(gaps)):
            mass = moment = count = 0.0
            for gap in gaps[at]:
                if not np.isnan(gap):
                    term = math.exp(tilt * gap) if gap else 1.0
                    mass, moment, count = mass + term, moment + gap * term, count + 1
            value, slope = value + math.log(mass / count), slope + moment / mass
        least = min(least, value)
        low, high = (tilt, high) if slope < 0 else (low, tilt)
    return math.exp(least)


def is_positive(scores: Floats) -> bool:
    """Whether blocks' scores surely sum to more than they would with random signs."""
    return bool(scores.sum() > SURE_Z * math.sqrt((scores**2).sum()))
