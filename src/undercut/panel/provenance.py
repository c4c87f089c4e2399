"""Where each price stood in its file, and its area. An audit's exhibits use them; its outcome never does."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from undercut.core import scratch
from undercut.panel.batches import BatchedFrame
from undercut.panel.model import Panel
from undercut.panel.options import ReadOptions
from undercut.panel.parsing import columns
from undercut.panel.parsing.cells import Cells, Positions
from undercut.panel.parsing.names import Names
from undercut.panel.parsing.rows import Rows
from undercut.panel.table import ROW, RawTable

AREA, SOURCE_FILE, SOURCE_ROW = PROVENANCE = "area", "file", "row"

LineFinder = Callable[[Positions], Positions]
"""From positions among the cells to their row numbers in their files."""


class TracedReadOptions(ReadOptions):
    """With these, a panel's frame also has the columns `PROVENANCE`, until `take_provenance` removes them."""

    area: str | None = None


def provenance_columns(rows: Rows, options: TracedReadOptions) -> list[pl.Series]:
    cells = rows.cells
    names = Names.of(np.arange(len(cells.tables), dtype=np.int32), [table.name for table in cells.tables])
    ends = np.cumsum(cells.frame.heights, dtype=np.int32)
    files = scratch.rowwise(lambda some: names.codes[ends.searchsorted(some, "right")], rows.positions)
    lines = _line_finder(cells)
    found = [
        Names(files, names.labels).to_enum(SOURCE_FILE),
        pl.Series(SOURCE_ROW, scratch.rowwise(lines, rows.positions)),
    ]
    if options.area:
        found.append((rows.names.get(AREA) or _areas_in_prices(rows, options.area, lines)).to_enum(AREA))
    return found


def _line_finder(cells: Cells) -> LineFinder:
    """By runs of lines, since a chunk of sorted rows comes from all over the files."""
    firsts, shifts = scratch.Appender(), scratch.Appender()
    for start, part in zip(cells.frame.starts, cells.frame[ROW].parts(), strict=False):
        shift = part.to_numpy() - np.arange(start, start + len(part))
        changes = np.flatnonzero(np.diff(shift, prepend=shift[:1] - 1))
        firsts.append((start + changes).astype(np.int32))
        shifts.append(shift[changes])
    first, shift = firsts.finish(), shifts.finish()
    return lambda positions: (positions + shift[first.searchsorted(positions, "right") - 1]).astype(np.uint32)


def _areas_in_prices(rows: Rows, wanted: str, lines: LineFinder) -> Names:
    """A file's lines are matched by number, since one line may hold several prices."""

    def areas(table: RawTable, own: slice) -> pl.DataFrame:
        titles, frame = columns.require_named(table, "area", wanted), table.frame
        area = pl.concat_str((pl.lit(frame[title]).cast(pl.String) for title in titles), separator=" ")
        return pl.select(area.alias(AREA))[np.searchsorted(frame[ROW], lines(np.arange(own.start, own.stop)))]

    return rows.names_in(BatchedFrame(map(areas, rows.cells.tables, rows.cells.by_table()))[AREA])


def take_provenance(panel: Panel) -> tuple[Panel, pl.DataFrame]:
    """The panel without those columns, and those columns."""
    extra = [name for name in PROVENANCE if name in panel.frame]
    return replace(panel, frame=panel.frame.drop(extra)), panel.frame.select(extra)
