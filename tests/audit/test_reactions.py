import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.audit.aac import reference
from tests.audit.aac.samples import seeds
from undercut.audit.reactions import Changes, match_reactions, price_changes

DAY = 86_400.0


def changes(*events):
    return Changes(
        np.array([time for time, _ in events], float), np.array([size for _, size in events], float)
    )


def react(leader, follower, start=0):
    return match_reactions(changes(*leader), changes(*follower), start, 10 * DAY)


@given(seeds, st.sampled_from([5, 60, 4000]), st.sampled_from([1, 3600]))
def test_indices_agree_with_a_plain_search(rng, answers, resolution):
    times = [np.unique(rng.integers(0, 20 * DAY // resolution, n)) * float(resolution) for n in (80, answers)]
    # Most of a busy follower's changes are tiny, so that searches have to leap over them.
    scales = np.where(rng.random(len(times[1])) < 40 / answers, 0.01, 1e-5)
    leader, follower = (times[0], rng.normal(0, 0.01, len(times[0]))), (times[1], rng.normal(0, scales))
    found = match_reactions(Changes(*leader), Changes(*follower), DAY, 20 * DAY)
    rows = reference.events(leader, follower, DAY, 20 * DAY)
    assert found.latencies.tolist() == rows[~np.isnan(rows[:, 1]), 1].tolist()
    indices = (found.follow_rate, found.speed, found.ratchet, found.floor_rigidity)
    assert indices == pytest.approx(tuple(reference.event_indices(rows).values()), abs=1e-12)
    assert sum(found.latency_counts()) == found.followed


@pytest.mark.parametrize(
    ("answer", "latency"),
    [
        ((100, 0.01), None),
        ((101, 0.01), 1),
        ((100 + DAY, 0.01), DAY),
        ((101 + DAY, 0.01), None),
        ((105, 0.0025), 5),
        ((105, 0.0024), None),
        ((105, -0.01), None),
    ],
)
def test_what_counts_as_an_answer(answer, latency):
    assert react([(100, 0.01)], [answer]).median_latency_s == latency


@pytest.mark.parametrize("scale", [0.01, 1, 7, 1000])
def test_exactly_two_in_a_thousand_is_material_at_any_scale(scale):
    leader = price_changes(np.arange(4.0), scale * np.array([100, 100.2, 100, 99.8]))
    found = match_reactions(leader, changes(), 0, 10 * DAY)
    assert (found.rises, found.cuts) == (1, 1)


def test_one_response_serves_several_triggers():
    found = react([(10, 0.01), (20, 0.01)], [(30, 0.01)])
    assert (found.latencies.tolist(), found.responses.tolist()) == ([20, 10], [0, 0])
    assert found.latency_counts()[:3] == (1, 1, 0)


def test_triggers_outside_the_span_or_in_its_last_day_are_dropped():
    found = react([(5, 0.01), (9 * DAY, 0.01), (9 * DAY + 1, 0.01)], [(9 * DAY + 2, 0.01)], start=10)
    assert found.triggers.tolist() == [1]


def test_a_side_never_followed_has_no_pass_through_and_a_days_latency():
    found = react([(10, 0.01), (2 * DAY, -0.01)], [(15, 0.01)])
    assert found.ratchet == pytest.approx((1 + 1 + (DAY - 5) / (DAY + 5)) / 3)
    assert found.floor_rigidity == 1


def test_indices_with_nothing_to_rest_on_are_missing():
    only_rises, nothing = react([(10, 0.01)], []), react([], [])
    assert (only_rises.follow_rate, only_rises.ratchet, only_rises.floor_rigidity) == (0, None, None)
    assert (nothing.follow_rate, nothing.median_latency_s, nothing.speed) == (None, None, 0)
