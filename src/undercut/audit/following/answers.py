"""Whether a price change was answered: at its real time, and at the same time of other weeks."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from undercut.audit.following.constants import ANSWER_SIZE, COPY_SIZE, SAME_PRICE, SAME_SIZES
from undercut.audit.following.events import LEADS, PRICE, ROUNDING, SIZE, TIME, Stack
from undercut.core.arrays import Bools, Floats, Ints, inner_kernel, kernel


class Match(IntEnum):
    """How closely an answer must fit. Each is stricter than the one before."""

    ANY = 0
    COPY = 1
    SAME = 2


MATCHES = len(Match)
OUT_OF_VIEW = 0
"""The first layer of a table of marks. The layers of the matches follow."""
_PIECES = 1024

ShiftSets = NDArray[np.uint16]
"""Each number is a set of shifts, with a bit for each. A plan has fifteen at most."""


@dataclass(frozen=True, slots=True)
class Triggers:
    """A leader's rises, or its cuts, in time order, once for each seller that could answer them."""

    times: Floats
    sizes: Floats
    gaps: Floats
    """The move that would take the seller to the leader's new price; NaN where that is not asked."""
    prices: Floats
    """The leader's new price."""
    targets: Ints
    """The position, in a stack, of the seller that could answer."""
    rows: Ints
    """The position of the change in the leader's stack."""

    @classmethod
    def of(
        cls, leaders: Stack, followers: Stack, direction: int, blind: float, every: bool = False
    ) -> "Triggers":
        """With `every`, also the changes that cannot lead, such as the ends of promotions."""
        rows = np.flatnonzero(leaders.changes[:, SIZE if every else LEADS] * direction > 0)
        rows = rows[leaders.changes[rows, TIME].argsort(kind="stable")]
        times, sizes, prices = (leaders.changes[rows, column] for column in (TIME, SIZE, PRICE))
        targets = leaders.change_starts.searchsorted(rows, side="right") - 1
        before = _prices_before(times - blind, targets, followers.changes, followers.change_starts)
        return cls(times, sizes, prices / before - 1, prices, targets, rows)

    def __len__(self) -> int:
        return len(self.times)

    def take(self, which: Ints | Bools) -> "Triggers":
        return Triggers(
            self.times[which],
            self.sizes[which],
            self.gaps[which],
            self.prices[which],
            self.targets[which],
            self.rows[which],
        )

    def by_target(self, targets: int) -> tuple[Ints, Ints]:
        """The triggers' positions, target by target, and where each target's start."""
        order = self.targets.argsort(kind="stable")
        return order, self.targets[order].searchsorted(np.arange(targets + 1))

    def aimed_at(self, targets: Ints) -> "Triggers":
        return replace(self, targets=targets, gaps=self.gaps * np.nan)

    def landing(self, leaders: Stack, followers: Stack, blind: float) -> "Triggers":
        """With the gaps of the sellers at which these are now aimed."""
        before = _prices_before(self.times - blind, self.targets, followers.changes, followers.change_starts)
        return replace(self, gaps=leaders.changes[self.rows, PRICE] / before - 1)

    def marks(self, stack: Stack, shifts: Floats, edges: Floats) -> ShiftSets:
        """By layer, edge and trigger: the shifts at which the seller was out of view at the edge, or at which
        an answer between it and the next meets this match and no stricter one."""
        return _marks(
            self.times, self.sizes, self.gaps, self.prices, self.targets,
            stack.changes, stack.change_starts, stack.spans, stack.span_starts, shifts, edges,
        )  # fmt: skip

    def answered(self, stack: Stack, shifts: Floats, after: float, until: float, match: int) -> Floats:
        edges = np.array([after, until])
        return outcomes(self.marks(stack, shifts, edges), shifts, edges, 0, 1, int(match))

    def answered_at(
        self, times: Floats, stack: Stack, shifts: Floats, after: float, until: float, match: int
    ) -> Floats:
        """As `answered`, had each come at another time. These `times` need not be in order."""
        order = times.argsort(kind="stable")
        found = replace(self, times=times).take(order).answered(stack, shifts, after, until, match)
        return found[order.argsort()]

    def first_answers(self, stack: Stack, after: float, until: float, match: int) -> Ints:
        """The row of the stack with each trigger's first answer, or -1."""
        return _first_answers(
            self.times, self.sizes, self.gaps, self.targets,
            stack.changes, stack.change_starts, after, until, int(match),
        )  # fmt: skip


