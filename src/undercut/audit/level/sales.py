"""One owner's prices, costs and sales beside its rivals' prices, and its promotions and price moves.

A move is measured from the seller's usual price, in units of its margin. In these units a seller that
maximises its own profit loses 1% of sales for a rise of 1%, whatever the demand curve, currency or inflation.
The usual price ignores experiments, so they are not held against the seller.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from undercut.audit.case import Series
from undercut.audit.level import wording
from undercut.audit.level.averages import average, average_cost, known_mean, middle_mean, share_on_schedule
from undercut.audit.level.constants import (
    CYCLE_PERIODS,
    CYCLE_REPEATS,
    HELD_SHARE,
    LONGEST_CYCLE,
    PROMOTED_OVER_RAISED,
    PROMOTED_SHARE,
    PROMOTION_DEPTH,
    REGULAR_PERIODS,
    REGULAR_QUANTILE,
)
from undercut.audit.level.regression import Blocks, basis_of
from undercut.audit.level.verdict import NotTestable
from undercut.audit.timeline import DAY, HOUR, WEEK, Timeline
from undercut.core.arrays import Bools, Floats

FEWEST_PERIODS = 40
PERIODS_PER_RIVAL = 40
MOST_RIVALS = 8
ON_SCHEDULE = 0.6
PERIODS_PER_DUMMY = 12

SMALLEST_MOVE = 0.002
"""As a share of the price."""
WIDEST_MOVE = 1.25
"""As a share of the margin. Prices further from the usual one say little about demand near it."""
WIDEST_RIVAL_MOVE = 3.0
REWEIGHTINGS = 6
SAME_COST = 0.03
"""Costs that differ by less than this share of their movement count as one common cost."""

_MOST_PERIODS = 200


@dataclass(frozen=True, slots=True)
class Sales:
    """Every array has a row for each period. In the tables, NaN is a value that is not known."""

    times: Floats
    price: Floats
    cost: Floats
    quantity: Floats
    rival_prices: Floats
    rival_costs: Floats
    controls: Floats
    instruments: Floats
    other_profit: Floats
    """From the owner's other products in this market."""
    other_price: Floats

    def select(self, rows: Bools) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass(frozen=True, slots=True)
class SalesPeriods:
    """The stretch of time in which each row's sales were made."""

    starts: Floats
    ends: Floats
    regular: bool

    @classmethod
    def of(cls, series: Series) -> Self:
        assert series.quantities is not None
        # Sales may be on a timetable of their own, such as daily totals among a log of price changes.
        counted = series.times[np.isfinite(series.quantities)]
        times = counted if share_on_schedule(counted) >= ON_SCHEDULE else series.times
        gaps = np.diff(times)
        usual = float(np.median(gaps))
        gaps = np.append(gaps, usual)
        regular = share_on_schedule(times) >= ON_SCHEDULE
        return cls(times, times + (np.minimum(gaps, usual) if regular else gaps), regular)

    def held(self, series: Series, values: Floats) -> Floats:
        until = np.append(series.times[1:], max(self.ends[-1], series.times[-1]))
        return average(series.times, values, until, self.starts, self.ends)

    def cost(self, series: Series) -> Floats:
        unknown = np.full(len(self.starts), np.nan)
        return unknown if series.cost is None else average_cost(series.cost, self.starts, self.ends)

    def sold(self, series: Series) -> Floats:
        """Sales are a row's own, so they count only where that row starts with the period."""
        assert series.quantities is not None
        slack = (self.ends - self.starts) / 4
        rows = np.searchsorted(series.times, self.starts - slack).clip(max=len(series.times) - 1)
        exact = np.searchsorted(series.times, self.starts).clip(max=len(series.times) - 1)
        rows = np.where(series.times[exact] == self.starts, exact, rows)
        return np.where(np.abs(series.times[rows] - self.starts) <= slack, series.quantities[rows], np.nan)


def revenue(series: Series) -> float | None:
    """None if the series lacks costs or sales."""
    if series.cost is None or series.quantities is None or np.isnan(series.quantities).all():
        return None
    return float(np.nansum(series.prices * series.quantities))


