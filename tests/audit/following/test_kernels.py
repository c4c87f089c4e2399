"""The quick searches and counts, against plain computations."""

import numpy as np
import pytest

from tests.audit.following.files import catalogue, pair_of
from undercut.audit.following import rules, scan
from undercut.audit.following.answers import Match, _as_table
from undercut.audit.following.events import TIME
from undercut.audit.following.shares import make_blocks
from undercut.audit.order_statistics import count_up_to, search_index
from undercut.core.arrays import kernel


@pytest.fixture(params=range(20))
def rng(request):
    return np.random.default_rng(request.param)


@kernel
def counts_up_to(values, queries):
    known, before, scale = search_index(values)
    return [count_up_to(known, before, scale, query) for query in queries]


@pytest.mark.parametrize("size", [0, 1, 2, 300])
def test_the_index_agrees_with_bisection_even_for_bursts_and_ties(rng, size):
    values = np.sort(1.7e9 + rng.lognormal(0, 6, size).round(rng.integers(4)))
    queries = np.r_[values, np.nextafter(values, 0), rng.uniform(0, 4e9, 50)]
    assert counts_up_to(values, queries) == values.searchsorted(queries, "right").tolist()


def test_the_contested_ends_hold_the_first_point_that_most_intervals_cover(rng):
    size = rng.choice([1, 5, 200, 6000])
    values = (rng.standard_t(2, size) / 50).round(rng.integers(2, 6))
    tolerances = 0.0010001 / rng.choice([1, 1, 1.5, 40], size)
    lows, highs = np.sort(values - tolerances), np.sort(values + tolerances)
    expected = lows[(np.arange(size) - highs.searchsorted(lows)).argmax()]
    lows, highs, others = rules._contested_ends(values, tolerances)
    lows.sort()
    assert lows[(others - np.sort(highs).searchsorted(lows)).argmax()] == expected


@pytest.mark.parametrize("shifts", [3, 7, 15])
def test_sets_of_shifts_give_the_blocks_that_a_table_of_outcomes_does(rng, shifts):
    size, width = 2000, rng.choice([1.0, 30.0, 900.0])
    known = (rng.integers(2**shifts, size=size) | rng.integers(2**shifts) & 0x7F0F).astype(np.uint16)
    answered = known & (rng.integers(2**shifts, size=size) | rng.integers(2**shifts)).astype(np.uint16)
    common = (
        np.sort(rng.uniform(0, size, size)),
        rng.random(size),
        width,
        np.flatnonzero(rng.random(size) < 0.9),
    )
    np.testing.assert_array_equal(
        scan._count_blocks(answered, known, shifts, *common),
        make_blocks(_as_table(answered, known, shifts), *common),
    )


def test_an_answer_is_marked_in_the_window_in_which_it_came():
    pair = pair_of(catalogue(np.random.default_rng(0), lambda product, day: product % 2), "Alder", "Birch")
    triggers, edges, changes = pair.triggers, pair.plan.edges, pair.followers.changes
    for match in Match:
        first = triggers.first_answers(pair.followers, edges[0], edges[-1], match)
        assert (first >= 0).any()
        for high in range(1, len(edges)):
            found = triggers.answered(pair.followers, np.zeros(1), edges[0], edges[high], match)[:, 0]
            expected = (first >= 0) & (changes[first, TIME] <= triggers.times + edges[high])
            marked = np.bitwise_or.reduce(pair.marks[1 + match :, :high], axis=(0, 1)) & 1
            assert (marked == expected).all()
            assert (found == expected)[~np.isnan(found)].all()
