"""How much of the leader's rises, by size, the follower matched, and which of the two moves first.

Counting answers misses sellers who keep a timetable, or who follow slowly or in steps. So prices are put on
a grid, and their net rises are compared over windows from one step to a twelfth of the history.
"""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtr

from undercut.audit.following.constants import (
    COPY_SHARE,
    DELAYS_S,
    FAINT_SHARE,
    IN_STEP_LEVEL,
    IN_STEP_SHARE,
    IN_STEP_WINDOWS,
    LONG_GAP_S,
    MOST_LAGS,
    OFF_BEAT,
    RETEST_LEVEL,
    TIME_BLOCKS,
    WINDOWS_A_HISTORY,
)
from undercut.audit.following.events import SIZE, TIME, Stack, member
from undercut.audit.following.pairs import WindowPlan
from undercut.audit.following.shares import student_quantile
from undercut.audit.order_statistics import count_up_to, search_index
from undercut.audit.timeline import DAY, WEEK
from undercut.core.arrays import Bools, Floats, Ints, inner_kernel, kernel
from undercut.core.results.firms import Extent

Order = Literal["after", "before", "same", "unknown"]
"""When the follower's moves come, against the leader's."""

PARTS: tuple[Extent, ...] = ("whole", "group", "period", "period", "item")
WHOLE, GROUP, LAST_HALF, LAST_QUARTER, ITEM = range(5)
ESTIMATE, ERROR, FREEDOM, REACH = range(4)
"""The columns of a measured share."""

_RISEN, _MATCHED = range(2)
"""The sums behind a share: the leader's rises and the part that was matched, each less chance's part."""
_SLICES = 4 * TIME_BLOCKS
"""Sums are kept finely enough that the last quarter still has all its blocks."""
_SHIFTS = 6
_OWN_TRIES = 30
"""The stretches between the follower's changes get as much of the error rate as a few fixed windows."""
_MOST_CHANGES = 2_000
"""An even sample of this many shows the order as well as all would."""


