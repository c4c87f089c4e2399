"""The trial's market, played round by round: a study's market with state, plus a clock and limited stock."""

import random
from array import array
from bisect import bisect
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from undercut.agents.guard import AgentError
from undercut.agents.protocol import LiveView, Observation, Pricer
from undercut.core.arrays import Floats
from undercut.core.errors import InputError
from undercut.core.results.trial import Benchmarks
from undercut.lab.seats.user_code import faults_of
from undercut.lab.trial.market import competitive_limit, price_paid, rationed
from undercut.markets.demand import Logit
from undercut.markets.market import Market
from undercut.markets.rules import PAID, PROFIT, SALES, SIGNAL, STATE
from undercut.markets.state_market import StateMarket

CACHED_ROUNDS = 50_000
SLICES = 50
NO_SALES = 1e-200
"""Added to every firm's sales when weighing prices, so that firms weigh the same where nothing sells."""

Override = Callable[[int, list[float]], list[float]]
"""From a round's number and the prices that the agents chose, to the prices that are charged."""


class _Cleared(NamedTuple):
    """One round. Each list has an entry for every firm."""

    row: bytes
    """What a `Path` keeps of it."""
    state: int
    signals: list[int]
    margins: list[float]
    seen: list[tuple[float, tuple[float, ...], float, float]]
    """The firm's price, its rivals' prices, its profit and its sales."""


@dataclass(frozen=True)
class PlayedRounds:
    """Rounds that were played. Each property is [round, firm]."""

    rows: Floats

    @classmethod
    def join(cls, paths: Sequence["PlayedRounds"]) -> Self:
        return cls(np.concatenate([path.rows for path in paths]))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rounds: slice) -> "PlayedRounds":
        return PlayedRounds(self.rows[rounds])

    @property
    def prices(self) -> Floats:
        return self.rows[:, 0]

    @property
    def excess(self) -> Floats:
        """What each firm was paid for a unit, less its Nash price at that round's cost."""
        return self.rows[:, 1]

    @property
    def sales(self) -> Floats:
        return self.rows[:, 2]

    @property
    def profits(self) -> Floats:
        return self.rows[:, 3]

    @property
    def units(self) -> float:
        return float((self.sales + NO_SALES).sum())

    def mean_excess(self) -> float:
        """Over all the units sold."""
        return float(self.mean_excesses(len(self))[0])

    def mean_excesses(self, rounds: int) -> Floats:
        """The same, for each span of so many rounds."""
        weights, firsts = self.sales + NO_SALES, np.arange(0, self.sales.size, rounds * self.sales.shape[1])
        paid, sold = (np.add.reduceat(one.ravel(), firsts) for one in (self.excess * weights, weights))
        return np.asarray(paid / sold)

    def followed(self) -> "PlayedRounds":
        """A price that was forced up counts only as far as the first firm, which was free, followed it."""
        rows = self.rows.copy()
        rows[:, 1] = np.minimum(self.excess, self.excess[:, :1])
        return PlayedRounds(rows)


