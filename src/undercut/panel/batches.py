"""Frames that may be larger than memory, and are worked through a batch of rows at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain, islice, pairwise
from typing import Any, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from undercut.core import scratch
from undercut.core.arrays import Bools

TYPED = "\ufdd0"
"""Ends a cell that the file holds as a number, in a column of text. Unicode keeps it free for such uses."""


def as_text(column: pl.Series) -> pl.Series:
    """For a column that must share its type with text."""
    text = column.cast(pl.String)
    return text + TYPED if column.dtype.is_float() else text


def untyped(column: pl.Series) -> pl.Series:
    """For a column that is not read as numbers."""
    marked = texts_in(column).str.ends_with(TYPED).any()
    return column.cast(pl.String).str.strip_suffix(TYPED) if marked else column


def texts_in(column: pl.Series) -> pl.Series:
    """Every text in the column, and each only once where that is quick."""
    if isinstance(column.dtype, pl.Categorical | pl.Enum):
        return _categories_in(column)[0]
    return column if column.dtype == pl.String else pl.Series(dtype=pl.String)


def _categories_in(column: pl.Series) -> tuple[pl.Series, Bools]:
    """Those that a categorical column uses, as text, and whether it uses each code."""
    codes = column.to_physical()
    used = np.bincount(codes.drop_nulls().to_numpy()) > 0
    return pl.Series(np.flatnonzero(used), dtype=codes.dtype).cat.to(column.dtype).cast(pl.String), used


def as_categorical(column: pl.Series, kind: pl.DataType) -> pl.Series:
    """If the column has categories of its own, each is looked up once, and not in every row."""
    if column.dtype == kind:
        return column
    if not isinstance(column.dtype, pl.Categorical):
        return column.cast(pl.String).cast(kind)
    texts, used = _categories_in(column)
    by_code = texts.cast(kind).gather((np.cumsum(used) - 1).clip(0))
    return by_code.gather(column.to_physical()).alias(column.name)


def compact(column: pl.Series) -> pl.Series:
    """Text that repeats takes less room as categories, and less time to read."""
    repeats = column.dtype == pl.String and cast(int, column.approx_n_unique()) < len(column) / 4
    return column.cast(pl.Categorical(pl.Categories.random())) if repeats else column


@dataclass(frozen=True)
class StoredFrame:
    """A frame on disk, from which a column can be read alone."""

    height: int
    schema: dict[str, pl.DataType]
    read: Callable[[str], pl.Series]

    @classmethod
    def of(cls, frame: pl.DataFrame, file: scratch.ScratchFile) -> "StoredFrame":
        places = {column.name: file.append(_packed(compact(column))) for column in frame}
        # A categorical type would keep all its texts in memory.
        schema = {name: pl.String() if _is_text(kind) else kind for name, kind in frame.schema.items()}
        return cls(frame.height, schema, lambda name: pl.read_ipc(file.read(places[name])).to_series())

    @property
    def columns(self) -> list[str]:
        return list(self.schema)

    def __getitem__(self, name: str) -> pl.Series:
        return self.read(name).alias(name)


def _packed(column: pl.Series) -> memoryview:
    # lz4 leaves a quarter of the bytes of text, but most of those of numbers and codes.
    packed = column.to_frame().write_ipc(
        None, compression="lz4" if column.dtype == pl.String else "uncompressed"
    )
    return packed.getbuffer()


Batch = pl.DataFrame | StoredFrame


def in_memory(batch: Batch) -> pl.DataFrame:
    return batch if isinstance(batch, pl.DataFrame) else pl.DataFrame([batch[name] for name in batch.columns])


class BatchedFrame:
    """Frames end to end, whose columns need not agree. None of them is split between two batches."""

    def __init__(self, frames: Iterable[Batch]) -> None:
        self.heights: list[int] = []
        """Of the frames that were given."""
        groups = self._groups(frames)
        first = list(islice(groups, 2))
        self.batches: list[Batch]
        if first[1:]:
            groups = chain(iter(first), groups)
            del first
            self.batches = list(scratch.in_threads(partial(_stored, scratch.ScratchFile()), groups))
        else:
            self.batches = [_stack(first[0])]
        self.starts = [0, *accumulate(batch.height for batch in self.batches)]
        self.height = self.starts[-1]
        self.schema = {
            name: kinds.pop() if len(kinds) == 1 else pl.String()
            for name, kinds in _types(self.batches).items()
        }

    def _groups(self, frames: Iterable[Batch]) -> Iterator[list[Batch]]:
        group, rows, most = list[Batch](), 0, scratch.CHUNK_ROWS
        for frame in frames:
            if group and rows + frame.height > most:
                yield group
                # Once they go to disk, only short frames are worth joining.
                group, rows, most = [], 0, scratch.CHUNK_ROWS // 8
            group.append(frame)
            rows += frame.height
            self.heights.append(frame.height)
        yield group

    def __getitem__(self, name: str) -> "Column":
        return Column(self, name, self.schema[name])

    def frames(self, names: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """Those that were given, each with the same columns."""
        heights = iter(self.heights)
        for columns in zip(*(self[name].parts() for name in names or self.schema), strict=True):
            batch, start = pl.DataFrame(columns), 0
            while start < batch.height:
                yield batch.slice(start, height := next(heights))
                start += height
        yield from (batch.clear() for _ in heights)


@dataclass(frozen=True)
class Column:
    frame: BatchedFrame
    name: str
    dtype: pl.DataType

    def __len__(self) -> int:
        return self.frame.height

    def parts(self) -> Iterator[pl.Series]:
        """One for each batch. Text may be categorical in some and not in others."""
        return scratch.in_threads(self._part, self.frame.batches)

    def _part(self, batch: Batch) -> pl.Series:
        if self.name not in batch.schema:
            return pl.repeat(None, batch.height, dtype=self.dtype, eager=True).alias(self.name)
        return batch[self.name] if batch.schema[self.name] == self.dtype else as_text(batch[self.name])

    def whole(self) -> pl.Series:
        return pl.concat([part.cast(self.dtype) for part in self.parts()])

    def head(self, rows: int) -> pl.Series:
        return self.gather(np.arange(min(rows, len(self))))

    def gather(self, positions: NDArray[np.integer[Any]]) -> pl.Series:
        if not self.frame.batches[1:]:
            return self._part(self.frame.batches[0]).gather(positions)
        order = np.argsort(positions, kind="stable")
        bounds = pairwise(positions[order].searchsorted(self.frame.starts))
        found = [
            self._part(batch).gather(positions[order[low:high]] - start).cast(self.dtype)
            for batch, start, (low, high) in zip(self.frame.batches, self.frame.starts, bounds, strict=False)
            if low < high
        ]
        return pl.concat([pl.Series(self.name, dtype=self.dtype), *found]).gather(np.argsort(order))

    def is_null(self) -> Bools:
        return scratch.concatenate(part.is_null().to_numpy() for part in self.parts())

    def floats(self) -> NDArray[np.float64]:
        return scratch.concatenate(part.cast(pl.Float64).to_numpy() for part in self.parts())


def _is_text(kind: pl.DataType) -> bool:
    return isinstance(kind, pl.String | pl.Categorical | pl.Enum)


def _types(frames: Sequence[Batch]) -> dict[str, set[pl.DataType]]:
    types: dict[str, set[pl.DataType]] = {}
    for frame in frames:
        for name, kind in frame.schema.items():
            types.setdefault(name, set()).add(kind)
    return types


def _stored(file: scratch.ScratchFile, group: Sequence[Batch]) -> StoredFrame:
    if isinstance(group[0], StoredFrame) and not group[1:]:
        return group[0]
    return StoredFrame.of(_stack(group), file)


def _stack(group: Sequence[Batch]) -> pl.DataFrame:
    frames = list(map(in_memory, group))
    if len(frames) == 1:
        return frames[0]
    shared = {
        name: pl.Categorical(pl.Categories.random())
        if any(isinstance(kind, pl.Categorical) for kind in kinds)
        else pl.String()
        for name, kinds in _types(frames).items()
        if len(kinds) > 1
    }

    def convert(column: pl.Series) -> pl.Series:
        kind, text = shared[column.name], column if _is_text(column.dtype) else as_text(column)
        return text.cast(kind) if kind == pl.String else as_categorical(text, kind)

    alike = [frame.with_columns(convert(frame[n]) for n in frame.columns if n in shared) for frame in frames]
    return pl.concat(alike, how="diagonal")


def mapped_column(name: str, values: NDArray[Any], dtype: pl.DataType) -> pl.Series:
    """A column that shares the memory of `values`, which are its physical values with NaN for null."""
    column = pl.Series(name, values, nan_to_null=True)
    return column.cat.to(dtype) if isinstance(dtype, pl.Enum) else column.cast(dtype)


def take_rows(frame: pl.DataFrame, rows: NDArray[np.integer[Any]]) -> pl.DataFrame:
    """As `frame[rows]`, but the rows of a long panel stay on disk."""

    def taken(column: pl.Series) -> pl.Series:
        if column.dtype == pl.String:
            return column.gather(rows)
        values = scratch.rowwise(lambda some: column.gather(some).to_physical().to_numpy(), rows)
        return mapped_column(column.name, values, column.dtype)

    return pl.DataFrame([taken(column) for column in frame])
