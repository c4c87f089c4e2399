"""A firm's sales as a panel of products, markets and periods, and each product line's pooled demand."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from undercut.audit.case import Series
from undercut.audit.level import wording
from undercut.audit.level.averages import known_mean, share_on_schedule
from undercut.audit.level.constants import (
    CROWDING_ROUNDS,
    FEWEST_POOLED_PERIODS,
    MOST_NEIGHBOURS,
    POOLED_BLOCK_PERIODS,
    POOLED_BLOCKS,
    PROMOTED_SHARE,
    PROMOTION_DEPTH,
    RECORDS_PROMOTIONS,
    SIGN_LIFT,
)
from undercut.audit.level.periods import Spans, within
from undercut.audit.level.real_prices import PriceAdjustment
from undercut.audit.level.regression import fit_sales
from undercut.audit.level.sales import (
    MOST_RIVALS,
    ON_SCHEDULE,
    SMALLEST_MOVE,
    SalesPeriods,
    clock_controls,
    off_regular,
    regular_window,
    revenue,
)
from undercut.audit.level.verdict import NotTestable
from undercut.audit.timeline import Timeline
from undercut.core.arrays import Bools, Floats, Ints

PRICE, DISCOUNT, OFFERED, CONTROLS = range(4)
"""The rows of a `PanelUnit`'s signals."""

_OWN, _GAP, _LAGS = 0, 1, (2, 3)
"""The first columns: own log price; the firm's other prices here, less that; and earlier discounts."""

_LARGEST_PULL = 5.0


@dataclass(frozen=True, slots=True)
class StoreProduct:
    """One of a firm's products in one market, with what surrounds it."""

    market: str
    series: Series
    rivals: tuple[Series, ...]
    adjustment: PriceAdjustment
    neighbours: tuple[Series, ...] = ()
    """Other firms' best sellers in this market, of any product."""


@dataclass(frozen=True, slots=True)
class SalesTotals:
    """At regular prices, as if they had held in every period."""

    units: float
    revenue: float
    profit: float


@dataclass(frozen=True, slots=True)
class PanelUnit:
    """A `StoreProduct`, period by period."""

    item: StoreProduct
    signals: Floats
    """Rows: log price; that less the regular price's; whether on offer; the controls."""
    priced: Bools
    sold: Floats
    usable: Bools
    rivals: Floats
    totals: SalesTotals


def _sales_periods(store_products: Sequence[StoreProduct]) -> SalesPeriods:
    """Those of all the firm's sales, if they keep one timetable; otherwise those of its longest series."""
    counted = [
        s.series.times[np.isfinite(s.series.quantities)]
        for s in store_products
        if s.series.quantities is not None
    ]
    for times in (np.unique(np.concatenate(counted)), max(counted, key=len)):
        if len(times) < FEWEST_POOLED_PERIODS:
            raise NotTestable(wording.few_periods(FEWEST_POOLED_PERIODS))
        if share_on_schedule(times) >= ON_SCHEDULE:
            gaps = np.diff(times)
            usual = float(np.median(gaps))
            return SalesPeriods(times, times + np.minimum(np.append(gaps, usual), usual), True)
    raise NotTestable(wording.UNEVEN_SALES)


