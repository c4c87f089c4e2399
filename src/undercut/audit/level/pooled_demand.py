"""A firm judged on the profit of its whole range: would one cut across all of it pay?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from undercut.audit.level import wording
from undercut.audit.level.constants import (
    BOUNDED_RANGE,
    CLEARED_RESPONSE,
    HIGH_MARGIN_STORE,
    LARGEST_LINE_ERROR,
    MEASURED_RANGE,
    MOST_ELASTICITIES,
    POOLED_CUT,
    POOLED_ERROR,
)
from undercut.audit.level.periods import Spans
from undercut.audit.level.profit import (
    LARGEST_LOG,
    LOW_SLOPE,
    MATERIAL_GAIN,
    DemandForm,
    Profit,
    SalesResponse,
    cuts_to,
    profit_curve,
)
from undercut.audit.level.sales import SMALLEST_MOVE
from undercut.audit.level.sales_panel import ProductLine, StoreProduct, measure_lines
from undercut.audit.level.uncertainty import TAIL, Slope, jackknife_error
from undercut.audit.level.verdict import NotTestable, Reason
from undercut.audit.timeline import Timeline
from undercut.core.arrays import Floats
from undercut.core.results.base import Estimate
from undercut.core.results.level import DeviationTest, Elasticity, Period, Pooled

_UNKNOWN = 100.0
"""The standard error of a slope that could not be measured."""


@dataclass(frozen=True, slots=True)
class PooledDemand:
    """Demand for the lines that could be measured."""

    lines: dict[str, list[ProductLine]]
    """By product, with those not measured."""
    elasticity: Floats
    regular_elasticity: Floats | None
    depth: float
    margin: float
    revenue_share: float
    markets: int
    promotions: Literal["none", "recorded", "unrecorded"]
    moves: int
    periods: int
    during: Period

    @property
    def degrees(self) -> float:
        return len(self.elasticity) - 2.0

    def form(self, elasticity: Floats | None, moves: Floats | None = None) -> DemandForm:
        """At a constant elasticity. Moves are in shares of the margin."""
        moves = cuts_to(POOLED_CUT) if moves is None else moves
        value = float(-(self.elasticity if elasticity is None else elasticity)[0] * self.margin)
        error = _UNKNOWN if elasticity is None else float(jackknife_error(elasticity)) * self.margin
        changes = np.log1p(moves * self.margin) / self.margin
        sales = np.clip(-value * changes, -LARGEST_LOG, LARGEST_LOG)
        errors = np.hypot(error, POOLED_ERROR) * np.abs(changes)
        profit = Profit(moves, np.exp(sales), np.log1p(moves) + sales, errors, self.degrees)
        return DemandForm(Slope(value, error, self.degrees, POOLED_ERROR), profit)


def pool_demand(store_products: Sequence[StoreProduct], reference: Spans, timeline: Timeline) -> PooledDemand:
    every, times = measure_lines(store_products, reference, timeline)
    revenue = sum(line.revenue for line in every)
    margin = sum(line.profit for line in every) / revenue
    if margin < 2 * SMALLEST_MOVE:
        raise NotTestable(wording.NO_MARGIN)
    lines = [line for line in every if _is_measured(line, margin)]
    measured, profit = sum(line.revenue for line in lines), sum(line.profit for line in lines)
    if measured < MEASURED_RANGE * revenue or profit < 2 * SMALLEST_MOVE * measured:
        raise NotTestable(wording.NEVER_APART)
    weights = np.array([line.profit for line in lines]) / profit
    total, borrowed, regular = (
        weights @ np.array([getattr(line, part) for line in lines])
        for part in ("total", "borrowed", "regular")
    )
    # Stockpiling enters the estimate where it is sure. A finding must survive any sign of it.
    total = total + borrowed * (borrowed[0] > 2 * jackknife_error(borrowed))
    regular = regular + borrowed * (borrowed[0] > 0)
    products: dict[str, list[ProductLine]] = {}
    for line in sorted(every, key=lambda line: -line.revenue):
        products.setdefault(line.product, []).append(line)
    promoted = [line.recorded for line in lines if line.promoted]
    return PooledDemand(
        lines=products,
        elasticity=total,
        regular_elasticity=regular if np.isfinite(regular).all() else None,
        depth=sum(line.depth * line.revenue for line in lines) / measured,
        margin=profit / measured,
        revenue_share=measured / revenue,
        markets=len({market for line in lines for market in line.totals}),
        promotions="none" if not promoted else "recorded" if all(promoted) else "unrecorded",
        moves=sum(line.moves for line in lines),
        periods=len(times),
        during=Period(start=timeline.label(times[0]), end=timeline.label(times[-1])),
    )


def _is_measured(line: ProductLine, margin: float) -> bool:
    return bool(min(jackknife_error(line.own), jackknife_error(line.total)) * margin < LARGEST_LINE_ERROR)


def pooled_response(whole: PooledDemand, seller: str, market: str, product: str) -> SalesResponse:
    """The firm's result, at the prices of what it sells in one market."""
    lines = [line for line in whole.lines.get(product, ()) if market in line.totals]
    if not lines:
        raise NotTestable(wording.NO_SALES)
    pooled, regular = whole.form(whole.elasticity), whole.form(whole.regular_elasticity)
    if pooled.slope.quantile(TAIL) <= 0:
        raise NotTestable(wording.NO_SLOPE if pooled.slope.value <= 0 else wording.IMPRECISE)
    here = lines[0].totals[market]
    price, cost, profit = here.revenue / here.units, (here.revenue - here.profit) / here.units, pooled.profit
    gain = profit.gain()
    doubt = _doubt(whole, lines, market, pooled.slope)
    # If buyers answer cents and not percents, the elasticity measured is that halfway down to the offer.
    bent = whole.form(whole.elasticity * np.exp(whole.depth / 2))
    highest = bent.profit.gain(1)
    drawn = np.union1d(np.linspace(-POOLED_CUT, POOLED_CUT / 2, len(profit.moves)).round(9), 0.0)
    record = DeviationTest(
        seller=seller,
        gain=Estimate(estimate=gain, ci=(0.0, highest)),
        p=1.0,
        bounded=highest < MATERIAL_GAIN and doubt is None,
        caveat=doubt.text if doubt else None,
        price=price,
        best_price=price * (1 + whole.margin * profit.moves[profit.logs.argmax()]) if gain else price,
        cost=cost,
        justifying_cost=price - (price - cost) * profit.justifying_margin if gain > MATERIAL_GAIN else None,
        elasticity=whole.elasticity[0],
        variation="pooled sales",
        periods=whole.periods,
        moves=whole.moves,
        during=whole.during,
        assumptions=wording.pooled_assumptions(whole.promotions),
        plot=profit_curve(whole.form(whole.elasticity, drawn).profit, price, whole.margin),
        pooled=Pooled(
            markets=whole.markets,
            products=sum(map(len, whole.lines.values())),
            revenue_share=whole.revenue_share,
            promotions=whole.promotions,
            elasticities=tuple(
                _elasticity(line, market, whole.degrees)
                for line in lines[:MOST_ELASTICITIES]
                if _is_measured(line, whole.margin)
            ),
        ),
    )
    return SalesResponse(record, (pooled, regular), pooled, bent.slope, doubt)


