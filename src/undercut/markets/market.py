"""A market with its equilibria solved and its price grid laid out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from undercut.core.arrays import Floats, Ints
from undercut.core.errors import InputError
from undercut.markets.demand import Demand, Homogeneous, Linear, Logit
from undercut.markets.settings import MarketSettings

SMALLEST_GAP = 1e-9
MAX_RIVAL_CASES = 4_096


@dataclass(frozen=True, eq=False)
class Market:
    """Arrays of prices, quantities and profits have firms on the last axis."""

    demand: Demand
    costs: Floats
    prices: Floats
    """The evenly spaced grid that all firms share. A bin is a position on it."""
    nash: Floats
    monopoly: Floats
    symmetric: bool

    @property
    def firms(self) -> int:
        return len(self.costs)

    @cached_property
    def step(self) -> float:
        return float(self.prices[-1] - self.prices[0]) / (len(self.prices) - 1)

    def quantities(self, prices: Floats) -> Floats:
        return self.demand.quantities(prices)

    def profits(self, prices: Floats) -> Floats:
        return (prices - self.costs) * self.demand.quantities(prices)

    def surplus(self, prices: Floats) -> Floats:
        return self.demand.surplus(prices)

    @cached_property
    def benchmark_profits(self) -> Floats:
        """[Nash or joint monopoly, firm]"""
        return np.array([self.profits(self.nash), self.profits(self.monopoly)])

    @cached_property
    def nash_profit(self) -> float:
        """The average firm's Nash profit."""
        return float(self.benchmark_profits[0].mean())

    @cached_property
    def profit_gap(self) -> float:
        """What joint monopoly adds to the average firm's Nash profit."""
        return float(self.benchmark_profits[1].mean()) - self.nash_profit

    def level(self, profits: Floats) -> Floats:
        """Δ, from the firms' profits: 0 at Nash and 1 at joint monopoly, and not clipped."""
        return np.asarray((profits.mean(axis=-1) - self.nash_profit) / self.profit_gap)

    def bins(self, prices: Floats) -> Ints:
        """The nearest positions on the grid."""
        nearest = np.rint((prices - self.prices[0]) / self.step)
        return np.asarray(nearest.clip(0, len(self.prices) - 1), dtype=np.int64)

    def best_response(self, firm: int, prices: Floats) -> Floats:
        """The price on the grid that earns `firm` most in one round against the others' `prices`."""
        others = np.arange(self.firms) != firm
        rivals = prices[..., others].reshape(-1, self.firms - 1)
        # Long paths repeat a few prices, so each different case is solved once.
        cases, case_of = np.unique(rivals, return_inverse=True, axis=0 if self.firms > 2 else None)
        options = np.empty((len(cases), len(self.prices), self.firms))
        options[..., others] = cases.reshape(len(cases), 1, -1)
        options[..., firm] = self.prices
        replies = self.prices[self.profits(options)[..., firm].argmax(axis=-1)]
        return np.asarray(replies[case_of].reshape(prices.shape[:-1]))

    @cached_property
    def mean_profits(self) -> Floats:
        """Each bin's mean profit against random rivals, [firm, bin]. With many rivals, it is sampled."""
        return self._over_rivals(self._rival_cases(), np.mean)

    @cached_property
    def highest_profits(self) -> Floats:
        """The most that each firm can earn in a round. High rival prices need not be its best case."""
        ends = np.repeat(self.prices[[0, -1], None], self.firms - 1, axis=1)
        return np.asarray(self._over_rivals(np.vstack([ends, self._rival_cases()]), np.max).max(axis=1))

    def _rival_cases(self) -> Floats:
        bins, rivals = len(self.prices), self.firms - 1
        if bins**rivals <= MAX_RIVAL_CASES:
            return self.prices[np.indices((bins,) * rivals).reshape(rivals, -1).T]
        return self.prices[np.random.default_rng(0).integers(bins, size=(MAX_RIVAL_CASES, rivals))]

    def _over_rivals(self, cases: Floats, summary: Callable[[Floats], Any]) -> Floats:
        return np.array(
            [
                [summary(self.profits(np.insert(cases, firm, own, axis=1))[:, firm]) for own in self.prices]
                for firm in range(self.firms)
            ]
        )

    @cached_property
    def profiles(self) -> Ints:
        """Every combination of bins, [profile, firm]. The first firm's bin is a profile's leading digit."""
        return np.indices((len(self.prices),) * self.firms).reshape(self.firms, -1).T.copy()

    @cached_property
    def places(self) -> tuple[int, ...]:
        """What each firm's bin is multiplied by in the number of a profile."""
        return tuple(len(self.prices) ** power for power in reversed(range(self.firms)))

    @cached_property
    def payoffs(self) -> Floats:
        """Profits on the grid, [profile, firm]."""
        return self.profits(self.prices[self.profiles])


def make_market(**settings: Any) -> Market:
    """The market that these `MarketSettings` keywords describe."""
    return build_market(MarketSettings.parse(settings, "market"))


@lru_cache(maxsize=8)
def build_market(settings: MarketSettings) -> Market:
    demand = _demand(settings)
    costs = settings.scale * np.array(settings.per_firm(settings.cost))
    nash, monopoly = demand.nash(costs), demand.monopoly(costs)
    if (monopoly <= costs).any() or (demand.quantities(monopoly) <= 0).any():
        raise InputError(
            "market: a firm cannot sell at a profit. Lower its 'cost', or raise demand.",
            code="unprofitable_market",
        )
    competing, joined = ((prices - costs) @ demand.quantities(prices) for prices in (nash, monopoly))
    if not joined > (1 + SMALLEST_GAP) * competing:
        raise InputError(
            "market: the firms hardly compete, so joint monopoly earns no more than Nash and the level is "
            "undefined. Put 'cost' and the demand settings on one scale.",
            code="level_undefined",
        )
    return Market(demand, costs, price_grid(settings, nash, monopoly), nash, monopoly, settings.symmetric)


def _demand(settings: MarketSettings) -> Demand:
    money, size = settings.scale, settings.size
    if settings.demand == "logit":
        quality = np.array(settings.per_firm(settings.quality))
        return Logit(money * quality, money * settings.outside, money * settings.mu, size)
    intercept = size * np.array(settings.per_firm(settings.intercept))
    ceiling = np.inf if settings.highest_price is None else money * settings.highest_price
    if settings.demand == "linear":
        return Linear(intercept, size * settings.slope / money, size * settings.cross / money, ceiling)
    return Homogeneous(float(intercept[0]), size * settings.slope / money, ceiling)


def price_grid(settings: MarketSettings, nash: Floats, monopoly: Floats) -> Floats:
    margin = settings.grid_margin * (monopoly.max() - nash.min())
    low, high = max(nash.min() - margin, 0.0), monopoly.max() + margin
    if settings.lowest_price is not None:
        low = settings.scale * settings.lowest_price
    if settings.highest_price is not None:
        high = settings.scale * settings.highest_price
    if not 0 <= low < high:
        raise InputError(
            "market: prices cannot run from {low:g} to {high:g}. "
            "Set 'lowest_price' to 0 or more, and 'highest_price' above it.",
            code="invalid_price_range",
            low=low,
            high=high,
        )
    return np.linspace(low, high, settings.grid_points)
