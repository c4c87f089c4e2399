"""Whether a price change was answered: at its real time, and at the same time of other weeks."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from undercut.audit.methods.undercut_2.constants import ANSWER_SIZE, COPY_SIZE, SAME_SIZE
from undercut.audit.methods.undercut_2.events import LEADS, PRICE, ROUNDING, SIZE, TIME, Stack
from undercut.core.arrays import Bools, Floats, Ints, kernel


class Match(IntEnum):
    """How closely an answer must fit. Each is stricter than the one before."""

    ANY = 0
    COPY = 1
    SAME = 2


MATCHES = len(Match)
IN_VIEW = MATCHES
"""The last layer of a table of marks."""


@dataclass(frozen=True, slots=True)
class Triggers:
    """A leader's rises, or its cuts, in time order, once for each seller that could answer them."""

    times: Floats
    sizes: Floats
    prices: Floats
    targets: Ints
    """The position, in a stack, of the seller that could answer."""
    rows: Ints
    """The position of the change in the leader's stack."""

    @classmethod
    def of(cls, leaders: Stack, direction: int) -> "Triggers":
        rows = np.flatnonzero(leaders.changes[:, LEADS] == direction)
        rows = rows[leaders.changes[rows, TIME].argsort(kind="stable")]
        times, sizes, prices = (leaders.changes[rows, column] for column in (TIME, SIZE, PRICE))
        return cls(times, sizes, prices, leaders.change_starts.searchsorted(rows, side="right") - 1, rows)

    def __len__(self) -> int:
        return len(self.times)

    def take(self, which: Ints | Bools) -> "Triggers":
        return Triggers(
            self.times[which], self.sizes[which], self.prices[which], self.targets[which], self.rows[which]
        )

    def aimed_at(self, targets: Ints) -> "Triggers":
        return replace(self, targets=targets)

    def marks(self, stack: Stack, shifts: Floats, edges: Floats) -> Ints:
        """By trigger, shift and layer. Bit b of a match's layer says that an answer lies between edges b and
        b + 1, and bit b of the last layer that the seller was in view at edge b."""
        return _marks(
            self.times, self.sizes, self.prices, self.targets,
            stack.changes, stack.change_starts, stack.spans, stack.span_starts, shifts, edges,
        )  # fmt: skip

    def answered(self, stack: Stack, shifts: Floats, after: float, until: float, match: int) -> Floats:
        edges = np.array([after, until])
        return outcomes(self.marks(stack, shifts, edges), shifts, edges, 0, 1, int(match))

    def first_answers(self, stack: Stack, after: float, until: float, match: int) -> Ints:
        """The row of the stack with each trigger's first answer, or -1."""
        return _first_answers(
            self.times, self.sizes, self.prices, self.targets,
            stack.changes, stack.change_starts, after, until, int(match),
        )  # fmt: skip


@kernel
def outcomes(marks: Ints, shifts: Floats, edges: Floats, low: int, high: int, match: int) -> Floats:
    """By trigger and shift: 1 if answered between two edges, 0 if not, and NaN if that is unknown.

    A change stamped in a window happened in it only if neither end lies in a gap.
    """
    window, ends = (1 << high) - (1 << low), (1 << high) | (1 << low)
    found = np.empty((len(marks), len(shifts)))
    for shift in range(len(shifts)):
        # A control that overlaps the real window would count the real answer as chance, so it is unknown.
        needed = ends if shift == 0 or abs(shifts[shift]) + 1 >= edges[high] - edges[low] else -1
        for trigger in range(len(marks)):
            answered = 1.0 if marks[trigger, shift, match] & window else 0.0
            found[trigger, shift] = answered if marks[trigger, shift, IN_VIEW] & ends == needed else np.nan
    return found


@kernel
def _fit(size: float, price: float, answer: float, new_price: float) -> int:
    """How many of the matches an answer meets."""
    size, answer = abs(size), answer if size > 0 else -answer
    same = (abs(answer - size) <= SAME_SIZE * size) | ((new_price == price) & (answer > 0))
    return 3 if same else (answer + ROUNDING >= ANSWER_SIZE * size) + (answer + ROUNDING >= COPY_SIZE * size)


@kernel
def _marks(
    times: Floats,
    sizes: Floats,
    prices: Floats,
    targets: Ints,
    changes: Floats,
    change_starts: Ints,
    spans: Floats,
    span_starts: Ints,
    shifts: Floats,
    edges: Floats,
) -> Ints:
    marks, count = np.empty((len(times), len(shifts), MATCHES + 1), np.int64), len(edges)
    # Only changes in the triggers' direction can answer, and leaving out the rest halves the work.
    rows, starts = np.empty(len(changes), np.int64), np.empty(len(change_starts), np.int64)
    starts[0], way = 0, sizes[0] if len(sizes) else 0.0
    for seller in range(len(starts) - 1):
        kept = starts[seller]
        for row in range(change_starts[seller], change_starts[seller + 1]):
            rows[kept] = row
            kept += changes[row, SIZE] * way > 0
        starts[seller + 1] = kept
    # Triggers come in time order, so each search starts where the seller's last one ended.
    cursors, span_cursors = np.empty(len(starts), np.int64), np.empty(len(starts), np.int64)
    for shift in range(len(shifts)):
        for seller in range(len(starts)):
            cursors[seller], span_cursors[seller] = starts[seller], span_starts[seller]
        for trigger in range(len(times)):
            target, now = targets[trigger], times[trigger] + shifts[shift]
            earliest, latest = now + edges[0], now + edges[count - 1]
            span, last_span, in_view = span_cursors[target], span_starts[target + 1] - 1, (1 << count) - 1
            while span < last_span and spans[span + 1, 0] <= earliest:
                span += 1
            span_cursors[target] = span
            if earliest < spans[span, 0] or latest > spans[span, 1]:
                for edge in range(count):
                    while span < last_span and spans[span + 1, 0] <= now + edges[edge]:
                        span += 1
                    in_view ^= (not spans[span, 0] <= now + edges[edge] <= spans[span, 1]) << edge
            at, last = cursors[target], starts[target + 1]
            while at < last and changes[rows[at], TIME] <= earliest:
                at += 1
            cursors[target] = at
            edge = loose = copied = same = 0
            while at < last and changes[rows[at], TIME] <= latest:
                row, at = rows[at], at + 1
                while changes[row, TIME] > now + edges[edge + 1]:
                    edge += 1
                fit = _fit(sizes[trigger], prices[trigger], changes[row, SIZE], changes[row, PRICE])
                loose, copied, same = (
                    loose | (fit > 0) << edge,
                    copied | (fit > 1) << edge,
                    same | (fit > 2) << edge,
                )
            marks[trigger, shift, 0], marks[trigger, shift, 1], marks[trigger, shift, 2] = loose, copied, same
            marks[trigger, shift, IN_VIEW] = in_view
    return marks


@kernel
def _first_answers(
    times: Floats,
    sizes: Floats,
    prices: Floats,
    targets: Ints,
    changes: Floats,
    change_starts: Ints,
    after: float,
    until: float,
    match: int,
) -> Ints:
    answers, cursors = np.empty(len(times), np.int64), change_starts.copy()
    for trigger, target in enumerate(targets):
        answers[trigger], last = -1, change_starts[target + 1]
        while cursors[target] < last and changes[cursors[target], TIME] <= times[trigger] + after:
            cursors[target] += 1
        for row in range(cursors[target], last):
            if changes[row, TIME] > times[trigger] + until:
                break
            if _fit(sizes[trigger], prices[trigger], changes[row, SIZE], changes[row, PRICE]) > match:
                answers[trigger] = row
                break
    return answers
