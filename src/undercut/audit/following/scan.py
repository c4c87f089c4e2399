"""A quick score for every window, match and extent, to pick the few that deserve an exact test."""

import math
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from undercut.audit.following.answers import MATCHES, Match, ShiftSets, answers_in
from undercut.audit.following.constants import BUSY_CHANCE, COPY_SHARE, FEWEST_BLOCKS, LAST_STRETCH
from undercut.audit.following.pairs import IN_ORDER, Pair
from undercut.audit.following.shares import (
    CHANCE,
    FIRST,
    FOLLOWED,
    LAST,
    MOVES,
    RISES,
    as_rates,
    cut_blocks,
    measure,
    weigh,
)
from undercut.core.arrays import Floats, Ints, inner_kernel, kernel
from undercut.core.results.firms import Extent

EXTENTS: tuple[Extent, ...] = ("whole", "large", "group", "period", "item", "period")
WHOLE, LARGE, GROUP, PERIOD, ITEM, RECENT = range(6)
"""The parts of the rises in which a claim is tried. Those from `PERIOD` on are each the best of many."""

CHANCE_Z, SIZE_Z, SHARE, EXCESS, TRIES, START, END, WHICH = range(8)
"""What is kept of the best hypothesis: rough z-scores against chance and against the claim's share, the
share, the moves followed beyond chance, how many were tried, the period's times, and the item or size."""

HIGH, RATE, CHANCE_RATE, SCORED = range(4)
"""What is kept of a bound: the upper limit, the raw shares, and the moves behind them."""

WORTH_TESTING_Z = 2.5
"""Below this, a p-value corrected over the windows is 1."""

RARE_CHANCE = 0.1
"""Below this, asking for an answer of the same size adds nothing to asking for a copy."""

LARGE_PART = 0.25
"""If more of the rises than this are large, they are no different from the whole."""
RUN_LENGTHS = 5
"""Closing runs overlap, and count as about this many hypotheses."""
SATURATED = 0.9
"""Where chance answers this share of the rises, no part of them can stand out."""

_COPY = int(Match.COPY)
_KEPT = WHICH + 1
_SHORTEST_PERIOD = FEWEST_BLOCKS + 2
_SPREAD, _ONES = 0x0002040810204081, 0x01010101010101
"""A product and a mask that give each of seven bits a byte, so that one addition counts seven shifts."""


@dataclass(frozen=True, slots=True)
class Scan:
    best: Floats
    """By extent, window and match."""
    bounds: Floats
    """For copies: by the whole history or its last stretch, and by window."""


def scan(pair: Pair, least: Floats) -> Scan:
    """`least` is the share that a claim needs in each window."""
    plan, triggers = pair.plan, pair.triggers
    found = Scan(
        np.zeros((len(EXTENTS), len(least), MATCHES, _KEPT)),
        np.zeros((2, len(least), 4)),
    )
    large, (by_meeting, ends) = _large_sizes(triggers.sizes), pair.by_meeting()
    parts = [np.arange(len(triggers)), *((triggers.sizes >= size).nonzero()[0] for size in large)]
    starts = np.array([0, *accumulate(map(len, parts))])
    if len(pair.meetings) > 1:
        parts, starts = [*parts, by_meeting], np.concatenate((starts, starts[-1] + ends))
    _scan(
        found.best, found.bounds,
        pair.marks, plan.shifts, plan.edges, plan.windows, plan.widths, least,
        triggers.times, triggers.targets, pair.moves, large, np.concatenate(parts), starts,
    )  # fmt: skip
    return found


def _large_sizes(sizes: Floats) -> Floats:
    """The size that splits the total of all rises in two, and half of it, where few rises reach them."""
    if len(sizes) == 0:
        return sizes
    ordered = np.sort(np.abs(sizes))
    totals = ordered.cumsum()
    candidates: Floats = ordered[totals.searchsorted(totals[-1] / 2)] * np.array([1 - 1e-9, 0.5])
    return candidates[ordered.searchsorted(candidates) > (1 - LARGE_PART) * len(ordered)]


@kernel
def after_a_copy(
    answered: ShiftSets, known: ShiftSets, times: Floats, targets: Ints, meetings: int, reach: float
) -> Ints:
    """The group: rises of items whose last rise was followed, once that was known."""
    followed_at, chosen, count = np.empty(meetings), np.empty(len(times), np.int64), 0
    for meeting in range(meetings):
        followed_at[meeting] = np.inf
    for trigger in range(len(times)):
        chosen[count] = trigger
        count += times[trigger] - followed_at[targets[trigger]] >= reach
        if known[trigger] & 1:
            followed_at[targets[trigger]] = times[trigger] if answered[trigger] & 1 else np.inf
    return chosen[:count]


