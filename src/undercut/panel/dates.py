"""The spellings of one date and time.

A time is cut at its first colon. Either side has few distinct values even in a large file, so each is
parsed once: "13/04/2024 9" here as a day and an hour, and "05:30 PM +02:00" as the rest.
"""

import contextlib
import functools
import re
import unicodedata
from datetime import date
from typing import NamedTuple

import polars as pl

SECOND_US = 1_000_000
MINUTE_US = 60 * SECOND_US
HOUR_US = 60 * MINUTE_US
DAY_US = 24 * HOUR_US

ORDERS = ("dmy", "mdy", "ymd")
FIRST_YEAR, LAST_YEAR = 1678, 2261
# Two-digit years turn where they do in strptime.
CENTURY_TURN = 69

# A spreadsheet gives a date a time of midnight, and a time of day the date of its day zero.
MIDNIGHT = r"[ T]00:00:00(\.0+)?$"
DAY_ZERO = r"^(1899-12-3[01]|1904-01-01) "

_EPOCH = date(1970, 1, 1).toordinal()

# English, German, French, Spanish, Portuguese, Italian and Dutch. A month may be cut to three letters.
_MONTH_NAMES = (
    "january januar janner janvier enero janeiro gennaio januari",
    "february februar fevrier febrero fevereiro febbraio februari",
    "march marz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maio maggio mei",
    "june juni juin junio junho giugno",
    "july juli juillet julio julho luglio",
    "august aout agosto augustus",
    "september septembre septiembre setembro settembre",
    "october oktober octobre octubre outubro ottobre",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dezembro dicembre",
)
_MONTHS = {
    name[:length]: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"
}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_FILLER = re.compile(r"(?<=\d)(st|nd|rd|th|er)\b|\b(of|de|at|um)\b|[年月日]")
_HOUR_AT_END = re.compile(r"(.+?)(?:t|[\s,_]+)(\d{1,2})")
_ISO_WEEK = re.compile(r"(\d{4})[- /]?(?:w|[kc]w|wk|week) ?(\d\d?)(?:-?([1-7]))?")
_QUARTER = re.compile(r"(\d{4})[- /]?q([1-4])")
_MONTH = re.compile(r"(\d{4})[- ]?m(\d\d?)")
_YEAR_LAST = re.compile(r"^((?:q|w|[kc]w|wk|week) ?\d\d?)[- /,]+(\d{4})$")

