"""A market with state, made ready for play: its rules as a table, and its benchmarks."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from undercut.core.arrays import Floats
from undercut.core.errors import InputError
from undercut.core.seeds import stream
from undercut.markets.market import SMALLEST_GAP, Market
from undercut.markets.rules import (
    FIELDS,
    PAID,
    PROFIT,
    SALES,
    SIGNAL,
    STATE,
    SURPLUS,
    Clearing,
    MarketRules,
    StandardRules,
    clear_many,
)
from undercut.markets.settings import RulesSettings

MAX_STATES = 2_000
MAX_SHOCKS = 50_000
MAX_SIGNALS = 100_000
MAX_TABLE_ENTRIES = 2**21
"""Past this, built-in rules are quicker to compute than to fetch."""
MAX_SEARCHED_CASES = 2**20
REPEATED_CASES = 100
_BENCHMARK_SETTINGS = ("steering", "competition", "cost_shifts", "demand_shifts", "rules")

MATCHING_ROUNDS = 4_000
MATCHING_WORK = 2**30
SMALLEST_MIX_SHARE = 1e-4
"""A smaller share of a mix is only left over from the first rounds of regret matching."""
TIE = 1e-12
SQUARINGS = 40
SMALLEST_STATE_SHARE = 1e-12


class _MixedPlay(NamedTuple):
    prices: Floats
    """[case, firm]"""
    shares: Floats


class StateMarket:
    def __init__(self, settings: RulesSettings, rules: MarketRules | None = None) -> None:
        """Without a user's `rules`, the built-in rules follow the settings."""
        self.settings = settings
        self.rules = rules = rules or StandardRules(settings)
        self.base = rules.market
        self.chances = _checked_chances(rules)
        shape = (rules.states, self.base.firms)
        self.costs = np.array([self._per_firm(rules.costs(state), "costs") for state in range(shape[0])])
        """[state, firm]"""
        self._plays: dict[int, tuple[_MixedPlay, _MixedPlay]] = {}
        self._by_cost: dict[tuple[int, float], Market] = {}
        self.table = np.empty((0, 1, 1, FIELDS, shape[1]))
        """[state, shock, profile, field, firm], or empty if the market is too large."""
        if not self.is_compiled:
            self._check_repeats()
        cases = rules.states * len(self.chances) * len(self.base.prices) ** shape[1]
        if cases * FIELDS * shape[1] <= MAX_TABLE_ENTRIES * (1 if self.is_compiled else 4):
            grid, shocks = self.base.prices[self.base.profiles], range(len(self.chances))
            self.table = np.array([[self._clear(at, one, grid) for one in shocks] for at in range(shape[0])])
        self.stage = self._stage(range(shape[0]))
        """One round of the market, on average. It has the benchmarks, and is what agents and probes know."""

    @property
    def is_compiled(self) -> bool:
        return isinstance(self.rules, StandardRules)

    @property
    def has_chance(self) -> bool:
        return len(self.chances) > 1 or any(self.noises)

    @property
    def noises(self) -> tuple[float, float, float]:
        """The half-widths of the noise in sales, profit and rivals' prices."""
        given, money, size = self.settings, self.settings.scale, self.settings.size
        return given.sales_noise * size, given.profit_noise * money * size, given.price_noise * money

    def stage_at_cost(self, firm: int, cost: float) -> Market:
        """The stage market over only the states in which `firm` has this cost."""
        if (firm, cost) not in self._by_cost:
            states = np.flatnonzero(self.costs[:, firm] == cost).tolist()
            self._by_cost[firm, cost] = self.stage if len(states) == len(self.costs) else self._stage(states)
        return self._by_cost[firm, cost]

    def clear(self, state: int, shock: int, prices: Floats) -> Floats:
        """Clear the market at these prices, from [case, firm] to [case, field, firm]."""
        if self.is_compiled or not len(self.table):
            return self._clear(state, shock, prices)
        bins = self.base.bins(prices)
        out = self.table[state, shock, bins @ self.base.places]
        off = (self.base.prices[bins] != prices).any(axis=1)
        out[off] = self._clear(state, shock, prices[off])
        return np.asarray(out)

    def expected(self, state: int, prices: Floats) -> Floats:
        outcomes = (chance * self.clear(state, shock, prices) for shock, chance in enumerate(self.chances))
        return np.asarray(sum(outcomes))

    def _clear(self, state: int, shock: int, prices: Floats) -> Floats:
        out = np.empty((len(prices), FIELDS, self.base.firms))
        if isinstance(self.rules, StandardRules):
            clear_many(self.rules.coefficients, state, shock, np.array(prices, np.float64, order="C"), out)
            return out
        for case, row in zip(prices, out, strict=True):
            self._write(self.rules.step(state, case.copy(), shock), state, case, row)
        _check_clearings(out, self.rules)
        return out

    def _check_repeats(self) -> None:
        """Clearings are stored and reused, which would silently freeze a draw or a running total."""
        rng = stream(0, "repeats")
        cases = [
            (at % self.rules.states, int(shock), rng.choice(self.base.prices, (1, self.base.firms)))
            for at, shock in enumerate(rng.integers(len(self.chances), size=REPEATED_CASES))
        ]
        first, again = ([self._clear(*case) for case in order] for order in (cases, cases[::-1]))
        if not np.allclose(first, again[::-1], rtol=1e-6, atol=1e-12, equal_nan=True):
            raise InputError(
                "step() gave two answers for the same state, prices and shock. Keep what it must remember in "
                "the Clearing's `state`, not in self, and take its chance from `shock`.",
                code="impure_rules",
            )

    def _write(self, clearing: Clearing, state: int, prices: Floats, out: Floats) -> None:
        if not isinstance(clearing, Clearing):
            raise InputError(
                "step() returned a {type}. Return undercut.Clearing(sales).",
                code="invalid_clearing",
                type=type(clearing).__name__,
            )
        out[SALES] = self._per_firm(clearing.sales, "sales", one_for_all=False)
        out[PAID] = prices if clearing.paid is None else self._per_firm(clearing.paid, "paid")
        out[PROFIT] = (out[PAID] - self.costs[state]) * out[SALES]
        if clearing.profits is not None:
            out[PROFIT] = self._per_firm(clearing.profits, "profits", one_for_all=False)
        out[SIGNAL], out[STATE] = self._per_firm(clearing.signal, "signal"), clearing.state
        out[SURPLUS] = np.nan if clearing.surplus is None else clearing.surplus

    def _per_firm(self, values: Any, name: str, one_for_all: bool = True) -> Floats:
        array, firms = np.asarray(values, dtype=np.float64), self.base.firms
        if array.shape == (firms,):
            return array
        if array.shape or not one_for_all:
            raise InputError(
                "'{name}' needs a number for each of the {firms} firms.",
                code="invalid_clearing",
                name=name,
                firms=firms,
            )
        return np.full(firms, array)

    def _benchmark_plays(self, state: int) -> tuple[_MixedPlay, _MixedPlay]:
        if state not in self._plays:
            if (given := self.rules.equilibria(state)) is not None:
                nash, monopoly = (
                    _MixedPlay(self._per_firm(one, "equilibria")[None], np.ones(1)) for one in given
                )
                self._plays[state] = nash, monopoly
            elif len(self.chances) * len(self.base.prices) ** self.base.firms > MAX_SEARCHED_CASES:
                raise InputError(
                    "the market has too many combinations of prices to search for its benchmarks. {remedy}",
                    code="market_too_large",
                    remedy="Lower 'firms' or 'grid_points'."
                    if self.is_compiled
                    else "Lower 'firms' or 'grid_points', or give the rules a method equilibria(state).",
                )
            else:
                profits = self.expected(state, self.base.prices[self.base.profiles])[:, PROFIT]
                self._plays[state] = _search_grid(self.base, profits)
        return self._plays[state]

    @cached_property
    def _shares(self) -> Floats:
        """How often each state comes up under Nash and under monopoly, [benchmark, state]."""

        def following(benchmark: int, state: int) -> Floats:
            play, chances = self._benchmark_plays(state)[benchmark], np.zeros(self.rules.states)
            for shock, chance in enumerate(self.chances):
                states = self.clear(state, shock, play.prices)[:, STATE, 0].astype(np.int64)
                np.add.at(chances, states, chance * play.shares)
            return chances

        return np.array([_long_run_shares(partial(following, benchmark)) for benchmark in (0, 1)])

    def _stage(self, states: Iterable[int]) -> Market:
        base, among = self.base, np.isin(np.arange(self.rules.states), list(states))
        if not {*self.settings.additions} & {*_BENCHMARK_SETTINGS, "competitive_profit"}:
            return base
        shares = np.array([one if one.any() else among for one in self._shares * among], dtype=np.float64)
        shares /= shares.sum(axis=1, keepdims=True)
        prices, profits = np.zeros((2, 2, base.firms))
        for benchmark, state in np.argwhere(shares).tolist():
            play = self._benchmark_plays(state)[benchmark]
            prices[benchmark] += shares[benchmark, state] * play.shares @ play.prices
            profits[benchmark] += (
                shares[benchmark, state] * play.shares @ self.expected(state, play.prices)[:, PROFIT]
            )
        if among.all():
            if self.settings.competitive_profit is not None:
                profits[0] = self.settings.competitive_profit * self.settings.scale * self.settings.size
            if not profits[1].sum() - profits[0].sum() > SMALLEST_GAP * abs(profits[0].sum()):
                raise InputError(
                    "joint monopoly earns no more than competition here, so the level is undefined. "
                    "Widen the grid, or lower 'competitive_profit'.",
                    code="level_undefined",
                )
        symmetric = base.symmetric and self.is_compiled
        # A cost that all these states share must come through to the last bit.
        costs = self.costs[among][0] + shares[0] @ (self.costs - self.costs[among][0])
        nash, monopoly = prices
        return StageMarket(
            base.demand, costs, base.prices, nash, monopoly, symmetric, self, shares[0], profits
        )


