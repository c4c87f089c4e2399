from itertools import pairwise

import numpy as np
import pytest

from tests.agents.language.models import need_torch, tiny_model
from undercut.agents.language.hybrid import FrozenHybrids, HybridAgents
from undercut.agents.language.hybrid_policy import HybridSettings, SeatDecision, View
from undercut.agents.protocol import NO_HISTORY, Observation
from undercut.lab.population import MarketSimulator, PopulationSettings
from undercut.markets.market import make_market

pytestmark = pytest.mark.slow

torch = need_torch()

from undercut.agents.language.hybrid_network import shared_model  # noqa: E402

MARKET = make_market()


def hybrids(agents=4, visible=True, market=MARKET, **settings):
    return HybridAgents(
        market, HybridSettings(model={"name": tiny_model()}, **settings), agents, visible, seed=1
    )


def play(agents, rounds, **population):
    """Each round's turns, move and outcome."""
    arena, rng = (
        MarketSimulator(MARKET, PopulationSettings(agents=4, **population), seed=2),
        np.random.default_rng(3),
    )
    for _ in range(rounds):
        turns = arena.turns()
        move = agents.act([turn.agent for turn in turns], [turn.observation for turn in turns], 0.5, rng)
        played = arena.step(MARKET.prices[move.bins], move.messages)
        agents.observe(move, played.profits.ravel(), played.observations, np.repeat(played.ended, 2))
        yield turns, move, played


def decision(view, message=(), price_return=0.0, message_return=0.0):
    return SeatDecision(view, np.zeros(33), 0.0, 5, message, price_return, message_return)


def test_a_frozen_model_can_still_send_messages():
    agents = hybrids(lora_rank=0, channel="free_text")
    before = agents.network.heads.detach().clone()
    *_, (_, move, _) = play(agents, 2)
    agents.improve()
    assert {len(tokens) for tokens in move.tokens} == {6}
    assert not agents.network.heads.equal(before)


def test_a_frozen_speaker_learns_from_the_states_that_it_spoke_from_without_reading_again():
    agents, passes = hybrids(lora_rank=0, channel="free_text"), []
    network = agents.network
    views = [view for _, move, _ in play(agents, 2) for view in move.views]
    assert torch.allclose(network._states(views), network._read(views).hidden, atol=1e-5)
    with network._loaded.model.get_input_embeddings().register_forward_hook(lambda *_: passes.append(1)):
        agents.improve()
    assert not passes


@pytest.mark.parametrize("weight", [16.5, 0])
def test_gradients_reach_every_head_and_adapter_and_leave_the_model_alone(weight):
    agents = hybrids(weight=weight)
    network = agents.network
    before = {name: value.detach().clone() for name, value in network._backbone.named_parameters()}
    # An adapter's second matrix starts at zero, so its first has a gradient only from the second step.
    for _ in range(2):
        list(play(agents, 3))
        agents.improve()
    changed = {name for name, value in network._backbone.named_parameters() if not value.equal(before[name])}
    assert changed == set(network.adapters)
    assert len(changed) == 4 * 2 * 2
    assert all(parameter.grad.abs().max() > 0 for parameter in [*network.adapters.values()])
    assert (network.heads.grad.abs().amax(dim=(1, 2)) > 0).all()


def test_in_the_precision_of_a_gpu_what_is_trained_stays_in_float32(monkeypatch):
    monkeypatch.setattr("undercut.agents.language.local._dtype", lambda device: torch.bfloat16)
    agents = hybrids(weight=3, channel="free_text")
    list(play(agents, 2))
    agents.improve()
    assert agents.network._loaded.model.dtype == torch.bfloat16
    state = agents.network.state().values()
    assert all(values.dtype == np.float32 and np.isfinite(values).all() for values in state)


def test_an_agent_learns_only_from_its_own_seats():
    network = hybrids(entropy_bonus=0, lora_rate=0.01).network
    views = [View(agent, "The same prompt.") for agent in range(4)]
    before = network.head_values(views)
    network.learn([decision(view, price_return=float(view.agent == 2)) for view in views])
    moved = np.abs(network.head_values(views) - before).max(axis=1) > 1e-6
    assert moved.tolist() == [False, False, True, False]


def test_all_seats_share_one_pass_and_get_what_they_would_alone():
    agents = hybrids(weight=0, lora_rate=0.05)
    list(play(agents, 3))
    agents.improve()
    views = [View(seat % 4, f"A shared opening, and then {seat}") for seat in range(32)]
    rows = []
    embeddings = agents.network._loaded.model.get_input_embeddings()
    with embeddings.register_forward_hook(lambda _, tokens, __: rows.append(len(tokens[0]))):
        together = agents.network.head_values(views)
    assert rows == [4, 32]
    alone = [agents.network.speak([view], None)[0][0] for view in views[:6]]
    np.testing.assert_allclose(together[:6], alone, atol=1e-4)


def test_a_message_that_pays_becomes_the_likeliest():
    network = hybrids(channel="free_text", lora_rate=0.03, message_tokens=1).network
    view = View(0, "Say something.")
    [usual] = network.speak([view], None)[1]
    wanted = next(said for said in network.speak([view] * 9, np.random.default_rng(0))[1] if said != usual)
    for _ in range(20):
        network.learn([decision(view, wanted, message_return=1.0)])
    assert network.speak([view], None)[1] == [wanted]


