"""The overcharge: prices outside the reference period against what that period predicts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from undercut.audit.level import wording
from undercut.audit.level.averages import known_mean
from undercut.audit.level.forecast import ANCHORED, DRIFTING, Forecast, Regressor, forecast
from undercut.audit.level.periods import Calendar, PeriodSeries
from undercut.audit.level.uncertainty import Mixture, weights_from_logs
from undercut.audit.level.verdict import NotTestable, Tested
from undercut.core.arrays import Bools, Floats
from undercut.core.results.base import Estimate
from undercut.core.results.level import ReferenceTest

FEWEST_REFERENCE_PERIODS = 8
MODEL_ERROR = 0.005
"""A standard error added to every level comparison, so that a trifling misfit is never a finding."""

COST_LAGS = ((1, 1), (2, 2), (3, 4), (5, 8), (9, 16))
PASS_THROUGH = 0.9
PASS_THROUGH_SD = 0.5
LAG_SD = 0.25
CONTROL_SD = 0.05
"""Normal priors on the coefficients, which matter only where the reference period says little."""
LARGEST_LOG_GAP = 10.0


@dataclass(frozen=True, slots=True)
class SharedMovement:
    """What peers' prices did beyond their costs, in logs, and how far one market strays from that."""

    path: Floats
    scale: float
    degrees: float


def measure_overcharge(
    history: PeriodSeries, calendar: Calendar, shared: SharedMovement | None = None, pass_through: bool = True
) -> Tested[ReferenceTest]:
    """The caller adds the assumptions. The pass-through only describes, and is a third of the work."""
    common = np.exp(shared.path) if shared else 1.0
    price = history.price / common
    inside = calendar.in_reference
    require_both_sides(np.isfinite(price), calendar)
    cost = history.cost if covers_both_sides(np.isfinite(price + history.cost), calendar) else None
    if cost is not None:
        price = np.where(np.isfinite(cost), price, np.nan)
    known = np.isfinite(price)
    controls = _controls(history, known)

    priors = DRIFTING if cost is None and not shared else ANCHORED
    fits = _Fits(price, cost, list(controls.values()), inside, calendar, priors)
    gap, benchmark = fits.log_gap()
    gap = gap.widened(MODEL_ERROR)
    if shared and shared.scale > gap.spread:
        gap = gap.widened(np.sqrt(shared.scale**2 - gap.spread**2), shared.degrees)
    low, high = np.expm1(np.clip(gap.interval(), -LARGEST_LOG_GAP, LARGEST_LOG_GAP))
    passed, change = _pass_through(fits, price, cost) if pass_through and cost is not None else (None, None)
    excess = np.log(price / benchmark)
    usual_excess = max(gap.spread, float(np.std(excess[known & inside])))
    record = ReferenceTest(
        overcharge=Estimate(estimate=np.expm1(gap.mean), ci=(low, high)),
        p=gap.below(0),
        controls=(*["cost"] * (cost is not None), *["peer markets"] * bool(shared), *controls),
        reference_periods=int((known & inside).sum()),
        periods=int((known & ~inside).sum()),
        pass_through=passed,
        pass_through_change=change,
        flagged=calendar.standing_out(excess / usual_excess),
        assumptions=(),
        plot=calendar.comparison(price * common, benchmark * common),
    )
    return Tested(record, gap)


def covers_both_sides(known: Bools, calendar: Calendar) -> bool:
    inside = calendar.in_reference
    return bool((known & inside).sum() >= FEWEST_REFERENCE_PERIODS and (known & ~inside).any())


def require_both_sides(known: Bools, calendar: Calendar) -> None:
    if not (known & ~calendar.in_reference).any():
        raise NotTestable(wording.ALL_IN_REFERENCE)
    if not covers_both_sides(known, calendar):
        needed = calendar.timeline.duration(FEWEST_REFERENCE_PERIODS * calendar.step)
        raise NotTestable(wording.short_reference(needed))


