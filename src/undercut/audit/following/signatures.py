"""The marks that a pricing rule leaves even where it acts seldom: one delay, or one distance from the rival.

A rule that runs lately, in a few items or on several rivals is lost in any share of all rises. But its rises
keep coming at the same delay after the rival's, or landing at the same distance from the rival's price. So
these are put into histograms, and a scan statistic looks for a bin that holds far more than it should.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from undercut.audit.following.constants import DELAYS_S, DOUBT_LEVEL, FEWEST_BLOCKS, PASSED_ON, ROUNDED_S
from undercut.audit.following.events import PRICE, SIZE, TIME, Stack, price_tick
from undercut.audit.following.pairs import Meeting, WindowPlan, plan_for
from undercut.core.arrays import Floats, Ints, inner_kernel, kernel

SEARCHES = ((400, 10, 0.9), (80, 120, 0.1))
"""Each holds so many of the follower's latest changes of an item against so many of the leader's before them,
and counts a bin once in that part of a day. The second is for long delays behind a busy leader."""
FEWEST_HITS = 4
"""At one delay. A bin of prices needs more, since its chance is only estimated from its neighbours."""
PERIODS = 8
"""The closing periods overlap, and count as about this many in the correction for all that is tried."""
LEAST_PART = 0.1
"""Of the follower's rises. A bin that holds fewer is a habit of rounding, not a rule."""
SAME_STEPS, STEPS_APART = 0.5, 5
"""A distance is no sign if this share of the rises would have landed there with the step of another. That is
taken from this many rises away, since a rule may itself reach its price in a run of equal steps."""

_OFFSET, _FACTOR, _RECENT_OFFSET, _RECENT_FACTOR, _EXACT_DELAY, _STEADY_DELAY, _ROUGH_DELAY = range(7)
_KINDS = _ROUGH_DELAY + 1
_DELAY_STEPS, _DELAY_SPREADS = (1.0, 2.0, 2.0), (0.002, 0.05, 1.0)
"""A bin of delays is this many steps of the records wide, and this share of the delay more."""
_LONGEST_S = DELAYS_S[-1] * 1.1
_Counts = NDArray[np.int32]
_BINS = 8192
"""Enough for every delay. Prices wrap around, which their neighbouring bins allow for."""
_RECENT_PRICES = 8
_LLR, _KIND, _BIN, _RISES, _EXPECTED, _MEETING, _HITS, _DAYS = range(8)


class Signature(NamedTuple):
    exact: bool
    """It is too precise for anything but a rule: one price, or one delay to within minutes in true times."""
    by_price: bool
    """The rises land at one distance from the leader's price. Otherwise they come at one delay."""
    hits: int
    expected: float
    """The occasions on which a rise fell into the bin, and how many chance would give."""
    delay_s: float
    passed_on: float
    """The rises in the bin beyond chance, as a share of the leader's, by size, where and when they came."""
    since: float
    meeting: int
    """Or -1 for all of them together."""
    p: float
    rows: Ints
    """The leader's changes that the rises answered."""
    any_rival: bool = False

    def shows_following(self, passed_on: float) -> bool:
        """`passed_on` is summed over all the follower's rivals."""
        return self.exact or passed_on >= PASSED_ON


class _Scales(NamedTuple):
    step: float
    blind: float
    day: float
    memory: int


def find_signature(meetings: Sequence[Meeting], led: Stack, own: Stack, plan: WindowPlan) -> Signature | None:
    """The surest one, unless it is not significant even for this pair alone."""
    seconds = np.array([meeting.seconds for meeting in meetings])
    recent = len(led.changes) / max(seconds.sum(), 1.0) * _LONGEST_S
    tables = led.changes, led.change_starts, own.changes, own.change_starts
    found: list[Signature | None] = []
    for changes, memory, part in SEARCHES[: 1 + (recent > SEARCHES[0][1] / 2)]:
        rises = _rises(*tables, plan.blind_s, changes)
        if len(rises) < FEWEST_HITS:
            break
        scales = _Scales(
            max(plan.step_s, 2.0), plan.blind_s, max(part * plan.cycle_s / 7, 0.9 * plan.step_s), memory
        )
        latest_first = rises[(-own.changes[rises[:, 0], TIME]).argsort(kind="stable")]
        best, tries, ticks = _scan(*tables, rises, latest_first, seconds, *scales)
        for candidate in best[best[:, _LLR] > math.log(tries / DOUBT_LEVEL)]:
            meeting = int(candidate[_MEETING])
            chosen = latest_first if meeting < 0 else latest_first[latest_first[:, 1] == meeting]
            chosen = chosen[: int(candidate[_RISES])]
            found.append(_verified(led, own.changes, plan, chosen, candidate, ticks[meeting], scales, tries))
    return surest(found)


