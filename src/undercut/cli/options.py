"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from undercut.core.errors import InputError
from undercut.core.text import flag

FAIL_ON_STATUS = 3
_FAIL_ON = ("findings", "follows", "inconclusive")
"""The gravest first. Each includes those before it."""


def option(placeholder: str, description: str) -> Any:
    return Option(metavar=placeholder, help=description)


def switch(name: str, description: str) -> Any:
    """Naming the flag stops Typer from adding its opposite."""
    return Option(name, help=description)


def argument(placeholder: str, description: str) -> Any:
    return Argument(metavar=placeholder, help=description)


Out = Annotated[Path | None, option("DIR", "The folder for the result.  [required]")]
AuditFailOn = Annotated[
    str | None,
    option(
        "findings|follows|inconclusive",
        "Exit with status 3 on a finding, also on a pair that follows, or on all but a certificate.",
    ),
]
FailOn = Annotated[
    str | None, option("findings|inconclusive", "Exit with status 3 if the outcome is this one or worse.")
]
Report = Annotated[str | None, option("html,pdf|none", "The reports to write. Default: html,pdf.")]
HtmlReport = Annotated[str, option("FORMATS", "The reports to write: html, pdf, html,pdf or none.")]
Log = Annotated[
    Path | None, option("FILE", "The evidence log. Default: undercut-evidence.jsonl in the current folder.")
]
Sign = Annotated[
    Path | None, option("KEY", "Sign the result with this private key, made by `undercut keygen`.")
]
Timestamp = Annotated[
    str | None, option("URL", "Have the result dated by this timestamp authority (RFC 3161).")
]
Workers = Annotated[int | None, option("N", "How many cores to use. Default: all of them.")]
Scheduler = Annotated[str | None, option("ADDRESS", "Run on the Dask cluster at this address.")]
Radius = Annotated[float | None, option("KM", "Treat sellers within this distance of each other as rivals.")]

Config = Annotated[
    Path | None, option("FILE", "Read options from this TOML file. Its keys are the options' names.")
]
Sellers = Annotated[
    Path | None, option("FILE", "A table that gives each seller's owner, market or coordinates.")
]
Products = Annotated[
    Path | None, option("FILE", "A table that says which products are the same item. Columns: product, item.")
]
Costs = Annotated[Path | None, option("FILE", "A table of costs, or a cost index. Columns: time, cost.")]
Decisions = Annotated[
    Path | None, option("FILE", "A table of recommended prices, and whether each was accepted.")
]
Features = Annotated[Path | None, option("FILE", "A table of the inputs to each seller's pricing model.")]
Deflator = Annotated[
    Path | None, option("FILE", "A price index, used to remove inflation. Columns: time, index.")
]
Taxes = Annotated[
    Path | None,
    option("FILE", "A table of the taxes included in the prices. Columns: time, and duty or rate."),
]
Vendors = Annotated[
    Path | None,
    option("FILE", "A table of who uses which vendor's pricing software. Columns: seller, vendor, start."),
]

_COLUMN = "COLUMN"

# For each key of ReadOptions: its type, its placeholder and its help.
_READING_OPTIONS: dict[str, tuple[Any, str | None, str]] = {
    "time": (str, _COLUMN, "The column of times. Write DATE+HOUR to join two columns."),
    "seller": (str, _COLUMN, "The column that identifies the seller."),
    "price": (list[str], _COLUMN, "The column of prices. Repeat it if each product has its own column."),
    "product": (str, _COLUMN, "The column of products."),
    "market": (str, _COLUMN, "The column of markets, in the prices or in --sellers."),
    "owner": (str, _COLUMN, "The column of owners, in the prices or in --sellers."),
    "label": (str, _COLUMN, "The column of names to show for sellers, in the prices or in --sellers."),
    "cost": (str, _COLUMN, "The column of unit costs, in the prices or in --costs."),
    "quantity": (str, _COLUMN, "The column of quantities sold."),
    "dispersion": (
        str,
        _COLUMN,
        "If prices are averages, the column of their standard deviation over their mean.",
    ),
    "control": (list[str], _COLUMN, "A column that shifts demand. May be repeated."),
    "instrument": (list[str], _COLUMN, "A column that shifts cost but not demand. May be repeated."),
    "only": (
        list[str],
        "COLUMN=VALUE",
        "Keep only the rows that have this value, or with != the others. May be repeated.",
    ),
    "wide": (bool, None, "The file has one column of prices for each seller."),
    "columns": (str, "A,B,C", "Names for the columns of a file that has no header."),
    "seller_from_filename": (bool, None, "Each file holds one seller, and is named after it."),
    "time_from_filename": (bool, None, "Each file holds one day or hour, and is named after it."),
    "fill_down": (bool, None, "A blank cell repeats the one above it. Blank prices stay blank."),
    "timezone": (str, "ZONE", "The zone of times that state none, such as Europe/Berlin. Default: UTC."),
    "date_order": (str, "dmy|mdy", "Whether 03/04/2024 starts with the day or the month."),
    "decimal": (str, "point|comma", "The decimal mark, if a number such as 1,234 could be read either way."),
    "repeated_hour": (
        str,
        "first|second",
        "When clocks go back, an hour comes twice. This says which is meant.",
    ),
    "independent": (list[str], "OWNER", "A name among the owners, such as Unbranded, that is not one firm."),
    "ignore_case": (bool, None, "Join markets whose names differ only in capitals or a full stop."),
    "keep_outliers": (bool, None, "Keep prices that look like errors, such as 1599 among prices near 1.599."),
    "sheet": (list[str], "NAME", "The sheet of a workbook to read, by name or number. May be repeated."),
    "encoding": (str, "NAME", "The encoding of a text file, such as cp1250."),
    "seller_name": (str, "NAME", "Every row belongs to the seller of this name."),
    "table": (
        list[str],
        "NAME:OPTION=VALUE",
        "Options for one file, zip member or sheet alone, such as rivals.csv:seller=Shop,price=Now "
        "or book.xlsx/Wholesale:role=costs. May be repeated.",
    ),
}


def failing_outcomes(fail_on: str | None, choices: Sequence[str] = _FAIL_ON) -> Sequence[str]:
    """`choices` are those that the command offers."""
    if fail_on is None:
        return ()
    if fail_on not in choices:
        raise InputError(
            "--fail-on takes {choices}, not '{given}'.",
            code="unknown_outcome",
            choices=f"{', '.join(choices[:-1])} or {choices[-1]}",
            given=fail_on,
        )
    return choices[: choices.index(fail_on) + 1]


def missing_out() -> InputError:
    return InputError("Say where the result should go, with --out DIR.", code="no_output_folder")


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading options. Its `reading` parameter gets a dict of those that were typed."""

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        values = {key: arguments.pop(key) for key in _READING_OPTIONS}
        given = {key: value for key, value in values.items() if value not in (None, False, [])}
        command(**arguments, reading=given)

    own = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for parameter in inspect.signature(command, eval_str=True).parameters.values()
        if parameter.name != "reading"
    ]
    parameters = [*own, *(_parameter(key) for key in _READING_OPTIONS)]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_options


def _parameter(key: str) -> inspect.Parameter:
    kind, placeholder, description = _READING_OPTIONS[key]
    typed = Option(flag(key), metavar=placeholder, help=description)
    annotation = Annotated[kind | None, typed]  # type: ignore[valid-type]
    return inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
