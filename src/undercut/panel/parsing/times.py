"""A column of times, as text, numbers or typed values, read to what the clock on the wall showed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from undercut.core import scratch
from undercut.core.arrays import Bools, Floats, Ints
from undercut.core.errors import InputError
from undercut.core.messages import Option
from undercut.panel import dates
from undercut.panel.batches import Column
from undercut.panel.dates import DAY_US, HOUR_US, MINUTE_US, ORDERS, SECOND_US
from undercut.panel.model import Clock
from undercut.panel.options import ReadOptions, advice
from undercut.panel.parsing.cells import Cells, Codes, Positions, distinct, where
from undercut.panel.parsing.numbers import MISSING
from undercut.panel.table import listing
from undercut.panel.vocabulary import MONTH_NAMES, bare_key, mentions, period_named

NO_TIME = np.iinfo(np.int64).min
NO_OFFSET = np.iinfo(np.int16).min
MAX_PERIOD = 1_000_000

# Excel's day numbers for 1954 to 2119, and for 1 January 1970.
EXCEL_DAYS = (20_000, 80_000)
EXCEL_EPOCH = 25_569

# 1979 to 2096.
EPOCH_SECONDS = (3e8, 4e9)
NEARLY_ALL = 0.9

# Dates written as one number, by its length and the column's name: what to append, and the format.
_DIGITS = {
    (4, "year"): ("0101", "%Y%m%d"),
    (6, ""): ("01", "%Y%m%d"),
    (8, ""): ("", "%Y%m%d"),
    (12, ""): ("", "%Y%m%d%H%M"),
    (14, ""): ("", "%Y%m%d%H%M%S"),
}
_FRACTION = r"^(\d\d:\d\d)[.,]([0-9]+)"
_YEAR_THEN_NUMBER = r"^\s*(?<year>(?:19|20)\d\d)\D{0,8}(?<number>\d\d?)\s*$"
_NUMBER_THEN_YEAR = r"^\D{0,8}(?<number>\d\d?)\D{1,4}(?<year>(?:19|20)\d\d)\s*$"
_YEAR_AND_FIGURE = r"^(\d{4}\W+\d\d?|\d\d?\W+\d{4})$"
_EARLIEST, _LATEST = (
    np.datetime64(str(y), "us").astype(np.int64) for y in (dates.FIRST_YEAR, dates.LAST_YEAR)
)


@dataclass
class WallTimes:
    micros: Ints
    """Microseconds since 1970 on the wall clock, or `NO_TIME`."""
    offsets: NDArray[np.int16]
    """Minutes ahead of UTC, or `NO_OFFSET`."""
    clock: Clock = "calendar"


class _DateOrders:
    """What the dates that have been read so far say of each file's order of day, month and year."""

    def __init__(self, cells: Cells) -> None:
        self.possible = np.ones((len(ORDERS), len(cells.tables)), dtype=bool)
        self.used = np.full(len(cells.tables), -1)
        """For the files that needed one."""
        self.all_seen = not cells.frame.batches[1:]
        self.in_doubt = False


def read_wall_times(cells: Cells, options: ReadOptions) -> WallTimes:
    orders = _DateOrders(cells)
    times = _read_batches(cells, options, orders)
    if orders.in_doubt and not orders.all_seen:
        orders.all_seen = True
        times = _read_batches(cells, options, orders)
    _note_orders(cells, orders.used)
    return times


def _read_batches(cells: Cells, options: ReadOptions, orders: _DateOrders) -> WallTimes:
    micros, offsets = scratch.Appender(), scratch.Appender()
    clocks: dict[Clock, str] = {}
    for start, column in zip(cells.frame.starts, cells.frame["time"].parts(), strict=False):
        rows = np.arange(start, start + len(column), dtype=np.int32)
        times = _read_batch(cells, column, rows, options, orders)
        micros.append(times.micros)
        offsets.append(times.offsets)
        if (times.micros != NO_TIME).any():
            clocks[times.clock] = cells.tables[cells.files[start]].name
    check_one_clock(clocks)
    return WallTimes(micros.finish(), offsets.finish(), next(iter(clocks), times.clock))


