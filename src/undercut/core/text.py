"""Numbers and users' text, made fit to show."""

import math
import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from undercut.core.messages import Option

# Control characters can drive a terminal, and direction overrides can make one name read as another.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

_UNITS = ((7 * 86_400, "week"), (86_400, "day"), (3_600, "hour"), (60, "minute"), (1, "second"))


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some_names(names: Sequence[str], most: int = 8) -> str:
    """Such as "a, b and 12 more"."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def decimals(value: float) -> int:
    """How many decimals give an amount four significant digits, whatever the currency's scale."""
    return max(0, 3 - math.floor(math.log10(abs(value)))) if value else 0


def is_period(time: str) -> bool:
    """Whether a stored time is a period's number rather than ISO 8601."""
    return time.removeprefix("-").isdigit()


def day(time: str) -> str:
    """A stored time, such as "15 February 2024" or "period 12"."""
    if is_period(time):
        return f"period {time}"
    moment = datetime.fromisoformat(time)
    return f"{moment.day} {moment:%B %Y}"


def duration(seconds: float, numbered: bool = False) -> str:
    """Such as "5 minutes" or "36 hours"; in periods when the data are numbered."""
    units = ((86_400, "period"),) if numbered else _UNITS
    size, unit = next((u for u in units if seconds >= 2 * u[0] or seconds == u[0]), units[-1])
    amount = f"{seconds / size:.1f}".removesuffix(".0")
    return f"{amount} {unit}{'' if amount == '1' else 's'}"


def as_arguments(options: Mapping[str, Any]) -> str:
    """The options as they would be typed in a shell."""
    words: list[str] = []
    for key, value in options.items():
        if isinstance(value, Mapping):  # each table's own options
            value = [
                f"{table}:{name}" + ("" if one is True else f"={one}")
                for table, own in value.items()
                for name, given in own.items()
                for one in (given if isinstance(given, list) else [given])
            ]
        for one in value if isinstance(value, list) else [value]:
            words += [flag(key)] if one is True else [flag(key), str(one)]
    return as_command(words)


def as_command(words: Iterable[object]) -> str:
    """The words, quoted for this system's shell."""
    return " ".join(map(_windows_word if sys.platform == "win32" else shlex.quote, map(str, words)))


def _windows_word(word: str) -> str:
    """Double quotes serve in both cmd and PowerShell. What either would expand there gets PowerShell's."""
    if re.fullmatch(r"[\w./\\:=+-]+", word):
        return word
    if re.search(r'[$`"“”„%]|\\$', word):
        return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"
    return f'"{word}"'


def flag(key: str) -> str:
    return Option(key).flag
