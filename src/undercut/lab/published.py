"""Our figures beside published ones, judged by the two intervals."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from undercut.core.arrays import Floats
from undercut.core.results.study import Agreement, ContrastResult, PublishedComparison, describe
from undercut.lab.analysis import differences, run_figures
from undercut.lab.design import Design
from undercut.lab.engine import Run
from undercut.lab.inference import TAIL, mean_interval
from undercut.lab.measures import contrast_name, measure_name
from undercut.lab.study_file import PublishedFigure

Interval = tuple[float, float]


class OurFigure(NamedTuple):
    value: float | None
    ci: Interval | None
    blocks: int


def compare_published(
    design: Design, runs: Sequence[Run], contrasts: Sequence[ContrastResult]
) -> list[PublishedComparison]:
    by_name = {contrast.name: contrast for contrast in contrasts}
    comparisons = []
    for figure in design.published:
        if figure.contrast:
            label = contrast_name(by_name[figure.contrast]) + ", as a share" * figure.relative
            ours = _our_contrast(design, runs, by_name[figure.contrast], figure.relative)
        else:
            label, ours = _label(figure), _our_figure(design, runs, figure)
        comparisons.append(
            PublishedComparison(
                label=label,
                source=figure.source,
                published=figure.value,
                published_ci=published_interval(figure, ours),
                ours=ours.value,
                ci=ours.ci,
                tolerance=figure.tolerance,
                verdict=agreement(figure, ours),
            )
        )
    return comparisons


def published_interval(figure: PublishedFigure, ours: OurFigure) -> Interval | None:
    reach = figure.tolerance
    if figure.blocks and ours.ci:
        reach = (ours.ci[1] - ours.ci[0]) / 2 * math.sqrt(ours.blocks / figure.blocks)
    return figure.ci if reach is None else (figure.value - reach, figure.value + reach)


def agreement(figure: PublishedFigure, ours: OurFigure) -> Agreement | None:
    """A miss if the 95% interval of the difference leaves out 0. None if the paper's precision is unknown."""
    if ours.value is None or {figure.ci, figure.blocks, figure.tolerance} == {None}:
        return None
    theirs = published_interval(figure, ours)
    if theirs is None or ours.ci is None:
        return "uninformative"
    below = math.hypot(figure.value - theirs[0], ours.ci[1] - ours.value)
    above = math.hypot(theirs[1] - figure.value, ours.value - ours.ci[0])
    if not -below <= ours.value - figure.value <= above:
        return "miss"
    # Past half-way, one and the same figure of ours would match both the published one and the baseline.
    return "uninformative" if -below <= (figure.baseline - figure.value) / 2 <= above else "matches"


def _our_contrast(design: Design, runs: Sequence[Run], contrast: ContrastResult, relative: bool) -> OurFigure:
    """A relative one is a share of the control's mean, which is treated as known."""
    plan, base = next(plan for plan in design.contrasts if plan.name == contrast.name), 1.0
    if relative:
        control = {} if plan.factor is None or plan.control is None else {plan.factor: plan.control}
        bases = run_figures(design, runs, plan, design.select(plan.where | control))
        base = abs(float(bases[np.isfinite(bases)].mean()))
    if contrast.estimate is None or not base:
        return OurFigure(None, None, 0)
    # Under six pairs the sign-flip test has no interval.
    ci = contrast.ci or mean_interval(_block_means(differences(design, runs, plan)))
    return OurFigure(contrast.estimate / base, ci and (ci[0] / base, ci[1] / base), contrast.blocks)


def _our_figure(design: Design, runs: Sequence[Run], figure: PublishedFigure) -> OurFigure:
    blocks = _block_means(run_figures(design, runs, figure, design.select(figure.where)))
    if figure.statistic == "mean":
        return OurFigure(float(blocks.mean()) if len(blocks) else None, mean_interval(blocks), len(blocks))
    if len(blocks) < 2:
        return OurFigure(None, None, len(blocks))
    sd, freedom = float(blocks.std(ddof=1)), len(blocks) - 1
    low, high = sd * np.sqrt(freedom / chdtri(freedom, [TAIL, 1 - TAIL]))
    return OurFigure(sd, (float(low), float(high)), len(blocks))


def _block_means(figures: Floats) -> Floats:
    means: Floats = figures.mean(axis=1)
    return means[np.isfinite(means)]


def _label(figure: PublishedFigure) -> str:
    name = "sd of " * (figure.statistic == "sd") + measure_name(figure.measure, figure.at)
    return f"{name} ({describe(figure.where)})" if figure.where else name
