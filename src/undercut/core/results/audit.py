"""An audit's result.json, and its flat tables."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, PrivateAttr, SerializerFunctionWrapHandler, model_serializer

from undercut.core.errors import InputError
from undercut.core.results.base import (
    Check,
    Displayed,
    Estimate,
    Figure,
    Flag,
    Outcome,
    Probability,
    Reading,
    Record,
    Source,
    omit_if_default,
)
from undercut.core.results.exhibit_tables import (
    change_frame,
    harm_frame,
    interval_cells,
    interval_names,
    leader_frame,
    level_frame,
    round_frame,
)
from undercut.core.results.exhibits import Exhibits
from undercut.core.results.firms import FirmPair, PriceRule, Scope
from undercut.core.results.markets import (
    Coverage as Coverage,  # docs/extending.md imports these two from here
)
from undercut.core.results.markets import MarketResult as MarketResult
from undercut.core.results.markets import PairResult
from undercut.core.text import count, is_period
from undercut.core.withdrawn import WITHDRAWN

MethodName = Literal["undercut-3", "aac-0.3.0"]
"""The methods that this release can run."""
TableName = Literal[
    "markets", "firms", "pairs", "rules", "events", "rounds", "leaders", "changes", "levels", "harm"
]
TABLES: tuple[TableName, ...] = get_args(TableName)
MOST_EVENTS_OVER = 1_000_000
"""A limit on the rows of events may be passed by this many, so that the last pair of firms is whole."""
_INDICES = (
    *("ppi", "lead", "reaction_speed", "ratchet", "floor_rigidity", "null_significance", "risk"),
    *("follow_rate", "median_latency_s"),
)
_CHANCE_INDICES = ("ppi", "follow_rate", "median_latency_s", "ratchet")
_CONDUCT = ("rises", "cuts", "resolution_s", "detectable_excess", "detectable_delay_s")
_DELAYS = ("delay_from_s", "delay_to_s")


class Delegation(Record):
    """How people treated an algorithm's recommendations. Moves are fractions of the previous price."""

    decisions: int
    acceptance_rate: Figure
    longest_streak: int
    median_accepted_move: Figure | None = None
    median_rejected_move: Figure | None = None
    review: Check
    """Whether the rejected moves were the larger ones, as they would be if someone looked."""


class FeatureScore(Record):
    """One input of a pricing model, as its name and tags describe it."""

    name: str
    score: Figure
    competitor: bool
    non_public: bool
    """The name rule: a competitor term and a private term, with no public marker."""
    shared_provenance: bool
    transaction_level: bool
    age_days: float | None = None


class Commingling(Record):
    index: Figure
    features_screened: int
    features: tuple[FeatureScore, ...]
    """Those that score or that name a competitor, highest score first."""


class SellerResult(Record):
    """What the delegation and commingling screens store about a seller."""

    seller: str
    risk: Figure | None = None
    flags: tuple[Flag, ...] = ()
    delegation: Delegation | None = None
    commingling: Commingling | None = None
    reasons: dict[str, str] = {}
    """For each screen that is null, why."""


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
    """The test for a shared pricing vendor. Effects are fractions of the price."""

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


if TYPE_CHECKING:
    import polars as pl


def _known_method(name: str) -> str:
    if name not in get_args(MethodName) and name not in WITHDRAWN:
        raise ValueError(f"this release knows no method called {name!r}")
    return name


StoredMethodName = Annotated[str, AfterValidator(_known_method)]
"""A stored result may also name a method that has since been withdrawn."""


@dataclass(frozen=True)
class _Recomputed:
    make: Callable[[float], "pl.DataFrame"] | None = field(default=None, compare=False)


