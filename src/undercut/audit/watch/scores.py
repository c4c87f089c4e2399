"""What happened after each rise whose windows closed in a week, and what would have happened anyway."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from undercut.audit.methods.undercut_2.answers import Match, Triggers, outcomes
from undercut.audit.methods.undercut_2.constants import ANSWER_SIZE, DELAYS_S
from undercut.audit.methods.undercut_2.events import TIME
from undercut.audit.timeline import DAY, HOUR, WEEK
from undercut.audit.watch.constants import BUSY_WITNESS, QUIET_WITNESS, WINDOWS, Window
from undercut.audit.watch.roster import Roster
from undercut.audit.watch.week import Week, longest_silence
from undercut.core.arrays import Bools, Floats, Ints

SHIFTS = -np.array([0, WEEK, 2 * WEEK, 4 * WEEK, DAY, WEEK - HOUR, WEEK + HOUR, 29 * DAY, 30 * DAY, 31 * DAY])
"""The real time; earlier weeks; the day before; last week across a change of the clocks; last month."""
WEEKLY, TIMETABLES = slice(1, 4), slice(1, 7)
_MONTH_COLUMNS = np.array([3, 7, 8, 9])
_NOW = np.zeros(1)
COST_CHANGES = 3
"""A cost may be passed on this many changes of price after it moved, within the longest delay."""


@dataclass(frozen=True, slots=True)
class Scores:
    """For one window: a row for each rise and each rival outlet, by pair and then in time order."""

    window: int
    meetings: Ints
    """Rows of the roster."""
    times: Floats
    answered: Floats
    """NaN where the follower, or every control, was out of view."""
    controls: Floats
    stand_ins: Floats
    """A column for each innocent reason to expect an answer."""
    costed: Bools
    prompted: Bools
    witnesses: Floats
    speakers: Floats


def delays(window: Window, step: float) -> tuple[float, float] | None:
    """In whole steps of the records, from the first that shows an order. None if they are too coarse."""
    reach = round(window.delay_s / step) * step if step else window.delay_s
    if reach == 0 or reach + step / 2 > window.wait_s or (window.fast and step > window.delay_s):
        return None
    return step / 2, (min(reach, window.delay_s) if window.fast else reach) + step / 2


def pair_steps(week: Week, roster: Roster, meetings: Ints) -> Floats:
    steps: Floats = np.maximum(week.steps[roster.leaders[meetings]], week.steps[roster.followers[meetings]])
    return steps


def heard(rises: Triggers, roster: Roster) -> tuple[Ints, Ints]:
    """Each rise once for each of its hearers: its position, and the roster's row."""
    first = roster.starts[rises.targets]
    counts = roster.starts[rises.targets + 1] - first
    which = np.repeat(np.arange(len(rises)), counts)
    return which, (first - counts.cumsum() + counts)[which] + np.arange(len(which))


def score_week(week: Week, roster: Roster) -> Iterator[Scores]:
    """A window's rises are those of one week, its wait ago, so each is scored exactly once."""
    for wait in sorted({window.wait_s for window in WINDOWS}):
        times = week.rises.times
        rises = week.rises.take((times >= week.end - wait - WEEK) & (times < week.end - wait))
        which, meetings = heard(rises, roster)
        steps, witnesses = pair_steps(week, roster, meetings), None
        for step in np.unique(steps[roster.judged[meetings]]).tolist():
            spans = {at: delays(one, step) for at, one in enumerate(WINDOWS) if one.wait_s == wait}
            if usable := {at: span for at, span in spans.items() if span}:
                witnesses = witnesses or _Witnesses(week, roster, rises, which, meetings, wait)
                rows = np.flatnonzero(roster.judged[meetings] & (steps == step))
                yield from _score(
                    week, roster, rises.take(which[rows]), meetings[rows], usable, witnesses, rows
                )


def _score(
    week: Week,
    roster: Roster,
    rises: Triggers,
    meetings: Ints,
    windows: dict[int, tuple[float, float]],
    witnesses: "_Witnesses",
    rows: Ints,
) -> Iterator[Scores]:
    stack, edges = week.stack, np.unique(list(windows.values()))
    aimed = rises.aimed_at(roster.followers[meetings]).landing(stack, stack, edges[0])
    mirror = -edges[::-1] - 1e-6
    order = roster.pair_of[meetings].argsort(kind="stable")
    after = aimed.marks(stack, SHIFTS, edges)[order]
    before = aimed.marks(stack, _NOW, mirror)[order]
    cuts = replace(aimed, sizes=-aimed.sizes).marks(stack, _NOW, edges)[order]
    elsewhere = _other_products(week, roster, rises, meetings, edges)[order]
    costed, prompted = (one[order] for one in _prompted(week, aimed, rises.targets, edges[0]))
    times, meetings, each = rises.times[order], meetings[order], np.arange(len(order))
    last_month = _MONTH_COLUMNS[_month_lengths(times) - 28]
    for at, (_, until) in windows.items():
        window, high = WINDOWS[at], int(edges.searchsorted(until))
        match, last = int(window.match), len(edges) - 1
        found = outcomes(after, SHIFTS, edges, 0, high, match)
        others = outcomes(elsewhere, np.zeros(elsewhere.shape[1]) - WEEK * 4, edges, 0, high, match)
        stand_ins = [
            found[:, TIMETABLES],
            found[each, last_month],
            outcomes(cuts, _NOW, edges, 0, high, match),
            mean_known(others),
        ]
        if not window.fast:
            stand_ins.append(outcomes(before, _NOW, mirror, last - high, last, match))
        answered = np.where(np.isnan(found[:, WEEKLY]).all(axis=1), np.nan, found[:, 0])
        yield Scores(
            at, meetings, times, answered, found[:, WEEKLY], np.column_stack(stand_ins), costed, prompted,
            *witnesses.around(window, rows[order]),
        )  # fmt: skip


