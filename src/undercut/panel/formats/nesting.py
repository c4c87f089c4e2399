"""From nested JSON values to flat records."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from undercut.panel.dates import looks_like_date
from undercut.panel.vocabulary import PRICE_NAMES, SYNONYMS, bare_key

Record = dict[Any, Any]
Keys = tuple[str, ...]
Rank = Callable[[Keys, Sequence[Record]], int]
"""How surely the list at these keys holds the prices. At 0 it is not unpacked."""

PATH = None
"""The field of a flat record that holds the keys leading to it, list by list. JSON has no such name."""
OUTER = "outer "
"""Starts the title of a record's own price, where the rows of its list have one of the same name."""

_OF_A_HISTORY = frozenset().union(*SYNONYMS["time"], *SYNONYMS["seller"])


def is_flat(values: Iterable[Any]) -> bool:
    return not any(isinstance(value, dict | list) for value in values)


def flatten(record: Record, rank: Rank, outer_price: bool) -> list[Record]:
    """Nested fields become outer.inner. Each record of the best list gives a row, with the outer fields.

    Lists that are like the best, such as one for each seller, are all read. With `outer_price`, a list
    that would hide its record's price is not.
    """
    if is_flat(record.values()):
        return [record]
    fields = dict(_fields(record, ()))
    lists = {
        keys: [row for item in items if isinstance(item, dict) for row in flatten(item, rank, outer_price)]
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
        flat += [outer | hidden | row | {PATH: (keys, *row.get(PATH, ()))} for row in rows]
    return flat or [beside.get((), {})]


def _hidden_price(outer: Record, row: Record) -> Record:
    """A list with no times or sellers of its own may hold other prices than its record's, as of shipping."""
    hidden = [title for title in outer.keys() & row.keys() if title and bare_key(title) in PRICE_NAMES]
    if not hidden or any(
        title and (bare_key(title) in _OF_A_HISTORY or looks_like_date(str(cell)))
        for title, cell in row.items()
    ):
        return {}
    return {OUTER + title: outer[title] for title in sorted(hidden) if outer[title] is not None}


def _fields(record: Record, keys: Keys) -> Iterator[tuple[Keys, Any]]:
    for title, value in record.items():
        if isinstance(value, dict):
            yield from _fields(value, (*keys, title))
        else:
            yield (*keys, title), value


def _overlap(one: Record, other: Record) -> bool:
    titles = other.keys() - {PATH}
    return len(one.keys() & titles) > len(titles) / 2


def _fields_by_branch(fields: dict[Keys, Any], lists: Iterable[Keys]) -> dict[Keys, Record]:
    """A field beside one of several lists, such as a seller's brand, belongs to that list's rows alone."""
    branches = [{keys[:n] for n in range(len(keys))} for keys in lists]
    private = set().union(*branches) - set.intersection(*branches) if branches else set()
    beside: dict[Keys, Record] = {}
    for keys, value in fields.items():
        depth = next((n for n in range(len(keys) - 1, 0, -1) if keys[:n] in private), 0)
        beside.setdefault(keys[:depth], {})[".".join(keys[depth:])] = value
    return beside


def key_levels(records: Sequence[Record], in_full: bool) -> dict[str, list[str | None]]:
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


def header_and_rows(value: Record) -> list[Any] | None:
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


def as_records(value: Any, names: Sequence[str], axis: Record | None = None) -> Any:
    """The value with every other way of writing a table turned into a list of records.

    Those are bare rows, whose cells get `names`; objects keyed by name or by date; and lists of one length,
    which may share an `axis` of dates further out.
    """
    if isinstance(value, list):
        if value and all(isinstance(row, list) and is_flat(row) for row in value):
            titles = [*names, *(f"column {n + 1}" for n in range(len(names), max(map(len, value))))]
            return [dict(zip(titles, row, strict=False)) for row in value]
        return [as_records(item, names, axis) for item in value]
    if not isinstance(value, dict):
        return value
    if table := header_and_rows(value):
        rows = [dict(zip(table[0], row, strict=False)) for row in table[1:]]
        return {title: v for title, v in value.items() if not isinstance(v, list)} | {"rows": rows}
    if is_flat(value.values()):
        dated = all(map(looks_like_date, value))
        return [{"date": day, "value": cell} for day, cell in value.items()] if dated else value
    columns = {title: v for title, v in value.items() if isinstance(v, list) and v and is_flat(v)}
    if len(columns) == 1 and all(looks_like_date(str(cell)) for cell in next(iter(columns.values()))):
        axis, columns = columns, {}
    inner = {title: as_records(item, names, axis) for title, item in value.items()}
    columns = (axis or {}) | columns if columns else {}
    if len(columns) > 1 and len(set(map(len, columns.values()))) == 1:
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return {title: v for title, v in inner.items() if title not in columns} | {"rows": rows}
    if all(isinstance(item, dict) for item in value.values()):
        return {t: [v] if isinstance(v, dict) and is_flat(v.values()) else v for t, v in inner.items()}
    return inner
