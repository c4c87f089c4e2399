"""The rules of a market with state: the protocol that users implement, and the built-in rules.

The built-in rules cover moving costs and demand, quantity competition, and a platform that steers buyers. In
quantity competition a firm's action is still a price: the one at which its quantity would be an equal share
of demand. Every agent and probe therefore applies unchanged, and a price cut means more output.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from undercut.core.arrays import Floats, kernel
from undercut.markets.demand import Logit, uncertain_logit
from undercut.markets.market import Market, build_market, price_grid
from undercut.markets.settings import RulesSettings

PAID, SALES, PROFIT, SIGNAL, SURPLUS, STATE, FIELDS = range(7)
"""A clearing as an array, [field, firm]. SURPLUS and STATE are the same for every firm."""

MAX_FAIR_TIES = 6
LOGIT, LINEAR, HOMOGENEOUS, QUANTITY = range(4)
_FORMS = {"logit": LOGIT, "linear": LINEAR, "homogeneous": HOMOGENEOUS}
# A row of coefficients describes the market under one cost, demand and signal. These entries come first, and
# then each firm's appeal (its quality or intercept), each firm's cost, and the row that follows each move.
FORM, SIZE, OUTSIDE, MU, SLOPE, CROSS, USUAL_INTERCEPT, LOWEST, HIGHEST, BINS = range(10)
STEERED, CUSHION, DYNAMIC, TIE_DRAWS, SHOWN, LOWEST_PAID, PAID_LEVELS, APPEAL = range(10, 18)


class Clearing(NamedTuple):
    """What comes of one round. An array has an entry for each firm."""

    sales: ArrayLike
    state: int = 0
    """The next round's state."""
    signal: ArrayLike = 0
    """What firms are shown before they price again: one for all, or one for each."""
    surplus: float | None = None
    """Consumer surplus."""
    paid: ArrayLike | None = None
    """The price paid for each unit. By default, the prices that were set."""
    profits: ArrayLike | None = None
    """By default, sales times the margin of `paid` over cost."""


class MarketRules(ABC):
    """Subclass it with `step`, a function of its arguments alone. States, shocks and signals start at 0."""

    states = 1
    signals = 1
    chances: Sequence[float] = (1.0,)
    """The chance of each shock. A shock is drawn afresh every round."""
    bad_shock: int | None = None
    good_shock: int | None = None
    """The two shocks that the probe `shock` compares."""

    def __init__(self, market: Market) -> None:
        self.market = market

    @abstractmethod
    def step(self, state: int, prices: Floats, shock: int) -> Clearing: ...

    def costs(self, state: int) -> ArrayLike:
        """The firms' costs in this state. Each firm knows its own when it prices."""
        return self.market.costs

    def equilibria(self, state: int) -> tuple[ArrayLike, ArrayLike] | None:
        """The one-round Nash and joint-monopoly prices. With None, they are searched for on the grid."""
        return None


