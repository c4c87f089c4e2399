"""What a pair of firms' decision means for each two of their outlets."""

import math
from statistics import fmean
from typing import NamedTuple

import numpy as np

from undercut.audit.following import scan
from undercut.audit.following.answers import Match
from undercut.audit.following.constants import (
    BUSY_CHANCE,
    COPY_SHARE,
    FEWEST_BLOCKS,
    IN_STEP_SHARE,
    RATCHET_GAP,
    SHORTEST_HISTORY_S,
)
from undercut.audit.following.decision import Decision
from undercut.audit.following.events import PRICE, SIZE, TIME, Events
from undercut.audit.following.pairs import IN_ORDER, Meeting, Pair, WindowPlan
from undercut.audit.following.records import Shown, estimate
from undercut.audit.following.shares import make_blocks, measure, share_of
from undercut.audit.reactions import Changes, Reactions, match_reactions
from undercut.audit.timeline import DAY
from undercut.core.arrays import Bools, Floats, Ints, kernel
from undercut.core.results.base import Check, Estimate
from undercut.core.results.firms import FirmPair
from undercut.core.results.markets import (
    ChanceIndices,
    Conduct,
    Episode,
    Horizon,
    Indices,
    PairResult,
    PairStatus,
)

_UNTESTED = {
    "finding": "Their firms have a finding, though it does not show here.",
    "follows": "One of their firms follows the other, and why is an open question.",
    "moves_together": "Their firms move together, and why is an open question.",
    "undecided": "Following is neither shown nor ruled out, over all the places where their firms meet.",
}


def own_shares(pair: Pair, decision: Decision, shown: Shown) -> Floats:
    """For each meeting, the share of its rises followed beyond the firms' chance; 0 with no rises."""
    kept = shown.kept & decision.hypothesis.kept if decision.hypothesis.extent == scan.LARGE else shown.kept
    hypothesis, targets, meetings = decision.hypothesis, pair.triggers.targets[kept], len(pair.meetings)
    rises = np.bincount(targets, minlength=meetings).clip(1)
    followed = np.bincount(targets, hypothesis.outcomes[kept, 0], meetings) / rises
    shares: Floats = (
        ((followed - hypothesis.share.chance) / max(1 - hypothesis.share.chance, 1e-9)).clip(0).round(4)
    )
    return shares


def strengths(pair: Pair, decision: Decision, shares: Floats) -> list[float]:
    """For each meeting, the mean of what its own events and its own in-step share surely show."""
    rises = np.bincount(pair.triggers.targets, minlength=len(shares)).clip(1)
    sure = (shares - 1 / np.sqrt(rises)).clip(0)
    found: list[float] = ((sure + decision.views.in_step.own[:, 0]) / 2).tolist()
    return found


def cleared_alone(pair: Pair, decision: Decision) -> list[bool]:
    """Whether each meeting's own prices clear it, so that no market is certified on other markets' data."""
    if decision.status not in ("clear", "responsive"):
        return [False] * len(pair.meetings)
    if len(pair.meetings) == 1:
        return [True]
    (order, starts), plan, (lows, bounds) = pair.by_meeting(), pair.plan, decision.views.in_step.own.T
    enough = np.diff(starts) >= FEWEST_BLOCKS
    enough &= np.array([meeting.seconds for meeting in pair.meetings]) >= SHORTEST_HISTORY_S
    if decision.cause == "costs":
        costed = (meeting.leader.cost or meeting.follower.cost for meeting in pair.meetings)
        return [bool(cost and ok) for cost, ok in zip(costed, enough, strict=True)]
    enough &= (lows <= IN_STEP_SHARE) & (bounds < COPY_SHARE)
    for window in np.flatnonzero(plan.required & (plan.windows[:, 0] <= IN_ORDER) & enough.any()).tolist():
        _keep_bounded(
            enough, pair.outcomes(window, Match.COPY), pair.triggers.times, plan.widths[window], order, starts
        )
    return [bool(one) for one in enough]


@kernel
def _keep_bounded(
    kept: Bools, outcomes: Floats, times: Floats, width: float, order: Ints, starts: Ints
) -> None:
    moves = np.ones(len(times))
    for at in range(len(kept)):
        if kept[at]:
            _, _, high, _, chance, _, _, _ = measure(
                make_blocks(outcomes, times, moves, width, order[starts[at] : starts[at + 1]])
            )
            kept[at] = high < COPY_SHARE or chance >= BUSY_CHANCE


