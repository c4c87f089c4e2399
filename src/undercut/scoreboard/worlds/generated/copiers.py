"""A pricing rule that follows rivals: its reference, formula, trigger and delay."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.random import Generator

from undercut.core.arrays import Bools, Floats
from undercut.scoreboard.worlds.generated.design import MarketDesign, Reference, pick
from undercut.scoreboard.worlds.generated.leaders import poisson_times, posted
from undercut.scoreboard.worlds.tracks import DAY, HOUR, MINUTE, WEEK, Track, log_uniform, whole

DELAYS = {
    "seconds": (2.0, MINUTE),
    "minutes": (MINUTE, HOUR),
    "hours": (HOUR, DAY),
    "days": (DAY, 5 * DAY),
    "weeks": (5 * DAY, 2 * WEEK),
}
JOB_PERIODS = {
    "seconds": (30.0, MINUTE),
    "minutes": (5 * MINUTE, 15 * MINUTE, 30 * MINUTE),
    "hours": (HOUR, 6 * HOUR, 12 * HOUR),
    "days": (DAY, DAY, 3.5 * DAY),
    "weeks": (WEEK, WEEK, 2 * WEEK),
}
UPWARD_TRIGGERS = ("rises", "large-rises", "resets")
RECENT_PRICES = 12
"""A reset is a rise into the top quarter of the range of this many earlier prices."""


@dataclass(frozen=True)
class Responses:
    """When one firm acted on its rivals' prices for one item. The truth is measured along these."""

    follower: int
    leaders: tuple[int, ...]
    cues: Floats
    """The changes of the reference that were in the rule's scope, answered or not."""
    seen: Floats
    """For each response, the time as of which the reference was read."""
    started: Floats
    finished: Floats
    """Later than `started` for a response in steps."""


def reference_price(reference: Reference, rivals: Sequence[Track]) -> Track:
    if len(rivals) == 1:
        return rivals[0]
    times = np.unique(np.concatenate([rival.times for rival in rivals]))
    prices = np.array([rival.at(times) for rival in rivals])
    if reference == "last-mover":
        moved = np.diff(prices, prepend=0) != 0
        latest = np.maximum.accumulate(np.where(moved, np.arange(len(times)), 0), axis=1).argmax(axis=0)
        return Track(times, prices[latest, np.arange(len(times))])
    if reference == "median":
        return Track(times, np.median(prices, axis=0))
    if reference == "mean":
        return Track(times, prices.mean(axis=0))
    return Track(times, prices.min(axis=0) if reference == "lowest" else prices.max(axis=0))


class _Act(IntEnum):
    ANSWER = 0
    STEP = 1
    LEAD = 2
    """A move that the other of two mutual copiers will answer."""
    EASE = 3
    """A rule that answers only rises comes down again in its own time."""
    OWN = 4


