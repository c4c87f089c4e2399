"""Which column holds which field. The time needs most care, and may come from the file's name instead."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence

import polars as pl

from undercut.core.errors import InputError
from undercut.core.messages import Message, Option, Remedy
from undercut.panel.dates import DAY_ZERO, MIDNIGHT, day_and_hour, looks_like_date, parse_day
from undercut.panel.options import ReadOptions, advice
from undercut.panel.table import INNER, OUTER, RawTable, listing
from undercut.panel.vocabulary import (
    CLOCK_NAMES,
    DATE_NAMES,
    DAY_NAMES,
    MONTH_NAMES,
    PERIOD_ALONE,
    PERIOD_NAMES,
    POLL_WORDS,
    PRICE_NAMES,
    SYNONYMS,
    YEAR_NAMES,
    bare_key,
    key,
    mentions,
    names_a_change,
    period_named,
    words,
)

RENAME_ONE = "Rename one of them."

Mapped = dict[str, tuple[str, ...]]
"""The column of each field, or the columns that are joined to make it."""

SAMPLED_CELLS = 20
SEARCHED_COLUMNS = 100
MOST_WEEKS = 53
# A column dates the prices if all but this share of them have a time in it, and a time of their own.
MOST_UNDATED = 0.05
_TIME_OF_DAY = re.compile(rf"({DAY_ZERO})?\d\d?:\d\d.{{0,16}}")
_SINCE_1970 = re.compile(r"1\d{9}(\d{3})?(\.\d+.?)?")
_YEAR = r"(?:19|20)\d\d"
_CLOCK = (
    r"(?:(?:[T_ .-]|_T| at )?(?P<hour>[01]\d|2[0-3]|(?<!\d)\d(?=[.:h][0-5]\d|\s?[AP]M))"
    r"(?:[-_.:h]?(?P<minute>[0-5]\d)(?:[-_.:m]?(?P<second>[0-5]\d)(?:[-.]\d{3,6})?)?)?"
    r"\s?(?P<zone>[AP]M|Z|UTC|\+\d\d:?\d\d)?"
    # A lone number that starts a word, as in "12stores", is no hour.
    r"(?(minute)|(?(zone)|(?!(?!h(?![a-z])|uhr)(?<=\d)[^\W\d_]))))?"
)
_MONTH = r"(?<![^\W\d_])[^\W\d_]{3,10}"
# The fullest first, since a day holds a month.
_PATTERNS = [
    re.compile(rf"(?<!\d)(?P<day>{day}){_CLOCK if timed else ''}(?!\d)", re.IGNORECASE)
    for day, timed in (
        (rf"{_YEAR}(?:[-_./ ]\d\d?[-_./ ]\d\d?|\d{{4}})", True),
        (rf"(?:\d\d?[-_. ]\d\d?[-_. ]|\d\d?[-_. ]?{_MONTH}[-_. ]?|{_MONTH}[-_. ]\d\d?,?[-_. ]){_YEAR}", True),
        (rf"\d{{4}}{_YEAR}|\d\d[-_.]\d\d[-_.]\d\d", True),
        (r"1\d{9}(?:\d{3})?", False),
        (rf"{_YEAR}[-_]?(?:k?w|q)\d\d?|{_YEAR}[-_.]?\d\d", False),
        (rf"(?:\d\d[-_.]|(?:k?w|q)\d\d?[-_ ]|{_MONTH}[-_. ]?){_YEAR}", False),
    )
]


def named(table: RawTable, wanted: str) -> str | None:
    """The column that the user means, however they spell its case and spaces."""
    spellings: tuple[Callable[[str], str], ...] = (str.strip, str.casefold, key, bare_key)
    for spell in spellings:
        matches = [title for title in table.header if spell(title) == spell(wanted)]
        if len(matches) == 1 and f"{matches[0]} (2)" in table.header:
            matches.append(f"{matches[0]} (2)")
        if len(matches) > 1:
            raise _ambiguous_column(table, f"'{wanted}'", matches, RENAME_ONE)
        if matches:
            return matches[0]
    if wanted.startswith(INNER) and OUTER + wanted.removeprefix(INNER) in table.header:
        return wanted.removeprefix(INNER)
    return table.levels[-1] if table.levels and key(wanted) == "key" else None


def named_parts(table: RawTable, wanted: str) -> tuple[str, ...] | None:
    """As `named`, where A+B joins two columns."""
    if whole := named(table, wanted):
        return (whole,)
    parts = tuple(filter(None, (named(table, part) for part in wanted.split("+"))))
    return parts if len(parts) == wanted.count("+") + 1 else None


def require_named(table: RawTable, option: str, wanted: str) -> tuple[str, ...]:
    if parts := named_parts(table, wanted):
        return parts
    raise no_column(table.name, table.header, option, wanted)


def no_column(file: str, header: Sequence[str], option: str, wanted: str) -> InputError:
    remedy = Remedy(
        "Choose one of its columns with {option}: {columns}.",
        code=f"set_{option}",
        option=Option(option),
        columns=listing(header),
    )
    return InputError(
        "{file}: has no column '{column}'. {remedy}",
        code="no_column",
        file=file,
        column=wanted,
        remedy=remedy,
    )


def recognise(table: RawTable, fields: Iterable[str], mapped: Mapped, taken: Iterable[str] = ()) -> None:
    """Add to `mapped` each field that has a column with an obvious name."""
    used = {*taken, *used_titles(mapped)}
    for name in fields:
        free = [title for title in table.header if title not in used]
        if name not in mapped and (titles := by_synonym(name, free)):
            if len(titles) > 1:
                raise _ambiguous_column(table, f"the {name}", titles, _choose_or_rename(name))
            mapped[name] = titles
            used.update(titles)


def _choose_or_rename(name: str) -> str:
    if name not in ReadOptions.model_fields:
        return RENAME_ONE
    return Remedy("Choose with {option}, or rename one of them.", code=f"set_{name}", option=Option(name))


def by_synonym(name: str, titles: Collection[str]) -> tuple[str, ...]:
    """The titles that have the field's best name."""
    tiers = (tuple(title for title in titles if bare_key(title) in tier) for tier in SYNONYMS[name])
    return next(filter(None, tiers), ())


