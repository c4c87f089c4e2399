"""What an audit stores for each market, and for each pair of sellers in it."""

from typing import Literal

from undercut.core.results.base import Check, Estimate, Figure, Flag, Outcome, Probability, Record, Untested
from undercut.core.results.level import Level

NULL_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)

PairStatus = Literal["finding", "responsive", "clear", "untested"]
LATENCY_EDGES_S = (10, 30, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 24 * 3600)
"""Inclusive upper edges of the latency histogram's bins. One more bin holds longer latencies."""


class SimulatedNull(Record):
    """The parallelism index in one simulated competitive world."""

    name: str
    p: Probability
    quantiles: tuple[Figure, ...]
    """At 5%, 25%, 50%, 75% and 95%."""


class HorizonParallelism(Record):
    """The parallelism index over windows of one length."""

    seconds: int
    ppi: Figure | None
    """Null when every window was skipped."""
    windows: int
    skipped: int
    """Windows left out because a price was constant in them."""
    lag_counts: tuple[int, ...]
    """How many windows did best at each lag, from -3 to +3 steps. Positive: the follower moved later."""


class AnsweredChanges(Record):
    """The leader's material price changes, and those that the follower answered."""

    rises: int
    cuts: int
    rises_followed: int
    cuts_followed: int
    quick: int
    """Answers under the automated-agent threshold."""


class AacDetail(Record):
    """What method aac-0.3.0 stores about a pair beyond its indices."""

    step_s: int
    returns: int = 0
    """The grid's length."""
    coarsened: bool = False
    headline_s: int | None = None
    """The window length behind the pair's PPI."""
    horizons: tuple[HorizonParallelism, ...] = ()
    best_lags: tuple[int, ...] = ()
    """Of each window behind the pair's PPI, in time order."""
    granger_lag: int | None = None
    perfect_lead: bool = False
    """The leader's past returns predict the follower's exactly."""
    asymmetry: Figure | None = None
    """The summed response to the leader's rises, less that to its cuts."""
    events: AnsweredChanges | None = None
    nulls: tuple[SimulatedNull, ...] = ()


class Episode(Record):
    """A leader's price change and the follower's answer, as they stand in the source file.

    Times are ISO 8601 in the audit's time zone, or period numbers.
    """

    leader_time: str
    leader_from: float
    leader_to: float
    follower_time: str
    follower_from: float
    follower_to: float
    latency_s: float


class Horizon(Record):
    """The share of the leader's rises that were followed within `seconds`, and chance's share."""

    seconds: float
    observed: Figure
    chance: Figure


class ChanceIndices(Record):
    """The familiar indices when the follower's prices are moved to other weeks."""

    ppi: Figure | None = None
    follow_rate: Figure | None = None
    median_latency_s: Figure | None = None
    ratchet: Figure | None = None


class Conduct(Record):
    """One seller's responses to one rival, beside what chance gives."""

    rises: int
    cuts: int
    resolution_s: float
    """Reactions quicker than this cannot be told from the way that prices were recorded."""
    chance: ChanceIndices
    excess: Estimate | None = None
    """Of the rises that chance would leave unanswered, the share followed at `delay_s`."""
    delay_s: tuple[float, float] | None = None
    """The delays with the strongest evidence, or the reference delays where there is none."""
    longest_delay_s: float | None = None
    detectable_excess: Figure | None = None
    """The smallest share that these data would have shown four times in five, at `detectable_delay_s`."""
    detectable_delay_s: float | None = None
    # Kept only for findings and responsive pairs, or in small audits, to keep a country's result small.
    horizons: tuple[Horizon, ...] = ()
    chance_latency_counts: tuple[Figure, ...] = ()
    episodes: tuple[Episode, ...] = ()


class Marker(Record):
    """A description of how sellers price. It informs the reader and decides nothing."""

    name: str
    summary: str
    seller: str | None = None
    time: str | None = None
    p: Probability | None = None
    figures: dict[str, Figure] = {}


class Indices(Record):
    ppi: Figure | None = None
    lead: Figure | None = None
    reaction_speed: Figure | None = None
    ratchet: Figure | None = None
    floor_rigidity: Figure | None = None
    null_significance: Figure | None = None
    risk: Figure | None = None
    follow_rate: Figure | None = None
    median_latency_s: Figure | None = None


class PairResult(Record):
    """How `follower` responds to `leader`."""

    leader: str
    follower: str
    status: PairStatus
    indices: Indices
    reasons: dict[str, str] = {}
    """For each index that is null, why."""
    checks: tuple[Check, ...] = ()
    latency_counts: tuple[int, ...] = ()
    conduct: Conduct | None = None
    aac: AacDetail | None = None

    @property
    def smallest_q(self) -> float | None:
        return min((check.q for check in self.checks if check.q is not None), default=None)


class Coverage(Record):
    """What an outcome rests on. Pairs are ordered: two rivals make two."""

    pairs: int
    pairs_tested: int
    detectable_excess: Figure | None = None
    """The smallest share of rises followed beyond chance that every tested pair would have shown."""
    detectable_delay_s: float | None = None
    resolution_s: float | None = None
    longest_delay_s: float | None = None


class MarketResult(Record):
    market: str
    product: str
    outcome: Outcome
    reasons: tuple[str, ...]
    """Why this outcome, in plain words."""
    needed: tuple[str, ...] = ()
    """The data that would settle an inconclusive market."""
    level_tested: bool = False
    flags: tuple[Flag, ...] = ()
    pairs: tuple[PairResult, ...] = ()
    level: Level = Level()
    sellers: tuple[str, ...]
    start: str
    end: str
    coverage: Coverage
    untested: tuple[Untested, ...] = ()
    markers: tuple[Marker, ...] = ()
    rank: int = 1
    """1 is the market with the strongest evidence."""
    p: Probability | None = None
    """Corrected for every test in this market."""
    q: Probability | None = None
    """False discovery rate across the audit's markets."""
    risk: Figure | None = None
    location: tuple[float, float] | None = None
    """Latitude and longitude."""
