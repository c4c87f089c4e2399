"""Markets played by the lab's learning agents, whose true level the lab measures."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator

from undercut.agents.demand_learners import DemandLearner, InformedSettings, ObliviousSettings, compete
from undercut.agents.protocol import MarketView
from undercut.core.arrays import Floats
from undercut.lab.population import PopulationSettings
from undercut.lab.q_learning import Trained, train_partners, train_to_convergence
from undercut.lab.seats import scoring
from undercut.lab.seats.settings import lineup_of
from undercut.lab.seats.training import LineupTrainer
from undercut.markets.market import Market, make_market
from undercut.probes.settings import ProbeSettings
from undercut.scoreboard.world import Sample, World
from undercut.scoreboard.worlds.level.records import PROFIT_LEVEL, PeriodWriter, truth_at
from undercut.scoreboard.worlds.tracks import log_uniform, whole

PERIODS = 1_200
EXPERIMENTS = 0.02
SALES_NOISE = (0.02, 0.1)
CALVANO_GRID = {"grid_points": 15, "grid_margin": 0.1}
COST_STEPS = (0.05, 0.15)
PERSISTENCE = (0.85, 0.98)
_Q_TABLE = {"buckets": 5, "exploration_decay": 3e-5}
LEARNING_PERIODS = 20_000
DEMAND_NOISE = 0.2
BUYERS = 100
ADDED_COST = 1.0
"""Selling is free in the paper's market. Adding this to both prices and costs leaves the game as it is."""
Seat = Mapping[str, Any]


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


def _with_noise(rng: Generator, sales: Floats) -> Floats:
    return sales * rng.lognormal(0, log_uniform(rng, SALES_NOISE), sales.shape)


def _table(rng: Generator, market: Market, prices: Floats) -> pl.DataFrame:
    sold = _with_noise(rng, market.quantities(prices))
    return PeriodWriter.draw(rng, days=1).table(prices, market.costs, quantity=sold)


def _q_learners(rng: Generator, trained: Trained) -> Sample:
    """Frozen Q-learners, who try a random price now and then."""
    prices = trained.history(PERIODS, EXPERIMENTS, rng)["price"][0]
    return Sample(_table(rng, trained.players.market, prices), truth_at(trained.level), level=trained.level)


def _seed(rng: Generator) -> int:
    return int(rng.integers(2**62))


def _calvano(rng: Generator) -> Sample:
    return _q_learners(rng, train_to_convergence(make_market(**CALVANO_GRID), _seed(rng)))


def _other_logit(rng: Generator) -> Sample:
    return _q_learners(rng, train_to_convergence(_logit_market(rng), _seed(rng)))


def _linear(rng: Generator) -> Sample:
    return _q_learners(rng, train_to_convergence(_linear_market(rng), _seed(rng)))


def _hidden_partners(rng: Generator) -> Sample:
    return _q_learners(rng, train_partners(make_market(), _seed(rng)))


def _nash(rng: Generator) -> Sample:
    markets = (make_market(**CALVANO_GRID), make_market(), _logit_market(rng), _linear_market(rng))
    market = markets[rng.integers(len(markets))]
    shape = (PERIODS, market.firms)
    prices = np.where(rng.random(shape) < EXPERIMENTS, rng.choice(market.prices, shape), market.nash)
    return Sample(_table(rng, market, prices), "competitive", level=0.0, enough=False)


Q_LEARNERS = tuple(
    World(name, summary, draw, "level", level_scale=PROFIT_LEVEL)
    for name, summary, draw in (
        ("learners-calvano", "A converged pair of Q-learners in Calvano's market.", _calvano),
        ("learners-logit", "A converged pair in another logit market.", _other_logit),
        ("learners-linear", "A converged pair under linear demand.", _linear),
        ("learners-hidden", "Fixed partners who cannot see each other's prices.", _hidden_partners),
        ("nash-on-grid", "Nash pricers in the learners' markets, with the same experiments.", _nash),
    )
)


def _moving_cost(seat: Seat, rounds: int, competitive: bool, rng: Generator) -> Sample:
    """Any of the lab's agents, frozen after learning under a common cost that moves among three levels."""
    step = rng.uniform(*COST_STEPS)
    market = CALVANO_GRID | {"cost_shifts": (-step, 0, step), "cost_persistence": rng.uniform(*PERSISTENCE)}
    trainer = LineupTrainer(lineup_of(market, seat, seat), PopulationSettings(), _seed(rng))
    trainer.train(rounds)
    players = trainer.frozen()
    level = scoring.long_run_level(players, ProbeSettings())
    played = {name: values[0] for name, values in scoring.history(players, PERIODS, EXPERIMENTS, rng).items()}
    sold = _with_noise(rng, played["quantity"])
    table = PeriodWriter.draw(rng, days=1).table(played["price"], played["cost"], quantity=sold)
    if competitive:
        return Sample(table, "competitive", level=level, enough=False)
    return Sample(table, truth_at(level), level=level)


