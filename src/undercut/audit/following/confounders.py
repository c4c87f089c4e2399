"""Innocent reasons for following, each tried against a claim.

A reason either sets some rises aside (those that costs or other firms prompted), or gives a stand-in for the
answers (the follower's cuts, its other products, its earlier rises). The claim must hold in what is left.
"""

from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from undercut.audit.following import scan
from undercut.audit.following.answers import Match, Triggers
from undercut.audit.following.claims import Hypothesis, measure_hypothesis
from undercut.audit.following.constants import (
    COPY_SHARE,
    FAST_SHARE,
    FEWEST_BLOCKS,
    FEWEST_PRODUCTS,
    MOST_RISES_WITNESSED,
    MOST_WITNESSES,
    OFF_BEAT,
    RARE_CHANCE,
    RETEST_LEVEL,
    SAME_PRICE,
    TIMETABLE_CHANCE,
    UNWITNESSED_SHARE,
)
from undercut.audit.following.control_firms import Echo, control_evidence
from undercut.audit.following.costs import Prompted, prompted_by_costs
from undercut.audit.following.events import PRICE, SIZE
from undercut.audit.following.pairs import Pair
from undercut.audit.following.shares import CHANCE, FOLLOWED, RISES, Share, beats_chance, share_of
from undercut.audit.level.averages import known_mean
from undercut.audit.timeline import DAY, WEEK
from undercut.core.arrays import Bools, Floats
from undercut.core.results.firms import Cause

SHOWN_BY_EVIDENCE: frozenset[Cause] = frozenset({"timetable", "busy_times", "costs", "other_owners"})
_COMMON_CAUSES: frozenset[Cause] = frozenset({"costs", "other_owners", "third_firms"})
_MOST_TELLING_FIRST = (
    "costs",
    "other_owners",
    "third_firms",
    "firm_wide",
    "order",
    "timetable",
    "busy_times",
)


class TriedCause(NamedTuple):
    cause: Cause | None
    survives: bool
    explains: bool
    """The cause accounts for the following, rather than leaving it open."""
    witnessed: bool = False


@dataclass(frozen=True, slots=True)
class ConfounderResult:
    cause: Cause | None
    """None if the claim survives them all."""
    cleared: bool
    witnessed: bool
    """Costs or third firms were in a position to show a common cause."""


def check_confounders(
    pair: Pair, look: Hypothesis, least: float, rivals: frozenset[str], suspected: Set[Cause] = frozenset()
) -> ConfounderResult:
    """`rivals` are the firms that meet either of the two, and so might be following them.

    A common cause that showed in other rises is `suspected`. It stands unless these rises can answer it, or
    the claim would escape into whichever part of the data has no costs or witnesses.
    """
    failed, witnessed = set(suspected & _COMMON_CAUSES), False
    for trial in _trials(pair, look, least, rivals):
        if trial.explains and trial.cause in SHOWN_BY_EVIDENCE:
            return ConfounderResult(trial.cause, True, True)
        witnessed |= trial.witnessed
        if trial.cause:
            failed = failed - {trial.cause} if trial.survives else failed | {trial.cause}
    return ConfounderResult(min(failed, key=_MOST_TELLING_FIRST.index, default=None), False, witnessed)


