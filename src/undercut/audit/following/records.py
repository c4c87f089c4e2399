"""A decision in the form in which it is stored."""

from dataclasses import dataclass

import numpy as np

from undercut.audit.following import scan
from undercut.audit.following.change_points import Change, date_following
from undercut.audit.following.constants import (
    COPY_SHARE,
    DOUBT_LEVEL,
    FEWEST_BLOCKS,
    FINDING_LEVEL,
    SHORTEST_HISTORY_S,
)
from undercut.audit.following.decision import Decision
from undercut.audit.following.event_table import NAMES, ScoredEvents, names_of
from undercut.audit.following.events import SIZE, TIME
from undercut.audit.following.in_step import PARTS, InStep
from undercut.audit.following.pairs import Pair
from undercut.audit.following.rules import Fit
from undercut.audit.following.shares import CHANCE, FIRST, FOLLOWED, LAST, RISES, Share, share_of, weigh
from undercut.audit.following.signatures import Signature
from undercut.audit.timeline import Timeline
from undercut.core.arrays import Bools, Floats, Ints
from undercut.core.results.base import Estimate
from undercut.core.results.firms import (
    Basis,
    Example,
    FirmPair,
    Moment,
    PriceRule,
    Repetition,
    RulePoint,
    Stretch,
    View,
)

MOST_STRETCHES = 24
FEWEST_IN_STRETCH = 4
MOST_EXAMPLES = 10
CHANGES_CHARTED = 30


@dataclass(frozen=True, slots=True)
class Shown:
    """The rises that a pair's figures describe: all of them, or those from its start to its end."""

    kept: Bools
    since: Change | None
    until: Change | None


def shown_rises(pair: Pair, decision: Decision) -> Shown:
    one, times = decision.hypothesis, pair.triggers.times
    everything = Shown(~np.isnan(one.outcomes[:, 0]), None, None)
    if not (decision.follows and one.kept.any()) or (decision.status == "responsive" and decision.cause):
        return everything
    blocks = pair.blocks(
        one.outcomes, one.window, one.kept if one.extent in (scan.ITEM, scan.LARGE) else None
    )
    start, stop = date_following(blocks, times[one.kept][-1])
    during = everything.kept & (times >= start.estimate if start else True)
    during &= times <= stop.estimate if stop else True
    # The best of all periods overstates a share, so one that made no claim must not loosen a bound.
    if (
        decision.status == "responsive"
        and share_of(pair.blocks(one.outcomes, one.window, during)).high >= COPY_SHARE
    ):
        return everything
    return Shown(during, start, stop)


