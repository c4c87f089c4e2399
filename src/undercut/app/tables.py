"""The tables in a case's files: what each looks like, its proposed role, and doubts about that role."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import permutations
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import BaseModel

from undercut.app.controls import ABOUT_ONE_FILE
from undercut.app.workspace import IGNORE, PRICES, AnsweredTable, CaseRecord, Storage, Upload, fingerprint
from undercut.core.errors import InputError
from undercut.core.runner import Progress
from undercut.core.text import count
from undercut.panel.batches import untyped
from undercut.panel.formats.files import ListedTable, list_tables
from undercut.panel.options import ReadOptions
from undercut.panel.parsing.columns import by_synonym
from undercut.panel.read import read_panel
from undercut.panel.table import shorten

FIRST_ROWS = 6
MOST_COLUMNS = 300
MANY_TABLES = 30
"""Up to this many are each looked at and asked about. More are taken in sets."""
MOST_COMPARED = 8
ASK_ROLE = "ask_role"
_SERIES = ("market", "product", "seller")
_SAYS_COSTS = re.compile(r"(?<![a-z])(costs?|wholesale|terminal.gate)(?![a-z])", re.IGNORECASE)
_SAYS_NAME = re.compile(r"((site|station|store|shop|seller|outlet|trading).?)?name", re.IGNORECASE)
_COLUMNS_OF_ROLE = (
    ("decisions", ("recommended_price",)),
    (PRICES, ("price",)),
    ("vendors", ("vendor", "start")),
    ("products", ("product", "item")),
    ("costs", ("cost",)),
    ("deflator", ("time", "index")),
    ("taxes", ("duty",)),
    ("taxes", ("rate",)),
    ("features", ("name", "provenance")),
    (PRICES, ("time",)),
    ("sellers", ("latitude",)),
    ("sellers", ("seller", "owner")),
)
"""The first role whose columns a table has is proposed for it."""


class Preview(BaseModel):
    """The first rows of a table, as they were saved. A zip or a workbook may hold several tables."""

    upload: int
    key: str
    """Its name in the reader's `table` option."""
    role: str = PRICES
    opened_with: str = ""
    height: int = 0
    header: list[str] = []
    rows: list[list[str]] = []
    examples: list[str] = []
    """For each column, what it holds."""

    @property
    def name(self) -> str:
        """Without that of the workbook or zip that holds it."""
        return self.key.rpartition("/")[2]


def preview_tables(
    storage: Storage, case: CaseRecord, options: ReadOptions, earlier: Sequence[Preview], progress: Progress
) -> list[Preview]:
    """Gives each new file's tables a role."""
    previews: list[Preview] = []
    roles: dict[str, str] = {}
    for done, upload in enumerate(uploads := case.pending):
        progress("Opening the files", done, len(uploads))
        family = re.sub(r"\d+", "", upload.name)
        if done >= MANY_TABLES and family in roles:  # such as a file for each day
            upload.role = upload.role or roles[family]
            continue
        own = _previews(storage.path(case, upload), upload, options, earlier)
        if upload.role is None:
            _propose_roles(upload, own, case.roles)
            for table in own:
                _answer_as_before(case, upload, table)
            for table in (one for one in own if upload.role_of(one.key) == "sellers" and not case.outcome):
                case.options = _name_to_show(table) | case.options
        previews += [one.model_copy(update={"role": upload.role_of(one.key)}) for one in own]
        roles[family] = upload.role or PRICES
    progress("Opening the files", len(uploads), len(uploads))
    return previews


def _previews(path: Path, upload: Upload, options: ReadOptions, earlier: Sequence[Preview]) -> list[Preview]:
    own = {key: (one.get("encoding"), one.get("columns")) for key, one in upload.tables.items()}
    opened_with = fingerprint(options.encoding, options.columns, {k: v for k, v in own.items() if any(v)})
    if known := [one for one in earlier if (one.upload, one.opened_with) == (upload.number, opened_with)]:
        return known
    listed = [ListedTable(upload.name, None)]
    with suppress(InputError):  # the full reading says what is wrong
        listed = list_tables(path, options) or listed
    return [
        Preview(upload=upload.number, key=one.key, opened_with=opened_with, **_top(one)) for one in listed
    ]


def _top(listed: ListedTable) -> dict[str, Any]:
    if (table := listed.table) is None:
        return {}
    header = table.header[:MOST_COLUMNS]
    columns = [untyped(table.frame[title].cast(pl.String)) for title in header]
    tops = ([shorten(cell or "") for cell in column.head(FIRST_ROWS)] for column in columns)
    return {
        "height": table.frame.height,
        "header": header,
        "rows": [list(row) for row in zip(*tops, strict=True)],
        "examples": [_describe_column(column.drop_nulls()) for column in columns],
    }


def _describe_column(column: pl.Series) -> str:
    if column.is_empty():
        return "empty"
    return f"{count(column.n_unique(), 'value')}, such as {shorten(column[0], 30)}"


