"""The words for a pair of firms: its status, its share followed, its delay and its dates."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from undercut.core.results.audit import AuditResult
from undercut.core.results.base import Estimate
from undercut.core.results.firms import Cause, FirmPair, Moment
from undercut.core.text import day, is_period
from undercut.report.audit.words import market_name, name_of, wait
from undercut.report.document import Badge
from undercut.report.formats import MISSING, percent, with_interval

VAGUE_INTERVAL = 0.5
FEWEST_RISES = 10
"""With a wider interval or fewer rises, a share that decides nothing would only mislead."""


class Status(NamedTuple):
    """How a report presents one kind of result for a pair of firms."""

    badge: Badge
    meaning: str
    headline: str = ""
    """Opens an inconclusive report whose strongest pair has this status."""


STATUSES = {
    "finding": Status(
        Badge("Finding", "alert"),
        "It copies most rises, or answers within five minutes, or favours rises over cuts. No innocent "
        "explanation that the data could show accounts for that.",
    ),
    "moves_together": Status(
        Badge("Moves together", "caution"),
        "Following is strong, but a common cause is possible, or the data cannot show who moves first "
        "or that it is copying. It is no finding, and it bars a certificate.",
        "{leader} and {follower} raise prices together{where}, and why is not settled",
    ),
    "unsettled": Status(
        Badge("Unsettled", "caution"),
        "It follows more than chance explains, and copying of most rises is neither shown nor ruled "
        "out. It is no finding, and it bars a certificate.",
        "{follower} follows some price rises of {leader}, and how many is not settled",
    ),
    "explained": Status(
        Badge("Explained", "good"),
        "The two move together, and the data show an innocent reason, such as costs or a timetable.",
    ),
    "responsive": Status(
        Badge("Responsive", "good"),
        "It follows some rises, as competitors do. Copying of most rises is ruled out.",
    ),
    "clear": Status(
        Badge("Clear", "good"),
        "Any following is too weak to tell from chance, given how many pairs and delays were tried. "
        "Copying of most rises is ruled out.",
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
    "Shares are beyond chance: 0% is what the same firms show at the same times of other weeks, and 100% is "
    "every rise followed."
)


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
    return thin and not (pair.bars_certificate or is_bounded(pair))


def is_quiet(pair: FirmPair) -> bool:
    """Its interval reaches down to no following at all."""
    return not pair.follows and round(pair.share.ci[0], 2) == 0


def mirrors(pairs: Sequence[FirmPair]) -> set[int]:
    """The positions of open pairs that only repeat an earlier one, since neither firm is seen to lead."""
    first: dict[frozenset[str], int] = {}
    unordered = (
        (at, one) for at, one in enumerate(pairs) if one.status == "moves_together" and not one.delay_s
    )
    return {at for at, one in unordered if first.setdefault(frozenset((one.leader, one.follower)), at) != at}


def leading(pairs: Sequence[FirmPair]) -> list[int]:
    """The positions of those that bar a certificate or, if none does, of all that have a figure."""
    repeated = mirrors(pairs)
    grave = [at for at, pair in enumerate(pairs) if pair.bars_certificate and at not in repeated]
    return grave or [at for at, pair in enumerate(pairs) if not is_vague(pair)]


def part(pair: FirmPair) -> str:
    """Where `extent_share` was measured."""
    return "in one item" if pair.extent == "item" else "in a group of items"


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
    return name_of(result, pair.leader), name_of(result, pair.follower)


def share(figure: Estimate | None) -> str:
    return with_interval(figure, percent)


def delay(result: AuditResult, pair: FirmPair, seconds: float) -> str:
    """In whole steps of the records, since the order in which prices were fetched is no delay."""
    step = pair.resolution_s
    shown = round(seconds / step) * step if step else seconds
    return wait(result, shown) if shown > 0 else UNORDERED


def usual_delay(result: AuditResult, pair: FirmPair) -> str:
    """A pair that does not follow has no delay to speak of."""
    if is_quiet(pair) or pair.followed is None:
        return MISSING
    if pair.delay_s is None:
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
    return "throughout" if pair.extent and pair.delay_s else ""


def dated(moment: Moment) -> str:
    earliest, latest = map(day, moment.ci)
    return f"About {day(moment.estimate)}" + ("" if earliest == latest else f" ({earliest} to {latest})")
