"""Deciding one ordered pair of firms."""

from dataclasses import dataclass, replace

from undercut.audit.following import claims, scan
from undercut.audit.following.answers import Match
from undercut.audit.following.claims import Hypothesis
from undercut.audit.following.confounders import check_confounders, hidden_copies
from undercut.audit.following.constants import (
    COPY_SHARE,
    DOUBT_LEVEL,
    FAST_SHARE,
    FEWEST_BLOCKS,
    FINDING_LEVEL,
    RARE_CHANCE,
    RATCHET_GAP,
    SURE_LEVEL,
    UNWITNESSED_SHARE,
    USEFUL_BOUND,
)
from undercut.audit.following.pairs import IN_ORDER, Pair
from undercut.audit.timeline import DAY
from undercut.core.arrays import Bools
from undercut.core.results.firms import Cause, ClaimName, FirmStatus


@dataclass(frozen=True, slots=True)
class Bound:
    value: float
    window: int
    """Where it is highest."""
    longest: int | None
    """The window with the longest delay that it covers."""


@dataclass(frozen=True, slots=True)
class Decision:
    status: FirmStatus
    look: Hypothesis
    """The one that the pair's figures come from."""
    bound: Bound
    p: float
    follows: bool = False
    claim: ClaimName | None = None
    cause: Cause | None = None
    witnessed: bool = True


def decide(pair: Pair, found: scan.Scan, tests: int, rivals: frozenset[str]) -> Decision:
    """`tests` counts the audit's pairs of firms that have enough rises to beat chance."""
    regular = claims.timetabled(pair, found)
    bound = _bound(pair, found, regular)
    suspects = [look for look in claims.suspects(pair, found) if look.p * tests < DOUBT_LEVEL]
    looks = [*suspects, *claims.strongest(pair, found)]
    p = min((look.p for look in looks), default=1.0)
    follows = p * tests <= FINDING_LEVEL
    usual = _usual_look(
        pair, found, bound, [look for look in looks if follows and look.p * tests < DOUBT_LEVEL]
    )
    quiet = Decision("responsive" if follows else "clear", usual, bound, p, follows)
    tried: list[Decision] = []
    for look in suspects:
        tried.append(_try(pair, look, tests, rivals, quiet, {one.cause for one in tried if one.cause}))
        if tried[-1].status == "finding":
            return tried[-1]
    if doubted := [one for one in tried if one.status == "moves_together"]:
        return doubted[0]
    cleared = [one for one in tried if one.cause]
    if (
        all(one.cause == "timetable" for one in cleared)
        and (window := hidden_copies(pair, found)) is not None
    ):
        look = claims.measure_hypothesis(pair, found, scan.WHOLE, window, Match.COPY)
        return replace(quiet, status="moves_together", look=look, cause="timetable")
    if cleared:
        return cleared[0]
    # Copying that began days ago has too few rises for a claim, and must not be certified meanwhile.
    if found.final_runs.min() * len(found.final_runs) * tests < FINDING_LEVEL:
        look = claims.measure_hypothesis(
            pair, found, scan.WHOLE, int(found.final_runs.round(15).argmin()), Match.COPY
        )
        return replace(quiet, status="undecided", look=look, follows=True)
    open_look = _not_excluded(pair, found, bound, usual if follows else None)
    # Where a timetable fills the longer delays, only answers of the same size can hint at a copier.
    hints = [look for look in looks if look.match == Match.SAME and look.p < DOUBT_LEVEL and regular.any()]
    open_look = open_look or next((look for look in hints if look.share.high >= COPY_SHARE), None)
    if open_look is None:
        return quiet
    for look in (usual, open_look) if follows and usual is not open_look else (open_look,):
        # A handful of rises that were all followed can be explained by a coincidence.
        shown = look.share.low > 0 and look.share.moves >= FEWEST_BLOCKS
        checked = check_confounders(pair, look, COPY_SHARE, rivals) if shown else None
        if checked and checked.cleared:
            return replace(quiet, status="responsive", look=look, cause=checked.cause)
    return replace(quiet, status="undecided")


