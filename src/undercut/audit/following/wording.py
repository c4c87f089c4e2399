"""What is said of a pair of firms and of a rule, in plain words."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from undercut.audit.following.constants import (
    COPY_SHARE,
    COVERED_SHARE,
    DOUBT_LEVEL,
    SHORTEST_HISTORY_S,
    THIN_RISES,
)
from undercut.audit.timeline import Timeline
from undercut.core.results.base import Estimate
from undercut.core.results.firms import Basis, Cause, Evidence, FirmPair, PriceRule, Repetition, Timetable
from undercut.core.text import count, day

HYPOTHESES = {
    "following_rises": "The follower answers the leader's rises no more than it seems to in other weeks.",
    "automated_agent": "Beyond chance, at most one rise in twenty is answered within five minutes.",
    "copying": "Beyond chance, at most half of the leader's rises are copied.",
    "ratchet": "Beyond chance, rises are copied little more often than cuts are.",
}

_WEEKDAYS = ("Mondays", "Tuesdays", "Wednesdays", "Thursdays", "Fridays", "Saturdays", "Sundays")
_NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_OPEN: dict[Cause | None, str] = {
    "timetable": "A shared timetable could account for it.",
    "busy_times": "Both are also busy at the same times, which could account for it.",
    "costs": "The supplied costs account for much of it, but not surely for all.",
    "third_firms": "Other firms rose at about the same times, so a shared cost or list price is possible.",
    "firm_wide": "The follower raised other products at the same times, so it may be a general price review.",
    "order": "The records do not show that one of them always moves first.",
    "slower_answers": "Slower answers are as common as quick ones, as they would be after a shared shock.",
    "same_outlet": "They have the same location and the same prices, so they may be one outlet listed twice.",
    "unknown": "Neither costs nor other firms' prices show whether they share a cause.",
    None: "The prices alone do not show why.",
}
_RULED_OUT: dict[Evidence, str] = {
    "speed": "Answers this quick point to an automated agent.",
    "costs": "The supplied costs do not account for it.",
    "other_firms": "It also holds where other firms did not rise, so the cause is not common to the market.",
}
_PRIVATE_COST = "A cost that only these firms share, and that was not supplied, could still be the cause."
_SHARED_FEED = "Both could instead be repricing automatically from one source, such as a feed of costs."
_COSTS = "Costs or list prices for these products over the same dates."
_LONGER = "A longer history, or more of the products and places in which they meet."


@dataclass(frozen=True, slots=True)
class Wording:
    timeline: Timeline
    labels: Mapping[str, str]
    item: str = "item"

    def name(self, firm: str) -> str:
        return self.labels.get(firm, firm)

    def rule(self, rule: PriceRule, compared: int) -> str:
        """`compared` counts all the items in which the firms meet."""
        formula = self._reference(rule.basis, rule.rivals)
        if rule.times != 1:
            formula += f" times {rule.times:g}"
        if rule.plus:
            formula += f" {'plus' if rule.plus > 0 else 'less'} {abs(rule.plus):g}"
        if rule.delayed:
            formula += ", as it stood then or a few changes earlier,"
        others = rule.changes - rule.rises
        one_sided = others and (rule.fitted - rule.rises_fitted) / others < rule.rises_fitted / rule.rises / 2
        fitted, total = (
            (rule.rises_fitted, count(rule.rises, "rise"))
            if one_sided
            else (rule.fitted, count(rule.changes, "change"))
        )
        items = f" in {count(rule.items, self.item)}" if rule.items > 1 else ""
        if rule.items < compared:
            items = f" in {rule.items:,} of {count(compared, self.item)}"
        dates = f" from {day(rule.start)} to {day(rule.end)}" if rule.partial else ""
        return f"{self.name(rule.follower)} charged {formula} at {fitted:,} of {total}{items}{dates}."

    def _reference(self, basis: Basis, rivals: tuple[str, ...]) -> str:
        if basis == "rival":
            return f"{self.name(rivals[0])}'s price"
        return (
            f"the {basis} of {_NUMBERS[len(rivals)] if len(rivals) < len(_NUMBERS) else len(rivals)} rivals"
        )

    def sentences(
        self, pair: FirmPair, rule: PriceRule | None, costed: float, history_s: float
    ) -> dict[str, str | None]:
        """The pair's `summary` and `needed`."""
        if pair.is_strong:
            parts = self._strong(pair, rule)
            return {"summary": " ".join(parts), "needed": _needed(pair, costed)}
        if pair.is_cleared:
            return {"summary": self._cleared(pair), "needed": None}
        return {"summary": self._undecided(pair, history_s), "needed": _LONGER}

    def _strong(self, pair: FirmPair, rule: PriceRule | None) -> Iterator[str]:
        counted = pair.q <= DOUBT_LEVEL and (pair.extent_share or pair.share).ci[0] > 0
        if pair.timetables and pair.status != "finding":
            yield self._timetables(pair, *pair.timetables)
        if rule:
            yield rule.summary
        if counted and (pair.status == "finding" or not pair.timetables):
            yield self._followed(pair)
        if (
            pair.in_step_extent
            and pair.status != "finding"
            and not rule
            and (pair.timetables or not counted or pair.share.estimate < COPY_SHARE)
        ):
            yield self._in_step(pair)
        if pair.repetition and not (rule or pair.status == "finding" or pair.in_step_extent):
            yield self._repetition(pair, pair.repetition)
        if pair.status != "finding":
            yield _OPEN[pair.cause]
            return
        if pair.claim == "ratchet":
            yield "It followed cuts far less often."
        yield from (_RULED_OUT[one] for one in pair.evidence)
        yield _SHARED_FEED if "speed" in pair.evidence else _PRIVATE_COST

    def _rises(self, pair: FirmPair) -> str:
        if pair.basket:
            return f"the rises in {self._reference(pair.basis, pair.basket)}"
        return f"{self.name(pair.leader)}'s price rises"

    def _followed(self, pair: FirmPair) -> str:
        verb = "matched" if pair.status == "moves_together" else "followed"
        share, rises, part = pair.share, self._rises(pair), ""
        if pair.extent_share and pair.least_size:
            share, rises = (
                pair.extent_share,
                f"{rises} of {math.floor(1000 * pair.least_size) / 10:g}% or more",
            )
        elif pair.extent_share:
            where = self._one_item(pair) if pair.extent == "item" else "Where it had followed the last rise"
            part = f" {where}, the share is {_share(pair.extent_share)}."
        return f"{self.name(pair.follower)} {verb} {_share(share)} of {rises}{self._manner(pair)}.{part}"

    def _one_item(self, pair: FirmPair) -> str:
        if pair.meetings == pair.items or not pair.examples:
            return f"In one {self.item}"
        return f"Against {self.name(pair.examples[0].leader_seller)} alone"

    def _manner(self, pair: FirmPair) -> str:
        differs = pair.followed and f"{pair.followed:.0%}" != f"{pair.share.estimate:.0%}"
        parts = ["beyond chance"] if differs else []
        if pair.claim == "automated_agent" and pair.share.estimate < 0.9 and not pair.least_size:
            parts.append("counting only answers within five minutes")
        if pair.delay_s is None:
            parts.append("often at the same recorded time")
        elif pair.median_delay_s:
            parts.append(f"usually after {self.timeline.duration(pair.median_delay_s)}")
        if pair.items > 1:
            parts.append(f"across {count(pair.items, self.item)}")
        dates = {"since": pair.since} if not pair.until else {"from": pair.since, "until": pair.until}
        parts += [
            " ".join(f"{word} about {day(moment.estimate)}" for word, moment in dates.items() if moment)
        ]
        return "".join(f", {part}" for part in parts if part)

    def _in_step(self, pair: FirmPair) -> str:
        assert pair.in_step and pair.in_step_window_s
        where = {"period": " lately", "group": f" in some {self.item}s", "item": f" in one {self.item}"}.get(
            str(pair.in_step_extent), ""
        )
        return (
            f"By size, {self.name(pair.follower)} matched {_share(pair.in_step)} of {self._rises(pair)}"
            f"{where}, comparing stretches of {self.timeline.duration(pair.in_step_window_s)}."
        )

    def _repetition(self, pair: FirmPair, found: Repetition) -> str:
        follower, leader = (
            self.name(pair.follower),
            self._reference(pair.basis, pair.basket or (pair.leader,)),
        )
        leader = f"{leader} or another rival's" if found.any_rival else leader
        how = f"to the same distance from {leader}"
        if found.of == "delay":
            how = (
                f"about {self.timeline.duration(found.delay_s)} after a rise in"
                if found.delay_s
                else "together with"
            )
            how += f" {leader}"
        return (
            f"On {count(found.occasions, 'occasion')} since {day(found.since)}, {follower} raised "
            f"{'one' if found.one_item else 'a'} price {how}, where chance would give {found.chance:.0f}."
        )

    def _timetables(self, pair: FirmPair, led: Timetable, followed: Timetable) -> str:
        leader = "its rivals" if pair.basket else self.name(pair.leader)
        follower, when = self.name(pair.follower), [_when(one, self.timeline) for one in (led, followed)]
        resets = (
            " Most of these rises are resets to the same price." if led.resets and followed.resets else ""
        )
        if when[0] == when[1]:
            return f"{follower} and {leader} both make most of their rises {when[0]}.{resets}"
        return f"{follower} makes most of its rises {when[1]}, and {leader} {when[0]}.{resets}"

    def _cleared(self, pair: FirmPair) -> str:
        follower, rises = self.name(pair.follower), self._rises(pair)
        if pair.cause:
            return f"{follower}'s rises come with {rises}, but the supplied costs account for that."
        reach = self.timeline.duration(pair.longest_delay_s or 0)
        bound = f"followed at most {ceiling(pair.bound)} of {rises} within {reach}, overall and lately"
        return (
            f"{follower} {'answers in part, as competitors do: it ' * (pair.status == 'responsive')}{bound}."
        )

    def _undecided(self, pair: FirmPair, history_s: float) -> str:
        leader, follower = self.name(pair.leader), self.name(pair.follower)
        if pair.pass_through:
            reference = self._reference(pair.basis, pair.basket or (pair.leader,))
            return (
                f"In at least part of the prices, {follower} took on about {pair.pass_through:.0%} of "
                f"earlier moves in {reference}. No count of rises confirms that, but it leaves following of "
                "most rises possible."
            )
        if pair.follows:
            sign = (
                self._in_step(pair)
                if pair.in_step_extent or pair.basket or (pair.q > DOUBT_LEVEL and pair.extent == "whole")
                else self._followed(pair)
            )
            sign = self._repetition(pair, pair.repetition) if pair.repetition else sign
            return f"{sign} That is too unsure to name, but it is enough to withhold a certificate."
        if history_s < SHORTEST_HISTORY_S:
            seen, needed = (self.timeline.duration(one) for one in (history_s, SHORTEST_HISTORY_S))
            return (
                f"{leader} and {follower} were seen together for {seen}, and clearing a pair takes {needed}."
            )
        if pair.rises == 0:
            return f"{leader} made no rise, ends of promotions aside, while {follower} was recorded."
        if pair.rises < THIN_RISES:
            return f"{count(pair.rises, 'rise')} by {leader} cannot show whether {follower} follows."
        return (
            f"Nothing shows that {follower} follows {leader}, but the prices cannot rule out that it follows "
            f"most rises within {self.timeline.duration(pair.longest_delay_s or 0)}."
        )


def _needed(pair: FirmPair, costed: float) -> str | None:
    """Never what was already given."""
    if pair.status == "finding":
        return None
    if pair.status == "moves_together" and pair.resolution_s and (costed or not pair.timetables):
        return "Prices recorded more often, or the times at which they changed, to show who moves first."
    if not costed:
        return _COSTS
    if costed < COVERED_SHARE:
        return "The costs for the dates and products that those supplied do not cover."
    return "The firms' own records of why they made the rises that costs do not explain."


def _when(timetable: Timetable, timeline: Timeline) -> str:
    days = "each day" if timetable.weekday is None else f"on {_WEEKDAYS[timetable.weekday]}"
    zone = " UTC" if timeline.timezone == "UTC" else ""
    return f"{days} at about {timetable.time}{zone}" if timetable.time else days


def ceiling(share: float) -> str:
    """Rounded up, so that a bound stays true."""
    return f"{max(math.ceil(round(100 * share, 6)), 1)}%"


def _share(share: Estimate) -> str:
    return f"{share.estimate:.0%} ({share.ci[0]:.0%} to {share.ci[1]:.0%})"
