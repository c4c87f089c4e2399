"""Deciding one ordered pair of firms, from three views of it: its events, its in-step share and its rule.

The burden of proof runs both ways. A pair is cleared only if following is ruled out, and it is a finding only
if a common cause is. Everything between is left open.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from undercut.audit.following import claims, scan
from undercut.audit.following.answers import Match
from undercut.audit.following.claims import Hypothesis
from undercut.audit.following.confounders import check_confounders
from undercut.audit.following.constants import (
    BUSY_CHANCE,
    COPY_SHARE,
    DOUBT_LEVEL,
    FINDING_LEVEL,
    LARGEST_ERROR,
    PASSED_ON,
    RATCHET_GAP,
    RETEST_LEVEL,
    SHORTEST_HISTORY_S,
    SURE_LEVEL,
)
from undercut.audit.following.costs import CostEvidence, cost_evidence, costs_explain
from undercut.audit.following.in_step import InStep, in_step, lead_lag
from undercut.audit.following.pairs import IN_ORDER, Pair
from undercut.audit.following.rules import Fit, fit_rule
from undercut.audit.following.signatures import Signature
from undercut.audit.following.timetables import coincide, shared_timetable
from undercut.audit.timeline import DAY, Timeline
from undercut.core.results.firms import Cause, ClaimName, Evidence, FirmStatus, Timetable


class Context(NamedTuple):
    """What a decision needs from the rest of the audit."""

    tests: int
    """The pairs of firms that have enough rises to beat chance, for Bonferroni's correction."""
    rivals: frozenset[str]
    """The firms that meet either of the two."""
    timeline: Timeline
    passed_on: float
    """By the follower's signatures, summed over all its rivals."""
    tries: int = 1
    """How many references this leader was chosen from."""


@dataclass(frozen=True, slots=True)
class Decision:
    status: FirmStatus
    hypothesis: Hypothesis
    """The one that the pair's figures come from."""
    bound: float
    """The highest upper limit of the share followed, over all that a certificate must cover."""
    p: float
    in_step: InStep
    rule: Fit | None
    follows: bool
    """There is following beyond chance, of any size."""
    leads: bool = False
    """The records show that it is the follower who moves first."""
    ordered: bool = False
    """The records show that the follower moves after the leader."""
    timetable: tuple[Timetable, Timetable] | None = None
    signature: Signature | None = None
    costed: float = 0.0
    """The share of the leader's rises for which costs were on file, where that was asked."""
    claim: ClaimName | None = None
    cause: Cause | None = None
    evidence: tuple[Evidence, ...] = ()


def decide(pair: Pair, found: scan.Scan, signature: Signature | None, context: Context) -> Decision:
    plan = pair.plan
    doubt, sure = DOUBT_LEVEL / context.tries, FINDING_LEVEL / context.tests / context.tries

    # The three views.
    clearest = [one for one in claims.strongest(pair, found) if one.p <= doubt]
    suspects = [one for one in claims.suspects(pair, found) if one.p <= doubt and _not_excluded(pair, one)]
    step = in_step(pair.leaders, pair.followers, plan.step_s, plan.horizon_s)
    signature = signature if signature and signature.p <= doubt else None
    repeats = signature is not None and (signature.exact or context.passed_on >= PASSED_ON)
    rule = fit_rule(
        pair.leaders, pair.followers, plan.blind_s, plan.cycle_s, bool(suspects or repeats) or step.p <= doubt
    )
    rule = rule if rule and rule.p <= doubt else None
    ruled = rule is not None and rule.p <= sure
    shows = bool(suspects or rule or repeats) or step.p <= doubt
    # The count of answers can bound only following that it sees.
    shows |= not clearest and (step.faint or (signature is not None and signature.p <= RETEST_LEVEL))
    unbounded = shows or step.bound >= COPY_SHARE
    order = lead_lag(pair.leaders, pair.followers, plan.blind_s, plan.cycle_s) if unbounded else "unknown"
    if order == "before" and not suspects:
        # The two are in step because the leader follows, which is for the reverse pair to judge.
        step, rule, shows, ruled = step._replace(p=1.0, bound=0.0, own=step.own * 0), None, False, False
        signature, repeats = None, False
    signed = signature is not None and repeats and signature.p <= sure

    p = min((one.p for one in (*suspects, *clearest)), default=1.0)
    bound, busy = _bound(pair, found, step)
    usual = _usual(pair, found, clearest)
    bound = max(bound, usual.share.high)
    timetable = shared_timetable(pair, context.timeline)
    on_timetable = timetable is not None and order != "before" and (busy or coincide(*timetable))
    decision = Decision(
        "undecided",
        usual,
        bound,
        p,
        step,
        rule,
        p <= sure,
        timetable=timetable if shows or on_timetable else None,
        signature=signature,
        leads=order == "before",
    )

    # Clearing: nothing shows and everything is bounded, or the supplied costs account for what does show.
    long_enough = pair.history_s >= SHORTEST_HISTORY_S
    if not shows and not on_timetable and bound < COPY_SHARE:
        return replace(decision, status="responsive" if p <= sure else "clear") if long_enough else decision
    costs = cost_evidence(pair) if shows or on_timetable or clearest else None
    decision = replace(decision, costed=costs.cover if costs else 0.0)
    if costs and long_enough and costs_explain(pair, costs, [*suspects, usual]):
        return replace(decision, status="responsive", cause="costs", rule=None)

    # Naming: the following is strong, even allowing for the audit's other pairs.
    strong = [
        one
        for one in suspects
        if one.p <= sure
        and one.share.estimate >= (least := _least(pair, one))
        and one.above(least / 2) <= SURE_LEVEL
    ]
    if not (strong or ruled or signed or step.p <= sure or on_timetable):
        return replace(decision, hypothesis=next(iter(suspects), usual), follows=shows, rule=None)
    in_order = [one for one in strong if plan.ordered[one.window] and order in ("after", "unknown")]
    by_rule = rule is not None and ruled and rule.median_delay > plan.blind_s
    by_rule |= signature is not None and signed and signature.delay_s > plan.blind_s
    by_rule |= step.p <= sure and step.lag_s > 0 and order == "unknown"
    decision = replace(decision, hypothesis=next(iter(in_order or strong), usual), follows=True)
    if not (in_order or by_rule or order == "after"):
        return replace(decision, status="moves_together", cause="timetable" if timetable else "order")
    return _finding_or_follows(pair, replace(decision, ordered=True), in_order, costs, context)


