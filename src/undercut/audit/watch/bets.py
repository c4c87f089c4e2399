"""Each pair's evidence, as the capital of bettors who cannot expect to gain while it is innocent.

One bets that more of the leader's rises are answered than the claim allows, another that no common cause is
behind the answers. The pair's evidence is the lesser capital, summed over windows and extents. A day is one
bet, so a move across a whole chain counts once.
"""

import numpy as np

from undercut.audit.methods.undercut_2.constants import (
    COPY_SHARE,
    COST_MISSES,
    FAST_SHARE,
    UNWITNESSED_SHARE,
)
from undercut.audit.timeline import DAY
from undercut.audit.watch import constants
from undercut.audit.watch.constants import EXTENT_STAKES, FAST_BLOCK_S, FAST_STAKE, MEMORY, WINDOWS
from undercut.audit.watch.roster import Roster
from undercut.audit.watch.scores import Scores, delays, pair_steps
from undercut.audit.watch.state import COPIED, PAIR, State, Table, joined
from undercut.audit.watch.week import Week
from undercut.core.arrays import Bools, Floats, Ints
from undercut.core.errors import InputError

GAIN, SINCE, RISES, ANSWERED, BY_CHANCE = range(5)
"""The columns of a streak."""

_BETS = np.array(constants.BETS)


def evidence(pairs: Table) -> Floats:
    """By pair, window and extent."""
    lesser: Floats = np.minimum(pairs["claim"].sum(axis=-1), pairs["cause"].sum(axis=(-1, -2)))
    return lesser


def place_stakes(week: Week, roster: Roster) -> None:
    """The week's part of the one unit, shared among the pairs that now meet. Newcomers so cost no error."""
    state, header = week.state, week.state.header
    _admit(state, roster.pairs)
    stake = (1 - constants.OPENING_STAKE) / header.term
    stake += constants.OPENING_STAKE / constants.OPENING_WEEKS * (header.weeks < constants.OPENING_WEEKS)
    steps, which = np.unique(pair_steps(week, roster, roster.sample), return_inverse=True)
    shares = np.array([_window_shares(step) for step in steps.tolist()]).reshape(-1, len(WINDOWS))
    stakes = shares[which, :, None] * np.array(EXTENT_STAKES) * stake / max(len(roster.pairs), 1)
    at = state.pairs["firms"].searchsorted(roster.pairs)
    state.pairs["claim"][at] += stakes[..., None] / len(_BETS)
    state.pairs["cause"][at] += stakes[..., None, None] / (2 * len(_BETS))
    for fading in ("chance", "witnessed", "costed"):
        state.pairs[fading] *= MEMORY


def _admit(state: State, codes: Ints) -> None:
    new = np.setdiff1d(codes, state.pairs["firms"], assume_unique=True)
    if len(new) + len(state.pairs) > constants.MOST_PAIRS:
        raise InputError(
            f"This watch has {len(new) + len(state.pairs):,} ordered pairs of firms; the limit is "
            f"{constants.MOST_PAIRS:,}. Name the owners with --owner, or watch one firm with --client."
        )
    if len(new):
        at, rows = state.pairs["firms"].searchsorted(new), np.zeros(len(new), PAIR)
        rows["firms"] = new
        state.pairs, state.curves = np.insert(state.pairs, at, rows), np.insert(state.curves, at, 0, axis=0)


def _window_shares(step: float) -> Floats:
    shares = np.array([delays(window, step) is not None for window in WINDOWS], float)
    fast = shares[0] * FAST_STAKE
    return np.concatenate(([fast], shares[1:] * (1 - fast) / max(shares[1:].sum(), 1)))


class _Blocks:
    """Runs of rows with the same keys."""

    def __init__(self, *keys: Ints | Floats) -> None:
        fresh = np.zeros(len(keys[0]), np.bool_)
        fresh[0] = True
        for key in keys:
            fresh[1:] |= key[1:] != key[:-1]
        self.starts, self.of = np.flatnonzero(fresh), fresh.cumsum() - 1

    def sum(self, values: Floats | Bools) -> Floats:
        total: Floats = np.add.reduceat(values, self.starts, dtype=float)
        return total

    def mean(self, values: Floats | Bools, counted: Bools, empty: Floats | float = 0.0) -> Floats:
        counts = self.sum(counted)
        return np.where(counts, self.sum(values * counted) / np.maximum(counts, 1), empty)


