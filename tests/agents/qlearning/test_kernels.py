import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from undercut.agents.qlearning.kernels import _update
from undercut.agents.qlearning.learners import _new_tables


@numba.njit
def overwrite(tables, choice, value, stable):
    return _update(tables, 0, choice, 0.0, value, 0.0, stable)


# Few distinct values make ties and overtaking common. A row of 10 is scanned in overlapping parts.
@pytest.mark.slow
@given(st.sampled_from([3, 10]), st.integers(0, 999), st.sampled_from([0.0, 0.8, 1.0]))
def test_a_row_always_knows_its_first_best_bin_however_it_was_updated(bins, seed, stable_share):
    rng = np.random.default_rng(seed)
    row = np.zeros(bins)
    tables = _new_tables(row[None], states=1)
    for _ in range(200):
        choice, before = rng.integers(bins), row.argmax()
        row[choice] = rng.integers(-2, 3)
        changed = overwrite(tables, choice, row[choice], rng.random() < stable_share)
        assert (tables.greedy[0], tables.tops["best"][0]) == (row.argmax(), row.max())
        assert bool(changed) == (row.argmax() != before)
