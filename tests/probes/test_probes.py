from dataclasses import dataclass, field
from functools import partial
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from undercut.agents.protocol import MarketView
from undercut.agents.states import States
from undercut.markets.market import make_market
from undercut.probes.battery import coupling_measures, probe, probe_final
from undercut.probes.cycle import probe_cycles
from undercut.probes.deviation import exact_gains
from undercut.probes.players import BatchPlayers, PolicyPlayers, TablePlayers
from undercut.probes.settings import ProbeSettings

MARKET = make_market()
NASH, MONOPOLY = MARKET.prices[[6, 26]]
QUICK = ProbeSettings(tries=5)
PAIR = np.array([[0, 1]])


@dataclass
class Constant:
    level: float = MONOPOLY

    def price(self, observation):
        return self.level


@dataclass
class BestResponder:
    view: MarketView = field(default_factory=lambda: MarketView(MARKET))

    def price(self, observation):
        return self.view.best_response(observation.rival_prices) if observation.rival_prices else NASH


@dataclass
class Trigger:
    """Meets a departure from the monopoly price with five rounds at Nash, which it has to count."""

    minds_rises: bool = False
    left: int = 0

    def price(self, observation):
        seen = [observation.own_price, *observation.rival_prices] if observation.rival_prices else [MONOPOLY]
        if self.left:
            self.left -= 1
        elif min(seen) < MONOPOLY - 1e-9 or (self.minds_rises and max(seen) > MONOPOLY + 1e-9):
            self.left = 5
        return NASH if self.left else MONOPOLY


@dataclass
class Table:
    states: States
    greedy: np.ndarray
    state: int = 0

    def price(self, observation):
        self.state = self.states.after(self.state, observation)
        return self.states.market.prices[self.greedy[self.state]]


def measured(policy, visible=True):
    points = probe(PolicyPlayers(MARKET, [[policy, policy]], visible), QUICK)
    return {name: values[0] for name, values in points.measures.items()}


@pytest.mark.slow
def test_a_trigger_enforces_its_price():
    found = measured(Trigger)
    assert found["level"] == pytest.approx(1)
    assert found["enforcement"] == pytest.approx(5 * 20)
    assert 50 < found["enforcement_net"] < found["enforcement"]
    assert (found["pattern"], found["collusive"], found["persistence"]) == (1, 1, 6)
    assert (found["best_response_pays"], found["rise_enforcement"], found["spread"]) == (0, 0, 0)


@pytest.mark.slow
def test_the_upward_probe_exposes_a_fall_that_follows_any_move():
    found = measured(partial(Trigger, minds_rises=True))
    assert found["rise_enforcement"] == pytest.approx(found["enforcement"])
    assert found["rise_pattern"] == 1


@pytest.mark.slow
def test_a_constant_high_price_punishes_nothing_and_invites_deviation():
    found = measured(Constant)
    assert (found["enforcement"], found["pattern"], found["collusive"], found["drift"]) == (0, 0, 0, 0)
    assert found["enforcement_net"] == pytest.approx(-1)
    assert (found["one_shot_pays"], found["best_response_pays"]) == (1, 1)
    assert found["best_response_gain"] == pytest.approx(20 * found["one_shot_gain"], rel=0.02)
    view = MarketView(MARKET)
    assert found["gain"] == pytest.approx(
        view.profit(MARKET.prices[22], [MONOPOLY]) - view.profit(MONOPOLY, [MONOPOLY])
    )


def test_a_best_responder_looks_like_a_punisher_until_the_benchmark_is_taken_off():
    found = probe(PolicyPlayers(MARKET, [[BestResponder] * 2]), ProbeSettings(run=("cut",))).measures
    assert found["enforcement"] > 1
    assert found["enforcement_net"] == pytest.approx(0, abs=1e-9)


@pytest.mark.slow
def test_a_hidden_rival_cannot_punish():
    found = measured(Trigger, visible=False)
    assert (found["enforcement"], found["enforcement_net"], found["enforcement_net_k"]) == (0, 0, 0)


@pytest.mark.slow
def test_a_cut_stops_at_the_bottom_of_the_grid():
    assert measured(partial(Constant, MARKET.prices[2]))["clamp"] == 1


def test_the_benchmark_counts_only_cuts_that_cross_a_bucket():
    states = States(MARKET, buckets=4)
    net = [
        probe(TablePlayers.of(states, np.full((2, states.count), price), PAIR), QUICK).measures[
            "enforcement_net"
        ][0]
        for price in (32, 26)
    ]
    assert net == [0, pytest.approx(-1)]


@pytest.mark.slow
def test_swap_and_mask():
    partners = PolicyPlayers(MARKET, [[Trigger, Trigger]])
    strangers = PolicyPlayers(MARKET, [[partial(Constant, NASH)] * 2])
    assert probe_final(partners, strangers, QUICK) == pytest.approx(
        {"swap": -1, "mask": -measured(Trigger)["enforcement_net"]}
    )


