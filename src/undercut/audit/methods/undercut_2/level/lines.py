"""A firm's product lines: each one's demand, pooled over the markets in which it is sold."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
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
    SIGN_LIFT,
)
from undercut.audit.methods.undercut_2.level.money import Money
from undercut.audit.methods.undercut_2.level.promotions import off_regular, regular_window
from undercut.audit.methods.undercut_2.level.regression import fit_sales
from undercut.audit.timeline import Timeline
from undercut.core.arrays import Bools, Floats, Ints

_PRICE, _DISCOUNT, _OFFERED, _CONTROLS = range(4)
_OWN, _GAP, _LAGS = 0, 1, (2, 3)
"""The first columns: own log price; the firm's other prices here, less that; and earlier discounts."""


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
    """As `total`, less what advertising may add: from regular prices alone if no control records it."""
    depth: float
    """Of the usual offer, in logs."""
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
    signals: Floats
    """Rows: log price; that less the regular price's; whether on offer; the controls."""
    priced: Bools
    sold: Floats
    usable: Bools
    rivals: Floats
    takings: Takings


def measure_lines(stalls: Sequence[Stall], reference: Spans, timeline: Timeline) -> tuple[list[Line], Floats]:
    """The lines, and the start of each period used."""
    periods = _periods(stalls)
    judged = ~within(reference, periods.starts)
    window = regular_window(periods.starts, timeline)
    names = sorted({name for stall in stalls for name in stall.series.controls})
    shelves = [shelf for stall in stalls if (shelf := _shelf(stall, periods, judged, window, names))]
    used = np.any([shelf.usable for shelf in shelves], axis=0)
    if used.sum() < FEWEST_POOLED_PERIODS:
        raise NotTestable(shared_wording.FEW_PERIODS.format(needed=FEWEST_POOLED_PERIODS))
    count = int(np.clip(used.sum() // POOLED_BLOCK_PERIODS, *POOLED_BLOCKS))
    blocks = (np.cumsum(used) - 1).clip(0) * count // used.sum()
    clock, baskets = clock_controls(periods, timeline), _baskets(shelves)
    lines = [_line(name, members, baskets, clock, blocks) for name, members in _lines(shelves)]
    return lines, periods.starts[used]


def _line(
    name: str, members: Sequence[_Shelf], baskets: dict[str, Floats], clock: list[Floats], blocks: Ints
) -> Line:
    rows = np.concatenate([shelf.usable for shelf in members])

    def stacked(part: Callable[[_Shelf], Floats]) -> Floats:
        return np.concatenate([part(shelf) for shelf in members])[rows]

    sold, own = stacked(lambda shelf: shelf.sold), stacked(lambda shelf: shelf.signals.T)
    others = stacked(lambda shelf: _siblings(shelf, baskets[shelf.stall.market]).T)
    stores, times = np.repeat(np.arange(len(members)), len(blocks))[rows], np.tile(blocks, len(members))[rows]
    offered = own[:, _OFFERED] > 0
    x = np.column_stack(
        [
            own[:, _PRICE],
            np.where(others.any(axis=1), others[:, _PRICE] - own[:, _PRICE], 0.0),
            stacked(lambda shelf: _earlier(shelf.signals[_DISCOUNT])),
            own[:, _CONTROLS:],
            others[:, _CONTROLS:],
            # Buyers may resent a rise more than they like a cut.
            np.maximum(own[:, _DISCOUNT], 0),
            _rival_columns(members, len(blocks))[rows],
            *(np.tile(column, len(members))[rows] for column in clock),
        ]
    )
    count = int(blocks[-1]) + 1
    fit = regular = fit_sales(sold, x, stores, times, count)
    promoted = bool(offered.mean() >= PROMOTED_SHARE)
    recorded = promoted and _records(own[:, _CONTROLS:], offered)
    if promoted and not recorded:
        regular = fit_sales(sold[~offered], x[~offered], stores[~offered], times[~offered], count)
    elif offered.any():
        # A jump in sales at any offer may be its sign, or a bend in demand. Allow for the sign.
        signed = fit_sales(sold, np.column_stack([offered, x]), stores, times, count)
        if signed[0, 0] > 0:
            regular = fit + min(SIGN_LIFT / signed[0, 0] if recorded else 1, 1) * (signed[:, 1:] - fit)
    return Line(
        name=name,
        product=members[0].stall.series.product,
        takings=_by_market(members),
        own=fit[:, _OWN] - np.nan_to_num(fit[:, _GAP]),
        total=fit[:, _OWN],
        borrowed=np.nan_to_num(fit[:, _LAGS]).sum(axis=1),
        regular=regular[:, _OWN],
        depth=-float(own[offered, _DISCOUNT].mean()) if promoted else 0.0,
        promoted=promoted,
        recorded=recorded,
        moves=int((np.abs(np.diff(x[:, _OWN]))[np.diff(stores) == 0] >= SMALLEST_MOVE).sum()),
    )


def _periods(stalls: Sequence[Stall]) -> Periods:
    """Those of all the firm's sales, if they keep one timetable; otherwise those of its longest series."""
    counted = [
        s.series.times[np.isfinite(s.series.quantities)] for s in stalls if s.series.quantities is not None
    ]
    for times in (np.unique(np.concatenate(counted)), max(counted, key=len)):
        if len(times) < FEWEST_POOLED_PERIODS:
            raise NotTestable(shared_wording.FEW_PERIODS.format(needed=FEWEST_POOLED_PERIODS))
        if share_on_schedule(times) >= ON_SCHEDULE:
            gaps = np.diff(times)
            usual = float(np.median(gaps))
            return Periods(times, times + np.minimum(np.append(gaps, usual), usual), True)
    raise NotTestable(wording.UNEVEN_SALES)


def _shelf(stall: Stall, periods: Periods, judged: Bools, window: int, names: Sequence[str]) -> _Shelf | None:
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
    unknown = np.full(len(price), np.nan)
    controls = [periods.held(series, series.controls[n]) if n in series.controls else unknown for n in names]
    logs, *controls = (values - known_mean(values[regular]) for values in (np.log(price), *controls))
    signals = np.nan_to_num(np.array([logs, off, off <= -PROMOTION_DEPTH, *controls], dtype=float))
    return _Shelf(stall, signals, np.isfinite(price), sold, usable, rivals, takings)


def _baskets(shelves: Sequence[_Shelf]) -> dict[str, Floats]:
    """For each market, the firm's signals weighted by revenue, and the sum of the weights."""
    baskets: dict[str, Floats] = defaultdict(lambda: np.zeros_like(_weighted(shelves[0])))
    for shelf in shelves:
        baskets[shelf.stall.market] += _weighted(shelf)
    return baskets


def _weighted(shelf: _Shelf) -> Floats:
    return np.asarray(shelf.takings.revenue * np.vstack([shelf.signals, shelf.priced]))


def _lines(shelves: Sequence[_Shelf]) -> Iterator[tuple[str, list[_Shelf]]]:
    """A product's sellers are one line if they are in different places, and several if side by side."""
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


def _siblings(shelf: _Shelf, basket: Floats) -> Floats:
    """The mean signals of the firm's other series in this market; zero if there are none."""
    rest = basket - _weighted(shelf)
    alone = rest[-1] <= 1e-9 * shelf.takings.revenue
    return np.where(alone, 0.0, rest[:-1] / np.where(alone, 1.0, rest[-1]))


def _earlier(discounts: Floats) -> Floats:
    past = np.pad(discounts, (4, 0))
    return np.column_stack([past[3:-1], (past[2:-2] + past[1:-3] + past[:-4]) / 3])


def _records(controls: Floats, offered: Bools) -> bool:
    centred = offered - offered.mean()
    lengths = np.linalg.norm(controls - controls.mean(axis=0), axis=0) * np.linalg.norm(centred)
    return bool((np.abs(centred @ controls) > RECORDS_PROMOTIONS * lengths + 1e-9).any())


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
