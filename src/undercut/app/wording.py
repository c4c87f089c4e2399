"""Messages and reports as the app shows them. Where the terminal names a flag, the app names a control.

Text that has no code, such as a message that an earlier release stored, is shown as it is.
"""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime, time
from functools import partial
from pathlib import Path
from typing import Any

from undercut.app.chart_worker import defer_chart
from undercut.app.controls import CONTROLS
from undercut.core.messages import Interface, Message, Option
from undercut.core.results.base import Reading
from undercut.core.text import day, is_period
from undercut.panel.parsing.identity import EXCLUDED
from undercut.report.audit.words import REPLAY_COMMAND, VERIFY_COMMAND
from undercut.report.document import Block, Document
from undercut.report.layout import Node, lay_out

_VERBS = {"switch": "tick", "file": "add"}
"""What a user does with each kind of control. Every other kind is set."""
_DATE_ORDERS = {"dmy": "day, month, year", "mdy": "month, day, year", "ymd": "year, month, day"}
_OWN_TEMPLATES = {
    "give_option": "{option:Give}.",
    "give_public_key": "{option:Give}, whose name ends in .pub.",
    "radius_without_places": "{radius} needs the sellers' places. {sellers:Give}, with latitude and "
    "longitude columns.",
}
"""By code, for messages whose sentence would not read well with a control in place of the flag."""


class AppInterface(Interface):
    """Paths inside `folder`, the app's own, are cut down to the part that the user knows."""

    def __init__(self, folder: Path | None = None) -> None:
        inner = r"[/\\](app[/\\]\d+[/\\](files|cache)[/\\]\w+[/\\])?"
        self._hidden_folders = folder and re.compile(re.escape(str(folder)) + inner)

    def offers(self, option: Option) -> bool:
        return option.key in CONTROLS

    def option(self, option: Option, verb: str) -> str:
        control = CONTROLS.get(option.key)
        label = f"“{control.label if control else option.key.replace('_', ' ')}”"
        if not verb:
            return label
        action = _VERBS.get(control.widget if control else "", "set")
        value = "" if option.value is None else f" to '{option.value}'"
        return f"{action.capitalize() if verb.istitle() else action} {label}{value}"

    def word(self, text: str) -> str:
        if not isinstance(text, Message):
            return text
        values = {name: _spelled_out(text.code, name, value) for name, value in text.values.items()}
        return super().word(
            type(text)(_OWN_TEMPLATES.get(text.code, text.template), code=text.code, **values)
        )

    def format_field(self, value: Any, format_spec: str) -> str:
        shown = super().format_field(value, format_spec)
        return self._hidden_folders.sub("", shown) if self._hidden_folders else shown


APP = AppInterface()


def _spelled_out(code: str, name: str, value: Any) -> Any:
    """The reader gives an order of dates and an instant in a short form, which suits the terminal."""
    match code, name:
        case (("date_order" | "wrong_date_order"), "order"):
            return _DATE_ORDERS.get(value, value)
        case "gaps", "instant":
            moment = None if is_period(value) else datetime.fromisoformat(value)
            return day(value) + (f", {moment:%H:%M %Z}" if moment and moment.time() != time() else "")
    return value


def asked_for(text: str) -> dict[str, str | None]:
    """The keys of the controls that a message asks about, each with the value that it proposes, if any."""
    asked: dict[str, str | None] = {}
    for option in filter(APP.offers, text.options if isinstance(text, Message) else ()):
        asked[option.key] = asked.get(option.key) or option.value
    return asked


def with_codes(texts: Iterable[str], messages: Iterable[str]) -> list[str]:
    """Results store the terminal's text. Each text is exchanged for the message that it was made from."""
    coded = {str(message): message for message in messages}
    return [coded.get(text, text) for text in texts]


def reworded(reading: Reading, messages: Iterable[str]) -> Reading:
    """The reading in the app's words, as far as its coded `messages` are at hand."""
    known = [EXCLUDED, *messages]

    def worded(texts: Iterable[str]) -> tuple[str, ...]:
        return tuple(map(APP.word, with_codes(texts, known)))

    changes: dict[str, Any] = {"notes": worded(reading.notes), "warnings": worded(reading.warnings)}
    for name, by_reason in (("dropped", reading.dropped), ("samples", reading.samples)):
        changes[name] = dict(zip(worded(by_reason), by_reason.values(), strict=True))
    return reading.model_copy(update=changes)


def shown(document: Document, cache: Path) -> Node:
    """A report laid out for a page. Its charts are stored in `cache`, to be drawn when they are asked for."""
    node: Node = _without_commands(
        lay_out(document, partial(defer_chart, cache), all_rows=True, interface=APP)
    )
    return node


def shown_blocks(blocks: Sequence[Block], cache: Path) -> list[Node]:
    nodes: list[Node] = shown(Document("", "", "", blocks, [], ""), cache)["summary"]
    return nodes


def _without_commands(node: Any) -> Any:
    """Leaves out the rows that give a command to verify a result, since the app has a page for that."""
    if isinstance(node, list):
        return [_without_commands(item) for item in node if not _gives_a_command(item)]
    if isinstance(node, dict):
        return {name: _without_commands(part) for name, part in node.items()}
    return node


def _gives_a_command(row: Any) -> bool:
    cells = [cell.get("text") for cell in row if isinstance(cell, dict)] if isinstance(row, list) else []
    return VERIFY_COMMAND.text in cells or REPLAY_COMMAND.text in cells
