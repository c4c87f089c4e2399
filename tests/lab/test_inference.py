from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from undercut.lab.inference import holm, mean_interval, sign_flip, verdict


def flip(differences, direction="greater", **options):
    return sign_flip(np.array(differences, dtype=float), direction, np.random.default_rng(0), **options)


def plain_p(differences):
    signs = np.reshape(list(product((1, -1), repeat=differences.size)), (-1, *differences.shape))
    means = (signs * differences).mean(axis=2)
    statistics = means.mean(axis=1) / means.std(axis=1, ddof=1)
    return (statistics >= statistics[0] - 1e-9).mean()


@pytest.mark.slow
@given(seed=st.integers(0, 9_999), shape=st.sampled_from([(7, 1), (4, 2), (3, 4), (5, 2)]))
def test_p_and_interval_are_those_of_counting_every_pattern(seed, shape):
    differences = np.random.default_rng(seed).normal(0.3, 1, shape)
    test = flip(differences)
    assert test.exact
    assert test.p == pytest.approx(plain_p(differences))
    assert flip(-differences, "less").p == pytest.approx(test.p)
    low, high = test.ci
    assert plain_p(differences - low + 1e-5) <= 0.025 < plain_p(differences - low - 1e-5)
    assert plain_p(high + 1e-5 - differences) <= 0.025 < plain_p(high - 1e-5 - differences)


@pytest.mark.slow
def test_twenty_pairs_are_counted_exactly_and_more_are_sampled():
    rng = np.random.default_rng(1)
    twenty, more = flip(rng.normal(5, 0.1, (20, 1))), flip(rng.normal(5, 0.1, (30, 12)))
    assert (twenty.exact, twenty.p) == (True, 2**-20)
    assert not more.exact
    assert more.p < 0.001


NULLS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy tails, unequal spreads": lambda rng, shape: rng.standard_t(2, shape) * np.arange(1, shape[1] + 1),
    "skewed arms": lambda rng, shape: rng.exponential(size=shape) - rng.exponential(size=shape),
    "many ties": lambda rng, shape: rng.integers(-1, 2, shape).astype(float),
    "pairs that share their block's luck": lambda rng, shape: (
        rng.normal(size=shape) + rng.normal(size=(shape[0], 1))
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("null", NULLS)
@pytest.mark.parametrize(("shape", "trials"), [((6, 2), 1_000), ((12, 2), 250)])
def test_the_test_holds_its_size(null, shape, trials):
    rng = np.random.default_rng(2)
    p_values = np.array(
        [sign_flip(NULLS[null](rng, shape), "greater", rng, interval=False).p for _ in range(trials)]
    )
    assert (p_values <= 0.03).mean() <= 0.03 + 3 * np.sqrt(0.03 * 0.97 / trials)
    assert 0.3 < (p_values <= 0.5).mean() < 0.6


@pytest.mark.slow
def test_intervals_cover_a_planted_effect():
    rng = np.random.default_rng(3)
    intervals = np.array([flip(rng.normal(0.2, 0.1, (5, 2))).ci for _ in range(300)])
    assert 0.91 < ((intervals[:, 0] <= 0.2) & (intervals[:, 1] >= 0.2)).mean() < 0.99
    assert (intervals[:, 0] > 0).mean() > 0.9


def test_too_little_data_gives_no_false_precision():
    assert (flip([[0.1, 0.3]]).p, flip([[0.1, 0.3]]).ci) == (None, None)
    assert (flip([[1], [2], [3]]).p, flip([[1], [2], [3]]).ci) == (0.125, None)


def test_differences_that_never_vary():
    assert (flip(np.zeros((8, 2))).p, flip(np.zeros((8, 2))).ci) == (1, (0, 0))
    assert flip(np.full((8, 1), 0.1)).p == 2**-8


def test_missing_pairs_are_left_out():
    assert flip([[1, np.nan], [np.nan, np.nan], [2, 4]]).estimate == 2


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


@pytest.mark.parametrize(
    ("ci", "rejected", "expected"),
    [
        ((0.195, 0.35), True, "substantial"),
        ((-0.35, -0.195), True, "substantial"),
        ((0.195, 0.35), False, "inconclusive"),
        ((0.05, 0.35), True, "positive"),
        ((-0.275, -0.08), True, "negative"),
        ((-0.05, 0.09), False, "precise null"),
        ((-0.19, 0.13), False, "inconclusive"),
    ],
)
def test_verdicts(ci, rejected, expected):
    assert verdict(sum(ci) / 2, ci, rejected, sesoi=0.1) == expected


@pytest.mark.parametrize("sign", [1, -1])
def test_a_two_sided_p_is_twice_the_smaller_tail(sign):
    differences = sign * np.arange(1, 7)[:, None]
    assert flip(differences, "two-sided").p == 2 / 64


def test_a_means_interval_is_students():
    values = np.arange(1.0, 6.0)
    margin = 2.776445 * np.sqrt(2.5 / 5)  # the 97.5% point of t with 4 degrees of freedom
    assert mean_interval(values) == pytest.approx((3 - margin, 3 + margin))
    assert mean_interval(values[:1]) is None
