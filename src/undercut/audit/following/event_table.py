"""Each scored rise with its answer: the rows behind a pair's share, its examples and `to_frame("events")`."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import polars as pl

from undercut.audit.following.answers import Match
from undercut.audit.following.constants import ANSWER_SIZE, COPY_SIZE
from undercut.audit.following.events import PRICE, TIME, Events, Stack
from undercut.audit.following.pairs import Meeting, Meetings, Pair
from undercut.audit.following.shares import FIRST, LAST, RISES, weigh
from undercut.audit.timeline import DAY, Timeline
from undercut.core.arrays import Bools, Floats, Ints
from undercut.core.results.audit import MOST_EVENTS_OVER
from undercut.core.results.firms import FirmPair

NAMES = ("leader", "follower", "market", "product", "leader_seller", "follower_seller")
_MOVES = ("time", "before", "after", "answered_at", "answer_before", "answer_after")
_NUMBERS = (*_MOVES, "followed", "chance", "weight")
ROWS_PER_PART = 400_000
"""The table is made in parts, so that it is never in memory twice."""


@dataclass(frozen=True)
class ScoredEvents:
    """A pair's rises, scored in one window of delays with one match of sizes."""

    pair: Pair
    window: int
    match: Match

    @cached_property
    def answers(self) -> Ints:
        """For each rise, the follower's change that first answered it, or -1."""
        return self._first_answers(self.match)

    def _first_answers(self, match: Match) -> Ints:
        pair = self.pair
        return pair.triggers.first_answers(pair.followers, *pair.plan.delays(self.window), match)

    @cached_property
    def outcomes(self) -> Floats:
        return self.pair.outcomes(self.window, self.match)

    @cached_property
    def chances(self) -> Floats:
        """For each rise, the share of its controls that seemed to be answered; NaN if it has none."""
        seen = (~np.isnan(self.outcomes[:, 1:])).sum(axis=1)
        chances: Floats = np.nansum(self.outcomes[:, 1:], axis=1) / np.where(seen, seen, np.nan)
        return chances

    def median_delay(self, kept: Bools) -> float | None:
        """In whole steps of the records; None if it is less than one."""
        answered, step = (self.answers >= 0) & kept, self.pair.plan.step_s
        if not answered.any():
            return None
        delays = (
            self.pair.followers.changes[self.answers[answered], TIME] - self.pair.triggers.times[answered]
        )
        delay = float(np.sort(delays)[len(delays) // 2])
        return max(round(delay / step) * step if step else delay, 0) or None

    def moves(self, rises: Ints, answers: Ints) -> Floats:
        """A row for each of `_MOVES`. `answers` has the follower's change for every rise of the pair."""
        pair, targets = self.pair, self.pair.triggers.targets[rises]
        return np.vstack(
            [
                _changes(
                    pair.leaders, [one.leader for one in pair.meetings], targets, pair.triggers.rows[rises]
                ),
                _changes(pair.followers, [one.follower for one in pair.meetings], targets, answers[rises]),
            ]
        )

    def faithful(self, rises: Ints) -> Bools:
        """Which of these answered rises can stand as examples.

        The leader had not cut its price again, and the answer went to about the same price, or else rose by
        about as much and left the two prices no further apart than usual.
        """
        triggers, leaders = self.pair.triggers.take(rises), self.pair.leaders
        _, before, after, answered_at, start, end = self.moves(rises, self.answers)
        later = (triggers.rows + 1).clip(max=len(leaders.changes) - 1)
        stood = (triggers.rows + 1 == leaders.change_starts[triggers.targets + 1]) | (
            leaders.changes[later, TIME] > answered_at
        )
        rise, gap = np.log(after / before), np.abs(np.log(end / after))
        ratio = np.log(end / start) / rise
        alike = (ratio >= COPY_SIZE) & (ratio <= 1 / COPY_SIZE) & (gap <= 2 * np.median(gap))
        found: Bools = stood & (alike | ((gap <= ANSWER_SIZE * rise) & (ratio >= ANSWER_SIZE)))
        return found

    def weights(self, kept: Bools) -> Floats:
        """Each rise's part in the raw share followed. They add up to 1."""
        times, blocks = self.pair.triggers.times, self.pair.blocks(self.outcomes, self.window, kept)
        if len(blocks) == 0:
            return np.zeros(len(times))
        block, weights = blocks[:, FIRST].searchsorted(times, side="right") - 1, weigh(blocks)
        counted = kept & (block >= 0) & (times <= blocks[block, LAST])
        return np.where(counted, (weights / weights.sum() / blocks[:, RISES])[block], 0.0)

    def table(self, stored: FirmPair, timeline: Timeline) -> tuple[Ints, Floats]:
        """The meeting of each scored rise, and a row for each of `_NUMBERS`."""
        times, followed = self.pair.triggers.times, self.outcomes[:, 0]
        rises, answers = np.flatnonzero(~np.isnan(followed)), self.answers
        # A copy may take several steps, of which only the last lies in the window.
        if ((followed == 1) & (answers < 0)).any():
            answers = np.where(answers < 0, self._first_answers(Match.ANY), answers)
        since = timeline.seconds(stored.since.estimate) - 1e-5 if stored.since else -math.inf
        until = timeline.seconds(stored.until.estimate) + 1e-5 if stored.until else math.inf
        # A basket's share rests on the rises of the combined price, which are not these.
        weights = self.weights((times >= since) & (times <= until)) * (np.nan if stored.basket else 1)
        moves = self.moves(rises, np.where(followed == 1, answers, -1))
        scores = followed[rises], self.chances[rises], weights[rises]
        return self.pair.triggers.targets[rises], np.vstack([moves, *scores])


def names_of(meeting: Meeting) -> tuple[str, ...]:
    """In the order of `NAMES`."""
    leader, follower = meeting.leader, meeting.follower
    return leader.firm, follower.firm, meeting.place.market, leader.product, leader.seller, follower.seller


def _changes(stack: Stack, sellers: Sequence[Events], targets: Ints, rows: Ints) -> Floats:
    """The times of these changes, and the prices before and after. They are NaN where a row is -1."""
    found, known = np.full((3, len(rows)), np.nan), rows >= 0
    own, firsts = rows[known], np.array([seller.first[1] for seller in sellers])[targets[known]]
    before = np.where(own == stack.change_starts[targets[known]], firsts, stack.changes[own - 1, PRICE])
    found[:, known] = stack.changes[own, TIME], before, stack.changes[own, PRICE]
    return found


def scored_pairs(meetings: Meetings, firms: Sequence[FirmPair]) -> Iterator[tuple[int, ScoredEvents]]:
    """Each pair's position and its rises, in the window and with the match that its figures come from."""
    for at, stored in enumerate(firms):
        if stored.rises:
            pair = Pair.of(meetings.by_firms[stored.leader, stored.follower])
            window = next(n for n in range(len(pair.plan.windows)) if pair.plan.delays(n) == stored.window_s)
            # Answers beyond the window would take most of the time to mark.
            plan = replace(pair.plan, edges=pair.plan.edges[: pair.plan.windows[window, 1] + 1])
            yield at, ScoredEvents(replace(pair, plan=plan), window, Match[stored.match.upper()])


def event_frame(
    meetings: Meetings,
    firms: Sequence[FirmPair],
    timeline: Timeline,
    enough_rows: float = math.inf,
    finish: Callable[[pl.DataFrame], pl.DataFrame] = lambda part: part,
) -> pl.DataFrame:
    """Every scored rise, pair by pair, until a pair brings the rows to `enough_rows`."""
    # Parquet's bytes depend on the chunks, which must therefore not depend on the number of threads.
    parts = _parts(meetings, firms, timeline, enough_rows)
    return pl.concat((finish(part).rechunk() for part in parts), rechunk=False)


def _parts(
    meetings: Meetings, firms: Sequence[FirmPair], timeline: Timeline, enough_rows: float
) -> Iterator[pl.DataFrame]:
    waiting, rows, given = [], 0, 0
    for at, events in scored_pairs(meetings, firms):
        targets, table = events.table(firms[at], timeline)
        kept = slice(int(min(len(targets), enough_rows + MOST_EVENTS_OVER - rows)))
        targets, table = targets[kept], table[:, kept]
        met = np.bincount(targets) > 0
        names = [(at + 1, *names_of(meeting)) for meeting in compress(events.pair.meetings, met.tolist())]
        waiting.append((names, met.cumsum()[targets] - 1, table))
        if (rows := rows + len(targets)) >= enough_rows:
            break
        if rows >= given + ROWS_PER_PART:
            yield _frame(waiting, timeline)
            waiting, given = [], rows
    yield _frame(waiting, timeline)


def _frame(
    pairs: Sequence[tuple[Sequence[tuple[object, ...]], Ints, Floats]], timeline: Timeline
) -> pl.DataFrame:
    """Each pair has the names of its meetings, the position among them of each rise, and its numbers."""
    names: list[tuple[object, ...]] = []
    places, tables = [np.zeros(0, np.int64)], [np.zeros((len(_NUMBERS), 0))]
    for own, targets, table in pairs:
        places.append(targets + len(names))
        names += own
        tables.append(table)
    named = pl.DataFrame(names, {"pair": pl.Int64} | dict.fromkeys(NAMES, pl.String), orient="row")
    numbers = pl.DataFrame(dict(zip(_NUMBERS, np.hstack(tables), strict=True)), nan_to_null=True)
    seconds = pl.col("time", "answered_at")
    times = (
        (seconds / DAY).round().cast(pl.Int64)
        if timeline.numbered
        else (seconds * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC"))
    )
    return named[np.concatenate(places)].hstack(numbers.with_columns(times, pl.col("followed").cast(pl.Int8)))
