"""How often the overcharge and the gain that a certificate rules out are truly ruled out.

    python benchmarks/level_bounds.py [--markets N] [--seed N]

Each market gets a whole audit. The true gain is that of the best lasting cut, by any seller tested, within
the depth that the bound states. It is worked out from the demand that the market was simulated with.
"""

import argparse
from collections import Counter, defaultdict
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from undercut.audit.build import build_case
from undercut.audit.options import AuditOptions
from undercut.audit.run import judge_case
from undercut.core.results.level import Level
from undercut.core.runner import IN_THIS_THREAD
from undercut.scoreboard.draw import draw_file
from undercut.scoreboard.registry import select_worlds
from undercut.scoreboard.world import Sample, World
from undercut.scoreboard.worlds.level.sales import MarketHistory

WORLDS = ["nash-*", "cartel-*", "margin-*", "peers-*"]
CUTS_TRIED = 20
COLUMNS = (
    "markets",
    "findings",
    "certificates",
    "with bound",
    "bound true",
    "any bound",
    "any true",
    "steps",
)


def true_gain(history: MarketHistory, level: Level) -> float:
    assert level.gain_bound
    prices = replace(history, experiments=0 * history.experiments).prices()
    factors, gains = 1 - np.linspace(0, level.gain_bound.cut, CUTS_TRIED), [0.0]
    for test in level.deviations:
        seller = ord(test.seller) - ord("A")
        tried = np.tile(prices, (CUTS_TRIED, 1, 1))
        tried[..., seller] *= factors[:, None]
        profits = ((tried - history.costs) * history.economy.sales(tried, history.appeal))[..., seller].sum(1)
        gains.append(profits.max() / profits[0] - 1)
    return max(gains)


def group_of(sample: Sample, has_sales: bool) -> str:
    level = sample.level or 0.0
    if sample.truth == "competitive":
        return f"{'sales' if has_sales else 'comparison'}: competitive"
    if has_sales:
        return f"sales: Δ {'under 0.15' if level < 0.15 else '0.15 to 0.5' if level < 0.5 else 'from 0.5'}"
    return f"comparison: overcharge {'under 5%' if level < 0.05 else 'from 5%'}"


def tally(world: World, seed: int, number: int) -> tuple[str, Counter[str]]:
    with patch.object(MarketHistory, "record", autospec=True, side_effect=MarketHistory.record) as record:
        panel, side, sample = draw_file(world, seed, number)
    history = record.call_args.args[0] if record.called else None
    case = build_case(panel, AuditOptions.parse(sample.options), side)
    case = replace(case, outcome_only=True, scored_market=sample.market)
    result = judge_case(case, panel, side, IN_THIS_THREAD)
    (market,) = (one for one in result.markets if sample.market in (None, one.market))
    level, held = market.level, []
    if level.overcharge_bound and sample.level is not None:
        held.append(sample.level <= level.overcharge_bound.at_most)
    if level.gain_bound and history:
        held.append(true_gain(history, level) <= level.gain_bound.at_most)
    certified, bounded, true = market.outcome == "certificate", bool(held), bool(held) and all(held)
    step = any(flag.name == "common_step" for flag in market.flags)
    marks = (
        1,
        market.outcome == "findings",
        certified,
        certified and bounded,
        certified and true,
        bounded,
        true,
        step,
    )
    return group_of(sample, history is not None), Counter(dict(zip(COLUMNS, map(int, marks), strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--markets", type=int, default=40, help="from each world")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for world in select_worlds(WORLDS):
        if world.name == "nash-on-grid":  # Its demand is not that of a `MarketHistory`.
            continue
        for number in range(arguments.markets):
            group, marks = tally(world, arguments.seed, number)
            totals[group].update(marks)
            if marks["any bound"] > marks["any true"]:
                print(
                    f"false bound: {world.name} {number}{', certified' * marks['certificates']}", flush=True
                )
    print(f"{'':34}" + "".join(f"{name:>13}" for name in COLUMNS))
    for group, counts in sorted(totals.items()):
        print(f"{group:34}" + "".join(f"{counts[name]:13}" for name in COLUMNS))


if __name__ == "__main__":
    main()
