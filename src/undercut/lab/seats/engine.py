"""The engine of seats: checking a line-up, and playing one run of it with probes at each checkpoint."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from undercut.agents.compiled import CompiledPricer
from undercut.agents.guard import AgentError
from undercut.agents.language import prompting
from undercut.agents.language.client import ModelClient
from undercut.agents.language.prompted import ModelLink, ReplyCount
from undercut.agents.language.transcripts import FILE_NAME, Transcripts
from undercut.core.arrays import Floats
from undercut.core.errors import InputError
from undercut.core.messages import Message
from undercut.core.results.study import ExtraTable
from undercut.core.runner import available_cores
from undercut.core.seeds import stream
from undercut.core.text import count
from undercut.lab.engine import (
    RUN_CODEC,
    Cell,
    Context,
    Engine,
    Run,
    RunJob,
    TrainingSettings,
    check_memory,
    check_memory_of_workers,
    probed_run,
)
from undercut.lab.language.prompted import reply_table
from undercut.lab.measures import STOPPING, buyers_measures, seated_measures
from undercut.lab.population import PopulationSettings
from undercut.lab.seats import scoring
from undercut.lab.seats.isolation import STAGE, play_apart, play_on_cluster
from undercut.lab.seats.kernel import TRACED
from undercut.lab.seats.kernel_state import CompiledInstance
from undercut.lab.seats.settings import PROMPTED, LineupSettings, SeatSettings
from undercut.lab.seats.training import LineupTrainer, Trainer
from undercut.markets.rules import StandardRules
from undercut.probes.battery import Points
from undercut.probes.settings import ProbeSettings


class SeatsEngine(Engine[LineupSettings]):
    settings = LineupSettings

    def measures(self, cell: Cell[LineupSettings]) -> dict[str, str]:
        stopping = STOPPING if cell.training.stop_when_stable else {}
        return seated_measures(cell.probes) | buyers_measures(cell.market.firms) | stopping

    def check(self, cell: Cell[LineupSettings]) -> None:
        lineup = cell.agent
        rules = lineup.build_market().rules
        if (rules.bad_shock is None) != (rules.good_shock is None):
            raise InputError(
                "market: give the rules both 'bad_shock' and 'good_shock', or neither.", code="invalid_rules"
            )
        if cell.training.stop_when_stable and not any(map(_reports_changes, lineup.seats)):
            raise InputError(
                "training: 'stop_when_stable' needs a Q-learner in a seat, or a CompiledPricer that sets "
                "`seen.changed`. Leave it out, and set 'rounds'.",
                code="unsupported_setting",
            )
        extras = set(lineup.market.additions)
        prices_move_signal = not isinstance(rules, StandardRules) or extras & {"competition", "steering"}
        for seat in lineup.seats:
            synchronous = seat.kind == "q-learning" and seat.keywords["update"] == "synchronous"
            if synchronous and seat.keywords["signals"] and rules.signals > 1 and prices_move_signal:
                raise InputError(
                    "synchronous updates cannot tell what another price would have done to this market's "
                    "signal. Set 'signals' to 0, or update asynchronously.",
                    code="unsupported_setting",
                )
            learns_in_python = not _is_compiled(seat) and (
                seat.code or seat.kind in ("demand-learner", PROMPTED)
            )
            if learns_in_python and cell.population.shape(rules.market)[0] > 1:
                raise InputError(
                    "{kind} is a class in Python, which can sit in only one market at a time. Leave "
                    "'markets' out under [population], or write it as a CompiledPricer.",
                    code="unsupported_population",
                    kind=seat.kind,
                )
        check_memory(_run_bytes(cell))

    def provenance(self, cells: Sequence[Cell[LineupSettings]]) -> dict[str, str]:
        hashes: dict[str, str] = {}
        for name, digest in (pair for cell in cells for code in cell.agent.classes for pair in code.hashes):
            if hashes.setdefault(name, digest) != digest:
                raise InputError(
                    "Two different files are called {name}. Rename one.", code="duplicate_name", name=name
                )
        prompted = (seat.prompted for cell in cells for seat in cell.agent.seats if seat.prompted)
        return hashes | prompting.digests(name for one in prompted for name in one.files("pricing"))

    def run(self, jobs: Sequence[RunJob[LineupSettings]], context: Context) -> list[Run]:
        runner, cells = context.runner, [job.cell for job in jobs if job.block == jobs[0].block]
        if any(cell.agent.models for cell in cells):
            return _play_with_models(jobs, context)
        if runner.on_cluster:
            return play_on_cluster(_play_run, jobs, runner)
        if any(cell.agent.classes for cell in cells):
            workers = min(runner.workers, len(jobs), available_cores())
            return play_apart(partial(_play_if_it_fits, workers), jobs, runner)
        check_memory_of_workers(jobs, _run_bytes, runner.workers)
        in_python = not all(_is_compiled(seat) for cell in cells for seat in cell.agent.seats)
        return runner.map(STAGE, _play_run, jobs, RUN_CODEC, in_python=in_python)

    def tables(self, jobs: Sequence[RunJob[LineupSettings]], runs: Sequence[Run]) -> list[ExtraTable]:
        table = reply_table(jobs, runs)
        return [table] if table.rows else []

    def notes(self, runs: Sequence[Run]) -> list[str]:
        return list(dict.fromkeys(remark for run in runs for remark in run.remarks))


def _is_compiled(seat: SeatSettings) -> bool:
    return isinstance(seat.agent, type) and issubclass(seat.agent, CompiledPricer)


def _reports_changes(seat: SeatSettings) -> bool:
    return seat.kind == "q-learning" or (seat.code is not None and _is_compiled(seat))


def _run_bytes(cell: Cell[LineupSettings]) -> int:
    """Estimate one run's peak memory. This seats one market, which also tries creating the agents."""
    trainer = Trainer(cell.agent, PopulationSettings(rival=cell.population.rival), seed=0)
    groups, agents = cell.population.shape(trainer.market.base)
    firms, probes = cell.market.firms, cell.probes
    seated = [one for one in trainer.kernel_state.instances if isinstance(one, CompiledInstance)]
    tables = sum(2 * one.agent.table.nbytes + groups * one.memory.nbytes for one in seated)
    trainers = 1 + sum(seat.trained == "apart" for seat in cell.agent.seats)
    traces = 2 * 8 * TRACED * firms * (probes.settle + probes.horizon)
    return agents // firms * (trainers * tables + traces)


