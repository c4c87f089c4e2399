"""A seller's price changes, the gaps in which nobody was looking, and its history period by period."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from undercut.audit.case import Series
from undercut.audit.order_statistics import order_statistic
from undercut.audit.timeline import DAY, Timeline
from undercut.core.arrays import Floats, Ints, kernel

MIN_GAP_S = 7 * DAY
GAP_FACTOR = 6
"""A gap is this many times as long as the third longest of the ten waits around it."""

_EACH_SIDE = 5

MIN_PERIODS = 20

_BLOCK_DAYS = 256


@dataclass(frozen=True, slots=True)
class SellerHistory:
    series: Series
    label: str
    """The seller's name in sentences."""
    end: float
    times: Floats
    """Of each change but those that end a gap, which could have happened at any time in it."""
    moves: Floats
    """Log returns."""
    gaps: Floats
    """A row for each gap: the times of the rows on either side."""

    @classmethod
    def of(cls, series: Series, label: str, end: float) -> "SellerHistory":
        return cls(series, label, end, *_observe(series.times, series.prices, float(end)))


@kernel
def _observe(times: Floats, prices: Floats, end: float) -> tuple[Floats, Floats, Floats]:
    size = len(times)
    waits = np.empty(size)
    for row in range(size):
        waits[row] = (times[row + 1] if row + 1 < size else end) - times[row]
    changed, moves, gaps = np.empty(size), np.empty(size), np.empty((size, 2))
    changes = found = 0
    for row in range(size):
        if waits[row] > MIN_GAP_S and _stands_out(waits, row):
            gaps[found, 0], gaps[found, 1] = times[row], times[row] + waits[row]
            found += 1
        elif row + 1 < size and prices[row + 1] != prices[row]:
            changed[changes], moves[changes] = times[row + 1], math.log(prices[row + 1] / prices[row])
            changes += 1
    return changed[:changes].copy(), moves[:changes].copy(), gaps[:found].copy()


@kernel
def _stands_out(waits: Floats, row: int) -> bool:
    # Judged by its neighbours, so that a seller's slow months are not gaps beside its busy ones.
    around = waits[max(row - _EACH_SIDE, 0) : row + _EACH_SIDE + 1]
    return bool(waits[row] > GAP_FACTOR * order_statistic(around, max(len(around) - 4, 0)))


@dataclass(frozen=True, slots=True)
class LocalClock:
    """The zone's offset on each UTC day from `first_day`."""

    first_day: int
    offsets: Floats

    @classmethod
    def over(cls, timeline: Timeline, start: float, end: float) -> "LocalClock":
        blocks = range(int(start // DAY) // _BLOCK_DAYS, int(end // DAY) // _BLOCK_DAYS + 1)
        return cls(blocks[0] * _BLOCK_DAYS, np.concatenate([_offsets(timeline, block) for block in blocks]))

    def read(self, times: Floats) -> Floats:
        """Seconds since 1970 on the wall clock."""
        return times + self.offsets[(times / DAY - self.first_day).astype(np.int64)]


@dataclass(frozen=True, slots=True)
class Periods:
    """Only whole periods that no gap touches."""

    length_s: float
    starts: Floats
    changes: Floats
    movement: Floats
    """The sum of absolute log returns."""
    mean_price: Floats
    mean_square: Floats
    """Both means are over time."""

    def __len__(self) -> int:
        return len(self.starts)

    def holding(self, times: Floats) -> Ints:
        """The period of each time; -1 outside them all."""
        found = self.starts.searchsorted(times, "right") - 1
        return np.where(times < self.starts[found] + self.length_s, found, -1)


def by_period(history: SellerHistory, clock: LocalClock) -> Periods:
    """Periods begin at midnight by the clock of the seller's first row, and keep their length all year."""
    series = history.series
    closest = float((history.times[1:] - history.times[:-1]).min()) if len(history.times) > 1 else DAY
    length = max(round(closest / DAY), 1) * DAY
    origin = float(series.times[0] - clock.read(series.times[:1])[0] % DAY) + length
    count = max(int((history.end - origin) // length), 0)
    table, observed = _tabulate(series.times, series.prices, history.gaps, origin, length, count)
    return Periods(length, *np.ascontiguousarray(table[observed].T))


def period_label(timeline: Timeline, start: float) -> str:
    """The date of a period, which may begin an hour before midnight once the clocks have changed."""
    return timeline.day_label(start + DAY / 4)


@lru_cache(maxsize=256)
def _offsets(timeline: Timeline, block: int) -> Floats:
    if timeline.numbered:
        return np.zeros(_BLOCK_DAYS)
    noons = (np.arange(_BLOCK_DAYS) + block * _BLOCK_DAYS + 0.5) * DAY
    offsets = (timeline.moment(noon).utcoffset() for noon in noons)
    return np.array([offset.total_seconds() if offset else 0.0 for offset in offsets])


@kernel
def _tabulate(
    times: Floats, prices: Floats, gaps: Floats, origin: float, length: float, count: int
) -> tuple[Floats, Ints]:
    table, observed = np.zeros((count, 5)), np.empty(count, np.int64)
    row = gap = kept = 0
    while row < len(times) and times[row] < origin:
        row += 1
    price = prices[row - 1]
    for period in range(count):
        start = since = origin + period * length
        while True:
            inside = row < len(times) and times[row] < start + length
            until = times[row] if inside else start + length
            table[period, 3] += price * (until - since) / length
            table[period, 4] += price * price * (until - since) / length
            if not inside:
                break
            if prices[row] != price:
                table[period, 1] += 1
                table[period, 2] += abs(math.log(prices[row] / price))
            price, since, row = prices[row], until, row + 1
        while gap < len(gaps) and gaps[gap, 1] < start:
            gap += 1
        table[period, 0], observed[kept] = start, period
        kept += gap == len(gaps) or gaps[gap, 0] >= start + length
    return table, observed[:kept]
