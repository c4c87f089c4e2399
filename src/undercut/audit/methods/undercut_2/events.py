"""A seller's rows as events: its price changes, which of them can lead, and when it was in view."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from undercut.audit.case import Path, Series
from undercut.audit.methods.undercut_2.constants import (
    GAP_POLLS,
    GAP_WAITS,
    RECENT_CHANGES,
    RISE,
    SETTLED_SHARE,
    SHORTEST_GAP_S,
)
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


def firm_events(series: Sequence[Series], end: float) -> list[Events]:
    """For all of one firm's series. `end` is the file's last time, until which a log's prices hold."""
    sampling, made = _sampling(series), []
    for one in series:
        changes, spans, rises = _read(one.times, one.prices, sampling.step_s, sampling.polled, end)
        first = float(one.times[0]), float(one.prices[0])
        made.append(
            Events(
                one.seller, one.owner, one.product, changes, spans, first, rises, sampling.step_s, one.cost
            )
        )
    return made


def _sampling(series: Sequence[Series]) -> Sampling:
    """From the firm's series together, since one product may have too few rows to show it."""
    sampled = series[:: -(-len(series) // SERIES_SAMPLED)]
    waits = np.concatenate([one.times[1:] - one.times[:-1] for one in sampled])
    changed = np.concatenate([one.prices[1:] != one.prices[:-1] for one in sampled])
    found = infer_sampling(np.concatenate(([0.0], waits.cumsum())), changed.nonzero()[0] + 1)
    # Prices that change at every poll have no repeats to give the polls away.
    every_step = found.step_s > 0 and np.mean(waits <= GAP_POLLS * found.step_s) > 0.9
    return Sampling(found.step_s, bool(found.polled or every_step))


@kernel
def _read(times: Floats, prices: Floats, step: float, polled: bool, end: float) -> tuple[Floats, Floats, int]:
    waits = times[1:] - times[:-1]
    longest = np.inf
    if polled:
        longest = GAP_POLLS * step
    elif len(waits):
        longest = max(GAP_WAITS * np.median(waits), SHORTEST_GAP_S)
    resumed = np.flatnonzero(waits > longest) + 1
    spans = np.empty((len(resumed) + 1, 2))
    spans[0, 0], spans[1:, 0] = times[0], times[resumed]
    spans[:-1, 1], spans[-1, 1] = times[resumed - 1], times[-1]
    if not polled and end - times[-1] <= longest:
        spans[-1, 1] = end
    # A poll vouches for the time until just before the next is due.
    spans[:, 1] += 0.9 * step

    rows = np.flatnonzero(prices[1:] != prices[:-1]) + 1
    changes = np.zeros((len(rows), 4))
    for at, row in enumerate(rows):
        size = prices[row] / prices[row - 1] - 1
        changes[at, TIME], changes[at, SIZE], changes[at, PRICE] = times[row], size, prices[row]
        cut = _promotion_start(times, prices, rows, at) if size > 0 else -1
        if cut >= 0:
            changes[cut:at, LEADS] = 0
        elif abs(size) >= RISE - ROUNDING and waits[row - 1] <= longest:
            changes[at, LEADS] = np.sign(size)
    return changes, spans, sum([leads > 0 for leads in changes[:, LEADS]])


@kernel
def _promotion_start(times: Floats, prices: Floats, rows: Ints, at: int) -> int:
    """The change that last left the price to which change `at` returns, if that was settled; or -1."""
    held, left, since = 0.0, -1, times[0]
    for earlier in range(at - 1, max(at - RECENT_CHANGES, 0) - 1, -1):
        since = times[rows[earlier - 1]] if earlier else times[0]
        if prices[rows[earlier] - 1] == prices[rows[at]]:
            held += times[rows[earlier]] - since
            left = max(left, earlier)
    return left if held >= SETTLED_SHARE * (times[rows[at]] - since) else -1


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
