"""What is known at a week's end. It is made from earlier rows alone, however they arrived."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from undercut.audit.case import Path, Series
from undercut.audit.methods.undercut_2.answers import Triggers
from undercut.audit.methods.undercut_2.constants import SHORTEST_GAP_S
from undercut.audit.methods.undercut_2.events import SIZE, Events, Stack, firm_events
from undercut.audit.series import closest_cost, known_path
from undercut.audit.timeline import DAY, WEEK
from undercut.audit.watch.constants import TAIL_S
from undercut.audit.watch.intake import series_key
from undercut.audit.watch.state import State, Table
from undercut.core.arrays import Floats, Ints

FEWEST_WAITS = 4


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
    series: list[Series]
    events: list[Events]
    cost_columns: list[Floats]

    @classmethod
    def ending(cls, state: State, end: float, ranks: Ints) -> "Week":
        """`ranks` gives the place of each series' name."""
        rows = state.rows[: state.rows["time"].searchsorted(end)]
        order = ranks[rows["series"]].argsort(kind="stable")
        ids, owners, times, prices, costs = (rows[name][order] for name in rows.dtype.names or ())
        stops = np.flatnonzero(np.diff(ids, append=-1)) + 1
        ids, firms, header = ids[stops - 1].astype(np.int64), owners[stops - 1].astype(np.int64), state.header
        parts = list(map(slice, [0, *stops[:-1].tolist()], stops.tolist()))
        series, by_firm = [], defaultdict(list)
        for at, (own, firm, part) in enumerate(zip(ids.tolist(), firms.tolist(), parts, strict=True)):
            _, product, seller = header.series[own]
            series.append(Series(seller, header.firms[firm], product, times[part], prices[part]))
            by_firm[firm].append(at)
        events: dict[int, Events] = {}
        for members in by_firm.values():
            own_series = [series[at] for at in members]
            seen = np.concatenate([one.times for one in own_series])
            last = float(seen.max())
            stopped = end - last > SHORTEST_GAP_S and end - last > longest_silence(seen)
            events.update(
                zip(members, firm_events(own_series, last if stopped else end, np.inf), strict=True)
            )
        in_order = [events[at] for at in range(len(series))]
        return cls(state, end, ids, firms, series, in_order, [costs[part] for part in parts])

    @cached_property
    def stack(self) -> Stack:
        return Stack.of(self.events)

    @cached_property
    def steps(self) -> Floats:
        return np.array([one.step_s for one in self.events])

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
        rows = self.cost_rows[self.cost_rows["series"].argsort(kind="stable")]
        ids, starts = np.unique(rows["series"], return_index=True)
        names = (series_key(self.state.header.cost_series[own]) for own in ids.tolist())
        return {
            (seller, market, product): Path(own["time"], own["price"])
            for (market, product, seller), own in zip(names, np.split(rows, starts[1:]), strict=False)
        }

    @cached_property
    def has_costs(self) -> bool:
        rows = self.state.rows[: self.state.rows["time"].searchsorted(self.end)]
        return len(self.cost_rows) > 0 or not np.isnan(rows["cost"]).all()

    def cost(self, at: int) -> Path | None:
        market, product, seller = series_key(self.state.header.series[self.ids[at]])
        supplied = closest_cost(self._cost_paths, (seller, market, product))
        return supplied or known_path(self.series[at].times, self.cost_columns[at])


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