def firm_record(
    pair: Pair, decision: Decision, shown: Shown, tests: int, timeline: Timeline, detail: bool
) -> FirmPair:
    """Without its sentences, which are made from the record."""
    one, step, plan, first = decision.hypothesis, decision.views.in_step, pair.plan, pair.meetings[0]
    share, events = (
        share_of(pair.blocks(one.outcomes, one.window, shown.kept)),
        ScoredEvents(pair, one.window, one.match),
    )
    open_question = decision.follows and decision.status != "responsive"
    in_part, scored = one.extent in (scan.LARGE, scan.GROUP, scan.ITEM), share.moves > 0
    # A period that no change marks out is only the luckiest part of the whole.
    extent = scan.EXTENTS[one.extent] if in_part else "period" if shown.since or shown.until else "whole"
    p = one.p if decision.status == "finding" else decision.views.p
    rises = _count_rises(pair, ~np.isnan(one.outcomes[:, 0]))
    # Unless it is significant, the part that is most in step is only the luckiest.
    matched, low, high, window = step[:4] if step.p <= DOUBT_LEVEL else step.overall
    return FirmPair(
        leader=first.leader.firm,
        follower=first.follower.firm,
        status=decision.status,
        items=len({(meeting.place.market, meeting.leader.product) for meeting in pair.meetings}),
        rises=rises,
        share=estimate(share),
        bound=max(decision.views.bound, share.high, *((one.share.high, step.high) if open_question else ())),
        median_delay_s=events.median_delay(shown.kept & one.kept if in_part else shown.kept),
        since=_moment(shown.since, timeline),
        until=_moment(shown.until, timeline),
        p=p,
        q=min(p * tests, 1.0),
        rests_on=_surest_view(decision, tests),
        summary="",
        claim=decision.claim,
        extent=extent if open_question else None,
        extent_share=estimate(one.share) if open_question and in_part else None,
        least_size=pair.triggers.sizes[one.kept].min() if one.extent == scan.LARGE else None,
        in_step=Estimate(estimate=matched, ci=(low, high)),
        in_step_window_s=window,
        in_step_extent=PARTS[step.part] if step.p <= DOUBT_LEVEL else None,
        pass_through=decision.views.pass_through,
        timetables=decision.views.timetables,
        repetition=decision.views.signature and _repetition(decision.views.signature, timeline),
        evidence=decision.evidence,
        thin=decision.status == "undecided" and not decision.follows and _is_thin(pair, decision, rises),
        cause=decision.cause,
        follows=decision.follows,
        followed=share.followed if scored else None,
        chance=share.chance if scored else None,
        delay_s=plan.stated_delays(one.window) if scored else None,
        match=("any", "copy", "same")[one.match],
        window_s=plan.delays(one.window),
        resolution_s=plan.step_s,
        longest_delay_s=plan.horizon_s,
        meetings=len(pair.meetings),
        timeline=_timeline(pair.blocks(one.outcomes, one.window), timeline)
        if detail or decision.follows
        else (),
        examples=_examples(events, shown.kept & one.kept if in_part else shown.kept, one.outcomes, timeline)
        if open_question and first.leader.seller
        else (),
    )


def _surest_view(decision: Decision, tests: int) -> tuple[View, float] | None:
    views = decision.views
    if decision.status not in ("follows", "moves_together"):
        return None
    # A shared timetable is read off the prices, and has no p of its own.
    sign = min((one for one in views.signs if one.strong), key=lambda one: one.p or FINDING_LEVEL / tests)
    tested: dict[View, InStep | Fit | Signature | None]
    tested = {"in_step": views.in_step, "rule": views.rule, "repetition": views.signature}
    other: View = next((name for name, one in tested.items() if one and one.p == sign.p), "timetable")
    return "answers" if sign.hypothesis else other, min(sign.p * tests, 1.0)


def _repetition(found: Signature, timeline: Timeline) -> Repetition:
    return Repetition(
        of="price" if found.by_price else "delay",
        occasions=found.hits,
        chance=found.expected,
        delay_s=max(found.delay_s, 0),
        passed_on=found.passed_on,
        since=timeline.label(found.since),
        any_rival=found.any_rival,
        one_item=found.meeting >= 0,
        p=found.p,
    )


def _is_thin(pair: Pair, decision: Decision, rises: int) -> bool:
    """Rises that are not scored, such as the ends of promotions, must be as few, or bounded."""
    few = (
        pair.history_s < SHORTEST_HISTORY_S
        or np.count_nonzero(pair.leaders.changes[:, SIZE] > 0) < FEWEST_BLOCKS
    )
    unscored_bounded = few or decision.views.in_step.bound < COPY_SHARE
    return (
        rises < FEWEST_BLOCKS
        and unscored_bounded
        and max(decision.hypothesis.share.estimate, decision.views.in_step.estimate) < COPY_SHARE
    )


def estimate(share: Share) -> Estimate:
    """Fewer answers than chance gives are no negative share."""
    low, middle, high = (min(max(value, 0.0), 1.0) for value in (share.low, share.estimate, share.high))
    return Estimate(estimate=middle, ci=(low, high))


