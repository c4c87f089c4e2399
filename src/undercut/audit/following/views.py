"""Everything that is measured on one ordered pair of firms, before anything is decided.

Each view either gives a sign of following or does not. Together they also give a bound on it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from undercut.audit.following import claims, scan
from undercut.audit.following.answers import Match
from undercut.audit.following.claims import Hypothesis
from undercut.audit.following.constants import (
    BUSY_CHANCE,
    COPY_SHARE,
    DOUBT_LEVEL,
    FEWEST_BLOCKS,
    IN_STEP_SHARE,
    LARGEST_ERROR,
    RATCHET_GAP,
    RETEST_LEVEL,
    SURE_LEVEL,
)
from undercut.audit.following.in_step import InStep, Order, in_step, lead_lag
from undercut.audit.following.pairs import IN_ORDER, Pair
from undercut.audit.following.rules import Fit, fit_rule
from undercut.audit.following.signatures import Signature
from undercut.audit.following.timetables import coincide, shared_timetable
from undercut.audit.timeline import DAY, Timeline
from undercut.core.arrays import Bools
from undercut.core.results.firms import Timetable


class PairContext(NamedTuple):
    """What one pair needs from the rest of the audit."""

    tests: int
    """The pairs of firms that have enough rises to beat chance, for Bonferroni's correction."""
    rivals: frozenset[str]
    """The firms that meet either of the two."""
    timeline: Timeline
    passed_on: float
    """By the follower's signatures, summed over all its rivals."""
    pass_through: float | None = None
    """Where a regression shows following that is not bounded."""
    tries: int = 1
    """How many references this leader was chosen from."""
    better: bool = True
    """False for a basket that says no more than one of its rivals does."""


class Sign(NamedTuple):
    """Following that shows, at `DOUBT_LEVEL` for this pair alone, and that is not bounded below its claim."""

    p: float
    strong: bool = True
    """It is large enough to be named, if it is also sure."""
    ordered: bool = False
    """It shows by itself that the follower moves after the leader."""
    hypothesis: Hypothesis | None = None


@dataclass(frozen=True, slots=True)
class Views:
    signs: list[Sign]
    bound: float
    """The highest upper limit of the share followed, over all that a certificate must cover."""
    p: float
    """Of the events, against chance."""
    usual: Hypothesis
    """The events over the whole history, at the delay where following is clearest."""
    in_step: InStep
    rule: Fit | None
    signature: Signature | None
    timetables: tuple[Timetable, Timetable] | None
    order: Order
    pass_through: float | None = None
    """The regression's, where no other view shows following."""

    @property
    def suspects(self) -> list[Hypothesis]:
        return [sign.hypothesis for sign in self.signs if sign.hypothesis]


def measure_views(pair: Pair, found: scan.Scan, signature: Signature | None, context: PairContext) -> Views:
    plan, doubt = pair.plan, DOUBT_LEVEL / context.tries
    clearest = [one for one in claims.strongest(pair, found) if one.p <= doubt]
    suspects = [one for one in claims.suspects(pair, found) if one.p <= doubt and _not_excluded(pair, one)]
    step = in_step(pair.leaders, pair.followers, plan)
    signature = signature if signature and signature.p <= doubt else None
    suspected = bool(suspects or signature) or step.p <= doubt
    rule = fit_rule(pair.leaders, pair.followers, plan.blind_s, plan.cycle_s, suspected)
    rule = rule if rule and rule.p <= doubt else None
    timetables = shared_timetable(pair, context.timeline)
    order: Order = "unknown"
    if suspected or rule or timetables or step.slow or step.bound >= COPY_SHARE or context.pass_through:
        order = lead_lag(pair.leaders, pair.followers, plan.blind_s, plan.cycle_s)
    if order == "before" and not suspects:
        # The two are in step because the leader follows, which is for the reverse pair to judge.
        step = step._replace(p=1.0, bound=0.0, slow=False, own=step.own * 0)
        rule = signature = timetables = None
    usual = _usual(pair, found, clearest)
    bound = max(_bound(pair, found), step.bound, usual.share.high)
    p = min((one.p for one in (*suspects, *clearest)), default=1.0)
    views = Views([], round(bound, 9), p, usual, step, rule, signature, timetables, order)
    signs = [*_event_signs(pair, suspects, order), *_other_signs(pair, found, views, context, bool(clearest))]
    if context.pass_through and not signs and order != "before":
        faint = [Sign(RETEST_LEVEL, strong=False)]
        return replace(views, signs=faint, bound=1.0, timetables=None, pass_through=context.pass_through)
    return replace(views, signs=signs, timetables=timetables if signs else None)


