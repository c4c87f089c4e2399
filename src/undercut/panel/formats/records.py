"""JSON and JSON Lines, and how nested values become flat records."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from undercut.core.errors import InputError
from undercut.core.messages import Message, Option
from undercut.panel import limits
from undercut.panel.batches import TYPED
from undercut.panel.dates import looks_like_date
from undercut.panel.formats import Format
from undercut.panel.options import ReadOptions, advice
from undercut.panel.table import (
    OUTER,
    ROWS_SEARCHED,
    RawTable,
    TableCheck,
    damaged,
    empty_table,
    find_header,
    make_table,
)
from undercut.panel.vocabulary import PRICE_NAMES, SYNONYMS, bare_key, key, words

_START = re.compile(rb'\s*(?:(?:```|//|#).*\n\s*){0,9}(\{\s*["}]|\[\s*([\[{]|\]\s*$)|\["[^"]*"\s*,)')
_BETWEEN_VALUES = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder(
    parse_float=lambda digits: digits + TYPED, parse_int=str, parse_constant=str, strict=False
)
_ROW_NUMBER = re.compile(r"\d{1,9}")
_LAYOUTS = (
    "If this JSON's layout is not one of records, rows, columns, or those nested under keys, "
    "save it as a list of records, one for each price."
)

Fields = dict[Any, Any]
Keys = tuple[str, ...]
Rank = Callable[[Keys, Sequence[Fields]], int]
"""How surely the list at these keys holds the prices. At 0 it is not unpacked."""
PATH = None
"""The field of a flat record that holds the keys leading to it, list by list. JSON has no such name."""
_OF_A_HISTORY = frozenset().union(*SYNONYMS["time"], *SYNONYMS["seller"])


def is_json(data: bytes) -> bool:
    return _START.match(data) is not None


def read_json(name: str, data: bytes, options: ReadOptions, check: TableCheck) -> list[RawTable]:
    """The first way of reading that passes `check`. A row's number is its position among the records."""
    limits.check_size(name, len(data), limits.MAX_DOCUMENT_BYTES)
    problems = []
    try:
        for table in _readings(name, list(_values(data.decode())), options):
            try:
                if not table.frame.is_empty():
                    check(table)
                    return [table]
            except InputError as problem:
                problems.append((table.frame.height, problem.message))
    except json.JSONDecodeError as error:
        raise InputError(
            "{file}, line {line}, character {character}: is not valid JSON ({cause}). "
            "Correct it, or export the file again.",
            code="invalid_json",
            file=name,
            line=error.lineno,
            character=error.colno,
            cause=error.msg,
        ) from None
    except (RecursionError, UnicodeError):
        raise damaged(name, "JSON records") from None
    if not problems and not re.search(rb"\d", data):
        return [empty_table(name)]
    no_records = Message("{file}: has no records.", code="empty_file", file=name)
    rows, longest = max(problems, key=lambda pair: pair[0], default=(0, no_records))
    raise InputError(longest if rows > 1 else longest.followed_by(_LAYOUTS))


def _readings(name: str, values: list[Any], options: ReadOptions) -> Iterator[RawTable]:
    """The plainest first, so that an object within a record is taken as fields before it is as rows."""
    items = _items(values[0]) if len(values) == 1 else values
    if items and all(isinstance(item, list) and not any(isinstance(c, dict) for c in item) for item in items):
        yield _from_rows(name, items, options)
        return
    yield from _unpacked(name, items, options, as_written=True)
    yield from _unpacked(name, _as_records(values, options.columns), options, as_written=False)


