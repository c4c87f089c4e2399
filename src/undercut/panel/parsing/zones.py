"""From wall clocks to UTC, across daylight saving."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import polars as pl

from undercut.core import scratch
from undercut.core.arrays import Bools, Ints
from undercut.core.messages import Option
from undercut.panel.dates import DAY_US, MINUTE_US, ZONE_HOURS
from undercut.panel.options import ReadOptions, advice
from undercut.panel.parsing.cells import Cells, Codes, Positions, where
from undercut.panel.parsing.times import NO_OFFSET, NO_TIME, WallTimes
from undercut.panel.vocabulary import words

# Rows count as being in time order when this share of a seller's steps go one way.
IN_ORDER = 0.9

_OFFSET_IN_TITLE = re.compile(r"(?:utc|gmt) ?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?\b", re.IGNORECASE)
_UNSURE_ZONE = re.compile(r"(?<=[\W_])([ECMP]T|[BCI]ST|CDT)(?=\W*$)", re.IGNORECASE)


def apply_zones_in_titles(cells: Cells, times: WallTimes, options: ReadOptions) -> None:
    """Times with no offset are in the zone that their column is named after, as in "TimeUTC"."""
    given = _offsets_of(options.timezone)
    titles = [own.get("time", "") for own in cells.titles]
    for title in dict.fromkeys(titles):
        minutes = _offset_in(title)
        unsure = minutes is None and not options.timezone and _UNSURE_ZONE.search(title)
        if unsure and ((times.offsets == NO_OFFSET) & (times.micros != NO_TIME)).any():
            cells.warn_of_file(
                "{file}: '{column}' was read as UTC, since {zone} has no single offset. {remedy}",
                code="ambiguous_zone",
                column=title,
                zone=unsure[0],
                remedy=advice("Name the place with {timezone}."),
            )
        # People write CET all the year round, so a zone that they name and that ever has its offset stands.
        if minutes is None or (minutes in given and (minutes or len(given) == 1)):
            continue
        naive = (times.offsets == NO_OFFSET) & cells.in_tables(
            [n for n, own in enumerate(titles) if own == title]
        )
        if (naive & (times.micros != NO_TIME)).any():
            times.offsets[naive] = minutes
            zone = _offset_text(minutes)
            cells.log.note(
                "Read '{column}' at {zone}, the zone in its title.",
                code="zone_in_title",
                column=title,
                zone=zone,
            )
            if minutes and not _OFFSET_IN_TITLE.search(title):
                remedy = advice("If its clocks follow daylight saving, name the place with {timezone}.")
                cells.warn_of_file(
                    "{file}: '{column}' was read at {zone} all the year round. {remedy}",
                    code="fixed_offset",
                    column=title,
                    zone=zone,
                    remedy=remedy,
                )


def with_place_in_title(cells: Cells, options: ReadOptions) -> ReadOptions:
    """The options with the zone that a title such as "Time (Europe/Berlin)" gives, unless they give one."""
    title = cells.origins["time"]
    named = re.search(r"[A-Z][a-z]+/[A-Z][A-Za-z_/-]+", title)
    if not named or named[0] == options.timezone or named[0] not in available_timezones():
        return options
    if options.timezone:
        cells.warn_of_file(
            "{file}: '{column}' was read in {zone}, as {option} says.",
            code="zone_overridden",
            column=title,
            zone=options.timezone,
            option=Option("timezone"),
        )
        return options
    cells.log.note(
        "Read '{column}' in {zone}, the zone in its title.", code="zone_in_title", column=title, zone=named[0]
    )
    return options.model_copy(update={"timezone": named[0]})


def _offset_in(title: str) -> int | None:
    if offset := _OFFSET_IN_TITLE.search(title):
        return int(offset[1] + "1") * (60 * int(offset[2]) + int(offset[3] or 0))
    parts = words(title)
    if any(part.endswith(("utc", "gmt")) or part.startswith(("utc", "gmt")) for part in parts):
        return 0
    hours = ZONE_HOURS.get(parts[-1].upper()) if parts[1:] else None
    return None if hours is None else int(60 * hours)


def _offsets_of(zone: str | None) -> set[int]:
    if zone is None or zone[0] in "+-":
        return {0 if zone is None else int(zone[0] + "1") * (60 * int(zone[1:3]) + int(zone[4:]))}
    shifts = (ZoneInfo(zone).utcoffset(datetime(2024, month, 1)) for month in (1, 7))
    return {int(shift.total_seconds()) // 60 for shift in shifts if shift is not None}


def _offset_text(minutes: int) -> str:
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def to_utc(cells: Cells, times: WallTimes, series: Sequence[Codes], options: ReadOptions) -> Ints:
    """`series` are the columns that tell one seller's prices for one product from the rest."""
    known = times.micros != NO_TIME
    naive, zone = known & (times.offsets == NO_OFFSET), options.timezone
    if zone is None and naive.any():
        remedy = advice("{timezone} sets another.")
        cells.log.note("Times with no zone are taken as UTC. {remedy}", code="assumed_utc", remedy=remedy)
        if (known & ~naive & (times.offsets != 0)).any():
            cells.warn(
                scratch.flatnonzero(naive),
                "time",
                "has no UTC offset, unlike other rows. {remedy}",
                code="missing_offset",
                remedy=advice("{timezone:Give}."),
            )
    is_place = zone is not None and zone[0] not in "+-"
    otherwise = 0 if is_place else _offsets_of(zone).pop()

    def shifted(micros: Ints, offsets: Ints, known: Bools) -> Ints:
        minutes = np.where(offsets == NO_OFFSET, otherwise, offsets) * known
        return micros - minutes.astype(np.int64) * MINUTE_US

    instants: Ints = scratch.rowwise(shifted, times.micros, times.offsets, known)
    if is_place and naive.any():
        rows = scratch.flatnonzero(naive)
        instants[naive] = _localise(cells, rows, scratch.take(times.micros, naive), series, options)
    return instants


