"""What the follower and the control firms did after each rise, and what they would have done by chance."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from undercut.audit.case import Path
from undercut.audit.following.answers import Match, Triggers, outcomes
from undercut.audit.following.constants import ANSWER_SIZE, DELAYS_S
from undercut.audit.following.events import TIME
from undercut.audit.timeline import DAY, HOUR, WEEK
from undercut.audit.watch.constants import BUSY_WITNESS, QUIET_WITNESS, WINDOWS, Window
from undercut.audit.watch.week import Pairings, Week, longest_silence
from undercut.core.arrays import Bools, Floats, Ints

WEEKLY_SHIFTS = -WEEK * np.array([0.0, 1, 2, 4])
NOW = np.zeros(1)

SEEN, ROSE, USUALLY = range(3)
"""The columns of a table of control moves: how many other firms were in view, how many of them rose, and how
many would by chance, to judge by earlier weeks and by their other products."""

_SHIFTS = np.append(WEEKLY_SHIFTS, [-DAY, HOUR - WEEK, -HOUR - WEEK])
"""The real time and earlier weeks; the day before; last week across a change of the clocks."""
WEEKLY = len(WEEKLY_SHIFTS)
COST_CHANGES = 3
"""A cost may be passed on this many changes of price after it moved, within the longest delay."""


def in_other_products(
    week: Week, pairings: Pairings, rises: Triggers, meetings: Ints, edges: Floats
) -> tuple[Ints, Ints]:
    """Each rise aimed at a few of its follower's other products, but for those that the leader raised too.

    Returns the rises' positions, and their marks.
    """
    others = pairings.others[meetings]
    rows, turns = np.nonzero(others >= 0)
    moved, other = rises.take(rows), others[rows, turns]
    reach = float(edges[-1])
    alone = moved.aimed_at(pairings.leaders[other]).first_answers(week.stack, -reach, reach, Match.ANY) < 0
    aimed = moved.aimed_at(pairings.followers[other]).take(alone)
    return rows[alone], aimed.marks(week.stack, NOW, edges)


class ControlFirms:
    """Whether third firms rose around each rise, within a span short enough to keep chance rises rare.

    A row for each rise and each series paired with its leader, as `which` and `meetings` list them.
    """

    def __init__(
        self, week: Week, pairings: Pairings, rises: Triggers, which: Ints, meetings: Ints, wait: float
    ):
        control_rows = pairings.control_rows[meetings]
        self._rises, self._count = which, len(rises)
        self._own = np.where(control_rows >= 0, np.arange(len(which)) + control_rows - meetings, -1)
        self._rows = np.flatnonzero(control_rows == meetings)
        sellers = pairings.followers[meetings[self._rows]]
        self._rates, self._steps = week.rise_rates[sellers].clip(1e-12), week.steps[sellers]
        self._reaches = np.array([*(delay for delay in DELAYS_S if delay < wait), wait])
        self._quiet = self._reaches.searchsorted(QUIET_WITNESS / (2 * self._rates), side="right") - 1
        self._edges = np.concatenate((-self._reaches[::-1], self._reaches))
        aimed = rises.take(which[self._rows]).aimed_at(sellers)
        self._marks = aimed.marks(week.stack, WEEKLY_SHIFTS, self._edges)
        self._elsewhere = in_other_products(week, pairings, aimed, meetings[self._rows], self._edges)
        self._last: tuple[Ints, Floats] | None = None

    def around(self, delay_s: float) -> Floats:
        """The table of control moves, for a follower that answers within this delay."""
        reaches = self._reaches
        levels = np.maximum(reaches.searchsorted(delay_s + self._steps / 2), self._quiet)
        levels[2 * np.append(reaches, np.inf)[levels] * self._rates > BUSY_WITNESS] = -1
        if self._last is None or not np.array_equal(levels, self._last[0]):
            self._last = levels, self._control_moves(levels)
        return self._last[1]

    def _control_moves(self, levels: Ints) -> Floats:
        # The last place stands for a firm with no control row.
        moves, middle = np.zeros((3, len(self._rises) + 1)), len(self._reaches)
        for level in np.unique(levels[levels >= 0]).tolist():
            own, low, high = levels == level, middle - 1 - level, middle + level
            now, *earlier = outcomes(
                self._marks[own], WEEKLY_SHIFTS, self._edges, low, high, int(Match.COPY)
            ).T
            rose, seen = (np.sum(test(earlier, 0), axis=0) for test in (np.greater, np.greater_equal))
            which, marks = self._elsewhere
            (other,) = outcomes(marks, NOW, self._edges, low, high, int(Match.COPY)).T
            rose += np.bincount(which[other > 0], minlength=len(own))[own]
            seen += np.bincount(which[other >= 0], minlength=len(own))[own]
            moves[:, self._rows[own]] = now >= 0, now > 0, (now >= 0) * rose / seen.clip(1)
        return np.column_stack(
            [np.bincount(self._rises, one[:-1], self._count)[self._rises] - one[self._own] for one in moves]
        )


class Rises(NamedTuple):
    """A row for each rise and each rival outlet, by pair and then in time order."""

    meetings: Ints
    """Rows of the pairings."""
    times: Floats
    costed: Bools
    prompted: Bools


class Scores(NamedTuple):
    """For one window, row by row."""

    window: int
    answers: Floats
    """1, 0, or NaN if unknown. The first column is the real answer. The others stand in for chance, and
    those before `WEEKLY` are earlier weeks."""
    control_moves: Floats


def delays(window: Window, step: float) -> tuple[float, float] | None:
    """In whole steps of the records, from the first that shows an order. None if they are too coarse."""
    reach = round(window.delay_s / step) * step if step else window.delay_s
    if reach == 0 or reach + step / 2 > window.wait_s or (window.fast and step > window.delay_s):
        return None
    return step / 2, (min(reach, window.delay_s) if window.fast else reach) + step / 2


def pair_steps(week: Week, pairings: Pairings, meetings: Ints) -> Floats:
    steps: Floats = np.maximum(
        week.steps[pairings.leaders[meetings]], week.steps[pairings.followers[meetings]]
    )
    return steps


def paired_rises(rises: Triggers, pairings: Pairings) -> tuple[Ints, Ints]:
    """Each rise once for each series paired with its leader: its position, and the pairing's row."""
    first = pairings.starts[rises.targets]
    counts = pairings.starts[rises.targets + 1] - first
    which = np.repeat(np.arange(len(rises)), counts)
    return which, (first - counts.cumsum() + counts)[which] + np.arange(len(which))


