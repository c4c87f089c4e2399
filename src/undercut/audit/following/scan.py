"""A quick score for every window, match and extent, to pick the few that deserve an exact test."""

import math
from dataclasses import dataclass

import numpy as np

from undercut.audit.following.answers import MATCHES, Match, outcomes
from undercut.audit.following.constants import BUSY_CHANCE, COPY_SHARE, FEWEST_BLOCKS, LAST_STRETCH
from undercut.audit.following.pairs import IN_ORDER, Pair
from undercut.audit.following.shares import CHANCE, FIRST, FOLLOWED, LAST, MOVES, make_blocks, measure, weigh
from undercut.core.arrays import Floats, Ints, kernel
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
    _scan(
        found.best, found.bounds,
        pair.marks, plan.shifts, plan.edges, plan.windows, plan.widths, least,
        triggers.times, triggers.sizes, _large_sizes(triggers.sizes), triggers.targets,
        pair.moves, *pair.by_meeting(),
    )  # fmt: skip
    # Rounding lets the same hypothesis win a tie on every processor.
    found.best[..., :TRIES].round(6, out=found.best[..., :TRIES])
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
def after_a_copy(found: Floats, times: Floats, targets: Ints, meetings: int, reach: float) -> Ints:
    """The group: rises of items whose last rise was followed, once that was known."""
    followed_at, chosen, count = np.empty(meetings), np.empty(len(times), np.int64), 0
    for meeting in range(meetings):
        followed_at[meeting] = np.inf
    for trigger in range(len(times)):
        chosen[count] = trigger
        count += times[trigger] - followed_at[targets[trigger]] >= reach
        if not np.isnan(found[trigger, 0]):
            followed_at[targets[trigger]] = times[trigger] if found[trigger, 0] else np.inf
    return chosen[:count]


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


@kernel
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


@kernel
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
    marks: Ints,
    shifts: Floats,
    edges: Floats,
    windows: Ints,
    widths: Floats,
    least: Floats,
    times: Floats,
    sizes: Floats,
    large: Floats,
    targets: Ints,
    moves: Floats,
    by_meeting: Ints,
    starts: Ints,
) -> None:
    meetings, everything = len(starts) - 1, np.empty(len(times), np.int64)
    for trigger in range(len(times)):
        everything[trigger] = trigger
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
            found = outcomes(marks, shifts, edges, low, high, match)
            blocks = make_blocks(found, times, moves, width, everything)
            for stretch in range(2 if match == _COPY else 0):
                first = max(len(blocks) - max(LAST_STRETCH, len(blocks) // 4), 0) * stretch
                kept = bounds[stretch, window]
                _, _, kept[HIGH], kept[RATE], kept[CHANCE_RATE], kept[SCORED], _, _ = measure(blocks[first:])
            sums = _running_sums(blocks)
            _scan_periods(best[WHOLE, window, match], blocks, sums, len(blocks), share)
            if no_claim or sums[-1, 2] > SATURATED * sums[-1, 0]:
                continue
            length = min(_SHORTEST_PERIOD, len(blocks))
            while length < len(blocks):
                _scan_periods(best[PERIOD, window, match], blocks, sums, length, share)
                length *= 2
            _scan_recent(best[RECENT, window, match], blocks, share)
            for size in large:
                blocks = make_blocks(found, times, moves, width, everything[sizes >= size])
                if _scan_periods(
                    best[LARGE, window, match], blocks, _running_sums(blocks), len(blocks), share
                ):
                    best[LARGE, window, match, WHICH] = size
            if meetings == 1:
                continue
            blocks = make_blocks(
                found, times, moves, width, after_a_copy(found, times, targets, meetings, edges[high])
            )
            _scan_periods(best[GROUP, window, match], blocks, _running_sums(blocks), len(blocks), share)
            for meeting in range(meetings):
                answered = 0
                for at in range(starts[meeting], starts[meeting + 1]):
                    answered += found[by_meeting[at], 0] > 0
                if answered < FEWEST_BLOCKS:
                    best[ITEM, window, match, TRIES] += starts[meeting + 1] - starts[meeting] >= FEWEST_BLOCKS
                    continue
                blocks = make_blocks(
                    found, times, moves, width, by_meeting[starts[meeting] : starts[meeting + 1]]
                )
                if _scan_periods(
                    best[ITEM, window, match], blocks, _running_sums(blocks), len(blocks), share
                ):
                    best[ITEM, window, match, WHICH] = meeting