class AuditResult(Displayed, Record):
    format: Literal[1] = 1
    kind: Literal["audit"] = "audit"
    method: StoredMethodName
    input_hash: str
    sources: tuple[Source, ...]
    outcome: Outcome
    reasons: tuple[str, ...]
    client: str | None = None
    start: str
    end: str
    markets: tuple[MarketResult, ...]
    firms: tuple[FirmPair, ...] = ()
    """Each ordered pair of firms that meet: the gravest first, and then by the share followed."""
    rules: tuple[PriceRule, ...] = omit_if_default(())
    """For each firm whose prices a formula on its rivals' reproduces, that formula."""
    scope: Scope | None = omit_if_default(None)
    vendors: VendorTest | None = omit_if_default(None)
    exhibits: Exhibits = omit_if_default(Exhibits())
    labels: dict[str, str] = omit_if_default({})
    """The name to show for a seller, where that is not its own."""
    sellers: tuple[SellerResult, ...] = ()
    risk: Figure | None = None
    expected_false_findings: Figure | None = None
    """At most this many markets would have findings, on average, if all were competitive."""
    hypotheses: dict[str, str] = {}
    """The null hypothesis of each check, by name."""
    notes: tuple[str, ...] = ()
    limits: tuple[str, ...]
    options: dict[str, Any]
    """The options that replay needs; side files are named as in `sources`."""
    parameters: dict[str, Any]
    """The method's constants."""
    reading: Reading
    side_readings: dict[str, Reading] = {}
    """How the side files were read."""

    _events: "_Recomputed" = PrivateAttr(default_factory=lambda: _Recomputed())

    def with_events(self, events: Callable[[float], "pl.DataFrame"]) -> Self:
        """The table of events is too large to store, so it is made from the prices when it is asked for."""
        self._events = _Recomputed(events)
        return self

    @model_serializer(mode="wrap")
    def _without_firms_where_none_are_judged(self, write: SerializerFunctionWrapHandler) -> Any:
        """A method that judges firms always lists them, even if none meet. The others never do."""
        written = write(self)
        if self.scope is None:
            written.pop("firms", None)
        return written

    def stored(self) -> dict[str, Any]:
        """The long lists are iterators, so that only one record at a time is in memory twice."""
        fields = self.model_dump(mode="json", exclude={"markets", "firms"})
        fields["markets"] = (market.stored() for market in self.markets)
        if self.scope:
            fields["firms"] = (pair.stored() for pair in self.firms)
        return fields

    def ranked(self) -> list[MarketResult]:
        """The markets, strongest evidence first."""
        return sorted(self.markets, key=lambda market: market.rank)

    @property
    def has_events(self) -> bool:
        return self._events.make is not None

    def event_rows(self, enough_rows: float = math.inf) -> "pl.DataFrame":
        """The scored rises, pair by pair, until a pair brings the rows to `enough_rows`."""
        if self._events.make is None:
            raise InputError(
                "The table of events is made from the prices, which this result does not hold. Audit them "
                "again with audit_prices and the default method, and ask that result for it.",
                code="events_need_prices",
            )
        return self._events.make(enough_rows)

    def to_frame(self, rows: TableName = "markets") -> "pl.DataFrame":
        """One of the result's tables, which docs/reports.md and docs/exhibits.md describe."""
        if rows not in _FRAMES:
            raise InputError(
                "to_frame() takes one of {names}, not {rows!r}.",
                code="bad_choice",
                names=", ".join(TABLES),
                rows=rows,
            )
        return _FRAMES[rows](self)

    def _headline(self) -> str:
        firms = f"{count(self.scope.firms, 'firm')}, " if self.scope else ""
        return f"{self.outcome}, {firms}{count(len(self.markets), 'market')}, method {self.method}"

    def _preview(self) -> tuple["pl.DataFrame", str]:

        return (_firm_preview(self), 'to_frame("firms")') if self.firms else super()._preview()

    def _remarks(self) -> tuple[str, ...]:
        return self.reasons


_PLACE = {"rank": int, "market": str, "product": str, "outcome": str}
_MARKET_SCHEMA = (
    _PLACE
    | {"flags": str, "sellers": int, "pairs": int, "pairs_tested": int, "level_tested": bool}
    | dict.fromkeys(("p", "q", "risk", *interval_names("overcharge")), float)
    | dict.fromkeys((*interval_names("deviation_gain"), "latitude", "longitude"), float)
)
_PAIR_SCHEMA = (
    _PLACE
    | dict.fromkeys(("leader", "follower", "status", "flags"), str)
    | dict.fromkeys((*_INDICES, *(f"chance_{name}" for name in _CHANCE_INDICES)), float)
    | {name: int if name in ("rises", "cuts") else float for name in _CONDUCT}
    | dict.fromkeys((*interval_names("excess"), *_DELAYS, "smallest_q"), float)
    | {"not_computed": str}
)
_FIRM_SCHEMA = (
    dict.fromkeys(("leader", "follower", "status"), str)
    | {"items": int, "rises": int}
    | dict.fromkeys((*interval_names("share"), "bound", "median_delay_s"), float)
    | dict.fromkeys((*interval_names("since"), "until"), str)
    | dict.fromkeys(("p", "q", "followed", "chance", "longest_delay_s"), float)
    | dict.fromkeys(("claim", "extent", "cause", "summary", "needed"), str)
    | dict.fromkeys(interval_names("in_step"), float)
    | {"basis": str, "thin": bool}
)
_RULE_SCHEMA = (
    dict.fromkeys(("follower", "basis", "rival"), str)
    | dict.fromkeys(("plus", "times", "share", "chance", "median_delay_s"), float)
    | dict.fromkeys(("fitted", "changes", "rises_fitted", "rises", "items"), int)
    | dict.fromkeys(("rivals", "summary"), str)
)


