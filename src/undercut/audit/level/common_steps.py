"""Steps that all sellers take at once, as they would for a tax, a list price or an agreement."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from undercut.audit.case import AuditedMarket, Path
from undercut.audit.level.averages import average_column
from undercut.audit.level.change_points import ChangePoint
from undercut.audit.level.constants import LATE_SELLERS
from undercut.audit.level.periods import Calendar
from undercut.audit.timeline import DAY
from undercut.core.arrays import Floats, Ints


@dataclass(frozen=True, slots=True)
class PossibleTax:
    start: float
    """Of the period of the step that explains most."""
    effect: float
    """What the steps add to log prices outside the reference, against those inside."""


def possible_tax(
    market: AuditedMarket, steps: Sequence[ChangePoint], periods: Ints, level: Floats, calendar: Calendar
) -> PossibleTax | None:
    """Prices cannot tell such a step from a cartel's. One at the reference's edge is what the user foretold.

    `level` is the margin in shares of the price, or the log price, in each of `periods`.
    """
    inside = calendar.in_reference[periods]
    edges = np.flatnonzero(np.diff(inside)) + 1
    effects = {}
    for step in steps if edges.size else ():
        later = np.arange(len(periods)) >= step.at
        effect = step.size * (later[~inside].mean() - later[inside].mean())
        foretold = ((step.earliest <= edges) & (edges <= step.latest)).any()
        if effect > 0 and not foretold and _at_once(market, step, periods, level, calendar):
            effects[float(calendar.starts[periods[step.at]])] = float(effect)
    return PossibleTax(max(effects, key=effects.__getitem__), sum(effects.values())) if effects else None


def _at_once(
    market: AuditedMarket, step: ChangePoint, periods: Ints, level: Floats, calendar: Calendar
) -> bool:
    """Whether nearly every seller took half of it within two periods, since a tax falls in mid-period too."""
    around = slice(step.at - 2, step.at + 2)
    starts, ends = calendar.starts[periods[around]], calendar.ends[periods[around]]
    logs = np.log([average_column(series, series.prices, starts, ends) for series in market.series])
    for first in (0, 1):
        moves = logs[:, first + 2] - logs[:, first]
        if (moves := moves[np.isfinite(moves)]).size:
            # What cost did to all prices meanwhile goes out with their mean.
            own = moves - moves.mean() + level[around][first + 2] - level[around][first]
            if np.quantile(own / step.size, LATE_SELLERS, method="lower") >= 0.5:
                return True
    return False


def same_day(
    market: AuditedMarket, first: float, last: float, size: float, calendar: Calendar
) -> float | None:
    """When the first of them moved, if every seller then trading took half the step or more on one day."""
    days: list[dict[object, float]] = []
    for series in market.series:
        if series.times[0] < first and (series.times[-1] >= first):
            moved = series.times[(first <= series.times) & (series.times <= last)]
            prices = Path(series.times, series.prices)
            taken = moved[np.log(prices.at(moved) / prices.at(moved - DAY)) / size >= 0.5]
            days.append({calendar.timeline.day_label(time): float(time) for time in taken[::-1]})
    common = set(days[0]).intersection(*days) if len(days) > 1 else set()
    return min((own[day] for own in days for day in common), default=None)