def _trials(pair: Pair, look: Hypothesis, least: float, rivals: frozenset[str]) -> Iterator[TriedCause]:
    triggers, plan = pair.triggers, pair.plan
    after, until = plan.delays(look.window)

    def stand_in(cause: Cause, outcomes: Floats) -> TriedCause:
        taken = share_of(pair.blocks(outcomes, look.window, look.kept))
        if taken.low <= 0:
            return TriedCause(cause, survives=True, explains=False)
        left, gaps = (
            look.share.estimate - taken.estimate,
            pair.blocks(look.outcomes - outcomes, look.window, look.kept),
        )
        beats = beats_chance(gaps, RETEST_LEVEL)
        return TriedCause(
            cause, beats and left >= least, left < taken.estimate or (not beats and left < COPY_SHARE / 2)
        )

    def answered(moved: Triggers, after: float, until: float) -> Floats:
        return moved.answered(pair.followers, plan.shifts, after, until, look.match)

    if costs := prompted_by_costs(pair, look):
        missed = costs.by_costs * costs.misses / (1 - costs.misses)
        # Costs with times of their own miss few shocks, so they clear no one who copied what they leave.
        few_left = np.inf if costs.only_with_prices else UNWITNESSED_SHARE
        # Rises with no costs on file neither count against the firm nor clear it.
        survives = _set_aside("costs", pair, look, least, costs.known & ~costs.by_costs, missed).survives
        explains = _set_aside("costs", pair, look, least, ~costs.by_costs, None, few_left).explains
        if explains and _waits_for_the_leader(pair, look, costs):
            survives = explains = False
        yield TriedCause("costs", survives, explains, True)
    yield TriedCause("timetable", *against_timetables(pair, look))
    # A cut that lands on the leader's new price is an answer, so cuts are matched by their size alone.
    cuts = replace(triggers, sizes=-triggers.sizes, gaps=triggers.gaps * np.nan)
    yield stand_in("busy_times", answered(cuts, after, until))
    # Other firms are asked only about the rises that costs leave.
    asked = look.kept if costs is None else look.kept & ~costs.by_costs
    unprompted = replace(look, kept=asked & (asked.cumsum() % (asked.sum() // MOST_RISES_WITNESSED + 1) == 0))
    evidence = control_evidence(pair, unprompted, rivals)
    if outside := evidence.outsiders:
        left = (2 * outside.rose < outside.seen) | (outside.seen == 0)
        yield _set_aside("other_owners", pair, unprompted, least, left, None)
    if echo := evidence.everyone:
        yield _set_aside("third_firms", pair, unprompted, least, *_alone(echo))
    yield TriedCause(None, survives=True, explains=False, witnessed=evidence.could_speak)
    if len({meeting.leader.product for meeting in pair.meetings}) >= FEWEST_PRODUCTS:
        yield stand_in("firm_wide", _other_products(pair, look))
    if not plan.fast[look.window]:
        yield stand_in("order", answered(triggers, *plan.delays_before(look.window)))


def _waits_for_the_leader(pair: Pair, look: Hypothesis, costs: Prompted) -> bool:
    """Where too few rises lack a cost to show who is followed, the timing may still show it.

    A firm that follows the cost does not care how long the leader took. So it would seem to answer as often
    if the leader had taken as long as at another of its rises.
    """
    timed = np.flatnonzero(~np.isnan(costs.waits))
    unprompted = share_of(pair.blocks(look.outcomes, look.window, look.kept & ~costs.by_costs))
    if len(timed) < FEWEST_BLOCKS or unprompted.high < COPY_SHARE:
        return False
    triggers, waits = pair.triggers.take(timed), costs.waits[timed]
    swapped = np.full((MOST_WITNESSES, *look.outcomes.shape), np.nan)
    for turn, found in enumerate(swapped, 1):
        times = triggers.times - waits + np.roll(waits, turn * len(waits) // (MOST_WITNESSES + 1) or 1)
        found[timed] = triggers.answered_at(
            times, pair.followers, pair.plan.shifts, *pair.plan.delays(look.window), look.match
        )
    gaps = pair.blocks(look.outcomes - known_mean(swapped), look.window, look.kept)
    return beats_chance(gaps, RETEST_LEVEL)


def _alone(echo: Echo) -> tuple[Bools, Floats]:
    """The rises that a quarter of the witnesses echoed at most. Also, for each with just one more, how many
    shocks would look as quiet if every witness showed only half of them."""
    seen = echo.seen.astype(np.int64)
    few, more = bdtr(seen // 4, seen, 0.5), bdtr((seen // 4 + 1).clip(max=seen), seen, 0.5)
    missed = np.divide(few, more - few, out=np.zeros(len(seen)), where=echo.rose == seen // 4 + 1)
    return (echo.rose <= seen // 4) & (seen > 0), missed


def _set_aside(
    cause: Cause,
    pair: Pair,
    look: Hypothesis,
    least: float,
    left: Bools,
    missed: Floats | None,
    few_left: float = np.inf,
) -> TriedCause:
    """`missed` weighs the rises set aside by how many more like them would have gone unnoticed.

    Where too few are left to test, the cause explains the following if their share is under `few_left`.
    """
    blocks = pair.blocks(look.outcomes, look.window, look.kept & left)
    share, follows = share_of(blocks).estimate, beats_chance(blocks)
    survives = follows and share >= least
    if survives and missed is not None:
        scores = pair.blocks(look.outcomes * (left - missed)[:, None], look.window, look.kept)
        survives = beats_chance(scores)
    part = blocks[:, RISES].sum() / max(np.count_nonzero(look.kept & ~np.isnan(look.outcomes[:, 0])), 1)
    half = look.share.estimate / 2
    explains = part * share < half and (share < min(least, half) if follows else share < few_left)
    return TriedCause(cause, survives, explains)


def _other_products(pair: Pair, look: Hypothesis) -> Floats:
    """The follower's rises, at the same times, of other products that the leader had left alone."""
    triggers, plan, meetings = pair.triggers, pair.plan, len(pair.meetings)
    after, until = plan.delays(look.window)
    others = []
    for turn in range(1, MOST_WITNESSES + 1):
        moved = triggers.aimed_at((triggers.targets + turn * meetings // (MOST_WITNESSES + 1)) % meetings)
        found = moved.answered(pair.followers, plan.shifts, after, until, look.match)
        found[moved.first_answers(pair.leaders, -until, until, Match.ANY) >= 0] = np.nan
        others.append(found)
    return known_mean(np.array(others))


def against_timetables(pair: Pair, look: Hypothesis) -> tuple[bool, bool]:
    """Whether the claim survives, and whether a timetable explains it.

    Chance is taken from one period at a time, and in each block from its worse side, since timetables move.
    """
    outcomes = look.outcomes
    sides = [outcomes.take([0, column, column + 1], axis=1) for column in range(1, outcomes.shape[1], 2)]
    if pair.plan.cycle_s == WEEK:
        sides.append(np.column_stack([outcomes[:, 0], *(_other_month(pair, look, way) for way in (-1, 1))]))
    off_beat = pair.plan.cycle_s * np.array([0, -OFF_BEAT, OFF_BEAT])
    usual = pair.triggers.answered(pair.followers, off_beat, *pair.plan.delays(look.window), look.match)
    no_habit, excess = share_of(_worse_side(pair, look, usual)).chance, _excess(look.share)
    survives, explains = not _resets_on_a_timetable(pair, look), False
    for side in sides:
        blocks = _worse_side(pair, look, side)
        left, follows = share_of(blocks), beats_chance(blocks)
        # A period must show in most of the history, and add more than taking the worse side does.
        shown = 2 * blocks[:, RISES].sum() > np.count_nonzero(look.kept & ~np.isnan(outcomes[:, 0]))
        if shown and left.chance - no_habit > excess / 2:
            survives &= follows and left.estimate >= look.share.estimate / 2
            # Off a strict timetable a copier's few rises are all followed, which no timetable explains.
            explains |= not follows and left.estimate < COPY_SHARE and _excess(left) < excess / 2
    return survives, explains


def hidden_copies(pair: Pair, found: scan.Scan) -> int | None:
    """A window in which cuts are copied off any timetable, while rises are answered as often but so regularly
    that copying them would not show."""
    plan, least = pair.plan, pair.plan.least
    answered, chance = found.bounds[0, :, scan.RATE], found.bounds[0, :, scan.CHANCE_RATE]
    slow = (
        (answered >= 1 - FAST_SHARE)
        & (chance >= TIMETABLE_CHANCE)
        & (np.diff(plan.edges[plan.windows])[:, 0] < DAY)
    )
    hidden = np.where(least < COPY_SHARE, np.minimum(answered, chance) >= RARE_CHANCE, slow)
    if not hidden.any():
        return None
    cuts = Pair.of(pair.meetings, direction=-1)
    copies = scan.scan(cuts, least)
    sureness = copies.best[scan.WHOLE, :, Match.COPY, scan.SIZE_Z] * (hidden | (least == COPY_SHARE))
    window = int(sureness.argmax())
    look = measure_hypothesis(cuts, copies, scan.WHOLE, window, Match.COPY)
    sure = hidden[window] and look.p <= RETEST_LEVEL and look.above(least[window]) <= RETEST_LEVEL
    return (
        window
        if sure and answered[window] >= look.share.estimate / 2 and against_timetables(cuts, look)[0]
        else None
    )


def _worse_side(pair: Pair, look: Hypothesis, outcomes: Floats) -> Floats:
    """From outcomes at the real time, an earlier one and a later one.

    The blocks around one say which side is worse there. Its own luck would overstate chance.
    """
    blocks = pair.blocks(outcomes, look.window, look.kept)
    earlier, later = blocks[:, FOLLOWED + 1], blocks[:, FOLLOWED + 2]
    lean = np.convolve(np.pad(np.nan_to_num(later - earlier), 2), [1, 2, 0, 2, 1], "valid")[
        : len(blocks)
    ].round(9)
    worse = np.where(lean == 0, (earlier + later) / 2, np.where(lean > 0, later, earlier))
    blocks[:, CHANCE] = np.where(np.isnan(earlier + later), np.fmax(earlier, later), worse)
    return blocks


def _resets_on_a_timetable(pair: Pair, look: Hypothesis) -> bool:
    """Two firms that match cuts, and then go back to their own peaks at set times, make rises of one size."""
    any_answer = share_of(pair.blocks(pair.outcomes(look.window, Match.ANY), look.window, look.kept))
    if any_answer.chance < TIMETABLE_CHANCE:
        return False
    changes, rows = pair.leaders.changes, pair.triggers.rows[look.kept]
    last_rise = np.maximum.accumulate(np.where(changes[:, SIZE] > 0, np.arange(len(changes)), 0))
    from_peak = changes[rows, PRICE] / changes[last_rise[rows - 1], PRICE] - 1
    return bool(np.mean(np.abs(from_peak) <= SAME_PRICE * changes[rows, SIZE]) > COPY_SHARE)


def _excess(share: Share) -> float:
    return share.followed - share.chance


def _other_month(pair: Pair, look: Hypothesis, months: int) -> Floats:
    days = (pair.triggers.times // DAY).astype("datetime64[D]")
    month = days.astype("datetime64[M]")
    # Early in a month, days count from its start; late in it, from its end.
    month += (days - month).astype(np.int64) >= 15
    shift = ((month + months).astype("datetime64[D]") - month).astype(np.int64) * DAY
    times, delays = pair.triggers.times + shift, pair.plan.delays(look.window)
    return pair.triggers.answered_at(times, pair.followers, np.zeros(1), *delays, look.match)[:, 0]