def _unpacked(name: str, items: list[Any], options: ReadOptions, as_written: bool) -> Iterator[RawTable]:
    """With only the lists that hold prices unpacked, and then with the largest lists."""
    wanted = {bare_key(title) for title in options.price} or PRICE_NAMES
    outer_price = any(title.startswith(OUTER) for title in options.price)

    def holds_prices(keys: Keys, rows: Sequence[Fields]) -> int:
        titles = {title for row in rows for title in row} - {PATH}
        named = [title for title in titles if bare_key(title) in wanted]
        if any(re.search(r"\d", str(row.get(title))) for row in rows for title in named):
            return 2
        return any(PRICE_NAMES & set(words(title)) for title in (*keys, *titles))

    def flat(rank: Rank) -> list[Fields]:
        records = (record for item in items for record in (item if isinstance(item, list) else [item]))
        return [
            row
            for record in records
            if isinstance(record, dict)
            for row in _flatten(record, rank, outer_price)
        ]

    priced = flat(holds_prices)
    if holds_prices((), priced) or any(PATH in row for row in priced):
        table = _from_records(name, priced, as_written)
        warnings = (
            Message(
                "{file}: '{column}' is both in the records and in a list within them, "
                "and the list's was read. {remedy}",
                code="nested_price",
                file=name,
                column=title,
                remedy=advice("For the records' own, {price:give}.", Option("price", value=OUTER + title)),
            )
            for title in table.header
            if bare_key(title) in wanted and OUTER + title in table.header
        )
        yield replace(table, warnings=tuple(warnings))
    largest = flat(lambda keys, rows: 1)
    table = _from_records(name, largest, as_written)
    if len(largest) > len(priced) and holds_prices((), priced) == 2:
        warning = Message(
            "{file}: the price lies outside the list that gives the rows, so they all share it. {remedy}",
            code="shared_price",
            file=name,
            remedy=advice("If the list has prices of its own, name them with {price}."),
        )
        table = replace(table, warnings=(warning,))
    yield table


def _values(text: str) -> Iterator[Any]:
    position = 0
    while (gap := _BETWEEN_VALUES.match(text, position)) and gap.end() < len(text):
        value, position = _DECODER.raw_decode(text, gap.end())
        yield value


def _items(document: Any) -> list[Any]:
    """The document's records or rows, also when it is laid out by column, as pandas can write it."""
    if isinstance(document, list):
        return document
    if rows := _header_and_rows(document):
        return rows
    columns = list(document.values())
    if len(columns) > 1 and all(isinstance(column, dict) and _is_flat(column.values()) for column in columns):
        index = dict.fromkeys(label for column in columns for label in column)
        keyed = not all(map(_ROW_NUMBER.fullmatch, index))
        return [
            {title: column.get(label) for title, column in document.items()} | {PATH: ((label,),) * keyed}
            for label in index
        ]
    if all(isinstance(c, list) and len(c) == len(columns[0]) and _is_flat(c) for c in columns):
        return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]
    return [document]


def _from_records(name: str, records: list[Fields], as_written: bool) -> RawTable:
    spellings: dict[str, list[str]] = {}
    for title in dict.fromkeys(title for record in records for title in record if title is not PATH):
        spellings.setdefault(key(title), []).append(title)
    limits.check_columns(name, len(spellings))
    limits.check_size(name, 16 * len(spellings) * len(records), limits.MAX_BYTES)
    if not spellings:
        return empty_table(name)
    columns: list[tuple[str, list[Any]]] = list(_key_levels(records, as_written).items())
    levels = tuple(title for title, _ in columns)
    for titles in spellings.values():
        # Records may spell one field differently. Two spellings within a record are two fields.
        apart = len(titles) > 1 and any(sum(title in record for title in titles) > 1 for record in records)
        for group in [[title] for title in titles] if apart else [titles]:
            columns.append((group[0], [next((r[t] for t in group if t in r), None) for r in records]))
    body = {
        str(n): pl.Series(list(map(_text, cells)), dtype=pl.String) for n, (_, cells) in enumerate(columns)
    }
    table = make_table(name, [_text(title) for title, _ in columns], pl.DataFrame(body), 1)
    return replace(table, levels=levels)