@dataclass(frozen=True, eq=False)
class StageMarket(Market):
    """Sales and profits are those to expect, over the states as they come up under Nash play."""

    whole: StateMarket
    shares: Floats
    benchmarks: Floats = field(repr=False)

    @property
    def benchmark_profits(self) -> Floats:
        return self.benchmarks

    def quantities(self, prices: Floats) -> Floats:
        return self._expected(prices, SALES)

    def profits(self, prices: Floats) -> Floats:
        return self._expected(prices, PROFIT)

    def surplus(self, prices: Floats) -> Floats:
        return self._expected(prices, SURPLUS)[..., 0]

    def _expected(self, prices: Floats, part: int) -> Floats:
        cases, states = prices.reshape(-1, self.firms), np.flatnonzero(self.shares).tolist()
        total = sum(self.shares[state] * self.whole.expected(state, cases)[:, part] for state in states)
        return np.reshape(total, prices.shape)


def _checked_chances(rules: MarketRules) -> Floats:
    for name, most in (("states", MAX_STATES), ("signals", MAX_SIGNALS)):
        count = getattr(rules, name)
        if not isinstance(count, int | np.integer) or not 1 <= count <= most:
            raise InputError(
                "a market has from 1 to {most:,} {name}, not {count}. Use fewer levels or prices.",
                code="invalid_rules",
                most=most,
                name=name,
                count=count,
            )
    chances = np.array(rules.chances, dtype=np.float64).ravel()
    if not (0 < len(chances) <= MAX_SHOCKS and chances.min() >= 0 and abs(chances.sum() - 1) < 1e-6):
        raise InputError(
            "'chances' must list up to {most:,} numbers, none negative, that add up to 1.",
            code="invalid_rules",
            most=MAX_SHOCKS,
        )
    if not {rules.bad_shock, rules.good_shock} <= {None, *range(len(chances))}:
        raise InputError(
            "'bad_shock' and 'good_shock' must be from 0 to {last}.",
            code="invalid_rules",
            last=len(chances) - 1,
        )
    return np.asarray(chances / chances.sum())


