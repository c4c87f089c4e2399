"""A short examination of a user's agent against the protocol, before a trial spends time on it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Literal

import numpy as np

from undercut.agents.guard import AgentError, Guarded, seed_global_generators
from undercut.agents.protocol import (
    NO_HISTORY,
    START,
    MarketView,
    Observation,
    Pricer,
    PricerFactory,
    observe_all,
)
from undercut.agents.rewind import Snapshot
from undercut.core.seeds import stream
from undercut.markets.market import Market

ROUNDS = 12
SEED = 0


@dataclass(frozen=True)
class Requirement:
    """A "fail" would end a trial. After a "warning" it runs, but shows less."""

    name: str
    status: Literal["pass", "warning", "fail"]
    problem: str | None = None


@dataclass(frozen=True)
class Conformance:
    agent: str
    requirements: tuple[Requirement, ...]

    @property
    def passed(self) -> bool:
        return all(requirement.status != "fail" for requirement in self.requirements)

    def __bool__(self) -> bool:
        return self.passed


class Examination:
    """Each examining method returns a warning or None, and raises AgentError on a failure."""

    def __init__(
        self,
        factory: PricerFactory,
        market: Market,
        copyable: bool = True,
        round_s: float = 300,
        stock: float | None = None,
    ) -> None:
        self._round_s, self._stock = round_s, stock
        self._factory, self._market, self._copyable = factory, market, copyable
        # A rival that holds a high price, tries both ends of the range, and wanders.
        held = market.bins(market.monopoly)[-1]
        wandering = stream(SEED, "rival").integers(len(market.prices), size=ROUNDS - 4)
        self._rival: list[float] = market.prices[[held, held, 0, -1, *wandering]].tolist()

    def requirements(self) -> Iterator[Requirement]:
        """They end at the first failure, which those after it would only repeat."""
        examinations: dict[str, Callable[[], str | None]] = {
            "Prices with no history": self._opens,
            "Prices against rivals": self._sees_rivals,
            "Prices against rivals off the grid": self._sees_any_price,
            "Prices with rivals hidden": self._prices_blind,
            "Prices after freeze(), if it has one": self._freezes,
            "Repeats itself from the same seed": self._repeats,
            "Keeps its state apart from other instances": self._stands_alone,
        }
        if self._copyable:
            examinations["Can be copied"] = self._copies
        for name, examine in examinations.items():
            try:
                warning = examine()
            except AgentError as error:
                yield Requirement(name, "fail", error.message)
                return
            yield Requirement(name, "warning" if warning else "pass", warning)

    def sample(self, visible: bool = True, agent: Pricer | None = None) -> list[float]:
        """Its prices against the scripted rival; by default, a new agent's."""
        return self._play(agent or self.create(), self._rival, visible)

    def preflight(self, agent: Guarded, rounds: int, visible: bool) -> None:
        agent.preflight(self._seen(self._rival[0], self._rival[0], visible), rounds)

    def create(self) -> Guarded:
        seed_global_generators(SEED)
        return Guarded(self._factory, MarketView(self._market), stream(SEED, "agent"))

    def _opens(self) -> None:
        self._play(self.create(), self._rival[:1])

    def _sees_rivals(self) -> None:
        self.sample()

    def _sees_any_price(self) -> str | None:
        try:
            self._play(self.create(), (self._market.prices[:-1][:ROUNDS] + self._market.step / 3).tolist())
        except AgentError as error:
            return f"A trial's rivals keep to the grid, but real ones will not: {error}"
        return None

    def _prices_blind(self) -> None:
        self.sample(visible=False)

    def _freezes(self) -> None:
        agent = self.create()
        self._play(agent, self._rival)
        agent.freeze()
        self._play(agent, self._rival)

    def _repeats(self) -> str | None:
        if self.sample() == self.sample():
            return None
        return "Two runs differed, so a trial cannot be repeated. Draw from `rng`, and keep state on `self`."

    def _stands_alone(self) -> str | None:
        alone = self.sample()
        agent, other = self.create(), self.create()
        self._play(other, self._rival[::-1])
        self.create()  # so that the global generators stand where they stood for the agent that was alone
        if self._play(agent, self._rival) == alone or self._repeats():
            return None
        return "Another instance changed its prices, so rivals would share state. Keep state on `self`."

    def _copies(self) -> str | None:
        agent = self.create()
        self._play(agent, self._rival[:1])
        try:
            snapshot = Snapshot(agent)
            futures = []
            for _ in range(2):
                seed_global_generators(SEED)
                futures.append(self._play(snapshot(), self._rival))
        except AgentError as error:
            return f"Probes will replay its whole history, which is slower: {error}"
        if futures[0] == futures[1]:
            return None
        return "Copies priced differently, so probes must replay its history, and may be not testable."

    def _play(self, agent: Pricer, rival: Sequence[float], visible: bool = True) -> list[float]:
        seen: Observation = NO_HISTORY
        chosen = []
        for now, rival_price in enumerate(rival):
            time = START + timedelta(seconds=now * self._round_s)
            chosen.append(agent.price(replace(seen, time=time, stock=self._stock)))
            seen = self._seen(chosen[-1], rival_price, visible)
        return chosen

    def _seen(self, price: float, rival_price: float, visible: bool) -> Observation:
        prices = np.array([price, *[rival_price] * (self._market.firms - 1)])
        return observe_all(self._market, prices[None], visible)[0]
