"""A decision in the form in which it is stored, with the dates at which following started and stopped."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from undercut.audit.following import scan, wording
from undercut.audit.following.claims import Hypothesis
from undercut.audit.following.constants import COPY_SHARE
from undercut.audit.following.decision import Decision
from undercut.audit.following.events import PRICE, TIME, Events, Stack
from undercut.audit.following.pairs import Pair
from undercut.audit.following.shares import (
    CHANCE,
    FIRST,
    FOLLOWED,
    LAST,
    MOVES,
    RISES,
    Share,
    share_of,
    weigh,
)
from undercut.audit.timeline import Timeline
from undercut.core.arrays import Bools, Floats, Ints
from undercut.core.results.base import Estimate
from undercut.core.results.firms import Example, FirmPair, Moment, Stretch

INTERVAL_DROP = 3.68
"""In log likelihood: half the 95% point of the likelihood ratio for a change point (Siegmund 1988)."""
CHANGE_DROP = 2 * INTERVAL_DROP
"""A change must beat no change by this much, as the best of many dates."""


class Change(NamedTuple):
    estimate: float
    earliest: float
    latest: float


def date_following(blocks: Floats, during: float) -> tuple[Change | None, Change | None]:
    """The start and the end, where they show. `during` is a time at which there was following."""
    through = int(blocks[:, FIRST].searchsorted(during, side="right"))
    start = _step_up(blocks[:through])
    first = start[0] if start else 0
    stop = _step_up(blocks[first:][::-1])
    if stop:
        start = _step_up(blocks[: len(blocks) - stop[0]])
    elif through < len(blocks):
        start = _step_up(blocks)
    since = start and Change(blocks[start[0], FIRST], blocks[start[1] - 1, FIRST], blocks[start[2], LAST])
    until = stop and Change(blocks[-1 - stop[0], LAST], blocks[-1 - stop[2], FIRST], blocks[-stop[1], LAST])
    return since, until


def _step_up(blocks: Floats) -> tuple[int, int, int] | None:
    """The first block of a share over twice as high as before, and the earliest and latest it may be."""
    if len(blocks) < 3:
        return None
    moves = blocks[:, MOVES]
    trials, followed, chance = (
        np.cumsum(moves * rate) for rate in (1, blocks[:, FOLLOWED], blocks[:, CHANCE])
    )
    before = trials[:-1], followed[:-1], chance[:-1]
    after = trials[-1] - before[0], followed[-1] - before[1], chance[-1] - before[2]
    gains = _likelihood(*before[:2]) + _likelihood(*after[:2]) - _likelihood(trials[-1], followed[-1])
    gains = np.where(_share(*after) > 2 * _share(*before).clip(0), gains, 0).round(9)
    best = int(gains.argmax())
    # Rises on one day are not independent trials, so the evidence is scaled down by their extra scatter.
    rates = np.where(
        np.arange(len(blocks)) <= best, before[1][best] / before[0][best], after[1][best] / after[0][best]
    )
    spread = (rates * (1 - rates)).sum()
    gains /= max((moves * (blocks[:, FOLLOWED] - rates) ** 2).sum() / spread, 1) if spread > 1e-9 else 1
    if gains[best] < CHANGE_DROP:
        return None
    plausible = np.flatnonzero(gains >= gains[best] - INTERVAL_DROP)
    return best + 1, int(plausible[0]) + 1, int(plausible[-1]) + 1


def _likelihood(trials: Floats, followed: Floats) -> Floats:
    rate = np.clip(followed / trials, 0, 1)
    return np.asarray(trials * (xlogy(rate, rate) + xlogy(1 - rate, 1 - rate)), np.float64)


def _share(trials: Floats, followed: Floats, chance: Floats) -> Floats:
    share: Floats = (followed - chance) / np.maximum(trials - chance, 1e-9)
    return share


MOST_STRETCHES = 24
FEWEST_IN_STRETCH = 4
MOST_EXAMPLES = 10


@dataclass(frozen=True, slots=True)
class Shown:
    """The rises that a pair's figures describe: all of them, or those from its start to its end."""

    kept: Bools
    since: Change | None
    until: Change | None
    answers: Ints
    """For each rise, the follower's row that answered it, or -1."""


