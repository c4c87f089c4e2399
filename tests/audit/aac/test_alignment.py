import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.audit.aac import reference
from tests.audit.aac.samples import seeds
from undercut.audit.aac.alignment import MAX_CELLS, align, make_grid
from undercut.audit.order_statistics import median
from undercut.audit.reactions import median_spacing, price_changes

YEAR = 365 * 86_400


@given(st.lists(st.integers(-5, 5) | st.floats(-1e6, 1e6), min_size=1, max_size=60))
def test_the_median_is_numpys_and_leaves_its_input_alone(values):
    array = np.array(values, dtype=float)
    assert median(array) == np.median(values)
    assert array.tolist() == values


@given(seeds, st.integers(1, 400), st.integers(0, 300))
def test_returns_are_those_of_forward_filled_prices(rng, step, start):
    times = np.r_[0, np.unique(rng.integers(1, 5000, 80))].astype(float)
    prices = rng.choice([1.79, 1.81, 1.85, 1.9], len(times))
    returns = align(price_changes(times, prices), make_grid(start, 5000, step))
    expected = reference.grid_returns(times, prices, start, 5000, step)
    np.testing.assert_allclose(returns.dense(), expected, rtol=0, atol=2e-12)
    assert returns.cells.tolist() == np.flatnonzero(expected).tolist()


def test_repeated_prices_are_not_changes():
    changes = price_changes(np.arange(5.0), np.array([2.0, 2.0, 2.5, 2.5, 2.0]))
    assert changes.times.tolist() == [2, 4]
    assert changes.sizes == pytest.approx([0.25, -0.2])


@pytest.mark.parametrize(
    ("times", "step"), [([0, 10, 20, 500], 10), ([0, 0.2, 0.4], 1), ([0, 59.8, 119.6], 60)]
)
def test_the_step_is_the_median_spacing_in_whole_seconds(times, step):
    assert make_grid(0, 1000, median_spacing(np.array(times, dtype=float))).step_s == step


def test_a_single_row_gives_an_empty_grid():
    assert make_grid(0, 1000, median_spacing(np.zeros(1))).length == 0


def test_coarsening_starts_just_above_the_limit():
    assert not make_grid(0, MAX_CELLS, 1).coarsened
    assert make_grid(0, MAX_CELLS + 1, 1).step_s == 2
    assert make_grid(0, 2000 * YEAR, 1).length <= MAX_CELLS


def test_one_second_spacing_for_a_year_is_coarsened_within_memory():
    times = np.r_[np.arange(300_000.0), YEAR]
    changes = price_changes(times, 100 + np.arange(len(times)) % 7.0)
    align(changes, make_grid(0, 10, 1))
    tracemalloc.start()
    grid = make_grid(0, YEAR, median_spacing(times))
    returns = align(changes, grid)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (grid.step_s, grid.coarsened, returns.length) == (300, True, 105_120)
    assert peak < 20e6
