"""What an audit's charts draw from: its prices, and the rises that it scored. Both are kept as Parquet."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from undercut.api.read import Inputs, locate_files, read_inputs
from undercut.api.replay import match_sources
from undercut.app.workspace import CaseRecord, Storage, file_name
from undercut.audit.build import SideTables, build_case, within_dates
from undercut.audit.methods import METHODS
from undercut.audit.options import AuditOptions
from undercut.audit.timeline import DAY, Timeline
from undercut.core.errors import UndercutError
from undercut.core.messages import Message
from undercut.core.results.audit import AuditResult
from undercut.panel.options import ReadOptions
from undercut.report.audit.words import radius_km

PRICES_FILE, EVENTS_FILE = "prices.parquet", "events.parquet"
ROW_GROUP = 50_000
MOST_EVENTS = 5_000_000
_NAMES = ("market", "product", "leader_seller", "follower_seller")
_MOVES = ("time", "before", "after", "answered_at", "answer_before", "answer_after")
_SCHEMA = {"pair": pl.Int64()} | dict.fromkeys(_NAMES, pl.String()) | dict.fromkeys(_MOVES, pl.Float64())


class SeriesRows(NamedTuple):
    """One series' owners, and its rows in the file of prices. Its first row stands for it in the events."""

    owners: Sequence[str]
    first_row: int | None = None
    rows: int = 0


@dataclass
class StoredPrices:
    """A result from the command line has none of these, unless its sources are in its folder or beside it."""

    messages: Sequence[Message] = ()
    """From reading them, with their codes."""
    clock: tuple[str, bool] | None = None
    series: dict[tuple[str, ...], SeriesRows] = field(default_factory=dict)
    """By market, product and seller. Markets drawn by distance have no name here."""
    places: dict[int, set[tuple[str, str]]] = field(default_factory=dict)
    """For each pair's number, the markets and products in which the audit compared it."""
    scored_pairs: int = 0
    """The pairs up to this number have all their rises. The others have only those that the result quotes."""


def store_prices(storage: Storage, case: CaseRecord, result: AuditResult) -> StoredPrices:
    if (inputs := _read_again(storage, case, result)) is None:
        return StoredPrices()
    panel, cache, by_radius = inputs.panel, storage.cache(case), radius_km(result) is not None
    times = (pl.col("time").dt.epoch("us") / 1e6).alias("seconds")
    panel.frame.select(times, "price").write_parquet(cache / PRICES_FILE, row_group_size=ROW_GROUP)
    named = pl.lit("").alias("market") if by_radius else pl.col("market").cast(pl.String)
    groups = panel.frame.with_row_index().group_by(named, pl.col("product", "seller").cast(pl.String))
    series = groups.agg(pl.col("owner").unique(maintain_order=True), pl.col("index").min(), pl.len())
    stored = StoredPrices(
        inputs.messages,
        (panel.timezone, panel.clock == "periods"),
        {tuple(row[:3]): SeriesRows(*row[3:]) for row in series.iter_rows()},
    )
    events = pl.concat([_scored(result, inputs, stored), _quoted(result, stored)]).with_columns(named)
    for side in ("leader", "follower"):
        rows = series.select(
            "market", "product", pl.col("seller").alias(f"{side}_seller"), pl.col("index").alias(side)
        )
        events = events.join(rows, on=["market", "product", f"{side}_seller"], maintain_order="left")
    events.drop(_NAMES).write_parquet(cache / EVENTS_FILE, row_group_size=ROW_GROUP)
    return stored


def scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False)  # a folder's name may have brackets


def _read_again(storage: Storage, case: CaseRecord, result: AuditResult) -> Inputs | None:
    places = [storage.path(case, upload) for upload in case.uploads] or [
        folder / file_name(source.name)
        for folder in (storage.root, storage.result(case))
        for source in result.sources
    ]
    with suppress(UndercutError, KeyError):
        files = match_sources(result.sources, [path for path in places if path.is_file()])
        prices, side = locate_files(result.options["files"], files)
        # Only the dates are parsed, since the method may have been withdrawn.
        dates = AuditOptions.parse({key: result.options["audit"].get(key) for key in ("start", "end")})
        audited = partial(within_dates, options=dates)
        panel, tables = read_inputs(prices, ReadOptions.parse(result.options["reading"]), side, audited)
        return Inputs(audited(panel), tables)
    return None


def _scored(result: AuditResult, inputs: Inputs, stored: StoredPrices) -> pl.DataFrame:
    """The audit's own table of events. A withdrawn method's cannot be made again."""
    if not (result.firms and result.method in METHODS):
        return pl.DataFrame(schema=_SCHEMA)
    from undercut.audit.following.event_table import event_frame  # the server has no need of the kernels
    from undercut.audit.following.pairs import find_meetings

    case = build_case(inputs.panel, AuditOptions.parse(result.options["audit"]), SideTables(**inputs.tables))
    meetings = find_meetings(case)
    for number, pair in enumerate(result.firms, 1):
        own = meetings.by_firms[pair.leader, pair.follower]
        stored.places[number] = {(one.place.market, one.leader.product) for one in own}
    events = event_frame(meetings, result.firms, case.timeline, MOST_EVENTS)
    stored.scored_pairs = len(result.firms) if events.height < MOST_EVENTS else events["pair"][-1]
    times = pl.col("time", "answered_at")
    seconds = times * DAY if case.timeline.numbered else times.dt.epoch("us") / 1e6
    return events.with_columns(seconds).select(list(_SCHEMA))


def _quoted(result: AuditResult, stored: StoredPrices) -> pl.DataFrame:
    timeline, after = Timeline(*stored.clock or ()), stored.scored_pairs
    rows = [
        (
            *(number, one.market, one.product, one.leader_seller, one.follower_seller),
            *(timeline.seconds(one.leader_time), one.leader_from, one.leader_to),
            *(timeline.seconds(one.follower_time), one.follower_from, one.follower_to),
        )
        for number, pair in enumerate(result.firms[after:], after + 1)
        for one in pair.examples
    ]
    return pl.DataFrame(rows, _SCHEMA, orient="row")
