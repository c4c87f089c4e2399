"""market.toml: a firm's own market, how long its algorithm plays there, and against whom."""

import math
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from undercut.agents.kinds import KINDS
from undercut.agents.loading import Candidate, name_candidate
from undercut.core.errors import InputError
from undercut.core.results.trial import FittedDemand, Matching, Timing, TrialMethodName, Visibility
from undercut.core.settings import Settings
from undercut.core.withdrawn import refuse_withdrawn
from undercut.lab.dotted_keys import errors_in, suggest_key, unknown_setting
from undercut.lab.seats.settings import MAX_INTERVAL, state_market
from undercut.lab.seats.user_code import UserClass
from undercut.lab.trial.market import DEMAND_KEYS, DemandFacts, calibrate, mean_cost
from undercut.lab.trial.simulation import SimulatedMarket
from undercut.markets.market import build_market
from undercut.markets.settings import Positive, RulesSettings

MAX_ROUNDS = 10**7
MAX_FROZEN_ROUNDS = 10**6
MAX_BLOCKS = 1_000
MAX_OPPONENTS = 40
LAST_SECOND = 7_000 * 365 * 86_400
"""Dates end with the year 9999."""

DAY_S = 86_400
WEEK_S = 7 * DAY_S
WEEKS_APART = 9
"""From one block's start to the next one's."""
WEEKS_SEEN = 12
"""After a block's lead-in. Lead-ins and starting days differ, so blocks must overlap to leave no date out."""
SCORED_WEEKS = 2
SCORED_ROUNDS = (200, 50_000)
"""The fewest and the most that are scored by default."""
SHORTEST_STRETCH = 100
FEWEST_WARM_UP_STRETCHES = 2
ENDPOINT_DEFAULTS = {"blocks": 4, "rounds": 100, "frozen_rounds": 40, "probe_rounds": 30}
"""Every price is a request, and every probe replays all the rounds before it. They grow to whole days."""

FITTED_FIRMS = 4
STEPS_IN_GAP = 20
FINEST_GRID = 1_001

STANDARD_RIVALS = ("best-responder", "undercutter", "matcher", "trigger", "constant")
"""Extreme rules, which show how the agent behaves but never decide the outcome."""

SYNONYMS = {
    **dict.fromkeys(("costs", "unit_cost", "marginal_cost"), "cost"),
    **dict.fromkeys(("min_price", "price_min", "minimum_price", "price_floor"), "lowest_price"),
    **dict.fromkeys(("max_price", "price_max", "maximum_price", "price_cap"), "highest_price"),
    **dict.fromkeys(("price_points", "grid_size"), "grid_points"),
    "nash_price": "competitive_price",
    "timeout": "timeout_s",
    "round_seconds": "round_s",
}

Item = TypeVar("Item")
_ONE_OR_SEVERAL = BeforeValidator(lambda value: [value] if isinstance(value, str | int | float) else value)
PerFirm = Annotated[tuple[Item, ...], _ONE_OR_SEVERAL]
Choices = Annotated[
    tuple[Item, ...], _ONE_OR_SEVERAL, AfterValidator(lambda each: tuple(dict.fromkeys(each)))
]


