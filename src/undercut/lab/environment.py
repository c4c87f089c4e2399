"""The market as a PettingZoo parallel environment, for reinforcement-learning libraries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from undercut.agents.protocol import NO_HISTORY, MarketView, Observation
from undercut.core.errors import InputError, missing_extra
from undercut.lab.external_policies import UNKNOWN, encode
from undercut.lab.population import MarketSimulator, PopulationSettings
from undercut.markets.market import make_market

try:
    from gymnasium import spaces
    from pettingzoo import ParallelEnv
except ImportError:
    raise missing_extra("The PettingZoo environment", "rl") from None

Seen = dict[str, NDArray[np.float32]]
Infos = dict[str, dict[str, Any]]


class MarketEnvironment(ParallelEnv):  # type: ignore[misc]
    """An action is a position on the price grid, and the reward is the round's profit.

    An observation is the firm's last price and then its rivals', each from 0 (the lowest on the grid) to 1
    (the highest), or −1 where there is no history or rivals are hidden. The other keywords are those of a
    study's [market] and [population] sections.
    """

    metadata = {"name": "undercut_market_v0", "render_modes": [], "is_parallelizable": True}
    render_mode = None

    def __init__(self, max_cycles: int = 1_000, render_mode: str | None = None, **settings: Any) -> None:
        if render_mode is not None:
            raise InputError(
                "environment: there is nothing to render. Leave render_mode as None.",
                code="unsupported_setting",
            )
        seating = {key: settings.pop(key) for key in PopulationSettings.model_fields if key in settings}
        self._population = PopulationSettings.parse(seating, "environment")
        self.market = make_market(**settings)
        self._view = MarketView(self.market)
        groups, agents = self._population.shape(self.market)
        if groups > 1 or max_cycles < 1:
            raise InputError(
                "environment: leave 'markets' out, and make 'max_cycles' 1 or more.",
                code="unsupported_setting",
            )
        self.max_cycles = max_cycles
        self.possible_agents = [f"firm_{agent}" for agent in range(agents)]
        self.agents: list[str] = []
        self.action_spaces = {name: spaces.Discrete(len(self.market.prices)) for name in self.possible_agents}
        self.observation_spaces = {
            name: spaces.Box(UNKNOWN, 1.0, (self.market.firms,), np.float32) for name in self.possible_agents
        }
        self._seeds = np.random.default_rng()

    def observation_space(self, agent: str) -> spaces.Box:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> "spaces.Discrete[np.int64]":
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Seen, Infos]:
        if seed is not None:
            self._seeds = np.random.default_rng(seed)
        self._simulator = MarketSimulator(self.market, self._population, int(self._seeds.integers(2**63)))
        self._round = 0
        self.agents = list(self.possible_agents)
        return {name: self._encode(NO_HISTORY) for name in self.agents}, {name: {} for name in self.agents}

    def step(
        self, actions: dict[str, int]
    ) -> tuple[Seen, dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        if not self.agents:
            raise InputError("environment: no episode is under way. Call reset().", code="no_episode")
        for name in self.agents:
            if actions.get(name) not in self.action_space(name):
                top = len(self.market.prices) - 1
                raise InputError(
                    "environment: {name} needs an action from 0 to {top}, a whole number.",
                    code="invalid_action",
                    name=name,
                    top=top,
                )
        seated = [self.agents[turn.agent] for turn in self._simulator.turns()]
        played = self._simulator.step([self.market.prices[actions[name]] for name in seated])
        self._round += 1
        over = self._round >= self.max_cycles
        levels = self.market.level(played.profits).repeat(self.market.firms)
        facts = np.c_[played.prices.ravel(), played.quantities.ravel(), levels].tolist()
        infos = [dict(zip(("price", "quantity", "level"), row, strict=True)) for row in facts]
        if over:
            self.agents = []
        return (
            dict(zip(seated, map(self._encode, played.observations), strict=True)),
            dict(zip(seated, played.profits.ravel().tolist(), strict=True)),
            dict.fromkeys(seated, False),
            dict.fromkeys(seated, over),
            dict(zip(seated, infos, strict=True)),
        )

    def _encode(self, seen: Observation) -> NDArray[np.float32]:
        return encode(self._view, seen)


parallel_env = MarketEnvironment
"""PettingZoo's customary name for the constructor."""