def surest(signatures: Iterable[Signature | None]) -> Signature | None:
    return min(filter(None, signatures), key=lambda one: (not one.exact, one.p), default=None)


def signatures_on_any_rival(items: Sequence[Sequence[Meeting]]) -> dict[str, Signature]:
    """A rule on the lowest, highest or median price takes each rival's in turn, too seldom to show.

    So all the rivals' changes are searched together. What is found goes to the rivals who account for it.
    """
    merged, firms = [], []
    for item in items:
        changes = np.concatenate([meeting.leader.changes for meeting in item])
        order = changes[:, TIME].argsort(kind="stable")
        firms.append(
            np.repeat([one.leader.firm for one in item], [len(one.leader.changes) for one in item])[order]
        )
        merged.append(item[0]._replace(leader=replace(item[0].leader, changes=changes[order])))
    if not merged:
        return {}
    leaders, followers = Stack.of([one.leader for one in merged]), Stack.of([one.follower for one in merged])
    found = find_signature(merged, leaders, followers, plan_for(merged))
    if not (found and found.exact):
        return {}
    names, hits = np.unique(np.concatenate(firms)[found.rows], return_counts=True)
    return {str(name): found._replace(any_rival=True) for name in names[2 * hits >= hits.max()]}


def _verified(
    led: Stack,
    own: Floats,
    plan: WindowPlan,
    rises: Ints,
    candidate: Floats,
    ticks: Floats,
    scales: _Scales,
    tries: float,
) -> Signature | None:
    """Chance is raised to what the same bin holds in other weeks, or with the leader's older prices."""
    cycle, kind = plan.cycle_s, int(candidate[_KIND])
    hits, trials, by_price = int(candidate[_HITS]), int(candidate[_DAYS]), kind < _EXACT_DELAY

    def matches(cycles: int, older: int, swapped: int = 0) -> tuple[Ints, int]:
        place, changes = int(candidate[_BIN]), _with_other_steps(own, swapped) if swapped else own
        return _matches(
            led.changes, led.change_starts, changes, rises, kind, place, ticks, cycles * cycle, older, *scales
        )

    controls = (
        [(0, 1), (0, 2)]
        if kind <= _FACTOR
        else [(-3, 0), (3, 0)]
        if by_price
        else [(-1, 0), (1, 0), (-2, 0), (2, 0)]
    )
    others = [0]
    for control in controls:
        others = sorted([*others, matches(*control)[1]])
        expected = max(float(candidate[_EXPECTED]), sum(others[-2:]) / 2)
        if (p := math.exp(-likelihood_ratio(hits, expected, trials)) * tries) > DOUBT_LEVEL:
            return None
    # Sellers who go up in equal steps keep one distance for long stretches, with no rule.
    if by_price and sum(matches(0, 0, way * STEPS_APART)[1] for way in (-1, 1)) / 2 > SAME_STEPS * hits:
        return None
    rows, times = matches(0, 0)[0], own[rises[:, 0], TIME]
    hit, delays = rows >= 0, times - led.changes[rows, TIME]
    there = np.isin(led.members(), rises[hit, 1])
    risen = led.changes[there & (led.changes[:, TIME] >= times.min() - delays[hit].max()), SIZE].clip(0).sum()
    return Signature(
        exact=by_price or (kind == _EXACT_DELAY and plan.step_s <= ROUNDED_S),
        by_price=by_price,
        hits=hits,
        expected=expected,
        delay_s=float(np.median(delays[hit])),
        passed_on=min(own[rises[hit, 0], SIZE].sum() * (1 - expected / hits) / max(risen, 1e-12), 1),
        since=times[hit].min(),
        meeting=int(candidate[_MEETING]),
        p=p,
        rows=rows[hit],
    )


def _with_other_steps(changes: Floats, turn: int) -> Floats:
    """Each rise adds what the one `turn` rises before it did."""
    rises, changed = changes[:, SIZE] > 0, changes.copy()
    before = changes[rises, PRICE] / (1 + changes[rises, SIZE])
    changed[rises, PRICE] = before + np.roll(changes[rises, PRICE] - before, turn)
    return changed


@kernel
def likelihood_ratio(hits: int, expected: float, trials: int) -> float:
    """Chernoff's exponent for a binomial count. The first hit is free: any rise falls into some bin."""
    rate, chance = min((hits - 1) / (trials - 1), 1 - 1e-9), max(expected, 0.05) / trials
    if rate <= chance:
        return 0.0
    return (trials - 1) * (rate * math.log(rate / chance) + (1 - rate) * math.log((1 - rate) / (1 - chance)))


