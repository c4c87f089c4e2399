"""The one loop that plays any agents in any market, for training and for probes.

It calls agents and markets by address, so it need not be recompiled for each of them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64 as at  # An unsigned index spares numba the test for a negative one.
from numpy.typing import NDArray

from undercut.agents.compiled import OFF_THE_GRID
from undercut.core.arrays import Bools, Floats, Ints, kernel
from undercut.core.native import call_compiled, call_python, floats_at, roll
from undercut.markets.rules import FIELDS, PAID, PROFIT, SALES, SIGNAL, STATE

ROUND, LAST_CHANGE, PATIENCE, ASKED = range(4)
"""The entries of `clock`. ASKED is the slot whose agent is choosing, or −1."""
CHOSEN, COST, NOISE, TRACED = range(FIELDS, FIELDS + 4)
"""What a trace holds after a clearing's fields."""
ON_GRID = 1e-9

_FUNCTIONS_AND_ARRAYS = ("choose", "python", "memory", "memory_size", "table", "rows", "columns")
_TURNS = ("interval", "next_wait", "wait", "held")
SLOT = np.dtype(
    [(name, "i8") for name in (*_FUNCTIONS_AND_ARRAYS, "counterfactual", *_TURNS)]
    + [("discount", "f8"), ("price", "f8"), ("forced", "f8"), ("bin", "i8"), ("posted_bin", "i8")],
    align=True,
)
"""The state of one agent in one group of markets. Its `bin` is −1 while its price is off the grid."""


class MarketSpec(NamedTuple):
    grid: Floats
    table: Floats
    """[case, field, firm], or empty."""
    thresholds: Floats
    """The cumulative chances of the shocks."""
    costs: Floats
    coefficients: Floats
    compiled_rules: int
    python_rules: int
    rules_input: Ints
    """The state and the shock, for rules in Python."""
    prices: Floats
    rules_output: Floats
    sales_noise: float
    profit_noise: float
    price_noise: float
    visible: bool
    counterfactual: bool
    """Whether any agent learns about the prices that it did not charge."""


class EpisodeEnds(NamedTuple):
    ends: Bools
    """[round, group], or empty where there are no episodes."""
    agents: Ints
    """The group's seats after each end, [end, seat]."""
    forget: bool


def _call_rules(spec: MarketSpec, state: int, shock: int) -> None:
    if spec.python_rules:
        spec.rules_input[0], spec.rules_input[1] = state, shock
        call_python(spec.python_rules)
    else:
        call_compiled(spec.compiled_rules, (spec.coefficients, state, shock, spec.prices, spec.rules_output))


_ask = kernel(_call_rules, _nrt=False)


