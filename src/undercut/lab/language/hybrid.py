"""The engine for hybrid agents: training, probes at each checkpoint, and snapshots to resume from."""

import json
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from undercut.agents.language import prompting
from undercut.agents.language.hybrid import TEMPLATE, FrozenHybrids, HybridAgents
from undercut.agents.language.hybrid_policy import HybridSettings
from undercut.core.arrays import Floats, Ints
from undercut.core.checkpoints import Checkpoints, array_codec
from undercut.core.errors import InputError
from undercut.core.messages import Message
from undercut.core.results.study import ExtraTable, describe
from undercut.core.runner import Progress, silent
from undercut.core.seeds import stream
from undercut.core.text import count, duration
from undercut.lab.engine import RUN_CODEC, Cell, Context, Engine, Run, RunJob, plain_history, probed_run
from undercut.lab.population import MarketSimulator, partner_lineups, stranger_lineups
from undercut.lab.q_learning import TabularEngine
from undercut.markets.market import build_market
from undercut.probes.battery import Points, coupling_measures, probe, probe_final
from undercut.probes.players import BatchPlayers, Players, TablePlayers, experiment_script

SNAPSHOT_INTERVAL_S = 120
SHORT_STUDY_ROUNDS = 64
"""In all. Timing a study this short would add much to it."""


MESSAGES_KEPT = 4


class HybridRun:
    def __init__(self, job: RunJob[HybridSettings]) -> None:
        self._job = job
        self._cell = job.cell
        self._market = build_market(job.cell.market)
        self._simulator = MarketSimulator(self._market, job.cell.population, job.seed)
        self.agents = HybridAgents(
            self._market, job.cell.agent, self._simulator.agents, job.cell.population.visible, job.seed
        )
        self.round = 0
        self._last_prices: list[float] = []
        self._last_messages: list[str] = []
        self._points: list[Points] = []

    def steps(self) -> Iterator[None]:
        """Pauses after each policy-gradient step, where a snapshot can be taken."""
        for checkpoint in self._cell.training.checkpoint_rounds:
            while self.round < checkpoint:
                self.train(min(self._cell.agent.update_every, checkpoint - self.round))
                if self.round == checkpoint:
                    self._points.append(self._probe())
                yield

    def train(self, rounds: int) -> None:
        settings = self._cell.agent
        # Where the table decides, one stream for both channels would make their cells copies of each other,
        # and the paired test would count each pair twice.
        rng = stream(self._job.seed, "hybrid", settings.channel, self.round)
        for _ in range(rounds):
            turns = self._simulator.turns()
            seen = [turn.observation for turn in turns]
            move = self.agents.act(
                [turn.agent for turn in turns], seen, settings.exploration_at(self.round), rng
            )
            self._last_prices, self._last_messages = self._market.prices[move.bins].tolist(), move.messages
            played = self._simulator.step(self._last_prices, self._last_messages)
            ended = np.repeat(played.ended, self._market.firms)
            self.agents.observe(move, played.profits.ravel(), played.observations, ended)
            self.round += 1
        self.agents.improve()

    def result(self) -> Run:
        shape = (self._simulator.agents, self._market.firms)
        partners, strangers = self._players(partner_lineups(*shape)), self._players(stranger_lineups(*shape))
        final = probe_final(partners, strangers, self._cell.probes)
        run = probed_run(self._cell.training.checkpoint_rounds, Points.join(self._points), final)
        return replace(run, history=self._history(partners), remarks=self._last_messages[:MESSAGES_KEPT])

    def snapshot(self) -> dict[str, Any]:
        points = [[point.measures, point.responses] for point in self._points]
        progress = [self.round, self._last_prices, self._last_messages, points]
        return self.agents.state() | {"progress": np.array(json.dumps(progress, default=np.ndarray.tolist))}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.agents.restore(snapshot)
        self.round, self._last_prices, self._last_messages, points = json.loads(snapshot["progress"].item())
        self._points = [
            Points(*({name: np.array(values) for name, values in part.items()} for part in point))
            for point in points
        ]
        # Seating does not depend on prices, and agents see only the last round, so this restores the markets.
        for _ in range(self.round):
            self._simulator.step(self._last_prices, self._last_messages)

    def _history(self, partners: Players) -> dict[str, Floats]:
        """Frozen play, in which a seller now and then tries a random price."""
        export, market, rng = self._job.export, self._market, stream(self._job.seed, "experiments")
        if not export:
            return {}
        settling = self._cell.probes.settle
        script = experiment_script(partners, settling + export.periods, export.experiments, rng)
        prices = partners.play(script)[:, 0, settling:]
        return plain_history(market, prices, market.quantities(prices))

    def _probe(self) -> Points:
        lineups = partner_lineups(self._simulator.agents, self._market.firms)
        points = probe(self._players(lineups), self._cell.probes)
        if "coupling" not in self._cell.probes.run:
            return points
        coupling = coupling_measures(self.agents.tables, self._market.firms)
        return points | Points({name: np.full(len(lineups), value) for name, value in coupling.items()})

    def _players(self, lineups: Ints) -> Players:
        if self._cell.agent.table_decides:
            return TablePlayers.of(self.agents.states, self.agents.tables.argmax(axis=-1), lineups)
        return BatchPlayers(
            self._market, lineups, FrozenHybrids(self.agents).decide, self._cell.population.visible
        )


