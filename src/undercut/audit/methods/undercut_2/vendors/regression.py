"""Least squares with a trend for each series and an effect for each product and month."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from undercut.core.arrays import Bools, Floats, Ints

_COLLINEAR = 1e-9


class Effects:
    """Takes the series' trends and the months' effects out of a table that is [series, month], exactly."""

    def __init__(self, known: Bools, products: Ints, degree: int) -> None:
        self.known, self.products = known, products
        powers = np.linspace(-1, 1, known.shape[1])[:, None] ** np.arange(degree + 1)
        # An orthonormal basis for each series' trend, over the months in which it is seen.
        bases, sizes, _ = np.linalg.svd(known[..., None] * powers, full_matrices=False)
        self.bases = bases * (sizes > 1e-8)[:, None, :]
        self.groups = np.split(np.argsort(products, kind="stable"), np.cumsum(np.bincount(products))[:-1])
        self.inverses = np.array([self._inverse(rows) for rows in self.groups])

    def _inverse(self, rows: Ints) -> Floats:
        flat = self.bases[rows].transpose(1, 0, 2).reshape(self.known.shape[1], -1)
        values, vectors = np.linalg.eigh(np.diag(self.known[rows].sum(axis=0)) - flat @ flat.T)
        kept = values > 1e-8 * len(rows)
        return np.asarray(vectors[:, kept] / values[kept] @ vectors[:, kept].T)

    def _detrended(self, table: Floats) -> Floats:
        seen = np.where(self.known, table, 0.0)
        return np.asarray(seen - np.matvec(self.bases, np.vecmat(seen, self.bases)))

    def removed(self, table: Floats) -> Floats:
        """The known cells, in one column."""
        rest = self._detrended(table)
        totals = np.array([rest[rows].sum(axis=0) for rows in self.groups])
        return (rest - self._detrended(np.matvec(self.inverses, totals)[self.products]))[self.known]


@dataclass(frozen=True, slots=True)
class Coefficient:
    value: float
    error: float
    clusters: float
    """Their effective number."""

    def quantile(self, share: float) -> float:
        return float(self.value + stdtrit(max(self.clusters - 1, 1), share) * self.error)

    @property
    def p(self) -> float:
        """One-sided, for no rise."""
        return float(stdtr(max(self.clusters - 1, 1), -self.value / self.error))


class Fit:
    def __init__(self, outcome: Floats, columns: Sequence[Floats], effects: Effects) -> None:
        self.x = np.column_stack([effects.removed(column) for column in columns])
        self.gram = self.x.T @ self.x
        values, vectors = np.linalg.eigh(self.gram)
        kept = values > max(_COLLINEAR * values[-1], _COLLINEAR)
        self.inverse = vectors[:, kept] / values[kept] @ vectors[:, kept].T
        y = effects.removed(outcome)
        self.coefficients = self.inverse @ (self.x.T @ y)
        self.errors = y - self.x @ self.coefficients
        self.series = np.nonzero(effects.known)[0]

    def contrast(self, weights: Sequence[float], clusterings: Sequence[Ints]) -> Coefficient | None:
        """Of the first columns, with the largest error and the fewest clusters. None if it is not known."""
        padded = np.pad(np.asarray(weights, dtype=float), (0, len(self.gram) - len(weights)))
        direction = self.inverse @ padded
        if np.abs(self.gram @ direction - padded).max() > 1e-4:
            return None
        influence, errors, counts = self.x @ direction, [1e-9], []
        for clusters in clusterings:
            members = clusters[self.series]
            shares = np.bincount(members, influence**2) / (influence @ influence)
            # A cluster's errors are shrunk by its own pull on the fit, as a jackknife would show.
            scores = np.bincount(members, influence * self.errors) / np.maximum(1 - shares, 1e-3)
            errors.append(float(np.linalg.norm(scores)))
            counts.append(float(1 / (shares @ shares)))
        return Coefficient(float(padded @ self.coefficients), max(errors), min(counts))
