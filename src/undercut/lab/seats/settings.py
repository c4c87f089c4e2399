"""Who sits in each firm's seat, from a study file's keys."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, JsonValue, model_validator

from undercut.agents.kinds import KINDS
from undercut.core.errors import InputError
from undercut.core.settings import Settings
from undercut.evidence.canonical import file_sha256
from undercut.lab.dotted_keys import flatten, nest
from undercut.lab.policies import PolicySource
from undercut.lab.seats.user_code import UserClass, blaming
from undercut.markets.market import build_market
from undercut.markets.rules import MarketRules
from undercut.markets.settings import RulesSettings
from undercut.markets.state_market import StateMarket

MAX_INTERVAL = 1_000_000


class SeatOptions(Settings):
    """The keys that a seat of any kind has."""

    kind: str = "q-learning"
    interval: int = Field(1, ge=1, le=MAX_INTERVAL)
    offset: int = Field(0, ge=0)
    """It prices in round 0, and in the rounds that leave this remainder."""
    trained: Literal["together", "apart"] = "together"
    """Apart: against copies of itself, in a market where every firm is like it."""
    policy: PolicySource | None = None

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.offset >= self.interval:
            raise ValueError("'offset' must be below 'interval'")
        return self


class SeatSettings(SeatOptions):
    keywords: dict[str, JsonValue] = {}
    """For its class."""
    code: UserClass | None = None

    @property
    def agent(self) -> Any:
        return self.code.load() if self.code else KINDS[self.kind].agent

    def record(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"keywords", "code"}) | self.keywords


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

    def build_market(self) -> StateMarket:
        return _state_market(self.market, self.rules)


@lru_cache(maxsize=64)
def _state_market(settings: RulesSettings, code: UserClass | None) -> StateMarket:
    if code is None:
        return StateMarket(settings)
    shape, market = code.load(), build_market(settings.plain())
    with blaming(code.label):
        if not (inspect.isclass(shape) and issubclass(shape, MarketRules)):
            raise InputError("a market's rules must be a subclass of undercut.MarketRules.")
        # It gets arrays of its own, since other cells share this market.
        own = replace(market, costs=market.costs.copy(), prices=market.prices.copy())
        rules = shape(own, **settings.parameters)
        rules.market = own
        return StateMarket(settings, rules)


@cache
def seat_fields() -> frozenset[str]:
    """Every key that a seat of a built-in kind can have."""
    shapes: list[type[Settings]] = [SeatOptions, *(kind.settings for kind in KINDS.values())]
    return frozenset(name for shape in shapes for name in shape.model_fields)


def parse_lineup(
    values: Mapping[str, Any], market: RulesSettings, folder: Path
) -> tuple[LineupSettings, set[str]]:
    """From a cell's full keys, of which the later prevail. Also the keys that some seat took.

    A seat takes its own keys and those of [agent], as far as its kind has them.
    """
    numbers = [str(firm + 1) for firm in range(market.firms)]
    for key in values:
        head, number, *rest = key.split(".")
        if head == "seats" and not (number in numbers and rest):
            raise InputError(
                f"'{key}' is not a seat's setting. Write seats.N.KEY, with N from 1 to {len(numbers)}."
            )
    seats, taken = [], set()
    for firm, number in enumerate(numbers):
        offered = {
            key: key.removeprefix(prefix)
            for key in values
            for prefix in ("agent.", f"seats.{number}.")
            if key.startswith(prefix)
        }
        with blaming(f"seat {number}"):
            seat, keys = _parse_seat(values, offered, folder)
            seats.append(in_turns(seat, firm, market.firms))
        taken |= keys
    rules = UserClass.named(market.rules, folder) if market.rules else None
    market = market.model_copy(update={"rules": rules.label if rules else None})
    return LineupSettings(seats=tuple(seats), market=market, rules=rules), taken


def lineup_of(market: Mapping[str, Any], *seats: Mapping[str, Any]) -> LineupSettings:
    """From the keys of [market] and of each of [[seats]]. A seat that is left out has a Q-learner."""
    values = dict(flatten({"seats": {str(number): seat for number, seat in enumerate(seats, 1)}}))
    lineup, taken = parse_lineup(values, RulesSettings.parse(market, "market"), Path.cwd())
    refuse_untaken(key for key in values if key not in taken)
    return lineup


def _parse_seat(
    values: Mapping[str, Any], offered: Mapping[str, str], folder: Path
) -> tuple[SeatSettings, set[str]]:
    """`offered` leads from full keys to the seat's own names for them."""
    kind = str(["q-learning", *(values[key] for key, name in offered.items() if name == "kind")][-1])
    code = UserClass.named(kind, folder) if ":" in kind else None
    if not code and kind not in KINDS:
        raise InputError(
            f"'{kind}' is not a known kind for a seat. Give FILE.py:CLASS, or one of: {', '.join(KINDS)}."
        )
    known, takes_any = _keywords_of(code) if code else (set(KINDS[kind].settings.model_fields), False)
    options, keywords, taken = {}, {}, set()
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
        taken.add(key)
    seat = SeatOptions.parse(nest(options) | {"kind": code.label if code else kind}, kind)
    given = (
        nest(keywords) if code else KINDS[kind].settings.parse(nest(keywords), kind).model_dump(mode="json")
    )
    parts = dict(seat) | {
        "policy": seat.policy and _found(seat.policy, folder),
        "keywords": given,
        "code": code,
    }
    return SeatSettings.parse(parts, kind), taken


def _keywords_of(code: UserClass) -> tuple[set[str], bool]:
    """Those that follow `market` and `rng`, and whether it takes any other."""
    parameters = list(inspect.signature(code.load()).parameters.values())
    return {one.name for one in parameters[2:]}, any(one.kind is one.VAR_KEYWORD for one in parameters)


def _found(policy: PolicySource, folder: Path) -> PolicySource:
    typed = Path(policy.file).expanduser()
    path = (folder / typed).resolve()
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. A study saves one with --set export.policies=N.")
    shown = typed.name if typed.is_absolute() else typed.as_posix()
    return policy.model_copy(update={"file": shown, "path": path, "sha256": file_sha256(path)})


def in_turns(seat: SeatSettings, firm: int, firms: int) -> SeatSettings:
    if seat.code or seat.keywords.get("moves") != "alternating":
        return seat
    if seat.interval > 1:
        raise InputError("alternating moves set the 'interval'. Leave one of the two out.")
    return seat.model_copy(update={"interval": firms, "offset": firm})


def refuse_untaken(keys: Iterable[str]) -> None:
    for key in keys:
        name = key.rpartition(".")[2]
        near = [one for one in get_close_matches(name, sorted(seat_fields()), n=1) if one != name]
        advice = f"Did you mean '{near[0]}'?" if near else "Remove it, or check the seat's kind."
        raise InputError(f"'{key}' is not a known setting of any agent that it could apply to. {advice}")
