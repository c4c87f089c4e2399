"""Who sits in each firm's seat, from a study file's keys."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, InstanceOf, JsonValue, model_validator

from undercut.agents.guard import CLEARING, timed
from undercut.agents.kinds import KINDS
from undercut.agents.language.model import ModelSettings
from undercut.agents.language.prompted import ModelLink, SeatedPromptSettings, seated_agent
from undercut.agents.protocol import PricerFactory
from undercut.core.errors import InputError
from undercut.core.settings import Settings
from undercut.evidence.canonical import file_sha256
from undercut.lab.auction import AuctionRules
from undercut.lab.dotted_keys import flatten, nest, suggest_key
from undercut.lab.policies import PolicySource, no_policy_file
from undercut.lab.seats.user_code import UserClass, faults_of
from undercut.markets.market import build_market
from undercut.markets.rules import MarketRules
from undercut.markets.settings import RulesSettings
from undercut.markets.state_market import StateMarket

MAX_INTERVAL = 1_000_000
PROMPTED = "prompted"
BUILT_IN_RULES = {"auction": AuctionRules}


class SeatOptions(Settings):
    """The keys that a seat of any kind has."""

    kind: str = "q-learning"
    interval: int = Field(1, ge=1, le=MAX_INTERVAL)
    offset: int = Field(0, ge=0)
    """The agent prices in round 0, and whenever the round modulo `interval` equals this."""
    trained: Literal["together", "apart"] = "together"
    """An agent trained apart learns against copies of itself, in a market where all firms are like it."""
    policy: PolicySource | None = None

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.offset >= self.interval:
            raise InputError("'offset' must be below 'interval'.", code="conflicting_settings")
        return self


class SeatSettings(SeatOptions):
    keywords: dict[str, JsonValue] = {}
    """The keyword arguments for the agent's class."""
    code: UserClass | None = None
    prompted: SeatedPromptSettings | None = None
    """A language model's settings, including those that stay out of `keywords` and so out of the hash."""
    link: InstanceOf[ModelLink] | None = None
    """Its connection, which the engine adds for each run."""

    @property
    def agent(self) -> Any:
        if self.prompted:
            return seated_agent
        return self.code.load() if self.code else KINDS[self.kind].agent

    def factory(self, agent: int, seed: int) -> PricerFactory:
        if self.prompted:
            return partial(seated_agent, self.prompted, self.link, agent, seed)
        return partial(self.agent, **self.keywords)

    def record(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include=set(SeatOptions.model_fields)) | self.keywords


class LineupSettings(Settings):
    seats: tuple[SeatSettings, ...]
    market: RulesSettings
    rules: UserClass | None = None

    @property
    def alike(self) -> bool:
        return all(seat == self.seats[0] for seat in self.seats)

    @property
    def classes(self) -> list[UserClass]:
        return [code for code in (self.rules, *(seat.code for seat in self.seats)) if code]

    @property
    def models(self) -> list[ModelSettings]:
        return [seat.prompted.model for seat in self.seats if seat.prompted]

    def build_market(self) -> StateMarket:
        return state_market(self.market, self.rules)


@lru_cache(maxsize=64)
def state_market(settings: RulesSettings, code: UserClass | None) -> StateMarket:
    if not settings.rules:
        return StateMarket(settings)
    rules_class = code.load() if code else BUILT_IN_RULES[settings.rules]
    market = build_market(settings.plain())
    with faults_of(settings.rules):
        if not (inspect.isclass(rules_class) and issubclass(rules_class, MarketRules)):
            raise InputError(
                "a market's rules must be a subclass of undercut.MarketRules.", code="invalid_rules"
            )
        # It gets arrays of its own, since other cells share this market.
        own = replace(market, costs=market.costs.copy(), prices=market.prices.copy())
        rules = timed(CLEARING, partial(rules_class, own, **settings.parameters))
        rules.market = own
        for method in ("step", "costs", "equilibria"):
            setattr(rules, method, partial(timed, CLEARING, getattr(rules, method)))
        return StateMarket(settings, rules)


@cache
def seat_fields() -> frozenset[str]:
    """Every key that a seat of a built-in kind can have."""
    models: list[type[Settings]] = [SeatOptions, *(kind.settings for kind in KINDS.values())]
    return frozenset(name for model in models for name in model.model_fields)


