"""A Q-learner for one seat, in any market and against any rival."""

import math
from typing import Any, Literal, Self

import numpy as np
from numpy import uint64 as at  # An unsigned index spares numba the test for a negative one.
from pydantic import Field, model_validator

from undercut.agents.compiled import CompiledPricer
from undercut.agents.protocol import MarketView
from undercut.agents.qlearning.settings import QSettings
from undercut.core.arrays import Floats, kernel
from undercut.core.errors import InputError

MAX_TABLE_BYTES = 2**31
SMALLEST_RATE = 1e-200
"""Keeps a fading rate clear of the subnormal numbers, whose arithmetic is slow."""
NEGLIGIBLE = -30.0

# `memory` begins with the settings, and goes on with the seat's own state.
LEARNING_RATE, START, DECAY, FADING, FLOOR, TEMPERATURE, SYNCHRONOUS, MYOPIC = range(8)
SCALE, RANGES, OWN_PLACE, RIVAL_DIGITS, CODES, FIRST_FULL, FIRST_SHORTER, SIGNALS, LAST_SIGNALS = range(8, 17)
RATE, HISTORY, ROW, CHOICE, SAW_RIVALS, STALE, SIZE = range(17, 24)

BOUND, BEST, GREEDY, NOTES = -3, -2, -1, 3
"""After a row's values come a bound on the second highest, the highest, and its bin."""


class TabularSettings(QSettings):
    initial: Literal["random-rival", "zero", "optimistic"] = "random-rival"  # type: ignore[assignment]
    initial_range: tuple[float, float] | None = None
    """Of optimistic values. By default, once to twice the most that a firm could ever earn."""
    explore: Literal["uniform", "boltzmann"] = "uniform"
    temperature: float | None = Field(None, gt=0)
    """Boltzmann's, which is multiplied by the exploration rate. By default, the monopoly profit."""
    own_price: bool = True
    """Whether the firm's own last price is in the state."""
    signals: int = Field(1, ge=0, le=2)
    """Rounds of the market's signal in the state."""
    stale_lookahead: bool = False
    """Values the next state under the signals of a round before, as Ballestero's (2026) code does."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.initial_range and self.initial_range[0] > self.initial_range[1]:
            raise InputError("'initial_range' takes the lower end first.", code="invalid_setting")
        as_published = (self.moves, self.signals, self.update) == ("alternating", 2, "asynchronous")
        if self.stale_lookahead and not as_published:
            raise InputError(
                "'stale_lookahead' needs alternating moves, asynchronous updates and 2 'signals'.",
                code="conflicting_settings",
            )
        return self


def _learn_and_choose(seen: Any, memory: Floats, table: Floats) -> int:
    """Rows are numbered as in `States`, and each is then split by the market's signals."""
    bins, own_place = table.shape[1] - NOTES, int(memory[OWN_PLACE])
    history = 0
    # A table that learned by watching its rivals is left, without them, with no history.
    if seen.history and memory[CODES] and (seen.rivals or not memory[SAW_RIVALS]):
        history, full = int(memory[HISTORY]), int(memory[FIRST_FULL])
        if full == 1:
            history = 0
        elif history >= full:
            shorter = int(memory[FIRST_SHORTER])
            history = shorter + (history - full) % (full - shorter)
        code = 0
        for rival in range(min(seen.rivals, int(memory[RIVAL_DIGITS]))):
            code = code * int(memory[RANGES]) + int(seen.rival_bins[rival] * memory[SCALE])
            memory[SAW_RIVALS] = 1
        history = history * int(memory[CODES]) + 1 + code + own_place * int(seen.own_bin * memory[SCALE])
    signals, last_signals = int(memory[SIGNALS]), int(memory[LAST_SIGNALS])
    row = (history * signals + min(seen.signal, signals - 1)) * last_signals
    row += min(seen.last_signal, last_signals - 1)

    values = table[at(row)]
    if seen.learning and seen.rounds:
        learned, choice, rate = table[at(int(memory[ROW]))], int(memory[CHOICE]), memory[LEARNING_RATE]
        greedy, scan, weight = int(learned[GREEDY]), True, 0.0 if memory[MYOPIC] else seen.weight
        if memory[SYNCHRONOUS]:
            stride = own_place * signals * last_signals * (history > 0)
            for other in range(bins):
                ahead = row + stride * (int(other * memory[SCALE]) - int(seen.own_bin * memory[SCALE]))
                worth = memory[SIZE + other] / (seen.rounds if memory[MYOPIC] else 1)
                learned[other] += rate * (worth + weight * table[ahead, BEST] - learned[other])
                memory[SIZE + other] = 0.0
        else:
            value, worth = learned[at(choice)], seen.profit if memory[MYOPIC] else seen.worth
            future = values[BEST]
            if memory[STALE]:
                before = int(memory[ROW]) // signals % signals
                future = table[(history * signals + seen.last_signal) * signals + before, BEST]
            learned[at(choice)] = value = value + rate * (worth + weight * future - value)
            # The bound on the runner-up usually proves that the greedy price is still the best.
            if choice == greedy and value > learned[BOUND]:
                learned[BEST], scan = value, False
            elif choice != greedy and value < learned[BEST]:
                learned[BOUND], scan = max(learned[BOUND], value), False
        if scan:
            top, best, second = 0, learned[0], -math.inf
            for other in range(1, bins):
                value = learned[at(other)]
                top = other if value > best else top
                second, best = max(second, min(value, best)), max(best, value)
            learned[BEST], learned[GREEDY], learned[BOUND] = best, top, second
            seen.changed = top != greedy

    choice = int(values[GREEDY])
    if seen.learning:
        rate = memory[RATE] * memory[FADING]
        if seen.rounds != 1:
            rate = memory[START] * math.exp(-memory[DECAY] * seen.round)
        memory[RATE] = max(rate, SMALLEST_RATE)
        rate = max(rate, memory[FLOOR], SMALLEST_RATE)
        if memory[TEMPERATURE]:
            precision, total, left = 1 / (rate * memory[TEMPERATURE]), 0.0, seen.draw
            # One pass: each price takes over with its share of the odds so far, and the draw is used again.
            for other in range(bins):
                gap = (values[other] - values[BEST]) * precision
                if gap > NEGLIGIBLE:
                    odds = math.exp(gap)
                    total += odds
                    share = odds / total
                    if left < share or share == 1:
                        choice, left = other, left / share
                    else:
                        left = (left - share) / (1 - share)
        elif seen.draw < rate:
            choice = min(int(seen.draw / rate * bins), bins - 1)
    memory[HISTORY], memory[ROW], memory[CHOICE] = history, row, choice
    return choice


