"""Deciding one ordered pair of firms.

The burden of proof runs both ways. A pair is cleared only if following is ruled out, and it is a finding only
if a common cause is. Everything between is left open.
"""

from dataclasses import dataclass, replace

from undercut.audit.following import claims, scan
from undercut.audit.following.claims import Hypothesis
from undercut.audit.following.confounders import check_confounders
from undercut.audit.following.constants import (
    COPY_SHARE,
    FINDING_LEVEL,
    SHORTEST_HISTORY_S,
    SURE_LEVEL,
    THIN_RISES,
)
from undercut.audit.following.costs import CostEvidence, cost_evidence, costs_explain
from undercut.audit.following.pairs import Pair
from undercut.audit.following.rules import Fit
from undercut.audit.following.signatures import Signature
from undercut.audit.following.views import PairContext, Views, least_share, measure_views
from undercut.core.results.firms import Cause, ClaimName, Evidence, FirmStatus


@dataclass(frozen=True, slots=True)
class Decision:
    status: FirmStatus
    views: Views
    hypothesis: Hypothesis
    """The one that the pair's figures come from."""
    follows: bool
    """There is following beyond chance, of any size."""
    rule: Fit | None
    """Only if it is sure enough to be said of the firm."""
    costed: float = 0.0
    """The share of the leader's rises for which costs were on file, where that was asked."""
    claim: ClaimName | None = None
    cause: Cause | None = None
    evidence: tuple[Evidence, ...] = ()


def decide(pair: Pair, found: scan.Scan, signature: Signature | None, context: PairContext) -> Decision:
    views = measure_views(pair, found, signature, context)
    # Naming a pair is corrected for the audit's other pairs. Doubting one is not, or they could clear it.
    sure = FINDING_LEVEL / context.tests / context.tries
    rule = views.rule if views.rule and views.rule.p <= sure else None
    decision = Decision("undecided", views, views.usual, follows=views.p <= sure, rule=rule)
    long_enough = pair.history_s >= SHORTEST_HISTORY_S

    if long_enough and not views.signs and views.bound < COPY_SHARE:
        return replace(decision, status="responsive" if decision.follows else "clear")

    costs = cost_evidence(pair) if views.signs or len(pair.triggers) >= THIN_RISES / 2 else None
    decision = replace(decision, costed=costs.cover if costs else 0.0)
    if long_enough and costs and costs_explain(pair, costs, [*views.suspects, views.usual]):
        return replace(decision, status="responsive", cause="costs")

    strong = [sign for sign in views.signs if sign.strong and sign.p <= sure]
    ordered = [sign for sign in strong if sign.ordered]
    shown = next(
        (sign.hypothesis for sign in (*ordered, *(strong or views.signs)) if sign.hypothesis), views.usual
    )
    decision = replace(decision, hypothesis=shown, follows=bool(views.signs))
    if not strong:
        return decision
    if not ordered and views.order != "after":
        return replace(decision, status="moves_together", cause="timetable" if views.timetables else "order")
    return _finding_or_follows(
        pair, decision, [sign.hypothesis for sign in ordered if sign.hypothesis], costs, context
    )


def _finding_or_follows(
    pair: Pair, decision: Decision, strong: list[Hypothesis], costs: CostEvidence | None, context: PairContext
) -> Decision:
    """A finding needs a claim that surely holds, and evidence against a common cause."""
    causes: list[Cause] = []
    any_fast = any(pair.plan.fast[one.window] for one in strong)
    for one in strong if pair.has_true_times else ():
        least = least_share(pair, one)
        if one.extent == scan.RECENT or one.above(least) > SURE_LEVEL:
            continue
        checked = check_confounders(pair, one, least, costs, context.rivals)
        if checked.cause is None:
            # A mean with bystanders shrinks one rival's rises, until a partial answer looks like a copy.
            if not (context.better or decision.rule):
                return replace(decision, status="follows", hypothesis=one)
            claim = _claim(pair, one)
            return replace(decision, status="finding", hypothesis=one, claim=claim, evidence=checked.evidence)
        causes.append(checked.cause)
        # A common cause must not be escaped by looking only where it happens not to show.
        if checked.cause in ("costs", "third_firms") and not any_fast:
            break
    if decision.views.timetables:
        causes.append("timetable")
    return replace(decision, status="follows", cause=next(iter(causes), None))


def _claim(pair: Pair, hypothesis: Hypothesis) -> ClaimName:
    if pair.plan.fast[hypothesis.window]:
        return "automated_agent"
    return "ratchet" if claims.is_ratchet(pair, hypothesis) else "copying"
