"""Forms: filling controls with a case's answers and choices, and reading the answers that come back."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from undercut.app.controls import ABOUT_ONE_FILE, AUTOMATIC, CONTROLS, READING, Choices, Control
from undercut.app.survey import Survey
from undercut.app.tables import Preview
from undercut.app.workspace import PRICES, CaseRecord
from undercut.core.errors import InputError

_IN_SIDE_FILES = {
    "sellers": ("owner", "market", "label", "area", "only"),
    "costs": ("cost", "control", "instrument", "only"),
}
"""The column controls that may also name a column of each kind of side file."""


@dataclass(frozen=True)
class FilledControl:
    """A control as a page shows it."""

    key: str
    control: Control
    values: list[str]
    choices: Choices
    unset: str
    numbered: bool
    prefix: str = ""
    """Before its name in the form, if it is about some tables alone."""
    proposal: str | None = None

    def as_asked(self, proposal: str | None) -> "FilledControl":
        """The control as it stands beside a message that asks for it."""
        unset = "Choose…" if self.unset == AUTOMATIC or self.prefix else self.unset
        return replace(self, unset=unset, proposal=proposal if proposal in dict(self.choices) else None)


def fill(
    key: str, options: Mapping[str, Any], survey: Survey, table: Preview | None = None, prefix: str = ""
) -> FilledControl:
    """With `table`, it offers that table's columns alone."""
    control, value = CONTROLS[key], options.get(key)
    if survey.numbered and control.widget == "day":
        control = replace(control, label=control.label.replace("day", "period").replace("Day", "Period"))
    choices = dict(control.choices or _choices(key, survey, table))
    values = [] if value is None else [str(one) for one in value] if isinstance(value, list) else [str(value)]
    unset = control.unset
    if table and control.widget in ("column", "columns", "choice"):
        unset = AUTOMATIC if key in ABOUT_ONE_FILE else "As for the other files"
    if control.widget in ("column", "columns"):
        values = value.split("+") if isinstance(value, str) and value not in choices else values
        if not (table or unset):
            found = survey.reading.columns.get(key) if survey.reading and not values else None
            unset = (
                f"{found} (recognised)" if found else "None" if survey.reading and not values else AUTOMATIC
            )
    if control.widget != "conditions":
        choices |= {one: one for one in values if one not in choices}
    return FilledControl(key, control, values, list(choices.items()), unset, survey.numbered, prefix)


def _choices(key: str, survey: Survey, table: Preview | None) -> Choices:
    previews = [table] if table else survey.previews
    match key:
        case "timezone":
            return _zones()
        case "sheet":
            return [(one.key.rpartition("/")[2],) * 2 for one in previews if "/" in one.key]
        case "independent":
            return [(name, name) for name in survey.chains]
        case "event_markets":
            return [(name, name) for name in survey.markets]
        case "client":
            return sorted(survey.firms, key=lambda firm: (firm[0] not in survey.chains, firm[1].casefold()))
    if CONTROLS[key].widget not in ("column", "columns", "conditions"):
        return ()
    return [
        (title, f"{title} · {example}")
        for one in sorted(previews, key=lambda one: one.role != PRICES)
        if table or one.role == PRICES or key in _IN_SIDE_FILES.get(one.role, ())
        for title, example in zip(one.header, one.examples, strict=True)
    ]


@cache
def _zones() -> Choices:
    places = sorted(zone for zone in available_timezones() if "/" in zone and not zone.startswith("Etc/"))
    offsets = (f"{hours:+03}:00" for hours in range(-12, 15) if hours)
    return [*((zone, zone.replace("_", " ")) for zone in places), *((one, f"UTC{one}") for one in offsets)]


def answered(
    options: Mapping[str, Any],
    form: Mapping[str, list[str]],
    allowed: Mapping[str, Control],
    prefix: str = "",
) -> dict[str, Any]:
    """The options, with the answers to the controls that the form says it showed."""
    shown = (key for key in allowed if prefix + key in form.get("shown", ()))
    answers = {key: _answer(prefix + key, allowed[key], form) for key in shown}
    return {key: value for key, value in {**options, **answers}.items() if value}


def answer_about_tables(case: CaseRecord, form: Mapping[str, list[str]]) -> None:
    """Gives the case's tables the roles, and the options of their own, that the form has for them."""
    uploads = {upload.number: upload for upload in case.pending}
    for prefix, members in map(json.loads, form.get("tables", ())):
        for own, key in ((uploads[number].tables, key) for number, key in members):
            own[key] = answered(own.get(key, {}), form, READING, prefix)
            if not own[key]:
                del own[key]
    for name, (role, *_) in form.items():
        if not (role and (parts := re.fullmatch(r"(role|asked):(\d+):(.*)", name))):
            continue
        if role not in case.roles:
            raise InputError("A file cannot be marked as that.", code="bad_choice")
        upload, key = uploads[int(parts[2])], parts[3]
        if parts[1] == "asked" or role != upload.role_of(key) or upload.role is None:
            upload.confirm_role(key, role)


def _answer(key: str, control: Control, form: Mapping[str, list[str]]) -> Any:
    given = list(dict.fromkeys(filter(str.strip, form.get(key, ()))))
    couples = list(zip(form.get(key, ()), form.get(f"{key}-2", ()), strict=False))
    match control.widget:
        case "switch":
            return bool(given)
        case "columns" | "choices":
            return given
        case "conditions":
            return [f"{column}={value}" for column, value in couples if column]
        case "days":
            return [f"{first}..{last}" for first, last in couples if first or last]
    return "+".join(given)