class TabularPricer(CompiledPricer):
    """Its keywords are those of `TabularSettings`."""

    choose = staticmethod(kernel(_learn_and_choose, _nrt=False, error_model="numpy"))

    def __init__(self, market: MarketView, rng: np.random.Generator, **keywords: Any) -> None:
        settings, bins = TabularSettings.parse(keywords, "q-learning"), len(market.prices)
        ranges = settings.buckets or bins
        if ranges > bins:
            raise InputError(
                "'buckets' cannot exceed the grid's {prices} prices.", code="bad_setting", prices=bins
            )
        own = settings.own_price and settings.moves == "simultaneous"
        rivals = 0 if market.rivals_hidden else market.firms - 1
        signals = [market.signals if settings.signals > lag else 1 for lag in (0, 1)]
        rows = _rows(settings, ranges, own + rivals, math.prod(signals), bins)
        codes = ranges ** (own + rivals) * (settings.memory > 0)
        # With no patience, it still cares for every round in which its price stands.
        self.discount, self.counterfactual = settings.discount or 1.0, settings.update == "synchronous"

        memory = np.zeros(SIZE + bins * self.counterfactual)
        schedule = (settings.exploration, settings.exploration_decay, math.exp(-settings.exploration_decay))
        temperature = settings.temperature or market.profit(
            market.monopoly_price, market.rival_monopoly_prices
        )
        memory[:TEMPERATURE] = (settings.learning_rate, *schedule, settings.exploration_floor)
        memory[TEMPERATURE] = max(temperature, SMALLEST_RATE**0.5) * (settings.explore == "boltzmann")
        memory[SYNCHRONOUS], memory[MYOPIC] = self.counterfactual, not settings.discount
        firsts = [sum(codes**length for length in range(settings.memory - less)) for less in (0, 1)]
        # The scale is nudged up, so that a bin on a bucket's edge is not rounded into the one below.
        memory[SCALE] = ranges / bins + 1e-12
        memory[RANGES:RATE] = (ranges, own * ranges**rivals, rivals, codes, *firsts, *signals)
        memory[STALE] = settings.stale_lookahead
        super().__init__(market, rng, with_greedy(_first_values(market, settings, rows, rng)), memory)

    def take_up_table(self) -> None:
        """After a saved table is put in. The kernel does not check the bins that it reads from one."""
        self.table[...] = with_greedy(self.table[:, :-NOTES])


def with_greedy(values: Floats) -> Floats:
    """A table, from its values alone, [row, bin]."""
    return np.column_stack([values, *[values.max(axis=1)] * 2, values.argmax(axis=1)])


def _rows(settings: TabularSettings, ranges: int, digits: int, signals: int, bins: int) -> int:
    def count(ranges: int) -> int:
        return signals * sum(int(ranges ** (digits * length)) for length in range(settings.memory + 1))

    most = MAX_TABLE_BYTES // (8 * (bins + NOTES))
    if count(ranges) <= most:
        return count(ranges)
    fitting = next((fewer for fewer in range(ranges, 1, -1) if count(fewer) <= most), None)
    remedy = f"Set 'buckets' to {fitting} or fewer, hide rivals" if fitting else "Hide rivals"
    raise InputError(
        "a Q-learner's table would need over {gib} GiB of memory, with a row for every history of {digits} "
        "prices. {remedy}, or lower 'memory' or 'firms'.",
        code="table_too_large",
        gib=MAX_TABLE_BYTES // 2**30,
        digits=digits,
        remedy=remedy,
    )


def _first_values(
    market: MarketView, settings: TabularSettings, rows: int, rng: np.random.Generator
) -> Floats:
    shape = (rows, len(market.prices))
    if settings.initial == "optimistic" or settings.initial_range:
        most = market.highest_profit() / (1 - settings.discount)
        return rng.uniform(*(settings.initial_range or (most, 2 * most)), shape)
    if settings.initial == "zero":
        return np.zeros(shape)
    return np.broadcast_to(market.mean_profits() / (1 - settings.discount), shape)