class HybridEngine(Engine[HybridSettings]):
    settings = HybridSettings

    def check(self, cell: Cell[HybridSettings]) -> None:
        agent = cell.agent
        # The tables, and their probes, have the limits of any Q-learner's.
        TabularEngine().check(cell)
        if agent.weight == agent.head_bound == 0:
            raise InputError(
                "agent: with 'weight' and 'head_bound' both 0, nothing sets the price. Raise one.",
                code="conflicting_settings",
            )
        if cell.training.stop_when_stable or "cycle" in cell.probes.run:
            raise InputError(
                "Hybrid agents never settle exactly. Leave out 'stop_when_stable' and 'cycle'.",
                code="conflicting_settings",
            )

    def provenance(self, cells: Sequence[Cell[HybridSettings]]) -> dict[str, str]:
        return prompting.digests([TEMPLATE])

    def run(self, jobs: Sequence[RunJob[HybridSettings]], context: Context) -> list[Run]:
        runner = context.runner
        if sum(job.cell.training.rounds for job in jobs) > SHORT_STUDY_ROUNDS:
            context.notify(_estimate(jobs))
        if not runner.on_cluster:
            # torch spreads one run over the cores by itself, and each run holds a copy of the model.
            runner = replace(runner, executor=None)
        work = partial(_run, runner.checkpoints, silent if runner.on_cluster else runner.progress)
        return runner.map("Hybrid runs", work, list(enumerate(jobs)), RUN_CODEC)

    def tables(self, jobs: Sequence[RunJob[HybridSettings]], runs: Sequence[Run]) -> list[ExtraTable]:
        first = [(job, run) for job, run in zip(jobs, runs, strict=True) if job.block == jobs[0].block]
        rows = tuple(
            (describe(job.cell.factors) or "all", message) for job, run in first for message in run.remarks
        )
        table = ExtraTable(
            name="messages",
            title="Some messages",
            columns=("Cell", "Message"),
            rows=rows,
            note="From the first seats in the last round of the first block.",
        )
        return [table] if rows else []


def _run(store: Checkpoints | None, progress: Progress, task: tuple[int, RunJob[HybridSettings]]) -> Run:
    number, job = task
    key, codec = f"hybrid snapshot {number}", array_codec()
    run = HybridRun(job)
    if store and (snapshot := store.get(key)):
        run.restore(codec.decode(snapshot))
    saved = time.monotonic()
    for _ in run.steps():
        if store and time.monotonic() - saved >= SNAPSHOT_INTERVAL_S:
            store.put(key, codec.encode(run.snapshot()))
            saved = time.monotonic()
        progress(f"Run {number + 1}, rounds", run.round, job.cell.training.rounds)
    result = run.result()
    if store:
        # A snapshot holds the adapters and their optimiser, too large to keep for every finished run.
        store.put(key, b"")
    return result


def _estimate(jobs: Sequence[RunJob[HybridSettings]]) -> Message:
    """Times one round of each kind of cell that differs in cost."""
    rounds: Counter[object] = Counter()
    seconds: dict[object, float] = {}
    for job in jobs:
        agent = job.cell.agent
        kind = (
            agent.model if agent.uses_model else None,
            agent.speaks,
            agent.reads_once,
            job.cell.population.markets,
        )
        rounds[kind] += job.cell.training.rounds
        if kind not in seconds:
            seconds[kind] = _time_a_round(job)
    total = sum(rounds[kind] * seconds[kind] for kind in rounds)
    return Message(
        "{runs} of hybrid agents will train for about {duration} on this machine, or less as prompts repeat. "
        "If interrupted, the same command resumes.",
        code="time_estimate",
        runs=count(len(jobs), "run"),
        duration=duration(total),
    )


def _time_a_round(job: RunJob[HybridSettings]) -> float:
    agent = job.cell.agent
    rounds = agent.update_every if agent.reads_once else 1
    # Prompts that are read only once must not be timed, so the same rounds are then played twice.
    for _ in range(1 + agent.reads_once):
        run = HybridRun(job)
        # In the first round every prompt is the same, which makes it far cheaper than the rest.
        run.train(1)
        started = time.monotonic()
        run.train(rounds)
    return (time.monotonic() - started) / rounds