def _play_rounds(
    spec: MarketSpec,
    seen_by: NDArray[Any],
    slots: NDArray[Any],
    seating: Ints,
    market_states: Ints,
    clock: Ints,
    rng_state: NDArray[np.uint64],
    rounds: int,
    episodes: EpisodeEnds,
    script: Floats,
    shocks: Ints,
    trace: Floats,
    pair: tuple[int, ...],
) -> None:
    """Play `rounds` rounds in every market.

    `seating` has the slot in each seat. A row of `market_states` has a market's state and last two signals.

    `script` forces the prices that are not NaN, and `shocks` those that are not negative. They and `trace`
    are empty in training. Every round draws equally many random numbers, so two branches meet the same ones.

    `pair` has two entries when a duopoly trains with no noise and no counterfactual updates, and otherwise
    none. numba knows a tuple's length, so it unrolls that case's loops and drops the other code.
    """
    general = len(pair) == 0
    grid, table, prices, thresholds = spec.grid, spec.table, spec.prices, spec.thresholds
    firms, bins, counter, ending = len(pair) or len(prices), len(grid), rng_state[0], 0
    per_step, profiles = (bins - 1) / (grid[bins - 1] - grid[0]), bins**firms if len(table) else 0
    counterfactual = firms * spec.counterfactual * general
    for now in range(rounds):
        if clock[ROUND] - clock[LAST_CHANGE] >= clock[PATIENCE]:
            break
        for market in range(len(market_states)):
            state, profile, tabulated = market_states[at(market), 0], 0, profiles > 0
            for firm in range(firms):
                number = seating[at(market * firms + firm)]
                slot, seen = slots[at(number)], seen_by[at(number)]
                counter, draw = roll(counter)
                if slot.wait == 0:
                    seen.cost, seen.round, seen.draw = spec.costs[at(state), at(firm)], clock[ROUND], draw
                    seen.signal = market_states[at(market), at(1 + firm)]
                    seen.last_signal = market_states[at(market), at(1 + firms + firm)]
                    if seen.rounds > 1:
                        seen.profit, seen.quantity = seen.profit / seen.rounds, seen.quantity / seen.rounds
                    clock[ASKED] = number
                    if slot.python:
                        slot.price, slot.bin = call_python(slot.python), -1
                    else:
                        memory = floats_at(slot.memory, (slot.memory_size,))
                        learned = floats_at(slot.table, (slot.rows, slot.columns))
                        slot.bin = call_compiled(slot.choose, (seen, memory, learned))
                        if not 0 <= slot.bin < bins:
                            raise IndexError(OFF_THE_GRID)
                        slot.price = grid[at(slot.bin)]
                        if seen.changed:
                            seen.changed, clock[LAST_CHANGE] = 0, clock[ROUND] + 1
                    clock[ASKED] = -1
                    seen.rounds, seen.profit, seen.quantity, seen.worth, seen.weight = 0, 0.0, 0.0, 0.0, 1.0
                    slot.wait, slot.next_wait = slot.next_wait, slot.interval
                slot.wait -= 1
                price, posted = slot.price, slot.bin
                # A forced price stands for one of the firm's intervals, so that a slow rival can see it.
                if general and len(script) and script[now, firm] == script[now, firm]:
                    slot.forced, slot.held = script[now, firm], slot.interval
                if general and slot.held:
                    price, posted, slot.held = slot.forced, -1, slot.held - 1
                if posted < 0:
                    posted = min(max(int((price - grid[0]) * per_step + 0.5), 0), bins - 1)
                    if abs(price - grid[posted]) * per_step < ON_GRID:
                        price = grid[posted]
                    else:
                        tabulated = False
                prices[at(firm)], slot.posted_bin, profile = price, posted, profile * bins + posted

            shock = 0
            if len(thresholds) > 1:
                counter, draw = roll(counter)
                for option in range(len(thresholds) - 1):
                    shock += draw >= thresholds[at(option)]
                if general and len(shocks) and shocks[now] >= 0:
                    shock = shocks[now]
            case = (state * len(thresholds) + shock) * profiles + profile

            for firm in range(counterfactual):
                number = seating[at(market * firms + firm)]
                slot, seen = slots[at(number)], seen_by[at(number)]
                if slot.counterfactual and seen.learning:
                    memory = floats_at(slot.memory, (slot.memory_size,))
                    price, stride = prices[firm], bins ** (firms - 1 - firm) if tabulated else 0
                    for other in range(bins):
                        if tabulated:
                            profit = table[case + (other - slot.posted_bin) * stride, PROFIT, firm]
                        else:
                            prices[firm] = grid[other]
                            _ask(spec, state, shock)
                            profit = spec.rules_output[PROFIT, firm]
                        memory[slot.memory_size - bins + other] += seen.weight * profit
                    prices[firm] = price

            if not tabulated:
                _ask(spec, state, shock)
            cleared = table[at(case)] if tabulated else spec.rules_output
            market_states[at(market), 0] = cleared[STATE, 0]
            for firm in range(firms):
                number = seating[at(market * firms + firm)]
                slot, seen = slots[at(number)], seen_by[at(number)]
                profit, noise = cleared[PROFIT, at(firm)], 0.0
                if general and spec.sales_noise:
                    counter, draw = roll(counter)
                    noise = spec.sales_noise * (2 * draw - 1)
                    profit += (cleared[PAID, firm] - spec.costs[state, firm]) * noise
                if general and spec.profit_noise:
                    counter, draw = roll(counter)
                    profit += spec.profit_noise * (2 * draw - 1)
                seen.rounds, seen.profit = seen.rounds + 1, seen.profit + profit
                seen.quantity += cleared[SALES, at(firm)] + noise
                seen.worth, seen.weight = seen.worth + seen.weight * profit, seen.weight * slot.discount
                seen.history, seen.own_price, seen.own_bin = 1, prices[at(firm)], slot.posted_bin
                seen.rivals = (firms - 1) * spec.visible
                for rival in range(firms - 1 if spec.visible else 0):
                    other = rival + (rival >= firm)
                    price = prices[at(other)]
                    posted = slots[at(seating[at(market * firms + other)])].posted_bin
                    if general and spec.price_noise:
                        counter, draw = roll(counter)
                        price = min(max(price + spec.price_noise * (2 * draw - 1), grid[0]), grid[bins - 1])
                        posted = int((price - grid[0]) * per_step + 0.5)
                    seen.rival_prices[at(rival)], seen.rival_bins[at(rival)] = price, posted
                market_states[at(market), at(1 + firms + firm)] = market_states[at(market), at(1 + firm)]
                market_states[at(market), at(1 + firm)] = cleared[SIGNAL, at(firm)]
                if general and len(trace):
                    for field in range(FIELDS):
                        trace[now, field, firm] = cleared[field, firm]
                    trace[now, CHOSEN, firm], trace[now, NOISE, firm] = prices[firm], noise
                    trace[now, COST, firm] = spec.costs[state, firm]

        agents = episodes.agents.shape[1]
        for group in range(episodes.ends.shape[1]):
            if episodes.ends[now, group]:
                for seat in range(agents):
                    seating[group * agents + seat] = group * agents + episodes.agents[ending, seat]
                    seen_by[group * agents + seat].history *= not episodes.forget
                ending += 1
        clock[ROUND] += 1
    rng_state[0] = counter


play = kernel(_play_rounds, _nrt=False, error_model="numpy")
