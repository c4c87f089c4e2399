"""Demand systems. Prices have firms on the last axis, and any axes before it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Protocol

import numpy as np
from scipy.special import wrightomega

from undercut.core.arrays import Floats
from undercut.core.errors import InputError

MAX_NASH_STEPS = 10_000


def _over_firms(combine: np.ufunc, values: Floats) -> Floats:
    """A reduction that keeps the last axis. Numpy's own is many times slower on an axis so short."""
    return reduce(combine, (values[..., firm, None] for firm in range(values.shape[-1])))


class Demand(Protocol):
    def quantities(self, prices: Floats) -> Floats: ...

    def surplus(self, prices: Floats) -> Floats:
        """Consumer surplus, with no axis for firms."""

    def nash(self, costs: Floats) -> Floats:
        """The prices of the one-shot equilibrium."""

    def monopoly(self, costs: Floats) -> Floats:
        """The prices that maximise joint profit."""


@dataclass(frozen=True, eq=False)
class Logit:
    """Each of `size` buyers picks a firm, or nothing, with odds exp((quality − price) / mu)."""

    quality: Floats
    outside: float
    mu: float
    size: float = 1.0

    def quantities(self, prices: Floats) -> Floats:
        utility = (self.quality - self.outside - prices) / self.mu
        top = np.maximum(_over_firms(np.maximum, utility), 0.0)
        odds = np.exp(utility - top)
        return np.asarray(self.size * odds / (_over_firms(np.add, odds) + np.exp(-top)))

    def sales(self, prices: Sequence[float]) -> list[float]:
        """The quantities of a single round, for which numpy is several times slower."""
        utility = [
            (self.quality.item(firm) - self.outside - one) / self.mu for firm, one in enumerate(prices)
        ]
        top = max(0.0, *utility)
        odds = [math.exp(one - top) for one in utility]
        total = sum(odds) + math.exp(-top)
        return [self.size * one / total for one in odds]

    def surplus(self, prices: Floats) -> Floats:
        log_odds = _over_firms(np.logaddexp, (self.quality - prices) / self.mu)[..., 0]
        return np.asarray(self.size * self.mu * np.logaddexp(log_odds, self.outside / self.mu))

    def best_responses(self, prices: Floats, costs: Floats) -> Floats:
        """Each firm's best price, off the grid, against the others' `prices`."""
        utility = np.tile((self.quality - prices) / self.mu, (len(prices), 1))
        np.fill_diagonal(utility, self.outside / self.mu)
        alternatives = np.logaddexp.reduce(utility, axis=1)
        return costs + self._markup((self.quality - costs) / self.mu - alternatives)

    def nash(self, costs: Floats) -> Floats:
        # Prices are strategic complements, so best responses climb from cost to the equilibrium.
        prices = costs
        for _ in range(MAX_NASH_STEPS):
            before, prices = prices, self.best_responses(prices, costs)
            if np.allclose(prices, before, rtol=1e-15, atol=0.0):
                break
        return prices

    def monopoly(self, costs: Floats) -> Floats:
        return costs + self._markup(np.logaddexp.reduce((self.quality - self.outside - costs) / self.mu))

    def _markup(self, advantage: Floats) -> Floats:
        """The first-order condition, solved: mu·(1 + W(exp(advantage − 1))), with W Lambert's function."""
        return np.asarray(self.mu * (1.0 + wrightomega(advantage - 1.0)), dtype=np.float64)


@dataclass(frozen=True, eq=False)
class Linear:
    """quantity = intercept − slope·own price + cross·(mean of the rivals' prices), and never below 0."""

    intercept: Floats
    slope: float
    cross: float
    ceiling: float = np.inf
    """The most that buyers pay, where `cross` equals `slope` and so total demand never falls."""

    def quantities(self, prices: Floats) -> Floats:
        rivals = (_over_firms(np.add, prices) - prices) / (len(self.intercept) - 1)
        return np.asarray(np.maximum(self.intercept - self.slope * prices + self.cross * rivals, 0.0))

    def surplus(self, prices: Floats) -> Floats:
        sold, firms = self.quantities(prices), len(self.intercept)
        total = sold.sum(axis=-1)
        unequal = firms * sold.var(axis=-1) / (2 * (self.slope + self.cross / (firms - 1)))
        if self.slope == self.cross:
            return np.asarray(unequal + total * (self.ceiling - prices.mean(axis=-1)))
        return np.asarray(unequal + total**2 / (2 * firms * (self.slope - self.cross)))

    def nash(self, costs: Floats) -> Floats:
        own = self.slope * np.eye(len(costs))
        return np.asarray(np.linalg.solve(self._slopes() + own, self.intercept + own @ costs), np.float64)

    def monopoly(self, costs: Floats) -> Floats:
        if self.slope == self.cross:
            return np.full(len(costs), self.ceiling)
        return (np.linalg.solve(self._slopes(), self.intercept) + costs) / 2

    def _slopes(self) -> Floats:
        firms = len(self.intercept)
        return np.where(np.eye(firms, dtype=bool), self.slope, -self.cross / (firms - 1))


@dataclass(frozen=True, eq=False)
class Homogeneous:
    """The cheapest firms share intercept − slope·price, and the rest sell nothing."""

    intercept: float
    slope: float
    ceiling: float = np.inf
    """The most that buyers pay, where `slope` is 0."""

    def quantities(self, prices: Floats) -> Floats:
        lowest = _over_firms(np.minimum, prices)
        cheapest = prices == lowest
        demand = np.maximum(self.intercept - self.slope * lowest, 0.0)
        return np.asarray(cheapest * demand / cheapest.sum(axis=-1, keepdims=True))

    def surplus(self, prices: Floats) -> Floats:
        sold = self.quantities(prices).sum(axis=-1)
        if self.slope:
            return np.asarray(sold**2 / (2 * self.slope))
        return np.asarray(sold * (self.ceiling - prices.min(axis=-1)))

    def nash(self, costs: Floats) -> Floats:
        if np.ptp(costs) > 0:
            raise InputError(
                "market: homogeneous demand needs equal costs. Give one cost, or use logit.",
                code="unsupported_market",
            )
        return costs

    def monopoly(self, costs: Floats) -> Floats:
        return (self.intercept / self.slope + costs) / 2 if self.slope else np.full(len(costs), self.ceiling)


def uncertain_logit(demands: Sequence[Logit], chances: Floats, costs: Floats) -> tuple[Floats, Floats]:
    """The Nash and monopoly prices of firms that do not know which of these demands they face."""

    def solve(prices: Floats, joint: bool) -> Floats:
        # The first-order conditions give each margin, and small steps towards it do not overshoot.
        for _ in range(MAX_NASH_STEPS):
            shares = np.array([one.quantities(prices) / one.size for one in demands])
            margins = prices - costs
            diverted = (shares @ margins)[:, None] if joint else shares * margins
            wanted = demands[0].mu + chances @ (shares * diverted) / (chances @ shares)
            if np.allclose(wanted, margins, rtol=1e-12, atol=0.0):
                break
            prices = prices + (wanted - margins) / (1 + margins.max() / demands[0].mu)
        return prices

    def joint_profit(prices: Floats) -> float:
        return float(chances @ [one.quantities(prices) @ (prices - costs) for one in demands])

    # Joint profit can peak once for each demand.
    peaks = [solve(one.monopoly(costs), joint=True) for one in demands]
    return solve(costs, joint=False), max(peaks, key=joint_profit)
