"""Grocers with several stores and products, who run advertised promotions that buyers stock up on."""

from functools import partial

import numpy as np
import polars as pl
from numpy.random import Generator

from undercut.core.arrays import Floats
from undercut.scoreboard.world import Sample, World
from undercut.scoreboard.worlds.level.records import autoregression, logit_shares
from undercut.scoreboard.worlds.tracks import log_uniform, whole

ROUNDS = 200
CARTEL_PROFIT_WEIGHT = (0.6, 1.0)


_shares = partial(logit_shares, axis=(-2, -1))
"""Over the last two axes, which are firm and product."""


def _regular_prices(qualities: Floats, costs: Floats, scale: float, profit_weight: float) -> Floats:
    """Each firm maximises the profit of its whole range, plus `profit_weight` times its rivals'."""
    margins = np.full(costs.shape, scale)
    for _ in range(ROUNDS):
        own = (_shares(qualities - (costs - 1 + margins) / scale) * margins).sum(axis=-1, keepdims=True)
        wanted = scale + (1 - profit_weight) * own + profit_weight * own.sum(axis=-2, keepdims=True)
        margins = (margins + wanted) / 2
    return np.asarray(costs + margins)


def _draw(rng: Generator, cartel: bool, recorded: bool) -> Sample:
    """Arrays are [week, town, firm, product]. A firm's promotions run in all its stores at once."""
    weeks, towns, firms, products = whole(rng, 104, 156), whole(rng, 1, 6), whole(rng, 2, 3), whole(rng, 1, 4)
    shape, scale = (weeks, 1, firms, products), log_uniform(rng, (0.2, 0.4))
    qualities = rng.uniform(3, 4) - np.log(firms * products) + rng.normal(0, 0.3, (firms, products))
    # Suppliers change their list prices a few times a year, and only then is a product repriced.
    listed = np.maximum.accumulate((rng.random(shape) < 0.06) * np.arange(weeks)[:, None, None, None])
    costs = np.exp(np.take_along_axis(autoregression(rng, shape, 0.97, 0.05), listed, axis=0))
    profit_weight = rng.uniform(*CARTEL_PROFIT_WEIGHT) if cartel else 0.0
    regular = np.take_along_axis(_regular_prices(qualities, costs, scale, profit_weight), listed, axis=0)

    offered = rng.random(shape) < rng.uniform(0.1, 0.3)
    depth = offered * rng.uniform(0.06, 0.25, shape)
    featured = offered & (rng.random(shape) < 0.3 + 2.5 * depth)
    prices = np.round(2 * regular * (1 - depth), 2) / 2 + np.zeros((towns, 1, 1))
    taste = rng.normal(0, 0.1, (towns, firms, products)) + autoregression(rng, shape, 0.8, 0.05)
    lift = rng.uniform(0.2, 0.8) * featured + rng.uniform(0, 0.2) * offered
    brought_forward = rng.uniform(0, 0.8) * (depth - np.roll(depth, 1, axis=0))
    season = 0.15 * np.sin(2 * np.pi * np.arange(weeks) / 52 + rng.uniform(0, 7))[:, None, None, None]
    buyers = log_uniform(rng, (200, 5_000)) * rng.lognormal(0, 0.4, (towns, 1, 1))
    noise = season + brought_forward + rng.normal(0, rng.uniform(0.05, 0.2), prices.shape)
    sold = rng.poisson(buyers * _shares(qualities + taste + lift - (prices - 1) / scale) * np.exp(noise))

    week, town, firm, product = np.indices(prices.shape).reshape(4, -1)
    columns = {"price": 2 * prices, "cost": (2 * costs).round(3), "quantity": sold}
    table = pl.DataFrame(
        {
            "time": np.datetime64("2021-01-04") + 7 * week,
            "market": np.char.add("Town ", town.astype(str)),
            "owner": np.char.add("Grocer ", firm.astype(str)),
            "seller": np.char.add("Store ", (10 * town + firm).astype(str)),
            "product": np.char.add("Product ", product.astype(str)),
            **{
                name: np.broadcast_to(values, prices.shape).ravel().astype(float)
                for name, values in (columns | {"feature": featured} if recorded else columns).items()
            },
        }
    )
    reading = {"control": "feature"} if recorded else {}
    return Sample(table, "coordinated" if cartel else "competitive", reading=reading, enough=False)


def _world(name: str, summary: str, cartel: bool = False, recorded: bool = True) -> World:
    return World(f"promotions-{name}", summary, partial(_draw, cartel=cartel, recorded=recorded), "level")


WORLDS = (
    _world("nash", "Competing grocers, whose featured offers are on file as a control."),
    _world("unrecorded", "The same, with nothing on file about the advertising.", recorded=False),
    _world(
        "cartel",
        "Grocers who fix their regular prices and go on promoting, with features on file.",
        cartel=True,
    ),
)
