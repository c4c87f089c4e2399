"""Typed tables: Parquet, and polars and pandas frames."""

import io
from decimal import Decimal
from typing import Any
from zoneinfo import available_timezones

import polars as pl

from undercut.panel import limits
from undercut.panel.batches import TYPED
from undercut.panel.formats import Format
from undercut.panel.options import ReadOptions
from undercut.panel.table import RawTable, TableCheck, damaged, make_table


def is_frame(data: object) -> bool:
    return isinstance(data, pl.DataFrame | pl.LazyFrame) or hasattr(data, "reset_index")


def read_frame(name: str, data: Any) -> RawTable:
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if isinstance(data, pl.DataFrame):
        header, columns = data.columns, data.get_columns()
    else:
        header, columns = _from_pandas(data if data.ndim > 1 else data.to_frame())
    body = pl.DataFrame([_plain(column).alias(str(position)) for position, column in enumerate(columns)])
    return make_table(name, header, body, 1)


def is_parquet(data: bytes) -> bool:
    return data.startswith(b"PAR1")


def read_parquet(name: str, data: bytes, options: ReadOptions, check: TableCheck) -> list[RawTable]:
    try:
        scan = pl.scan_parquet(io.BytesIO(data))
        limits.check_rows(name, scan.select(pl.len()).collect().item())
        return [read_frame(name, scan)]
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise damaged(name, "a Parquet file") from None


def _from_pandas(frame: Any) -> tuple[list[str], list[pl.Series]]:
    """Column by column: polars' own conversion needs pyarrow, and refuses a column of mixed types."""
    has_labels = any(frame.index.names) or frame.index.dtype.kind != "i"
    frame = frame.reset_index(allow_duplicates=True) if has_labels else frame.reset_index(drop=True)
    return [str(title) for title in frame.columns], [_from_series(column) for _, column in frame.items()]


def _from_series(column: Any) -> pl.Series:
    zone = getattr(column.dtype, "tz", None)
    if zone is None and column.dtype.kind == "M":
        return pl.Series(column.to_numpy("datetime64[us]"))
    # polars knows only named zones. A bare offset goes through text, which keeps it.
    if zone is not None and str(zone) in available_timezones():
        instants = pl.Series(column.dt.tz_convert(None).to_numpy("datetime64[us]"))
        return instants.dt.replace_time_zone("UTC").dt.convert_time_zone(str(zone))
    if column.dtype.kind in "fiub" and column.to_numpy().dtype != object:
        return pl.Series(column.to_numpy())
    cells = [
        None if blank else str(cell) + TYPED * isinstance(cell, float | Decimal)
        for cell, blank in zip(column, column.isna(), strict=True)
    ]
    return pl.Series(cells, dtype=pl.String)


def _plain(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.Float32, pl.Decimal):
        # Through text, so that 1.329 does not become 1.32899999.
        return column.cast(pl.String).cast(pl.Float64)
    if column.dtype in (pl.Time, pl.Boolean, pl.Null):
        return column.cast(pl.String)
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.Series([None if cell is None else str(cell) for cell in column.to_list()], dtype=pl.String)
    return column


FORMAT = Format("a Parquet file", is_parquet, read_parquet)
