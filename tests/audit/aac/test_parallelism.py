import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from tests.audit.aac import reference
from tests.audit.aac.samples import HOUR, hourly, related_returns, seeds, sparse
from undercut.audit.aac.nulls import (
    draw_returns,
    empirical_p,
    null_design,
    score_draws,
    simulate_nulls,
)
from undercut.audit.aac.parallelism import horizon_index, parallelism

DAY, WEEK = 24 * HOUR, 168 * HOUR


@pytest.mark.slow
@settings(max_examples=50)
@given(seeds, st.sampled_from([5, 7, 24, 200]), st.sampled_from([0.03, 0.3, 1.0]), st.integers(0, 4))
def test_every_window_agrees_with_scipy(rng, points, density, tail):
    leader, follower = related_returns(rng, 3 * points + tail, density)
    index = horizon_index(sparse(leader), sparse(follower), 1, points)
    expected = reference.best_by_window(leader, follower, points)
    np.testing.assert_allclose(index.composites, [value for value, _ in expected], rtol=0, atol=1e-10)
    assert index.lags.tolist() == [lag for _, lag in expected]
    assert index.skipped == 3 - len(expected)


@pytest.mark.parametrize(("hours", "horizon"), [(72, DAY), (503, DAY), (504, WEEK)])
def test_the_headline_is_the_longest_horizon_with_three_windows(hours, horizon):
    leader, follower = related_returns(np.random.default_rng(1), hours, 0.5)
    found = parallelism(sparse(leader), sparse(follower), HOUR)
    assert found.headline.seconds == horizon
    assert found.ppi == pytest.approx(reference.ppi(leader, follower, HOUR), abs=1e-10)


def test_skipped_windows_do_not_count_towards_the_three():
    leader, follower = related_returns(np.random.default_rng(2), 504, 0.5)
    follower[336:] = 0
    assert parallelism(sparse(leader), sparse(follower), HOUR).headline.seconds == DAY


def test_a_copy_one_step_later_scores_one_at_that_lag():
    leader = related_returns(np.random.default_rng(3), 600, 0.2)[0]
    headline = parallelism(sparse(leader), sparse(np.r_[0, leader[:-1]]), HOUR).headline
    assert headline.ppi == pytest.approx(1)
    assert headline.lags.tolist() == [1, 1, 1]


def test_two_constant_series_have_no_correlation():
    found = parallelism(hourly([1.81] * 1448), hourly([0.576] * 1448), HOUR)
    assert found.ppi is None
    assert "correlation is undefined" in found.reason


def test_a_constant_rate_of_growth_is_a_constant_return():
    growing = hourly(100 * 1.001 ** np.arange(600))
    assert parallelism(growing, growing, HOUR).ppi is None


@pytest.mark.parametrize(("length", "step", "reason"), [(60, HOUR, "too short"), (99, WEEK, "too far apart")])
def test_a_missing_index_says_why(length, step, reason):
    leader, follower = related_returns(np.random.default_rng(4), length, 1)
    assert reason in parallelism(sparse(leader), sparse(follower), step).reason


@given(seeds, st.sampled_from([(5, 120_000), (7, DAY), (24, HOUR), (168, HOUR)]), st.integers(0, 4))
def test_the_nulls_use_the_identical_statistic(rng, layout, tail):
    points, step = layout
    design = null_design(3 * points + tail, step)
    leader, followers = draw_returns(design, 2, rng)
    scored = score_draws(leader, followers, design.points, design.windows)
    for draw, world in np.ndindex(2, 3):
        expected = parallelism(sparse(leader[draw]), sparse(followers[draw, world]), step).headline.composites
        np.testing.assert_allclose(scored[draw, world], expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize(("step", "delay"), [(HOUR, 4), (DAY, 1)])
def test_the_worlds_have_their_stated_correlations(step, delay):
    leader, followers = draw_returns(null_design(40_000, step), 1, np.random.default_rng(5))
    now = [np.corrcoef(leader[0], world)[0, 1] for world in followers[0]]
    later = [np.corrcoef(leader[0, :-delay], world[delay:])[0, 1] for world in followers[0]]
    assert now == pytest.approx([0, 0.5, 0], abs=0.02)
    assert later == pytest.approx([0, 0, 0.5], abs=0.02)
    assert followers[0].std(axis=1) == pytest.approx(1, abs=0.02)


@pytest.mark.slow
def test_the_nulls_match_a_plain_simulation():
    rng = np.random.default_rng(6)
    plain = np.transpose([reference.null_draw(72, HOUR, rng) for _ in range(25)])
    ours = simulate_nulls(null_design(72, HOUR), rng)
    assert ours.shape == (3, 199)
    assert min(stats.ks_2samp(ours, plain, axis=1).pvalue) > 0.001


def test_the_empirical_p_counts_the_observation_and_ties():
    draws = np.tile(np.arange(199.0), (3, 1)) + np.array([[-1000], [0], [1000]])
    assert empirical_p(draws, 190).tolist() == [1 / 200, 10 / 200, 1]
