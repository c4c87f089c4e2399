"""What the level worlds share: random processes, calendars and the analyst's file."""

from dataclasses import dataclass
from string import ascii_uppercase
from typing import Self

import numpy as np
import polars as pl
from numpy.random import Generator

from undercut.core.arrays import Floats
from undercut.scoreboard.world import LevelScale, Truth
from undercut.scoreboard.worlds.tracks import log_uniform, whole

PROFIT_LEVEL = LevelScale("Δ", edges=(0.05, 0.15, 0.3, 0.5, 0.7, 0.9))
OVERCHARGE = LevelScale("Overcharge", edges=(0.005, 0.02, 0.035, 0.05, 0.07))
COORDINATED_FROM = 0.5


def truth_at(level: float) -> Truth | None:
    """A level between Nash and 0.5 is neither competitive nor clearly coordinated."""
    return "coordinated" if level >= COORDINATED_FROM else None


def logit_shares(utilities: Floats, axis: int | tuple[int, ...] = -1) -> Floats:
    """The alternatives lie along `axis`. Buying nothing has a utility of 0."""
    odds = np.exp(utilities)
    return np.asarray(odds / (1 + odds.sum(axis=axis, keepdims=True)))


def autoregression(rng: Generator, shape: tuple[int, ...], memory: float, size: float) -> Floats:
    """A stationary first-order autoregression down the first axis, with a standard deviation of `size`."""
    values = rng.normal(0, size, shape)
    for period in range(1, len(values)):
        values[period] = memory * values[period - 1] + np.sqrt(1 - memory**2) * values[period]
    return values


@dataclass(frozen=True)
class PeriodWriter:
    """A currency, and periods that are dated or numbered."""

    money: float
    first_day: np.datetime64 | None
    days: int

    @classmethod
    def draw(cls, rng: Generator, days: int) -> Self:
        first_day = np.datetime64("2018-01-01") + whole(rng, 0, 700)
        return cls(log_uniform(rng, (1, 2_000)), first_day if rng.random() < 0.6 else None, days)

    def times(self, periods: int) -> np.ndarray:
        numbers = np.arange(periods)
        return numbers + 1 if self.first_day is None else self.first_day + self.days * numbers

    def span(self, first: int, last: int) -> str:
        """As the option `reference` takes it. Periods count from 0."""
        times = self.times(last + 1)
        return f"{times[first]}..{times[last]}"

    def amounts(self, values: Floats) -> Floats:
        """Rounded to a coin of 0.01 to 0.1% of a price."""
        return np.round(self.money * values, 3 - int(np.log10(self.money)))

    def table(self, prices: Floats, costs: Floats | None = None, **columns: Floats) -> pl.DataFrame:
        """From arrays that are [period, seller], or broadcast to it."""
        periods, sellers = prices.shape
        money = {"price": prices} | ({} if costs is None else {"cost": costs})
        columns = {name: self.amounts(values) for name, values in money.items()} | columns
        return pl.DataFrame(
            {
                "time": np.repeat(self.times(periods), sellers),
                "seller": np.tile(list(ascii_uppercase[:sellers]), periods),
                **{name: np.broadcast_to(values, prices.shape).ravel() for name, values in columns.items()},
            }
        )


def noisy_sales(rng: Generator, expected: Floats) -> Floats:
    """With 2 to 15% of noise, or as counts of 30 to 1,000 a period."""
    if rng.random() < 0.3:
        return np.asarray(rng.poisson(expected * log_uniform(rng, (30, 1_000)) / expected.mean()), float)
    return np.asarray(1_000 * expected * rng.lognormal(0, log_uniform(rng, (0.02, 0.15)), expected.shape))