def usual_zone(times: WallTimes, options: ReadOptions) -> str:
    """The zone in which to show times: the one given, or else the commonest offset."""
    if times.clock == "periods":
        return "UTC"
    if options.timezone:
        return options.timezone
    # Counted as unsigned, and then rolled into their own order.
    counts = np.roll(scratch.bincount(times.offsets.view(np.uint16), 2**16), -NO_OFFSET)
    counts[[0, -NO_OFFSET]] = 0
    return "UTC" if counts.sum() <= len(times.offsets) / 2 else _offset_text(int(counts.argmax()) + NO_OFFSET)


def _localise(
    cells: Cells, rows: Positions, wall: Ints, series: Sequence[Codes], options: ReadOptions
) -> Ints:
    def instants(micros: Ints, ambiguous: Literal["earliest", "latest"]) -> Ints:
        local = pl.Series(micros).cast(pl.Datetime("us"))
        zoned = local.dt.replace_time_zone(options.timezone, ambiguous=ambiguous, non_existent="null")
        return zoned.dt.epoch("us").fill_null(NO_TIME).to_numpy()

    try:
        first: Ints = scratch.rowwise(lambda micros: instants(micros, "earliest"), wall)
        repeated = scratch.rowwise(lambda micros, early: instants(micros, "latest") != early, wall, first)
    except pl.exceptions.PolarsError:
        raise cells.error(
            rows[0],
            "time",
            "cannot be placed in {zone}. {remedy}",
            code="time_outside_zone",
            zone=options.timezone,
            remedy=advice("Choose a nearby zone, or an offset, with {timezone}."),
        ) from None
    if (skipped := first == NO_TIME).any():
        first[skipped] = instants(wall[skipped] - DAY_US, "latest") + DAY_US
        cells.enter("repaired", "time skipped by daylight saving, moved forward", rows[skipped])
    if repeated.any():
        near = where(cells.in_tables(np.unique(cells.files[rows[repeated]]).tolist())[rows])
        rows, wall = rows[near], wall[near]
        keys = [codes[rows] for codes in series]
        later, unsettled = _second_occurrences(cells.files[rows], keys, wall, repeated[near])
        if options.repeated_hour is None:
            cells.enter("suspect", "time in a repeated daylight-saving hour", rows[unsettled])
            cells.warn(
                rows[unsettled],
                "time",
                "came twice as daylight saving ended, and the order of the rows does not say which is meant. "
                "The first was taken. {remedy}",
                code="repeated_hour",
                remedy=advice("To choose, {repeated_hour:give}.", Option("repeated_hour", "first or second")),
            )
        later |= unsettled & (options.repeated_hour == "second")
        first[near[later]] = instants(wall[later], "latest")
    return first


def _second_occurrences(
    files: Codes, series: list[Codes], wall: Ints, repeated: Bools
) -> tuple[Bools, Bools]:
    """Rows in time order show where the clock went back: in the whole file, or in one seller's rows."""
    keys = {f"key {number}": codes for number, codes in enumerate(series)}
    frame = pl.DataFrame({"file": files, **keys, "wall": wall, "repeated": repeated}).with_row_index("row")
    frame = frame.with_columns(night=pl.col("wall") // DAY_US)
    later, unsettled = np.zeros_like(repeated), repeated.copy()
    for group, whole_file in ((["file"], True), (["file", *keys], False)):
        step = pl.col("wall").diff().over(group).sign()
        steps = frame.with_columns(step=step).filter(pl.col("step") != 0, ~pl.col("repeated"))
        # A file that is sorted by seller steps back once for each, so only a perfect order will do there.
        needed = 1.0 if whole_file else IN_ORDER
        trend = pl.col("step").mean()
        directions = steps.group_by("file").agg(direction=trend.sign() * (trend.abs() >= 2 * needed - 1))
        within = [*group, "night"]
        move = (pl.col("wall").diff() * pl.col("direction")).over(within)
        turns = (
            frame.filter("repeated")
            .join(directions.filter(pl.col("direction") != 0), on="file", maintain_order="left")
            .with_columns(turn=(move < 0 if whole_file else move <= 0).fill_null(False))
            .filter(pl.col("turn").sum().over(within) == 1)
            .select("row", later=(pl.col("turn").cum_sum().over(within) == 1) == (pl.col("direction") > 0))
        )
        settled = turns["row"].to_numpy()
        fresh = unsettled[settled]
        later[settled[fresh]] = turns["later"].to_numpy()[fresh]
        unsettled[settled] = False
    return later, unsettled