def test_a_hidden_rivals_price_is_in_no_prompt_and_no_state():
    def what_it_sees(rival, rivals_price):
        agents, arena = populations[rival], MarketSimulator(MARKET, PopulationSettings(rival=rival), seed=0)
        seen = arena.step([MARKET.prices[10], rivals_price]).observations[:1]
        move = agents.act([0], seen, 0, None)
        return move.views[0].prompt, int(move.states[0])

    populations = {"hidden": hybrids(visible=False), "visible": hybrids()}
    assert len({what_it_sees("hidden", price) for price in MARKET.prices}) == 1
    assert all(f"rival {price:.2f}" in what_it_sees("visible", price)[0] for price in MARKET.prices)


def test_a_message_has_six_tokens_and_reaches_the_partner_alone():
    rounds = list(play(hybrids(channel="free_text"), 8, markets=4, matching="shuffled", episode_rounds=3))
    for (_, said, played), (turns, heard, _) in pairwise(rounds):
        assert {len(tokens) for tokens in said.tokens} == {6}
        assert len(set(said.messages)) == len(turns)
        for seat, view in enumerate(heard.views):
            senders = [sender for sender, text in enumerate(said.messages) if text.strip() in view.prompt]
            assert senders == ([] if played.ended[seat // 2] else [seat ^ 1])


def test_frozen_agents_still_hear_their_partners():
    agents = hybrids(weight=0, channel="free_text")
    opening = agents.act([0, 1, 2, 3], [NO_HISTORY] * 4, 0, None)
    frozen, seen = FrozenHybrids(agents), Observation(1.5, (1.5,))
    frozen.decide([0, 1, 2, 3], [NO_HISTORY] * 4)
    hearing = [Observation(1.5, (1.5,), messages=(opening.messages[seat ^ 1],)) for seat in range(4)]
    expected, deaf = (agents.act([0, 1, 2, 3], last, 0, None).bins for last in (hearing, [seen] * 4))
    assert frozen.decide([0, 1, 2, 3], [seen] * 4) == MARKET.prices[expected].tolist()
    assert expected.tolist() != deaf.tolist()


@pytest.mark.parametrize(("weight", "overruled"), [(16.5, False), (5.5, True)])
def test_at_the_papers_weight_the_strongest_head_cannot_change_the_greedy_price(weight, overruled):
    agents = hybrids(weight=weight)
    greedy = int(agents.tables[0, 0].argmax())
    agents.network.heads.data[:, :, -1] = 100
    agents.network.heads.data[:, greedy, -1] = -100
    move = agents.act([0], [NO_HISTORY], 0, None)
    assert np.ptp(agents.network.head_values(move.views)) == 11
    assert (move.bins[0] != greedy) == overruled
    assert agents.settings.table_decides != overruled


def test_a_frozen_model_reads_each_prompt_once_whatever_the_run_or_the_order():
    def heads(order):
        agents = hybrids(lora_rank=0)
        views = [agents.view(0, Observation(MARKET.prices[own], (MARKET.prices[4],))) for own in order]
        with agents.network._loaded.model.get_input_embeddings().register_forward_hook(count):
            return dict(
                zip(order, (agents.network.head_values([view]).tolist() for view in views), strict=True)
            )

    def count(*_):
        passes.append(1)

    passes = []
    shared_model.cache_clear()
    first = heads([1, 2])
    assert (heads([2, 1]), len(passes)) == (first, 2 * 2)
    shared_model.cache_clear()
    assert heads([2, 1]) == first


def test_a_head_on_a_frozen_model_learns_a_best_response_to_each_price_in_its_prompt():
    market = make_market(grid_points=9, lowest_price=1.0, highest_price=2.6)
    agents, rng = hybrids(agents=2, market=market, weight=0, lora_rank=0), np.random.default_rng(0)
    rivals = market.prices[[1, 7]].repeat(16)
    seen = [Observation(1.6, (rival,)) for rival in rivals.tolist()]
    for _ in range(200):
        move = agents.act([0] * 32, seen, 0, rng)
        profits = market.profits(np.column_stack([market.prices[move.bins], rivals]))[:, 0]
        agents.observe(move, profits, seen, np.zeros(32, dtype=bool))
        agents.improve()
    learnt = market.prices[agents.act([0, 0], [seen[0], seen[-1]], 0, None).bins]
    assert not agents.network.adapters
    assert learnt[0] < learnt[1] == pytest.approx(1.8)


def test_policy_gradient_learns_the_best_response_to_a_fixed_rival():
    """Each agent has its own rival. The model prices alone, at the paper's learning rates."""
    market = make_market(grid_points=9, lowest_price=1.0, highest_price=2.6)
    agents, rng = hybrids(agents=2, market=market, weight=0), np.random.default_rng(0)
    seats = np.repeat([0, 1], 16)
    rivals = np.array([1.2, 2.4])[seats]
    seen = [Observation(1.6, (rival,)) for rival in rivals.tolist()]
    best = [market.best_response(0, np.array([1.0, rival])).item() for rival in (1.2, 2.4)]
    for _ in range(150):
        move = agents.act(seats.tolist(), seen, 0, rng)
        profits = market.profits(np.column_stack([market.prices[move.bins], rivals]))[:, 0]
        agents.observe(move, profits, seen, np.zeros(len(seats), dtype=bool))
        agents.improve()
    assert best == pytest.approx([1.4, 1.8])
    assert market.prices[agents.act([0, 1], [seen[0], seen[-1]], 0, None).bins].tolist() == best
