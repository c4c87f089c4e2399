"""The learning loops. Each gives, bit for bit, the tables of a plain learner that is handed the same draws.

An update is `keep·value + reward + weight·(best value of the next state)`, where `keep` is 1 less the
learning rate and the other two terms are already multiplied by it. Ties go to the lowest bin.
"""

from typing import NamedTuple, cast

import numba
import numpy as np
from numba.cpython.unsafe.tuple import tuple_setitem
from numpy import uint64 as at  # An unsigned index spares numba the test for a negative one.
from numpy.typing import NDArray

from undercut.agents.qlearning.exploration import Draws
from undercut.agents.qlearning.vectors import best_other, best_with, choose, prefetch, zeros_like
from undercut.core.arrays import Bools, Floats, Function, Ints, kernel

ROUND, LAST_CHANGE, PATIENCE, STATE = range(4)
"""The entries of `clock`."""

BATCH_ROUNDS = 512
"""Rounds between two choices of the way to update."""
STABLE_CHANGES_PER_BIN = 0.004
PREFETCH_LEAD = 12
"""Rounds by which prefetching is ahead of play."""
PREFETCH_RESTART = 128
"""A change of policy spoils the predicted states, so prediction starts afresh after this many rounds."""


class Tables(NamedTuple):
    """Row `state·agents + agent` holds one agent's values in one state."""

    rows: NDArray[np.void]
    greedy: NDArray[np.unsignedinteger]
    tops: NDArray[np.void]
    """Each row's `best` value, and a `bound` that is at least its second highest."""


def _loop(function: Function) -> Function:
    # These loops allocate nothing, and numba's reference counting would triple their time.
    return kernel(function, _nrt=False)


def _step(function: Function) -> Function:
    inlined = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(nogil=True, _nrt=False, **inlined)(function))


@_step
def _update(
    tables: Tables, row: int, choice: int, keep: float, reward: float, future: float, stable: bool
) -> int:
    """Nonzero if the row's greedy bin changed.

    While policies are `stable`, the bound usually proves that it did not. Otherwise a wrongly guessed branch
    costs more than a scan, so the row is scanned every time, with no branch.
    """
    values, top, before = tables.rows[at(row)].values, tables.tops[at(row)], np.int64(tables.greedy[at(row)])
    value = keep * values[at(choice)] + reward + future
    if not stable:
        after, top.best = best_with(tables.rows, row, choice, value)
        top.bound = top.best
    elif choice == before and value > top.bound:
        values[at(choice)] = top.best = value
        return 0
    elif choice != before and value < top.best:
        values[at(choice)], top.bound = value, max(top.bound, value)
        return 0
    else:
        other, other_value = best_other(tables.rows, row, choice)
        after = choose(value > other_value, choice, choose(value < other_value, other, min(choice, other)))
        top.best, top.bound = value if value > other_value else other_value, other_value
    values[at(choice)], tables.greedy[at(row)] = value, after
    return after ^ before  # type: ignore[no-any-return]


@_step
def _act(tables: Tables, row: int, draw: int) -> int:
    return choose(draw < 0, tables.greedy[at(row)], draw)  # type: ignore[no-any-return]


@_step
def _is_stable(tables: Tables, changes: int, updates: int) -> bool:
    return changes < STABLE_CHANGES_PER_BIN * len(tables.rows[0].values) * updates


Carry = NDArray[np.int32] | None


class Game(NamedTuple):
    """What every round in one market needs."""

    tables: Tables
    rewards: Floats
    keep: float
    weight: float
    draws: Draws
    places: tuple[int, ...]


