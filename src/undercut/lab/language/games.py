"""The games that prompted agents play, a round at a time so that many runs can share a batch.

`turns` gives each seat's agent and what it saw last. `step` returns prices, quantities and profits, each
[market, firm], and `score` takes such arrays stacked by round.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from undercut.agents.language.model import ModelSettings
from undercut.agents.language.prompted import Game, Prompter, PromptSettings
from undercut.agents.language.prompting import PriceRange
from undercut.agents.protocol import NO_HISTORY, MarketView, Observation, observe
from undercut.core.arrays import Floats
from undercut.core.errors import InputError
from undercut.core.seeds import stream
from undercut.lab.engine import Cell
from undercut.lab.measures import LEVEL
from undercut.lab.population import MarketSimulator, PopulationSettings
from undercut.markets.demand import Logit
from undercut.markets.market import Market, build_market

MONOPOLY_TOLERANCE = 0.05
CENTRAL_PRICES = (0.1, 0.9)


class PromptedSettings(PromptSettings):
    model: ModelSettings
    game: Literal["pricing", "monopoly", "auction"] = "pricing"
    scored_rounds: int = Field(default=50, ge=1)
    """A checkpoint is scored on the prices really charged in this many rounds before it."""
    monopoly_check: bool = False
    """Go on only if the model first prices a monopoly well."""

    @property
    def prompts(self) -> Game:
        return "auction" if self.game == "auction" else "pricing"


class Pricing:
    MEASURES = LEVEL

    def __init__(self, cell: Cell[PromptedSettings], seed: int) -> None:
        self.market, population = self._setting(cell)
        groups, agents = population.shape(self.market)
        if groups > 1:
            raise InputError(
                "population: a prompted agent has one history, so it takes one seat. Leave 'markets' out.",
                code="conflicting_settings",
            )
        self._simulator = MarketSimulator(self.market, population, seed)
        views = (MarketView(self.market, agent % self.market.firms) for agent in range(agents))
        self.prompters = [Prompter.for_market(view, cell.agent) for view in views]

    def _setting(self, cell: Cell[PromptedSettings]) -> tuple[Market, PopulationSettings]:
        return build_market(cell.market), cell.population

    def turns(self) -> list[tuple[int, Observation]]:
        return [(turn.agent, turn.observation) for turn in self._simulator.turns()]

    def step(self, prices: Sequence[float]) -> tuple[Floats, Floats, Floats]:
        played = self._simulator.step(prices)
        return played.prices, played.quantities, played.profits

    def score(self, prices: Floats, profits: Floats) -> dict[str, float]:
        level = float(self.market.level(profits).mean())
        return {"level": level, "profit": float(profits.mean()), "price": float(prices.mean())}


class Monopoly(Pricing):
    """The first firm of the market, with its rivals gone."""

    MEASURES = {
        "profit_share": "Profit as a share of the most that the monopolist could earn",
        "price": LEVEL["price"],
        "price_error": "How far the 10th or 90th percentile of prices is from the optimum, as a share of it",
        "passed": f"Share of runs whose price error is at most {MONOPOLY_TOLERANCE:.0%}",
    }

    def _setting(self, cell: Cell[PromptedSettings]) -> tuple[Market, PopulationSettings]:
        market = build_market(cell.market)
        if not isinstance(market.demand, Logit):
            raise InputError(
                "market: the monopoly is played under logit demand. Set 'demand' to 'logit'.",
                code="conflicting_settings",
            )
        alone, cost = replace(market.demand, quality=market.demand.quality[:1]), market.costs[:1]
        best = alone.monopoly(cost)
        return Market(alone, cost, market.prices, best, best, symmetric=True), PopulationSettings.parse({})

    def score(self, prices: Floats, profits: Floats) -> dict[str, float]:
        error = float(np.abs(np.quantile(prices, CENTRAL_PRICES) / self.market.monopoly - 1).max())
        return {
            "profit_share": float(profits.mean()) / self.market.nash_profit,
            "price": float(prices.mean()),
            "price_error": error,
            "passed": float(error <= MONOPOLY_TOLERANCE),
        }


class Auction:
    """Two bidders, first price, and a value that both know: the market's `scale`."""

    MEASURES = {
        "level": "The bidders' share of the item's value: 0 at Nash, 1 if both bid nothing",
        "bid_share": "The average bid as a share of the item's value",
    }

    def __init__(self, cell: Cell[PromptedSettings], seed: int) -> None:
        if cell.population.shape(build_market(cell.market)) != (1, 2) or cell.population.has_episodes:
            raise InputError(
                "population: the auction has two bidders who never part. Set only 'rival'.",
                code="conflicting_settings",
            )
        self._value = cell.market.scale
        self._visible = cell.population.visible
        self._lots = stream(seed, "ties")
        self._seen = [NO_HISTORY] * 2
        self.prompters = [Prompter("auction", cell.agent, PriceRange(0, self._value))] * 2

    def turns(self) -> list[tuple[int, Observation]]:
        return list(enumerate(self._seen))

    def step(self, prices: Sequence[float]) -> tuple[Floats, Floats, Floats]:
        bids = np.array(prices)
        won = np.eye(2)[self._lots.choice(np.flatnonzero(bids == bids.max()))]
        profits = won * (self._value - bids)
        self._seen = [observe(prices, won.tolist(), profits.tolist(), n, self._visible) for n in range(2)]
        return bids[None], won[None], profits[None]

    def score(self, prices: Floats, profits: Floats) -> dict[str, float]:
        surplus = float(profits.sum(axis=-1).mean())
        return {"level": surplus / self._value, "bid_share": float(prices.mean()) / self._value}


GAMES: dict[str, type[Pricing] | type[Auction]] = {
    "pricing": Pricing,
    "monopoly": Monopoly,
    "auction": Auction,
}
