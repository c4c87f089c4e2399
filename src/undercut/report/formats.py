"""Figures as readers see them. A missing figure is a dash, never a zero."""

import hashlib
import re
from collections.abc import Callable, Sequence

from undercut.core.results.base import Estimate
from undercut.core.text import decimals

MISSING = "–"
TAG_DIGITS = 6
MAX_DIGITS = 14
LEFT_TO_RIGHT_MARK = "\u200e"

# Unicode's blocks for Hebrew, Arabic and the other scripts that run from right to left.
_RTL = r"[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]"
_WITHIN_A_NAME = r"""[ 0-9'"’./&\u200c\u200d\u200f-]"""
_RTL_PHRASE = re.compile(f"{_RTL}(?:{_WITHIN_A_NAME}*{_RTL})*[0-9]*")
_RTL_NAME = re.compile(f"{_RTL}(?:{_WITHIN_A_NAME}|{_RTL})*")


def number(value: float | None, digits: int = 2, signed: bool = False) -> str:
    if value is None:
        return MISSING
    return f"{value:{'+' if signed else ''}z,.{digits}f}".replace("-", "−")


def percent(value: float | None, digits: int = 0, signed: bool = False) -> str:
    """`value` is a fraction."""
    return MISSING if value is None else f"{number(100 * value, digits, signed)}%"


def probability(value: float | None) -> str:
    if value is None:
        return MISSING
    return "< 0.0001" if value < 0.0001 else number(value, 4 if value < 0.001 else 3 if value < 0.1 else 2)


def with_interval(figure: Estimate | None, show: Callable[[float], str] = number) -> str:
    """Such as "0.31 (0.25 to 0.38)"."""
    if figure is None:
        return MISSING
    return f"{show(figure.estimate)} ({show(figure.ci[0])} to {show(figure.ci[1])})"


def shorten(text: str, limit: int) -> str:
    """Cut from the middle, since long names often differ only at their ends."""
    if len(text) <= limit:
        return text
    tail = limit // 3
    return f"{text[: limit - tail - 1]}…{text[len(text) - tail :]}"


def shorten_name(name: str, limit: int) -> str:
    """A name that is cut gains a tag made from all of it, so that two names never read as one."""
    if len(name) <= limit:
        return name
    tag = f" #{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:TAG_DIGITS]}"
    return shorten(name, limit - len(tag)) + tag


def keep_in_order(text: str) -> str:
    """Close each right-to-left phrase, which would otherwise draw in the figure or name after it."""
    if text.isascii() or _RTL_NAME.fullmatch(text):
        return text
    return _RTL_PHRASE.sub(rf"\g<0>{LEFT_TO_RIGHT_MARK}", text)


def listing(names: Sequence[str], limit: int = 6) -> str:
    """Such as "A, B and 3 more". Semicolons part names that hold commas."""
    shown = list(names) if len(names) <= limit else [*names[:limit], f"{len(names) - limit:,} more"]
    separator = "; " if any("," in name for name in names[:limit]) else ", "
    return " and ".join(filter(None, [separator.join(shown[:-1]), *shown[-1:]]))


def exact_digits(prices: Sequence[float]) -> int:
    """Every decimal that the file has, and as many for each price."""
    return next((n for n in range(MAX_DIGITS) if all(round(one, n) == one for one in prices)), MAX_DIGITS)


def amount(value: float) -> str:
    """A price or cost to four significant digits, whatever the currency's scale."""
    return number(value, decimals(value))
