"""The analysis of a study's runs: contrasts, summaries of cells and rankings."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from functools import partial
from operator import call

import numpy as np

from undercut.core.arrays import Floats
from undercut.core.results.study import (
    CellResult,
    ContrastResult,
    ExtraTable,
    FirmFigures,
    LearningCurve,
    ReplyMap,
    Summary,
    describe,
)
from undercut.core.runner import IN_THIS_THREAD, Runner
from undercut.core.seeds import stream
from undercut.lab.design import Design
from undercut.lab.engine import Run
from undercut.lab.inference import SignFlip, holm, mean_interval, sign_flip, verdict
from undercut.lab.measures import measure_name
from undercut.lab.study_file import ContrastPlan, FigureChoice, RankingPlan
from undercut.probes.players import mapped_prices


def run_figures(design: Design, runs: Sequence[Run], choice: FigureChoice, cells: Sequence[int]) -> Floats:
    """The chosen figure of each run in these cells, [block, cell]."""
    by_cell = [runs[cell :: len(design.cells)] for cell in cells]
    return np.array([[run.figure(choice.measure, choice.at) for run in blocks] for blocks in by_cell]).T


def differences(design: Design, runs: Sequence[Run], plan: ContrastPlan) -> Floats:
    """Treatment minus control, [block, pair]. Factors are fully crossed, so the arms' cells pair in order."""
    if plan.factor is None or plan.treatment is None or plan.control is None:
        return run_figures(design, runs, plan, design.select(plan.where))
    treated, control = (
        design.select(plan.where | {plan.factor: arm}) for arm in (plan.treatment, plan.control)
    )
    return run_figures(design, runs, plan, treated) - run_figures(design, runs, plan, control)


def judge_contrasts(
    design: Design, runs: Sequence[Run], registered: Container[str], runner: Runner = IN_THIS_THREAD
) -> list[ContrastResult]:
    pairs = {plan.name: differences(design, runs, plan) for plan in design.contrasts}
    tasks = {
        plan.name: partial(sign_flip, pairs[plan.name], plan.direction, stream(design.file.seed, "flips"))
        for plan in design.contrasts
        if not np.isnan(pairs[plan.name]).all()
    }
    done: list[SignFlip] = runner.map("Analysing", call, list(tasks.values()), in_python=True)
    tests = dict(zip(tasks, done, strict=True))
    return [
        _contrast_result(design, plan, pairs[plan.name], tests, plan.name in registered)
        for plan in design.contrasts
    ]


def _corrected_p(design: Design, plan: ContrastPlan, tests: dict[str, SignFlip]) -> float:
    """Holm's correction, or for a joint family the largest p (an intersection-union test).

    A contrast that could not be tested still counts in its family, with a p of 1.
    """
    family = [other.name for other in design.contrasts if other.is_tested_with(plan)]
    p_values = [(tests[name].p if name in tests else None) or 1.0 for name in family]
    return holm(p_values)[family.index(plan.name)] if plan.holm else max(p_values)


def _contrast_result(
    design: Design, plan: ContrastPlan, pairs: Floats, tests: dict[str, SignFlip], registered: bool
) -> ContrastResult:
    test, q = tests.get(plan.name), _corrected_p(design, plan, tests)
    present = ~np.isnan(pairs)
    rejected = q <= plan.alpha
    return ContrastResult(
        **plan.model_dump(exclude={"holm", "joint", "exploratory"}),
        estimate=test.estimate if test else None,
        ci=test.ci if test else None,
        p=test.p if test else None,
        verdict=verdict(test.estimate, test.ci, rejected, plan.sesoi) if test else "inconclusive",
        status="registered" if registered else "exploratory",
        q=q if test and test.p else None,
        rejected=rejected,
        pairs=int(present.sum()),
        positive_pairs=int((pairs > 0).sum()),
        blocks=int(present.any(axis=1).sum()),
        exact=bool(test and test.exact),
        reason=_why_incomplete(test),
    )


def _why_incomplete(test: SignFlip | None) -> str | None:
    if test is None:
        return "No run gave this measure."
    if test.p is None:
        return "A test needs two blocks or more."
    return "A 95% interval needs six pairs or more. Add blocks." if test.ci is None else None


