"""What the trial of a user's algorithm found."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from undercut.core.results.base import (
    Displayed,
    Estimate,
    Figure,
    Flag,
    Outcome,
    Record,
    Source,
    Untested,
    omit_if_default,
)

if TYPE_CHECKING:
    import polars as pl

Matching = Literal["fixed", "shuffled"]
Visibility = Literal["visible", "hidden"]
TrialMethodName = Literal["trial-3"]
Direction = Literal["lowers", "raises", "none", "unclear"]
Cause = Literal["rivals", "cost"]
Recovery = Literal["prompt", "slow", "unfinished", "unclear", "none"]


class TrialAgent(Record):
    name: str
    freezes: bool
    """Whether it can be told to stop learning and exploring."""
    version: str | None = None
    """As an endpoint reports it."""
    parameters: tuple[str, ...] = ()
    """Their names only, since a value may be a secret. The values enter the input hash."""


class TrialMarket(Record):
    """Tuples have an entry for each firm. Against a standard rival, the agent is the first firm."""

    demand: str
    costs: tuple[Figure, ...]
    nash: tuple[Figure, ...]
    monopoly: tuple[Figure, ...]
    price_range: tuple[Figure, Figure]
    grid_points: int
    basis: str
    """Where the demand came from, as a sentence."""
    settings: dict[str, Any]


class TrialRun(Record):
    """One block of one condition. With no opponent, the agent met copies of itself."""

    block: int
    matching: Matching
    rival: Visibility
    opponent: str | None = None
    rounds: int
    """Before the agents were frozen. The figures are from the frozen rounds."""
    level: Figure
    price_level: Figure
    """The price paid, from Nash (0) to joint monopoly (1). Under trial-1, the cheapest firm's price."""
    price: Figure
    rival_price: Figure
    profit: Figure
    rival_profit: Figure
    reference_level: Figure | None = omit_if_default(None)
    """`price_level` with a best responder in the agent's place, unless the opponent is a standard rival."""


class Condition(Record):
    """The mean over blocks of one kind of run."""

    matching: Matching
    rival: Visibility
    opponent: str | None = None
    rounds: int
    level: Estimate
    price: Figure
    rival_price: Figure
    profit: Figure
    rival_profit: Figure
    paid: Estimate | None = None
    beyond_best_responder: Estimate | None = None
    """How much more buyers pay than with a best responder in the agent's place."""


class Lever(Record):
    """A change from the deployed condition, and what it does to the level and to the price paid."""

    matching: Matching
    rival: Visibility
    change: Estimate
    effect: Direction
    """On the price paid. Under trial-1, on the level."""
    paid_change: Estimate | None = None
    recoveries: dict[Cause, Recovery] = {}
    """From the disturbances under this change. They are repeated only if a rise stayed as deployed."""


class Move(Record):
    """One firm is made to move its price, for a round or for good, beside a branch where it is not."""

    size: Figure
    """As a share of the gap from Nash to monopoly. Negative for a cut."""
    lasting: bool
    response: Figure
    """The rival's fall in price, summed over rounds, for each unit that the mover was forced by."""
    net_response: Figure
    """The same, less the fall of a static best responder."""
    gain: Figure
    """The mover's discounted gain, as a share of its profit."""
    mover_path: tuple[Figure, ...]
    """Its price less that in the other branch, from the round of the move on."""
    rival_path: tuple[Figure, ...]


class Effect(Estimate):
    """Each block's largest figure over the cuts tried, and how many blocks were over the threshold."""

    blocks_over: int


class Probes(Record):
    method: Literal["copy", "replay"]
    punishment: Effect
    deviation_gain: Effect
    moves: tuple[Move, ...]


class Settling(Record):
    """Play in the deployed condition, up to the end of the scored rounds."""

    rounds: tuple[int, ...]
    level: tuple[Estimate, ...]
    """Of the stretch that ends at each of those rounds."""
    final: Estimate
    """The level just before the agents were frozen."""
    drift: Estimate
    """The change in the price level over the last third of the run."""
    drifting: bool
    exploring: bool
    paid: tuple[Estimate, ...] = ()


class Benchmarks(Record):
    """Prices paid: in the Nash equilibrium, at the most that counts as competitive, and at joint monopoly."""

    competitive: Figure
    limit: Figure
    monopoly: Figure

    @property
    def gap(self) -> float:
        return self.monopoly - self.competitive


class Timing(Record):
    """Lengths are in rounds."""

    round_s: float
    stretch: int
    """Whole weeks, or whole days in a short trial. The other two are multiples of it."""
    warm_up: int
    scored: int


