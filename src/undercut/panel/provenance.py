"""Where each price stood in its file, and its area. An audit's exhibits use them; its outcome never does."""

from dataclasses import replace

import numpy as np
import polars as pl

from undercut.core import scratch
from undercut.panel.batches import BatchedFrame
from undercut.panel.model import Panel
from undercut.panel.options import ReadOptions
from undercut.panel.parsing import columns
from undercut.panel.parsing.cells import Positions
from undercut.panel.parsing.names import Names
from undercut.panel.parsing.rows import Rows
from undercut.panel.table import ROW, RawTable

AREA, SOURCE_FILE, SOURCE_ROW = PROVENANCE = "area", "file", "row"


class TracedReadOptions(ReadOptions):
    """With these, a panel's frame also has the columns `PROVENANCE`, until `take_provenance` removes them."""

    area: str | None = None


def provenance_columns(rows: Rows, options: TracedReadOptions) -> list[pl.Series]:
    cells = rows.cells
    files = Names.of(cells.files, [table.name for table in cells.tables]).take(rows.positions)
    lines = scratch.concatenate(part.to_numpy() for part in cells.frame[ROW].parts())
    found = [files.to_enum(SOURCE_FILE), pl.Series(SOURCE_ROW, scratch.take(lines, rows.positions))]
    if options.area:
        found.append((rows.names.get(AREA) or _areas_in_prices(rows, options.area, lines)).to_enum(AREA))
    return found


def _areas_in_prices(rows: Rows, wanted: str, lines: Positions) -> Names:
    """A file's lines are matched by number, since one line may hold several prices."""

    def areas(table: RawTable, own: slice) -> pl.DataFrame:
        titles, frame = columns.require_named(table, "area", wanted), table.frame
        area = pl.concat_str((pl.lit(frame[title]).cast(pl.String) for title in titles), separator=" ")
        return pl.select(area.alias(AREA))[np.searchsorted(frame[ROW], lines[own])]

    return rows.names_in(BatchedFrame(map(areas, rows.cells.tables, rows.cells.by_table()))[AREA])


def take_provenance(panel: Panel) -> tuple[Panel, pl.DataFrame]:
    """The panel without those columns, and its rows' keys with them."""
    extra = [name for name in PROVENANCE if name in panel.frame]
    kept = panel.frame.select("market", "product", "seller", "time", *extra)
    return replace(panel, frame=panel.frame.drop(extra)), kept
