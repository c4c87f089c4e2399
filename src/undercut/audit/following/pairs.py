"""Two firms in one order: where they meet, the leader's rises, and the delays at which answers are sought."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, pairwise, permutations, product
from typing import NamedTuple

import numpy as np

from undercut.audit.case import AuditedMarket, Case, Series
from undercut.audit.following.answers import Triggers, outcomes
from undercut.audit.following.constants import (
    CONTROLS,
    COPY_SHARE,
    CYCLES_S,
    DELAYS_S,
    FAST_S,
    FAST_SHARE,
    FETCH_S,
    HORIZON_CHANGES,
    MOST_WITNESSES,
)
from undercut.audit.following.events import TIME, Events, Stack, firm_events, shared_time
from undercut.audit.following.shares import make_blocks
from undercut.audit.timeline import HOUR
from undercut.core.arrays import Bools, Floats, Ints

SAME_TIME, IN_ORDER = 0, 1
"""The first two edges. Between them, the records cannot tell which firm moved first."""


class Place(NamedTuple):
    """An item: a product in a market."""

    market: str
    sellers: Sequence[Events]
    elsewhere: Sequence[Events]
    """Some sellers of the product in any market, of different firms."""


class Meeting(NamedTuple):
    leader: Events
    follower: Events
    place: Place
    seconds: float
    """How long both were in view."""


@dataclass(frozen=True, slots=True)
class WindowPlan:
    step_s: float
    blind_s: float
    """Changes this close have no known order."""
    cycle_s: float
    shifts: Floats
    """Zero, and then the controls."""
    edges: Floats
    windows: Ints
    """A row for each window: the edges at which it starts and ends."""
    widths: Floats
    """Of each window's blocks: a seventh of a cycle, or the window's own reach if that is longer."""
    ordered: Bools
    """Whether a window holds only answers that surely came after the rise."""
    fast: Bools
    least: Floats
    """The share that a claim needs in each window."""
    by_delay: list[int]
    """The windows by their longest delay, and then the narrowest first."""

    def delays_before(self, window: int) -> tuple[float, float]:
        """The window's mirror image: the times at which the follower surely moved first."""
        return -self.delays(window)[1], -self.edges[IN_ORDER] - 1e-6

    def delays(self, window: int) -> tuple[float, float]:
        low, high = self.windows[window]
        return float(self.edges[low]), float(self.edges[high])

    def stated_delays(self, window: int) -> tuple[float, float] | None:
        """The window's first and last delay in whole steps; None where the records show no order."""
        after = self.delays(window)[0] - self.blind_s + self.step_s
        return (after, self.reach(window)) if self.ordered[window] else None

    def reach(self, window: int) -> float:
        """The window's longest delay, as the records show it."""
        return max(self.delays(window)[1] - self.blind_s, self.step_s)


@lru_cache(maxsize=256)
def _plan(step: float, blind: float, cycle: float, horizon: float) -> WindowPlan:
    delays = [*DELAYS_S, step, 2 * step]
    steps = sorted({max(round(delay / step), 1) * step if step else delay for delay in delays if delay})
    reaches = [delay for delay in steps if delay <= max(min(horizon, 2 * cycle), steps[0])]
    edges = np.array([-blind - 1e-6, blind, *(reach + blind for reach in reaches)])
    ends = range(IN_ORDER + 1, len(edges))
    windows = [(IN_ORDER, end) for end in ends] + [(end - 2, end) for end in ends if end - 2 > IN_ORDER]
    windows += [(end - 1, end) for end in ends if end - 1 > IN_ORDER and edges[end - 1] >= HOUR]
    # Polls split one delay between the same round and the next.
    windows += [(SAME_TIME, end) for end in range(IN_ORDER, 3 if step else 2)]
    table = np.array(windows, np.int64)
    widths = np.maximum(np.maximum(edges[table[:, 1]] - blind, cycle / 7) - blind, max(blind, 1e-6))
    ordered = table[:, 0] > SAME_TIME
    quick = edges[table[:, 1]] <= FAST_S + blind
    by_delay = sorted(range(len(windows)), key=lambda at: (windows[at][1], -windows[at][0]))
    shifts, least = cycle * np.array([0.0, *CONTROLS]), np.where(quick, FAST_SHARE, COPY_SHARE)
    return WindowPlan(
        step, blind, cycle, shifts, edges, table, widths, ordered, ordered & quick, least, by_delay
    )