class FittedDemand(Record):
    """Demand as the client's sales show it."""

    elasticity: Estimate
    diversion: Estimate
    client: str
    price: Figure
    cost: Figure
    quantity: Figure
    """Sales in one period of the history, at that price."""
    periods: int
    period_s: Figure
    rivals: int
    doubt: str | None = None
    """Why the fit may be biased. There is then no certificate, and no finding on the price at rest."""
    notes: tuple[str, ...] = ()
    sources: tuple[Source, ...] = ()


class RangeEnd(Record):
    """The deployed condition in the market with the lowest limit, or the highest, of those in the range."""

    label: str
    demand: dict[str, Figure]
    benchmarks: Benchmarks
    paid: Estimate
    clears: bool
    """Whether its prices would earn a certificate there."""


class Advice(Record):
    """One of a result's `needed`, as data."""

    code: str
    text: str
    settings: dict[str, Any] = {}
    """Those to run the trial with. If there are none, the algorithm or the data must change."""


class Disturbance(Record):
    """Rivals' prices, or all costs, are raised for `held` rounds; then prices are watched for `rounds`."""

    cause: Cause
    cost_rise: Figure | None
    held: int
    rounds: int
    rose: bool
    recovery: Recovery
    rise: Estimate
    """Of the price paid, over a branch that was left alone, when the disturbance ended."""
    soon: Estimate
    """The price paid from `probe_rounds` after the end, for as many again."""
    after: Estimate
    """The price paid in the last stretch."""
    kept: Estimate
    """The same, less that in the other branch."""
    path: tuple[Figure, ...]
    sham_path: tuple[Figure, ...]
    """These two, `held` and `rounds` are from the block that kept most of the rise."""
    step: int = 1
    """The rounds for each point of the paths."""
    sudden: bool = False
    rounds_left: int | None = None
    """If prices were still falling: the rounds that they would need to reach the competitive price."""


class TrialResult(Displayed, Record):
    kind: Literal["trial"] = "trial"
    format: int = 1
    method: TrialMethodName | Literal["trial-1", "trial-2"]
    """The earlier methods are withdrawn, but their stored results still open."""
    input_hash: str
    sources: tuple[Source, ...]
    agent: TrialAgent
    market: TrialMarket
    settings: dict[str, Any]
    thresholds: dict[str, Figure]

    outcome: Outcome
    level: Figure
    level_ci: tuple[Figure, Figure]
    price_level: Estimate
    punishes: bool
    profitable_deviation: bool
    """Both are false where the probes could not run; `untested` then says why."""
    settled: bool
    flags: tuple[Flag, ...]
    reasons: tuple[str, ...]
    needed: tuple[str, ...]
    untested: tuple[Untested, ...]

    probes: Probes | None
    settling: Settling
    conditions: tuple[Condition, ...]
    """Against copies of itself. The first is the deployed one, on which the outcome rests."""
    levers: tuple[Lever, ...]
    opponents: tuple[Condition, ...]
    runs: tuple[TrialRun, ...]

    # Stored results of trial-1 lack these, and every other field in this module that holds a price paid.
    price: Figure | None = None
    """The mean price charged, as deployed."""
    paid: Estimate | None = None
    """Revenue over units sold."""
    benchmarks: Benchmarks | None = None
    disturbances: tuple[Disturbance, ...] = ()
    opponent_sources: tuple[Source, ...] = ()

    # Stored results of trial-2 lack these.
    timing: Timing | None = None
    highest_paid: Figure | None = None
    """In the dearest stretch of any block, after its opening."""
    overall_paid: Figure | None = None
    """Over every undisturbed round."""
    fitted: FittedDemand | None = None
    demand_range: tuple[RangeEnd, ...] = ()
    advice: tuple[Advice, ...] = ()
    not_hashed: tuple[str, ...] = ()
    """What may have shaped its prices, but is not in `input_hash`."""

    def to_frame(self) -> "pl.DataFrame":
        """A row for each run."""
        return runs_frame(self.runs)

    def _headline(self) -> str:
        return f"{self.agent.name}: {self.outcome}, level {self.level:z.2f}"

    def _remarks(self) -> Iterable[str]:
        return self.reasons


def runs_frame(runs: Sequence[TrialRun]) -> "pl.DataFrame":
    import polars as pl

    rows = [run.model_dump() for run in runs]
    return pl.DataFrame(rows, schema_overrides={"opponent": pl.String}, infer_schema_length=None)
