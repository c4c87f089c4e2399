"""What is said of a pair of firms, in plain words."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from undercut.audit.following.constants import COPY_SHARE, FAST_SHARE, THIN_RISES
from undercut.audit.timeline import Timeline
from undercut.core.results.base import Estimate
from undercut.core.results.firms import Cause, FirmPair
from undercut.core.text import count, day

HYPOTHESES = {
    "following_rises": "The follower answers the leader's rises no more than it seems to in other weeks.",
    "automated_agent": "Beyond chance, at most one rise in twenty is answered within five minutes.",
    "copying": "Beyond chance, at most half of the leader's rises are copied.",
    "ratchet": "Beyond chance, rises are copied little more often than cuts are.",
}

_CLEARED: dict[Cause | None, str] = {
    "timetable": "both keep a timetable, which accounts for that",
    "busy_times": "both are busy at the same times, whichever way prices move, which accounts for that",
    "costs": "the costs that were supplied account for that",
    "other_owners": "owners who meet neither firm made the same moves, so the cause is a common one",
}
_OPEN: dict[Cause | None, str] = {
    "timetable": "A shared timetable could account for it.",
    "busy_times": "Both are also busy at the same times, which could account for it.",
    "costs": "Costs account for much of it, but not surely for all.",
    "other_owners": "Owners who meet neither firm made many of the same moves, but not all.",
    "third_firms": "Other firms rose at about the same times, so a shared cost or list price is possible.",
    "firm_wide": "The follower raised other products at the same times, so it may be a general price review.",
    "order": "The records do not show that one of them always moves first.",
    "few_rises": "The share is not surely high enough to be called copying.",
}
_COSTS = "Costs or list prices for these products over the same dates."
_LONGER = "A longer history, or more of the products and places in which they meet."


@dataclass(frozen=True, slots=True)
class Wording:
    timeline: Timeline
    labels: Mapping[str, str]

    def name(self, firm: str) -> str:
        return self.labels.get(firm, firm)

    def summary(self, pair: FirmPair, has_costs: bool, unordered: bool, witnessed: bool) -> str:
        leader, follower = self.name(pair.leader), self.name(pair.follower)
        rises = f"{leader}'s price rises"
        if pair.status == "finding":
            return " ".join([self._finding(pair, follower, rises), *_assumption(pair, witnessed, has_costs)])
        moved = f"{follower} matched {_share(pair.share)} of {rises}{self._manner(pair, unordered)}"
        if pair.cause == "timetable" and pair.status == "moves_together" and pair.share.ci[0] < FAST_SHARE:
            return (
                f"{follower} copied {leader}'s price cuts. Its rises come at the same delay, but "
                "both keep so strict a timetable that copying them would not show."
            )
        if pair.status == "moves_together":
            return f"{moved}.{_part(pair)} {_OPEN[pair.cause]}"
        if pair.cause:
            return f"{moved}, but {_CLEARED[pair.cause]}."
        if pair.status == "undecided":
            if pair.rises == 0:
                return f"{leader} made no rise, ends of promotions aside, at which {follower} was in view."
            if pair.follows:
                where = "" if pair.share.ci[1] >= COPY_SHARE else " lately, in some items or at other delays"
                return f"{moved}. That is beyond chance, and copying of most rises{where} is not ruled out."
            if pair.rises < THIN_RISES:
                return f"{count(pair.rises, 'rise')} by {leader} cannot show whether {follower} follows."
            return f"{moved}. The rises are too bunched or too regular to show, or rule out, copying."
        reach = self.timeline.duration(pair.longest_delay_s or 0)
        bound = f"copied at most {ceiling(pair.bound)} of {rises} within {reach}, lately as well as in all"
        answers = "answers in part, as competitors do: it " if pair.status == "responsive" else ""
        return f"{follower} {answers}{bound}."

    def _finding(self, pair: FirmPair, follower: str, rises: str) -> str:
        verb = "answered" if pair.claim == "automated_agent" else "copied"
        said = f"{follower} {verb} {_share(pair.share)} of {rises}{self._manner(pair, False)}.{_part(pair)}"
        if pair.claim == "automated_agent":
            return f"{said} Answers this quick point to an automated agent."
        return f"{said} It followed cuts far less often." if pair.claim == "ratchet" else said

    def _manner(self, pair: FirmPair, unordered: bool) -> str:
        parts = []
        if unordered:
            parts.append("often at the same recorded time")
        elif pair.median_delay_s:
            parts.append(f"usually after {self.timeline.duration(pair.median_delay_s)}")
        if pair.items > 1:
            parts.append(f"across {count(pair.items, 'item')}")
        dates = {"since": pair.since} if not pair.until else {"from": pair.since, "until": pair.until}
        parts += [
            " ".join(f"{word} about {day(moment.estimate)}" for word, moment in dates.items() if moment)
        ]
        return "".join(f", {part}" for part in parts if part)


def needed(pair: FirmPair, has_costs: bool, unordered: bool, witnessed: bool) -> str | None:
    """Never what was already given."""
    if pair.status not in ("moves_together", "undecided"):
        return None
    if unordered and pair.resolution_s and pair.cause == "order":
        return "Prices recorded more often, or the times at which they changed, to show who moves first."
    if pair.cause == "timetable":
        return "A longer history, with rises that fall outside the usual timetable."
    if pair.status == "undecided" or pair.cause == "busy_times" or (pair.cause == "few_rises" and witnessed):
        return _LONGER
    if not has_costs:
        return _COSTS
    return "The firms' own records of why they made the rises that costs do not explain."


def ceiling(share: float) -> str:
    """Rounded up, so that a bound stays true."""
    return f"{max(math.ceil(round(100 * share, 6)), 1)}%"


def _share(share: Estimate) -> str:
    return f"{share.estimate:.0%} ({share.ci[0]:.0%} to {share.ci[1]:.0%})"


def _part(pair: FirmPair) -> str:
    if pair.extent_share is None:
        return ""
    where = "In one item" if pair.extent == "item" else "In the items where it had followed the last rise"
    return f" {where}, the share is {_share(pair.extent_share)}."


def _assumption(pair: FirmPair, witnessed: bool, has_costs: bool) -> list[str]:
    if has_costs or pair.claim == "automated_agent":
        return []
    if witnessed:
        return [
            "Other firms' prices show no common cause. A cost that only these two share could still be one."
        ]
    return ["No costs or third firms were there to show a common cause, and only costs could clear it."]
