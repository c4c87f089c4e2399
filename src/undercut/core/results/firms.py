"""What method undercut-2 stores about firms. A firm is an owner, or a seller with no owner.

Times are ISO 8601 in the audit's time zone, or period numbers. Shares are fractions.
"""

from typing import Literal

from undercut.core.results.base import Estimate, Figure, Probability, Record
from undercut.core.results.markets import Episode

FirmStatus = Literal["finding", "moves_together", "responsive", "clear", "undecided"]

ClaimName = Literal["automated_agent", "copying", "ratchet"]
Extent = Literal["whole", "period", "group", "item"]
Cause = Literal[
    "timetable", "busy_times", "costs", "other_owners", "third_firms", "firm_wide", "order", "few_rises"
]
"""What else could make two firms move together. The data can show the first four, which then clear them."""


class Moment(Record):
    """A time with its 95% interval."""

    estimate: str
    ci: tuple[str, str]


class Stretch(Record):
    """One step of a pair's timeline: the share of the leader's rises that were followed, and chance's."""

    start: str
    end: str
    rises: int
    followed: Figure
    chance: Figure


class Example(Episode):
    """A rise and its answer, with the place and the outlets."""

    market: str
    product: str
    leader_seller: str
    follower_seller: str


class FirmPair(Record):
    """How the firm `follower` responds to the firm `leader`, over all the items in which they meet."""

    leader: str
    follower: str
    status: FirmStatus
    items: int
    """An item is a product in a market."""
    rises: int
    """The leader's rises that were scored: timed, ending no promotion, with the follower in view."""
    share: Estimate
    """Of the rises that chance would leave unanswered, the share followed, from `since` to `until`."""
    bound: Figure
    """The upper limit of the share at any delay up to `longest_delay_s`, in all and in the last stretch."""
    median_delay_s: Figure | None = None
    since: Moment | None = None
    until: Moment | None = None
    p: Probability = 1.0
    """Against chance, corrected for every delay, period and group of items tried for this pair."""
    q: Probability = 1.0
    """Also corrected for the audit's other pairs of firms."""
    summary: str
    """The answer in plain words."""
    needed: str | None = None
    """What would settle a pair that is left open."""
    claim: ClaimName | None = None
    extent: Extent | None = None
    """Where the claim, or the strong following, holds."""
    extent_share: Estimate | None = None
    """The share within a group of items, or within one item."""
    cause: Cause | None = None
    """Why strong following is no finding."""
    follows: bool = False
    """There is following beyond chance, of any size."""
    followed: Figure | None = None
    chance: Figure | None = None
    """The raw shares behind `share`: of rises that were followed, and at the same times of other weeks."""
    delay_s: tuple[float, float] | None = None
    """The delays at which `share` is measured."""
    resolution_s: float = 0.0
    """The step of the records, below which delays cannot be seen. 0 for exact times."""
    longest_delay_s: float | None = None
    meetings: int
    """Pairs of their outlets that sold one product in one market at one time."""
    # Kept for every pair that shows following, and for all pairs in small audits.
    timeline: tuple[Stretch, ...] = ()
    examples: tuple[Example, ...] = ()

    @property
    def is_cleared(self) -> bool:
        return self.status in ("responsive", "clear")

    @property
    def bars_certificate(self) -> bool:
        return self.status in ("finding", "moves_together") or (self.follows and not self.is_cleared)


class Scope(Record):
    """What was compared, and what never was."""

    firms: int
    meetings: int
    """Ordered pairs of rival outlets that sold one product in one market at one time."""
    meetings_cleared: int
    pairs_not_stored: int = 0
    """Meetings too thin to test alone. They count in `firms`, and are left out of the markets' `pairs`."""
    items: int
    """Those of the client, or of the whole file."""
    items_compared: int
    never_compared: tuple[str, ...] = ()
    """Firms that never met the client or, with no client, any rival."""
