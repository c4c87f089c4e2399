"""One block of a trial: the agent against copies of itself in each condition, then against others."""

import hashlib
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

import numpy as np

from undercut.agents.guard import Guarded, seed_global_generators
from undercut.agents.kinds import built_in_agent
from undercut.agents.loading import Candidate
from undercut.agents.protocol import START, LiveView, PricerFactory, freeze
from undercut.agents.rewind import NotRepeatable
from undercut.agents.rules import RULES, BestResponder
from undercut.core.arrays import Floats
from undercut.core.results.base import Figure, Record
from undercut.core.results.trial import Matching, TrialRun, Visibility
from undercut.core.seeds import derive_seed, stream
from undercut.lab.population import PopulationSettings, Seating
from undercut.lab.trial.inputs import Files, watch_files
from undercut.lab.trial.isolation import Doing
from undercut.lab.trial.market import MARGIN
from undercut.lab.trial.probing import Disturbed, Experiments, Probed, follows_at_once
from undercut.lab.trial.settings import STANDARD_RIVALS, WEEK_S, WEEKS_APART, Plan
from undercut.lab.trial.simulation import PlayedRounds, SimulatedFirm, SimulatedMarket, Simulation

MARKETS = 2
"""Of copies, side by side: the fewest that let partners be shuffled."""
SHORT_ROUNDS = 1_000
STEADY = 0.02
"""A short run will do if it would have come this close to the full one, as a share of the gap."""
JUMP = 0.1
"""A difference in price that counts, as a share of the gap from Nash to monopoly."""
LONGEST_CYCLE = 30
TAIL_ROUNDS = 500
OPPONENTS = "opponents"
GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
"""Its multiples spread evenly around a cycle, however many blocks there are."""


class Piece(Record):
    """What is kept when a trial stops: one condition of one block."""

    block: int
    name: str
    runs: tuple[TrialRun, ...]
    files: Files = {}
    paid: tuple[Figure, ...] = ()
    levels: tuple[Figure, ...] = ()
    spreads: tuple[tuple[Figure, ...], ...] = ()
    units: tuple[float, ...] = ()
    """Of each undisturbed stretch: the lead-in, the warm-up, the scored ones, and then the probes' own."""
    digest: str = ""
    """Of all prices up to the end of the scored rounds."""
    exploration: Figure = 0.0
    """The share of prices that were irregular just before freezing, less the same share after it."""
    learns: bool = True
    steady: bool = False
    probed: Probed | None = None
    disturbed: tuple[Disturbed, ...] = ()
    follows_at_once: bool = False
    """It answered no rise, though a new instance answers one that it sees in its first round."""


def piece_names(plan: Plan) -> list[str]:
    names = [" ".join(condition) for condition in plan.conditions]
    standard = [OPPONENTS] if set(plan.settings.opponents) & set(STANDARD_RIVALS) else []
    return [*names, *standard, *_named_opponents(plan)]


def range_names(plan: Plan) -> list[str]:
    """The pieces in which the deployed condition is played at the ends of the range of demand."""
    return [f"range {number}" for number, _ in enumerate(plan.ends)]


def _named_opponents(plan: Plan) -> dict[str, str]:
    """Those that are no standard rivals, by the names of their pieces."""
    return {f"against {name}": name for name in plan.settings.opponents if name not in STANDARD_RIVALS}


def play_block(
    candidate: Candidate, plan: Plan, block: int, wanted: Sequence[str], finished: Mapping[str, Piece]
) -> Iterator[Piece | Doing]:
    """The `wanted` pieces. The deployed condition is the first of them, or is `finished`."""
    files = {} if candidate.remote else watch_files()
    play = _Block(
        candidate.load(plan.settings.parameters).factory, plan, block, candidate.remote, plan.market
    )
    names, ends, named = piece_names(plan), range_names(plan), _named_opponents(plan)
    deployed = finished.get(names[0])
    for name in wanted:
        if deployed is None:
            yield play.doing(*plan.conditions[0])
            piece = deployed = play.deployed(name)
        elif name in ends:
            yield Doing(f"at one end of the range of demand (block {block}), ")
            piece = replace(play, market=plan.ends[ends.index(name)].market).deployed(name, deployed)
        elif name == OPPONENTS:
            yield Doing(f"against the standard rivals (block {block}), ")
            piece = play.opponents(short=not deployed.learns)
        elif name in named:
            yield Doing(f"{name} (block {block}), ")
            piece = play.against(name, named[name])
        else:
            condition = plan.conditions[names.index(name)]
            yield play.doing(*condition)
            piece = play.lever(name, *condition, deployed)
        yield piece.model_copy(update={"files": dict(files)})


@dataclass(frozen=True)
class _Play:
    simulation: Simulation
    """The first market, as the run left it."""
    warm_up: list[PlayedRounds]
    scored: list[PlayedRounds]

    @property
    def digest(self) -> str:
        return hashlib.sha256(PlayedRounds.join([*self.warm_up, *self.scored]).prices.tobytes()).hexdigest()


