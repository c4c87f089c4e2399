import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from tests.audit.aac.samples import seeds
from undercut.audit.aac.cartel_screens import benford, mean_shift, steady_windows
from undercut.audit.significance import q_values

pytestmark = pytest.mark.slow

DAY = 86_400


@given(st.lists(st.floats(0, 1) | st.just(0.02), min_size=1, max_size=40))
def test_q_values_agree_with_statsmodels(p_values):
    assert q_values(p_values) == pytest.approx(multipletests(p_values, method="fdr_bh")[1], abs=1e-12)


@pytest.mark.parametrize("untestable", [None, float("nan")])
def test_an_untestable_p_leaves_the_rest_corrected_as_usual(untestable):
    assert q_values([0.01, untestable, 0.04, 0.5]) == [pytest.approx(0.03), None, pytest.approx(0.06), 0.5]
    assert q_values([untestable]) == [None]


@given(seeds, st.sampled_from([20, 40, 60]))
def test_the_break_is_the_split_with_the_largest_t_in_scipy(rng, size):
    values = rng.normal(0, 1, size) + rng.normal() * (np.arange(size) > rng.integers(size))
    splits = range(size * 15 // 100, size - size * 15 // 100 + 1)
    tests = {split: stats.ttest_ind(values[split:], values[:split]) for split in splits}
    best = max(tests, key=lambda split: abs(tests[split].statistic))
    found = mean_shift(values)
    assert (found.position, found.test.statistic, found.test.p) == pytest.approx(
        (best, *tests[best]), rel=1e-6
    )


def test_a_flat_stretch_then_a_jump_breaks_at_the_jump():
    found = mean_shift(np.r_[np.full(700, 1.81), np.full(300, 1.99)])
    assert (found.position, found.before, found.after) == pytest.approx((700, 1.81, 1.99))
    assert found.test.p < 1e-12


def test_a_constant_price_is_not_screened():
    prices = np.full(1448, 1.81)
    assert "constant" in mean_shift(prices).test.reason
    assert "never changes" in steady_windows(prices, DAY).reason


def test_the_variance_screen_needs_a_week_both_steady_and_high():
    wild = 100 + 5 * np.sin(np.arange(7))
    prices = np.r_[wild, np.full(7, 108), wild, np.full(7, 92), 10 + 2 * wild - 100, wild[:3]]
    found = steady_windows(prices, DAY)
    assert (found.starts.tolist(), found.windows) == ([7], 5)
    assert found.baseline == pytest.approx(stats.variation(prices, ddof=1))


@given(seeds)
def test_benford_agrees_with_scipy(rng):
    prices = np.r_[rng.lognormal(2, rng.uniform(0.2, 3), 200).round(2) + 0.01, 0.3, 0.07, 1000, 9.999]
    digits = np.bincount([int(f"{price:e}"[0]) for price in prices], minlength=10)[1:]
    expected = stats.chisquare(digits, len(prices) * np.log10(1 + 1 / np.arange(1, 10)))
    assert (benford(prices).statistic, benford(prices).p) == pytest.approx(tuple(expected), rel=1e-9)
