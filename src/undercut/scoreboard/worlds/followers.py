"""Sellers who respond to a rival's moves, or to a cost."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from undercut.core.arrays import Bools, Floats
from undercut.scoreboard.worlds.tracks import (
    DAY,
    HOUR,
    MINUTE,
    Range,
    Setting,
    Track,
    arrivals,
    log_uniform,
    loner,
    shocks,
    wander,
    whole,
)

FAST = (2, 4 * MINUTE)

Response = Callable[[Generator, Setting, Track], Track]
"""Draws a seller who watches the given leader."""


def delays(rng: Generator, number: int, bounds: Range) -> Floats:
    """A seller has a usual delay and strays from it, always within `bounds`."""
    low, high = bounds
    usual = log_uniform(rng, bounds)
    return rng.uniform(max(low, usual / 2), min(high, usual * 2), number)


def copier(rng: Generator, setting: Setting, leader: Track, delay: Range) -> Track:
    """Repeats every move. Half of all copiers add a few moves of their own."""
    times, steps = leader.moves()
    copy = Track.from_steps(times + delays(rng, len(times), delay), steps * rng.uniform(0.8, 1))
    if rng.random() < 0.5:
        return copy
    per_day = len(times) * DAY / setting.span
    return copy + loner(rng, setting, (0.05 * per_day, 0.3 * per_day))


def _follower(
    rng: Generator, setting: Setting, leader: Track, followed: Bools, delay: Range, pass_through: Range
) -> Track:
    """Repeats the moves that `followed` marks. Its own moves draw it back to its own usual price."""
    times, steps = leader.moves()
    answers = times[followed] + delays(rng, int(followed.sum()), delay)
    own = arrivals(rng, setting.span, len(times) * DAY / setting.span * rng.uniform(0.4, 1))
    moves = np.r_[steps[followed] * rng.uniform(*pass_through), shocks(rng, len(own), setting.size)]
    kept = np.r_[np.ones(len(answers)), np.full(len(own), rng.uniform(0.6, 0.85))]
    when = np.r_[answers, own]
    order = np.argsort(when)
    levels = [0.0]
    for share, move in zip(kept[order].tolist(), moves[order].tolist(), strict=True):
        levels.append(share * levels[-1] + move)
    return Track(np.r_[0.0, when[order]], np.array(levels))


def _by_direction(rng: Generator, leader: Track, rises: float, cuts: float) -> Bools:
    """Marks these shares of the leader's rises and cuts."""
    _, steps = leader.moves()
    return rng.random(len(steps)) < np.where(steps > 0, rises, cuts)


def follows_cuts(rng: Generator, setting: Setting, leader: Track) -> Track:
    followed = _by_direction(rng, leader, rises=0, cuts=rng.uniform(0.7, 1))
    return _follower(rng, setting, leader, followed, (5, 3 * HOUR), pass_through=(0.8, 1.1))


def follows_partly(rng: Generator, setting: Setting, leader: Track) -> Track:
    share = rng.uniform(0.1, 0.35)
    followed = _by_direction(rng, leader, rises=share, cuts=share)
    return _follower(rng, setting, leader, followed, (2 * HOUR, 24 * HOUR), pass_through=(0.3, 0.8))


def _ratchet(rng: Generator, setting: Setting, leader: Track) -> Track:
    followed = _by_direction(rng, leader, rises=rng.uniform(0.8, 1), cuts=rng.uniform(0, 0.2))
    return _follower(rng, setting, leader, followed, (10 * MINUTE, 3 * HOUR), pass_through=(0.8, 1))


def _part_time(rng: Generator, setting: Setting, leader: Track) -> Track:
    """Copies 30 to 70% of moves: those in certain hours, those in one stretch of dates, or any."""
    times, _ = leader.moves()
    share = rng.uniform(0.3, 0.7)
    positions = (
        (times / DAY + rng.random()) % 1,
        (times / setting.span - rng.uniform(0, 1 - share)) % 1,
        rng.random(len(times)),
    )
    return _follower(rng, setting, leader, positions[whole(rng, 0, 2)] < share, FAST, pass_through=(0.8, 1))


COPIERS: dict[str, Response] = {
    "fast": partial(copier, delay=FAST),
    "slow": partial(copier, delay=(4 * HOUR, 8 * HOUR)),
    "part-time": _part_time,
    "ratchet": _ratchet,
}


def wholesale_cost(rng: Generator, setting: Setting, per_day: Range = (0.2, 1.5)) -> Track:
    """Moves at any time, or only at the hour when a daily price list comes out."""
    times = arrivals(rng, setting.span, log_uniform(rng, per_day))
    if rng.random() < 0.5:
        times = np.unique(times // DAY) * DAY + whole(rng, 1, 23) * HOUR
    return wander(rng, times, setting.size * rng.uniform(0.8, 1.5))


def cost_taker(
    rng: Generator,
    setting: Setting,
    cost: Track,
    delay: Range = (0.5 * HOUR, 48 * HOUR),
    own_per_day: Range = (0.1, 1.5),
) -> Track:
    """Reprices at the cost of the moment, a while after it moves. Half are slower to pass on a fall."""
    times, steps = cost.moves()
    reluctance = rng.uniform(1, 2) if rng.random() < 0.5 else 1.0
    reviews = times + delays(rng, len(times), delay) * np.where(steps < 0, reluctance, 1.0)
    margin = loner(rng, setting, own_per_day)
    when = np.union1d(reviews, margin.times)
    return Track(when, margin.at(when) + rng.uniform(0.6, 1) * cost.at(when))
