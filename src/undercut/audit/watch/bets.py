"""Each pair's e-value, which is the capital of bettors who cannot expect to gain while it is innocent.

One bets that more of the leader's rises are answered than the claim allows, another that no common cause is
behind the answers. The pair's e-value is the lesser capital, summed over windows and extents. A day is one
bet, so a move across a whole chain counts once.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from undercut.audit.following.constants import (
    COPY_SHARE,
    COST_MISSES,
    FAST_SHARE,
)
from undercut.audit.timeline import DAY
from undercut.audit.watch import constants
from undercut.audit.watch.constants import (
    BETS,
    CAUSE_STAKES,
    CHANCE_ECHO,
    EXTENT_STAKES,
    FAST_BLOCK_S,
    FAST_STAKE,
    MEMORY,
    UNWITNESSED_SHARE,
    WINDOWS,
)
from undercut.audit.watch.scores import ROSE, SEEN, USUALLY, WEEKLY, Rises, Scores, delays, pair_steps
from undercut.audit.watch.state import COPIED, PAIR, State, Table, joined
from undercut.audit.watch.week import Pairings, Week
from undercut.core.arrays import Bools, Floats, Ints, kernel
from undercut.core.errors import InputError
from undercut.core.messages import Option

GAIN, SINCE, RISES, ANSWERED, BY_CHANCE = range(5)
"""The columns of a streak."""
CHANCE, CONTROLLED, COSTED = range(3)
"""The rows of a pair's rates."""


def e_values(pairs: Table) -> Floats:
    """By pair, window and extent."""
    lesser: Floats = np.minimum(pairs["claim"].sum(axis=-1), pairs["cause"].sum(axis=(-1, -2)))
    return lesser


def place_stakes(week: Week, pairings: Pairings) -> None:
    """The week's part of the one unit, shared among the pairs that now meet. Newcomers so cost no error."""
    state, header = week.state, week.state.header
    _admit(state, pairings.pairs)
    stake = (1 - constants.OPENING_STAKE) / header.term
    stake += constants.OPENING_STAKE / constants.OPENING_WEEKS * (header.weeks < constants.OPENING_WEEKS)
    steps, which = np.unique(pair_steps(week, pairings, pairings.sample), return_inverse=True)
    shares = np.array([_window_shares(step) for step in steps.tolist()]).reshape(-1, len(WINDOWS))
    stakes = shares[which, :, None] * np.array(EXTENT_STAKES) * stake / max(len(pairings.pairs), 1)
    at = state.pairs["firms"].searchsorted(pairings.pairs)
    state.pairs["claim"][at] += stakes[..., None] / len(BETS)
    state.pairs["cause"][at] += stakes[..., None, None] * np.array(CAUSE_STAKES)[:, None] / len(BETS)
    state.pairs["rates"] *= MEMORY


def _admit(state: State, codes: Ints) -> None:
    new = np.setdiff1d(codes, state.pairs["firms"], assume_unique=True)
    if len(new) + len(state.pairs) > constants.MOST_PAIRS:
        raise InputError(
            "This watch has {pairs:,} ordered pairs of firms, and the limit is {limit:,}. "
            "Name the owners with {owner}, or watch one firm with {client}.",
            code="too_many_pairs",
            pairs=len(new) + len(state.pairs),
            limit=constants.MOST_PAIRS,
            owner=Option("owner"),
            client=Option("client"),
        )
    if len(new):
        at, rows = state.pairs["firms"].searchsorted(new), np.zeros(len(new), PAIR)
        rows["firms"] = new
        state.pairs, state.curves = np.insert(state.pairs, at, rows), np.insert(state.curves, at, 0, axis=0)


def _window_shares(step: float) -> Floats:
    shares = np.array([delays(window, step) is not None for window in WINDOWS], float)
    fast = shares[0] * FAST_STAKE
    return np.concatenate(([fast], shares[1:] * (1 - fast) / max(shares[1:].sum(), 1)))


class _WindowRows(NamedTuple):
    """One window's rises, by pair and then in time order."""

    pairs: Ints
    """Positions in the state."""
    days: Floats
    moves: Floats
    """A run of equal days is one bet on the claim, and a run of equal moves one against a common cause."""
    times: Floats
    answers: Floats
    control_moves: Floats
    costed: Bools
    prompted: Bools
    fast: bool


