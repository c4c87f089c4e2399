"""Which of the leader's rises a supplied cost prompted, and whether that accounts for the following."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from undercut.audit.case import Path
from undercut.audit.following.answers import Match, Triggers
from undercut.audit.following.claims import Hypothesis
from undercut.audit.following.constants import (
    ANSWER_SIZE,
    COPY_SHARE,
    COPY_SIZE,
    COST_MISSES,
    DOUBT_LEVEL,
    FEWEST_BLOCKS,
    IN_STEP_SHARE,
    RETEST_LEVEL,
    SAME_PRICE,
)
from undercut.audit.following.events import LEADS, PRICE, SIZE, TIME, Recording
from undercut.audit.following.in_step import in_step
from undercut.audit.following.pairs import IN_ORDER, Pair
from undercut.audit.following.shares import SURE_Z, beats_chance, share_of
from undercut.audit.level.averages import known_mean
from undercut.audit.timeline import DAY
from undercut.core.arrays import Bools, Floats

SWAPS = 8
RECENT_COSTS = 6
WAITS_LOSS = 1 / 3
"""A follower of the leader loses at least this share of its answers when the leader's waits are swapped."""


class CostEvidence(NamedTuple):
    """What the supplied costs say of each of a pair's scored rises."""

    prompted: Bools
    known: Bools
    """Costs were on file at the time."""
    cover: float
    """The share of all the leader's rises for which they were."""
    misses: float
    """The share of shocks that these costs may not show."""
    only_with_prices: bool
    """The costs are seen to change only when a price does, as in a log with a column of costs."""
    waits: Floats
    """From the cost's rise to the leader's, or NaN where no recent one has the right size."""
    amounts: Floats
    """The cost at the time."""
    unprompted: Triggers
    """All the leader's other rises, whether they are scored or not."""


def cost_evidence(pair: Pair) -> CostEvidence | None:
    """None if too few rises have costs. A rise is prompted if its cost rose since the price was last set, or
    within the lead time that best fits the rest, since a firm may pass a cost on well after it moves."""
    costs = [meeting.leader.cost or meeting.follower.cost for meeting in pair.meetings]
    if not any(costs):
        return None
    plan, recording = pair.plan, Recording.of([cost for cost in costs if cost])
    triggers = Triggers.of(pair.leaders, pair.followers, 1, plan.blind_s, every=True)
    by_meeting, starts = triggers.by_target(len(costs))
    step = recording.step_s if recording.step_s > plan.step_s else 0.0
    # A stamp may be the start of its step or the end, in the costs as in the prices.
    leads, slack = plan.edges[IN_ORDER + 1 :], max(plan.blind_s, step)
    prompted, known, stamped = (np.zeros(len(triggers), np.bool_) for _ in range(3))
    waits, amounts = np.full(len(triggers), np.nan), np.zeros(len(triggers))
    within = np.zeros((len(leads), len(triggers), len(plan.shifts)), np.bool_)
    for at, (meeting, cost) in enumerate(zip(pair.meetings, costs, strict=True)):
        own = by_meeting[starts[at] : starts[at + 1]]
        if cost is None or len(own) == 0:
            continue
        times, rows, least = triggers.times[own], triggers.rows[own], ANSWER_SIZE * triggers.sizes[own]
        risen = _all_rises(cost)
        is_first = rows == pair.leaders.change_starts[at]
        before = cost.at(np.where(is_first, meeting.leader.first[0], pair.leaders.changes[rows - 1, TIME]))
        prompted[own] = cost.at(times) - before > least * np.abs(before)
        prompted[own] |= risen.at(times + slack) - risen.at(times - slack) > least
        moments = times[:, None] + plan.shifts
        within[:, own] = risen.at(moments) - risen.at(moments - leads[:, None, None]) > least[:, None]
        stamped[own] = cost.at(times) != cost.at(times - 0.5)
        waits[own], amounts[own] = _waits(cost, times, triggers.sizes[own]), cost.at(times)
        known[own] = (times >= cost.times[0]) & (times <= Path(cost.times, cost.known_until()).at(times))
    if np.count_nonzero(known) < FEWEST_BLOCKS:
        return None
    led, by_chance = _best_lead(within, known & ~prompted)
    # A firm's lag varies, so the rises that one lead time leaves may follow a cost at a longer one.
    led |= _best_lead(within, known & ~prompted & ~led)[0]
    # A reading hides a rise that was undone since the last. Of the shocks missed, chance still marks some.
    misses = min(COST_MISSES * (1 + step / DAY * recording.unbroken), 0.5) * (1 - by_chance)
    prompted, only_with_prices = (prompted | led) & known, bool(2 * stamped.sum() > known.sum())
    scored = pair.leaders.changes[triggers.rows, LEADS] > 0
    return CostEvidence(
        prompted[scored],
        known[scored],
        float(known.mean()),
        misses,
        only_with_prices,
        waits[scored],
        amounts[scored],
        triggers.take(~prompted),
    )


def costs_explain(pair: Pair, costs: CostEvidence, hypotheses: Sequence[Hypothesis]) -> bool:
    """Whether the following is gone once the rises that costs prompted are set aside, in every view."""
    leaders, rest, plan = pair.leaders, costs.unprompted, pair.plan
    sizes = leaders.changes[:, SIZE]
    part = rest.sizes.sum() / sizes[sizes > 0].sum()
    # Costs are allowed to miss a few shocks. If no more rises than that are left, only timing can show more.
    if part <= COST_MISSES:
        return not any(_waits_for_the_leader(pair, costs, one) for one in hypotheses)
    changes = leaders.changes.copy()
    changes[:, SIZE] = 0.0
    changes[rest.rows, SIZE] = rest.sizes
    left = in_step(leaders._replace(changes=changes), pair.followers, plan)
    if left.p <= DOUBT_LEVEL or part > COPY_SHARE:
        return False
    return all(_gone(pair, costs, one) and not _waits_for_the_leader(pair, costs, one) for one in hypotheses)


