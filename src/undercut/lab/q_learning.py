"""Training and probing tabular Q-learners in a plain market, which is the fastest engine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from undercut.agents.qlearning.learners import Learner, OneMarket, Population, TakingTurns, padded
from undercut.agents.qlearning.settings import QSettings
from undercut.agents.states import States
from undercut.agents.tabular import with_greedy
from undercut.core.arrays import Floats, Ints
from undercut.core.errors import InputError
from undercut.core.seeds import stream
from undercut.lab.engine import (
    BATCH_CODEC,
    Cell,
    Context,
    Engine,
    Run,
    RunJob,
    by_measure,
    check_memory,
    check_memory_of_workers,
    payoff_bytes,
    plain_history,
    probed_run,
)
from undercut.lab.measures import STOPPING, buyers_measures
from undercut.lab.population import PopulationSettings, Seating, partner_lineups, stranger_lineups
from undercut.markets.market import Market, build_market
from undercut.probes.battery import Points, coupling_measures, plain_trade_measures, probe, probe_final
from undercut.probes.cycle import cycle_levels, cycle_prices, probe_cycles
from undercut.probes.forced_moves import find_rest
from undercut.probes.players import TablePlayers, experiment_script, reply_maps

if TYPE_CHECKING:
    import polars as pl

CALVANO_AGENT = QSettings()
CALVANO_PATIENCE = 100_000
CALVANO_MAX_ROUNDS = 50_000_000
PARTNERS_AGENT = QSettings(buckets=4, exploration=0.3, exploration_decay=6.0018e-4)
PARTNERS_ROUNDS = 8_000

MAX_BINS = 256
# Many short runs go in batches, since sending and storing each alone takes a good part of its time.
FEWEST_TASKS, ROUNDS_IN_A_TASK = 100, 100_000
# Checkpoints are probed in batches, since numpy's cost per call outweighs its work on one.
PROBED_TOGETHER = 128
"""The most agents times firms in one batch."""
PROBED_STATES = 2**18


def make_learner(market: Market, agent: QSettings, population: PopulationSettings, seed: int) -> Learner:
    """Create the learner with the fastest kernel that supports these settings."""
    if agent.moves == "alternating":
        return TakingTurns(market, agent, seed)
    alone = population.shape(market) == (1, market.firms) and population.matching == "fixed"
    exact = population.visible and agent.memory > 0 and agent.buckets is None
    if alone and exact and not population.has_episodes and agent.update == "asynchronous":
        return OneMarket(market, agent, seed)
    seating = Seating(market, population, seed)
    return Population(market, agent, seed, seating, population.visible, population.forget)


def _frozen(learner: Learner, greedy: Ints, lineups: Ints) -> TablePlayers:
    """The line-ups at each of several snapshots of `learner.greedy()`, [snapshot, agent, state]."""
    snapshots, agents, states = greedy.shape
    everyone = (agents * np.arange(snapshots)[:, None, None] + lineups).reshape(-1, lineups.shape[1])
    tables = greedy.reshape(-1, states)
    if isinstance(learner, OneMarket | Population):
        return TablePlayers.of(learner.states, tables, everyone)
    return TablePlayers.taking_turns(learner.market, tables[everyone])


@dataclass(frozen=True)
class Trained:
    """Frozen Q-learners, each with its fixed partners, at the point where their training ended."""

    players: TablePlayers
    positions: Ints
    rounds: int

    @classmethod
    def of(cls, learner: Learner) -> "Trained":
        greedy = learner.greedy()
        lineups = partner_lineups(len(greedy), learner.market.firms)
        return cls(_frozen(learner, greedy[None], lineups), learner.positions(), learner.round)

    @property
    def level(self) -> float:
        """Δ on the first market's limit cycle."""
        return float(cycle_levels(self.players, self.positions)[0])

    def history(self, periods: int, experiments: float, rng: np.random.Generator) -> dict[str, Floats]:
        """Prices, costs and sales in frozen play, each [market, period, firm]."""
        market = self.players.market
        script = experiment_script(self.players, periods, experiments, rng)
        prices = self.players.trace(script, self.positions)[0][:, 0]
        return plain_history(market, prices, market.quantities(prices))

    def frame(self, periods: int, experiments: float, rng: np.random.Generator) -> "pl.DataFrame":
        """The first market's history: time (numbered from 1), seller, price, cost and quantity."""
        return history_frame(self.history(periods, experiments, rng), 0)


