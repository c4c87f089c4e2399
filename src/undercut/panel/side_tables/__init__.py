"""The side files of an audit. This module has the steps that their readers share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from undercut.core.arrays import Bools
from undercut.core.errors import InputError
from undercut.core.results.base import Source
from undercut.panel.batches import BatchedFrame
from undercut.panel.formats.files import load_side_file
from undercut.panel.model import ALL, Panel, SideTable
from undercut.panel.options import ReadOptions
from undercut.panel.parsing import columns
from undercut.panel.parsing.cells import ONLY, Cells, ReadingLog
from undercut.panel.parsing.columns import Mapped, recognise_time
from undercut.panel.parsing.identity import keep_only
from undercut.panel.parsing.layout import fill_down, select, stack
from undercut.panel.parsing.names import BLANK, match_names
from undercut.panel.parsing.rows import SERIES, Rows
from undercut.panel.table import RawTable, check_lengths, listing
from undercut.panel.vocabulary import key

KINDS_OF_TIME = {"calendar": "dates", "periods": "numbered periods"}


class SideLayout(NamedTuple):
    mapped: Mapped
    costs: tuple[str, ...] = ()
    across: str | None = None
    """With several columns of costs, the field that their titles give."""


def open_side_file(
    source: Any,
    what: str,
    options: ReadOptions,
    taken: Sequence[Source],
    find: Callable[[RawTable], SideLayout],
    filled: Iterable[str] = ("time", *SERIES),
    may_be_empty: bool = False,
) -> tuple[Cells, Source | None]:
    """`filled` are the fields in which a blank may mean "as above". Elsewhere it has its own meaning."""
    loaded, log = load_side_file(source, options, find, what, taken), ReadingLog()
    frames: list[pl.DataFrame] = []
    origins: dict[str, str] = {}
    for table in loaded.tables:
        if table.frame.is_empty() and not (may_be_empty and table.header):
            raise InputError(
                "{file}: has no rows. Export {what} again, or leave the file out.",
                code="empty_file",
                file=table.name,
                what=what,
            )
        layout = find(table)
        frames.append(_long(table, layout, options, log, filled))
        origins |= {name: " + ".join(titles) for name, titles in layout.mapped.items()}
        if layout.across:
            origins |= {"cost": ", ".join(layout.costs), layout.across: "the titles of the cost columns"}
    return Cells(loaded.tables, BatchedFrame(frames), origins, log), next(iter(loaded.sources), None)


def _long(
    table: RawTable, layout: SideLayout, options: ReadOptions, log: ReadingLog, filled: Iterable[str]
) -> pl.DataFrame:
    options = options.for_table(table.name)
    keys = [title for name in filled for title in layout.mapped.get(name, ())]
    frame = fill_down(table, keys, log) if options.fill_down else table.frame
    used = {*layout.costs, *columns.used_titles(layout.mapped)}
    tested = {ONLY + key(n): (title,) for n in options.conditions() if (title := columns.named(table, n))}
    check_lengths(table, used)
    long = select(frame, layout.mapped | tested, [t for t in table.header if t not in used])
    return stack(table, long, layout.costs, layout.across, "cost") if layout.across else long


def side_columns(
    table: RawTable, options: ReadOptions, needed: Iterable[str], optional: Iterable[str]
) -> SideLayout:
    """An option that names a column of the prices also names it here, if this file has it."""
    fields, own, options = [*needed, *optional], options.own(table.name), options.for_table(table.name)
    mapped = {
        name: titles
        for name in fields
        if (wanted := getattr(options, name, None)) and (titles := columns.named_parts(table, wanted))
    }
    mapped |= {name: columns.require_named(table, name, own[name]) for name in fields if own.get(name)}
    columns.recognise(table, [name for name in fields if name != "time"], mapped)
    if "time" in fields:
        recognise_time(table, mapped)
    if missing := [name for name in needed if name not in mapped]:
        raise columns.unknown_columns(table, missing, f"Give it columns named {listing(missing)}.")
    return SideLayout(mapped)


def read_side_times(rows: Rows, options: ReadOptions, panel: Panel) -> None:
    # A panel that was read in a named zone passes it on. An offset that was merely common does not.
    zone = options.timezone or (panel.timezone if "/" in panel.timezone else None)
    rows.read_times(options.model_copy(update={"timezone": zone}))
    shared = tuple(c for c in options.only if ONLY + key(c.partition("=")[0]) in rows.cells)
    keep_only(rows, options.model_copy(update={"only": shared}))
    rows.drop_unknown_times()
    rows.warn_of_zero_dates()
    if rows.clock != panel.clock:
        raise InputError(
            "{file}: its times are {own}, but those of the prices are {prices}. Use the same kind in both.",
            code="clocks_differ",
            file=rows.cells.name,
            own=KINDS_OF_TIME[rows.clock],
            prices=KINDS_OF_TIME[panel.clock],
        )


def names_in(panel: Panel, name: str) -> list[str]:
    return sorted(panel.frame[name].unique().cast(pl.String))


def firms_in(panel: Panel) -> list[str]:
    return sorted({*names_in(panel, "seller"), *names_in(panel, "owner")})


def shared_keys(rows: Rows, panel: Panel) -> Iterator[str]:
    """The fields on which the rows can be joined to the prices. The others are removed on the way.

    If a removed field varied, its rows now conflict, and that is reported later.
    """
    for name in list(rows.names):
        if rows.names[name].codes.any() and names_in(panel, name) != [ALL]:
            yield name
        else:
            del rows.names[name]


def respell(rows: Rows, name: str, known: list[str]) -> Bools:
    """Spell the names as the prices do. Returns the rows whose name the prices lack."""
    names = rows.names[name]
    matches = match_names(known, names.used())
    if not matches:
        raise rows.cells.error(
            rows.positions[0],
            name,
            "is no {field} of the prices, nor is any other. Use their names, such as {names}.",
            code="no_names_match",
            field=name,
            names=listing(known[:3]),
        )
    changed = names.among({label for label, match in matches.items() if label != match})
    rows.enter("repaired", f"{name} spelt differently from the prices", changed)
    rows.names[name] = names.renamed(lambda label: matches.get(label, label))
    return ~names.among(matches)


def respell_unless_blank(rows: Rows, name: str, known: list[str]) -> Bools:
    """As `respell`, for a column in which a blank means any. With blanks, no other name need match."""
    names = rows.names[name]
    if names.codes.all():
        return respell(rows, name, known)
    matches = match_names(known, names.used())
    rows.names[name] = names.renamed(lambda label: matches.get(label, label))
    unknown: Bools = ~names.among(matches) & (names.codes != BLANK)
    return unknown


def refuse_unknown(rows: Rows, name: str, unknown: Bools, known: list[str]) -> None:
    """Leaving such a row out would audit its market as if the file had nothing to say about it."""
    unused = [label for label in known if label not in set(rows.names[name].used())]
    problem = "is no {field} of the prices. Spell it as they do, such as {names}, or remove its rows."
    rows.refuse(
        unknown, name, problem, code="not_in_prices", field=name, names=listing((unused or known)[:3])
    )


def side_table(rows: Rows, source: Source | None) -> SideTable:
    names = [names.to_text(name) for name, names in rows.names.items()]
    times = [rows.time_column()] if len(rows.time) else []
    frame = pl.DataFrame([*names, *times, *map(rows.number_column, rows.numbers)])
    start, end = rows.span()
    reading = rows.cells.log.reading(
        rows_read=rows.cells.rows_read,
        rows_kept=len(rows),
        start=start,
        end=end,
        columns=rows.cells.origins,
        **{f"{name}s": len(rows.names[name].used()) if name in rows.names else 0 for name in SERIES},
    )
    return SideTable(frame, source, reading, rows.cells.log.messages())
