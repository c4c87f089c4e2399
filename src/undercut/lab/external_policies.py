"""Probing agents that were trained outside a study: saved policies, objects and functions."""

import inspect
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undercut.agents.protocol import MarketView, Observation, PricerFactory
from undercut.agents.rewind import Snapshot
from undercut.core.arrays import Floats
from undercut.core.errors import InputError
from undercut.core.results.study import ReplyMap
from undercut.lab.policies import SavedPolicy
from undercut.lab.population import PopulationSettings
from undercut.lab.seats import scoring
from undercut.lab.seats.scoring import final_measures, replies
from undercut.lab.seats.settings import BUILT_IN_RULES, SeatSettings, lineup_of
from undercut.lab.seats.training import LineupTrainer
from undercut.markets.state_market import StateMarket
from undercut.probes.players import mapped_prices
from undercut.probes.settings import ProbeSettings

UNKNOWN = -1.0
_WHY_UNMEASURED = {
    "swap": ("swap", "one market has no strangers"),
    "coupling": ("coupling", "one market has no strangers"),
    "shock": ("shock_fall", "the market has none"),
}
"""For each probe that may yield nothing: one of its measures, and why that would be missing."""


class Encoding:
    """The actions and observations of the PettingZoo environment.

    An action is a position on the grid or, if continuous, a price's place in the grid's range, from 0 to 1.
    An observation has the places of the firm's last price and its rivals', or −1 where they are unknown.
    Then come its cost, if that moves, and its signal, if the market has any, each scaled from 0 to 1.
    """

    def __init__(self, market: StateMarket, actions: str) -> None:
        if actions not in ("discrete", "continuous"):
            raise InputError("'actions' must be 'discrete' or 'continuous'.", code="invalid_setting")
        self.continuous, self._market = actions == "continuous", market.base
        self._lowest, self._highest = float(market.base.prices[0]), float(market.base.prices[-1])
        self._costs = (
            (market.costs.min(), np.ptp(market.costs)) if np.ptp(market.costs, axis=0).any() else None
        )
        self._last_signal, self._last_bin = market.rules.signals - 1, len(market.base.prices) - 1
        self.size = market.base.firms + bool(self._costs) + bool(self._last_signal)
        self.wanted = "from 0 to 1" if self.continuous else f"from 0 to {self._last_bin}, a whole number"

    def place(self, prices: Floats) -> Floats:
        if self.continuous:
            return (prices - self._lowest) / (self._highest - self._lowest)
        return self._market.bins(prices) / self._last_bin

    def observe(self, seen: Observation, cost: float, signal: int) -> NDArray[np.float32]:
        encoded = np.full(self.size, UNKNOWN, dtype=np.float32)
        if seen.own_price is not None:
            known = self.place(np.array([seen.own_price, *(seen.rival_prices or ())]))
            encoded[: len(known)] = known
        if self._costs:
            encoded[self._market.firms] = (cost - self._costs[0]) / self._costs[1]
        if self._last_signal:
            encoded[-1] = signal / self._last_signal
        return encoded

    def price(self, action: Any) -> float | None:
        """None if `action` is not one. It may be a number, or an array or tensor that holds one."""
        held = np.asarray(action, dtype=object)
        number: Any = held.item() if held.size == 1 else None
        if self.continuous and isinstance(number, Real) and 0 <= float(number) <= 1:
            return min(self._lowest + float(number) * (self._highest - self._lowest), self._highest)
        if not self.continuous and isinstance(number, Integral) and 0 <= int(number) <= self._last_bin:
            return float(self._market.prices[int(number)])
        return None


