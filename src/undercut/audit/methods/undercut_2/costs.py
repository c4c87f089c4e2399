"""Which of the leader's rises a supplied cost prompted."""

import numpy as np

from undercut.audit.case import Path
from undercut.audit.methods.undercut_2.claims import Look
from undercut.audit.methods.undercut_2.constants import ANSWER_SIZE
from undercut.audit.methods.undercut_2.events import TIME
from undercut.audit.methods.undercut_2.pair import IN_ORDER, Pair
from undercut.core.arrays import Bools, Floats


def prompted_by_costs(pair: Pair, look: Look) -> Bools | None:
    """None if neither firm has costs. A rise is prompted if a cost rose since the price was last set, or
    within the lead time that best fits the rises, since firms may pass a cost on well after it moves."""
    triggers, plan = pair.triggers, pair.plan
    leads = plan.edges[IN_ORDER + 1 :]
    since_set = np.zeros(len(triggers), np.bool_)
    within = np.zeros((len(leads), len(triggers), len(plan.shifts)), np.bool_)
    by_meeting, starts = pair.by_meeting()
    has_costs = False
    for at, meeting in enumerate(pair.meetings):
        own = by_meeting[starts[at] : starts[at + 1]]
        cost = meeting.leader.cost or meeting.follower.cost
        if cost is None or not look.kept[own].any():
            continue
        has_costs = True
        times, sizes, rows = triggers.times[own], triggers.sizes[own], triggers.rows[own]
        is_first = rows == pair.leaders.change_starts[at]
        last_set = np.where(is_first, meeting.leader.first[0], pair.leaders.changes[rows - 1, TIME])
        # A survey's stamp may be up to a step earlier than its visit.
        late = plan.step_s / 2
        since_set[own] = _rose(cost, last_set, times, late, sizes)
        moments = times[:, None] + plan.shifts
        within[:, own] = _rose(cost, moments - leads[:, None, None], moments, late, sizes[:, None])
    if not has_costs:
        return None
    # Among the rises that are left, so that a lead time is used only if it adds something.
    left = within[:, look.kept & ~since_set]
    gains = left[:, :, 0].sum(axis=1) - left[:, :, 1:].mean(axis=2).sum(axis=1)
    adds = gains.max() > 2 * np.sqrt(left[gains.argmax(), :, 0].sum())
    prompted: Bools = since_set | within[gains.argmax(), :, 0] if adds else since_set
    return prompted


def _rose(cost: Path, start: Floats, end: Floats, late: float, sizes: Floats) -> Bools:
    before = cost.at(start)
    rose: Bools = np.maximum(cost.at(end), cost.at(end + late)) - before > ANSWER_SIZE * sizes * np.abs(
        before
    )
    return rose
