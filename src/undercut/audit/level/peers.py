"""A market's margin and dispersion against other markets at the same time.

Honest markets differ from each other for good, so the yardstick is how far the peers stand apart from
one another, not how steady this market's gap is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from undercut.audit.level import wording
from undercut.audit.level.averages import MAD_TO_SD, known_mean, known_median
from undercut.audit.level.forecast import forecast
from undercut.audit.level.overcharge import MODEL_ERROR, SharedMovement, covers_both_sides, require_both_sides
from undercut.audit.level.periods import Calendar, PeriodSeries
from undercut.audit.level.uncertainty import TAIL, Mixture, weights_from_logs
from undercut.audit.level.verdict import NotTestable, Tested
from undercut.core.arrays import Bools, Floats
from undercut.core.results.base import Estimate
from undercut.core.results.level import Measure, PeerTest

FEWEST_PEERS = 3
FEWEST_PERIODS = 4
MOST_DEGREES = 15.0
"""Real markets differ with heavier tails than the normal's, however many peers there are."""
DISPERSION_POWER = 2 / 3
"""Makes a standard deviation across few sellers nearly normal (Wilson and Hilferty)."""
DISPERSION_ERROR = 0.05
WINDOWS = ((1, 0.7), (2, 0.15), (4, 0.15))
"""The whole span, overlapping halves and overlapping quarters, with their shares of the false rate."""
BATCHES = 12


@dataclass(frozen=True, slots=True)
class Spread:
    """Where one more honest market would fall, judging by the peers."""

    centre: float
    scale: float
    degrees: float

    @classmethod
    def of(cls, values: Floats) -> "Spread | None":
        values = values[np.isfinite(values)]
        count = len(values)
        if count < FEWEST_PEERS:
            return None
        degrees = count - 1.0
        if count >= 2 * FEWEST_PEERS:
            # Pulled in, so that one cartel among the peers does not hide another.
            middle = np.median(values)
            limit = 2.5 * MAD_TO_SD * np.median(np.abs(values - middle))
            values, degrees = np.clip(values, middle - limit, middle + limit), 0.7 * degrees
        return cls(values.mean(), values.std(ddof=1) * np.sqrt(1 + 1 / count), min(degrees, MOST_DEGREES))


@dataclass(frozen=True)
class Gaps:
    """One measure on a scale where peers differ about normally, and higher is more suspect."""

    measure: Measure
    own: Floats
    peers: Floats
    calendar: Calendar

    @cached_property
    def benchmark(self) -> Floats:
        """The median peer, kept from moving when a peer's data start or stop."""
        offsets = known_median((self.peers - known_median(self.peers)).T)
        return known_median(self.peers - offsets[:, None])

    @cached_property
    def unit(self) -> float:
        """Dispersion has no natural size, so its gaps are relative to the peers' dispersion."""
        return -float(known_mean(self.benchmark)) if self.measure == "dispersion" else 1.0

    @cached_property
    def gap(self) -> Floats:
        return (self.own - self.benchmark) / self.unit

    @cached_property
    def peer_gaps(self) -> Floats:
        return (self.peers - self.benchmark) / self.unit

    @property
    def error(self) -> float:
        return DISPERSION_ERROR if self.measure == "dispersion" else MODEL_ERROR

    def peer_means(self, periods: Bools) -> Floats:
        """NaN for a peer that was absent for most of them."""
        gaps = self.peer_gaps[:, periods]
        return np.where(2 * np.isfinite(gaps).sum(axis=1) >= periods.sum(), known_mean(gaps, axis=1), np.nan)

    def peer_changes(self) -> Floats:
        known, inside = np.isfinite(self.gap), self.calendar.in_reference
        return self.peer_means(known & ~inside) - self.peer_means(known & inside)

    def natural(self, values: Floats) -> Floats:
        if self.measure == "dispersion":
            return np.asarray(np.abs(values) ** (1 / DISPERSION_POWER))
        return np.exp(values) if self.measure == "price" else values

    def shown(self, gap: float) -> float:
        """A gap as the record states it."""
        if self.measure == "dispersion":
            return float(max(1 - gap, 0) ** (1 / DISPERSION_POWER) - 1)
        return float(np.expm1(min(gap, 10)) if self.measure == "price" else gap)

    def estimate(self, gap: Mixture, base: float = 0.0, tail: float = TAIL) -> Estimate:
        """Of `gap` added to `base`, less `base` itself."""
        values = (gap.mean, *gap.interval(tail))
        centre, *ends = (self.shown(base + value) - self.shown(base) for value in values)
        return Estimate(estimate=centre, ci=(min(ends), max(ends)))


def level_gaps(own: PeriodSeries, peers: Sequence[PeriodSeries], calendar: Calendar) -> Gaps:
    """Of margins if this market and most peers have costs, and otherwise of prices."""
    prices = np.array([history.price for history in (own, *peers)])
    margins = 1 - np.array([history.cost for history in (own, *peers)]) / prices
    costed = 2 * np.isfinite(margins).sum(axis=1) > np.isfinite(prices).sum(axis=1)
    if costed[0] and 2 * costed[1:].sum() >= len(peers):
        return Gaps("margin", margins[0], margins[1:][costed[1:]], calendar)
    return Gaps("price", np.log(prices[0]), np.log(prices[1:]), calendar)