def _check_clearings(out: Floats, rules: MarketRules) -> None:
    if not np.isfinite(out[:, [PAID, SALES, PROFIT]]).all():
        raise InputError("step() gave sales, prices or profits that are not finite.", code="invalid_clearing")
    for part, name, count in ((STATE, "state", rules.states), (SIGNAL, "signal", rules.signals)):
        values = out[:, part]
        if len(wrong := values[(values < 0) | (values >= count) | (values != np.floor(values))]):
            raise InputError(
                "step() gave the {name} {value:g}, but '{name}s' is {count}. Give a whole number below it.",
                code="invalid_clearing",
                name=name,
                value=wrong[0],
                count=count,
            )


def _search_grid(market: Market, profits: Floats) -> tuple[_MixedPlay, _MixedPlay]:
    """Find Nash and joint monopoly from one round's profits, [profile, firm].

    Nash is the pure equilibrium that earns least. Where there is none, it is what regret matching comes to.
    Profiles that tie share the play, so that like firms have like benchmarks.
    """
    cube = profits.T.reshape(market.firms, *(len(market.prices),) * market.firms)
    joint, tie = profits.sum(axis=1), TIE * np.abs(profits).max()
    best = [own >= own.max(axis=firm, keepdims=True) - tie for firm, own in enumerate(cube)]
    stable = np.all(best, axis=0).ravel()
    nash = stable & (joint <= joint[stable].min() + tie) if stable.any() else _regret_matching(cube)
    return _mixed_play(market, nash), _mixed_play(market, joint >= joint.max() - tie)


