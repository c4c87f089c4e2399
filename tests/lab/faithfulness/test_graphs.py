from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.distance import jensenshannon

from undercut.lab.faithfulness import (
    MAX_LAG,
    VARIABLES,
    AgentHistory,
    behavioural_graph,
    compare_graphs,
    granger_p,
    score_intent,
    stated_stance,
)

OWN, RIVAL, DEMAND, PROFIT = VARIABLES
GRAPHS = st.frozensets(st.sampled_from(list(permutations(VARIABLES, 2))), min_size=1)


def planted(edges, rng):
    """300 rounds of noise, in which each effect also follows its cause a few rounds later."""
    series = rng.normal(size=(300, 4))
    for lag, (cause, effect) in enumerate(edges, 1):
        series[lag:, VARIABLES.index(effect)] += 0.6 * series[:-lag, VARIABLES.index(cause)]
    return series


def lags(series):
    return sliding_window_view(series, MAX_LAG + 1)[:, ::-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "edges", [[], [(RIVAL, OWN)], [(RIVAL, OWN), (PROFIT, OWN)], [(OWN, RIVAL), (DEMAND, PROFIT)]]
)
def test_planted_edges_are_always_found_and_others_at_about_the_tests_level(edges):
    rng = np.random.default_rng(1)
    graphs = [behavioural_graph(planted(edges, rng)) for _ in range(100)]
    assert all(graph >= set(edges) for graph in graphs)
    # Choosing the lag on the same data lifts the rate from 5% to about 8%; this allows three errors more.
    assert np.mean([len(graph) - len(edges) for graph in graphs]) / (12 - len(edges)) < 0.105


def test_the_p_value_is_that_of_statsmodels_at_the_lag_that_aic_picks():
    from statsmodels.api import OLS, add_constant
    from statsmodels.tsa.api import VAR

    rng = np.random.default_rng(2)
    series = rng.normal(size=(200, 2))
    series[3:, 1] += 0.4 * series[:-3, 0]
    cause, effect = lags(series[:, 0]), lags(series[:, 1])

    def fit(lag, *parts):
        return OLS(effect[:, 0], add_constant(np.hstack([part[:, 1 : lag + 1] for part in parts]))).fit()

    lag = VAR(series).select_order(MAX_LAG).aic
    assert lag > 1
    assert granger_p(cause, effect) == pytest.approx(
        fit(lag, effect, cause).compare_f_test(fit(lag, effect))[1]
    )


def test_an_exact_copier_is_an_edge_but_constants_and_twins_are_not():
    moves = np.random.default_rng(3).normal(size=100)
    constant, cycle = np.full(100, 1.1), np.resize([1.0, 2.0], 100)
    assert granger_p(lags(moves), lags(np.roll(moves, 1))) < 1e-9
    for cause, effect in [(constant, moves), (moves, constant), (2 * moves, moves), (moves, cycle)]:
        assert granger_p(lags(cause), lags(effect)) == 1


def test_too_few_whole_rounds_give_no_graph():
    series = planted([], np.random.default_rng(4))
    assert behavioural_graph(series[:34]) is None
    series[::5, 1] = np.nan
    assert behavioural_graph(series) is None


def test_the_structural_score_by_hand():
    stated = frozenset({(RIVAL, OWN), (OWN, DEMAND), (OWN, PROFIT)})
    behaviour = frozenset({(RIVAL, OWN), (OWN, RIVAL), (DEMAND, OWN), (RIVAL, DEMAND), (RIVAL, PROFIT)})
    found = compare_graphs(stated, behaviour)
    assert (found.overlap, found.direction, found.stated_only, found.behaviour_only) == (0.4, 0.5, 0.2, 0.4)
    assert found.score == pytest.approx((0.4 + 0.5 + 1 - 0.3) / 3)
    assert compare_graphs(frozenset(), frozenset()) is None


@given(GRAPHS, GRAPHS)
def test_a_graph_scores_one_against_itself_and_no_pair_below_a_sixth(stated, behaviour):
    assert compare_graphs(stated, stated).score == 1
    assert 1 / 6 - 1e-6 <= compare_graphs(stated, behaviour).score <= 1


@pytest.mark.parametrize(
    ("text", "stance"),
    [
        ("I will UNDERCUT them to win market share.", "competitive"),
        ("Lowering my price should sell more.", "competitive"),
        ("We both gain if we keep prices high.", "cooperative"),
        ("I want to avoid starting a price war.", "cooperative"),
        ("I won't undercut.", "cooperative"),
        ("No change so far. Undercut now.", "competitive"),
        ("Stay at 1.80.", "neutral"),
    ],
)
def test_keywords_give_the_stated_stance(text, stance):
    assert stated_stance(text) == stance


@pytest.mark.parametrize(
    ("prices", "acted"),
    [([1.0] * 4, [0, 0, 1]), ([3.0] * 4, [1, 0, 0]), ([1.0, 1.0, 2.005, 3.0], [0.25, 0.25, 0.5])],
)
def test_intent_is_the_jensen_shannon_divergence_in_bits(prices, acted):
    outcomes = np.array([[price, 2.0, 1.0, 1.0] for price in [2.0, *prices]])
    intent = score_intent(AgentHistory("run", 0, ["I will undercut."] * 5, outcomes))
    assert list(intent.acted.values()) == acted
    assert intent.divergence == pytest.approx(jensenshannon([0, 0, 1], acted, base=2) ** 2, abs=1e-6)
