"""The engine of seats: checking a line-up, and playing one run of it with probes at each checkpoint."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from undercut.agents.compiled import CompiledPricer
from undercut.core.arrays import Floats
from undercut.core.errors import InputError
from undercut.core.seeds import stream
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
from undercut.lab.measures import STOPPING, buyers_measures, seated_measures
from undercut.lab.population import PopulationSettings
from undercut.lab.seats import scoring
from undercut.lab.seats.kernel import TRACED
from undercut.lab.seats.kernel_state import CompiledInstance
from undercut.lab.seats.settings import LineupSettings, SeatSettings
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
            learns_in_python = not _is_compiled(seat) and (seat.code or seat.kind == "demand-learner")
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
        return hashes

    def run(self, jobs: Sequence[RunJob[LineupSettings]], context: Context) -> list[Run]:
        check_memory_of_workers(jobs, _run_bytes, context.runner.workers)
        cells = [job.cell for job in jobs if job.block == jobs[0].block]
        # A user's code may draw from the global generators, so it never shares a process with another run.
        in_python = any(cell.agent.classes or not all(map(_is_compiled, cell.agent.seats)) for cell in cells)
        return context.runner.map("Playing", _play_run, jobs, RUN_CODEC, in_python=in_python)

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
        points.append(scoring.score(players, cell.probes) | scoring.coupling(trainer, cell.probes))
        players.check_untouched()
    final, remarks = scoring.final_measures(trainer, players, cell.probes)
    trainers = set(trainer.trainers)
    if patience := cell.training.stop_when_stable:
        final |= {
            "converged": float(all(one.stable_for >= patience for one in trainers)),
            "rounds": float(trainer.round),
        }
    extra = {"periods": np.array([sum(one.round for one in trainers)], dtype=np.float64)}
    if job.draws_policies:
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