def dispersion_gaps(own: PeriodSeries, peers: Sequence[PeriodSeries], calendar: Calendar) -> Gaps:
    values = -(np.array([history.dispersion for history in (own, *peers)]) ** DISPERSION_POWER)
    present = np.isfinite(known_mean(values, axis=1))
    if not (present[0] and present[1:].any()):
        raise NotTestable(wording.NO_DISPERSION)
    gaps = Gaps("dispersion", values[0], values[1:][present[1:]], calendar)
    if not gaps.unit > 1e-6:
        raise NotTestable(wording.PEERS_NOT_DISPERSED)
    return gaps


def shared_movement(gaps: Gaps) -> SharedMovement | None:
    """For the reference test to take out. `gaps` are of margins or prices."""
    if not covers_both_sides(np.isfinite(gaps.gap), gaps.calendar):
        return None
    if gaps.measure == "margin":
        own, peers = (-np.log(np.where(m < 1, 1 - m, np.nan)) for m in (gaps.own, gaps.peers))
        return shared_movement(Gaps("price", own, peers, gaps.calendar))
    path = gaps.benchmark - known_mean(gaps.benchmark[gaps.calendar.in_reference])
    spread = Spread.of(gaps.peer_changes())
    return SharedMovement(path, spread.scale, spread.degrees) if spread else SharedMovement(path, 0.0, 1.0)


def compare_with_peers(gaps: Gaps, tail: float) -> Tested[PeerTest]:
    """Given the `tail` at which p decides, the interval tested leaves out zero only if p is below it."""
    calendar, known = gaps.calendar, np.isfinite(gaps.gap)
    judged = known & ~calendar.in_reference
    if judged.sum() < FEWEST_PERIODS:
        raise NotTestable(wording.few_shared_periods(FEWEST_PERIODS))
    own, others = float(gaps.gap[judged].mean()), gaps.peer_means(judged)
    gap, base, change = _standing(gaps, judged), 0.0, None
    if calendar.in_reference.any():
        require_both_sides(known, calendar)
        before = gaps.gap[known & calendar.in_reference]
        base, others = float(before.mean()), gaps.peer_changes()
        tested = change = _change(gaps, gaps.gap[judged], before)
        gap = gap or replace(change, centres=change.centres + base)
        p = change.below(0)
    elif gap is None:
        raise NotTestable(wording.few_peers(FEWEST_PEERS))
    else:
        tested, p = gap, _scan(gaps, judged)
    record = PeerTest(
        measure=gaps.measure,
        actual=gaps.natural(gaps.own[judged].mean()),
        benchmark=gaps.natural(gaps.own[judged].mean() - gap.mean * gaps.unit),
        gap=gaps.estimate(gap, tail=tail * WINDOWS[0][1] if change is None else TAIL),
        change=change and gaps.estimate(change, base, tail),
        p=p,
        rank=1 + int((others > own - base).sum()),
        peers=int(np.isfinite(others).sum()),
        flagged=calendar.standing_out((gaps.gap - base) / tested.spread),
        assumptions=wording.peer_assumptions(gaps.measure, change is not None),
        plot=calendar.comparison(gaps.natural(gaps.own), gaps.natural(gaps.benchmark)),
    )
    return Tested(record, tested)


def _standing(gaps: Gaps, periods: Bools) -> Mixture | None:
    """The market's mean gap over these periods, less an honest market's."""
    spread = Spread.of(gaps.peer_means(periods))
    if spread is None:
        return None
    own = gaps.gap[periods]
    return _against(spread, own.mean(), gaps.error**2 + _mean_variance(own))


def _scan(gaps: Gaps, judged: Bools) -> float:
    """A p-value for standing apart over the whole span or a good part of it, by weighted Bonferroni."""
    periods = np.flatnonzero(judged)
    p = 1.0
    for parts, share in WINDOWS:
        length = len(periods) // parts
        if length < FEWEST_PERIODS:
            break
        firsts = np.linspace(0, len(periods) - length, 2 * parts - 1).astype(int)
        for first in firsts:
            window = np.zeros_like(judged)
            window[periods[first : first + length]] = True
            if standing := _standing(gaps, window):
                p = min(p, standing.below(0) * len(firsts) / share)
    return p


def _change(gaps: Gaps, after: Floats, before: Floats) -> Mixture:
    """Judged by the peers' own changes, as placebos; with too few, by the gap's own wandering."""
    change = after.mean() - before.mean()
    if spread := Spread.of(gaps.peer_changes()):
        return _against(spread, change, gaps.error**2 + _mean_variance(after) + _mean_variance(before))
    fit = forecast(gaps.gap, [], gaps.calendar.in_reference, gaps.calendar)
    errors = np.hypot(fit.errors, fit.means - before.mean())
    over_time = Mixture(weights_from_logs(fit.evidence), np.full_like(errors, change), errors, fit.degrees)
    return over_time.widened(gaps.error)


def _against(spread: Spread, value: float, own_variance: float) -> Mixture:
    return Mixture.single(value - spread.centre, np.sqrt(spread.scale**2 + own_variance), spread.degrees)


def _mean_variance(gap: Floats) -> float:
    """By batch means. It keeps a market that is merely noisier than its peers from standing out."""
    means = [batch.mean() for batch in np.array_split(gap, min(BATCHES, len(gap)))]
    return float(np.var(means) / max(len(means) - 1, 1))
