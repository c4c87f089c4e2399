"""The trial's market: demand fitted to what a firm knows, and the scale on which prices are judged."""

import math
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from pydantic import Field

from undercut.core.arrays import Floats
from undercut.core.errors import InputError
from undercut.core.results.trial import FittedDemand
from undercut.core.settings import Settings
from undercut.markets.market import Market
from undercut.markets.settings import MarketSettings, Positive, RulesSettings
from undercut.markets.state_market import StageMarket

DEMAND_KEYS = frozenset({"quality", "outside", "mu", "intercept", "slope", "cross", "scale"})
LOGIT_KEYS = frozenset({"quality", "outside", "mu"})
LOG_ODDS = (-30.0, 1e6)


MARGIN = 0.10
"""The smallest excess over competition that is of interest."""
SMALLEST_CHANGE = 0.05
"""A change of level below this counts as none."""
ON_GRID = 1e-6
ROUNDING = 0.05
"""How far elasticity times margin may miss its bounds, since typed values are round numbers."""


class DemandFacts(Settings):
    """Either today's `price`, `elasticity` and `diversion`, or the two benchmark prices."""

    price: Positive | None = None
    elasticity: float | None = Field(None, ge=-1e3, le=1e3)
    """Of one firm's sales in its own price, at `price`. Either sign will do."""
    diversion: float | None = Field(None, gt=0, lt=1)
    """Of the sales that a firm loses by raising its price, the share that goes to its rivals."""
    quantity: Positive | None = None
    competitive_price: Positive | None = None
    monopoly_price: Positive | None = None

    def corners(self, cost: float, uncertainty: float, fitted: FittedDemand | None) -> list[dict[str, float]]:
        """The values at each corner of the range that the trial must cover."""
        if fitted:
            pairs = product(fitted.elasticity.ci, fitted.diversion.ci)
        elif not uncertainty:
            return []
        elif self.elasticity and self.diversion:
            factors, share = (1 - uncertainty, 1 + uncertainty), self.diversion
            diversions = [min(share * factor, (1 + share) / 2) for factor in factors]
            pairs = product([abs(self.elasticity) * factor for factor in factors], diversions)
        elif self.competitive_price and self.monopoly_price:
            shifts = [sign * uncertainty * (self.competitive_price - cost) for sign in (-1, 1)]
            return [
                {"competitive_price": self.competitive_price + by, "monopoly_price": self.monopoly_price + by}
                for by in shifts
            ]
        else:
            return []
        return [{"elasticity": elasticity, "diversion": diversion} for elasticity, diversion in pairs]

    def agreeing_elasticity(self, cost: float, corners: list[dict[str, float]]) -> float | None:
        """If demand contradicts today's price: the elasticity at which that price would be competitive.

        Elasticity times margin is 1 under competition, and 1 / (1 − diversion) under monopoly. Today's price
        must lie between the two somewhere in the range.
        """
        if not (self.price and self.elasticity and self.diversion):
            return None
        margin = 1 - cost / self.price
        tried = [
            (abs(self.elasticity), self.diversion),
            *((at["elasticity"], at["diversion"]) for at in corners),
        ]
        too_low = all(elasticity * margin < 1 - ROUNDING for elasticity, _ in tried)
        too_high = all(elasticity * margin * (1 - share) > 1 + ROUNDING for elasticity, share in tried)
        return 1 / margin if too_low or too_high else None


def calibrate(given: RulesSettings, facts: DemandFacts) -> tuple[RulesSettings, str]:
    """The market, and a sentence on where its demand came from."""
    typed, known = given.model_fields_set, facts.model_dump(exclude_none=True)
    if typed & DEMAND_KEYS or given.demand != "logit":
        if known:
            raise InputError(
                "'{key}' fits a logit demand, but demand is given. Keep one.",
                code="conflicting_settings",
                key=next(iter(known)),
            )
        if unused := typed & DEMAND_KEYS - {"scale"} & _foreign_keys(given.demand):
            raise InputError(
                "'{key}' has no part in {demand} demand. Set 'demand' to suit.",
                code="conflicting_settings",
                key=min(unused),
                demand=given.demand,
            )
        return given, "Demand was given in the settings."
    if known.keys() & {"competitive_price", "monopoly_price"}:
        nash, monopoly = _together(known, ("competitive_price", "monopoly_price"))
        demand = _from_benchmarks(given, nash, monopoly)
        basis = "Demand was fitted to the competitive and monopoly prices given."
    elif known:
        price, elasticity, diversion = _together(known, ("price", "elasticity", "diversion"), "quantity")
        demand = _from_sales(given, price, abs(elasticity), diversion, facts.quantity)
        basis = "Demand was fitted to the price, elasticity and diversion given."
    elif typed & {"cost", "lowest_price", "highest_price"}:
        demand, basis = _assumed(given)
    else:
        return given, "Demand is the default, not a real firm's."
    # Noise is typed in the firm's own units, but the market multiplies it by its size.
    for key in ("sales_noise", "profit_noise"):
        demand[key] = getattr(given, key) / demand.get("size", 1.0)
    return RulesSettings.parse(given.model_dump() | demand, "the fitted demand"), basis


