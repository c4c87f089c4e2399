"""Markets with costs and sales on file, priced at Nash or anywhere between Nash and a full cartel.

Costs are about 1. Arrays are [period, seller]. `appeal` shifts demand, in units of a typical Nash margin.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from numpy.random import Generator

from undercut.core.arrays import Floats
from undercut.scoreboard.world import Sample, World
from undercut.scoreboard.worlds.level.records import (
    PROFIT_LEVEL,
    PeriodWriter,
    autoregression,
    logit_shares,
    noisy_sales,
    truth_at,
)
from undercut.scoreboard.worlds.tracks import log_uniform, whole

ROUNDS = 400


@dataclass(frozen=True)
class Economy(ABC):
    margin: float
    qualities: Floats
    costs: Floats

    @abstractmethod
    def sales(self, prices: Floats, appeal: Floats | float = 0.0) -> Floats: ...

    @abstractmethod
    def _wanted(self, prices: Floats, costs: Floats, appeal: Floats | float, profit_weight: float) -> Floats:
        """The margins that the first-order conditions call for at these prices."""

    def prices(
        self, profit_weight: float, costs: Floats | None = None, appeal: Floats | float = 0.0
    ) -> Floats:
        """Each seller gives its rivals' profit this weight beside its own: 0 is Nash, and 1 a cartel."""
        costs = self.costs if costs is None else costs
        prices = costs + self.margin + 0 * appeal
        for _ in range(ROUNDS):
            step = costs + self._wanted(prices, costs, appeal, profit_weight) - prices
            prices = prices + step / 2
            if np.abs(step).max() < 1e-7:
                break
        return prices

    def level(self, profit_weight: float) -> float:
        """Δ: 0 at Nash profit, and 1 at a full cartel's."""
        prices = np.array([self.prices(weight) for weight in (0.0, profit_weight, 1.0)])
        nash, actual, cartel = ((prices - self.costs) * self.sales(prices)).sum(axis=-1)
        return float((actual - nash) / (cartel - nash))


def _weighed(values: Floats, profit_weight: float) -> Floats:
    """A seller's own value, plus `profit_weight` times the sum of its rivals'."""
    return np.asarray((1 - profit_weight) * values + profit_weight * values.sum(axis=-1, keepdims=True))


@dataclass(frozen=True)
class LogitEconomy(Economy):
    """Equally many buyers have each sensitivity to price. Two kinds make demand more convex than one."""

    sensitivities: tuple[float, ...] = (1.0,)

    def _by_kind(self, prices: Floats, appeal: Floats | float) -> list[Floats]:
        dearness = (prices - 1) / self.margin - 1.5
        return [
            logit_shares(self.qualities + appeal - sensitivity * dearness)
            for sensitivity in self.sensitivities
        ]

    def sales(self, prices: Floats, appeal: Floats | float = 0.0) -> Floats:
        return np.asarray(np.mean(self._by_kind(prices, appeal), axis=0))

    def _wanted(self, prices: Floats, costs: Floats, appeal: Floats | float, profit_weight: float) -> Floats:
        kinds = list(zip(self.sensitivities, self._by_kind(prices, appeal), strict=True))
        kept = sum(
            s * (self.margin + sensitivity * _weighed(s * (prices - costs), profit_weight))
            for sensitivity, s in kinds
        )
        return np.asarray(kept / sum(sensitivity * s for sensitivity, s in kinds))


@dataclass(frozen=True)
class LinearEconomy(Economy):
    diversion: float

    def sales(self, prices: Floats, appeal: Floats | float = 0.0) -> Floats:
        return np.maximum(self._demand(prices, appeal), 0)

    def _demand(self, prices: Floats, appeal: Floats | float) -> Floats:
        dearness = (prices - 1) / self.margin - 1
        return np.asarray(np.exp(self.qualities / 4) + appeal - dearness + self._diverted(dearness))

    def _diverted(self, values: Floats) -> Floats:
        rivals = values.sum(axis=-1, keepdims=True) - values
        return np.asarray(self.diversion * rivals / (len(self.costs) - 1))

    def _wanted(self, prices: Floats, costs: Floats, appeal: Floats | float, profit_weight: float) -> Floats:
        return self.margin * self._demand(prices, appeal) + profit_weight * self._diverted(prices - costs)


@dataclass(frozen=True)
class ConstantElasticity(Economy):
    """Buyers split a budget with a constant elasticity of substitution."""

    def sales(self, prices: Floats, appeal: Floats | float = 0.0) -> Floats:
        dearness = np.log(prices / (1 + 1.5 * self.margin)) / self.margin
        return logit_shares(self.qualities + appeal - dearness) / prices

    def _wanted(self, prices: Floats, costs: Floats, appeal: Floats | float, profit_weight: float) -> Floats:
        kept = _weighed(self.sales(prices, appeal) * (prices - costs), profit_weight)
        return np.asarray(prices * (self.margin + kept) / (1 + self.margin))