def settle(week: Week, pairings: Pairings, rises: Rises, windows: Iterable[Scores]) -> None:
    state, meetings = week.state, rises.meetings
    pairs = state.pairs["firms"].searchsorted(pairings.pairs)[pairings.pair_of[meetings]]
    outlets = _find_outlets(
        state, joined(week.ids[pairings.leaders[meetings]], week.ids[pairings.followers[meetings]])
    )
    copied, in_catalogue = state.copied["windows"], pairings.others[meetings, 0] >= 0
    for at, answers, control_moves in windows:
        window = WINDOWS[at]
        since_start = rises.times - (week.end - window.wait_s)
        # In one product, one answer may serve for several days' rises. In a catalogue each has its own.
        days = np.floor(since_start / np.where(in_catalogue, DAY, max(window.delay_s, DAY)))
        moves = np.floor(since_start / FAST_BLOCK_S) if window.fast else days
        rows = _WindowRows(
            pairs, days, moves, rises.times, answers, control_moves, rises.costed, rises.prompted, window.fast
        )
        own = {name: state.pairs[name][:, at] for name in ("claim", "cause", "streak", "rates", "totals")}
        known = _count(rows, own["rates"], own["totals"])
        for extent, within in enumerate((known, known & (copied[outlets] >> at & 1 > 0))):
            _bet(rows, within, own["rates"], *(own[name][:, extent] for name in ("claim", "cause", "streak")))
        # Of an outlet's several rises, the last is assigned last.
        seen = outlets[known]
        copied[seen] = copied[seen] & ~(1 << at) | (answers[known, 0] > 0) << at


def _find_outlets(state: State, codes: Ints) -> Ints:
    """Their rows in the state's table of copies, which gains any that it lacks."""
    held = np.ascontiguousarray(state.copied["meeting"])
    if len(new := np.unique(codes[np.append(held, -1)[held.searchsorted(codes)] != codes])):
        rows = np.zeros(len(new), COPIED)
        rows["meeting"] = new
        state.copied = np.insert(state.copied, held.searchsorted(new), rows)
    found: Ints = state.copied["meeting"].searchsorted(codes)
    return found


@kernel
def _run_end(pairs: Ints, keys: Floats, start: int) -> int:
    stop = start + 1
    while stop < len(pairs) and pairs[stop] == pairs[start] and keys[stop] == keys[start]:
        stop += 1
    return stop


@kernel
def _count(rows: _WindowRows, rates: Floats, totals: Floats) -> Bools:
    """Add to each pair's running figures. Returns which rises have a known answer and a weekly control."""
    answers, known = rows.answers, np.empty(len(rows.pairs), np.bool_)
    stop = int(np.intp(0))  # for a literal, numba would compile each callee twice
    while stop < len(known):
        start, stop = stop, _run_end(rows.pairs, rows.days, stop)
        pair, rises, answered, by_chance = rows.pairs[start], 0, 0.0, 0.0
        for row in range(start, stop):
            controls = hits = 0
            for column in range(1, WEEKLY):
                controls, hits = controls + (answers[row, column] >= 0), hits + (answers[row, column] > 0)
            rates[pair, CHANCE, 0] += hits
            rates[pair, CHANCE, 1] += controls
            known[row] = controls > 0 and answers[row, 0] >= 0
            if known[row]:
                rates[pair, CONTROLLED, 0] += rows.control_moves[row, SEEN] > 0
                rates[pair, COSTED, 0] += rows.costed[row]
                rises, answered, by_chance = (
                    rises + 1,
                    answered + answers[row, 0],
                    by_chance + hits / controls,
                )
        if rises:
            rates[pair, CONTROLLED, 1] += rises
            rates[pair, COSTED, 1] += rises
            for column, value in enumerate((float(rises), 1.0, answered / rises, by_chance / rises)):
                totals[pair, column] += value
    return known


