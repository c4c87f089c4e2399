"""The learning loops. Each gives, bit for bit, the tables of a plain learner that is handed the same draws.

An update is `keep·value + reward + weight·(best value of the next state)`, where `keep` is 1 less the
learning rate and the other two terms are already multiplied by it. Ties go to the lowest bin.
"""

from typing import NamedTuple, cast

import numba
import numpy as np
from numpy import uint64 as at  # An unsigned index spares numba the test for a negative one.
from numpy.typing import NDArray

from undercut.agents.qlearning.exploration import Draws
from undercut.agents.qlearning.vectors import best_other, choose
from undercut.core.arrays import Bools, Floats, Function, Ints, kernel

ROUND, LAST_CHANGE, PATIENCE, STATE = range(4)
"""The entries of `clock`."""

SPELL = 512
"""Rounds between two choices of the way to update."""
CALM_CHANGES_PER_BIN = 0.007


class Tables(NamedTuple):
    """Row `state·agents + agent` holds one agent's values in one state."""

    rows: NDArray[np.void]
    greedy: NDArray[np.int16]
    best: Floats
    bound: Floats
    """At least the second highest value of each row."""


def _loop(function: Function) -> Function:
    # These loops allocate nothing, and numba's reference counting would triple their time.
    return kernel(function, _nrt=False)


def _step(function: Function) -> Function:
    inlined = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(nogil=True, _nrt=False, **inlined)(function))


@_step
def _update(
    tables: Tables, row: int, choice: int, keep: float, reward: float, future: float, calm: bool
) -> int:
    """Nonzero if the row's greedy bin changed.

    In calm spells the bound usually proves that it did not. In others a wrongly guessed branch costs more
    than a scan, so the row is scanned every time, with no branch.
    """
    values = tables.rows[at(row)].values
    value = keep * values[at(choice)] + reward + future
    before = tables.greedy[at(row)]
    if calm:
        if choice == before and value > tables.bound[at(row)]:
            values[at(choice)] = tables.best[at(row)] = value
            return 0
        if choice != before and value < tables.best[at(row)]:
            values[at(choice)] = value
            tables.bound[at(row)] = max(tables.bound[at(row)], value)
            return 0
    other, other_value = best_other(tables.rows, row, choice)
    after: int = choose(value > other_value, choice, choose(value < other_value, other, min(choice, other)))
    values[at(choice)] = value
    tables.best[at(row)] = value if value > other_value else other_value
    tables.bound[at(row)] = other_value
    tables.greedy[at(row)] = after
    return after ^ before  # type: ignore[no-any-return]


@_step
def _act(tables: Tables, row: int, draw: int) -> int:
    return choose(draw < 0, tables.greedy[at(row)], draw)  # type: ignore[no-any-return]


@_step
def _is_calm(tables: Tables, changes: int, updates: int) -> bool:
    return changes < CALM_CHANGES_PER_BIN * len(tables.rows[0].values) * updates