def history_frame(history: dict[str, Floats], market: int) -> "pl.DataFrame":
    """One market of a run's history, with a row for each seller and period."""
    import polars as pl

    _, periods, firms = history["price"].shape
    sellers = [f"Firm {firm + 1}" for firm in range(firms)]
    keys = {"time": np.repeat(np.arange(1, periods + 1), firms), "seller": sellers * periods}
    return pl.DataFrame(keys | {name: values[market].ravel() for name, values in history.items()})


def train_to_convergence(market: Market, seed: int, agent: QSettings = CALVANO_AGENT) -> Trained:
    """Train as in Calvano et al. (2020), whose grid is `grid_points=15, grid_margin=0.1`."""
    learner = make_learner(market, agent, PopulationSettings(), seed)
    learner.train(CALVANO_MAX_ROUNDS, CALVANO_PATIENCE)
    return Trained.of(learner)


def train_partners(market: Market, seed: int) -> Trained:
    """One run of the partners study, with fixed partners and hidden prices. Its grid is the default one."""
    settings = PopulationSettings(agents=2 * market.firms, markets=16, episode_end=0.02, rival="hidden")
    learner = make_learner(market, PARTNERS_AGENT, settings, seed)
    learner.train(PARTNERS_ROUNDS)
    return Trained.of(learner)