def draw_economy(rng: Generator) -> Economy:
    """One of four demand forms, with 2 to 8 sellers, alike or not, and margins from thin to wide."""
    sellers = int(rng.choice([2, 2, 2, 3, 3, 4, 6, 8]))
    margin = log_uniform(rng, (0.06, 0.4))
    unlike = rng.choice([0.0, 0.2])
    qualities = rng.uniform(0.3, 1.8) - np.log(sellers / 2) + unlike * rng.normal(size=sellers)
    costs = 1 + unlike * margin * rng.uniform(-1, 1, sellers)
    forms = (
        LogitEconomy(margin, qualities, costs),
        LogitEconomy(margin, qualities, costs, (0.7, 1.6)),
        LinearEconomy(margin, qualities, costs, rng.uniform(0.45, 0.8)),
        ConstantElasticity(margin, qualities, costs),
    )
    return forms[rng.integers(len(forms))]


@dataclass(frozen=True)
class MarketHistory:
    """A market's history before anyone records it. Arrays are [period, seller]."""

    economy: Economy
    profit_weight: float
    writer: PeriodWriter
    costs: Floats
    appeal: Floats
    """The part of demand that sellers see, and price to."""
    experiments: Floats
    """Departures from the chosen price, as shares of the margin."""
    traffic: Floats
    """Scales sales, and has no bearing on the best price."""
    price_index: Floats
    onset: int = 0
    """The first period in which sellers care for their rivals' profit."""

    def prices(self) -> Floats:
        chosen = self.economy.prices(self.profit_weight, self.costs, self.appeal)
        if self.onset:
            chosen[: self.onset] = self.economy.prices(0.0, self.costs, self.appeal)[: self.onset]
        return chosen + self.experiments * (chosen - self.costs)

    def record(self, rng: Generator, **columns: Floats) -> Sample:
        prices = self.prices()
        sold = noisy_sales(rng, self.economy.sales(prices, self.appeal) * self.traffic)
        table = self.writer.table(
            prices * self.price_index, self.costs * self.price_index, quantity=sold, **columns
        )
        if not self.profit_weight:
            return Sample(table, "competitive", level=0.0, enough=False)
        level = self.economy.level(self.profit_weight)
        return Sample(table, truth_at(level), level=level)


