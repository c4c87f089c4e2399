"""The large rises of a group of outlets, their density over time, and whether they come together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from undercut.audit.following.events import LEADS, PRICE, SIZE, TIME, Events, Stack
from undercut.audit.timeline import DAY
from undercut.core.arrays import Bools, Floats, Ints

FEWEST_JUMPS = 6
SMOOTHING = 0.1
"""Of the usual cycle: the standard deviation of the Gaussian kernel."""
FEWEST_STEPS = 3
"""Records that are coarser than this part of a cycle cannot show a round."""
MOST_BINS = 100_000
MOST_FIRMS = 30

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
    """In time order. An outlet is a position in `sellers`."""

    sellers: Sequence[Events]
    stack: Stack
    rows: Ints
    """In the stack."""
    outlets: Ints
    least: float
    cycle_s: float
    step_s: float

    @classmethod
    def of(cls, sellers: Sequence[Events]) -> "Jumps | None":
        """None if they are too few, too coarsely recorded, or mostly the ends of promotions."""
        if sum(one.rises for one in sellers) < FEWEST_JUMPS / 2:
            return None
        stack = Stack.of(sellers)
        rows = np.flatnonzero(stack.changes[:, SIZE] > 0)
        outlets = stack.change_starts.searchsorted(rows, side="right") - 1
        timed = ~_follows_gap(stack, stack.changes[rows, TIME], outlets)
        rows, outlets = rows[timed], outlets[timed]
        if len(rows) < FEWEST_JUMPS:
            return None
        sizes = np.sort(np.log1p(stack.changes[rows, SIZE]))
        least = float(np.expm1(sizes[sizes.cumsum().searchsorted(sizes.sum() / 2)] / 2))
        large = np.flatnonzero(stack.changes[rows, SIZE] >= least)
        large = large[stack.changes[rows[large], TIME].argsort(kind="stable")]
        rows, outlets = rows[large], outlets[large]
        if len(rows) < FEWEST_JUMPS or stack.changes[rows, LEADS].mean() < 0.5:
            return None
        cycle = _usual_cycle(stack, rows, outlets)
        step = sorted(one.recording.step_s for one in sellers)[len(sellers) // 2]
        return cls(sellers, stack, rows, outlets, least, cycle, step) if cycle > FEWEST_STEPS * step else None

    @cached_property
    def times(self) -> Floats:
        return self.stack.changes[:, TIME][self.rows]

    @cached_property
    def prices(self) -> Floats:
        return self.stack.changes[:, PRICE][self.rows]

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
        changes, rows = self.stack.changes, self.rows[which]
        times = times.clip(self.times[which], changes[:, TIME].max())
        latest = self._keys.searchsorted(_key(self.stack, times, self.outlets[which]), side="right") - 1
        halfway = changes[rows, PRICE] * (1 + 1 / (1 + changes[rows, SIZE])) / 2
        standing: Bools = changes[latest, PRICE] >= halfway
        return standing

    @cached_property
    def _keys(self) -> Floats:
        outlets = np.repeat(np.arange(len(self.sellers)), np.diff(self.stack.change_starts))
        return _key(self.stack, self.stack.changes[:, TIME], outlets)

    @cached_property
    def bin_s(self) -> float:
        """Whole steps of the records, or polls would make a comb of the density."""
        width = max(SMOOTHING * self.cycle_s / 2, float(np.ptp(self.times)) / MOST_BINS)
        return max(round(width / self.step_s), 1) * self.step_s if self.step_s else width

    @cached_property
    def _origin(self) -> float:
        return float(self.times[0] - self.cycle_s // self.bin_s * self.bin_s - self.step_s / 2)

    @cached_property
    def bins(self) -> Ints:
        """Each jump's."""
        return ((self.times - self._origin) // self.bin_s).astype(np.int64)

    @cached_property
    def in_view(self) -> Bools:
        """For each bin, whether a good part of the outlets were being recorded."""
        size = self.bins[-1] + int(self.cycle_s // self.bin_s) + 1
        first, last = ((self.stack.spans - self._origin) // self.bin_s).clip(-1, size).astype(np.int64).T
        seen = (
            np.bincount(first + 1, minlength=size + 3) - np.bincount(last + 2, minlength=size + 3)
        ).cumsum()
        enough: Bools = seen[1 : size + 1] >= seen[1 : size + 1].max() / 4
        return enough

    @property
    def _width(self) -> float:
        """The kernel's standard deviation, in bins."""
        return max(SMOOTHING * self.cycle_s / self.bin_s, 0.5)

    def densities(self, groups: Ints, count: int, last_bins: int = MOST_BINS * 2) -> Floats:
        """A row for each group of outlets. `groups` gives each outlet's, and those past `count` go unseen."""
        size, own = min(len(self.in_view), last_bins), groups[self.outlets]
        bins = self.bins - (len(self.in_view) - size)
        kept = (own < count) & (bins >= 0)
        reach = int(3 * self._width + 1)
        kernel = np.exp(-((np.arange(-reach, reach + 1) / self._width) ** 2) / 2)
        # The rows are laid end to end, with room between them, so that one convolution smooths them all.
        counts = np.bincount(
            own[kept] * (size + 2 * reach) + bins[kept], minlength=count * (size + 2 * reach)
        )
        return np.convolve(counts.astype(float), kernel, "same").reshape(count, -1)[:, :size]

    @cached_property
    def density(self) -> Floats:
        whole: Floats = self.densities(np.zeros(len(self.sellers), np.int64), 1)[0]
        return whole

    def standardised(self, densities: Floats) -> Floats:
        """Over the bins in view, so that the product of two rows is their correlation."""
        seen = self.in_view[-densities.shape[1] :]
        centred = (densities - densities[:, seen].mean(axis=1, keepdims=True)) * seen
        scaled: Floats = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-9)
        return scaled

    def agreement(self, standard: Floats, sizes: Ints, lag_s: float = 0) -> Agreement:
        """Between different rows. Larger groups count for more."""
        weights, lagged = np.sqrt(sizes), np.roll(standard, round(lag_s / self.bin_s), axis=1)
        pairs = weights.sum() ** 2 - sizes.sum()
        across = (weights @ standard) @ (weights @ lagged) - sizes @ np.einsum("ij,ij->i", standard, lagged)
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
        seen = self.density[self.in_view]
        if np.mean(self.density[self.bins] >= np.quantile(seen, 1 - BUSIEST_PART)) < LEAST_BUNCHED:
            return False
        correlation, score = self.agreement(*self._by_firm)
        return correlation >= LEAST_CORRELATION and score >= least_score

    def keep_opening_hours(self) -> bool:
        """Whether they would come together about as well if one firm's were a day later."""
        now, later = (self.agreement(*self._by_firm, lag).correlation for lag in (0, DAY))
        return self.cycle_s < OPENING_HOURS_S and now - later < LEAST_CORRELATION


def _usual_cycle(stack: Stack, rows: Ints, outlets: Ints) -> float:
    """The median wait between an outlet's jumps with a fall between them. If prices only rise, the mean."""
    order = rows.argsort()
    jumps, own = stack.changes[rows[order]], outlets[order]
    fell = (np.diff(own) == 0) & (stack.changes[rows[order][1:] - 1, PRICE] < jumps[:-1, PRICE])
    if fell.sum() >= max(FEWEST_JUMPS, len(rows) / 4):
        return float(np.median(np.diff(jumps[:, TIME])[fell]))
    seen = np.add.reduceat(stack.spans[:, 1] - stack.spans[:, 0], stack.span_starts[:-1])
    return float(seen[np.unique(own)].sum() / len(rows))


def _follows_gap(stack: Stack, times: Floats, outlets: Ints) -> Bools:
    """Whether each change was first seen after a gap, so that its time is unknown."""
    owners = np.repeat(np.arange(len(stack.span_starts) - 1), np.diff(stack.span_starts))
    starts, keys = _key(stack, stack.spans[:, 0], owners), _key(stack, times, outlets)
    found: Bools = starts[starts.searchsorted(keys).clip(max=len(starts) - 1)] == keys
    return found


def _key(stack: Stack, times: Floats, outlets: Ints) -> Floats:
    """One rising number for an outlet and a time, so that one search serves all the outlets."""
    first, last = stack.spans[:, 0].min(), stack.spans[:, 1].max()
    keys: Floats = outlets * (last - first + 1) + (times - first)
    return keys