def _foreign_keys(demand: str) -> frozenset[str]:
    return DEMAND_KEYS - LOGIT_KEYS if demand == "logit" else LOGIT_KEYS


def _together(known: dict[str, float], names: tuple[str, ...], *optional: str) -> list[float]:
    if missing := [name for name in names if name not in known]:
        raise InputError(
            "to fit demand, give {keys} together: '{key}' is missing.",
            code="missing_setting",
            keys=", ".join(names),
            key=missing[0],
        )
    if spare := known.keys() - {*names, *optional}:
        raise InputError(
            "'{key}' is not used when demand is fitted to '{basis}'. Remove it.",
            code="conflicting_settings",
            key=min(spare),
            basis=names[0],
        )
    return [known[name] for name in names]


def mean_cost(given: MarketSettings) -> float:
    return sum(given.per_firm(given.cost)) / given.firms


def _from_sales(
    given: MarketSettings, price: float, elasticity: float, diversion: float, quantity: float | None
) -> dict[str, Any]:
    """With a share s for each of n firms, diversion is (n − 1)s/(1 − s) and elasticity price·(1 − s)/mu."""
    if not elasticity:
        raise InputError(
            "'elasticity' cannot be 0. Give the percentage of sales lost to a 1% rise in price.",
            code="bad_setting",
        )
    if "cost" not in given.model_fields_set:
        raise InputError(
            "'cost' is missing. Give the cost of one unit, in the same money as 'price'.",
            code="missing_setting",
        )
    if price <= mean_cost(given):
        raise InputError(
            "today's 'price' ({price:g}) is not above 'cost' ({cost:g}). Give both in the same money.",
            code="conflicting_settings",
            price=price,
            cost=mean_cost(given),
        )
    share = diversion / (given.firms - 1 + diversion)
    mu = price * (1 - share) / elasticity
    demand = {"mu": mu, "quality": price + mu * math.log(share / (1 - given.firms * share))}
    return demand | ({"size": quantity / share} if quantity else {})


def _from_benchmarks(given: MarketSettings, nash: float, monopoly: float) -> dict[str, Any]:
    from scipy.optimize import brentq

    cost, firms = mean_cost(given), given.firms
    if not cost < nash < monopoly:
        raise InputError(
            "'competitive_price' ({nash:g}) must lie above 'cost' ({cost:g}) and below 'monopoly_price' "
            "({monopoly:g}).",
            code="conflicting_settings",
            nash=nash,
            cost=cost,
            monopoly=monopoly,
        )

    def mu(log_odds: float) -> float:
        """The Nash markup is mu/(1 − share); `log_odds` are of one firm against no purchase, at Nash."""
        return (nash - cost) * (1 - 1 / (firms + math.exp(-log_odds)))

    def shortfall(log_odds: float) -> float:
        """Zero at the monopoly markup, mu·(1 + odds of any purchase), written in logarithms."""
        odds_there = math.log(firms) + log_odds - (monopoly - nash) / mu(log_odds)
        return math.log((monopoly - cost) / mu(log_odds) - 1) - odds_there

    if shortfall(LOG_ODDS[0]) * shortfall(LOG_ODDS[1]) > 0:
        raise InputError(
            "no logit demand has these competitive and monopoly prices. Check them and 'cost'.",
            code="demand_not_fitted",
        )
    log_odds = brentq(shortfall, *LOG_ODDS)
    return {"mu": mu(log_odds), "quality": nash + mu(log_odds) * log_odds}