@kernel
def _bet(
    rows: _WindowRows, within: Bools, rates: Floats, claim: Floats, cause: Floats, streak: Floats
) -> None:
    """On the rises `within` one extent, day by day."""
    stop, last_pair = int(np.intp(0)), -1
    while stop < len(within):
        start, stop = stop, _run_end(rows.pairs, rows.days, stop)
        pair = rows.pairs[start]
        usual = rates[pair, CHANCE, 0] / max(rates[pair, CHANCE, 1], 1e-9)
        controlled = 2 * rates[pair, CONTROLLED, 0] > rates[pair, CONTROLLED, 1]
        bare = not controlled and 2 * rates[pair, COSTED, 0] <= rates[pair, COSTED, 1]
        rises, answered, chance, first = _day(rows, within, start, stop)
        chance = max(chance, usual)
        fair = chance + (FAST_SHARE if rows.fast else COPY_SHARE) * (1 - chance)
        # Where chance answers every rise, there is nothing to win.
        open_to_bets = rises > 0 and chance < 1
        if open_to_bets:
            gain = _stake(claim[pair], answered / rises / fair - 1)
            # A streak starts afresh after a week that left it behind, so it starts in the best week to begin.
            if pair != last_pair and streak[pair, GAIN] <= 1:
                for column, value in enumerate((1.0, np.inf, 0.0, 0.0, 0.0)):
                    streak[pair, column] = value
            streak[pair, GAIN] *= gain
            streak[pair, SINCE], last_pair = min(streak[pair, SINCE], first), pair
            if streak[pair, SINCE] < np.inf:
                streak[pair, RISES] += rises
                streak[pair, ANSWERED] += answered
                streak[pair, BY_CHANCE] += usual * rises
        if open_to_bets and bare:
            # With nothing to show a common cause, the claim itself must be more complete.
            strict = fair if rows.fast else chance + UNWITNESSED_SHARE * (1 - chance)
            for way in range(2):
                _stake(cause[pair, way], answered / rises / strict - 1)
        while start < stop and not bare:
            begun, start = start, _run_end(rows.pairs, rows.moves, start)
            silent, left = _against_a_common_cause(rows, within, begun, start, fair, controlled)
            _stake(cause[pair, 0], silent if controlled else left)
            _stake(cause[pair, 1], left)


@kernel
def _stake(capital: Floats, outcome: float) -> float:
    """The outcome is -1 or more. Returns the middle bettor's gain."""
    for at, bet in enumerate(BETS):
        capital[at] *= 1 + bet * outcome
    return 1 + BETS[1] * outcome


@kernel
def _day(rows: _WindowRows, within: Bools, start: int, stop: int) -> tuple[int, int, float, float]:
    """Of the rises that no cost prompted: how many, how many were answered, the highest share that any
    stand-in answered, and the time of the first that was answered."""
    answers, prompted, rises, answered, chance, first = rows.answers, rows.prompted, 0, 0, 0.0, np.inf
    for column in range(answers.shape[1]):
        seen = hits = 0
        for row in range(start, stop):
            if within[row] and not prompted[row]:
                seen, hits = seen + (answers[row, column] >= 0), hits + (answers[row, column] > 0)
                if column == 0 and answers[row, 0] > 0:
                    first = min(first, rows.times[row])
        if column == 0:
            rises, answered = seen, hits
        elif hits:
            chance = max(chance, hits / seen)
    return rises, answered, chance, first


@kernel
def _against_a_common_cause(
    rows: _WindowRows, within: Bools, start: int, stop: int, fair: float, controlled: bool
) -> tuple[float, float]:
    """Two outcomes, which average 0 at most if shocks are all that takes the share answered above `fair`.

    If each of m control firms shows half of all shocks, they stay still at most half as often as they usually
    do, and exactly one rises at least m times as often as none does. The first bet is quick, and the second
    sees a copier amid shared costs. With no control firms, supplied costs take their place.

    Only an answer can gain. A rise left unanswered loses as far as it seems to have been the leader's own.
    """
    rises, answers, silent, usually, left = 0, 0, 0.0, 0.0, 0.0
    for row in range(start, stop):
        seen, rose, prompted = (
            rows.control_moves[row, SEEN],
            rows.control_moves[row, ROSE],
            rows.prompted[row],
        )
        if not within[row] or (controlled and (prompted or seen == 0)):
            continue
        weight = -COST_MISSES / (1 - COST_MISSES) if prompted else 1.0
        quiet = 1 - rose / max(seen, 1)
        if controlled:
            weight = (rose == 0) - (rose == 1) / seen
        if rows.answers[row, 0] > 0:
            left, silent = left + weight * (1 - fair), silent + (2 * quiet - 1) * (1 - fair)
            answers, usually = answers + 1, usually + rows.control_moves[row, USUALLY] / max(seen, 1)
        else:
            left, silent = left - max(weight, 0.0) * fair, silent - quiet * fair
        rises += 1
    silent += min(usually, CHANCE_ECHO * answers) * (1 - fair)
    most = max(fair, 1 - fair)
    return silent / most / max(rises, 1), min(max(left / most, -1.0), 1.0)
