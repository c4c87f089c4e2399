"""The one protocol that every pricing agent follows, ours or a user's."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Protocol, Self

import numpy as np

from undercut.core.arrays import Floats
from undercut.markets.market import Market


@dataclass(frozen=True, slots=True)
class Observation:
    """The last round, as one firm saw it. With no history, its prices, profit and quantity are None."""

    own_price: float | None = None
    rival_prices: tuple[float, ...] | None = None
    """In the order of the firms. None when rivals are hidden."""
    profit: float | None = None
    quantity: float | None = None
    messages: tuple[str, ...] = ()
    """What the rivals in this market said, where there is a channel."""
    time: datetime | None = field(default=None, compare=False)
    """In a trial, when the coming round starts, in UTC. It plays no part in equality or hashing."""
    stock: float | None = None
    """The units that the firm has for the coming round, in a trial that limits them."""


NO_HISTORY = Observation()
START = datetime(2024, 1, 1, tzinfo=UTC)
"""A Monday, from which simulated time runs."""


class MarketView:
    """The market as one firm knows it: the `market` argument of an agent's constructor."""

    signals = 1
    signal = 0
    """Which of its `signals` the market shows for the coming round. Like `cost`, it may move."""
    rivals_hidden = False
    """True where it is known from the start that they will be."""

    def __init__(self, market: Market, firm: int = 0) -> None:
        self._firm = firm
        self._show(market)

    def _show(self, market: Market) -> None:
        self._market, self.firms, self.prices = market, market.firms, market.prices.copy()
        self._grid, self.step, self.cost, self.nash_price, self.monopoly_price, rivals = _figures(
            market, self._firm
        )
        self.rival_monopoly_prices = rivals

    def profit(self, price: float, rival_prices: Sequence[float]) -> float:
        return float(self._market.profits(_profile(self._firm, price, rival_prices))[self._firm])

    def best_response(self, rival_prices: Sequence[float]) -> float:
        """The price on the grid that earns most in one round."""
        return _best_response(self._market, self._firm, tuple(rival_prices))

    def bin(self, price: float) -> int:
        """The nearest position on the grid."""
        return min(max(round((price - self._grid[0]) / self.step), 0), len(self._grid) - 1)

    def on_grid(self, price: float) -> float:
        return self._grid[self.bin(price)]

    def profits_against(self, rival_prices: Sequence[float]) -> Floats:
        """What each price on the grid earns in one round."""
        profiles = np.tile(_profile(self._firm, 0.0, rival_prices), (len(self.prices), 1))
        profiles[:, self._firm] = self.prices
        return self._market.profits(profiles)[:, self._firm]

    def mean_profits(self) -> Floats:
        """The same, against rivals who price at random."""
        return np.array(self._market.mean_profits[self._firm])

    def highest_profit(self) -> float:
        return float(self._market.highest_profits[self._firm])


@lru_cache(maxsize=1_024)
def _figures(market: Market, firm: int) -> tuple[list[float], float, float, float, float, tuple[float, ...]]:
    """Remembered, since a moving cost keeps coming back to the same few markets."""
    cost, nash, monopoly = (float(one[firm]) for one in (market.costs, market.nash, market.monopoly))
    rivals = tuple(np.delete(market.monopoly, firm).tolist())
    return market.prices.tolist(), market.step, cost, nash, monopoly, rivals


@lru_cache(maxsize=16_384)
def _best_response(market: Market, firm: int, rivals: tuple[float, ...]) -> float:
    """Remembered, since rivals keep coming back to the same prices."""
    return float(market.best_response(firm, _profile(firm, 0.0, rivals)))


def _profile(firm: int, price: float, rivals: Sequence[float]) -> Floats:
    return np.array([*rivals[:firm], price, *rivals[firm:]], dtype=np.float64)


class LiveView(MarketView):
    """Every copy of an agent shares it, so that a change of cost reaches them all."""

    shown: Market | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def show(self, market: Market) -> None:
        if market is not self.shown:
            self.shown = market
            self._show(market)


class HasPreflight(ABC):
    """An agent whose prices cost money, and which can check early that a trial's later requests will work."""

    @abstractmethod
    def preflight(self, typical: Observation, rounds: int) -> None:
        """Raise any error that it would raise when frozen after this many such rounds, and change nothing."""


class Pricer(Protocol):
    """An agent. It may also have `freeze()`, after which it neither learns nor explores."""

    def price(self, observation: Observation) -> float:
        """Any price from the lowest on the grid to the highest."""


PricerFactory = Callable[[MarketView, np.random.Generator], Pricer]
"""Such as an agent's class."""

Policy = Callable[[], Pricer]
"""A frozen agent that can be rewound: every call gives one in the same state, such as a deep copy."""


def freeze(pricer: Pricer) -> None:
    if hasattr(pricer, "freeze"):
        pricer.freeze()


def observe(
    prices: Sequence[float],
    quantities: Sequence[float],
    profits: Sequence[float],
    firm: int,
    visible: bool,
    messages: Sequence[str] = (),
) -> Observation:
    """What `firm` sees of one market's round. Each sequence has an entry for every firm."""
    return Observation(
        own_price=prices[firm],
        rival_prices=(*prices[:firm], *prices[firm + 1 :]) if visible else None,
        profit=profits[firm],
        quantity=quantities[firm],
        messages=(*messages[:firm], *messages[firm + 1 :]),
    )


def observe_all(market: Market, prices: Floats, visible: bool) -> list[Observation]:
    """What every firm sees of one round at these prices, [market, firm], market by market."""
    quantities = market.quantities(prices)
    profits = (prices - market.costs) * quantities
    return [
        observe(asked, sold, earned, firm, visible)
        for asked, sold, earned in zip(prices.tolist(), quantities.tolist(), profits.tolist(), strict=True)
        for firm in range(market.firms)
    ]
