"""Price paths, and the sellers who set them: alone, by a timetable, after a rival or after a cost."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

import numpy as np
from numpy.random import Generator

from undercut.core.arrays import Bools, Floats

MINUTE = 60.0
HOUR = 3_600.0
DAY = 86_400.0
WEEK = 7 * DAY

Range = tuple[float, float]
FAST = (2, 4 * MINUTE)


@dataclass(frozen=True)
class Track:
    """A price, or more often its log, that holds from each time until the next. Times are seconds from 0."""

    times: Floats
    values: Floats

    @classmethod
    def from_steps(cls, times: Floats, steps: Floats) -> "Track":
        order = np.argsort(times, kind="stable")
        return cls(np.r_[0.0, times[order]], np.r_[0.0, np.cumsum(steps[order])])

    def at(self, times: Floats) -> Floats:
        return self.values[np.searchsorted(self.times, times, side="right") - 1]

    def moves(self) -> tuple[Floats, Floats]:
        """The time and size of each change."""
        steps = np.diff(self.values)
        return self.times[1:][steps != 0], steps[steps != 0]

    def __add__(self, other: "Track") -> "Track":
        times = np.union1d(self.times, other.times)
        return Track(times, self.at(times) + other.at(times))


@dataclass(frozen=True)
class Setting:
    """What the sellers of one market share."""

    span: float
    size: float
    """A typical price move, as a fraction."""


Response = Callable[[Generator, Setting, Track], Track]
"""Draws a seller who watches the given leader."""


def log_uniform(rng: Generator, bounds: Range) -> float:
    return float(np.exp(rng.uniform(*np.log(bounds))))


def whole(rng: Generator, low: int, high: int) -> int:
    """Both ends included."""
    return int(rng.integers(low, high + 1))


def draw_setting(rng: Generator, days: tuple[int, int] = (84, 126)) -> Setting:
    return Setting(whole(rng, *days) * DAY, log_uniform(rng, (0.006, 0.03)))


def draw_seller_count(rng: Generator) -> int:
    return whole(rng, 2, 8)


def arrivals(rng: Generator, span: float, per_day: float, activity: Floats | None = None) -> Floats:
    """Poisson times. `activity` multiplies each day's rate."""
    days = np.arange(round(span / DAY))
    counts = rng.poisson(per_day * (np.ones(len(days)) if activity is None else activity))
    return np.sort((np.repeat(days, counts) + rng.random(counts.sum())) * DAY)


def shocks(rng: Generator, number: int, size: float) -> Floats:
    """Moves with mean zero, from symmetric ones to a few large rises among many small cuts."""
    rise_share = rng.uniform(0.3, 0.5)
    scales = np.where(rng.random(number) < rise_share, 0.5 / rise_share, -0.5 / (1 - rise_share))
    return size * scales * rng.lognormal(0, rng.uniform(0.1, 0.6), number)


def wander(rng: Generator, times: Floats, size: float) -> Track:
    """A price that moves at `times` and is drawn back to where it began."""
    persistence = rng.uniform(0.85, 0.98)
    moves = shocks(rng, len(times), size * rng.uniform(0.7, 1.4)).tolist()
    levels = accumulate(moves, lambda level, move: persistence * level + move, initial=0.0)
    return Track(np.r_[0.0, times], np.fromiter(levels, float))


def independent_seller(
    rng: Generator, setting: Setting, per_day: Range, activity: Floats | None = None
) -> Track:
    return wander(rng, arrivals(rng, setting.span, log_uniform(rng, per_day), activity), setting.size)


def independent_sellers(
    rng: Generator, setting: Setting, per_day: Range, number: int | None = None
) -> list[Track]:
    number = draw_seller_count(rng) if number is None else number
    return [independent_seller(rng, setting, per_day) for _ in range(number)]


def sawtooth(rng: Generator, setting: Setting) -> Track:
    """Small cuts, then a jump back to the top once the seller's own floor is reached."""
    times = arrivals(rng, setting.span, log_uniform(rng, (1, 6)))
    cuts = 0.5 * setting.size * rng.lognormal(0, 0.3, len(times))
    depth = setting.size * rng.uniform(2, 6)
    start = -depth * rng.random()
    levels = accumulate(
        cuts.tolist(), lambda level, cut: level - cut if level > -depth else 0.0, initial=start
    )
    return Track(np.r_[0.0, times], np.fromiter(levels, float))


@dataclass(frozen=True)
class SurchargeSchedule:
    """The log surcharge that is due from each time on."""

    times: Floats
    surcharges: Floats
    lateness: Range
    """The range of a seller's usual delay in switching."""

    def starting(self, start: float) -> "SurchargeSchedule":
        due = self.times >= start
        return replace(self, times=self.times[due], surcharges=self.surcharges[due])

    def moved(self, start: float, by: float) -> "SurchargeSchedule":
        return replace(self, times=np.where(self.times >= start, self.times + by, self.times))


def daily_tariff(rng: Generator, setting: Setting) -> SurchargeSchedule:
    """Two to four switches a day, on the hour."""
    hours = np.sort(rng.choice(np.arange(2, 24, 2), whole(rng, 2, 4), replace=False)) + whole(rng, 0, 1)
    surcharges = rng.permutation(np.linspace(0, rng.uniform(0.02, 0.1), len(hours)))
    days = np.arange(0, setting.span, DAY)
    times = np.add.outer(days, hours * HOUR).ravel()
    return SurchargeSchedule(times, np.tile(surcharges, len(days)), lateness=(1, 30 * MINUTE))


def weekday_tariff(rng: Generator, setting: Setting) -> SurchargeSchedule:
    """A dear weekend, a weekly jump that then erodes, or a level for each day."""
    shapes = (np.r_[np.zeros(5), 1, 1], np.linspace(1, 0, 7), rng.random(7))
    surcharges = np.roll(shapes[whole(rng, 0, 2)], whole(rng, 0, 6)) * rng.uniform(0.03, 0.12)
    days = np.arange(0, setting.span, DAY)
    return SurchargeSchedule(
        days + whole(rng, 0, 9) * HOUR, np.resize(surcharges, len(days)), (MINUTE, 8 * HOUR)
    )


def timetabled_sellers(rng: Generator, setting: Setting, timetable: SurchargeSchedule) -> list[Track]:
    """Each also makes moves of its own."""
    return [
        keep_timetable(rng, timetable) + independent_seller(rng, setting, (0.3, 4))
        for _ in range(draw_seller_count(rng))
    ]


def keep_timetable(rng: Generator, timetable: SurchargeSchedule) -> Track:
    late = log_uniform(rng, timetable.lateness) * rng.uniform(0.5, 1.5, len(timetable.times))
    return Track(np.r_[0.0, timetable.times + late], np.r_[0.0, timetable.surcharges * rng.uniform(0.7, 1.3)])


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
    return copy + independent_seller(rng, setting, (0.05 * per_day, 0.3 * per_day))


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
    margin = independent_seller(rng, setting, own_per_day)
    when = np.union1d(reviews, margin.times)
    return Track(when, margin.at(when) + rng.uniform(0.6, 1) * cost.at(when))