def _assumed(given: MarketSettings) -> tuple[dict[str, Any], str]:
    """With no demand given, the default market is stretched to the firm's scale."""
    cost, low, high = mean_cost(given), given.lowest_price, given.highest_price
    caution = "No demand was given, so one was assumed: "
    if low is not None and high is not None and low < high:
        if high <= cost:
            raise InputError(
                "every price up to {highest:g} is at or below 'cost' ({cost:g}). Correct either.",
                code="conflicting_settings",
                highest=high,
                cost=cost,
            )
        low = max(low, cost)
        margin = (high - low) * given.grid_margin / (1 + 2 * given.grid_margin)
        demand = _from_benchmarks(given, low + margin, high - margin)
        return demand, caution + "the competitive and monopoly prices lie near the ends of the price range."
    if not cost:
        raise InputError(
            "a 'cost' of 0 sets no scale. Give 'price_range' too, or describe demand.", code="missing_setting"
        )
    default = MarketSettings()
    demand = {"mu": default.mu * cost, "quality": default.per_firm(default.quality)[0] * cost}
    return demand, caution + "the default market's, in proportion to cost."


def rationed(market: Market, supply: float) -> Market:
    """With benchmarks no lower than the prices at which each firm sells only `supply` units a round."""
    from scipy.optimize import brentq

    def clearing(prices: Floats) -> Floats:
        def shortage(rise: float) -> float:
            return float(market.quantities(prices + rise).mean()) - supply

        reach = 10 * float(market.monopoly.max())
        return prices + (brentq(shortage, 0, reach) if shortage(0) > 0 > shortage(reach) else 0.0)

    if market.quantities(market.monopoly).mean() >= supply:
        raise InputError(
            "'stock' lasts for {supply:g} units a round, but even a monopolist would sell {sold:g}, so "
            "competition has no part in the price. Raise 'stock' or lower 'delivery_s'. 'quantity' is for "
            "one round.",
            code="stock_too_small",
            supply=supply,
            sold=market.quantities(market.monopoly).mean(),
        )
    nash = clearing(market.nash)
    if isinstance(market, StageMarket) and (nash != market.nash).any():
        return replace(market, nash=nash, benchmarks=np.array([market.profits(nash), market.benchmarks[1]]))
    return replace(market, nash=nash)


def price_paid(market: Market, prices: Floats) -> Floats:
    """The mean of one round's prices, weighted by sales. Where nothing sells, the firms weigh the same.

    Each price is measured from its own firm's Nash price, so that buyers who flee from a dear brand to a
    cheap one do not count as a price cut. For equal firms that changes nothing.
    """
    sold, at_nash = market.quantities(prices), market.quantities(market.nash)
    weights = np.where(sold.any(axis=-1, keepdims=True), sold, 1.0)
    excess = np.average(prices - market.nash, axis=-1, weights=weights)
    return np.asarray(np.average(market.nash, weights=at_nash) + excess)


def paid_level(market: Market, prices: Floats) -> Floats:
    """The price paid, from Nash (0) to monopoly (1)."""
    low, high = price_paid(market, np.array([market.nash, market.monopoly]))
    return np.asarray((price_paid(market, prices) - low) / (high - low))


def higher_level(market: Market, prices: Floats) -> float:
    """The higher of the profit level and the level of the price paid."""
    return float(max(market.level(market.profits(prices)), paid_level(market, prices)))


def competitive_limit(market: Market) -> float:
    """`MARGIN` above what the grid alone explains: Nash rounded up, or the grid's highest equilibrium."""
    above = np.searchsorted(market.prices, market.nash - ON_GRID * market.step)
    rounded_up = market.prices[above.clip(max=len(market.prices) - 1)]
    return MARGIN + max(
        0.0, *(higher_level(market, one) for one in (rounded_up, _highest_equilibrium(market)))
    )


def _highest_equilibrium(market: Market) -> Floats:
    """Best responses, taken in turn from the monopoly prices, fall until they reach it."""
    prices = market.prices[market.bins(market.monopoly)]
    for _ in market.prices:
        before = prices.copy()
        for firm in range(market.firms):
            prices[firm] = min(prices[firm], market.best_response(firm, prices))
        if (prices == before).all():
            break
    return prices
