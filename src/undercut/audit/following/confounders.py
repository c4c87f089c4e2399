"""What must be ruled out before strong following is a finding.

A common cause either sets some rises aside (those that costs or other firms prompted), or gives a stand-in
for the answers (the follower's cuts, its other products, its earlier rises). The claim must hold in the rest.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from undercut.audit.following.answers import Match, Triggers
from undercut.audit.following.claims import Hypothesis
from undercut.audit.following.constants import (
    FAST_S,
    FEWEST_PRODUCTS,
    MOST_CONTROL_FIRMS,
    MOST_RISES_COMPARED,
    RETEST_LEVEL,
    SAME_LOCATION_DEGREES,
)
from undercut.audit.following.control_firms import Echo, control_evidence
from undercut.audit.following.costs import CostEvidence, costs_set_the_price
from undercut.audit.following.events import PRICE, TIME
from undercut.audit.following.pairs import Meeting, Pair
from undercut.audit.following.shares import beats_chance, share_of
from undercut.audit.following.timetables import survives_timetables
from undercut.audit.level.averages import known_mean
from undercut.core.arrays import Bools, Floats
from undercut.core.results.firms import Cause, Evidence


class ConfounderResult(NamedTuple):
    cause: Cause | None
    """The first that could account for the claim; None if it survives them all."""
    evidence: tuple[Evidence, ...] = ()
    """What speaks against a common cause."""


def check_confounders(
    pair: Pair, hypothesis: Hypothesis, least: float, costs: CostEvidence | None, rivals: frozenset[str]
) -> ConfounderResult:
    """`rivals` are the firms that meet either of the two, and so might be following them."""
    evidence: list[Evidence] = ["speed"] if pair.plan.fast[hypothesis.window] else []
    asked, twice = hypothesis.kept, np.array(list(map(_is_one_outlet, pair.meetings)))[pair.triggers.targets]
    if twice[asked].any() and not _holds_in(pair, hypothesis, least, ~twice, np.zeros(len(twice))):
        return ConfounderResult("same_outlet")
    if costs and 2 * np.count_nonzero(costs.known & asked) > np.count_nonzero(asked):
        missed = costs.prompted * costs.misses / (1 - costs.misses)
        # Rises with no costs on file do not count against the firm.
        holds = _holds_in(pair, hypothesis, least, costs.known & ~costs.prompted, missed)
        if not holds or costs_set_the_price(pair, costs, hypothesis):
            return ConfounderResult("costs")
        evidence.append("costs")
        asked = asked & ~costs.prompted
    sampled = replace(
        hypothesis, kept=asked & (asked.cumsum() % (asked.sum() // MOST_RISES_COMPARED + 1) == 0)
    )
    controls = control_evidence(pair, sampled, rivals)
    if controls.echo and not _holds_in(pair, sampled, least, *_alone(controls.echo)):
        return ConfounderResult("third_firms")
    if controls.informative:
        evidence.append("other_firms")
    if not evidence:
        return ConfounderResult("unknown")
    if not survives_timetables(pair, hypothesis):
        return ConfounderResult("timetable")
    for cause, outcomes in _stand_ins(pair, hypothesis):
        if not _beats(pair, hypothesis, least, outcomes):
            return ConfounderResult(cause)
    return ConfounderResult(None, tuple(evidence))


def _is_one_outlet(meeting: Meeting) -> bool:
    """A feed may list an outlet under its old and its new owner, and update one entry after the other."""
    leader, follower = meeting.leader, meeting.follower
    if not (leader.location and follower.location):
        return False
    if math.dist(leader.location, follower.location) > SAME_LOCATION_DEGREES:
        return False
    times, prices = follower.changes[:, TIME], follower.changes[:, PRICE]
    return bool(2 * np.count_nonzero(leader.path().at(times) == prices) > len(times))


def _holds_in(pair: Pair, hypothesis: Hypothesis, least: float, left: Bools, missed: Floats) -> bool:
    """`missed` weighs the rises set aside by how many more like them would have gone unnoticed."""
    window, kept = hypothesis.window, hypothesis.kept
    blocks = pair.blocks(hypothesis.outcomes, window, kept & left)
    return (
        beats_chance(blocks)
        and share_of(blocks).estimate >= least
        and beats_chance(pair.blocks(hypothesis.outcomes * (left - missed)[:, None], window, kept))
    )


def _alone(echo: Echo) -> tuple[Bools, Floats]:
    """The rises that a quarter of the control firms made too, at most. Also, for each with just one more, how
    many shocks would look as quiet if every control firm showed only half of them."""
    seen = echo.seen.astype(np.int64)
    few, more = bdtr(seen // 4, seen, 0.5), bdtr((seen // 4 + 1).clip(max=seen), seen, 0.5)
    missed = np.divide(few, more - few, out=np.zeros(len(seen)), where=echo.rose == seen // 4 + 1)
    return (echo.rose <= seen // 4) & (seen > 0), missed


def _stand_ins(pair: Pair, hypothesis: Hypothesis) -> Iterator[tuple[Cause, Floats]]:
    triggers, plan, window = pair.triggers, pair.plan, hypothesis.window

    def answered(moved: Triggers, after: float, until: float) -> Floats:
        return moved.answered(pair.followers, plan.shifts, after, until, hypothesis.match)

    # A cut that lands on the leader's new price is an answer, so cuts are matched by their size alone.
    cuts = replace(triggers, sizes=-triggers.sizes, gaps=triggers.gaps * np.nan)
    yield "busy_times", answered(cuts, *plan.delays(window))
    if len({meeting.leader.product for meeting in pair.meetings}) >= FEWEST_PRODUCTS:
        yield "firm_wide", _other_products(pair, hypothesis)
    if plan.fast[window]:
        # A shock that reaches both within the hour gives some quick answers, and more slow ones.
        yield "slower_answers", answered(triggers, 2 * FAST_S + plan.blind_s, 6 * FAST_S + plan.blind_s)
    else:
        yield "order", answered(triggers, *plan.delays_before(window))


def _beats(pair: Pair, hypothesis: Hypothesis, least: float, stand_in: Floats) -> bool:
    """Where a stand-in beats chance too, other weeks were the wrong control, and it takes their place."""
    window, kept = hypothesis.window, hypothesis.kept
    taken = share_of(pair.blocks(stand_in, window, kept))
    return taken.low <= 0 or (
        hypothesis.share.estimate - taken.estimate >= least
        and beats_chance(pair.blocks(hypothesis.outcomes - stand_in, window, kept), RETEST_LEVEL)
    )


def _other_products(pair: Pair, hypothesis: Hypothesis) -> Floats:
    """The follower's rises, at the same times, of other products that the leader had left alone."""
    triggers, plan, meetings = pair.triggers, pair.plan, len(pair.meetings)
    after, until = plan.delays(hypothesis.window)
    others = []
    for turn in range(1, MOST_CONTROL_FIRMS + 1):
        moved = triggers.aimed_at((triggers.targets + turn * meetings // (MOST_CONTROL_FIRMS + 1)) % meetings)
        found = moved.answered(pair.followers, plan.shifts, after, until, hypothesis.match)
        found[moved.first_answers(pair.leaders, -until, until, Match.ANY) >= 0] = np.nan
        others.append(found)
    return known_mean(np.array(others))
