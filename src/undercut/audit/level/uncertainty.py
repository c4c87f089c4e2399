"""What is known about one number: a Student t, a weighted mixture of them, or a jackknife's error."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import stdtr, stdtrit

from undercut.audit.level.constants import WEIGHT_FLOOR
from undercut.core.arrays import Floats

TAIL = 0.025
"""On each side of a 95% interval."""

BISECTIONS = 28
NEGLIGIBLE_WEIGHT = 1e-5


@dataclass(frozen=True, slots=True)
class Mixture:
    weights: Floats
    centres: Floats
    scales: Floats
    degrees: Floats

    @classmethod
    def single(cls, centre: float, scale: float, degrees: float) -> Self:
        return cls(*np.array([[1.0], [centre], [scale], [degrees]]))

    @property
    def mean(self) -> float:
        return float(self.weights @ self.centres)

    @property
    def spread(self) -> float:
        return float(np.sqrt(self.weights @ (self.scales**2 + (self.centres - self.mean) ** 2)))

    def widened(self, scale: float, degrees: float = np.inf) -> Self:
        """With an independent error added. Degrees of freedom combine by Satterthwaite's rule."""
        variances = self.scales**2 + scale**2
        combined = variances**2 / (self.scales**4 / self.degrees + scale**4 / degrees)
        return replace(self, scales=np.sqrt(variances), degrees=combined)

    def below(self, value: float) -> float:
        """The probability of a number below `value`."""
        return float(self.weights @ stdtr(self.degrees, (value - self.centres) / self.scales))

    def interval(self, lower_tail: float = TAIL) -> tuple[float, float]:
        kept = self.weights > NEGLIGIBLE_WEIGHT
        weights, centres, scales, degrees = (
            part[kept] for part in (self.weights, self.centres, self.scales, self.degrees)
        )
        tails = np.array([lower_tail, 1 - TAIL]) * weights.sum()
        quantiles = centres + scales * stdtrit(degrees.min(), [[lower_tail], [1 - TAIL]])
        low, high = np.full(2, quantiles.min()), np.full(2, quantiles.max())
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            short = stdtr(degrees, (middle[:, None] - centres) / scales) @ weights < tails
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return float(low[0]), float(high[1])


def weights_from_logs(logs: Floats) -> Floats:
    weights = np.exp(logs - logs.max())
    return np.asarray(weights / weights.sum())


@dataclass(frozen=True, slots=True)
class Slope:
    """Elasticity times margin: 1 at the most profitable price, and more above it."""

    value: float
    error: float
    degrees: float
    misfit: float
    """A further standard error for the form of demand, which does not average out over sellers."""

    @classmethod
    def mean(cls, slopes: "list[Slope]") -> tuple[Self, Floats]:
        """Weighted by precision, with Satterthwaite's degrees of freedom; and the weights."""
        values, errors, degrees, misfits = np.array(
            [(s.value, s.error, s.degrees, s.misfit) for s in slopes]
        ).T
        weights = 1 / ((errors * stdtrit(degrees, 1 - TAIL) / 2) ** 2 + WEIGHT_FLOOR**2)
        weights /= weights.sum()
        variances = (weights * errors) ** 2 + 1e-18
        pooled = variances.sum() ** 2 / (variances**2 / degrees).sum()
        return cls(weights @ values, np.sqrt(variances.sum()), pooled, weights @ misfits), weights

    def below(self, bar: float) -> float:
        return float(stdtr(self.degrees, (bar - self.value) / np.hypot(self.error, self.misfit)))

    def quantile(self, share: float) -> float:
        return float(self.value + stdtrit(self.degrees, share) * np.hypot(self.error, self.misfit))


def jackknife_error(replicates: Floats) -> Floats:
    """The standard error of the first row, from the rows that each leave a block out."""
    count = len(replicates) - 1
    return np.asarray(np.sqrt((count - 1) / count * ((replicates[1:] - replicates[0]) ** 2).sum(axis=0)))
