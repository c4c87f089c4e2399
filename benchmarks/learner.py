"""The Q-learner's speed beside a plain compiled loop, and its memory."""

import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numba
import numpy as np

from undercut.agents.qlearning.settings import QSettings
from undercut.agents.states import initial_values
from undercut.core.runner import open_runner
from undercut.lab.design import load_design
from undercut.lab.engine import Context
from undercut.lab.q_learning import CALVANO_PATIENCE, train_to_convergence
from undercut.lab.study import play
from undercut.markets.market import Market, make_market

REPEATS = 3

# Firms, prices, rounds of memory, and the runs that are timed.
SETTINGS = ((2, 15, 1, 8), (2, 8, 1, 8), (2, 33, 1, 3), (3, 15, 1, 2), (2, 15, 2, 1))


@numba.njit(nogil=True)
def plain_loop(start, payoffs, memory, rate, discount, decay, patience, seed):
    """Q-learning as it is usually written: a library generator, and a scan for every maximum."""
    np.random.seed(seed)  # noqa: NPY002
    firms, bins = start.shape
    states = len(payoffs) ** memory
    values = np.empty((firms, states, bins))
    for firm in range(firms):
        values[firm] = start[firm]
    choices, greedy = np.zeros(firms, np.int64), np.zeros(firms, np.int64)
    state, stable, rounds, exploration, fading = 0, 0, 0, 1.0, np.exp(-decay)
    while stable < patience:
        profile = 0
        for firm in range(firms):
            greedy[firm] = choices[firm] = scan(values, firm, state)
            if np.random.random() < exploration:  # noqa: NPY002
                choices[firm] = np.random.randint(bins)  # noqa: NPY002
            profile = profile * bins + choices[firm]
        after = (state * len(payoffs) + profile) % states
        stable += 1
        for firm in range(firms):
            target = payoffs[profile, firm] + discount * values[firm, after, scan(values, firm, after)]
            values[firm, state, choices[firm]] += rate * (target - values[firm, state, choices[firm]])
            if scan(values, firm, state) != greedy[firm]:
                stable = 0
        state, rounds, exploration = after, rounds + 1, exploration * fading
    return rounds


@numba.njit(forceinline=True)
def scan(values, firm, state):
    best, highest = 0, values[firm, state, 0]
    for choice in range(1, values.shape[2]):
        if values[firm, state, choice] > highest:
            best, highest = choice, values[firm, state, choice]
    return best


def plain_run(market: Market, agent: QSettings, seed: int) -> int:
    rates = (agent.learning_rate, agent.discount, agent.exploration_decay)
    start = initial_values(market, agent.discount)
    return plain_loop(start, market.payoffs, agent.memory, *rates, CALVANO_PATIENCE, seed)


def tuned_run(market: Market, agent: QSettings, seed: int) -> int:
    return train_to_convergence(market, seed, agent).rounds


def periods_per_second(run: Callable[[int], int], runs: int) -> float:
    started = time.process_time()
    return sum(map(run, range(runs))) / (time.process_time() - started)


def compare_speed() -> None:
    print("Million periods per CPU-second, to convergence")
    print("firms  prices  memory   plain   tuned   ratio")
    for firms, bins, memory, runs in SETTINGS:
        market, agent = make_market(firms=firms, grid_points=bins, grid_margin=0.1), QSettings(memory=memory)
        learners = [partial(run, market, agent) for run in (plain_run, tuned_run)]
        # The best of several passes leaves out compilation and other programs' interference.
        speeds = [[periods_per_second(run, runs) / 1e6 for run in learners] for _ in range(REPEATS)]
        plain, tuned = np.max(speeds, axis=0)
        print(f"{firms:5}  {bins:6}  {memory:6}  {plain:6.1f}  {tuned:6.1f}  {tuned / plain:5.1f}x")


def peak_megabytes(rounds: int) -> float:
    design = load_design("partners", {"blocks": 1, "rounds": rounds})
    with open_runner(1) as runner:
        tracemalloc.start()
        play(design, Context(runner))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return peak / 1e6


def compare_memory() -> None:
    _, short, long = map(peak_megabytes, (1_000, 200_000, 2_000_000))
    print(f"\nPeak memory of partners runs: {short:.1f} MB at 200,000 rounds, {long:.1f} MB at 2,000,000")
    print(f"Growth: {long / short:.2f}x")


if __name__ == "__main__":
    compare_speed()
    compare_memory()
