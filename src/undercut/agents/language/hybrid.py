"""The partners paper's agent: a Q-table, mixed with a language model's price head, that may send messages."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from undercut.agents.language import prompting
from undercut.agents.language.hybrid_policy import (
    HybridSettings,
    MessageTokens,
    SeatDecision,
    View,
    advantages,
    table_logits,
)
from undercut.agents.language.prompting import PriceList
from undercut.agents.protocol import NO_HISTORY, Observation
from undercut.agents.states import States, initial_values
from undercut.core.arrays import Bools, Floats, Ints, kernel
from undercut.core.errors import missing_extra
from undercut.core.seeds import stream
from undercut.markets.market import Market

if TYPE_CHECKING:
    from undercut.agents.language.hybrid_network import Network

TEMPLATE = "hybrid.txt"
CACHED_PROMPTS = 8192
PRICES_PER_BATCH = 40


@dataclass(frozen=True)
class RoundPlayed:
    """What every seat did in one round."""

    agents: Ints
    states: Ints
    views: list[View]
    table_logits: Floats
    exploration: float
    bins: Ints
    tokens: list[MessageTokens]
    messages: list[str]


class HybridAgents:
    """A whole population, so that a round is one pass of the model. Each agent learns only from its seats."""

    def __init__(
        self, market: Market, settings: HybridSettings, agents: int, visible: bool, seed: int
    ) -> None:
        self.market = market
        self.settings = settings
        self.states = States(market, buckets=settings.buckets, visible=visible)
        start = initial_values(market, settings.discount)[np.arange(agents) % market.firms]
        self.tables = np.repeat(start[:, None], self.states.count, axis=1)
        self._shown: dict[str, tuple[float, tuple[float, ...]]] = {}
        self._costs = market.costs[np.arange(agents) % market.firms].tolist()
        self._decimals = PriceList(tuple(market.prices.tolist())).decimals
        self._state = cache(lambda price, rivals: self.states.after(0, Observation(price, rivals)))
        self._prompt = lru_cache(CACHED_PROMPTS)(self._render)
        self._pending: list[tuple[RoundPlayed, Floats, Bools]] = []
        self.network = self._network(agents, seed) if settings.uses_model else None

    def act(
        self,
        agents: Sequence[int],
        seen: Sequence[Observation],
        exploration: float,
        rng: np.random.Generator | None,
    ) -> RoundPlayed:
        """With no generator, each seat takes its likeliest price and message."""
        states = self._states(seen)
        from_table = table_logits(self.tables[agents, states], self.settings.weight)
        tokens: list[MessageTokens] = [()] * len(agents)
        logits, views, messages = from_table, [], []
        if self.network:
            views = [self.view(agent, last) for agent, last in zip(agents, seen, strict=True)]
            if self.settings.speaks:
                heads, tokens = self.network.speak(views, rng)
                messages = [self.network.spell(message) for message in tokens]
            else:
                heads = self.network.head_values(views)
            logits = from_table + heads
        bins = logits.argmax(axis=1) if rng is None else _sample(logits, exploration, rng)
        return RoundPlayed(np.array(agents), states, views, from_table, exploration, bins, tokens, messages)

    def view(self, agent: int, seen: Observation) -> View:
        """Profit is left out of the prompt, since with the own price it would give a hidden rival's away."""
        prices = () if seen.own_price is None else (seen.own_price, *(seen.rival_prices or ()))
        return View(agent, self._prompt(self._costs[agent], prices, seen.messages))

    def observe(
        self, move: RoundPlayed, profits: Floats, seen_next: Sequence[Observation], ended: Bools
    ) -> None:
        """Update the tables, seat by seat, and keep the round for the network's next step."""
        rate, discount = self.settings.learning_rate, self.settings.discount
        following = self._states(seen_next)
        _update_tables(self.tables, move.agents, move.states, move.bins, profits, following, rate, discount)
        if self.network:
            self._pending.append((move, profits, ended))

    def improve(self) -> None:
        """One policy-gradient step on the rounds observed since the last."""
        if not (self.network and self._pending):
            return
        moves, profits, ends = zip(*self._pending, strict=True)
        agents = np.array([move.agents for move in moves])
        returns = advantages(np.array(profits), agents, np.array(ends), self.settings.discount)
        decisions = []
        for move, *round_returns in zip(moves, *returns, strict=True):
            seats = zip(
                move.views, move.table_logits, move.bins.tolist(), move.tokens, *round_returns, strict=True
            )
            decisions += [
                SeatDecision(view, logits, move.exploration, *rest) for view, logits, *rest in seats
            ]
        self.network.learn(decisions)
        self._pending.clear()

    def state(self) -> dict[str, Any]:
        return {"tables": self.tables} | (self.network.state() if self.network else {})

    def restore(self, arrays: dict[str, Any]) -> None:
        self.tables = arrays["tables"]
        if self.network:
            self.network.restore(arrays)

    def _states(self, seen: Sequence[Observation]) -> Ints:
        return np.array([self._state(last.own_price, last.rival_prices) for last in seen])

    def _render(self, cost: float, prices: tuple[float, ...], messages: tuple[str, ...]) -> str:
        """`prices` are those in view, with the agent's own first."""
        spell = f"{{:.{self._decimals}f}}".format
        price, *rivals = [*map(spell, prices)] or [""]
        prompt = prompting.render(
            TEMPLATE,
            cost=spell(cost),
            speaks=self.settings.speaks,
            price=price,
            rivals=rivals,
            messages=messages,
        )
        if self.settings.reads_once:
            self._shown[prompt] = cost, prices
        return prompt

    def _batch_of(self, prompt: str) -> tuple[str, ...]:
        """This prompt and those that differ a little in their last price, which share nearly every token."""
        cost, prices = self._shown[prompt]
        if not prices:
            return (prompt,)
        first = int(self.market.bins(np.array(prices[-1]))) // PRICES_PER_BATCH * PRICES_PER_BATCH
        near = self.market.prices[first : first + PRICES_PER_BATCH].tolist()
        batch = tuple(self._prompt(cost, (*prices[:-1], last), ()) for last in near)
        return batch if prompt in batch else (prompt,)

    def _network(self, agents: int, seed: int) -> "Network":
        try:
            from undercut.agents.language.hybrid_network import Network
        except ModuleNotFoundError:
            raise missing_extra("The hybrid agent", "llm") from None
        grid, shown = self.market.prices, self.market.firms if self.states.visible else 1
        drawn = stream(0, "typical prompts").choice(grid, (PRICES_PER_BATCH, shown)).tolist()
        typical = tuple(self._prompt(self._costs[0], tuple(prices), ()) for prices in drawn)
        return Network(self.settings, agents, len(grid), stream(seed, "network"), self._batch_of, typical)


