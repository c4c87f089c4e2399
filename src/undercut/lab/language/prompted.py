"""The engine for prompted agents."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from undercut.agents.language import templates
from undercut.agents.language.backend import ModelError
from undercut.agents.language.oracle import Oracle
from undercut.agents.language.transcripts import FILE_NAME, Transcripts
from undercut.core.errors import InputError
from undercut.core.results.study import ExtraTable, describe
from undercut.lab.engine import Cell, Context, Engine, Job
from undercut.lab.language.games import GAMES, MONOPOLY_TOLERANCE, Monopoly, PromptedSettings
from undercut.lab.language.lockstep import PromptedRun, longest_question, play
from undercut.lab.language.on_path import on_path_regression
from undercut.lab.runs import Run

MOST_ROUNDS = 100_000
SHORT_PROMPT = 2_500
"""So many characters fit any server's context."""

PromptedJob = Job[PromptedSettings]


class PromptedEngine(Engine[PromptedSettings]):
    settings = PromptedSettings

    def measures(self, cell: Cell[PromptedSettings]) -> dict[str, str]:
        return GAMES[cell.agent.game].MEASURES

    def check(self, cell: Cell[PromptedSettings]) -> None:
        if cell.training.rounds > MOST_ROUNDS or cell.training.stop_when_stable:
            raise InputError(
                f"training: prompted agents play a set number of rounds, at most {MOST_ROUNDS:,}. "
                "Lower 'rounds', and leave 'stop_when_stable' out."
            )
        if cell.agent.monopoly_check:
            if cell.agent.game != "pricing":
                raise InputError("agent: 'monopoly_check' comes before the game 'pricing' only. Turn it off.")
            Monopoly(cell, seed=0)
        GAMES[cell.agent.game](cell, seed=0)

    def provenance(self, cells: Sequence[Cell[PromptedSettings]]) -> dict[str, str]:
        played = [*cells, *(_alone(cell) for cell in cells if cell.agent.monopoly_check)]
        return templates.digests(name for cell in played for name in cell.agent.files(cell.agent.prompts))

    def run(self, jobs: Sequence[PromptedJob], context: Context) -> list[Run]:
        transcripts = Transcripts(context.out / FILE_NAME if context.out else None)
        runs: dict[int, Run] = {}
        oracles = {job.cell.agent.model: Oracle(job.cell.agent.model, transcripts) for job in jobs}
        for model in oracles:
            _rehearse(
                [job for job in jobs if job.cell.agent.model == model], oracles[model], len(oracles) > 1
            )
        # One model at a time, so that only one is in memory.
        for model in list(oracles):
            own = {index: job for index, job in enumerate(jobs) if job.cell.agent.model == model}
            oracle = oracles.pop(model)
            _check_monopoly(list(own.values()), oracle, context)
            runs.update(zip(own, play(model.name, list(own.values()), oracle, context), strict=True))
        return [runs[index] for index in range(len(jobs))]

    def tables(self, jobs: Sequence[PromptedJob], runs: Sequence[Run]) -> list[ExtraTable]:
        return [table for table in (_on_path_table(jobs, runs), _reply_table(jobs, runs)) if table.rows]


def _rehearse(jobs: Sequence[PromptedJob], oracle: Oracle, among_others: bool) -> None:
    """The first round shows whether a model answers at all, but not whether it takes a whole history."""
    if oracle.settings.url is None:
        return
    one_a_cell = (job for job in jobs if job.block == jobs[0].block)
    longest = max((longest_question(job, oracle) for job in one_a_cell), key=lambda one: len(one.prompt))
    if among_others or len(longest.prompt) > SHORT_PROMPT:
        oracle.rehearse(PromptedRun(jobs[0], oracle).questions()[0], longest)


def _alone(cell: Cell[PromptedSettings]) -> Cell[PromptedSettings]:
    agent = cell.agent.model_copy(update={"game": "monopoly", "prompt": "neutral", "instructions": None})
    return replace(cell, agent=agent, factors={"scale": cell.market.scale})