def gather_sales(
    outlets: Sequence[Series], rivals: Sequence[Series], other_products: Sequence[Series], timeline: Timeline
) -> Sales:
    """An owner's outlets count as one seller, since a cut at one takes sales from the others."""
    longest = max(outlets, key=lambda series: len(series.times))
    if len(longest.times) < FEWEST_PERIODS:
        raise NotTestable(wording.few_periods(FEWEST_PERIODS))
    periods = SalesPeriods.of(longest)
    sold = np.array([periods.sold(series) for series in outlets])
    sizes = np.maximum(np.nan_to_num(known_mean(sold, axis=1)), 1e-12)

    def blend(value: Callable[[Series], Floats]) -> Floats:
        return np.asarray(sizes / sizes.sum() @ np.array([value(series) for series in outlets]))

    def table(columns: Sequence[Floats]) -> Floats:
        return np.array(columns).reshape(len(columns), len(periods.starts)).T

    price = blend(lambda series: periods.held(series, series.prices))
    rival_prices = table([periods.held(series, series.prices) for series in rivals])
    groups = _rival_groups(price, rival_prices)
    rival_costs = table([periods.cost(series) for series in rivals])
    closest = [rivals[group[0]] for group in groups]
    controls = [periods.held(s, values) for s in (longest, *closest) for values in s.controls.values()]
    instruments = [periods.held(s, values) for s in (longest, *closest) for values in s.instruments.values()]
    other_prices = table([periods.held(series, series.prices) for series in other_products])
    other_margins = known_mean(other_prices - table([periods.cost(series) for series in other_products]))
    sales = Sales(
        times=periods.starts,
        price=price,
        cost=blend(periods.cost),
        quantity=sold.sum(axis=0),
        rival_prices=table([_index(rival_prices[:, group]) for group in groups]),
        rival_costs=table([_index(rival_costs[:, group]) for group in groups]),
        controls=table([*controls, *clock_controls(periods, timeline)]),
        instruments=table(instruments),
        other_profit=np.nan_to_num(table([periods.sold(s) for s in other_products]) * other_margins).sum(1),
        other_price=known_mean(other_prices / known_mean(other_prices), axis=1),
    )
    contested = np.isfinite(sales.rival_prices).any(axis=1)
    return sales.select(np.isfinite(sales.price + sales.cost) & (sales.quantity >= 0) & contested)


def _index(columns: Floats) -> Floats:
    usual = known_mean(columns)
    return known_mean(columns - usual, axis=1) + known_mean(usual)


