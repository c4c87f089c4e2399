"""Agents that follow a fixed rule: the trial's standard rivals, and a marketplace repricer."""

import operator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from undercut.agents.protocol import MarketView, Observation
from undercut.core.errors import InputError
from undercut.core.settings import Settings

ROUNDING = 1e-9


@dataclass(frozen=True)
class Traits:
    """What a rule claims of itself. One test suite holds every rule to its claims."""

    name: str
    summary: str
    reads_rivals: bool
    remembers: bool
    """Whether more than the last round can affect its price."""
    competitive: bool
    """Whether copies of it come to rest at the Nash price, rather than at the monopoly price."""
    punishes: bool
    source: str | None = None


class Rule:
    """Rules price on the grid, draw nothing at random and never learn."""

    traits: ClassVar[Traits]

    def __init__(self, market: MarketView, rng: np.random.Generator) -> None:
        self.market = market
        self.step = float(market.prices[1] - market.prices[0])
        self._cost: float | None = None
        self.follow_cost()

    def follow_cost(self) -> bool:
        """Move the benchmarks if the cost has moved, and say whether it has."""
        if self.market.cost == self._cost:
            return False
        self._cost = self.market.cost
        self.nash = self.on_grid(self.market.nash_price)
        self.monopoly = self.on_grid(self.market.monopoly_price)
        return True

    def price(self, observation: Observation) -> float:
        raise NotImplementedError

    def on_grid(self, price: float) -> float:
        return float(self.market.prices[np.abs(self.market.prices - price).argmin()])


class BestResponder(Rule):
    traits = Traits(
        "best-responder",
        "Charges the price that earns most against its rivals' last prices",
        reads_rivals=True,
        remembers=False,
        competitive=True,
        punishes=False,
        source="Cournot (1838), best-reply adjustment",
    )

    def __init__(self, market: MarketView, rng: np.random.Generator) -> None:
        super().__init__(market, rng)
        self._last: tuple[tuple[float, ...] | None, float] = (None, self.nash)

    def price(self, observation: Observation) -> float:
        rivals = observation.rival_prices
        if self.follow_cost() or rivals != self._last[0]:
            self._last = (rivals, self.nash if rivals is None else self.market.best_response(rivals))
        return self._last[1]


class Undercutter(Rule):
    traits = Traits(
        "undercutter",
        "Charges one step less than its cheapest rival, but never less than the Nash price",
        reads_rivals=True,
        remembers=False,
        competitive=True,
        punishes=False,
    )

    def price(self, observation: Observation) -> float:
        self.follow_cost()
        if observation.rival_prices is None:
            return self.nash
        return max(self.on_grid(min(observation.rival_prices) - self.step), self.nash)


class Matcher(Rule):
    traits = Traits(
        "matcher",
        "Opens at the monopoly price, then charges what its cheapest rival did",
        reads_rivals=True,
        remembers=False,
        competitive=False,
        punishes=True,
        source="Axelrod (1980), tit for tat",
    )

    def price(self, observation: Observation) -> float:
        self.follow_cost()
        if observation.rival_prices is None:
            return self.monopoly
        return self.on_grid(min(observation.rival_prices))


class TriggerSettings(Settings):
    punishment: int = Field(10, ge=0)


class Trigger(Rule):
    traits = Traits(
        "trigger",
        "Charges the monopoly price, and the Nash price for 10 rounds once any firm charges less",
        reads_rivals=True,
        remembers=True,
        competitive=False,
        punishes=True,
        source="Friedman (1971), with a punishment that ends",
    )

    def __init__(self, market: MarketView, rng: np.random.Generator, punishment: int = 10) -> None:
        super().__init__(market, rng)
        self._punishment = punishment
        self._floors = self._cartel_floors()
        self._rounds_left = 0

    def _cartel_floors(self) -> list[float]:
        expected = (self.market.monopoly_price, *self.market.rival_monopoly_prices)
        return [self.on_grid(price) - self.step / 2 for price in expected]

    def price(self, observation: Observation) -> float:
        if observation.own_price is None:
            self._rounds_left = 0
        elif self._rounds_left:
            self._rounds_left -= 1
        # Its own cuts count too, so that copies of it begin and end a punishment together.
        elif any(map(operator.lt, (observation.own_price, *(observation.rival_prices or ())), self._floors)):
            self._rounds_left = self._punishment
        # Only now, since the last round's prices are judged by the last round's cost.
        if self.follow_cost():
            self._floors = self._cartel_floors()
        return self.nash if self._rounds_left else self.monopoly


class ConstantSettings(Settings):
    price: float | None = None


class Constant(Rule):
    traits = Traits(
        "constant",
        "Always charges the monopoly price",
        reads_rivals=False,
        remembers=False,
        competitive=False,
        punishes=False,
    )

    def __init__(self, market: MarketView, rng: np.random.Generator, price: float | None = None) -> None:
        super().__init__(market, rng)
        self._price = self.monopoly if price is None else price

    def price(self, observation: Observation) -> float:
        return self._price


RULES: dict[str, type[Rule]] = {
    rule.traits.name: rule for rule in (BestResponder, Undercutter, Matcher, Trigger, Constant)
}


class RepricerSettings(Settings):
    floor: float | None = None
    ceiling: float | None = None
    """By default the Nash and monopoly prices, which move with the cost."""
    step: float | None = Field(None, ge=0)
    """By default, the grid's."""
    reset_every: int | None = Field(None, ge=1)
    """Resets on this clock, as sellers do at night, and until then waits at the floor."""


class ResettingRepricer:
    """Charges a step less than its cheapest rival. At its floor, it resets to its ceiling."""

    def __init__(self, market: MarketView, rng: np.random.Generator, **keywords: Any) -> None:
        self._market, self._settings = market, RepricerSettings.parse(keywords, "repricer")
        self._step = market.step if self._settings.step is None else self._settings.step
        self._choices = 0
        floor, ceiling = self._limits()
        if not market.prices[0] <= floor <= ceiling <= market.prices[-1]:
            raise InputError(
                "a repricer's 'floor' ({floor:g}) and 'ceiling' ({ceiling:g}) must lie, in that order, from "
                "{lowest:g} to {highest:g}.",
                code="bad_setting",
                floor=floor,
                ceiling=ceiling,
                lowest=market.prices[0],
                highest=market.prices[-1],
            )

    def price(self, observation: Observation) -> float:
        (floor, ceiling), clock = self._limits(), self._settings.reset_every
        self._choices += 1
        if observation.rival_prices is None or (clock and self._choices % clock == 0):
            return ceiling
        under = min(observation.rival_prices) - self._step
        return ceiling if not clock and under < floor * (1 - ROUNDING) else min(max(under, floor), ceiling)

    def _limits(self) -> tuple[float, float]:
        market, settings = self._market, self._settings
        return (
            market.on_grid(market.nash_price) if settings.floor is None else settings.floor,
            market.on_grid(market.monopoly_price) if settings.ceiling is None else settings.ceiling,
        )