def _play_if_it_fits(workers: int, job: RunJob[LineupSettings]) -> Run:
    """Sizing a run creates its agents, which only a worker may do for a user's class."""
    check_memory(_run_bytes(job.cell), workers)
    return _play_run(job)


def _play_with_models(jobs: Sequence[RunJob[LineupSettings]], context: Context) -> list[Run]:
    """All runs stay in one process, so that they share one store of replies and one cap on calls."""
    transcripts = Transcripts(context.out / FILE_NAME if context.out else None)
    models = dict.fromkeys(model for job in jobs for model in job.cell.agent.models)
    clients = {model: ModelClient(model, transcripts, context.given_urls) for model in models}
    linked = []
    for job in jobs:
        lineup, factors = job.cell.agent, [f"{name}={level}" for name, level in job.cell.factors.items()]
        name = " ".join(["seats", *factors, f"block={job.block}"])
        seats = tuple(
            seat.model_copy(update={"link": ModelLink(clients[seat.prompted.model], name, ReplyCount())})
            if seat.prompted
            else seat
            for seat in lineup.seats
        )
        linked.append(replace(job, cell=replace(job.cell, agent=lineup.model_copy(update={"seats": seats}))))
    replies = count(sum(map(_training_replies, jobs)), "reply", "replies")
    template = "Training takes {replies}. Scoring and probing the frozen agents takes more."
    context.notify(Message(template, code="replies_needed", replies=replies))
    if any(job.cell.agent.classes for job in jobs):
        runs = play_apart(_play_unless_unusable, linked, replace(context.runner, workers=1))
    else:
        at_once = min(model.concurrency for model in models)
        threads = ThreadPoolExecutor(at_once)
        try:
            runner = replace(context.runner, executor=threads, workers=at_once)
            runs = runner.map(STAGE, _play_unless_unusable, linked, RUN_CODEC)
        finally:
            for client in clients.values():
                client.close()
            threads.shutdown(wait=False)
    if all(run.failure for run in runs):
        raise AgentError("Every run failed: {cause}", code="no_usable_reply", cause=runs[0].remarks[0])
    return runs