def _count_rises(pair: Pair, scored: Bools) -> int:
    """A rise that several of the follower's outlets could answer is one rise."""
    if len(pair.meetings) == 1:
        return int(scored.sum())
    own_rows = pair.triggers.rows - pair.leaders.change_starts[pair.triggers.targets]
    return len(np.unique((own_rows * len(pair.meetings) + pair.codes(id))[scored]))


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


def _examples(events: ScoredEvents, kept: Bools, outcomes: Floats, timeline: Timeline) -> tuple[Example, ...]:
    """From each part of the history, the largest faithful answer that other weeks did not seem to give."""
    answered = np.flatnonzero((events.answers >= 0) & kept)
    answered = answered[events.faithful(answered)] if len(answered) else answered
    if len(answered) == 0:
        return ()
    clarity = events.pair.triggers.sizes.clip(max=0.5) - np.nansum(outcomes[:, 1:], axis=1)
    parts = np.array_split(answered, min(len(answered), MOST_EXAMPLES))
    rises = np.array([part[clarity[part].argmax()] for part in parts])
    return tuple(
        Example(
            **dict(zip(NAMES[2:], names_of(events.pair.meetings[target])[2:], strict=True)),
            leader_time=timeline.label(time),
            leader_from=before,
            leader_to=after,
            follower_time=timeline.label(answered_at),
            follower_from=start,
            follower_to=end,
            latency_s=round(answered_at - time, 6),
        )
        for target, (time, before, after, answered_at, start, end) in zip(
            events.pair.triggers.targets[rises], events.moves(rises, events.answers).T.tolist(), strict=True
        )
    )


def rule_record(pair: Pair, fit: Fit, basis: Basis, rivals: tuple[str, ...], timeline: Timeline) -> PriceRule:
    """Without its sentence."""
    starts, fitted = pair.followers.change_starts, fit.fitted & fit.kept
    meetings = pair.followers.members()
    best, times = int(np.bincount(meetings[fitted]).argmax()), pair.followers.changes[:, TIME]
    meeting = pair.meetings[best]
    # A change stands here once for each of the rival's outlets that the seller meets.
    outlets = np.unique([id(one.follower) for one in pair.meetings], return_inverse=True)[1]
    changes = (np.arange(len(meetings)) - starts[meetings]) * len(outlets) + outlets[meetings]

    def counted(among: Bools) -> int:
        return len(np.unique(changes[among]))

    charted: Ints = np.flatnonzero(fit.kept & (meetings == best))[-CHANGES_CHARTED:]
    own, reference = meeting.follower.path(), meeting.leader.path()
    moments = np.union1d(own.times, reference.times)
    moments = moments[(moments >= times[charted[0]]) & (moments <= times[charted[-1]])][
        -4 * CHANGES_CHARTED :
    ]
    points = zip(moments.tolist(), own.at(moments), fit.formula.apply(reference.at(moments)), strict=True)
    return PriceRule(
        follower=meeting.follower.firm,
        basis=basis,
        rivals=rivals,
        plus=fit.formula.plus,
        times=fit.formula.times,
        changes=counted(fit.kept),
        fitted=counted(fitted),
        rises=counted(fit.kept & fit.rises),
        rises_fitted=counted(fitted & fit.rises),
        chance=fit.chance,
        median_delay_s=max(fit.median_delay, 0),
        items=len(
            {
                (pair.meetings[at].place.market, pair.meetings[at].leader.product)
                for at in np.unique(meetings[fit.kept])
            }
        ),
        start=timeline.label(times[fit.kept].min()),
        end=timeline.label(times[fit.kept].max()),
        delayed=fit.memory > 1,
        partial=not fit.kept.all(),
        summary="",
        market=meeting.place.market,
        product=meeting.follower.product,
        seller=meeting.follower.seller,
        points=tuple(
            RulePoint(time=timeline.label(time), price=price, rule_price=given)
            for time, price, given in points
        ),
    )
