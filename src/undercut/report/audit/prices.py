"""Charts of the prices themselves, drawn from the panel."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

import numpy as np
import polars as pl

from undercut.audit.sampling import POLL_REPEATS
from undercut.audit.timeline import DAY, HOUR, Timeline
from undercut.core.arrays import Floats
from undercut.core.results.audit import AuditResult, MarketResult
from undercut.core.results.firms import Example
from undercut.core.results.markets import PairResult
from undercut.core.text import day, is_period
from undercut.panel.checks.gaps import find_gaps, minutes_seen
from undercut.panel.model import Panel
from undercut.report.audit.words import name_of, price_title, radius_km
from undercut.report.charts import Axis, PlottedSeries, Shading, line_chart
from undercut.report.document import Figure
from undercut.report.drawing import PENS

MAX_SELLERS = 4
BUSY_CHANGES = 120
"""With more changes than this, a chart of the whole period hides who moved first."""
CLOSE_UP_CHANGES = 16
EXAMPLE_CHANGES = 5
CLOSE_UP_ZOOM = 40
VISIBLE_GAP = 0.02


def position(time: str) -> float:
    """Where a stored time lies on a chart: its period's number, or its local clock reading in seconds."""
    if is_period(time):
        return float(time)
    return (datetime.fromisoformat(time).replace(tzinfo=None) - datetime(1970, 1, 1)).total_seconds()


def time_axis(time: str, title: str = "Date") -> Axis:
    """The axis for stored times of this kind."""
    return Axis("Period") if is_period(time) else Axis(title, scale="time")


