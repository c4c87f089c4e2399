import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.tsa.stattools import grangercausalitytests

from tests.audit.aac import reference
from tests.audit.aac.samples import HOUR, hourly, related_returns, seeds, sparse
from undercut.audit.aac.parallelism import parallelism
from undercut.audit.aac.time_series import adf, asymmetry, granger_lead
from undercut.audit.significance import ScreenResult

pytestmark = pytest.mark.slow

STATIONARY = (ScreenResult("", p=0.0),) * 2
shapes = st.sampled_from([(30, 1.0), (49, 0.8), (300, 0.3), (2000, 0.02)])


def close(expected):
    return pytest.approx(expected, rel=1e-6, abs=1e-12)


def wandering(seed, length=500):
    return 100 * np.exp(np.cumsum(related_returns(np.random.default_rng(seed), length, 0.3)[0]))


@given(seeds, shapes, st.booleans())
def test_adf_agrees_with_statsmodels(rng, shape, unit_root):
    returns = related_returns(rng, *shape)[0]
    returns = returns.cumsum() if unit_root else returns
    test = adf(sparse(returns))
    assert (test.statistic, test.p) == close(reference.adf(returns))


@given(seeds, shapes)
def test_granger_agrees_with_statsmodels_in_both_directions(rng, shape):
    leader, follower = related_returns(rng, *shape)
    lead = granger_lead(sparse(leader), sparse(follower), STATIONARY)
    forward, backward = reference.granger(leader, follower), reference.granger(follower, leader)
    for found, expected in ((lead.forward, forward), (lead.backward, backward)):
        assert (found.test.p, found.test.statistic, found.lag) == close(expected)
    assert lead.index == close((1 - forward[0]) * backward[0] if forward[0] < 0.05 else 0)
    assert lead.reversed().forward == lead.backward


def test_granger_at_the_longest_lag_is_statsmodels_own_test():
    leader, noise = np.random.default_rng(0).normal(0, 0.01, (2, 300))
    follower = noise + 0.4 * np.roll(leader, 5)
    found = granger_lead(sparse(leader), sparse(follower)).forward
    expected = grangercausalitytests(np.column_stack([follower, leader]), [5])[5][0]["ssr_ftest"]
    assert (found.lag, found.test.statistic, found.test.p) == close((5, *expected[:2]))


@given(seeds, st.sampled_from([(60, 1.0), (300, 0.3), (2000, 0.03)]))
def test_the_asymmetry_contrast_agrees_with_statsmodels(rng, shape):
    leader, follower = related_returns(rng, *shape)
    found = asymmetry(sparse(leader), sparse(follower))
    assert (found.contrast, found.test.statistic, found.test.p) == close(
        reference.asymmetry(leader, follower)
    )


def test_asymmetry_needs_five_rises_and_five_cuts():
    rng = np.random.default_rng(1)
    leader, follower = np.abs(rng.normal(0, 0.01, 200)), sparse(rng.normal(0, 0.01, 200))
    leader[[10, 50, 90, 130]] *= -1
    assert "5 rises and 5 cuts" in asymmetry(sparse(leader), follower).test.reason
    leader[170] *= -1
    assert asymmetry(sparse(leader), follower).test.p is not None


def test_returns_with_a_unit_root_are_not_testable():
    steps = np.random.default_rng(2).normal(0, 0.001, (2, 400))
    lead = granger_lead(sparse(steps[0].cumsum()), sparse(steps[1]))
    assert lead.index is None
    assert "stationary" in lead.reason


def test_an_exact_copy_one_step_later_is_a_perfect_lead():
    prices = wandering(3)
    leader, follower = hourly(prices), hourly(np.r_[prices[0], prices[:-1]])
    lead = granger_lead(leader, follower)
    assert (lead.forward.perfect, lead.forward.lag, lead.forward.test.p) == (True, 1, 0)
    assert not lead.backward.perfect
    assert lead.index == lead.backward.test.p > 0.05
    skew = asymmetry(leader, follower)
    assert (skew.contrast, skew.test.p) == (0, 1)


def test_identical_prices_lead_in_neither_direction():
    lead = granger_lead(hourly(wandering(4)), hourly(wandering(4) * 3))
    assert (lead.forward.test.p, lead.backward.test.p, lead.index) == (1, 1, 0)


@pytest.mark.parametrize("flat", [[5.0] * 250 + [6.0] * 250, [5.0] * 200 + [6.0] * 100 + [5.5] * 200])
def test_one_or_two_changes_are_too_few(flat):
    for pair in ((hourly(flat), hourly(wandering(5))), (hourly(wandering(5)), hourly(flat))):
        reasons = granger_lead(*pair).reason, asymmetry(*pair).test.reason, parallelism(*pair, HOUR).reason
        assert all(reason.startswith("Too few changes") for reason in reasons)


@pytest.mark.parametrize(
    "climb",
    [1 + 0.01 * np.arange(500), 100 + 0.01 * np.arange(500), 9.0 + np.arange(500), 1.002 ** np.arange(500)],
)
def test_a_price_that_climbs_by_a_fixed_step_gets_no_p(climb):
    for other in (wandering(6), 2 * climb + 1):
        lead = granger_lead(hourly(climb), hourly(other))
        assert (lead.forward.test.p, lead.backward.test.p, lead.index) == (None, None, None)
        assert asymmetry(hourly(climb), hourly(other)).test.p is None
    assert asymmetry(hourly(wandering(6)), hourly(climb)).test.p > 0.05