def _finding_or_follows(
    pair: Pair, decision: Decision, strong: list[Hypothesis], costs: CostEvidence | None, context: Context
) -> Decision:
    """A finding needs a claim that surely holds, and evidence against a common cause."""
    causes: list[Cause] = []
    for one in strong:
        least = _least(pair, one)
        if one.extent == scan.RECENT or one.above(least) > SURE_LEVEL or not pair.has_true_times:
            continue
        checked = check_confounders(pair, one, least, costs, context.rivals)
        if checked.cause is None:
            ratchet = not pair.plan.fast[one.window] and claims.is_ratchet(pair, one)
            claim: ClaimName = "automated_agent" if "speed" in checked.evidence else "copying"
            claim = "ratchet" if ratchet else claim
            return replace(
                decision, status="finding", hypothesis=one, p=one.p, claim=claim, evidence=checked.evidence
            )
        causes.append(checked.cause)
        # A common cause must not be escaped by looking only where it happens not to show.
        if checked.cause in ("costs", "third_firms") and not any(
            pair.plan.fast[other.window] for other in strong
        ):
            break
    return replace(
        decision, status="follows", cause=causes[0] if causes else "timetable" if decision.timetable else None
    )


def _least(pair: Pair, hypothesis: Hypothesis) -> float:
    """The share that a claim needs: most rises, or fewer if they are answered quickly or cuts are not."""
    least = float(pair.plan.least[hypothesis.window])
    partial = least == COPY_SHARE and RATCHET_GAP < hypothesis.share.low <= COPY_SHARE
    one_sided = partial and hypothesis.extent == scan.WHOLE and pair.plan.ordered[hypothesis.window]
    return RATCHET_GAP if one_sided and claims.is_ratchet(pair, hypothesis) else least


def _not_excluded(pair: Pair, hypothesis: Hypothesis) -> bool:
    return hypothesis.share.high >= _least(pair, hypothesis)


def _bound(pair: Pair, found: scan.Scan, step: InStep) -> tuple[float, bool]:
    """An intersection-union test: every window up to the horizon must be bounded, so none is corrected.

    Also whether chance answers most rises in a window that is far shorter than the follower's usual wait.
    """
    plan, whole = pair.plan, found.bounds[0]
    busy = whole[:, scan.CHANCE_RATE] >= BUSY_CHANCE
    chance, scored = found.bounds[..., scan.CHANCE_RATE], found.bounds[..., scan.SCORED]
    counted = plan.required & ~busy & (chance <= LARGEST_ERROR**2 * scored * (1 - chance))
    counted &= (scored > 0) | (plan.windows[:, 0] <= IN_ORDER)
    bound = max(found.bounds[counted, scan.HIGH].max(initial=0.0), step.bound)
    brief = np.diff(plan.edges[plan.windows])[:, 0] <= pair.wait_s / 2
    return round(float(bound), 9), bool((busy & brief & plan.required).any())


def _usual(pair: Pair, found: scan.Scan, clearest: list[Hypothesis]) -> Hypothesis:
    """Copies at the delay with the clearest following or, with none, within a day."""
    plan = pair.plan
    if clearest:
        window = min(clearest, key=lambda one: (one.match != Match.COPY, one.p)).window
    else:
        chance, scored = found.bounds[0, :, scan.CHANCE_RATE], found.bounds[0, :, scan.SCORED]
        quiet = (chance < BUSY_CHANCE) & (chance <= LARGEST_ERROR**2 * scored * (1 - chance))
        within_a_day = (plan.windows[:, 0] == IN_ORDER) & (
            plan.edges[plan.windows[:, 1]] <= DAY + plan.step_s
        )
        window = int(np.flatnonzero(quiet & within_a_day).max(initial=0))
    return claims.measure_hypothesis(pair, found, scan.WHOLE, window, Match.COPY)