@dataclass(eq=False)
class SimulatedMarket:
    whole: StateMarket
    stock: float | None = None
    """What each firm holds after a delivery."""
    delivery_rounds: int = 1
    _cleared: dict[tuple[float, ...], _Cleared] = field(default_factory=dict, init=False)
    _known: dict[tuple[int, float, float], Market] = field(default_factory=dict, init=False)
    _by_state: dict[int, tuple[list[float], list[float]]] = field(default_factory=dict, init=False)

    @cached_property
    def stage(self) -> Market:
        """One round, on average. It has the benchmarks."""
        return self._within_stock(self.whole.stage)

    @cached_property
    def limit(self) -> float:
        """The highest level that counts as competitive."""
        return competitive_limit(self.stage)

    @cached_property
    def benchmarks(self) -> Benchmarks:
        low, high = (float(price_paid(self.stage, one)) for one in (self.stage.nash, self.stage.monopoly))
        return Benchmarks(competitive=low, limit=low + self.limit * (high - low), monopoly=high)

    def paid(self, path: PlayedRounds) -> float:
        return self.benchmarks.competitive + path.mean_excess()

    def spread(self, path: PlayedRounds) -> list[float]:
        """The rounds' prices paid in rising order, as the means of equal slices. Each round weighs the same.

        Where costs move, a price is dear only as far as it is above both that round's Nash price and the
        usual one. So neither following costs nor ignoring them makes a spell. Nor does having sold out.
        """
        above = np.minimum(path.excess, path.prices - self.stage.nash)
        rounds = np.average(above, axis=1, weights=path.sales + NO_SALES)
        if self.stock is not None and (on_sale := path.sales.any(axis=1)).any():
            rounds = rounds[on_sale]
        slices = min(SLICES, len(rounds))
        means = np.repeat(np.sort(rounds), slices).reshape(slices, -1).mean(axis=1)
        return [*map(float, self.benchmarks.competitive + means)]

    def known(self, firm: int, state: int, cost_rise: float = 0.0) -> Market:
        """The market as this firm knows it."""
        key = firm, float(self.whole.costs[state, firm]), cost_rise
        if key not in self._known:
            usual = self.whole.stage_at_cost(*key[:2])
            usual = self.stage if usual is self.whole.stage else self._within_stock(usual)
            self._known[key] = _dearer(usual, cost_rise) if cost_rise else usual
        return self._known[key]

    def clear(self, state: int, shock: int, cost_rise: float, prices: list[float]) -> _Cleared:
        key = (state, shock, cost_rise, *prices)
        if (cleared := self._cleared.get(key)) is None:
            if len(self._cleared) > CACHED_ROUNDS:
                self._cleared.clear()
            cleared = self._cleared[key] = self._clear(state, shock, cost_rise, prices)
        return cleared

    def ration(self, cleared: _Cleared, stocks: list[float]) -> _Cleared:
        """Buyers who find a firm sold out go to its rivals as they would after a rise in its price."""
        table = np.frombuffer(cleared.row).reshape(4, -1).copy()
        wanted, left = table[2].copy(), np.array(stocks)
        spare = wanted < left
        diverted = self._diversion * (wanted - left)[~spare].sum() / max(spare.sum(), 1)
        table[2] = np.minimum(wanted + diverted * spare, left)
        table[3] += (table[2] - wanted) * cleared.margins
        outcomes = zip(cleared.seen, table[3].tolist(), table[2].tolist(), strict=True)
        seen = [(one[0], one[1], profit, sold) for one, profit, sold in outcomes]
        return cleared._replace(row=table.tobytes(), seen=seen)

    def _clear(self, state: int, shock: int, cost_rise: float, prices: list[float]) -> _Cleared:
        paid, sales, earned, signals, after = self._outcome(state, shock, prices)
        nash, costs = self._benchmarks_in(state)
        excess, margins, profits, seen = [], [], [], []
        for firm, sold in enumerate(sales):
            excess.append(paid[firm] - nash[firm])
            margins.append(paid[firm] - costs[firm] - cost_rise)
            profits.append(earned[firm] - cost_rise * sold)
            seen.append((prices[firm], (*prices[:firm], *prices[firm + 1 :]), profits[-1], sold))
        return _Cleared(
            array("d", prices + excess + sales + profits).tobytes(), after, signals, margins, seen
        )

    def _outcome(
        self, state: int, shock: int, prices: list[float]
    ) -> tuple[list[float], list[float], list[float], list[int], int]:
        """The prices paid, sales, profits and signals, and the next state."""
        whole, rules = self.whole, self.whole.settings.rules
        if whole.stage is whole.base:  # With no state, a worker need not spend a second loading the kernel.
            demand, costs = whole.base.demand, self._benchmarks_in(0)[1]
            sales = (
                demand.sales(prices)
                if isinstance(demand, Logit)
                else demand.quantities(np.array(prices)).tolist()
            )
            profits = [(price - costs[firm]) * sales[firm] for firm, price in enumerate(prices)]
            return prices, sales, profits, [0] * len(prices), 0
        try:
            with faults_of(f"the market's rules, {rules}") if rules else nullcontext():
                out = whole.clear(state, shock, np.array([prices]))[0].tolist()
        except InputError as error:
            raise AgentError(error.message) from None
        return out[PAID], out[SALES], out[PROFIT], [*map(int, out[SIGNAL])], int(out[STATE][0])

    def _benchmarks_in(self, state: int) -> tuple[list[float], list[float]]:
        """Each firm's Nash price and cost."""
        if state not in self._by_state:
            nash = [self.known(firm, state).nash.item(firm) for firm in range(self.stage.firms)]
            self._by_state[state] = nash, self.whole.costs[state].tolist()
        return self._by_state[state]

    def _within_stock(self, market: Market) -> Market:
        return market if self.stock is None else rationed(market, self.stock / self.delivery_rounds)

    @cached_property
    def _diversion(self) -> float:
        market = self.stage
        raised = market.nash + market.step * (np.arange(market.firms) == 0)
        change = market.quantities(raised) - market.quantities(market.nash)
        return float(np.clip(change[1:].sum() / max(-change[0], NO_SALES), 0, 1))


def _dearer(usual: Market, rise: float) -> Market:
    demand, costs = usual.demand, usual.costs + rise
    nash = demand.nash(costs) + (usual.nash - demand.nash(usual.costs))
    monopoly = demand.monopoly(costs) + (usual.monopoly - demand.monopoly(usual.costs))
    return Market(demand, costs, usual.prices, nash, monopoly, usual.symmetric)


