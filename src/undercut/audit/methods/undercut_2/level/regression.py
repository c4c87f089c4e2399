"""Sales regressed within stores and blocks of time, with errors from leaving out one block of time."""

import numpy as np

from undercut.audit.level.blocks import Blocks, extend_basis
from undercut.audit.level.poisson import CONVERGED, MAX_STEPS
from undercut.audit.methods.undercut_2.level.constants import MOST_ZEROS
from undercut.core.arrays import Floats, Ints

_RIDGE = 1e-9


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
    ridge = _RIDGE * np.diag((x**2).sum(axis=0))
    if counted:
        coefficients, weights = _poisson(sales, x, cells, ridge)
        x, errors = cells.centred(x, weights), sales - weights
    else:
        logs, weights = cells.centred(np.log(sales)), np.ones(len(sales))
        coefficients = np.linalg.solve(x.T @ x + ridge, x.T @ logs)
        errors = logs - x @ coefficients
    parts = [blocks == block for block in range(count)]
    grams = np.array([(x[part].T * weights[part]) @ x[part] for part in parts])
    scores = np.array([errors[part] @ x[part] for part in parts])
    shifts = np.linalg.solve(grams.sum(axis=0) + ridge - grams, -scores[..., None])[..., 0]
    replicates[:, used] = np.vstack([coefficients, coefficients + shifts])
    return replicates


def _cells(stores: Ints, blocks: Ints) -> Blocks:
    starts = np.append(True, (np.diff(stores) != 0) | (np.diff(blocks) != 0))
    return Blocks(np.flatnonzero(starts), np.cumsum(starts) - 1)


def _poisson(sales: Floats, x: Floats, cells: Blocks, ridge: Floats) -> tuple[Floats, Floats]:
    """The coefficients, and the sales that they lead one to expect."""
    coefficients = np.zeros(x.shape[1])
    for _ in range(MAX_STEPS):
        odds = np.exp(np.clip(x @ coefficients, -50, 50))
        expected = cells.totals(sales) * odds / cells.totals(odds)
        centred = cells.centred(x, expected)
        step = np.linalg.solve((centred.T * expected) @ centred + ridge, centred.T @ (sales - expected))
        reach = np.abs(x @ step).max()
        coefficients = coefficients + step / max(reach, 1)
        if reach < CONVERGED:
            break
    return coefficients, expected
