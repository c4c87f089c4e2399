"""What a log, a poll or a scraper records of the true prices, and how much following those rows show."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from undercut.core.arrays import Bools, Floats
from undercut.scoreboard.worlds.generated.copiers import Responses, reference_price
from undercut.scoreboard.worlds.generated.design import MarketDesign
from undercut.scoreboard.worlds.tracks import DAY, HOUR, WEEK, Track, whole

MISSED_VISITS = 0.04
"""In a polled file with gaps, the share of rounds that also miss any one firm."""


@dataclass(frozen=True)
class Recorder:
    design: MarketDesign
    gaps: Floats
    """The start and end of each stretch without rows, in order."""
    visits: list[Floats] | None
    """When each firm's prices are read. None in a log."""
    sweep: float
    """From the first visit of a round to the last."""

    @classmethod
    def draw(cls, rng: Generator, design: MarketDesign, firms: int) -> "Recorder":
        span, step = design.weeks * WEEK, design.poll_hours * HOUR
        number = whole(rng, 1, 3) if design.gaps else 0
        starts = span * (0.1 + 0.8 * (np.arange(number) + rng.uniform(0, 0.4, number)) / max(number, 1))
        lengths = rng.uniform(2 * DAY, max(0.25 * span / max(number, 1), 3 * DAY), number)
        gaps = np.rint(np.column_stack([starts, starts + lengths]).ravel())
        if design.record == "log":
            return cls(design, gaps, None, 0.0)
        rounds = np.arange(rng.uniform(0, min(step, DAY)), span, step)
        if design.record == "uneven-polls":
            rounds = np.cumsum(step * (0.25 + rng.gamma(2, 0.375, 2 * len(rounds))))
        elif design.record == "scrape":
            rounds += rng.uniform(0, rng.uniform(0, 0.04) * step, len(rounds))
        in_turn = design.record == "scrape" or (design.record == "uneven-polls" and rng.random() < 0.5)
        turns = rng.permutation(firms) * float(whole(rng, 5, 90) if in_turn else 0)
        rounds = np.rint(rounds[(rounds < span - turns.max()) & (np.searchsorted(gaps, rounds) % 2 == 0)])
        missed = MISSED_VISITS if design.gaps else 0
        return cls(
            design, gaps, [rounds[rng.random(len(rounds)) >= missed] + turn for turn in turns], turns.max()
        )

    @property
    def weeks_recorded(self) -> float:
        return self.design.weeks - float((self.gaps[1::2] - self.gaps[::2]).sum()) / WEEK

    def is_open(self, times: Floats) -> Bools:
        outside_gaps: Bools = np.searchsorted(self.gaps, times, side="right") % 2 == 0
        return outside_gaps & (times < self.design.weeks * WEEK)

    def rows(self, firm: int, price: Track) -> Track:
        if self.visits is None:
            times = np.union1d(price.times[self.is_open(price.times)], self.gaps[1::2])
            return Track(times, price.at(times))
        times = self.visits[firm]
        prices = price.at(times)
        stored = np.append(True, prices[1:] != prices[:-1]) | (self.design.record != "scrape")
        return Track(times[stored], prices[stored])

    def stamps(self, firm: int, times: Floats) -> Floats:
        """When a change made at each time is first seen. Infinite if it never is."""
        if self.visits is None:
            return times
        return np.append(self.visits[firm], np.inf)[np.searchsorted(self.visits[firm], times)]


@dataclass(frozen=True)
class PassThrough:
    """How much of a reference's recorded rises a firm's recorded responses passed on."""

    rises: float = 0.0
    passed: float = 0.0
    """Both are sums of rises, as fractions of the price."""
    occasions: int = 0
    in_order: int = 0
    """The occasions stamped at a later poll than the rise, and beyond a scraper's sweep."""

    def __add__(self, other: "PassThrough") -> "PassThrough":
        return PassThrough(
            self.rises + other.rises,
            self.passed + other.passed,
            self.occasions + other.occasions,
            self.in_order + other.in_order,
        )

    @property
    def share(self) -> float:
        return self.passed / self.rises if self.rises else 0.0


def pass_through(recorder: Recorder, prices: Sequence[Track], responses: Responses) -> PassThrough:
    """Every size comes from the rows. The rule's own times say only which row answers which rise.

    So a rise that the follower made by chance does not count. Nor does a rise that the rows cannot show, or
    one whose response was due in a gap or after the end.
    """
    design, firm = recorder.design, responses.follower

    def recorded(seller: int) -> Track:
        rows = recorder.rows(seller, prices[seller])
        return Track(np.append(0.0, rows.times[1:]), rows.values)

    reference = reference_price(design.reference, [recorded(leader) for leader in responses.leaders])
    stamped, sizes = reference.moves()
    true_times, true_sizes = reference_price(design.reference, [prices[n] for n in responses.leaders]).moves()
    true_rises = np.append(-1.0, true_times[true_sizes > 0])
    made = true_rises[np.searchsorted(true_rises, stamped, side="right") - 1]
    answer = np.searchsorted(responses.seen, made)
    started, finished = (
        np.append(times, np.inf)[answer] for times in (responses.started, responses.finished)
    )
    scored = (sizes > 0) & np.isin(made, responses.cues) & recorder.is_open(made)
    scored &= np.isinf(started) | recorder.is_open(started)
    rises = float(sizes[scored].sum() / reference.values[0])
    shown = recorder.stamps(firm, started)
    scored &= np.isfinite(shown)
    if not scored.any():
        return PassThrough(rises)
    # The rises that one row answers are taken together.
    shown, stamped, finished = shown[scored], stamped[scored], finished[scored]
    last = np.flatnonzero(np.append(shown[1:] != shown[:-1], True))
    due = np.diff(np.cumsum(sizes[scored])[last], prepend=0)
    follower = recorded(firm)
    rose = follower.at(recorder.stamps(firm, finished[last])) - follower.at(shown[last] - 0.5)
    passed = np.clip(rose, 0, due)
    in_order = (passed > 0) & (shown[last] - stamped[last] > recorder.sweep)
    return PassThrough(
        rises, float(passed.sum() / reference.values[0]), int((passed > 0).sum()), int(in_order.sum())
    )
