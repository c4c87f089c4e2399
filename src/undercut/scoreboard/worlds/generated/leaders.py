"""The prices of sellers who look at nobody: simulated, or cut from real histories.

Throughout this package a track holds whole ticks, and changes at whole seconds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from numpy.random import Generator

from undercut.core.arrays import Floats, Ints
from undercut.scoreboard.worlds.generated.design import Leader, MarketDesign
from undercut.scoreboard.worlds.tracks import DAY, HOUR, WEEK, Track, log_uniform, wander

BRISBANE = "brisbane/prices.parquet"
GROCERS = "canada/grocers.parquet"
GERMAN_STATIONS = tuple(f"germany/distant/{station}.csv" for station in (24, 1920, 10957))
REAL_FILES = (BRISBANE, GROCERS, *GERMAN_STATIONS)

CHANGES_A_DAY = {
    "sticky": (0.08, 0.6),
    "busy": (1.5, 8.0),
    "cycling": (0.7, 4.0),
    "promoting": (0.03, 0.15),
    "creeping": (0.5, 2.0),
    "spiking": (0.05, 0.4),
    "resetting": (2.0, 5.0),
}
LEVEL_SPREAD = 0.01
"""How far apart rivals' usual prices are."""
FEWEST_REAL_CHANGES = 16


def posted(times: Floats, prices: Floats, span: float) -> Track:
    """The changes that a seller would post. The earliest price also holds from the start."""
    order = np.argsort(times, kind="stable")
    times, prices = np.maximum(np.ceil(times[order]), 0), np.maximum(np.rint(prices[order]), 1)
    times[0] = 0
    kept = (times < span) & np.append(times[1:] != times[:-1], True)
    times, prices = times[kept], prices[kept]
    changed = np.append(True, prices[1:] != prices[:-1])
    return Track(times[changed], prices[changed])


def scaled(track: Track, factor: Track, span: float) -> Track:
    product = _product(track, factor)
    return posted(product.times, product.values, span)


def poisson_times(rng: Generator, span: float, number: float) -> Floats:
    """`number` is the count expected."""
    return np.sort(rng.uniform(1, span, rng.poisson(number)))


def spells(starts: Floats, ends: Floats, factors: Floats) -> Track:
    """A factor that is 1 outside the spells. A spell ends early if the next one starts."""
    ends = np.minimum(ends, np.append(starts[1:], np.inf))
    times = np.append(0.0, np.column_stack([starts, ends]))
    return Track(times, np.append(1.0, np.column_stack([factors, np.ones(len(starts))])))


def spell_starts(rng: Generator, span: float, shortest: float, longest: float) -> Floats:
    """Times that are between `shortest` and `longest` apart."""
    starts = np.cumsum(rng.uniform(shortest, longest, int(span / shortest) + 2)) - rng.uniform(0, shortest)
    return starts[starts < span]


@dataclass(frozen=True)
class Leaders:
    """Draws unrelated price series that have one file's kind, pace and size of move."""

    design: MarketDesign
    data: Path | None
    pace: float
    """Changes a day."""
    size: float
    """A typical move, as a fraction."""
    reset_time: float

    @classmethod
    def draw(cls, rng: Generator, design: MarketDesign, data: Path | None) -> "Leaders":
        pace, size = log_uniform(rng, CHANGES_A_DAY[design.leader]), log_uniform(rng, (0.006, 0.04))
        return cls(design, data, pace, size, rng.uniform(0, 5 * HOUR))

    @property
    def span(self) -> float:
        return self.design.weeks * WEEK

    def usual_price(self, rng: Generator) -> float:
        """In ticks, and high enough for the usual move to show."""
        if self.design.real:
            return log_uniform(rng, (300, 1_500) if self.design.leader == "promoting" else (1_400, 2_000))
        return log_uniform(rng, (3_000 if self.design.leader == "creeping" else 400, 30_000))

    def series(self, rng: Generator, price: float, number: int) -> list[Track]:
        if self.design.real:
            assert self.data is not None, "A design with real leaders needs the data folder."
            shapes = _real_library(self.data, self.design.leader).windows(rng, number, self.span)
        else:
            shapes = [_SIMULATED[self.design.leader](rng, self) for _ in range(number)]
        levels = price * np.exp(rng.normal(0, LEVEL_SPREAD, number))
        return [
            posted(shape.times, level * shape.values, self.span)
            for shape, level in zip(shapes, levels, strict=True)
        ]

    def change_times(self, rng: Generator) -> Floats:
        return poisson_times(rng, self.span, self.pace * rng.uniform(0.7, 1.4) * self.span / DAY)


def _wandering(rng: Generator, leaders: Leaders) -> Track:
    logs = wander(rng, leaders.change_times(rng), leaders.size)
    return Track(logs.times, np.exp(logs.values))


def _cycling(rng: Generator, leaders: Leaders) -> Track:
    """Small cuts, and a jump back to about the top after every 5 to 20 of them."""
    times = np.append(0.0, leaders.change_times(rng))
    lengths = np.rint(rng.uniform(5, 20) * rng.uniform(0.6, 1.4, len(times)))
    jumps = np.isin(np.arange(len(times)), np.cumsum(lengths) - rng.integers(lengths[0]))
    return _sawtooth(rng, leaders, times, np.flatnonzero(jumps), top_spread=0.5 * leaders.size)


def _resetting(rng: Generator, leaders: Leaders) -> Track:
    """Cuts through the day, and a return to one ceiling each night."""
    nights = np.arange(0, leaders.span, DAY) + (leaders.reset_time + rng.uniform(0, 3 * HOUR))
    times = np.sort(np.concatenate([[0.0], nights, leaders.change_times(rng)]))
    return _sawtooth(rng, leaders, times, np.searchsorted(times, nights), top_spread=0)


