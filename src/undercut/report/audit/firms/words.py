"""The words for a pair of firms: its status, its share followed, its delay and its dates."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from undercut.core.results.audit import AuditResult
from undercut.core.results.base import Estimate
from undercut.core.results.firms import Cause, FirmPair, Moment, Timetable, View
from undercut.core.text import count, day, is_period
from undercut.report.audit.words import capital, market_name, name_of, wait
from undercut.report.document import Badge
from undercut.report.formats import MISSING, percent, probability, with_interval

VAGUE_INTERVAL = 0.5
FEWEST_RISES = 10
"""With a wider interval or fewer rises, a share that decides nothing would only mislead."""
MOST_RISES = 0.5
SIGNIFICANT = 0.05


class Status(NamedTuple):
    """How a report presents one kind of result for a pair of firms."""

    badge: Badge
    meaning: str
    headline: str = ""
    """Opens an inconclusive report whose strongest pair has this status."""


STATUSES = {
    "finding": Status(
        Badge("Finding", "alert"),
        "It follows most rises, or answers within five minutes, or favours rises over cuts. Something speaks "
        "against a common cause: the speed of the answers, supplied costs, or other firms that did not move.",
    ),
    "follows": Status(
        Badge("Follows", "caution"),
        "At least one view shows strong following: it answers the rises, matches them by size, fits a rule, "
        "or repeats one answer. The other views may show little. The order comes from a separate look at the "
        "timing, and two firms can each follow the other at different times. Nothing shows why, and a shared "
        "cost or calendar could give the same prices. It is no finding, and it bars a certificate.",
    ),
    "moves_together": Status(
        Badge("Moves together", "caution", "violet"),
        "The two make many of their rises together, but the records do not show that one is answering the "
        "other. It is no finding, and it bars a certificate.",
        "{follower} and {leader} raise prices together{where}, and why is not settled",
    ),
    "unsettled": Status(
        Badge("Unsettled", "caution", "olive"),
        "At least one view shows a sign of following, which may not be in the share followed. The sign is "
        "too weak or too unsure to name, and the share followed may be low. It is no finding, but it bars a "
        "certificate. In firms.csv its status is “undecided”.",
        "{follower} follows some price rises of {leader}, and how many is not settled",
    ),
    "explained": Status(
        Badge("Explained", "good", "green"),
        "The two move together, and the data show an innocent reason, such as the supplied costs.",
    ),
    "responsive": Status(
        Badge("Responsive", "good", "teal"),
        "It follows some rises, as competitors do. Following of most rises is ruled out.",
    ),
    "clear": Status(
        Badge("Clear", "good"),
        "Any following is too weak to tell from chance, given how many pairs and delays were tried. "
        "Following of most rises is ruled out.",
    ),
    "undecided": Status(
        Badge("Undecided", "neutral"),
        "The rises are too few, too bunched or too regular to decide. This counts against nobody.",
    ),
}
"""The gravest first, as legends and tallies list them. The keys are the stored statuses, and two that
`status` derives."""

CAUSES: dict[Cause | None, str] = {
    "timetable": "a timetable",
    "busy_times": "shared busy times",
    "costs": "costs",
    "other_owners": "the same moves elsewhere",
}
UNORDERED = "Order unknown"
BEYOND_CHANCE = (
    "Shares followed are beyond chance: 0% is what the same firms show at the same times of other weeks, "
    "and 100% is every rise followed."
)
RANKING = (
    "Within each result, pairs with a rule or a significant count of answers come first. They are then "
    "ranked by the low end of the interval for the share followed or, if it is higher and significant, in "
    "step. Following that is no finding may instead be ranked by the share that its rule gives beyond chance."
)

_WEEKDAYS = ("Mondays", "Tuesdays", "Wednesdays", "Thursdays", "Fridays", "Saturdays", "Sundays")
_PLACES = ("town", "suburb", "region", "state", "district", "area", "postcode", "route")
_SMALL_NUMBERS = dict(enumerate(("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"), 2))
_IN_STEP_WHERE = {"period": " lately", "group": " in some {item}s", "item": " in one {item}"}


def status(pair: FirmPair) -> Status:
    if pair.is_cleared and pair.cause:
        return STATUSES["explained"]
    return STATUSES["unsettled" if pair.status == "undecided" and pair.follows else pair.status]


def badge(pair: FirmPair) -> Badge:
    return status(pair).badge


def tally(pairs: Iterable[FirmPair]) -> dict[Status, int]:
    """How many pairs have each status that occurs, in the table's order."""
    counts = Counter(map(status, pairs))
    return {one: counts[one] for one in STATUSES.values() if counts[one]}


