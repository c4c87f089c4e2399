"""Which of the leader's rises a supplied cost prompted."""

from typing import NamedTuple

import numpy as np

from undercut.audit.case import Path
from undercut.audit.following.claims import Hypothesis
from undercut.audit.following.constants import ANSWER_SIZE, COST_MISSES, FEWEST_BLOCKS
from undercut.audit.following.events import TIME, pooled_sampling
from undercut.audit.following.pairs import IN_ORDER, Pair
from undercut.audit.following.shares import SURE_Z
from undercut.audit.timeline import DAY
from undercut.core.arrays import Bools, Floats


class Prompted(NamedTuple):
    by_costs: Bools
    known: Bools
    """Costs were on file at the time."""
    misses: float
    """The share of shocks that these costs may not show."""
    only_with_prices: bool
    """The costs are seen to change only when a price does, as in a log with a column of costs."""
    waits: Floats
    """From the cost's rise to the leader's, or NaN where it is not known which rise of the cost that was."""


def prompted_by_costs(pair: Pair, look: Hypothesis) -> Prompted | None:
    """None if too few rises have costs. A rise is prompted if its cost rose since the price was last set, or
    within the lead time that best fits the rest, since a firm may pass a cost on well after it moves."""
    costs = [meeting.leader.cost or meeting.follower.cost for meeting in pair.meetings]
    if not any(costs):
        return None
    triggers, plan, (by_meeting, starts) = pair.triggers, pair.plan, pair.by_meeting()
    sampling, regular = pooled_sampling([cost for cost in costs if cost])
    step = sampling.step_s if sampling.step_s > plan.step_s else 0.0
    # A stamp may be the start of its step or the end, in the costs as in the prices.
    leads, slack = plan.edges[IN_ORDER + 1 :], max(plan.blind_s, step)
    prompted, known, stamped = (np.zeros(len(triggers), np.bool_) for _ in range(3))
    waits = np.full((len(triggers), len(plan.shifts)), np.nan)
    within = np.zeros((len(leads), len(triggers), len(plan.shifts)), np.bool_)
    for at, (meeting, cost) in enumerate(zip(pair.meetings, costs, strict=True)):
        own = by_meeting[starts[at] : starts[at + 1]]
        if cost is None or not look.kept[own].any():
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
        cost_rises = np.r_[np.nan, cost.times[1:][np.diff(cost.values) > 0]]
        waits[own] = moments - cost_rises[cost_rises[1:].searchsorted(moments, side="right")]
        silence = np.diff(cost.times).max() if len(cost.times) > 1 else np.inf
        known[own] = (times >= cost.times[0]) & (times <= cost.times[-1] + silence)
    if np.count_nonzero(known & look.kept) < FEWEST_BLOCKS:
        return None
    led, by_chance = _best_lead(within, look.kept & known & ~prompted)
    # A reading hides a rise that was undone since the last. Of the shocks missed, chance still marks some.
    misses = min(COST_MISSES * (1 + step / DAY * (sampling.polled or regular)), 0.5) * (1 - by_chance)
    reach = plan.delays(look.window)[1]
    by_costs, only_with_prices = (prompted | led) & known, bool(2 * stamped.sum() > known.sum())
    return Prompted(by_costs, known, misses, only_with_prices, _usable(waits, look.kept & by_costs, reach))


def _usable(waits: Floats, asked: Bools, reach: float) -> Floats:
    """The cost's latest rise is the one passed on only if it is far more recent than in any other week.

    Which one it was does not matter if the answers come within a `reach` that is shorter than the usual wait.
    """
    real, *others = (known.mean() if len(known := own[~np.isnan(own)]) else np.inf for own in waits[asked].T)
    sure = real < min(others, default=0) / 2 or reach < real
    return np.where(asked & sure, waits[:, 0], np.nan)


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
