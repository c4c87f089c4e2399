"""Numbers as people and shops write them. The cells of a column settle its decimal mark and unit together."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from undercut.core import scratch
from undercut.core.arrays import Bools, Floats
from undercut.core.messages import Option
from undercut.panel.batches import TYPED
from undercut.panel.options import ReadOptions, advice
from undercut.panel.parsing.cells import Cells, Codes, Positions, distinct, where
from undercut.panel.parsing.columns import by_synonym
from undercut.panel.parsing.money import currencies, has_no_fractions, is_code
from undercut.panel.parsing.names import Names
from undercut.panel.table import listing
from undercut.panel.vocabulary import words

# What exports write for a value that is missing.
MISSING = re.compile(
    r"[-–—.?*_ ]*|n/?a|n\.a\.|n/?d|nan|nat|null|none|nil|<na>|\\n|#[a-z/0]+[!?]?|"
    r"sold[ _]?out|out[ _]?of[ _]?stock|(currently )?(un|not )available",
    re.IGNORECASE,
)

_SIGN = r"(?:[A-Z]{1,3} ?)?[$£¥¢฿\u20a0-\u20c0]"
# The whole unit, perhaps per some measure: "C$" is a currency, and "c/u" and "p.st." mean each.
HUNDREDTHS = re.compile(
    r"(?:¢|pence|[pc](?:pl)?|cts?|cents?|øre|öre)\.?(?:$| (?!\$)|/(?!u\b))", re.IGNORECASE
)

_SPELLING = re.compile(
    # A full stop closes "Rs.", and opens "$.99".
    r"(?P<minus>[-−(])?\+? ?(?P<before>[^\d\s().,+\-−][^\d()+\-−]{0,8}?(?<![.,])(?:(?<=[^\W\d]|/)\.)?)?"
    r" ?(?P<late_minus>[-−])?"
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

# Past this, sums of squares overflow. No price or quantity comes near it.
LARGEST = 1e30
# A reading fits the typed numbers of its column if it is within this factor of their range.
LIKE_TYPED = 3
CELLS_SEARCHED = 1000
_PLAIN = r"^-?([0-9]+|[0-9]*\.([0-9]{1,2}|[0-9]{4,}))$"
_NEEDS_COMMA = r"^\s*-?\d+,(\d{1,2}|\d{4,})\s*$"


class ParsedNumber(NamedTuple):
    with_point: float
    with_comma: float
    """The value if the decimal mark is a comma. NaN if it cannot be."""
    unit: str = ""
    missing: bool = False
    offer: bool = False
    """Whether the value is what one piece costs now, out of a longer text."""


_UNREADABLE = ParsedNumber(np.nan, np.nan)


def parse_number(text: str | None) -> ParsedNumber:
    text = unicodedata.normalize("NFKC", text or "").replace("\0", "").replace(TYPED, "")
    text = re.sub("[\u200b-\u200f]", "", text).strip().removeprefix("'")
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
        return ParsedNumber(next(each), next(each), total.unit, offer=True)
    return _plain(text)._replace(offer=offer)


def parse_yes_or_no(text: str | None) -> ParsedNumber:
    word = unicodedata.normalize("NFKC", text or "").strip().rstrip(".")
    if _YES.fullmatch(word):
        return ParsedNumber(1, 1)
    return ParsedNumber(0, 0) if _NO.fullmatch(word) else parse_number(text)


def _plain(text: str) -> ParsedNumber:
    text = re.sub(r"^(\d+):(\d\d ?kr\b)", r"\1,\2", text)
    if split := _SIGN_AS_MARK.fullmatch(text):
        value = float(f"{split[1]}.{split[3]}")
        return ParsedNumber(value, value, f"{split[2]} {(split[4] or '').strip()}".strip())
    parts = _SPELLING.fullmatch(text)
    if not parts or _NO_UNIT.match(parts["after"] or ""):
        return _UNREADABLE
    before, after = ((parts[side] or "").strip() for side in ("before", "after"))
    if before and not (re.fullmatch(rf"{_SIGN}|[A-Z]{{3}}", before) or currencies(before)):
        return _UNREADABLE
    sign = "-" if parts["minus"] or parts["late_minus"] else ""
    unit = f"{before} {after}".strip()
    exponent = parts["exponent"] or ("e-2" if unit == "%" else "")
    values = [_value(grammar.fullmatch(parts["digits"]), sign, exponent) for grammar in _GRAMMARS]
    # No one groups thousands in exponent notation.
    if parts["exponent"] and not np.isnan(values).any() and values[0] != values[1]:
        values["." in parts["digits"]] = np.nan
    return ParsedNumber(values[0], values[1], unit)


def _value(match: re.Match[str] | None, sign: str, exponent: str) -> float:
    if match is None:
        return np.nan
    value = float(f"{sign}0{''.join(filter(str.isdecimal, match[1]))}.{match[4] or 0}{exponent}")
    return value if np.isfinite(value) else np.nan


@dataclass(frozen=True)
class Numbers:
    values: Floats
    """NaN where the cell is blank, marked as missing or unreadable."""
    unreadable: Bools
    currencies: Names | None = None
    """The sign in each cell, where the column has several."""


@dataclass(frozen=True)
class _Column:
    name: str
    codes: Codes
    with_point: Floats
    with_comma: Floats
    missing: Bools
    marked: Bools
    """Whether the value has a comma."""
    typed: Bools
    votes: Floats
    """For each file: 1 if some text needs a decimal point, -1 a comma, 0 neither, NaN both."""
    currencies: Names | None


def read_numbers(
    cells: Cells, names: Sequence[str], options: ReadOptions, yes_no: Sequence[str] = ()
) -> dict[str, Numbers]:
    """The rest of its column settles 1,234, or else the options, the other columns or the separator."""
    typed = {name: cells.frame[name].floats() for name in names if cells.frame[name].dtype.is_numeric()}
    result = {name: Numbers(*_checked(values, np.isnan(values))) for name, values in typed.items()}
    written = [_parse_column(cells, name, name in yes_no) for name in names if name not in typed]
    by_file = np.sign(np.nansum([column.votes for column in written], axis=0))
    # With no text to go by, a file that has typed fractions follows them in having a point.
    has_typed = np.any([_in_each_file(cells, column.codes, column.typed) for column in written], axis=0)
    for column in written:
        values = _settle(cells, column, np.where(by_file == 0, has_typed, by_file), options)
        result[column.name] = Numbers(*_checked(values, column.missing[column.codes]), column.currencies)
    return result


def _checked(values: Floats, missing: Bools) -> tuple[Floats, Bools]:
    usable = (values <= LARGEST) & (values >= -LARGEST)
    return values if (usable | np.isnan(values)).all() else or_nan(values, usable), ~usable & ~missing


def or_nan(values: Floats, usable: Bools) -> Floats:
    return scratch.rowwise(lambda part, kept: np.where(kept, part, np.nan), values, usable)


def _parse_column(cells: Cells, name: str, yes_no: bool) -> _Column:
    codes, values = distinct(cells.frame[name])
    typed = values.str.ends_with(TYPED).fill_null(False)
    plain = values.str.contains(_PLAIN).fill_null(False) | typed
    with_point = values.str.strip_suffix(TYPED).cast(pl.Float64, strict=False).to_numpy().copy()
    with_point[np.isinf(with_point)] = np.nan
    with_comma = np.where(values.str.contains(".", literal=True).fill_null(True) & ~typed, np.nan, with_point)
    missing, offers, units = np.zeros(len(values), dtype=bool), np.zeros(len(values), dtype=bool), {}
    for index, text in zip((~plain).arg_true(), values.filter(~plain), strict=True):
        spelling = parse_yes_or_no(text) if yes_no else parse_number(text)
        with_point[index], with_comma[index], units[index], missing[index], offers[index] = spelling
    units = {index: unit for index, unit in units.items() if unit}
    whole = _whole_amounts(cells, name, codes, units, np.abs(with_point - with_comma) > 0)
    grouped = with_comma > with_point
    with_point[whole & grouped], with_comma[whole & ~grouped] = np.nan, np.nan
    small = _hundredths(units, np.fmin(with_point, with_comma))
    with_point[small], with_comma[small] = (np.round(v[small] / 100, 10) for v in (with_point, with_comma))
    offers &= ~np.isnan(np.fmin(with_point, with_comma))
    for reason, chosen in (
        ("offer, read as one piece's price now", offers),
        ("price in pence or cents", small),
    ):
        if chosen.any():
            cells.enter("repaired", reason, where(chosen[codes]))
    signs = _compare_units(cells, name, codes, {i: unit for i, unit in units.items() if not small[i]})
    point = _in_each_file(cells, codes, ~np.isnan(with_point) & np.isnan(with_comma))
    comma = _in_each_file(cells, codes, np.isnan(with_point) & ~np.isnan(with_comma))
    votes = np.where(point & comma, np.nan, point.astype(float) - comma)
    marked = values.str.contains(",", literal=True).fill_null(False).to_numpy()
    return _Column(name, codes, with_point, with_comma, missing, marked, typed.to_numpy(), votes, signs)


def _hundredths(units: dict[int, str], values: Floats) -> Bools:
    """The values in pence or cents, if the rest of the column is in pounds or dollars by its sign or size."""
    small = np.zeros(len(values), dtype=bool)
    small[[index for index, unit in units.items() if HUNDREDTHS.match(unit)]] = True
    # A shop that writes .99¢ means 99 cents.
    small &= values >= 1
    rest = ~small & (values > 0)
    if not (small.any() and rest.any()):
        return np.zeros_like(small)
    signed = any(map(_currency_in, {unit for index, unit in units.items() if rest[index]}))
    fractions = np.median(values[small]) > 10 * np.median(values[rest])
    # Shops turn to pence below one pound, whatever the other prices are.
    fractions |= values[small].max() < 100 and np.mean(values[rest] < values[small].min()) > 0.5
    return small & (signed or fractions)


def _compare_units(cells: Cells, name: str, codes: Codes, units: dict[int, str]) -> Names | None:
    """Warn of mixed units. Returns each row's currency, if there are several."""
    if len(spelt := {unit.lower() for unit in units.values()}) < 2:
        return None
    signs = {unit: _currency_in(unit) for unit in set(units.values())}
    rest = {unit.replace(sign, "").strip().lower() for unit, sign in signs.items()}
    if len(rest) > 1 or not frozenset.intersection(*map(currencies, signs.values())):
        cells.warn_of_file(
            "{file}: column '{column}' has values in {units}. "
            "They are not converted, so check that each market has one unit.",
            code="mixed_units",
            column=cells.origins.get(name, name),
            units=listing(sorted(spelt)),
        )
    return Names.of(codes, [signs.get(units.get(index, ""), "") for index in range(codes.max() + 1)])


