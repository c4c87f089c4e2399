"""The controls of the Data page: which to show, for which tables, and beside which message."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from undercut.app import controls, forms
from undercut.app.survey import Survey
from undercut.app.tables import ASK_ROLE, MANY_TABLES, Preview
from undercut.app.wording import asked_for
from undercut.app.workspace import IGNORE, PRICES, CaseRecord
from undercut.core.messages import Message
from undercut.core.text import some_names
from undercut.panel.options import covers

FEW_ALIKE = 3
"""Up to this many tables with the same columns are asked about one by one."""
_OF_PRICES = ("time", "seller", "price", "product", "market", "timezone", "wide", "fill_down", "seller_name")
_OF_COSTS = ("time", "cost", "seller", "product", "market", "timezone")
_USUALLY_SHARED = ("timezone", "only", "seller_from_filename", "time_from_filename")


@dataclass
class TableSet:
    """Tables that are alike, and share one set of controls."""

    prefix: str
    tables: list[Preview]
    options: Mapping[str, Any]
    keys: list[str] = field(default_factory=list)
    """Its controls that are still to be placed on the page."""

    @property
    def title(self) -> str:
        return some_names([table.key for table in self.tables], FEW_ALIKE)

    @property
    def members(self) -> str:
        """For the form to send back, since the sets may have changed by then."""
        return json.dumps([self.prefix, [(table.upload, table.key) for table in self.tables]])


@dataclass(frozen=True)
class Remark:
    message: str
    controls: list[forms.FilledControl]
    table: Preview | None = None
    """The table whose role is asked about beside it."""

    @property
    def needs_role(self) -> bool:
        return isinstance(self.message, Message) and self.message.code == ASK_ROLE


class DataForm:
    """Each control appears once: beside the first message that asks for it, or else in its group."""

    def __init__(self, case: CaseRecord, survey: Survey, allowed: Iterable[str]) -> None:
        self._case, self._survey = case, survey
        pending = {upload.number for upload in case.pending if not upload.typed}
        self._tables = [one for one in survey.previews if one.upload in pending]
        # A watch's answers serve for next week's file too, and hundreds of files cannot each be asked about.
        bound = case.kind == "audit" and max(len(self._tables), len(pending)) <= MANY_TABLES
        self._bound = controls.ABOUT_ONE_FILE if bound else ()
        hidden = {*self._bound, "sheet"} - case.options.keys()
        self._shared = [key for key in allowed if key not in hidden]
        self.sets = self._sets()

    def _sets(self) -> list[TableSet]:
        own = {upload.number: upload.tables for upload in self._case.pending}
        used = [one for one in self._tables if one.role != IGNORE]
        alike = Counter((one.role, *one.header) for one in used)
        differ = sum(role == PRICES for role, *_ in alike) > 1
        groups: dict[str, list[Preview]] = defaultdict(list)
        for one in used:
            alone = one.header and alike[one.role, *one.header] <= FEW_ALIKE and (one.upload, one.key)
            groups[repr((one.role, one.header, own[one.upload].get(one.key), alone))].append(one)
        sets = []
        for number, tables in enumerate(groups.values(), 1):
            first = tables[0]
            options = {k: v for k, v in own[first.upload].get(first.key, {}).items() if k != "role"}
            columns = {PRICES: _OF_PRICES if differ else (), "costs": _OF_COSTS}.get(first.role, ())
            keys = [key for key in columns if key != "seller_name" or len(tables) == 1]
            sets.append(
                TableSet(f"t{number}-", tables, options, [*dict.fromkeys([*keys, *self._bound, *options])])
            )
        return sets

    def _place(self, key: str, about: TableSet | None) -> Sequence[forms.FilledControl]:
        if about and key in about.keys:
            about.keys.remove(key)
            return [forms.fill(key, about.options, self._survey, about.tables[0], about.prefix)]
        if key in self._shared:
            self._shared.remove(key)
            return [forms.fill(key, self._case.options, self._survey)]
        return []

    def remark(self, message: str, with_role: bool = False) -> Remark:
        name = str(message.values.get("file", "")) if isinstance(message, Message) else ""
        table = next((one for one in self._tables if one.role != IGNORE and covers(name, one.key)), None)
        about = next((one for one in self.sets if table in one.tables), self.sets[0] if self.sets else None)
        asked = asked_for(message)
        if table and "seller" in asked and about and "seller_name" in about.keys:
            asked["seller_name"] = None
        placed = [
            one.as_asked(proposal)
            for key, proposal in asked.items()
            for one in self._place(
                key, about if (table or key in self._bound) and key not in _USUALLY_SHARED else None
            )
        ]
        return Remark(message, placed, table if with_role else None)

    def group(self, keys: Iterable[str]) -> list[forms.FilledControl]:
        """The shared controls. A lone table's own stand among them."""
        lone = self.sets[0] if len(self.sets) == 1 else None
        placed = [one for key in keys for own in (lone, None) for one in self._place(key, own)]
        return [one for one in placed if one.choices or one.control.widget != "choices"]

    def rest(self) -> list[tuple[TableSet, list[forms.FilledControl]]]:
        """Each set of tables, with its controls that are not yet on the page."""
        return [(own, [one for key in own.keys[:] for one in self._place(key, own)]) for own in self.sets]