def _sawtooth(rng: Generator, leaders: Leaders, times: Floats, jumps: Ints, top_spread: float) -> Track:
    cuts = np.cumsum(0.4 * leaders.size * rng.lognormal(0, 0.4, len(times)))
    last_jump = np.append(0, jumps)[np.searchsorted(jumps, np.arange(len(times)), side="right")]
    return Track(times, np.exp(rng.normal(0, top_spread, len(times))[last_jump] - cuts + cuts[last_jump]))


def _creeping(rng: Generator, leaders: Leaders) -> Track:
    """Steps of about 0.15%, most of them upward."""
    times = leaders.change_times(rng)
    steps = rng.uniform(0.001, 0.002, len(times)) * np.where(rng.random(len(times)) < 0.85, 1, -1)
    return Track(np.append(0.0, times), np.exp(np.append(0.0, np.cumsum(steps))))


def _promoting(rng: Generator, leaders: Leaders) -> Track:
    starts = spell_starts(rng, leaders.span, 2 * WEEK, 6 * WEEK)
    ends = starts + rng.uniform(3, 10, len(starts)) * DAY
    return _product(_wandering(rng, leaders), spells(starts, ends, rng.uniform(0.7, 0.9, len(starts))))


def _spiking(rng: Generator, leaders: Leaders) -> Track:
    """Rises of about a tenth, which are taken back within days."""
    starts = spell_starts(rng, leaders.span, 4 * DAY, 12 * DAY)
    ends = starts + rng.uniform(0.3, 3, len(starts)) * DAY
    return _product(_wandering(rng, leaders), spells(starts, ends, rng.uniform(1.06, 1.14, len(starts))))


def _product(track: Track, factor: Track) -> Track:
    times = np.union1d(track.times, factor.times)
    return Track(times, track.at(times) * factor.at(times))


_SIMULATED: dict[Leader, Callable[[Generator, Leaders], Track]] = {
    "sticky": _wandering,
    "busy": _wandering,
    "cycling": _cycling,
    "promoting": _promoting,
    "creeping": _creeping,
    "spiking": _spiking,
    "resetting": _resetting,
}


@dataclass(frozen=True)
class _Library:
    """Real series over one period, as shares of their median price."""

    series: list[Track]
    length: float
    """Whole weeks, in seconds."""
    unit: float
    """Series are shifted by whole days or weeks, so they keep their real hours and flyer days."""

    def windows(self, rng: Generator, number: int, span: float) -> list[Track]:
        """Each starts at a date far from the others', so that they share no news. The period wraps around."""
        places = (rng.permutation(number) + rng.uniform(0, 0.3, number)) / number + rng.random()
        starts = np.floor(places % 1 * self.length / self.unit) * self.unit
        chosen = rng.choice(len(self.series), number, replace=number > len(self.series))
        windows = []
        for position, start in zip(chosen, starts, strict=True):
            track = self.series[position]
            times = (track.times - start) % self.length
            inside = times < span
            opening = track.at(np.array([start]))
            windows.append(Track(np.append(0.0, times[inside]), np.append(opening, track.values[inside])))
        return windows


@cache
def _real_library(data: Path, leader: Leader) -> _Library:
    rows = _real_rows(data, leader).filter(pl.col("price") > 0).sort("series", "time", "price")
    seconds = pl.col("time").dt.epoch("s")
    rows = rows.with_columns(time=(seconds - seconds.min() // int(DAY) * int(DAY)).cast(pl.Float64))
    length = rows["time"].to_numpy().max() // WEEK * WEEK
    grouped = rows.group_by("series", maintain_order=True).agg(
        "time", pl.col("price") / pl.col("price").median()
    )
    series = []
    for _, listed_times, listed_prices in grouped.iter_rows():
        times, prices = np.array(listed_times), np.array(listed_prices)
        kept = np.append(True, prices[1:] != prices[:-1]) & (times < length)
        if kept.sum() >= FEWEST_REAL_CHANGES and prices.min() > 0.4 and prices.max() < 2.5:
            series.append(Track(np.append(0.0, times[kept][1:]), prices[kept]))
    series.sort(key=lambda track: len(track.times))
    third = len(series) // 3
    series = {"sticky": series[:third], "cycling": series[-third:]}.get(leader, series)
    return _Library(series, length, WEEK if leader == "promoting" else DAY)


def _real_rows(data: Path, leader: Leader) -> pl.DataFrame:
    """Busy leaders are German stations, and promoting ones grocers. Brisbane has sticky and cycling ones."""
    if leader == "busy":
        stations = (
            pl.read_csv(data / name, separator=";", has_header=False, new_columns=["time", "price"])
            for name in GERMAN_STATIONS
        )
        rows = pl.concat(station.with_columns(series=number) for number, station in enumerate(stations))
        return rows.with_columns(pl.col("time").str.head(19).str.to_datetime("%Y-%m-%d %H:%M:%S"))
    if leader == "promoting":
        listed = pl.scan_parquet(data / GROCERS).drop_nulls(["vendor", "product_name", "current_price"])
        days = listed.group_by(
            series=pl.col("vendor") + pl.col("product_name"), day=pl.col("nowtime").dt.date()
        )
        return days.agg(time=pl.col("nowtime").min(), price=pl.col("current_price").min()).collect()
    return pl.read_parquet(data / BRISBANE).rename({"seller": "series"})
