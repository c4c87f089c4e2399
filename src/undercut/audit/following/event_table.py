"""Each scored rise with its answer: the rows behind a pair's share, its examples and `to_frame("events")`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from undercut.audit.case import Case
from undercut.audit.following.answers import Match
from undercut.audit.following.events import PRICE, TIME, Events, Stack
from undercut.audit.following.pairs import Pair, find_meetings
from undercut.core.arrays import Bools, Floats, Ints
from undercut.core.results.firms import FirmPair

_NAMES = ("leader", "follower", "market", "product", "leader_seller", "follower_seller")
_NUMBERS = ("time", "before", "after", "answered_at", "answer_before", "answer_after", "chance")


@dataclass(frozen=True)
class ScoredEvents:
    """A pair's rises, scored in one window of delays with one match of sizes."""

    pair: Pair
    window: int
    match: Match

    @cached_property
    def answers(self) -> Ints:
        """For each rise, the follower's change that first answered it, or -1."""
        pair = self.pair
        return pair.triggers.first_answers(pair.followers, *pair.plan.delays(self.window), self.match)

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

    def columns(self, rises: Ints) -> dict[str, Any]:
        pair, answers, targets = self.pair, self.answers[rises], self.pair.triggers.targets[rises]
        meetings = [pair.meetings[at] for at in targets.tolist()]
        names = [
            (
                one.leader.firm,
                one.follower.firm,
                one.place.market,
                one.leader.product,
                one.leader.seller,
                one.follower.seller,
            )
            for one in meetings
        ]
        led = _changes(pair.leaders, [one.leader for one in meetings], targets, pair.triggers.rows[rises])
        answer = _changes(pair.followers, [one.follower for one in meetings], targets, answers)
        controls = pair.outcomes(self.window, self.match)[rises, 1:]
        seen = (~np.isnan(controls)).sum(axis=1)
        chance = np.nansum(controls, axis=1) / np.where(seen, seen, np.nan)
        numbers = (*led, *answer, chance)
        return dict(zip(_NAMES, zip(*names, strict=True), strict=False)) | dict(
            zip(_NUMBERS, numbers, strict=True)
        )


def _changes(stack: Stack, sellers: Sequence[Events], targets: Ints, rows: Ints) -> Floats:
    """The times of these changes, and the prices before and after. They are NaN where a row is -1."""
    found, known = np.full((3, len(rows)), np.nan), rows >= 0
    own, firsts = rows[known], np.array([seller.first[1] for seller in sellers])[known]
    before = np.where(own == stack.change_starts[targets[known]], firsts, stack.changes[own - 1, PRICE])
    found[:, known] = stack.changes[own, TIME], before, stack.changes[own, PRICE]
    return found


def event_frame(case: Case, firms: Sequence[FirmPair]) -> pl.DataFrame:
    """Every scored rise, in the window and with the match that its pair's figures come from."""
    meetings = find_meetings(case).by_firms
    schema = dict.fromkeys(_NAMES, pl.String) | dict.fromkeys(_NUMBERS, pl.Float64)
    frames = [pl.DataFrame(schema=schema)]
    for stored in firms:
        pair, match = Pair.of(meetings[stored.leader, stored.follower]), Match[stored.match.upper()]
        window = next(at for at in range(len(pair.plan.windows)) if pair.plan.delays(at) == stored.window_s)
        scored = np.flatnonzero(~np.isnan(pair.outcomes(window, match)[:, 0]))
        if len(scored):
            frames.append(
                pl.DataFrame(
                    ScoredEvents(pair, window, match).columns(scored), schema=schema, nan_to_null=True
                )
            )
    seconds = pl.col("time", "answered_at")
    if case.timeline.numbered:
        return pl.concat(frames).with_columns((seconds / 86_400).round().cast(pl.Int64))
    return pl.concat(frames).with_columns(
        (seconds * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC"))
    )