def _rival_groups(price: Floats, rival_prices: Floats) -> list[list[int]]:
    """The rivals whose prices move most with this one's stand alone, and the rest form one index."""
    room = int(np.clip(len(price) // PERIODS_PER_RIVAL, 1, MOST_RIVALS))
    centred = np.nan_to_num(rival_prices - known_mean(rival_prices))
    likeness = np.nan_to_num(price - known_mean(price)) @ centred / (np.linalg.norm(centred, axis=0) + 1e-12)
    order = np.argsort(-np.abs(likeness), kind="stable").tolist()
    alone = [[rival] for rival in order]
    return alone if len(order) <= room else [*alone[: room - 1], order[room - 1 :]]


def clock_controls(periods: SalesPeriods, timeline: Timeline) -> list[Floats]:
    """Weekdays and hours, where rows are that close; and the length of each row, where rows are uneven."""
    lengths = periods.ends - periods.starts
    spacing = float(np.median(lengths))
    shift = timeline.moment(periods.starts[0]).utcoffset()
    local = periods.starts + (shift.total_seconds() if shift else 0.0)
    columns = [] if periods.regular else [np.log(lengths), np.log(np.roll(lengths, 1))]
    if spacing < 2 * DAY and len(local) >= 7 * PERIODS_PER_DUMMY:
        weekdays = (local + (2 * HOUR if spacing > DAY / 2 else 0)) // DAY % 7
        columns += [(weekdays == day).astype(float) for day in range(1, 7)]
    if spacing <= DAY / 2:
        angle = 2 * np.pi * local / DAY
        columns += [wave(harmonic * angle) for harmonic in (1, 2, 3, 4) for wave in (np.sin, np.cos)]
    return columns


@dataclass(frozen=True, slots=True)
class MovesFromUsual:
    sales: Sales
    blocks: Blocks
    usual_price: Floats
    margin: Floats
    """As a share of the usual price."""
    own: Floats
    rivals: Floats
    earlier: Floats
    """The own move one period before, and its mean over the three periods before that."""
    later: Floats
    controls: Floats
    shifters: Floats
    """Costs and instruments: what moves prices but not demand."""
    bends: Floats
    """Squares and products of costs."""


def measure_moves(sales: Sales) -> MovesFromUsual:
    _require_periods(len(sales.times))
    absent = np.isnan(sales.rival_prices)
    controls = _standard(np.column_stack([sales.times, sales.controls, np.isnan(sales.controls), absent]))
    costs = _standard(_logs(np.column_stack([sales.cost, sales.rival_costs])))
    shifters = basis_of(np.column_stack([costs, _standard(sales.instruments)]), SAME_COST)
    rival_cost = costs[:, 1:].mean(axis=1)
    bends = _standard(np.column_stack([costs[:, 0] ** 2, costs[:, 0] * rival_cost, rival_cost**2]))
    drivers = basis_of(np.column_stack([np.ones(len(costs)), controls, shifters, bends]))

    prices = np.column_stack([sales.price, sales.rival_prices])
    usual = np.exp(np.column_stack([_usual(column, drivers) for column in np.log(prices).T]))
    margin = _margin(1 - sales.cost / usual[:, 0])
    # Rounded, so that a price that never moved leaves no residue of arithmetic to be fitted.
    moves = np.nan_to_num(prices / usual - 1).round(5) / margin[:, None]
    own = np.pad(np.nan_to_num(moves[:, 0]).clip(-WIDEST_MOVE, WIDEST_MOVE), (4, 1))
    earlier = np.column_stack([own[3:-2], (own[2:-3] + own[1:-4] + own[:-5]) / 3])
    kept = np.abs(moves[:, 0]) <= WIDEST_MOVE
    _require_periods(int(kept.sum()))
    return MovesFromUsual(
        sales=sales.select(kept),
        blocks=Blocks.cut(int(kept.sum())),
        usual_price=usual[kept, 0],
        margin=margin[kept],
        own=moves[kept, 0],
        rivals=moves[kept, 1:].clip(-WIDEST_RIVAL_MOVE, WIDEST_RIVAL_MOVE),
        earlier=earlier[kept],
        later=own[5:][kept],
        controls=controls[kept],
        shifters=shifters[kept],
        bends=bends[kept],
    )


def _require_periods(periods: int) -> None:
    if periods < FEWEST_PERIODS:
        raise NotTestable(wording.few_periods(FEWEST_PERIODS))


def _logs(costs: Floats) -> Floats:
    """A column that reaches zero stays in money."""
    positive = ~(costs <= 0).any(axis=0)
    return np.where(positive, np.log(np.where(positive, costs, 1.0)), costs)


def _standard(table: Floats) -> Floats:
    """Centred, with a variance of 1; zero where a value is not known, or a column does not vary."""
    mean = np.nan_to_num(known_mean(table))
    centred = np.nan_to_num(table - mean)
    spread = centred.std(axis=0)
    return np.asarray(centred / np.where(spread > 1e-9 * np.abs(mean) + 1e-300, spread, np.inf))


def _usual(log_price: Floats, drivers: Floats) -> Floats:
    """A fit that gives outlying prices almost no weight."""
    known = np.isfinite(log_price)
    if not known.any():
        return log_price
    y, x = log_price[known] - np.median(log_price[known]), drivers[known]
    errors, quartile = y, 3 * len(y) // 4
    for _ in range(REWEIGHTINGS):
        # Errors up to the upper quartile weigh alike, so that a cycle's two prices do.
        squares = errors**2
        weights = 1 / np.maximum(squares, max(np.partition(squares, quartile)[quartile], 1e-10))
        weighted = x.T * (weights / weights.mean())
        coefficients = np.linalg.solve(weighted @ x + 1e-10 * np.eye(x.shape[1]), weighted @ y)
        errors = y - x @ coefficients
    return np.asarray(drivers @ coefficients + np.median(log_price[known]) + middle_mean(errors))


def _margin(margins: Floats) -> Floats:
    """Each block's mean margin; NaN where it is too thin to measure moves by."""
    usual = float(np.median(margins))
    if usual < 2 * SMALLEST_MOVE:
        raise NotTestable(wording.NO_MARGIN)
    smooth = margins - Blocks.cut(len(margins)).centred(margins)
    return np.where(smooth > usual / 4, smooth, np.nan)


def regular_window(times: Floats, timeline: Timeline) -> int:
    """An odd number of periods. In daily records an offer lasts a week or two, so the window is wider."""
    step = WEEK if timeline.numbered else max(float(np.median(np.diff(times))), DAY / 24)
    return int(np.clip(REGULAR_PERIODS * WEEK / step / 2, REGULAR_PERIODS, _MOST_PERIODS)) | 1


def off_regular(prices: Floats, window: int) -> Floats:
    """The log of each price over the regular price at the time. NaN where the price is."""
    logs, known = np.log(prices), np.isfinite(prices)
    if known.any():
        around = sliding_window_view(np.pad(logs[known], window // 2, mode="reflect"), window)
        rank = (window - 1) * REGULAR_QUANTILE // 100
        logs[known] -= np.partition(around, rank, axis=1)[:, rank]
    return np.asarray(logs)


def promotes(sales: Sales, timeline: Timeline) -> bool:
    """Experiments go both ways, and a price war is joined by rivals. Promotions are neither."""
    window = regular_window(sales.times, timeline)
    own = off_regular(sales.price, window)
    rivals = np.nan_to_num(known_mean(np.array([off_regular(one, window) for one in sales.rival_prices.T])))
    alone = np.mean(own - np.minimum(rivals, 0) <= -PROMOTION_DEPTH)
    return bool(
        alone >= max(PROMOTED_SHARE, PROMOTED_OVER_RAISED * np.mean(own >= PROMOTION_DEPTH))
        and np.mean(np.abs(own) <= 2 * SMALLEST_MOVE) >= HELD_SHARE
        and not _cycles(sales.price)
    )


def _cycles(prices: Floats) -> bool:
    if len(prices) < CYCLE_PERIODS:
        return False
    held, *repeats = (np.isclose(prices[lag:], prices[:-lag]).mean() for lag in range(1, LONGEST_CYCLE + 1))
    return bool(max(repeats) > max(CYCLE_REPEATS, held))