def used_titles(mapped: Mapped) -> set[str]:
    return {title for titles in mapped.values() for title in titles}


def unknown_columns(table: RawTable, missing: Sequence[str], remedy: str) -> InputError:
    return InputError(
        "{file}: cannot tell which column holds the {fields}. Its columns are {columns}. {remedy}",
        code="unknown_columns",
        file=table.name,
        fields=" or the ".join(missing),
        columns=listing(table.header),
        remedy=remedy,
    )


def _ambiguous_column(table: RawTable, what: str, matches: Sequence[str], remedy: str) -> InputError:
    return InputError(
        "{file}: more than one column could be {what}: {columns}. {remedy}",
        code="ambiguous_column",
        file=table.name,
        what=what,
        columns=listing(matches),
        remedy=remedy,
    )


def recognise_time(table: RawTable, mapped: Mapped, taken: Sequence[str] = ()) -> Message | None:
    """By its name, or as the only column of dates, or as a count of periods. A time of day joins its date.

    `taken` are the columns of prices. The time of a change is preferred to that of a poll, and then a note is
    returned.
    """
    if "time" in mapped:
        return None
    used = {*taken, *used_titles(mapped)}
    free = [title for title in table.header if title not in used]
    clocks = [t for t in free if bare_key(t) in CLOCK_NAMES and free[1:] and _is_time_of_day(table, t, free)]
    others = [title for title in free if title not in clocks]
    if parts := _parts_of_a_date(table, others):
        mapped["time"] = parts
        return None
    found = by_synonym("time", others) or _date_columns(table, others)
    if taken and (found[1:] or (found and mentions(found[0], POLL_WORDS))):
        changes = [
            title
            for title in others
            if names_a_change(title) and all(_gives_times_of(table, mapped, title, price) for price in taken)
        ]
        # The day of a change says less about who moved first than the hour of a poll.
        changes = [title for title in changes if _has_clock(table, title) or not _has_clock(table, found[0])]
        if len(changes) == 1 and (passed := [title for title in found if title != changes[0]]):
            mapped["time"] = (changes[0],)
            return Message(
                "Took the time from '{column}', which says when a price was set, and not from {others}. "
                "{remedy}",
                code="chosen_time_column",
                column=changes[0],
                others=listing(passed),
                remedy=advice("{time} chooses another."),
            )
    if found[1:]:
        raise _ambiguous_column(table, "the time", found, advice("Choose with {time}."))
    if found and taken:
        _check_not_a_booking(table, found[0], others)
    found = found or tuple(title for title in others if bare_key(title) in PERIOD_NAMES)
    found = found or tuple(title for title in others if _period_counted(title))
    if len(found) == 1:
        daily = clocks and not _has_clock(table, found[0])
        mapped["time"] = (found[0], clocks[0]) if daily else found
    return None


