"""The demo's markets, whose truth is known."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.random import Generator

from undercut.core.seeds import derive_seed, stream
from undercut.lab.q_learning import train_to_convergence
from undercut.markets.market import make_market
from undercut.scoreboard.world import Sample
from undercut.scoreboard.worlds import conduct, firms
from undercut.scoreboard.worlds.tracks import DAY, Setting, independent_sellers

SEED = 0
PERIODS = 1_200
EXPERIMENTS = 0.02
RIVALS = ("Alder", "Birch", "Cedar", "Dogwood", "Elm")
BOT_DELAY_S = (30, 120)


@dataclass(frozen=True)
class DemoMarket:
    name: str
    truth: str
    prices: pl.DataFrame


def demo_markets() -> Iterator[DemoMarket]:
    worlds = {world.name: world for world in (*conduct.WORLDS, *firms.WORLDS)}
    for name, world in (("competitive", worlds["independent"]), ("copier", worlds["copier-fast"])):
        yield DemoMarket(name, world.summary, world.draw(stream(SEED, name)).prices)
    yield _averaging_bot(stream(SEED, "average"))
    yield _chains(worlds["chains-copier-towns"].draw(stream(SEED, "chain")))
    trained = train_to_convergence(make_market(grid_points=15, grid_margin=0.1), derive_seed(SEED, "quiet"))
    truth = (
        f"The lab trained two Q-learners for {trained.rounds:,} rounds. With no word between them, they "
        f"settled {trained.level:.0%} of the way from competitive to monopoly profit."
    )
    yield DemoMarket("quiet", truth, trained.frame(PERIODS, EXPERIMENTS, stream(SEED, "quiet", "play")))


def _averaging_bot(rng: Generator) -> DemoMarket:
    tracks = independent_sellers(rng, Setting(180 * DAY, 0.02), (0.3, 0.6), len(RIVALS))
    logs = {
        name: (track.times, np.round(50 * np.exp(track.values), 2))
        for name, track in zip(RIVALS, tracks, strict=True)
    }
    moved = np.unique(np.concatenate([track.times for track in tracks]))
    looked = np.sort(moved + rng.uniform(*BOT_DELAY_S, len(moved)))
    seen = [prices[times.searchsorted(looked, "right") - 1] for times, prices in logs.values()]
    logs["Bot"] = looked, np.array(seen).mean(axis=0).round(2)
    rows = pl.concat(
        pl.DataFrame({"time": times.round().astype(int), "seller": name, "price": prices})
        for name, (times, prices) in logs.items()
    )
    dated = rows.with_columns(time=pl.datetime(2024, 1, 1) + pl.duration(seconds="time"))
    truth = (
        "Five shops ignore each other. Bot charges the mean of their prices, within two minutes of a change."
    )
    return DemoMarket("average", truth, dated.sort("time", "seller"))


def _chains(sample: Sample) -> DemoMarket:
    (pair,) = sample.copying or ()
    chains, towns = (sample.prices[column].n_unique() for column in ("owner", "market"))
    truth = (
        f"{chains} chains trade in {towns} towns. {pair.follower} copies {pair.leader} wherever they meet."
    )
    return DemoMarket("chain", truth, sample.prices)