def settle(week: Week, roster: Roster, scores: Scores) -> None:
    state, window, known = week.state, WINDOWS[scores.window], scores.answered >= 0
    if not known.any():
        return
    pair_of, answered = roster.pair_of[scores.meetings], scores.answered > 0
    by_pair = _Blocks(pair_of)
    at = state.pairs["firms"].searchsorted(roster.pairs[pair_of[by_pair.starts]])
    state.pairs["rises"][at, scores.window] += by_pair.sum(known).astype(np.int64)

    def rate(name: str, part: Floats | Bools, whole: Floats | Bools) -> Floats:
        counts = state.pairs[name][:, scores.window]
        counts[at] += np.column_stack((by_pair.sum(part), by_pair.sum(whole)))
        rates: Floats = (counts[at, 0] / np.maximum(counts[at, 1], 1e-9))[by_pair.of]
        return rates

    usual = rate("chance", (scores.controls > 0).sum(axis=1), (scores.controls >= 0).sum(axis=1))
    witnessed = rate("witnessed", known & (scores.witnesses > 0), known) > 0.5
    costed = rate("costed", known & scores.costed, known) > 0.5
    # In one product, one answer may serve for several days' rises. In a catalogue each has its own.
    width = np.where(roster.others[scores.meetings, 0] >= 0, DAY, max(window.delay_s, DAY))
    since_start = scores.times - (week.end - window.wait_s)
    days = _Blocks(pair_of, since_start // width)
    moves = _Blocks(pair_of, since_start // FAST_BLOCK_S) if window.fast else days
    least = FAST_SHARE if window.fast else COPY_SHARE
    outlets = joined(week.ids[roster.leaders[scores.meetings]], week.ids[roster.followers[scores.meetings]])
    for extent, within in enumerate((known, known & _was_copied(state, outlets, scores.window))):
        if not within.any():
            continue
        kept = within & ~scores.prompted
        stand_ins = days.mean(scores.stand_ins > 0, (scores.stand_ins >= 0) & kept[:, None])
        chance = np.maximum(stand_ins.max(axis=1), usual[days.starts])
        fair = chance + least * (1 - chance)
        claim = days.mean(answered, kept, fair) / fair - 1
        excess = (answered - fair[days.of]) / np.maximum(fair, 1 - fair)[days.of] * within
        cause = _against_a_common_cause(scores, moves, excess, answered & kept, witnessed)
        # With nothing to show a common cause, the claim itself must be more complete.
        bare = ~(witnessed | costed)
        strict = fair if window.fast else chance + UNWITNESSED_SHARE * (1 - chance)
        alone = (days.mean(answered, kept, strict) / strict - 1) * bare[days.starts]
        gains = _gains(claim, by_pair.of[days.starts])
        state.pairs["claim"][at, scores.window, extent] *= gains
        state.pairs["cause"][at, scores.window, extent] *= (
            _gains(cause * ~bare[moves.starts, None], by_pair.of[moves.starts])
            * _gains(alone, by_pair.of[days.starts])[:, None]
        )
        first = np.minimum.reduceat(np.where(answered & kept, scores.times, week.end), by_pair.starts)
        tallies = [by_pair.sum(kept * one) for one in (1, answered, usual)]
        _extend(state.pairs["streak"][:, scores.window, extent], at, gains[:, -1], first, tallies)
    _note_copies(state, outlets[known], answered[known], scores.window)


def _against_a_common_cause(
    scores: Scores, blocks: _Blocks, excess: Floats, answers: Bools, witnessed: Bools
) -> Floats:
    """Two returns for each block, of -1 or more, which a common cause would hold to 0 on average.

    If each of m witnesses shows half of all shocks, they are silent at most half the time; and one speaks
    alone at least m times as often as none speaks. The first is quick, and the second sees a copier amid
    shared costs. With no witnesses, supplied costs take their place.
    """
    seen, rose = scores.witnesses, scores.speakers
    silent = 2 * blocks.mean(1 - rose / np.maximum(seen, 1), answers & (seen > 0), 0.5) - 1
    solo = ((rose == 0) * (seen > 0) - (rose == 1) / np.maximum(seen, 1)) * ~scores.prompted
    unprompted = np.where(scores.prompted, -COST_MISSES / (1 - COST_MISSES), 1.0)
    left = blocks.sum(excess * np.where(witnessed, solo, unprompted)).clip(-1, 1)
    return np.column_stack((np.where(witnessed[blocks.starts], silent, left), left))


def _gains(returns: Floats, pairs: Ints) -> Floats:
    """By pair, and last by bet."""
    gains: Floats = np.multiply.reduceat(1 + returns[..., None] * _BETS, _Blocks(pairs).starts)
    return gains


def _extend(streaks: Floats, at: Ints, gains: Floats, first: Floats, tallies: list[Floats]) -> None:
    """A streak starts afresh whenever it has lost, so its start is the best week to have begun betting."""
    own = streaks[at]
    lost = own[:, GAIN] <= 1
    own[lost] = 0
    own[lost, GAIN], own[lost, SINCE] = 1, first[lost]
    own[:, GAIN] *= gains
    own[:, RISES:] += np.column_stack(tallies)
    streaks[at] = own


def _was_copied(state: State, outlets: Ints, window: int) -> Bools:
    if len(state.copied) == 0:
        return np.zeros(len(outlets), np.bool_)
    found = state.copied[np.minimum(state.copied["meeting"].searchsorted(outlets), len(state.copied) - 1)]
    copied: Bools = (found["meeting"] == outlets) & (found["windows"] >> window & 1 > 0)
    return copied


def _note_copies(state: State, outlets: Ints, answered: Bools, window: int) -> None:
    codes, from_end = np.unique(outlets[::-1], return_index=True)
    held = np.ascontiguousarray(state.copied["meeting"])
    at = held.searchsorted(codes)
    if (new := np.append(held, -1)[at] != codes).any():
        rows = np.zeros(new.sum(), COPIED)
        rows["meeting"] = codes[new]
        state.copied, at = np.insert(state.copied, at[new], rows), at + new.cumsum() - new
    bits = state.copied["windows"]
    bits[at] = bits[at] & ~(1 << window) | answered[::-1][from_end].astype(np.int64) << window
