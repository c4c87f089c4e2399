"""A firm's product lines: each one's demand, pooled over the markets in which it is sold."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from undercut.audit.case import Series
from undercut.audit.level import wording as shared_wording
from undercut.audit.level.calendar import Spans, within
from undercut.audit.level.history import known_mean
from undercut.audit.level.moves import SMALLEST_MOVE
from undercut.audit.level.sales import MOST_RIVALS, ON_SCHEDULE, Periods, clock_controls, revenue
from undercut.audit.level.steps import share_on_schedule
from undercut.audit.level.verdict import NotTestable
from undercut.audit.methods.undercut_2.level import wording
from undercut.audit.methods.undercut_2.level.constants import (
    FEWEST_POOLED_PERIODS,
    POOLED_BLOCK_PERIODS,
    POOLED_BLOCKS,
    PROMOTED_SHARE,
    PROMOTION_DEPTH,
    RECORDS_PROMOTIONS,
)
from undercut.audit.methods.undercut_2.level.money import Money
from undercut.audit.methods.undercut_2.level.promotions import off_regular, regular_window
from undercut.audit.methods.undercut_2.level.regression import fit_sales
from undercut.audit.timeline import Timeline
from undercut.core.arrays import Bools, Floats

_OWN, _GAP, _LAGS = 0, 1, (2, 3)
"""Columns: own log price; the firm's other prices here, less that; and earlier discounts."""


@dataclass(frozen=True, slots=True)
class Stall:
    """One of a firm's series, with what surrounds it."""

    market: str
    series: Series
    rivals: tuple[Series, ...]
    money: Money


@dataclass(frozen=True, slots=True)
class Takings:
    """At regular prices, as if they had held in every period."""

    units: float
    revenue: float
    profit: float


@dataclass(frozen=True, slots=True)
class Line:
    """Elasticities are jackknife replicates over the firm's blocks of time, and NaN if not measured."""

    name: str
    product: str
    takings: dict[str, Takings]
    """By market."""
    own: Floats
    """When this price alone moves, in the period itself."""
    total: Floats
    """When all the firm's prices move."""
    borrowed: Floats
    """What the next periods give back, since a cut only brought their sales forward."""
    regular: Floats
    """As `total`, from regular prices alone if promotions may hide advertising."""
    promoted: bool
    recorded: bool
    moves: int

    @property
    def revenue(self) -> float:
        return sum(one.revenue for one in self.takings.values())

    @property
    def profit(self) -> float:
        return sum(one.profit for one in self.takings.values())


@dataclass(frozen=True, slots=True)
class _Shelf:
    """A stall, period by period."""

    stall: Stall
    logs: Floats
    """Of the price, less their mean."""
    off: Floats
    sold: Floats
    usable: Bools
    rivals: Floats
    takings: Takings


