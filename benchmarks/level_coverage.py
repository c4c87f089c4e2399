"""How often the level tests' 95% intervals hold the truth.

    python benchmarks/level_coverage.py [--markets N] [--seed N]

The baseline for the overcharge is least squares on the reference period with a moving-block bootstrap that
refits the line. The true gain is that of the best cut within the range of prices that the audit saw.
"""

import argparse
from dataclasses import replace

import numpy as np
import polars as pl

from undercut.audit.build import build_case
from undercut.audit.level.assess import assess_level
from undercut.audit.options import AuditOptions
from undercut.core.results.level import Level
from undercut.core.runner import Runner
from undercut.core.seeds import stream
from undercut.panel.options import ReadOptions
from undercut.panel.read import read_panel
from undercut.scoreboard.registry import select_worlds
from undercut.scoreboard.world import Sample, World
from undercut.scoreboard.worlds.level.sales import steady_history

BLOCK = 6
RESAMPLES = 500


def audited(sample: Sample) -> Level:
    panel = read_panel(sample.prices, ReadOptions.parse(sample.reading))
    case = build_case(panel, AuditOptions.parse(sample.options))
    case = replace(case, markets=tuple(one for one in case.markets if sample.market in (None, one.name)))
    return assess_level(case, Runner())[0].level


def bootstrap_interval(sample: Sample, inside: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    rows = sample.prices if sample.market is None else sample.prices.filter(market=sample.market)
    logs = rows.group_by("time").agg(pl.col("^(price|cost)$").log().mean()).sort("time")
    y, x = logs["price"].to_numpy(), np.column_stack([np.ones(logs.height), logs.drop("time", "price")])
    solver = np.linalg.pinv(x[inside])
    gaps = y - x @ solver @ y[inside]
    starts = rng.integers(inside.sum() - BLOCK + 1, size=(RESAMPLES, len(y) // BLOCK + 1, 1))
    errors = gaps[inside][(starts + np.arange(BLOCK)).reshape(RESAMPLES, -1)[:, : len(y)]]
    misses = (errors - errors[:, inside] @ solver.T @ x.T)[:, ~inside].mean(axis=1)
    return np.expm1(gaps[~inside].mean() - np.quantile(misses, [0.975, 0.025]))


def overcharge_row(world: World, seed: int, markets: int) -> str:
    rows = []
    for number in range(markets):
        rng = stream(seed, world.name, number)
        sample = world.draw(rng)
        test = audited(sample).reference
        assert test and test.plot and sample.level is not None
        low, high = test.overcharge.ci
        plain_low, plain_high = bootstrap_interval(sample, np.array(test.plot.in_reference), rng)
        truth = sample.level
        error = test.overcharge.estimate - truth
        rows.append((low <= truth <= high, plain_low <= truth <= plain_high, error, (high - low) / 2))
    covered, baseline, errors, widths = np.transpose(rows)
    return (
        f"{world.name:24}{covered.mean():8.1%}{baseline.mean():10.1%}{covered.mean() / baseline.mean():7.2f}"
        f"{errors.mean():8.2%}{errors.std():8.2%}{np.median(widths):12.2%}"
    )


def gain_row(cartel: bool, seed: int, markets: int) -> str:
    rows = []
    for number in range(markets):
        rng = stream(seed, "gain", cartel, number)
        trade = steady_history(rng, cartel)
        economy, usual = trade.economy, trade.economy.prices(trade.sympathy)
        for test in audited(trade.record(rng)).deviations:
            assert test.plot
            seller = ord(test.seller) - ord("A")
            prices = np.tile(usual, (200, 1))
            prices[:, seller] *= np.linspace(test.plot.prices[0] / test.price, 1, len(prices))
            profits = ((prices - economy.costs) * economy.sales(prices))[:, seller]
            truth = round(profits.max() / profits[-1] - 1, 6)
            rows.append((test.gain.ci[0] <= truth <= test.gain.ci[1], test.gain.estimate - truth))
    covered, errors = np.transpose(rows)
    name = f"{'cartel' if cartel else 'Nash'}, {len(rows)} sellers"
    return f"{name:24}{covered.mean():8.1%}{'':17}{errors.mean():8.2%}{errors.std():8.2%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--markets", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(f"{'Overcharge':24}{'covers':>8}{'baseline':>10}{'ratio':>7}{'bias':>8}{'sd':>8}{'half-width':>12}")
    for world in select_worlds(["margin-*", "peers-step"]):
        print(overcharge_row(world, arguments.seed, arguments.markets), flush=True)
    print("Deviation gain")
    for cartel in (False, True):
        print(gain_row(cartel, arguments.seed, arguments.markets), flush=True)


if __name__ == "__main__":
    main()