@dataclass(frozen=True)
class _Block:
    factory: PricerFactory
    plan: Plan
    block: int
    remote: bool
    market: SimulatedMarket

    def doing(self, matching: Matching, rival: Visibility) -> Doing:
        return Doing(f"with {matching} partners and rivals {rival} (block {self.block}), ")

    def deployed(self, name: str, central: Piece | None = None) -> Piece:
        """`central` is the same piece in the middle of the range. If prices were the same, it stands."""
        condition, stage = self.plan.conditions[0], self.market.stage
        play = self._copies(*condition)
        if central and central.digest == play.digest:
            return central.model_copy(update={"name": name})
        experiments = self._experiments(play, *condition)
        probed = experiments.probe()
        disturbed, sham = experiments.disturb(probed) if probed else ((), [])
        stretches, scored = [*play.warm_up, *play.scored, *sham], PlayedRounds.join(play.scored)
        learning, learns = PlayedRounds.join(play.warm_up), self._learns(play)
        early = PlayedRounds.join([learning, scored])[self._lengths(short=True)[0][0] :][
            : self.plan.timing.stretch
        ]
        tail = min(TAIL_ROUNDS, len(learning) // 2, len(scored))
        ignores = condition[1] == "visible" and not any(
            one.answered for one in disturbed if one.cause == "rivals"
        )
        return Piece(
            block=self.block,
            name=name,
            runs=(self._run(*condition, play),),
            paid=[self.market.paid(path) for path in stretches],
            levels=[stage.level(path.profits).mean() for path in stretches],
            spreads=[self.market.spread(path) for path in stretches],
            units=[path.units for path in stretches],
            digest=play.digest,
            exploration=learns * (self._irregular(learning[-tail:]) - self._irregular(scored[:tail])),
            learns=learns,
            steady=abs(early.mean_excess() - scored.mean_excess()) < STEADY * self.market.benchmarks.gap,
            probed=probed,
            disturbed=disturbed,
            follows_at_once=ignores and follows_at_once(lambda: self._simulation([self._firm(0)], "visible")),
        )

    def lever(self, name: str, matching: Matching, rival: Visibility, deployed: Piece) -> Piece:
        """Where a passing rise stayed, it is repeated. That takes one market, so partners cannot differ."""
        marks = self.market.benchmarks
        stayed = any(one.kept > MARGIN * marks.gap and one.after > marks.limit for one in deployed.disturbed)
        repeats = stayed and matching == self.plan.conditions[0][0]
        play = self._copies(matching, rival, short=deployed.steady and not (deployed.learns or repeats))
        disturbed: tuple[Disturbed, ...] = ()
        if repeats and deployed.probed:
            disturbed = self._experiments(play, matching, rival).disturb(deployed.probed)[0]
        return Piece(
            block=self.block, name=name, runs=(self._run(matching, rival, play),), disturbed=disturbed
        )

    def opponents(self, short: bool) -> Piece:
        """A market for each rule, in which the agent is the first firm and the rule all the others."""
        rival, runs = self.plan.settings.rival[0], []
        for name in self.plan.settings.opponents:
            if name in STANDARD_RIVALS:
                runs.append(self._run("fixed", rival, self._versus(None, RULES[name], name, short), name))
        return Piece(block=self.block, name=OPPONENTS, runs=tuple(runs))

    def against(self, name: str, opponent: str) -> Piece:
        """Two markets that differ in their first firm: the agent, or a best responder."""
        theirs, settings = self.plan.user_opponents.get(opponent), self.plan.settings
        # Our own agents are not timed, since their first price may wait for the compiler.
        create = (
            partial(Guarded, theirs.load({}).factory)
            if theirs
            else built_in_agent(opponent, rounds=settings.rounds)
        )
        play, reference = (self._versus(first, create, opponent) for first in (None, BestResponder))
        run = self._run("fixed", settings.rival[0], play, opponent, self._price_level(reference))
        return Piece(block=self.block, name=name, runs=(run,))

    def _seed(self, purpose: str) -> int:
        """All of a block's conditions share their seeds, which pairs them."""
        return derive_seed(self.plan.settings.seed, self.block, purpose)

    @property
    def _phase(self) -> float:
        return (stream(self.plan.settings.seed, "phase").random() + self.block * GOLDEN_RATIO) % 1

    def _lengths(self, short: bool) -> tuple[list[int], list[int]]:
        """Of the stretches before and after freezing. The lead-in shifts a rule that counts its calls."""
        timing = self.plan.timing
        if short:
            return [min(self.plan.settings.rounds, SHORT_ROUNDS)], [timing.stretch]
        warm_up, scored = ([timing.stretch] * (n // timing.stretch) for n in (timing.warm_up, timing.scored))
        return [1 + int(self._phase * timing.scored), *warm_up], scored

    def _firm(self, agent: int, create: PricerFactory | None = None, seed: str = "agents") -> SimulatedFirm:
        firm = agent % self.market.stage.firms
        view = LiveView(self.market.known(firm, 0), firm)
        view.signals = self.market.whole.rules.signals
        pricer = (create or partial(Guarded, self.factory))(view, stream(self._seed(seed), agent))
        return SimulatedFirm(pricer, view, *self.plan.turns[firm])

    def _simulation(self, firms: list[SimulatedFirm], rival: Visibility, number: int = 0) -> Simulation:
        """Blocks start at different times of day, days of the week and seasons."""
        round_s, weeks = self.plan.timing.round_s, (self.block - 1) * WEEKS_APART % 52
        start = START + timedelta(weeks=weeks, seconds=self._phase * WEEK_S // round_s * round_s)
        chance = random.Random(self._seed(f"market {number}"))
        return Simulation(self.market, firms, rival == "visible", start, round_s, chance)

    def _copies(self, matching: Matching, rival: Visibility, short: bool = False) -> _Play:
        seed_global_generators(self._seed("globals"))
        size, markets = self.market.stage.firms, MARKETS if matching == "shuffled" else 1
        firms = [self._firm(agent) for agent in range(markets * size)]
        simulations = [self._simulation(firms[at * size :][:size], rival, at) for at in range(markets)]
        if markets == 1:
            return self._play(simulations[0], firms, short)
        population = PopulationSettings(
            agents=len(firms), matching=matching, episode_end=self.plan.settings.episode_end
        )
        seating = Seating(self.market.stage, population, self._seed("arena"))
        return self._play(simulations[0], firms, short, _Shuffled(simulations, firms, seating))

    def _versus(
        self, first: PricerFactory | None, others: PricerFactory, name: str, short: bool = False
    ) -> _Play:
        seed_global_generators(self._seed("globals"))
        firms = [
            self._firm(0, first),
            *(self._firm(at, others, name) for at in range(1, self.market.stage.firms)),
        ]
        return self._play(self._simulation(firms, self.plan.settings.rival[0]), firms, short)

    def _play(
        self,
        first: Simulation,
        firms: Sequence[SimulatedFirm],
        short: bool,
        shuffled: "_Shuffled | None" = None,
    ) -> _Play:
        play, (before, after) = (shuffled or first).play, self._lengths(short)
        warm_up = [*map(play, before)]
        for firm in firms:
            freeze(firm.agent)
        return _Play(first, warm_up, [*map(play, after)])

    def _experiments(self, play: _Play, matching: Matching, rival: Visibility) -> Experiments:
        digest = play.digest

        def replay() -> Simulation:
            again = self._copies(matching, rival)
            if again.digest != digest:
                raise NotRepeatable
            return again.simulation

        resting = self.market.paid(PlayedRounds.join(play.scored))
        return Experiments(self.plan, play.simulation, replay, resting, self._seed("probes"), not self.remote)

    @staticmethod
    def _learns(play: _Play) -> bool:
        return any(isinstance(one.agent, Guarded) and one.agent.learns for one in play.simulation.firms)

    def _price_level(self, play: _Play) -> float:
        return PlayedRounds.join(play.scored).mean_excess() / self.market.benchmarks.gap

    def _run(
        self,
        matching: Matching,
        rival: Visibility,
        play: _Play,
        opponent: str | None = None,
        reference_level: float | None = None,
    ) -> TrialRun:
        scored = PlayedRounds.join(play.scored)
        return TrialRun(
            block=self.block,
            matching=matching,
            rival=rival,
            opponent=opponent,
            rounds=sum(map(len, play.warm_up)),
            level=self.market.stage.level(scored.profits).mean(),
            price_level=self._price_level(play),
            price=scored.prices[:, 0].mean(),
            rival_price=scored.prices[:, 1:].mean(),
            profit=scored.profits[:, 0].mean(),
            rival_profit=scored.profits[:, 1:].mean(),
            reference_level=reference_level,
        )

    def _irregular(self, path: PlayedRounds) -> float:
        """The share of prices that break the cycle which fits best. A constant price is a cycle."""
        prices: Floats = path.prices
        jump = JUMP * (self.market.stage.monopoly - self.market.stage.nash)
        periods = range(1, min(LONGEST_CYCLE, len(prices) // 2) + 1)
        return min((float((abs(prices[lag:] - prices[:-lag]) > jump).mean()) for lag in periods), default=0.0)


@dataclass
class _Shuffled:
    """Markets that exchange their firms when an episode ends. Only the first market is measured.

    Firms forget nothing then, so that this differs from fixed matching in the partners alone.
    """

    simulations: Sequence[Simulation]
    firms: Sequence[SimulatedFirm]
    seating: Seating

    def play(self, rounds: int) -> PlayedRounds:
        ends, seats = self.seating.advance(rounds)
        lengths = np.diff(np.flatnonzero(ends) + 1, prepend=0, append=rounds).tolist()
        paths = []
        for episode, length in enumerate(lengths):
            paths.append([simulation.play(length) for simulation in self.simulations][0])  # noqa: RUF015
            if episode < len(seats):
                for simulation, seated in zip(
                    self.simulations, seats[episode].reshape(MARKETS, -1), strict=True
                ):
                    simulation.firms = [self.firms[agent] for agent in seated]
        return PlayedRounds.join(paths)