def is_bounded(pair: FirmPair) -> bool:
    """Cleared by its bound, rather than by an innocent cause."""
    return pair.is_cleared and not pair.cause


def is_vague(pair: FirmPair) -> bool:
    low, high = pair.share.ci
    thin = pair.rises < FEWEST_RISES or high - low > VAGUE_INTERVAL
    return thin and not (pair.bars_certificate or is_bounded(pair) or pair.timetables)


def is_quiet(pair: FirmPair) -> bool:
    """Its interval reaches down to no following at all."""
    return not (pair.follows or pair.timetables) and round(pair.share.ci[0], 2) == 0


def is_unordered(pair: FirmPair) -> bool:
    """Before there was an in-step share, firms whose order was known could also move together."""
    return pair.status == "moves_together" and (not pair.delay_s or pair.in_step is not None)


def mirrors(pairs: Sequence[FirmPair]) -> set[int]:
    """The positions of open pairs that only repeat an earlier one, since neither firm is seen to lead."""
    first: dict[frozenset[str], int] = {}
    unordered = ((at, one) for at, one in enumerate(pairs) if is_unordered(one) and not one.basket)
    return {at for at, one in unordered if first.setdefault(frozenset((one.leader, one.follower)), at) != at}


def basket_repeats(pairs: Sequence[FirmPair]) -> dict[int, int]:
    """A basket's figures are stored once for each rival in it. This maps the later positions to the first."""
    first: dict[tuple[str, ...], int] = {}
    found = {
        at: first.setdefault((one.follower, *one.basket), at) for at, one in enumerate(pairs) if one.basket
    }
    return {at: earliest for at, earliest in found.items() if at != earliest}


def distinct(pairs: Sequence[FirmPair]) -> list[int]:
    """The positions of those that do not repeat an earlier one."""
    repeated = mirrors(pairs) | basket_repeats(pairs).keys()
    return [at for at in range(len(pairs)) if at not in repeated]


def with_status(result: AuditResult, stored: str) -> list[FirmPair]:
    """Each basket once."""
    pairs = [pair for pair in result.firms if pair.status == stored]
    return [pairs[at] for at in distinct(pairs)]


def leading(pairs: Sequence[FirmPair]) -> list[int]:
    """The positions of those that bar a certificate or, if none does, of all that have a figure."""
    positions = distinct(pairs)
    grave = [at for at in positions if pairs[at].bars_certificate]
    return grave or [at for at in positions if not is_vague(pairs[at])]


def shows_in_step(pair: FirmPair) -> bool:
    """Its count of answers would understate it, as on a timetable, which chance predicts as well."""
    if pair.in_step is None or pair.timetables:
        return pair.in_step is not None
    uncounted = not pair.extent_share and pair.share.estimate < min(MOST_RISES, pair.in_step.estimate)
    return pair.bars_certificate and pair.in_step_extent is not None and uncounted


def main_figure(pair: FirmPair) -> tuple[Estimate, str]:
    """The share that best describes a pair, and what it is a share of."""
    if pair.extent == "large" and pair.extent_share and not pair.timetables:
        return pair.extent_share, "of large rises followed"
    if pair.in_step and shows_in_step(pair):
        return pair.in_step, f"of rises in step{in_step_where(pair)}"
    return pair.share, "of rises followed"


def in_step_note(result: AuditResult, pairs: Iterable[FirmPair]) -> str:
    """What the in-step shares of `pairs` mean. Over weeks, or where all rise in rounds, any share is high."""
    windows = sorted(pair.in_step_window_s for pair in pairs if pair.in_step_window_s)
    lengths = " to ".join(dict.fromkeys(wait(result, one) for one in (*windows[:1], *windows[-1:])))
    note = (
        "“In step” is the share of the leader's rises, by size, that the other firm matched"
        f"{f', comparing stretches of {lengths}' * bool(windows)}. It includes rises that a shared "
        "timetable brings together, and does not say who moves first."
    )
    cleared = [pair.in_step.estimate for pair in result.firms if pair.in_step and is_bounded(pair)]
    if high := sum(one > MOST_RISES for one in cleared):
        note += f" It is over half in {high:,} of the {count(len(cleared), 'cleared pair')} too."
    return note


def in_step_where(pair: FirmPair) -> str:
    return _IN_STEP_WHERE.get(pair.in_step_extent or "", "").format(item=pair.item_noun)


def timetable(one: Timetable) -> str:
    """Such as "on Wednesdays", or "each day at about 02:00"."""
    days = "each day" if one.weekday is None else f"on {_WEEKDAYS[one.weekday]}"
    return f"{days} at about {one.time}" if one.time else days


