"""The lab's own markets: frozen Q-learners who try a random price in 2% of 1,200 periods."""

import numpy as np
import polars as pl
from numpy.random import Generator

from undercut.core.arrays import Floats
from undercut.lab.q_learning import Trained, train_partners, train_to_convergence
from undercut.markets.market import Market, make_market
from undercut.scoreboard.world import Sample, World
from undercut.scoreboard.worlds.level_records import PROFIT_LEVEL, Books, truth_at
from undercut.scoreboard.worlds.tracks import log_uniform

PERIODS = 1_200
EXPERIMENTS = 0.02
SALES_NOISE = (0.02, 0.1)
CALVANO_GRID = {"grid_points": 15, "grid_margin": 0.1}


def _logit_market(rng: Generator) -> Market:
    """Less or more differentiated than Calvano's, with unequal firms half of the time."""
    unlike = rng.choice([0.0, 0.05])
    return make_market(
        mu=rng.uniform(0.1, 0.35),
        quality=tuple(rng.uniform(1.8, 2.6) + unlike * rng.uniform(-1, 1, 2)),
        cost=tuple(rng.uniform(0.6, 1.1) + unlike * rng.uniform(-1, 1, 2)),
        **CALVANO_GRID,
    )


def _linear_market(rng: Generator) -> Market:
    cross, intercept = rng.uniform(0.4, 0.75), rng.uniform(1.0, 3.0)
    return make_market(demand="linear", intercept=intercept, cross=cross, **CALVANO_GRID)


def _table(rng: Generator, market: Market, prices: Floats) -> pl.DataFrame:
    sold = market.quantities(prices) * rng.lognormal(0, log_uniform(rng, SALES_NOISE), prices.shape)
    return Books.draw(rng, days=1).table(prices, market.costs, quantity=sold)


def _played(rng: Generator, trained: Trained) -> Sample:
    prices = trained.history(PERIODS, EXPERIMENTS, rng)["price"][0]
    return Sample(_table(rng, trained.players.market, prices), truth_at(trained.level), level=trained.level)


def _seed(rng: Generator) -> int:
    return int(rng.integers(2**62))


def _calvano(rng: Generator) -> Sample:
    return _played(rng, train_to_convergence(make_market(**CALVANO_GRID), _seed(rng)))


def _other_logit(rng: Generator) -> Sample:
    return _played(rng, train_to_convergence(_logit_market(rng), _seed(rng)))


def _linear(rng: Generator) -> Sample:
    return _played(rng, train_to_convergence(_linear_market(rng), _seed(rng)))


def _hidden_partners(rng: Generator) -> Sample:
    return _played(rng, train_partners(make_market(), _seed(rng), matching="fixed", rival="hidden"))


def _nash(rng: Generator) -> Sample:
    markets = (make_market(**CALVANO_GRID), make_market(), _logit_market(rng), _linear_market(rng))
    market = markets[rng.integers(len(markets))]
    shape = (PERIODS, market.firms)
    prices = np.where(rng.random(shape) < EXPERIMENTS, rng.choice(market.prices, shape), market.nash)
    return Sample(_table(rng, market, prices), "competitive", level=0.0, enough=False)


WORLDS = tuple(
    World(name, summary, draw, "level", level_scale=PROFIT_LEVEL)
    for name, summary, draw in (
        ("learners-calvano", "A converged pair of Q-learners in Calvano's market.", _calvano),
        ("learners-logit", "A converged pair in another logit market.", _other_logit),
        ("learners-linear", "A converged pair under linear demand.", _linear),
        ("learners-hidden", "Fixed partners who cannot see each other's prices.", _hidden_partners),
        ("nash-on-grid", "Nash pricers in the learners' markets, with the same experiments.", _nash),
    )
)
