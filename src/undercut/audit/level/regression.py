"""Regressions with fixed effects, for sales and for the vendor test.

Sales are fitted within blocks of time, by Poisson quasi-likelihood or by least squares in logs, with errors
from a jackknife. The vendor test needs a trend for each series and an effect for each product and month.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.special import stdtr, stdtrit

from undercut.audit.level.constants import MOST_ZEROS
from undercut.core.arrays import Bools, Floats, Ints

MOST_BLOCKS = 40
SHORTEST_BLOCK = 6
COLLINEAR = 1e-4

MAX_STEPS = 30
CONVERGED = 1e-6
RIDGE = 1e-9
CORNER = 0.03
"""How gently linear demand flattens as it reaches zero."""

_SMALLEST_EIGENVALUE = 1e-9


@dataclass(frozen=True, slots=True)
class Blocks:
    """Runs of consecutive rows. A fixed effect for each keeps slow drift out of every slope."""

    firsts: Ints
    members: Ints
    """Each period's block."""

    @classmethod
    def cut(cls, periods: int) -> Self:
        count = min(MOST_BLOCKS, periods // SHORTEST_BLOCK)
        members = np.arange(periods) * count // periods
        return cls(np.searchsorted(members, np.arange(count)), members)

    def slices(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise([*self.firsts.tolist(), len(self.members)])]

    def totals(self, values: Floats) -> Floats:
        """Each period's block total."""
        return np.add.reduceat(values, self.firsts)[self.members]

    def centred(self, values: Floats, weights: Floats | None = None) -> Floats:
        """Less the block's mean. `values` is a column or a table."""
        weights = np.ones(len(values)) if weights is None else weights
        shares = weights / np.maximum(self.totals(weights), 1e-300)
        return values - self.totals((values.T * shares).T)


def extend_basis(basis: Floats, columns: Floats, tolerance: float = COLLINEAR) -> tuple[Floats, list[int]]:
    """An orthonormal basis widened by the columns that add something to it, and their positions."""
    added = []
    for position, column in enumerate(columns.T):
        rest = residual(residual(column, basis), basis)
        size = np.linalg.norm(rest)
        if size > max(tolerance * np.linalg.norm(column), 1e-9):
            basis = np.column_stack([basis, rest / size])
            added.append(position)
    return basis, added


def basis_of(columns: Floats, tolerance: float = COLLINEAR) -> Floats:
    return extend_basis(columns[:, :0], columns, tolerance)[0]


def residual(values: Floats, basis: Floats) -> Floats:
    return values - basis @ (basis.T @ values)


def log_linear(index: Floats) -> tuple[Floats, Floats]:
    """The log of 1 + index, kept above zero, and its derivative."""
    scaled = np.maximum((1 + index) / CORNER, -30)
    height = np.logaddexp(0, scaled)
    return np.log(CORNER * height), -np.expm1(-height) / (CORNER * height)


@dataclass(frozen=True, slots=True)
class PoissonFit:
    coefficients: Floats
    """The first row uses all the data, and each later row leaves one cluster out: a jackknife."""
    expected: Floats
    likelihood: float
    leverage: Floats
    """What a column among the `linear` ones does to log sales, for each unit."""
    gradients: Floats
    inverse: Floats
    informations: Floats

    def degrees(self, contrast: Floats) -> float:
        """The effective number of blocks behind contrast·coefficients. Few price moves mean few."""
        direction = contrast @ self.inverse
        shares = np.matvec(self.informations, direction) @ direction
        return float(shares.sum() ** 2 / max((shares**2).sum(), 1e-300)) - 1


def fit_poisson(
    sales: Floats,
    x: Floats,
    linear: Bools,
    blocks: Blocks,
    instruments: Floats | None = None,
    clusters: Sequence[Bools] | None = None,
) -> PoissonFit:
    """Expected sales are a block's level, times 1 + the `linear` columns' index, times exp of the rest's.

    The fit is by Poisson quasi-likelihood, in which zero sales need no special care. With instruments, it
    solves the moment conditions instead. The jackknife leaves out each of `clusters`, or else each block.
    """
    coefficients = np.zeros(x.shape[1])
    ridge = RIDGE * np.diag((x**2).sum(axis=0))
    for _ in range(MAX_STEPS):
        logs, leverage = log_linear(x @ (coefficients * linear))
        odds = np.exp(np.clip(blocks.centred(logs + x @ (coefficients * ~linear)), -50, 50))
        expected = blocks.totals(sales) * odds / blocks.totals(odds)
        gradients = blocks.centred(np.where(linear, x * leverage[:, None], x), expected)
        z = gradients if instruments is None else blocks.centred(instruments, expected)
        weighted = z * expected[:, None]
        slope = weighted.T @ gradients + ridge
        step = np.linalg.solve(slope, z.T @ (sales - expected))
        reach = np.abs(x @ step).max()
        coefficients = coefficients + step / max(reach, 1)
        if reach < CONVERGED:
            break
    parts = blocks.slices() if clusters is None else clusters
    return PoissonFit(
        coefficients=_jackknife(
            coefficients, slope, weighted, gradients, z * (sales - expected)[:, None], parts
        ),
        expected=expected,
        likelihood=float(sales @ np.log(np.maximum(expected, 1e-300))),
        leverage=leverage,
        gradients=gradients,
        inverse=np.linalg.inv(slope),
        informations=np.array([weighted[rows].T @ z[rows] for rows in parts]),
    )


def _jackknife(
    coefficients: Floats,
    slope: Floats,
    left: Floats,
    right: Floats,
    scores: Floats,
    clusters: Sequence[Bools] | Sequence[slice],
) -> Floats:
    """The coefficients, then one Newton step from them without each cluster. `slope` is about left'right."""
    slopes = np.array([left[rows].T @ right[rows] for rows in clusters])
    totals = np.array([scores[rows].sum(axis=0) for rows in clusters])
    shifts = np.linalg.solve(slope - slopes, -totals[..., None])[..., 0]
    return np.vstack([coefficients, coefficients + shifts])


def fit_sales(sales: Floats, x: Floats, stores: Ints, blocks: Ints, count: int) -> Floats:
    """Coefficients as [replicate, column]: the whole sample's, then those without each of `count` blocks.

    Rows are sorted by store and time. A column that later columns span gets a coefficient of NaN. The fit
    is least squares in logs, which a few huge weeks do not rule; but Poisson where sales are often zero.
    """
    counted = np.mean(sales == 0) > MOST_ZEROS
    cells = _cells(stores, blocks)
    kept = cells.totals(sales) > 0 if counted else sales > 0
    replicates = np.full((count + 1, x.shape[1]), np.nan)
    if not kept.any():
        return replicates
    sales, x, blocks, cells = sales[kept], x[kept], blocks[kept], _cells(stores[kept], blocks[kept])
    x = cells.centred(x)
    used = x.shape[1] - 1 - np.array(extend_basis(x[:, :0], x[:, ::-1])[1], dtype=int)
    if not 0 < len(used) < len(sales) - len(cells.firsts):
        return replicates
    x = x[:, used]
    clusters = [blocks == block for block in range(count)]
    if counted:
        none_linear = np.zeros(len(used), dtype=bool)
        replicates[:, used] = fit_poisson(sales, x, none_linear, cells, clusters=clusters).coefficients
    else:
        logs, gram = cells.centred(np.log(sales)), x.T @ x + RIDGE * np.diag((x**2).sum(axis=0))
        coefficients = np.linalg.solve(gram, x.T @ logs)
        scores = x * (logs - x @ coefficients)[:, None]
        replicates[:, used] = _jackknife(coefficients, gram, x, x, scores, clusters)
    return replicates


def _cells(stores: Ints, blocks: Ints) -> Blocks:
    starts = np.append(True, (np.diff(stores) != 0) | (np.diff(blocks) != 0))
    return Blocks(np.flatnonzero(starts), np.cumsum(starts) - 1)


class FixedEffects:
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


class PanelFit:
    """Least squares once `FixedEffects` are taken out, with errors that are robust within clusters."""

    def __init__(self, outcome: Floats, columns: Sequence[Floats], effects: FixedEffects) -> None:
        self.x = np.column_stack([effects.removed(column) for column in columns])
        self.gram = self.x.T @ self.x
        values, vectors = np.linalg.eigh(self.gram)
        kept = values > max(_SMALLEST_EIGENVALUE * values[-1], _SMALLEST_EIGENVALUE)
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