def shown_rises(pair: Pair, decision: Decision) -> Shown:
    look, times = decision.look, pair.triggers.times
    kept, since, until = ~np.isnan(look.outcomes[:, 0]), None, None
    if decision.follows and not (decision.status == "responsive" and decision.cause):
        blocks = pair.blocks(look.outcomes, look.window, look.kept if look.extent == scan.ITEM else None)
        start, stop = date_following(blocks, times[look.kept][-1])
        during = (
            kept & (times >= start.estimate if start else True) & (times <= stop.estimate if stop else True)
        )
        # The best of all periods overstates a share, so one that made no claim must not loosen a bound.
        if (
            decision.status != "responsive"
            or share_of(pair.blocks(look.outcomes, look.window, during)).high < COPY_SHARE
        ):
            kept, since, until = during, start, stop
    answers = pair.triggers.first_answers(pair.followers, *pair.plan.delays(look.window), look.match)
    return Shown(kept, since, until, np.where(kept, answers, -1))


def firm_record(
    pair: Pair, decision: Decision, shown: Shown, tests: int, words: wording.Wording, detail: bool
) -> FirmPair:
    look, plan, first, timeline = decision.look, pair.plan, pair.meetings[0], words.timeline
    share = share_of(pair.blocks(look.outcomes, look.window, shown.kept))
    strong = decision.status in ("finding", "moves_together")
    open_question = decision.follows and decision.status == "undecided"
    dated = shown.since or shown.until
    # A period that no change marks out is only the luckiest part of the whole.
    extent = scan.EXTENTS[look.extent] if look.extent > scan.PERIOD else "period" if dated else "whole"
    unordered, scored = not plan.ordered[look.window], share.moves > 0
    record = FirmPair(
        leader=first.leader.firm,
        follower=first.follower.firm,
        status=decision.status,
        items=len({(meeting.place.market, meeting.leader.product) for meeting in pair.meetings}),
        rises=_count_rises(pair, ~np.isnan(look.outcomes[:, 0])),
        share=estimate(share),
        bound=max(decision.bound.value, share.high, look.share.high if strong else 0),
        median_delay_s=_median_delay(pair, shown),
        since=_moment(shown.since, timeline),
        until=_moment(shown.until, timeline),
        p=decision.p,
        q=min(decision.p * tests, 1.0),
        summary="",
        claim=decision.claim,
        extent=extent if strong else None,
        extent_share=estimate(look.share) if strong and look.extent > scan.PERIOD else None,
        cause=decision.cause,
        follows=decision.follows,
        followed=share.followed if scored else None,
        chance=share.chance if scored else None,
        delay_s=plan.stated_delays(look.window) if scored else None,
        resolution_s=plan.step_s,
        longest_delay_s=None if decision.bound.longest is None else plan.reach(decision.bound.longest),
        meetings=len(pair.meetings),
        timeline=_timeline(pair.blocks(look.outcomes, look.window), timeline)
        if detail or decision.follows
        else (),
        examples=_examples(pair, look, shown, timeline) if strong or open_question else (),
    )
    has_costs = any(meeting.leader.cost or meeting.follower.cost for meeting in pair.meetings)
    said = {
        "summary": words.summary(record, has_costs, unordered, decision.witnessed),
        "needed": wording.needed(record, has_costs, unordered, decision.witnessed),
    }
    return record.model_copy(update=said)


def estimate(share: Share) -> Estimate:
    """Fewer answers than chance gives are no negative share."""
    low, middle, high = (min(max(value, 0.0), 1.0) for value in (share.low, share.estimate, share.high))
    return Estimate(estimate=middle, ci=(low, high))