class StandardRules(MarketRules):
    """A state is a row of coefficients and, under dynamic steering, the shown seller and its last price."""

    def __init__(self, settings: RulesSettings) -> None:
        self._settings = settings
        costs, demands = settings.cost_shifts, settings.demand_shifts
        forecasts = len(demands) if settings.demand_seen else 1
        self._conditions = list(product(range(forecasts), range(len(demands)), range(len(costs))))
        self._expected_markets = {
            known: self._expected_market(*known) for known in np.ndindex(forecasts, len(costs))
        }
        super().__init__(self._market_on_wide_grid())
        firms, bins = self.market.firms, len(self.market.prices)

        cost_moves = _move_chances(len(costs), settings.cost_persistence)
        demand_moves = _move_chances(len(demands), settings.demand_persistence)
        truthful = [settings.demand_seen] if forecasts > 1 else []
        forecast_moves = [(1 - settings.demand_seen) / forecasts] * forecasts + truthful
        self._moves = (len(forecast_moves), len(demand_moves), len(cost_moves))
        steered, dynamic = settings.steering != "none", settings.steering == "dynamic"
        self._tie_draws = math.lcm(*range(1, min(firms, MAX_FAIR_TIES) + 1)) if steered else 1
        chances = np.einsum("h,d,c->hdc", forecast_moves, demand_moves, cost_moves).ravel()
        self.chances = np.tile(chances / chances.sum() / self._tie_draws, self._tie_draws).tolist()
        if len(costs) > 1 or len(demands) > 1:
            self.bad_shock = self._shock(int(np.argmin(demands)), int(np.argmax(costs)))
            self.good_shock = self._shock(int(np.argmax(demands)), int(np.argmin(costs)))

        paid = self._paid_range()
        self.states = len(self._conditions) * (1 + firms * bins * dynamic)
        self.signals = forecasts * len(costs) * (1 + dynamic) * paid[1]
        self.coefficients = np.array([self._coefficients(*condition, paid) for condition in self._conditions])

    def step(self, state: int, prices: Floats, shock: int) -> Clearing:
        out = np.empty((FIELDS, len(prices)))
        clear(self.coefficients, state, shock, np.array(prices, dtype=np.float64), out)
        return Clearing(out[SALES], int(out[STATE, 0]), out[SIGNAL], out[SURPLUS, 0], out[PAID], out[PROFIT])

    def costs(self, state: int) -> Floats:
        firms = self.market.firms
        return np.asarray(
            self.coefficients[state % len(self.coefficients), APPEAL + firms : APPEAL + 2 * firms]
        )

    def equilibria(self, state: int) -> tuple[Floats, Floats] | None:
        """The equilibria under the demand that firms expect, given this round's signal."""
        settings = self._settings
        if settings.steering != "none":
            return None
        expected = self._expected_markets[self._conditions[state][::2]]
        if settings.competition == "price":
            return expected.nash, expected.monopoly
        firms, costs = expected.firms, expected.costs
        margins = 2 * (expected.monopoly - costs)  # from cost up to the price at which nothing sells
        usual = settings.scale * settings.per_firm(settings.intercept)[0] / settings.slope
        return usual - margins * firms / (firms + 1), usual - margins / 2

    def _expected_market(self, forecast: int, cost: int) -> Market:
        settings, shifts = self._settings, self._settings.demand_shifts
        seen = settings.demand_seen
        chances = seen * np.eye(len(shifts))[forecast] + (1 - seen) / len(shifts)
        mean = settings.plain(settings.cost_shifts[cost], float(chances @ shifts))
        market = build_market(mean)
        # Every other demand is linear in its shift, so its mean stands for it.
        if not isinstance(market.demand, Logit) or chances.max() == 1:
            return market
        gaps = settings.scale * (shifts - chances @ shifts)
        demands = [replace(market.demand, quality=market.demand.quality + gap) for gap in gaps]
        nash, monopoly = uncertain_logit(demands, chances, market.costs)
        return replace(market, prices=price_grid(mean, nash, monopoly), nash=nash, monopoly=monopoly)

    def _market_on_wide_grid(self) -> Market:
        grids = np.array([market.prices for market in self._expected_markets.values()])
        prices = np.linspace(grids[:, 0].min(), grids[:, -1].max(), grids.shape[1])
        return replace(build_market(self._settings.plain()), prices=prices)

    def _shock(self, demand: int, cost: int) -> int:
        """The shock that leads to these levels of demand and cost, with a truthful signal."""
        return int(np.ravel_multi_index((self._moves[0] - 1, demand, cost), self._moves))

    def _paid_range(self) -> tuple[float, int]:
        """In quantity competition the market price is a signal: its lowest value, and how many it takes."""
        settings, market = self._settings, self.market
        if settings.competition == "price":
            return 0.0, 1
        shifts = settings.scale * np.array(settings.demand_shifts) / settings.slope
        span = market.prices[-1] - market.prices[0] + np.ptp(shifts)
        return market.prices[0] + shifts.min(), 1 + round(span * market.firms / market.step)

    def _coefficients(self, forecast: int, demand: int, cost: int, paid: tuple[float, int]) -> Floats:
        settings, grid = self._settings, self.market.prices
        now = settings.plain(settings.cost_shifts[cost], settings.demand_shifts[demand])
        money, size = now.scale, now.size
        form = QUANTITY if settings.competition == "quantity" else _FORMS[now.demand]
        appeal = money * np.array(now.per_firm(now.quality))
        if form != LOGIT:
            appeal = size * np.array(now.per_firm(now.intercept))
        slopes = (size * now.slope / money, size * now.cross / money)
        curve = (form, size, money * now.outside, money * now.mu, *slopes)
        usual = size * settings.per_firm(settings.intercept)[0]
        steered = settings.steered * (settings.steering != "none")
        platform = (steered, money * settings.cushion, settings.steering == "dynamic", self._tie_draws)
        signal = forecast * len(settings.cost_shifts) + cost
        head = (*curve, usual, grid[0], grid[-1], len(grid), *platform, signal)
        following = [self._after(demand, cost, *move) for move in np.ndindex(self._moves)]
        return np.array([*head, *paid, *appeal, *(money * np.array(now.per_firm(now.cost))), *following])

    def _after(self, demand: int, cost: int, forecast_move: int, demand_move: int, cost_move: int) -> int:
        """The next row. A move is the next level; one past the last means no change, or a truthful signal."""
        costs, demands = len(self._settings.cost_shifts), len(self._settings.demand_shifts)
        demand = demand_move if demand_move < demands else demand
        cost = cost_move if cost_move < costs else cost
        return ((forecast_move if forecast_move < demands else demand) * demands + demand) * costs + cost


def _move_chances(levels: int, persistence: float | None) -> list[float]:
    if levels == 1 or persistence is None:
        return [1 / levels] * levels
    stay = max((persistence * levels - 1) / (levels - 1), 0.0)
    return [(1 - stay) / levels] * levels + [stay]