def _moving_cost_world(name: str, summary: str, seat: Seat, rounds: int, competitive: bool = False) -> World:
    draw = partial(_moving_cost, seat, rounds, competitive)
    return World(f"moving-cost-{name}", summary, draw, "level", level_scale=PROFIT_LEVEL)


MOVING_COST = (
    _moving_cost_world("q-learners", "Q-learners who see a moving cost.", _Q_TABLE, 300_000),
    _moving_cost_world(
        "boltzmann", "The same, with Boltzmann exploration.", _Q_TABLE | {"explore": "boltzmann"}, 300_000
    ),
    _moving_cost_world(
        "optimists",
        "Q-learners with no memory, patience or exploration, who start out optimistic.",
        {"memory": 0, "discount": 0, "exploration": 0, "initial": "optimistic"},
        20_000,
    ),
    _moving_cost_world(
        "bandits", "UCB sellers who see the cost, and never their rival.", {"kind": "ucb"}, 50_000
    ),
    _moving_cost_world(
        "deep",
        "Deep Q-learners who see a moving cost.",
        {"kind": "deep-q", "batch": 8, "units": 16, "exploration_decay": 4e-4, "learning_rate": 0.003},
        15_000,
    ),
    _moving_cost_world(
        "repricers", "Repricers who undercut down to the Nash price, and reset.", {"kind": "repricer"}, 10
    ),
    _moving_cost_world(
        "best-responders",
        "Sellers who best-respond to their rival's last price, at the day's cost.",
        {"kind": "best-responder"},
        10,
        competitive=True,
    ),
)


def _demand_learners(kinds: tuple[ObliviousSettings, ...], settles_at_nash: bool, rng: Generator) -> Sample:
    """Sellers who learn their demand curve by least squares (Wu and Zeevi), and reprice every period."""
    market = make_market(demand="linear", cost=0, lowest_price=0.5, highest_price=2.5)
    learners = [DemandLearner(MarketView(market, firm), rng, kind) for firm, kind in enumerate(kinds)]
    compete(market, learners, rng.normal(0, DEMAND_NOISE, (LEARNING_PERIODS, market.firms)))
    prices, sales = compete(
        market, learners, rng.normal(0, DEMAND_NOISE, (whole(rng, 400, 1_500), market.firms))
    )
    level = float(market.level(market.profits(prices.mean(axis=0))))
    sold = np.rint(BUYERS * sales).clip(min=0)
    table = PeriodWriter.draw(rng, days=1).table(
        prices + ADDED_COST, market.costs + ADDED_COST, quantity=sold
    )
    at_nash = settles_at_nash and level < PROFIT_LEVEL.edges[0]
    return Sample(table, "competitive" if at_nash else truth_at(level), level=level, enough=False)


def _demand_world(name: str, summary: str, *kinds: ObliviousSettings, scattered: bool = False) -> World:
    draw = partial(_demand_learners, kinds, not scattered)
    return World(name, summary, draw, "level", scattered, None if scattered else PROFIT_LEVEL)


DEMAND_LEARNERS = (
    _demand_world(
        "demand-learners-oblivious",
        "Sellers who fit demand on their own price alone, and keep exploring.",
        ObliviousSettings(),
        ObliviousSettings(),
    ),
    _demand_world(
        "demand-learners-informed",
        "Sellers who fit demand on both prices, and best-respond to the rival's mean price.",
        InformedSettings(decay=0.25),
        InformedSettings(decay=0.25),
    ),
    _demand_world(
        "demand-learners-mixed",
        "An informed seller who best-responds to the last price of an oblivious one.",
        InformedSettings(decay=0.25, forecast="last"),
        ObliviousSettings(),
    ),
    _demand_world(
        "demand-learners-fading",
        "Oblivious sellers whose exploration fades, and who often end far above Nash.",
        ObliviousSettings(decay=0.5),
        ObliviousSettings(decay=0.5),
        scattered=True,
    ),
)

WORLDS = (*Q_LEARNERS, *MOVING_COST, *DEMAND_LEARNERS)