@kernel
def answers_in(
    marks: ShiftSets, shifts: Floats, edges: Floats, low: int, high: int, match: int
) -> tuple[ShiftSets, ShiftSets]:
    """For each trigger, the shifts at which it was answered between two edges, and at which that is known.

    A change stamped in a window happened in it only if neither end lies in a gap.
    """
    answered, known, usable = np.zeros(marks.shape[2], np.uint16), np.empty(marks.shape[2], np.uint16), 1
    for shift in range(1, len(shifts)):
        # A control that overlaps the real window would count the real answer as chance, so it is unknown.
        usable |= (abs(shifts[shift]) + 1 >= edges[high] - edges[low]) << shift
    for trigger in range(len(known)):
        known[trigger] = usable & ~(marks[OUT_OF_VIEW, low, trigger] | marks[OUT_OF_VIEW, high, trigger])
    for layer in range(1 + match, 1 + MATCHES):
        for edge in range(low, high):
            for trigger in range(len(known)):
                answered[trigger] |= marks[layer, edge, trigger] & known[trigger]
    return answered, known


def outcomes(marks: ShiftSets, shifts: Floats, edges: Floats, low: int, high: int, match: int) -> Floats:
    """By trigger and shift: 1 if answered between two edges, 0 if not, and NaN if that is unknown."""
    return _as_table(*answers_in(marks, shifts, edges, low, high, match), len(shifts))


@kernel
def _as_table(answered: ShiftSets, known: ShiftSets, shifts: int) -> Floats:
    table = np.empty((len(known), shifts))
    for trigger in range(len(known)):
        for shift in range(shifts):
            table[trigger, shift] = answered[trigger] >> shift & 1 if known[trigger] >> shift & 1 else np.nan
    return table


@kernel
def _prices_before(times: Floats, targets: Ints, changes: Floats, change_starts: Ints) -> Floats:
    """Each is read from the seller's next change, and is NaN if none is left that could answer."""
    prices, cursors = np.empty(len(times)), change_starts.copy()
    for trigger, target in enumerate(targets):
        row, last = cursors[target], change_starts[target + 1]
        while row < last and changes[row, TIME] < times[trigger]:
            row += 1
        cursors[target] = row
        prices[trigger] = changes[row, PRICE] / (1 + changes[row, SIZE]) if row < last else np.nan
    return prices


@inner_kernel
def _fit(size: float, gap: float, answer: float, so_far: float) -> int:
    """How many of the matches an answer in the same direction meets.

    Landing on the leader's price is judged by the gap closed, as in other weeks the prices lie further apart.
    A copy may take several steps, which come to `so_far`.
    """
    landed = min(abs(answer - gap), abs(so_far - gap)) <= SAME_PRICE * min(abs(size), abs(gap))
    stepped = (abs(so_far - size) <= SAME_PRICE * abs(size)) & (abs(answer) < COPY_SIZE * abs(size))
    size, answer = abs(size), abs(answer) + ROUNDING
    same = (SAME_SIZES[0] * size <= answer) & (answer <= SAME_SIZES[1] * size)
    # Sums and products, because branches on prices cannot be predicted.
    return max(3 * landed, 2 * stepped, (answer >= ANSWER_SIZE * size) + (answer >= COPY_SIZE * size) + same)


