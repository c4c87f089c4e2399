"""Tracing each scored rise, and its answer, to the row of the source file that holds the new price."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from undercut.audit.case import Case, Series
from undercut.audit.series import MICROSECONDS
from undercut.audit.timeline import DAY, Timeline
from undercut.panel.provenance import SOURCE_FILE, SOURCE_ROW

_CHANGES = (("leader_seller", "time", ""), ("follower_seller", "answered_at", "answer_"))
_CITED = {SOURCE_FILE: pl.String(), SOURCE_ROW: pl.Int64()}


def with_source_rows(events: pl.DataFrame, case: Case) -> pl.DataFrame:
    """The new columns are null for prices that had already been read when the audit began."""
    series = {(market.name, one.product, one.seller): one for market in case.markets for one in market.series}
    for seller, time, prefix in _CHANGES:
        rows = _panel_rows(events.select("market", "product", seller, time), series, case.timeline)
        events = events.with_columns(
            (case.provenance[name].gather(rows) if name in case.provenance else pl.lit(None))
            .cast(kind)
            .alias(prefix + name)
            for name, kind in _CITED.items()
        )
    return events


def _panel_rows(
    changes: pl.DataFrame, series: Mapping[tuple[str, str, str], Series], timeline: Timeline
) -> pl.Series:
    """For each market, product, seller and time, its row in the panel if it has one."""
    *keys, time = changes.columns
    counted = changes[time].to_physical().to_numpy()
    times = counted * DAY if timeline.numbered else counted / MICROSECONDS
    groups = changes.with_row_index().group_by(keys).agg("index")
    rows, end, order = np.empty(changes.height), 0, groups["index"].explode().to_numpy()
    for *key, count in groups.with_columns(pl.col("index").list.len()).iter_rows():
        one, own = series[tuple(key)], order[end : (end := end + count)]
        found = one.times[:-1].searchsorted(times[own])
        rows[own] = np.where(one.times[found] == times[own], one.first_row + found, np.nan)
    return pl.Series(rows, nan_to_null=True).cast(pl.UInt32)