@kernel
def _rises(led: Floats, led_starts: Ints, own: Floats, own_starts: Ints, blind: float, changes: int) -> Ints:
    """A row for each of the follower's rises: its row, its meeting, the leader's latest change, and whether
    its price is new. A return to an earlier price would land in the same bin whatever the leader did."""
    rises, count = np.empty((len(own), 4), np.int64), 0
    for meeting in range(len(own_starts) - 1):
        at, first = led_starts[meeting] - 1, count
        for row in range(
            max(own_starts[meeting], own_starts[meeting + 1] - changes), own_starts[meeting + 1]
        ):
            while at + 1 < led_starts[meeting + 1] and led[at + 1, TIME] <= own[row, TIME] + blind:
                at += 1
            if own[row, SIZE] > 0 and at >= led_starts[meeting]:
                new = True
                for earlier in range(max(first, count - _RECENT_PRICES), count):
                    new &= own[rises[earlier, 0], PRICE] != own[row, PRICE]
                rises[count, 0], rises[count, 1], rises[count, 2], rises[count, 3] = row, meeting, at, new
                count += 1
    return rises[:count]


@inner_kernel
def _key(
    kind: int, price: float, led: Floats, row: int, back: int, delay: float, tick: float, step: float
) -> float:
    """A place in a histogram, in half bins; NaN if this change of the leader's has none."""
    if kind >= _EXACT_DELAY:
        if led[row, SIZE] <= 0 or delay > _LONGEST_S:
            return np.nan
        spread = _DELAY_SPREADS[kind - _EXACT_DELAY]
        return (
            2 * math.log(1 + max(delay, 0.0) * spread / (step * _DELAY_STEPS[kind - _EXACT_DELAY])) / spread
        )
    if back and (kind <= _FACTOR or delay > _LONGEST_S):
        return np.nan
    # Ticks are given as a share of the price for factors.
    distance: float = price - led[row, PRICE] if kind % 2 == _OFFSET else price / led[row, PRICE] - 1
    return 2 * distance / tick + 0.25


@kernel
def _scan(
    led: Floats, led_starts: Ints, own: Floats, own_starts: Ints, rises: Ints, latest_first: Ints,
    seconds: Floats, step: float, blind: float, day: float, memory: int,
) -> tuple[Floats, float, Floats]:  # fmt: skip
    """The best bin of prices and of delays, in all the items and in any one; and the bins tried."""
    meetings, sold = len(seconds), 0
    rates, ticks = np.zeros(meetings), np.zeros((meetings + 1, 2))
    # The last row serves all the items together.
    ticks[-1, 0] = np.inf
    for meeting in range(meetings):
        risen = 0
        for row in range(led_starts[meeting], led_starts[meeting + 1]):
            risen += led[row, SIZE] > 0
        rates[meeting] = risen / max(seconds[meeting], step)
        changes = own[own_starts[meeting] : own_starts[meeting + 1]]
        if len(changes):
            ticks[meeting, 0], sold = price_tick(changes), sold + 1
            ticks[meeting, 1] = ticks[meeting, 0] / changes[-1, PRICE]
            ticks[-1, 0] = min(ticks[-1, 0], ticks[meeting, 0])
            ticks[-1, 1] += ticks[meeting, 1]
    ticks[-1, 1] /= sold
    best, bins = np.zeros((4, 8)), np.zeros((2, _KINDS * _BINS), np.int32)
    touched = np.empty(_KINDS * _BINS + 1, np.int32)
    reached, delays, tries, first = np.empty(_KINDS * memory, np.int64), np.empty(_KINDS * memory), 0.0, 0
    for meeting in range(-1, meetings if meetings > 1 else 0):
        last = first
        while last < len(rises) and rises[last, 1] == meeting:
            last += 1
        if meeting < 0 or last - first >= FEWEST_HITS:
            chosen = latest_first if meeting < 0 else rises[first:last][::-1]
            kept = best[:2] if meeting < 0 else best[2:]
            tries += _scan_rises(
                kept, led, led_starts, own, chosen, meeting, rates, ticks[meeting],
                step, blind, day, memory, bins[0], bins[1], touched, reached, delays,
            )  # fmt: skip
        first = last
    return best, max(tries, 1.0), ticks


