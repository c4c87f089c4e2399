"""The arrays and addresses that the kernel plays on, and the callbacks to agents and rules in Python."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from undercut.agents.compiled import SEEN, CompiledPricer, compiled
from undercut.agents.guard import PLAYING, AgentError, announced, describe, timed
from undercut.agents.protocol import NO_HISTORY, LiveView, Observation, Pricer
from undercut.agents.qlearning.learners import NEVER
from undercut.core.arrays import Floats, Ints
from undercut.core.native import address_of, handle_of
from undercut.lab.seats import kernel
from undercut.lab.seats.user_code import faults_of
from undercut.markets.market import Market
from undercut.markets.rules import FIELDS, StandardRules, clear
from undercut.markets.settings import MAX_FIRMS
from undercut.markets.state_market import StateMarket

CACHED_ROUNDS = 16_384
NO_EPISODES = kernel.EpisodeEnds(np.zeros((0, 0), dtype=bool), np.zeros((0, 0), dtype=np.int64), False)
NO_SCRIPT, NO_SHOCKS, NO_TRACE = np.zeros((0, 0)), np.zeros(0, dtype=np.int64), np.zeros((0, 0, 0))


@dataclass
class CompiledInstance:
    """An agent in one group of markets. An agent has one instance for each group."""

    name: str
    agent: CompiledPricer
    memory: Floats
    """Its own memory. All instances of an agent share one table."""


@dataclass
class PythonInstance:
    name: str
    agent: Pricer
    view: LiveView
    firm: int


AgentInstance = CompiledInstance | PythonInstance


class KernelState:
    """`seen` and `slots` have an entry for each instance, and `market_states` a row for each market."""

    def __init__(
        self,
        market: StateMarket,
        instances: Sequence[AgentInstance],
        seen: NDArray[Any],
        slots: NDArray[Any],
        market_states: Ints,
        visible: bool,
    ) -> None:
        self.market, self.instances = market, instances
        self.seen, self.slots, self.market_states = seen, slots, market_states
        self.seating = np.arange(len(instances))
        self.clock = np.array([0, 0, NEVER, -1])
        self.rng_state = np.zeros(1, dtype=np.uint64)
        self._callbacks: list[Callable[[], float]] = []
        self._spec = self._market_spec(visible)
        self._compiled: set[tuple[int, ...]] = set()
        for number, (instance, slot) in enumerate(zip(instances, slots, strict=True)):
            if isinstance(instance, PythonInstance):
                slot["python"] = self._handle(_agent_callback(instance, market, seen[number : number + 1]))
                continue
            agent = instance.agent
            slot["choose"], slot["counterfactual"] = compiled(type(agent).choose)[1], agent.counterfactual
            slot["memory"], slot["memory_size"] = instance.memory.ctypes.data, len(instance.memory)
            slot["table"], (slot["rows"], slot["columns"]) = agent.table.ctypes.data, agent.table.shape

    def play(
        self,
        rounds: int,
        episodes: kernel.EpisodeEnds = NO_EPISODES,
        script: Floats = NO_SCRIPT,
        shocks: Ints = NO_SHOCKS,
        trace: Floats = NO_TRACE,
    ) -> None:
        arrays = (self.seen, self.slots, self.seating, self.market_states, self.clock, self.rng_state)
        general = (
            len(script) or len(shocks) or len(trace) or self._spec.counterfactual or any(self.market.noises)
        )
        pair = (0, 1) if self.market.base.firms == 2 and not general else ()
        if pair not in self._compiled:  # compiling the kernel must not count against the agents' time
            kernel.play(self._spec, *arrays, 0, episodes, script, shocks, trace, pair)
            self._compiled.add(pair)
        try:
            with announced(""):
                timed(
                    PLAYING, kernel.play, self._spec, *arrays, rounds, episodes, script, shocks, trace, pair
                )
        except (Exception, SystemExit) as error:
            asked = int(self.clock[kernel.ASKED])
            if asked < 0 and self.market.is_compiled:
                raise
            with faults_of(self.instances[asked].name if asked >= 0 else str(self.market.settings.rules)):
                if asked >= 0 and isinstance(self.instances[asked], CompiledInstance):
                    raise AgentError(
                        "in round {round:,}, it {fault}",
                        code="agent_raised",
                        round=self.clock[kernel.ROUND] + 1,
                        fault=describe(error)[0],
                    ) from None
                raise

    def _market_spec(self, visible: bool) -> kernel.MarketSpec:
        counterfactual = any(
            isinstance(one, CompiledInstance) and bool(one.agent.counterfactual) for one in self.instances
        )
        market, firms = self.market, self.market.base.firms
        rules_input = np.zeros(2, dtype=np.int64)
        prices, rules_output = np.zeros(firms), np.zeros((FIELDS, firms))
        if isinstance(market.rules, StandardRules):
            rules = (market.rules.coefficients, _address_of_clear(), 0)
        else:
            rules = (NO_SCRIPT, 0, self._handle(_rules_callback(market, rules_input, prices, rules_output)))
        cases = market.table.reshape(-1, FIELDS, firms)
        tables = (market.base.prices, cases, market.chances.cumsum(), market.costs)
        return kernel.MarketSpec(
            *tables, *rules, rules_input, prices, rules_output, *market.noises, visible, counterfactual
        )

    def _handle(self, callback: Callable[[], float]) -> int:
        self._callbacks.append(callback)
        return handle_of(callback)


@cache
def _address_of_clear() -> int:
    matrix = numba.float64[:, ::1]
    return address_of(clear, (matrix, numba.int64, numba.int64, numba.float64[::1], matrix))


def _agent_callback(instance: PythonInstance, market: StateMarket, seen: NDArray[Any]) -> Callable[[], float]:
    decoded, view = _decoder(market, instance.firm), instance.view
    shown = seen.view(np.uint8)[: decoded.layout.size].data.tobytes

    def ask() -> float:
        stage, view.signal, observation = decoded[shown()]
        if stage is not view.shown:
            view.show(stage)
        return instance.agent.price(observation)

    return ask


class _Decoder(dict[bytes, tuple[Market, int, Observation]]):
    """From the first fields of `SEEN` to what they mean. They repeat, and a look-up is far quicker."""

    def __init__(self, market: StateMarket, firm: int) -> None:
        assert SEEN.fields and SEEN.fields["rival_prices"][1] == struct.calcsize("dqqqddd")
        self.layout = struct.Struct(f"dqqqddd{market.base.firms - 1}d")
        self._stage_at = partial(market.stage_at_cost, firm)

    def __missing__(self, data: bytes) -> tuple[Market, int, Observation]:
        if len(self) >= CACHED_ROUNDS:
            self.clear()
        cost, signal, history, visible, price, profit, sold, *rivals = self.layout.unpack(data)
        seen = Observation(price, tuple(rivals) if visible else None, profit, sold) if history else NO_HISTORY
        self[data] = decoded = self._stage_at(cost), signal, seen
        return decoded


_decoder = lru_cache(maxsize=MAX_FIRMS)(_Decoder)


def _rules_callback(
    market: StateMarket, rules_input: Ints, prices: Floats, rules_output: Floats
) -> Callable[[], float]:
    @lru_cache(maxsize=CACHED_ROUNDS)
    def cleared(state: int, shock: int, *posted: float) -> Floats:
        return np.asarray(market.clear(state, shock, np.array([posted]))[0])

    def ask() -> float:
        rules_output[...] = cleared(*rules_input.tolist(), *prices.tolist())
        return 0.0

    return ask