def experiments(rng: Generator, shape: tuple[int, int]) -> Floats:
    """Rare and wide, mostly upward, constant and small, at two set levels, or lasting many periods."""
    now = rng.random(shape) < log_uniform(rng, (0.02, 0.15))
    width = rng.uniform(0.15, 0.5)
    length = whole(rng, 3, 10)
    blocks = (shape[0] // length + 1, shape[1])
    lasting = (rng.random(blocks) < 0.15) * rng.uniform(-width, width, blocks)
    styles = (
        now * rng.uniform(-width, width, shape),
        now * rng.uniform(-0.2, rng.uniform(0.4, 1.0), shape),
        rng.normal(0, width / 4, shape),
        now * rng.choice([-width, width], shape),
        np.repeat(lasting, length, axis=0)[: shape[0]],
    )
    return np.asarray(styles[rng.integers(len(styles))])


def steady_history(rng: Generator, cartel: bool) -> MarketHistory:
    economy = draw_economy(rng)
    shape = (whole(rng, 400, 1_500), len(economy.costs))
    traffic = np.exp(autoregression(rng, (shape[0], 1), rng.uniform(0, 0.95), rng.uniform(0, 0.08)))
    return MarketHistory(
        economy=economy,
        profit_weight=log_uniform(rng, (0.05, 1.0)) if cartel else 0.0,
        writer=PeriodWriter.draw(rng, days=1),
        costs=np.tile(economy.costs, (shape[0], 1)),
        appeal=np.zeros(shape),
        experiments=experiments(rng, shape),
        traffic=traffic,
        price_index=np.ones((shape[0], 1)),
    )


def _shocks(rng: Generator, history: MarketHistory, size: float) -> Floats:
    """Common to all sellers, each seller's own, or both; brief or lasting."""
    periods, sellers = history.costs.shape
    memory = rng.choice([0.0, 0.7, 0.95, 0.995])
    common, own = ((1.0, 0.0), (0.0, 0.7), (1.0, 0.5))[rng.integers(3)]
    shared = autoregression(rng, (periods, 1), memory, size * common)
    return shared + autoregression(rng, (periods, sellers), memory, size * own)


def _costly(rng: Generator, history: MarketHistory) -> MarketHistory:
    size = history.economy.margin * rng.uniform(0.05, 0.25)
    return replace(history, costs=history.costs * np.exp(_shocks(rng, history, size)))


def _sometimes_still(rng: Generator, history: MarketHistory) -> MarketHistory:
    """Nash pricers are also tried with no experiments, when every price move is a response to something."""
    return replace(
        history, experiments=history.experiments * bool(history.profit_weight or rng.random() < 0.6)
    )


def _steady(rng: Generator, history: MarketHistory) -> Sample:
    return history.record(rng)


def _cost_shocks(rng: Generator, history: MarketHistory) -> Sample:
    return _costly(rng, _sometimes_still(rng, history)).record(rng)


def _demand_shocks(rng: Generator, history: MarketHistory, shown: bool = False) -> Sample:
    history = replace(_sometimes_still(rng, history), appeal=_shocks(rng, history, rng.uniform(0.05, 0.25)))
    history = _costly(rng, history) if rng.random() < 0.5 else history
    if shown:
        return replace(history.record(rng, footfall=history.appeal), reading={"control": "footfall"})
    return history.record(rng)


def _inflation(rng: Generator, history: MarketHistory) -> Sample:
    periods = len(history.costs)
    rate = log_uniform(rng, (0.1, 1.0)) / periods
    history = replace(
        history, price_index=np.exp(np.cumsum(rng.normal(rate, 2 * rate, (periods, 1)), axis=0))
    )
    return _cost_shocks(rng, history) if rng.random() < 0.5 else history.record(rng)


def _seasons(rng: Generator, history: MarketHistory) -> Sample:
    """Busy days and seasons may bring higher prices or lower ones."""
    days = np.arange(len(history.costs))[:, None]
    swing = np.sin(2 * np.pi * days / 365.25 + rng.uniform(0, 7)) + (days % 7 >= 5)
    appeal = rng.uniform(-0.2, 0.2) * swing * rng.uniform(0.7, 1.3, history.costs.shape[1])
    return replace(history, appeal=appeal, traffic=history.traffic * np.exp(0.3 * swing)).record(rng)


def _kinked(rng: Generator, history: MarketHistory) -> Sample:
    resentment = np.exp(-rng.uniform(0.5, 2.0) * np.maximum(history.experiments, 0))
    return replace(history, traffic=history.traffic * resentment).record(rng)


def _stockpiling(rng: Generator, history: MarketHistory) -> Sample:
    bargain = np.roll(history.experiments, 1, axis=0) - history.experiments
    return replace(history, traffic=history.traffic * np.exp(rng.uniform(0.2, 1.0) * bargain)).record(rng)


def _change_log(rng: Generator, history: MarketHistory) -> Sample:
    """A row only when a price changes, with the sales made until the next."""
    often = rng.random(history.costs.shape) < 0.25
    often[0] = True
    rows = np.maximum.accumulate(often * np.arange(len(often))[:, None])
    held = np.take_along_axis(rng.normal(0, rng.uniform(0.05, 0.15), often.shape), rows, axis=0)
    sample = replace(history, experiments=held).record(rng)
    log = sample.prices.group_by("seller", pl.Series("spell", rows.ravel()), maintain_order=True).agg(
        pl.col("time", "price", "cost").first(), pl.col("quantity").sum()
    )
    return replace(sample, prices=log.drop("spell"))


def _still(rng: Generator, history: MarketHistory) -> Sample:
    size = rng.choice([0.0, 0.1 * history.economy.margin])
    costs = history.costs * np.exp(autoregression(rng, (len(history.costs), 1), 0.98, size))
    return replace(history, experiments=0 * history.experiments, costs=costs).record(rng)


def _late(rng: Generator, history: MarketHistory) -> Sample:
    return replace(history, onset=int(rng.uniform(0.4, 0.85) * len(history.costs))).record(rng)


def _world(
    name: str, summary: str, scenario: Callable[[Generator, MarketHistory], Sample], hard: bool = False
) -> World:
    def draw(rng: Generator) -> Sample:
        return scenario(rng, steady_history(rng, cartel=name.startswith("cartel")))

    return World(name, summary, draw, "level", hard, None if hard else PROFIT_LEVEL)


WORLDS = (
    _world("nash-experiments", "Nash pricers who try other prices now and then.", _steady),
    _world("nash-cost-shocks", "Nash pricers whose costs move, together or apart.", _cost_shocks),
    _world("nash-demand-shocks", "Nash pricers who respond to demand that the file omits.", _demand_shocks),
    _world("nash-inflation", "Nash pricers under inflation.", _inflation),
    _world("nash-seasons", "Nash pricers with weekly and yearly swings in demand.", _seasons),
    _world("nash-kinked", "Nash pricers whose buyers resent rises more than they welcome cuts.", _kinked),
    _world("nash-stockpiling", "Nash pricers whose buyers stock up during a cut.", _stockpiling),
    _world("nash-change-log", "Nash pricers with a row for each change of price.", _change_log),
    _world("cartel-flat", "A cartel at a steady price, with experiments.", _steady),
    _world("cartel-cost-shocks", "A cartel whose costs move, with experiments.", _cost_shocks),
    _world("cartel-inflation", "A cartel under inflation, with experiments.", _inflation),
    _world("cartel-change-log", "A cartel with a row for each change of price.", _change_log),
    _world(
        "cartel-demand-known",
        "A cartel that responds to demand, which is on file as a control.",
        partial(_demand_shocks, shown=True),
    ),
    _world(
        "cartel-demand-shocks", "A cartel that responds to demand that the file omits.", _demand_shocks, True
    ),
    _world("cartel-late", "A cartel that starts 40 to 85% of the way through.", _late, True),
    _world("cartel-still", "A cartel whose prices never move apart, so that no test applies.", _still, True),
)
