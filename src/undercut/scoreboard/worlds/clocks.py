"""Sellers who keep the same timetable without looking at each other."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from undercut.core.arrays import Floats
from undercut.scoreboard.worlds.tracks import (
    DAY,
    HOUR,
    MINUTE,
    Range,
    Setting,
    Track,
    draw_seller_count,
    log_uniform,
    loner,
    whole,
)


@dataclass(frozen=True)
class Timetable:
    """The log surcharge that is due from each time on."""

    times: Floats
    surcharges: Floats
    lateness: Range
    """The range of a seller's usual delay in switching."""

    def starting(self, start: float) -> "Timetable":
        due = self.times >= start
        return replace(self, times=self.times[due], surcharges=self.surcharges[due])

    def moved(self, start: float, by: float) -> "Timetable":
        return replace(self, times=np.where(self.times >= start, self.times + by, self.times))


def daily_tariff(rng: Generator, setting: Setting) -> Timetable:
    """Two to four switches a day, on the hour."""
    hours = np.sort(rng.choice(np.arange(2, 24, 2), whole(rng, 2, 4), replace=False)) + whole(rng, 0, 1)
    surcharges = rng.permutation(np.linspace(0, rng.uniform(0.02, 0.1), len(hours)))
    days = np.arange(0, setting.span, DAY)
    times = np.add.outer(days, hours * HOUR).ravel()
    return Timetable(times, np.tile(surcharges, len(days)), lateness=(1, 30 * MINUTE))


def weekday_tariff(rng: Generator, setting: Setting) -> Timetable:
    """A dear weekend, a weekly jump that then erodes, or a level for each day."""
    shapes = (np.r_[np.zeros(5), 1, 1], np.linspace(1, 0, 7), rng.random(7))
    surcharges = np.roll(shapes[whole(rng, 0, 2)], whole(rng, 0, 6)) * rng.uniform(0.03, 0.12)
    days = np.arange(0, setting.span, DAY)
    return Timetable(days + whole(rng, 0, 9) * HOUR, np.resize(surcharges, len(days)), (MINUTE, 8 * HOUR))


def timekeepers(rng: Generator, setting: Setting, timetable: Timetable) -> list[Track]:
    """Each also makes moves of its own."""
    return [keep(rng, timetable) + loner(rng, setting, (0.3, 4)) for _ in range(draw_seller_count(rng))]


def keep(rng: Generator, timetable: Timetable) -> Track:
    late = log_uniform(rng, timetable.lateness) * rng.uniform(0.5, 1.5, len(timetable.times))
    return Track(np.r_[0.0, timetable.times + late], np.r_[0.0, timetable.surcharges * rng.uniform(0.7, 1.3)])