def _from_rows(name: str, items: list[list[Any]], options: ReadOptions) -> RawTable:
    width = max(map(len, items))
    limits.check_columns(name, width)
    rows = [[*map(_text, item), *[None] * (width - len(item))] for item in items]
    header = find_header(name, rows[:ROWS_SEARCHED], options)
    schema = {str(position): pl.String for position in range(width)}
    body = pl.DataFrame(rows[header.skipped :], schema=schema, orient="row")
    return make_table(name, header.names, body, header.skipped + 1).noting(*header.notes)


def _text(value: Any) -> str | None:
    # JSON can spell half a surrogate pair, which no text holds.
    return None if value is None else str(value).encode(errors="replace").decode()


def _is_flat(values: Iterable[Any]) -> bool:
    return not any(isinstance(value, dict | list) for value in values)


def _flatten(record: Fields, rank: Rank, outer_price: bool) -> list[Fields]:
    """Nested fields become outer.inner. Each record of the best list gives a row, with the outer fields.

    Lists that are like the best, such as one for each seller, are all read. With `outer_price`, a list
    that would hide its record's price is not.
    """
    if _is_flat(record.values()):
        return [record]
    fields = dict(_fields(record, ()))
    lists = {
        keys: [row for item in items if isinstance(item, dict) for row in _flatten(item, rank, outer_price)]
        for keys, items in fields.items()
        if isinstance(items, list)
    }
    scores = {keys: (rank(keys, rows), sum(map(len, rows))) for keys, rows in lists.items() if rows}
    best = max(scores, key=scores.__getitem__, default=None)
    alike = {}
    if best and scores[best][0]:
        alike = {
            keys: rows
            for keys, rows in lists.items()
            if (scores[keys][0] and _overlap(rows[0], lists[best][0]) if rows else len(keys) == len(best))
        }
    beside = _fields_by_branch({keys: value for keys, value in fields.items() if keys not in lists}, alike)
    flat = []
    for keys, rows in alike.items():
        outer = {title: v for n in range(len(keys)) for title, v in beside.get(keys[:n], {}).items()}
        hidden = _hidden_price(outer, rows[0]) if rows else {}
        if hidden and outer_price:
            return [outer | hidden]
        shared = [t for t in outer if rows and t and t in rows[0] and bare_key(t) not in PRICE_NAMES]
        shared = [t for t in shared if not looks_like_date(str(outer[t]))]
        hidden |= {OUTER + t: outer[t] for t in shared if any(row.get(t) != outer[t] for row in rows)}
        flat += [outer | hidden | row | {PATH: (keys, *row.get(PATH, ()))} for row in rows]
    return flat or [beside.get((), {})]


def _hidden_price(outer: Fields, row: Fields) -> Fields:
    """A list with no times or sellers of its own may hold other prices than its record's, as of shipping."""
    hidden = [title for title in outer.keys() & row.keys() if title and bare_key(title) in PRICE_NAMES]
    if not hidden or any(
        title and (bare_key(title) in _OF_A_HISTORY or looks_like_date(str(cell)))
        for title, cell in row.items()
    ):
        return {}
    return {OUTER + title: outer[title] for title in sorted(hidden) if outer[title] is not None}


def _fields(record: Fields, keys: Keys) -> Iterator[tuple[Keys, Any]]:
    for title, value in record.items():
        if isinstance(value, dict):
            yield from _fields(value, (*keys, title))
        else:
            yield (*keys, title), value


def _overlap(one: Fields, other: Fields) -> bool:
    titles = other.keys() - {PATH}
    return len(one.keys() & titles) > len(titles) / 2


def _fields_by_branch(fields: dict[Keys, Any], lists: Iterable[Keys]) -> dict[Keys, Fields]:
    """A field beside one of several lists, such as a seller's brand, belongs to that list's rows alone."""
    branches = [{keys[:n] for n in range(len(keys))} for keys in lists]
    private = set().union(*branches) - set.intersection(*branches) if branches else set()
    beside: dict[Keys, Fields] = {}
    for keys, value in fields.items():
        depth = next((n for n in range(len(keys) - 1, 0, -1) if keys[:n] in private), 0)
        beside.setdefault(keys[:depth], {})[".".join(keys[depth:])] = value
    return beside


