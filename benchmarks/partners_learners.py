"""Other guesses at the partners paper's learner, each scored against the paper's Tables 5 to 7.

python benchmarks/partners_learners.py [--seed N] [--blocks N] [NAME ...]

A name such as "remembers+stale" combines alternatives. The misfit is the mean of z², where z is the distance
from a published figure in standard errors. The paper's own learner would score near 1.
"""

import argparse
from typing import NamedTuple

import numba
import numpy as np

from undercut.agents.states import States, initial_values
from undercut.core.seeds import derive_seed, stream
from undercut.lab.population import PopulationSettings, Seating, partner_lineups
from undercut.markets.market import make_market
from undercut.probes.battery import coupling_measures, probe
from undercut.probes.players import TablePlayers
from undercut.probes.settings import ProbeSettings

MARKET = make_market()
AGENTS, CHECKPOINTS, ROUNDS_EACH = 4, 8, 1_000
RATE, DISCOUNT = 0.15, 0.95
PAPER_STATES, PAPER_BLOCKS = 21, 5
CELLS = [(matching, rival) for rival in ("visible", "hidden") for matching in ("fixed", "shuffled")]
PUBLISHED = {
    "level": (0.661, 0.365, 0.571, 0.141),
    "final": (0.773, 0.308, 0.667, 0.036),
    "enforcement_net": (1.28, 6.43, np.nan, np.nan),
    "pattern": (0.34, 0.35, np.nan, np.nan),
    "partner_correlation": (0.905, 0.910, 0.920, 0.988),
    "coupling": (0.013, 0.001, 0.170, -0.001),
    "coupling_residual": (0.16, np.nan, 1.04, np.nan),
}
COUPLING = ("partner_correlation", "coupling", "coupling_residual")


class Learner(NamedTuple):
    """The defaults are the lab's learner."""

    start: float = np.nan
    """Every value at first. NaN stands for each price's value against a random rival."""
    stale: bool = False
    """Whether all of a round's targets come from the tables as they stood before it."""
    last_wins: bool = False
    """Whether, of the seats that update one entry in a round, only the last counts."""
    averaged: bool = False
    """Whether those seats take one step together, towards their mean target."""
    terminal: bool = False
    """Whether an episode's last round has no future."""
    continuing: bool = False
    """Whether that round's future is the state that its prices led to."""
    remembers: bool = False
    """Whether a new episode starts in that state too."""
    inherits: bool = False
    """Whether an agent starts it in the state of the seat that it takes."""
    random_start: bool = False
    """Whether a new episode starts from random prices."""
    whole_table: bool = False
    """Whether tables are correlated over all 21 states, including those that the cell never reaches."""


ALTERNATIVES = {
    "resets": {},
    "whole-table": {"whole_table": True},
    "zero-start": {"start": 0.0},
    "high-start": {"start": MARKET.benchmark_profits[1, 0] / (1 - DISCOUNT)},
    "nash-start": {"start": MARKET.nash_profit / (1 - DISCOUNT)},
    "stale": {"stale": True},
    "last-wins": {"stale": True, "last_wins": True},
    "averaged": {"stale": True, "averaged": True},
    "terminal": {"terminal": True},
    "continuing": {"continuing": True},
    "remembers": {"continuing": True, "remembers": True},
    "inherits": {"continuing": True, "inherits": True},
    "random-start": {"continuing": True, "random_start": True},
}