def _resolution(leader: Events, follower: Events) -> tuple[float, float]:
    """The step of the records, and the delay up to which order is unknown."""
    step, fetch = max(leader.step_s, follower.step_s), max(leader.fetch_s, follower.fetch_s)
    if step <= FAST_S and fetch < np.inf:
        # Batches this close show an answer within minutes however they are read.
        fetch = 1.0
    # A leader may keep round times by choice. Answers just after them show that the stamps are exact.
    if fetch < (soon := min(FAST_S, step / 2)):
        led, times = leader.changes[:, TIME], follower.changes[:, TIME]
        if (times.searchsorted(led + soon) > times.searchsorted(led + fetch)).sum() > FAST_SHARE * len(led):
            return 0.0, fetch
    return step, step / 2


def _make_plan(meetings: Sequence[Meeting], wait: float) -> WindowPlan:
    step, blind = _resolution(meetings[0].leader, meetings[0].follower)
    history = max(meeting.seconds for meeting in meetings)
    cycle = next((cycle for cycle in CYCLES_S if 3 * cycle <= history), CYCLES_S[-1] / 4)
    horizon = next((delay for delay in DELAYS_S if delay >= HORIZON_CHANGES * wait), np.inf)
    return _plan(step, blind, max(cycle, step), horizon)


@dataclass(frozen=True, slots=True)
class Pair:
    meetings: Sequence[Meeting]
    leaders: Stack
    followers: Stack
    plan: WindowPlan
    triggers: Triggers
    """A trigger's target is its meeting."""
    moves: Floats
    """What each trigger counts as. A product's rises in many outlets on one day are one move between them."""
    marks: Ints
    wait_s: float
    """The follower's mean time between two changes of one item."""

    @classmethod
    def of(cls, meetings: Sequence[Meeting], direction: int = 1) -> "Pair":
        leaders = Stack.of([meeting.leader for meeting in meetings])
        followers = Stack.of([meeting.follower for meeting in meetings])
        wait = (followers.spans[:, 1] - followers.spans[:, 0]).sum() / max(len(followers.changes), 1)
        plan = _make_plan(meetings, wait)
        triggers = Triggers.of(leaders, followers, direction, plan.blind_s)
        moves = _moves(meetings, triggers, plan.cycle_s / 7)
        marks = triggers.marks(followers, plan.shifts, plan.edges)
        return cls(meetings, leaders, followers, plan, triggers, moves, marks, wait)

    def outcomes(self, window: int, match: int) -> Floats:
        low, high = self.plan.windows[window]
        return outcomes(self.marks, self.plan.shifts, self.plan.edges, low, high, int(match))

    def blocks(self, found: Floats, window: int, kept: Bools | None = None) -> Floats:
        """From outcomes for all the triggers, of which only those `kept` count."""
        rows = np.arange(len(found)) if kept is None else np.flatnonzero(kept)
        return make_blocks(found, self.triggers.times, self.moves, self.plan.widths[window], rows)

    def by_meeting(self) -> tuple[Ints, Ints]:
        """The triggers' positions, meeting by meeting, and where each meeting's start."""
        order = self.triggers.targets.argsort(kind="stable")
        return order, self.triggers.targets[order].searchsorted(np.arange(len(self.meetings) + 1))