def mean_known(values: Floats) -> Floats:
    known = (values >= 0).sum(axis=1)
    means: Floats = (values > 0).sum(axis=1) / np.where(known, known, np.nan)
    return means


def _month_lengths(times: Floats) -> Ints:
    """Early in a month, days count from its start; late in it, from its end."""
    days = (times // DAY).astype("datetime64[D]")
    month = days.astype("datetime64[M]")
    month += (days - month).astype(np.int64) >= 15
    lengths: Ints = (month.astype("datetime64[D]") - (month - 1)).astype(np.int64)
    return lengths


def _other_products(week: Week, roster: Roster, rises: Triggers, meetings: Ints, edges: Floats) -> Ints:
    """Marks for the follower's other products, which are out of view if the leader raised them too."""
    others = roster.others[meetings]
    marks = np.zeros((*others.shape, len(Match) + 1), np.int64)
    rows, turns = np.nonzero(others >= 0)
    if len(rows):
        moved, other = rises.take(rows), others[rows, turns]
        led = moved.aimed_at(roster.leaders[other]).first_answers(
            week.stack, -edges[-1], edges[-1], Match.ANY
        )
        found = moved.aimed_at(roster.followers[other]).marks(week.stack, _NOW, edges)
        marks[rows, turns] = found[:, 0] * (led < 0)[:, None]
    return marks


def _prompted(week: Week, rises: Triggers, leaders: Ints, late: float) -> tuple[Bools, Bools]:
    """Whether either firm has a cost for each rise, and whether that rose before it."""
    costed, prompted = np.zeros((2, len(rises)), np.bool_)
    if not week.has_costs:
        return costed, prompted
    stack, order = week.stack, leaders.argsort(kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(leaders[order])) + 1):
        leader = int(leaders[own[0]])
        cost = week.cost(leader)
        for part in [own] if cost else own[:, None]:
            if path := cost or week.cost(int(rises.targets[part[0]])):
                times, earlier = rises.times[part], rises.rows[part] - np.arange(1, COST_CHANGES + 1)[:, None]
                is_own = earlier >= stack.change_starts[leader]
                starts = np.where(is_own, stack.changes[earlier.clip(0), TIME], week.events[leader].first[0])
                starts[1:] = np.maximum(starts[1:], times - DELAYS_S[-1])
                costed[part] = True
                then, now = path.at(starts), np.maximum(path.at(times), path.at(times + late))
                prompted[part] = (now - then > ANSWER_SIZE * rises.sizes[part] * np.abs(then)).any(axis=0)
    if len(times := week.cost_rows["time"]):
        # Costs that have stopped may have moved unseen.
        prompted |= costed & (rises.times > times[-1] + longest_silence(times))
    return costed, prompted


class _Witnesses:
    """Whether third firms rose around each rise, within as long as keeps their chance rises rare."""

    def __init__(self, week: Week, roster: Roster, rises: Triggers, which: Ints, meetings: Ints, wait: float):
        spokesmen = roster.spokesmen[meetings]
        self._rises, self._count = which, len(rises)
        self._own = np.where(spokesmen >= 0, np.arange(len(which)) + spokesmen - meetings, -1)
        self._rows = np.flatnonzero(spokesmen == meetings)
        sellers = roster.followers[meetings[self._rows]]
        self._rates, self._steps = week.rise_rates[sellers], week.steps[sellers]
        self._reaches = np.array([*(delay for delay in DELAYS_S if delay < wait), wait])
        edges, middle = np.concatenate((-self._reaches[::-1], self._reaches)), len(self._reaches)
        marks = rises.take(which[self._rows]).aimed_at(sellers).marks(week.stack, _NOW, edges)
        self._rose = np.column_stack(
            [
                outcomes(marks, _NOW, edges, middle - 1 - at, middle + at, int(Match.COPY))
                for at in range(middle)
            ]
        )

    def around(self, window: Window, rows: Ints) -> tuple[Floats, Floats]:
        """For these rows, how many other firms were in view, and how many of them rose."""
        reaches, rates = self._reaches, self._rates.clip(1e-12)
        quiet = reaches.searchsorted(QUIET_WITNESS / (2 * rates), side="right") - 1
        level = np.maximum(reaches.searchsorted(window.delay_s + self._steps / 2), quiet)
        usable = level < len(reaches)
        level = np.minimum(level, len(reaches) - 1)
        usable &= 2 * reaches[level] * rates <= BUSY_WITNESS
        # The last place stands for a firm with no spokesman.
        found = np.full(len(self._rises) + 1, np.nan)
        found[self._rows] = np.where(usable, self._rose[np.arange(len(level)), level], np.nan)
        seen, rose = (
            np.bincount(self._rises, counted[:-1], self._count)[self._rises[rows]] - counted[self._own[rows]]
            for counted in (found >= 0, found > 0)
        )
        return seen.astype(float), rose.astype(float)