def score_week(week: Week, pairings: Pairings) -> Iterator[tuple[Rises, Iterator[Scores]]]:
    """A window's rises are those of one week, its wait ago, so each is scored exactly once."""
    for wait in sorted({window.wait_s for window in WINDOWS}):
        times = week.rises.times
        rises = week.rises.take((times >= week.end - wait - WEEK) & (times < week.end - wait))
        which, meetings = paired_rises(rises, pairings)
        steps, control_firms = pair_steps(week, pairings, meetings), None
        for step in np.unique(steps[pairings.judged[meetings]]).tolist():
            spans = {at: delays(one, step) for at, one in enumerate(WINDOWS) if one.wait_s == wait}
            if usable := {at: span for at, span in spans.items() if span}:
                control_firms = control_firms or ControlFirms(week, pairings, rises, which, meetings, wait)
                rows = np.flatnonzero(pairings.judged[meetings] & (steps == step))
                yield _score(
                    week, pairings, rises.take(which[rows]), meetings[rows], usable, control_firms, rows
                )


def _score(
    week: Week,
    pairings: Pairings,
    rises: Triggers,
    meetings: Ints,
    windows: dict[int, tuple[float, float]],
    control_firms: ControlFirms,
    rows: Ints,
) -> tuple[Rises, Iterator[Scores]]:
    stack, edges = week.stack, np.unique(list(windows.values()))
    aimed = rises.aimed_at(pairings.followers[meetings]).landing(stack, stack, edges[0])
    months, month_of = np.unique(_month_lengths(rises.times), return_inverse=True)
    last_month = aimed.marks(stack, -DAY * months.astype(float), edges)[np.arange(len(rises)), month_of, None]
    cuts = replace(aimed, sizes=-aimed.sizes).marks(stack, NOW, edges)
    elsewhere = np.zeros_like(cuts)
    np.bitwise_or.at(elsewhere, *in_other_products(week, pairings, rises, meetings, edges))
    order, mirror = pairings.pair_of[meetings].argsort(kind="stable"), -edges[::-1] - 1e-6
    after = np.hstack((aimed.marks(stack, _SHIFTS, edges), last_month, cuts, elsewhere))[order]
    before = aimed.marks(stack, NOW, mirror)[order]
    # The last three cannot hold the real answer, however wide the window.
    shifts, last = np.append(_SHIFTS, [-np.inf] * 3), len(edges) - 1

    def scores() -> Iterator[Scores]:
        for at, (_, until) in windows.items():
            window, high = WINDOWS[at], int(edges.searchsorted(until))
            answers = outcomes(after, shifts, edges, 0, high, int(window.match))
            if not window.fast:
                earlier = outcomes(before, NOW, mirror, last - high, last, int(window.match))
                answers = np.concatenate((answers, earlier), axis=1)
            yield Scores(at, answers, control_firms.around(window.delay_s).take(rows[order], axis=0))

    costed, prompted = _prompted(week, aimed, rises.targets, edges[0])
    return Rises(meetings[order], rises.times[order], costed[order], prompted[order]), scores()