def _moves(meetings: Sequence[Meeting], triggers: Triggers, day: float) -> Floats:
    if len(meetings) == 1 or len(triggers) == 0:
        return np.ones(len(triggers))
    codes: dict[str, int] = {}
    products = np.array([codes.setdefault(meeting.leader.product, len(codes)) for meeting in meetings])
    days = ((triggers.times - triggers.times[0]) // day).astype(np.int64)
    _, move = np.unique(days * len(codes) + products[triggers.targets], return_inverse=True)
    outlets = np.bincount(np.unique(move * len(meetings) + triggers.targets) // len(meetings))
    shared: Floats = 1 / outlets[move]
    return shared


Firms = tuple[str, str]
"""A leader and a follower."""


@dataclass(frozen=True)
class Meetings:
    by_firms: dict[Firms, list[Meeting]]
    by_market: list[list[Meeting]]
    """In the order of the case's markets and of their pairs."""
    rivals: dict[str, frozenset[str]]
    """The firms that share any market with each firm, under audit or not."""


def find_meetings(case: Case) -> Meetings:
    events = _events(case)
    elsewhere = _some_sellers(chain.from_iterable(events.values()))
    by_firms: dict[Firms, list[Meeting]] = defaultdict(list)
    by_market = []
    for market in case.markets:
        sellers = [events[id(series)] for series in market.series]
        place = Place(market.name, _busiest_first(list(chain(*sellers))), elsewhere[market.product])
        met = list(_meetings(_pairs(market, bool(case.options.client)), sellers, place))
        for meeting in met:
            by_firms[meeting.leader.firm, meeting.follower.firm].append(meeting)
        by_market.append(met)
    return Meetings(dict(sorted(by_firms.items())), by_market, _rivals(case.all_markets))


def _events(case: Case) -> dict[int, list[Events]]:
    """For each series, its events under each owner. With `--radius` one series stands in many markets."""
    everyone = {id(one): one for one in chain(*(market.series for market in case.all_markets), case.unplaced)}
    end, fetch_s = max(market.end for market in case.all_markets), FETCH_S * (len(everyone) - 1)
    by_firm: dict[str, list[tuple[int, Series, float]]] = defaultdict(list)
    for key, series in everyone.items():
        for tenure, until in _tenures(series, end):
            by_firm[tenure.owner].append((key, tenure, until))
    events: dict[int, list[Events]] = {key: [] for key in everyone}
    for own in by_firm.values():
        keys, tenures, ends = zip(*own, strict=True)
        for key, one in zip(keys, firm_events(tenures, end, fetch_s, ends), strict=True):
            events[key].append(one)
    return events


def _tenures(series: Series, end: float) -> Iterator[tuple[Series, float]]:
    """The rows under each owner, and until when the last of them may hold."""
    if not series.tenures:
        yield series, end
    for (first, owner), (stop, _) in pairwise((*series.tenures, (len(series.times), ""))):
        part = replace(series, owner=owner, times=series.times[first:stop], prices=series.prices[first:stop])
        yield part, float(series.times[stop]) - 1 if stop < len(series.times) else end


def _pairs(market: AuditedMarket, for_client: bool) -> Iterator[tuple[int, int]]:
    """The market's pairs leave out sellers who ever had one owner, though they were rivals at other times."""
    yield from market.pairs
    if any(series.tenures for series in market.series):
        for leader, follower in permutations(range(len(market.series)), 2):
            audited = follower in market.subjects or (for_client and leader in market.subjects)
            if audited and not market.series[leader].is_rival_of(market.series[follower]):
                yield leader, follower


def _meetings(
    pairs: Iterable[tuple[int, int]], sellers: Sequence[list[Events]], place: Place
) -> Iterator[Meeting]:
    for first, second in pairs:
        for leader, follower in product(sellers[first], sellers[second]):
            if leader.firm != follower.firm and (seconds := shared_time(leader.spans, follower.spans)) >= 0:
                yield Meeting(leader, follower, place, seconds)


def _busiest_first(sellers: Sequence[Events]) -> list[Events]:
    """An order from the sellers' own prices, so that renaming them does not change who is a witness."""
    return sorted(sellers, key=lambda one: (-one.rises, -len(one.changes), one.first))


def _some_sellers(events: Iterable[Events]) -> dict[str, list[Events]]:
    """For each product, a seller of each of enough firms to fill both kinds of witness."""
    by_product: dict[str, dict[str, Events]] = defaultdict(dict)
    for one in _busiest_first(list(events)):
        if len(by_product[one.product]) < 4 * MOST_WITNESSES:
            by_product[one.product].setdefault(one.firm, one)
    return {goods: list(firms.values()) for goods, firms in by_product.items()}


def _rivals(markets: Sequence[AuditedMarket]) -> dict[str, frozenset[str]]:
    rivals: dict[str, set[str]] = defaultdict(set)
    for firms in {
        frozenset(chain(*((one.owner, *one.former_owners) for one in market.series))) for market in markets
    }:
        for firm in firms:
            rivals[firm] |= firms
    return {firm: frozenset(others) for firm, others in rivals.items()}
