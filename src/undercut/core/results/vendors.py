"""What the test for a shared pricing vendor stores. Effects are fractions of the price."""

from undercut.core.results.base import Estimate, Figure, Outcome, Probability, Record


class EventQuarter(Record):
    """The effect in one quarter around the time that rivals joined a seller's vendor."""

    quarter: int
    """0 holds the first three months. The last stands for all later ones too."""
    effect: Estimate
    """Against the time more than a year before."""


class VendorUse(Record):
    vendor: str
    sellers: int
    markets_shared: int
    """In which two rivals used it at the same time."""


class VendorTest(Record):
    outcome: Outcome
    summary: str
    effect: Estimate | None = None
    """On a user's price, when all its rivals use its own vendor rather than another. Null if not measured."""
    p: Probability | None = None
    pre_trend_p: Probability | None = None
    """For no effect in the year before."""
    event_study: tuple[EventQuarter, ...] = ()
    adoption: Estimate | None = None
    """A user's price after adopting any vendor. A description: better software alone can raise it."""
    vendors: tuple[VendorUse, ...]
    """The most used first."""
    sellers: int
    markets: int
    effective_markets: Figure | None = None
    """How many independent markets or owners the estimate rests on."""
    months: int
    assumptions: tuple[str, ...]