@kernel
def _count_blocks(
    answered: ShiftSets, known: ShiftSets, shifts: int, times: Floats, moves: Floats, width: float, rows: Ints
) -> Floats:
    """As `make_blocks`, for outcomes that are all yes or no."""
    scored, count = np.empty(len(rows), np.int64), 0
    for row in rows:
        scored[np.uint64(count)], count = row, count + (known[np.uint64(row)] & 1)
    (blocks, counts), end = cut_blocks(scored[:count], times, moves, width, shifts), 0
    for block in range(len(blocks)):
        start, end = end, end + int(blocks[block, RISES])
        for first in range(start, end, 255):
            for low in range(0, shifts, 7):
                yes = seen = 0
                for at in range(first, min(first + 255, end)):
                    trigger = np.uint64(scored[np.uint64(at)])
                    yes += (answered[trigger] >> low & 127) * _SPREAD & _ONES
                    seen += (known[trigger] >> low & 127) * _SPREAD & _ONES
                for shift in range(low, min(low + 7, shifts)):
                    blocks[block, FOLLOWED + shift] += yes & 255
                    counts[block, shift] += seen & 255
                    yes, seen = yes >> 8, seen >> 8
    return as_rates(blocks, counts)


@kernel
def _running_sums(blocks: Floats) -> Floats:
    """Of weight, followed, chance, weight squared a move, and the mean and variance of a swap's gain."""
    sums, weights = np.empty((len(blocks) + 1, 6)), weigh(blocks)
    for column in range(6):
        sums[0, column] = 0.0
    for at in range(len(blocks)):
        weight, total, squares, count = weights[at], 0.0, 0.0, 0.0
        for column in range(FOLLOWED, blocks.shape[1]):
            rate = blocks[at, column]
            if not np.isnan(rate):
                total, squares, count = total + rate, squares + rate * rate, count + 1
        mean = total / count
        sums[at + 1, 0] = sums[at, 0] + weight
        sums[at + 1, 1] = sums[at, 1] + weight * blocks[at, FOLLOWED]
        sums[at + 1, 2] = sums[at, 2] + weight * blocks[at, CHANCE]
        sums[at + 1, 3] = sums[at, 3] + weight * weight / blocks[at, MOVES]
        sums[at + 1, 4] = sums[at, 4] + weight * (blocks[at, FOLLOWED] - mean)
        sums[at + 1, 5] = sums[at, 5] + weight * weight * (squares / count - mean * mean)
    return sums