@kernel
def _marks(
    times: Floats,
    sizes: Floats,
    gaps: Floats,
    prices: Floats,
    targets: Ints,
    changes: Floats,
    change_starts: Ints,
    spans: Floats,
    span_starts: Ints,
    shifts: Floats,
    edges: Floats,
) -> ShiftSets:
    marks, count = np.zeros((1 + MATCHES, len(edges), len(times)), np.uint16), len(edges)
    sellers, way = len(change_starts) - 1, sizes[0] if len(sizes) else 0.0
    # Only changes in the triggers' direction can answer. A time of NaN ends each seller's.
    answers, cursors = np.empty((len(changes) + sellers, 3)), np.empty((sellers, len(shifts), 2), np.int64)
    kept = 0
    for seller in range(sellers):
        for shift in range(len(shifts)):
            cursors[seller, shift, 0], cursors[seller, shift, 1] = kept, span_starts[seller]
        for row in range(change_starts[seller], change_starts[seller + 1]):
            for column in range(3):
                answers[kept, column] = changes[row, column]
            kept += changes[row, SIZE] * way > 0
        answers[kept, TIME], kept = np.nan, kept + 1
    # For equal pieces of the range of delays, the last edge that is surely passed.
    passed, scale, edge = np.empty(_PIECES + 1, np.int64), _PIECES / (abs(edges[-1] - edges[0]) + 1), 0
    for piece in range(_PIECES + 1):
        while edge + 2 < count and (edges[edge + 1] - edges[0]) * scale < piece - 0.1:
            edge += 1
        passed[piece] = edge
    for trigger in range(len(times)):
        target, size, gap, price = targets[trigger], sizes[trigger], gaps[trigger], prices[trigger]
        for shift in range(len(shifts)):
            # Triggers come in time order, so each search starts where the seller's last one ended.
            at, span = np.uint64(cursors[target, shift, 0]), cursors[target, shift, 1]
            now, last_span = times[trigger] + shifts[shift], span_starts[target + 1] - 1
            earliest, latest = now + edges[0], now + edges[count - 1]
            while span < last_span and spans[span + 1, 0] <= earliest:
                span += 1
            for _ in range(2):  # most searches end here, with no branch to mispredict
                at += np.uint64(answers[at, TIME] <= earliest)
            while answers[at, TIME] <= earliest:
                at += np.uint64(1)
            cursors[target, shift, 0], cursors[target, shift, 1] = at, span
            if earliest < spans[span, 0] or latest > spans[span, 1]:
                for edge in range(count):
                    while span < last_span and spans[span + 1, 0] <= now + edges[edge]:
                        span += 1
                    in_view = spans[span, 0] <= now + edges[edge] <= spans[span, 1]
                    marks[OUT_OF_VIEW, edge, trigger] |= (not in_view) << shift
            # Two firms that reset to one price would otherwise seem to land on it only in the real week.
            near = SAME_PRICE * abs(size) if shift and not np.isnan(gap) else -1.0
            so_far = 0.0
            while answers[at, TIME] <= latest:
                time = answers[at, TIME]
                edge = passed[np.uint32((time - earliest) * scale)]
                while time > now + edges[np.uint64(edge + 1)]:
                    edge += 1
                so_far += (1 + so_far) * answers[at, SIZE]
                reset = abs(answers[at, PRICE] / price - 1) <= near
                fit = max(_fit(size, gap, answers[at, SIZE], so_far), MATCHES * reset)
                marks[np.uint64(fit), np.uint64(edge), trigger] |= (fit > 0) << shift
                at += np.uint64(1)
    return marks


@kernel
def _first_answers(
    times: Floats,
    sizes: Floats,
    gaps: Floats,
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
        so_far = 0.0
        for row in range(cursors[target], last):
            if changes[row, TIME] > times[trigger] + until:
                break
            same_way = changes[row, SIZE] * sizes[trigger] > 0
            so_far += (1 + so_far) * changes[row, SIZE] * same_way
            if same_way and _fit(sizes[trigger], gaps[trigger], changes[row, SIZE], so_far) > match:
                answers[trigger] = row
                break
    return answers
