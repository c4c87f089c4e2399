"""The large rises of a group of outlets, their density over time, and whether they come together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from undercut.audit.following.events import LEADS, PRICE, SIZE, TIME, Events
from undercut.audit.timeline import DAY
from undercut.core import scratch
from undercut.core.arrays import Bools, Floats, Ints, kernel

FEWEST_JUMPS = 6
SMOOTHING = 0.1
"""Of the usual cycle: the standard deviation of the Gaussian kernel."""
FEWEST_STEPS = 3
"""Records that are coarser than this part of a cycle cannot show a round."""
MOST_BINS = 100_000
MOST_FIRMS = 30
MOST_SORTED, BAND_BITS = 2**18, 15

LEAST_CORRELATION = 0.25
BUSIEST_PART, LEAST_BUNCHED = 0.25, 0.5
"""The busiest quarter of the time must hold half of the jumps."""
OPENING_HOURS_S = 3 * DAY
"""With a shorter cycle, shared opening hours alone would bunch the jumps."""


class Agreement(NamedTuple):
    """The mean correlation between densities, and its standard score if they were independent."""

    correlation: float
    score: float


@dataclass(frozen=True)
class Jumps:
    """In time order. An outlet is a position in `sellers`, who may be a country's and so are read in turn."""

    sellers: Sequence[Events]
    least: float
    cycle_s: float
    step_s: float
    first_s: float
    last_s: float
    most_bins: int
    """Earlier jumps count only towards the fields above."""

    @classmethod
    def of(cls, sellers: Sequence[Events], most_bins: int = 2 * MOST_BINS) -> "Jumps | None":
        """None if they are too few, too coarsely recorded, or mostly the ends of promotions."""
        if sum(one.rises for one in sellers) < FEWEST_JUMPS / 2:
            return None
        sizes = scratch.concatenate(
            np.log1p(one.changes[:, SIZE][_rises(one.changes, one.spans, 0.0)[0]]) for one in sellers
        )
        if len(sizes) < FEWEST_JUMPS:
            return None
        least, waits = float(np.expm1(_halving_size(sizes) / 2)), scratch.Appender()
        count, leading, seen, first, last = 0, 0.0, 0.0, np.inf, -np.inf
        for one in sellers:
            rows, own_waits = _rises(one.changes, one.spans, least)
            waits.append(own_waits)
            if len(rows):
                count, leading = count + len(rows), leading + one.changes[:, LEADS][rows].sum()
                first, last = min(first, one.changes[rows[0], TIME]), max(last, one.changes[rows[-1], TIME])
                seen += (one.spans[:, 1] - one.spans[:, 0]).sum()
        if count < FEWEST_JUMPS or leading < count / 2:
            return None
        # If prices only rise, the mean wait serves as the cycle.
        cycles = waits.finish()
        fell = len(cycles) >= max(FEWEST_JUMPS, count / 4)
        cycle = float(np.median(cycles, overwrite_input=True) if fell else seen / count)
        step = sorted(one.recording.step_s for one in sellers)[len(sellers) // 2]
        return (
            cls(sellers, least, cycle, step, first, last, most_bins) if cycle > FEWEST_STEPS * step else None
        )

    @cached_property
    def _table(self) -> tuple[Floats, Ints]:
        since, tables = self.last_s - self.most_bins * self.bin_s, []
        for one in self.sellers:
            recent = one.changes[one.changes[:, TIME].searchsorted(since) :]
            tables.append(recent.take(_rises(recent, one.spans, self.least)[0], axis=0))
        changes, outlets = np.concatenate(tables), np.repeat(np.arange(len(tables)), list(map(len, tables)))
        order = changes[:, TIME].argsort(kind="stable")
        return changes.take(order, axis=0), outlets[order]

    @property
    def changes(self) -> Floats:
        return self._table[0]

    @property
    def outlets(self) -> Ints:
        return self._table[1]

    @cached_property
    def times(self) -> Floats:
        return self.changes[:, TIME].copy()

    @cached_property
    def firm_names(self) -> list[str]:
        return sorted({one.firm for one in self.sellers})

    @cached_property
    def firm_of(self) -> Ints:
        """For each outlet, its firm's position in `firm_names`."""
        codes = {name: code for code, name in enumerate(self.firm_names)}
        return np.array([codes[one.firm] for one in self.sellers])

    def stand_at(self, which: Ints, times: Floats) -> Bools:
        """Whether these jumps still have half of their size at these later times."""
        outlets, prices, jumps = self.outlets[which], np.empty(len(which)), self.changes[which]
        order, times = outlets.argsort(kind="stable"), times.clip(jumps[:, TIME])
        for one, own in zip(self.sellers, np.split(order, np.bincount(outlets).cumsum()), strict=False):
            prices[own] = one.changes[one.changes[:, TIME].searchsorted(times[own], side="right") - 1, PRICE]
        standing: Bools = prices >= jumps[:, PRICE] * (1 + 1 / (1 + jumps[:, SIZE])) / 2
        return standing

    @cached_property
    def bin_s(self) -> float:
        """Whole steps of the records, or polls would make a comb of the density."""
        width = max(SMOOTHING * self.cycle_s / 2, float(self.last_s - self.first_s) / MOST_BINS)
        return max(round(width / self.step_s), 1) * self.step_s if self.step_s else width

    @cached_property
    def _origin(self) -> float:
        return float(self.first_s - self.cycle_s // self.bin_s * self.bin_s - self.step_s / 2)

    @cached_property
    def bins(self) -> Ints:
        """Each jump's."""
        return ((self.times - self._origin) // self.bin_s).astype(np.int64)

    @cached_property
    def in_view(self) -> Bools:
        """For each bin, whether a good part of the outlets were being recorded."""
        size = self.bins[-1] + int(self.cycle_s // self.bin_s) + 1
        spans = np.concatenate([one.spans for one in self.sellers])
        first, last = ((spans - self._origin) // self.bin_s).clip(-1, size).astype(np.int64).T
        seen = (
            np.bincount(first + 1, minlength=size + 3) - np.bincount(last + 2, minlength=size + 3)
        ).cumsum()
        enough: Bools = seen[1 : size + 1] >= seen[1 : size + 1].max() / 4
        return enough

    @property
    def _width(self) -> float:
        """The kernel's standard deviation, in bins."""
        return max(SMOOTHING * self.cycle_s / self.bin_s, 0.5)

    def densities(self, groups: Ints, count: int) -> Floats:
        """A row for each group of outlets. `groups` gives each outlet's, and those past `count` go unseen."""
        size, reach = min(len(self.in_view), self.most_bins), int(3 * self._width + 1)
        weights = np.exp(-((np.arange(-reach, reach + 1) / self._width) ** 2) / 2)
        densities = np.zeros((count, size))
        _spread(densities, groups[self.outlets], self.bins - (len(self.in_view) - size), weights)
        return densities

    @cached_property
    def density(self) -> Floats:
        whole: Floats = self.densities(np.zeros(len(self.sellers), np.int64), 1)[0]
        return whole

    def standardised(self, densities: Floats) -> Floats:
        """Over the bins in view, so that the product of two rows is their correlation."""
        seen = self.in_view[-densities.shape[1] :]
        scaled: Floats = densities - (np.einsum("ij,j->i", densities, seen * 1.0) / seen.sum())[:, None]
        scaled[:, (~seen).nonzero()[0]] = 0
        scaled /= np.sqrt(np.einsum("ij,ij->i", scaled, scaled)).clip(1e-9)[:, None]
        return scaled

    def agreement(self, standard: Floats, sizes: Ints, lag_s: float = 0) -> Agreement:
        """Between different rows. Larger groups count for more."""
        weights, lag = np.sqrt(sizes), round(lag_s / self.bin_s)
        pairs, total = weights.sum() ** 2 - sizes.sum(), np.einsum("i,ij->j", weights, standard)
        own = np.einsum("ij,ij->i", standard, np.roll(standard, lag, axis=1) if lag else standard)
        across = np.einsum("j,j", total, np.roll(total, lag)) - sizes @ own
        stretches = self.in_view[-standard.shape[1] :].sum() / (np.sqrt(2 * np.pi) * self._width)
        error = np.sqrt(2 * (float(sizes.sum()) ** 2 - (sizes**2.0).sum()) / stretches)
        return Agreement(float(across / pairs), float(across / error))

    @cached_property
    def _by_firm(self) -> tuple[Floats, Ints]:
        """The largest firms' standardised densities, and their sizes."""
        sizes = np.bincount(self.firm_of)
        order, count = (-sizes).argsort(kind="stable"), min(len(sizes), MOST_FIRMS)
        return self.standardised(self.densities(order.argsort()[self.firm_of], count)), sizes[order[:count]]

    def come_together(self, least_score: float) -> bool:
        """Whether different firms' jumps are bunched at the same times."""
        correlation, score = self.agreement(*self._by_firm)
        if not (correlation >= LEAST_CORRELATION and score >= least_score):
            return False
        busy = np.quantile(self.density[self.in_view], 1 - BUSIEST_PART)
        return bool(np.mean(self.density[self.bins] >= busy) >= LEAST_BUNCHED)

    def keep_opening_hours(self) -> bool:
        """Whether they would come together about as well if one firm's were a day later."""
        now, later = (self.agreement(*self._by_firm, lag).correlation for lag in (0, DAY))
        return self.cycle_s < OPENING_HOURS_S and now - later < LEAST_CORRELATION


def _halving_size(sizes: Floats) -> float:
    """The size at which the smaller ones make half of the total."""
    below = above = 0.0
    if len(sizes) > MOST_SORTED:
        # The first bits of a positive float put it in a band, and only one band need be sorted.
        def bands(part: Floats) -> Ints:
            return part.view(np.int64) >> (63 - BAND_BITS)

        parts = [sizes[chunk] for chunk in scratch.chunks(len(sizes))]
        totals = np.sum([np.bincount(bands(part), part, 2**BAND_BITS) for part in parts], axis=0)
        band = totals.cumsum().searchsorted(totals.sum() / 2)
        below, above = totals[:band].sum(), totals[band + 1 :].sum()
        sizes = np.concatenate([part[bands(part) == band] for part in parts])
    sizes = np.sort(sizes)
    return float(sizes[sizes.cumsum()[:-1].searchsorted((sizes.sum() + above - below) / 2)])


@kernel
def _rises(changes: Floats, spans: Floats, least: float) -> tuple[Ints, Floats]:
    """The rows of a seller's rises of this size, and the waits between two that have a fall between them.

    One that was first seen after a gap has no known time, and is left out.
    """
    rows, count, span = np.empty(len(changes), np.int64), 0, 0
    for row in range(len(changes)):
        while span + 1 < len(spans) and spans[span, 0] < changes[row, TIME]:
            span += 1
        large = (changes[row, SIZE] > 0) & (changes[row, SIZE] >= least)
        rows[count], count = row, count + (large & (spans[span, 0] != changes[row, TIME]))
    waits, cycles = np.empty(count), 0
    for at in range(1, count):
        waits[cycles] = changes[rows[at], TIME] - changes[rows[at - 1], TIME]
        cycles += changes[rows[at] - 1, PRICE] < changes[rows[at - 1], PRICE]
    return rows[:count], waits[:cycles]


@kernel
def _spread(densities: Floats, groups: Ints, bins: Ints, weights: Floats) -> None:
    """Adds the weights around each jump's bin, in its group's row."""
    for at in range(len(bins)):
        if groups[at] < len(densities) and bins[at] >= 0:
            first = bins[at] - len(weights) // 2
            for place in range(max(first, 0), min(first + len(weights), densities.shape[1])):
                densities[groups[at], place] += weights[place - first]