def _elasticity(line: ProductLine, market: str, degrees: float) -> Elasticity:
    width, here = stdtrit(degrees, 1 - TAIL) * jackknife_error(line.own), line.totals[market]
    return Elasticity(
        name=line.name,
        elasticity=Estimate(estimate=line.own[0], ci=(line.own[0] - width, line.own[0] + width)),
        margin=here.profit / here.revenue,
    )


def _doubt(whole: PooledDemand, lines: Sequence[ProductLine], market: str, slope: Slope) -> Reason | None:
    """A firm's average must not clear the one store or product in which its price is high."""
    if whole.revenue_share < BOUNDED_RANGE or not any(_is_measured(line, whole.margin) for line in lines):
        return wording.PART_OF_RANGE
    for line in lines:
        margin, here = line.profit / line.revenue, line.totals[market]
        if here.profit / here.revenue > HIGH_MARGIN_STORE * margin > 0:
            return wording.HIGH_MARGIN_STORE
        own = Slope(-line.total[0] * margin, float(jackknife_error(line.total)) * margin, whole.degrees, 0)
        if len(whole.lines) > 1 and own.quantile(TAIL) > CLEARED_RESPONSE:
            return wording.HIGH_MARGIN_PRODUCT
    return wording.PRICES_FOLLOW_DEMAND if slope.quantile(1 - TAIL) < LOW_SLOPE else None