def parse_lineup(
    values: Mapping[str, Any], market: RulesSettings, folder: Path, run_code: bool = True
) -> tuple[LineupSettings, set[str]]:
    """Read the seats from a cell's settings. Also return the keys that at least one seat used.

    A seat uses its own keys and those of [agent] that its kind has. Later keys override earlier ones.
    Without `run_code`, a user's class is taken to accept any keyword.
    """
    numbers = [str(firm + 1) for firm in range(market.firms)]
    for key in values:
        head, number, *rest = key.split(".")
        if head == "seats" and not (number in numbers and rest):
            raise InputError(
                "'{key}' is not a seat's setting. Write seats.N.KEY, with N from 1 to {firms}.",
                code="unknown_setting",
                key=key,
                firms=len(numbers),
            )
    seats, used = [], set()
    for firm, number in enumerate(numbers):
        offered = {
            key: key.removeprefix(prefix)
            for key in values
            for prefix in ("agent.", f"seats.{number}.")
            if key.startswith(prefix)
        }
        with faults_of(f"seat {number}"):
            seat, keys = _parse_seat(values, offered, folder, run_code)
            seats.append(with_turn_taking(seat, firm, market.firms))
        used |= keys
    rules = None
    if market.rules and market.rules not in BUILT_IN_RULES:
        rules = UserClass.named(market.rules, folder, run_code)
        market = market.model_copy(update={"rules": rules.label})
    return LineupSettings(seats=tuple(seats), market=market, rules=rules), used


def numbered_seats(seats: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The seats' settings as a section, whose keys flatten to "seats.1.kind" and so on."""
    return {"seats": {str(number): seat for number, seat in enumerate(seats, 1)}}


def lineup_of(market: Mapping[str, Any], *seats: Mapping[str, Any]) -> LineupSettings:
    """Make a line-up from the keys of [market] and of each seat. A seat left out gets a Q-learner."""
    values = dict(flatten(numbered_seats(seats)))
    lineup, used = parse_lineup(values, RulesSettings.parse(market, "market"), Path.cwd())
    refuse_unused_keys(key for key in values if key not in used)
    return lineup


def _parse_seat(
    values: Mapping[str, Any], offered: Mapping[str, str], folder: Path, run_code: bool
) -> tuple[SeatSettings, set[str]]:
    """`offered` maps full keys to the seat's own names for them."""
    kind = str(["q-learning", *(values[key] for key, name in offered.items() if name == "kind")][-1])
    code = UserClass.named(kind, folder, run_code) if ":" in kind else None
    if not code and kind not in (*KINDS, PROMPTED):
        raise InputError(
            "'{kind}' is not a known kind for a seat. Give FILE.py:CLASS, or one of: {choices}.",
            code="unknown_kind",
            kind=kind,
            choices=", ".join([*KINDS, PROMPTED]),
        )
    if code:
        known, takes_any = _keywords_of(code) if run_code else (set[str](), True)
    else:
        known, takes_any = set(_settings_of(kind).model_fields), False
    options, keywords, used = {}, {}, set()
    for key, name in offered.items():
        head = name.partition(".")[0]
        if head in SeatOptions.model_fields:
            options[name] = values[key]
        elif code and head == "parameters":
            keywords[name.removeprefix("parameters.")] = values[key]
        elif head in known or (takes_any and not (key.startswith("agent.") and head in seat_fields())):
            keywords[name] = values[key]
        else:
            continue
        used.add(key)
    seat = SeatOptions.parse(nest(options) | {"kind": code.label if code else kind}, kind)
    settings = None if code else _settings_of(kind).parse(nest(keywords), kind)
    found = {
        "policy": seat.policy and _located(seat.policy, folder),
        "keywords": settings.model_dump(mode="json") if settings else nest(keywords),
        "code": code,
        "prompted": settings if kind == PROMPTED else None,
    }
    return SeatSettings.parse(dict(seat) | found, kind), used


def _settings_of(kind: str) -> type[Settings]:
    return SeatedPromptSettings if kind == PROMPTED else KINDS[kind].settings


def _keywords_of(code: UserClass) -> tuple[set[str], bool]:
    """The class's parameters after `market` and `rng`, and whether it also takes any other keyword."""
    parameters = list(inspect.signature(code.load()).parameters.values())
    return {one.name for one in parameters[2:]}, any(one.kind is one.VAR_KEYWORD for one in parameters)


def _located(policy: PolicySource, folder: Path) -> PolicySource:
    typed = Path(policy.file).expanduser()
    path = (folder / typed).resolve()
    if not path.is_file():
        raise no_policy_file(path)
    shown = typed.name if typed.is_absolute() else typed.as_posix()
    return policy.model_copy(update={"file": shown, "path": path, "sha256": file_sha256(path)})


def with_turn_taking(seat: SeatSettings, firm: int, firms: int) -> SeatSettings:
    if seat.code or seat.keywords.get("moves") != "alternating":
        return seat
    if seat.interval > 1:
        raise InputError(
            "alternating moves set the 'interval'. Leave one of the two out.", code="conflicting_settings"
        )
    return seat.model_copy(update={"interval": firms, "offset": firm})


def refuse_unused_keys(keys: Iterable[str]) -> None:
    for key in keys:
        raise InputError(
            "'{key}' is not a known setting of any agent that it could apply to. {remedy}",
            code="unknown_setting",
            key=key,
            remedy=suggest_key(key.rpartition(".")[2], seat_fields())
            or "Remove it, or check the seat's kind.",
        )
