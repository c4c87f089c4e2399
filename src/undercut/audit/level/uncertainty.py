"""What is known about one number: a Student t, or a weighted mixture of them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import stdtr, stdtrit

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
