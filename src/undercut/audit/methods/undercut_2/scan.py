"""A quick look at every window, match and extent, to pick the few that deserve an exact test."""

import math
from dataclasses import dataclass

import numpy as np

from undercut.audit.methods.undercut_2.answers import MATCHES, Match, outcomes
from undercut.audit.methods.undercut_2.constants import COPY_SHARE, FEWEST_BLOCKS, LAST_BLOCKS
from undercut.audit.methods.undercut_2.pair import Pair
from undercut.audit.methods.undercut_2.shares import (
    CHANCE,
    FIRST,
    FOLLOWED,
    LAST,
    MOVES,
    make_blocks,
    measure,
    weigh,
)
from undercut.core.arrays import Bools, Floats, Ints, kernel
from undercut.core.results.firms import Extent

EXTENTS: tuple[Extent, ...] = ("whole", "period", "group", "item")
WHOLE, PERIOD, GROUP, ITEM = range(4)

CHANCE_Z, SIZE_Z, SHARE, EXCESS, LOOKS, START, END = range(7)
"""What is kept of the best look: rough z-scores against chance and against the claim's share, the share, the
moves followed beyond chance, how many looks there were, and the period's times or the item's position."""

HIGH, RATE, CHANCE_RATE, SCORED = range(4)
"""What is kept of a bound: the upper limit, the raw shares, and the moves behind them."""

WORTH_TESTING_Z = 2.5
"""Below this, a p-value corrected over the windows is 1."""

_COPY = int(Match.COPY)
_SUMS = 6


@dataclass(frozen=True, slots=True)
class Scan:
    best: Floats
    """By extent, window and match."""
    bounds: Floats
    """For copies: by the whole history or its last stretch, and by window."""


def scan(pair: Pair, least: Floats) -> Scan:
    """`least` is the share that a claim needs in each window."""
    plan, triggers = pair.plan, pair.triggers
    found = _scan(
        pair.marks, plan.shifts, plan.edges, plan.windows, plan.widths,
        triggers.times, triggers.targets, pair.moves, len(pair.meetings), least,
    )  # fmt: skip
    return Scan(*found)


@kernel
def after_a_copy(followed: Floats, times: Floats, targets: Ints, meetings: int, reach: float) -> Bools:
    """The group: rises of items whose last rise was followed, once that was known."""
    last_time, last_followed = np.zeros(meetings), np.zeros(meetings, np.bool_)
    chosen = np.zeros(len(times), np.bool_)
    for trigger, target in enumerate(targets):
        chosen[trigger] = last_followed[target] and times[trigger] - last_time[target] >= reach
        if not np.isnan(followed[trigger]):
            last_time[target], last_followed[target] = times[trigger], followed[trigger] > 0
    return chosen


@kernel
def _running_sums(blocks: Floats) -> Floats:
    """Of weight, followed, chance, weight squared a move, and the mean and variance of a swap's gain."""
    sums = np.zeros((len(blocks) + 1, _SUMS))
    for at, weight in enumerate(weigh(blocks)):
        total = squares = count = 0.0
        for column in range(FOLLOWED, blocks.shape[1]):
            rate = blocks[at, column]
            if not np.isnan(rate):
                total, squares, count = total + rate, squares + rate * rate, count + 1
        sums[at + 1, 0] = sums[at, 0] + weight
        sums[at + 1, 1] = sums[at, 1] + weight * blocks[at, FOLLOWED]
        sums[at + 1, 2] = sums[at, 2] + weight * blocks[at, CHANCE]
        sums[at + 1, 3] = sums[at, 3] + weight**2 / blocks[at, MOVES]
        sums[at + 1, 4] = sums[at, 4] + weight * (blocks[at, FOLLOWED] - total / count)
        sums[at + 1, 5] = sums[at, 5] + weight**2 * (squares / count - (total / count) ** 2)
    return sums


@kernel
def _stands_out(gain: float, variance: float) -> bool:
    return variance > 1e-9 and gain > 0 and gain**2 >= WORTH_TESTING_Z**2 * variance