class TabularEngine(Engine[QSettings]):
    settings = QSettings

    def measures(self, cell: Cell[QSettings]) -> dict[str, str]:
        buyers = buyers_measures(cell.market.firms) if cell.buyers else {}
        return super().measures(cell) | buyers | (STOPPING if cell.training.stop_when_stable else {})

    def check(self, cell: Cell[QSettings]) -> None:
        bins = cell.market.grid_points
        if bins > MAX_BINS:
            raise InputError(
                "market: Q-learners take {most} 'grid_points' at most, not {bins:,}.",
                code="setting_out_of_range",
                most=MAX_BINS,
                bins=bins,
            )
        if (cell.agent.buckets or bins) > bins:
            raise InputError(
                "agent: 'buckets' cannot exceed the grid's {bins} prices.",
                code="setting_out_of_range",
                bins=bins,
            )
        if cell.agent.moves == "alternating":
            _check_alternating(cell)
        # Buckets shrink the agents' tables, but not that of the payoffs.
        check_memory(payoff_bytes(cell.market), remedy="Lower 'firms' or 'grid_points'.")
        check_memory(_run_bytes(cell))

    def run(self, jobs: Sequence[RunJob[QSettings]], context: Context) -> list[Run]:
        check_memory_of_workers(jobs, _run_bytes, context.runner.workers)
        # Learning is compiled, but the probes at each checkpoint are not.
        probed_often = any(len(job.cell.training.checkpoint_rounds) > 1 for job in jobs)
        longest = max(job.cell.training.rounds for job in jobs)
        size = max(1, min(len(jobs) // FEWEST_TASKS, ROUNDS_IN_A_TASK // longest))
        stage = context.runner.map_groups(
            "Learning", _play_run, [jobs], size, BATCH_CODEC, in_python=probed_often
        )
        return stage[0]


def _play_run(job: RunJob[QSettings]) -> Run:
    cell = job.cell
    learner = make_learner(build_market(cell.market), cell.agent, cell.population, job.seed)
    rounds, curve = cell.training.checkpoint_rounds, {}
    if cell.training.stop_when_stable or (len(rounds) == 1 and "cycle" in cell.probes.run):
        curve = _train_with_curve(learner, cell)
        rounds = [learner.round]
    batch = max(1, PROBED_TOGETHER // (learner.agents * cell.market.firms))
    batch = min(batch, 1 + PROBED_STATES // learner.greedy().size)
    points = [_train_and_probe(learner, rounds[at : at + batch], cell) for at in range(0, len(rounds), batch)]
    run = replace(probed_run(rounds, Points.join(points), _final_measures(learner, cell)), curve=curve)
    if job.keeps_policies:
        run = replace(run, extra=_policies(learner, job.draws_policies))
    if job.export is None:
        return run
    rng = stream(job.seed, "experiments")
    return replace(run, history=Trained.of(learner).history(job.export.periods, job.export.experiments, rng))


def _policies(learner: Learner, drawn: bool) -> dict[str, Floats]:
    """The tables in the layout of a seated Q-learner, whose first row is the state with no history."""
    values = learner.values()
    if isinstance(learner, TakingTurns):
        values = np.concatenate([values[:, :1], values], axis=1)
    tables = {f"table {agent}": with_greedy(own) for agent, own in enumerate(values)}
    return tables | ({"reply maps": reply_maps(Trained.of(learner).players)[0]} if drawn else {})


def _train_with_curve(learner: Learner, cell: Cell[QSettings]) -> dict[str, Floats]:
    """Train to the end, or until the policies are stable, and note the level on the way."""
    rounds, greedy, positions = [], [], []
    for stop in cell.training.curve_rounds():
        learner.train(stop, cell.training.stop_when_stable)
        rounds.append(stop)
        greedy.append(learner.greedy().astype(np.uint8))
        positions.append(learner.positions())
        if learner.round < stop:
            break
    partners = partner_lineups(learner.agents, learner.market.firms)
    batch = 1 + PROBED_STATES // greedy[0].size
    levels = [
        cycle_levels(
            _frozen(learner, np.array(greedy[at : at + batch]), partners),
            np.ravel(positions[at : at + batch]),
        )
        for at in range(0, len(rounds), batch)
    ]
    return {
        "rounds": np.array(rounds, np.float64),
        "level": np.concatenate(levels).reshape(len(rounds), -1).mean(axis=1),
    }


def _train_and_probe(learner: Learner, checkpoints: Sequence[int], cell: Cell[QSettings]) -> Points:
    asked, firms = set(cell.probes.run), cell.market.firms
    greedy, positions, couplings = [], [], []
    for checkpoint in checkpoints:
        learner.train(checkpoint)
        greedy.append(learner.greedy())
        if "cycle" in asked:
            positions.append(learner.positions())
        if "coupling" in asked and learner.agents > firms:
            couplings.append(coupling_measures(learner.values(), firms))
    players = _frozen(learner, np.array(greedy), partner_lineups(learner.agents, firms))
    rest = None if asked == {"cycle"} else find_rest(players, cell.probes)
    points = Points({}) if rest is None else probe(players, cell.probes, rest)
    if positions:
        points |= probe_cycles(players, np.concatenate(positions), cell.probes)
    if cell.buyers and positions:
        cycles = cycle_prices(players, np.concatenate(positions))
        points |= Points.join([Points(plain_trade_measures(learner.market, one[None])) for one in cycles])
    elif cell.buyers and rest:
        resting = rest.paths[:, :, rest.moment : -1].reshape(len(players), -1, firms)
        points |= Points(plain_trade_measures(learner.market, resting))
    if couplings:
        points |= Points(by_measure(couplings))
    return points


def _final_measures(learner: Learner, cell: Cell[QSettings]) -> dict[str, float]:
    greedy, shape = learner.greedy()[None], (learner.agents, cell.market.firms)
    measures = {}
    if {"swap", "mask"} & set(cell.probes.run):
        partners, strangers = (
            _frozen(learner, greedy, seats(*shape)) for seats in (partner_lineups, stranger_lineups)
        )
        measures = probe_final(partners, strangers, cell.probes)
    if patience := cell.training.stop_when_stable:
        measures |= {"converged": float(learner.stable_for >= patience), "rounds": float(learner.round)}
    return measures


def _check_alternating(cell: Cell[QSettings]) -> None:
    agent, population = cell.agent, cell.population
    plain_agent = (agent.memory, agent.buckets, agent.update) == (1, None, "asynchronous")
    one_market = population.shape(build_market(cell.market)) == (1, 2) and not population.has_episodes
    if not (plain_agent and one_market and population.visible and cell.probes.run == ("cycle",)):
        raise InputError(
            "agent: alternating moves need one market of two firms that see exact prices, with memory 1, "
            'asynchronous updates, no episodes, and run = ["cycle"] under [probes].',
            code="unsupported_setting",
        )


def _run_bytes(cell: Cell[QSettings]) -> int:
    """About the most memory that one run needs, whatever its number of rounds."""
    market, agent, probes = build_market(cell.market), cell.agent, cell.probes
    agents = cell.population.shape(market)[1]
    bins, firms = len(market.prices), market.firms
    states = States(market, agent.memory, agent.buckets, cell.population.visible)
    copies = 4 if "coupling" in probes.run and agents > firms else 1
    tables = agents * states.count * (copies * padded(bins) + 10)
    frozen_play = states.joint.count * (4 * agents + 2 * firms + 8)
    paths = 32 * max(PROBED_TOGETHER, agents * firms) * (probes.settle + probes.window)
    return int(8 * (tables + frozen_play + paths + copies * agents**2)) + payoff_bytes(cell.market)
