"""The tidy price panel that the audit reads and the lab writes, and its hash."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from undercut.core import scratch
from undercut.core.messages import Message
from undercut.core.results.base import Reading, Source

Clock = Literal["calendar", "periods"]
"""With numbered periods, period n is stored as n days after 1970-01-01 UTC."""

ALL = "all"
"""The market or product of a file that names none."""


@dataclass(frozen=True)
class Panel:
    """One row per market, product, seller and time, sorted in that order.

    `frame` always has `market`, `product`, `seller` and `owner` (String or Enum), `time` (Datetime, in
    microseconds, UTC) and `price` (positive Float64). It may have nullable Float64 columns `cost`,
    `quantity`, `dispersion`, `control:NAME` and `instrument:NAME`. A seller with no owner owns itself.
    """

    frame: pl.DataFrame
    reading: Reading
    sources: tuple[Source, ...] = ()
    clock: Clock = "calendar"
    timezone: str = "UTC"
    """The IANA zone, or fixed offset such as +02:00, in which days and weeks are counted."""
    locations: pl.DataFrame | None = None
    """`seller`, `latitude` and `longitude`, for the sellers whose place is known."""
    unused_seller_columns: tuple[str, ...] = ()
    """Columns of the list of sellers that give no owner, market or place."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """The name to show for a seller, where that is not its own. No two sellers show the same name."""
    messages: tuple[Message, ...] = ()
    """The warnings and notes of `reading`, with their codes and values."""

    @property
    def warnings(self) -> tuple[Message, ...]:
        return tuple(message for message in self.messages if message in self.reading.warnings)


@dataclass(frozen=True)
class SideTable:
    """A side file, such as the costs, tidy and sorted. Names are spelt as the panel spells them."""

    frame: pl.DataFrame
    source: Source | None
    """None when the table was given as a data frame."""
    reading: Reading
    messages: tuple[Message, ...] = ()
    """The warnings and notes of `reading`, with their codes and values."""

    @property
    def warnings(self) -> tuple[Message, ...]:
        return tuple(message for message in self.messages if message in self.reading.warnings)


def panel_digest(panel: Panel) -> str:
    """SHA-256 of the rows, the clock and the places. The time zone only shows times, so is left out."""
    places = None if panel.locations is None else frame_digest(panel.locations)
    return hashlib.sha256(json.dumps([frame_digest(panel.frame), panel.clock, places]).encode()).hexdigest()


def frame_digest(frame: pl.DataFrame) -> str:
    """SHA-256 of the values in row order. Column order, and whether text is an Enum, do not matter."""
    digest = hashlib.sha256()
    for name in sorted(frame.columns):
        column = frame[name]
        digest.update(json.dumps([name, len(column), column.null_count()]).encode())
        chunks = [column[chunk] for chunk in scratch.chunks(len(column))]
        for chunk in chunks if column.has_nulls() else ():
            digest.update(chunk.is_null().to_numpy().tobytes())
        if column.dtype.is_numeric():
            for chunk in chunks:
                # Adding zero turns -0.0 into 0.0.
                digest.update((chunk.drop_nulls().to_numpy().astype("<f8", copy=False) + 0.0).data)
        elif column.dtype == pl.Datetime:
            digest.update(column.drop_nulls().dt.epoch("us").to_numpy().astype("<i8", copy=False).data)
        else:
            runs = column.drop_nulls().rle().struct.unnest()
            digest.update(runs["len"].to_numpy().astype("<i8").data)
            digest.update(json.dumps(runs["value"].cast(pl.String).to_list()).encode())
    return digest.hexdigest()