@kernel
def _keep(best: Floats, sums: Floats, first: int, last: int, least: float, start: float, end: float) -> None:
    """Keeps the blocks from `first` to `last` if they are the surest case of the claim so far."""
    total, variance = sums[last, 0] - sums[first, 0], sums[last, 5] - sums[first, 5]
    followed, chance = (sums[last, 1] - sums[first, 1]) / total, (sums[last, 2] - sums[first, 2]) / total
    if followed <= chance:
        return
    moves, expected = total**2 / (sums[last, 3] - sums[first, 3]), chance + least * (1 - chance)
    # Rounding lets the same look win a tie on every processor.
    size_z = round((followed - expected) / math.sqrt(expected * (1 - expected) / moves), 6)
    chance_z = round((sums[last, 4] - sums[first, 4]) / math.sqrt(variance), 6)
    if best[CHANCE_Z] == 0 or size_z > best[SIZE_Z]:
        best[CHANCE_Z], best[SIZE_Z], best[SHARE] = chance_z, size_z, (followed - chance) / (1 - chance)
        best[EXCESS], best[START], best[END] = round(total * best[SHARE], 6), start, end


@kernel
def _look_at_all(best: Floats, sums: Floats, least: float, position: float) -> None:
    if len(sums) > FEWEST_BLOCKS:
        best[LOOKS] += 1
        if _stands_out(sums[-1, 4], sums[-1, 5]):
            _keep(best, sums, 0, len(sums) - 1, least, position, position)


@kernel
def _look_at_periods(best: Floats, blocks: Floats, sums: Floats, least: float) -> None:
    """Lengths double, and periods of one length overlap by three quarters. They count back from the end."""
    length = FEWEST_BLOCKS + 2
    while length < len(blocks):
        stride = length // 4
        for end in range(len(blocks), length - stride, -stride):
            first = max(end - length, 0)
            last = first + length
            best[LOOKS] += 1
            if _stands_out(sums[last, 4] - sums[first, 4], sums[last, 5] - sums[first, 5]):
                _keep(best, sums, first, last, least, blocks[first, FIRST], blocks[last - 1, LAST])
        length *= 2


@kernel
def _bound(kept: Floats, blocks: Floats) -> None:
    _, _, kept[HIGH], kept[RATE], kept[CHANCE_RATE], kept[SCORED], _, _ = measure(blocks)


@kernel
def last_stretch(blocks: Floats) -> Floats:
    return blocks[-max(LAST_BLOCKS, len(blocks) // 4) :]


@kernel
def _scan(
    marks: Ints,
    shifts: Floats,
    edges: Floats,
    windows: Ints,
    widths: Floats,
    times: Floats,
    targets: Ints,
    moves: Floats,
    meetings: int,
    least: Floats,
) -> tuple[Floats, Floats]:
    best, bounds = np.zeros((ITEM + 1, len(windows), MATCHES, END + 1)), np.zeros((2, len(windows), 4))
    by_item = np.argsort(targets, kind="mergesort")
    item_starts = np.searchsorted(targets[by_item], np.arange(meetings + 1))
    for window in range(len(windows)):
        low, high, width, share = windows[window, 0], windows[window, 1], widths[window], least[window]
        for match in range(MATCHES):
            found = outcomes(marks, shifts, edges, low, high, match)
            blocks = make_blocks(found, times, moves, width)
            if match == _COPY:
                _bound(bounds[0, window], blocks)
                _bound(bounds[1, window], last_stretch(blocks))
            sums = _running_sums(blocks)
            _look_at_all(best[WHOLE, window, match], sums, share, 0.0)
            # A slow answer of any size is no claim, so it is not sought in parts of the data.
            if match < _COPY and share >= COPY_SHARE:
                continue
            _look_at_periods(best[PERIOD, window, match], blocks, sums, share)
            if meetings == 1:
                continue
            group = np.flatnonzero(after_a_copy(found[:, 0].copy(), times, targets, meetings, edges[high]))
            blocks = make_blocks(found[group], times[group], moves[group], width)
            _look_at_all(best[GROUP, window, match], _running_sums(blocks), share, 0.0)
            for item in range(meetings):
                own = by_item[item_starts[item] : item_starts[item + 1]]
                if len(own) < FEWEST_BLOCKS:
                    continue
                answered = 0
                for trigger in own:
                    answered += found[trigger, 0] > 0
                if answered < FEWEST_BLOCKS:
                    best[ITEM, window, match, LOOKS] += 1
                else:
                    blocks = make_blocks(found[own], times[own], np.ones(len(own)), width)
                    _look_at_all(best[ITEM, window, match], _running_sums(blocks), share, item)
    return best, bounds
