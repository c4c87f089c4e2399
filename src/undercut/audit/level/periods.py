"""The periods over which prices are averaged, and a market's price, cost and dispersion in each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import gammaln

from undercut.audit.case import AuditedMarket, Series
from undercut.audit.level.averages import average_column, average_cost, known_mean
from undercut.audit.timeline import DAY, WEEK, Timeline
from undercut.core.arrays import Bools, Floats
from undercut.core.results.level import Comparison, Period

Spans = Sequence[tuple[float, float]]

MONTH = 365.25 * DAY / 12
MAX_REFERENCE_PERIODS = 160
MAX_PERIODS = 520
WEEKS_FOR_WEEKLY_PERIODS = 12
PLOT_POINTS = 160
STANDS_OUT = 2.0

BALANCING_ROUNDS = 20


def within(spans: Spans, times: Floats) -> Bools:
    inside = np.zeros(len(times), dtype=bool)
    for start, end in spans:
        inside |= (start <= times) & (times < end)
    return inside


@dataclass(frozen=True, slots=True)
class Calendar:
    """Adjoining periods of about `step` seconds. None straddles an end of the reference."""

    starts: Floats
    ends: Floats
    in_reference: Bools
    step: float
    timeline: Timeline

    @property
    def middles(self) -> Floats:
        return (self.starts + self.ends) / 2

    def standing_out(self, scores: Floats) -> tuple[Period, ...]:
        """Where standard scores stay high outside the reference, bridging brief dips and blanks."""
        shortest = 2 * max(len(scores) // 60, 1) + 1
        padded = np.pad(scores, shortest // 2, mode="edge")
        windows = np.lib.stride_tricks.sliding_window_view(padded, shortest)
        marked = 2 * (windows > STANDS_OUT).sum(axis=1) > np.maximum(np.isfinite(windows).sum(axis=1), 1)
        turns = np.flatnonzero(np.diff(marked & ~self.in_reference, prepend=False, append=False)).reshape(
            -1, 2
        )
        label = self.timeline.label
        return tuple(
            Period(start=label(self.starts[first]), end=label(self.ends[stop - 1] - DAY))
            for first, stop in turns
            if stop - first >= shortest
        )

    def comparison(self, actual: Floats, benchmark: Floats) -> Comparison:
        known = np.flatnonzero(np.isfinite(actual + benchmark))
        shown = known[:: -(-len(known) // PLOT_POINTS)]
        return Comparison(
            times=tuple(self.timeline.label(time) for time in self.starts[shown]),
            actual=actual[shown].tolist(),
            benchmark=benchmark[shown].tolist(),
            in_reference=self.in_reference[shown].tolist(),
        )


def row_times(markets: Sequence[AuditedMarket]) -> Floats:
    """Distinct and rising. Markets drawn by radius share their series, so each is read once."""
    series = {id(one): one for market in markets for one in market.series}
    return np.unique(np.concatenate([one.times for one in series.values()]))


def make_calendar(markets: Sequence[AuditedMarket], reference: Spans, timeline: Timeline) -> Calendar:
    """Periods no shorter than the data's own, and whole weeks if dates leave room for enough of them."""
    times = row_times(markets)
    spacing = _spacing(times)
    start, end = times[0], times[-1] + spacing
    cuts = {_next_row(times, edge, spacing) for span in reference for edge in span}
    bounds = np.array([start, *sorted(cut for cut in cuts if start < cut < end), end])
    referenced = within(reference, bounds[:-1])
    step = _step(spacing, np.diff(bounds), referenced, timeline.numbered)
    pieces = [a + step * np.arange(max(round((b - a) / step), 1)) for a, b in pairwise(bounds)]
    starts = np.concatenate(pieces)
    in_reference = np.repeat(referenced, [len(piece) for piece in pieces])
    return Calendar(starts, np.append(starts[1:], end), in_reference, step, timeline)


