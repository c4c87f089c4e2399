"""Whether a simple formula on a reference price, such as a rival's, reproduces a seller's own."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from undercut.audit.following.constants import (
    FEWEST_BLOCKS,
    OFF_BEAT,
    RULE_MEMORIES,
    RULE_SHARE,
    SAME_PRICE,
)
from undercut.audit.following.events import PRICE, SIZE, TIME, Stack, price_tick
from undercut.audit.order_statistics import order_statistic
from undercut.core.arrays import Bools, Floats, Ints, kernel

FINE_TICK = 0.001
"""Of the price."""
ITEM_SHARE = 0.75
"""Among many items some fit by luck, so one is counted in only if this share of its rises do."""
MOST_CHANGES = 3_000
"""An even sample of this many finds the formula, which is then tried on all."""
_MOST_BINS = 4096


class Formula(NamedTuple):
    plus: float
    times: float

    def apply(self, prices: Floats) -> Floats:
        return prices * self.times + self.plus


@dataclass(frozen=True, slots=True)
class Fit:
    formula: Formula
    memory: int
    """How many of the reference's latest prices it may have used."""
    kept: Bools
    """The follower's changes that the figures describe: all, or those of a period or of some items."""
    fitted: Bools
    """For each of its changes, whether the formula gives the new price to within a tick."""
    rises: Bools
    delays: Floats
    """Since the reference took the price that fits."""
    chance: float
    """The share that the best formula fits with the reference as it stood at other times."""
    p: float

    @property
    def share(self) -> float:
        return float(self.fitted[self.kept].mean())

    @property
    def median_delay(self) -> float:
        return float(np.median(self.delays[self.kept & self.fitted & self.rises]))


