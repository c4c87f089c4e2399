"""The one loop that plays any agents in any market, for training and for probes.

It calls agents and markets by address, so it is not compiled anew for those who sit in it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64 as at  # An unsigned index spares numba the test for a negative one.
from numpy.typing import NDArray

from undercut.agents.compiled import OFF_THE_GRID
from undercut.core.arrays import Bools, Floats, Ints, kernel
from undercut.core.native import call_compiled, call_python, floats_at, roll
from undercut.markets.rules import FIELDS, PAID, PROFIT, SALES, SIGNAL, STATE

ROUND, LAST_CHANGE, PATIENCE, ASKED, CLOCK = range(5)
"""The entries of `clock`. ASKED is the place whose agent is choosing, or −1."""
CHOSEN, COST, NOISE, TRACED = range(FIELDS, FIELDS + 4)
"""What a trace holds after a clearing's fields."""
ON_GRID = 1e-9

_WHOLE = "choose python memory memory_size table rows columns imagines interval next_wait wait held"
PLACE = np.dtype(
    [(name, "i8") for name in _WHOLE.split()] + [(name, "f8") for name in ("discount", "price", "forced")]
    + [("bin", "i8"), ("posted_bin", "i8")],
    align=True,
)  # fmt: skip
"""One agent in one group of markets. Its `bin` is −1 while its price is off the grid."""


class Venue(NamedTuple):
    grid: Floats
    table: Floats
    """[case, field, firm], or empty."""
    thresholds: Floats
    """The chances of the shocks, added up."""
    costs: Floats
    facts: Floats
    compiled_rules: int
    python_rules: int
    question: Ints
    """The state and the shock, for rules in Python."""
    prices: Floats
    answer: Floats
    sales_noise: float
    profit_noise: float
    price_noise: float
    visible: bool
    imagining: bool
    """Whether any agent learns about the prices that it did not charge."""


class Turnover(NamedTuple):
    ends: Bools
    """[round, group], or empty where there are no episodes."""
    agents: Ints
    """The group's seats after each end, [end, seat]."""
    forget: bool


def _ask_rules(venue: Venue, state: int, shock: int) -> None:
    if venue.python_rules:
        venue.question[0], venue.question[1] = state, shock
        call_python(venue.python_rules)
    else:
        call_compiled(venue.compiled_rules, (venue.facts, state, shock, venue.prices, venue.answer))


_ask = kernel(_ask_rules, _nrt=False)


