"""The engine of seats."""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from undercut.agents.compiled import CompiledPricer
from undercut.core.arrays import Floats
from undercut.core.errors import InputError
from undercut.core.seeds import stream
from undercut.lab.engine import RUN_CODEC, Cell, Context, Engine, Job, Run, check_memory, probed_run
from undercut.lab.measures import STOPPING, buyers_measures, seated_measures
from undercut.lab.population import PopulationSettings
from undercut.lab.seats import scoring
from undercut.lab.seats.kernel import TRACED
from undercut.lab.seats.kernel_state import CompiledSitter
from undercut.lab.seats.settings import LineupSettings, SeatSettings
from undercut.lab.seats.training import LineupTrainer, SeatedPlayers, Trainer
from undercut.lab.study_file import TrainingSettings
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
            raise InputError("market: give the rules both 'bad_shock' and 'good_shock', or neither.")
        if cell.training.stop_when_stable and not any(map(_reports_changes, lineup.seats)):
            raise InputError(
                "training: 'stop_when_stable' needs a Q-learner in a seat, or a CompiledPricer that sets "
                "`seen.changed`. Leave it out, and set 'rounds'."
            )
        moved = not isinstance(rules, StandardRules) or {"competition", "steering"} & {
            *lineup.market.additions
        }
        for seat in lineup.seats:
            imagines = seat.kind == "q-learning" and seat.keywords["update"] == "synchronous"
            if imagines and seat.keywords["signals"] and rules.signals > 1 and moved:
                raise InputError(
                    "synchronous updates cannot tell what another price would have done to this market's "
                    "signal. Set 'signals' to 0, or update asynchronously."
                )
            learns_in_python = not _is_compiled(seat) and (seat.code or seat.kind == "demand-learner")
            if learns_in_python and cell.population.shape(rules.market)[0] > 1:
                raise InputError(
                    f"{seat.kind} is a class in Python, which can sit in only one market at a time. Leave "
                    "'markets' out under [population], or write it as a CompiledPricer."
                )
        check_memory(run_bytes(cell), workers=1)

    def provenance(self, cells: Sequence[Cell[LineupSettings]]) -> dict[str, str]:
        hashes: dict[str, str] = {}
        for name, digest in (pair for cell in cells for code in cell.agent.classes for pair in code.hashes):
            if hashes.setdefault(name, digest) != digest:
                raise InputError(f"Two different files are called {name}. Rename one.")
        return hashes

    def run(self, jobs: Sequence[Job[LineupSettings]], context: Context) -> list[Run]:
        runner, cells = context.runner, [job.cell for job in jobs if job.block == jobs[0].block]
        check_memory(max(map(run_bytes, cells)), min(runner.workers, len(jobs), os.cpu_count() or 1))
        # A user's code may draw from the global generators, so it never shares a process with another run.
        in_python = any(cell.agent.classes or not all(map(_is_compiled, cell.agent.seats)) for cell in cells)
        return runner.map("Playing", play_run, jobs, RUN_CODEC, in_python=in_python)

    def notes(self, runs: Sequence[Run]) -> list[str]:
        return list(dict.fromkeys(remark for run in runs for remark in run.remarks))


def _is_compiled(seat: SeatSettings) -> bool:
    return isinstance(seat.agent, type) and issubclass(seat.agent, CompiledPricer)


def _reports_changes(seat: SeatSettings) -> bool:
    return seat.kind == "q-learning" or (seat.code is not None and _is_compiled(seat))


def run_bytes(cell: Cell[LineupSettings]) -> int:
    """About the most that one run needs. It seats one market to find out, which also tries the agents."""
    contest = Trainer(cell.agent, PopulationSettings(rival=cell.population.rival), seed=0)
    groups, agents = cell.population.shape(contest.market.base)
    firms, probes = cell.market.firms, cell.probes
    seated = [one for one in contest.floor.sitters if isinstance(one, CompiledSitter)]
    tables = sum(2 * one.agent.table.nbytes + groups * one.memory.nbytes for one in seated)
    contests = 1 + sum(seat.trained == "apart" for seat in cell.agent.seats)
    traces = 2 * 8 * TRACED * firms * (probes.settle + probes.horizon)
    return agents // firms * (contests * tables + traces)


def play_run(job: Job[LineupSettings]) -> Run:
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
        _check_untouched(players)
    final, remarks = scoring.final_measures(trainer, players, cell.probes)
    contests = set(trainer.contests)
    if patience := cell.training.stop_when_stable:
        final |= {
            "converged": float(all(one.stable_for >= patience for one in contests)),
            "rounds": float(trainer.round),
        }
    extra = {"periods": np.array([sum(one.round for one in contests)], dtype=np.float64)}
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
        _check_untouched(players)
        if trainer.round < stop:
            break
    return {"rounds": np.array(rounds, np.float64), "level": np.array(levels)}


def _check_untouched(players: SeatedPlayers) -> None:
    for lineup in players.lineups:
        lineup.check_untouched()
