"""What is known at a week's end, from earlier rows alone: its series, their rivals and control firms."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from undercut.audit.case import Path, Series
from undercut.audit.following.answers import Triggers
from undercut.audit.following.constants import FEWEST_PRODUCTS, MOST_CONTROL_FIRMS, SHORTEST_GAP_S
from undercut.audit.following.events import SIZE, Recording, Stack, read_changes
from undercut.audit.rivals import named_markets, radius_markets
from undercut.audit.series import closest_cost, known_path
from undercut.audit.timeline import DAY, WEEK
from undercut.audit.watch.constants import OTHER_PRODUCTS, TAIL_S
from undercut.audit.watch.intake import fold, series_key
from undercut.audit.watch.state import State, Table, joined
from undercut.core.arrays import Bools, Floats, Ints, kernel

FEWEST_WAITS = 4
ROWS_SAMPLED = 2_000
"""Of a firm's, to tell how its prices are recorded."""


def longest_silence(times: Floats) -> float:
    """After this long with no row at all, a firm's prices, or the costs, have stopped."""
    waits = np.sort(np.diff(np.unique(times // DAY))) * DAY
    if len(waits) < FEWEST_WAITS:
        return TAIL_S - WEEK
    return max(3 * float(waits[len(waits) * 9 // 10 - (len(waits) >= 10)]), SHORTEST_GAP_S)


@dataclass(frozen=True)
class Week:
    """Its series are in the order of their names. Positions among them mean nothing in another week."""

    state: State
    end: float
    ids: Ints
    firms: Ints
    rows: Ints
    """Positions in the state's rows, by series and then by time."""
    starts: Ints
    times: Floats
    prices: Floats
    steps: Floats
    stack: Stack

    @classmethod
    def ending(cls, state: State, end: float, ranks: Ints) -> "Week":
        """`ranks` gives the place of each series' name."""
        known = state.rows[: state.rows["time"].searchsorted(end)]
        keys = ranks[known["series"]]
        rows, counts = keys.argsort(kind="stable"), np.bincount(keys)
        starts = np.append(0, counts[counts > 0].cumsum())
        times, prices, latest = known["time"][rows], known["price"][rows], known[rows[starts[1:] - 1]]
        ids, firms = latest["series"].astype(np.int64), latest["firm"].astype(np.int64)
        steps, ends, polled = np.empty(len(ids)), np.full(len(ids), end), np.empty(len(ids), np.bool_)
        for own in np.split(order := firms.argsort(kind="stable"), np.flatnonzero(np.diff(firms[order])) + 1):
            sampled = own[:: max(int((starts[own + 1] - starts[own]).sum()) // ROWS_SAMPLED, 1)]
            parts = list(map(slice, starts[sampled].tolist(), starts[sampled + 1].tolist()))
            recording = Recording.of([Path(times[part], prices[part]) for part in parts])
            steps[own], polled[own] = recording.step_s, recording.unbroken
            if (silence := end - latest["time"][own].max()) > SHORTEST_GAP_S:
                seen = np.concatenate([times[starts[at] : starts[at + 1]] for at in own.tolist()])
                ends[own] = seen.max() if silence > longest_silence(seen) else end
        stack = Stack(*_read_all(times, prices, starts, steps, polled, ends))
        return cls(state, end, ids, firms, rows, starts, times, prices, steps, stack)

    @cached_property
    def series(self) -> list[Series]:
        header, parts = self.state.header, (slice(*ends) for ends in pairwise(self.starts.tolist()))
        return [
            Series(seller, header.firms[firm], product, self.times[part], self.prices[part])
            for own, firm, part in zip(self.ids.tolist(), self.firms.tolist(), parts, strict=True)
            for _, product, seller in [header.series[own]]
        ]

    @cached_property
    def rises(self) -> Triggers:
        """Each is aimed at the series that made it."""
        return Triggers.of(self.stack, self.stack, 1, 0.0)

    @cached_property
    def rise_rates(self) -> Floats:
        """For each series, its firm's rises a second in one item."""
        stack = self.stack
        rose = np.repeat(self.firms, np.diff(stack.change_starts))
        seen = np.repeat(self.firms, np.diff(stack.span_starts))
        time = np.bincount(seen, stack.spans[:, 1] - stack.spans[:, 0]).clip(DAY)
        rates: Floats = (np.bincount(rose, stack.changes[:, SIZE] > 0, len(time)) / time)[self.firms]
        return rates

    @cached_property
    def cost_rows(self) -> Table:
        return self.state.costs[: self.state.costs["time"].searchsorted(self.end)]

    @cached_property
    def _cost_paths(self) -> dict[tuple[str | None, ...], Path]:
        rows, names = self.cost_rows, self.state.header.cost_series
        order = rows["series"].argsort(kind="stable")
        times, values = rows["time"][order], rows["price"][order]
        ids, starts = np.unique(rows["series"][order], return_index=True)
        return {
            (seller, market, product): Path(times[start:stop], values[start:stop])
            for own, (start, stop) in zip(ids.tolist(), pairwise([*starts.tolist(), len(rows)]), strict=True)
            for market, product, seller in [series_key(names[own])]
        }

    @cached_property
    def has_costs(self) -> bool:
        return len(self.cost_rows) > 0 or not np.isnan(self.state.rows["cost"][: len(self.rows)]).all()

    def cost(self, at: int) -> Path | None:
        market, product, seller = series_key(self.state.header.series[self.ids[at]])
        own = slice(self.starts[at], self.starts[at + 1])
        supplied = closest_cost(self._cost_paths, (seller, market, product))
        return supplied or known_path(self.times[own], self.state.rows["cost"][self.rows[own]])


@kernel
def _read_all(
    times: Floats, prices: Floats, starts: Ints, steps: Floats, polled: Bools, ends: Floats
) -> tuple[Floats, Ints, Floats, Ints]:
    """The parts of a stack. A catalogue has thousands of series, and all are read again each week."""
    changes, spans = np.empty((len(times), 4)), np.empty((len(times), 2))
    change_starts, span_starts = np.empty(len(starts), np.int64), np.empty(len(starts), np.int64)
    change_starts[0] = span_starts[0] = 0
    for at in range(len(steps)):
        first, last = starts[at], starts[at + 1]
        own, seen, _ = read_changes(times[first:last], prices[first:last], steps[at], polled[at], ends[at])
        change_starts[at + 1] = _copy(own, changes, change_starts[at])
        span_starts[at + 1] = _copy(seen, spans, span_starts[at])
    return changes[: change_starts[-1]], change_starts, spans[: span_starts[-1]], span_starts


@kernel
def _copy(part: Floats, table: Floats, start: int) -> int:
    for row in range(len(part)):
        for column in range(part.shape[1]):
            table[start + row, column] = part[row, column]
    return start + len(part)


def drop_old_rows(week: Week) -> None:
    """Drop what is older than the tail, but for the price in force of each series that is still in view."""
    state, start = week.state, week.end - TAIL_S
    gone = week.ids[week.stack.spans[week.stack.span_starts[1:] - 1, 1] < start]
    state.rows = _trimmed(state.rows, start, gone)
    state.costs = _trimmed(state.costs, start, gone[:0])


def _trimmed(rows: Table, start: float, gone: Ints) -> Table:
    """In place, since a long history would otherwise be copied once a week."""
    old = int(rows["time"].searchsorted(start))
    ids, from_end = np.unique(rows["series"][:old][::-1], return_index=True)
    last = np.sort(old - 1 - from_end[~np.isin(ids, gone)])
    rows[old - len(last) : old] = rows[last]
    return rows[old - len(last) :]


@dataclass(frozen=True)
class Pairings:
    """A row for each series and each rival or control firm that may answer its rises, sorted by leader."""

    ids: Ints
    firms: Ints
    """The week's, for which these pairings hold."""
    leaders: Ints
    followers: Ints
    starts: Ints
    judged: Bools
    """The others are only control firms."""
    control_rows: Ints
    """The row that stands for the follower's firm when it is a control for this leader; or -1."""
    pairs: Ints
    """The codes of the pairs of firms that are judged, in order."""
    pair_of: Ints
    sample: Ints
    """One row of each pair."""
    others: Ints
    """Rows of the same pair for other products, where it has a catalogue; or -1."""

    def fits(self, week: Week) -> bool:
        return np.array_equal(self.ids, week.ids) and np.array_equal(self.firms, week.firms)


def make_pairings(week: Week) -> Pairings:
    header = week.state.header
    products = np.unique([fold(one.product) or "" for one in week.series], return_inverse=True)[1]
    rows = np.array(_pairing_rows(week, _rivals(week), products.tolist()), np.int64).reshape(-1, 4)
    leaders, followers, judged, control_rows = (
        rows[:, 0].copy(),
        rows[:, 1].copy(),
        rows[:, 2] > 0,
        rows[:, 3],
    )
    codes, others = (
        joined(week.firms[leaders], week.firms[followers]),
        np.full((len(rows), OTHER_PRODUCTS), -1),
    )
    others[judged] = _other_products(np.flatnonzero(judged), codes[judged], products[leaders[judged]])
    if header.client is not None:
        own = np.array([fold(header.client) in (fold(one.seller), fold(one.owner)) for one in week.series])
        judged &= own[leaders] | own[followers]
    rivals = np.flatnonzero(judged)
    pair_of = np.full(len(rows), -1)
    pairs, first, pair_of[rivals] = np.unique(codes[rivals], return_index=True, return_inverse=True)
    starts = leaders.searchsorted(np.arange(len(week.ids) + 1))
    return Pairings(
        week.ids, week.firms, leaders, followers, starts, judged, control_rows,
        pairs, pair_of, rivals[first], others,
    )  # fmt: skip


def _rivals(week: Week) -> dict[int, list[int]]:
    header = week.state.header
    series = [
        replace(one, seller=fold(one.seller) or "", product=fold(one.product) or "") for one in week.series
    ]
    if header.radius is None:
        names = (header.series[own][0] for own in week.ids.tolist())
        markets = named_markets(zip(names, series, strict=True), {}, None)
    else:
        markets = radius_markets(series, header.places, header.radius)
    position, rivals = {id(one): at for at, one in enumerate(series)}, defaultdict(list)
    for market in markets:
        members = [position[id(one)] for one in market.series]
        for leader, follower in market.pairs:
            rivals[members[leader]].append(members[follower])
    return rivals


def _pairing_rows(week: Week, rivals: dict[int, list[int]], products: list[int]) -> list[tuple[int, ...]]:
    """Leader, follower, whether they are rivals, and the control row.

    Where only two firms meet, the controls come from other markets.
    """
    firms, rows = week.firms.tolist(), list[tuple[int, ...]]()
    elsewhere: dict[int, dict[int, int]] = defaultdict(dict)
    for at, product in enumerate(products):
        if len(elsewhere[product]) < MOST_CONTROL_FIRMS + 2:
            elsewhere[product].setdefault(firms[at], at)
    for leader, own in sorted(rivals.items()):
        controls: dict[int, int] = {}
        for follower in sorted(own):
            if len(controls) <= MOST_CONTROL_FIRMS:
                controls.setdefault(firms[follower], len(rows))
            rows.append((leader, follower, True, controls.get(firms[follower], -1)))
        for firm, outsider in elsewhere[products[leader]].items() if len(controls) == 1 else ():
            if firm != firms[leader] and firm not in controls:
                rows.append((leader, outsider, False, len(rows)))
    return rows


def _other_products(rows: Ints, codes: Ints, products: Ints) -> Ints:
    pairs = np.unique(codes, return_inverse=True)[1]
    order, sizes = np.lexsort((products, pairs)), np.bincount(pairs)
    ranges = np.bincount(np.unique(joined(pairs, products)) >> 32)
    starts, size = (sizes.cumsum() - sizes)[pairs, None], sizes[pairs, None]
    turns = np.arange(1, OTHER_PRODUCTS + 1) * size // (OTHER_PRODUCTS + 1)
    others = rows[order[starts + (order.argsort()[:, None] - starts + turns) % size]]
    return np.where(ranges[pairs, None] >= FEWEST_PRODUCTS, others, -1)
