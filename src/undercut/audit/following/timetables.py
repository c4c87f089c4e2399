"""Daily, weekly and monthly habits: whether two firms share one, and whether it accounts for following."""

from functools import lru_cache

import numpy as np

from undercut.audit.following.claims import Hypothesis
from undercut.audit.following.constants import (
    BUSY_CHANCE,
    FEWEST_BLOCKS,
    OFF_BEAT,
    SAME_PRICE,
    TIMETABLE_SHARE,
)
from undercut.audit.following.events import PRICE, SIZE, TIME, Recording
from undercut.audit.following.pairs import Pair
from undercut.audit.following.shares import CHANCE, FOLLOWED, RISES, beats_chance, share_of
from undercut.audit.timeline import DAY, HOUR, WEEK, Timeline
from undercut.core.arrays import Floats
from undercut.core.results.firms import Timetable

_SLOT_S = 300.0
_QUARTER_S = 900.0
_THURSDAY = 3
"""The first day of 1970, counting from Monday."""


def shared_timetable(pair: Pair, timeline: Timeline) -> tuple[Timetable, Timetable] | None:
    """When the leader and the follower make most of their rises, if both keep to a weekday or to an hour."""
    if timeline.numbered:
        return None
    meeting, step = pair.meetings[0], pair.plan.step_s
    leader = timetable_of(pair.leaders.changes, meeting.leader.recording, step, timeline)
    follower = leader and timetable_of(pair.followers.changes, meeting.follower.recording, step, timeline)
    return (leader, follower) if leader and follower else None


def coincide(one: Timetable, other: Timetable) -> bool:
    if one.weekday is not None or other.weekday is not None:
        return one.weekday == other.weekday
    hours, other_hours = (int(str(each.time)[:2]) + int(str(each.time)[3:]) / 60 for each in (one, other))
    return min((hours - other_hours) % 24, (other_hours - hours) % 24) <= 1


def timetable_of(changes: Floats, recording: Recording, step: float, timeline: Timeline) -> Timetable | None:
    rises = changes.compress(changes[:, SIZE] > 0, axis=0)
    if len(rises) < FEWEST_BLOCKS:
        return None
    times, weights = local_times(rises[:, TIME], timeline), rises[:, SIZE] / rises[:, SIZE].sum()
    days, slot = np.divmod(np.floor(times).astype(np.int64) // int(_SLOT_S), int(DAY / _SLOT_S))
    by_weekday = np.bincount((days + _THURSDAY) % 7, weights, 7)
    # A poll sees a change some time after it was made, so the hour is widened by the wait for one.
    width = max(HOUR, step, recording.longest_wait_s)
    slots = np.bincount(slot, weights, int(DAY / _SLOT_S))
    totals = np.concatenate(([0], slots, slots)).cumsum()
    reach = min(int(width / _SLOT_S) + 1, len(slots))
    by_hour = (totals[reach : reach + len(slots)] - totals[: len(slots)]).round(6)
    if max(by_weekday.max(), by_hour.max()) < TIMETABLE_SHARE:
        return None
    weekly = (
        step < 2 * DAY and by_weekday.max() >= TIMETABLE_SHARE and len(np.unique(days // 7)) >= FEWEST_BLOCKS
    )
    daily = width <= DAY / 4 and by_hour.max() >= TIMETABLE_SHARE and len(np.unique(days)) >= FEWEST_BLOCKS
    if not (weekly or daily):
        return None
    # Of the hours that hold as much, the one that starts with the rises.
    start = int((by_hour * (slots >= slots.max() / 10)).argmax()) * _SLOT_S // _QUARTER_S * _QUARTER_S
    usual = rises[:, PRICE][rises[:, SIZE].argmax()]
    return Timetable(
        weekday=int(by_weekday.argmax()) if weekly else None,
        time=f"{start // HOUR:02.0f}:{start % HOUR // 60:02.0f}" if daily else None,
        share=by_weekday.max() if weekly else by_hour.max(),
        resets=weights[np.abs(rises[:, PRICE] / usual - 1) <= SAME_PRICE * rises[:, SIZE]].sum()
        >= TIMETABLE_SHARE,
    )


def local_times(times: Floats, timeline: Timeline) -> Floats:
    days, which = np.unique(times // DAY, return_inverse=True) if timeline.timezone != "UTC" else ((0,), 0)
    local: Floats = times + np.array([_offset(timeline, float(day)) for day in days])[which]
    return local


@lru_cache(maxsize=8192)
def _offset(timeline: Timeline, day: float) -> float:
    offset = timeline.moment((day + 0.5) * DAY).utcoffset()
    return offset.total_seconds() if offset else 0.0


def survives_timetables(pair: Pair, hypothesis: Hypothesis) -> bool:
    """Chance is taken from one period at a time, and from its worse side, since timetables move."""
    outcomes, window, share = hypothesis.outcomes, hypothesis.window, hypothesis.share
    # The follower rises then in most weeks. Two firms with one habit may share their days off too.
    if share.chance >= BUSY_CHANCE:
        return False
    sides = [outcomes.take([0, column, column + 1], axis=1) for column in range(1, outcomes.shape[1], 2)]
    if pair.plan.cycle_s == WEEK:
        sides.append(
            np.column_stack([outcomes[:, 0], *(_other_month(pair, hypothesis, way) for way in (-1, 1))])
        )
    off_beat = pair.plan.cycle_s * np.array([0, -OFF_BEAT, OFF_BEAT])
    usual = pair.triggers.answered(pair.followers, off_beat, *pair.plan.delays(window), hypothesis.match)
    no_habit = share_of(_worse_side(pair, hypothesis, usual)).chance
    for side in sides:
        blocks = _worse_side(pair, hypothesis, side)
        left = share_of(blocks)
        # A period must show in most of the history, and add more than taking the worse side does.
        shown = 2 * blocks[:, RISES].sum() > np.count_nonzero(hypothesis.kept & ~np.isnan(outcomes[:, 0]))
        habit = shown and left.chance - no_habit > (share.followed - share.chance) / 2
        if habit and not (beats_chance(blocks) and left.estimate >= share.estimate / 2):
            return False
    return True


def _worse_side(pair: Pair, hypothesis: Hypothesis, outcomes: Floats) -> Floats:
    """From outcomes at the real time, an earlier one and a later one.

    The blocks around one say which side is worse there. Its own luck would overstate chance.
    """
    blocks = pair.blocks(outcomes, hypothesis.window, hypothesis.kept)
    earlier, later = blocks[:, FOLLOWED + 1], blocks[:, FOLLOWED + 2]
    differences = np.pad(np.nan_to_num(later - earlier), 2)
    lean = np.convolve(differences, [1, 2, 0, 2, 1], "valid")[: len(blocks)].round(9)
    worse = np.where(lean == 0, (earlier + later) / 2, np.where(lean > 0, later, earlier))
    blocks[:, CHANCE] = np.where(np.isnan(earlier + later), np.fmax(earlier, later), worse)
    return blocks


def _other_month(pair: Pair, hypothesis: Hypothesis, months: int) -> Floats:
    days = (pair.triggers.times // DAY).astype("datetime64[D]")
    month = days.astype("datetime64[M]")
    # Early in a month, days count from its start; late in it, from its end.
    month += (days - month).astype(np.int64) >= 15
    shift = ((month + months).astype("datetime64[D]") - month).astype(np.int64) * DAY
    times, delays = pair.triggers.times + shift, pair.plan.delays(hypothesis.window)
    return pair.triggers.answered_at(times, pair.followers, np.zeros(1), *delays, hypothesis.match)[:, 0]