def costs_set_the_price(pair: Pair, costs: CostEvidence, hypothesis: Hypothesis) -> bool:
    """Whether only the new prices agree, and not the times, and the leader's follow from its cost.

    Two firms that restore their margins at their usual hours reach one price even on days when the cost fell.
    """
    window, kept = hypothesis.window, hypothesis.kept & costs.known
    timing = share_of(pair.blocks(pair.outcomes(window, Match.ANY), window, hypothesis.kept))
    if 2 * (timing.followed - timing.chance) >= hypothesis.share.followed - hypothesis.share.chance:
        return False
    rises = pair.triggers.take(np.flatnonzero(kept))
    prices, amounts = pair.leaders.changes[rises.rows, PRICE], costs.amounts[kept]
    order, starts = rises.by_target(len(pair.meetings))
    explained = 0
    for own in (own for own in np.split(order, starts[1:-1]) if len(own) >= FEWEST_BLOCKS):
        terms = np.column_stack([np.ones(len(own)), amounts[own]])
        errors = terms @ np.linalg.lstsq(terms, prices[own])[0] / prices[own] - 1
        explained += int(np.sum(np.abs(errors) <= SAME_PRICE * rises.sizes[own]))
    return 2 * explained > len(rises)


def _gone(pair: Pair, costs: CostEvidence, hypothesis: Hypothesis) -> bool:
    blocks = pair.blocks(hypothesis.outcomes, hypothesis.window, hypothesis.kept & ~costs.prompted)
    share, least = share_of(blocks).estimate, pair.plan.least[hypothesis.window]
    if beats_chance(blocks):
        return bool(share < min(least, hypothesis.share.estimate / 2))
    # Costs with times of their own miss few shocks, so they clear no one who copied the few that they leave.
    return costs.only_with_prices or share < 1 - IN_STEP_SHARE or len(blocks) < 3


def _waits_for_the_leader(pair: Pair, costs: CostEvidence, hypothesis: Hypothesis) -> bool:
    """Where too few rises lack a cost to show who is followed, the timing may still show it.

    A firm that follows the cost does not care how long the leader took. So it would seem to answer as often
    if the leader had taken as long as at another of its rises.
    """
    window, found, delays = hypothesis.window, hypothesis.outcomes, pair.plan.delays(hypothesis.window)
    timed = np.flatnonzero(hypothesis.kept & costs.prompted & ~np.isnan(costs.waits))
    # A moved rise no longer falls on a poll, so its answer may be seen up to a step sooner or later.
    slack = -pair.plan.edges[0] + pair.plan.step_s / 2
    unprompted = share_of(pair.blocks(found, window, hypothesis.kept & ~costs.prompted))
    if len(timed) < FEWEST_BLOCKS or not pair.plan.ordered[window] or unprompted.high < COPY_SHARE:
        return False
    triggers, waits = pair.triggers.take(timed), costs.waits[timed]
    swapped = np.full((SWAPS, *found.shape), np.nan)
    for turn, answers in enumerate(swapped, 1):
        times = triggers.times - waits + np.roll(waits, turn * len(waits) // (SWAPS + 1) or 1)
        answers[timed] = triggers.answered_at(
            times, pair.followers, pair.plan.shifts, delays[0] - slack, delays[1] + slack, hypothesis.match
        )
    # Some rises are tied to the wrong rise of the cost, so a small loss shows nothing.
    lost = pair.blocks(found * (1 - WAITS_LOSS) - known_mean(swapped), window, hypothesis.kept)
    return beats_chance(lost, RETEST_LEVEL)


def _waits(cost: Path, times: Floats, sizes: Floats) -> Floats:
    """Of the cost's last few rises, the one passed on is the one whose size fits best."""
    moves = np.diff(cost.values) / np.abs(cost.values[:-1]).clip(1e-12)
    rose_at, rises = np.append(np.nan, cost.times[1:][moves > 0]), np.append(np.nan, moves[moves > 0])
    recent = (rose_at[1:].searchsorted(times, side="right")[:, None] - np.arange(RECENT_COSTS)).clip(0)
    passed = np.median(sizes) / np.median(rises[1:]) if len(rises) > 1 else 1.0
    misfit = np.nan_to_num(np.abs(np.log(rises[recent] * passed / sizes[:, None])), nan=np.inf)
    best = np.arange(len(times)), (misfit + SAME_PRICE * np.arange(RECENT_COSTS) / 2).argmin(axis=1)
    waits: Floats = np.where(misfit[best] < COPY_SIZE, times - rose_at[recent[best]], np.nan)
    return waits


def _all_rises(cost: Path) -> Path:
    """The running total of the cost's rises, as fractions, so that a later fall hides none."""
    rises = np.diff(cost.values).clip(0) / np.abs(cost.values[:-1]).clip(1e-12)
    return Path(cost.times, np.concatenate(([0.0], rises.clip(max=1).cumsum())))


def _best_lead(within: Bools, left: Bools) -> tuple[Bools, float]:
    """The rises that follow a cost within the lead time that adds most to chance, if it surely adds any;
    and the share that would by chance."""
    hits: Floats = within[:, left, 0].sum(axis=1)
    chance: Floats = within[:, left, 1:].mean(axis=2).sum(axis=1)
    best, rises = int((hits - chance).round(9).argmax()), max(np.count_nonzero(left), 1)
    adds = hits[best] - chance[best] > SURE_Z * np.sqrt(chance[best] * (1 - chance[best] / rises) + 0.25)
    return within[best, :, 0] & adds, float(chance[best] / rises * adds)
