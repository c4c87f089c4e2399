"""A seller's price changes, and the matching of a leader's changes to a follower's on raw timestamps."""

import math
from dataclasses import dataclass

import numpy as np

from undercut.audit.order_statistics import median
from undercut.audit.timeline import DAY
from undercut.core.arrays import Floats, Ints, kernel
from undercut.core.results.markets import LATENCY_EDGES_S

MATERIAL_SIZE = 0.002
ROUNDING = 1e-12
"""Sizes closer than this are equal, so that 100 to 100.2 is a move of 0.2% in any currency."""

HORIZON_S = DAY
FOLLOW_SHARE = 0.25
"""A response counts when it is at least this share of its trigger."""

_BLOCK = 64


@dataclass(frozen=True, slots=True)
class Changes:
    times: Floats
    """In seconds, rising."""
    sizes: Floats
    """Simple returns: new price over old, less one."""

    def __len__(self) -> int:
        return len(self.times)


def change_rows(prices: Floats) -> Ints:
    """The rows whose price differs from the row before."""
    rows: Ints = (prices[1:] != prices[:-1]).nonzero()[0] + 1
    return rows


def price_changes(times: Floats, prices: Floats) -> Changes:
    rows = change_rows(prices)
    return Changes(times[rows], prices[rows] / prices[rows - 1] - 1)


def median_spacing(times: Floats) -> float:
    """Seconds between rows; infinite for a single row."""
    return median(times[1:] - times[:-1]) if len(times) > 1 else math.inf


@dataclass(frozen=True, slots=True)
class Reactions:
    """The triggers are the leader's material changes. An index with nothing to rest on is None."""

    rises: int
    cuts: int
    rises_followed: int
    cuts_followed: int
    median_latency_s: float | None
    ratchet: float | None
    triggers: Ints
    """Positions, among the leader's changes, of the triggers that were followed."""
    responses: Ints
    """For each of those, the position of the answer among the follower's changes."""
    latencies: Floats
    horizon_s: float

    @property
    def followed(self) -> int:
        return self.rises_followed + self.cuts_followed

    @property
    def follow_rate(self) -> float | None:
        return self.followed / (self.rises + self.cuts) if self.rises + self.cuts else None

    @property
    def floor_rigidity(self) -> float | None:
        return 1 - self.cuts_followed / self.cuts if self.cuts else None

    @property
    def speed(self) -> float:
        if self.median_latency_s is None:
            return 0.0
        return 1 - math.log1p(self.median_latency_s) / math.log1p(self.horizon_s)

    def latency_counts(self) -> tuple[int, ...]:
        """The histogram of latencies over `LATENCY_EDGES_S`."""
        return tuple(_histogram(self.latencies).tolist())


def match_reactions(
    leader: Changes, follower: Changes, start: float, end: float, horizon_s: float = HORIZON_S
) -> Reactions:
    """Triggers run from `start` to one horizon before `end`, so that each had time to be answered."""
    rises, cuts, triggers, responses = _match(
        leader.times, leader.sizes, follower.times, follower.sizes, float(start), float(end), float(horizon_s)
    )
    latencies, rises_followed, latency, ratchet = _summarise(
        leader.times, leader.sizes, follower.times, follower.sizes,
        triggers, responses, rises, cuts, float(horizon_s),
    )  # fmt: skip
    return Reactions(
        rises=rises,
        cuts=cuts,
        rises_followed=rises_followed,
        cuts_followed=len(triggers) - rises_followed,
        median_latency_s=latency if len(triggers) else None,
        ratchet=ratchet if rises and cuts else None,
        triggers=triggers,
        responses=responses,
        latencies=latencies,
        horizon_s=horizon_s,
    )


@kernel
def _match(
    times: Floats,
    sizes: Floats,
    answer_times: Floats,
    answers: Floats,
    start: float,
    end: float,
    horizon: float,
) -> tuple[int, int, Ints, Ints]:
    # The largest rise and cut of each block let a search leap over a long run of tiny changes.
    largest = np.zeros((len(answers) // _BLOCK + 1, 2))
    for index in range(len(answers)):
        block = index // _BLOCK
        largest[block, 0] = max(largest[block, 0], -answers[index])
        largest[block, 1] = max(largest[block, 1], answers[index])
    triggers, responses = np.empty(len(times), np.int64), np.empty(len(times), np.int64)
    rises = cuts = followed = first = 0
    for trigger in range(len(times)):
        time, size = times[trigger], sizes[trigger]
        if time < start or time + horizon > end or abs(size) < MATERIAL_SIZE - ROUNDING:
            continue
        rises += size > 0
        cuts += size < 0
        while first < len(answers) and answer_times[first] <= time:
            first += 1
        direction, needed = math.copysign(1.0, size), FOLLOW_SHARE * abs(size) - ROUNDING
        index = first
        while index < len(answers) and answer_times[index] - time <= horizon:
            if direction * answers[index] >= needed:
                triggers[followed], responses[followed] = trigger, index
                followed += 1
                break
            index += 1
            while index % _BLOCK == 0 and index < len(answers):
                if largest[index // _BLOCK, int(size > 0)] >= needed or answer_times[index] - time > horizon:
                    break
                index += _BLOCK
    return rises, cuts, triggers[:followed], responses[:followed]


@kernel
def _summarise(
    times: Floats,
    sizes: Floats,
    answer_times: Floats,
    answers: Floats,
    triggers: Ints,
    responses: Ints,
    rises: int,
    cuts: int,
    horizon: float,
) -> tuple[Floats, int, float, float]:
    """Each latency, the rises followed, the median latency and the ratchet."""
    followed = len(triggers)
    latencies, delays, shares = np.empty(followed), np.empty(followed), np.empty(followed)
    ups, downs = 0, followed
    for event in range(followed):
        trigger, response = triggers[event], responses[event]
        # Rises fill `delays` and `shares` from the front, and cuts from the back.
        rose = sizes[trigger] > 0
        slot = ups if rose else downs - 1
        ups += rose
        downs -= 1 - rose
        latencies[event] = delays[slot] = answer_times[response] - times[trigger]
        shares[slot] = answers[response] / sizes[trigger]
    share_up, delay_up = (median(shares[:ups]), median(delays[:ups])) if ups else (0.0, horizon)
    share_down, delay_down = (
        (median(shares[ups:]), median(delays[ups:])) if ups < followed else (0.0, horizon)
    )
    rate_gap = max(ups / max(rises, 1) - (followed - ups) / max(cuts, 1), 0.0)
    ratchet = (rate_gap + _gap(share_up, share_down) + _gap(delay_down, delay_up)) / 3
    return latencies, ups, median(latencies), ratchet


@kernel
def _gap(first: float, second: float) -> float:
    return (first - second) / (first + second) if first > second else 0.0


@kernel
def _histogram(latencies: Floats) -> Ints:
    counts = np.zeros(len(LATENCY_EDGES_S) + 1, np.int64)
    for latency in latencies:
        position = 0
        for edge in LATENCY_EDGES_S:
            position += latency > edge
        counts[position] += 1
    return counts
