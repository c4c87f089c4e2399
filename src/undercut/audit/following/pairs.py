"""Two firms in one order: where they meet, the leader's rises, and the delays at which answers are sought."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate, chain, pairwise, permutations, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from undercut.audit.case import AuditedMarket, Case, Path, Series
from undercut.audit.following.answers import ShiftSets, Triggers, outcomes
from undercut.audit.following.constants import (
    CONTROLS,
    COPY_SHARE,
    COVERED_SHARE,
    CYCLES_S,
    DELAYS_S,
    FAST_S,
    FAST_SHARE,
    HORIZON_CHANGES,
    HORIZONS_A_HISTORY,
    MOST_CONTROL_FIRMS,
    ROUNDED_S,
    SWEEP_S,
    THIN_RISES,
)
from undercut.audit.following.events import Events, Recording, Stack, shared_time
from undercut.audit.following.shares import make_blocks
from undercut.audit.timeline import DAY, HOUR
from undercut.core.arrays import Bools, Floats, Ints, kernel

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
    horizon_s: float
    """The longest delay that a certificate must rule out."""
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

    @property
    def within_a_day(self) -> Bools:
        return self.edges[self.windows[:, 1]] <= DAY + self.step_s

    @property
    def required(self) -> Bools:
        """The windows that a certificate must cover."""
        return self.edges[self.windows[:, 1]] <= self.horizon_s + self.step_s / 2

    def delays_before(self, window: int) -> tuple[float, float]:
        """The window's mirror image: the times at which the follower surely moved first."""
        return -self.delays(window)[1], -self.edges[IN_ORDER] - 1e-6

    def delays(self, window: int) -> tuple[float, float]:
        low, high = self.windows[window]
        return float(self.edges[low]), float(self.edges[high])

    def stated_delays(self, window: int) -> tuple[float, float] | None:
        """The window's first and last delay in whole steps; None where the records show no order."""
        after = max(self.delays(window)[0] + self.step_s / 2, self.step_s)
        return (after, self.reach(window)) if self.ordered[window] else None

    def reach(self, window: int) -> float:
        """The window's longest delay, as the records show it."""
        return max(self.delays(window)[1] - self.step_s / 2, self.step_s)


@lru_cache(maxsize=256)
def _plan(
    step: float, blind: float, same_time: float, cycle: float, farthest: float, horizon: float
) -> WindowPlan:
    """`same_time` is how far apart two stamps can be, though the changes were seen at the first chance."""
    longer = [DELAYS_S[-1] * 2**power for power in range(1, 5)]
    delays = [*DELAYS_S, *longer, step, 2 * step]
    steps = sorted({max(round(delay / step), 1) * step if step else delay for delay in delays if delay})
    horizon = next((delay for delay in steps if delay >= horizon), steps[-1])
    reaches = [delay for delay in steps if delay <= max(min(farthest, 2 * cycle), horizon)]
    edges = np.array([-max(blind, same_time) - 1e-6, blind, *(reach + step / 2 for reach in reaches)])
    ends = range(IN_ORDER + 1, len(edges))
    windows = [(IN_ORDER, end) for end in ends] + [(end - 2, end) for end in ends if end - 2 > IN_ORDER]
    windows += [(end - 1, end) for end in ends if end - 1 > IN_ORDER and edges[end - 1] >= HOUR]
    # Polls split one delay between the same round and the next.
    first = min(max(int(edges.searchsorted(same_time)), IN_ORDER), ends[-1])
    windows += [(SAME_TIME, end) for end in range(first, min(first + (2 if step else 1), len(edges)))]
    table = np.array(windows, np.int64)
    widths = np.maximum(np.maximum(edges[table[:, 1]] - blind, cycle / 7) - blind, max(blind, 1e-6))
    ordered = table[:, 0] > SAME_TIME
    quick = edges[table[:, 1]] <= FAST_S + blind
    # A control must lie beyond the longest window.
    controls = [*CONTROLS, *(way * 2**power for power in range(3, 7) for way in (-1, 1))]
    shifts = cycle * np.array([0.0, *(one for one in controls if abs(one) <= max(4, 2 * horizon / cycle))])
    least = np.where(quick, FAST_SHARE, COPY_SHARE)
    return WindowPlan(
        step, blind, cycle, horizon, shifts, edges, table, widths, ordered, ordered & quick, least
    )


