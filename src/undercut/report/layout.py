"""A document as plain data, with the layout decisions that the HTML and PDF templates share."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, is_dataclass
from itertools import groupby
from typing import Any

from undercut.core.messages import TERMINAL, Interface
from undercut.core.releases import VERSION
from undercut.core.text import printable
from undercut.report.document import (
    Arrows,
    Block,
    Bullets,
    Cell,
    Code,
    Document,
    Facts,
    Figure,
    Grid,
    Section,
    Table,
    Tiles,
)
from undercut.report.drawing import Chart
from undercut.report.formats import keep_in_order

FIRST_ROWS = 25
"""How much of a searchable table is shown before any search, and printed."""
SHORT_CELL = 24

_FIGURE = re.compile(
    r"([<>≤≥] ?)?[−+-]?\d[\d,.:]*(%\*?| [a-z]+)?( [(\[].*[)\]]| (to|of) [−+-]?\d[\d,.]*(%| h)?)?|–|"
)

Node = dict[str, Any]


@dataclass(frozen=True)
class Figures:
    """One wide figure, or narrow ones that share rows."""

    items: Sequence[Figure]
    wide: bool


def cell_text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else cell.text


def numeric_columns(table: Table) -> list[bool]:
    rows = table.rows[:FIRST_ROWS] if table.searchable else table.rows
    return [
        index >= table.text_columns and all(_FIGURE.fullmatch(cell_text(row[index])) for row in rows)
        for index in range(len(table.columns))
    ]


def _prose_columns(table: Table) -> list[bool]:
    """Those with text long enough to wrap."""
    rows = table.rows[:FIRST_ROWS] if table.searchable else table.rows
    return [
        not numeric and any(len(cell_text(row[index])) > SHORT_CELL for row in rows)
        for index, numeric in enumerate(numeric_columns(table))
    ]


def is_empty(block: Block) -> bool:
    match block:
        case Section():
            return all(is_empty(inner) for inner in block.blocks)
        case Bullets() | Tiles() | Arrows():
            return not block.items
        case Facts() | Table() | Grid():
            return not block.rows
    return False


def lay_out(
    document: Document, draw: Callable[[Chart], Node], all_rows: bool, interface: Interface = TERMINAL
) -> Node:
    """Each block becomes a dict whose `type` is its class's name in lower case.

    `interface` words the messages among its texts, so that the app can name controls in place of flags.
    """

    def plain(value: Any) -> Any:
        if isinstance(value, str):
            return keep_in_order(printable(interface.word(value)))
        if isinstance(value, Code):  # it may be copied into a shell, so it gains no invisible mark
            return {"type": "code", "text": printable(value.text)}
        if isinstance(value, Chart):
            return draw(value) | {"legend": plain(value.legend)}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        if not is_dataclass(value):
            return value
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
        for name in {"summary", "sections", "blocks"} & parts.keys():
            parts[name] = _arrange(parts[name])
        if isinstance(value, Table):
            parts |= {
                "numeric": numeric_columns(value),
                "prose": _prose_columns(value),
                "total": len(value.rows),
            }
            if value.searchable and not all_rows:
                parts |= {"rows": value.rows[:FIRST_ROWS], "keywords": ()}
        return {"type": type(value).__name__.lower()} | {name: plain(part) for name, part in parts.items()}

    laid_out: Node = plain(document)
    return laid_out | {"release": VERSION}


def _arrange(blocks: Iterable[Block]) -> list[Block | Figures]:
    arranged: list[Block | Figures] = []
    present = (block for block in blocks if not is_empty(block))
    for narrow, run in groupby(present, lambda block: isinstance(block, Figure) and not block.chart.wide):
        if narrow:
            arranged.append(Figures([block for block in run if isinstance(block, Figure)], wide=False))
        else:
            arranged += [Figures([block], wide=True) if isinstance(block, Figure) else block for block in run]
    return arranged