@numba.njit
def train(learner, tables, seats, states, ends, next_seats, payoffs, after, first_round, rng):
    """`seats` and `states` are [group, seat], and `after` is the next state, [own bin, rival's bin]."""
    bins, ending = len(payoffs), 0
    best, top = np.zeros(tables.shape[:2], np.int64), np.zeros(tables.shape[:2])
    for agent, state in np.ndindex(best.shape):
        best[agent, state], top[agent, state] = tables[agent, state].argmax(), tables[agent, state].max()
    chosen, following, errors = np.zeros_like(seats), np.zeros_like(seats), np.zeros(seats.shape)
    visits = np.zeros(tables.shape, np.int64)
    for now in range(len(ends)):
        exploration = 0.3 * 0.9994 ** (first_round + now)
        for group, seat in np.ndindex(seats.shape):
            agent, state, draw = seats[group, seat], states[group, seat], rng.random()
            chosen[group, seat] = int(draw / exploration * bins) if draw < exploration else best[agent, state]
            visits[agent, state, chosen[group, seat]] += 1
        for step in range(1 + learner.stale):
            for group, seat in np.ndindex(seats.shape):
                agent, state, own = seats[group, seat], states[group, seat], chosen[group, seat]
                rival, over, row = chosen[group, seat ^ 1], ends[now, group], tables[agent, state]
                if step == 0:
                    following[group, seat] = after[own, rival]
                    future = top[agent, 0 if over and not learner.continuing else after[own, rival]]
                    errors[group, seat] = payoffs[own, rival] + DISCOUNT * future * (
                        1 - over * learner.terminal
                    )
                    errors[group, seat] -= row[own] * (learner.last_wins or learner.averaged)
                if step == learner.stale:
                    if learner.averaged:
                        row[own] += RATE * errors[group, seat] / visits[agent, state, own]
                    elif learner.last_wins:
                        visits[agent, state, own] -= 1
                        row[own] += RATE * errors[group, seat] * (visits[agent, state, own] == 0)
                    else:
                        row[own] += RATE * (errors[group, seat] - row[own])
                    if row[own] > top[agent, state]:
                        best[agent, state] = own
                    elif own == best[agent, state] and row[own] < top[agent, state]:
                        best[agent, state] = row.argmax()
                    top[agent, state] = row[best[agent, state]]
        for group, seat in np.ndindex(seats.shape):
            visits[seats[group, seat], states[group, seat], chosen[group, seat]] = 0
            states[group, seat] = following[group, seat]
        for group in np.flatnonzero(ends[now]):
            own_states, drawn = np.zeros(AGENTS, np.int64), rng.integers(0, bins, AGENTS)
            for seat in range(AGENTS):
                own_states[seats[group, seat]] = states[group, seat] * learner.remembers
            for seat in range(AGENTS):
                agent = seats[group, seat] = next_seats[ending, seat]
                restart = after[drawn[seat], drawn[seat ^ 1]]
                if not learner.inherits:
                    states[group, seat] = restart if learner.random_start else own_states[agent]
            ending += 1


def one_run(learner: Learner, matching: str, rival: str, seed: int) -> list[float]:
    population = PopulationSettings(
        agents=AGENTS, markets=16, episode_end=0.02, matching=matching, rival=rival
    )
    seating, rows = Seating(MARKET, population, seed), States(MARKET, buckets=4, visible=population.visible)
    start = initial_values(MARKET, DISCOUNT)[0] if np.isnan(learner.start) else learner.start
    bins, rng = len(MARKET.prices), stream(seed, "prices")
    tables = np.zeros((AGENTS, PAPER_STATES, bins)) + start
    seats, states = seating.first.copy(), np.zeros_like(seating.first)
    payoffs, after = (values[:, 0].reshape(bins, bins).copy() for values in (MARKET.payoffs, rows.views))
    greedy = []
    for checkpoint in range(CHECKPOINTS):
        episodes = map(np.ascontiguousarray, seating.advance(ROUNDS_EACH))
        train(learner, tables, seats, states, *episodes, payoffs, after, checkpoint * ROUNDS_EACH, rng)
        greedy += list(tables[:, : rows.count].argmax(axis=-1))
    players = TablePlayers.of(rows, np.array(greedy), partner_lineups(len(greedy), MARKET.firms))
    points = probe(players, ProbeSettings(run=("cut",))).measures
    figures = {name: values.mean() for name, values in points.items()} | {
        "final": points["level"][-2:].mean()
    }
    figures |= coupling_measures(tables if learner.whole_table else tables[:, : rows.count], MARKET.firms)
    return [figures[name] for name in PUBLISHED]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(ALTERNATIVES))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--blocks", type=int, default=30)
    options = parser.parse_args()
    seeds = [derive_seed(options.seed, "block", block) for block in range(options.blocks)]
    published, of_tables = np.array(list(PUBLISHED.values())), np.isin(list(PUBLISHED), COUPLING)
    print("Cells:", "; ".join(", ".join(cell) for cell in CELLS))
    for name in options.names:
        learner = Learner(**{k: v for part in name.split("+") for k, v in ALTERNATIVES[part].items()})
        runs = np.array([[one_run(learner, *cell, seed) for seed in seeds] for cell in CELLS])
        ours, errors = (
            runs.mean(axis=1).T,
            runs.std(axis=1, ddof=1).T * (1 / PAPER_BLOCKS + 1 / len(seeds)) ** 0.5,
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            squares = ((ours - published) / errors) ** 2
        play, tables = np.nanmean(squares[~of_tables]), np.nanmean(squares[of_tables])
        print(f"{name}: misfit {play:.1f} on play and {tables:.1f} on tables")
        for figure, row in zip(PUBLISHED, ours, strict=True):
            print(f"  {figure:20}", *(f"{value:7.3f}" for value in row), flush=True)


if __name__ == "__main__":
    main()