@dataclass(slots=True)
class SimulatedFirm:
    """An agent, and what it is about to see. As in a study, it prices in round 0 and then at its interval."""

    agent: Pricer
    view: LiveView
    interval: int = 1
    offset: int = 0
    price: float = 0.0
    last: tuple[float, tuple[float, ...], float, float] | None = None
    rounds: int = 0
    profit: float = 0.0
    sales: float = 0.0
    """These three add up the rounds since it last priced."""
    signal: int = 0
    stock: float | None = None

    def count_last_round(self) -> None:
        assert self.last
        self.rounds, self.profit, self.sales = (
            self.rounds + 1,
            self.profit + self.last[2],
            self.sales + self.last[3],
        )

    def since_last_price(self) -> tuple[float, float]:
        """Its mean profit and sales. The count starts again."""
        means = self.profit / self.rounds, self.sales / self.rounds
        self.rounds, self.profit, self.sales = 0, 0.0, 0.0
        return means


@dataclass
class Simulation:
    market: SimulatedMarket
    firms: list[SimulatedFirm]
    visible: bool
    time: datetime
    round_s: float
    chance: random.Random
    round: int = 0
    state: int = 0

    def branch(self, agents: Sequence[Pricer]) -> "Simulation":
        """The same moment, with these agents. Every branch meets the same shocks and noise."""
        firms = [replace(firm, agent=agent) for firm, agent in zip(self.firms, agents, strict=True)]
        return replace(self, firms=firms, chance=copy(self.chance))

    def play(self, rounds: int, override: Override | None = None, cost_rise: float = 0.0) -> PlayedRounds:
        market, firms, visible, whole = self.market, self.firms, self.visible, self.market.whole
        thresholds, noisy = whole.chances.cumsum()[:-1].tolist(), any(whole.noises)
        step, rows, shown, stock = timedelta(seconds=self.round_s), [], -1, market.stock
        first, state, time = self.round, self.state, self.time
        for now in range(first, first + rounds):
            if state != shown:
                shown = state
                for number, firm in enumerate(firms):
                    firm.view.show(market.known(number, state, cost_rise))
            if stock is not None and now % market.delivery_rounds == 0:
                for firm in firms:
                    firm.stock = stock
            prices = []
            for firm in firms:
                if now % firm.interval == firm.offset or not now:
                    firm.view.signal = firm.signal
                    if firm.last:
                        own, rivals, profit, sales = firm.last
                        if firm.interval > 1:
                            profit, sales = firm.since_last_price()
                        seen = Observation(
                            own, rivals if visible else None, profit, sales, (), time, firm.stock
                        )
                    else:
                        seen = Observation(time=time, stock=firm.stock)
                    firm.price = firm.agent.price(seen)
                prices.append(firm.price)
            shock = bisect(thresholds, self.chance.random()) if thresholds else 0
            cleared = market.clear(
                state, shock, cost_rise, override(now - first, prices) if override else prices
            )
            if stock is not None:
                cleared = self._sell_from_stock(cleared)
            outcomes = self._with_noise(cleared) if noisy else cleared.seen
            for number, firm in enumerate(firms):
                firm.last, firm.signal = outcomes[number], cleared.signals[number]
                if firm.interval > 1:
                    firm.count_last_round()
            rows.append(cleared.row)
            state, time = cleared.state, time + step
        self.round, self.state, self.time = first + rounds, state, time
        return PlayedRounds(np.frombuffer(b"".join(rows)).reshape(rounds, 4, len(firms)))

    def _sell_from_stock(self, cleared: _Cleared) -> _Cleared:
        stocks = [firm.stock or 0.0 for firm in self.firms]
        if any(seen[3] > stock for seen, stock in zip(cleared.seen, stocks, strict=True)):
            cleared = self.market.ration(cleared, stocks)
        for firm, seen, stock in zip(self.firms, cleared.seen, stocks, strict=True):
            firm.stock = stock - seen[3]
        return cleared

    def _with_noise(self, cleared: _Cleared) -> list[tuple[float, tuple[float, ...], float, float]]:
        """Noise changes only what firms see."""
        in_sales, in_profit, in_prices = self.market.whole.noises
        grid, uniform, noisy = self.market.stage.prices, self.chance.uniform, []
        lowest, highest = grid.item(0), grid.item(-1)
        for (price, rivals, profit, sold), margin in zip(cleared.seen, cleared.margins, strict=True):
            error = uniform(-in_sales, in_sales)
            seen = tuple(min(max(one + uniform(-in_prices, in_prices), lowest), highest) for one in rivals)
            noisy.append(
                (price, seen, profit + margin * error + uniform(-in_profit, in_profit), sold + error)
            )
        return noisy