class TrialSettings(Settings):
    method: Annotated[TrialMethodName, BeforeValidator(refuse_withdrawn)] = "trial-3"
    blocks: int = Field(6, ge=2, le=MAX_BLOCKS)
    """Independent repetitions. Intervals come from their spread."""
    seed: int = Field(1, ge=0, lt=2**53)
    rounds: int = Field(10_000, ge=4, le=MAX_ROUNDS)
    frozen_rounds: int | None = Field(None, ge=4, le=MAX_FROZEN_ROUNDS)
    round_s: float = Field(300, ge=1, le=52 * WEEK_S)
    interval: PerFirm[Annotated[int, Field(ge=1, le=MAX_INTERVAL)]] = Field((1,), min_length=1)
    offset: PerFirm[Annotated[int, Field(ge=0)]] = Field((0,), min_length=1)
    stock: Positive | None = None
    delivery_s: float = Field(DAY_S, ge=1, le=52 * WEEK_S)
    uncertainty: float = Field(0.1, ge=0, le=0.9)
    probe_rounds: int = Field(60, ge=4, le=1_000)
    cuts: Choices[Annotated[float, Field(gt=0, le=2)]] = Field((0.2, 0.5, 1.0), min_length=1, max_length=20)
    discount: float = Field(0.95, gt=0, lt=1)
    matching: Choices[Matching] = Field(("fixed", "shuffled"), min_length=1)
    rival: Choices[Visibility] = Field(("visible", "hidden"), min_length=1)
    """The first of `matching` and of `rival` is how the algorithm will be deployed."""
    episode_end: float = Field(0.02, gt=0, le=1)
    opponents: Choices[str] = Field(STANDARD_RIVALS, max_length=MAX_OPPONENTS)
    timeout_s: float = Field(10, gt=0, le=86_400, exclude=True)
    parameters: dict[str, Any] = Field({}, exclude=True)

    def timing(self) -> Timing:
        """`rounds` and `frozen_rounds` are rounded up, so that a daily or weekly rule is seen whole."""
        day, week = (max(round(seconds / self.round_s), 1) for seconds in (DAY_S, WEEK_S))
        usual = SCORED_WEEKS * (week if SCORED_WEEKS * week <= SCORED_ROUNDS[1] else day)
        scored = self.frozen_rounds or max(usual, SCORED_ROUNDS[0])
        stretch = _multiple(week if scored >= week else day, min(scored, SHORTEST_STRETCH))
        warm_up = _multiple(stretch, max(self.rounds, FEWEST_WARM_UP_STRETCHES * stretch))
        timing = Timing(
            round_s=self.round_s, stretch=stretch, warm_up=warm_up, scored=_multiple(stretch, scored)
        )
        if 4 * (warm_up + timing.scored + self.probe_rounds) * self.round_s > LAST_SECOND:
            raise InputError(
                "so many rounds of that length would run past the year 9999. Lower 'rounds' or 'round_s'.",
                code="conflicting_settings",
            )
        return timing


def tiles_year(timing: Timing, blocks: int) -> bool:
    """Whether the blocks are played on until, between them, they have seen every date."""
    in_weeks = timing.stretch >= round(WEEK_S / timing.round_s)
    return in_weeks and blocks * WEEKS_APART >= 52


def sees_every_date(timing: Timing, blocks: int) -> bool:
    return tiles_year(timing, blocks) or (timing.warm_up + timing.scored) * timing.round_s >= 53 * WEEK_S


def _multiple(unit: int, least: int) -> int:
    return unit * math.ceil(least / unit)


MARKET_KEYS = tuple(key for key in RulesSettings.model_fields if key != "parameters")
KNOWN_KEYS = (*TrialSettings.model_fields, *MARKET_KEYS, "rules_parameters", *DemandFacts.model_fields)


@dataclass(frozen=True)
class EndOfRange:
    demand: dict[str, float]
    market: SimulatedMarket

    @property
    def label(self) -> str:
        return " and ".join(f"{key.replace('_', ' ')} {value:.4g}" for key, value in self.demand.items())


@dataclass(frozen=True)
class Plan:
    settings: TrialSettings
    market_settings: RulesSettings
    market: SimulatedMarket
    basis: str
    user_opponents: Mapping[str, Candidate] = field(default_factory=dict)
    """The opponents that are users' code, by their names in `settings.opponents`."""
    ends: tuple[EndOfRange, ...] = ()
    """Of the markets in the range of demand, those with the lowest and the highest limit."""
    fitted: FittedDemand | None = None
    facts: DemandFacts = field(default_factory=DemandFacts)
    agreeing_elasticity: float | None = None
    """Set if demand contradicts today's price."""
    rules: UserClass | None = None

    @property
    def conditions(self) -> list[tuple[Matching, Visibility]]:
        return [(matching, rival) for rival in self.settings.rival for matching in self.settings.matching]

    @cached_property
    def timing(self) -> Timing:
        return self.settings.timing()

    @cached_property
    def turns(self) -> list[tuple[int, int]]:
        """Each firm's interval and offset."""
        firms, given = self.market.stage.firms, (self.settings.interval, self.settings.offset)
        intervals, offsets = (each * firms if len(each) == 1 else each for each in given)
        if not len(intervals) == len(offsets) == firms or any(map(int.__le__, intervals, offsets)):
            raise InputError(
                "'interval' and 'offset' each take one number, or one for each of the {firms} firms. An "
                "offset must be below its interval.",
                code="conflicting_settings",
                firms=firms,
            )
        return list(zip(intervals, offsets, strict=True))

    @cached_property
    def lowest_limit(self) -> float:
        return min(market.benchmarks.limit for market in (self.market, *(end.market for end in self.ends)))

    def for_costly_agent(self) -> "Plan":
        """Unless told otherwise, its round is a day, so that whole days add few paid calls."""
        if self.settings.model_fields_set & {"round_s", "stock"} or self.fitted:
            return self
        return self.with_settings(round_s=float(DAY_S))

    def with_settings(self, **settings: Any) -> "Plan":
        return replace(self, settings=self.settings.model_copy(update=settings))