def measure_lines(stalls: Sequence[Stall], reference: Spans, timeline: Timeline) -> tuple[list[Line], Floats]:
    """The lines, and the start of each period used."""
    periods = _periods(stalls)
    judged = ~within(reference, periods.starts)
    window = regular_window(periods.starts, timeline)
    shelves = [shelf for stall in stalls if (shelf := _shelf(stall, periods, judged, window))]
    used = np.any([shelf.usable for shelf in shelves], axis=0)
    if used.sum() < FEWEST_POOLED_PERIODS:
        raise NotTestable(shared_wording.FEW_PERIODS.format(needed=FEWEST_POOLED_PERIODS))
    count = int(np.clip(used.sum() // POOLED_BLOCK_PERIODS, *POOLED_BLOCKS))
    blocks = (np.cumsum(used) - 1).clip(0) * count // used.sum()
    clock, baskets = clock_controls(periods, timeline), _baskets(shelves)
    lines = []
    for name, members in _lines(shelves):
        names = sorted({control for shelf in members for control in shelf.stall.series.controls})
        tables = [_table(shelf, baskets[shelf.stall.market], names, periods, clock) for shelf in members]
        rows = np.concatenate([shelf.usable for shelf in members])
        stores = np.repeat(np.arange(len(members)), len(blocks))[rows]
        sold, off = (np.concatenate([getattr(s, part) for s in members])[rows] for part in ("sold", "off"))
        x, offered = np.vstack(tables)[rows], off <= -PROMOTION_DEPTH
        times = np.tile(blocks, len(members))[rows]
        promoted = bool(offered.mean() >= PROMOTED_SHARE)
        recorded = promoted and _records(x[:, x.shape[1] - len(names) :], offered)
        x = np.column_stack([x, _rival_columns(members, int(used.sum()))[rows]])
        fit = fit_sales(sold, x, stores, times, count)
        regular = fit
        if promoted and not recorded:
            regular = fit_sales(sold[~offered], x[~offered], stores[~offered], times[~offered], count)
        lines.append(
            Line(
                name=name,
                product=members[0].stall.series.product,
                takings=_by_market(members),
                own=fit[:, _OWN] - np.nan_to_num(fit[:, _GAP]),
                total=fit[:, _OWN],
                borrowed=np.nan_to_num(fit[:, _LAGS]).sum(axis=1),
                regular=regular[:, _OWN],
                promoted=promoted,
                recorded=recorded,
                moves=int((np.abs(np.diff(x[:, _OWN]))[np.diff(stores) == 0] >= SMALLEST_MOVE).sum()),
            )
        )
    return lines, periods.starts[used]


def _periods(stalls: Sequence[Stall]) -> Periods:
    """Those of all the firm's sales, if they keep one timetable; otherwise those of its longest series."""
    counted = [s.series.times[np.isfinite(s.series.quantities)] for s in stalls if s.series.quantities is not None]
    for times in (np.unique(np.concatenate(counted)), max(counted, key=len)):
        if len(times) < FEWEST_POOLED_PERIODS:
            raise NotTestable(shared_wording.FEW_PERIODS.format(needed=FEWEST_POOLED_PERIODS))
        if share_on_schedule(times) >= ON_SCHEDULE:
            gaps = np.diff(times)
            usual = float(np.median(gaps))
            return Periods(times, times + np.minimum(np.append(gaps, usual), usual), True)
    raise NotTestable(wording.UNEVEN_SALES)


def _shelf(stall: Stall, periods: Periods, judged: Bools, window: int) -> _Shelf | None:
    series = stall.series
    price, sold = periods.held(series, series.prices), periods.sold(series)
    cost = stall.money.break_even(periods.cost(series), periods.starts, periods.ends)
    off = off_regular(price, window)
    usable = np.isfinite(price + cost) & (sold >= 0) & judged
    if not (regular := usable & (off > -PROMOTION_DEPTH) & (sold > 0)).any():
        return None
    volume = sold * usable.sum() / regular.sum()
    takings = Takings(*(float((volume * each)[regular].sum()) for each in (1.0, price, price - cost)))
    others = np.log([periods.held(rival, rival.prices) for rival in stall.rivals]).reshape(-1, len(price))
    rivals = others - known_mean(others, axis=1)[:, None]
    logs = np.log(price)
    return _Shelf(stall, logs - known_mean(logs), off, sold, usable, rivals, takings)


def _baskets(shelves: Sequence[_Shelf]) -> dict[str, Floats]:
    """For each market, the firm's log prices weighted by revenue, and the sum of the weights."""
    baskets: dict[str, Floats] = defaultdict(lambda: np.zeros((2, len(shelves[0].logs))))
    for shelf in shelves:
        baskets[shelf.stall.market] += _weighted(shelf)
    return baskets


def _weighted(shelf: _Shelf) -> Floats:
    return shelf.takings.revenue * np.array([np.nan_to_num(shelf.logs), np.isfinite(shelf.logs)])


def _lines(shelves: Sequence[_Shelf]) -> Iterator[tuple[str, list[_Shelf]]]:
    """A product's sellers are one line if they are stores in different places, and several if side by side."""
    products: dict[str, dict[str, list[_Shelf]]] = defaultdict(lambda: defaultdict(list))
    for shelf in shelves:
        products[shelf.stall.series.product][shelf.stall.series.seller].append(shelf)
    for product, sellers in products.items():
        if len({frozenset(shelf.stall.market for shelf in own) for own in sellers.values()}) == 1:
            for seller, own in sellers.items():
                yield wording.line_name(product, seller, len(products), len(sellers)), own
        else:
            members = [shelf for own in sellers.values() for shelf in own]
            yield wording.line_name(product, members[0].stall.series.owner, len(products), 1), members


def _table(shelf: _Shelf, basket: Floats, names: Sequence[str], periods: Periods, clock: list[Floats]) -> Floats:
    series, off = shelf.stall.series, np.nan_to_num(shelf.off)
    total, weight = basket - _weighted(shelf)
    alone = weight <= 1e-9 * shelf.takings.revenue
    gap = np.where(alone, 0.0, total / np.where(alone, 1.0, weight) - shelf.logs)
    past = np.pad(off, (4, 0))
    controls = [
        periods.held(series, series.controls[name]) if name in series.controls else np.zeros(len(off))
        for name in names
    ]
    return np.column_stack(
        [
            shelf.logs,
            gap,
            past[3:-1],
            (past[2:-2] + past[1:-3] + past[:-4]) / 3,
            # The sign on the shelf sells by itself, and buyers may resent a rise more than they like a cut.
            off <= -PROMOTION_DEPTH,
            np.maximum(off, 0),
            *clock,
            *(np.nan_to_num(values - known_mean(values)) for values in controls),
        ]
    )


def _records(controls: Floats, offered: Bools) -> bool:
    centred = offered - offered.mean()
    lengths = np.linalg.norm(controls - controls.mean(axis=0), axis=0) * np.linalg.norm(centred)
    return bool((np.abs(centred @ controls) > RECORDS_PROMOTIONS * lengths).any())


def _rival_columns(members: Sequence[_Shelf], periods: int) -> Floats:
    """The largest rival owners' log prices stand alone, and the rest form one index."""
    sizes: Counter[str] = Counter()
    for shelf in members:
        sizes.update({rival.owner: round(revenue(rival) or 1) for rival in shelf.stall.rivals})
    room = min(periods // POOLED_BLOCK_PERIODS, MOST_RIVALS)
    places = {owner: at for at, (owner, _) in enumerate(sizes.most_common(room - 1))}
    tables = []
    for shelf in members:
        groups = np.array([places.get(rival.owner, len(places)) for rival in shelf.stall.rivals])
        tables.append([known_mean(shelf.rivals[groups == at]) for at in range(len(places) + 1)])
    return np.nan_to_num(np.hstack(tables).T)


def _by_market(members: Sequence[_Shelf]) -> dict[str, Takings]:
    sums: dict[str, Floats] = defaultdict(lambda: np.zeros(3))
    for shelf in members:
        sums[shelf.stall.market] += (shelf.takings.units, shelf.takings.revenue, shelf.takings.profit)
    return {market: Takings(*map(float, total)) for market, total in sums.items()}