def _key_levels(records: Sequence[Fields], in_full: bool) -> dict[str, list[str | None]]:
    """A column for each level of keys that tells records apart: `key 1`, `key 2` and so on.

    Where the last level does that alone, the one column is `key`. `in_full` spells it as a nested field is
    spelt, as in "data.Alder".
    """
    paths = [record.get(PATH, ()) for record in records]
    steps = {path: [(step, keys) for keys in path for step in keys] for path in set(paths)}
    levels = [
        {path: own[n] if n < len(own) else (None, ()) for path, own in steps.items()}
        for n in range(max(map(len, steps.values()), default=0))
    ]
    levels = [level for level in levels if len({step for step, _ in level.values()} - {None}) > 1]
    columns = {f"key {n}": [level[path][0] for path in paths] for n, level in enumerate(levels, 1)}
    if not levels or any("key" in record for record in records):
        return columns
    last = levels[-1]
    if levels[1:] and not (in_full and len({step for step, _ in last.values()}) == len(last)):
        return columns
    names = {path: ".".join(keys) or None if in_full else step for path, (step, keys) in last.items()}
    return (columns if levels[1:] else {}) | {"key": [names[path] for path in paths]}


def _header_and_rows(value: Fields) -> list[Any] | None:
    """The names and then the rows, if the object has a list of rows and a list with a name for each cell."""
    lists = [items for items in value.values() if isinstance(items, list) and items]
    for rows in (items for items in lists if all(isinstance(row, list) for row in items)):
        for items in lists:
            names = [item.get("name", item.get("id")) if isinstance(item, dict) else item for item in items]
            if len(names) == max(map(len, rows)) and all(
                isinstance(name, str) and not (name[:1].isdigit() or name[:1] == "-") for name in names
            ):
                return [names, *rows]
    return None


def _as_records(value: Any, names: Sequence[str], axis: Fields | None = None) -> Any:
    """The value with every other way of writing a table turned into a list of records.

    Those are bare rows, whose cells get `names`; objects keyed by name or by date; and lists of one length,
    which may share an `axis` of dates further out.
    """
    if isinstance(value, list):
        if value and all(isinstance(row, list) and _is_flat(row) for row in value):
            titles = [*names, *(f"column {n + 1}" for n in range(len(names), max(map(len, value))))]
            return [dict(zip(titles, row, strict=False)) for row in value]
        return [_as_records(item, names, axis) for item in value]
    if not isinstance(value, dict):
        return value
    if table := _header_and_rows(value):
        rows = [dict(zip(table[0], row, strict=False)) for row in table[1:]]
        return {title: v for title, v in value.items() if not isinstance(v, list)} | {"rows": rows}
    if _is_flat(value.values()):
        dated = all(map(looks_like_date, value))
        return [{"date": day, "value": cell} for day, cell in value.items()] if dated else value
    columns = {title: v for title, v in value.items() if isinstance(v, list) and v and _is_flat(v)}
    if len(columns) == 1 and all(looks_like_date(str(cell)) for cell in next(iter(columns.values()))):
        axis, columns = columns, {}
    inner = {title: _as_records(item, names, axis) for title, item in value.items()}
    columns = (axis or {}) | columns if columns else {}
    if len(columns) > 1 and len(set(map(len, columns.values()))) == 1:
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return {title: v for title, v in inner.items() if title not in columns} | {"rows": rows}
    if all(isinstance(item, dict) for item in value.values()):
        return {t: [v] if isinstance(v, dict) and _is_flat(v.values()) else v for t, v in inner.items()}
    return inner


FORMAT = Format("JSON", is_json, read_json, text=True)
