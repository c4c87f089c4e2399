"""Parsed rows on their way to a tidy table, and the choice among rows that repeat a time."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from undercut.core import scratch
from undercut.core.arrays import Bools, Floats, Ints
from undercut.core.errors import InputError
from undercut.core.messages import Option
from undercut.core.text import count
from undercut.panel.batches import Column, mapped_column
from undercut.panel.dates import DAY_US
from undercut.panel.model import Clock
from undercut.panel.options import ReadOptions, advice
from undercut.panel.parsing.cells import Cells, Codes, Positions, Treatment, where
from undercut.panel.parsing.names import BLANK, Names, read_names
from undercut.panel.parsing.numbers import Numbers
from undercut.panel.parsing.times import NO_OFFSET, NO_TIME, check_one_clock, is_blank_time, read_wall_times
from undercut.panel.parsing.zones import apply_zones_in_titles, to_utc, usual_zone, with_place_in_title
from undercut.panel.table import listing
from undercut.panel.vocabulary import key

SERIES = ("market", "product", "seller")

# Past these shares, the fault is in how the file is being read and not in a few rows.
MOST_UNREADABLE = 0.5
MOST_BLANK_KEYS = 0.3
FEW_ROWS = 2
SAMPLES_A_CHUNK = 101
ROWS_SEARCHED = 1_000_000
YEARS_AROUND = 2 * 366 * DAY_US

# When more rows than this conflict, a column that tells them apart has probably not been named.
MANY_CONFLICTS = 0.1
FEWEST_TO_REFUSE = 3
_FILL_DOWN = advice("If a blank means 'as above', {fill_down:give}.")
NAME_THE_COLUMN = advice(
    "Name that column with {product}, {market} or {seller}, or keep one value with {only}.",
    Option("only", "COLUMN=VALUE"),
)


class Loss(NamedTuple):
    """Rows that were dropped together."""

    positions: Positions
    sellers: Names


@dataclass
class Rows:
    """Columns of equal length. Rows leave only through `drop`, which accounts for them."""

    cells: Cells
    positions: Positions
    names: dict[str, Names] = field(default_factory=dict)
    numbers: dict[str, Floats] = field(default_factory=dict)
    time: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    """Microseconds since 1970, UTC. Empty for a table with no times."""
    clock: Clock = "calendar"
    timezone: str = "UTC"
    naive: bool = False
    """Whether any time lacked a zone."""
    dates_only: bool = False
    losses: dict[str, list[Loss]] = field(default_factory=dict)
    """By the reason for which they were dropped."""

    @classmethod
    def of(cls, cells: Cells, name_fields: tuple[str, ...]) -> "Rows":
        names = {name: read_names(cells.frame[name]) for name in name_fields if name in cells}
        return cls(cells, scratch.arange(cells.frame.height), names)

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, chosen: Bools | Positions) -> None:
        self.positions = scratch.take(self.positions, chosen)
        self.time = scratch.take(self.time, chosen) if len(self.time) else self.time
        for name in self.names:
            self.names[name] = self.names[name].take(chosen)
        for name in self.numbers:
            self.numbers[name] = scratch.take(self.numbers[name], chosen)

    def names_in(self, column: Column) -> Names:
        return read_names(column).take(self.positions)

    def enter(self, treatment: Treatment, reason: str, mask: Bools) -> None:
        if mask.any():
            self.cells.enter(treatment, reason, scratch.take(self.positions, mask))

    def drop(self, reason: str, mask: Bools) -> None:
        if not mask.any():
            return
        self.enter("dropped", reason, mask)
        if mask.all():
            log = self.cells.log
            counts = "; ".join(f"{why}: {rows:,}" for why, rows in log.counts["dropped"].items())
            first = log.samples[reason][0]
            raise InputError(
                "{file}: no usable row is left ({counts}). Row {row} has {cells}. "
                "Check that the right columns are named.",
                code="no_usable_rows",
                file=self.cells.name,
                counts=counts,
                row=first.row,
                cells=first.text,
            )
        if sellers := self.names.get("seller"):
            lost = Loss(scratch.take(self.positions, mask), sellers.take(mask))
            self.losses.setdefault(reason, []).append(lost)
        self.take(~mask)

    def refuse(self, mask: Bools, name: str, problem: str, /, *, code: str, **values: Any) -> None:
        """Stop if the mask has any row, and quote the first one's cell."""
        if mask.any():
            raise self.cells.error(self.positions[mask].min(), name, problem, code=code, **values)

    def add_blank_names(self, fields: tuple[str, ...]) -> None:
        """Have exactly these names, in this order. Those that the file lacks are blank."""
        blank = Names(np.zeros(len(self), dtype=np.int32), ("",))
        self.names = {name: self.names.get(name, blank) for name in fields}

    def drop_each(self, masks: dict[str, Bools]) -> None:
        """Drop for several reasons, whose masks all refer to the rows as they are now."""
        remaining = np.ones(len(self), dtype=bool)
        for reason, mask in masks.items():
            self.drop(reason, mask[remaining])
            remaining &= ~mask

    def read_times(self, options: ReadOptions) -> None:
        """Call this before any row is dropped: the order of the rows is evidence."""
        cells, series = self.cells, [self.names[name].codes for name in SERIES if name in self.names]
        # Tables with other columns come from other programs, so one says nothing of how another writes times.
        groups: dict[tuple[Any, ...], list[int]] = {}
        for number, (table, titles) in enumerate(zip(cells.tables, cells.titles, strict=True)):
            own = options.for_table(table.name)
            named = (key(titles.get(name, "")) for name in ("time", "seller", "price"))
            groups.setdefault((*named, own.timezone, own.date_order, own.repeated_hour), []).append(number)
        if len(groups) == 1:
            self.time = self._read_times(cells, series, options.for_table(cells.tables[0].name))
            return
        self.time = scratch.full(len(self), 0, np.int64)
        # The largest comes last, and its zone is the one shown.
        parts = sorted(
            map(cells.times_of, groups.values()), key=lambda part: (part[0].frame.height, part[0].name)
        )
        clocks: dict[Clock, str] = {}
        daily = {}
        for part, mask in parts:
            own = options.for_table(part.tables[0].name)
            self.time[mask] = self._read_times(part, [scratch.take(codes, mask) for codes in series], own)
            clocks[self.clock], daily[self.dates_only] = part.name, part.name
        self.timezone = options.timezone or self.timezone
        check_one_clock(clocks)
        if len(daily) > 1:
            cells.log.warn(
                "{file}: has dates with no time of day, unlike {other}. Its prices count as set at midnight, "
                "so they come first within a day whether or not they did.",
                code="dates_among_times",
                file=daily[True],
                other=daily[False],
            )

    def _read_times(self, cells: Cells, series: list[Codes], options: ReadOptions) -> Ints:
        options = with_place_in_title(cells, options)
        wall = read_wall_times(cells, options)
        apply_zones_in_titles(cells, wall, options)
        self.naive |= bool(((wall.offsets == NO_OFFSET) & (wall.micros != NO_TIME)).any())
        self.clock, self.timezone = wall.clock, usual_zone(wall, options)
        some = wall.micros[:: max(1, len(wall.micros) // 1000)]
        self.dates_only = not (some[some != NO_TIME] % DAY_US).any()
        return to_utc(cells, wall, series, options)

    def drop_unknown_times(self) -> None:
        unknown = self.time == NO_TIME
        if not unknown.any():
            return
        text = self.cells.frame["time"].gather(self.positions[unknown]).cast(pl.String)
        blank, header = np.zeros_like(unknown), np.zeros_like(unknown)
        blank[unknown] = is_blank_time(text)
        titles = list({own.get("time", "") for own in self.cells.titles} - {""})
        header[unknown] = text.str.strip_chars("\ufeff ").is_in(titles).fill_null(False)
        self.drop("repeated header", header)
        blank = blank[~header]
        if self.cells.times_of_changes:
            unsold = blank & self.cells.frame["price"].is_null()[self.positions]
            self.drop("blank price", unsold)
            blank = blank[~unsold]
        self._drop_blank_keys("time", blank)
        self.drop_unreadable("time", self.time == NO_TIME, "a date or time, such as 2024-03-15 14:30")

    def warn_of_zero_dates(self) -> None:
        """Programs write an unknown date as their day zero, which a real history would run through."""
        if self.clock == "periods" or self.time.min() >= _instant("1971"):
            return
        for start, end in (("1899-12-29", "1900-01-02"), ("1969-12-31", "1971")):
            zero = (self.time >= _instant(start)) & (self.time < _instant(end))
            around = (self.time > _instant(start) - YEARS_AROUND) & (self.time < _instant(end) + YEARS_AROUND)
            if not (around & ~zero).any():
                problem = (
                    "falls in or just before {year}, where programs start counting. It may "
                    "stand for an unknown date, or count in another unit. Correct it, or delete the row."
                )
                self.cells.warn(
                    self.positions[zero], "time", problem, code="zero_date", year=int(start[:4]) + 1
                )

    def drop_blank(self, name: str) -> None:
        if name in self.names:
            self._drop_blank_keys(name, self.names[name].codes == BLANK)

    def _drop_blank_keys(self, name: str, blank: Bools) -> None:
        if blank.sum() > max(FEW_ROWS, MOST_BLANK_KEYS * len(self)):
            problem = "is one of {rows:,} with no {field}. Fill them in, or delete those rows. {remedy}"
            self.refuse(
                blank, name, problem, code="many_blanks", rows=int(blank.sum()), field=name, remedy=_FILL_DOWN
            )
        self.cells.warn(
            self.positions[blank], name, "leaves its row out. {remedy}", code="blank_cell", remedy=_FILL_DOWN
        )
        self.drop(f"blank {name}", blank)

    def drop_unreadable(self, name: str, unreadable: Bools, expected: str) -> None:
        self.check_readable(name, unreadable, len(self), expected, "so its row was left out")
        self.drop(f"unreadable {name}", unreadable)

    def check_readable(self, name: str, unreadable: Bools, filled: int, expected: str, outcome: str) -> None:
        positions = self.positions[unreadable]
        if len(positions) > MOST_UNREADABLE * filled:
            problem = "is not {expected}, nor is most of the column. Correct it, or name another."
            self.refuse(unreadable, name, problem, code="unreadable_column", expected=expected)
        problem = "is not {expected}, {outcome}."
        self.cells.warn(positions, name, problem, code="unreadable_cell", expected=expected, outcome=outcome)

    def require_number(self, name: str, parsed: Numbers, expected: str = "a number") -> None:
        """Add a column, and drop the rows where it has no value."""
        self.numbers[name] = scratch.take(parsed.values, self.positions)
        unreadable = parsed.unreadable[self.positions]
        blank = np.isnan(self.numbers[name]) & ~unreadable
        self.drop(f"blank {name}", blank)
        self.drop_unreadable(name, unreadable[~blank], expected)

    def allow_number(self, name: str, parsed: Numbers) -> None:
        """Add a column that may have blanks."""
        values, unreadable = scratch.take(parsed.values, self.positions), parsed.unreadable[self.positions]
        filled = int(np.sum(~np.isnan(values) | unreadable))
        self.check_readable(name, unreadable, filled, "a number", "so it was taken as blank")
        self.enter("repaired", f"unreadable {name}, taken as blank", unreadable)
        self.numbers[name] = values

    def sort(self, fields: tuple[str, ...]) -> None:
        """By these names, then by time. Each chunk is sorted, and then each range of series is merged."""
        fields = tuple(name for name in fields if name in self.names)
        chunks, in_order = list(scratch.chunks(len(self))), partial(self._in_order, fields)
        self.take(scratch.concatenate(scratch.in_threads(in_order, ([chunk] for chunk in chunks))))
        if chunks[1:]:
            self.take(scratch.concatenate(scratch.in_threads(in_order, self._ranges(fields, chunks))))

    def _in_order(self, fields: tuple[str, ...], runs: list[slice]) -> Codes:
        """The indices of the rows in these runs, sorted."""
        rows = np.concatenate([np.arange(run.start, run.stop, dtype=np.int32) for run in runs])
        # numpy sorts keys of 16 bits by radix, which is several times quicker than comparing them.
        keys = [
            np.concatenate([names.codes[run] >> shift for run in runs], dtype=np.uint16, casting="unsafe")
            for names in (self.names[name] for name in reversed(fields))
            for shift in range(0, (len(names.labels) - 1).bit_length(), 16)
        ]
        order = np.lexsort(keys) if keys else np.arange(len(rows))
        if len(self.time):
            time = np.concatenate([self.time[run] for run in runs])[order]
            starts = np.zeros(len(rows), dtype=bool)
            for digits in (one[order] for one in keys):
                starts[1:] |= digits[1:] != digits[:-1]
            if ((time[1:] < time[:-1]) & ~starts[1:]).any():
                table = pl.DataFrame({"series": starts.cumsum(), "time": time, "order": order})
                order = table.sort("series", "time", maintain_order=True)["order"].to_numpy()
        return rows[order]

    def _ranges(self, fields: tuple[str, ...], chunks: list[slice]) -> Iterator[list[slice]]:
        """For each range of series with about a chunk's rows, where it lies in each sorted chunk."""
        codes = [self.names[name].codes for name in fields]

        def series(row: int) -> list[int]:
            return [int(column[row]) for column in codes]

        sample = sorted(map(series, np.linspace(0, len(self) - 1, SAMPLES_A_CHUNK * len(chunks), dtype=int)))
        firsts = sample[SAMPLES_A_CHUNK::SAMPLES_A_CHUNK]
        rows = range(len(self))
        cuts = [
            [
                run.start,
                *(bisect_left(rows, first, run.start, run.stop, key=series) for first in firsts),
                run.stop,
            ]
            for run in chunks
        ]
        for lows, highs in pairwise(zip(*cuts, strict=True)):
            if lows != highs:
                yield list(map(slice, lows, highs))

    def starts(self, fields: tuple[str, ...]) -> Bools:
        """In sorted rows, which ones begin a new run of these names."""
        starts = np.zeros(len(self), dtype=bool)
        starts[0] = True
        for codes in (self.names[name].codes for name in fields if name in self.names):
            starts[1:] |= codes[1:] != codes[:-1]
        return starts

    def time_column(self) -> pl.Series:
        return mapped_column("time", self.time, pl.Datetime("us", "UTC"))

    def number_column(self, name: str) -> pl.Series:
        return mapped_column(name, self.numbers[name], pl.Float64())

    def span(self) -> tuple[str, str]:
        return (self.label(self.time.min()), self.label(self.time.max())) if len(self.time) else ("", "")

    def label(self, time: np.int64) -> str:
        moment = np.datetime64(int(time), "us")
        if self.clock == "periods":
            return str(moment.astype("datetime64[D]").astype(int))
        return f"{moment}".removesuffix(".000000") + "Z"


def _instant(day: str) -> int:
    return int(np.datetime64(day, "us").astype(np.int64))


def bounds(starts: Bools) -> tuple[Positions, Positions]:
    """Where each run begins, and where the next does."""
    first = where(starts)
    return first, np.append(first[1:], len(starts))


def drop_repeats(rows: Rows, fields: tuple[str, ...], value: str, lowest: bool = False) -> None:
    """In sorted rows, keep one for each time: the `value` nearest to the one before, or else the `lowest`.

    What is kept never depends on the order of the rows in the file.
    """
    starts = rows.starts(fields)
    fresh = starts | np.append(True, rows.time[1:] != rows.time[:-1])
    if fresh.all():
        return
    tied = where(~(fresh & np.append(fresh[1:], True)))
    kept = _kept_rows(rows, value, starts, fresh, tied, lowest)

    def differs(values: Floats) -> Bools:
        mask: Bools = np.zeros_like(fresh)
        mask[tied] = ~np.isclose(values[tied], values[kept], rtol=0, atol=0, equal_nan=True)
        return mask

    conflicting, surplus = differs(rows.numbers[value]), np.zeros_like(fresh)
    surplus[tied] = tied != kept
    unlike = np.any([differs(values) for values in rows.numbers.values()], axis=0)
    if conflicting.any():
        _report_conflicts(rows, value, fresh, conflicting, lowest)
    rows.drop_each(
        {
            "duplicate row": surplus & ~unlike,
            f"conflicting {value} at the same time": conflicting,
            f"same time and {value}, but other figures": unlike & ~conflicting,
        }
    )


def _kept_rows(
    rows: Rows, value: str, starts: Bools, fresh: Bools, tied: Positions, lowest: bool
) -> Positions:
    """For each tied row, the row that is kept for its time."""
    values, first = rows.numbers[value], where(fresh[tied])
    groups = np.cumsum(fresh[tied]) - 1
    settled = np.ones_like(fresh)
    settled[tied] = (np.minimum.reduceat(values[tied], first) == np.maximum.reduceat(values[tied], first))[
        groups
    ]
    distance = np.nan_to_num(np.abs(values[tied] - _neighbour(values, starts, settled, tied))) * (not lowest)
    # Further ties go to a row that has a name or a figure over one that has a blank.
    keys: list[NDArray[Any]] = [-names.codes[tied] for _, names in sorted(rows.names.items())]
    keys += [numbers[tied] for _, numbers in sorted(rows.numbers.items())]
    kept: Positions = tied[np.lexsort([*keys, values[tied], distance, groups])][first][groups]
    return kept


def _neighbour(values: Floats, starts: Bools, settled: Bools, tied: Positions) -> Floats:
    """For each tied row, the last undisputed value of its series, or else the next."""
    # That value lies in the row's own run of ties, or just beside it.
    rows = np.unique(np.concatenate([tied - 1, tied, tied + 1]).clip(0, len(values) - 1))
    known = pl.Series("value", np.where(settled[rows], values[rows], np.nan), nan_to_null=True).to_frame()
    series = pl.Series(where(starts).searchsorted(rows, "right"))
    nearest = known.select(pl.col("value").forward_fill().backward_fill().over(series))
    return nearest["value"].to_numpy()[rows.searchsorted(tied)]


def _report_conflicts(rows: Rows, value: str, fresh: Bools, conflicting: Bools, lowest: bool) -> None:
    cells, conflicts = rows.cells, int(conflicting.sum())
    if conflicts >= max(FEWEST_TO_REFUSE, MANY_CONFLICTS * len(rows)) and (
        titles := _separating_columns(rows, value, fresh, conflicting)
    ):
        raise InputError(
            "{file}: {rows} give a second {field} for the same time. They differ in {columns}. {remedy}",
            code="many_conflicts",
            file=cells.name,
            rows=count(conflicts, "row"),
            field=value,
            columns=listing(titles),
            remedy=NAME_THE_COLUMN,
        )
    kept = "lowest" if lowest else f"one nearest to the {value} before"
    problem = "conflicts with another {field} for the same time. The {kept} was kept."
    cells.warn(rows.positions[conflicting], value, problem, code="conflicting_values", field=value, kept=kept)


def _separating_columns(rows: Rows, value: str, fresh: Bools, conflicting: Bools) -> list[str]:
    """Unused columns with few values that would remove nearly all the conflicts."""
    first = max(int(conflicting.argmax()) - ROWS_SEARCHED // 2, 0)
    some = slice(first, first + ROWS_SEARCHED)
    keys = pl.DataFrame({"group": np.cumsum(fresh[some]), "value": rows.numbers[value][some]})
    titles = []
    for title, column in rows.cells.unused().items():
        split = keys.with_columns(part=column.gather(rows.positions[some]))
        left = split.n_unique() - split.n_unique(["group", "part"])
        if left < conflicting[some].sum() / 10 and split["part"].n_unique() <= keys.height / 2:
            titles.append(title)
    return titles