def record_step(leader: Recording, follower: Recording) -> float:
    """Polls hide whatever happens between them. Round stamps beside finer ones are taken as they are."""
    polls = leader.step_s * leader.polled, follower.step_s * (follower.polled and follower.mostly_repeats)
    return max(min(leader.step_s, follower.step_s), *polls)


def plan_for(meetings: Sequence[Meeting]) -> WindowPlan:
    return Pair.of(meetings).plan


def _plan_from(leader: Recording, follower: Recording, wait: float, history: float) -> WindowPlan:
    """From the length and pace of the records alone, never from what the prices did."""
    step = record_step(leader, follower)
    cycle = next((cycle for cycle in CYCLES_S if 3 * cycle <= history), CYCLES_S[-1] / 4)
    ladder = (*DELAYS_S, *(DELAYS_S[-1] * 2**power for power in range(1, 5)))
    farthest = next((delay for delay in DELAYS_S if delay >= HORIZON_CHANGES * wait), np.inf)
    needed = next((delay for delay in ladder if delay >= max(DAY, wait)), ladder[-1])
    possible = max((delay for delay in ladder if delay <= history / HORIZONS_A_HISTORY), default=0)
    same_time = max(leader.longest_wait_s, follower.longest_wait_s)
    blind = min(step, leader.shortest_wait_s, follower.shortest_wait_s) / 2
    return _plan(step, blind, same_time, max(cycle, step), farthest, min(needed, possible))