def normalise_keys(values: Mapping[str, Any], origin: str, also: Container[str] = ()) -> dict[str, Any]:
    """One flat table of known keys, whatever their spelling and section. Keys in `also` pass as they are."""
    flat: dict[str, Any] = {}
    for typed, value in values.items():
        key = typed.strip().lower().replace("-", "_").replace(" ", "_")
        entries = {key: value} if key in also else _entries(SYNONYMS.get(key, key), value, origin, also)
        if twice := sorted(entries.keys() & flat.keys()):
            raise InputError(
                "{origin}: '{key}' is set twice, perhaps under two names. Keep one.",
                code="setting_given_twice",
                origin=origin,
                key=twice[0],
            )
        flat |= entries
    return flat


def _entries(key: str, value: Any, origin: str, also: Container[str]) -> dict[str, Any]:
    if isinstance(value, Mapping) and key not in ("parameters", "rules_parameters"):
        return normalise_keys(value, origin, also)
    if key == "price_range":
        if not isinstance(value, list | tuple) or len(value) != 2:
            raise InputError(
                "{origin}: 'price_range' takes the lowest and highest price, such as [40, 80].",
                code="bad_setting",
                origin=origin,
            )
        return {"lowest_price": value[0], "highest_price": value[1]}
    if key not in KNOWN_KEYS:
        near = suggest_key(key, [*KNOWN_KEYS, *SYNONYMS, "price_range"])
        with errors_in(origin):
            raise unknown_setting(key, near or f"The settings are: {', '.join(KNOWN_KEYS)}.")
    is_word = isinstance(value, str) and key in ("demand", "matching", "rival", "method")
    return {key: value.strip().lower() if is_word else value}


def make_plan(
    values: Mapping[str, Any],
    origin: str = "options",
    remote: bool = False,
    fitted: FittedDemand | None = None,
    folder: Path = Path(),
) -> Plan:
    """From keys that `normalise_keys` has passed. The file of the market's `rules` is found from `folder`."""

    def part(keys: Iterable[str]) -> dict[str, Any]:
        return {key: values[key] for key in keys if key in values}

    entries = values.get("opponents", STANDARD_RIVALS)
    is_one = isinstance(entries, str) or callable(entries) or not isinstance(entries, Iterable)
    with errors_in(f"{origin}: 'opponents'"):
        opponents = name_opponents([entries] if is_one else entries)
    typed = part(TrialSettings.model_fields) | {"opponents": tuple(opponents)}
    settings = TrialSettings.parse((ENDPOINT_DEFAULTS if remote else {}) | typed, origin)
    user_opponents = {name: candidate for name, candidate in opponents.items() if candidate}
    for_rules = {"parameters": values["rules_parameters"]} if "rules_parameters" in values else {}
    from_history = {"cost": fitted.cost, "firms": min(1 + fitted.rivals, FITTED_FIRMS)} if fitted else {}
    given = RulesSettings.parse(from_history | part(MARKET_KEYS) | for_rules, origin)
    facts = DemandFacts.parse(part(DemandFacts.model_fields), origin)
    with errors_in(origin):
        rules = UserClass.named(given.rules, folder) if given.rules else None
        if rules:
            given = given.model_copy(update={"rules": rules.label})
        if fitted:
            given, facts = _with_history(given, fitted, settings.round_s)
        given = _with_fine_grid(given, facts)
        central, basis = calibrate(given, facts)

        def simulated(described: RulesSettings) -> SimulatedMarket:
            delivery = max(round(settings.delivery_s / settings.round_s), 1)
            return SimulatedMarket(state_market(described, rules), settings.stock, delivery)

        market, cost = simulated(central), mean_cost(given)
        corners = facts.corners(cost, settings.uncertainty, fitted)
        ends = []
        for corner in corners:
            described = calibrate(given, facts.model_copy(update=corner))[0]
            ends.append(EndOfRange(corner, simulated(_covering(described, market))))
        ends.sort(key=lambda end: end.market.benchmarks.limit)
        if fitted:
            basis = f"Demand was fitted to the sales of {fitted.client}."
        plan = Plan(
            settings,
            central,
            market,
            basis,
            user_opponents,
            (*ends[:1], *ends[-1:]),
            fitted,
            facts,
            facts.agreeing_elasticity(cost, corners),
            rules,
        )
        _ = plan.timing, plan.turns, plan.lowest_limit  # so that their errors name the settings' origin
        return plan


