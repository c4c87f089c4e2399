"""A seller's profit as its own price moves, from its fitted demand, and what its best cut would gain."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from undercut.audit.level import wording
from undercut.audit.level.constants import PROMOTION_DEPTH
from undercut.audit.level.demand import (
    CLEAR_SCORE,
    CandidateTerm,
    DemandCurve,
    DemandFit,
    Term,
    add_needed_terms,
    measure_demand,
    recaptured,
)
from undercut.audit.level.sales import SMALLEST_MOVE, MovesFromUsual, Sales, measure_moves
from undercut.audit.level.uncertainty import TAIL, Slope, jackknife_error
from undercut.audit.level.verdict import NotTestable, Reason
from undercut.audit.timeline import Timeline
from undercut.core.arrays import Floats
from undercut.core.results.base import Estimate
from undercut.core.results.level import DeviationTest, Period, ProfitCurve

MATERIAL_GAIN = 0.01
SLOPE_ERROR = 0.025
"""A standard error added to the demand curve's slope, since no fitted form is exact."""
LARGEST_LOG = 10.0

DEEPEST_CUT = 0.9
BOUND_REACH = 0.15
"""A bound must hold out to this cut even if none so deep was seen: any gain over 1% shows by then."""
LOW_SLOPE = 0.75
"""Below this a rise would pay so well that the slope or the cost is more likely wrong."""
LARGEST_SLOPE_ERROR = 0.4
"""With a larger standard error, a full cartel would often pass for competition."""
CURVE_POINTS = 25


@dataclass(frozen=True, slots=True)
class Profit:
    """Log profit against that at the usual price, for moves in units of the margin."""

    moves: Floats
    sales: Floats
    logs: Floats
    errors: Floats
    degrees: float

    def multiples(self, side: int = 0, tail: float = TAIL) -> Floats:
        """Of the usual profit: as estimated, or at the lower (-1) or upper (+1) end of the 95% band."""
        width = stdtrit(self.degrees, 1 - tail) * self.errors
        return np.exp(np.minimum(self.logs + side * width, LARGEST_LOG))

    def gain(self, side: int = 0, tail: float = TAIL) -> float:
        return max(float(self.multiples(side, tail).max()) - 1, 0.0)

    @property
    def strength(self) -> float:
        """The standard score of the surest gain over 1%. Only cuts may be among the moves."""
        return float(((self.logs - np.log1p(MATERIAL_GAIN)) / self.errors).max())

    @property
    def p(self) -> float:
        return float(stdtr(self.degrees, -self.strength))

    @property
    def justifying_margin(self) -> float:
        """The largest share of the stated margin at which no cut gains over 1%."""
        paying = self.multiples() > 1 + MATERIAL_GAIN
        sales = self.sales[paying]
        return float((-self.moves[paying] * sales / (sales - 1 - MATERIAL_GAIN)).min(initial=1.0))


@dataclass(frozen=True, slots=True)
class Earnings:
    demand: DemandCurve
    others: DemandCurve | None
    """The profit from the owner's other products, where this price bears on it."""
    others_weight: float
    """That profit, as a multiple of this product's."""

    def at(self, moves: Floats, anchored: bool = True) -> Profit:
        def multiples(curve: DemandCurve) -> Floats:
            logs = curve.anchored_log_sales(moves) if anchored else curve.log_sales(moves)
            return np.exp(np.clip(logs, -LARGEST_LOG, LARGEST_LOG))

        sales = multiples(self.demand)
        profits = (1 + moves) * sales
        if self.others:
            profits += (multiples(self.others) - 1) * self.others_weight
        logs = np.log(np.maximum(profits, np.exp(-LARGEST_LOG)))
        errors = np.hypot(jackknife_error(logs), SLOPE_ERROR * moves)
        return Profit(moves, sales[0], logs[0], errors, max(self.demand.degrees, 1.0))


@dataclass(frozen=True, slots=True)
class DemandForm:
    """One form of demand."""

    slope: Slope
    profit: Profit
    """Over the cuts tried."""


@dataclass(frozen=True, slots=True)
class SalesResponse:
    """What one firm's demand says about a cut, however it was measured."""

    record: DeviationTest
    """Its `p`, `finding` and the lower end of its gain are yet to be set."""
    forms: tuple[DemandForm, DemandForm]
    """A finding must hold under both."""
    guard: DemandForm
    """From cuts alone. A finding must hold under it too, though less surely."""
    clearing: Slope
    """The slope that must be surely low for a certificate."""
    doubt: Reason | None = None
    """Why it cannot clear the firm, however small the gain."""


