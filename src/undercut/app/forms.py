"""Forms: filling controls with a case's answers and choices, and reading the answers that come back."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from undercut.app.controls import AUTOMATIC, CONTROLS, Choices, Control
from undercut.app.survey import Survey
from undercut.app.workspace import PRICES

_IN_SIDE_FILES = {
    "sellers": ("owner", "market", "label", "only"),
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
    proposal: str | None = None

    def as_asked(self, proposal: str | None) -> "FilledControl":
        """The control as it stands beside a message that asks for it."""
        unset = "Choose…" if self.unset == AUTOMATIC else self.unset
        return replace(self, unset=unset, proposal=proposal if proposal in dict(self.choices) else None)


def fill(key: str, options: Mapping[str, Any], survey: Survey) -> FilledControl:
    control, value = CONTROLS[key], options.get(key)
    if survey.numbered and control.widget == "day":
        control = replace(control, label=control.label.replace("day", "period"))
    choices = dict(control.choices or _choices(key, survey))
    values = [] if value is None else [str(one) for one in value] if isinstance(value, list) else [str(value)]
    unset = control.unset
    if control.widget in ("column", "columns"):
        values = value.split("+") if isinstance(value, str) and value not in choices else values
        found = survey.reading.columns.get(key) if survey.reading and not values else None
        unset = f"{found} (recognised)" if found else "None" if survey.reading and not values else AUTOMATIC
    if control.widget != "conditions":
        choices |= {one: one for one in values if one not in choices}
    return FilledControl(key, control, values, list(choices.items()), unset, survey.numbered)


def _choices(key: str, survey: Survey) -> Choices:
    previews = survey.previews.values()
    match key:
        case "timezone":
            return _zones()
        case "sheet":
            return [(sheet, sheet) for one in previews if one.sheets[1:] for sheet in one.sheets]
        case "independent":
            return [(name, name) for name in survey.chains]
        case "client":
            return sorted(survey.firms, key=lambda firm: (firm[0] not in survey.chains, firm[1].casefold()))
    if CONTROLS[key].widget not in ("column", "columns", "conditions"):
        return ()
    return [
        (title, f"{title} · {example}")
        for one in sorted(previews, key=lambda one: one.role != PRICES)
        if one.role == PRICES or key in _IN_SIDE_FILES.get(one.role, ())
        for title, example in zip(one.header, one.examples, strict=True)
    ]


@cache
def _zones() -> Choices:
    places = sorted(zone for zone in available_timezones() if "/" in zone and not zone.startswith("Etc/"))
    offsets = (f"{hours:+03}:00" for hours in range(-12, 15) if hours)
    return [*((zone, zone.replace("_", " ")) for zone in places), *((one, f"UTC{one}") for one in offsets)]


def answered(
    options: Mapping[str, Any], form: Mapping[str, list[str]], allowed: Mapping[str, Control]
) -> dict[str, Any]:
    """The options, with the answers to the controls that the form says it showed."""
    answers = {key: _answer(key, allowed[key], form) for key in form.get("shown", ()) if key in allowed}
    return {key: value for key, value in {**options, **answers}.items() if value}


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