@_loop
def learn_in_one_market(
    tables: Tables,
    rewards: Floats,
    keep: float,
    weight: float,
    draws: Draws,
    clock: Ints,
    places: tuple[int, ...],
    carry: Ints,
) -> None:
    """Firms that never part and see every price share one state, which then stays in a register."""
    firms = len(places)
    first, state = clock[ROUND], clock[STATE]
    done, last_change, calm = 0, clock[LAST_CHANGE] - first, False
    while True:
        end = min(done + SPELL, len(draws) // firms, last_change + clock[PATIENCE])
        if end <= done:
            break
        surprises = 0
        for now in range(done, end):
            profile = 0
            for firm in range(firms):
                profile += _act(tables, state * firms + firm, draws[at(now * firms + firm)]) * places[firm]
            after = carry[at(state)] + 1 + profile
            changed = 0
            for firm in range(firms):
                row = state * firms + firm
                choice = _act(tables, row, draws[at(now * firms + firm)])
                future = weight * tables.best[at(after * firms + firm)]
                changed |= _update(
                    tables, row, choice, keep, rewards[at(profile * firms + firm)], future, calm
                )
            last_change = choose(changed != 0, now + 1, last_change)
            surprises += changed != 0
            state = after
        calm = _is_calm(tables, surprises, (end - done) * firms)
        done = end
    clock[ROUND], clock[LAST_CHANGE], clock[STATE] = first + done, first + last_change, state


class Seats(NamedTuple):
    """Seat `group·agents + s` is firm `s % firms` of one of the group's markets."""

    agent: Ints
    state: Ints
    choice: Ints
    profile: Ints
    """For each market."""
    resets: Bools
    """For each market, whether this round's history is dropped."""


class Episodes(NamedTuple):
    """The ends of episodes, in order."""

    round: Ints
    group: Ints
    agents: Ints
    """The group's seats afterwards, [end, seat]."""
    forget: bool


@_loop
def learn_in_population(
    tables: Tables,
    rewards: Floats,
    keep: float,
    weight: float,
    draws: Draws,
    clock: Ints,
    places: tuple[int, ...],
    carry: Ints,
    views: Ints,
    seats: Seats,
    episodes: Episodes,
    synchronous: int | None,
) -> None:
    """All seats act, then update one by one. With `synchronous` bins, each updates its whole row."""
    firms, markets, agents = len(places), len(seats.profile), episodes.agents.shape[1]
    first, ending, changes, calm = clock[ROUND], 0, 0, False
    for now in range(len(draws) // len(seats.agent)):
        if first + now - clock[LAST_CHANGE] >= clock[PATIENCE]:
            break
        _all_act(tables, seats, agents, places, draws[now * markets * firms :])
        ended, ending = ending, _mark_resets(seats, episodes, agents // firms, now, ending)
        changed = 0
        for market in range(markets):
            remembers, seats.resets[market] = 1 - seats.resets[market], False
            for firm in range(firms):
                seat, case = at(market * firms + firm), seats.profile[market] * firms + firm
                agent, state, choice = seats.agent[seat], seats.state[seat], seats.choice[seat]
                row, kept = state * agents + agent, carry[at(state)]
                seats.state[seat] = after = remembers * (kept + views[at(case)])
                if synchronous is None:
                    future = weight * tables.best[at(after * agents + agent)]
                    changed += _update(tables, row, choice, keep, rewards[at(case)], future, calm) != 0
                else:
                    values = tables.rows[at(row)].values
                    for other in range(synchronous):
                        imagined = at(case + (other - choice) * places[firm] * firms)
                        ahead = at(remembers * (kept + views[imagined]) * agents + agent)
                        values[other] = keep * values[other] + rewards[imagined] + weight * tables.best[ahead]
                    # An update that keeps the value as it is, to find the row's new best.
                    changed += _update(tables, row, 0, 1.0, 0.0, 0.0, False) != 0
        for end in range(ended, ending):
            _reseat(seats, episodes.group[end] * agents, episodes.agents[end])
        clock[ROUND] = first + now + 1
        clock[LAST_CHANGE] = choose(changed != 0, first + now + 1, clock[LAST_CHANGE])
        changes += changed
        if now % SPELL == 0:
            changes, calm = 0, _is_calm(tables, changes, SPELL * markets * firms)


@_step
def _all_act(tables: Tables, seats: Seats, agents: int, places: tuple[int, ...], draws: Draws) -> None:
    for market in range(len(seats.profile)):
        profile = 0
        for firm in range(len(places)):
            seat = at(market * len(places) + firm)
            choice = _act(tables, seats.state[seat] * agents + seats.agent[seat], draws[seat])
            seats.choice[seat] = choice
            profile += choice * places[firm]
        seats.profile[market] = profile


@_step
def _mark_resets(seats: Seats, episodes: Episodes, markets_per_group: int, now: int, end: int) -> int:
    """Go through this round's ends of episodes, from `end` on, and return the first of a later round."""
    while end < len(episodes.round) and episodes.round[end] == now:
        for market in range(markets_per_group):
            seats.resets[episodes.group[end] * markets_per_group + market] = episodes.forget
        end += 1
    return end


@_step
def _reseat(seats: Seats, start: int, agents: Ints) -> None:
    """Agents take their states to their new seats. `choice` is free until the next round."""
    for seat in range(start, start + len(agents)):
        seats.choice[start + seats.agent[seat]] = seats.state[seat]
    for seat in range(start, start + len(agents)):
        seats.agent[seat] = agents[seat - start]
        seats.state[seat] = seats.choice[start + seats.agent[seat]]


@_loop
def learn_in_turns(
    tables: Tables,
    rewards: Floats,
    keep: float,
    weight: float,
    draws: Draws,
    clock: Ints,
    discount: float,
    moves: Ints,
) -> None:
    """Two firms move in turn, and each learns what its last move earned over the two rounds since.

    `rewards` is [firm, own bin, rival's bin]. `moves` holds the last three moves, oldest first.
    """
    answered, own, rival = moves[0], moves[1], moves[2]
    now, last_change = clock[ROUND], clock[LAST_CHANGE]
    for draw in draws:
        if now - last_change >= clock[PATIENCE]:
            break
        firm = now & 1
        if now >= 2:
            reward = (
                rewards[at(firm), at(own), at(answered)] + discount * rewards[at(firm), at(own), at(rival)]
            )
            future = weight * tables.best[at(2 * rival + firm)]
            changed = _update(tables, 2 * answered + firm, own, keep, reward, future, True)
            last_change = choose(changed != 0, now + 1, last_change)
        answered, own, rival = own, rival, _act(tables, 2 * rival + firm, draw)
        now += 1
    moves[0], moves[1], moves[2] = answered, own, rival
    clock[ROUND], clock[LAST_CHANGE] = now, last_change
