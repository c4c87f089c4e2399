"""An alarm: who, since when, and price changes to look up."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from undercut.audit.following.events import PRICE, TIME
from undercut.audit.watch import bets
from undercut.audit.watch.constants import WINDOWS, Window
from undercut.audit.watch.roster import Roster
from undercut.audit.watch.scores import delays, heard, pair_steps
from undercut.audit.watch.week import Week
from undercut.core.arrays import Ints
from undercut.core.results.firms import Example
from undercut.core.results.watch import Alarm

EXAMPLES = 5

Check = Literal["third_firms", "costs", "nothing"]
_CHECKS: dict[Check, str] = {
    "third_firms": "Third firms' prices do not explain it.",
    "costs": "The supplied costs do not explain it.",
    "nothing": "No costs and no third firm could show a common cause, so only costs could clear it.",
}


def raise_alarm(week: Week, roster: Roster, at: int) -> Alarm:
    state, pair = week.state, week.state.pairs[at]
    cells = bets.evidence(state.pairs[at : at + 1])[0]
    # Of two windows that tie, the narrower says more.
    index, extent = divmod(int(np.argmax(cells >= cells.max() * (1 - 1e-6))), cells.shape[1])
    window, timeline, labels = WINDOWS[index], state.timeline, state.header.labels
    _, since, rises, answered, by_chance = pair["streak"][index, extent].tolist()
    since = min(since, week.end)
    followed, chance = answered / max(rises, 1), by_chance / max(rises, 1)
    witnessed, costed = (
        2 * part > whole for part, whole in pair["rates"][index, [bets.WITNESSED, bets.COSTED]]
    )
    check: Check = "third_firms" if witnessed else "costs" if costed else "nothing"
    leader, follower = state.names_of(at)
    summary = (
        f"{labels.get(follower, follower)} {'answered' if window.fast else 'copied'} {followed:.0%} of "
        f"{labels.get(leader, leader)}'s rises within {timeline.duration(window.delay_s)}"
        f"{', in the items where it had done so the time before,' * extent} "
        f"since {timeline.day_label(since)} "
        f"({answered:,.0f} of {rises:,.0f}; {chance:.0%} by chance). {_CHECKS[check]}"
    )
    own = roster.judged & (roster.pairs[roster.pair_of] == pair["firms"])
    return Alarm(
        leader=leader,
        follower=follower,
        raised=timeline.label(week.end),
        since=timeline.label(since),
        week=state.header.weeks + 1,
        claim="automated_agent" if window.fast else "copying",
        extent="group" if extent else "whole",
        within_s=window.delay_s,
        rises=round(rises),
        followed=followed,
        chance=chance,
        checked_against=check,
        summary=summary,
        examples=tuple(_examples(week, roster, np.flatnonzero(own), window, since)),
    )


def _examples(week: Week, roster: Roster, own: Ints, window: Window, since: float) -> Iterator[Example]:
    """Evenly spread over the part of the streak that is still in the tail."""
    after, until = delays(window, float(pair_steps(week, roster, own[:1]).max(initial=0))) or (0.0, 0.0)
    which, meetings = heard(week.rises, roster)
    kept = np.isin(meetings, own) & (week.rises.times[which] >= since)
    rises = week.rises.take(which[kept])
    followers, changes, timeline = roster.followers[meetings[kept]], week.stack.changes, week.state.timeline
    aimed = rises.aimed_at(followers).landing(week.stack, week.stack, after)
    answers = aimed.first_answers(week.stack, after, until, window.match)
    found = np.flatnonzero(answers >= 0)

    def before(series: int, row: int) -> float:
        is_first = row == week.stack.change_starts[series]
        return float(week.prices[week.starts[series]] if is_first else changes[row - 1, PRICE])

    for at in found[np.linspace(0, len(found) - 1, min(EXAMPLES, len(found))).round().astype(int)]:
        leader, follower, answer = rises.targets[at], followers[at], answers[at]
        market, product, seller = week.state.header.series[week.ids[leader]]
        yield Example(
            market=market,
            product=product,
            leader_seller=seller,
            follower_seller=week.state.header.series[week.ids[follower]][2],
            leader_time=timeline.label(rises.times[at]),
            leader_from=before(leader, rises.rows[at]),
            leader_to=changes[rises.rows[at], PRICE],
            follower_time=timeline.label(changes[answer, TIME]),
            follower_from=before(follower, answer),
            follower_to=changes[answer, PRICE],
            latency_s=changes[answer, TIME] - rises.times[at],
        )
