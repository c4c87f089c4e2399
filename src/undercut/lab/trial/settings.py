"""market.toml: a firm's own market, how long its algorithm plays there, and against whom."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from undercut.agents.kinds import KINDS
from undercut.agents.loading import Candidate, name_candidate
from undercut.core.errors import InputError
from undercut.core.results.trial import Matching, TrialMethodName, Visibility
from undercut.core.settings import Settings
from undercut.core.withdrawn import refuse_withdrawn
from undercut.lab.dotted_keys import errors_in, suggest_key, unknown_setting
from undercut.lab.trial.market import DemandFacts, calibrate
from undercut.markets.market import Market, build_market
from undercut.markets.settings import MarketSettings

MAX_ROUNDS = 10**7
MAX_BLOCKS = 1_000
MAX_OPPONENTS = 40
RECOVERY_ROUNDS = 1_000
ENDPOINT_DEFAULTS = {"blocks": 4, "rounds": 100, "frozen_rounds": 40, "probe_rounds": 30}
"""Every price is a request, and every probe replays all the rounds before it."""

STANDARD_RIVALS = ("best-responder", "undercutter", "matcher", "trigger", "constant")
"""Extreme rules, which show how the agent behaves but never decide the outcome."""

SYNONYMS = {
    **dict.fromkeys(("costs", "unit_cost", "marginal_cost"), "cost"),
    **dict.fromkeys(("min_price", "price_min", "minimum_price", "price_floor"), "lowest_price"),
    **dict.fromkeys(("max_price", "price_max", "maximum_price", "price_cap"), "highest_price"),
    **dict.fromkeys(("price_points", "grid_size"), "grid_points"),
    "nash_price": "competitive_price",
    "timeout": "timeout_s",
}

Item = TypeVar("Item")
Choices = Annotated[
    tuple[Item, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str | int | float) else value),
    AfterValidator(lambda values: tuple(dict.fromkeys(values))),
]


class TrialSettings(Settings):
    method: Annotated[TrialMethodName, BeforeValidator(refuse_withdrawn)] = "trial-2"
    blocks: int = Field(6, ge=2, le=MAX_BLOCKS)
    """Independent repetitions. Intervals come from their spread."""
    seed: int = Field(1, ge=0, lt=2**53)
    rounds: int = Field(10_000, ge=4, le=MAX_ROUNDS)
    frozen_rounds: int = Field(200, ge=4, le=100_000)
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

    @property
    def recovery_rounds(self) -> int:
        """How long prices are watched after a disturbance, which itself lasts `probe_rounds`."""
        return max(2 * self.probe_rounds, min(self.rounds, RECOVERY_ROUNDS))


KNOWN_KEYS = (*TrialSettings.model_fields, *MarketSettings.model_fields, *DemandFacts.model_fields)


@dataclass(frozen=True)
class Plan:
    settings: TrialSettings
    market_settings: MarketSettings
    market: Market
    basis: str
    user_opponents: Mapping[str, Candidate] = field(default_factory=dict)
    """The opponents that are users' code, by their names in `settings.opponents`."""

    @property
    def conditions(self) -> list[tuple[Matching, Visibility]]:
        return [(matching, rival) for rival in self.settings.rival for matching in self.settings.matching]


def normalise_keys(values: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """One flat table of known keys, whatever their spelling and whichever section they stood in."""
    flat: dict[str, Any] = {}
    for typed, value in values.items():
        key = typed.strip().lower().replace("-", "_").replace(" ", "_")
        entries = _entries(SYNONYMS.get(key, key), value, origin)
        if twice := sorted(entries.keys() & flat.keys()):
            raise InputError(
                "{origin}: '{key}' is set twice, perhaps under two names. Keep one.",
                code="setting_given_twice",
                origin=origin,
                key=twice[0],
            )
        flat |= entries
    return flat


def _entries(key: str, value: Any, origin: str) -> dict[str, Any]:
    if isinstance(value, Mapping) and key != "parameters":
        return normalise_keys(value, origin)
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


def make_plan(values: Mapping[str, Any], origin: str = "options", remote: bool = False) -> Plan:
    """From keys that `normalise_keys` has passed."""

    def part(shape: type[Settings]) -> dict[str, Any]:
        return {key: value for key, value in values.items() if key in shape.model_fields}

    entries = values.get("opponents", STANDARD_RIVALS)
    is_one = isinstance(entries, str) or callable(entries) or not isinstance(entries, Iterable)
    with errors_in(f"{origin}: 'opponents'"):
        opponents = name_opponents([entries] if is_one else entries)
    typed = part(TrialSettings) | {"opponents": tuple(opponents)}
    settings = TrialSettings.parse((ENDPOINT_DEFAULTS if remote else {}) | typed, origin)
    user_opponents = {name: candidate for name, candidate in opponents.items() if candidate}
    given = MarketSettings.parse(part(MarketSettings), origin)
    facts = DemandFacts.parse(part(DemandFacts), origin)
    with errors_in(origin):
        market_settings, basis = calibrate(given, facts)
        return Plan(settings, market_settings, build_market(market_settings), basis, user_opponents)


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
