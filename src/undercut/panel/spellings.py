"""One number as people and shops write it: marks, currencies, units and offers."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np

from undercut.panel.table import TYPED

# What exports write for a value that is missing.
MISSING = re.compile(r"[-–—.?*_ ]*|n/?a|n\.a\.|n/?d|nan|nat|null|none|nil|<na>|\\n|#[a-z/0]+[!?]?", re.I)

_SIGN = r"[A-Z]{0,3}[$£¥€¢₹₩₽₺₪₫฿₦₱₴]"
_CURRENCY = rf"{_SIGN}|[A-Z]{{3}}|R|(?i:eur|usd|gbp|kr|rs|rp|s?fr|zł|kč)\.?"
CURRENCY = re.compile(rf"{_SIGN}|(?:{_CURRENCY})(?![A-Za-z])")
# The whole unit, perhaps per some measure: "C$" is a currency, and "c/u" and "p.st." mean each.
HUNDREDTHS = re.compile(r"(?:¢|pence|[pc](?:pl)?|cts?|cents?|øre|öre)\.?(?:$| |/(?!u\b))", re.IGNORECASE)

_SPELLING = re.compile(
    rf"(?P<minus>[-−(])?\+? ?(?P<before>{_CURRENCY})? ?(?P<late_minus>[-−])?"
    r"(?P<digits>[.,]?\d(?:[\d.,'’ ]{0,40}\d)?)(?:[.,]-{0,2})?(?P<exponent>[eE][-+]?\d{1,3})?"
    r" ?(?P<after>[^\d\s().,+\-][^\d()]{0,20})?\)?"
)
# These change the amount, so they are not units to pass over.
_NO_UNIT = re.compile(r"(k|m|mn|mio|mil|million|b|bn|thousand|lakh|万|千|.*\boff)\b", re.IGNORECASE)
_GRAMMARS = [
    re.compile(rf"(\d*|[1-9]\d{{0,2}}([{groups}]\d\d)*([{groups}]\d{{3}})+)(?:[{decimal}](\d+))?")
    for decimal, groups in ((".", ",'’ "), (",", ".'’ "))
]
_YES = re.compile("t|true|y|yes|accept(ed)?|approved?|ja|wahr|oui|vrai|s[ií]|sim", re.IGNORECASE)
_NO = re.compile("f|false|n|no|reject(ed)?|declined?|overrid(e|den)|nein|falsch|non|faux|não", re.IGNORECASE)

LONGEST = 120
_AMOUNT = rf"(?:{_SIGN}) ?\d[\d.,]*|\d[\d.,]*(?: ?(?:{_SIGN}|p\b|c\b|kr\b|EUR\b)(?:\d\d\b)?)?"
_FORMER_PRICE = re.compile(
    r"\(?\b(?i:was|reg|regular|regularly|originally|formerly|previously|list|rrp|msrp|uvp|save|"
    r"statt|vorher|avant|au lieu de|"
    rf"antes|prima)\b(?i: price)?[.:]? ?(?:{_AMOUNT})\)?"
)
_PRESENT_PRICE = re.compile(
    r"(?<![^\W\d])(now|only|just|sale|special|offer|current|price|any|buy|jetzt|nur|maintenant|ahora|agora|ora|nu)"
    r"(?![^\W\d])[:!]?",
    re.IGNORECASE,
)
# "3 for 2" and "1/2" are no prices, so the total needs a currency or its cents.
_MULTI_BUY = re.compile(
    rf"([1-9]\d?) ?(?:/|(?i:for|für|pour|por|per|voor|för)) ?"
    rf"(?=.*(?:{_SIGN}|\d[.,]\d\d|\d ?(?:p|c|kr)\b))(.+)"
)
_EACH = re.compile(r"\b(ea|each)\b", re.IGNORECASE)
_SIGN_AS_MARK = re.compile(rf"(\d{{1,6}}) ?({_SIGN}) ?(\d\d)(\D.*)?")


class Spelling(NamedTuple):
    with_point: float
    with_comma: float
    """The value if the decimal mark is a comma. NaN if it cannot be."""
    unit: str = ""
    missing: bool = False
    offer: bool = False
    """Whether the value is what one piece costs now, out of a longer text."""


_UNREADABLE = Spelling(np.nan, np.nan)


def spell(text: str | None) -> Spelling:
    text = unicodedata.normalize("NFKC", text or "").replace("\0", "").replace(TYPED, "")
    text = text.strip().removeprefix("'")
    if MISSING.fullmatch(text):
        return _UNREADABLE._replace(missing=True)
    if len(text) > LONGEST:
        return _UNREADABLE
    plain = _plain(text)
    if not (np.isnan(plain[:2]).all() or _PRESENT_PRICE.match(text) or _FORMER_PRICE.search(text)):
        return plain
    present = " ".join(_PRESENT_PRICE.sub(" ", _FORMER_PRICE.sub(" ", " ".join(text.split()))).split())
    offer = present != " ".join(text.split())
    text = present.strip(" ,;|/–-") if offer else text
    if (several := _MULTI_BUY.fullmatch(text)) and not _EACH.search(text):
        total, pieces = _plain(several[2]), int(several[1])
        each = (round(value / pieces, 10) for value in total[:2])
        return Spelling(next(each), next(each), total.unit, offer=True)
    return _plain(text)._replace(offer=offer)


def spell_yes_or_no(text: str | None) -> Spelling:
    word = unicodedata.normalize("NFKC", text or "").strip().rstrip(".")
    return Spelling(1, 1) if _YES.fullmatch(word) else Spelling(0, 0) if _NO.fullmatch(word) else spell(text)


def _plain(text: str) -> Spelling:
    text = re.sub(r"^(\d+):(\d\d ?kr\b)", r"\1,\2", text)
    if split := _SIGN_AS_MARK.fullmatch(text):
        value = float(f"{split[1]}.{split[3]}")
        return Spelling(value, value, split[2] + (split[4] or "").strip())
    parts = _SPELLING.fullmatch(text)
    if not parts or _NO_UNIT.match(parts["after"] or ""):
        return _UNREADABLE
    sign = "-" if parts["minus"] or parts["late_minus"] else ""
    unit = (parts["before"] or "") + (parts["after"] or "").strip()
    exponent = parts["exponent"] or ("e-2" if unit == "%" else "")
    values = [_value(grammar.fullmatch(parts["digits"]), sign, exponent) for grammar in _GRAMMARS]
    # No one groups thousands in exponent notation.
    if parts["exponent"] and not np.isnan(values).any() and values[0] != values[1]:
        values["." in parts["digits"]] = np.nan
    return Spelling(values[0], values[1], unit)


def _value(match: re.Match[str] | None, sign: str, exponent: str) -> float:
    if match is None:
        return np.nan
    value = float(f"{sign}0{''.join(filter(str.isdecimal, match[1]))}.{match[4] or 0}{exponent}")
    return value if np.isfinite(value) else np.nan