@functools.lru_cache(maxsize=1024)
def _currency_in(unit: str) -> str:
    """The currency with which a unit such as "US $ /kg" starts. In "$ CAD" it is the code."""
    parts = re.split(r"[\s/]+", unit)
    starts = [*filter(is_code, parts[:2]), unit, " ".join(parts[:2]), parts[0]]
    return next((start for start in starts if start and currencies(start)), "")


def _whole_amounts(cells: Cells, name: str, codes: Codes, units: dict[int, str], doubtful: Bools) -> Bools:
    """Which values are in a currency with no fractions, by their sign, their title or a column of codes."""
    whole = np.zeros(len(doubtful), dtype=bool)
    if not doubtful.any() or name not in ("price", "cost"):
        return whole
    signed = [index for index, unit in units.items() if unit != "$" and has_no_fractions(_currency_in(unit))]
    whole[signed] = True
    titled = [
        any(is_code(w.upper()) and has_no_fractions(w) for w in words(t.get(name, ""))) for t in cells.titles
    ]
    rows = np.array(titled)[cells.files]
    for title in by_synonym("currency", cells.unused()):
        given, labels = distinct(cells.unused()[title])
        rows |= np.array([has_no_fractions(label or "") for label in labels])[given]
    if rows.any():
        # A spelling that another row has in another currency stays in doubt.
        inside, outside = (scratch.bincount(scratch.take(codes, m), len(whole)) > 0 for m in (rows, ~rows))
        whole |= inside & ~outside
    return whole & doubtful


