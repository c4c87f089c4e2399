"""How firms priced on either side of a date, such as that of a law, a merger or new pricing software."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from undercut.audit.case import AuditedMarket, Case, Series
from undercut.audit.exhibits.change_interval import half_width
from undercut.audit.exhibits.event_date import event_time, touched_markets
from undercut.audit.following.event_table import scored_pairs
from undercut.audit.following.events import PRICE, SIZE, TIME, Events
from undercut.audit.following.pairs import Meetings
from undercut.audit.following.timetables import local_times
from undercut.audit.level.averages import average_column, average_cost
from undercut.audit.level.periods import balanced_mean, market_dispersion
from undercut.audit.sampling import POLL_REPEATS
from undercut.audit.timeline import DAY, HOUR, WEEK, Timeline
from undercut.core.arrays import Bools, Floats, Ints
from undercut.core.messages import Message
from undercut.core.results.exhibits import BeforeAndAfter, ChangeMeasure, MeasureChange
from undercut.core.results.firms import FirmPair

MOST_PERIODS = 104
WEEKS_FOR_WEEKLY_PERIODS = 12
MOST_FIRMS = 500
SHORTEST_GAP_S = 2 * DAY
"""A shorter gap in the records, such as a night without polls, counts as time observed."""
COARSEST_STEP_S = 6 * HOUR
LEAST_CONCENTRATION = 0.2
"""With coarser records, or rises spread more evenly round the clock, there is no hour to speak of."""
RECORDING_RATIO = 4 / 3
NEARBY_PERIODS = 4

_DAYS, _ROWS, _REPEATS, _CHANGES, _RISES, _TIMED, _SINE, _COSINE, _SCORED, _FOLLOWED, _CHANCE = range(11)
"""The rows of a table of totals, which has a column for each period."""


@dataclass(frozen=True)
class _Periods:
    edges: Floats
    before: int
    length_s: float

    @classmethod
    def around(cls, event: float, start: float, end: float, step_s: float, numbered: bool) -> "_Periods":
        """Whole weeks if there are enough of them, so that weekly habits cancel."""
        weekly = end - start >= WEEKS_FOR_WEEKLY_PERIODS * WEEK and not numbered
        unit = max(WEEK if weekly else DAY, round(step_s / DAY) * DAY)
        length = unit * float(np.ceil((end - start) / MOST_PERIODS / unit))
        before, after = (max(round(side / length), 1) for side in (event - start, end - event))
        return cls(
            np.concatenate([[start], event + length * np.arange(1 - before, after), [end]]), before, length
        )

    def __len__(self) -> int:
        return len(self.edges) - 1

    @cached_property
    def after(self) -> Bools:
        return np.arange(len(self)) >= self.before

    @cached_property
    def lengths(self) -> Floats:
        return np.diff(self.edges) / self.length_s

    def of(self, times: Floats) -> Ints:
        return self.edges[1:-1].searchsorted(times, side="right")

    def totals(self, times: Floats, weights: Floats | Bools | None = None) -> Floats:
        return np.bincount(self.of(times), weights, len(self)).astype(float)

    def sides(self, values: Floats) -> Floats:
        """The sums before and after, along the last axis."""
        return np.add.reduceat(values, [0, self.before], axis=-1)


class _Outlet(NamedTuple):
    """One seller's prices of one product, under one owner."""

    totals: Floats
    rise_periods: Ints
    rise_sizes: Floats
    prices: Floats
    margins: Floats


class _Sides(NamedTuple):
    sides: Floats
    """Before and after."""
    by_period: Floats


Measures = dict[ChangeMeasure, _Sides]


