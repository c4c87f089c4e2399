"""Sellers who estimate a linear demand curve by least squares, and price on it (Wu and Zeevi, 2026).

An oblivious seller regresses its sales on its own price alone. An informed one adds its rivals' prices, and
best-responds to a forecast of them.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, Field, PositiveFloat

from undercut.agents.protocol import MarketView, Observation
from undercut.core.arrays import Floats, kernel
from undercut.core.errors import InputError
from undercut.core.settings import Settings
from undercut.markets.demand import Linear
from undercut.markets.market import Market

PRIOR_VARIANCE = 1e7
"""So vague that the recursive fit is ordinary least squares, yet defined from the first round."""

# A learner's rule, as the kernels read it.
INFORMED, USES_LAST, VARIANCE, DECAY, OPENING, COST, LOWEST, HIGHEST, BOX = range(9)
# The rows of a learner's memory; the fit's covariance fills those from COVARIANCE on.
COEFFICIENTS, FORECAST, GAIN, COVARIANCE = range(4)


def _in_order(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise InputError("give the lower bound first.", code="invalid_setting")
    return bounds


Bounds = Annotated[tuple[float, float], AfterValidator(_in_order)]
PositiveBounds = Annotated[tuple[PositiveFloat, PositiveFloat], AfterValidator(_in_order)]


class ObliviousSettings(Settings):
    variance: float = Field(default=0.05, ge=0, le=1e12)
    decay: float = Field(default=0.0, ge=0, le=10)
    """The exploration in round t has variance `variance`·t^−`decay`."""
    opening_rounds: int = Field(default=3, ge=1, le=10**9)
    """Priced at random over the whole range."""
    intercept_bounds: Bounds = (1.0, 8.0)
    slope_bounds: PositiveBounds = (0.25, 4.0)


class InformedSettings(ObliviousSettings):
    decay: float = Field(default=0.5, ge=0, le=10)
    forecast: Literal["mean", "last"] = "mean"
    cross_bounds: Bounds = (0.0, 1.0)


class DemandLearner:
    """Its settings' class makes it oblivious or informed."""

    def __init__(
        self, market: MarketView, rng: np.random.Generator, settings: ObliviousSettings | None = None
    ) -> None:
        self.rule = _rule(market, settings or ObliviousSettings())
        terms = market.firms + 1
        self.memory = np.vstack([np.zeros((COVARIANCE, terms)), PRIOR_VARIANCE * np.eye(terms)])
        self.rounds = 0
        self.rng = rng
        self._frozen = False

    def price(self, observation: Observation) -> float:
        if observation.own_price is not None and observation.quantity is not None:
            terms = self._terms(observation.own_price, observation.rival_prices)
            if not self._frozen:
                self.rounds += 1
                _learn(self.memory, self.rule, terms, observation.quantity, self.rounds)
            elif self.rule[USES_LAST] and observation.rival_prices:
                self.memory[FORECAST] = terms
        if self._frozen:
            return self.best_price
        return _explore(self.memory, self.rule, self.rounds, self.rng.random())

    @property
    def best_price(self) -> float:
        return _best_price(self.memory, self.rule)

    def freeze(self) -> None:
        self._frozen = True

    def _terms(self, price: float, rivals: tuple[float, ...] | None) -> Floats:
        if rivals is None and self.rule[INFORMED] and not self._frozen:
            raise InputError(
                "An informed seller learns from its rivals' prices. Make them visible.", code="rivals_hidden"
            )
        return np.array([1.0, price, *(rivals or self.memory[FORECAST, 2:])])


class OneSellerSettings(InformedSettings):
    informed: bool = False
    decay: float = Field(default=0.0, ge=0, le=10)


def one_seller(market: MarketView, rng: np.random.Generator, **keywords: Any) -> DemandLearner:
    """For a seat of its own. Its keywords are those of `OneSellerSettings`."""
    settings = OneSellerSettings.parse(keywords, "demand-learner")
    shape = InformedSettings if settings.informed else ObliviousSettings
    return DemandLearner(market, rng, shape.parse(settings.model_dump(include=set(shape.model_fields))))


