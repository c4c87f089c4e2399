"""What our own audit method stores about firms. A firm is an owner, or a seller with no owner.

Times are ISO 8601 in the audit's time zone, or period numbers. Shares are fractions.
"""

from typing import Literal

from undercut.core.results.base import Estimate, Figure, Probability, Record, omit_if_default
from undercut.core.results.markets import Episode

FirmStatus = Literal["finding", "follows", "moves_together", "responsive", "clear", "undecided"]

ClaimName = Literal["automated_agent", "copying", "ratchet"]
Extent = Literal["whole", "period", "group", "item", "large"]
Cause = Literal[
    "timetable",
    "busy_times",
    "costs",
    "other_owners",
    "third_firms",
    "firm_wide",
    "order",
    "few_rises",
    "slower_answers",
    "same_outlet",
    "unknown",
]
"""What else could make two firms move together. Only supplied costs can clear them."""
View = Literal["answers", "in_step", "rule", "repetition", "timetable"]
Evidence = Literal["speed", "costs", "other_firms"]
"""What speaks against a common cause."""
Basis = Literal["rival", "mean", "median", "lowest", "highest"]
"""What a firm follows: one rival's price, or several rivals' prices combined."""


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


class Timetable(Record):
    """When a firm makes most of its rises, in the audit's time zone."""

    weekday: int | None = None
    """Monday is 0."""
    time: str | None = None
    """The start of the hour, as HH:MM."""
    share: Figure
    """Of its rises, by size."""
    resets: bool = False
    """Most of them go back to one price."""


class Repetition(Record):
    """Rises that keep landing at one distance from the leader's price, or coming after one delay."""

    of: Literal["price", "delay"]
    occasions: int
    chance: Figure
    """The occasions that chance would give."""
    delay_s: Figure
    passed_on: Figure
    """As a share of the leader's rises, by size, in the items and the period in which they came."""
    since: str
    one_item: bool
    any_rival: bool = False
    """The rises answer one rival or another, of which the leader is one."""
    p: Probability


class RulePoint(Record):
    """A seller's price from this time on, and the price that its rule gives."""

    time: str
    price: float
    rule_price: Figure


class PriceRule(Record):
    """A formula that reproduces a firm's prices: the reference price, times `times`, plus `plus`."""

    follower: str
    basis: Basis
    rivals: tuple[str, ...]
    """The firms whose prices make the reference."""
    plus: Figure
    times: Figure
    changes: int
    fitted: int
    """Of those changes, how many the formula gives to within a tick."""
    rises: int
    rises_fitted: int
    chance: Figure
    """The share that the best formula gives from the reference as it stood at other times."""
    median_delay_s: Figure
    items: int
    """The figures describe this many items, from `start` to `end`."""
    start: str
    end: str
    delayed: bool = False
    """The reference had often moved again by the time of the change, so its recent prices count too."""
    partial: bool
    """The rule holds only in some of the items, or for part of the time."""
    summary: str
    market: str
    product: str
    seller: str
    points: tuple[RulePoint, ...] = ()
    """A stretch of that seller's prices, for a chart."""

    @property
    def share(self) -> float:
        return self.fitted / self.changes

    @property
    def rival(self) -> str | None:
        return self.rivals[0] if self.basis == "rival" else None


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
    rests_on: tuple[View, Probability] | None = omit_if_default(None)
    """For strong following, the surest view that shows it, and that view's p, corrected as `q` is."""
    item_noun: Literal["item", "neighbourhood"] = omit_if_default("item")
    """With a radius, each item is one outlet and the rivals around it."""
    summary: str
    """The answer in plain words."""
    needed: str | None = None
    """What would settle a pair that is left open."""
    claim: ClaimName | None = None
    extent: Extent | None = None
    """Where the claim, or the strong following, holds."""
    extent_share: Estimate | None = None
    """The share within a group of items, within one item, or among large rises."""
    least_size: Figure | None = None
    """The size from which a rise is large."""
    in_step: Estimate | None = None
    """The share of the leader's rises, by size, that the follower matched. A shared timetable counts."""
    in_step_window_s: Figure | None = None
    in_step_extent: Extent | None = None
    """Where the two are surely in step; null if they are not."""
    pass_through: Figure | None = omit_if_default(None)
    """The share of earlier moves that the follower takes on, where only a regression shows following."""
    timetables: tuple[Timetable, Timetable] | None = None
    """The leader's and the follower's, if both keep one."""
    repetition: Repetition | None = None
    basis: Basis = "rival"
    basket: tuple[str, ...] = ()
    """If the follower follows several rivals' combined price, those rivals. Shares are then of its rises."""
    evidence: tuple[Evidence, ...] = ()
    thin: bool = False
    """The leader made too few rises to judge, and none of them looks followed."""
    cause: Cause | None = None
    """Why strong following is no finding."""
    follows: bool = False
    """There is following beyond chance, of any size."""
    followed: Figure | None = None
    chance: Figure | None = None
    """The raw shares behind `share`: of rises that were followed, and at the same times of other weeks."""
    delay_s: tuple[float, float] | None = None
    """The delays at which `share` is measured."""
    match: Literal["any", "copy", "same"] = "copy"
    """How closely an answer had to fit the rise's size."""
    window_s: tuple[float, float] | None = None
    """The exact ends of the window in which answers were sought."""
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
        """Something shows. An undecided pair in which nothing does merely leaves a certificate unearned."""
        return self.is_strong or (self.follows and not self.is_cleared)

    @property
    def is_strong(self) -> bool:
        return self.status in ("finding", "follows", "moves_together")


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
    covered: Figure | None = None
    """The share of the price changes under audit that were made against cleared rivals."""
    least_covered: tuple[str, Figure] | None = None
    """The firm for which that share is lowest, and its share."""
    never_compared: tuple[str, ...] = ()
    """Firms that never met the client or, with no client, any rival."""
