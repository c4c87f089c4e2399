"""Training the agents in the seats, and making frozen copies of them for the probes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, cast

import numpy as np

from undercut.agents.compiled import SEEN, CompiledPricer, compiled
from undercut.agents.guard import Guarded
from undercut.agents.protocol import LiveView, MarketView, Policy
from undercut.agents.qlearning.learners import NEVER
from undercut.agents.rewind import Snapshot
from undercut.agents.states import States
from undercut.core.arrays import Floats, Ints
from undercut.core.errors import InputError
from undercut.core.seeds import derive_seed, stream
from undercut.lab.policies import put_table, saved_table
from undercut.lab.population import PopulationSettings, Seating, partner_lineups
from undercut.lab.seats import kernel
from undercut.lab.seats.kernel_state import (
    NO_SHOCKS,
    NO_TURNOVER,
    CompiledSitter,
    Floor,
    PythonSitter,
    Sitter,
)
from undercut.lab.seats.settings import LineupSettings, SeatSettings
from undercut.lab.seats.user_code import blaming, seed_users_generators
from undercut.markets.market import Market
from undercut.markets.rules import PROFIT
from undercut.markets.state_market import StateMarket
from undercut.probes.deviation import DRAWS

CHOICES_AT_A_TIME = 2**16


class Trainer:
    """Agent k is of the kind of seat k % firms. `makers` can stand in for the seats' classes."""

    def __init__(
        self,
        lineup: LineupSettings,
        population: PopulationSettings,
        seed: int,
        block: int = 0,
        makers: Sequence[Callable[..., Any]] = (),
    ) -> None:
        self.market = market = lineup.build_market()
        self.population, firms = population, market.base.firms
        roles = replace(market.base, symmetric=market.stage.symmetric and lineup.alike and not makers)
        self._seating = Seating(roles, population, seed)
        groups, self.agents = self._seating.first.shape
        self._created: dict[int, Any] = {}
        seen, places = np.zeros(groups * self.agents, SEEN), np.zeros(groups * self.agents, kernel.PLACE)
        sitters: list[Sitter] = []
        for number, (group, agent) in enumerate(np.ndindex(groups, self.agents)):
            firm = agent % firms
            seat, name = lineup.seats[firm], f"seat {firm + 1} ({lineup.seats[firm].kind})"
            first = sitters[agent] if group else None
            if isinstance(first, CompiledSitter):
                sitter: Sitter = replace(first, memory=first.memory.copy())
            else:
                maker = makers[firm] if makers else partial(seat.agent, **seat.keywords)
                with blaming(name):
                    sitter = self._seat(name, seat, maker, agent, block, stream(seed, "agents", agent, group))
            sitters.append(sitter)
            place = places[number]
            place["interval"], place["next_wait"] = seat.interval, seat.offset or seat.interval
            place["discount"] = sitter.agent.discount if isinstance(sitter, CompiledSitter) else 1.0
            seen[number]["learning"] = not (seat.policy and seat.policy.frozen)
        standing = np.zeros((len(sitters) // firms, 1 + 2 * firms), dtype=np.int64)
        self.floor = Floor(market, sitters, seen, places, standing, population.visible)
        self.floor.sitting[:] = (self._seating.first + self.agents * np.arange(groups)[:, None]).ravel()
        self.floor.dice[0] = derive_seed(seed, "chance")

    @property
    def round(self) -> int:
        return int(self.floor.clock[kernel.ROUND])

    @property
    def stable_for(self) -> int:
        return self.round - int(self.floor.clock[kernel.LAST_CHANGE])

    def train(self, until: int, patience: int | None = None) -> None:
        """Play on to round `until`, or until no agent has reported a change for `patience` rounds."""
        self.floor.clock[kernel.PATIENCE] = patience = patience or NEVER
        while self.round < until and self.stable_for < patience:
            rounds = min(until - self.round, 1 + CHOICES_AT_A_TIME // len(self.floor.sitters))
            turnover = NO_TURNOVER
            if self.population.has_episodes:
                ends, seats = self._seating.advance(rounds)
                turnover = kernel.Turnover(ends, np.ascontiguousarray(seats), self.population.forget)
            self.floor.play(rounds, turnover)

    def table(self, agent: int) -> Floats | None:
        """What the agent has learned, if it keeps that in an array of numbers called `table`."""
        table = getattr(self._created[agent], "table", None)
        return (
            np.array(table, np.float64)
            if isinstance(table, np.ndarray) and table.dtype.kind in "fiub"
            else None
        )

    def _seat(
        self,
        name: str,
        seat: SeatSettings,
        maker: Callable[..., Any],
        agent: int,
        block: int,
        rng: np.random.Generator,
    ) -> Sitter:
        firm = agent % self.market.base.firms
        view = view_of(self.market, firm, self.population.visible)

        def create(market: MarketView, rng: np.random.Generator) -> Any:
            self._created[agent] = maker(market, rng)
            return self._created[agent]

        guarded, created = Guarded(create, view, rng), self._created[agent]
        if seat.policy:
            put_table(created, saved_table(seat.policy, seat.kind, block, agent))
            if seat.policy.frozen:
                guarded.freeze()
        if not isinstance(created, CompiledPricer):
            return PythonSitter(name, guarded, view, firm)
        _check_compiled(created)
        return CompiledSitter(name, created, created.memory)


def view_of(market: StateMarket, firm: int, visible: bool) -> LiveView:
    view = LiveView(market.stage, firm)
    view.signals, view.rivals_hidden = market.rules.signals, not visible
    return view


def _check_compiled(agent: CompiledPricer) -> None:
    """The kernel is handed bare addresses, so a slip here would crash it."""
    if not hasattr(agent, "market") or not hasattr(agent, "choose"):
        raise InputError("a CompiledPricer has a static method choose(), and calls super().__init__().")
    agent.table = np.require(np.atleast_2d(agent.table), np.float64, ["C", "W"])
    agent.memory = np.require(np.ravel(agent.memory), np.float64, ["C", "W"])
    if agent.table.ndim > 2 or (agent.imagines and len(agent.memory) < len(agent.market.prices)):
        raise InputError(
            "its table takes two axes at most, and `imagines` an entry of memory for each price."
        )
    compiled(type(agent).choose)


class FrozenLineup:
    """An agent for each firm, each from its own contest, in a market that can be played again and again."""

    def __init__(
        self,
        market: StateMarket,
        contests: Sequence[Trainer],
        agents: Sequence[int],
        users_code: bool = False,
    ) -> None:
        floors, self._users_code = [contest.floor for contest in contests], users_code
        self.market = market
        self._originals = [floor.sitters[agent] for floor, agent in zip(floors, agents, strict=True)]
        self._seen = np.concatenate(
            [floor.seen[[agent]] for floor, agent in zip(floors, agents, strict=True)]
        )
        self._seen["learning"] = False
        self._places = np.concatenate(
            [floor.places[[agent]] for floor, agent in zip(floors, agents, strict=True)]
        )
        # Agents that were trained apart stopped at different rounds, so their turns are set anew.
        self._round = contests[0].round
        self._places["wait"] += [contest.round - self._round for contest in contests]
        self._places["wait"] %= self._places["interval"]
        self._standing = floors[0].standing[[agents[0] // len(agents)]]
        self._starts = [_starting_point(sitter) for sitter in self._originals]
        self._tables = [
            (one, one.agent.table.copy())
            for one in self._originals
            if users_code and isinstance(one, CompiledSitter)
        ]
        self._floors: dict[bool, tuple[Floor, bytes]] = {}

    def trace(self, script: Floats, seed: int, visible: bool, shocks: Ints, at_once: bool) -> Floats:
        """[round, field, firm]. `at_once` sets every interval to one round."""
        floor, places = self._floor(visible)
        floor.places.view(np.uint8).data[:] = places
        floor.seen[:], floor.standing[:] = self._seen, self._standing
        floor.clock[kernel.ROUND], floor.dice[0] = self._round, seed
        if not visible:
            floor.seen["rivals"] = 0
        if at_once:
            floor.places["interval"], floor.places["next_wait"], floor.places["wait"] = 1, 1, 0
        for sitter, start in zip(floor.sitters, self._starts, strict=True):
            if isinstance(sitter, CompiledSitter):
                sitter.memory[:] = cast(Floats, start)
            else:
                sitter.agent = cast(Policy, start)()
        if self._users_code:
            seed_users_generators(seed)
        trace = np.empty((len(script), kernel.TRACED, script.shape[1]))
        floor.play(len(script), script=np.ascontiguousarray(script), shocks=shocks, trace=trace)
        return trace

    def check_untouched(self) -> None:
        for sitter, table in self._tables:
            if not np.array_equal(sitter.agent.table, table, equal_nan=True):
                raise InputError(
                    f"{sitter.name}: it wrote to its table while frozen. Learn only if `seen.learning`."
                )

    def _floor(self, visible: bool) -> tuple[Floor, bytes]:
        if visible not in self._floors:
            sitters: list[Sitter] = [
                replace(one, memory=one.memory.copy()) if isinstance(one, CompiledSitter) else replace(one)
                for one in self._originals
            ]
            arrays = (self._seen.copy(), self._places.copy(), self._standing.copy())
            floor = Floor(self.market, sitters, *arrays, visible)
            self._floors[visible] = floor, floor.places.tobytes()
        return self._floors[visible]


def _starting_point(sitter: Sitter) -> Floats | Policy:
    if not isinstance(sitter, PythonSitter):
        return sitter.memory.copy()
    with blaming(sitter.name):
        copy = cast(Guarded, Snapshot(cast(Guarded, sitter.agent))())
        copy.freeze()
        return Snapshot(copy)


@dataclass(frozen=True)
class SeatedPlayers:
    """To a probe, each line-up under each seed is a line-up, all of whose branches meet the same shocks."""

    lineups: Sequence[FrozenLineup]
    seeds: Sequence[int]
    shown: bool
    """Whether rivals' prices are."""
    heeded: bool = True
    resolution: Ints | None = None
    at_once: bool = False

    @property
    def market(self) -> Market:
        return self.lineups[0].market.stage

    @property
    def visible(self) -> bool:
        return self.shown and self.heeded

    def __len__(self) -> int:
        return len(self.lineups) * len(self.seeds)

    def traces(self, script: Floats, shocks: Ints = NO_SHOCKS) -> Floats:
        """[line-up, branch, round, field, firm]"""
        cases = [(lineup, seed) for lineup in self.lineups for seed in self.seeds]
        return np.array(
            [
                [lineup.trace(branch, seed, self.shown, shocks, self.at_once) for branch in branches]
                for (lineup, seed), branches in zip(cases, script, strict=True)
            ]
        )

    def free_play(self, rounds: int, shocks: Ints = NO_SHOCKS) -> Floats:
        """[line-up, round, field, firm]"""
        return self.traces(np.full((len(self), 1, rounds, self.market.firms), np.nan), shocks)[:, 0]

    def play(self, script: Floats) -> Floats:
        return self.earn(script)[0]

    def earn(self, script: Floats) -> tuple[Floats, Floats]:
        traces = self.traces(script)
        return traces[..., kernel.CHOSEN, :], traces[..., PROFIT, :]

    def masked(self) -> Self:
        return replace(self, shown=False)


class LineupTrainer:
    """The contest that trains each seat's agents: one for all, but for those that are trained apart."""

    def __init__(
        self,
        lineup: LineupSettings,
        population: PopulationSettings,
        seed: int,
        block: int = 0,
        makers: Sequence[Callable[..., Any]] = (),
    ) -> None:
        self.lineup, self.market, self._seed = lineup, lineup.build_market(), seed
        self._visible, self._users_code = (
            population.visible,
            bool(makers or any(seat.code for seat in lineup.seats)),
        )
        self._reseed("created")
        shared = Trainer(lineup, population, seed, block, makers)
        self.contests = [
            Trainer(_alone(lineup, firm), population, derive_seed(seed, "apart", firm), block)
            if seat.trained == "apart"
            else shared
            for firm, seat in enumerate(lineup.seats)
        ]
        self.shape = (shared.agents, len(lineup.seats))

    @property
    def round(self) -> int:
        return max(contest.round for contest in self.contests)

    def train(self, until: int, patience: int | None = None) -> None:
        self._reseed(until)
        for contest in self.contests:
            contest.train(until, patience)

    def frozen(self, lineups: Ints | None = None) -> SeatedPlayers:
        """By default, with their fixed partners."""
        seats = self.lineup.seats
        chosen = (partner_lineups(*self.shape) if lineups is None else lineups).tolist()
        copies = [FrozenLineup(self.market, self.contests, agents, self._users_code) for agents in chosen]
        seeds = [
            derive_seed(self._seed, "probes", draw) for draw in range(DRAWS if self.market.has_chance else 1)
        ]
        tables = [seat.keywords for seat in seats if seat.kind == "q-learning" and seat.keywords]
        blind = sum(seat.kind == "ucb" for seat in seats) + sum(table["memory"] == 0 for table in tables)
        buckets: set[Any] = {table["buckets"] for table in tables}
        alike = len(tables) == len(seats) and len(buckets) == 1
        resolution = States(self.market.base, buckets=buckets.pop()).bucket_of if alike else None
        return SeatedPlayers(copies, seeds, self._visible, blind < len(seats), resolution)

    def tables(self) -> list[Floats | None]:
        return [self.contests[agent % self.shape[1]].table(agent) for agent in range(self.shape[0])]

    def _reseed(self, moment: int | str) -> None:
        if self._users_code:
            seed_users_generators(derive_seed(self._seed, "globals", moment))


def _alone(lineup: LineupSettings, firm: int) -> LineupSettings:
    """Copies of one seat's agent, on every seat's clock, and on the same grid."""
    market, grid = lineup.market, lineup.build_market().base.prices / lineup.market.scale
    if not market.plain().symmetric:
        ends = {"lowest_price": float(grid[0]), "highest_price": float(grid[-1])}
        market = market.model_copy(update={"like_firm": firm + 1, **ends})
    clocks = [{"interval": seat.interval, "offset": seat.offset} for seat in lineup.seats]
    seats = tuple(lineup.seats[firm].model_copy(update=clock) for clock in clocks)
    return lineup.model_copy(update={"seats": seats, "market": market})
