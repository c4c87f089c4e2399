"""What the price-level tests store about a market.

Figures are fractions, but for prices and costs, which are in the file's money. Times are ISO 8601 in the
audit's time zone, or period numbers. Each `p` is corrected for all the level tests in the market. Under
undercut-2 so is the end of each interval that decides a finding, which makes intervals 95% or more.
"""

from typing import Literal

from undercut.core.results.base import Estimate, Figure, Probability, Record, omit_if_default

Measure = Literal["margin", "price", "dispersion"]
Variation = Literal["own moves", "costs and instruments", "pooled sales"]


class Period(Record):
    """A stretch of time, first and last day included."""

    start: str
    end: str


class Comparison(Record):
    """An actual series beside its benchmark, thinned for a plot."""

    times: tuple[str, ...]
    actual: tuple[Figure, ...]
    benchmark: tuple[Figure, ...]
    in_reference: tuple[bool, ...]


class ReferenceTest(Record):
    """Prices outside the reference period, against what the reference period predicts."""

    overcharge: Estimate
    """Actual price over benchmark price, less one."""
    p: Probability
    finding: bool = False
    controls: tuple[str, ...]
    """What the benchmark allows for, such as "cost" and "peer markets"."""
    reference_periods: int
    periods: int
    pass_through: Estimate | None = None
    """In the reference period: the lasting change in price for each unit of cost."""
    pass_through_change: Estimate | None = None
    flagged: tuple[Period, ...] = ()
    """Where prices stood well above the benchmark. A description, not a test."""
    assumptions: tuple[str, ...]
    plot: Comparison | None = None
    inflation: Figure | None = omit_if_default(None)
    """With no deflator, the overcharge that ordinary inflation could explain. A finding must exceed it."""
    tax: Figure | None = omit_if_default(None)
    """With no taxes on file, what steps that all sellers took at once could explain. It adds to that bar."""


class PeerTest(Record):
    """One measure against the other markets of the product, outside any reference period.

    Margin is a share of price, and its gap is a difference of shares. The gap in price or in dispersion is
    relative: -0.9 is nine tenths below the peers. High margins or prices, and low dispersion, are evidence.
    """

    measure: Measure
    actual: Figure
    benchmark: Figure
    gap: Estimate
    change: Estimate | None = None
    """Difference in differences: the gap less the gap in the reference period. If present, `p` tests it."""
    p: Probability
    finding: bool = False
    rank: int
    """Of this market among itself and its peers, by what `p` tests. 1 is the most suspect."""
    peers: int
    flagged: tuple[Period, ...] = ()
    """Where the market stood well apart from its peers. A description, not a test."""
    assumptions: tuple[str, ...]
    plot: Comparison | None = None


class ProfitCurve(Record):
    """Profit against own price with rivals' prices fixed, as a multiple of profit at the usual price."""

    prices: tuple[Figure, ...]
    profit: tuple[Figure, ...]
    low: tuple[Figure, ...]
    high: tuple[Figure, ...]


class Elasticity(Record):
    """Of one product's sales to its own price, with all other prices fixed."""

    name: str
    elasticity: Estimate
    margin: Figure


class Pooled(Record):
    """What a firm's demand was measured over. Its gain is from one cut across all of that."""

    markets: int
    products: int
    revenue_share: Figure
    """Of the firm's revenue in the file, that of the products whose demand could be measured."""
    promotions: Literal["none", "recorded", "unrecorded"]
    elasticities: tuple[Elasticity, ...]
    """Of the firm's best sellers in this market."""


class DeviationTest(Record):
    """What one seller would gain by cutting its price alone. Sellers with one owner count as one."""

    seller: str
    gain: Estimate
    """From the best cut within the prices observed, as a share of profit."""
    p: Probability
    finding: bool = False
    bounded: bool
    """The gain is shown to be under 1% of profit."""
    caveat: str | None = None
    """Why the gain, though small, does not count as bounded."""
    price: Figure
    """The usual price: the one to mark on the plot."""
    best_price: Figure
    cost: Figure
    justifying_cost: Figure | None = None
    """The lowest unit cost at which no cut would gain over 1%. Null if the stated cost is one such."""
    elasticity: Figure
    variation: Variation
    """Which price changes the demand curve was measured from."""
    periods: int
    moves: int
    """Periods in which the price moved apart from rivals' prices."""
    during: Period
    assumptions: tuple[str, ...]
    plot: ProfitCurve | None = None
    pooled: Pooled | None = omit_if_default(None)


class JointTest(Record):
    """Whether a cut would pay for the market's sellers on average."""

    sellers: int
    response: Estimate
    """Elasticity times margin: the percent rise in sales for each 1% of margin given up. Competition is 1."""
    bar: Figure
    """A finding needs the whole interval above this."""
    gain: Estimate
    p: Probability
    finding: bool = False


class Shift(Record):
    """A lasting step, dated with no reference period."""

    measure: Measure
    date: str
    """The start of the first period at the new level."""
    ci: tuple[str, str]
    before: Figure
    after: Figure
    """Both are medians of the nearby periods."""
    p: Probability
    same_day: str | None = None
    """The day on which every seller took the step, if there is one."""


class Course(Record):
    """How the margin, or with no costs the price, ran over time. Stored if it shifted or ended high."""

    measure: Measure
    shifts: tuple[Shift, ...]
    high: Period | None = None
    """From the first to the last stretch in which it stood high."""
    high_stretches: int = 0
    ends_high: bool = False
    plainly_high: bool = False
    """The plotted figure is itself high by the end of them, with no allowance for costs or peers."""
    plot: Comparison | None = None
    """Its benchmark is the usual value between shifts."""
    dispersion_plot: Comparison | None = None
    """The same for the spread of prices, if that shifted."""


class OverchargeBound(Record):
    """The mean overcharge that a comparison rules out: the top of its 95% interval, rounded up."""

    at_most: Figure
    against: Literal["reference", "peers"]


class GainBound(Record):
    """The gain from a price cut that the sales rule out, for every seller tested."""

    at_most: Figure
    """As a share of profit: the top of the highest seller's 95% interval, rounded up."""
    cut: Figure
    """It holds for cuts up to this share of the price. Deeper ones were not observed for every seller."""
    sellers: int
    sellers_untested: int


class Level(Record):
    overcharge: Estimate | None = None
    deviation_gain: Estimate | None = None
    """That of `joint` where it alone has a finding, and otherwise that of the first of `deviations`."""
    reasons: dict[str, str] = {}
    """For each figure that is null, why, and which column or option would enable it."""
    reference: ReferenceTest | None = None
    peers: tuple[PeerTest, ...] = ()
    deviations: tuple[DeviationTest, ...] = ()
    """The strongest evidence first."""
    joint: JointTest | None = omit_if_default(None)
    course: Course | None = omit_if_default(None)
    overcharge_bound: OverchargeBound | None = omit_if_default(None)
    gain_bound: GainBound | None = omit_if_default(None)
    """What a certificate rules out. Each is null if its test did not run, or the level has a finding."""
