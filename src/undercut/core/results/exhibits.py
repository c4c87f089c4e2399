"""The exhibits of an inquiry, as an audit stores them. They describe, and never change an outcome.

Times are ISO 8601 in the audit's time zone, or period numbers. Shares are fractions.
"""

from typing import Literal

from undercut.core.results.base import Estimate, Figure, Probability, Record, omit_if_default
from undercut.core.results.firms import Timetable

ALL_FIRMS = "all"

ChangeMeasure = Literal[
    "changes_per_day",
    "rises_per_day",
    "rise_size",
    "rise_hour",
    "rise_hour_concentration",
    "followed",
    "followed_by_chance",
    "spread",
    "price",
    "margin",
]


class FirmInRound(Record):
    firm: str
    outlets: int
    """Those that were trading at the time."""
    jumped: int
    first: str | None = None
    """When its first outlet jumped."""
    start: str | None = None
    """When a quarter of its outlets had."""
    price: float | None = None
    """The commonest new price."""
    jumps_s: tuple[float, ...] = omit_if_default(())
    """For a chart: each outlet's jump, in seconds after the round's first."""


class PriceRound(Record):
    """Jumps in price that came together in one area."""

    first: str
    middle: str
    """By this time half of the jumps had been made."""
    outlets: int
    jumped: int
    price: float
    held: bool
    """Most jumps kept half of their size for the area's `held_s`."""
    failed: bool
    """It was withdrawn before a third of the outlets had joined."""
    starter: str | None
    """The ranked firm that was first to a quarter of its outlets. Null if the records cannot tell."""
    first_mover: str | None
    """The firm of the very first outlet, of any size. Null if the records cannot tell."""
    firms: tuple[FirmInRound, ...]


class Standing(Record):
    """A firm's row in an area's league table. Failed rounds do not count."""

    firm: str
    outlets: int
    rounds: int
    """Those that a quarter of its outlets joined."""
    started: int
    first_to_tenth: int | None = omit_if_default(None)
    first_to_half: int | None = omit_if_default(None)
    """The rounds that it would have started if a start took these shares of its outlets."""
    moved_first: int
    """The rounds in which the very first outlet was its own."""
    median_behind_s: Figure | None
    """From the earliest start among the ranked firms to its own."""
    chance: Figure | None
    """How many rounds a firm of its size could start by chance."""
    p: Probability | None
    """Corrected for the other firms and areas. Null for a firm that is too small to be ranked."""
    leads: bool


class AreaRounds(Record):
    """The rounds of one product in one area."""

    area: str
    product: str
    markets: tuple[str, ...]
    """Those that were pooled, largest first. With a radius, each is a connected group of outlets."""
    outlets: int
    share: Figure
    """Of all the outlets that sell the product."""
    firms: int
    ranked_firms: int
    least_jump: Figure
    """The smallest rise that counts as a jump."""
    cycle_s: Figure
    """The usual time between an outlet's jumps."""
    held_s: Figure
    resolution_s: Figure
    timetable: Timetable | None
    rounds: tuple[PriceRound, ...]
    standings: tuple[Standing, ...]
    """The ranked firms first. In a very large audit, this and the rounds list only the largest firms."""

    @property
    def joined(self) -> list[PriceRound]:
        return [one for one in self.rounds if not one.failed]

    @property
    def leader(self) -> Standing | None:
        return next((one for one in self.standings if one.leads), None)


class MeasureChange(Record):
    firm: str | None
    """Null for all the firms together."""
    measure: ChangeMeasure
    before: Figure | None
    after: Figure | None
    change: Figure | None
    """After less before, and less `peers_change` if there is one."""
    ci: tuple[Figure, Figure] | None
    """Null if the periods are too few."""
    peers_change: Figure | None = None

    @property
    def is_clear(self) -> bool:
        return self.ci is not None and not self.ci[0] <= 0 <= self.ci[1]


class BeforeAndAfter(Record):
    date: str
    """The start of the first day after the event."""
    period_s: float
    periods: tuple[int, int]
    """How many periods of about that length lie on each side."""
    markets: int
    peers: int
    """The markets that the event did not touch, if changes are measured against them."""
    firms_left_out: int
    changes: tuple[MeasureChange, ...]
    warnings: tuple[str, ...]


class Harm(Record):
    """What one firm's buyers paid above the benchmark, in the file's money."""

    market: str
    product: str
    firm: str
    year: int | None
    """Null for numbered periods."""
    quantity: Figure | None
    sales: Figure | None
    harm: Estimate | None
    """These three are null with no quantities."""
    per_unit: Estimate


class Exhibits(Record):
    rounds: tuple[AreaRounds, ...] = ()
    """The areas that move in rounds, those with the most rising first."""
    in_rounds: Figure = 0.0
    """The share of all the series of prices that lie in those areas."""
    areas_left_out: int = 0
    """Smaller areas, which a very large audit did not search for rounds."""
    event: BeforeAndAfter | None = None
    harm: tuple[Harm, ...] = ()