def _panel_unit(
    item: StoreProduct, periods: SalesPeriods, judged: Bools, window: int, names: Sequence[str]
) -> PanelUnit | None:
    series = item.series
    price, sold = periods.held(series, series.prices), periods.sold(series)
    cost = item.adjustment.break_even(periods.cost(series), periods.starts, periods.ends)
    off = off_regular(price, window)
    usable = np.isfinite(price + cost) & (sold >= 0) & judged
    if not (regular := usable & (off > -PROMOTION_DEPTH) & (sold > 0)).any():
        return None
    volume = sold * usable.sum() / regular.sum()
    totals = SalesTotals(*(float((volume * each)[regular].sum()) for each in (1.0, price, price - cost)))
    others = np.log([periods.held(rival, rival.prices) for rival in item.rivals]).reshape(-1, len(price))
    rivals = others - known_mean(others, axis=1)[:, None]
    unknown = np.full(len(price), np.nan)
    controls = [periods.held(series, series.controls[n]) if n in series.controls else unknown for n in names]
    logs, *controls = (values - known_mean(values[regular]) for values in (np.log(price), *controls))
    signals = np.nan_to_num(np.array([logs, off, off <= -PROMOTION_DEPTH, *controls], dtype=float))
    return PanelUnit(item, signals, np.isfinite(price), sold, usable, rivals, totals)


@dataclass(frozen=True, slots=True)
class ProductLine:
    """Elasticities are jackknife replicates over the firm's blocks of time, and NaN if not measured."""

    name: str
    product: str
    totals: dict[str, SalesTotals]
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
        return sum(one.revenue for one in self.totals.values())

    @property
    def profit(self) -> float:
        return sum(one.profit for one in self.totals.values())