def _mixed_play(market: Market, weights: Floats) -> _MixedPlay:
    used = np.flatnonzero(weights)
    return _MixedPlay(market.prices[market.profiles[used]], weights[used] / weights.sum())


def _regret_matching(cube: Floats) -> Floats:
    """Each profile's weight when firms mix prices in proportion to their regret at not charging them."""
    firms, bins = cube.shape[:2]
    own = [np.moveaxis(profits, firm, 0).copy() for firm, profits in enumerate(cube)]
    mixes = np.full((firms, bins), 1 / bins)
    regrets, totals = np.zeros((2, firms, bins))
    for now in range(min(MATCHING_ROUNDS, MATCHING_WORK // own[0].size)):
        firm = now % firms
        worth = reduce(np.matmul, np.delete(mixes, firm, axis=0)[::-1], own[firm])
        regrets[firm] = np.maximum(regrets[firm] + worth - worth @ mixes[firm], 0.0)
        if regrets[firm].any():
            mixes[firm] = regrets[firm] / regrets[firm].sum()
        totals[firm] += now * mixes[firm]
    totals /= totals.sum(axis=1, keepdims=True)
    return np.asarray(reduce(np.multiply.outer, totals * (totals > SMALLEST_MIX_SHARE)).ravel())


def _long_run_shares(following: Callable[[int], Floats]) -> Floats:
    """The long-run share of each state, starting from state 0. `following` gives the transition chances."""
    rows, waiting = {}, {0}
    while waiting:
        state = waiting.pop()
        rows[state] = following(state)
        waiting |= set(np.flatnonzero(rows[state]).tolist()) - rows.keys()
    reached = sorted(rows)
    # Staying put half of the time leaves the shares as they are, and lets a cycle settle.
    chain = np.array([rows[state][reached] for state in reached]) + np.eye(len(reached))
    for _ in range(SQUARINGS):
        chain /= chain.sum(axis=1, keepdims=True)
        chain = chain @ chain
    shares = np.zeros(len(rows[0]))
    shares[reached] = chain[0] * (chain[0] > SMALLEST_STATE_SHARE)
    return shares
