"""When following started and when it stopped, as the most likely change points in the share followed."""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from undercut.audit.following.shares import CHANCE, FIRST, FOLLOWED, LAST, MOVES
from undercut.core.arrays import Floats

INTERVAL_DROP = 3.68
"""In log likelihood: half the 95% point of the likelihood ratio for a change point (Siegmund 1988)."""
CHANGE_DROP = 2 * INTERVAL_DROP
"""A change must beat no change by this much, as the best of many dates."""


class Change(NamedTuple):
    estimate: float
    earliest: float
    latest: float


def date_following(blocks: Floats, during: float) -> tuple[Change | None, Change | None]:
    """The start and the end, where they show. `during` is a time at which there was following."""
    through = int(blocks[:, FIRST].searchsorted(during, side="right"))
    start = _step_up(blocks[:through])
    first = start[0] if start else 0
    stop = _step_up(blocks[first:][::-1])
    if stop:
        start = _step_up(blocks[: len(blocks) - stop[0]])
    elif through < len(blocks):
        start = _step_up(blocks)
    since = start and Change(blocks[start[0], FIRST], blocks[start[1] - 1, FIRST], blocks[start[2], LAST])
    until = stop and Change(blocks[-1 - stop[0], LAST], blocks[-1 - stop[2], FIRST], blocks[-stop[1], LAST])
    return since, until


def _step_up(blocks: Floats) -> tuple[int, int, int] | None:
    """The first block of a share over twice as high as before, and the earliest and latest it may be."""
    if len(blocks) < 3:
        return None
    moves = blocks[:, MOVES]
    trials, followed, chance = (
        np.cumsum(moves * rate) for rate in (1, blocks[:, FOLLOWED], blocks[:, CHANCE])
    )
    before = trials[:-1], followed[:-1], chance[:-1]
    after = trials[-1] - before[0], followed[-1] - before[1], chance[-1] - before[2]
    gains = _likelihood(*before[:2]) + _likelihood(*after[:2]) - _likelihood(trials[-1], followed[-1])
    gains = np.where(_share(*after) > 2 * _share(*before).clip(0), gains, 0).round(9)
    best = int(gains.argmax())
    # Rises on one day are not independent trials, so the evidence is scaled down by their extra scatter.
    rates = np.where(
        np.arange(len(blocks)) <= best, before[1][best] / before[0][best], after[1][best] / after[0][best]
    )
    spread = (rates * (1 - rates)).sum()
    gains /= max((moves * (blocks[:, FOLLOWED] - rates) ** 2).sum() / spread, 1) if spread > 1e-9 else 1
    if gains[best] < CHANGE_DROP:
        return None
    plausible = np.flatnonzero(gains >= gains[best] - INTERVAL_DROP)
    return best + 1, int(plausible[0]) + 1, int(plausible[-1]) + 1


def _likelihood(trials: Floats, followed: Floats) -> Floats:
    rate = np.clip(followed / trials, 0, 1)
    return np.asarray(trials * (xlogy(rate, rate) + xlogy(1 - rate, 1 - rate)), np.float64)


def _share(trials: Floats, followed: Floats, chance: Floats) -> Floats:
    share: Floats = (followed - chance) / np.maximum(trials - chance, 1e-9)
    return share
