"""Whether a firm starts more rounds than chance allows a firm of its size."""

import numpy as np
from scipy.special import betainc

from undercut.core.arrays import Bools, Floats, Ints

LEADER_LEVEL = 0.05
"""Over all the firms and areas of an audit."""
ALL_RANKED = 10
SMALLEST_RANKED = 0.1
"""Among more firms than that, one is ranked if it has this share of the largest firm's outlets. Otherwise
some lone outlet would nearly always be first."""
NOBODY = -1

_GRID = np.linspace(0, 1, 201) ** 2


def ranked_firms(sizes: Ints) -> Bools:
    ranked: Bools = (sizes >= SMALLEST_RANKED * sizes.max()) | (len(sizes) <= ALL_RANKED)
    return ranked


def surely_first(times: Floats, blind: Floats) -> Ints:
    """For each row, the firm that moved before any other can have, or `NOBODY`.

    A firm's move may have come up to `blind` before its time. One that did not move has an infinite time.
    """
    rows, first = np.arange(len(times)), times.argmin(axis=1)
    others = times - blind
    others[rows, first] = np.inf
    return np.where(times[rows, first] < others.min(axis=1), first, NOBODY)


def chances_to_start(needed: Ints, jumped: Ints) -> Floats:
    """By round and firm, the chance of being the first to `needed` jumps if nobody leads.

    It is the largest under three ways of having no leader. The times are shuffled among the outlets that
    jumped; or each firm moves as one, in a random order; or a random outlet sets off its whole firm.
    """
    starts = jumped >= needed
    outlets = jumped * starts
    as_one = starts / starts.sum(axis=1, keepdims=True).clip(1)
    by_size = outlets / outlets.sum(axis=1, keepdims=True).clip(1)
    largest: Floats = np.maximum.reduce([_shuffled(needed, outlets), as_one, by_size])
    return largest


def _shuffled(needed: Ints, jumped: Ints) -> Floats:
    """The exact permutation test: the k-th of n times in a random order has a beta distribution."""
    base = int(jumped.max()) + 1
    kinds, kind = np.unique(np.where(jumped > 0, needed * base + jumped, 0), return_inverse=True)
    k, n = np.divmod(kinds[:, None], base)
    reached = np.where(n > 0, betainc(k.clip(1), n - k + 1, _GRID), 0.0)
    waiting = np.log((1 - (reached[:, 1:] + reached[:, :-1]) / 2).clip(1e-200))
    counts = np.zeros((len(jumped), len(kinds)))
    np.add.at(counts, (np.arange(len(jumped))[:, None], kind), 1)
    by_kind = np.exp(counts @ waiting) @ (np.diff(reached) / np.exp(waiting)).T
    return np.take_along_axis(by_kind, kind, axis=1).clip(max=1)


def leading_p(started: Ints, chances: Floats, sizes: Ints, areas: int) -> Floats:
    """For each firm, the chance of starting so many rounds, with a weighted Bonferroni correction.

    The count has a Poisson binomial distribution. A large firm's chance is high, so it gets more weight.
    """
    tails = np.ones(len(started))
    for firm in np.flatnonzero(started > chances.sum(axis=0)):
        size = len(chances) + 1
        turns = np.exp(-2j * np.pi * np.arange(size // 2 + 1) / size)
        values, times = np.unique(chances[:, firm].round(9), return_counts=True)
        spectrum = ((1 + values[:, None] * (turns - 1)) ** times[:, None]).prod(axis=0)
        tails[firm] = np.fft.irfft(spectrum, size)[started[firm] :].sum()
    # The transform leaves an error in the last digits, which must not reach the stored figure.
    tails = np.maximum(tails.round(9), 1e-9)
    weights = (sizes / sizes.sum() + 1 / len(sizes)) / 2
    corrected: Floats = np.minimum(tails * areas / weights, 1)
    return corrected