@_loop
def learn_in_one_market(
    tables: Tables,
    rewards: Floats,
    keep: float,
    weight: float,
    draws: Draws,
    clock: Ints,
    places: tuple[int, ...],
    carry: Carry,
) -> None:
    """Firms that never part and see every price share one state, which then stays in a register.

    With one round of memory there is no `carry`, and the compiler drops all that longer memories need.
    """
    firms = len(places)
    first, state = clock[ROUND], clock[STATE]
    game = Game(tables, rewards, keep, weight, draws, places)
    done, last_change, stable = 0, clock[LAST_CHANGE] - first, False
    while True:
        end = min(done + BATCH_ROUNDS, len(draws) // firms, last_change + clock[PATIENCE])
        if end <= done:
            break
        if stable:  # Passed as a constant, so that each way compiles to a loop of its own.
            state, last_change, changes = _play(game, carry, state, done, end, last_change, True)
        else:
            state, last_change, changes = _play(game, carry, state, done, end, last_change, False)
        stable = _is_stable(tables, changes, (end - done) * firms)
        done = end
    clock[ROUND], clock[LAST_CHANGE], clock[STATE] = first + done, first + last_change, state


@_step
def _play(
    game: Game, carry: Carry, state: int, start: int, end: int, last_change: int, stable: bool
) -> tuple[int, int, int]:
    """One batch of rounds. Returns the state, the round of the last change, and how many rounds had one."""
    tables, rewards, keep, weight, _, places = game
    firms, now, changes, earlier = len(places), start, 0, -1
    predicted, fetched = state, start
    while now < end:
        if carry is not None and not stable:
            if now % PREFETCH_RESTART == 0:
                predicted, fetched = state, now
            while fetched < min(now + PREFETCH_LEAD, end):
                predicted, fetched = _prefetch_next(game, carry, predicted, fetched), fetched + 1
        choices, profile, after = _move(game, carry, state, now)
        changed = 0
        for firm in range(firms):
            row, reward = state * firms + firm, rewards[at(profile * firms + firm)]
            future = weight * tables.tops[at(after * firms + firm)].best
            changed |= _update(tables, row, choices[firm], keep, reward, future, stable)
        last_change = choose(changed != 0, now + 1, last_change)
        changes += changed != 0
        came_back = after == earlier
        earlier, state, now = state, after, now + 1
        if stable and came_back and now + 1 < end:
            _, profile, other = _move(game, carry, state, now)
            _, reply, back = _move(game, carry, other, now + 1)
            if other == state:
                state, now = _play_cycle(game, state, state, profile, profile, now, end, True)
            elif back == state:
                state, now = _play_cycle(game, state, other, profile, reply, now, end, False)
    return state, last_change, changes


@_step
def _move(game: Game, carry: Carry, state: int, now: int) -> tuple[tuple[int, ...], int, int]:
    """The firms' bins, their profile, and the state after it."""
    firms, bins, choices, profile = len(game.places), game.places[-2], game.places, 0
    for firm in range(firms):
        choice = _act(game.tables, state * firms + firm, game.draws[at(now * firms + firm)])
        choices, profile = tuple_setitem(choices, firm, choice), profile * bins + choice
    return choices, profile, (0 if carry is None else int(carry[at(state)])) + 1 + profile


@_step
def _prefetch_next(game: Game, carry: Carry, state: int, now: int) -> int:
    """Long memories' tables outgrow the cache. Step as if no policy will change, and fetch the rows ahead."""
    firms, after = len(game.places), _move(game, carry, state, now)[2]
    for firm in range(firms):
        prefetch(game.tables.rows, after * firms + firm)
    prefetch(game.tables.tops, after * firms)
    return after


@_step
def _play_cycle(
    game: Game, state: int, other: int, profile: int, reply: int, now: int, end: int, at_rest: bool
) -> tuple[int, int]:
    """Alternate between two states, or rest in one, until a firm explores or a greedy bin is in doubt.

    Each value waits for the one before, and gets it in half the time from a register as from the table.
    `profile` is played in `state`, and `reply` in `other`. Returns the state and the round reached.
    """
    tables, rewards, keep, weight, draws, places = game
    firms, here, there = len(places), _get_best(game, state), _get_best(game, other)
    while now < end:
        learned, steady = here, True
        for firm in range(firms):
            value = keep * here[firm] + rewards[at(profile * firms + firm)] + weight * there[firm]
            learned = tuple_setitem(learned, firm, value)
            bound = tables.tops[at(state * firms + firm)].bound
            steady &= (draws[at(now * firms + firm)] < 0) & (value > bound)
        if not steady:
            break
        here, there = learned if at_rest else there, learned
        state, other, profile, reply, now = other, state, reply, profile, now + 1
    _set_best(tables, state, here)
    _set_best(tables, other, there)
    return state, now


@_step
def _get_best(game: Game, state: int) -> tuple[float, ...]:
    best: tuple[float, ...] = zeros_like(game.places)
    for firm in range(len(best)):
        best = tuple_setitem(best, firm, game.tables.tops[at(state * len(best) + firm)].best)
    return best


@_step
def _set_best(tables: Tables, state: int, best: tuple[float, ...]) -> None:
    for firm in range(len(best)):
        row = at(state * len(best) + firm)
        tables.rows[row].values[tables.greedy[row]] = tables.tops[row].best = best[firm]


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
    first, ending, changes, stable = clock[ROUND], 0, 0, False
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
                    future = weight * tables.tops[at(after * agents + agent)].best
                    changed += _update(tables, row, choice, keep, rewards[at(case)], future, stable) != 0
                else:
                    values = tables.rows[at(row)].values
                    for other in range(synchronous):
                        alternative = at(case + (other - choice) * places[firm] * firms)
                        ahead = at(remembers * (kept + views[alternative]) * agents + agent)
                        values[other] = (
                            keep * values[other] + rewards[alternative] + weight * tables.tops[ahead].best
                        )
                    # An update that keeps the value as it is, to find the row's new best.
                    changed += _update(tables, row, 0, 1.0, 0.0, 0.0, False) != 0
        for end in range(ended, ending):
            _reseat(seats, episodes.group[end] * agents, episodes.agents[end])
        clock[ROUND] = first + now + 1
        clock[LAST_CHANGE] = choose(changed != 0, first + now + 1, clock[LAST_CHANGE])
        changes += changed
        if now % BATCH_ROUNDS == 0:
            changes, stable = 0, _is_stable(tables, changes, BATCH_ROUNDS * markets * firms)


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
            future = weight * tables.tops[at(2 * rival + firm)].best
            changed = _update(tables, 2 * answered + firm, own, keep, reward, future, True)
            last_change = choose(changed != 0, now + 1, last_change)
        answered, own, rival = own, rival, _act(tables, 2 * rival + firm, draw)
        now += 1
    moves[0], moves[1], moves[2] = answered, own, rival
    clock[ROUND], clock[LAST_CHANGE] = now, last_change
