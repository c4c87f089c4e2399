"""A seller's rows as events: its price changes, which of them can lead, and when it was in view."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from undercut.audit.case import Path, Series
from undercut.audit.following.constants import (
    GAP_POLLS,
    GAP_WAITS,
    LONGEST_PROMOTION_S,
    PROMOTION_CHANGES,
    PROMOTION_DEPTH,
    RISE,
    SHORTEST_GAP_S,
    USUAL_CHANGES,
)
from undercut.audit.order_statistics import median
from undercut.audit.sampling import Sampling, infer_sampling
from undercut.core.arrays import Floats, Ints, kernel

TIME, SIZE, PRICE, LEADS = range(4)
"""Columns of a table of changes. `LEADS` is 1 for a timed rise and -1 for a timed cut, promotions aside."""

ROUNDING = 1e-9
SERIES_SAMPLED = 200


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
    step_s: float
    fetch_s: float
    """Round stamps with no repeats may be exact beyond this. Infinite where the rows show polls."""
    cost: Path | None


@dataclass(frozen=True, slots=True)
class Stack:
    """Several sellers' events end to end, for a kernel. The starts close with the end of the last."""

    changes: Floats
    change_starts: Ints
    spans: Floats
    span_starts: Ints

    @classmethod
    def of(cls, members: Sequence[Events]) -> "Stack":
        changes, spans = [one.changes for one in members], [one.spans for one in members]
        return cls(_joined(changes), _starts(changes), _joined(spans), _starts(spans))


def _joined(tables: list[Floats]) -> Floats:
    return tables[0] if len(tables) == 1 else np.concatenate(tables)


def _starts(tables: list[Floats]) -> Ints:
    return np.array([0, *map(len, tables)], np.int64).cumsum()


def firm_events(
    series: Sequence[Series], end: float, fetch_s: float, sold: Sequence[float] = ()
) -> list[Events]:
    """For all of one firm's series. A log's last price holds until `end`, or until the seller was `sold`."""
    (sampling, regular), made = pooled_sampling([Path(one.times, one.prices) for one in series]), []
    step, fetch_s = sampling.step_s, np.inf if sampling.polled else fetch_s
    for one, until in zip(series, sold or [end] * len(series), strict=True):
        changes, spans, rises = _read(one.times, one.prices, step, sampling.polled or regular, until)
        first = float(one.times[0]), float(one.prices[0])
        made.append(
            Events(one.seller, one.owner, one.product, changes, spans, first, rises, step, fetch_s, one.cost)
        )
    return made


def pooled_sampling(paths: Sequence[Path]) -> tuple[Sampling, bool]:
    """From many series together, since one product may have too few rows to show it. Also whether there is a
    row at nearly every step, as in polls of a price that always changes."""
    sampled = paths[:: -(-len(paths) // SERIES_SAMPLED)]
    waits = np.concatenate([one.times[1:] - one.times[:-1] for one in sampled])
    changed = np.concatenate([one.values[1:] != one.values[:-1] for one in sampled])
    found = infer_sampling(np.concatenate(([0.0], waits.cumsum())), changed.nonzero()[0] + 1)
    return found, bool(found.step_s > 0 and np.mean(waits <= GAP_POLLS * found.step_s) > 0.9)


@kernel
def _read(times: Floats, prices: Floats, step: float, polled: bool, end: float) -> tuple[Floats, Floats, int]:
    waits, rows, count = np.empty(len(times) - 1), np.empty(len(times), np.int64), 0
    for row in range(1, len(times)):
        waits[row - 1], rows[count] = times[row] - times[row - 1], row
        count += prices[row] != prices[row - 1]
    longest = GAP_POLLS * step if polled else np.inf
    if len(waits) and not polled:
        longest = max(GAP_WAITS * median(waits), SHORTEST_GAP_S)
    changes, rises = np.empty((count, 4)), 0
    for at in range(count):
        row = rows[at]
        size = prices[row] / prices[row - 1] - 1
        timed = abs(size) >= RISE - ROUNDING and waits[row - 1] <= longest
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
    held, left, since, rise = 0.0, -1, times[0], prices[row] - prices[row - 1]
    for earlier in range(at - 1, max(at - USUAL_CHANGES, 0) - 1, -1):
        then, since = times[rows[earlier]], times[rows[earlier - 1]] if earlier else times[0]
        before, cut = prices[rows[earlier] - 1], prices[rows[earlier] - 1] - prices[rows[earlier]]
        recent = at - earlier <= PROMOTION_CHANGES and times[row] - then <= LONGEST_PROMOTION_S
        undone = rise / 2 <= cut <= 2 * rise and prices[row - 1] < before - cut / 2
        if recent and undone and cut >= PROMOTION_DEPTH * before:
            return earlier
        if before == prices[row]:
            held, left = held + then - since, max(left, earlier if recent else -1)
    return left if 2 * held > times[row] - since else -1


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
