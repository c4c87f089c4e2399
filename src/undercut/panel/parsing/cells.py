"""The cells of all tables in one frame, with the account of what became of them."""

import copy
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from undercut.core import scratch
from undercut.core.arrays import Bools
from undercut.core.errors import InputError
from undercut.core.messages import Message
from undercut.core.results.base import Reading, SampleRow
from undercut.core.text import count
from undercut.panel import limits
from undercut.panel.batches import BatchedFrame, Column, as_categorical, untyped
from undercut.panel.table import ROW, RawTable, shorten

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
        frame: BatchedFrame,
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
        self.rows_read = sum(table.rows.height + len(table.overlong) for table in tables)
        limits.check_rows_in_all(self.name, frame.height)
        self.frame = frame
        for table in tables:
            log.notes += table.notes
            log.warnings += table.warnings
            self._enter_overlong(table)

    def __contains__(self, name: str) -> bool:
        return name in self.frame.schema

    def times_of(self, chosen: Sequence[int]) -> tuple["Cells", Bools]:
        """The cells of these tables alone, for reading their times, and which rows of all they are."""
        part, wanted = copy.copy(self), set(chosen)
        part.is_part = len(chosen) < len(self.tables)
        part.tables, part.titles = [self.tables[n] for n in chosen], [self.titles[n] for n in chosen]
        part.name, part.origins = _name_of(part.tables), dict(part.titles[0])
        frames = self.frame.frames([name for name in self.frame.schema if name == ROW or name[0] != UNUSED])
        part.frame = BatchedFrame(
            frame
            if frame["time"].dtype.is_temporal()
            else frame.with_columns(untyped(frame["time"].cast(pl.String)))
            for number, frame in enumerate(frames)
            if number in wanted
        )
        vars(part).pop("files", None)
        return part, self.in_tables(chosen)

    def in_tables(self, chosen: Sequence[int]) -> Bools:
        return np.repeat(np.isin(np.arange(len(self.tables)), chosen), self.frame.heights)

    def columns(self) -> dict[str, str]:
        """As `origins`, with each name that any table gives a field."""
        named = {
            name: dict.fromkeys(own[name] for own in self.titles if name in own) for name in self.origins
        }
        return {
            name: shorten("; ".join(named[name]), 200) if len(named[name]) > 1 else title
            for name, title in self.origins.items()
        }

    def unused(self) -> dict[str, Column]:
        """The files' unused columns, by title."""
        own = (name for name in self.frame.schema if name[0] == UNUSED != name[1])
        return {name.removeprefix(UNUSED): self.frame[name] for name in own}

    @cached_property
    def files(self) -> Codes:
        """Each row's index in `tables`."""
        return scratch.concatenate(np.full(rows, at, np.int32) for at, rows in enumerate(self.frame.heights))

    def by_table(self) -> Iterator[slice]:
        """The positions of each table's rows."""
        return (slice(*ends) for ends in pairwise([0, *accumulate(self.frame.heights)]))

    def enter(self, treatment: Treatment, reason: str, positions: Positions) -> None:
        first = np.concatenate([_first(positions[chunk]) for chunk in scratch.chunks(len(positions))])
        self.log.enter(treatment, reason, len(positions), self._samples(_first(first)))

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
        value = self.text(position, name)
        return Message(
            "{file}, row {row}, column '{column}': {cell} {problem}{others}",
            code=problem.code,
            file=self.tables[self.files[position]].name,
            row=self.frame[ROW].gather(np.array([position])).item(),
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
        return self._texts(np.array([position]), name)[0]

    def _texts(self, positions: Positions, name: str) -> list[str | None]:
        return untyped(self.frame[name].gather(positions).cast(pl.String)).to_list()

    def _samples(self, positions: Positions) -> list[SampleRow]:
        """Only the fields that were read: a result may be shared, and other columns may be confidential."""
        texts = {name: self._texts(positions, name) for name in self.frame.schema if name[0] != UNUSED}
        return [
            SampleRow(
                file=self.tables[self.files[position]].name,
                row=row,
                text=", ".join(f"{name}: {shorten(own[at] or '(blank)')}" for name, own in texts.items()),
            )
            for at, (position, row) in enumerate(
                zip(positions, self.frame[ROW].gather(positions), strict=True)
            )
        ]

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
        if len(table.overlong) > MOST_OVERLONG * table.rows.height:
            raise InputError(problem)
        self.log.warnings.append(problem)
        self.log.enter("dropped", "more cells than the header", len(table.overlong), table.overlong)


def _name_of(tables: Sequence[RawTable]) -> str:
    return tables[0].name + (f" and {count(len(tables) - 1, 'other file')}" if tables[1:] else "")


def _first(positions: Positions) -> Positions:
    return np.sort(positions)[:SAMPLES_A_REASON]


def distinct(column: pl.Series | Column) -> tuple[Codes, pl.Series]:
    """Each row's index among the distinct values, so that each value is parsed once. The first is null."""
    parts = column.parts if isinstance(column, Column) else lambda: iter([column])
    kind = column.dtype
    # pandas holds whole numbers as floats once a cell is blank.
    whole = kind.is_float() and all((part == part.round()).all() for part in parts())
    if not (
        isinstance(kind, pl.Enum) or (isinstance(kind, pl.Categorical) and not kind.categories.is_global())
    ):
        kind = pl.Categorical(pl.Categories.random())
    # polars forgets the categories once no column has them.
    no_rows = pl.Series(dtype=kind)

    def coded(part: pl.Series) -> Codes:
        part = as_categorical(part.cast(pl.Int128, strict=False) if whole else part, no_rows.dtype)
        return (part.to_physical().cast(pl.Int32) + 1).fill_null(0).to_numpy()

    codes = scratch.concatenate(map(coded, parts()))
    values = pl.Series(np.arange(codes.max(initial=0)), dtype=no_rows.to_physical().dtype).cat.to(kind)
    return codes, pl.Series([None], dtype=pl.String).append(values.cast(pl.String))


def where(mask: Bools) -> Positions:
    return np.flatnonzero(mask)
