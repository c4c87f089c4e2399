"""Watching one drawn file for its whole term."""

from datetime import datetime

from undercut.audit.timeline import WEEK
from undercut.audit.watch.constants import TERM_WEEKS
from undercut.audit.watch.intake import take_costs, take_prices
from undercut.audit.watch.state import State, StateHeader
from undercut.audit.watch.update import score_weeks
from undercut.scoreboard.draw import draw_file
from undercut.scoreboard.judge import Verdict
from undercut.scoreboard.world import World


def watch_file(world: World, seed: int, number: int) -> Verdict:
    """Each week is scored from earlier rows alone, as if it had come in a call of its own.

    A file with a copier is watched until the copier is caught.
    """
    panel, side, truth = draw_file(world, seed, number)
    state = State(StateHeader(term=TERM_WEEKS))
    take_prices(state, panel)
    if side.costs:
        take_costs(state, side.costs.frame)
    copying, alarms, weeks = {(one.leader, one.follower): one for one in truth.copying or ()}, [], None
    for _ in score_weeks(state):
        alarms = state.header.alarms
        if caught := next((alarm for alarm in alarms if (alarm.leader, alarm.follower) in copying), None):
            began = copying[caught.leader, caught.follower].since or datetime.fromisoformat(
                panel.reading.start
            )
            weeks = (datetime.fromisoformat(caught.raised) - began).total_seconds() / WEEK
            break
    wrong = any((alarm.leader, alarm.follower) not in copying for alarm in alarms)
    return Verdict(
        world=world.name,
        number=number,
        method="undercut-2",
        truth=truth.truth,
        level=None,
        sellers=panel.reading.sellers,
        enough=False,
        outcome="findings" if alarms else "quiet",
        findings=tuple(sorted({alarm.claim for alarm in alarms})),
        pairs_found=weeks is not None if copying else None,
        wrong_pairs=wrong if copying else None,
        weeks=weeks,
    )
