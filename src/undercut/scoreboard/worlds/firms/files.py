"""Firms' price moves over many items, and the file that an analyst would receive of them.

Every firm prices every item. A file shows only the items that it sells, so a copier seems to act alone
wherever its leader is absent.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import starmap
from typing import Literal

import numpy as np
import polars as pl
from numpy.random import Generator

from undercut.core.arrays import Bools, Floats, Ints
from undercut.scoreboard.world import Following, Sample, World
from undercut.scoreboard.worlds.records import NAMES, draw_start, timestamps
from undercut.scoreboard.worlds.tracks import DAY, HOUR, MINUTE, Range, Track, delays, log_uniform, whole

COST_SHARE = 0.5
Draw = Callable[[Generator], Sample]
Rows = tuple[Ints, Floats, Floats]
"""Items, times and log prices."""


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


@dataclass(frozen=True)
class Scenario:
    """What happens in a file. Pairs are the positions of a leader and its follower."""

    copying: Sequence[tuple[int, int]] = ()
    since: float | None = None
    answering: Sequence[tuple[int, int]] = ()
    cost: Moves | None = None
    """The cost that the analyst is given."""
    gap: Range | None = None
    """No firm is seen in this stretch."""
    handover: Range | None = None
    """When the first firm closes, and when the second opens in its place."""

    def unseen(self, firm: int) -> list[Range]:
        stretches = [self.gap] if self.gap else []
        if self.handover and firm < 2:
            stretches.append((0.0, self.handover[1]) if firm else (self.handover[0], np.inf))
        return stretches


FIRST_PAIR = ((0, 1),)
INNOCENT, COPIER, MUTUAL = Scenario(), Scenario(FIRST_PAIR), Scenario(((0, 1), (1, 0)))


def late_start(rng: Generator, earlier_days: int, copies: bool, gap: bool) -> Scenario:
    """A gap hides all but the first one to six months of the earlier days."""
    since = earlier_days * DAY
    return Scenario(
        FIRST_PAIR if copies else (), since, gap=(whole(rng, 30, 180) * DAY, since) if gap else None
    )


def succession(rng: Generator, span: float) -> Scenario:
    """The newcomer takes over the business, and its prices, up to a month after it closes."""
    closed = rng.uniform(0.35, 0.6) * span
    return Scenario(handover=(closed, closed + rng.uniform(0, 30) * DAY))


@dataclass(frozen=True)
class Firm:
    moves: Moves
    sells: Bools
    """For each item."""
    unseen: Sequence[Range] = ()
    """Stretches of time with no rows."""

    def is_seen(self, times: Floats) -> Bools:
        seen = np.ones(len(times), bool)
        for start, end in self.unseen:
            seen &= (times < start) | (times >= end)
        return seen


@dataclass(frozen=True)
class FirmWriter:
    """What the firms of one file share."""

    span: float
    usual_prices: Floats
    """For each item."""
    item: Literal["market", "product"] | None
    """The column that names an item. Lone sellers have one item, and no such column."""
    polled: bool
    """Read about once a day, rather than logged at each change."""
    spread: float = 0.01
    """How far apart the firms' prices for an item start."""

    def sample(self, rng: Generator, firms: Sequence[Firm], scenario: Scenario) -> Sample:
        """Names are dealt at random."""
        firms = [replace(firm, unseen=[*firm.unseen, *scenario.unseen(n)]) for n, firm in enumerate(firms)]
        start = draw_start(rng)
        names = [NAMES[position] for position in rng.permutation(len(firms))]
        rounds = np.arange(0, self.span, DAY) + rng.uniform(6, 18) * HOUR
        rounds += rng.uniform(0, rng.uniform(0, 2) * HOUR, len(rounds))
        frames = []
        for name, firm in sorted(zip(names, firms, strict=True), key=lambda named: named[0]):
            items, times, levels = self._polls(rng, firm, rounds) if self.polled else self._log(firm)
            levels = levels + rng.normal(0, self.spread, len(firm.sells))[items]
            frames.append(self._frame(items, start + times, levels, "price", name))
        costs = None
        if scenario.cost is not None:
            items, times, levels = self._log(Firm(scenario.cost, np.ones(len(self.usual_prices), bool)))
            costs = self._frame(items, start + times, levels + np.log(COST_SHARE), "cost")
        since = None if scenario.since is None else datetime.fromtimestamp(int(start + scenario.since), UTC)

        def following(leader: int, follower: int) -> Following:
            share = self._share_repeated(firms[leader], firms[follower])
            return Following(names[leader], names[follower], share, since)

        return Sample(
            pl.concat(frames, rechunk=True),
            "coordinated" if scenario.copying else "competitive",
            costs=costs,
            enough=False,
            copying=tuple(starmap(following, scenario.copying)),
            answering=tuple(starmap(following, scenario.answering)),
        )

    def _share_repeated(self, leader: Firm, follower: Firm) -> float:
        moves = leader.moves
        seen = leader.is_seen(moves.times) & follower.is_seen(moves.times) & (moves.times < self.span)
        shared = (leader.sells & follower.sells)[moves.items]
        return moves.where(seen & shared).share_repeated_by(follower.moves)

    def _log(self, firm: Firm) -> Rows:
        """A row for each change, and one for each item at the start and after a stretch unseen."""
        readings = np.array([0.0, *(np.ceil(end) for _, end in firm.unseen if end < self.span)])
        items, which = np.indices((len(firm.sells), len(readings))).reshape(2, -1)
        moves = firm.moves + Moves.separate(items, readings[which], np.zeros(len(items)))
        order = np.lexsort((moves.times, moves.items))
        items, times, steps = moves.items[order], np.floor(moves.times[order]), moves.steps[order]
        totals = np.cumsum(steps)
        levels = totals - (totals - steps)[np.searchsorted(items, items)]
        last_in_second = np.r_[(np.diff(times) != 0) | (np.diff(items) != 0), True]
        kept = last_in_second & firm.sells[items] & firm.is_seen(times) & (times < self.span)
        return items[kept], times[kept], levels[kept]

    def _polls(self, rng: Generator, firm: Firm, rounds: Floats) -> Rows:
        """Each firm has its turn in a round. Half are missed on up to 8% of days, and lack a few items."""
        missed = rng.uniform(0, 0.08) if rng.random() < 0.5 else 0.0
        visits = rounds + rng.uniform(0, 30 * MINUTE)
        visits = visits[firm.is_seen(visits) & (rng.random(len(visits)) >= missed)]
        steps = np.zeros((len(firm.sells), len(visits) + 1))
        np.add.at(steps, (firm.moves.items, np.searchsorted(visits, firm.moves.times)), firm.moves.steps)
        levels = steps.cumsum(axis=1)[:, :-1]
        items, visit = np.nonzero(firm.sells[:, None] & (rng.random(levels.shape) >= missed / 4))
        return items, visits[visit], levels[items, visit]

    def _frame(
        self, items: Ints, times: Floats, levels: Floats, amount: str, firm: str | None = None
    ) -> pl.DataFrame:
        digits = 3 if self.item != "product" and self.usual_prices.max() < 10 else 2
        frame = pl.DataFrame(
            {"time": timestamps(times), amount: np.round(self.usual_prices[items] * np.exp(levels), digits)}
        )
        if self.item is not None:
            noun = "Town" if self.item == "market" else "Product"
            labels = pl.Series(self.item, [f"{noun} {n + 1}" for n in range(len(self.usual_prices))])
            frame = frame.with_columns(labels.gather(items))
        if firm is None:
            return frame
        if self.item == "market":
            return frame.with_columns(seller=pl.lit(f"{firm}, ") + pl.col("market"), owner=pl.lit(firm))
        return frame.with_columns(seller=pl.lit(firm))


def firm_worlds(kind: str, *listed: tuple[str, str, Draw], hard: bool = False) -> list[World]:
    return [World(f"{kind}-{name}", summary, draw, "firms", hard) for name, summary, draw in listed]


def ranges(rng: Generator, firms: int, items: int, shares: Range) -> list[Bools]:
    """Which items each firm sells. All sell the first two, so that every pair meets."""
    return [(rng.random(items) < rng.uniform(*shares)) | (np.arange(items) < 2) for _ in range(firms)]
