"""The demo's markets, whose truth is known."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from undercut.core.seeds import derive_seed, stream
from undercut.lab.q_learning import train_to_convergence
from undercut.markets.market import make_market
from undercut.scoreboard.world import Sample
from undercut.scoreboard.worlds import conduct, firms

SEED = 0
PERIODS = 1_200
EXPERIMENTS = 0.02


@dataclass(frozen=True)
class DemoMarket:
    name: str
    truth: str
    prices: pl.DataFrame


def demo_markets() -> Iterator[DemoMarket]:
    worlds = {world.name: world for world in (*conduct.WORLDS, *firms.WORLDS)}
    for name, world in (("competitive", worlds["independent"]), ("copier", worlds["copier-fast"])):
        yield DemoMarket(name, world.summary, world.draw(stream(SEED, name)).prices)
    yield _chains(worlds["chains-copier-towns"].draw(stream(SEED, "chain")))
    trained = train_to_convergence(make_market(grid_points=15, grid_margin=0.1), derive_seed(SEED, "quiet"))
    truth = (
        f"The lab trained two Q-learners for {trained.rounds:,} rounds. With no word between them, they "
        f"settled {trained.level:.0%} of the way from competitive to monopoly profit."
    )
    yield DemoMarket("quiet", truth, trained.frame(PERIODS, EXPERIMENTS, stream(SEED, "quiet", "play")))


def _chains(sample: Sample) -> DemoMarket:
    (pair,) = sample.copying or ()
    chains, towns = (sample.prices[column].n_unique() for column in ("owner", "market"))
    truth = (
        f"{chains} chains trade in {towns} towns. {pair.follower} copies {pair.leader} wherever they meet."
    )
    return DemoMarket("chain", truth, sample.prices)