def _in_each_file(cells: Cells, codes: Codes, chosen: Bools) -> Bools:
    return np.array([chosen.any() and chosen[codes[rows]].any() for rows in cells.by_table()], dtype=bool)


def _settle(cells: Cells, column: _Column, by_file: Floats, options: ReadOptions) -> Floats:
    plain = np.where(np.isnan(column.with_point), column.with_comma, column.with_point)
    doubtful = np.abs(column.with_point - column.with_comma) > 0
    marks = {"point": 1.0, "comma": -1.0, None: 0.0}
    told = np.array([marks[options.for_table(table.name).decimal] for table in cells.tables])
    all_points = not (column.marked.any() or told.any() or (by_file < 0).any()) and (column.votes > 0).all()
    if all_points or not doubtful.any():
        return scratch.take(plain, column.codes)
    otherwise = np.where(told != 0, told, by_file)
    votes = np.where(np.isnan(column.votes), told, np.where(column.votes != 0, column.votes, otherwise))
    # A spelling means the same throughout a file, so its first row there stands for all.
    rows = np.concatenate(
        [own.start + pl.Series(column.codes[own]).arg_unique().sort().to_numpy() for own in cells.by_table()]
    )
    rows = rows[doubtful[column.codes[rows]]]
    codes, vote = column.codes[rows], votes[cells.files[rows]]
    if column.typed.any() and not told.all():
        typed = np.abs(column.with_point[column.typed])
        low, high = np.nanmin(typed) / LIKE_TYPED, np.nanmax(typed) * LIKE_TYPED
        point, comma = (
            (low <= v[codes]) & (v[codes] <= high) for v in (column.with_point, column.with_comma)
        )
        vote = np.where((point == comma) | (told[cells.files[rows]] != 0), vote, np.where(point, 1, -1))
    if (vote == 0).any():
        _check_unsettled(cells, column, rows[vote == 0])
        vote = np.where(vote == 0, np.where(column.marked[codes], -1, 1), vote)
    settled = np.where(vote > 0, column.with_point[codes], column.with_comma[codes])
    whole = scratch.Appender()
    for own in cells.by_table():
        found = slice(*rows.searchsorted([own.start, own.stop]))
        plain[codes[found]] = settled[found]
        whole.append(plain[column.codes[own]])
    values: Floats = whole.finish()
    if (unusual := column.marked[codes] | (vote < 0)).any():
        first = rows[np.argmax(unusual)]
        text, title = cells.text(first, column.name), cells.title(first, column.name)
        cells.log.note(
            "Read '{cell}' in column '{column}' as {number:.10g}. {remedy}",
            code="assumed_decimal_mark",
            cell=text,
            column=title,
            number=float(values[first]),
            remedy=advice("{decimal} sets the decimal mark."),
        )
    return values


