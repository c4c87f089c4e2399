"""How prices reach an analyst: as a change log, through polls or in a survey, perhaps with gaps."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase

import numpy as np
import polars as pl
from numpy.random import Generator

from undercut.core.arrays import Floats
from undercut.scoreboard.worlds.tracks import DAY, HOUR, Setting, Track, log_uniform, whole

FIRST_START_DAY = 17_897  # 2019-01-01
LAST_START_DAY = 18_992  # 2021-12-31
FETCH_S = (1, 8)
NAMES = ("Alder", "Birch", "Cedar", "Dogwood", "Elm", "Fir", "Ginkgo", "Hazel", "Ivy", "Juniper")


def draw_start(rng: Generator) -> float:
    """A file's first midnight, in seconds since 1970."""
    return whole(rng, FIRST_START_DAY, LAST_START_DAY) * DAY


def timestamps(seconds: Floats) -> pl.Series:
    """From seconds since 1970, rounded down."""
    return pl.Series(seconds.astype(np.int64) * 1_000_000).cast(pl.Datetime("us", "UTC"))


def polled(rng: Generator, setting: Setting, tracks: Sequence[Track], step: float) -> list[Track]:
    """A scraper visits the sellers in a fixed order, seconds apart, and starts each round a little late."""
    rounds = np.arange(rng.uniform(0, step), setting.span, step)
    rounds += rng.uniform(0, log_uniform(rng, (0.1, 30)), len(rounds))
    turns = rng.permutation(len(tracks)) * rng.uniform(*FETCH_S)
    return [Track(rounds + turn, track.at(rounds + turn)) for track, turn in zip(tracks, turns, strict=True)]


def changes_only(tracks: Sequence[Track]) -> list[Track]:
    changed = (np.r_[True, np.diff(track.values) != 0] for track in tracks)
    return [Track(track.times[new], track.values[new]) for track, new in zip(tracks, changed, strict=True)]


def surveyed(rng: Generator, setting: Setting, tracks: Sequence[Track], step: float) -> list[Track]:
    """Prices read at one hour and filed under the date. Half of all surveys miss up to 10% of visits."""
    dates = np.arange(0, setting.span, step)
    hour = rng.uniform(6, 18) * HOUR
    missed = rng.uniform(0, 0.1) if rng.random() < 0.5 else 0.0
    visits = (dates[rng.random(len(dates)) >= missed] for _ in tracks)
    return [Track(seen, track.at(seen + hour)) for track, seen in zip(tracks, visits, strict=True)]


def with_outages(rng: Generator, setting: Setting, tracks: Sequence[Track]) -> list[Track]:
    """The collector fails one to four times, for all sellers or some, and then reads each afresh."""
    seen = list(tracks)
    turns = rng.permutation(len(seen)) * rng.uniform(*FETCH_S)
    for _ in range(whole(rng, 1, 4)):
        length = rng.uniform(1, 10) * DAY
        start = rng.uniform(DAY, setting.span - length - DAY)
        lost = np.flatnonzero(rng.random(len(seen)) < rng.choice([0.5, 1.0]))
        for seller in lost.tolist():
            times, end = seen[seller].times, start + length + turns[seller]
            times = np.r_[times[times < start], end, times[times > end]]
            seen[seller] = Track(times, tracks[seller].at(times))
    return seen


@dataclass(frozen=True)
class RowWriter:
    """Turns tracks into rows, with real dates and prices rounded to a coin."""

    start: float
    span: float
    usual_price: float
    cost_share: float

    @classmethod
    def draw(cls, rng: Generator, setting: Setting) -> "RowWriter":
        return cls(draw_start(rng), setting.span, log_uniform(rng, (1.2, 500)), rng.uniform(0.4, 0.6))

    def prices(self, rng: Generator, tracks: Sequence[Track], cost: Track | None = None) -> pl.DataFrame:
        """Names are dealt at random, so that they tell nothing of a seller's part."""
        names = [ascii_uppercase[position] for position in rng.permutation(len(tracks))]
        rows = [self._rows(track) for track in tracks]
        times = np.concatenate([row.times for row in rows])
        levels = np.concatenate([row.values + rng.normal(0, 0.01) for row in rows])
        columns = {
            "time": self._stamps(times),
            "seller": pl.Series(names).gather(np.repeat(range(len(rows)), [len(row.times) for row in rows])),
            "price": self._money(levels),
        }
        if cost is not None:
            columns["cost"] = self._money(cost.at(times) + np.log(self.cost_share))
        return pl.DataFrame(columns)

    def costs(self, cost: Track) -> pl.DataFrame:
        rows = self._rows(cost)
        amounts = self._money(rows.values + np.log(self.cost_share))
        return pl.DataFrame({"time": self._stamps(rows.times), "cost": amounts})

    def _rows(self, track: Track) -> Track:
        """The last price in each second of the span."""
        kept = np.r_[np.diff(np.floor(track.times)) > 0, True] & (track.times < self.span)
        return Track(track.times[kept], track.values[kept])

    def _stamps(self, times: Floats) -> pl.Series:
        return timestamps(np.floor(times) + self.start)

    def _money(self, levels: Floats) -> pl.Series:
        return pl.Series(np.round(self.usual_price * np.exp(levels), 3 if self.usual_price < 10 else 2))


def tidy(rng: Generator, setting: Setting, tracks: Sequence[Track]) -> pl.DataFrame:
    return RowWriter.draw(rng, setting).prices(rng, tracks)