def _place(market: MarketResult) -> dict[str, Any]:
    return {name: getattr(market, name) for name in _PLACE}


def _market_row(market: MarketResult) -> dict[str, Any]:
    return {
        **_place(market),
        **{name: getattr(market, name) for name in ("level_tested", "p", "q", "risk")},
        "flags": " ".join(dict.fromkeys(flag.name for flag in market.flags)) or None,
        "sellers": len(market.sellers),
        "pairs": market.coverage.pairs,
        "pairs_tested": market.coverage.pairs_tested,
        **interval_cells("overcharge", market.level.overcharge),
        **interval_cells("deviation_gain", market.level.deviation_gain),
        **dict(zip(("latitude", "longitude"), market.location or (), strict=False)),
    }


def _pair_row(pair: PairResult) -> dict[str, Any]:
    row = {
        **{name: getattr(pair, name) for name in ("leader", "follower", "status")},
        **vars(pair.indices),
        "smallest_q": pair.smallest_q,
        "not_computed": " | ".join(f"{name}: {reason}" for name, reason in sorted(pair.reasons.items()))
        or None,
    }
    if conduct := pair.conduct:
        row |= {f"chance_{name}": getattr(conduct.chance, name) for name in _CHANCE_INDICES}
        row |= {name: getattr(conduct, name) for name in _CONDUCT} | interval_cells("excess", conduct.excess)
        row |= zip(_DELAYS, conduct.delay_s or (), strict=False)
    return row


def _market_frame(result: AuditResult) -> "pl.DataFrame":
    import polars as pl

    return pl.DataFrame([_market_row(market) for market in result.ranked()], schema=_MARKET_SCHEMA)


def _pair_frame(result: AuditResult) -> "pl.DataFrame":
    import polars as pl

    rows = []
    for market in result.ranked():
        flags: dict[tuple[str | None, str | None], list[str]] = {}
        for flag in market.flags:
            flags.setdefault((flag.rival, flag.seller), []).append(flag.name)
        for pair in market.pairs:
            names = " ".join(flags.get((pair.leader, pair.follower), ())) or None
            rows.append(_place(market) | _pair_row(pair) | {"flags": names})
    frame = pl.DataFrame(rows, schema=_PAIR_SCHEMA)
    # A method that judges no firms, such as aac-0.3.0, keeps the columns that it was released with.
    return _with_origin(frame, result) if result.scope else frame


def _firm_row(pair: FirmPair) -> dict[str, Any]:
    row = {name: value for name, value in vars(pair).items() if name in _FIRM_SCHEMA}
    until = {"until": pair.until and pair.until.estimate}
    row |= interval_cells("share", pair.share) | interval_cells("in_step", pair.in_step)
    return row | interval_cells("since", pair.since) | until


def _firm_frame(result: AuditResult) -> "pl.DataFrame":
    import polars as pl

    frame = pl.DataFrame([_firm_row(pair) for pair in result.firms], schema=_FIRM_SCHEMA)
    return _with_origin(frame.with_columns(pair=pl.int_range(1, pl.len() + 1)), result)


def _rule_frame(result: AuditResult) -> "pl.DataFrame":
    import polars as pl

    rows = [
        {name: getattr(rule, name) for name in _RULE_SCHEMA} | {"rivals": " | ".join(rule.rivals)}
        for rule in result.rules
    ]
    return _with_origin(pl.DataFrame(rows, schema=_RULE_SCHEMA), result)


def _firm_preview(result: AuditResult) -> "pl.DataFrame":
    """The columns that answer the question, with the names that readers know."""
    import polars as pl

    names = pl.col("leader", "follower").replace(result.labels)
    return _firm_frame(result).select(names, "status", *interval_names("share"), "median_delay_s", "since")


def _with_origin(frame: "pl.DataFrame", result: AuditResult) -> "pl.DataFrame":
    import polars as pl

    return frame.with_columns(method=pl.lit(result.method), input_hash=pl.lit(result.input_hash))


_FRAMES: dict[TableName, Callable[[AuditResult], "pl.DataFrame"]] = {
    "markets": _market_frame,
    "pairs": _pair_frame,
    "firms": _firm_frame,
    "rules": _rule_frame,
    "events": AuditResult.event_rows,
    "rounds": lambda result: round_frame(result.exhibits, is_period(result.start)),
    "leaders": lambda result: leader_frame(result.exhibits),
    "changes": lambda result: change_frame(result.exhibits),
    "levels": lambda result: level_frame(result.ranked()),
    "harm": lambda result: harm_frame(result.exhibits),
}
