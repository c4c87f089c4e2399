"""Innocent reasons for following, each tried against a claim.

A reason either sets some rises aside (those that costs or other firms prompted), or gives a stand-in for the
answers (the follower's cuts, its other products, its earlier rises). The claim must hold in what is left.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from undercut.audit.methods.undercut_2 import witnesses
from undercut.audit.methods.undercut_2.answers import Match, Triggers
from undercut.audit.methods.undercut_2.claims import Look
from undercut.audit.methods.undercut_2.constants import (
    COPY_SHARE,
    COST_MISSES,
    FEWEST_PRODUCTS,
    MOST_RISES_WITNESSED,
    MOST_WITNESSES,
)
from undercut.audit.methods.undercut_2.costs import prompted_by_costs
from undercut.audit.methods.undercut_2.pair import IN_ORDER, Pair
from undercut.audit.methods.undercut_2.shares import (
    CHANCE,
    FOLLOWED,
    RISES,
    Share,
    is_positive,
    share_of,
    weigh,
)
from undercut.audit.timeline import DAY, WEEK
from undercut.core.arrays import Bools, Floats
from undercut.core.results.firms import Cause

SHOWN_BY_EVIDENCE: frozenset[Cause] = frozenset({"timetable", "busy_times", "costs", "other_owners"})
_MOST_TELLING_FIRST = (
    "costs",
    "other_owners",
    "third_firms",
    "firm_wide",
    "order",
    "timetable",
    "busy_times",
)


class Trial(NamedTuple):
    cause: Cause
    survives: bool
    explains: bool
    """The cause accounts for the following, rather than leaving it open."""
    witnessed: bool = False


@dataclass(frozen=True, slots=True)
class Hearing:
    cause: Cause | None
    """None if the claim survives them all."""
    cleared: bool
    witnessed: bool
    """Costs or third firms were in a position to show a common cause."""


def hear(pair: Pair, look: Look, least: float, rivals: frozenset[str]) -> Hearing:
    """`rivals` are the firms that meet either of the two, and so might be following them."""
    failed, witnessed = [], False
    for trial in _trials(pair, look, least, rivals):
        if trial.explains and trial.cause in SHOWN_BY_EVIDENCE:
            return Hearing(trial.cause, True, True)
        witnessed |= trial.witnessed
        failed += [] if trial.survives else [trial.cause]
    return Hearing(min(failed, key=_MOST_TELLING_FIRST.index, default=None), False, witnessed)


def _trials(pair: Pair, look: Look, least: float, rivals: frozenset[str]) -> Iterator[Trial]:
    triggers, plan = pair.triggers, pair.plan
    after, until = plan.delays(look.window)

    def stand_in(cause: Cause, outcomes: Floats) -> Trial:
        taken = share_of(pair.blocks(outcomes, look.window, look.kept))
        left = look.share.estimate - taken.estimate
        return Trial(cause, taken.low <= 0 or left >= least, taken.low > 0 and left < taken.estimate)

    def answered(moved: Triggers, after: float, until: float) -> Floats:
        return moved.answered(pair.followers, plan.shifts, after, until, look.match)

    if (costs := prompted_by_costs(pair, look)) is not None:
        yield _set_aside("costs", pair, look, least, ~costs, costs * COST_MISSES / (1 - COST_MISSES))
    yield _timetable(pair, look)
    yield stand_in("busy_times", answered(replace(triggers, sizes=-triggers.sizes), after, until))
    # Other firms are asked only about the rises that costs leave.
    asked = look.kept if costs is None else look.kept & ~costs
    unprompted = replace(look, kept=asked & (asked.cumsum() % (asked.sum() // MOST_RISES_WITNESSED + 1) == 0))
    testimony = witnesses.call(pair, unprompted, rivals)
    if outside := testimony.outsiders:
        left = (2 * outside.rose < outside.seen) | (outside.seen == 0)
        yield _set_aside("other_owners", pair, unprompted, least, left, None)
    if echo := testimony.everyone:
        # If m witnesses each show half of all shocks, one speaks alone m times as often as none speaks.
        solo = (echo.rose == 0) & (echo.seen > 0)
        yield _set_aside("third_firms", pair, unprompted, least, solo, (echo.rose == 1) / echo.seen.clip(1))
    yield Trial("third_firms", survives=True, explains=False, witnessed=testimony.could_speak)
    if len({meeting.leader.product for meeting in pair.meetings}) >= FEWEST_PRODUCTS:
        yield stand_in("firm_wide", _other_products(pair, look))
    if not plan.fast[look.window]:
        yield stand_in("order", answered(triggers, -until, -plan.edges[IN_ORDER] - 1e-6))


def _set_aside(
    cause: Cause, pair: Pair, look: Look, least: float, left: Bools, missed: Floats | None
) -> Trial:
    """`missed` weighs the rises set aside by how many more like them would have gone unnoticed."""
    blocks = pair.blocks(look.outcomes, look.window, look.kept & left)
    share, follows = share_of(blocks).estimate, _is_beyond(blocks, blocks[:, CHANCE])
    survives = follows and share >= least
    if survives and missed is not None:
        scores = pair.blocks(look.outcomes * (left - missed)[:, None], look.window, look.kept)
        survives = _is_beyond(scores, scores[:, CHANCE])
    part = blocks[:, RISES].sum() / max(np.count_nonzero(look.kept & ~np.isnan(look.outcomes[:, 0])), 1)
    half = look.share.estimate / 2
    explains = part * share < half and (not follows or share < min(least, half))
    return Trial(cause, survives, explains, witnessed=cause == "costs")


def _is_beyond(blocks: Floats, chance: Floats) -> bool:
    return is_positive(weigh(blocks) * (blocks[:, FOLLOWED] - chance))


def _timetable(pair: Pair, look: Look) -> Trial:
    """Chance from one period alone, and in each block from its worse side, since timetables move."""
    outcomes = look.outcomes
    sides = [outcomes[:, [0, column, column + 1]] for column in range(1, outcomes.shape[1], 2)]
    if pair.plan.cycle_s == WEEK:
        sides.append(np.column_stack([outcomes[:, 0], *(_other_month(pair, look, way) for way in (-1, 1))]))
    survives, explains = True, False
    for side in sides:
        blocks = pair.blocks(side, look.window, look.kept)
        # A period that the history is too short to show cannot be the timetable.
        if 2 * blocks[:, RISES].sum() > np.count_nonzero(look.kept & ~np.isnan(outcomes[:, 0])):
            blocks[:, CHANCE] = np.fmax(blocks[:, FOLLOWED + 1], blocks[:, FOLLOWED + 2])
            left, follows = share_of(blocks), _is_beyond(blocks, blocks[:, CHANCE])
            survives &= follows and left.estimate >= look.share.estimate / 2
            # Off a strict timetable a copier's few rises are all followed, which no timetable explains.
            explains |= not follows and left.estimate < COPY_SHARE and _excess(left) < _excess(look.share) / 2
    return Trial("timetable", survives, explains)


def _excess(share: Share) -> float:
    return share.followed - share.chance


def _other_month(pair: Pair, look: Look, months: int) -> Floats:
    days = (pair.triggers.times // DAY).astype("datetime64[D]")
    month = days.astype("datetime64[M]")
    # Early in a month, days count from its start; late in it, from its end.
    month += (days - month).astype(np.int64) >= 15
    shift = ((month + months).astype("datetime64[D]") - month).astype(np.int64) * DAY
    moved = replace(pair.triggers, times=pair.triggers.times + shift)
    order = moved.times.argsort(kind="stable")
    found = moved.take(order).answered(
        pair.followers, np.zeros(1), *pair.plan.delays(look.window), look.match
    )
    return found[order.argsort(), 0]


def _other_products(pair: Pair, look: Look) -> Floats:
    """The follower's rises, at the same times, of other products that the leader had left alone."""
    triggers, plan, meetings = pair.triggers, pair.plan, len(pair.meetings)
    after, until = plan.delays(look.window)
    total, seen = np.zeros_like(look.outcomes), np.zeros_like(look.outcomes)
    for turn in range(1, MOST_WITNESSES + 1):
        moved = triggers.aimed_at((triggers.targets + turn * meetings // (MOST_WITNESSES + 1)) % meetings)
        found = moved.answered(pair.followers, plan.shifts, after, until, look.match)
        found[moved.first_answers(pair.leaders, -until, until, Match.ANY) >= 0] = np.nan
        total, seen = total + np.nan_to_num(found), seen + ~np.isnan(found)
    return np.divide(total, seen, out=np.full_like(total, np.nan), where=seen > 0)