@dataclass(frozen=True)
class PricingRule:
    """A design's rule with its numbers drawn. A firm uses one rule for all its items."""

    design: MarketDesign
    since: float
    delay: float
    """Or the period of a scheduled job."""
    phase: float
    offset: float
    """As a fraction of the usual price. Zero stands for one tick under the reference."""
    factor: float
    share: float
    """Of each move, under the formula `most`."""
    limit: float
    """The share of the reference's prices that lie beyond the floor or the ceiling."""
    noise: float
    """In typical moves, as is `threshold`."""
    threshold: float
    large: float
    """The quantile from which a rise is large."""
    steps: int
    step_gap: float
    own_pace: float
    """Moves of its own, for each change of the reference."""

    @classmethod
    def draw(cls, rng: Generator, design: MarketDesign, since: float) -> "PricingRule":
        scheduled = design.trigger == "schedule"
        delay = pick(rng, JOB_PERIODS[design.delay]) if scheduled else log_uniform(rng, DELAYS[design.delay])
        return cls(
            design,
            since,
            delay,
            phase=rng.uniform(0, delay),
            offset=pick(rng, (0.0, rng.uniform(-0.03, 0.03))),
            factor=rng.uniform(0.92, 1.1),
            share=rng.uniform(0.6, 0.95),
            limit=rng.uniform(0.1, 0.35),
            noise=rng.uniform(0.05, 0.35),
            threshold=rng.uniform(0.8, 2.5),
            large=rng.uniform(0.5, 0.85),
            steps=whole(rng, 2, 5) if design.formula == "steps" else 1,
            step_gap=log_uniform(rng, (10 * MINUTE, DAY)),
            own_pace=rng.uniform(0.2, 1) if design.own_moves else 0,
        )

    def follow(
        self, rng: Generator, reference: Track, own: Track, leads: Bools | None = None
    ) -> tuple[Track, tuple[Floats, Floats, Floats, Floats]]:
        """The follower's prices, and the times of its `Responses`. Until `since` it keeps to `own`.

        `leads` marks the moves of the reference that this firm makes first.
        """
        span = self.design.weeks * WEEK
        times, moves = reference.moves()
        leads = np.zeros(len(times), bool) if leads is None else leads
        in_scope = times >= self.since
        if not (moves > 0).any():
            return own, (times[:0],) * 4
        typical = float(np.median(np.abs(moves)))
        seen, started = self._response_times(rng, times[in_scope & ~leads & self._triggers(reference)])
        led, length = times[in_scope & leads], span - self.since
        upward = self.design.trigger in UPWARD_TRIGGERS
        eased = self.since + poisson_times(rng, length, 3 * len(seen) * upward)
        own_times = self.since + poisson_times(rng, length, self.own_pace * in_scope.sum())
        lag = self.delay if self.design.timing == "fixed" else 0

        def target(at: Floats) -> Floats:
            return self._formula(rng, reference, reference.at(np.maximum(at, 0)), typical)

        acts = [
            (_Act.ANSWER, started, seen, target(seen)),
            (_Act.LEAD, led, led, target(led)),
            (_Act.EASE, eased, eased - lag, target(eased - lag)),
            (_Act.OWN, own_times, own_times, typical * rng.normal(0, 1, len(own_times))),
        ]
        for step in range(1, self.steps):
            remaining = np.full(len(seen), float(self.steps - step))
            acts.append((_Act.STEP, started + step * self.step_gap, seen, remaining))
        earlier = own.times < max(self.since, 1)
        before = own.values[earlier] if self.since else target(np.zeros(1))
        act_times, prices, answered = self._play(acts, before[-1], typical)
        track = posted(np.append(own.times[earlier], act_times), np.append(before, prices), span)
        done = np.isin(seen, answered)
        seen, started = seen[done], np.ceil(started[done])
        finished = np.ceil(started + (self.steps - 1) * self.step_gap)
        finished = np.maximum(started, np.minimum(finished, np.append(started[1:] - 1, np.inf)[: len(seen)]))
        return track, (times[in_scope & ~leads], seen, started, finished)

    def _triggers(self, reference: Track) -> Bools:
        """Which of the reference's moves wake the rule."""
        times, moves = reference.moves()
        if self.design.trigger == "rises":
            return moves > 0
        if self.design.trigger == "large-rises":
            return np.asarray(moves >= np.quantile(moves[moves > 0], self.large))
        if self.design.trigger == "resets":
            prices = reference.at(times)
            padded = np.append(np.full(RECENT_PRICES, reference.values[0]), prices[:-1])
            recent = np.lib.stride_tricks.sliding_window_view(padded, RECENT_PRICES)
            return np.asarray((moves > 0) & (prices >= 0.75 * recent.max(axis=1) + 0.25 * recent.min(axis=1)))
        return np.ones(len(times), bool)

    def _response_times(self, rng: Generator, cues: Floats) -> tuple[Floats, Floats]:
        """When the reference is read, and when the price is set.

        After a fixed delay the rule posts what it saw at the cue. A job, or a rule that wakes after a random
        delay, reads the prices of that moment, so that it may answer several cues at once.
        """
        fixed = self.design.timing == "fixed"
        if self.design.trigger == "schedule":
            jobs = (np.unique((cues - self.phase) // self.delay) + 1) * self.delay + self.phase
            jobs += 0 if fixed else rng.uniform(0, 0.2 * self.delay, len(jobs))
            return jobs, jobs + 1
        if fixed:
            return cues, cues + self.delay
        wakes = [-1.0]
        waits = self.delay * rng.uniform(0.2, 1.8, len(cues))
        for cue, wait in zip(cues.tolist(), waits.tolist(), strict=True):
            if cue > wakes[-1]:
                wakes.append(cue + wait)
        return np.array(wakes[1:]), np.array(wakes[1:]) + 1

    def _formula(self, rng: Generator, reference: Track, prices: Floats, typical: float) -> Floats:
        usual, beyond = reference.values[0], int(self.limit * len(reference.values))
        match self.design.formula:
            case "offset":
                return prices + (round(self.offset * usual) or -1)
            case "factor":
                return prices * self.factor
            case "most":
                return np.asarray(usual + self.share * (prices - usual))
            case "floor":
                return prices.clip(min=np.sort(reference.values)[beyond])
            case "ceiling":
                return prices.clip(max=np.sort(reference.values)[-1 - beyond])
            case "noise":
                return prices + rng.normal(0, self.noise * typical, len(prices))
        return prices

    def _play(
        self, acts: Sequence[tuple[_Act, Floats, Floats, Floats]], price: float, typical: float
    ) -> tuple[list[float], list[float], list[float]]:
        """The times and prices posted, and the `seen` of each answer that was carried out."""
        kinds = np.concatenate([np.full(len(times), kind) for kind, times, *_ in acts])
        table = np.column_stack([kinds, np.concatenate([np.column_stack(act[1:]) for act in acts])])
        trigger, steps = self.design.trigger, self.steps
        threshold = self.threshold * typical if trigger == "gap" else 0
        upward, shave = trigger in UPWARD_TRIGGERS, 0.3 * typical if trigger == "resets" else 0
        answer, step, lead, ease, _ = map(float, _Act)
        times, prices, answered, goal, latest = [], [], [], price, -np.inf
        for kind, time, seen, amount in table[np.argsort(table[:, 1], kind="stable")].tolist():
            if kind == answer:
                if seen < latest or abs(amount - price) < threshold or (upward and amount <= price):
                    continue
                goal, latest = amount, seen
                price += (goal - price) / steps
                answered.append(seen)
            elif kind == step:
                if seen != latest:
                    continue
                price += (goal - price) / amount
            elif kind == lead:
                price, latest = amount, seen
            elif kind == ease:
                price = max(min(price, amount) - shave, min(price, amount - 5 * shave))
            else:
                price += amount
            times.append(time)
            prices.append(price)
        return times, prices, answered


def copy_prices(
    rng: Generator, rules: Sequence[PricingRule], tracks: Sequence[Track], spare: Track
) -> tuple[list[Track], list[Responses]]:
    """One item's prices once firm 0 follows firms 1 and up. Mutual copiers lead in turn along `spare`."""
    design, prices = rules[0].design, list(tracks)
    if design.reference != "each-other":
        leaders = tuple(range(1, design.rivals + 1))
        reference = reference_price(design.reference, [tracks[leader] for leader in leaders])
        prices[0], times = rules[0].follow(rng, reference, tracks[0])
        return prices, [Responses(0, leaders, *times)]
    first_leads = rng.random(len(spare.times) - 1) < 0.5
    responses = []
    for firm, leads in enumerate((first_leads, ~first_leads)):
        prices[firm], times = rules[firm].follow(rng, spare, tracks[firm], leads)
        responses.append(Responses(firm, (1 - firm,), *times))
    return prices, responses