class ChartedPrices:
    """The rows of the markets to be charted, taken from the panel in one pass."""

    def __init__(
        self,
        panel: Panel,
        result: AuditResult,
        markets: Sequence[MarketResult],
        examples: Sequence[Example] = (),
    ) -> None:
        sellers = {seller for market in markets for seller in market.sellers}
        sellers |= {seller for one in examples for seller in (one.leader_seller, one.follower_seller)}
        products = {market.product for market in markets} | {one.product for one in examples}
        wanted = pl.col("seller").is_in(sellers) & pl.col("product").is_in(products)
        rows = panel.frame.select(wanted.arg_true()).to_series()
        self._rows = panel.frame.select("market", "product", "seller", "owner", "time", "price")[rows]
        self._result, self._price_axis = result, Axis(price_title(result))
        self._all_times = panel.frame["time"]
        self._timeline = Timeline(panel.timezone, panel.clock == "periods")
        self._by_radius = radius_km(result) is not None

    def whole_period(self, market: MarketResult, pairs: Sequence[PairResult]) -> Figure:
        """The sellers of the first `pairs` come first, if not all sellers fit."""
        in_pairs = [seller for pair in pairs for seller in (pair.leader, pair.follower)]
        sellers = list(dict.fromkeys([*in_pairs, *market.sellers]))[:MAX_SELLERS]
        rows = [self._rows_of(market, seller) for seller in sellers]
        series = [
            self._series(seller, *price_changes(*own)) for seller, own in zip(sellers, rows, strict=True)
        ]
        caption = "Each price is drawn until the seller's next row in the file."
        if len(sellers) < len(market.sellers):
            caption += (
                f" {len(sellers)} of {len(market.sellers):,} sellers are shown, strongest evidence first."
            )
        axis = time_axis(market.start, f"Date ({self._timeline.timezone})")
        # A log of changes is silent while prices hold, so there only a silence of the whole file is a gap.
        polled = np.mean(np.concatenate([[False], *(np.diff(own) == 0 for _, own in rows)])) >= POLL_REPEATS
        seen = np.unique(np.concatenate([times for times, _ in rows]))
        gaps = gap_shading(self._timeline, seen if polled else self._times_in_file(seen[0], seen[-1]))
        return Figure(line_chart(series, axis, self._price_axis, shading=gaps, wide=True), "Prices", caption)

    @cached_property
    def _minutes(self) -> Floats:
        return minutes_seen(self._all_times.dt.epoch("us").to_numpy())

    def _times_in_file(self, start: float, end: float) -> Floats:
        """To the minute."""
        times = self._minutes
        return np.asarray(times[(times > start - 60) & (times <= end)])

    def close_up(self, market: MarketResult, pair: PairResult) -> list[Figure]:
        """A few of the leader's changes, from the middle of the history."""
        leader, follower = (
            price_changes(*self._rows_of(market, one)) for one in (pair.leader, pair.follower)
        )
        times = leader[0]
        if len(times) <= BUSY_CHANGES:
            return []
        first = int(np.clip(len(times) // 2 - CLOSE_UP_CHANGES // 4, 0, len(times) - 2 - CLOSE_UP_CHANGES))
        window = times[first], times[first + CLOSE_UP_CHANGES :][:2].mean()
        series = [
            self._series(pair.leader, *_within(*leader, *window)),
            self._series(pair.follower, *_within(*follower, *window)),
        ]
        axis = time_axis(market.start, f"Time ({self._timeline.timezone})")
        caption = (
            f"{CLOSE_UP_CHANGES} of the leader's price changes in a row, and the follower's prices meanwhile."
        )
        return [
            Figure(line_chart(series, axis, self._price_axis, wide=True, height=150), "A close-up", caption)
        ]

    def around(self, example: Example, step_s: float) -> list[Figure]:
        """The two outlets' prices over several changes and, where that hides who moved first, at the rise."""
        sellers = example.leader_seller, example.follower_seller
        rows = [price_changes(*self._rows_of(example, seller)) for seller in sellers]
        times = rows[0][0]
        led, answered = map(self._timeline.seconds, (example.leader_time, example.follower_time))
        margin = 2 * max(abs(answered - led), step_s, 30)
        at = int(np.searchsorted(times, led))
        start, end = times[np.clip([at - EXAMPLE_CHANGES, at + EXAMPLE_CHANGES], 0, len(times) - 1)]
        windows = {"Around the example": (min(start, led) - margin, max(end, answered) + margin)}
        if end - start > CLOSE_UP_ZOOM * margin:
            windows[f"Close-up, {day(example.leader_time)}"] = (led - margin, answered + margin)
        moves = positions(self._timeline, np.array([led])), positions(self._timeline, np.array([answered]))
        marks = [
            PlottedSeries("", moment, [price], "points", pen=pen, size=70)
            for moment, price, pen in zip(moves, (example.leader_to, example.follower_to), PENS, strict=False)
        ]
        axis = time_axis(example.leader_time, f"Time ({self._timeline.timezone})")
        last = max(own[-1] for own, _ in rows)
        figures = []
        for title, (first, final) in windows.items():
            lines = [
                self._series(seller, *_within(*own, first, min(final, last)))
                for seller, own in zip(sellers, rows, strict=True)
            ]
            chart = line_chart([*lines, *marks], axis, self._price_axis, wide=len(windows) == 1, height=130)
            figures.append(Figure(chart, title))
        return figures

    def lasted(self, example: Example) -> bool:
        """Whether each rise then stood at least half as long as the other. One soon undone shows little."""
        answered, end = map(self._timeline.seconds, (example.follower_time, self._result.end))

        def stood(seller: str, before: float, after: float) -> float:
            times, prices = self._rows_of(example, seller)
            undone = times[(times > answered) & (prices < (before + after) / 2)]
            return float((undone[0] if len(undone) else end) - answered)

        rise = stood(example.leader_seller, example.leader_from, example.leader_to)
        answer = stood(example.follower_seller, example.follower_from, example.follower_to)
        return 2 * min(rise, answer) >= max(rise, answer)

    def _rows_of(self, market: MarketResult | Example, seller: str) -> tuple[Floats, Floats]:
        rows = self._rows.filter(seller=seller, product=market.product)
        if not self._by_radius:
            rows = rows.filter(market=market.market)
        rows = rows.sort("time")
        return rows["time"].dt.epoch("us").to_numpy() / 1e6, rows["price"].to_numpy()

    def _series(self, seller: str, times: Floats, prices: Floats) -> PlottedSeries:
        return PlottedSeries(self.name(seller), positions(self._timeline, times), prices, "step")

    def name(self, seller: str) -> str:
        """With its firm, where that has never changed and the seller's own name does not give it."""
        name, owners = name_of(self._result, seller), self._rows.filter(seller=seller)["owner"].unique()
        firm = name_of(self._result, owners[0]) if self._result.scope and len(owners) == 1 else name
        return name if firm.casefold() in name.casefold() else f"{name} ({firm})"


def positions(timeline: Timeline, times: Floats) -> Floats:
    """Where rising times, in seconds, lie on a chart."""
    if timeline.numbered:
        return times / DAY
    hours, hour_of = np.unique(times // HOUR * HOUR, return_inverse=True)
    offsets = np.array([position(timeline.label(hour)) - hour for hour in hours])
    # The hour that repeats when clocks go back must not reorder the changes.
    return np.maximum.accumulate(times + offsets[hour_of])


def gap_shading(timeline: Timeline, times: Floats) -> Shading:
    starts, ends = find_gaps(times)
    visible = ends - starts >= VISIBLE_GAP * (times[-1] - times[0])
    spans = zip(positions(timeline, starts[visible]), positions(timeline, ends[visible]), strict=True)
    return Shading("No rows in the file", list(spans))


def price_changes(times: Floats, prices: Floats) -> tuple[Floats, Floats]:
    """The first and last rows, and those with a new price."""
    kept = np.diff(prices, prepend=np.nan) != 0
    kept[-1] = True
    return times[kept], prices[kept]


def _within(times: Floats, prices: Floats, start: float, end: float) -> tuple[Floats, Floats]:
    """The price in force at `start`, at each change after it, and at `end`."""
    moments = np.concatenate([[start], times[(times > start) & (times < end)], [end]])
    in_force = np.searchsorted(times, moments, side="right") - 1
    return moments[in_force >= 0], prices[in_force[in_force >= 0]]
