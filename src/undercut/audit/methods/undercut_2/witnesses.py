"""What other firms did around the leader's rises. If they rose too, the cause may be common to all."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from undercut.audit.methods.undercut_2.answers import Match, outcomes
from undercut.audit.methods.undercut_2.claims import Look
from undercut.audit.methods.undercut_2.constants import (
    FEWEST_BLOCKS,
    MOST_WITNESSES,
    SURE_LEVEL,
    UNWITNESSED_SHARE,
)
from undercut.audit.methods.undercut_2.events import Events, Stack
from undercut.audit.methods.undercut_2.pair import IN_ORDER, Meeting, Pair
from undercut.audit.methods.undercut_2.shares import chance_p, share_of
from undercut.core.arrays import Bools, Floats, Ints


@dataclass(frozen=True, slots=True)
class Testimony:
    could_speak: bool = False
    """Most rises had a witness in view, and one quiet enough for its silence to mean something."""
    speakers: Floats | None = None
    """For each rise, how many witnesses rose too; NaN with none in view. None if only by chance."""
    most_outsiders: Bools | None = None
    """For each rise, whether most of the owners who meet neither firm rose too. None likewise."""


@dataclass(frozen=True, slots=True)
class _Rows:
    """One for each rise and each witness to it."""

    triggers: Ints
    firms: Ints
    outside: Bools
    marks: Ints
    edges: Floats
    """Leads and lags, with the rise between the middle two."""


def call(pair: Pair, look: Look, rivals: frozenset[str]) -> Testimony:
    rows = _rows(pair, look, rivals)
    if rows is None:
        return Testimony()
    heard = ~_followers(pair, rows)
    found, could_speak = _echo(pair, look, rows, heard)
    outside = _echo(pair, look, rows, rows.outside)[0] if rows.outside.any() else None
    speakers = most = None
    if found is not None:
        total, seen = _by_trigger(pair, rows.triggers[heard], found[:, :1])
        speakers = np.where(seen > 0, total, np.nan)[:, 0]
    if outside is not None:
        total, seen = _by_trigger(pair, rows.triggers[rows.outside], outside[:, :1])
        most = ((2 * total >= seen) & (seen > 0))[:, 0]
    return Testimony(could_speak, speakers, most)


def _witnesses(meeting: Meeting, rivals: frozenset[str]) -> Iterator[Events]:
    """One seller for each other firm: rivals, nearest first, and owners who meet neither of the two."""
    firms, room = {meeting.leader.firm, meeting.follower.firm}, [MOST_WITNESSES, MOST_WITNESSES]
    for one in (*meeting.place.sellers, *meeting.place.elsewhere):
        if one.firm not in firms and room[one.firm in rivals]:
            firms.add(one.firm)
            room[one.firm in rivals] -= 1
            yield one


def _rows(pair: Pair, look: Look, rivals: frozenset[str]) -> _Rows | None:
    plan, kept = pair.plan, np.flatnonzero(look.kept)
    met, meeting_of = np.unique(pair.triggers.targets[kept], return_inverse=True)
    called = [list(_witnesses(pair.meetings[at], rivals)) for at in met.tolist()]
    members = list({id(one): one for own in called for one in own}.values())
    if not members:
        return None
    position = {id(one): at for at, one in enumerate(members)}
    table = np.full((len(called), 2 * MOST_WITNESSES), -1)
    for at, own in enumerate(called):
        table[at, : len(own)] = [position[id(one)] for one in own]
    which, column = (table[meeting_of] >= 0).nonzero()
    targets = table[meeting_of[which], column]
    # A shock that takes days to reach other firms cannot put two of them within minutes of each other.
    end = plan.windows[look.window, 1]
    reaches = plan.edges[max(end - 1, IN_ORDER) : end + 2 if plan.fast[look.window] else None]
    edges = np.concatenate((-reaches[::-1] - 1e-6, plan.edges[IN_ORDER : IN_ORDER + 1], reaches))
    marks = pair.triggers.take(kept[which]).aimed_at(targets).marks(Stack.of(members), plan.shifts, edges)
    firms = np.unique([one.firm for one in members], return_inverse=True)[1]
    outside = np.array([one.firm not in rivals for one in members])
    return _Rows(kept[which], firms[targets], outside[targets], marks, edges)


def _followers(pair: Pair, rows: _Rows) -> Bools:
    """A rival that itself copies the leader is no witness, unless most do, which a shock would also cause."""
    middle, firms = len(rows.edges) // 2, rows.firms.max() + 1

    def shares(low: int, high: int) -> Floats:
        found = outcomes(rows.marks, pair.plan.shifts, rows.edges, low, high, int(Match.COPY))
        seen, total = ~np.isnan(found), np.nan_to_num(found)
        rises, controls = (np.bincount(rows.firms, part, firms) for part in (seen[:, 0], seen[:, 1:].sum(1)))
        followed = np.bincount(rows.firms, total[:, 0], firms) / rises.clip(FEWEST_BLOCKS)
        chance = np.bincount(rows.firms, total[:, 1:].sum(1), firms) / controls.clip(1)
        excess: Floats = followed - chance
        return excess

    lags = [
        shares(middle, middle + reach) - shares(middle - reach, middle).clip(0)
        for reach in range(1, middle + 1)
    ]
    follows: Bools = (np.max(lags, axis=0) > UNWITNESSED_SHARE)[rows.firms] & ~rows.outside
    return follows if follows.mean() <= 0.5 else np.zeros_like(follows)


def _echo(pair: Pair, look: Look, rows: _Rows, heard: Bools) -> tuple[Floats | None, bool]:
    """The witnesses' rises in the window that best sets them apart from chance, if any does; and whether
    their silence in the narrowest would have meant something."""
    middle, marks, tried = len(rows.edges) // 2, rows.marks[heard], []
    for reach in range(1, middle + 1):
        for match in (Match.ANY, Match.COPY):
            found = outcomes(marks, pair.plan.shifts, rows.edges, middle - reach, middle + reach, int(match))
            total, seen = _by_trigger(pair, rows.triggers[heard], found)
            mean = np.divide(total, seen, out=np.full_like(total, np.nan), where=seen > 0)
            blocks = pair.blocks(mean, look.window)
            share = share_of(blocks)
            in_view = np.count_nonzero(seen[:, 0]) / np.count_nonzero(look.kept)
            tried.append((round((share.followed - share.chance) * in_view, 9), blocks, found, share, in_view))
    _, blocks, found, _, _ = max(tried, key=lambda one: one[0])
    *_, narrowest, in_view = tried[Match.COPY]
    return found if chance_p(blocks) <= SURE_LEVEL else None, bool(in_view > 0.5 > narrowest.chance)


def _by_trigger(pair: Pair, triggers: Ints, found: Floats) -> tuple[Floats, Floats]:
    """How many witnesses rose, and how many were in view."""
    cells = (triggers[:, None] * found.shape[1] + np.arange(found.shape[1])).ravel()
    shape = len(pair.triggers), found.shape[1]
    total, seen = (np.bincount(cells, part.ravel(), shape[0] * shape[1]) for part in (found == 1, found >= 0))
    return total.reshape(shape).astype(np.float64), seen.reshape(shape).astype(np.float64)
