"""A seller's rows as events: its price changes, which of them can lead, and when it was in view."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from undercut.audit.case import Path, Series
from undercut.audit.following.constants import (
    GAP_POLLS,
    GAP_WAITS,
    LONGEST_PROMOTION_S,
    PROMOTION_CHANGES,
    PROMOTION_DEPTH,
    ROUND_REPEATS,
    ROUNDED_S,
    SHORTEST_GAP_S,
    SMALLEST_CHANGE,
    SWEEP_S,
    USUAL_CHANGES,
    USUAL_SHARE,
)
from undercut.audit.sampling import infer_sampling
from undercut.core import scratch
from undercut.core.arrays import Floats, Ints, kernel

TIME, SIZE, PRICE, LEADS = range(4)
"""Columns of a table of changes. `LEADS` is 1 for a timed rise and -1 for a timed cut, promotions aside."""

ROUNDING = 1e-9
SERIES_SAMPLED = 200
LARGEST_TICK = 0.02
"""Of the price. A seller with only a few prices may seem to have a coarser one."""


@dataclass(frozen=True, slots=True)
class Recording:
    """How a firm's prices were recorded."""

    step_s: float
    """The time between chances to see a change; 0 when any moment is possible."""
    polled: bool
    """Repeated prices show that they were looked up. Otherwise round stamps may be a poll or a timetable."""
    unbroken: bool
    """There is a row at nearly every step, so a missing one is a gap."""
    mostly_repeats: bool = False
    """A scheduled job also repeats a price now and then, but polls nearly always do."""
    longest_wait_s: float = 0.0
    """For polls at uneven times, the wait that few exceed."""
    shortest_wait_s: float = np.inf

    @classmethod
    def of(cls, paths: Sequence[Path], in_rounds: bool = False) -> "Recording":
        """From many series together, since one product may have too few rows to show it.

        `in_rounds` says that rivals' rows come at the same times, so that even a few repeats show polls.
        """
        sampled = paths[:: -(-len(paths) // SERIES_SAMPLED)]
        waits = np.concatenate([one.times[1:] - one.times[:-1] for one in sampled])
        changed = np.concatenate([one.values[1:] != one.values[:-1] for one in sampled])
        found = infer_sampling(np.concatenate(([0.0], waits.cumsum())), changed.nonzero()[0] + 1)
        step, polled = found.step_s, found.polled
        if (
            in_rounds
            and not polled
            and step <= ROUNDED_S
            and len(waits)
            and changed.mean() < 1 - ROUND_REPEATS
        ):
            step, polled = float(waits.mean().clip(max=2 * np.median(waits))), True
        if not step:
            return cls(0.0, False, False)
        uneven = polled and np.mean(np.abs(waits / step - np.rint(waits / step).clip(1)) < 0.15) < 0.7
        if uneven:
            shortest, longest = np.quantile(waits, [0.05, 0.95]).tolist()
            return cls(step, True, True, True, max(longest, step), max(shortest, 2 * SWEEP_S))
        return cls(
            step, polled, polled or bool(np.mean(waits <= GAP_POLLS * step) > 0.9), bool(changed.mean() < 0.5)
        )


@dataclass(frozen=True, slots=True)
class Events:
    """One seller's, for one item."""

    seller: str
    firm: str
    product: str
    changes: Floats
    """A row for each change: its time, its size as a fraction, the new price, and whether it can lead."""
    spans: Floats
    """A row for each stretch between gaps: its start and its end."""
    first: tuple[float, float]
    """The time and price of the first row."""
    rises: int
    """Those that can lead."""
    recording: Recording
    cost: Path | None
    location: tuple[float, float] | None

    @classmethod
    def of_each(cls, parts: Sequence[tuple[Series, Recording, float]]) -> list["Events"]:
        """Each part ends with the time until which a log's last price holds."""
        tables, found, rows = scratch.Appender(), [], 0
        for series, recording, end in parts:
            step = recording.longest_wait_s or recording.step_s
            changes, spans, rises = read_changes(series.times, series.prices, step, recording.unbroken, end)
            first = float(series.times[0]), float(series.prices[0])
            tables.append(changes)
            found.append((slice(rows, rows := rows + len(changes)), spans, first, rises))
        table = tables.finish()
        return [
            cls(
                series.seller,
                series.owner,
                series.product,
                table[own],
                spans,
                first,
                rises,
                kind,
                series.cost,
                series.location,
            )
            for (series, kind, _), (own, spans, first, rises) in zip(parts, found, strict=True)
        ]

    @classmethod
    def of(cls, series: Series, recording: Recording, end: float) -> "Events":
        return cls.of_each([(series, recording, end)])[0]

    def path(self) -> Path:
        return Path(
            np.append(self.first[0], self.changes[:, TIME]), np.append(self.first[1], self.changes[:, PRICE])
        )


class Stack(NamedTuple):
    """Several sellers' events end to end, for a kernel. The starts close with the end of the last."""

    changes: Floats
    change_starts: Ints
    spans: Floats
    span_starts: Ints

    @classmethod
    def of(cls, members: Sequence[Events]) -> "Stack":
        changes, spans = [one.changes for one in members], [one.spans for one in members]
        return cls(_joined(changes), _starts(changes), _joined(spans), _starts(spans))

    def members(self) -> Ints:
        """For each change, the position of its seller."""
        return np.repeat(np.arange(len(self.change_starts) - 1), np.diff(self.change_starts))


@kernel
def member(stack: Stack, at: int) -> tuple[Floats, Floats]:
    """One seller's changes and spans."""
    starts, span_starts = stack.change_starts, stack.span_starts
    return stack.changes[starts[at] : starts[at + 1]], stack.spans[span_starts[at] : span_starts[at + 1]]


def _joined(tables: list[Floats]) -> Floats:
    return tables[0] if len(tables) == 1 else np.concatenate(tables)


def _starts(tables: list[Floats]) -> Ints:
    return np.array([0, *map(len, tables)], np.int64).cumsum()


@kernel
def read_changes(
    times: Floats, prices: Floats, step: float, polled: bool, end: float
) -> tuple[Floats, Floats, int]:
    waits, rows, count = np.empty(len(times) - 1), np.empty(len(times), np.int64), 0
    for row in range(1, len(times)):
        waits[row - 1], rows[count] = times[row] - times[row - 1], row
        count += prices[row] != prices[row - 1]
    longest = GAP_POLLS * step if polled else np.inf
    if len(waits) and not polled:
        longest = max(GAP_WAITS * (times[-1] - times[0]) / len(waits), SHORTEST_GAP_S)
    changes, rises = np.empty((count, 4)), 0
    for at in range(count):
        row = rows[at]
        size = prices[row] / prices[row - 1] - 1
        timed = abs(size) >= SMALLEST_CHANGE and waits[row - 1] <= longest
        changes[at, TIME], changes[at, SIZE], changes[at, PRICE] = times[row], size, prices[row]
        changes[at, LEADS] = math.copysign(1.0, size) if timed else 0.0
        cut = _promotion_start(times, prices, rows, at) if size > 0 else -1
        if cut >= 0:
            changes[cut, LEADS] = changes[at, LEADS] = 0.0
    for at in range(count):
        rises += changes[at, LEADS] > 0
    holds = not polled and end - times[-1] <= longest
    return changes, _spans(times, longest, step, end if holds else times[-1]), rises


@kernel
def _spans(times: Floats, longest: float, step: float, end: float) -> Floats:
    gaps = 0
    for row in range(1, len(times)):
        gaps += times[row] - times[row - 1] > longest
    # A poll vouches for the time until just before the next is due.
    spans, span, grace = np.empty((gaps + 1, 2)), 0, 0.9 * step
    spans[0, 0], spans[gaps, 1] = times[0], end + grace
    for row in range(1, len(times)):
        if times[row] - times[row - 1] > longest:
            spans[span, 1], spans[span + 1, 0] = times[row - 1] + grace, times[row]
            span += 1
    return spans


@kernel
def _promotion_start(times: Floats, prices: Floats, rows: Ints, at: int) -> int:
    """The cut that began the promotion which change `at` ends; or -1."""
    row = rows[at]
    held, left, since, rise, deep = 0.0, -1, times[0], prices[row] - prices[row - 1], -1
    high = 0.0
    for earlier in range(at - 1, max(at - USUAL_CHANGES, 0) - 1, -1):
        then, since = times[rows[earlier]], times[rows[earlier - 1]] if earlier else times[0]
        before, cut = prices[rows[earlier] - 1], prices[rows[earlier] - 1] - prices[rows[earlier]]
        recent = at - earlier <= PROMOTION_CHANGES and times[row] - then <= LONGEST_PROMOTION_S
        undone = rise / 2 <= cut <= 2 * rise and prices[row - 1] < before - cut / 2
        if deep < 0 and recent and undone and cut >= PROMOTION_DEPTH * before:
            deep = earlier
        if before > prices[row] - rise / 2:
            high += then - since
        if before == prices[row]:
            held, left = held + then - since, max(left, earlier if recent else -1)
    # A few changes cannot show that the lower price is the usual one.
    if deep >= 0 and (at < USUAL_CHANGES or high > USUAL_SHARE * (times[row] - since)):
        return deep
    return left if held > USUAL_SHARE * (times[row] - since) else -1


@kernel
def price_tick(changes: Floats) -> float:
    """The greatest common divisor of the changes, by Euclid's algorithm."""
    tick, least = 0.0, changes[0, PRICE]
    for row in range(min(len(changes), 200)):
        price = changes[row, PRICE]
        step, least = abs(price - price / (1 + changes[row, SIZE])), min(least, price)
        while step > SMALLEST_CHANGE * price:
            tick, step = step, abs(tick - step * np.rint(tick / step))
    return max(min(tick, LARGEST_TICK * least), SMALLEST_CHANGE * least)


@kernel
def shared_time(first: Floats, second: Floats) -> float:
    """How long two sellers, given by their spans, were both in view; -1 if they never were."""
    total, met, one, other = 0.0, False, 0, 0
    while one < len(first) and other < len(second):
        overlap = min(first[one, 1], second[other, 1]) - max(first[one, 0], second[other, 0])
        if overlap >= 0:
            total, met = total + overlap, True
        if first[one, 1] < second[other, 1]:
            one += 1
        else:
            other += 1
    return total if met else -1.0
