"""Probing agents that were trained outside a study: saved policies, objects and functions."""

import inspect
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undercut.agents.protocol import MarketView, Observation, PricerFactory
from undercut.agents.rewind import Snapshot
from undercut.core.errors import InputError
from undercut.core.results.study import ReplyMap
from undercut.lab.policies import SavedPolicy
from undercut.lab.population import PopulationSettings
from undercut.lab.seats import scoring
from undercut.lab.seats.scoring import final_measures, replies
from undercut.lab.seats.settings import SeatSettings, lineup_of
from undercut.lab.seats.training import LineupTrainer
from undercut.probes.players import mapped_prices
from undercut.probes.settings import ProbeSettings

UNKNOWN = -1.0
_WHY_UNMEASURED = {
    "swap": ("swap", "one market has no strangers"),
    "coupling": ("coupling", "one market has no strangers"),
    "shock": ("shock_fall", "the market has none"),
}
"""For each probe that may yield nothing: one of its measures, and why that would be missing."""


def encode(market: MarketView, seen: Observation) -> NDArray[np.float32]:
    """Encode an observation as the PettingZoo environment does."""
    encoded = np.full(market.firms, UNKNOWN, dtype=np.float32)
    if seen.own_price is not None:
        known = [market.bin(price) for price in (seen.own_price, *(seen.rival_prices or ()))]
        encoded[: len(known)] = np.array(known) / (len(market.prices) - 1)
    return encoded


class EnvironmentPolicy:
    """A pricer made from a function that maps the environment's observation to an action."""

    def __init__(self, act: Callable[[Any], Any], market: MarketView, rng: np.random.Generator) -> None:
        # Copies of an agent share a function, so wrapping `act` saves copying a network for every branch.
        self._act: Callable[[Any], Any] = lambda seen: act(seen)
        self._market = market

    def price(self, observation: Observation) -> float:
        answer = self._act(encode(self._market, observation))
        actions, last = np.asarray(answer, dtype=object), len(self._market.prices) - 1
        action = actions.item() if actions.size == 1 else None
        if not (isinstance(action, Integral) and 0 <= int(action) <= last):
            raise InputError(
                "it returned {answer}, and an action is one position on the grid, from 0 to {last}.",
                code="invalid_action",
                answer=reprlib.repr(answer),
                last=last,
            )
        return float(self._market.prices[int(action)])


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
    if saved.get("rules") and "rules" not in settings:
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
    trainer = LineupTrainer(lineup, population, seed, factories=[_factory(agent) for agent in agents])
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


def _factory(agent: Any) -> PricerFactory:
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
    return agent if is_factory else partial(EnvironmentPolicy, agent)
