"""A firm's price moves over many items, and the ways in which one firm's moves come from another's.

Every firm prices every item. A file shows only the items that it sells, so a copier seems to act alone
wherever its leader is absent.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from undercut.core.arrays import Bools, Floats, Ints
from undercut.scoreboard.worlds.followers import delays
from undercut.scoreboard.worlds.tracks import Range, Track, log_uniform


@dataclass(frozen=True)
class Moves:
    """Steps in log prices, in no order. An item is a town or a product, by number."""

    items: Ints
    times: Floats
    steps: Floats
    decisions: Ints
    """Moves that one decision made, such as a rise in all of a chain's towns, share a number."""
    origins: Floats
    """When the move that this one repeats was first made. NaN for a promotion's."""

    @classmethod
    def separate(cls, items: Ints, times: Floats, steps: Floats) -> "Moves":
        return cls(items, times, steps, np.arange(len(items)), times)

    @classmethod
    def of_tracks(cls, tracks: Sequence[Track]) -> "Moves":
        """A track for each item."""
        times, steps = zip(*(track.moves() for track in tracks), strict=True)
        items = np.repeat(np.arange(len(tracks)), [len(one) for one in times])
        return cls.separate(items, np.concatenate(times), np.concatenate(steps))

    @classmethod
    def everywhere(cls, track: Track, lateness: Floats) -> "Moves":
        """One track for all items, each of which is late by its own number of seconds."""
        times, steps = track.moves()
        items, decisions = np.indices((len(lateness), len(times))).reshape(2, -1)
        return cls(items, times[decisions] + lateness[items], steps[decisions], decisions, times[decisions])

    @property
    def decision_count(self) -> int:
        return int(self.decisions.max(initial=-1)) + 1

    def __add__(self, other: "Moves") -> "Moves":
        return Moves(
            np.r_[self.items, other.items],
            np.r_[self.times, other.times],
            np.r_[self.steps, other.steps],
            np.r_[self.decisions, other.decisions + self.decision_count],
            np.r_[self.origins, other.origins],
        )

    def where(self, kept: Bools) -> "Moves":
        return Moves(*(column[kept] for column in vars(self).values()))

    def some(self, rng: Generator, share: float) -> "Moves":
        """Each decision is kept with this chance."""
        return self.where((rng.random(self.decision_count) < share)[self.decisions])

    def echoed(self, waits: Floats, pass_through: float) -> "Moves":
        """The same moves, after a wait for each decision."""
        return replace(self, times=self.times + waits[self.decisions], steps=self.steps * pass_through)

    def share_repeated_by(self, other: "Moves") -> float:
        """Of the rises here, promotions aside."""
        rises = self.where((self.steps > 0) & ~np.isnan(self.origins))
        times = dict(zip(other._identities(), other.times.tolist(), strict=True))
        answers = np.array([times.get(identity, -np.inf) for identity in rises._identities()])
        return float((answers > rises.times).sum() / max(len(answers), 1))

    def _identities(self) -> Iterator[tuple[int, float]]:
        return zip(self.items.tolist(), self.origins.tolist(), strict=True)


def copied(rng: Generator, leader: Moves, delay: Range) -> Moves:
    """Every move again: in full for half of all copiers, and at 80% or more for the rest."""
    pass_through = 1.0 if rng.random() < 0.5 else rng.uniform(0.8, 1)
    return leader.echoed(delays(rng, leader.decision_count, delay), pass_through)


def copier(rng: Generator, leader: Moves, own: Moves, delay: Range, since: float = 0.0) -> Moves:
    """Makes its own moves until `since`, and then copies. Half of all copiers keep a few of their own."""
    kept = own.where(own.times >= since).some(rng, rng.uniform(0.05, 0.3) if rng.random() < 0.5 else 0.0)
    return own.where(own.times < since) + kept + copied(rng, leader.where(leader.times >= since), delay)


def competitor(rng: Generator, leader: Moves, own: Moves, delay: Range, share: float, size: float) -> Moves:
    """Beside its own moves, answers `share` of the leader's, by `size` of each."""
    return own + leader.some(rng, share).echoed(delays(rng, leader.decision_count, delay), size)


def cut_matcher(rng: Generator, leader: Moves, delay: Range, recovery: Range) -> Moves:
    """Matches most of the leader's cuts, and takes each back in its own time."""
    cuts = copied(rng, leader.where(leader.steps < 0).some(rng, rng.uniform(0.6, 1)), delay)
    return cuts + cuts.echoed(rng.uniform(*recovery, cuts.decision_count), -1)


def passed_on(rng: Generator, cost: Moves, usual_delay: Range, pass_through: float) -> Moves:
    """A firm has a usual delay, but strays so far from it that a slower firm is sometimes first."""
    return cost.echoed(log_uniform(rng, usual_delay) * rng.gamma(2, 0.5, cost.decision_count), pass_through)
