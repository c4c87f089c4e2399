"""What is known at a week's end. It is made from earlier rows alone, however they arrived."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from undercut.audit.case import Path, Series
from undercut.audit.following.answers import Triggers
from undercut.audit.following.constants import SHORTEST_GAP_S
from undercut.audit.following.events import SIZE, Stack, _read, pooled_sampling
from undercut.audit.series import closest_cost, known_path
from undercut.audit.timeline import DAY, WEEK
from undercut.audit.watch.constants import TAIL_S
from undercut.audit.watch.intake import series_key
from undercut.audit.watch.state import State, Table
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
            sampling, regular = pooled_sampling([Path(times[part], prices[part]) for part in parts])
            steps[own], polled[own] = sampling.step_s, sampling.polled or regular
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
        own, seen, _ = _read(times[first:last], prices[first:last], steps[at], polled[at], ends[at])
        change_starts[at + 1] = _copy(own, changes, change_starts[at])
        span_starts[at + 1] = _copy(seen, spans, span_starts[at])
    return changes[: change_starts[-1]], change_starts, spans[: span_starts[-1]], span_starts


@kernel
def _copy(part: Floats, table: Floats, start: int) -> int:
    for row in range(len(part)):
        for column in range(part.shape[1]):
            table[start + row, column] = part[row, column]
    return start + len(part)


def forget(week: Week) -> None:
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