def compare_periods(case: Case, meetings: Meetings, firms: Sequence[FirmPair]) -> BeforeAndAfter:
    touched, peers = touched_markets(case)
    own, others = _subjects(touched), _subjects(peers)
    steps = sorted(one.recording.step_s for series in own for one in meetings.events[id(series)])
    step, event = steps[len(steps) // 2], event_time(case, touched)
    start, end = min(market.start for market in touched), max(market.end for market in touched) + max(step, 1)
    periods = _Periods.around(event, start, end, step, case.timeline.numbered)
    ends = periods.edges[:-1], periods.edges[1:]
    averages = {
        id(series): average_column(series, series.prices, *ends)
        for series in {id(one): one for market in (*touched, *peers) for one in market.series}.values()
    }
    outlets = {
        id(one): _outlet(series, one, averages[id(series)], periods, case.timeline)
        for series in (*own, *others)
        for one in meetings.events[id(series)]
    }
    _add_following(outlets, meetings, firms, periods)

    def members(group: Sequence[Series]) -> dict[str, list[_Outlet]]:
        by_firm = defaultdict(list)
        for one in (one for series in group for one in meetings.events[id(series)]):
            by_firm[one.firm].append(outlets[id(one)])
        return by_firm

    def whole(by_firm: Mapping[str, Sequence[_Outlet]], markets: Sequence[AuditedMarket]) -> Measures:
        spreads = [
            market_dispersion(market.series, np.array([averages[id(one)] for one in market.series]), *ends)
            for market in markets
        ]
        everyone = [outlet for group in by_firm.values() for outlet in group]
        return _measures(everyone, periods) | {"spread": _mean(spreads, periods)}

    by_firm = members(own)
    control = whole(members(others), peers) if peers else None
    changes = list(_changes(None, whole(by_firm, touched), control, periods))
    largest = sorted(by_firm, key=lambda firm: (-len(by_firm[firm]), firm))
    for firm in largest[:MOST_FIRMS]:
        changes += _changes(firm, _measures(by_firm[firm], periods), control, periods)
    totals = np.sum([outlet.totals for group in by_firm.values() for outlet in group], axis=0)
    return BeforeAndAfter(
        date=case.timeline.label(event),
        period_s=periods.length_s,
        periods=(periods.before, len(periods) - periods.before),
        markets=len(touched),
        peers=len(peers),
        firms_left_out=len(largest[MOST_FIRMS:]),
        changes=tuple(changes),
        warnings=tuple(_recording_warnings(totals, periods, case.timeline)),
    )


def _subjects(markets: Iterable[AuditedMarket]) -> list[Series]:
    return [market.series[at] for market in markets for at in market.subjects]


def _outlet(series: Series, events: Events, prices: Floats, periods: _Periods, timeline: Timeline) -> _Outlet:
    spans, totals = events.spans, np.zeros((_CHANCE + 1, len(periods)))
    breaks = np.flatnonzero(spans[1:, 0] - spans[:-1, 1] > SHORTEST_GAP_S)
    starts, ends = spans[np.append(0, breaks + 1), 0], spans[np.append(breaks, -1), 1]
    totals[_DAYS] = np.diff((periods.edges[:, None].clip(starts, ends) - starts).sum(axis=1)) / DAY
    rows = np.flatnonzero((series.times > spans[0, 0]) & (series.times <= spans[-1, 1]))
    totals[_ROWS] = periods.totals(series.times[rows])
    totals[_REPEATS] = periods.totals(series.times[rows], series.prices[rows] == series.prices[rows - 1])
    changes = events.changes[~np.isin(events.changes[:, TIME], starts)]
    rises = changes[changes[:, SIZE] > 0]
    times = rises[:, TIME]
    totals[_CHANGES], totals[_RISES] = periods.totals(changes[:, TIME]), periods.totals(times)
    if events.recording.step_s < COARSEST_STEP_S and not timeline.numbered and len(times):
        # A poll sees a rise that was made at any time since the poll before.
        waits = (times - series.times[series.times.searchsorted(times) - 1]) * events.recording.polled
        angles, timed = 2 * np.pi * local_times(times - waits / 2, timeline) / DAY, waits < COARSEST_STEP_S
        for row, values in ((_TIMED, 1.0), (_SINE, np.sin(angles)), (_COSINE, np.cos(angles))):
            totals[row] = periods.totals(times, np.where(timed, values, 0.0))
    prices = np.where(totals[_DAYS] > 0, prices, np.nan)
    cost = average_cost(series.cost, periods.edges[:-1], periods.edges[1:]) if series.cost else np.nan
    sizes = rises[:, PRICE] * rises[:, SIZE] / (1 + rises[:, SIZE])
    return _Outlet(totals, periods.of(times), sizes, prices, prices - cost)


def _add_following(
    outlets: Mapping[int, _Outlet], meetings: Meetings, firms: Sequence[FirmPair], periods: _Periods
) -> None:
    """Each rival's rise that an outlet could answer, in the window that its firms' result rests on."""
    for _, events in scored_pairs(meetings, firms):
        pair, rises = events.pair, np.flatnonzero(~np.isnan(events.outcomes[:, 0] + events.chances))
        cells = pair.triggers.targets[rises] * len(periods) + periods.of(pair.triggers.times[rises])
        weights = None, events.outcomes[rises, 0], events.chances[rises]
        sums = np.array([np.bincount(cells, one, len(pair.meetings) * len(periods)) for one in weights])
        for meeting, own in zip(pair.meetings, np.split(sums, len(pair.meetings), axis=1), strict=True):
            if outlet := outlets.get(id(meeting.follower)):
                outlet.totals[_SCORED:] += own


def _divided(top: Floats, bottom: Floats) -> Floats:
    return top / np.where(bottom > 0, bottom, np.nan)


def _mean(rows: Sequence[Floats], periods: _Periods) -> _Sides:
    """An outlet that opens or closes does not move it."""
    values = balanced_mean(np.array(rows))
    weights = np.isfinite(values) * periods.lengths
    return _Sides(_divided(periods.sides(np.nan_to_num(values) * weights), periods.sides(weights)), values)


def _medians(groups: Ints, values: Floats, count: int) -> Floats:
    sizes, ordered = np.bincount(groups, minlength=count), np.append(values[np.lexsort((values, groups))], 0)
    firsts = sizes.cumsum() - sizes
    return np.where(
        sizes > 0, (ordered[firsts + (sizes - 1) // 2] + ordered[firsts + sizes // 2]) / 2, np.nan
    )


def _round_the_clock(hours: Floats) -> Floats:
    """A difference between times of day, from -12 to 12."""
    return (hours + 12) % 24 - 12


def _measures(outlets: Sequence[_Outlet], periods: _Periods) -> Measures:
    totals = np.sum([one.totals for one in outlets], axis=0)
    both = periods.sides(totals), totals

    def rate(top: int, bottom: int) -> _Sides:
        return _Sides(*(_divided(table[top], table[bottom]) for table in both))

    when = np.concatenate([one.rise_periods for one in outlets])
    sizes = np.concatenate([one.rise_sizes for one in outlets])
    sine, cosine = rate(_SINE, _TIMED), rate(_COSINE, _TIMED)
    hours, hourly = (np.arctan2(*parts) * 12 / np.pi % 24 for parts in zip(sine, cosine, strict=True))
    astray = _round_the_clock(hourly - hours[periods.after.astype(np.int64)])
    # A few rises always look bunched, so each period's are measured along its side's mean time.
    along = np.hypot(sine.by_period, cosine.by_period) * np.cos(astray * np.pi / 12)
    concentration = _Sides(np.hypot(sine.sides, cosine.sides), along)
    return {
        "changes_per_day": rate(_CHANGES, _DAYS),
        "rises_per_day": rate(_RISES, _DAYS),
        "rise_size": _Sides(
            _medians(periods.after[when].astype(np.int64), sizes, 2), _medians(when, sizes, len(periods))
        ),
        "rise_hour": _Sides(np.where(concentration.sides >= LEAST_CONCENTRATION, hours, np.nan), astray),
        "rise_hour_concentration": concentration,
        "followed": rate(_FOLLOWED, _SCORED),
        "followed_by_chance": rate(_CHANCE, _SCORED),
        "price": _mean([one.prices for one in outlets], periods),
        "margin": _mean([one.margins for one in outlets], periods),
    }


def _interval(change: float, values: Floats, periods: _Periods) -> tuple[float, float] | None:
    reach = half_width(values, periods.after, periods.lengths)
    return None if reach is None or np.isnan(change) else (change - reach, change + reach)


def _changes(
    firm: str | None, measures: Measures, control: Measures | None, periods: _Periods
) -> Iterator[MeasureChange]:
    def known(value: float) -> float | None:
        return value if np.isfinite(value) else None

    for name, (sides, values) in measures.items():
        if np.isnan(sides).all():
            continue
        differences = np.diff([sides, control[name].sides if control else (0, 0)])[:, 0]
        own, elsewhere = (_round_the_clock(differences) if name == "rise_hour" else differences).tolist()
        change = own - elsewhere
        others = control[name].by_period if control else 0
        ci = _interval(change, values - others, periods)
        if name == "rise_size" and not control:
            # Sizes scatter in proportion to their level, which may differ widely between the sides.
            ratios = _interval(np.log(sides[1] / sides[0]), np.log(values), periods)
            # The larger side is held fixed, so that no fall exceeds the size that there was to lose.
            way = 1 if own < 0 else -1
            low, high = (way * sides.max() * np.expm1(way * ratio) for ratio in ratios or (0, 0))
            ci = ratios and (low, high)
        yield MeasureChange(
            firm=firm,
            measure=name,
            before=known(sides[0]),
            after=known(sides[1]),
            change=known(change),
            ci=ci,
            peers_change=known(elsewhere) if control else None,
        )


def _recording_warnings(totals: Floats, periods: _Periods, timeline: Timeline) -> Iterator[Message]:
    """A change in how prices were recorded looks like a change in how they were set."""

    def differ(sides: Floats) -> bool:
        return bool(sides.max() > RECORDING_RATIO * sides.min())

    near = np.abs(np.arange(len(periods)) + 0.5 - periods.before) < NEARBY_PERIODS
    for table in (periods.sides(totals), periods.sides(totals * near)):
        polls = _divided(table[_ROWS], table[_DAYS])
        if differ(polls) and (table[_REPEATS] > POLL_REPEATS * table[_ROWS]).any():
            yield Message(
                "The polls changed too: a price was recorded {before:.3g} times a {unit} before the event, "
                "and {after:.3g} times after it. Fewer polls miss more changes and merge others, so the "
                "counts, sizes and shares partly reflect the recording.",
                code="polls_changed",
                before=polls[0].item(),
                after=polls[1].item(),
                unit="period" if timeline.numbered else "day",
            )
            break
    in_view = periods.sides(totals[_DAYS]) * DAY / periods.sides(np.diff(periods.edges))
    if differ(in_view):
        yield Message(
            "The coverage changed too: on average {before:,.0f} series of prices were being recorded before "
            "the event, and {after:,.0f} after it. The two sides may describe different sellers or products.",
            code="coverage_changed",
            before=in_view[0].item(),
            after=in_view[1].item(),
        )
