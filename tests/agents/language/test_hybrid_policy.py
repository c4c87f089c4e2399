import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from undercut.agents.language.hybrid_policy import HybridSettings, advantages, table_logits


def test_the_table_adds_its_best_price_and_half_its_scaled_row():
    logits = table_logits(np.array([[2.0, 6.0, 3.0], [1.0, 1.0, 1.0]]), 16.0)
    assert logits.tolist() == [[0, 24, 2], [16, 0, 0]]


@given(arrays(float, (3, 5), elements=st.floats(-9, 9)), arrays(float, (3, 5), elements=st.floats(-5.5, 5.5)))
def test_no_bounded_head_changes_the_greedy_price_at_the_papers_weight(rows, heads):
    logits = table_logits(rows, HybridSettings().weight) + heads
    assert logits.argmax(axis=1).tolist() == rows.argmax(axis=1).tolist()


def test_exploration_is_the_papers():
    assert HybridSettings().exploration_at(1000) == pytest.approx(0.3 * 0.9994**1000)


def test_a_message_is_credited_with_later_rounds_of_its_own_episode_only():
    profits = np.array([[1.0, 7.0], [3.0, 7.0], [3.0, 7.0], [1.0, 7.0]])
    agents = np.tile([0, 1], (4, 1))
    ends = np.array([[False], [False], [True], [False]]).repeat(2, axis=1)
    prices, messages = advantages(profits, agents, ends, 0.5)
    assert messages[:, 0].tolist() == [0.75, 0.5, 0, 0]
    assert prices[:, 0].tolist() == [-0.25, 1.5, 1, -1]
    assert not prices[:, 1].any()
