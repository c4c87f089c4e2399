"""The engine for sellers who learn a demand curve."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from undercut.agents.demand_learners import DemandLearner, InformedSettings, ObliviousSettings, compete
from undercut.agents.protocol import MarketView
from undercut.core.arrays import Floats
from undercut.core.errors import InputError
from undercut.core.seeds import stream
from undercut.core.settings import Settings
from undercut.lab.engine import RUN_CODEC, Cell, Context, Engine, Run, RunJob, by_measure, plain_history
from undercut.lab.measures import LEVEL, buyers_measures
from undercut.markets.market import Market, build_market
from undercut.probes.battery import plain_trade_measures

MAX_PRICES = 20_000_000

MEASURES = LEVEL | {
    "nash_distance": "How far the price that a seller believes best is from Nash, on average",
    "first_profit": "Profit of the first seller in a round",
    "profit_lead": "Profit of the first seller in a round, less that of its average rival",
}


class SellerSettings(Settings):
    informed_sellers: int = Field(default=0, ge=0)
    """How many of the firms, counting from the first, model their rivals' prices."""
    oblivious: ObliviousSettings = ObliviousSettings()
    informed: InformedSettings = InformedSettings()
    noise: float = Field(default=0.2, ge=0)
    """The standard deviation of the normal shock to each seller's sales."""


class DemandLearningEngine(Engine[SellerSettings]):
    """A checkpoint is scored on the expected profit of the prices charged since the one before."""

    settings = SellerSettings

    def measures(self, cell: Cell[SellerSettings]) -> dict[str, str]:
        return MEASURES | (buyers_measures(cell.market.firms) if cell.buyers else {})

    def check(self, cell: Cell[SellerSettings]) -> None:
        firms, population = cell.market.firms, cell.population
        if cell.market.demand != "linear":
            raise InputError(
                "market: demand learners are studied under linear demand. Set 'demand' to it.",
                code="unsupported_market",
            )
        if population.shape(build_market(cell.market)) != (1, firms) or population.has_episodes:
            raise InputError(
                "population: demand learners share one market and never part. Set only 'rival'.",
                code="unsupported_population",
            )
        if cell.agent.informed_sellers > (firms if population.visible else 0):
            raise InputError(
                "agent: 'informed_sellers' can be at most the {firms} firms, and needs visible rivals.",
                code="setting_out_of_range",
                firms=firms,
            )
        if cell.training.rounds * firms > MAX_PRICES or cell.training.stop_when_stable:
            raise InputError(
                "training: {firms} demand learners play a set number of rounds, at most "
                "{most:,}. Lower 'rounds', and leave 'stop_when_stable' out.",
                code="setting_out_of_range",
                firms=firms,
                most=MAX_PRICES // firms,
            )

    def run(self, jobs: Sequence[RunJob[SellerSettings]], context: Context) -> list[Run]:
        return context.runner.map("Learning demand", _run, jobs, RUN_CODEC)


def _run(job: RunJob[SellerSettings]) -> Run:
    market, ends = build_market(job.cell.market), job.cell.training.checkpoint_rounds
    agent = job.cell.agent
    kinds = [
        agent.informed if firm < agent.informed_sellers else agent.oblivious for firm in range(market.firms)
    ]
    learners = [
        DemandLearner(MarketView(market, firm), stream(job.seed, "exploration", firm), kind)
        for firm, kind in enumerate(kinds)
    ]
    shocks = stream(job.seed, "demand").normal(0, agent.noise, (ends[-1], market.firms))
    rows, prices, sales = [], [], []
    for stretch in np.split(shocks, ends[:-1]):
        charged, sold = compete(market, learners, stretch)
        rows.append(_score(market, charged, np.array([learner.best_price for learner in learners])))
        if job.cell.buyers:
            rows[-1] |= {name: one[0] for name, one in plain_trade_measures(market, charged[None]).items()}
        prices.append(charged)
        sales.append(sold)
    if not job.export:
        return Run(ends, by_measure(rows))
    charged, sold = (np.vstack(stretches)[None, -job.export.periods :] for stretches in (prices, sales))
    return Run(ends, by_measure(rows), history=plain_history(market, charged, sold.clip(min=0)))


def _score(market: Market, prices: Floats, believed_best: Floats) -> dict[str, float]:
    profits = market.profits(prices).mean(axis=0)
    return {
        "level": float(market.level(profits)),
        "profit": float(profits.mean()),
        "price": float(prices.mean()),
        "nash_distance": float(np.abs(believed_best - market.nash).mean()),
        "first_profit": float(profits[0]),
        "profit_lead": float(profits[0] - profits[1:].mean()),
    }
