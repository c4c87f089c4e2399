"""The market as a PettingZoo parallel environment, for reinforcement-learning libraries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from undercut.agents.protocol import NO_HISTORY, MarketView, Observation
from undercut.core.errors import InputError, missing_extra
from undercut.lab.external_policies import UNKNOWN, Encoding
from undercut.lab.population import PopulationSettings
from undercut.lab.seats.settings import lineup_of
from undercut.lab.seats.training import Trainer

try:
    from gymnasium import spaces
    from pettingzoo import ParallelEnv
except ImportError:
    raise missing_extra("The PettingZoo environment", "rl") from None

Seen = dict[str, NDArray[np.float32]]
Infos = dict[str, dict[str, Any]]


class _Told:
    """A seat that charges what `step` was told."""

    def __init__(self) -> None:
        self.asked = 0.0

    def price(self, observation: Observation) -> float:
        return self.asked


class MarketEnvironment(ParallelEnv):  # type: ignore[misc]
    """The market of a study, played by the same kernel. The reward is the round's profit.

    `Encoding` describes actions and observations. The other keywords are those of a study's [market] and
    [population] sections.
    """

    metadata = {"name": "undercut_market_v0", "render_modes": [], "is_parallelizable": True}
    render_mode = None

    def __init__(
        self,
        max_cycles: int = 1_000,
        render_mode: str | None = None,
        actions: str = "discrete",
        **settings: Any,
    ) -> None:
        if render_mode is not None:
            raise InputError(
                "environment: there is nothing to render. Leave render_mode as None.",
                code="unsupported_setting",
            )
        seating = {key: settings.pop(key) for key in PopulationSettings.model_fields if key in settings}
        self._population = PopulationSettings.parse(seating, "environment")
        self._lineup = lineup_of(settings)
        self._whole = self._lineup.build_market()
        self.market = self._whole.stage
        self._encoding = Encoding(self._whole, actions)
        groups, agents = self._population.shape(self.market)
        if groups > 1 or max_cycles < 1:
            raise InputError(
                "environment: leave 'markets' out, and make 'max_cycles' 1 or more.",
                code="unsupported_setting",
            )
        self.max_cycles = max_cycles
        self.possible_agents = [f"firm_{agent}" for agent in range(agents)]
        self.agents: list[str] = []
        self.action_spaces: dict[str, spaces.Space[Any]] = {
            name: _box(0, 1) if self._encoding.continuous else spaces.Discrete(len(self.market.prices))
            for name in self.possible_agents
        }
        self.observation_spaces = {name: _box(UNKNOWN, self._encoding.size) for name in self.possible_agents}
        self.state_space = _box(UNKNOWN, agents + agents // self.market.firms)
        self._seeds = np.random.default_rng()

    def observation_space(self, agent: str) -> spaces.Box:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> "spaces.Space[Any]":
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Seen, Infos]:
        if seed is not None:
            self._seeds = np.random.default_rng(seed)
        self._told: list[_Told] = []

        def seat(market: MarketView, rng: np.random.Generator) -> _Told:
            self._told.append(_Told())
            return self._told[-1]

        seats = [seat] * self.market.firms
        self._trainer = Trainer(self._lineup, self._population, int(self._seeds.integers(2**63)), 0, seats)
        self.agents = list(self.possible_agents)
        return self._observations(), {name: {} for name in self.agents}

    def step(
        self, actions: dict[str, Any]
    ) -> tuple[Seen, dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        if not self.agents:
            raise InputError("environment: no episode is under way. Call reset().", code="no_episode")
        for name, seat in zip(self.agents, self._told, strict=True):
            if (price := self._encoding.price(actions.get(name))) is None:
                raise InputError(
                    "environment: {name} needs an action {wanted}.",
                    code="invalid_action",
                    name=name,
                    wanted=self._encoding.wanted,
                )
            seat.asked = price
        seen, seating = self._trainer.kernel_state.seen, self._trainer.kernel_state.seating.copy()
        self._trainer.train(self._trainer.round + 1)
        levels = np.empty(len(seen))
        by_market = seating.reshape(-1, self.market.firms)
        levels[by_market] = self.market.level(seen["profit"][by_market])[:, None]
        facts = zip(seen["own_price"].tolist(), seen["quantity"].tolist(), levels.tolist(), strict=True)
        names, over = self.possible_agents, self._trainer.round >= self.max_cycles
        if over:
            self.agents = []
        return (
            self._observations(),
            dict(zip(names, seen["profit"].tolist(), strict=True)),
            dict.fromkeys(names, False),
            dict.fromkeys(names, over),
            {
                name: {"price": price, "quantity": sold, "level": level}
                for name, (price, sold, level) in zip(names, facts, strict=True)
            },
        )

    def state(self) -> NDArray[np.float32]:
        """For a central critic: every agent's true last price, hidden or not, then each market's state."""
        arrays = self._trainer.kernel_state
        prices = self._encoding.place(arrays.seen["own_price"])
        states = arrays.market_states[:, 0] / max(self._whole.rules.states - 1, 1)
        return np.array([*np.where(self._trainer.round, prices, UNKNOWN), *states], np.float32)

    def _observations(self) -> Seen:
        arrays, observations = self._trainer.kernel_state, {}
        for seat, agent in enumerate(arrays.seating.tolist()):
            market, firm = divmod(seat, self.market.firms)
            seen, (state, *signals) = arrays.seen[agent], arrays.market_states[market].tolist()
            rivals = tuple(seen["rival_prices"][: seen["rivals"]].tolist())
            last = Observation(seen["own_price"], rivals) if seen["history"] else NO_HISTORY
            observations[agent] = self._encoding.observe(last, self._whole.costs[state, firm], signals[firm])
        return {name: observations[agent] for agent, name in enumerate(self.possible_agents)}


def _box(lowest: float, size: int) -> spaces.Box:
    return spaces.Box(lowest, 1.0, (size,), np.float32)


parallel_env = MarketEnvironment
"""PettingZoo's customary name for the constructor."""
