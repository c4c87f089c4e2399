"""The cells of all tables in one frame, with the account of what became of them."""

import copy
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
from undercut.core.messages import Message
from undercut.core.results.base import Reading, SampleRow
from undercut.core.text import count
from undercut.panel import limits
from undercut.panel.table import ROW, RawTable, as_text, shorten, untyped

Codes = NDArray[np.int32]
Position = int | np.integer[Any]
Positions = NDArray[np.integer[Any]]
Treatment = Literal["dropped", "repaired", "suspect"]

UNUSED = "\0"
"""Starts the name of each column that is not a field."""

TITLE = "\0\0title"
"""Where columns were stacked, the column that holds each one's title."""
ONLY = "\0\0only "
"""Starts the name of a column that the `only` option tests."""
LABEL = "\0\0label"
"""The column that the `label` option names. It is no field, so that naming it cannot change the panel."""

SAMPLES_A_REASON = 3
MOST_OVERLONG = 0.05


@dataclass
class ReadingLog:
    """Whatever is left out, changed, doubted or assumed."""

    counts: dict[Treatment, Counter[str]] = field(
        default_factory=lambda: {"dropped": Counter(), "repaired": Counter(), "suspect": Counter()}
    )
    samples: dict[str, list[SampleRow]] = field(default_factory=dict)
    notes: list[Message] = field(default_factory=list)
    warnings: list[Message] = field(default_factory=list)

    def note(self, template: str, /, *, code: str, **values: Any) -> None:
        self.notes.append(Message(template, code=code, **values))

    def warn(self, template: str, /, *, code: str, **values: Any) -> None:
        self.warnings.append(Message(template, code=code, **values))

    def messages(self) -> tuple[Message, ...]:
        return tuple(dict.fromkeys([*self.warnings, *self.notes]))

    def enter(self, treatment: Treatment, reason: str, number: int, samples: Sequence[SampleRow]) -> None:
        if number:
            self.counts[treatment][reason] += number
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
        log: ReadingLog,
        titles: Sequence[Mapping[str, str]] = (),
    ) -> None:
        self.tables = tables
        self.origins = origins
        """The name that the files give each field."""
        self.titles = titles or [origins] * len(tables)
        """The name that each table gives each field."""
        self.times_of_changes = False
        """Whether times date the prices and not the rows, so that a row with no price has none."""
        self.is_part = False
        """Whether other tables are read apart from these."""
        self.log = log
        self.name = _name_of(tables)
        self.rows_read = sum(table.frame.height + len(table.overlong) for table in tables)
        self._heights = [frame.height for frame in frames]
        limits.check_rows(self.name, sum(self._heights))
        self.frame = _stack(frames)
        for table in tables:
            log.notes += table.notes
            log.warnings += table.warnings
            self._enter_overlong(table)

    def __contains__(self, name: str) -> bool:
        return name in self.frame.columns

    def times_of(self, chosen: Sequence[int]) -> tuple["Cells", Positions]:
        """The cells of these tables alone, for reading their times, and their positions among all."""
        positions = where(np.isin(self.files, chosen))
        part = copy.copy(self)
        part.is_part = len(chosen) < len(self.tables)
        part.tables, part.titles = [self.tables[n] for n in chosen], [self.titles[n] for n in chosen]
        part.name, part.origins = _name_of(part.tables), dict(part.titles[0])
        part.files = np.searchsorted(chosen, self.files[positions]).astype(np.int32)
        part.frame = self.frame[[name for name in self.frame.columns if name == ROW or name[0] != UNUSED]]
        part.frame = part.frame[positions]
        if not part.frame["time"].dtype.is_temporal():
            part.frame = part.frame.with_columns(untyped(part.frame["time"].cast(pl.String)))
        return part, positions

    def columns(self) -> dict[str, str]:
        """As `origins`, with each name that any table gives a field."""
        named = {
            name: dict.fromkeys(own[name] for own in self.titles if name in own) for name in self.origins
        }
        return {
            name: shorten("; ".join(named[name]), 200) if len(named[name]) > 1 else title
            for name, title in self.origins.items()
        }

    def unused(self) -> dict[str, pl.Series]:
        """The files' unused columns, by title."""
        own = (column for column in self.frame if column.name[0] == UNUSED != column.name[1])
        return {column.name.removeprefix(UNUSED): column for column in own}

    @cached_property
    def files(self) -> Codes:
        """Each row's index in `tables`."""
        return np.repeat(np.arange(len(self.tables), dtype=np.int32), self._heights)

    def enter(self, treatment: Treatment, reason: str, positions: Positions) -> None:
        samples = [self._sample(position) for position in np.sort(positions)[:SAMPLES_A_REASON]]
        self.log.enter(treatment, reason, len(positions), samples)

    def warn_of_file(self, template: str, /, *, code: str, **values: Any) -> None:
        """The template may use `{file}`."""
        self.log.warn(template, code=code, file=self.name, **values)

    def warn(self, positions: Positions, name: str, problem: str, /, *, code: str, **values: Any) -> None:
        """Quote the first of these cells. `problem` is a template for the rest of the sentence."""
        if len(positions):
            others = f" {len(positions):,} rows are like this." if len(positions) > 1 else ""
            message = self._describe(positions.min(), name, Message(problem, code=code, **values), others)
            self.log.warnings.append(message)

    def error(
        self, position: Position, name: str, problem: str, /, *, code: str, **values: Any
    ) -> InputError:
        """As `warn`, for one cell that stops the reading."""
        return InputError(self._describe(position, name, Message(problem, code=code, **values)))

    def report_empty(self, name: str) -> None:
        self.log.warn(
            "The column {column} is empty, so there is no {field}.",
            code="empty_column",
            column=self.origins.pop(name),
            field=name,
        )

    def _describe(self, position: Position, name: str, problem: Message, others: str = "") -> Message:
        value, place = self.text(position, name), self._sample(position)
        return Message(
            "{file}, row {row}, column '{column}': {cell} {problem}{others}",
            code=problem.code,
            file=place.file,
            row=place.row,
            column=self.title(position, name),
            cell="the blank cell" if value is None else f"'{shorten(value)}'",
            problem=problem,
            others=others,
        )

    def title(self, position: Position, name: str) -> str:
        """The column of the file that a cell came from."""
        if name in ("price", "cost") and TITLE in self and (title := self.text(position, TITLE)):
            return title
        return self.titles[self.files[position]].get(name) or self.origins.get(name, name)

    def text(self, position: Position, name: str) -> str | None:
        cell: str | None = untyped(self.frame[name].slice(int(position), 1).cast(pl.String)).item()
        return cell

    def _sample(self, position: Position) -> SampleRow:
        """Only the fields that were read: a result may be shared, and other columns may be confidential."""
        names = [name for name in self.frame.columns if not name.startswith(UNUSED)]
        text = ", ".join(f"{name}: {shorten(self.text(position, name) or '(blank)')}" for name in names)
        table = self.tables[self.files[position]]
        return SampleRow(file=table.name, row=self.frame[ROW][int(position)], text=text)

    def _enter_overlong(self, table: RawTable) -> None:
        if not table.overlong:
            return
        problem = Message(
            "{file}, row {row}: has more cells than the header ({rows} in all). "
            "Put quotation marks around values that hold the separator, or name every column.",
            code="too_many_cells",
            file=table.name,
            row=table.overlong[0].row,
            rows=count(len(table.overlong), "such row"),
        )
        if len(table.overlong) > MOST_OVERLONG * table.frame.height:
            raise InputError(problem)
        self.log.warnings.append(problem)
        self.log.enter("dropped", "more cells than the header", len(table.overlong), table.overlong)


def _name_of(tables: Sequence[RawTable]) -> str:
    return tables[0].name + (f" and {count(len(tables) - 1, 'other file')}" if tables[1:] else "")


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