def where_it_shows(pair: Pair, decision: Decision, shares: Floats) -> list[int]:
    """The meetings in which a finding, or strong following, can be seen."""
    if decision.status not in ("finding", "follows", "moves_together"):
        return []
    if decision.status != "finding":
        shares = np.maximum(shares, decision.views.in_step.own[:, 0])
    least = RATCHET_GAP if decision.claim == "ratchet" else pair.plan.least[decision.hypothesis.window]
    return np.flatnonzero(shares >= min(least, shares.max())).tolist()


def outlet_records(
    pair: Pair,
    decision: Decision,
    shown: Shown,
    firm: FirmPair,
    found: scan.Scan,
    stored: list[int],
    shows: set[int],
) -> dict[int, PairResult]:
    hypothesis, records = decision.hypothesis, {}
    (order, starts), times, width = (
        pair.by_meeting(),
        pair.triggers.times,
        pair.plan.widths[hypothesis.window],
    )
    # The curve describes the firms, so it is stored only where they are these two outlets.
    horizons = _horizons(pair, found) if len(pair.meetings) == 1 and firm.timeline else ()
    for at in stored:
        own = order[starts[at] : starts[at + 1]]
        scored = own[shown.kept[own]]
        excess = (
            estimate(share_of(make_blocks(hypothesis.outcomes, times, pair.moves, width, scored)))
            if len(scored)
            else None
        )
        records[at] = _record(pair, pair.meetings[at], firm, at in shows, len(own), excess, horizons)
    return records


def _record(
    pair: Pair,
    meeting: Meeting,
    firm: FirmPair,
    shows: bool,
    rises: int,
    excess: Estimate | None,
    horizons: tuple[Horizon, ...],
) -> PairResult:
    described, names = describe(meeting, pair.plan), (meeting.leader.seller, meeting.follower.seller)
    status, why, checks = _status(firm, shows)
    here = (meeting.place.market, meeting.leader.product, *names)
    episodes = tuple(
        Episode(**one.model_dump(include=set(Episode.model_fields)))
        for one in firm.examples
        if status == "finding" and (one.market, one.product, one.leader_seller, one.follower_seller) == here
    )
    conduct = Conduct(
        rises=rises,
        cuts=described.reactions.cuts,
        resolution_s=firm.resolution_s,
        chance=described.chance,
        excess=excess,
        delay_s=firm.delay_s,
        longest_delay_s=firm.longest_delay_s,
        horizons=horizons,
        episodes=episodes,
    )
    return PairResult(
        leader=names[0],
        follower=names[1],
        status=status,
        indices=described.indices,
        reasons=described.reasons | why,
        checks=checks,
        latency_counts=described.reactions.latency_counts(),
        conduct=conduct,
    )


def _status(firm: FirmPair, shows: bool) -> tuple[PairStatus, dict[str, str], tuple[Check, ...]]:
    status: PairStatus = "untested"
    if firm.status == "responsive" or firm.status == "clear" or (firm.status == "finding" and shows):
        status = firm.status
    checks = [Check(name="following_rises", p=firm.p, q=firm.q, n=firm.rises)] if firm.rises else []
    if firm.claim and shows:
        checks.append(Check(name=firm.claim, statistic=firm.share.estimate, p=firm.p, q=firm.q, n=firm.rises))
    return status, {"conduct": _UNTESTED[firm.status]} if status == "untested" else {}, tuple(checks)


def restated(outlets: PairResult, firm: FirmPair, shows: bool) -> PairResult:
    """With the status that their firms have now."""
    status, why, checks = _status(firm, shows)
    reasons = {name: reason for name, reason in outlets.reasons.items() if name != "conduct"} | why
    return outlets.model_copy(update={"status": status, "reasons": reasons, "checks": checks})


def _horizons(pair: Pair, found: scan.Scan) -> tuple[Horizon, ...]:
    whole = found.bounds[0].tolist()
    return tuple(
        Horizon(
            seconds=pair.plan.reach(at), observed=whole[at][scan.RATE], chance=whole[at][scan.CHANCE_RATE]
        )
        for at in np.flatnonzero(pair.plan.windows[:, 0] == IN_ORDER).tolist()
        if whole[at][scan.SCORED]
    )


STEPS_A_CYCLE = 7