def _month_lengths(times: Floats) -> Ints:
    """Early in a month, days count from its start; late in it, from its end."""
    days = (times // DAY).astype("datetime64[D]")
    month = days.astype("datetime64[M]")
    month += (days - month).astype(np.int64) >= 15
    lengths: Ints = (month.astype("datetime64[D]") - (month - 1)).astype(np.int64)
    return lengths


def _prompted(week: Week, rises: Triggers, leaders: Ints, late: float) -> tuple[Bools, Bools]:
    """Whether either firm has a cost for each rise, and whether that rose before it."""
    costed, prompted = np.zeros((2, len(rises)), np.bool_)
    if not week.has_costs:
        return costed, prompted
    stack, earlier = week.stack, rises.rows - np.arange(1, COST_CHANGES + 1)[:, None]
    is_own = earlier >= stack.change_starts[leaders]
    starts = np.where(is_own, stack.changes[earlier.clip(0), TIME], week.times[week.starts[leaders]])
    starts[1:] = np.maximum(starts[1:], rises.times - DELAYS_S[-1])
    moments = np.vstack((starts, rises.times, rises.times + late))
    costs = np.full(moments.shape, np.nan)
    for cost, own in _by_cost(week, leaders, rises.targets):
        costed[own], costs[:, own] = True, cost.at(moments[:, own])
    then, now = costs[:COST_CHANGES], costs[COST_CHANGES:].max(axis=0)
    prompted[:] = (now - then > ANSWER_SIZE * rises.sizes * np.abs(then)).any(axis=0)
    if len(times := week.cost_rows["time"]):
        # Costs that have stopped may have moved unseen.
        prompted |= costed & (rises.times > times[-1] + longest_silence(times))
    return costed, prompted


def _by_cost(week: Week, leaders: Ints, followers: Ints) -> Iterable[tuple[Path, list[int]]]:
    """Each cost, with the rows to which it applies. The leader's comes before the follower's."""
    cost_of, groups = cache(week.cost), dict[int, tuple[Path, list[int]]]()
    for row, (leader, follower) in enumerate(zip(leaders.tolist(), followers.tolist(), strict=True)):
        if cost := cost_of(leader) or cost_of(follower):
            groups.setdefault(id(cost), (cost, []))[1].append(row)
    return groups.values()
