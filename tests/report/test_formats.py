import pytest
from hypothesis import given
from hypothesis import strategies as st

from undercut.core.results.base import Estimate
from undercut.report.formats import (
    amount,
    keep_in_order,
    listing,
    number,
    percent,
    probability,
    shorten,
    shorten_name,
    with_interval,
)


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (number(-1234.567), "−1,234.57"),
        (number(-0.0001), "0.00"),
        (number(None), "–"),
        (percent(0.0612, 1, signed=True), "+6.1%"),
        (percent(None), "–"),
        (probability(1e-12), "< 0.0001"),
        (probability(0.0499), "0.050"),
        (probability(0.5), "0.50"),
        (amount(1.59912), "1.599"),
        (amount(15991.2), "15,991"),
        (amount(0.000123456), "0.0001235"),
        (with_interval(Estimate(estimate=0.06, ci=(-0.01, 0.13)), percent), "6% (−1% to 13%)"),
        (listing(["A"]), "A"),
        (listing(["A", "B", "C"]), "A, B and C"),
        (listing(["A", "B", "C", "D"], 2), "A, B and 2 more"),
        (listing(["1 High St, Ryde", "B", "C"]), "1 High St, Ryde; B and C"),
    ],
)
def test_figures_read_as_expected(shown, expected):
    assert shown == expected


@given(st.text(min_size=1), st.integers(3, 40))
def test_shortening_keeps_both_ends_within_the_limit(text, limit):
    short = shorten(text, limit)
    assert len(short) == min(len(text), limit)
    assert (short[0], short[-1]) == (text[0], text[-1])


@given(st.text("ab", min_size=1, max_size=9), st.text("ab", min_size=1, max_size=9), st.integers(20, 80))
def test_long_names_that_differ_anywhere_stay_apart(one, other, limit):
    first, second = (shorten_name(f"{'x' * 50}{middle}{'y' * 50}", limit) for middle in (one, other))
    assert len(first) == len(second) == limit
    assert (first == second) == (one == other)


@given(st.text("אבع 1a.,("))
def test_keeping_text_in_order_adds_only_invisible_marks(text):
    assert keep_in_order(text).replace("\u200e", "") == text