@dataclass(frozen=True)
class Pair:
    """What is large or slow is made when it is first asked for."""

    meetings: Sequence[Meeting]
    leaders: Stack
    followers: Stack
    plan: WindowPlan
    wait_s: float
    """The follower's mean time between two changes of one item."""
    history_s: float
    """The longest that two of their outlets were both in view."""
    direction: int = 1

    @classmethod
    def of(cls, meetings: Sequence[Meeting]) -> "Pair":
        led, own, _, seconds = zip(*meetings, strict=True)
        followers, history = Stack.of(own), max(seconds)
        wait = float((followers.spans[:, 1] - followers.spans[:, 0]).sum()) / max(len(followers.changes), 1)
        plan = _plan_from(led[0].recording, own[0].recording, wait, history)
        return cls(meetings, Stack.of(led), followers, plan, wait, history)

    @cached_property
    def triggers(self) -> Triggers:
        """A trigger's target is its meeting."""
        return Triggers.of(self.leaders, self.followers, self.direction, self.plan.blind_s)

    @cached_property
    def marks(self) -> ShiftSets:
        return self.triggers.marks(self.followers, self.plan.shifts, self.plan.edges)

    @cached_property
    def moves(self) -> Floats:
        """What each trigger counts as. A product's rises in many outlets on one day are one move."""
        triggers, meetings = self.triggers, len(self.meetings)
        if meetings == 1 or len(triggers) == 0:
            return np.ones(len(triggers))
        days = ((triggers.times - triggers.times[0]) // (self.plan.cycle_s / 7)).astype(np.int64)
        _, move = np.unique(days * meetings + self.codes(lambda one: one.product), return_inverse=True)
        outlets = np.bincount(np.unique(move * meetings + triggers.targets) // meetings)
        shared: Floats = 1 / outlets[move]
        return shared

    @cached_property
    def cuts(self) -> "Pair":
        """The same pair, with the leader's cuts in place of its rises."""
        return replace(self, direction=-1)

    def codes(self, key: Callable[[Events], Hashable]) -> Ints:
        """For each trigger, the first meeting with a trigger whose leading seller has the same key."""
        firsts: dict[Hashable, int] = {}
        codes = np.bincount(self.triggers.targets)
        met = np.flatnonzero(codes).tolist()
        codes[met] = [firsts.setdefault(key(self.meetings[at].leader), at) for at in met]
        return codes[self.triggers.targets]

    @property
    def has_true_times(self) -> bool:
        """Round stamps on the follower's side alone may be a scraper's, and then later than its changes."""
        return self.meetings[0].follower.recording.step_s <= max(self.plan.step_s, ROUNDED_S)

    def outcomes(self, window: int, match: int) -> Floats:
        low, high = self.plan.windows[window]
        return outcomes(self.marks, self.plan.shifts, self.plan.edges, low, high, int(match))

    def blocks(self, found: Floats, window: int, kept: Bools | None = None) -> Floats:
        """From outcomes for all the triggers, of which only those `kept` count."""
        rows = np.arange(len(found)) if kept is None else np.flatnonzero(kept)
        return make_blocks(found, self.triggers.times, self.moves, self.plan.widths[window], rows)

    def by_meeting(self) -> tuple[Ints, Ints]:
        return self.triggers.by_target(len(self.meetings))


Firms = tuple[str, str]
"""A leader and a follower."""


_COLUMNS = np.dtype([(name, np.int32) for name in ("firms", "leader", "follower", "market", "number")])
"""Positions in `by_firms`, in `sellers`, among the case's markets, and among all their pairs."""


@dataclass(frozen=True)
class Meetings:
    by_firms: dict[Firms, list[Meeting]]
    table: NDArray[np.void]
    """A row for each meeting, in the order of `by_firms`. Its columns are those of `_COLUMNS`."""
    sellers: list[Events]
    rivals: dict[str, frozenset[str]]
    """The firms that share any market with each firm, under audit or not."""
    audited: list[Events]
    """The series under audit, whether or not they met a rival."""
    events: dict[int, list[Events]]
    """By the `id` of each series, its events under each owner."""

    @cached_property
    def rises(self) -> Ints:
        """Of each meeting's leader."""
        rises: Ints = np.array([one.rises for one in self.sellers])[self.table["leader"]]
        return rises


def find_meetings(case: Case) -> Meetings:
    events = _events(case)
    sellers = list(chain.from_iterable(events.values()))
    elsewhere, positions = _some_sellers(sellers), {id(one): at for at, one in enumerate(sellers)}
    places, pairs = [], []
    for market in case.markets:
        own = [one for series in market.series for one in events[id(series)]]
        places.append(Place(market.name, _busiest_first(own), elsewhere[market.product]))
        chosen = np.fromiter(chain.from_iterable(_pairs(market, bool(case.options.client))), np.int64)
        pairs.append(np.array([positions[id(one)] for one in own], np.int32)[chosen])
    table = np.zeros(sum(map(len, pairs)) // 2, _COLUMNS)
    table["leader"], table["follower"] = np.concatenate(pairs).reshape(-1, 2).T
    table["market"] = np.repeat(np.arange(len(pairs)), [len(own) // 2 for own in pairs])
    table["number"] = np.arange(len(table))
    table, by_firms = _by_firms(table, sellers, places)
    subjects = [market.series[subject] for market in case.markets for subject in market.subjects]
    subjects += [one for one in case.unplaced if case.options.client in (None, one.seller, one.owner)]
    audited = [one for series in subjects for one in events[id(series)]]
    return Meetings(by_firms, table, sellers, _rivals(case.all_markets), audited, events)


def _by_firms(
    table: NDArray[np.void], sellers: Sequence[Events], places: Sequence[Place]
) -> tuple[NDArray[np.void], dict[Firms, list[Meeting]]]:
    """The rows in which rivals were in view together, sorted by their firms' names, and as meetings."""
    codes = {firm: at for at, firm in enumerate(sorted({one.firm for one in sellers}))}
    firms, spans = np.array([codes[one.firm] for one in sellers]), [one.spans for one in sellers]
    led, own = table["leader"].astype(np.int64), table["follower"].astype(np.int64)
    seconds = _shared_times(np.concatenate(spans), np.cumsum([0, *map(len, spans)]), led, own)
    rows, keys = (
        np.flatnonzero((firms[led] != firms[own]) & (seconds >= 0)),
        firms[led] * len(codes) + firms[own],
    )
    rows = rows[keys[rows].argsort(kind="stable")]
    table, seconds, firsts = table[rows], seconds[rows], np.diff(keys[rows], prepend=-1) > 0
    table["firms"], by_firms = firsts.cumsum() - 1, {}
    for first, stop in pairwise([*np.flatnonzero(firsts).tolist(), len(table)]):
        part = table[first:stop]
        columns = (part["leader"], part["follower"], part["market"], seconds[first:stop])
        met = [
            Meeting(sellers[leader], sellers[follower], places[market], shared)
            for leader, follower, market, shared in zip(*(one.tolist() for one in columns), strict=True)
        ]
        by_firms[met[0].leader.firm, met[0].follower.firm] = met
    return table, by_firms


@kernel
def _shared_times(spans: Floats, starts: Ints, leaders: Ints, followers: Ints) -> Floats:
    seconds = np.empty(len(leaders))
    for at in range(len(leaders)):
        one, other = leaders[at], followers[at]
        seconds[at] = shared_time(
            spans[starts[one] : starts[one + 1]], spans[starts[other] : starts[other + 1]]
        )
    return seconds


def _events(case: Case) -> dict[int, list[Events]]:
    """For each series, its events under each owner. With `--radius` one series stands in many markets."""
    everyone = {id(one): one for one in chain(*(market.series for market in case.all_markets), case.unplaced)}
    end = max(market.end for market in case.all_markets)
    by_firm: dict[str, list[tuple[int, Series, float]]] = defaultdict(list)
    for key, series in everyone.items():
        for tenure, until in _tenures(series, end):
            by_firm[tenure.owner].append((key, tenure, until))
    events: dict[int, list[Events]] = {key: [] for key in everyone}
    in_rounds = _seen_in_rounds(case.all_markets)
    keys, parts = [], []
    for firm, own in by_firm.items():
        recording = Recording.of(
            [Path(tenure.times, tenure.prices) for _, tenure, _ in own], firm in in_rounds
        )
        keys += [key for key, _, _ in own]
        parts += [(tenure, recording, until) for _, tenure, until in own]
    for key, one in zip(keys, Events.of_each(parts), strict=True):
        events[key].append(one)
    return events


def _seen_in_rounds(markets: Sequence[AuditedMarket]) -> set[str]:
    """The firms whose rows nearly all come with a rival's, though they are far apart."""
    together: dict[str, bool] = {}
    for market in markets:
        for one, other in pairwise((*market.series, market.series[0]) if len(market.series) > 1 else ()):
            if one.owner not in together and len(times := one.times[: 2 * THIN_RISES]) > THIN_RISES:
                near = other.times.searchsorted(times + SWEEP_S) > other.times.searchsorted(times - SWEEP_S)
                far_apart = times[-1] - times[0] > 3 * SWEEP_S * len(times)
                # A copier comes with every change too, but not with the rows that repeat a price.
                repeats = near[1:][np.diff(one.prices[: len(times)]) == 0]
                both = near.mean() > COVERED_SHARE and 2 * repeats.sum() >= len(repeats)
                together[one.owner] = both and far_apart
    return {firm for firm, seen in together.items() if seen}


def _tenures(series: Series, end: float) -> Iterator[tuple[Series, float]]:
    """The rows under each owner, and until when the last of them may hold."""
    if not series.tenures:
        yield series, end
    for (first, owner), (stop, _) in pairwise((*series.tenures, (len(series.times), ""))):
        part = replace(series, owner=owner, times=series.times[first:stop], prices=series.prices[first:stop])
        yield part, float(series.times[stop]) - 1 if stop < len(series.times) else end


def _pairs(market: AuditedMarket, for_client: bool) -> Iterable[tuple[int, int]]:
    """Positions among the market's sellers, where a seller stands once for each of its owners."""
    if not any(series.tenures for series in market.series):
        return market.pairs
    # The market's pairs leave out sellers who ever had one owner, though they were rivals at other times.
    pairs = list(market.pairs)
    for leader, follower in permutations(range(len(market.series)), 2):
        audited = follower in market.subjects or (for_client and leader in market.subjects)
        if audited and not market.series[leader].is_rival_of(market.series[follower]):
            pairs.append((leader, follower))
    starts = accumulate((len(series.tenures) or 1 for series in market.series), initial=0)
    owners = [range(*ends) for ends in pairwise(starts)]
    return chain.from_iterable(product(owners[leader], owners[follower]) for leader, follower in pairs)


def _busiest_first(sellers: Sequence[Events]) -> list[Events]:
    """An order from the sellers' own prices, so that renaming them does not change who is a control."""
    return sorted(sellers, key=lambda one: (-one.rises, -len(one.changes), one.first))


def _some_sellers(events: Iterable[Events]) -> dict[str, list[Events]]:
    """For each product, a seller of each of enough firms to fill both kinds of control."""
    by_product: dict[str, dict[str, Events]] = defaultdict(dict)
    for one in _busiest_first(list(events)):
        if len(by_product[one.product]) < 4 * MOST_CONTROL_FIRMS:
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
