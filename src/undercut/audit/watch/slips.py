"""Refusing a file that would spoil the history: one that is misdated, or in another unit.

Holding its rows back is not enough, since they would be used once the watch reached their dates. A stray
row or two is no reason to stop a watch that nobody attends.
"""

from datetime import date

import numpy as np
import polars as pl

from undercut.audit.watch.state import State
from undercut.core.errors import InputError
from undercut.core.messages import Option

FEWEST = 3
"""Of rows, or of days. Fewer show no pattern."""
DAYS_AHEAD = 7
"""Some prices are published before they apply."""
OTHER_UNIT = 30
DAYS_COMPARED, QUARTER, YEAR = 14, 92, 365

_DAY = pl.col("day")


def check_slips(state: State, rows: pl.DataFrame, today: date) -> None:
    """`rows` are a call's, with their `key` and `fate`. The state does not hold them yet."""
    new = rows.filter(pl.col("fate") != "repeated")
    if new.height < FEWEST:
        return
    if not state.header.numbered:
        _check_date_order(state, new)
        _check_future(state, new, today)
        _check_year(state, new)
    if state.tables["days"].height:
        _check_unit(state, new)
        _check_overlap(state, rows, new)


def _check_date_order(state: State, new: pl.DataFrame) -> None:
    """A week that is read the wrong way round falls on one day of several months."""
    dates = new["day"].unique().sort().cast(pl.Date)
    steps = np.diff(state.tables["days"]["day"].unique().sort())
    is_frequent = len(steps) > 0 and np.median(steps) < 7
    days, years = dates.dt.day().unique(), dates.dt.year().unique()
    if is_frequent and len(dates) >= FEWEST and len(days) == len(years) == 1 and days[0] <= 12:
        raise InputError(
            "These prices fall on day {day} of each month from {first} to {last}, so their day and month "
            "seem to be swapped. Correct them, or check {option}.",
            code="swapped_dates",
            day=days[0],
            first=str(dates[0]),
            last=str(dates[-1]),
            option=Option("date_order"),
        )


def _check_future(state: State, new: pl.DataFrame, today: date) -> None:
    """Simulated prices may run on into the future, and those that are years away are simply held back."""
    ahead = new.filter((today - date(1970, 1, 1)).days + DAYS_AHEAD < _DAY)["day"].sort()
    if ahead.n_unique() < FEWEST and 2 * len(ahead) <= new.height:
        return
    days = np.union1d(state.tables["days"]["day"], new["day"])
    if (days < ahead[0]).any() and DAYS_COMPARED < ahead[0] - days[days < ahead[0]][-1] <= 2 * YEAR:
        raise InputError(
            "Some prices are dated in the future, from {first} to {last}. Correct their dates.",
            code="future_dates",
            first=state.day_label(ahead[0]),
            last=state.day_label(ahead[-1]),
        )


def _check_year(state: State, new: pl.DataFrame) -> None:
    """When old files are given, next year's date need not be in the future."""
    days, held = new["day"].unique().sort(), state.tables["days"]["day"].sort()
    before = held.filter(held < days[0])
    is_short = len(days) >= FEWEST and days[-1] - days[0] <= QUARTER
    if is_short and len(before) and abs(days[0] - before[-1] - YEAR) <= DAYS_COMPARED:
        raise InputError(
            "These prices begin on {first}, a year after the last ones, of {last}. Check the year. If it "
            "is right, give the months in between first, or start a new watch.",
            code="year_skipped",
            first=state.day_label(days[0]),
            last=state.day_label(before[-1]),
        )


def _check_unit(state: State, new: pl.DataFrame) -> None:
    days = state.tables["days"].select(_DAY.unique())
    nearest = days.sort((_DAY - new["day"].min()).abs(), "day").head(DAYS_COMPARED)["day"]
    usual = state.read_keyed(nearest).group_by("key").agg(usual=pl.median("price"))
    known = new.join(usual, "key", maintain_order="left")
    apart = known.filter(~(pl.col("price") / pl.col("usual")).is_between(1 / OTHER_UNIT, OTHER_UNIT))
    if apart.height >= FEWEST and 2 * apart.height > known.height:
        row = apart.row(0, named=True)
        raise InputError(
            "These prices are in another unit than the watch's: {seller} has {price} where it usually had "
            "{usual}. Convert them, and give the file again.",
            code="unit_changed",
            seller=row["seller"],
            price=f"{row['price']:.10g}",
            usual=f"{row['usual']:.4g}",
        )


def _check_overlap(state: State, rows: pl.DataFrame, new: pl.DataFrame) -> None:
    """Two true exports of one day have times in common, unless the day was cut between them."""
    shared = rows.filter(pl.col("fate") != "added")["day"].unique()
    own = new.filter(~_DAY.is_in(shared.implode())).select("key", "day").unique()
    days = own.join(state.read_keyed(own["day"]), ["key", "day"], "semi")["day"].unique().sort()
    if len(days) >= FEWEST and 2 * len(days) > new["day"].n_unique():
        raise InputError(
            "The watch already has these sellers' prices from {first} to {last}, and these share no time "
            "with them, so one file seems to be misdated. Check the year. If both are right, give them "
            "together.",
            code="dates_taken",
            first="period " * state.header.numbered + state.day_label(days[0]),
            last=state.day_label(days[-1]),
        )