@inner_kernel
def _scan_rises(
    best: Floats, led: Floats, led_starts: Ints, own: Floats, rises: Ints, meeting: int, rates: Floats,
    ticks: Floats, step: float, blind: float, day: float, memory: int,
    counts: _Counts, last_days: _Counts, touched: _Counts, reached: Ints, delays: Floats,
) -> float:  # fmt: skip
    """From the latest rise backwards, so that every closing period is tried. A bin counts once a `day`.

    The last five arguments are room to work in. The histograms lie end to end, and are left empty.
    """
    days, today, exposure, used = 0, np.inf, 0.0, 0
    for at in range(len(rises)):
        row, latest, time = rises[at, 0], rises[at, 2], own[rises[at, 0], TIME]
        days, today, exposure = days + (time // day != today), time // day, exposure + rates[rises[at, 1]]
        # A lower ratio could not pay even for the bins that have been tried so far.
        needed = math.log(max(used / 2 * PERIODS, 1.0) / DOUBT_LEVEL) - 0.01
        for by_delay in range(1 - rises[at, 3], 2):
            count, least = 0, max(FEWEST_HITS if by_delay else FEWEST_BLOCKS, math.ceil(LEAST_PART * days))
            for back in range(min(memory, latest + 1 - led_starts[rises[at, 1]])):
                # A price that was replaced stood until the change after it.
                replaced = time + blind - led[latest - back + (back > 0), TIME]
                if back and replaced > _LONGEST_S:
                    break
                if by_delay and led[latest - back, SIZE] <= 0:
                    continue
                delay = time + blind - led[latest - back, TIME] if by_delay else replaced
                first = _EXACT_DELAY if by_delay else _RECENT_OFFSET if back else _OFFSET
                for kind in range(first, _KINDS if by_delay else _EXACT_DELAY):
                    key = _key(kind, own[row, PRICE], led, latest - back, back, delay, ticks[kind & 1], step)
                    if not np.isnan(key):
                        reached[np.uint64(count)] = kind * _BINS + (math.floor(key) & (_BINS - 1))
                        delays[np.uint64(count)], count = delay, count + 1
            for one in range(2 * count):
                kind, place = reached[one >> 1] // _BINS, (reached[one >> 1] + (one & 1)) % _BINS
                cell = np.uint64(kind * _BINS + place)
                fresh, last_days[cell] = last_days[cell] != days, days
                touched[np.uint64(used)], used = cell, used + (counts[cell] == 0)
                counts[cell] = hits = counts[cell] + fresh
                if hits * fresh < least:
                    continue
                if by_delay:
                    width = step * _DELAY_STEPS[kind - _EXACT_DELAY]
                    width += _DELAY_SPREADS[kind - _EXACT_DELAY] * delays[one >> 1]
                    expected = days * min(exposure / days * width, 1.0)
                else:
                    expected = _neighbours(counts, kind, place)
                # Pearson's statistic is no smaller than the ratio, and needs no logarithm.
                possible = (hits - expected) ** 2 * days > needed * expected * (days - expected)
                if possible & (hits > 1.5 * expected):
                    ratio, kept = likelihood_ratio(hits, expected, days), best[by_delay]
                    # The margin lets the same bin win a tie on every processor.
                    if ratio > kept[_LLR] + 1e-6:
                        kept[_LLR], kept[_KIND], kept[_BIN] = ratio, kind, place
                        kept[_RISES], kept[_EXPECTED], kept[_MEETING] = at + 1, expected, meeting
                        kept[_HITS], kept[_DAYS] = hits, days
    for at in range(used):
        counts[touched[at]] = last_days[touched[at]] = 0
    return used / 2 * PERIODS


@inner_kernel
def _neighbours(counts: _Counts, kind: int, place: int) -> float:
    """The mean count of the nearest bins that do not overlap this one, on the fuller side."""
    below = above = 0
    for distance in range(3, 11):
        below += counts[np.uint64(kind * _BINS + ((place - distance) & (_BINS - 1)))]
        above += counts[np.uint64(kind * _BINS + ((place + distance) & (_BINS - 1)))]
    return (max(below, above) + 2) / 8


@kernel
def _matches(
    led: Floats, led_starts: Ints, own: Floats, rises: Ints, kind: int, place: int, ticks: Floats,
    shift: float, older: int, step: float, blind: float, day: float, memory: int,
) -> tuple[Ints, int]:  # fmt: skip
    """For each rise, the leader's change that puts it into the bin, or -1. Also the days with one."""
    rows, days, last_day = np.empty(len(rises), np.int64), 0, np.inf
    for at in range(len(rises)):
        row, first, latest = rises[at, 0], led_starts[rises[at, 1]], rises[at, 2]
        rows[at], time = -1, own[row, TIME] + shift
        low, high = (first, led_starts[rises[at, 1] + 1]) if shift else (latest + 1, latest + 1)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if led[middle, TIME] <= time + blind else (low, middle)
        latest = low - 1
        for back in range(
            min(memory, latest - older + 1 - first) if rises[at, 3] or kind >= _EXACT_DELAY else 0
        ):
            delay = time + blind - led[latest - back + (kind < _EXACT_DELAY and back > 0), TIME]
            key = _key(kind, own[row, PRICE], led, latest - older - back, back, delay, ticks[kind % 2], step)
            if not np.isnan(key) and (place - math.floor(key)) & (_BINS - 1) <= 1:
                rows[at], today = latest - back, own[row, TIME] // day
                days, last_day = days + (today != last_day), today
                break
    return rows, days
