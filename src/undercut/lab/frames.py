"""A study's runs and prices as tables. Import it late, since no worker can be forked after polars."""

import numpy as np
import polars as pl

from undercut.core.results.study import describe, factor_frame
from undercut.lab.design import Design
from undercut.lab.q_learning import history_frame
from undercut.lab.study import StudyRuns

NO_ROUND = (None,)


def runs_frame(design: Design, played: StudyRuns) -> pl.DataFrame:
    """A row for each run and checkpoint. A run that failed before its first has one row, with no round."""
    runs = played.runs
    rows = [max(1, len(run.rounds)) for run in runs]
    run_of = np.repeat(np.arange(len(runs)), rows)
    block, cell = np.divmod(run_of, len(design.cells))
    columns = [
        pl.Series("cell", cell),
        pl.Series("block", block),
        pl.Series("round", [number for run in runs for number in run.rounds or NO_ROUND], pl.Int64),
    ]
    for name in design.measures:
        parts = [
            run.measures[name] if len(run.measures.get(name, ())) else [np.nan] * count
            for run, count in zip(runs, rows, strict=True)
        ]
        columns.append(pl.Series(name, np.concatenate(parts), pl.Float64).fill_nan(None))
    columns.append(pl.Series("failure", [run.failure for run in runs], pl.String).gather(run_of))
    factors = factor_frame([one.factors for one in design.cells], {column.name for column in columns})
    return pl.DataFrame([*(factor.gather(cell) for factor in factors), *columns])


def panel_frame(played: StudyRuns) -> pl.DataFrame | None:
    """Each market of each exported run is a market of the panel, with sellers of its own."""
    frames = []
    for job, run in zip(played.jobs, played.runs, strict=True):
        if job.export is None or not run.history:
            continue
        markets = len(run.history["price"])
        for index in range(markets):
            parts = [describe(job.cell.factors), f"block {job.block}", f"market {index + 1}" * (markets > 1)]
            name = ", ".join(filter(None, parts))
            frame = history_frame(run.history, index)
            frames.append(frame.with_columns(pl.col("seller") + f" ({name})", market=pl.lit(name)))
    return pl.concat(frames, how="diagonal") if frames else None