class StepGrid(NamedTuple):
    """Equal steps over the time in which two sellers were in view, with long gaps left out."""

    origin: float
    step_s: float
    cells: int
    gap_ends: Floats
    removed: Floats
    """The time left out before each gap's end, and before the first."""

    @classmethod
    def of(cls, leaders: Stack, followers: Stack, step: float) -> "StepGrid":
        start = max(leaders.spans[:, 0].min(), followers.spans[:, 0].min())
        end = min(leaders.spans[:, 1].max(), followers.spans[:, 1].max())
        gap_ends, removed = np.zeros(0), np.zeros(1)
        if len(leaders.spans) > 1:
            spans = leaders.spans[leaders.spans[:, 0].argsort()].clip(start, end)
            gaps = spans[1:, 0] - np.maximum.accumulate(spans[:-1, 1])
            # Whole weeks are removed, so that a timetable keeps its place.
            gap_ends, removed = spans[1:, 0][gaps > LONG_GAP_S], gaps[gaps > LONG_GAP_S] // WEEK * WEEK
            removed = np.append(0.0, removed.cumsum())
        length = max(end - start - removed[-1], 1.0)
        finest = length / (WINDOWS_A_HISTORY * IN_STEP_WINDOWS[-1])
        size = math.ceil(finest / step) * step if step else finest
        # Cells end between polls, so that sellers visited in turn are seen together.
        return cls(start - step / 2, float(size), int((length + step / 2) // size) + 1, gap_ends, removed)

    def scales(self) -> Ints:
        """A row for each window and lag, in cells."""
        return _scales(
            max(self.cells // WINDOWS_A_HISTORY, 1), int(min(DELAYS_S[-1] / self.step_s, self.cells / 4))
        )


@lru_cache(maxsize=256)
def _scales(longest: int, slowest: int) -> Ints:
    """Lags go up by half a window."""
    windows = [window for window in IN_STEP_WINDOWS if window < longest / 1.5] + [longest]
    return np.array(
        [
            (window, lag)
            for window in windows
            for lag in range(0, max(window, slowest + window // 2) + 1, max(window // 2, 1))[:MOST_LAGS]
        ]
    )


class InStep(NamedTuple):
    """The share at the window and lag, and in the part of the data, where it is most surely high."""

    estimate: float
    low: float
    high: float
    window_s: float
    part: int
    p: float
    """Against chance, corrected for all that were tried. It is 1 unless the share is surely high."""
    bound: float
    """The highest upper limit over the delays that a certificate must cover, and any at which it shows."""
    slow: bool
    """They are surely in step, if only a little, and far more so beyond the horizon than within it."""
    lag_s: float
    """The follower's lag, or 0 unless the share is clearly higher with it than without."""
    own: Floats
    """For each meeting alone: its highest lower limit, and its bound."""
    overall: tuple[float, ...]
    """The first four fields, for all the data together."""


def in_step(leaders: Stack, followers: Stack, plan: WindowPlan) -> InStep:
    leaders, followers = _in_logs(leaders), _in_logs(followers)
    grid, horizon = StepGrid.of(leaders, followers, plan.step_s), plan.horizon_s
    scales, meetings = grid.scales(), len(leaders.change_starts) - 1
    windows, lags = scales.T * grid.step_s
    required = (windows <= max(horizon, windows[0])) & (lags <= horizon)
    shares, own = _measure(leaders, followers, grid, scales, required)
    estimate, error, freedom, reach = shares.round(9).transpose(2, 0, 1)
    p, above = np.ones((2, *estimate.shape))
    if (estimate - reach > IN_STEP_SHARE).any():
        chosen_from = np.where(np.arange(len(PARTS)) == ITEM, meetings, 1)[:, None]
        above, beyond = (
            stdtr(freedom, (least - estimate) / error) * chosen_from for least in (IN_STEP_SHARE, 0)
        )
        p = np.where(above <= IN_STEP_LEVEL, beyond * np.isfinite(error).sum(), 1).clip(max=1)
    low, high = (estimate - reach).clip(0, 1), (estimate + reach).clip(0, 1)
    # A part of the data is quoted only if it shows what the whole does not.
    part = WHOLE if p[WHOLE].min() <= max(p.min(), RETEST_LEVEL) else int(p.min(axis=1).argmin())
    surest = (estimate - reach).argmax(axis=1)
    at = part, int(surest[part])

    def figures(at: tuple[int, int]) -> tuple[float, float, float, float]:
        return min(max(float(estimate[at]), 0.0), 1.0), float(low[at]), float(high[at]), float(windows[at[1]])

    beyond_horizon = (low[WHOLE] > FAINT_SHARE) & (estimate[WHOLE] > 2 * estimate[WHOLE, required].max())
    slow = bool(beyond_horizon.any()) and bool(
        (stdtr(freedom, -estimate / error)[WHOLE, beyond_horizon] * len(scales) <= RETEST_LEVEL).any()
    )
    unlagged = (part, int(windows.searchsorted(windows[at[1]])))
    later = estimate[at] - estimate[unlagged] > np.hypot(error[at], error[unlagged])
    bound = float(high[WHOLE, required | (above[WHOLE] <= IN_STEP_LEVEL)].max())
    lag, overall = float(lags[at[1]] if later else 0), figures((WHOLE, int(surest[WHOLE])))
    found = InStep(*figures(at), part, float(p.min()), bound, slow, lag, own, overall)
    return found if found.p <= RETEST_LEVEL**2 else _at_own_changes(found, leaders, followers, plan)


def _in_logs(stack: Stack) -> Stack:
    """A table of times and sizes alone, with each size as a change in the log price."""
    changes = np.empty((len(stack.changes), 2))
    changes[:, TIME], changes[:, SIZE] = stack.changes[:, TIME], np.log1p(stack.changes[:, SIZE])
    return stack._replace(changes=changes)


def _at_own_changes(found: InStep, leaders: Stack, followers: Stack, plan: WindowPlan) -> InStep:
    """The same share over the stretches between the follower's own changes, if that shows more.

    A job that catches up with its rivals now and then is blurred by any fixed window, and exact in these.
    """
    sums, wait = _sum_between_changes(leaders, followers, plan.blind_s, OFF_BEAT * plan.cycle_s)
    for part, first in ((WHOLE, 0), (LAST_HALF, _SLICES // 2), (LAST_QUARTER, 3 * _SLICES // 4)):
        share, error, freedom = (round(one, 9) for one in _ratio(sums[first:], 1))
        if (
            share - 2 * error > IN_STEP_SHARE
            and stdtr(freedom, (IN_STEP_SHARE - share) / error) <= IN_STEP_LEVEL
        ):
            p, reach = float(stdtr(freedom, -share / error)) * _OWN_TRIES, error * student_quantile(freedom)
            if p < found.p and found.p > RETEST_LEVEL**2:
                low, high = min(share - reach, 1), min(share + reach, 1)
                found = found._replace(
                    estimate=min(share, 1), low=low, high=high, window_s=wait, part=part, p=p, lag_s=0
                )
    return found


@kernel
def _sum_between_changes(
    leaders: Stack, followers: Stack, blind: float, shift: float
) -> tuple[Floats, float]:
    """Chance comes from the leader's rises over as long a stretch of other weeks. Also the mean stretch."""
    sums, waited, waits, start, end = np.zeros((_SLICES, 2)), 0.0, 0, np.inf, -np.inf
    for row in range(len(followers.changes)):
        start, end = min(start, followers.changes[row, TIME]), max(end, followers.changes[row, TIME] + 1)
    for meeting in range(len(leaders.change_starts) - 1):
        led, own = member(leaders, meeting)[0], member(followers, meeting)[0]
        (times, before, scale), levels = search_index(led[:, TIME]), _levels(led)
        for row in range(1, len(own)):
            since, until = own[row - 1, TIME], own[row, TIME]
            # Near either end of the history, some of the other weeks lie outside it.
            earlier = (since - own[0, TIME] >= shift) + (since - own[0, TIME] >= 2 * shift)
            later = (own[-1, TIME] - until >= shift) + (own[-1, TIME] - until >= 2 * shift)
            if earlier + later == 0:
                continue
            answer, rise, chance = max(own[row, SIZE], 0.0), 0.0, 0.0
            # Unless the follower rose, nothing was matched in other weeks.
            for turn in range(-earlier * (answer > 0), later * (answer > 0) + 1):
                first = count_up_to(times, before, scale, since + blind + turn * shift)
                x = max(
                    levels[count_up_to(times, before, scale, until + blind + turn * shift)] - levels[first],
                    0.0,
                )
                rise, chance = (rise, chance + min(x, answer)) if turn else (x, chance)
            piece = int((until - start) / (end - start) * _SLICES)
            sums[piece, _RISEN] += rise - chance / (earlier + later)
            sums[piece, _MATCHED] += min(rise, answer) - chance / (earlier + later)
        if len(own) > 1:
            waited, waits = waited + own[-1, TIME] - own[0, TIME], waits + len(own) - 1
    return sums, waited / max(waits, 1)


@kernel
def _levels(changes: Floats) -> Floats:
    """The log price before each change, and after the last."""
    levels = np.zeros(len(changes) + 1)
    for row in range(len(changes)):
        levels[row + 1] = levels[row] + changes[row, SIZE]
    return levels


@kernel
def _ratio(sums: Floats, size: int) -> tuple[float, float, float]:
    """The share, its standard error and its degrees of freedom, from blocks of `size` slices."""
    risen = matched = squares = products = residual = 0.0
    for start in range(0, len(sums), size):
        x = y = 0.0
        for at in range(start, start + size):
            x, y = x + sums[at, _RISEN], y + sums[at, _MATCHED]
        risen, matched = risen + x, matched + y
        squares, products, residual = squares + x * x, products + x * y, residual + y * y
    if risen <= 1e-12:
        return 0.0, np.inf, 1.0
    share, blocks = matched / risen, risen * risen / squares
    if blocks < 2:
        return share, np.inf, 1.0
    scatter = max(residual - 2 * share * products + share * share * squares, 0.0) / (risen * risen)
    # A few blocks may agree by luck, so one more is assumed to differ by half.
    return share, math.sqrt(scatter * blocks / (blocks - 1) + 0.25 / (blocks * blocks)), blocks - 1


@inner_kernel
def _block_size(window: int, cells: int, largest: int) -> int:
    """In slices. Short windows allow more blocks, which measure the error better."""
    size = 1
    while size < largest and size * cells < 1.5 * window * _SLICES:
        size *= 2
    return size


@inner_kernel
def _in_view(spans: Floats, time: float, bridged: float) -> bool:
    """After the first row, and in no gap that is longer than `bridged`."""
    low, high = 0, len(spans)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if spans[middle, 0] < time else (low, middle)
    if time <= spans[low, 0]:
        return False
    return time <= spans[low, 1] or (high < len(spans) and spans[high, 0] - spans[low, 1] <= bridged)


@inner_kernel
def _cell(grid: StepGrid, time: float) -> int:
    gaps = 0
    while gaps < len(grid.gap_ends) and grid.gap_ends[gaps] <= time:
        gaps += 1
    return min(max(int((time - grid.removed[gaps] - grid.origin) / grid.step_s), 0), grid.cells - 1)


@inner_kernel
def _log_prices(changes: Floats, grid: StepGrid, spans: Floats, others: Floats, into: Floats) -> None:
    """The log price before each cell, counting only the changes made while both sellers were in view."""
    bridged = grid.cells * grid.step_s / TIME_BLOCKS
    for cell in range(len(into)):
        into[cell] = 0.0
    for row in range(len(changes)):
        if _in_view(spans, changes[row, TIME], bridged) and _in_view(others, changes[row, TIME], bridged):
            into[_cell(grid, changes[row, TIME]) + 1] += changes[row, SIZE]
    for cell in range(1, len(into)):
        into[cell] += into[cell - 1]


@kernel
def _rises(
    into: Floats, leader: Floats, follower: Floats, first: int, last: int, window: int, day: float
) -> int:
    """Fills a row for each window in which the leader rose: its cell, the rise, and chance's part of it.

    Chance comes from circular shifts that are not whole days or weeks, so a timetable counts as in step.
    """
    count, rises = last + 2 - first - window, 0
    if count <= 0:
        return 0
    shifts, week = np.empty(_SHIFTS, np.int64), max(7 * day, 1.0)
    for turn in range(1, _SHIFTS + 1):
        weeks = (count * turn / (_SHIFTS + 1)) // week * week
        shifts[turn - 1] = max(int(weeks + turn * day + turn * day / 7), window) % count
    for at in range(0, count, max(window // 4, 1)):
        x, chance = leader[first + at + window] - leader[first + at], 0.0
        if x > 1e-9:
            for shift in shifts:
                other = first + (at + shift - count if at + shift >= count else at + shift)
                chance += min(max(follower[other + window] - follower[other], 0.0), x)
            into[rises, 0], into[rises, 1], into[rises, 2] = first + at, x, chance / _SHIFTS
            rises += 1
    return rises


@inner_kernel
def _sum_slices(sums: Floats, rises: Floats, follower: Floats, last: int, window: int, lag: int) -> None:
    for piece in range(_SLICES):
        sums[piece, _RISEN] = sums[piece, _MATCHED] = 0.0
    slices_a_cell = _SLICES / (len(follower) - 1)
    for at in range(len(rises)):
        cell, x, chance = int(rises[at, 0]), rises[at, 1], rises[at, 2]
        if cell + lag + window > last + 1:
            break
        y, piece = (
            follower[cell + lag + window] - follower[cell + lag],
            int((cell + window // 2) * slices_a_cell),
        )
        sums[piece, _RISEN] += x - chance
        sums[piece, _MATCHED] += min(max(y, 0.0), x) - chance


@inner_kernel
def _add_to_group(group: Floats, sums: Floats) -> None:
    """The group holds each block of an item that matched most rises in its other blocks."""
    risen, matched, size = 0.0, 0.0, _SLICES // TIME_BLOCKS
    for at in range(_SLICES):
        risen, matched = risen + sums[at, _RISEN], matched + sums[at, _MATCHED]
    for start in range(0, _SLICES, size):
        x, y = risen, matched
        for at in range(max(start - size, 0), min(start + 2 * size, _SLICES)):
            x, y = x - sums[at, _RISEN], y - sums[at, _MATCHED]
        if x > 1e-9 and y > (COPY_SHARE + IN_STEP_SHARE) / 2 * x:
            for at in range(start, start + size):
                group[at, _RISEN] += sums[at, _RISEN]
                group[at, _MATCHED] += sums[at, _MATCHED]


@kernel
def _measure(
    leaders: Stack, followers: Stack, grid: StepGrid, scales: Ints, required: Bools
) -> tuple[Floats, Floats]:
    meetings, size, cells = len(leaders.change_starts) - 1, _SLICES // TIME_BLOCKS, grid.cells
    whole, group = np.zeros((len(scales), _SLICES, 2)), np.zeros((len(scales), _SLICES, 2))
    sums, alone = np.empty((_SLICES, 2)), np.zeros((meetings, 2))
    leader, follower, rises, count = np.empty(cells + 1), np.empty(cells + 1), np.empty((cells, 3)), 0
    shares = np.zeros((len(PARTS), len(scales), 4))
    for scale in range(len(scales)):
        shares[ITEM, scale, ERROR], shares[ITEM, scale, FREEDOM] = np.inf, 1.0
    for at in range(meetings):
        (led, led_spans), (own, own_spans) = member(leaders, at), member(followers, at)
        _log_prices(led, grid, led_spans, own_spans, leader)
        _log_prices(own, grid, own_spans, led_spans, follower)
        first = _cell(grid, max(led_spans[0, 0], own_spans[0, 0]))
        last = _cell(grid, min(led_spans[-1, 1], own_spans[-1, 1]))
        for scale in range(len(scales)):
            window, lag = scales[scale, 0], scales[scale, 1]
            if lag == 0:
                count = _rises(rises, leader, follower, first, last, window, DAY / grid.step_s)
            _sum_slices(sums, rises[:count], follower, last, window, lag)
            for piece in range(_SLICES):
                whole[scale, piece, _RISEN] += sums[piece, _RISEN]
                whole[scale, piece, _MATCHED] += sums[piece, _MATCHED]
            if meetings > 1:
                _add_to_group(group[scale], sums)
            share, error, freedom = _ratio(sums, _block_size(scales[scale, 0], cells, size))
            reach = error * student_quantile(freedom)
            alone[at, 0] = max(alone[at, 0], share - reach)
            best = shares[ITEM, scale]
            if meetings > 1 and share - reach > max(
                best[ESTIMATE] - best[ERROR] * student_quantile(best[FREEDOM]), 0
            ):
                best[ESTIMATE], best[ERROR], best[FREEDOM] = share, error, freedom
            if required[scale]:
                alone[at, 1] = max(alone[at, 1], min(share + reach, 1.0))
    for scale in range(len(scales)):
        for part in range(ITEM):
            length = 1 if part <= GROUP else 2 if part == LAST_HALF else 4
            summed = group[scale] if part == GROUP else whole[scale]
            share, error, freedom = _ratio(
                summed[_SLICES - _SLICES // length :], _block_size(scales[scale, 0], cells, size // length)
            )
            # Windows that are longer than the blocks would make the error look small.
            too_long = scales[scale, 0] > max(cells // (length * WINDOWS_A_HISTORY), 1)
            shares[part, scale, ESTIMATE], shares[part, scale, FREEDOM] = share, freedom
            shares[part, scale, ERROR] = np.inf if too_long else error
        for part in range(len(PARTS)):
            shares[part, scale, REACH] = shares[part, scale, ERROR] * student_quantile(
                shares[part, scale, FREEDOM]
            )
    return shares, alone


def lead_lag(leaders: Stack, followers: Stack, blind: float, cycle: float) -> Order:
    """An event study: the follower's net move just after each of the leader's changes, and just before it.

    The same times of other weeks are the control, so two timetables do not show an order.
    """
    reaches = [delay + blind for delay in DELAYS_S if 2 * blind <= delay <= 2 * cycle] or [3 * blind]
    after = [(blind, reach) for reach in reaches]
    windows = np.array([(-blind - 1e-6, blind), *after, *((-reach, -blind - 1e-6) for reach in reaches)])
    leaders, followers = _in_logs(leaders), _in_logs(followers)
    shares = _responses(
        leaders.changes, leaders.change_starts, followers.changes, followers.change_starts,
        windows, 2 * cycle, len(leaders.changes) // _MOST_CHANGES + 1,
    ).round(9)  # fmt: skip
    estimate, sureness = shares[:, ESTIMATE], shares[:, ESTIMATE] / shares[:, ERROR]
    sure = stdtr(shares[:, FREEDOM], -sureness) <= RETEST_LEVEL
    later, earlier = (
        start + int(sureness[start : start + len(reaches)].argmax()) for start in (1, 1 + len(reaches))
    )
    if sure[0] and estimate[0] > max(estimate[later] * sure[later], estimate[earlier] * sure[earlier]):
        return "same"
    if sure[later] and 2 * sureness[later] >= sureness[earlier]:
        return "after"
    return "before" if sure[earlier] else "unknown"


@kernel
def _responses(
    led: Floats, led_starts: Ints, own: Floats, own_starts: Ints, windows: Floats, shift: float, stride: int
) -> Floats:
    sums, shares = np.zeros((len(windows), 2 * TIME_BLOCKS, 2)), np.empty((len(windows), 3))
    start, end = np.inf, -np.inf
    for row in range(len(led)):
        start, end = min(start, led[row, TIME]), max(end, led[row, TIME])
    for meeting in range(len(led_starts) - 1):
        changes = own[own_starts[meeting] : own_starts[meeting + 1]]
        (times, before, scale), levels = search_index(changes[:, TIME]), _levels(changes)
        for row in range(-(-led_starts[meeting] // stride) * stride, led_starts[meeting + 1], stride):
            time, size, direction = led[row, TIME], abs(led[row, SIZE]), math.copysign(1.0, led[row, SIZE])
            piece = int((time - start) / (end - start + 1) * 2 * TIME_BLOCKS)
            for way in range(-1, 2):
                # Every window has one end at a side of the first.
                now = time + way * shift
                early = levels[count_up_to(times, before, scale, now + windows[0, 0])]
                late = levels[count_up_to(times, before, scale, now + windows[0, 1])]
                for at in range(len(windows)):
                    after = 2 * at < len(windows)
                    far = levels[count_up_to(times, before, scale, now + windows[at, int(after)])]
                    move = far - (late if at else early) if after else early - far
                    matched = min(max(move * direction, -size), size)
                    sums[at, piece, _MATCHED] += -matched / 2 if way else matched
                    sums[at, piece, _RISEN] += 0.0 if way else size
    for at in range(len(windows)):
        shares[at, ESTIMATE], shares[at, ERROR], shares[at, FREEDOM] = _ratio(sums[at], 1)
    return shares
