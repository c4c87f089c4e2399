"""The `table` option as a whole: which files it sends to which role, and when to suggest it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from undercut.core.errors import InputError
from undercut.core.messages import Option
from undercut.panel.formats.files import table_names
from undercut.panel.formats.frames import is_frame
from undercut.panel.formats.inputs import InputFile, input_name, inputs_of, with_folders_listed
from undercut.panel.model import Panel
from undercut.panel.options import ReadOptions, TableOptions, advice, covers, table_key
from undercut.panel.table import listing

PRICES, IGNORE = "prices", "ignore"


def assign_roles(
    data: Any, options: ReadOptions, side: Mapping[str, Any]
) -> tuple[Any, ReadOptions, dict[str, Any]]:
    """The prices, the options and the side files, once each file is listed under the roles of its tables.

    The options lose their folders and the files that are ignored, so that a result can record them.
    """
    side = {role: source for role, source in side.items() if source is not None}
    data = _without_side_files(with_folders_listed(data), side.values())
    if not options.table:
        return data, options, side
    given = [] if isinstance(data, Panel) or is_frame(data) else inputs_of(data, "the prices")
    files = [InputFile.of(source) for source in side.values() if isinstance(source, str | os.PathLike)]
    options = _without_folders(options, [one for one in (*given, *files) if isinstance(one, InputFile)])
    prices: list[Any] = []
    seen, used = [], [f"the {role}" for role in (PRICES, *side)]
    for position, one in enumerate([*given, *files], 1):
        names = table_names(one) if isinstance(one, InputFile) else [input_name(one, position)]
        roles = {options.role_of(name) or PRICES for name in names} - {IGNORE}
        if not isinstance(one, InputFile) and (roles != {PRICES} or len(prices) < position - 1):
            # A frame is known by its place in the list, which must not change.
            raise InputError(
                "{file}: in a list with frames, give side tables by their own keywords, such as costs=.",
                code="frame_with_role",
                file=names[0],
            )
        # A workbook that also holds a side table must not be left out of its folder by a second call.
        one = replace(one, in_folder=False) if isinstance(one, InputFile) else one
        seen += names
        used += names if roles else []
        prices += [one] if PRICES in roles and position <= len(given) else []
        # A watch's kept list of sellers may lie in an old file, beside old costs.
        for role in sorted(roles - {PRICES}) if position <= len(given) or not options.in_pieces else ():
            _check_one_file(role, side.setdefault(role, one), one)
    if not options.in_pieces:
        _check_keys(options, seen, used)
    if given and not prices:
        raise InputError(
            "No table is left to hold the prices. {remedy}",
            code="no_prices",
            remedy=advice("Give one the role 'prices' with {table}."),
        )
    kept = {key: own for key, own in options.table.items() if any(covers(key, name) for name in used)}
    options = options if options.in_pieces else options.model_copy(update={"table": kept})
    return prices if given else data, options, side


def _without_side_files(data: Any, side: Iterable[Any]) -> Any:
    """A folder of prices may hold a side file too."""
    others = {Path(one).resolve() for one in side if isinstance(one, str | os.PathLike)}
    if not (others and isinstance(data, list)):
        return data
    return [
        one
        for one in data
        if not (isinstance(one, InputFile) and one.in_folder and one.path.resolve() in others)
    ]


def _without_folders(options: ReadOptions, files: list[InputFile]) -> ReadOptions:
    """A table may be named by the path that was typed for its file."""
    tables: dict[str, dict[str, Any]] = {}
    for key, own in options.table.items():
        typed = Path(key)
        for file in (
            file for file in files if file.path.parent != Path() and typed.is_relative_to(file.path)
        ):
            if any(other.path != file.path and other.name == file.name for other in files):
                raise InputError(
                    "{file}: two files have this name, so they cannot have different options. Rename one.",
                    code="same_name",
                    file=file.name,
                )
            key = (file.name / typed.relative_to(file.path)).as_posix()
        tables[key] = tables.get(key, {}) | own
    return options.model_copy(update={"table": tables})


def _check_one_file(role: str, first: Any, other: Any) -> None:
    names = [
        table_key(input_name(one)) if isinstance(one, str | os.PathLike) else "a frame"
        for one in (first, other)
    ]
    if names[0] != names[1]:
        raise InputError(
            "{file}: holds {what}, and so does {other}. Give {what} as one file.",
            code="one_file_needed",
            file=names[1],
            other=names[0],
            what=f"the {role}",
        )


def _check_keys(options: ReadOptions, seen: list[str], used: list[str]) -> None:
    for key in options.table:
        if not any(covers(key, name) for name in (*seen, *used)):
            raise InputError(
                "{option}: no table is called '{name}'. The tables are {names}.",
                code="no_such_table",
                option=Option("table"),
                name=key,
                names=listing(dict.fromkeys(seen or ["the prices"])),
            )


@contextmanager
def own_options_offered(data: Any) -> Iterator[None]:
    """Where one of several tables needs an option, says how to give it to that table alone."""
    try:
        yield
    except InputError as problem:
        name = problem.values.get("file")
        asked = [option.key for option in problem.message.options if option.key in TableOptions.model_fields]
        if not (asked and isinstance(name, str)) or isinstance(data, Panel):
            raise
        key = table_key(name)
        if "/" not in key and not inputs_of(data, "the prices")[1:]:
            raise
        remedy = advice(
            "To set an option for this table alone, {table:give}.",
            Option("table", value=f"{key}:{asked[-1] if problem.code == 'files_differ' else asked[0]}=..."),
        )
        role = advice(
            "If it holds no prices, take it out, or give its role, as in {table}.",
            Option("table", value=f"{key}:role=costs"),
        )
        offered = problem.offering(remedy)
        raise (
            offered.offering(role) if problem.code in ("unknown_columns", "no_column") else offered
        ) from None
