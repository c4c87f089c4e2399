"""Running a design, assembling its result, and exporting its policies."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

from undercut.core.results.study import ExtraTable, Registration, StudyResult
from undercut.core.runner import IN_THIS_THREAD, Runner
from undercut.core.settings import Settings
from undercut.lab.analysis import judge_contrasts, ranking_table, summarise_cell
from undercut.lab.design import Design
from undercut.lab.engine import Context, Run, RunJob, engine_for
from undercut.lab.policies import SavedPolicy
from undercut.lab.published import compare_published
from undercut.lab.registration import UNREGISTERED


@dataclass(frozen=True)
class StudyRuns:
    jobs: Sequence[RunJob[Settings]]
    runs: Sequence[Run]
    """One for each job."""
    tables: Sequence[ExtraTable]
    notes: Sequence[str] = ()


def play(design: Design, context: Context) -> StudyRuns:
    jobs = design.jobs()
    runs: dict[int, Run] = {}
    tables: list[ExtraTable] = []
    notes: list[str] = []
    for kind in dict.fromkeys(cell.kind for cell in design.cells):
        own = {index: job for index, job in enumerate(jobs) if job.cell.kind == kind}
        finished = engine_for(kind).run(list(own.values()), context)
        runs.update(zip(own, finished, strict=True))
        tables += engine_for(kind).tables(list(own.values()), finished)
        notes += engine_for(kind).notes(finished)
    return StudyRuns(jobs, [runs[index] for index in range(len(jobs))], tables, notes)


def analyse(
    design: Design,
    played: StudyRuns,
    registration: Registration = UNREGISTERED,
    registered: Container[str] = (),
    runner: Runner = IN_THIS_THREAD,
) -> StudyResult:
    file, runs = design.file, played.runs
    contrasts = judge_contrasts(design, runs, registered, runner)
    markets = [cell.population.market_count(design.market_of(at)) for at, cell in enumerate(design.cells)]
    return StudyResult(
        study=file.name,
        title=file.title or file.name,
        description=file.description,
        design_hash=design.hash,
        input_hash=design.input_hash,
        seed=file.seed,
        blocks=file.blocks,
        periods=sum(run.periods for run in runs),
        market_periods=sum(run.periods * count for run, count in zip(runs, cycle(markets))),
        registration=registration,
        cells=tuple(summarise_cell(design, index, runs) for index in range(len(design.cells))),
        contrasts=tuple(contrasts),
        published=tuple(compare_published(design, runs, contrasts)),
        tables=(*(ranking_table(design, runs, plan) for plan in design.rankings), *played.tables),
        measures=design.measures,
        settings=design.shared_settings,
        provenance=design.provenance,
        notes=(*design.notes, *played.notes),
        heat_maps=file.heat_maps,
    )


def saved_policies(design: Design, played: StudyRuns) -> Iterator[SavedPolicy]:
    for number, (job, run) in enumerate(zip(played.jobs, played.runs, strict=True)):
        cell, index = job.cell, number % len(design.cells)
        market = cell.market.model_dump(mode="json") | {"rival": cell.population.rival}
        for name, table in run.extra.items():
            if job.keeps_policies and name.startswith("table "):
                agent = int(name.removeprefix("table "))
                seat = design.seat_of(index, agent % cell.market.firms)
                clock = seat.model_dump(include={"interval", "offset"})
                yield SavedPolicy(
                    index, cell.factors, job.block, agent, seat.kind, seat.keywords, clock, market, table
                )
