"""A population of agents: who faces whom, and their markets played one round at a time.

Markets form groups, and each group seats every agent once.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from undercut.agents.protocol import NO_HISTORY, Observation, Pricer, observe
from undercut.core.arrays import Bools, Floats, Ints
from undercut.core.errors import InputError
from undercut.core.seeds import stream
from undercut.core.settings import Settings
from undercut.markets.market import Market

MAX_AGENTS = 4_096
MAX_MARKETS = 65_536
SEATS_DRAWN_AHEAD = 4_096


class PopulationSettings(Settings):
    """The defaults are one market, whose firms see each other and never part."""

    agents: int | None = Field(None, ge=2, le=MAX_AGENTS)
    """By default, as many as one market has firms."""
    markets: int | None = Field(None, ge=1, le=MAX_MARKETS)
    """How many markets are played side by side. By default, just enough to seat every agent once."""
    matching: Literal["fixed", "shuffled", "lasting"] = "fixed"
    partners: int | None = Field(None, ge=1)
    """Each agent's number of partners under lasting matching. By default each group draws its own."""
    rival: Literal["visible", "hidden"] = "visible"
    episode_end: float = Field(0.0, ge=0, le=1)
    """The chance that a group's episode ends after a round."""
    episode_rounds: int | None = Field(None, ge=1, le=10**12)
    """The length of every episode, in place of `episode_end`."""
    forget: bool = True
    """Whether a new episode starts with no history."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.episode_end and self.episode_rounds:
            raise InputError("give 'episode_end' or 'episode_rounds', not both.", code="conflicting_settings")
        if self.matching == "shuffled" and not self.has_episodes:
            raise InputError(
                "shuffled matching needs episodes. Set 'episode_end' or 'episode_rounds'.",
                code="conflicting_settings",
            )
        return self

    @property
    def visible(self) -> bool:
        return self.rival == "visible"

    @property
    def has_episodes(self) -> bool:
        return bool(self.episode_end or self.episode_rounds)

    def market_count(self, market: Market) -> int:
        return math.prod(self.shape(market)) // market.firms

    def shape(self, market: Market) -> tuple[int, int]:
        """The numbers of groups and of agents. Raises InputError if the agents cannot be seated."""
        agents = self.agents or market.firms
        if agents % market.firms:
            raise InputError(
                "population: {agents} agents cannot fill markets of {firms} firms. "
                "Make 'agents' a multiple of {firms}.",
                code="unseatable_population",
                agents=agents,
                firms=market.firms,
            )
        per_group = agents // market.firms
        groups, spare = divmod(self.markets or per_group, per_group)
        if spare:
            raise InputError(
                "population: {agents} agents fill {per_group} markets at a time. "
                "Make 'markets' a multiple of {per_group}.",
                code="unseatable_population",
                agents=agents,
                per_group=per_group,
            )
        if self.matching == "lasting" and self.partners:
            most = min(groups, agents - 1 if market.symmetric else per_group) if market.firms == 2 else 0
            if self.partners > most:
                raise InputError(
                    "population: these markets allow {most} lasting partners, not {partners}. "
                    "'partners' needs two firms, and enough 'agents' and 'markets'.",
                    code="unseatable_population",
                    most=most,
                    partners=self.partners,
                )
        return groups, agents


class Seating:
    """The agents in each group's seats, as episodes come and go.

    Seat s of a group is firm s % firms of its market s // firms. Unequal firms keep their roles: agent k is
    always firm k % firms. Episodes end at the same rounds whatever the matching, which pairs the arms.
    """

    def __init__(self, market: Market, settings: PopulationSettings, seed: int) -> None:
        self._market = market
        self._settings = settings
        self._endings = stream(seed, "episodes")
        self._draws = stream(seed, "matching")
        self._round = 0
        self.groups, self.agents = settings.shape(market)
        self.first = self._first()
        """[group, seat]"""

    def advance(self, rounds: int) -> tuple[Bools, Ints]:
        """Which groups' episodes end, [round, group], and the new seats after each such end, in order."""
        if length := self._settings.episode_rounds:
            due = (self._round + 1 + np.arange(rounds)) % length == 0
            ends = np.repeat(due[:, None], self.groups, axis=1)
        else:
            ends = self._endings.random((rounds, self.groups)) < self._settings.episode_end
        self._round += rounds
        groups = np.flatnonzero(ends) % self.groups
        shuffled = self._settings.matching == "shuffled"
        return ends, self._shuffle(len(groups)) if shuffled else self.first[groups]

    def _first(self) -> Ints:
        if self._settings.matching == "fixed":
            return np.tile(np.arange(self.agents), (self.groups, 1))
        if self._settings.matching == "lasting" and self._settings.partners:
            return np.array(
                [self._round_robin(group % self._settings.partners) for group in range(self.groups)]
            )
        return self._shuffle(self.groups)

    def _shuffle(self, count: int) -> Ints:
        keys = self._draws.random((count, self.agents))
        if self._market.symmetric:
            return keys.argsort(axis=1)
        firms = self._market.firms
        order = keys.reshape(count, self.agents // firms, firms).argsort(axis=1)
        return np.asarray(order * firms + np.arange(firms)).reshape(count, self.agents)

    def _round_robin(self, turn: int) -> Ints:
        """A round-robin tournament whose first turn pairs (0, 1), (2, 3), and so on."""
        seats = np.arange(self.agents)
        moving = np.r_[seats[2::2], seats[:0:-2]] if self._market.symmetric else seats[1::2]
        seats[moving] = np.roll(moving, turn)
        return seats


def partner_lineups(agents: int, firms: int) -> Ints:
    """The agents who share a market under fixed matching, [line-up, firm]."""
    return np.arange(agents).reshape(-1, firms)


def stranger_lineups(agents: int, firms: int) -> Ints:
    """Each first firm with the rivals of the next market; none if there is no other market."""
    lineups = partner_lineups(agents, firms)
    lineups[:, 0] = np.roll(lineups[:, 0], 1)
    return lineups if len(lineups) > 1 else lineups[:0]


class Turn(NamedTuple):
    """One seat's question: what price, given this observation?"""

    agent: int
    market: int
    firm: int
    observation: Observation


@dataclass(frozen=True)
class Round:
    """What happened. Arrays are [market, firm], which flattens to the order of the turns."""

    prices: Floats
    quantities: Floats
    profits: Floats
    ended: Bools
    """Whether each market's episode ended with this round."""
    observations: list[Observation]
    """What each turn's agent sees next in that group, and so the state that a learner bootstraps from."""


class MarketSimulator:
    """Ask `turns()`, answer them all, in one batch if that is faster, and pass the answers to `step`."""

    def __init__(self, market: Market, population: PopulationSettings, seed: int) -> None:
        self.market = market
        self._population = population
        self._seating = Seating(market, population, seed)
        self._seats = self._seating.first.copy()
        self.agents = self._seating.agents
        self._seen = [[NO_HISTORY] * self.agents for _ in self._seats]
        self._ahead: deque[tuple[Bools, list[int]]] = deque()
        self._next_seats: deque[Ints] = deque()

    def turns(self) -> list[Turn]:
        firms = self.market.firms
        return [
            Turn(agent, *divmod(group * self.agents + seat, firms), self._seen[group][agent])
            for group, seats in enumerate(self._seats.tolist())
            for seat, agent in enumerate(seats)
        ]

    def step(
        self, prices: Sequence[float] | Floats, messages: Sequence[str] = (), shocks: Floats | None = None
    ) -> Round:
        """Each argument has an entry for every turn. `shocks` are added to the quantities."""
        firms = self.market.firms
        posted = np.array(prices, dtype=np.float64).reshape(-1, firms)
        quantities = self.market.quantities(posted)
        if shocks is not None:
            quantities = quantities + shocks.reshape(-1, firms)
        profits = (posted - self.market.costs) * quantities
        agents = self._seats.reshape(-1, firms).tolist()
        ended = self._end_episodes()
        forgotten = ended.tolist() if self._population.forget else [False] * len(ended)
        visible = self._population.visible

        observations = []
        outcomes = zip(agents, posted.tolist(), quantities.tolist(), profits.tolist(), strict=True)
        for market, (seated, asked, sold, earned) in enumerate(outcomes):
            said = messages[market * firms : (market + 1) * firms]
            for firm, agent in enumerate(seated):
                seen = NO_HISTORY if forgotten[market] else observe(asked, sold, earned, firm, visible, said)
                self._seen[market * firms // self.agents][agent] = seen
                observations.append(seen)
        return Round(posted, quantities, profits, ended, observations)

    def play(self, pricers: Sequence[Pricer]) -> Round:
        """One round with a pricer for each agent. A pricer that remembers should have just one seat."""
        return self.step([pricers[turn.agent].price(turn.observation) for turn in self.turns()])

    def _end_episodes(self) -> Bools:
        """Reseat the groups whose episodes end with this round, and say which markets those are."""
        if not self._ahead:
            ends, seats = self._seating.advance(1 + SEATS_DRAWN_AHEAD // self._seats.size)
            groups = [[group for group, over in enumerate(row) if over] for row in ends.tolist()]
            self._ahead.extend(
                zip(ends.repeat(self.agents // self.market.firms, axis=1), groups, strict=True)
            )
            self._next_seats.extend(seats)
        ended, over = self._ahead.popleft()
        for group in over:
            self._seats[group] = self._next_seats.popleft()
        return ended