def fit_rule(references: Stack, followers: Stack, blind: float, cycle: float, suspected: bool) -> Fit | None:
    """The rule that gives most of the follower's rises, if any gives enough.

    Fitting is slow, so unless following is already `suspected`, a quick screen comes first.
    """
    tables = references.changes, references.change_starts, followers.changes, followers.change_starts
    latest, likely = _latest_changes(*tables, blind)
    if not (likely or suspected) or min(len(references.changes), len(latest)) < FEWEST_BLOCKS:
        return None
    meetings = followers.members()
    firsts, prices = references.change_starts[meetings], followers.changes[:, PRICE].copy()
    lasts = references.change_starts[meetings + 1] - 1
    previous = np.where(np.diff(meetings, prepend=-1) == 0, np.roll(latest, 1), -1)
    near, rises = tolerance(followers.changes), followers.changes[:, SIZE] > 0

    elsewhen = [_latest_changes(*tables, blind + way * OFF_BEAT * cycle)[0] for way in (-1, 1)]

    def stood(newest: Ints, memory: int, kept: Bools | slice = slice(None)) -> Floats:
        return _recent_prices(references.changes, newest[kept], firsts[kept], lasts[kept], memory)

    def chance_fits(kept: Bools, memory: int) -> Iterator[float]:
        """The fit to the reference at the seller's previous change, in other weeks, and afterwards."""
        controls = (np.minimum(previous, latest - memory), *elsewhen, latest + memory)[: 3 + (memory > 1)]
        for rows in (stood(one, memory, kept) for one in controls):
            known = ~np.isnan(rows[:, 0])
            fit = _best_formula(prices[kept], rows, near)[1] >= 0
            for part in (known, known & rises[kept]):
                if 2 * np.count_nonzero(part) >= np.count_nonzero(rises & kept):
                    yield float(fit[part].mean())

    times = followers.changes[:, TIME]
    slots = np.unique(times // (cycle / 7 / 8), return_inverse=True)[1]
    best: Fit | None = None
    for memory in RULE_MEMORIES:
        rows = stood(latest, memory)
        overall = _best_formula(prices, rows, near)
        if np.count_nonzero((overall[1] >= 0) & rises) < FEWEST_BLOCKS:
            continue
        for kept, tries in _parts(overall[1] >= 0, rises, meetings, times):
            if _p_value(overall[1][kept & rises] >= 0, 0) == 1:
                continue
            # A formula from other items may lie between two of these prices, and so seem to give both.
            formula = overall[0] if kept.all() else _best_formula(prices[kept], rows[kept], near)[0]
            fits = _first_fits(prices, rows, *formula, near)
            fitted, delays = fits >= 0, times - references.changes[(latest - fits.clip(0)).clip(0), TIME]
            occasions = int(np.count_nonzero(np.bincount(slots[fitted & kept & rises])))
            # Chance is the best of its fits. Each is slow, and can only weaken the rule.
            for chance in accumulate(chance_fits(kept, memory), max, initial=0.0):
                p = _p_value(fitted[kept & rises], chance, occasions) * tries * len(RULE_MEMORIES)
                fit = Fit(formula, memory, kept, fitted, rises, delays, chance, p)
                if p >= 1 or (best and not _is_better(fit, best)):
                    break
            else:
                best = fit
        if best and best.fitted[rises].mean() > 0.95:
            break
    return best and _where_it_holds(best, meetings)


def _where_it_holds(fit: Fit, meetings: Ints) -> Fit:
    """Without the items that the formula fits little better than chance, though the rest carry it."""
    changes, hits = np.bincount(meetings, fit.kept), np.bincount(meetings, fit.kept & fit.fitted)
    holds = (changes < FEWEST_BLOCKS) | (2 * hits >= (fit.chance + fit.share) * changes)
    kept = fit.kept & holds[meetings]
    return replace(fit, kept=kept) if (kept & fit.fitted & fit.rises).any() else fit


def _is_better(fit: Fit, best: Fit) -> bool:
    """A longer memory or a part of the data always fits a little more, so it must fit clearly more."""
    new, old = (np.count_nonzero(one.fitted & one.kept) * (1 - one.chance) for one in (fit, best))
    return bool(new > 1.1 * old)


def _p_value(fitted: Bools, chance: float, occasions: int | None = None) -> float:
    """1 unless enough rises fit. Any one price can be fitted, so one fit is not counted.

    Rises made within hours of each other, as in the outlets of a chain, are one of the `occasions`.
    """
    hits, rises = int(np.count_nonzero(fitted)), len(fitted)
    if hits and occasions is not None:
        hits, rises = occasions, max(rises * occasions // hits, occasions)
    if hits < FEWEST_BLOCKS or hits < rises * (chance + RULE_SHARE * (1 - chance)):
        return 1.0
    return float(bdtrc(hits - 2, rises - 1, max(chance, 1 / rises)))


def _parts(fitted: Bools, rises: Bools, meetings: Ints, times: Floats) -> Iterator[tuple[Bools, float]]:
    """All changes; the items that mostly fit, or else the best one; and the best period of each of those.

    Each comes with how many were tried.
    """
    tried, hits = np.bincount(meetings, rises), np.bincount(meetings, fitted & rises)
    items = hits >= np.maximum(ITEM_SHARE * tried, 3)
    items[(hits - RULE_SHARE**2 * tried).argmax()] |= not items.any()
    groups = [(np.ones(len(fitted), np.bool_), 1.0)]
    if not items[meetings].all():
        groups.append((items[meetings], float(math.comb(len(tried), min(items.sum(), 30, len(tried) // 2)))))
    for kept, ways in groups:
        yield kept, ways
        rows = np.flatnonzero(kept & rises)
        rows = rows[times[rows].argsort(kind="stable")]
        totals = np.append(0, np.cumsum(fitted[rows] - RULE_SHARE))
        last = int((totals - np.minimum.accumulate(totals)).argmax())
        if last:
            first = int(totals[:last].argmin())
            yield kept & (times >= times[rows[first]]) & (times <= times[rows[last - 1]]), ways * len(rows)


def _best_formula(prices: Floats, stood: Floats, near: float) -> tuple[Formula, Ints]:
    """Of an offset and a factor, the one that fits more. `stood` has the reference prices for each change.

    Also the first of those that fits each change, or -1.
    """
    stride = len(prices) // MOST_CHANGES + 1
    plus, times = (_mode(*_terms(prices, stood, stride, near, bool(one)), one) for one in (0, 1))
    fits = [
        (one, _first_fits(prices, stood, *one, near)) for one in (Formula(plus, 1.0), Formula(0.0, times))
    ]
    return max(fits, key=lambda fit: np.count_nonzero(fit[1] >= 0))


def _mode(values: Floats, tolerances: Floats, neutral: float) -> float:
    """The number that most of these values lie near, with as few digits as the tolerance allows."""
    if len(values) == 0:
        return neutral + 0.0
    lows, highs, others = _contested_ends(values, tolerances)
    lows.sort()
    highs.sort()
    middle, slack = _near(values, tolerances, lows[(others - highs.searchsorted(lows)).argmax()])
    rounded = (neutral, *(round(middle, digits) for digits in range(12)))
    return next((value for value in rounded if abs(value - middle) <= slack), middle) + 0.0


def tolerance(changes: Floats) -> float:
    """A tick, or half of one if it is coarse."""
    tick = price_tick(changes)
    return float(1.0001 * max(min(tick, FINE_TICK * changes[:, PRICE].min()), tick / 2))


@kernel
def _recent_prices(changes: Floats, newest: Ints, firsts: Ints, lasts: Ints, memory: int) -> Floats:
    """A row of prices back from each of the `newest` changes; NaN outside its item's first and last."""
    prices = np.empty((len(newest), memory))
    for at in range(len(newest)):
        for back in range(memory):
            row = newest[at] - back
            prices[at, back] = changes[row, PRICE] if firsts[at] <= row <= lasts[at] else np.nan
    return prices


@kernel
def _terms(prices: Floats, stood: Floats, stride: int, near: float, factor: bool) -> tuple[Floats, Floats]:
    """For a sample of the changes, the offsets or factors that would fit, and their tolerances."""
    size = (len(prices) // stride + 1) * stood.shape[1]
    values, tolerances, count = np.empty(size), np.empty(size), 0
    for at in range(0, len(prices), stride):
        for back in range(stood.shape[1]):
            price = stood[at, back]
            values[count] = prices[at] / price if factor else prices[at] - price
            tolerances[count] = near / price if factor else near
            count += not np.isnan(price)
    return values[:count], tolerances[:count]


@kernel
def _contested_ends(values: Floats, tolerances: Floats) -> tuple[Floats, Floats, Ints]:
    """Of the intervals around the values, the ends that may bound the point which most of them cover.

    A histogram rules out the rest, which then need no sorting. Also, for each low end in rising order, how
    many intervals have begun, less those whose high end was left out.
    """
    least, most, bins = np.inf, -np.inf, min(len(values), _MOST_BINS)
    for at in range(len(values)):
        least, most = min(least, values[at] - tolerances[at]), max(most, values[at] + tolerances[at])
    scale, counts, inner = (bins - 1) / (most - least), np.zeros((bins, 2), np.int64), np.zeros((bins, 2))
    for at in range(bins):
        inner[at, 0], inner[at, 1] = least, most
    for at in range(len(values)):
        low, high = values[at] - tolerances[at], values[at] + tolerances[at]
        first, last = np.uint32((low - least) * scale), np.uint32((high - least) * scale)
        counts[first, 0], inner[first, 0] = counts[first, 0] + 1, max(inner[first, 0], low)
        counts[last, 1], inner[last, 1] = counts[last, 1] + 1, min(inner[last, 1], high)
    covering = surely = 0
    for at in range(bins):
        covering += counts[at, 0] - counts[at, 1]
        surely = max(surely, covering + counts[at, 1] * (inner[at, 0] <= inner[at, 1]))
    lows, highs, others = (
        np.empty(len(values) + 1),
        np.empty(len(values) + 1),
        np.empty(len(values), np.int64),
    )
    begun = ended = covering = 0
    for at in range(bins):
        opened, closed = counts[at, 0], counts[at, 1]
        counts[at, 0] = contested = covering + opened >= surely
        for one in range(opened * contested):
            others[begun], begun = covering + ended + one, begun + 1
        covering, ended = covering + opened - closed, ended + closed * contested
    begun = ended = 0
    for at in range(len(values)):
        lows[begun], highs[ended] = low, high = values[at] - tolerances[at], values[at] + tolerances[at]
        begun += counts[np.uint32((low - least) * scale), 0]
        ended += counts[np.uint32((high - least) * scale), 0]
    return lows[:begun], highs[:ended], others[:begun]


@kernel
def _near(values: Floats, tolerances: Floats, point: float) -> tuple[float, float]:
    """The median of the values that are near a point, and a quarter of their least tolerance."""
    near, count, least = np.empty(len(values)), 0, np.inf
    for at in range(len(values)):
        covered = abs(values[at] - point) <= 1.0001 * tolerances[at]
        near[count], count, least = (
            values[at],
            count + covered,
            min(least, tolerances[at] if covered else np.inf),
        )
    return order_statistic(near[:count], count // 2), least / 4


@kernel
def _first_fits(prices: Floats, stood: Floats, plus: float, times: float, near: float) -> Ints:
    fits = np.empty(len(prices), np.int64)
    for at in range(len(prices)):
        bits = 0
        for back in range(stood.shape[1]):
            bits = max(
                bits, (abs(stood[at, back] * times + plus - prices[at]) <= near) * (stood.shape[1] - back)
            )
        fits[at] = stood.shape[1] - bits if bits else -1
    return fits


@kernel
def _latest_changes(
    led: Floats, led_starts: Ints, own: Floats, own_starts: Ints, blind: float
) -> tuple[Ints, bool]:
    """For each of the follower's changes, the reference's latest. Also a quick screen: whether in some run of
    the follower's rises, many were as large as the reference's move since the change before."""
    latest, run, likely = np.empty(len(own), np.int64), 0.0, False
    for meeting in range(len(own_starts) - 1):
        first, at, before = led_starts[meeting], led_starts[meeting] - 1, np.nan
        for row in range(own_starts[meeting], own_starts[meeting + 1]):
            while at + 1 < led_starts[meeting + 1] and led[at + 1, TIME] <= own[row, TIME] + blind:
                at += 1
            now, size = led[at, PRICE] if at >= first else np.nan, own[row, SIZE]
            if size > 0:
                run = max(run + (abs(now / before - 1 - size) <= SAME_PRICE * size) - RULE_SHARE**2, 0.0)
            latest[row], before, likely = at, now, likely or run >= FEWEST_BLOCKS / 2
    return latest, likely