def check_one_clock(clocks: dict[Clock, str]) -> None:
    """`clocks` names a file with each."""
    if len(clocks) > 1:
        raise InputError(
            "{file}: its times are numbered periods, but those of {other} are dates. "
            "Use the same kind in both.",
            code="clocks_differ",
            file=clocks["periods"],
            other=clocks["calendar"],
        )


def _read_batch(
    cells: Cells, column: pl.Series, rows: Positions, options: ReadOptions, orders: _DateOrders
) -> WallTimes:
    if column.dtype.is_temporal():
        return _from_typed(column)
    column = _named_periods(column, cells.origins["time"])
    _warn_of_assumed_months(cells, column)
    numbers = _as_numbers(column)
    if numbers is not None and np.isfinite(numbers).sum() > (len(column) - column.null_count()) / 2:
        times = _from_numbers(cells, numbers)
    else:
        times = _from_text(cells, column, rows, options, orders)
    if times.clock == "calendar" and not column.dtype.is_numeric():
        _try_rarer_spellings(
            column, times, lambda text, at: _from_text(cells, text, rows[at], options, orders)
        )
    return times


def _named_periods(column: pl.Series, title: str) -> pl.Series:
    """A year and a number are a month, unless the column's title calls them a week or a quarter."""
    letter = period_named(title)
    if letter is None:
        return column
    codes, values = distinct(column)
    first, second = (
        values.str.extract_groups(p).struct.unnest() for p in (_YEAR_THEN_NUMBER, _NUMBER_THEN_YEAR)
    )
    year, number = (first[part].fill_null(second[part]) for part in ("year", "number"))
    numbers = set(number.drop_nulls())
    # Quarters may be named by their first months, and five digits in a row may count weeks.
    months = letter == "Q" and (numbers <= {"01", "04"} or max(map(int, numbers)) > 4)
    counts = (
        letter == "W" and values.str.contains(r"^\s*\d{5}\s*$").all() and values.str.head(4).n_unique() > 3
    )
    if not numbers or months or counts:
        return column
    return (
        (year + f"-{letter}" + number.cast(pl.Int8, strict=False).cast(pl.String))
        .fill_null(values)
        .gather(codes)
    )


def _warn_of_assumed_months(cells: Cells, column: pl.Series) -> None:
    """A column beside the year may count anything, in a language that we do not know."""
    title = cells.origins["time"]
    if "+" not in title or mentions(title, MONTH_NAMES) or column.dtype.is_numeric():
        return
    first = column.head(1000).drop_nulls().cast(pl.String)
    if len(first) and first.str.contains(_YEAR_AND_FIGURE).all():
        cells.warn_of_file(
            "{file}: '{column}' was read as a year and a month. If it counts weeks or quarters, "
            "call the column 'week' or 'quarter'.",
            code="assumed_months",
            column=title,
        )


def is_blank_time(column: pl.Series | Column) -> Bools:
    codes, values = distinct(column)
    return np.array([MISSING.fullmatch((value or "").strip()) is not None for value in values])[codes]


def _from_typed(column: pl.Series) -> WallTimes:
    column = column.cast(pl.Datetime("us")) if column.dtype == pl.Date else column
    micros = column.dt.epoch("us").fill_null(NO_TIME).to_numpy()
    micros = np.where((micros >= _EARLIEST) & (micros < _LATEST), micros, NO_TIME)
    zone = getattr(column.dtype, "time_zone", None)
    if zone in (None, "UTC"):
        return WallTimes(micros, np.full(len(column), 0 if zone else NO_OFFSET, dtype=np.int16))
    minutes = (
        (column.dt.base_utc_offset() + column.dt.dst_offset()).dt.total_minutes().fill_null(0).to_numpy()
    )
    return WallTimes(
        np.where(micros == NO_TIME, NO_TIME, micros + minutes * MINUTE_US), minutes.astype(np.int16)
    )