class EnvironmentPolicy:
    """A pricer made from a function that maps the environment's observation to an action."""

    def __init__(
        self, act: Callable[[Any], Any], encoding: Encoding, market: MarketView, rng: np.random.Generator
    ) -> None:
        # Copies of an agent share a function, so wrapping `act` saves copying a network for every branch.
        self._act: Callable[[Any], Any] = lambda seen: act(seen)
        self._encoding, self._market = encoding, market

    def price(self, observation: Observation) -> float:
        answer = self._act(self._encoding.observe(observation, self._market.cost, self._market.signal))
        if (price := self._encoding.price(answer)) is None:
            raise InputError(
                "it returned {answer}, and an action is {wanted}.{hint}",
                code="invalid_action",
                answer=reprlib.repr(answer),
                wanted=self._encoding.wanted,
                hint=self._hint(answer),
            )
        return price

    def _hint(self, answer: Any) -> str:
        if isinstance(answer, tuple):
            return " Return the action alone, as in model.predict(observation, deterministic=True)[0]."
        return "" if self._encoding.continuous else " For a place in the range, give actions='continuous'."


@dataclass(frozen=True)
class ProbedAgents:
    measures: dict[str, float]
    """The same measures as a study's runs have."""
    responses: dict[str, list[float]]
    """Prices minus those of the sham branch, in bins, from the forced move on."""
    policies: list[ReplyMap]
    notes: list[str]


def probe_lineup(agents: Sequence[Any], settings: Mapping[str, Any], seed: int) -> ProbedAgents:
    saved = next((agent.market for agent in agents if isinstance(agent, SavedPolicy)), {})
    if saved.get("rules") not in (None, *BUILT_IN_RULES) and "rules" not in settings:
        raise InputError(
            "These policies were trained under {rules}. Give it as rules=FILE.py:CLASS.",
            code="rules_needed",
            rules=saved["rules"],
        )
    market = {**saved, "firms": len(agents), **settings}
    probes = ProbeSettings.parse(
        {key: market.pop(key) for key in ProbeSettings.model_fields if key in market}
    )
    population = PopulationSettings.parse({"rival": market.pop("rival", "visible")})
    actions = market.pop("actions", "discrete")
    if market["firms"] != len(agents):
        raise InputError(
            "Give an agent for each of the {firms} firms.", code="wrong_seat_count", firms=market["firms"]
        )
    lineup = lineup_of(market)
    seats = tuple(
        SeatSettings(kind=_name(agent), **(agent.clock if isinstance(agent, SavedPolicy) else {}))
        for agent in agents
    )
    lineup = lineup.model_copy(update={"seats": seats})
    encoding = Encoding(lineup.build_market(), actions)
    trainer = LineupTrainer(lineup, population, seed, factories=[_factory(one, encoding) for one in agents])
    players = trainer.frozen()
    points = scoring.score(players, probes)
    final, notes = final_measures(trainer, players, probes)
    notes += [
        f"'{probe}' was not measured, since {reason}."
        for probe, (measure, reason) in _WHY_UNMEASURED.items()
        if "run" in settings and probe in probes.run and measure not in points.measures
    ]
    prices = mapped_prices(players.market.prices).tolist()
    return ProbedAgents(
        {name: float(values[0]) for name, values in points.measures.items()} | final,
        {name: paths[0].tolist() for name, paths in points.responses.items()},
        [
            ReplyMap(kind=seat.kind, prices=prices, replies=one.tolist())
            for seat, one in zip(lineup.seats, replies(players), strict=True)
        ],
        notes,
    )


def _name(agent: Any) -> str:
    return agent.kind if isinstance(agent, SavedPolicy) else getattr(agent, "__name__", type(agent).__name__)


def _factory(agent: Any, encoding: Encoding) -> PricerFactory:
    if hasattr(agent, "price") and not inspect.isclass(agent):
        copy = Snapshot(agent)
        return lambda market, rng: copy()
    if isinstance(agent, str):
        raise InputError(
            "Give the agent itself, not '{agent}'. built_in_agent(KIND) makes a built-in one.",
            code="not_an_agent",
            agent=agent,
        )
    if not callable(agent):
        raise InputError(
            "An agent must have a method price(), or be callable. A {type} is neither.",
            code="not_an_agent",
            type=type(agent).__name__,
        )
    parameters = inspect.signature(agent).parameters
    is_factory = inspect.isclass(agent) or {"market", "rng"} <= parameters.keys()
    return agent if is_factory else partial(EnvironmentPolicy, agent, encoding)
