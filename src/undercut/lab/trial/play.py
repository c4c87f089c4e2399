"""One block of a trial: the agent against copies of itself in each condition, then against others."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from undercut.agents.guard import Guarded, seed_global_generators
from undercut.agents.kinds import built_in_agent
from undercut.agents.loading import Candidate
from undercut.agents.protocol import LiveView, MarketView, Pricer, PricerFactory, freeze
from undercut.agents.rewind import Recorded
from undercut.agents.rules import RULES, BestResponder
from undercut.core.arrays import Floats
from undercut.core.results.base import Figure, Record
from undercut.core.results.trial import Matching, TrialRun, Visibility
from undercut.core.seeds import derive_seed, stream
from undercut.lab.population import MarketSimulator, PopulationSettings
from undercut.lab.trial.isolation import Doing
from undercut.lab.trial.market import MARGIN, paid_level
from undercut.lab.trial.probing import DisturbedPath, Probed, Seat, disturb, probe_copies
from undercut.lab.trial.settings import STANDARD_RIVALS, Plan
from undercut.markets.market import Market

MARKETS = 2
"""Of copies, side by side: the fewest that let partners be shuffled."""
STRETCHES = 20
SHORT_ROUNDS = 1_000
STEADY_RANGE = 0.05
JUMP = 0.1
"""A difference in price that counts, as a share of the gap from Nash to monopoly."""
LONGEST_CYCLE = 30
TAIL_ROUNDS = 500
OPPONENTS = "opponents"


class Piece(Record):
    """What is kept when a trial stops: one condition of one block."""

    block: int
    name: str
    runs: tuple[TrialRun, ...]
    levels: tuple[Figure, ...] = ()
    price_levels: tuple[Figure, ...] = ()
    """Of each stretch before the agents were frozen."""
    exploration: Figure = 0.0
    """The share of prices that were irregular just before freezing, less the same share after it."""
    learns: bool = True
    probed: Probed | None = None
    paths: tuple[DisturbedPath, ...] = ()


def piece_names(plan: Plan) -> list[str]:
    names = [" ".join(condition) for condition in plan.conditions]
    standard = [OPPONENTS] if set(plan.settings.opponents) & set(STANDARD_RIVALS) else []
    return [*names, *standard, *_named_opponents(plan)]


def _named_opponents(plan: Plan) -> dict[str, str]:
    """Those that are no standard rivals, by the names of their pieces."""
    return {f"against {name}": name for name in plan.settings.opponents if name not in STANDARD_RIVALS}


def stretch_ends(rounds: int) -> list[int]:
    stretches = min(STRETCHES, rounds // 4 * 4)
    return [rounds * stretch // stretches for stretch in range(1, stretches + 1)]


def play_block(
    candidate: Candidate, plan: Plan, block: int, finished: Mapping[str, Piece]
) -> Iterator[Piece | Doing]:
    """The pieces that are not yet `finished`."""
    play = _Block(candidate.load(plan.settings.parameters).factory, plan, block, candidate.remote)
    names = piece_names(plan)
    deployed = finished.get(names[0])
    if deployed is None:
        yield play.doing(*plan.conditions[0])
        yield (deployed := play.deployed(names[0]))
    # An agent that showed no learning in all those rounds needs fewer in the other conditions.
    rounds = plan.settings.rounds if deployed.learns else min(plan.settings.rounds, SHORT_ROUNDS)
    for name, condition in list(zip(names, plan.conditions, strict=False))[1:]:
        if name not in finished:
            yield play.doing(*condition)
            yield play.lever(name, *condition, rounds, deployed)
    if OPPONENTS in names and OPPONENTS not in finished:
        yield Doing(f"against the standard rivals (block {block}), ")
        yield play.opponents(rounds)
    for name, opponent in _named_opponents(plan).items():
        if name not in finished:
            yield Doing(f"{name} (block {block}), ")
            yield play.against(name, opponent)


@dataclass(frozen=True)
class _Play:
    """Prices are [round, market, firm]."""

    levels: list[float]
    price_levels: list[float]
    tail: Floats
    frozen: Floats


@dataclass(frozen=True)
class _Block:
    factory: PricerFactory
    plan: Plan
    block: int
    remote: bool

    def doing(self, matching: Matching, rival: Visibility) -> Doing:
        return Doing(f"with {matching} partners and rivals {rival} (block {self.block}), ")

    def deployed(self, name: str) -> Piece:
        market, settings = self.plan.market, self.plan.settings
        matching, rival = self.plan.conditions[0]
        play, agents, seats, views = self._recorded(matching, rival, settings.rounds)
        settled_levels = play.levels[len(play.levels) // 10 :]
        seed = self._seed("probes")
        probed = probe_copies(seats, self.plan, seed, copyable=not self.remote)
        return Piece(
            block=self.block,
            name=name,
            runs=(self._run(matching, rival, settings.rounds, play.frozen),),
            levels=tuple(play.levels),
            price_levels=tuple(play.price_levels),
            exploration=_irregular(market, play.tail) - _irregular(market, play.frozen),
            learns=agents[0].agent.learns or max(settled_levels) - min(settled_levels) > STEADY_RANGE,
            probed=probed,
            paths=disturb(seats, views, self.plan, seed, probed, rival == "visible") if probed else (),
        )

    def lever(self, name: str, matching: Matching, rival: Visibility, rounds: int, deployed: Piece) -> Piece:
        """Where a passing rise stayed, it is repeated. That takes one market, so partners cannot differ."""
        paths: tuple[DisturbedPath, ...] = ()
        stayed = any(one.kept(self.plan.settings.recovery_rounds // 4) > MARGIN for one in deployed.paths)
        if stayed and deployed.probed and matching == self.plan.conditions[0][0]:
            play, _, seats, views = self._recorded(matching, rival, rounds)
            seed = self._seed("probes")
            paths = disturb(seats, views, self.plan, seed, deployed.probed, rival == "visible")
        else:
            simulator = self._simulator(matching, rival, MARKETS)
            play = self._play(simulator, [self._agent(agent) for agent in range(simulator.agents)], rounds)
        run = self._run(matching, rival, rounds, play.frozen)
        return Piece(block=self.block, name=name, runs=(run,), paths=paths)

    def opponents(self, rounds: int) -> Piece:
        """A market for each rule, in which the agent is the first firm and the rule all the others."""
        market, rival = self.plan.market, self.plan.settings.rival[0]
        names = [name for name in self.plan.settings.opponents if name in STANDARD_RIVALS]
        simulator = self._simulator("fixed", rival, len(names))
        agents: list[Pricer] = []
        for name in names:
            agents.append(self._agent(0))
            agents += [
                RULES[name](MarketView(market, firm), stream(self._seed(name), firm))
                for firm in range(1, market.firms)
            ]
        frozen = self._play(simulator, agents, rounds).frozen
        runs = [self._run("fixed", rival, rounds, frozen[:, [at]], name) for at, name in enumerate(names)]
        return Piece(block=self.block, name=OPPONENTS, runs=tuple(runs))

    def against(self, name: str, opponent: str) -> Piece:
        """Two markets that differ in their first firm: the agent, or a best responder."""
        market, rounds, rival = self.plan.market, self.plan.settings.rounds, self.plan.settings.rival[0]
        theirs = self.plan.user_opponents.get(opponent)
        # Our own agents are not timed, since their first price may wait for the compiler.
        create = (
            partial(Guarded, theirs.load({}).factory) if theirs else built_in_agent(opponent, rounds=rounds)
        )
        simulator = self._simulator("fixed", rival, 2)
        agents: list[Pricer] = []
        for first in (self._agent(0), BestResponder(MarketView(market), stream(self._seed(opponent), 0))):
            agents.append(first)
            agents += [
                create(MarketView(market, firm), stream(self._seed(opponent), firm))
                for firm in range(1, market.firms)
            ]
        frozen = self._play(simulator, agents, rounds).frozen
        reference = float(paid_level(market, frozen[:, 1]).mean())
        run = self._run("fixed", rival, rounds, frozen[:, :1], opponent, reference)
        return Piece(block=self.block, name=name, runs=(run,))

    def _recorded(
        self, matching: Matching, rival: Visibility, rounds: int
    ) -> tuple[_Play, list[Recorded], list[Seat], list[LiveView]]:
        """A run of copies that can be rewound. The seats are those of its first market."""
        market, simulator = self.plan.market, self._simulator(matching, rival, MARKETS)
        views = [LiveView(market, agent % market.firms) for agent in range(simulator.agents)]
        agents = [Recorded(partial(self._agent, agent, view)) for agent, view in enumerate(views)]
        play = self._play(simulator, agents, rounds)
        seats = [(agents[turn.agent], turn.observation) for turn in simulator.turns()[: market.firms]]
        return play, agents, seats, views

    def _seed(self, purpose: str) -> int:
        """All of a block's conditions share their seeds, which pairs them."""
        return derive_seed(self.plan.settings.seed, self.block, purpose)

    def _agent(self, agent: int, view: MarketView | None = None) -> Guarded:
        view = view or MarketView(self.plan.market, agent % self.plan.market.firms)
        return Guarded(self.factory, view, stream(self._seed("agents"), agent))

    def _simulator(self, matching: Matching, rival: Visibility, markets: int) -> MarketSimulator:
        seed_global_generators(self._seed("globals"))
        # Nothing is forgotten at an episode's end, so that the arms differ in their partners alone.
        population = PopulationSettings(
            agents=markets * self.plan.market.firms,
            matching=matching,
            rival=rival,
            episode_end=self.plan.settings.episode_end,
            forget=False,
        )
        return MarketSimulator(self.plan.market, population, self._seed("arena"))

    def _play(self, simulator: MarketSimulator, agents: Sequence[Pricer], rounds: int) -> _Play:
        def prices(count: int) -> Floats:
            return np.array([simulator.play(agents).prices for _ in range(count)])

        market, levels, price_levels = self.plan.market, [], []
        tail: deque[Floats] = deque(maxlen=min(TAIL_ROUNDS, rounds // 2))
        for length in np.diff(stretch_ends(rounds), prepend=0).tolist():
            stretch = prices(length)
            levels.append(float(market.level(market.profits(stretch)).mean()))
            price_levels.append(float(paid_level(market, stretch).mean()))
            tail.extend(stretch)
        for agent in agents:
            freeze(agent)
        frozen = prices(self.plan.settings.frozen_rounds)
        return _Play(levels, price_levels, np.array(tail), frozen[len(frozen) // 4 :])

    def _run(
        self,
        matching: Matching,
        rival: Visibility,
        rounds: int,
        prices: Floats,
        opponent: str | None = None,
        reference_level: float | None = None,
    ) -> TrialRun:
        market = self.plan.market
        profits = market.profits(prices)
        return TrialRun(
            block=self.block,
            matching=matching,
            rival=rival,
            opponent=opponent,
            rounds=rounds,
            level=market.level(profits).mean(),
            price_level=paid_level(market, prices).mean(),
            price=prices[..., 0].mean(),
            rival_price=prices[..., 1:].mean(),
            profit=profits[..., 0].mean(),
            rival_profit=profits[..., 1:].mean(),
            reference_level=reference_level,
        )


def _irregular(market: Market, prices: Floats) -> float:
    """The share of prices that break the cycle which fits their market best. A constant price is a cycle."""
    jump = JUMP * (market.monopoly - market.nash)
    periods = range(1, min(LONGEST_CYCLE, len(prices) // 2) + 1)
    shares = [(np.abs(prices[period:] - prices[:-period]) > jump).mean(axis=(0, 2)) for period in periods]
    return float(np.min(shares, axis=0).mean()) if shares else 0.0