def _event_signs(pair: Pair, suspects: list[Hypothesis], order: Order) -> Iterator[Sign]:
    for one in suspects:
        least = least_share(pair, one)
        strong = one.share.estimate >= least and one.above(least / 2) <= SURE_LEVEL
        yield Sign(one.p, strong, pair.plan.ordered[one.window] and order in ("after", "unknown"), one)


def _other_signs(
    pair: Pair, found: scan.Scan, views: Views, context: PairContext, counted: bool
) -> Iterator[Sign]:
    """`counted` says that the events show some following, and so can measure it."""
    plan, step, rule, signature = pair.plan, views.in_step, views.rule, views.signature
    if step.p <= DOUBT_LEVEL / context.tries:
        strong = step.high >= COPY_SHARE or not counted
        yield Sign(step.p, strong, ordered=step.lag_s >= DAY and views.order == "unknown")
    if rule:
        yield Sign(rule.p, ordered=rule.median_delay > plan.blind_s)
    if signature and signature.shows_following(context.passed_on):
        yield Sign(signature.p, ordered=signature.delay_s > plan.blind_s)
    if views.timetables and _rise_together(pair, found, coincide(*views.timetables)):
        yield Sign(0.0)
    # Following that shows only beyond the horizon is outside the bound, however small it looks.
    late = signature is not None and signature.p <= RETEST_LEVEL and signature.delay_s > plan.horizon_s
    if not counted and (late or step.slow):
        yield Sign(RETEST_LEVEL, strong=False)


def least_share(pair: Pair, hypothesis: Hypothesis) -> float:
    """The share that a claim needs: most rises, or fewer if they are answered quickly or cuts are not."""
    least = float(pair.plan.least[hypothesis.window])
    partial = least == COPY_SHARE and RATCHET_GAP < hypothesis.share.low <= COPY_SHARE
    one_sided = partial and hypothesis.extent == scan.WHOLE and pair.plan.ordered[hypothesis.window]
    return RATCHET_GAP if one_sided and claims.is_ratchet(pair, hypothesis) else least


def _not_excluded(pair: Pair, hypothesis: Hypothesis) -> bool:
    """Where chance answers most rises, an upper limit is high whatever the follower does."""
    share = hypothesis.share
    return (share.high if share.chance < BUSY_CHANCE else share.estimate) >= least_share(pair, hypothesis)


def _informative(found: scan.Scan) -> Bools:
    """By stretch and window: whether chance is low enough, and the rises many enough, for a count to tell."""
    chance, scored = found.bounds[..., scan.CHANCE_RATE], found.bounds[..., scan.SCORED]
    informative: Bools = (chance[0] < BUSY_CHANCE) & (chance <= LARGEST_ERROR**2 * scored * (1 - chance))
    return informative


def _bound(pair: Pair, found: scan.Scan) -> float:
    """An intersection-union test: every window up to the horizon must be bounded, so none is corrected."""
    plan = pair.plan
    # A long window cuts the history into few blocks, too few to bound even a follower that never answers.
    enough = (found.bounds[..., scan.SCORED] >= 2 * FEWEST_BLOCKS) | (
        plan.within_a_day & (plan.windows[:, 0] <= IN_ORDER)
    )
    return float(found.bounds[plan.required & enough & _informative(found), scan.HIGH].max(initial=0.0))


def _rise_together(pair: Pair, found: scan.Scan, same_slot: bool) -> bool:
    """Whether two firms' timetables bring their rises of one item together, which chance then predicts."""
    plan, whole = pair.plan, found.bounds[0]
    brief = np.diff(plan.edges[plan.windows])[:, 0] <= pair.wait_s / 2
    if same_slot and (whole[brief & plan.within_a_day, scan.RATE] >= IN_STEP_SHARE).any():
        return True
    return bool((whole[brief & plan.required, scan.CHANCE_RATE] >= BUSY_CHANCE).any())


def _usual(pair: Pair, found: scan.Scan, clearest: list[Hypothesis]) -> Hypothesis:
    """Copies at the delay with the clearest following or, with none, within a day."""
    if clearest:
        window = min(clearest, key=lambda one: (one.match != Match.COPY, one.p)).window
    else:
        fitting = _informative(found)[0] & pair.plan.within_a_day & (pair.plan.windows[:, 0] == IN_ORDER)
        window = int(np.flatnonzero(fitting).max(initial=0))
    return claims.measure_hypothesis(pair, found, scan.WHOLE, window, Match.COPY)