def _as_numbers(column: pl.Series) -> NDArray[Any] | None:
    """Whole numbers stay integers: a float cannot hold nanoseconds since 1970."""
    if not column.dtype.is_numeric():
        sample = column.gather_every(max(1, len(column) // 100)).cast(pl.String)
        if not sample.str.contains(r"^\s*-?[\d.,Ee+]+\s*$").any():
            return None
        column = column.cast(pl.String).str.strip_chars().str.replace(",", ".", literal=True)
    if not column.dtype.is_float() and not (whole := column.cast(pl.Int64, strict=False)).has_nulls():
        return whole.to_numpy()
    return column.cast(pl.Float64, strict=False).to_numpy()


def _from_numbers(cells: Cells, numbers: NDArray[Any]) -> WallTimes:
    """The size of the numbers says what they count, and a note says what was taken."""
    known = numbers[np.isfinite(numbers)]
    typical, name = float(np.median(known)), bare_key(cells.origins["time"])
    naive = np.full(len(numbers), NO_OFFSET, dtype=np.int16)
    counted = name in ("period", "round")
    if not counted and (spelt := _digits_as_dates(numbers, typical, name)) is not None:
        return WallTimes(spelt, naive)
    if not counted and _like_excel_days(known):
        cells.log.note("Read the times as a spreadsheet's day numbers.", code="spreadsheet_days")
        return WallTimes(_from_excel_days(numbers), naive)
    if np.mean(known < MAX_PERIOD) > NEARLY_ALL:
        cells.log.note("Times are numbered periods, not dates.", code="numbered_periods")
        whole = (numbers == np.round(numbers)) & (numbers > -MAX_PERIOD / 10) & (numbers < MAX_PERIOD)
        periods = np.where(whole, numbers, 0).astype(np.int64)
        return WallTimes(np.where(whole, periods * DAY_US, NO_TIME), np.zeros_like(naive), "periods")
    unit, micros = _since_1970(numbers, typical)
    cells.log.note("Read the times as {unit} since 1970, UTC.", code="unix_times", unit=unit)
    if typical > EPOCH_SECONDS[0]:
        # Among real dates, 0 and -1 stand for "unknown".
        micros[numbers <= 0] = NO_TIME
    return WallTimes(micros, np.zeros_like(naive))


def _since_1970(numbers: NDArray[Any], typical: float) -> tuple[str, Ints]:
    for unit, size in (("seconds", SECOND_US), ("milliseconds", 1000), ("microseconds", 1)):
        if typical * size < 1e17:
            return unit, _scaled(numbers, size)
    return "nanoseconds", _scaled(numbers // 1000, 1)


def _like_excel_days(numbers: Floats) -> bool:
    return bool(np.mean((numbers >= EXCEL_DAYS[0]) & (numbers < EXCEL_DAYS[1])) > NEARLY_ALL)


def _from_excel_days(numbers: Floats) -> Ints:
    inside = (numbers >= EXCEL_DAYS[0]) & (numbers < EXCEL_DAYS[1])
    days = np.where(inside, numbers, np.nan) - EXCEL_EPOCH
    return _scaled(np.round(days * (DAY_US // SECOND_US)), SECOND_US)


def _scaled(numbers: NDArray[Any], unit: int) -> Ints:
    valid = (numbers > _EARLIEST / unit) & (numbers < _LATEST / unit)
    return np.where(valid, np.round(np.where(valid, numbers, 0) * unit).astype(np.int64), NO_TIME)


def _digits_as_dates(numbers: NDArray[Any], typical: float, name: str) -> Ints | None:
    digits = f"{typical:.0f}"
    spelling = _DIGITS.get((len(digits), name)) or _DIGITS.get((len(digits), ""))
    if spelling is None or not "18" <= digits[:2] <= "21":
        return None
    padding, pattern = spelling
    text = pl.Series(numbers).cast(pl.Int64, strict=False).cast(pl.String)
    parsed = (text + padding).str.to_datetime(pattern, strict=False)
    return _from_typed(parsed).micros if parsed.count() > NEARLY_ALL * text.count() else None


def _try_rarer_spellings(
    column: pl.Series, times: WallTimes, read: Callable[[pl.Series, Positions], WallTimes]
) -> None:
    """A second try at the few rows, or the whole column, that the common spellings left unread."""
    rows = where(times.micros == NO_TIME)
    text = column.gather(rows).cast(pl.String).str.normalize("NFKC").str.strip_chars()
    if text.null_count() == len(text):
        return
    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()
    for pattern, replacement in dates.REWRITES:
        text = text.str.replace(pattern, replacement)
    retried = read(text, rows)
    # A spreadsheet shows a date as its day number once the cell has lost its format.
    micros = np.where(retried.micros == NO_TIME, _from_excel_days(numbers), retried.micros)
    epoch = (micros == NO_TIME) & (numbers > EPOCH_SECONDS[0]) & (numbers < EPOCH_SECONDS[1])
    times.micros[rows] = np.where(epoch, _scaled(numbers, SECOND_US), micros)
    times.offsets[rows] = np.where(epoch, 0, retried.offsets)


def _from_text(
    cells: Cells, column: pl.Series, rows: Positions, options: ReadOptions, orders: _DateOrders
) -> WallTimes:
    # Each distinct time of a large file is cut only once, and so is each run of one time.
    codes, texts = distinct(column) if isinstance(column.dtype, pl.Categorical) else _runs(column)
    parts = _cut_at_colon(texts)
    (head_codes, heads), (tail_codes, tails) = distinct(parts["head"]), distinct(parts["tail"])
    head_codes, tail_codes = head_codes[codes], tail_codes[codes]
    spelt = [_parse_head(head) for head in heads]
    hours = np.array([hour for _, hour in spelt], dtype=np.int8)[head_codes]
    readings = np.array([day for day, _ in spelt], dtype=float).T
    days = _settle_order(cells, readings, heads, head_codes, rows, options, orders)

    clocks = dates.parse_clocks(tails.fill_null("00"))
    past = clocks["past"].fill_null(-1).to_numpy()
    valid = (
        ~np.isnan(days) & (past >= 0)[tail_codes] & ((hours < 24) | ((hours == 24) & (past == 0)[tail_codes]))
    )
    for half, start in (("A", 0), ("P", 12)):
        if (marked := (clocks["half"] == half).fill_null(False).to_numpy()).any():
            valid &= ~marked[tail_codes] | (hours <= 12) | (half == "P")
            hours = np.where(marked[tail_codes], hours % 12 + start, hours)
    micros = np.nan_to_num(days, copy=False).astype(np.int64)
    del days
    micros *= 24
    micros += hours
    micros *= HOUR_US
    micros += past[tail_codes]
    micros += parts["fraction"].to_numpy()[codes]
    micros[~valid] = NO_TIME
    return WallTimes(micros, clocks["offset"].fill_null(NO_OFFSET).cast(pl.Int16).to_numpy()[tail_codes])


def _runs(column: pl.Series) -> tuple[Codes, pl.Series]:
    first = column.ne_missing(column.shift()).scatter(0, True)
    return first.to_numpy().cumsum(dtype=np.int32) - 1, column.filter(first)


def _cut_at_colon(column: pl.Series) -> pl.DataFrame:
    """The `head`, the `tail`, and the `fraction` of a second, which would make every tail distinct.

    A head keeps its colon, which tells "2024 03 15" from a date and an hour.
    """
    frame, text = column.to_frame().lazy(), pl.first().cast(pl.String)
    cut = text.str.find(":", literal=True) + 1
    tail: pl.Expr = pl.when(cut > 0).then(text.str.slice(cut))
    fraction = pl.lit(0, pl.Int32)
    if frame.select(text.str.contains(r":\d\d[.,]\d").any()).collect().item():
        digits = tail.str.extract(_FRACTION, 2).str.pad_end(6, "0").str.head(6)
        tail, fraction = tail.str.replace(_FRACTION, "$1"), digits.cast(pl.Int32).fill_null(0)
    return frame.select(
        head=text.str.slice(0, cut).cast(pl.Categorical(pl.Categories.random())),
        tail=tail.cast(pl.Categorical(pl.Categories.random())),
        fraction=fraction,
    ).collect(engine="streaming")


def _parse_head(head: str | None) -> tuple[dates.Day, int]:
    if head is None:
        return dates.Day(), 0
    return dates.day_and_hour(head[:-1]) if head.endswith(":") else (dates.parse_day(head), 0)


def _settle_order(
    cells: Cells,
    readings: Floats,
    texts: pl.Series,
    codes: Codes,
    rows: Positions,
    options: ReadOptions,
    orders: _DateOrders,
) -> Floats:
    """The day of each of `rows`, or NaN. `readings` has a day for each order and each distinct text.

    The other dates, or the user, settle whether 03/04/2024 is in March or April. It is never guessed.
    """
    if options.date_order:
        told: Floats = readings[ORDERS.index(options.date_order)]
        contrary = (np.isnan(told) & ~np.isnan(readings).all(axis=0))[codes]
        if contrary.any():
            raise cells.error(
                rows[np.argmax(contrary)],
                "time",
                "is not a date in the order {order}. {remedy}",
                code="wrong_date_order",
                order=options.date_order,
                remedy=advice("Correct {date_order}, or the cell."),
            )
        return told[codes]
    # Only with dashes is a two-digit year at all likely to come first.
    undashed = ~texts.str.contains("-", literal=True).fill_null(False).to_numpy()
    readings[2, undashed & (readings[2] != readings[0])] = np.nan
    earliest, latest = np.fmin.reduce(readings), np.fmax.reduce(readings)
    days: Floats = earliest[codes]
    fits = ~np.isnan(readings)
    for order, fit in enumerate(fits):
        if (contrary := fits.any(axis=0) & ~fit).any():
            orders.possible[order, cells.files[rows[contrary[codes]]]] = False
    doubtful = where((earliest < latest)[codes])
    orders.in_doubt |= len(doubtful) > 0
    if len(doubtful) and orders.all_seen:
        files = cells.files[rows[doubtful]]
        dotted = texts.filter(earliest < latest).str.contains(r"^\s*\d+\. ?\d+\.").all()
        chosen = _orders_of_files(orders.possible, dotted)[files]
        if (chosen < 0).any():
            mixed = not orders.possible.any(axis=0).all()
            raise _ambiguous_date(cells, rows[doubtful[np.argmax(chosen < 0)]], mixed)
        days[doubtful], orders.used[files] = readings[chosen, codes[doubtful]], chosen
    return days


def _note_orders(cells: Cells, orders: Ints) -> None:
    used = np.unique(orders[orders >= 0])
    for order in used:
        names = listing([cells.tables[file].name for file in where(orders == order)])
        if len(used) > 1 or cells.is_part:
            cells.log.note(
                "Read the dates of {file} in the order {order}.",
                code="date_order",
                file=names,
                order=ORDERS[order],
            )
        else:
            cells.log.note("Read the dates in the order {order}.", code="date_order", order=ORDERS[order])


def _ambiguous_date(cells: Cells, row: int, mixed: bool) -> InputError:
    if mixed:
        problem = (
            "could start with the day or the month, and other dates put the day first in some rows and the "
            "month in others. Save them all one way."
        )
        return cells.error(row, "time", problem, code="mixed_date_orders")
    problem = "could start with the day or the month, and no other date settles it. {remedy}"
    remedy = advice("{date_order:Give}.", Option("date_order", "dmy, mdy or ymd"))
    return cells.error(row, "time", problem, code="ambiguous_date", remedy=remedy)


def _orders_of_files(possible: Bools, dotted: bool) -> Ints:
    """A file that leaves the order open follows the others, if they agree. -1 where nothing settles it."""
    shared = np.array([files.all() for files in possible])
    # No country writes the month first with dots.
    if dotted and shared[0]:
        shared[1:] = False
    fallback = np.argmax(shared) if shared.sum() == 1 else -1
    return np.where(possible.sum(axis=0) == 1, possible.argmax(axis=0), fallback)