def measure_lines(
    store_products: Sequence[StoreProduct], reference: Spans, timeline: Timeline
) -> tuple[list[ProductLine], Floats]:
    """The lines, and the start of each period used."""
    periods = _sales_periods(store_products)
    judged = ~within(reference, periods.starts)
    window = regular_window(periods.starts, timeline)
    names = sorted({name for item in store_products for name in item.series.controls})
    units = [unit for item in store_products if (unit := _panel_unit(item, periods, judged, window, names))]
    used = np.any([unit.usable for unit in units], axis=0)
    if used.sum() < FEWEST_POOLED_PERIODS:
        raise NotTestable(wording.few_periods(FEWEST_POOLED_PERIODS))
    count = int(np.clip(used.sum() // POOLED_BLOCK_PERIODS, *POOLED_BLOCKS))
    blocks = (np.cumsum(used) - 1).clip(0) * count // used.sum()
    clock, baskets = clock_controls(periods, timeline), _baskets(units)
    around = {
        (s.market, id(one)): replace(s, series=one, rivals=())
        for s in store_products
        for one in s.neighbours[:MOST_NEIGHBOURS]
    }
    neighbours = (_panel_unit(item, periods, judged, window, names) for item in around.values())
    crowded = _crowding(units, filter(None, neighbours), blocks)
    lines = [_line(name, members, baskets, crowded, clock, blocks) for name, members in _lines(units)]
    return lines, periods.starts[used]


def _line(
    name: str,
    members: Sequence[PanelUnit],
    baskets: dict[str, Floats],
    crowded: dict[str, Floats],
    clock: list[Floats],
    blocks: Ints,
) -> ProductLine:
    rows = np.concatenate([unit.usable for unit in members])

    def stacked(part: Callable[[PanelUnit], Floats]) -> Floats:
        return np.concatenate([part(unit) for unit in members])[rows]

    sold, own = stacked(lambda unit: unit.sold), stacked(lambda unit: unit.signals.T)
    others = stacked(lambda unit: _other_products(unit, baskets[unit.item.market]).T)
    stores, times = np.repeat(np.arange(len(members)), len(blocks))[rows], np.tile(blocks, len(members))[rows]
    offered = own[:, OFFERED] > 0
    x = np.column_stack(
        [
            own[:, PRICE],
            np.where(others.any(axis=1), others[:, PRICE] - own[:, PRICE], 0.0),
            stacked(lambda unit: _earlier(unit.signals[DISCOUNT])),
            own[:, CONTROLS:],
            others[:, CONTROLS:],
            # Buyers may resent a rise more than they like a cut.
            np.maximum(own[:, DISCOUNT], 0),
            *([stacked(lambda unit: crowded[unit.item.market])] if crowded else []),
            _rival_columns(members, len(blocks))[rows],
            *(np.tile(column, len(members))[rows] for column in clock),
        ]
    )
    count = int(blocks[-1]) + 1
    fit = regular = fit_sales(sold, x, stores, times, count)
    promoted = bool(offered.mean() >= PROMOTED_SHARE)
    recorded = promoted and records_offers(own[:, CONTROLS:], offered)
    if promoted and not recorded:
        regular = fit_sales(sold[~offered], x[~offered], stores[~offered], times[~offered], count)
    elif offered.any():
        # A jump in sales at any offer may be its sign, or a bend in demand. Allow for the sign.
        signed = fit_sales(sold, np.column_stack([offered, x]), stores, times, count)
        if (jump := signed[:, :1])[0] > 0:
            share = SIGN_LIFT / np.maximum(jump, SIGN_LIFT) if recorded else 1
            regular = fit + share * (signed[:, 1:] - fit)
    return ProductLine(
        name=name,
        product=members[0].item.series.product,
        totals=_by_market(members),
        own=fit[:, _OWN] - np.nan_to_num(fit[:, _GAP]),
        total=fit[:, _OWN],
        borrowed=np.nan_to_num(fit[:, _LAGS]).sum(axis=1),
        regular=regular[:, _OWN],
        depth=-float(own[offered, DISCOUNT].mean()) if promoted else 0.0,
        promoted=promoted,
        recorded=recorded,
        moves=int((np.abs(np.diff(x[:, _OWN]))[np.diff(stores) == 0] >= SMALLEST_MOVE).sum()),
    )


def _baskets(units: Sequence[PanelUnit]) -> dict[str, Floats]:
    """For each market, the firm's signals weighted by revenue, and the sum of the weights."""
    baskets: dict[str, Floats] = defaultdict(lambda: np.zeros_like(_weighted(units[0])))
    for unit in units:
        baskets[unit.item.market] += _weighted(unit)
    return baskets


def _weighted(unit: PanelUnit) -> Floats:
    return np.asarray(unit.totals.revenue * np.vstack([unit.signals, unit.priced]))


def _lines(units: Sequence[PanelUnit]) -> Iterator[tuple[str, list[PanelUnit]]]:
    """A product's sellers are one line if they are in different places, and several if side by side."""
    products: dict[str, dict[str, list[PanelUnit]]] = defaultdict(lambda: defaultdict(list))
    for unit in units:
        products[unit.item.series.product][unit.item.series.seller].append(unit)
    for product, sellers in products.items():
        if len({frozenset(unit.item.market for unit in own) for own in sellers.values()}) == 1:
            for seller, own in sellers.items():
                yield wording.line_name(product, seller, len(products), len(sellers)), own
        else:
            members = [unit for own in sellers.values() for unit in own]
            yield wording.line_name(product, members[0].item.series.owner, len(products), 1), members


def _other_products(unit: PanelUnit, basket: Floats) -> Floats:
    """The mean signals of the firm's other series in this market; zero if there are none."""
    rest = basket - _weighted(unit)
    alone = rest[-1] <= 1e-9 * unit.totals.revenue
    return np.where(alone, 0.0, rest[:-1] / np.where(alone, 1.0, rest[-1]))


def _earlier(discounts: Floats) -> Floats:
    past = np.pad(discounts, (4, 0))
    return np.column_stack([past[3:-1], (past[2:-2] + past[1:-3] + past[:-4]) / 3])


def records_offers(controls: Floats, offered: Bools) -> bool:
    centred = offered - offered.mean()
    lengths = np.linalg.norm(controls - controls.mean(axis=0), axis=0) * np.linalg.norm(centred)
    return bool((np.abs(centred @ controls) > RECORDS_PROMOTIONS * lengths + 1e-9).any())


def _rival_columns(members: Sequence[PanelUnit], periods: int) -> Floats:
    """The largest rival owners' log prices stand alone, and the rest form one index."""
    sizes: Counter[str] = Counter()
    for unit in members:
        sizes.update({rival.owner: round(revenue(rival) or 1) for rival in unit.item.rivals})
    room = min(periods // POOLED_BLOCK_PERIODS, MOST_RIVALS)
    places = {owner: at for at, (owner, _) in enumerate(sizes.most_common(room - 1))}
    tables = []
    for unit in members:
        groups = np.array([places.get(rival.owner, len(places)) for rival in unit.item.rivals])
        tables.append([known_mean(unit.rivals[groups == at]) for at in range(len(places) + 1)])
    return np.nan_to_num(np.hstack(tables).T)


def _by_market(members: Sequence[PanelUnit]) -> dict[str, SalesTotals]:
    sums: dict[str, Floats] = defaultdict(lambda: np.zeros(3))
    for unit in members:
        sums[unit.item.market] += (unit.totals.units, unit.totals.revenue, unit.totals.profit)
    return {market: SalesTotals(*map(float, total)) for market, total in sums.items()}


def _crowding(own: Sequence[PanelUnit], neighbours: Iterable[PanelUnit], blocks: Ints) -> dict[str, Floats]:
    """By market and period, a control for the firm's sales. Empty unless it and its rivals run offers.

    It is the log of the whole market's pull on buyers, less the firm's part in that to the first order. So
    the firm's own prices keep coefficients of their own, which become the slopes at regular prices.

    An offer wins its buyers from other products, so a deep one runs short of them. A straight line through
    offers then understates what a small cut would win, and overstates what it would take from the firm's
    other products. The more that rivals' offers take from the firm, the more this matters.
    """
    if not (_promote(own) and _promote(others := list(neighbours))):
        return {}
    rows = np.concatenate([unit.usable for unit in own])
    sold, offers = np.concatenate([unit.sold for unit in own]), np.hstack([_offers(one) for one in own]).T
    stores, times = np.repeat(np.arange(len(own)), len(blocks))[rows], np.tile(blocks, len(own))[rows]
    x = offers
    for _ in range(CROWDING_ROUNDS):
        fit = fit_sales(sold[rows], x[rows], stores, times, int(blocks[-1]) + 1)
        appeal = np.nan_to_num(fit[0, : offers.shape[1]])
        pulls, parts = _pulls(own, others, appeal)
        x = np.column_stack([offers, np.concatenate([pulls[unit.item.market] for unit in own])])
    return {market: pulls[market] - part for market, part in parts.items()}


def _promote(units: Sequence[PanelUnit]) -> bool:
    offered = sum(unit.totals.revenue * unit.signals[OFFERED, unit.usable].mean() for unit in units)
    return bool(offered > PROMOTED_SHARE * sum(unit.totals.revenue for unit in units))


def _offers(unit: PanelUnit) -> Floats:
    return np.vstack([unit.signals[DISCOUNT] * unit.signals[OFFERED], unit.signals[CONTROLS:]])


def _pulls(
    own: Sequence[PanelUnit], others: Sequence[PanelUnit], appeal: Floats
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Each market's log pull, as in logit demand, and the firm's first-order part in it."""
    revenues: dict[str, float] = defaultdict(float)
    pulls: dict[str, Floats] = defaultdict(lambda: np.zeros(len(own[0].sold)))
    parts: dict[str, Floats] = defaultdict(lambda: np.zeros(len(own[0].sold)))
    for at, unit in enumerate((*own, *others)):
        market, revenue = unit.item.market, unit.totals.revenue
        lift = np.clip(appeal @ _offers(unit), -_LARGEST_PULL, _LARGEST_PULL)
        revenues[market] += revenue
        pulls[market] += revenue * np.exp(lift)
        if at < len(own):
            parts[market] += revenue * lift
    return (
        {market: np.log(pull / revenues[market]) for market, pull in pulls.items()},
        {market: part / revenues[market] for market, part in parts.items()},
    )