def _count_rises(pair: Pair, scored: Bools) -> int:
    """A rise that several of the follower's outlets could answer is one rise."""
    if len(pair.meetings) == 1:
        return int(scored.sum())
    codes: dict[int, int] = {}
    sellers = np.array([codes.setdefault(id(meeting.leader), len(codes)) for meeting in pair.meetings])
    triggers = pair.triggers.take(scored)
    own_rows = triggers.rows - pair.leaders.change_starts[triggers.targets]
    return len(np.unique(own_rows * len(codes) + sellers[triggers.targets]))


def _delays(pair: Pair, answers: Ints, which: Ints) -> Floats:
    delays: Floats = pair.followers.changes[answers[which], TIME] - pair.triggers.times[which]
    return delays


def _median_delay(pair: Pair, shown: Shown) -> float | None:
    """In whole steps of the records; None if it is less than one."""
    answered, step = np.flatnonzero(shown.answers >= 0), pair.plan.step_s
    if len(answered) == 0:
        return None
    delay = float(np.sort(_delays(pair, shown.answers, answered))[len(answered) // 2])
    return (round(delay / step) * step if step else delay) or None


def _moment(change: Change | None, timeline: Timeline) -> Moment | None:
    if change is None:
        return None
    middle, earliest, latest = map(timeline.label, change)
    return Moment(estimate=middle, ci=(earliest, latest))


def _timeline(blocks: Floats, timeline: Timeline) -> tuple[Stretch, ...]:
    if len(blocks) == 0:
        return ()
    number = min(max(len(blocks) // FEWEST_IN_STRETCH, 1), MOST_STRETCHES)
    firsts, weights = np.arange(number) * len(blocks) // number, weigh(blocks)
    parts = np.column_stack(
        [blocks[:, RISES], weights, weights * blocks[:, FOLLOWED], weights * blocks[:, CHANCE]]
    )
    lasts = np.append(firsts[1:], len(blocks)) - 1
    rows = np.column_stack(
        [blocks[firsts, FIRST], blocks[lasts, LAST], np.add.reduceat(parts, firsts)]
    ).tolist()
    return tuple(
        Stretch(
            start=timeline.label(start),
            end=timeline.label(end),
            rises=round(rises),
            followed=followed / weight,
            chance=chance / weight,
        )
        for start, end, rises, weight, followed, chance in rows
    )


def _examples(pair: Pair, look: Hypothesis, shown: Shown, timeline: Timeline) -> tuple[Example, ...]:
    """From each part of the history, the largest answered rise that other weeks did not seem to answer."""
    triggers = pair.triggers
    answered = np.flatnonzero((shown.answers >= 0) & (look.kept | (look.extent == scan.PERIOD)))
    clarity = triggers.sizes.clip(max=0.5) - np.nansum(look.outcomes[:, 1:], axis=1)
    parts = np.array_split(answered, min(len(answered), MOST_EXAMPLES)) if len(answered) else []
    examples = []
    for at in (int(part[clarity[part].argmax()]) for part in parts):
        target = int(triggers.targets[at])
        meeting = pair.meetings[target]
        led, leader_from, leader_to = _change(meeting.leader, pair.leaders, target, triggers.rows[at])
        then, follower_from, follower_to = _change(
            meeting.follower, pair.followers, target, shown.answers[at]
        )
        examples.append(
            Example(
                market=meeting.place.market,
                product=meeting.leader.product,
                leader_seller=meeting.leader.seller,
                follower_seller=meeting.follower.seller,
                leader_time=timeline.label(led),
                leader_from=leader_from,
                leader_to=leader_to,
                follower_time=timeline.label(then),
                follower_from=follower_from,
                follower_to=follower_to,
                latency_s=round(then - led, 6),
            )
        )
    return tuple(examples)


def _change(seller: Events, stack: Stack, position: int, row: int) -> tuple[float, float, float]:
    """Its time, and the prices before and after."""
    own = row - stack.change_starts[position]
    before = seller.changes[own - 1, PRICE] if own else seller.first[1]
    return float(seller.changes[own, TIME]), float(before), float(seller.changes[own, PRICE])