class FrozenHybrids:
    """`decide` for the probes, whose seats come market by market. It also carries the rivals' messages."""

    def __init__(self, agents: HybridAgents) -> None:
        self._agents = agents
        self._moves: dict[tuple[int, Observation], tuple[float, list[str]]] = {}
        self._said: list[list[str]] = []

    def decide(self, agents: Sequence[int], seen: Sequence[Observation]) -> list[float]:
        seats = [(agent, self._with_messages(seat, seen[seat])) for seat, agent in enumerate(agents)]
        if unseen := [seat for seat in dict.fromkeys(seats) if seat not in self._moves]:
            move = self._agents.act([agent for agent, _ in unseen], [last for _, last in unseen], 0.0, None)
            for row, price in enumerate(self._agents.market.prices[move.bins].tolist()):
                self._moves[unseen[row]] = (price, move.messages[row : row + 1])
        self._said = [self._moves[seat][1] for seat in seats]
        return [self._moves[seat][0] for seat in seats]

    def _with_messages(self, seat: int, seen: Observation) -> Observation:
        if seen == NO_HISTORY:
            return seen
        firms = self._agents.market.firms
        first = seat - seat % firms
        received = (
            text for rival in range(first, first + firms) if rival != seat for text in self._said[rival]
        )
        return Observation(seen.own_price, seen.rival_prices, messages=tuple(received))


@kernel
def _update_tables(
    tables: Floats,
    agents: Ints,
    states: Ints,
    bins: Ints,
    profits: Floats,
    following: Ints,
    rate: float,
    discount: float,
) -> None:
    for seat, agent in enumerate(agents):
        target = profits[seat] + discount * tables[agent, following[seat]].max()
        tables[agent, states[seat], bins[seat]] += rate * (target - tables[agent, states[seat], bins[seat]])


def _sample(logits: Floats, exploration: float, rng: np.random.Generator) -> Ints:
    seats, prices = logits.shape
    drawn = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return np.where(rng.random(seats) < exploration, rng.integers(prices, size=seats), drawn)