def _has_decimal_commas(cells: Cells) -> bool:
    """In any column, such as that of the latitudes, whether or not it is read."""
    for name in cells.frame.schema:
        texts = cells.frame[name].head(CELLS_SEARCHED).drop_nulls().cast(pl.String)
        if 2 * texts.str.contains(_NEEDS_COMMA).sum() > len(texts):
            return True
    return False


def _check_unsettled(cells: Cells, column: _Column, rows: Positions) -> None:
    """With nothing to settle it, a lone mark is taken as the decimal one, unless there is cause for doubt."""
    codes = column.codes[rows]
    as_decimal = np.minimum(np.abs(column.with_point[codes]), np.abs(column.with_comma[codes]))
    # Spreadsheets separate cells by semicolons where the comma is the decimal mark.
    comma_files = np.array([table.semicolons for table in cells.tables])
    if len({own.get(column.name) for own in cells.titles}) == 1:
        comma_files |= np.nansum(column.votes) < 0 or _has_decimal_commas(cells)
    doubted = column.marked[codes] & ~comma_files[cells.files[rows]]
    if column.marked[codes].any() and not column.marked[codes].all():
        doubted |= column.marked[codes] & np.isin(cells.files[rows], cells.files[rows[~column.marked[codes]]])
    # Beside 980, 1.020 may well be a thousand and twenty.
    whole = column.with_point[(column.with_point == column.with_comma) & (column.with_point > 0)]
    if len(whole) > 1 and not np.isnan(column.votes).any() and np.median(whole) > 30 * np.median(as_decimal):
        doubted[:] = True
    if doubted.any():
        first = rows[np.argmax(doubted)]
        low, high = sorted((column.with_point[column.codes[first]], column.with_comma[column.codes[first]]))
        raise cells.error(
            first,
            column.name,
            "could be {low:.10g} or {high:.10g}, and nothing in the file settles it. {remedy}",
            code="ambiguous_decimal_mark",
            low=float(low),
            high=float(high),
            remedy=advice("{decimal:Give}.", Option("decimal", "comma or point")),
        )
