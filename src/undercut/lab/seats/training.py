"""Training the agents in the seats, and making frozen copies of them for the probes."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from undercut.agents.compiled import SEEN, CompiledPricer, compiled
from undercut.agents.guard import Guarded
from undercut.agents.protocol import LiveView, MarketView, Policy, PricerFactory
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
    NO_EPISODES,
    NO_SHOCKS,
    AgentInstance,
    CompiledInstance,
    KernelState,
    PythonInstance,
)
from undercut.lab.seats.settings import LineupSettings, SeatSettings
from undercut.lab.seats.user_code import faults_of, seed_users_generators
from undercut.markets.market import Market
from undercut.markets.rules import PROFIT
from undercut.markets.state_market import StateMarket
from undercut.probes.deviation import DRAWS

CHOICES_PER_CALL = 2**16
QUICK_CALL_S = 0.1
"""Calls to the kernel grow while they are this quick, so that only a hang meets the time limit."""


class Trainer:
    """Trains agents together in a population's markets.

    Agent k has the kind of seat k % firms. `factories`, if given, create the agents in place of those kinds.
    """

    def __init__(
        self,
        lineup: LineupSettings,
        population: PopulationSettings,
        seed: int,
        block: int = 0,
        factories: Sequence[PricerFactory] = (),
    ) -> None:
        self.market = market = lineup.build_market()
        self.population, firms = population, market.base.firms
        alike = lineup.alike and all(factory is factories[0] for factory in factories)
        roles = replace(market.base, symmetric=market.stage.symmetric and alike)
        self._seating = Seating(roles, population, seed)
        groups, self.agents = self._seating.first.shape
        self._rounds_per_call = 1
        self._created: dict[int, Any] = {}
        seen, slots = np.zeros(groups * self.agents, SEEN), np.zeros(groups * self.agents, kernel.SLOT)
        instances: list[AgentInstance] = []
        for number, (group, agent) in enumerate(np.ndindex(groups, self.agents)):
            firm = agent % firms
            seat, name = lineup.seats[firm], f"seat {firm + 1} ({lineup.seats[firm].kind})"
            first = instances[agent] if group else None
            if isinstance(first, CompiledInstance):
                instance: AgentInstance = replace(first, memory=first.memory.copy())
            else:
                factory = factories[firm] if factories else seat.factory(agent, seed)
                rng = stream(seed, "agents", agent, group)
                with faults_of(name):
                    instance = self._seat(name, seat, factory, agent, block, rng)
            instances.append(instance)
            slot = slots[number]
            slot["interval"], slot["next_wait"] = seat.interval, seat.offset or seat.interval
            slot["discount"] = instance.agent.discount if isinstance(instance, CompiledInstance) else 1.0
            seen[number]["learning"] = not (seat.policy and seat.policy.frozen)
        market_states = np.zeros((len(instances) // firms, 1 + 2 * firms), dtype=np.int64)
        self.kernel_state = KernelState(market, instances, seen, slots, market_states, population.visible)
        seating = self._seating.first + self.agents * np.arange(groups)[:, None]
        self.kernel_state.seating[:] = seating.ravel()
        self.kernel_state.rng_state[0] = derive_seed(seed, "chance")

    @property
    def round(self) -> int:
        return int(self.kernel_state.clock[kernel.ROUND])

    @property
    def stable_for(self) -> int:
        return self.round - int(self.kernel_state.clock[kernel.LAST_CHANGE])

    def train(self, until: int, patience: int | None = None) -> None:
        """Play on to round `until`, or until no agent has reported a change for `patience` rounds."""
        self.kernel_state.clock[kernel.PATIENCE] = patience = patience or NEVER
        most = 1 + CHOICES_PER_CALL // len(self.kernel_state.instances)
        while self.round < until and self.stable_for < patience:
            rounds, began = min(until - self.round, self._rounds_per_call), time.monotonic()
            episodes = NO_EPISODES
            if self.population.has_episodes:
                ends, seats = self._seating.advance(rounds)
                episodes = kernel.EpisodeEnds(ends, np.ascontiguousarray(seats), self.population.forget)
            self.kernel_state.play(rounds, episodes)
            if time.monotonic() - began < QUICK_CALL_S:
                self._rounds_per_call = min(max(4 * rounds, self._rounds_per_call), most)

    def table(self, agent: int) -> Floats | None:
        """What the agent has learned, if it keeps that in an array of numbers called `table`."""
        table = getattr(self._created[agent], "table", None)
        is_numeric = isinstance(table, np.ndarray) and table.dtype.kind in "fiub"
        return np.array(table, np.float64) if is_numeric else None

    def _seat(
        self,
        name: str,
        seat: SeatSettings,
        factory: PricerFactory,
        agent: int,
        block: int,
        rng: np.random.Generator,
    ) -> AgentInstance:
        firm = agent % self.market.base.firms
        view = LiveView(self.market.stage, firm)
        view.signals, view.rivals_hidden = self.market.rules.signals, not self.population.visible

        def create(market: MarketView, rng: np.random.Generator) -> Any:
            self._created[agent] = factory(market, rng)
            return self._created[agent]

        guarded, created = Guarded(create, view, rng, name), self._created[agent]
        if seat.policy:
            put_table(created, saved_table(seat.policy, seat.kind, block, agent))
            if seat.policy.frozen:
                guarded.freeze()
        if not isinstance(created, CompiledPricer):
            return PythonInstance(name, guarded, view, firm)
        _check_compiled(created)
        return CompiledInstance(name, created, created.memory)


def _check_compiled(agent: CompiledPricer) -> None:
    """The kernel is handed bare addresses, so an array of the wrong type or shape would crash it."""
    if not hasattr(agent, "market") or not hasattr(agent, "choose"):
        raise InputError(
            "a CompiledPricer needs a static method choose(), and must call super().__init__().",
            code="invalid_compiled_agent",
        )
    agent.table = np.require(np.atleast_2d(agent.table), np.float64, ["C", "W"])
    agent.memory = np.require(np.ravel(agent.memory), np.float64, ["C", "W"])
    if agent.table.ndim > 2 or (agent.counterfactual and len(agent.memory) < len(agent.market.prices)):
        raise InputError(
            "its table can have two axes at most, and `counterfactual` needs an entry of memory "
            "for each price.",
            code="invalid_compiled_agent",
        )
    compiled(type(agent).choose)


class FrozenLineup:
    """A frozen agent for each firm. Every branch that they play starts from where their training stands."""

    def __init__(
        self, market: StateMarket, trainers: Sequence[Trainer], agents: Sequence[int], users_code: bool
    ) -> None:
        self.market, self._users_code = market, users_code
        seats = [(trainer.kernel_state, agent) for trainer, agent in zip(trainers, agents, strict=True)]
        self._originals = [state.instances[agent] for state, agent in seats]
        self._seen = np.concatenate([state.seen[[agent]] for state, agent in seats])
        self._seen["learning"] = False
        self._slots = np.concatenate([state.slots[[agent]] for state, agent in seats])
        # Agents that were trained apart stopped at different rounds, so their turns are set anew.
        self._round = trainers[0].round
        self._slots["wait"] += [trainer.round - self._round for trainer in trainers]
        self._slots["wait"] %= self._slots["interval"]
        self._market_states = trainers[0].kernel_state.market_states[[agents[0] // len(agents)]]
        self._starts = [_starting_point(instance) for instance in self._originals]
        self._tables = [
            (one, one.agent.table.copy())
            for one in self._originals
            if users_code and isinstance(one, CompiledInstance)
        ]
        self._kernel_states: dict[bool, tuple[KernelState, bytes]] = {}

    def trace(self, script: Floats, seed: int, visible: bool, shocks: Ints, at_once: bool) -> Floats:
        """Play the script and return [round, field, firm]. `at_once` sets every interval to one round."""
        kernel_state, slots = self._kernel_state(visible)
        kernel_state.slots.view(np.uint8).data[:] = slots
        kernel_state.seen[:], kernel_state.market_states[:] = self._seen, self._market_states
        kernel_state.clock[kernel.ROUND], kernel_state.rng_state[0] = self._round, seed
        if not visible:
            kernel_state.seen["rivals"] = 0
        if at_once:
            kernel_state.slots[["interval", "next_wait", "wait"]] = (1, 1, 0)
        for instance, start in zip(kernel_state.instances, self._starts, strict=True):
            if isinstance(instance, CompiledInstance):
                instance.memory[:] = cast(Floats, start)
            else:
                instance.agent = cast(Policy, start)()
        if self._users_code:
            seed_users_generators(seed)
        trace = np.empty((len(script), kernel.TRACED, script.shape[1]))
        kernel_state.play(len(script), script=np.ascontiguousarray(script), shocks=shocks, trace=trace)
        return trace

    def check_untouched(self) -> None:
        for instance, table in self._tables:
            if not np.array_equal(instance.agent.table, table, equal_nan=True):
                raise InputError(
                    "{who}: it wrote to its table while frozen. Learn only if `seen.learning`.",
                    code="learned_while_frozen",
                    who=instance.name,
                )

    def _kernel_state(self, visible: bool) -> tuple[KernelState, bytes]:
        if visible not in self._kernel_states:
            instances: list[AgentInstance] = [
                replace(one, memory=one.memory.copy()) if isinstance(one, CompiledInstance) else replace(one)
                for one in self._originals
            ]
            arrays = (self._seen.copy(), self._slots.copy(), self._market_states.copy())
            kernel_state = KernelState(self.market, instances, *arrays, visible)
            self._kernel_states[visible] = kernel_state, kernel_state.slots.tobytes()
        return self._kernel_states[visible]


def _starting_point(instance: AgentInstance) -> Floats | Policy:
    if not isinstance(instance, PythonInstance):
        return instance.memory.copy()
    with faults_of(instance.name):
        copy = cast(Guarded, Snapshot(cast(Guarded, instance.agent))())
        copy.freeze()
        return Snapshot(copy)


@dataclass(frozen=True)
class SeatedPlayers:
    """A probe sees each pair of a line-up and a seed as one line-up, whose branches meet the same shocks."""

    lineups: Sequence[FrozenLineup]
    seeds: Sequence[int]
    rivals_shown: bool
    rivals_read: bool
    """Whether any agent uses its rivals' prices."""
    resolution: Ints | None
    at_once: bool = False

    @property
    def market(self) -> Market:
        return self.lineups[0].market.stage

    @property
    def visible(self) -> bool:
        return self.rivals_shown and self.rivals_read

    def __len__(self) -> int:
        return len(self.lineups) * len(self.seeds)

    def traces(self, script: Floats, shocks: Ints = NO_SHOCKS) -> Floats:
        """[line-up, branch, round, field, firm]"""
        cases = [(lineup, seed) for lineup in self.lineups for seed in self.seeds]
        return np.array(
            [
                [lineup.trace(branch, seed, self.rivals_shown, shocks, self.at_once) for branch in branches]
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

    def check_untouched(self) -> None:
        for lineup in self.lineups:
            lineup.check_untouched()

    def masked(self) -> Self:
        return replace(self, rivals_shown=False)


class LineupTrainer:
    """Trains a whole line-up. Its seats share one trainer, except those that are trained apart."""

    def __init__(
        self,
        lineup: LineupSettings,
        population: PopulationSettings,
        seed: int,
        block: int = 0,
        factories: Sequence[PricerFactory] = (),
    ) -> None:
        self.lineup, self.market, self._seed = lineup, lineup.build_market(), seed
        self._visible = population.visible
        self._users_code = bool(factories) or any(seat.code for seat in lineup.seats)
        self._reseed("created")
        shared = Trainer(lineup, population, seed, block, factories)
        self.trainers = [
            Trainer(_self_play(lineup, firm), population, derive_seed(seed, "apart", firm), block)
            if seat.trained == "apart"
            else shared
            for firm, seat in enumerate(lineup.seats)
        ]
        self.shape = (shared.agents, len(lineup.seats))

    @property
    def round(self) -> int:
        return max(trainer.round for trainer in self.trainers)

    def train(self, until: int, patience: int | None = None) -> None:
        self._reseed(until)
        for trainer in self.trainers:
            trainer.train(until, patience)

    def frozen(self, lineups: Ints | None = None) -> SeatedPlayers:
        """Frozen copies of the agents, by default with their fixed partners."""
        seats = self.lineup.seats
        chosen = (partner_lineups(*self.shape) if lineups is None else lineups).tolist()
        copies = [FrozenLineup(self.market, self.trainers, agents, self._users_code) for agents in chosen]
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
        return [self.trainers[agent % self.shape[1]].table(agent) for agent in range(self.shape[0])]

    def _reseed(self, moment: int | str) -> None:
        if self._users_code:
            seed_users_generators(derive_seed(self._seed, "globals", moment))


def _self_play(lineup: LineupSettings, firm: int) -> LineupSettings:
    """A line-up of copies of one seat's agent. It keeps the grid, and each seat's repricing rounds."""
    market, grid = lineup.market, lineup.build_market().base.prices / lineup.market.scale
    if not market.plain().symmetric:
        ends = {"lowest_price": float(grid[0]), "highest_price": float(grid[-1])}
        market = market.model_copy(update={"like_firm": firm + 1, **ends})
    clocks = [{"interval": seat.interval, "offset": seat.offset} for seat in lineup.seats]
    seats = tuple(lineup.seats[firm].model_copy(update=clock) for clock in clocks)
    return lineup.model_copy(update={"seats": seats, "market": market})