def curve_response(seller: str, sales: Sales, timeline: Timeline) -> SalesResponse:
    """From a flexible curve, fitted to the seller's own price moves in one market."""
    moves = measure_moves(sales)
    demand = measure_demand(moves)
    if demand.plain.slopes[0] <= 0:
        raise NotTestable(wording.NO_SLOPE)
    record, earnings = _deviation_record(seller, sales.times, moves, demand, timeline)
    if demand.plain.slope_error > LARGEST_SLOPE_ERROR:
        raise NotTestable(wording.IMPRECISE)
    rich = guarded = earnings[-1]
    if demand.plain.instruments is None:
        # Sales may jump at any deep cut, if it is advertised. A lasting cut would get no such jump.
        offers = Term((moves.own * moves.margin <= -PROMOTION_DEPTH)[:, None].astype(float))
        curve = add_needed_terms(rich.demand, [CandidateTerm(offers, 1, 2 * CLEAR_SCORE)])
        rises = Term(np.maximum(moves.own, 0)[:, None], lambda move: np.maximum(move, 0))
        rich, guarded = (
            Earnings(c, rich.others, rich.others_weight) for c in (curve, curve.with_term(rises))
        )
    cuts = cuts_to(min(float(demand.plain.cuts.max()), DEEPEST_CUT))

    def form(one: Earnings) -> DemandForm:
        curve = one.demand
        taken = one.others.slopes[0] * one.others_weight if one.others else 0.0
        slope = Slope(curve.slopes[0] + taken, curve.slope_error, max(curve.degrees, 1.0), SLOPE_ERROR)
        return DemandForm(slope, one.at(cuts))

    forms = form(earnings[0]), form(rich), form(guarded)
    if not np.isfinite([(one.slope.value, one.slope.error) for one in forms]).all():
        raise NotTestable(wording.IMPRECISE)
    doubt = wording.PRICES_FOLLOW_DEMAND if demand.endogenous else None
    return SalesResponse(record, forms[:2], forms[2], forms[1].slope, doubt)


def _deviation_record(
    seller: str, times: Floats, moves: MovesFromUsual, demand: DemandFit, timeline: Timeline
) -> tuple[DeviationTest, list[Earnings]]:
    """The record, and the earnings under each form of demand."""
    slope, error = float(demand.plain.slopes[0]), demand.plain.slope_error
    if slope < LOW_SLOPE and slope + 2 * error < 1:
        raise NotTestable(wording.FLAT_DEMAND)
    others = recaptured(moves, demand)
    weight = (
        moves.sales.other_profit.mean() / (moves.margin * moves.usual_price * moves.sales.quantity).mean()
    )
    forms = [Earnings(curve, others, weight) for curve in demand.curves]

    deepest = min(float(demand.plain.cuts.max()), DEEPEST_CUT)
    cautious = max(forms, key=lambda form: form.at(cuts_to(deepest)).p)
    profit = cautious.at(cuts_to(deepest))
    gain, highest = profit.gain(), _highest_gain(forms, deepest)
    caveat = _caveat(moves, demand, forms) if highest < MATERIAL_GAIN else None
    price, cost = float(np.median(moves.usual_price)), float(np.median(moves.sales.cost))
    margin = max(1 - cost / price, SMALLEST_MOVE)
    drawn = np.linspace(-deepest, np.clip(moves.own.max(), 0, deepest), CURVE_POINTS)
    record = DeviationTest(
        seller=seller,
        gain=Estimate(estimate=gain, ci=(profit.gain(-1), highest)),
        p=profit.p,
        bounded=highest < MATERIAL_GAIN and caveat is None,
        caveat=caveat.text if caveat else None,
        price=price,
        best_price=price * (1 + margin * profit.moves[profit.logs.argmax()]) if gain else price,
        cost=cost,
        justifying_cost=price * (1 - margin * profit.justifying_margin) if gain > MATERIAL_GAIN else None,
        elasticity=-cautious.demand.slopes[0] / margin,
        variation=demand.variation,
        periods=len(moves.own),
        moves=demand.moves,
        during=Period(start=timeline.label(times[0]), end=timeline.label(times[-1])),
        assumptions=wording.deviation_assumptions(demand.variation, others is not None),
        plot=profit_curve(cautious.at(np.union1d(drawn.round(9), 0.0)), price, margin),
    )
    return record, forms


def cuts_to(deepest: float) -> Floats:
    return np.linspace(-deepest, 0, CURVE_POINTS, endpoint=False)


def _highest_gain(forms: list[Earnings], deepest: float) -> float:
    return max(form.at(cuts_to(deepest), anchored).gain(1) for form in forms for anchored in (True, False))


def _caveat(moves: MovesFromUsual, demand: DemandFit, forms: list[Earnings]) -> Reason | None:
    """Why a gain that is small within the prices observed may yet be large."""
    if _highest_gain(forms, BOUND_REACH) >= MATERIAL_GAIN:
        return wording.SHALLOW_CUTS
    if demand.endogenous or demand.plain.slopes[0] < LOW_SLOPE:
        return wording.PRICES_FOLLOW_DEMAND
    # A price that cycles can be right on average and too high half of the time.
    upper_quartile = np.quantile(moves.own, [0.75])
    if demand.plain.instruments is None and forms[0].at(upper_quartile).multiples()[0] < 1 - MATERIAL_GAIN:
        return wording.WIDE_SWINGS
    return None


def profit_curve(profit: Profit, price: float, margin: float) -> ProfitCurve:
    return ProfitCurve(
        prices=(price * (1 + margin * profit.moves)).tolist(),
        profit=profit.multiples().tolist(),
        low=profit.multiples(-1).tolist(),
        high=profit.multiples(1).tolist(),
    )
