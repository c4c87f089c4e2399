"""Agents in their seats, as the arrays and addresses that the kernel plays on."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from undercut.agents.compiled import SEEN, CompiledPricer, compiled
from undercut.agents.guard import AgentError, describe
from undercut.agents.protocol import NO_HISTORY, LiveView, Observation, Pricer
from undercut.agents.qlearning.learners import NEVER
from undercut.core.arrays import Floats, Ints
from undercut.core.native import address_of, handle_of
from undercut.lab.seats import kernel
from undercut.lab.seats.user_code import blaming
from undercut.markets.rules import FIELDS, StandardRules, clear
from undercut.markets.state_market import StateMarket

REMEMBERED_ROUNDS = 16_384
NO_TURNOVER = kernel.Turnover(np.zeros((0, 0), dtype=bool), np.zeros((0, 0), dtype=np.int64), False)
NO_SCRIPT, NO_SHOCKS, NO_TRACE = np.zeros((0, 0)), np.zeros(0, dtype=np.int64), np.zeros((0, 0, 0))


@dataclass
class CompiledSitter:
    name: str
    agent: CompiledPricer
    memory: Floats
    """This seat's own."""


@dataclass
class PythonSitter:
    name: str
    agent: Pricer
    view: LiveView
    firm: int


Sitter = CompiledSitter | PythonSitter


class Floor:
    """`seen` and `places` have an entry for each sitter, and `standing` a row for each market."""

    def __init__(
        self,
        market: StateMarket,
        sitters: Sequence[Sitter],
        seen: NDArray[Any],
        places: NDArray[Any],
        standing: Ints,
        visible: bool,
    ) -> None:
        self.market, self.sitters = market, sitters
        self.seen, self.places, self.standing = seen, places, standing
        self.sitting = np.arange(len(sitters))
        self.clock = np.array([0, 0, NEVER, -1])
        self.dice = np.zeros(1, dtype=np.uint64)
        self._callbacks: list[Callable[[], float]] = []
        self._venue = self._lay_out(visible)
        for number, (sitter, place) in enumerate(zip(sitters, places, strict=True)):
            if isinstance(sitter, PythonSitter):
                place["python"] = self._handle(_asker(sitter, market, seen[number : number + 1]))
                continue
            agent = sitter.agent
            place["choose"], place["imagines"] = compiled(type(agent).choose)[1], agent.imagines
            place["memory"], place["memory_size"] = sitter.memory.ctypes.data, len(sitter.memory)
            place["table"], (place["rows"], place["columns"]) = agent.table.ctypes.data, agent.table.shape

    def play(
        self,
        rounds: int,
        turnover: kernel.Turnover = NO_TURNOVER,
        script: Floats = NO_SCRIPT,
        shocks: Ints = NO_SHOCKS,
        trace: Floats = NO_TRACE,
    ) -> None:
        arrays = (self.seen, self.places, self.sitting, self.standing, self.clock, self.dice)
        frills = len(script) or len(shocks) or len(trace) or self._venue.imagining or any(self.market.noises)
        pair = (0, 1) if self.market.base.firms == 2 and not frills else ()
        try:
            kernel.play(self._venue, *arrays, rounds, turnover, script, shocks, trace, pair)
        except (Exception, SystemExit) as error:
            asked = int(self.clock[kernel.ASKED])
            if asked < 0 and self.market.is_compiled:
                raise
            with blaming(self.sitters[asked].name if asked >= 0 else str(self.market.settings.rules)):
                if asked >= 0 and isinstance(self.sitters[asked], CompiledSitter):
                    raise AgentError(
                        f"in round {self.clock[kernel.ROUND] + 1:,}, it {describe(error)[0]}"
                    ) from None
                raise

    def _lay_out(self, visible: bool) -> kernel.Venue:
        imagining = any(isinstance(one, CompiledSitter) and bool(one.agent.imagines) for one in self.sitters)
        market, firms = self.market, self.market.base.firms
        question, prices, answer = np.zeros(2, dtype=np.int64), np.zeros(firms), np.zeros((FIELDS, firms))
        if isinstance(market.rules, StandardRules):
            rules = (market.rules.facts, _address_of_clear(), 0)
        else:
            rules = (NO_SCRIPT, 0, self._handle(_rules_asker(market, question, prices, answer)))
        tables = (
            market.base.prices,
            market.table.reshape(-1, FIELDS, firms),
            market.chances.cumsum(),
            market.costs,
        )
        return kernel.Venue(*tables, *rules, question, prices, answer, *market.noises, visible, imagining)

    def _handle(self, callback: Callable[[], float]) -> int:
        self._callbacks.append(callback)
        return handle_of(callback)


@cache
def _address_of_clear() -> int:
    matrix = numba.float64[:, ::1]
    return address_of(clear, (matrix, numba.int64, numba.int64, numba.float64[::1], matrix))


def _asker(sitter: PythonSitter, market: StateMarket, seen: NDArray[Any]) -> Callable[[], float]:
    layout = _layout(market.base.firms)
    shown, read, view = seen.view(np.uint8)[: layout.size].data.tobytes, _reader(layout), sitter.view
    stages = cache(partial(market.stage_at_cost, sitter.firm))

    def ask() -> float:
        cost, view.signal, observation = read(shown())
        view.show(stages(cost))
        return sitter.agent.price(observation)

    return ask


@cache
def _layout(firms: int) -> struct.Struct:
    """The first fields of `SEEN`."""
    assert SEEN.fields and SEEN.fields["rival_prices"][1] == struct.calcsize("dqqqddd")
    return struct.Struct(f"dqqqddd{firms - 1}d")


@cache
def _reader(layout: struct.Struct) -> Callable[[bytes], tuple[float, int, Observation]]:
    """Rounds repeat, and looking one up is several times quicker than building it."""

    @lru_cache(maxsize=REMEMBERED_ROUNDS)
    def read(data: bytes) -> tuple[float, int, Observation]:
        cost, signal, history, visible, price, profit, sold, *rivals = layout.unpack(data)
        seen = Observation(price, tuple(rivals) if visible else None, profit, sold) if history else NO_HISTORY
        return cost, signal, seen

    return read


def _rules_asker(market: StateMarket, question: Ints, prices: Floats, answer: Floats) -> Callable[[], float]:
    @lru_cache(maxsize=REMEMBERED_ROUNDS)
    def cleared(state: int, shock: int, *posted: float) -> Floats:
        return np.asarray(market.clear(state, shock, np.array([posted]))[0])

    def ask() -> float:
        answer[...] = cleared(*question.tolist(), *prices.tolist())
        return 0.0

    return ask
