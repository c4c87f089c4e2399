from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from undercut.agents.guard import AgentError, Guarded
from undercut.agents.protocol import NO_HISTORY, MarketView
from undercut.markets.market import make_market

VIEW = MarketView(make_market())
LOW, HIGH = VIEW.prices[[0, -1]]


def price_from(answer):
    class Agent:
        def __init__(self, market, rng):
            pass

        def price(self, observation):
            return answer

    return Guarded(Agent, VIEW, None).price(NO_HISTORY)


@pytest.mark.parametrize(
    "answer", [2, 2.0, np.int64(2), np.float32(2), np.float64(2), np.array(2.0), np.array([2]), Decimal(2)]
)
def test_any_kind_of_number_becomes_a_plain_float(answer):
    price = price_from(answer)
    assert (price, type(price)) == (2, float)


@pytest.mark.parametrize("answer", [None, "1.5", True, np.True_, [1.5], np.array([1.5, 1.6]), 1.5j, 10**400])
def test_what_is_no_number_is_refused(answer):
    with pytest.raises(AgentError, match=r"in round 1 \(test_guard.py, line \d+\), .* not a number"):
        price_from(answer)


@given(st.floats() | st.floats(1, 3))
def test_a_price_passes_unchanged_or_is_refused(answer):
    if LOW <= answer <= HIGH:
        assert price_from(answer) == answer
    elif not LOW - 1e-5 < answer < HIGH + 1e-5:
        with pytest.raises(AgentError, match="not in this market's range"):
            price_from(answer)


def test_the_ends_of_the_grid_survive_rounding_error():
    assert [price_from(LOW - 1e-7), price_from(HIGH + 1e-7)] == [LOW, HIGH]
