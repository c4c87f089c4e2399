"""From a design to the file that an analyst would receive, with the truth measured from its rows."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
from numpy.random import Generator

from undercut.scoreboard.world import Following, Sample, Truth
from undercut.scoreboard.worlds.generated.copiers import PricingRule, copy_prices
from undercut.scoreboard.worlds.generated.design import MarketDesign, draw_design
from undercut.scoreboard.worlds.generated.innocents import Causes, Item
from undercut.scoreboard.worlds.generated.leaders import Leaders
from undercut.scoreboard.worlds.generated.recording import PassThrough, Recorder, pass_through
from undercut.scoreboard.worlds.records import NAMES, draw_start, timestamps
from undercut.scoreboard.worlds.tracks import WEEK, Track

TICKS_A_UNIT = 100

COORDINATED_SHARE = 0.5
FEWEST_OCCASIONS = 8
INNOCENT_SHARE = 0.35
"""The most that a partial responder may pass on."""
AMPLE_WEEKS = 26
AMPLE_RISES = 60
"""For every firm in the file, over all its items."""


def draw_sample(design: MarketDesign, rng: Generator, data: Path | None = None) -> Sample:
    """One file of a design. `data` is the folder of real price files, for a design with real leaders.

    Its `truth` is None if the rows show too little following for a copier, or too much for an innocent firm.
    """
    return _Market(design, rng, data).sample()


def draw_random_sample(
    rng: Generator, coordinated: bool, data: Path | None = None
) -> tuple[MarketDesign, Sample]:
    """Draws designs until the rows of one bear out the truth wanted. With `data`, the leaders are real."""
    while True:
        market = _Market(draw_design(rng, coordinated, real=data is not None), rng, data)
        if market.truth is not None:
            return market.design, market.sample()


class _Market:
    """The items in scope are drawn first, so that a design which fails its measurement costs little."""

    def __init__(self, design: MarketDesign, rng: Generator, data: Path | None) -> None:
        self.design, self.rng = design, rng
        self.firms = design.firms + (2 if design.other_markets else 0)
        self.leaders = Leaders.draw(rng, design, data)
        self.recorder = Recorder.draw(rng, design, self.firms)
        self.since = float(round(rng.uniform(0.5, 0.8) * design.weeks * WEEK)) if design.lately else 0.0
        self.causes = Causes.draw(rng, design)
        # Of two mutual copiers, only one applies the formula. Two markups on each other would explode.
        self.rules = [
            PricingRule.draw(rng, one, self.since) for one in (design, replace(design, formula="match"))
        ]
        self.items = [self._item(design.firms, True) for _ in range(design.items_in_scope)]
        measured = (
            pass_through(self.recorder, item.prices, one) for item in self.items for one in item.responses
        )
        self.measured = sum(measured, PassThrough())

    @property
    def truth(self) -> Truth | None:
        if self.design.kind != "copier":
            return "competitive" if self.measured.share <= INNOCENT_SHARE else None
        enough = self.measured.share >= COORDINATED_SHARE and self.measured.occasions >= FEWEST_OCCASIONS
        return "coordinated" if enough else None

    def _item(self, firms: int, in_scope: bool) -> Item:
        spare, *tracks = self.leaders.series(self.rng, self.leaders.usual_price(self.rng), firms + 1)
        if not in_scope:
            return Item(tracks)
        if self.design.kind != "copier":
            return self.causes.item(self.rng, tracks, spare)
        prices, responses = copy_prices(self.rng, self.rules, tracks, spare)
        return Item(prices, responses=responses)

    def sample(self) -> Sample:
        design, rng = self.design, self.rng
        items = self.items + [self._item(design.firms, False) for _ in range(design.items - len(self.items))]
        items = [items[position] for position in rng.permutation(len(items))]
        items += [self._item(2, design.kind == "cost-supplied") for _ in range(design.other_markets)]
        names = [NAMES[position] for position in rng.permutation(len(NAMES))[: self.firms]]
        start = draw_start(rng)
        series, rises = [], np.zeros(self.firms)
        for number, item in enumerate(items):
            for firm, price in enumerate(item.prices, 0 if number < design.items else design.firms):
                rows = self.recorder.rows(firm, price)
                series.append((self._labels(number, names[firm]), rows))
                rises[firm] += (np.diff(rows.values) > 0).sum()
        series.sort(key=lambda labelled: tuple(labelled[0].values()))
        costs = [(self._labels(number), item.cost) for number, item in enumerate(items) if item.cost]
        since = datetime.fromtimestamp(start + self.since, UTC) if design.lately else None
        pairs = [(leader, one.follower) for one in self.items[0].responses for leader in one.leaders]
        copies = design.kind == "copier"
        deserving = design.kind == "cost-supplied" or (
            design.kind == "independent" and not design.on_timetable
        )
        return Sample(
            _frame(series, start, "price"),
            self.truth,
            costs=_frame(costs, start, "cost") if costs else None,
            enough=deserving
            and self.recorder.weeks_recorded >= AMPLE_WEEKS
            and bool(rises.min() >= AMPLE_RISES),
            copying=tuple(Following(names[one], names[other], None, since) for one, other in pairs if copies),
            design=design.parts(),
            passed_on=self.measured.share if pairs else None,
            order_visible=2 * self.measured.in_order > self.measured.occasions if copies else None,
        )

    def _labels(self, item: int, firm: str | None = None) -> dict[str, str]:
        design, labels = self.design, {}
        by_market = design.layout == "markets" and design.items > 1
        if by_market or design.other_markets:
            labels["market"] = f"Town {item + 1 if by_market or item >= design.items else 1}"
        if design.items > 1 and not by_market:
            labels["product"] = f"Product {item + 1}"
        if firm is None:
            return labels
        if "market" in labels:
            return labels | {"seller": f"{firm}, {labels['market']}", "owner": firm}
        return labels | {"seller": firm}


def _frame(series: Sequence[tuple[dict[str, str], Track]], start: float, amount: str) -> pl.DataFrame:
    labels, tracks = zip(*series, strict=True)
    positions = np.repeat(np.arange(len(tracks)), [len(track.times) for track in tracks])
    columns = {name: pl.Series([one[name] for one in labels]).gather(positions) for name in labels[0]}
    amounts = np.round(np.concatenate([track.values for track in tracks]) / TICKS_A_UNIT, 4)
    times = timestamps(start + np.concatenate([track.times for track in tracks]))
    return pl.DataFrame({"time": times, **columns, amount: amounts})
