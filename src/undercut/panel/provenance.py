"""Where each price stood in its file, and its area. An audit's exhibits use them; its outcome never does."""

from dataclasses import replace

import numpy as np
import polars as pl

from undercut.panel.model import Panel
from undercut.panel.options import ReadOptions
from undercut.panel.parsing import columns
from undercut.panel.parsing.names import Names, read_names
from undercut.panel.parsing.rows import Rows
from undercut.panel.table import ROW

AREA, SOURCE_FILE, SOURCE_ROW = PROVENANCE = "area", "file", "row"


class TracedReadOptions(ReadOptions):
    """With these, a panel's frame also has the columns `PROVENANCE`, until `take_provenance` removes them."""

    area: str | None = None


def provenance_columns(rows: Rows, options: TracedReadOptions) -> list[pl.Series]:
    cells = rows.cells
    files = Names.of(cells.files[rows.positions], [table.name for table in cells.tables])
    found = [files.to_enum(SOURCE_FILE), cells.frame[ROW].gather(rows.positions).alias(SOURCE_ROW)]
    if options.area:
        found.append((rows.names.get(AREA) or _areas_in_prices(rows, options.area)).to_text(AREA))
    return found


def _areas_in_prices(rows: Rows, wanted: str) -> Names:
    """A file's lines are matched by number, since one line may hold several prices."""
    cells, values = rows.cells, []
    for at, table in enumerate(cells.tables):
        titles = columns.require_named(table, "area", wanted)
        area = pl.concat_str((pl.col(f"_{n}").cast(pl.String) for n in range(len(titles))), separator=" ")
        named = pl.DataFrame([table.frame[title].alias(f"_{n}") for n, title in enumerate(titles)])
        lines = cells.frame[ROW].filter(cells.files == at).to_numpy()
        values.append(named.select(area).to_series().gather(np.searchsorted(table.frame[ROW], lines)))
    return read_names(pl.concat(values).gather(rows.positions))


def take_provenance(panel: Panel) -> tuple[Panel, pl.DataFrame]:
    """The panel without those columns, and its rows' keys with them."""
    extra = [name for name in PROVENANCE if name in panel.frame]
    kept = panel.frame.select("market", "product", "seller", "time", *extra)
    return replace(panel, frame=panel.frame.drop(extra)), kept
