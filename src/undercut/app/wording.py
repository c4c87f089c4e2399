"""Messages without flags.

Every layer names an option by its flag, in errors, in warnings and in results that were stored long ago. So
the flag is what carries the question: here it becomes the label of its control, which a page then shows.
"""

import re
from collections.abc import Collection, Iterable

from undercut.app.controls import CONTROLS
from undercut.core.text import day

COMMAND_LINE_ONLY = (
    *("out", "log", "method", "report", "workers", "scheduler", "timestamp", "timestamp_root"),
    *("replay", "redraw", "repair", "receipt_only"),
)
_NAMES = "|".join(key.replace("_", "-") for key in (*CONTROLS, *COMMAND_LINE_ONLY))
"""Any other word after two dashes is part of someone's name."""
_QUOTED = r"(?<!\w)'[^']*'(?!\w)"
"""A user's own text, which stays as it is."""
_FLAG = rf"(?<![\w-])--(?P<key>{_NAMES})(?![\w-])"
_ARGUMENT = (
    r" (?:COLUMN(?:=VALUE)?|FILE(?:\.\.\.)?|START\.\.END|KM|DIR|dmy, mdy or ymd|first or second"
    r"|\w+ or --(?P=key) \w+)"
)
_MENTION = re.compile(
    rf"{_QUOTED}|(?:\b(?P<verb>[Gg]ive|[Aa]dd|[Uu]se|Repeat) )?{_FLAG}(?:{_ARGUMENT})?"
    r"(?P<example> \w+(?:,\w+)+)?(?P<value>(?= (?:one of|an?|the) | '))?"
)
_PROPOSAL = re.compile(rf"{_FLAG} '(?P<value>[^']+)'")
_PART = re.compile(r"(?<=[.?]) (?=\S)|(?= \([^()]*--)")
_SHORTHAND = re.compile(
    rf"{_QUOTED}|(?<=in the order )(?P<order>dmy|mdy|ymd)\b"
    r"|(?<=, from )(?P<day>\d{4}-\d\d-\d\d)T(?P<clock>\d\d:\d\d):[\d.]+Z(?=\.$)"
)
_DATE_PARTS = {"d": "day", "m": "month", "y": "year"}
_HELD_DASHES = "\0\0"
"""Stands for a name's dashes while the flags around it are reworded."""


def flags_in(names: Iterable[str]) -> list[str]:
    """Those that a user's own names hold, such as the seller "X --price"."""
    return sorted({flag for name in names if "--" in name for flag in re.findall(rf"--(?:{_NAMES})", name)})


def asked(text: str) -> list[str]:
    """The keys of the controls that the message asks about."""
    return [key for key in _keys(text) if key in CONTROLS]


def proposed(text: str) -> dict[str, str]:
    """The values that the message proposes, by the keys of their controls."""
    return {match["key"].replace("-", "_"): match["value"] for match in _PROPOSAL.finditer(text)}


def plain(text: str, spared: Collection[str] = ()) -> str:
    """Advice about an option that the app does not have is left out, unless it is all that there is.

    The flags in `spared` stay wherever they stand, since a name may have been shortened around one.
    """
    if "--" not in text:
        return text
    for flag in spared:
        text = text.replace(flag, _HELD_DASHES + flag[2:])
    parts = _PART.split(text)
    kept = parts[0]
    for part in parts[1:]:
        if _keys(part) == asked(part):
            kept += part if part.startswith(" ") else f" {part}"
        elif part.startswith(" ("):
            kept += part.partition(")")[2]
    return _MENTION.sub(_reworded, kept).replace(_HELD_DASHES, "--")


def spelled_out(message: str) -> str:
    """The reader's shorthand for an order of dates and for an instant."""

    def spelled(match: re.Match[str]) -> str:
        if match["order"]:
            return ", ".join(_DATE_PARTS[letter] for letter in match["order"])
        if match["day"]:
            return day(match["day"]) + f", {match['clock']} UTC" * (match["clock"] != "00:00")
        return match[0]

    return _SHORTHAND.sub(spelled, message)


def _keys(text: str) -> list[str]:
    flags = (match["key"] for match in _MENTION.finditer(text))
    return list(dict.fromkeys(flag.replace("-", "_") for flag in flags if flag))


def _reworded(match: re.Match[str]) -> str:
    if match["key"] is None:
        return match[0]
    control, verb = CONTROLS.get(match["key"].replace("-", "_")), match["verb"]
    label = f"“{control.label if control else match['key'].replace('-', ' ')}”"
    if match["example"]:
        label = f"{match['example'].strip()} in {label}"
    if verb is None:
        return label
    if verb == "Repeat":
        return f"Choose several columns for {label}"
    action, link = {"switch": ("tick", ""), "file": ("add", ":")}.get(
        control.widget if control else "", ("set", " to")
    )
    return (
        f"{action.capitalize() if verb.istitle() else action} {label}{'' if match['value'] is None else link}"
    )
