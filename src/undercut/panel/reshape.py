"""From a file's columns to columns named after fields."""

import re
from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from undercut.core.results.base import SampleRow
from undercut.panel import limits
from undercut.panel.cells import SAMPLES_A_REASON, SPARE, TITLE, Ledger
from undercut.panel.dates import DAY_ZERO, MIDNIGHT
from undercut.panel.table import ROW, RawTable, as_text, listing, untyped

_TOTALS = re.compile(r"\s*(grand )?(totals?|sum|average):?\s*", re.IGNORECASE)


def fill_down(table: RawTable, titles: Sequence[str], ledger: Ledger) -> pl.DataFrame:
    """The table, with each blank in these columns repeating the cell above."""
    if not titles:
        return table.frame
    before = pl.DataFrame([table.frame[title] for title in dict.fromkeys(titles)])
    after = before.fill_null(strategy="forward")
    if _TOTALS.fullmatch(str(table.frame.row(-1)[1])) and before[-1:].null_count().row(0).count(1) > 1:
        # A closing row of totals must not inherit a seller and a date.
        after = pl.concat([after[:-1], before[-1:]])
    changed = (before.select(pl.all().is_null()) != after.select(pl.all().is_null())).max_horizontal()
    shown = changed.arg_true().head(SAMPLES_A_REASON)
    samples = [
        SampleRow(file=table.name, row=row, text=listing(values))
        for row, values in zip(table.frame[ROW][shown], after[shown].cast(pl.String).rows(), strict=True)
    ]
    ledger.enter("repaired", "blank cell filled from above", int(changed.sum()), samples)
    return table.frame.with_columns(after.get_columns())


def select(
    frame: pl.DataFrame, mapped: Mapping[str, tuple[str, ...]], spare: Iterable[str] = ()
) -> pl.DataFrame:
    """Row numbers, the fields under their own names, and spare columns under `SPARE` names."""
    fields = [_field(frame, name, titles).alias(name) for name, titles in mapped.items()]
    return pl.DataFrame([frame[ROW], *fields, *(frame[title].alias(SPARE + title) for title in spare)])


def _field(frame: pl.DataFrame, name: str, titles: tuple[str, ...]) -> pl.Series:
    if len(titles) == 1:
        return untyped(frame[titles[0]]) if name == "time" else frame[titles[0]]
    first, *rest = (untyped(frame[title]).cast(pl.String).str.strip_chars() for title in titles)
    if name == "time":
        first, rest = first.str.replace(MIDNIGHT, ""), [part.str.replace(DAY_ZERO, "") for part in rest]
    return pl.select(pl.concat_str(first, *rest, separator=" ", ignore_nulls=name != "time")).to_series()


def stack(
    table: RawTable, shared: pl.DataFrame, titles: Sequence[str], across: str, field: str
) -> pl.DataFrame:
    """The `shared` rows once for each of these columns, whose cells become `field` and titles `across`."""
    columns, height = [table.frame[title] for title in titles], shared.height
    limits.check_rows(table.name, height * len(columns))
    typed = all(column.dtype.is_numeric() for column in columns)
    index = pl.int_range(height * len(columns), eager=True)
    labels = pl.Series(TITLE, titles, pl.Enum(titles)).gather(index // height)
    values = pl.concat([c.cast(pl.Float64) if typed else as_text(c) for c in columns], rechunk=True)
    return shared[index % height].hstack([labels, labels.alias(across), values.alias(field)])
