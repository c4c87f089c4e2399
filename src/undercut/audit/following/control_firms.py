"""What other firms did around the leader's rises. If they rose too, the cause may be common to all."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from undercut.audit.following.answers import Match, ShiftSets, outcomes
from undercut.audit.following.claims import Hypothesis
from undercut.audit.following.constants import (
    FEWEST_BLOCKS,
    MOST_CONTROL_FIRMS,
    RETEST_LEVEL,
    SURE_LEVEL,
)
from undercut.audit.following.events import Events, Stack
from undercut.audit.following.pairs import IN_ORDER, Meeting, Pair
from undercut.audit.following.shares import chance_p, share_of
from undercut.core.arrays import Bools, Floats, Ints, kernel

FOLLOWER_SHARE = 2 / 3
"""A rival that copies more of the leader's rises than this is no control."""


class Echo(NamedTuple):
    """For each rise: how many control firms rose too, and how many were in view."""

    rose: Floats
    seen: Floats


class ControlEvidence(NamedTuple):
    echo: Echo | None = None
    """None if the control firms rise with the leader only by chance."""
    informative: bool = False
    """Most rises had a control firm in view, and one quiet enough for its silence to mean something."""


@dataclass(frozen=True, slots=True)
class _Rows:
    """One for each rise and each control firm."""

    rises: int
    triggers: Ints
    firms: Ints
    outside: Bools
    marks: ShiftSets
    edges: Floats
    """As many leads as lags, on either side of the middle edge."""

    def rose(self, shifts: Floats, leads: int, lags: int, match: Match) -> Floats:
        middle = len(self.edges) // 2
        return outcomes(self.marks, shifts, self.edges, middle - leads, middle + lags, int(match))

    @property
    def reaches(self) -> range:
        return range(1, len(self.edges) // 2 + 1)


def control_evidence(pair: Pair, hypothesis: Hypothesis, rivals: frozenset[str]) -> ControlEvidence:
    rows = _rows(pair, hypothesis, rivals)
    if rows is None:
        return ControlEvidence()
    return ControlEvidence(*_echo(pair, hypothesis, rows, ~_followers(pair, rows)))


def _control_sellers(meeting: Meeting, rivals: frozenset[str]) -> Iterator[Events]:
    """One seller for each other firm: rivals, nearest first, and owners who meet neither of the two."""
    firms, room = {meeting.leader.firm, meeting.follower.firm}, [MOST_CONTROL_FIRMS, MOST_CONTROL_FIRMS]
    for one in (*meeting.place.sellers, *meeting.place.elsewhere):
        if one.firm not in firms and room[one.firm in rivals]:
            firms.add(one.firm)
            room[one.firm in rivals] -= 1
            yield one


def _rows(pair: Pair, hypothesis: Hypothesis, rivals: frozenset[str]) -> _Rows | None:
    plan, kept = pair.plan, np.flatnonzero(hypothesis.kept)
    met, meeting_of = np.unique(pair.triggers.targets[kept], return_inverse=True)
    called = [list(_control_sellers(pair.meetings[at], rivals)) for at in met.tolist()]
    members = list({id(one): one for own in called for one in own}.values())
    if not members:
        return None
    position = {id(one): at for at, one in enumerate(members)}
    table = np.full((len(called), 2 * MOST_CONTROL_FIRMS), -1)
    for at, own in enumerate(called):
        table[at, : len(own)] = [position[id(one)] for one in own]
    which, column = (table[meeting_of] >= 0).nonzero()
    targets = table[meeting_of[which], column]
    # A shock that takes days to reach other firms cannot put two of them within minutes of each other.
    end = plan.windows[hypothesis.window, 1]
    reaches = plan.edges[max(end - 1, IN_ORDER + 1) : end + 2 if plan.fast[hypothesis.window] else None]
    edges = np.concatenate((-reaches[::-1], plan.edges[IN_ORDER : IN_ORDER + 1], reaches))
    marks = pair.triggers.take(kept[which]).aimed_at(targets).marks(Stack.of(members), plan.shifts, edges)
    firms = np.unique([one.firm for one in members], return_inverse=True)[1]
    outside = np.array([one.firm not in rivals for one in members])
    return _Rows(len(kept), kept[which], firms[targets], outside[targets], marks, edges)


def _followers(pair: Pair, rows: _Rows) -> Bools:
    """A rival that itself copies the leader is no control, unless most do, which a shock would also cause."""

    def excess(leads: int, lags: int) -> Floats:
        found = rows.rose(pair.plan.shifts, leads, lags, Match.COPY)
        rose, seen = _totals(found, rows.firms, ~rows.outside, rows.firms.max() + 1)
        beyond: Floats = rose[:, 0] / seen[:, 0].clip(FEWEST_BLOCKS) - rose[:, 1:].sum(1) / seen[:, 1:].sum(
            1
        ).clip(1)
        return beyond

    after_less_before = np.max(
        [excess(0, reach) - excess(reach, 0).clip(0) for reach in rows.reaches], axis=0
    )
    follows: Bools = (after_less_before > FOLLOWER_SHARE)[rows.firms]
    return follows if 2 * follows.sum() < len(follows) else np.zeros_like(follows)


def _echo(pair: Pair, hypothesis: Hypothesis, rows: _Rows, asked: Bools) -> tuple[Echo | None, bool]:
    """The control firms' rises in the window that best sets them apart from chance, if any does; and whether
    their silence in the narrowest would have meant something."""
    tried = []
    for reach in rows.reaches:
        for match in (Match.COPY, Match.ANY, Match.SAME):
            found = rows.rose(pair.plan.shifts, reach, reach, match)
            rose, seen = _totals(found, rows.triggers, asked, len(pair.triggers))
            blocks = pair.blocks(rose / np.where(seen, seen, np.nan), hypothesis.window)
            share, in_view = share_of(blocks), np.count_nonzero(seen[:, 0]) / rows.rises
            gain = round((share.followed - share.chance) * in_view, 9)
            tried.append(
                (gain, blocks, Echo(rose[:, 0], seen[:, 0]), bool(in_view > 0.5), share.chance < 0.5)
            )
    _, blocks, echo, _, quiet = max(tried, key=lambda one: one[0])
    # Control firms that rise most of the time leave no rise alone, so a chance echo would cost the finding.
    echoes = chance_p(blocks) <= (SURE_LEVEL if quiet else RETEST_LEVEL)
    return echo if echoes else None, all(tried[0][-2:])


@kernel
def _totals(found: Floats, keys: Ints, asked: Bools, size: int) -> tuple[Floats, Floats]:
    """By key and shift: how many of the control firms asked rose, and how many were in view."""
    rose, seen = np.zeros((size, found.shape[1])), np.zeros((size, found.shape[1]))
    for row in range(len(found)):
        for shift in range(found.shape[1] if asked[row] else 0):
            rose[keys[row], shift] += found[row, shift] > 0
            seen[keys[row], shift] += found[row, shift] >= 0
    return rose, seen