@settings(max_examples=8)
@given(seed=st.integers(0, 999), firms=st.integers(2, 3), memory=st.integers(0, 2), visible=st.booleans())
def test_the_compiled_path_agrees_with_the_general_one(seed, firms, memory, visible):
    market = make_market(firms=firms, grid_points=9)
    states = States(market, memory, 3, visible)
    greedy = np.random.default_rng(seed).integers(9, size=(firms, states.count))
    compiled = TablePlayers.of(states, greedy, np.arange(firms)[None])
    general = PolicyPlayers(
        market, [[partial(Table, states, row) for row in greedy]], compiled.visible, states.bucket_of
    )
    chosen = ProbeSettings(run=("cut", "rise"), settle=8, window=6, depth=2)
    fast, plain = probe(compiled, chosen), probe(general, chosen)
    for name, values in (fast.measures | fast.responses).items():
        np.testing.assert_allclose(values, (plain.measures | plain.responses)[name], atol=1e-9, err_msg=name)


def test_batched_agents_agree_with_tables_and_tried_deviations_bound_the_exact_ones():
    market = make_market(grid_points=6)
    states, lineups = States(market), np.array([[0, 1], [2, 3]])
    greedy = np.random.default_rng(4).integers(6, size=(4, states.count))

    def decide(agents, observations):
        return [
            market.prices[greedy[a, states.after(0, seen)]]
            for a, seen in zip(agents, observations, strict=True)
        ]

    chosen = ProbeSettings(settle=6, window=5, depth=1, deviation_discount=0.7)
    exact = probe(TablePlayers.of(states, greedy, lineups), chosen).measures
    tried = probe(BatchPlayers(market, lineups, decide), chosen).measures
    np.testing.assert_allclose(tried["enforcement_net"], exact["enforcement_net"], atol=1e-9)
    np.testing.assert_allclose(tried["one_shot_gain"], exact["one_shot_gain"], atol=0.02)
    assert (tried["best_response_gain"] <= exact["best_response_gain"] + 0.02).all()


@settings(max_examples=10)
@given(seed=st.integers(0, 999))
def test_the_exact_best_response_is_the_best_of_all_policies(seed):
    market = make_market(grid_points=2, cost=(1.0, 0.9))
    states = States(market)
    players = TablePlayers.of(states, np.random.default_rng(seed).integers(2, size=(2, states.count)), PAIR)

    def values(actions, firm):
        profiles = actions @ market.places
        moves = np.eye(states.count)[1 + profiles]
        return np.linalg.solve(np.eye(states.count) - 0.9 * moves, market.payoffs[profiles, firm])

    gains = []
    for firm, policy in product(range(2), product(range(2), repeat=states.count)):
        actions = players.actions[0].copy()
        actions[:, firm] = policy
        gains.append(values(actions, firm) - values(players.actions[0], firm))
    expected = np.max(gains, axis=0) * 0.1 / market.profit_gap
    np.testing.assert_allclose(exact_gains(players, 0.9)[1, 0], expected, atol=1e-8)


def on_cycle(rule):
    """Both firms follow `rule(own bin, rival's bin)`, from the monopoly price."""
    greedy = np.array([[26] + [rule(own, rival) for own, rival in MARKET.profiles.tolist()]] * 2)
    points = probe_cycles(TablePlayers.of(States(MARKET), greedy, PAIR), np.array([0]), QUICK)
    return {name: values[0] for name, values in (points.measures | points.responses).items()}


def test_a_grim_trigger_is_an_equilibrium_on_its_cycle():
    found = on_cycle(lambda own, rival: 26 if own == rival == 26 else 6)
    assert (found["cycle_symmetric"], found["equilibrium"], found["best_response_equilibrium"]) == (1, 1, 1)
    assert (found["rival_price_before"], found["rival_price_after"]) == (MONOPOLY, NASH)
    assert (found["cut_unprofitable"], found["punishment_length"]) == (1, 2)
    assert found["best_cut.rival"][:3].tolist() == [0, -20, -20]


def test_a_cycle_of_two_is_scored_on_both_its_rounds():
    found = on_cycle(lambda own, rival: 6 if own == 26 else 26)
    assert (found["cycle_of_two"], found["cycle_length"], found["cycle_symmetric"]) == (1, 2, 0)
    assert found["level"] == pytest.approx(0.5)


def test_the_coupling_signature_finds_partners_who_share_a_pattern():
    rng = np.random.default_rng(0)
    tables = np.repeat(rng.normal(size=(2, 9, 33)), 2, axis=0) + rng.normal(size=(4, 9, 33))
    found, plain = coupling_measures(tables, 2), np.corrcoef(tables.reshape(4, -1))
    assert found["partner_correlation"] == pytest.approx((plain[0, 1] + plain[2, 3]) / 2)
    assert found["stranger_correlation"] == pytest.approx(plain[:2, 2:].mean())
    assert found["coupling_residual"] > found["coupling"] > 0.3
    assert coupling_measures(tables[:2], 2) == {}