# Abbreviations that mean one offset wherever they are in common use. CST, IST and BST do not.
ZONE_HOURS = {
    **{"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2},
    **{"EET": 2, "EEST": 3, "EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "BRT": -3},
    **{"AWST": 8, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "JST": 9},
}
_CLOCK = (
    r"^(?<minute>[0-5][0-9])(?::(?<second>[0-5][0-9]))?"
    r"\s*(?:(?<half>[AP])\.?\s?M\.?|UHR|H)?\s*(?<zone>" + "|".join(ZONE_HOURS) + ")?"
    r"\s*(?:(?<sign>[+−-])(?<hours>0?[0-9]|1[0-4]):?(?<minutes>[0-5][0-9])?)?\s*(?:\[.*\]|\(.*\))?$"
)

# Rarer spellings, and how to rewrite each as a date followed by a clock with colons.
REWRITES = (
    (r"^(\d{4})-?(\d\d)-?(\d\d)[T _]?(\d\d)(\d\d)(\d\d)(\D.*)?$", "$1-$2-$3 $4:$5:$6$7"),
    (r"^(\d{4})-?(\d\d)-?(\d\d)[T _]?(\d\d)(\d\d)(Z)?$", "$1-$2-$3 $4:$5$6"),
    (r"^(\d\d?:[\d:]+(?:\s?[AaPp][Mm])?),? (.+)$", "$2 $1"),
    (r"^(.+) (\d\d?:\d\d:\d\d(?: [A-Z]+)?) (\d{4})$", "$1 $3 $2"),
    (r"^(.{6,}[ T]\d\d?)[.-](\d\d)[.-](\d\d)$", "$1:$2:$3"),
    (r"^(.{6,}[ T]\d\d?)[.h](\d\d)$", "$1:$2"),
    (r"^([^:]{6,}[ T]\d\d?)\s?([AaPp][Mm]|Z)?$", "$1:00 $2"),
    (r"^(\d{4}-\d\d-\d\d)(Z|[+-]\d\d:\d\d)$", "$1 00:00$2"),
)


class Day(NamedTuple):
    """Days since 1970 under each of `ORDERS`; None where that order gives no date."""

    dmy: int | None = None
    mdy: int | None = None
    ymd: int | None = None


def looks_like_date(text: str) -> bool:
    if not 6 <= len(text) <= 60 or re.fullmatch(r"-?\d+([.,]\d+)?", text):
        return False
    head, colon, _ = text.partition(":")
    day, _ = day_and_hour(head) if colon else (parse_day(head), 0)
    return any(number is not None for number in day)


def day_and_hour(text: str) -> tuple[Day, int]:
    parts = _HOUR_AT_END.fullmatch(_simplify(text))
    return (parse_day(parts[1]), int(parts[2])) if parts else (Day(), 0)


@functools.lru_cache(maxsize=1024)
def parse_day(text: str) -> Day:
    text = _FILLER.sub(" ", _WEEKDAY.sub("", _simplify(text)))
    text = _YEAR_LAST.sub(r"\2-\1", text)
    if week := _ISO_WEEK.fullmatch(text):
        with contextlib.suppress(ValueError):
            day = date.fromisocalendar(int(week[1]), int(week[2]), int(week[3] or 1))
            return _certain(str(day.year), day.month, day.day)
        return Day()
    if quarter := _QUARTER.fullmatch(text):
        return _certain(quarter[1], 3 * int(quarter[2]) - 2, 1)
    if month := _MONTH.fullmatch(text):
        return _certain(month[1], int(month[2]), 1)
    if not re.fullmatch(r"[0-9a-z ,./-]{6,40}", text):
        return Day()
    numbers, words = re.findall(r"[0-9]+", text), re.findall(r"[a-z]+", text)
    if words:
        return (
            _with_month_name(numbers, _MONTHS[words[0]]) if len(words) == 1 and words[0] in _MONTHS else Day()
        )
    return _in_figures(numbers, text)


def _with_month_name(numbers: list[str], month: int) -> Day:
    match sorted(numbers, key=len):
        case [year] if len(year) == 4:
            return _certain(year, month, 1)
        case [day, year] if len(year) in (2, 4):
            return _certain(year, month, int(day))
    return Day()


def _in_figures(numbers: list[str], text: str) -> Day:
    match numbers:
        case [digits] if len(digits) == 8:
            return _certain(digits[:4], int(digits[4:6]), int(digits[6:]))
        case [_, _] if sorted(map(len, numbers)) in ([1, 4], [2, 4]) and "," not in text:
            month, year = sorted(numbers, key=len)
            return _certain(year, int(month), 1)
        case [year, month, day] if len(year) == 4:
            return _certain(year, int(month), int(day))
        case [first, second, last]:
            year_first = _number(first, int(second), int(last)) if len(last) <= 2 else None
            return Day(
                _number(last, int(second), int(first)), _number(last, int(first), int(second)), year_first
            )
    return Day()


def _certain(year: str, month: int, day: int) -> Day:
    number = _number(year, month, day)
    return Day(number, number, number)


def _number(year_text: str, month: int, day: int) -> int | None:
    year = int(year_text)
    if len(year_text) == 2:
        year += 1900 if year >= CENTURY_TURN else 2000
    try:
        return date(year, month, day).toordinal() - _EPOCH if FIRST_YEAR <= year <= LAST_YEAR else None
    except (ValueError, OverflowError):
        return None


def _simplify(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.strip(" \t\0'\xa0").lower())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def parse_clocks(texts: pl.Series) -> pl.DataFrame:
    """Read what follows the hour.

    Gives `past` in microseconds (null if unreadable), `half` (A or P) and `offset` in minutes.
    """
    parts = texts.str.normalize("NFKC").str.strip_chars(" \t\0").str.to_uppercase().str.extract_groups(_CLOCK)

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64).fill_null(0)

    named = pl.col("zone").replace_strict(
        {zone: int(60 * hours) for zone, hours in ZONE_HOURS.items()}, default=None, return_dtype=pl.Int64
    )
    sign = pl.col("sign").replace_strict({"+": 1, "-": -1, "−": -1}, default=None, return_dtype=pl.Int64)
    return parts.struct.unnest().select(
        "half",
        past=pl.col("minute").cast(pl.Int64) * MINUTE_US + number("second") * SECOND_US,
        offset=pl.coalesce(sign * (60 * number("hours") + number("minutes")), named),
    )