def summarise_cell(design: Design, index: int, all_runs: Sequence[Run]) -> CellResult:
    runs = all_runs[index :: len(design.cells)]
    finished = [run for run in runs if run.failure is None]
    summaries = {name: summary for name in design.measures if (summary := _summary(finished, name))}
    level = summaries.get("level")
    responses = dict.fromkeys(name for run in finished for name in run.responses)
    finals = {name: summary.final for name, summary in summaries.items() if summary.final is not None}
    firms = range(1, 1 + design.cells[index].market.firms * ("level_1" in finals))
    return CellResult(
        consumer_surplus=finals.get("consumer_surplus"),
        output=finals.get("output"),
        firms=tuple(
            FirmFigures(**{name: finals[f"{name}_{firm}"] for name in FirmFigures.model_fields})
            for firm in firms
        ),
        policies=tuple(_reply_maps(design, index, runs[0])),
        factors=design.cells[index].factors,
        level=level.mean if level else None,
        level_final=level.final if level else None,
        runs=len(finished),
        failures=Counter(run.failure for run in runs if run.failure is not None),
        measures=summaries,
        curve=_curve(finished),
        responses={
            name: np.mean([run.responses[name] for run in finished if name in run.responses], axis=0).tolist()
            for name in responses
        },
        settings={
            key: value for key, value in design.settings[index].items() if key not in design.shared_settings
        },
    )


def _reply_maps(design: Design, index: int, run: Run) -> Iterator[ReplyMap]:
    for firm, replies in enumerate(run.extra.get("reply maps", ())):
        prices = mapped_prices(design.market_of(index).prices).tolist()
        yield ReplyMap(kind=design.seat_of(index, firm).kind, prices=prices, replies=replies.tolist())


def _summary(runs: Sequence[Run], measure: str) -> Summary | None:
    means, finals = (
        _present(np.array([run.figure(measure, at) for run in runs])) for at in ("mean", "final")
    )
    if not len(means):
        return None
    return Summary(
        mean=means.mean(),
        final=finals.mean() if len(finals) else None,
        sd=means.std(ddof=1) if len(means) > 1 else None,
        ci=mean_interval(means),
        runs=len(means),
    )


def _present(values: Floats) -> Floats:
    return values[np.isfinite(values)]


def _curve(runs: Sequence[Run]) -> LearningCurve | None:
    """A run that stopped early stays at its last level."""
    curves = [
        run.curve or {"rounds": np.array(run.rounds), "level": run.measures["level"]}
        for run in runs
        if "level" in run.measures
    ]
    if not curves:
        return None
    rounds = max((curve["rounds"] for curve in curves), key=len)
    levels = np.array([curve["level"].take(np.arange(len(rounds)), mode="clip") for curve in curves])
    known = np.isfinite(levels).all(axis=0)
    low, high = mean_interval(levels[:, known]) or (None, None)
    return LearningCurve(
        rounds=rounds[known].tolist(), level=levels[:, known].mean(axis=0).tolist(), low=low, high=high
    )


def ranking_table(design: Design, runs: Sequence[Run], plan: RankingPlan) -> ExtraTable:
    """For each setting of the other factors: every level less the control, paired within block."""
    rows = []
    for control in design.select(plan.where | {plan.factor: plan.control}):
        others = {name: level for name, level in design.cells[control].factors.items() if name != plan.factor}
        changes = []
        for cell in set(design.select(others)) - {control}:
            pairs = run_figures(design, runs, plan, [cell, control])
            if len(pairs := pairs[np.isfinite(pairs).all(axis=1)]):
                changes.append((-(pairs @ [1, -1]).mean(), cell, pairs))
        for fall, cell, pairs in sorted(changes, key=lambda change: change[:2]):
            rank = 1 + sum(1 for other, _, _ in changes if other < fall and not np.isclose(other, fall))
            low, high = mean_interval(pairs @ [1, -1]) or (None, None)
            level, base = str(design.cells[cell].factors[plan.factor]), pairs[:, 1].mean()
            share = f"{-fall / abs(base):+.1%}".replace("-", "−") if base else None
            rows.append((describe(others) or "all runs", level, rank, -fall, low, high, share))
    return ExtraTable(
        name="ranking",
        title=f"Each {plan.factor}, by its effect on {measure_name(plan.measure, plan.at)}",
        columns=("Among", plan.factor, "Rank", "Change", "95% low", "95% high", "Of control"),
        rows=tuple(rows),
        note=f"The change from {describe({plan.factor: plan.control})}, with its 95% interval over blocks.",
    )
