"""What a method is given, and what it hands back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from undercut.audit.options import AuditOptions
from undercut.audit.timeline import WEEK, Timeline
from undercut.core.arrays import Floats
from undercut.core.results.audit import MarketResult, SellerResult, VendorTest
from undercut.core.results.base import Outcome
from undercut.core.results.exhibits import Exhibits
from undercut.core.results.firms import FirmPair, PriceRule, Scope
from undercut.panel.model import ALL

HOLE_GAPS = 8
SHORTEST_HOLE_S = 4 * WEEK
"""Rows are missing where a gap is this long, and `HOLE_GAPS` times as long as nine in ten of the gaps."""


@dataclass(frozen=True, slots=True)
class Path:
    """A value that holds from each time until the next. Times are seconds since 1970, UTC, rising."""

    times: Floats
    values: Floats

    def at(self, times: Floats) -> Floats:
        """Before the first time, the first value."""
        return self.values.take(self.times.searchsorted(times, side="right") - 1, mode="clip")

    def known_until(self) -> Floats:
        """For each row, when its value stops being known. `at` takes no notice of this.

        That is at the next row, or after twice the longest ordinary gap if rows stop or are missing. A value
        that never changes holds for good.
        """
        following, gaps = np.append(self.times[1:], np.inf), np.sort(np.diff(self.times))
        if not gaps.size or np.ptp(self.values) == 0:
            return following
        hole = max(HOLE_GAPS * gaps[9 * (len(gaps) - 1) // 10], SHORTEST_HOLE_S)
        ordinary = gaps[gaps <= hole] if len(gaps) >= HOLE_GAPS else gaps
        return np.asarray(np.minimum(following, self.times + 2 * ordinary[-1]))


@dataclass(frozen=True, slots=True)
class Series:
    """One seller's rows for one product, repeats included. Optional columns use NaN for a blank."""

    seller: str
    owner: str
    product: str
    times: Floats
    prices: Floats
    cost: Path | None = None
    """From the `cost` column or `--costs`."""
    quantities: Floats | None = None
    dispersion: Floats | None = None
    controls: dict[str, Floats] = field(default_factory=dict)
    instruments: dict[str, Floats] = field(default_factory=dict)
    former_owners: frozenset[str] = frozenset()
    tenures: tuple[tuple[int, str], ...] = ()
    """If it changed hands: the first row under each owner, and that owner."""
    area: str | None = None
    """The user's own name for the area in which to seek its rounds."""
    location: tuple[float, float] | None = None
    """Its latitude and longitude."""
    first_row: int = 0
    """Where its rows begin in the panel."""

    def is_rival_of(self, other: "Series") -> bool:
        """Two sellers that ever had the same owner are not rivals."""
        if self.former_owners or other.former_owners:
            return (self.former_owners | {self.owner}).isdisjoint(other.former_owners | {other.owner})
        return self.owner != other.owner


@dataclass(frozen=True, slots=True)
class AuditedMarket:
    """Sellers of one product in one place. With `--radius` markets overlap, but no pair is in two."""

    name: str
    product: str
    series: tuple[Series, ...]
    pairs: tuple[tuple[int, int], ...]
    """Positions in `series` of each (leader, follower) to score."""
    subjects: tuple[int, ...]
    """The sellers under audit here: all of them, the centre of a radius, or the client."""
    start: float
    end: float
    """The market's last row, which ends observation."""
    location: tuple[float, float] | None = None


@dataclass(frozen=True)
class Case:
    markets: tuple[AuditedMarket, ...]
    """The markets to judge."""
    all_markets: tuple[AuditedMarket, ...]
    """With those that `--client` leaves out, which still serve as peers and as a cost index."""
    options: AuditOptions
    timeline: Timeline
    input_hash: str
    """Also the seed of every random stream."""
    decisions: pl.DataFrame | None = None
    features: pl.DataFrame | None = None
    notes: tuple[str, ...] = ()
    """What a reader should know about how the markets were formed."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """The name to show for a seller, where that is not its own."""
    outcome_only: bool = False
    """A method may then leave out what only describes, as when thousands of files are scored."""
    scored_market: str | None = None
    """If only this market's outcome will be read, the others need no level tests."""
    unplaced: tuple[Series, ...] = ()
    """With `--radius`, the series that are the centre of no market."""
    deflator: pl.DataFrame | None = None
    taxes: pl.DataFrame | None = None
    vendors: pl.DataFrame | None = None
    provenance: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The file and the row that each of the panel's rows came from, if they are known."""

    @property
    def item_noun(self) -> str:
        """What sentences call one product in one market."""
        return "item" if self.options.radius is None else "neighbourhood"

    def title(self, market: str, product: str) -> str:
        """What sentences call this market. With a radius it is named after a seller, who may have a label."""
        place = self.labels.get(market, market) if self.options.radius else market
        if not self._several_products:
            return place
        return product if market == ALL else f"{place} ({product})"

    @cached_property
    def _several_products(self) -> bool:
        return len({market.product for market in self.markets}) > 1


@dataclass(frozen=True)
class Judgement:
    markets: tuple[MarketResult, ...]
    """In the order of the case's markets, with ranks set."""
    limits: tuple[str, ...]
    parameters: dict[str, Any]
    hypotheses: dict[str, str]
    sellers: tuple[SellerResult, ...] = ()
    notes: tuple[str, ...] = ()
    risk: float | None = None
    expected_false_findings: float | None = None
    firms: tuple[FirmPair, ...] = ()
    rules: tuple[PriceRule, ...] = ()
    events: Callable[[float], pl.DataFrame] | None = None
    """Makes the table of scored rises, and stops once it has this many rows."""
    exhibits: Exhibits = field(default_factory=Exhibits)
    scope: Scope | None = None
    vendors: VendorTest | None = None
    verdict: tuple[Outcome, tuple[str, ...]] | None = None
    """The outcome and its reasons. By default, those of the worst markets."""
