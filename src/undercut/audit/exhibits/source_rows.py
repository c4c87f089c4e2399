"""Tracing each scored rise, and its answer, to the row of the source file that holds the new price."""

import polars as pl

from undercut.audit.case import Case
from undercut.core import scratch
from undercut.panel.provenance import SOURCE_FILE, SOURCE_ROW

_CHANGES = (("leader_seller", "time", ""), ("follower_seller", "answered_at", "answer_"))


def with_source_rows(events: pl.DataFrame, case: Case) -> pl.DataFrame:
    """The new columns are null for prices that had already been read when the audit began."""
    rows = case.provenance
    assert rows is not None
    if SOURCE_ROW not in rows:
        rows = rows.clear().with_columns(pl.lit(None).alias(name) for name in (SOURCE_FILE, SOURCE_ROW))
    times = pl.col("time").dt.epoch("d").cast(pl.Int64) if case.timeline.numbered else pl.col("time")
    # A market that is drawn by radius is none of the file's.
    keys = ["product", "seller", *(["market"] if case.options.radius is None else [])]
    for seller, time, prefix in _CHANGES:
        wanted = events.select(
            *(pl.col(seller if key == "seller" else key).cast(rows.schema[key]).alias(key) for key in keys),
            time=time,
        )
        sellers = wanted["seller"].unique().implode()
        own = (rows[chunk].filter(pl.col("seller").is_in(sellers)) for chunk in scratch.chunks(rows.height))
        cited = pl.concat(
            part.with_columns(times).join(wanted, on=[*keys, "time"], how="semi") for part in own
        )
        found = wanted.join(cited, on=[*keys, "time"], how="left", maintain_order="left")
        events = events.with_columns(
            found[SOURCE_FILE].cast(pl.String).alias(f"{prefix}file"),
            found[SOURCE_ROW].cast(pl.Int64).alias(f"{prefix}row"),
        )
    return events