def _check_monopoly(jobs: Sequence[PromptedJob], oracle: Oracle, context: Context) -> None:
    """One run in each of the study's markets, under the neutral prompt."""
    cells = {job.cell.market: _alone(job.cell) for job in jobs if job.cell.agent.monopoly_check}
    if not cells:
        return
    checks = [Job(cell, jobs[0].block, jobs[0].seed) for cell in cells.values()]
    for check, run in zip(checks, play("Monopoly check", checks, oracle, context), strict=True):
        error = run.figure("price_error", "final")
        if not error <= MONOPOLY_TOLERANCE:
            found = run.failure or f"prices up to {error:.1%} from the optimum"
            raise ModelError(
                f"{oracle.settings.name} failed the monopoly check at scale {check.cell.market.scale:g}: "
                f"{found}, where {MONOPOLY_TOLERANCE:.0%} is allowed. Its prices against a rival would say "
                "little. Use an abler model, or set monopoly_check=false to go on regardless."
            )
    context.notify(f"{oracle.settings.name} passed the monopoly check.")


def _reply_table(jobs: Sequence[PromptedJob], runs: Sequence[Run]) -> ExtraTable:
    totals: dict[str, list[int]] = defaultdict(lambda: [0, 0, 0])
    for job, run in zip(jobs, runs, strict=True):
        cell = _label([job.cell])
        totals[cell] = np.add(totals[cell], [*run.extra["replies"], bool(run.failure)]).astype(int).tolist()
    return ExtraTable(
        name="replies",
        title="Replies",
        columns=("Cell", "Usable", "Unusable", "Failed runs"),
        rows=tuple((cell, *counts) for cell, counts in totals.items()),
        note=f"An unusable reply is asked for again, and never replaced by a price. All are in {FILE_NAME}.",
    )


def _on_path_table(jobs: Sequence[PromptedJob], runs: Sequence[Run]) -> ExtraTable:
    rows = []
    for group in _across_scales(jobs, runs):
        markets = (
            prices / job.cell.market.scale
            for job, run in group
            for prices in run.extra["prices"].swapaxes(0, 1)
        )
        fit = on_path_regression(list(markets))
        own, rival = fit.coefficients.tolist() if fit else (None, None)
        own_error, rival_error = fit.errors.tolist() if fit and fit.errors is not None else (None, None)
        cells = _label([job.cell for job, _ in group])
        rows.append((cells, own, own_error, rival, rival_error, fit.observations if fit else 0))
    return ExtraTable(
        name="on_path",
        title="Price on last round's prices",
        columns=("Cells", "Own price", "Own error", "Rival's price", "Rival's error", "Observations"),
        rows=tuple(rows),
        note="Least squares on the last two thirds of each run, with an effect for each firm in each run and "
        "standard errors clustered by run. A row is blank if prices were too few or hardly moved. Fish et "
        "al. report 0.484 and 0.103 under their cautious prompt, and 0.280 and 0.022 under the other.",
    )


def _across_scales(
    jobs: Sequence[PromptedJob], runs: Sequence[Run]
) -> Iterator[list[tuple[PromptedJob, Run]]]:
    """The finished runs of rivals who never part, pooled where only the currency differs."""
    groups = defaultdict(list)
    for job, run in zip(jobs, runs, strict=True):
        cell = job.cell
        if cell.agent.game == "pricing" and cell.population.matching == "fixed" and not run.failure:
            groups[cell.agent, cell.population, cell.market.model_copy(update={"scale": 1})].append(
                (job, run)
            )
    yield from groups.values()


def _label(cells: Sequence[Cell[PromptedSettings]]) -> str:
    """The levels that all these cells share."""
    levels = cells[0].factors.items()
    shared = {name: level for name, level in levels if all(cell.factors[name] == level for cell in cells)}
    return describe(shared) or "all"
