"""A pair's charts: its latencies, and what was observed against chance or each simulated null."""

from collections.abc import Sequence

import numpy as np

from undercut.core.results.audit import LATENCY_EDGES_S, AuditResult, PairResult
from undercut.core.results.markets import Horizon, SimulatedNull
from undercut.core.text import duration
from undercut.report.audit.words import is_period, label
from undercut.report.charts import Axis, Interval, ReferenceLine, bar_chart, interval_chart
from undercut.report.document import Figure
from undercut.report.formats import number, probability

_UNITS = {"second": "s", "minute": "min", "hour": "h", "day": "d", "week": "wk", "period": ""}


def pair_figures(result: AuditResult, pair: PairResult) -> list[Figure]:
    numbered = is_period(result.start)
    figures = []
    # Every wait in numbered periods is a day or more, which the histogram's bins do not tell apart.
    if any(pair.latency_counts) and not numbered:
        figures.append(_latencies(pair))
    if pair.conduct and pair.conduct.horizons:
        figures.append(_horizons(pair.conduct.horizons, numbered))
    if pair.aac and pair.aac.nulls and pair.indices.ppi is not None:
        figures.append(_nulls(pair.aac.nulls, pair.indices.ppi))
    return figures


def _brief(seconds: float, numbered: bool = False) -> str:
    amount, unit = duration(seconds, numbered).split()
    return f"{amount}\n{_UNITS[unit.removesuffix('s')]}".strip()


def _latencies(pair: PairResult) -> Figure:
    bins = [*map(_brief, LATENCY_EDGES_S), "over\n1 d"]
    groups: dict[str, Sequence[float]] = {"Observed": pair.latency_counts}
    if pair.conduct and pair.conduct.chance_latency_counts:
        groups["Chance alone"] = pair.conduct.chance_latency_counts
    chart = bar_chart(bins, groups, "Wait, up to", Axis("Changes followed", ",d"))
    caption = "Each bar counts the waits up to its label and longer than the label before."
    return Figure(chart, "How long the follower took", caption)


def _horizons(horizons: Sequence[Horizon], numbered: bool) -> Figure:
    observed, chance = np.array([(horizon.observed, horizon.chance) for horizon in horizons]).T
    chart = bar_chart(
        [_brief(horizon.seconds, numbered) for horizon in horizons],
        {"Observed": observed, "Chance alone": chance},
        "Within (periods)" if numbered else "Within",
        Axis("Share of rises followed", "~%"),
    )
    caption = "Independent sellers give bars of about equal height."
    return Figure(chart, "Rises followed, against chance", caption)


def _nulls(nulls: Sequence[SimulatedNull], ppi: float) -> Figure:
    intervals = []
    for null in nulls:
        low, _, median, _, high = null.quantiles
        intervals.append(
            Interval(f"{label(null.name)} (p\N{NO-BREAK SPACE}{probability(null.p)})", median, low, high)
        )
    chart = interval_chart(
        intervals, Axis("Parallelism (PPI)"), rules=[ReferenceLine("x", ppi, f"Observed {number(ppi)}")]
    )
    caption = (
        "Each line spans the middle 90% of simulations. An observed value far to the right of all three is "
        "more parallel than these competitive markets produce."
    )
    return Figure(chart, "Against three simulated competitive markets", caption)
