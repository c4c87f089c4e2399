"""Q-learning with no tuning at all, for the kernels to be held against."""

from dataclasses import replace

import numpy as np

from undercut.agents.qlearning.exploration import GREEDY, Exploration
from undercut.agents.states import States, initial_values
from undercut.core.seeds import derive_seed
from undercut.lab.population import MarketSimulator


def draws(market, agent, seats, seed):
    exploration = Exploration(agent, len(market.prices), seats, derive_seed(seed, "exploration"))
    while True:
        yield exploration.take(1)[0].tolist()


def first_tables(market, agent, agents, states):
    start = initial_values(market, agent.discount) * (agent.initial != "zero")
    return np.array([np.tile(start[index % market.firms], (states, 1)) for index in range(agents)])


def simultaneous(market, agent, population, seed, rounds, patience=None):
    """The tables, and the number of rounds played."""
    arena, states = (
        MarketSimulator(market, population, seed),
        States(market, agent.memory, agent.buckets, population.visible),
    )
    tables = first_tables(market, agent, arena.agents, states.count)
    rate, discount = agent.learning_rate, agent.discount
    state_of, stable = {}, 0
    for now, drawn in zip(range(rounds), draws(market, agent, len(arena.turns()), seed), strict=False):
        turns = arena.turns()
        seats = [(turn.market * market.firms // arena.agents, turn.agent) for turn in turns]
        rows = [tables[seat[1], state_of.get(seat, 0)] for seat in seats]
        bins = [row.argmax() if draw == GREEDY else draw for row, draw in zip(rows, drawn, strict=True)]
        played = arena.step(market.prices[bins])
        stable += 1
        for turn, seat, row, choice, seen in zip(turns, seats, rows, bins, played.observations, strict=True):
            state, before, targets = state_of.get(seat, 0), row.argmax(), {}
            for option in range(len(row)) if agent.update == "synchronous" else [choice]:
                prices = played.prices[turn.market].copy()
                prices[turn.firm] = market.prices[option]
                imagined = seen if seen.own_price is None else replace(seen, own_price=prices[turn.firm])
                future = tables[turn.agent, states.after(state, imagined)].max()
                profit = market.profits(prices)[turn.firm]
                targets[option] = (1 - rate) * row[option] + rate * profit + rate * discount * future
            row[list(targets)] = list(targets.values())
            state_of[seat] = states.after(state, seen)
            stable *= row.argmax() == before
        if stable == patience:
            return tables, now + 1
    return tables, rounds


def alternating(market, agent, seed, rounds):
    tables = first_tables(market, agent, 2, len(market.prices))
    rate, discount = agent.learning_rate, agent.discount
    payoffs = rate * market.payoffs.reshape(len(market.prices), -1, 2)
    bins, last = [0, 0], {}
    for now, (draw,) in zip(range(rounds), draws(market, agent, 1, seed), strict=False):
        firm = now % 2
        state = bins[1 - firm]
        if firm in last:
            earlier, first_profit = last[firm]
            reward = first_profit + discount * payoffs[*bins, firm]
            future = rate * discount * discount * tables[firm, state].max()
            tables[firm, earlier, bins[firm]] = (
                (1 - rate) * tables[firm, earlier, bins[firm]] + reward + future
            )
        bins[firm] = tables[firm, state].argmax() if draw == GREEDY else draw
        last[firm] = state, payoffs[*bins, firm]
    return tables