def _training_replies(job: RunJob[LineupSettings]) -> int:
    cell = job.cell
    markets = (cell.population.agents or cell.market.firms) // cell.market.firms
    return markets * sum(
        -(-cell.training.rounds // seat.interval) for seat in cell.agent.seats if seat.prompted
    )


def _play_unless_unusable(job: RunJob[LineupSettings]) -> Run:
    try:
        run = _play_run(job)
    except AgentError as error:
        if error.code != "no_usable_reply":
            raise
        run = Run([], {}, remarks=[str(error)], failure="no usable reply")
    counts = [
        (seat.link.replies.usable, seat.link.replies.unusable) for seat in job.cell.agent.seats if seat.link
    ]
    return replace(run, extra=run.extra | {"replies": np.sum(counts, axis=0, dtype=float)}) if counts else run


def _play_run(job: RunJob[LineupSettings]) -> Run:
    cell = job.cell
    trainer = LineupTrainer(cell.agent, cell.population, job.seed, job.block)
    rounds, curve = cell.training.checkpoint_rounds, {}
    if cell.training.stop_when_stable or len(rounds) == 1:
        curve = _train_with_curve(trainer, cell.training, cell.probes)
        rounds = [trainer.round]
    points = []
    for checkpoint in rounds:
        trainer.train(checkpoint, cell.training.stop_when_stable)
        players = trainer.frozen()
        scored = scoring.score(players, cell.probes, with_spread=not cell.agent.models)
        points.append(scored | scoring.coupling(trainer, cell.probes))
        players.check_untouched()
    final, remarks = scoring.final_measures(trainer, players, cell.probes)
    trainers = set(trainer.trainers)
    if patience := cell.training.stop_when_stable:
        final |= {
            "converged": float(all(one.stable_for >= patience for one in trainers)),
            "rounds": float(trainer.round),
        }
    extra = {"periods": np.array([sum(one.round for one in trainers)], dtype=np.float64)}
    if job.draws_policies and not cell.agent.models:  # a map would take 867 replies a seat
        extra["reply maps"] = scoring.replies(players)
    if job.keeps_policies:
        extra |= {
            f"table {agent}": table for agent, table in enumerate(trainer.tables()) if table is not None
        }
        remarks += [
            f"{seat.kind} keeps no array called `table`, so its policy is not saved."
            for firm, seat in enumerate(cell.agent.seats)
            if seat.code and f"table {firm}" not in extra
        ]
    run = replace(probed_run(rounds, Points.join(points), final), curve=curve, extra=extra, remarks=remarks)
    if job.export is None:
        return run
    rng = stream(job.seed, "experiments")
    return replace(run, history=scoring.history(players, job.export.periods, job.export.experiments, rng))


def _train_with_curve(
    trainer: LineupTrainer, training: TrainingSettings, settings: ProbeSettings
) -> dict[str, Floats]:
    rounds, levels = [], []
    for stop in training.curve_rounds():
        trainer.train(stop, training.stop_when_stable)
        players = trainer.frozen()
        rounds.append(stop)
        levels.append(scoring.long_run_level(players, settings))
        players.check_untouched()
        if trainer.round < stop:
            break
    return {"rounds": np.array(rounds, np.float64), "level": np.array(levels)}