def _spacing(times: Floats) -> float:
    # The quarter of a day absorbs daylight saving, and polls that run a little early.
    days = np.unique(np.floor((times - times[0]) / DAY + 0.25))
    spacing = DAY * float(np.quantile(np.diff(days), 0.1, method="lower")) if len(days) > 4 else DAY
    return MONTH if 28 * DAY <= spacing <= 31 * DAY else spacing


def _next_row(times: Floats, edge: float, spacing: float) -> float:
    """A weekly or monthly row belongs wholly to the side of `edge` on which it is dated."""
    row = np.searchsorted(times, edge)
    following = float(times[row] if row < len(times) else times[-1] + spacing)
    return following if spacing > DAY and 0 < following - edge <= 1.1 * spacing else edge


def _step(spacing: float, pieces: Floats, referenced: Bools, numbered: bool) -> float:
    reference, whole = pieces[referenced].sum(), pieces.sum()
    roomy = (reference or whole) >= WEEKS_FOR_WEEKLY_PERIODS * WEEK and np.median(pieces) >= 2 * WEEK
    if roomy and not numbered:
        spacing = max(spacing, WEEK)
    return spacing * float(np.ceil(max(reference / MAX_REFERENCE_PERIODS, whole / MAX_PERIODS) / spacing))


@dataclass(frozen=True, slots=True)
class PeriodSeries:
    """Each array has a value, or NaN, for every period of a calendar."""

    price: Floats
    cost: Floats
    dispersion: Floats
    controls: dict[str, Floats]


def market_history(market: AuditedMarket, calendar: Calendar) -> PeriodSeries:
    """Price and cost are those of the sellers under audit. Dispersion is across the whole market."""

    def column(series: Series, values: Floats) -> Floats:
        return average_column(series, values, calendar.starts, calendar.ends)

    prices = np.array([column(series, series.prices) for series in market.series])
    subjects = [market.series[position] for position in market.subjects]
    costs = [average_cost(s.cost, calendar.starts, calendar.ends) for s in subjects if s.cost is not None]
    names = sorted({name for series in subjects for name in series.controls})
    return PeriodSeries(
        price=np.exp(balanced_mean(np.log(prices[list(market.subjects)]))),
        cost=balanced_mean(np.array(costs)) if costs else np.full(len(calendar.starts), np.nan),
        dispersion=market_dispersion(market.series, prices, calendar.starts, calendar.ends),
        controls={
            name: known_mean(np.array([column(s, s.controls[name]) for s in subjects if name in s.controls]))
            for name in names
        },
    )


def balanced_mean(rows: Floats) -> Floats:
    """The mean over sellers, which does not move when a dear or cheap seller enters or leaves."""
    mean = known_mean(rows)
    if (np.isnan(rows) != np.isnan(mean)).any():
        for _ in range(BALANCING_ROUNDS):
            mean = known_mean(rows - known_mean(rows - mean, axis=1)[:, None])
    return mean


def market_dispersion(series: Sequence[Series], prices: Floats, starts: Floats, ends: Floats) -> Floats:
    """As a file of averages reports it, or else across the owners' `prices` in each period."""
    reported = [average_column(s, s.dispersion, starts, ends) for s in series if s.dispersion is not None]
    if np.isfinite(reported).any():
        return known_mean(np.abs(reported))
    return dispersion_across_owners(series, prices)


def dispersion_across_owners(series: Sequence[Series], prices: Floats) -> Floats:
    """The coefficient of variation across owners, freed of its bias toward zero when they are few."""
    rows = defaultdict(list)
    for position, one in enumerate(series):
        rows[one.owner].append(position)
    owners = np.array([known_mean(prices[positions]) for positions in rows.values()])
    counts = np.isfinite(owners).sum(axis=0)
    enough = np.maximum(counts, 2)
    variance = known_mean((owners / known_mean(owners) - 1) ** 2)
    unbiasing = np.sqrt(enough / 2) * np.exp(gammaln((enough - 1) / 2) - gammaln(enough / 2))
    return np.where(counts >= 2, np.sqrt(variance) * unbiasing, np.nan)