def shared_timetable(pair: FirmPair) -> str:
    """What follows "both raise prices". Empty for a pair that keeps none."""
    times = set(map(timetable, pair.timetables or ()))
    return "on a timetable" if len(times) > 1 else "".join(times)


VIEWS: dict[View, str] = {
    "answers": "Rises answered",
    "in_step": "Rises in step",
    "rule": "A pricing rule",
    "repetition": "Repeated answers",
    "timetable": "A shared timetable",
}


def deciding_p(pair: FirmPair) -> str:
    return MISSING if not pair.rests_on or pair.rests_on[0] == "timetable" else probability(pair.rests_on[1])


def part(pair: FirmPair) -> str:
    """Where `extent_share` was measured."""
    if pair.least_size:
        return f"among rises of {math.floor(1000 * pair.least_size) / 10:g}% or more"
    return f"in one {pair.item_noun}" if pair.extent == "item" else f"in a group of {pair.item_noun}s"


def only_item(result: AuditResult, pair: FirmPair) -> str:
    """The name of the item, for following that holds in one alone."""
    places = {market_name(result, one) for one in pair.examples}
    return places.pop() if pair.extent == "item" and len(places) == 1 else ""


def share_in_part(pair: FirmPair) -> str:
    return f"{percent(pair.extent_share.estimate)} {part(pair)}" if pair.extent_share else ""


def anchor(position: int) -> str:
    """From a pair's position in the result's `firms`."""
    return f"pair-{position + 1}"


def names(result: AuditResult, pair: FirmPair) -> tuple[str, str]:
    """What is followed, which may be several rivals' combined price, and the follower."""
    size = len(pair.basket)
    basket = f"the {pair.basis} of {_SMALL_NUMBERS.get(size, size)} rivals"
    return basket if size else name_of(result, pair.leader), name_of(result, pair.follower)


def row_names(result: AuditResult, pair: FirmPair) -> tuple[str, str]:
    """The same, to stand alone in a table or a box."""
    leader, follower = names(result, pair)
    return capital(leader) if pair.basket else leader, follower


def share(figure: Estimate | None) -> str:
    return with_interval(figure, percent)


def share_followed(pair: FirmPair) -> str:
    """Where one figure would mislead, only its interval."""
    if not is_vague(pair):
        return share(pair.share)
    return f"? ({' to '.join(map(percent, pair.share.ci))})" if pair.rises else MISSING


def place_noun(result: AuditResult, pair: FirmPair) -> str:
    """What the pair's `items` count, in the words of the user's file where one word will do."""
    if pair.item_noun != "item" or min(result.reading.markets, result.reading.products) > 1:
        return pair.item_noun
    column = result.reading.columns.get("market", "").lower()
    return "product" if result.reading.markets == 1 else column if column in _PLACES else "market"


def delay(result: AuditResult, pair: FirmPair, seconds: float) -> str:
    """In whole steps of the records, since the order in which prices were fetched is no delay."""
    step = pair.resolution_s
    shown = round(seconds / step) * step if step else seconds
    return wait(result, shown) if shown > 0 and pair.delay_s else UNORDERED


def usual_delay(result: AuditResult, pair: FirmPair) -> str:
    """A pair that does not follow has no delay to speak of."""
    if is_quiet(pair) or pair.followed is None:
        return MISSING
    if pair.delay_s is None or (is_unordered(pair) and not pair.median_delay_s):
        return UNORDERED
    return delay(result, pair, pair.median_delay_s) if pair.median_delay_s else MISSING


def brief_day(time: str) -> str:
    if is_period(time):
        return day(time)
    moment = datetime.fromisoformat(time)
    return f"{moment.day} {moment:%b %Y}"


def when(pair: FirmPair) -> str:
    """Such as "since about 1 Jan 2024". Empty for a pair that is not dated."""
    if pair.since and pair.until:
        return f"from about {brief_day(pair.since.estimate)} to {brief_day(pair.until.estimate)}"
    if moment := pair.since or pair.until:
        return f"{'since' if pair.since else 'until'} about {brief_day(moment.estimate)}"
    return "throughout" if pair.extent and pair.delay_s and holds_throughout(pair) else ""


def holds_throughout(pair: FirmPair) -> bool:
    """For a pair with no dates. Only a count of answers is dated, and not every pair rests on one."""
    return pair.in_step_extent == "whole" or (pair.q <= SIGNIFICANT and not shows_in_step(pair))


def dated(moment: Moment) -> str:
    earliest, latest = map(day, moment.ci)
    return f"About {day(moment.estimate)}" + ("" if earliest == latest else f" ({earliest} to {latest})")
