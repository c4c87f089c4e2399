"""Seated agents in a market with state, beside the plain compiled loop in a market with none."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from learner import plain_run

from undercut import CompiledPricer, built_in_agent
from undercut.agents.qlearning.settings import QSettings
from undercut.lab.population import PopulationSettings
from undercut.lab.seats.settings import lineup_of
from undercut.lab.seats.training import Trainer
from undercut.markets.market import make_market

REPEATS = 5
GRID = {"grid_points": 15, "grid_margin": 0.1}
MOVING_COST = GRID | {"cost_shifts": (0, 0.1), "cost_persistence": 0.9}


class PlainLearner(CompiledPricer):
    """Q-learning as a user would write it. Its indices are checked."""

    def __init__(self, market, rng):
        bins = len(market.prices)
        super().__init__(market, rng, np.full((bins * bins * market.signals, bins), 6.0), memory=[0, 0, 1])

    @staticmethod
    def choose(seen, memory, table):
        bins = table.shape[1]
        row, best, highest = (seen.signal * bins + seen.own_bin) * bins + seen.rival_bins[0], 0, -1.0
        for choice in range(bins):
            if table[row, choice] > highest:
                best, highest = choice, table[row, choice]
        if seen.learning:
            before, choice = int(memory[0]), int(memory[1])
            table[before, choice] += 0.15 * (seen.profit + 0.95 * highest - table[before, choice])
            best = int(seen.draw / memory[2] * bins) if seen.draw < memory[2] else best
        memory[0], memory[1], memory[2] = row, best, memory[2] * (1 - 4e-6)
        return best


class Undercutter:
    def __init__(self, market, rng):
        self.floor, self.ceiling = float(market.prices[1]), float(market.prices[-2])

    def price(self, observation):
        if observation.rival_prices is None or min(observation.rival_prices) - 0.01 < self.floor:
            return self.ceiling
        return min(observation.rival_prices) - 0.01


def seated(factories: tuple[Callable, Callable], rounds: int, seed: int) -> int:
    Trainer(lineup_of(MOVING_COST), PopulationSettings(), seed, factories=factories).train(rounds)
    return rounds


def periods_per_second(run: Callable[[int], int], seed: int) -> float:
    started = time.process_time()
    return run(seed) / (time.process_time() - started)


if __name__ == "__main__":
    learner = built_in_agent("q-learning")
    runs = {
        "Plain compiled loop, no state": partial(plain_run, make_market(**GRID), QSettings()),
        "Two Q-learners": partial(seated, (learner, learner), 2_000_000),
        "Two of a user's compiled learners": partial(seated, (PlainLearner, PlainLearner), 2_000_000),
        "A Python class and a Q-learner": partial(seated, (Undercutter, learner), 50_000),
        "Two Python classes": partial(seated, (Undercutter, Undercutter), 50_000),
    }
    # The best of several passes leaves out compilation and other programs' interference.
    speeds = np.max(
        [[periods_per_second(run, seed) for run in runs.values()] for seed in range(REPEATS)], axis=0
    )
    print("Million periods per CPU-second, and the ratio to the plain loop")
    for name, speed in zip(runs, speeds, strict=True):
        print(f"{name:35} {speed / 1e6:7.2f} {speed / speeds[0]:7.3f}")