def _play(
    venue: Venue,
    seen_by: NDArray[Any],
    places: NDArray[Any],
    sitting: Ints,
    standing: Ints,
    clock: Ints,
    dice: NDArray[np.uint64],
    rounds: int,
    turnover: Turnover,
    script: Floats,
    shocks: Ints,
    trace: Floats,
    pair: tuple[int, ...],
) -> None:
    """`sitting` has the place in each seat. A row of `standing` has a market's state and last two signals.

    `script` forces the prices that are not NaN, and `shocks` those that are not negative. They and `trace`
    are empty in training. The dice are rolled equally often whatever is played, which pairs two branches.

    `pair` has two entries where a duopoly trains with no noise and no imagining, and otherwise none. numba
    knows a tuple's length, so it unrolls that case's loops and drops the rest.
    """
    general = len(pair) == 0
    grid, table, prices, thresholds = venue.grid, venue.table, venue.prices, venue.thresholds
    firms, bins, counter, ending = len(pair) or len(prices), len(grid), dice[0], 0
    per_step, profiles = (bins - 1) / (grid[bins - 1] - grid[0]), bins**firms if len(table) else 0
    imagining = firms * venue.imagining * general
    for now in range(rounds):
        if clock[ROUND] - clock[LAST_CHANGE] >= clock[PATIENCE]:
            break
        for market in range(len(standing)):
            state, profile, tabulated = standing[at(market), 0], 0, profiles > 0
            for firm in range(firms):
                number = sitting[at(market * firms + firm)]
                place, seen = places[at(number)], seen_by[at(number)]
                counter, draw = roll(counter)
                if place.wait == 0:
                    seen.cost, seen.round, seen.draw = venue.costs[at(state), at(firm)], clock[ROUND], draw
                    seen.signal = standing[at(market), at(1 + firm)]
                    seen.last_signal = standing[at(market), at(1 + firms + firm)]
                    if seen.rounds > 1:
                        seen.profit, seen.quantity = seen.profit / seen.rounds, seen.quantity / seen.rounds
                    clock[ASKED] = number
                    if place.python:
                        place.price, place.bin = call_python(place.python), -1
                    else:
                        memory = floats_at(place.memory, (place.memory_size,))
                        learned = floats_at(place.table, (place.rows, place.columns))
                        place.bin = call_compiled(place.choose, (seen, memory, learned))
                        if not 0 <= place.bin < bins:
                            raise IndexError(OFF_THE_GRID)
                        place.price = grid[at(place.bin)]
                        if seen.changed:
                            seen.changed, clock[LAST_CHANGE] = 0, clock[ROUND] + 1
                    clock[ASKED] = -1
                    seen.rounds, seen.profit, seen.quantity, seen.worth, seen.weight = 0, 0.0, 0.0, 0.0, 1.0
                    place.wait, place.next_wait = place.next_wait, place.interval
                place.wait -= 1
                price, posted = place.price, place.bin
                # A forced price stands for one of the firm's intervals, so that a slow rival can see it.
                if general and len(script) and script[now, firm] == script[now, firm]:
                    place.forced, place.held = script[now, firm], place.interval
                if general and place.held:
                    price, posted, place.held = place.forced, -1, place.held - 1
                if posted < 0:
                    posted = min(max(int((price - grid[0]) * per_step + 0.5), 0), bins - 1)
                    if abs(price - grid[posted]) * per_step < ON_GRID:
                        price = grid[posted]
                    else:
                        tabulated = False
                prices[at(firm)], place.posted_bin, profile = price, posted, profile * bins + posted

            shock = 0
            if len(thresholds) > 1:
                counter, draw = roll(counter)
                for option in range(len(thresholds) - 1):
                    shock += draw >= thresholds[at(option)]
                if general and len(shocks) and shocks[now] >= 0:
                    shock = shocks[now]
            case = (state * len(thresholds) + shock) * profiles + profile

            for firm in range(imagining):
                number = sitting[at(market * firms + firm)]
                place, seen = places[at(number)], seen_by[at(number)]
                if place.imagines and seen.learning:
                    memory = floats_at(place.memory, (place.memory_size,))
                    price, stride = prices[firm], bins ** (firms - 1 - firm) if tabulated else 0
                    for other in range(bins):
                        if tabulated:
                            profit = table[case + (other - place.posted_bin) * stride, PROFIT, firm]
                        else:
                            prices[firm] = grid[other]
                            _ask(venue, state, shock)
                            profit = venue.answer[PROFIT, firm]
                        memory[place.memory_size - bins + other] += seen.weight * profit
                    prices[firm] = price

            if not tabulated:
                _ask(venue, state, shock)
            cleared = table[at(case)] if tabulated else venue.answer
            standing[at(market), 0] = cleared[STATE, 0]
            for firm in range(firms):
                number = sitting[at(market * firms + firm)]
                place, seen = places[at(number)], seen_by[at(number)]
                profit, noise = cleared[PROFIT, at(firm)], 0.0
                if general and venue.sales_noise:
                    counter, draw = roll(counter)
                    noise = venue.sales_noise * (2 * draw - 1)
                    profit += (cleared[PAID, firm] - venue.costs[state, firm]) * noise
                if general and venue.profit_noise:
                    counter, draw = roll(counter)
                    profit += venue.profit_noise * (2 * draw - 1)
                seen.rounds, seen.profit = seen.rounds + 1, seen.profit + profit
                seen.quantity += cleared[SALES, at(firm)] + noise
                seen.worth, seen.weight = seen.worth + seen.weight * profit, seen.weight * place.discount
                seen.history, seen.own_price, seen.own_bin = 1, prices[at(firm)], place.posted_bin
                seen.rivals = (firms - 1) * venue.visible
                for rival in range(firms - 1 if venue.visible else 0):
                    other = rival + (rival >= firm)
                    price, posted = (
                        prices[at(other)],
                        places[at(sitting[at(market * firms + other)])].posted_bin,
                    )
                    if general and venue.price_noise:
                        counter, draw = roll(counter)
                        price = min(max(price + venue.price_noise * (2 * draw - 1), grid[0]), grid[bins - 1])
                        posted = int((price - grid[0]) * per_step + 0.5)
                    seen.rival_prices[at(rival)], seen.rival_bins[at(rival)] = price, posted
                standing[at(market), at(1 + firms + firm)] = standing[at(market), at(1 + firm)]
                standing[at(market), at(1 + firm)] = cleared[SIGNAL, at(firm)]
                if general and len(trace):
                    for field in range(FIELDS):
                        trace[now, field, firm] = cleared[field, firm]
                    trace[now, CHOSEN, firm], trace[now, NOISE, firm] = prices[firm], noise
                    trace[now, COST, firm] = venue.costs[state, firm]

        agents = turnover.agents.shape[1]
        for group in range(turnover.ends.shape[1]):
            if turnover.ends[now, group]:
                for seat in range(agents):
                    sitting[group * agents + seat] = group * agents + turnover.agents[ending, seat]
                    seen_by[group * agents + seat].history *= not turnover.forget
                ending += 1
        clock[ROUND] += 1
    dice[0] = counter


play = kernel(_play, _nrt=False, error_model="numpy")