def _rule(market: MarketView, settings: ObliviousSettings) -> Floats:
    informed = settings if isinstance(settings, InformedSettings) else None
    uses_last = informed is not None and informed.forecast == "last"
    exploration = (settings.variance, settings.decay, settings.opening_rounds)
    cross_bounds = informed.cross_bounds if informed else (0, 0)
    box = (*settings.intercept_bounds, *settings.slope_bounds, *cross_bounds)
    limits = (market.cost, market.prices[0], market.prices[-1])
    return np.array([informed is not None, uses_last, *exploration, *limits, *box])


def compete(market: Market, learners: Sequence[DemandLearner], shocks: Floats) -> tuple[Floats, Floats]:
    """Prices and sales, [round, firm], as the learners would give them round by round, but compiled."""
    demand = market.demand
    if not isinstance(demand, Linear):
        raise TypeError("the compiled market has linear demand")
    draws = np.column_stack([learner.rng.random(len(shocks)) for learner in learners])
    memories = np.array([learner.memory for learner in learners])
    rules = np.array([learner.rule for learner in learners])
    prices, sales = np.empty_like(shocks), shocks.copy()
    curve = (demand.intercept, demand.slope, demand.cross)
    _compete(memories, rules, *curve, learners[0].rounds, draws, prices, sales)
    for learner, memory in zip(learners, memories, strict=True):
        learner.memory, learner.rounds = memory, learner.rounds + len(shocks)
    return prices, sales


@kernel
def _learn(memory: Floats, rule: Floats, terms: Floats, sold: float, rounds: int) -> None:
    """Recursive least squares of sales on 1, the own price and, if informed, each rival's price."""
    used = len(terms) if rule[INFORMED] else 2
    error, spread = sold, 1.0
    for i in range(used):
        memory[GAIN, i] = 0.0
        for j in range(used):
            memory[GAIN, i] += memory[COVARIANCE + i, j] * terms[j]
        error -= memory[COEFFICIENTS, i] * terms[i]
        spread += memory[GAIN, i] * terms[i]
    for i in range(used):
        memory[COEFFICIENTS, i] += memory[GAIN, i] * error / spread
        for j in range(used):
            memory[COVARIANCE + i, j] -= memory[GAIN, i] * memory[GAIN, j] / spread
        memory[FORECAST, i] += (terms[i] - memory[FORECAST, i]) / (1 if rule[USES_LAST] else rounds)


@kernel
def _best_price(memory: Floats, rule: Floats) -> float:
    """On the fitted curve, once its coefficients are projected on the box."""
    fit = memory[COEFFICIENTS]
    intercept = min(max(fit[0], rule[BOX]), rule[BOX + 1])
    slope = min(max(-fit[1], rule[BOX + 2]), rule[BOX + 3])
    for rival in range(2, len(fit)):
        intercept += min(max(fit[rival], rule[BOX + 4]), rule[BOX + 5]) * memory[FORECAST, rival]
    return float(min(max((intercept / slope + rule[COST]) / 2, rule[LOWEST]), rule[HIGHEST]))


@kernel
def _explore(memory: Floats, rule: Floats, rounds: int, draw: float) -> float:
    if rounds < rule[OPENING]:
        return float(rule[LOWEST] + draw * (rule[HIGHEST] - rule[LOWEST]))
    half_width = (3 * rule[VARIANCE] * (rounds + 1.0) ** -rule[DECAY]) ** 0.5
    return float(
        min(max(_best_price(memory, rule) + half_width * (2 * draw - 1), rule[LOWEST]), rule[HIGHEST])
    )


@kernel
def _compete(
    memories: Floats,
    rules: Floats,
    intercepts: Floats,
    slope: float,
    cross: float,
    played: int,
    draws: Floats,
    prices: Floats,
    sales: Floats,
) -> None:
    """`sales` comes in holding the demand shocks."""
    rounds, firms = prices.shape
    terms = np.ones(firms + 1)
    for t in range(rounds):
        for firm in range(firms):
            prices[t, firm] = _explore(memories[firm], rules[firm], played + t, draws[t, firm])
        for firm in range(firms):
            terms[1] = prices[t, firm]
            rivals = 0.0
            for rival in range(firms - 1):
                terms[2 + rival] = prices[t, rival + (rival >= firm)]
                rivals += terms[2 + rival] / (firms - 1)
            sales[t, firm] += max(intercepts[firm] - slope * terms[1] + cross * rivals, 0.0)
            _learn(memories[firm], rules[firm], terms, sales[t, firm], played + t + 1)
