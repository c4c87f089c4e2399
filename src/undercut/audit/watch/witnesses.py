"""Whether third firms rose around each rise, within as long as keeps their chance rises rare."""

import numpy as np

from undercut.audit.following.answers import Match, Triggers, outcomes
from undercut.audit.following.constants import DELAYS_S
from undercut.audit.timeline import WEEK
from undercut.audit.watch.constants import BUSY_WITNESS, QUIET_WITNESS
from undercut.audit.watch.roster import Roster
from undercut.audit.watch.week import Week
from undercut.core.arrays import Floats, Ints

WEEKLY_SHIFTS = -WEEK * np.array([0.0, 1, 2, 4])
NOW = np.zeros(1)

SEEN, ROSE, USUALLY = range(3)
"""The columns of a table of echoes: how many other firms were in view, how many of them rose, and how many
would by chance, to judge by earlier weeks and by their other products."""


def in_other_products(
    week: Week, roster: Roster, rises: Triggers, meetings: Ints, edges: Floats
) -> tuple[Ints, Ints]:
    """Each rise aimed at a few of its hearer's other products, but for those that the leader raised too.

    Returns the rises' positions, and their marks.
    """
    others = roster.others[meetings]
    rows, turns = np.nonzero(others >= 0)
    moved, other = rises.take(rows), others[rows, turns]
    reach = float(edges[-1])
    alone = moved.aimed_at(roster.leaders[other]).first_answers(week.stack, -reach, reach, Match.ANY) < 0
    aimed = moved.aimed_at(roster.followers[other]).take(alone)
    return rows[alone], aimed.marks(week.stack, NOW, edges)


class Witnesses:
    """A row for each rise and each of its hearers, as `which` and `meetings` list them."""

    def __init__(self, week: Week, roster: Roster, rises: Triggers, which: Ints, meetings: Ints, wait: float):
        spokesmen = roster.spokesmen[meetings]
        self._rises, self._count = which, len(rises)
        self._own = np.where(spokesmen >= 0, np.arange(len(which)) + spokesmen - meetings, -1)
        self._rows = np.flatnonzero(spokesmen == meetings)
        sellers = roster.followers[meetings[self._rows]]
        self._rates, self._steps = week.rise_rates[sellers].clip(1e-12), week.steps[sellers]
        self._reaches = np.array([*(delay for delay in DELAYS_S if delay < wait), wait])
        self._quiet = self._reaches.searchsorted(QUIET_WITNESS / (2 * self._rates), side="right") - 1
        self._edges = np.concatenate((-self._reaches[::-1], self._reaches))
        aimed = rises.take(which[self._rows]).aimed_at(sellers)
        self._marks = aimed.marks(week.stack, WEEKLY_SHIFTS, self._edges)
        self._elsewhere = in_other_products(week, roster, aimed, meetings[self._rows], self._edges)
        self._last: tuple[Ints, Floats] | None = None

    def around(self, delay_s: float) -> Floats:
        """The echoes, for a follower that answers within this delay."""
        reaches = self._reaches
        levels = np.maximum(reaches.searchsorted(delay_s + self._steps / 2), self._quiet)
        levels[2 * np.append(reaches, np.inf)[levels] * self._rates > BUSY_WITNESS] = -1
        if self._last is None or not np.array_equal(levels, self._last[0]):
            self._last = levels, self._echoes(levels)
        return self._last[1]

    def _echoes(self, levels: Ints) -> Floats:
        # The last place stands for a firm with no spokesman.
        said, middle = np.zeros((3, len(self._rises) + 1)), len(self._reaches)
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
            said[:, self._rows[own]] = now >= 0, now > 0, (now >= 0) * rose / seen.clip(1)
        return np.column_stack(
            [np.bincount(self._rises, one[:-1], self._count)[self._rises] - one[self._own] for one in said]
        )
