"""The cells of all tables in one frame, with the account of what became of them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from undercut.core.arrays import Bools
from undercut.core.errors import InputError
from undercut.core.results.base import Reading, SampleRow
from undercut.core.text import count
from undercut.panel import limits
from undercut.panel.table import ROW, RawTable, as_text, shorten, untyped

Codes = NDArray[np.int32]
Positions = NDArray[np.integer[Any]]
Fate = Literal["dropped", "repaired", "suspect"]

SPARE = "\0"
"""Starts the name of each column that is not a field."""

TITLE = "\0\0title"
"""Where columns were stacked, the column that holds each one's title."""
ONLY = "\0\0only "
"""Starts the name of a column that `--only` tests."""
LABEL = "\0\0label"
"""The column that `--label` names. It is no field, so that naming it cannot change the panel."""

SAMPLES_A_REASON = 3
MOST_OVERLONG = 0.05


@dataclass
class Ledger:
    """Whatever is left out, changed, doubted or assumed."""

    counts: dict[Fate, Counter[str]] = field(
        default_factory=lambda: {"dropped": Counter(), "repaired": Counter(), "suspect": Counter()}
    )
    samples: dict[str, list[SampleRow]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def enter(self, fate: Fate, reason: str, number: int, samples: Sequence[SampleRow]) -> None:
        if number:
            self.counts[fate][reason] += number
            self.samples[reason] = [*self.samples.get(reason, ()), *samples][:SAMPLES_A_REASON]

    def reading(self, **facts: Any) -> Reading:
        return Reading(
            dropped=self.counts["dropped"],
            repaired=self.counts["repaired"],
            suspect=self.counts["suspect"],
            samples={reason: tuple(samples) for reason, samples in self.samples.items()},
            notes=tuple(dict.fromkeys(self.notes)),
            warnings=tuple(dict.fromkeys(self.warnings)),
            **facts,
        )


class Cells:
    """Columns are named after fields, such as `price`. A position is a row's index in `frame`."""

    def __init__(
        self,
        tables: Sequence[RawTable],
        frames: Sequence[pl.DataFrame],
        origins: dict[str, str],
        ledger: Ledger,
        titles: Sequence[Mapping[str, str]] = (),
    ) -> None:
        self.tables = tables
        self.origins = origins
        """The name that the files give each field."""
        self.titles = titles or [origins] * len(tables)
        """The name that each table gives each field."""
        self.times_of_changes = False
        """Whether times date the prices and not the rows, so that a row with no price has none."""
        self.ledger = ledger
        self.name = tables[0].name + (f" and {count(len(tables) - 1, 'other file')}" if tables[1:] else "")
        self.rows_read = sum(table.frame.height + len(table.overlong) for table in tables)
        self._heights = [frame.height for frame in frames]
        limits.check_rows(self.name, sum(self._heights))
        self.frame = _stack(frames)
        for table in tables:
            ledger.notes += table.notes
            ledger.warnings += table.warnings
            self._enter_overlong(table)

    def __contains__(self, name: str) -> bool:
        return name in self.frame.columns

    def spare(self) -> dict[str, pl.Series]:
        """The files' unused columns, by title."""
        own = (column for column in self.frame if column.name[0] == SPARE != column.name[1])
        return {column.name.removeprefix(SPARE): column for column in own}

    @cached_property
    def files(self) -> Codes:
        """Each row's index in `tables`."""
        return np.repeat(np.arange(len(self.tables), dtype=np.int32), self._heights)

    def enter(self, fate: Fate, reason: str, positions: Positions) -> None:
        samples = [self._sample(position) for position in np.sort(positions)[:SAMPLES_A_REASON]]
        self.ledger.enter(fate, reason, len(positions), samples)

    def warn(self, positions: Positions, name: str, problem: str) -> None:
        if len(positions):
            others = f" {count(len(positions), 'row')} are like this." if len(positions) > 1 else ""
            self.ledger.warnings.append(self._describe(positions.min(), name, problem) + others)

    def report_empty(self, name: str) -> None:
        self.ledger.warnings.append(f"The column {self.origins.pop(name)} is empty, so there is no {name}.")

    def error(self, position: int | np.integer[Any], name: str, problem: str) -> InputError:
        return InputError(self._describe(position, name, problem))

    def _describe(self, position: int | np.integer[Any], name: str, problem: str) -> str:
        value = self.text(position, name)
        cell = "the blank cell" if value is None else f"'{shorten(value)}'"
        place = self._sample(position)
        return f"{place.file}, row {place.row}, column '{self.title(position, name)}': {cell} {problem}"

    def title(self, position: int | np.integer[Any], name: str) -> str:
        """The column of the file that a cell came from."""
        if name in ("price", "cost") and TITLE in self:
            return self.text(position, TITLE) or self.origins[name]
        return self.origins.get(name, name)

    def text(self, position: int | np.integer[Any], name: str) -> str | None:
        cell: str | None = untyped(self.frame[name].slice(int(position), 1).cast(pl.String)).item()
        return cell

    def _sample(self, position: int | np.integer[Any]) -> SampleRow:
        """Only the fields that were read: a result may be shared, and other columns may be confidential."""
        names = [name for name in self.frame.columns if not name.startswith(SPARE)]
        text = ", ".join(f"{name}: {shorten(self.text(position, name) or '(blank)')}" for name in names)
        table = self.tables[self.files[position]]
        return SampleRow(file=table.name, row=self.frame[ROW][int(position)], text=text)

    def _enter_overlong(self, table: RawTable) -> None:
        if not table.overlong:
            return
        problem = (
            f"{table.name}, row {table.overlong[0].row}: has more cells than the header "
            f"({count(len(table.overlong), 'such row')} in all). "
            "Put quotation marks around values that hold the separator, or name every column."
        )
        if len(table.overlong) > MOST_OVERLONG * table.frame.height:
            raise InputError(problem)
        self.ledger.warnings.append(problem)
        self.ledger.enter("dropped", "more cells than the header", len(table.overlong), table.overlong)


def _stack(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    if len(frames) == 1:
        return frames[0]
    types: dict[str, set[pl.DataType]] = {}
    for frame in frames:
        for name, kind in frame.schema.items():
            types.setdefault(name, set()).add(kind)
    shared = {
        name: pl.Categorical(pl.Categories.random())
        if any(isinstance(kind, pl.Categorical) for kind in kinds)
        else pl.String
        for name, kinds in types.items()
        if len(kinds) > 1
    }
    alike = [
        frame.with_columns(as_text(frame[n]).cast(shared[n]) for n in frame.columns if n in shared)
        for frame in frames
    ]
    return pl.concat(alike, how="diagonal")


def distinct(column: pl.Series) -> tuple[Codes, pl.Series]:
    """Each row's index among the distinct values, so that each value is parsed once. The first is null."""
    kind = column.dtype
    if isinstance(kind, pl.Enum):
        values = kind.categories
    elif isinstance(kind, pl.Categorical) and not kind.categories.is_global():
        values = kind.categories.to_series()
    else:
        if kind.is_float() and (column == column.round()).all():
            # pandas holds whole numbers as floats once a cell is blank.
            column = column.cast(pl.Int128, strict=False)
        return distinct(column.cast(pl.String).cast(pl.Categorical(pl.Categories.random())))
    physical = column.to_physical()
    codes = (physical.cast(pl.Int32).fill_null(-1) if column.has_nulls() else physical).to_numpy()
    return np.add(codes, 1, dtype=np.int32, casting="unsafe"), pl.Series([None], dtype=pl.String).append(
        values
    )


def where(mask: Bools) -> Positions:
    return np.flatnonzero(mask)