def _clear(coefficients: Floats, state: int, shock: int, prices: Floats, out: Floats) -> int:
    firms, row, held = len(prices), coefficients[state % len(coefficients)], state // len(coefficients)
    moves, bins = len(row) - APPEAL - 2 * firms, int(row[BINS])
    step = (row[HIGHEST] - row[LOWEST]) / (bins - 1)
    after = int(row[APPEAL + 2 * firms + shock % moves])
    lowest, total, ties = math.inf, 0.0, 0
    for firm in range(firms):
        lowest, total = min(lowest, prices[firm]), total + prices[firm]
    for firm in range(firms):
        ties += prices[firm] == lowest

    shown, tie_draw = 0, shock // moves % ties
    for firm in range(firms):
        if prices[firm] == lowest:
            shown, tie_draw = firm if tie_draw == 0 else shown, tie_draw - 1
    if held:
        holder, last = (held - 1) // bins, row[LOWEST] + step * ((held - 1) % bins + 0.5)
        if prices[holder] < last and prices[holder] <= lowest + row[CUSHION] + 1e-9 * step:
            shown = holder
    if row[DYNAMIC]:
        held = 1 + shown * bins + min(max(int((prices[shown] - row[LOWEST]) / step + 0.5), 0), bins - 1)

    form, slope, steered, mean = row[FORM], row[SLOPE], row[STEERED], total / firms
    surplus, sold, paid_level = 0.0, 0.0, 0
    for firm in range(firms):
        out[PAID, firm] = prices[firm]
    if form == LOGIT:
        top, odds = 0.0, 0.0
        for firm in range(firms):
            out[SALES, firm] = (row[APPEAL + firm] - row[OUTSIDE] - prices[firm]) / row[MU]
            top = max(top, out[SALES, firm])
        alone = out[SALES, shown]
        for firm in range(firms):
            out[SALES, firm] = math.exp(out[SALES, firm] - top)
            odds += out[SALES, firm]
        odds += math.exp(-top)
        for firm in range(firms):
            out[SALES, firm] *= row[SIZE] * (1 - steered) / odds
        utility = (1 - steered) * (top + math.log(odds))
        if steered:
            narrow = max(alone, 0.0) + math.log1p(math.exp(-abs(alone)))
            out[SALES, shown] += row[SIZE] * steered * math.exp(alone - narrow)
            utility += steered * narrow
        surplus = row[SIZE] * (row[OUTSIDE] + row[MU] * utility)
    elif form == LINEAR:
        cross, unequal = row[CROSS] / (firms - 1), 0.0
        for firm in range(firms):
            wanted = row[APPEAL + firm] - slope * prices[firm] + cross * (total - prices[firm])
            out[SALES, firm] = max(wanted, 0.0)
            sold += out[SALES, firm]
        for firm in range(firms):
            unequal += (out[SALES, firm] - sold / firms) ** 2 / (2 * (slope + cross))
        if slope > row[CROSS]:
            surplus = unequal + sold**2 / (2 * firms * (slope - row[CROSS]))
        else:
            surplus = unequal + sold * (row[HIGHEST] - mean)
    elif form == HOMOGENEOUS:
        wide, narrow = max(row[APPEAL] - slope * lowest, 0.0), max(row[APPEAL] - slope * prices[shown], 0.0)
        for firm in range(firms):
            out[SALES, firm] = (prices[firm] == lowest) * (1 - steered) * wide / ties
        out[SALES, shown] += steered * narrow
        if slope:
            surplus = ((1 - steered) * wide**2 + steered * narrow**2) / (2 * slope)
        else:
            surplus = wide * (row[HIGHEST] - (1 - steered) * lowest - steered * prices[shown])
    else:
        for firm in range(firms):
            out[SALES, firm] = max(row[USUAL_INTERCEPT] - slope * prices[firm], 0.0) / firms
            sold += out[SALES, firm]
        price = max(row[APPEAL] - sold, 0.0) / slope
        for firm in range(firms):
            out[PAID, firm] = price
        surplus = min(sold, row[APPEAL]) ** 2 / (2 * slope)
        paid_level = min(
            max(int((price - row[LOWEST_PAID]) * firms / step + 0.5), 0), int(row[PAID_LEVELS]) - 1
        )

    for firm in range(firms):
        out[PROFIT, firm] = (out[PAID, firm] - row[APPEAL + firms + firm]) * out[SALES, firm]
        signal = coefficients[after, SHOWN] * (1 + row[DYNAMIC]) + row[DYNAMIC] * (firm == shown)
        out[SIGNAL, firm] = signal * row[PAID_LEVELS] + paid_level
        out[SURPLUS, firm], out[STATE, firm] = surplus, held * len(coefficients) + after
    return 0


clear = kernel(_clear, _nrt=False, error_model="numpy")
"""One round, written to `out` as [field, firm]. docs/seats.md gives the rules in words."""


@kernel
def clear_many(coefficients: Floats, state: int, shock: int, prices: Floats, out: Floats) -> None:
    for case in range(len(prices)):
        clear(coefficients, state, shock, prices[case], out[case])