@inner_kernel
def _scan_periods(best: Floats, blocks: Floats, sums: Floats, length: int, least: float) -> bool:
    """At periods of `length` blocks, which count back from the end and overlap by three quarters.

    Keeps the surest case of the claim so far, and says whether that is one of these.
    """
    stride, kept = max(length // 4, 1), False
    for end in range(len(blocks) if length >= FEWEST_BLOCKS else 0, length - stride, -stride):
        first, last = max(end - length, 0), max(end, length)
        best[TRIES] += 1
        gain, variance = sums[last, 4] - sums[first, 4], sums[last, 5] - sums[first, 5]
        if variance < 1e-9 or gain <= 0 or gain * gain < WORTH_TESTING_Z * WORTH_TESTING_Z * variance:
            continue
        total = sums[last, 0] - sums[first, 0]
        followed, chance = (sums[last, 1] - sums[first, 1]) / total, (sums[last, 2] - sums[first, 2]) / total
        if followed <= chance:
            continue
        moves, expected = total * total / (sums[last, 3] - sums[first, 3]), chance + least * (1 - chance)
        size_z = (followed - expected) / math.sqrt(expected * (1 - expected) / moves)
        # The margin lets the same hypothesis win a tie on every processor.
        if best[CHANCE_Z] == 0 or size_z > best[SIZE_Z] + 1e-6:
            best[CHANCE_Z], best[SIZE_Z], kept = gain / math.sqrt(variance), size_z, True
            best[SHARE] = (followed - chance) / (1 - chance)
            best[EXCESS], best[START], best[END] = (
                total * (followed - chance),
                blocks[first, FIRST],
                blocks[last - 1, LAST],
            )
    return kept


@inner_kernel
def _scan_recent(best: Floats, blocks: Floats, least: float) -> None:
    """Page's CUSUM: the closing run of blocks that is followed most surely more often than those before.

    Copying that began days ago has too few controls of its own, so the earlier history serves instead.
    """
    count, total, chance = len(blocks), 0.0, 0.0
    for at in range(count):
        total, chance = total + blocks[at, FOLLOWED], chance + blocks[at, CHANCE]
    followed = nearby = 0.0
    best[TRIES] += RUN_LENGTHS * (count >= FEWEST_BLOCKS)
    for length in range(1, min(LAST_STRETCH, count // 2) + 1):
        followed, nearby = followed + blocks[-length, FOLLOWED], nearby + blocks[-length, CHANCE]
        usual = max((total - followed + 1) / (count - length + 2), chance / count, nearby / length)
        rate = min(followed / length, 1 - 1e-9)
        if rate <= usual + least * (1 - usual):
            continue
        ratio = length * (rate * math.log(rate / usual) + (1 - rate) * math.log((1 - rate) / (1 - usual)))
        z = math.sqrt(2 * max(ratio, 0.0))
        if z > max(best[CHANCE_Z], WORTH_TESTING_Z) + 1e-6:
            best[CHANCE_Z] = best[SIZE_Z] = z
            best[SHARE], best[EXCESS] = (rate - usual) / (1 - usual), length * (rate - usual)
            best[START], best[END] = blocks[-length, FIRST], blocks[-1, LAST]


@kernel
def _scan(
    best: Floats,
    bounds: Floats,
    marks: ShiftSets,
    shifts: Floats,
    edges: Floats,
    windows: Ints,
    widths: Floats,
    least: Floats,
    times: Floats,
    targets: Ints,
    moves: Floats,
    large: Floats,
    parts: Ints,
    starts: Ints,
) -> None:
    """`parts` lists the triggers of the whole, of each large size, and then of the group and of each item.

    The group's depend on the answers, and so are left empty.
    """
    group = 1 + len(large)
    meetings = len(starts) - group - 2
    for window in range(len(windows)):
        low, high, width, share = windows[window, 0], windows[window, 1], widths[window], least[window]
        # One step of the ladder adds nothing unless chance fills the window that leads up to its end.
        if low == high - 1 > IN_ORDER and bounds[0, high - IN_ORDER - 1, CHANCE_RATE] < COPY_SHARE:
            continue
        for match in range(MATCHES):
            # A slow answer of any size is no claim. The same size adds nothing where chance is rare.
            no_claim = match < _COPY and share >= COPY_SHARE
            if (no_claim and low > IN_ORDER) or (
                match > _COPY and bounds[0, window, CHANCE_RATE] < RARE_CHANCE
            ):
                continue
            if no_claim and high > IN_ORDER + 1 and bounds[0, high - IN_ORDER - 2, CHANCE_RATE] > BUSY_CHANCE:
                continue
            answered, known = answers_in(marks, shifts, edges, low, high, match)
            for part in range(len(starts) - 1):
                extent = WHOLE if part == 0 else LARGE if part < group else GROUP if part == group else ITEM
                rows, kept = parts[starts[part] : starts[part + 1]], best[extent, window, match]
                if extent == GROUP:
                    rows = after_a_copy(answered, known, times, targets, meetings, edges[high])
                elif extent == ITEM:
                    count = 0
                    for row in rows:
                        count += answered[row] & 1
                    if count < FEWEST_BLOCKS:
                        kept[TRIES] += len(rows) >= FEWEST_BLOCKS
                        continue
                blocks = _count_blocks(answered, known, len(shifts), times, moves, width, rows)
                sums = _running_sums(blocks)
                if _scan_periods(kept, blocks, sums, len(blocks), share) and extent in (LARGE, ITEM):
                    kept[WHICH] = large[part - 1] if extent == LARGE else part - group - 1
                if extent != WHOLE:
                    continue
                for stretch in range(2 if match == _COPY else 0):
                    first = max(len(blocks) - max(LAST_STRETCH, len(blocks) // 4), 0) * stretch
                    bound = bounds[stretch, window]
                    _, _, bound[HIGH], bound[RATE], bound[CHANCE_RATE], bound[SCORED], _, _ = measure(
                        blocks[first:]
                    )
                if no_claim or sums[-1, 2] > SATURATED * sums[-1, 0]:
                    break
                length = min(_SHORTEST_PERIOD, len(blocks))
                while length < len(blocks):
                    _scan_periods(best[PERIOD, window, match], blocks, sums, length, share)
                    length *= 2
                _scan_recent(best[RECENT, window, match], blocks, share)
    # Rounding lets the same hypothesis win a tie on every processor.
    for extent in range(len(best)):
        for window in range(len(windows)):
            for cell in range(MATCHES * TRIES):
                place = extent, window, cell // TRIES, cell % TRIES
                best[place] = np.rint(best[place] * 1e6) / 1e6
