"""Measures who follows whom straight from a file's rows, with no help from the audit."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
import polars as pl

from undercut.core.seeds import stream
from undercut.scoreboard.registry import all_worlds

MINUTE, HOUR, DAY, WEEK = 60, 3_600, 86_400, 604_800


def draw(name, markets):
    return [all_worlds()[name].draw(stream(0, name, number)) for number in range(markets)]


@dataclass
class Seller:
    name: str
    times: np.ndarray
    levels: np.ndarray

    def at(self, times):
        return self.levels[np.maximum(np.searchsorted(self.times, times, side="right") - 1, 0)]


def sellers(prices):
    rows = prices.sort("seller", "time").with_columns(pl.col("time").dt.epoch("s"), pl.col("price").log())
    return [
        Seller(one["seller"][0], one["time"].to_numpy(), one["price"].to_numpy())
        for one in rows.partition_by("seller")
    ]


def pairs(sample):
    return list(permutations(sellers(sample.prices), 2))


def answers(leader, follower, window, direction=1, shift=0):
    """For each rise or cut, whether the follower matched a quarter of it within the window after it."""
    steps = np.diff(leader.levels) * direction
    times, steps = leader.times[1:][steps >= 0.002] + shift, steps[steps >= 0.002]
    inside = (times + window[0] > follower.times[0]) & (times + window[1] <= follower.times[-1])
    moved = (follower.at(times + window[1]) - follower.at(times + window[0])) * direction
    return (moved >= steps / 4)[inside]


def excess(chosen, window, direction=1, shift=WEEK):
    """The share of moves answered in these pairs, less the share answered `shift` earlier or later."""
    actual = np.concatenate([answers(*pair, window, direction) for pair in chosen])
    chance = np.concatenate(
        [answers(*pair, window, direction, by) for pair in chosen for by in (-shift, shift)]
    )
    return actual.mean() - chance.mean()


def strongest(sample, window, direction=1, shift=WEEK):
    return max(pairs(sample), key=lambda pair: excess([pair], window, direction, shift))


def rises(prices):
    """A row for each rise: its firm, item, time and size."""
    item = pl.concat_str(pl.lit(""), *(name for name in ("market", "product") if name in prices.columns))
    rows = prices.with_columns(firm="owner" if "owner" in prices.columns else "seller", item=item)
    size = pl.col("price").log().diff().over("seller", "item")
    return rows.sort("time").select("firm", "item", "time", size=size).filter(pl.col("size") >= 0.002)


def copied_share(moves, leader, follower, window, shift):
    """Of the leader's rises in shared items, those with an answer of about their size in the window."""
    answers = moves.filter(firm=follower)
    led = moves.filter(firm=leader).join(answers, on="item", how="semi").with_row_index()
    wait, ratio = pl.col("time_right") - pl.col("time") - shift, pl.col("size_right") / pl.col("size")
    answered = led.join(answers, on="item").filter(
        wait > 0 * window, wait <= window, ratio.is_between(0.6, 1.4)
    )
    return answered["index"].n_unique() / led.height