def _propose_roles(upload: Upload, previews: Sequence[Preview], allowed: Sequence[str]) -> None:
    """By their columns. Of the sheets that fit no role, only the largest kind is taken for prices."""
    largest = max(previews, key=lambda one: one.height)

    def proposed(table: Preview) -> str:
        fits = (role for role, names in _COLUMNS_OF_ROLE if all(by_synonym(n, table.header) for n in names))
        is_sheet = table.key.lower().rpartition("/")[0].endswith((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"))
        role = next(fits, IGNORE if is_sheet and table.header != largest.header else PRICES)
        return role if role in allowed else PRICES

    roles = {table.key: proposed(table) for table in previews}
    # If it went unused, sister outlets would be audited as rivals.
    lists = [one.key for one in previews if roles[one.key] == IGNORE and by_synonym("seller", one.header)]
    if lists and "sellers" not in roles.values():
        roles[lists[0]] = "sellers"
    if len(roles) > MANY_TABLES:
        roles = {upload.name: PRICES} | {key: role for key, role in roles.items() if role != PRICES}
    upload.role = PRICES if len(roles) > 1 else next(iter(roles.values()))
    if len(roles) > 1:
        upload.tables = {key: {"role": role} for key, role in roles.items()}


def answered_tables(case: CaseRecord, previews: Sequence[Preview]) -> list[AnsweredTable]:
    """What was said about each table of its price files, as far as that can hold for another file."""
    return [
        AnsweredTable(
            name=table.name,
            header=table.header,
            role=upload.role_of(table.key),
            confirmed=table.key in upload.confirmed,
            answers={
                key: answer
                for key, answer in upload.tables.get(table.key, {}).items()
                if key not in ("role", *ABOUT_ONE_FILE)
            },
        )
        for upload in case.uploads
        for table in previews
        if upload.has_prices and table.upload == upload.number and table.header
    ]


def _answer_as_before(case: CaseRecord, upload: Upload, table: Preview) -> None:
    """A header settles what each column is. What the table holds, and whose it is, take the same name too."""
    alike = [one for one in case.answered if one.header == table.header and not case.outcome]
    if alike and not any(one.has_prices for one in case.uploads if one.number < upload.number):
        case.options = alike[-1].shared | case.options
    namesakes = [one for one in alike if one.name == table.name]
    if len(namesakes) == 1 and namesakes[0].confirmed:
        upload.confirm_role(table.key, namesakes[0].role)
    given = [one.answers for one in namesakes or alike if one.role == upload.role_of(table.key)]
    for key, answer in given[0].items() if given else ():
        if all(other.get(key) == answer for other in given) and (namesakes or key != "seller_name"):
            upload.tables.setdefault(table.key, {})[key] = answer


def _name_to_show(sellers: Preview) -> dict[str, str]:
    """A list of sellers often has their names beside their ids."""
    others = (title for title in sellers.header if title not in by_synonym("seller", sellers.header))
    return next(({"label": title} for title in others if _SAYS_NAME.fullmatch(title)), {})


def check_names(case: CaseRecord, previews: Sequence[Preview]) -> None:
    """Asks about a table that was taken for prices, but is called costs."""
    for table in _unconfirmed(case, previews):
        titles = [] if by_synonym("price", table.header) else table.header
        if any(map(_SAYS_COSTS.search, [table.key, *titles])):
            raise InputError(
                "{file} may hold costs rather than prices. Say what it holds.", code=ASK_ROLE, file=table.key
            )


def check_overlaps(
    storage: Storage, case: CaseRecord, previews: Sequence[Preview], options: ReadOptions
) -> None:
    """Asks about a table whose prices lie below another's, for the same sellers at the same times."""
    priced, doubtful = [one for one in previews if one.role == PRICES], _unconfirmed(case, previews)
    if not (doubtful and 1 < len(priced) <= MOST_COMPARED):
        return
    for (table, own), (other, theirs) in permutations(_each_alone(storage, case, priced, options), 2):
        ends = theirs.group_by(_SERIES).agg(end=pl.col("time").max())
        both = own.join_asof(theirs, on="time", by=_SERIES, check_sortedness=False).drop_nulls("price_right")
        both = both.join(ends, on=_SERIES).filter(pl.col("time") <= pl.col("end"))
        if table in doubtful and 2 * (both["price"] < both["price_right"]).sum() > max(
            both.height, FIRST_ROWS
        ):
            raise InputError(
                "{file} has lower prices than {other}, for the same sellers at the same times. "
                "Say what it holds.",
                code=ASK_ROLE,
                file=table.key,
                other=other.key,
            )


def _unconfirmed(case: CaseRecord, previews: Sequence[Preview]) -> list[Preview]:
    confirmed = {(upload.number, key) for upload in case.pending for key in upload.confirmed}
    return [one for one in previews if one.role == PRICES and (one.upload, one.key) not in confirmed]


def _each_alone(
    storage: Storage, case: CaseRecord, tables: Sequence[Preview], options: ReadOptions
) -> Iterator[tuple[Preview, pl.DataFrame]]:
    uploads = {upload.number: upload for upload in case.pending}
    # These may name columns of side files, and change no price.
    plain = {"owner": None, "label": None, "cost": None, "control": (), "instrument": (), "independent": ()}
    for table in tables:
        upload, own = uploads[table.upload], options.own(table.key) | {"role": PRICES}
        alone = options.model_copy(update=plain | {"table": {upload.name: {"role": IGNORE}, table.key: own}})
        with suppress(InputError):  # it cannot be read without the others
            panel = read_panel(storage.path(case, upload), alone)
            if all(warning.code != "no_seller_column" for warning in panel.warnings):
                yield table, panel.frame.select(pl.col(_SERIES).cast(pl.String), "time", "price").sort("time")