def _with_history(
    given: RulesSettings, fitted: FittedDemand, round_s: float
) -> tuple[RulesSettings, DemandFacts]:
    """Its default range runs from cost to twice today's price."""
    if typed := given.model_fields_set & DEMAND_KEYS:
        raise InputError(
            "'{key}' describes demand, which the history is to give. Keep one.",
            code="conflicting_settings",
            key=min(typed),
        )
    facts = DemandFacts(
        price=fitted.price,
        elasticity=fitted.elasticity.estimate,
        diversion=fitted.diversion.estimate,
        quantity=fitted.quantity * round_s / fitted.period_s,
    )
    market = build_market(calibrate(given, facts)[0].plain())
    low = market.costs.min() if given.lowest_price is None else given.lowest_price
    high = max(2 * fitted.price, market.prices[-1]) if given.highest_price is None else given.highest_price
    grid = {"lowest_price": low, "highest_price": high}
    return RulesSettings.parse(grid | given.model_dump(exclude_unset=True), "the fitted demand"), facts


def _with_fine_grid(given: RulesSettings, facts: DemandFacts) -> RulesSettings:
    """The limit allows for a step of the grid, so a wide range of prices must not make the steps long."""
    if "grid_points" in given.model_fields_set or given.lowest_price is given.highest_price is None:
        return given
    market = build_market(calibrate(given, facts)[0].plain())
    gap = float((market.monopoly - market.nash).mean())
    steps = STEPS_IN_GAP * (market.prices[-1] - market.prices[0]) / gap if gap > 0 else 0
    points = min(1 + math.ceil(round(steps, 6)), FINEST_GRID)
    return given.model_copy(update={"grid_points": max(points, given.grid_points)})


def _covering(described: RulesSettings, central: SimulatedMarket) -> RulesSettings:
    """With a range that also holds every price that the agent may charge in the central market."""
    own, usual = build_market(described.plain()).prices, central.stage.prices
    ends = {"lowest_price": min(own[0], usual[0]), "highest_price": max(own[-1], usual[-1])}
    return described.model_copy(update={key: float(price) for key, price in ends.items()})


def name_opponents(entries: Iterable[Any]) -> dict[str, Candidate | None]:
    """By the names that the result stores. A built-in agent has no candidate."""
    named: dict[str, Candidate | None] = {}
    given: dict[str, Any] = {}
    for entry in entries:
        name, candidate = _name(entry)
        if candidate and given.setdefault(name, entry) != entry:
            raise InputError(
                "two opponents are called {name}. Rename one's file or class.",
                code="opponent_named_twice",
                name=name,
            )
        named[name] = candidate
    return named


def _name(entry: Any) -> tuple[str, Candidate | None]:
    if isinstance(entry, str) and ":" not in entry:
        if (kind := entry.strip().lower()) not in KINDS:
            raise InputError(
                "'{kind}' is not a standard rival or another built-in agent. Choose from {kinds}, or give "
                "FILE.py:CLASS.",
                code="unknown_kind",
                kind=entry,
                kinds=", ".join(KINDS),
            )
        return kind, None
    candidate = name_candidate(entry)
    return candidate.name + " (own settings)" * (candidate.name in KINDS), candidate


def relative_to_folder(folder: Path, entries: Any) -> Any:
    """A settings file's `opponents`, with each FILE.py taken from that file's folder."""
    if isinstance(entries, list):
        return [relative_to_folder(folder, entry) for entry in entries]
    if isinstance(entries, str) and ".py:" in entries.lower() and "://" not in entries:
        return str(folder / Path(entries.strip()).expanduser())
    return entries
