"""From verdicts to rates with intervals."""

from bisect import bisect_right
from collections.abc import Sequence
from math import inf
from statistics import fmean, median

from scipy.special import betaincinv

from undercut.core.results.audit import MethodName
from undercut.core.results.base import Outcome
from undercut.core.results.scoreboard import CurvePoint, PartScore, Rate, Score
from undercut.scoreboard.judge import PairMarks, Verdict

TAIL = 0.025


def rate(count: int, markets: int) -> Rate:
    """Clopper and Pearson's interval, which keeps its coverage at rates near 0 and 1."""
    low = betaincinv(count, markets - count + 1, TAIL) if count > 0 else 0.0
    high = betaincinv(count + 1, markets - count, 1 - TAIL) if count < markets else 1.0
    return Rate(count=count, markets=markets, estimate=count / markets, ci=(float(low), float(high)))


def score(verdicts: Sequence[Verdict], method: MethodName) -> Score:
    judged = [verdict for verdict in verdicts if verdict.method == method]
    competitive = [verdict for verdict in judged if verdict.truth == "competitive"]
    coordinated = [verdict for verdict in judged if verdict.truth == "coordinated"]
    watched = any(verdict.world.startswith("watch-") for verdict in judged)
    delay = median([inf if one.weeks is None else one.weeks for one in coordinated] or [inf])

    def share(among: Sequence[Verdict], outcome: Outcome) -> Rate | None:
        # A watch issues no certificate, and is never inconclusive.
        return _share(among, outcome) if among and (outcome == "findings" or not watched) else None

    def marked(name: str, among: Sequence[Verdict] = judged) -> Rate | None:
        marks = [mark for verdict in among if (mark := getattr(verdict, name)) is not None]
        return rate(sum(marks), len(marks)) if marks else None

    return Score(
        method=method,
        false_findings=share(competitive, "findings"),
        certificates=share(competitive, "certificate"),
        certificates_given_enough=share(
            [verdict for verdict in competitive if verdict.enough], "certificate"
        ),
        detections=share(coordinated, "findings"),
        false_certificates=share(coordinated, "certificate"),
        inconclusive=share(judged, "inconclusive"),
        named_given_order=marked("named", [verdict for verdict in judged if verdict.order_visible]),
        median_weeks=delay if delay < inf else None,
        **{name: marked(name) for name in PairMarks.model_fields},
    )


def part_scores(verdicts: Sequence[Verdict], methods: Sequence[MethodName]) -> tuple[PartScore, ...]:
    """The scores of a generated world, for each value of each part of its designs."""
    groups: dict[str, dict[str, list[Verdict]]] = {}
    for verdict in verdicts:
        for part, value in verdict.design.items():
            groups.setdefault(part, {}).setdefault(value, []).append(verdict)
    return tuple(
        PartScore(part=part, value=value, scores=tuple(score(values[value], method) for method in methods))
        for part, values in groups.items()
        for value in sorted(values)
    )


def curve_points(verdicts: Sequence[Verdict], method: MethodName, edges: Sequence[float]) -> list[CurvePoint]:
    """A point for each bin of the true level that holds a market."""
    bins: dict[int, list[tuple[float, Verdict]]] = {}
    for verdict in verdicts:
        if verdict.method == method and verdict.level is not None:
            bins.setdefault(bisect_right(edges, verdict.level), []).append((verdict.level, verdict))
    ends = (None, *edges, None)
    points = []
    for position in sorted(bins):
        levels, members = zip(*bins[position], strict=True)
        points.append(
            CurvePoint(
                method=method,
                low=ends[position],
                high=ends[position + 1],
                mean_level=fmean(levels),
                findings=_share(members, "findings"),
                certificates=_share(members, "certificate"),
            )
        )
    return points


def _share(verdicts: Sequence[Verdict], outcome: Outcome) -> Rate:
    return rate(sum(verdict.outcome == outcome for verdict in verdicts), len(verdicts))