_OTHER_METHOD = dict.fromkeys(("lead", "null_significance", "risk"), "Only in aac-0.3.0.")
_WHY_MISSING = {
    "ppi": "A price did not change.",
    "follow_rate": "The leader made no material change.",
    "median_latency_s": "No change was followed.",
    "reaction_speed": "No change was followed.",
    "ratchet": "The leader must make both rises and cuts.",
    "floor_rigidity": "The leader made no material cut.",
}


class Described(NamedTuple):
    indices: Indices
    reasons: dict[str, str]
    chance: ChanceIndices
    reactions: Reactions


def describe(meeting: Meeting, plan: WindowPlan) -> Described:
    leader, follower = meeting.leader, meeting.follower
    start, end = (
        max(leader.spans[0, 0], follower.spans[0, 0]),
        min(leader.spans[-1, 1], follower.spans[-1, 1]),
    )
    led, (times, sizes) = (
        Changes(*_columns(leader, leader, plan.step_s)),
        _columns(follower, leader, plan.step_s),
    )
    observed, *shifted = (
        match_reactions(
            led,
            Changes(times + shift, sizes),
            start + max(shift, 0),
            end + min(shift, 0),
            max(DAY, plan.step_s),
        )
        for shift in plan.shifts[:3].tolist()
    )
    ppi, *shifted_ppi = _parallelism(
        leader.changes, leader.first[1], follower.changes, follower.first[1], start, end, plan.cycle_s
    )
    values = {
        "ppi": ppi if ppi >= 0 else None,
        "follow_rate": observed.follow_rate,
        "median_latency_s": observed.median_latency_s,
        "reaction_speed": observed.speed if observed.followed else None,
        "ratchet": observed.ratchet,
        "floor_rigidity": observed.floor_rigidity,
    }
    chance = ChanceIndices(
        ppi=_mean([value if value >= 0 else None for value in shifted_ppi]),
        follow_rate=_mean([one.follow_rate for one in shifted]),
        median_latency_s=_mean([one.median_latency_s for one in shifted]),
        ratchet=_mean([one.ratchet for one in shifted]),
    )
    missing = {name: _WHY_MISSING[name] for name, value in values.items() if value is None}
    return Described(Indices(**values), _OTHER_METHOD | missing, chance, observed)


def _columns(seller: Events, leader: Events, step: float) -> tuple[Floats, Floats]:
    """Polls are counted in the leader's whole rounds, since the order of fetching is no delay."""
    times, origin = seller.changes[:, TIME].copy(), leader.first[0]
    if step:
        times = origin + np.rint((times - origin) / step) * step
    return times, seller.changes[:, SIZE].copy()


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


@kernel
def _parallelism(
    leader: Floats,
    leader_first: float,
    follower: Floats,
    follower_first: float,
    start: float,
    end: float,
    cycle: float,
) -> tuple[float, float, float]:
    """The correlation of changes over a cycle, at least 0: as they were, and a cycle each way; or -1.

    Changes over hours would miss two sellers who make the same moves a day apart.
    """
    step, lag = cycle / STEPS_A_CYCLE, STEPS_A_CYCLE
    one = _cycle_changes(leader, leader_first, start, end, step)
    other = _cycle_changes(follower, follower_first, start, end, step)
    return (
        _correlation(one, other),
        _correlation(one[lag:], other[:-lag]),
        _correlation(one[:-lag], other[lag:]),
    )


@kernel
def _cycle_changes(changes: Floats, first: float, start: float, end: float, step: float) -> Floats:
    levels, row = np.empty(int((end - start) / step) + 1), 0
    for at in range(len(levels)):
        while row < len(changes) and changes[row, TIME] <= start + at * step:
            row += 1
        levels[at] = math.log(changes[row - 1, PRICE] if row else first)
    for at in range(len(levels) - STEPS_A_CYCLE):
        levels[at] = levels[at + STEPS_A_CYCLE] - levels[at]
    return levels[:-STEPS_A_CYCLE]


@kernel
def _correlation(one: Floats, other: Floats) -> float:
    count, x, y, xx, yy, xy = len(one), 0.0, 0.0, 0.0, 0.0, 0.0
    for at in range(count):
        a, b = one[at], other[at]
        x, y, xx, yy, xy = x + a, y + b, xx + a * a, yy + b * b, xy + a * b
    spread = (count * xx - x * x) * (count * yy - y * y)
    return (
        max((count * xy - x * y) / math.sqrt(spread), 0.0)
        if count >= STEPS_A_CYCLE and spread > 1e-24
        else -1.0
    )
