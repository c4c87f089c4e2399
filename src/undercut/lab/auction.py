"""A sealed-bid auction as a market's rules (Banchio and Skrzypacz, 2022). A firm's price is its bid."""

import math
from typing import Literal

import numpy as np

from undercut.core.arrays import Floats
from undercut.core.settings import Settings
from undercut.markets.market import Market
from undercut.markets.rules import MAX_FAIR_TIES, Clearing, MarketRules


class AuctionSettings(Settings):
    format: Literal["first-price", "second-price"] = "first-price"
    value: float = 1.0
    """What the item is worth to every bidder."""


class AuctionRules(MarketRules):
    """The highest bid wins, and the shock breaks a tie."""

    def __init__(self, market: Market, **parameters: object) -> None:
        super().__init__(market)
        self._settings = AuctionSettings.parse(parameters, "parameters")
        lots = math.lcm(*range(1, min(market.firms, MAX_FAIR_TIES) + 1))
        self.chances = [1 / lots] * lots

    def step(self, state: int, prices: Floats, shock: int) -> Clearing:
        highest = np.flatnonzero(prices == prices.max())
        won = np.arange(len(prices)) == highest[shock % len(highest)]
        paid = np.sort(prices)[-1 if self._settings.format == "first-price" else -2]
        return Clearing(won, paid=paid, profits=won * (self._settings.value - paid))
