"""The lab's other agents, frozen after learning under a common cost that moves among three levels."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from numpy.random import Generator

from undercut.lab.population import PopulationSettings
from undercut.lab.seats import scoring
from undercut.lab.seats.engine import LineupTrainer
from undercut.lab.seats.settings import lineup_of
from undercut.probes.settings import ProbeSettings
from undercut.scoreboard.world import Sample, World
from undercut.scoreboard.worlds.level_learners import CALVANO_GRID, EXPERIMENTS, PERIODS, SALES_NOISE
from undercut.scoreboard.worlds.level_records import PROFIT_LEVEL, Books, truth_at
from undercut.scoreboard.worlds.tracks import log_uniform

COST_STEPS = (0.05, 0.15)
PERSISTENCE = (0.85, 0.98)

Seat = Mapping[str, Any]


def _draw(seats: tuple[Seat, Seat], rounds: int, competitive: bool, rng: Generator) -> Sample:
    step = rng.uniform(*COST_STEPS)
    market = CALVANO_GRID | {"cost_shifts": (-step, 0, step), "cost_persistence": rng.uniform(*PERSISTENCE)}
    cast = LineupTrainer(lineup_of(market, *seats), PopulationSettings(), int(rng.integers(2**62)))
    cast.train(rounds)
    players = cast.frozen()
    level = scoring.long_run_level(players, ProbeSettings())
    played = {name: values[0] for name, values in scoring.history(players, PERIODS, EXPERIMENTS, rng).items()}
    sold = played["quantity"] * rng.lognormal(0, log_uniform(rng, SALES_NOISE), played["quantity"].shape)
    table = Books.draw(rng, days=1).table(played["price"], played["cost"], quantity=sold)
    if competitive:
        return Sample(table, "competitive", level=level, enough=False)
    return Sample(table, truth_at(level), level=level)


def _world(name: str, summary: str, seat: Seat, rounds: int, competitive: bool = False) -> World:
    draw = partial(_draw, (seat, seat), rounds, competitive)
    return World(f"moving-cost-{name}", summary, draw, "level", level_scale=PROFIT_LEVEL)


_TABLE = {"buckets": 5, "exploration_decay": 3e-5}

WORLDS = (
    _world("q-learners", "Q-learners who see a moving cost.", _TABLE, 300_000),
    _world("boltzmann", "The same, with Boltzmann exploration.", _TABLE | {"explore": "boltzmann"}, 300_000),
    _world(
        "optimists",
        "Q-learners with no memory, patience or exploration, who start out optimistic.",
        {"memory": 0, "discount": 0, "exploration": 0, "initial": "optimistic"},
        20_000,
    ),
    _world("bandits", "UCB sellers who see the cost, and never their rival.", {"kind": "ucb"}, 50_000),
    _world(
        "deep",
        "Deep Q-learners who see a moving cost.",
        {"kind": "deep-q", "batch": 8, "units": 16, "exploration_decay": 4e-4, "learning_rate": 0.003},
        15_000,
    ),
    _world(
        "repricers", "Repricers who undercut down to the Nash price, and reset.", {"kind": "repricer"}, 10
    ),
    _world(
        "best-responders",
        "Sellers who best-respond to their rival's last price, at the day's cost.",
        {"kind": "best-responder"},
        10,
        competitive=True,
    ),
)
