"""What the signs beside a price stand for. The facts are those of the Unicode CLDR, through babel."""

import functools
import re
import unicodedata

from babel import Locale, UnknownLocaleError
from babel.core import get_global
from babel.numbers import get_currency_precision, get_territory_currencies, list_currencies

# Shops write these, and the CLDR does not.
_INFORMAL = {
    "EURO": "EUR",
    "C$": "CAD",
    "CDN$": "CAD",
    "CAN$": "CAD",
    "S$": "SGD",
    "FR": "CHF",
    "SFR": "CHF",
    "TL": "TRY",
    "LEI": "RON",
    "РУБ": "RUB",
    "Đ": "VND",
    "VNĐ": "VND",
    "円": "JPY",
    "元": "CNY",
    "원": "KRW",
}
_SHARED_SIGNS = ("$", "¥")
# Codes that are likelier to be words or units.
_WORDS = frozenset({"ALL", "CUP", "KGS", "TOP", "LTL", "MTL"})
_RUPEES = frozenset({"INR", "LKR", "MUR", "NPR", "PKR"})
"""Shops in all these countries write Rs, though the CLDR gives some of them other signs."""
_COUNTRY_AND_SIGN = re.compile(r"[A-Z]{2,3}\W|\W[A-Z]{2,3}")


def spelling(sign: str) -> str:
    """Without spaces, letter case, marks of direction or full stops."""
    return re.sub(r"[\s\u200b-\u200f.]", "", unicodedata.normalize("NFKC", sign)).upper()


def is_code(text: str) -> bool:
    return len(text) == 3 and text in _codes()


def has_sign(text: str) -> bool:
    return any(unicodedata.category(letter) == "Sc" for letter in text)


@functools.lru_cache(maxsize=1024)
def currencies(sign: str) -> frozenset[str]:
    """The ISO codes that a sign such as "US $", "kr" or "EUR" may stand for. None if it is no currency."""
    sign = spelling(sign)
    if code := sign if is_code(sign) else _INFORMAL.get(sign) or _english_signs().get(sign):
        return frozenset([code])
    if sign == "RS":
        return _RUPEES
    if has_sign(sign) and _COUNTRY_AND_SIGN.fullmatch(sign):
        country = "".join(filter(str.isalpha, sign))
        found = [country] if is_code(country) else get_territory_currencies(country)
        # Letters after a sign are a unit, as in "$ lb", unless that country uses the sign.
        if sign[1:] == country and not is_code(country):
            found = [code for code, own in _signs_in(country).items() if own == sign[0]]
        return frozenset(found or _local_signs().get(sign, []))
    # A lone letter is more often a unit, as L is.
    if len(sign) < 2 and sign.isascii() and sign not in "$R":
        return frozenset()
    return frozenset(_local_signs().get(sign, []))


def has_no_fractions(sign: str) -> bool:
    """Whether amounts are whole, as in dong or won, so that a mark before three digits groups thousands."""
    codes = () if sign in ("", "$") else currencies(sign)
    return bool(codes) and all(get_currency_precision(code) == 0 for code in codes)


@functools.cache
def _codes() -> frozenset[str]:
    """Those in use this century."""
    spans = (span for spans in get_global("territory_currencies").values() for span in spans)
    used = {code for code, _, end, tender in spans if tender and (end is None or end[0] > 2002)}
    return frozenset(used & list_currencies()) - _WORDS


@functools.cache
def _english_signs() -> dict[str, str]:
    signs = {spelling(sign): code for code, sign in Locale("en").currency_symbols.items() if sign != code}
    return {sign: code for sign, code in signs.items() if sign not in _SHARED_SIGNS}


@functools.cache
def _local_signs() -> dict[str, set[str]]:
    """How each country writes its own currency. This takes half a second, so it is the last resort."""
    signs: dict[str, set[str]] = {}
    for country in get_global("territory_currencies"):
        for code, sign in _signs_in(country).items():
            signs.setdefault(sign, set()).add(code)
    return signs


def _signs_in(country: str) -> dict[str, str]:
    try:
        locale = Locale.parse(get_global("likely_subtags").get(f"und_{country}", f"en_{country}"))
    except (UnknownLocaleError, ValueError):
        return {}
    codes = set(get_territory_currencies(country)) - _WORDS
    return {code: spelling(locale.currency_symbols.get(code, code)) for code in codes}
