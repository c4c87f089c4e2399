"""Whether a price change was answered: at its real time, and at the same time of other weeks."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from undercut.audit.following.constants import ANSWER_SIZE, COPY_SIZE, SAME_PRICE, SAME_SIZES
from undercut.audit.following.events import LEADS, PRICE, ROUNDING, SIZE, TIME, Stack
from undercut.core.arrays import Bools, Floats, Ints, kernel


class Match(IntEnum):
    """How closely an answer must fit. Each is stricter than the one before."""

    ANY = 0
    COPY = 1
    SAME = 2


MATCHES = len(Match)
IN_VIEW = MATCHES
"""The last layer of a table of marks."""
_PIECES = 1024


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

    def marks(self, stack: Stack, shifts: Floats, edges: Floats) -> Ints:
        """By layer, trigger and shift. Bit b of a match's layer says that an answer lies between edges b and
        b + 1, and bit b of the last layer that the seller was in view at edge b."""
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
def outcomes(marks: Ints, shifts: Floats, edges: Floats, low: int, high: int, match: int) -> Floats:
    """By trigger and shift: 1 if answered between two edges, 0 if not, and NaN if that is unknown.

    A change stamped in a window happened in it only if neither end lies in a gap.
    """
    window, ends = (1 << high) - (1 << low), (1 << high) | (1 << low)
    answers, views, found = marks[match].ravel(), marks[IN_VIEW].ravel(), np.empty(marks.shape[1:])
    flat = found.ravel()
    for at in range(len(flat)):
        answered = 1.0 if answers[at] & window else 0.0
        flat[at] = answered if views[at] & ends == ends else np.nan
    for shift in range(1, len(shifts)):
        # A control that overlaps the real window would count the real answer as chance, so it is unknown.
        for trigger in range(len(found) if abs(shifts[shift]) + 1 < edges[high] - edges[low] else 0):
            found[trigger, shift] = np.nan
    return found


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


@kernel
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
) -> Ints:
    marks, count = np.empty((MATCHES + 1, len(times), len(shifts)), np.int64), len(edges)
    sellers, way = len(change_starts) - 1, sizes[0] if len(sizes) else 0.0
    # Only changes in the triggers' direction can answer. Each seller's end with one that never comes.
    answers, cursors = np.empty((len(changes) + sellers, 3)), np.empty((sellers, len(shifts), 2), np.int64)
    kept = 0
    for seller in range(sellers):
        for shift in range(len(shifts)):
            cursors[seller, shift, 0], cursors[seller, shift, 1] = kept, span_starts[seller]
        for row in range(change_starts[seller], change_starts[seller + 1]):
            for column in range(3):
                answers[kept, column] = changes[row, column]
            kept += changes[row, SIZE] * way > 0
        answers[kept, TIME], kept = np.inf, kept + 1
    # For equal pieces of the range of delays, the last edge that is surely passed.
    passed, scale, edge = np.empty(_PIECES + 1, np.int64), _PIECES / (edges[count - 1] - edges[0] + 1), 0
    for piece in range(_PIECES + 1):
        while edge + 2 < count and (edges[edge + 1] - edges[0]) * scale < piece - 0.1:
            edge += 1
        passed[piece] = edge
    for trigger in range(len(times)):
        target, size, gap, price = targets[trigger], sizes[trigger], gaps[trigger], prices[trigger]
        for shift in range(len(shifts)):
            # Triggers come in time order, so each search starts where the seller's last one ended.
            at, span = np.uint64(cursors[target, shift, 0]), cursors[target, shift, 1]
            now, last_span, in_view = (
                times[trigger] + shifts[shift],
                span_starts[target + 1] - 1,
                (1 << count) - 1,
            )
            earliest, latest = now + edges[0], now + edges[count - 1]
            while span < last_span and spans[span + 1, 0] <= earliest:
                span += 1
            at += np.uint64(answers[at, TIME] <= earliest)
            at += np.uint64(answers[at, TIME] <= earliest)
            while answers[at, TIME] <= earliest:
                at += np.uint64(1)
            cursors[target, shift, 0], cursors[target, shift, 1] = at, span
            if earliest < spans[span, 0] or latest > spans[span, 1]:
                for edge in range(count):
                    while span < last_span and spans[span + 1, 0] <= now + edges[edge]:
                        span += 1
                    in_view ^= (not spans[span, 0] <= now + edges[edge] <= spans[span, 1]) << edge
            # Two firms that reset to one price would otherwise seem to land on it only in the real week.
            near = SAME_PRICE * abs(size) if shift and not np.isnan(gap) else -1.0
            loose = copied = same = 0
            so_far = 0.0
            while answers[at, TIME] <= latest:
                time = answers[at, TIME]
                edge = passed[np.uint32((time - earliest) * scale)]
                while time > now + edges[np.uint64(edge + 1)]:
                    edge += 1
                so_far += (1 + so_far) * answers[at, SIZE]
                fit = max(
                    _fit(size, gap, answers[at, SIZE], so_far),
                    MATCHES * (abs(answers[at, PRICE] / price - 1) <= near),
                )
                loose |= (fit > 0) << edge
                copied |= (fit > 1) << edge
                same |= (fit > 2) << edge
                at += np.uint64(1)
            marks[0, trigger, shift], marks[1, trigger, shift], marks[2, trigger, shift] = loose, copied, same
            marks[IN_VIEW, trigger, shift] = in_view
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
