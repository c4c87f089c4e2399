"""An interval for the difference between two means of a series that may wander.

The model is the local level: a random walk, plus noise, plus a step at the event. A short series cannot show
how much of it is the walk, so the variance is averaged over the mixtures, each weighted by its likelihood.
"""

from functools import lru_cache

import numpy as np
from scipy.special import stdtrit

from undercut.audit.level.uncertainty import weights_from_logs
from undercut.core.arrays import Bools, Floats

FEWEST_PERIODS = 8

_WALKS = np.append(0, np.geomspace(1e-3, 1e3, 25))[:, None]
"""The variance of the walk's step, over that of the noise."""


def half_width(values: Floats, after: Bools, lengths: Floats) -> float | None:
    """Of the 95% interval. `lengths` are the periods', relative to the usual one. A value may be NaN."""
    known = np.isfinite(values)
    if known.sum() < FEWEST_PERIODS or after[known].all() or not after[known].any():
        return None
    contrasts, variances, of_difference = _design(known.tobytes(), after.tobytes(), lengths.tobytes())
    scales = ((contrasts @ values[known]) ** 2 / variances).mean(axis=1).clip(1e-30)
    likelihood = -(len(contrasts) * np.log(scales) + np.log(variances).sum(axis=1)) / 2
    variance = weights_from_logs(likelihood) @ (scales * of_difference)
    return float(stdtrit(len(contrasts), 0.975) * np.sqrt(variance))


@lru_cache(maxsize=64)
def _design(known_bytes: bytes, after_bytes: bytes, length_bytes: bytes) -> tuple[Floats, Floats, Floats]:
    """Independent contrasts that the two means do not affect, for the restricted likelihood.

    Also their variances under each mixture, and that of the difference between the means.
    """
    known = np.frombuffer(known_bytes, dtype=bool)
    after, lengths = np.frombuffer(after_bytes, dtype=bool)[known], np.frombuffer(length_bytes)
    middles, lengths = (lengths.cumsum() - lengths / 2)[known], lengths[known]
    walk, root = np.minimum.outer(middles, middles), np.sqrt(lengths)
    sides = np.column_stack([after, ~after]) * root[:, None]
    free = np.linalg.qr(sides, mode="complete")[0][:, 2:].T * root
    sizes, rotation = np.linalg.eigh(free @ walk @ free.T)
    weights = np.where(after, lengths / lengths[after].sum(), -lengths / lengths[~after].sum())
    of_difference = (weights**2 / lengths).sum() + _WALKS[:, 0] * (weights @ walk @ weights)
    return rotation.T @ free, 1 + _WALKS * sizes, of_difference
