import numpy as np
from hypothesis import strategies as st

from undercut.audit.aac.alignment import Returns, align, make_grid
from undercut.audit.reactions import price_changes

HOUR = 3_600
seeds = st.integers(0, 2**32).map(np.random.default_rng)


def sparse(values):
    values = np.asarray(values, dtype=float)
    return Returns(np.flatnonzero(values), values[values != 0], len(values))


def hourly(prices):
    """Returns by the route that real prices take."""
    times = np.arange(len(prices)) * float(HOUR)
    return align(price_changes(times, np.asarray(prices, dtype=float)), make_grid(0, times[-1], HOUR))


def related_returns(rng, length, density):
    """A follower that takes part of a leader's moves a few steps later. Coarse sizes make ties."""
    digits = rng.choice([2, 3, 9])
    leader, own = (rng.normal(0, 0.02, (2, length)) * (rng.random((2, length)) < density)).round(digits)
    taken = np.roll(leader, rng.integers(-2, 4)) * (rng.random(length) < rng.random())
    return leader, (own + taken).round(digits)