def _try(
    pair: Pair, look: Hypothesis, tests: int, rivals: frozenset[str], quiet: Decision, suspected: set[Cause]
) -> Decision:
    """A finding if the claim is sure and survives; otherwise left open, cleared, or no claim after all."""
    fast, ordered = pair.plan.fast[look.window], pair.plan.ordered[look.window]
    least = float(pair.plan.least[look.window])
    ratchet = ordered and not fast and claims.is_ratchet(pair, look)
    if look.above(least) > DOUBT_LEVEL and not (ratchet and look.extent == scan.WHOLE):
        return quiet
    checked = check_confounders(pair, look, RATCHET_GAP if ratchet else least, rivals, suspected)
    tried = replace(quiet, look=look, follows=True, cause=checked.cause, witnessed=checked.witnessed)
    if checked.cleared:
        return replace(tried, status="responsive")
    sure = look.above(least) <= SURE_LEVEL
    if ratchet:
        sure |= checked.witnessed and look.extent == scan.WHOLE
    elif not (fast or checked.witnessed):
        sure &= look.share.above(UNWITNESSED_SHARE) <= SURE_LEVEL
    if checked.cause or not ordered:
        return replace(tried, status="moves_together", cause=checked.cause or "order")
    if not sure or look.p * tests > FINDING_LEVEL:
        return replace(tried, status="moves_together", cause="few_rises")
    claim: ClaimName = "automated_agent" if fast else "ratchet" if ratchet else "copying"
    return replace(tried, status="finding", claim=claim, p=look.p)


def _bound(pair: Pair, found: scan.Scan, regular: Bools) -> Bound:
    """Over ever longer delays, for as long as it stays useful.

    Stopping at the first failure, rather than picking the delays that pass, keeps its confidence.
    """
    plan, chance = pair.plan, found.bounds[0, :, scan.CHANCE_RATE].tolist()
    highs = found.bounds[:, :, scan.HIGH].max(axis=0).round(9).tolist()
    scored = found.bounds[0, :, scan.SCORED].tolist()
    bound = Bound(-1.0, 0, None)
    for window in plan.by_delay:
        if regular[window] or (
            bound.longest is not None and plan.windows[window, 0] > IN_ORDER and not scored[window]
        ):
            continue
        # A certificate that covered only seconds would mean little, so a day is covered if chance allows.
        needed = bound.longest is None or (plan.reach(window) <= DAY and chance[window] < RARE_CHANCE)
        if not needed and highs[window] > max(USEFUL_BOUND, bound.value):
            break
        if highs[window] > bound.value:
            bound = Bound(highs[window], window, bound.longest)
        if plan.windows[window, 0] == IN_ORDER:
            bound = Bound(bound.value, bound.window, window)
    return replace(bound, value=1.0 if bound.longest is None else max(bound.value, 0.0))


def _usual_look(pair: Pair, found: scan.Scan, bound: Bound, following: list[Hypothesis]) -> Hypothesis:
    """Copies at the delay with the clearest following or, with none, within a day."""
    if following:
        window = min(
            following, key=lambda look: (look.extent != scan.WHOLE, look.match != Match.COPY, look.p)
        ).window
    else:
        within_a_day = int(pair.plan.edges.searchsorted(DAY + pair.plan.step_s, side="right")) - IN_ORDER - 2
        window = max(min(bound.longest or 0, within_a_day), 0)
    return claims.measure_hypothesis(pair, found, scan.WHOLE, window, Match.COPY)


def _not_excluded(
    pair: Pair, found: scan.Scan, bound: Bound, following: Hypothesis | None
) -> Hypothesis | None:
    """Where most rises might still have been copied, if anywhere."""
    if bound.value >= COPY_SHARE:
        return claims.measure_hypothesis(pair, found, scan.WHOLE, bound.window, Match.COPY)
    if following is None or following.share.high >= COPY_SHARE or claims.tracks_the_price(pair):
        return following
    if (own := claims.without_echoes(pair, following)).share.high >= COPY_SHARE:
        return own
    if len(pair.meetings) == 1 or following.share.low <= FAST_SHARE:
        return None
    # A share of a fifth may be a fifth of the items, copied every time.
    group = claims.measure_hypothesis(pair, found, scan.GROUP, following.window, Match.COPY)
    return group if group.share.high >= UNWITNESSED_SHARE else None