def _check_not_a_booking(table: RawTable, title: str, others: Sequence[str]) -> None:
    """A date that lies days after the price was collected is what is sold, such as a night or a flight."""
    for poll in (other for other in others if other != title and mentions(other, POLL_WORDS)):
        rows = table.frame[[title, poll]].gather_every(max(1, table.rows.height // SAMPLED_CELLS))
        days = [(_possible_days(one), _possible_days(other)) for one, other in rows.cast(pl.String).rows()]
        # Prices may be published on the day before they apply.
        ahead = [
            min(abs(a - b) for a in one for b in other) > 1 and max(one) > max(other)
            for one, other in days
            if one and other
        ]
        if sum(ahead) > len(days) / 4:
            raise InputError(
                "{file}: '{column}' lies days after '{poll}', so it may be what is sold, such as the night "
                "of a stay, and not when the price was seen. {remedy}",
                code="ambiguous_column",
                file=table.name,
                column=title,
                poll=poll,
                remedy=advice(
                    "If so, {time:give} and {product}. {otherwise}",
                    Option("time", value=poll),
                    Option("product", value=title),
                    otherwise=advice("If not, {time:give}.", Option("time", value=title)),
                ),
            )


def _possible_days(cell: str | None) -> list[int]:
    text = (cell or "").strip()
    if _SINCE_1970.fullmatch(text):
        return [int(text[:10]) // 86_400]
    head, colon, _ = text.partition(":")
    day = (day_and_hour(head)[0] if colon else parse_day(head)) if looks_like_date(text) else ()
    return [number for number in day if number is not None]


def _date_columns(table: RawTable, titles: Sequence[str]) -> tuple[str, ...]:
    return tuple(title for title in titles[:SEARCHED_COLUMNS] if mostly(table.rows[title], looks_like_date))


def _has_clock(table: RawTable, title: str) -> bool:
    return not mostly(table.rows[title], lambda cell: ":" not in re.sub(MIDNIGHT, "", cell))


def _parts_of_a_date(table: RawTable, titles: Sequence[str]) -> tuple[str, ...]:
    """A year, and the columns that divide it most finely, where no column holds a whole date."""
    years = [title for title in titles if bare_key(title) in YEAR_NAMES]
    if not years or by_synonym("time", titles) or _date_columns(table, titles):
        return ()
    months, days = ([t for t in titles if bare_key(t) in names] for names in (MONTH_NAMES, DAY_NAMES))
    weeks, quarters = ([t for t in titles if _period_counted(t) == letter] for letter in "WQ")
    for parts in ([months, days], [weeks], [months], [quarters]):
        if all(len(part) == 1 and not _counts_past_a_year(table.rows[part[0]]) for part in parts):
            return (years[0], *(part[0] for part in parts))
    return ()


def _counts_past_a_year(column: pl.Series) -> bool:
    """Whether periods are counted past the end of a year."""
    return bool((column.cast(pl.String).cast(pl.Int64, strict=False) > MOST_WEEKS).any())


def _period_counted(title: str) -> str | None:
    """As `period_named`, for a title that is no more than the period's name, unlike "weekly sales"."""
    return period_named(title) if PERIOD_ALONE.fullmatch(bare_key(title)) else None


def clock_column(table: RawTable, free: Sequence[str]) -> Mapped:
    """The time of day, for a table whose date is given elsewhere."""
    clocks = [
        t for t in free if bare_key(t) in CLOCK_NAMES and mostly(table.frame[t], _TIME_OF_DAY.fullmatch)
    ]
    return {"time": (clocks[0],)} if clocks else {}


def own_times(table: RawTable, mapped: Mapped, prices: Sequence[str]) -> tuple[str, ...]:
    """For each column of prices, the column of times that is named after it, if all have one.

    A time that the user named stands, unless it is that of just one of the products.
    """
    if len(prices) > SEARCHED_COLUMNS or ("time" in mapped and len(prices) < 2):
        return ()
    used = {*prices, *used_titles({name: titles for name, titles in mapped.items() if name != "time"})}
    free = [title for title in table.header if title not in used]
    if len(prices) == 1 and (by_synonym("time", free) or not _date_columns(table, free)[1:]):
        return ()
    times = []
    for price in prices:
        named = [title for title in free if is_named_after(title, price, prices)]
        dating = [title for title in named if _gives_times_of(table, mapped, title, price)]
        if not dating:
            return ()
        times.append(min(dating, key=lambda title: (not names_a_change(title), len(title))))
    named_time = mapped.get("time")
    return tuple(times) if named_time is None or (len(named_time) == 1 and named_time[0] in times) else ()


def is_named_after(title: str, price: str, prices: Sequence[str]) -> bool:
    """Whether the title has the words that tell this column of prices from the others."""
    shared = set.intersection(*(set(words(one)) for one in prices)) if prices[1:] else set()
    own = set(words(price)) - PRICE_NAMES - shared
    return bool(own) and own <= set(words(title))


def _gives_times_of(table: RawTable, mapped: Mapped, title: str, price: str) -> bool:
    """Whether the column holds times, and a series has no new price without a new time in it."""
    series = [column for name in ("market", "product", "seller") for column in mapped.get(name, ())]
    rows = table.frame[list(dict.fromkeys([*series, title, price]))].drop_nulls(price)
    if rows.is_empty():
        return True
    dated = rows.drop_nulls(title)
    if not holds_times(dated[title]):
        return False
    undated = rows.height - dated.height + dated.n_unique() - dated.drop(price).n_unique()
    return undated <= MOST_UNDATED * rows.height


def holds_times(column: pl.Series) -> bool:
    """Dates, times of day, or seconds since 1970."""
    cells = _sample(column)
    times = (looks_like_date(c) or _TIME_OF_DAY.fullmatch(c) or _SINCE_1970.fullmatch(c) for c in cells)
    return sum(map(bool, times)) > len(cells) / 2


def _is_time_of_day(table: RawTable, title: str, free: Sequence[str]) -> bool:
    """Such as 14:30, or beside a column of dates 14 or 1430."""
    if mostly(table.rows[title], _TIME_OF_DAY.fullmatch):
        return True
    beside_dates = any(bare_key(other) in DATE_NAMES for other in free)
    return beside_dates and all(re.fullmatch(r"\d{1,4}", cell) for cell in _sample(table.rows[title]))


def mostly(column: pl.Series, test: Callable[[str], object]) -> bool:
    cells = [] if column.dtype.is_numeric() else _sample(column)
    return sum(bool(test(cell)) for cell in cells) > len(cells) / 2


def _sample(column: pl.Series) -> list[str]:
    cells = column.head(100 * SAMPLED_CELLS).drop_nulls().head(SAMPLED_CELLS).cast(pl.String)
    return [cell.strip() for cell in cells]


def time_in_name(table: RawTable) -> tuple[str, str]:
    """The time as a column of times would hold it, and the rest of the file's name.

    Its folders, within the archive or the folder that was given, count if its own name has no date.
    """
    for name in (table.stem, table.name.partition("/")[2], table.name):
        for pattern in _PATTERNS:
            found = {text: match for match in pattern.finditer(name) if (text := _time_text(match))}
            if len(found) > 1:
                raise InputError(
                    "{file}: its name has several dates ({dates}). Rename it.",
                    code="several_dates_in_name",
                    file=table.name,
                    dates=listing(found),
                )
            for text, match in found.items():
                return text, table.stem.replace(match[0], "").strip("-_. ") or table.stem
    raise InputError(
        "{file}: {option} finds no date in its name. "
        "Name each file as in prices_2024-03-15.csv or 2024-03-15T1430.csv. If its folder has the date, "
        "give the folder above that one.",
        code="no_date_in_name",
        file=table.name,
        option=Option("time_from_filename"),
    )


def _time_text(match: re.Match[str]) -> str | None:
    parts, day = match.groupdict(), re.sub("[_/ ]", "-", match["day"])
    if day.isdigit():
        if len(day) > 8:
            return day
        day = re.sub(rf"^({_YEAR})([01]\d)(\d\d)?$", r"\1-\2-\3", day).rstrip("-")
        day = re.sub(r"^(\d\d)(\d\d)(\d{4})$", r"\1-\2-\3", day)
    if not looks_like_date(day):
        return None
    if not parts.get("hour"):
        return day
    return f"{day} {parts['hour']}:{parts['minute'] or '00'}:{parts['second'] or '00'}{parts['zone'] or ''}"