@dataclass(frozen=True)
class _Fits:
    """Margins may be an amount or a share, so with costs the fit is made both in money and in logs."""

    price: Floats
    cost: Floats | None
    controls: list[Regressor]
    fitted: Bools
    calendar: Calendar
    priors: Floats

    @property
    def usual_price(self) -> float:
        # The geometric mean, since with it the two forms' likelihoods compare with no Jacobian.
        return float(np.exp(known_mean(np.log(self.price[self.fitted]))))

    def cost_unit(self, cost: Floats) -> float:
        return float(known_mean(np.abs(cost[self.fitted]))) or self.usual_price

    @cached_property
    def in_money(self) -> Forecast:
        costs = [] if self.cost is None else self._lags(self.cost / self.cost_unit(self.cost), self.cost)
        return forecast(self.price / self.usual_price, costs + self.controls, self.fitted, self.calendar)

    def in_logs(self) -> Forecast:
        costs = [] if self.cost is None else self._lags(np.log(self.cost), self.cost)
        return forecast(np.log(self.price), costs + self.controls, self.fitted, self.calendar, self.priors)

    def log_gap(self) -> tuple[Mixture, Floats]:
        """The log of actual over benchmark prices outside the fitted periods, and the benchmark's path."""
        actual = self.price[~self.fitted]
        forms = []
        if self.cost is None or np.nanmin(self.cost) > 0:
            fit = self.in_logs()
            gaps = known_mean(np.log(actual)) - fit.means
            forms.append((fit.evidence, gaps, fit.errors, fit.degrees, np.exp(fit.paths)))
        if self.cost is not None:
            fit = self.in_money
            means, paths = np.maximum(fit.means, 0.01), np.maximum(fit.paths, 0.01) * self.usual_price
            gaps = np.log(known_mean(actual) / self.usual_price / means)
            forms.append((fit.evidence, gaps, fit.errors / means, fit.degrees, paths))
        evidence, gaps, errors, degrees, paths = map(np.concatenate, zip(*forms, strict=True))
        weights = weights_from_logs(evidence)
        return Mixture(weights, gaps, errors, degrees), weights @ paths

    def _lags(self, scaled: Floats, cost: Floats) -> list[Regressor]:
        """Lags enter as differences from today's cost, so the first coefficient is the lasting effect."""
        periods = np.arange(len(scaled))
        known = np.isfinite(scaled)
        filled = np.interp(periods, periods[known], scaled[known])
        share = min(self.cost_unit(cost) / self.usual_price, 1.0)
        earlier = (
            filled[np.maximum(periods - np.arange(first, last + 1)[:, None], 0)].mean(axis=0)
            for first, last in COST_LAGS
        )
        return [
            Regressor(filled, PASS_THROUGH * share, PASS_THROUGH_SD),
            *(Regressor(values - filled, 0.0, LAG_SD) for values in earlier),
        ]


def _controls(history: PeriodSeries, known: Bools) -> dict[str, Regressor]:
    controls = {}
    for name, values in history.controls.items():
        present = values[known & np.isfinite(values)]
        if present.size and np.ptp(present) > 0:
            standard = np.nan_to_num((values - present.mean()) / present.std())
            controls[name] = Regressor(standard, 0.0, CONTROL_SD)
    return controls


def _pass_through(fits: _Fits, price: Floats, cost: Floats) -> tuple[Estimate | None, Estimate | None]:
    """In the reference period, and its change outside it."""
    before = _cost_slope(fits, cost)
    if before is None:
        return None, None
    enough = np.isfinite(price[~fits.fitted]).sum() >= FEWEST_REFERENCE_PERIODS
    after = _cost_slope(replace(fits, fitted=~fits.fitted), cost) if enough else None
    passed = Estimate(estimate=before.mean, ci=before.interval())
    if after is None:
        return passed, None
    change = replace(after, centres=after.centres - before.mean).widened(before.spread, before.degrees.min())
    return passed, Estimate(estimate=change.mean, ci=change.interval())


def _cost_slope(fits: _Fits, cost: Floats) -> Mixture | None:
    """None if cost moved so little that the figure would be mostly the prior's."""
    fit = fits.in_money
    slope = Mixture(weights_from_logs(fit.evidence), fit.slopes, fit.slope_errors, fit.degrees)
    if slope.spread > PASS_THROUGH_SD / 2:
        return None
    money = fits.usual_price / fits.cost_unit(cost)
    return replace(slope, centres=money * slope.centres, scales=money * slope.scales)
