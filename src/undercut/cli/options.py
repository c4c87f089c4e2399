"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from undercut.core.errors import InputError
from undercut.core.text import flag

FAIL_ON_STATUS = 3
_FAILING_OUTCOMES = {None: (), "findings": ("findings",), "inconclusive": ("findings", "inconclusive")}

FailOn = Annotated[
    str | None, Option(metavar="findings|inconclusive", help="Exit with status 3 on this outcome or worse.")
]
Report = Annotated[str | None, Option(metavar="html,pdf|none", help="Default: html,pdf.")]
Log = Annotated[
    Path | None, Option(metavar="FILE", help="The evidence log. Default: undercut-evidence.jsonl here.")
]
Sign = Annotated[Path | None, Option(metavar="KEY", help="Sign with this key from `undercut keygen`.")]
Timestamp = Annotated[str | None, Option(metavar="URL", help="An RFC 3161 authority to date the result.")]
Workers = Annotated[int | None, Option(metavar="N", help="Cores to use. Default: all.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster at this address.")]


def failing_outcomes(fail_on: str | None) -> tuple[str, ...]:
    if fail_on not in tuple(_FAILING_OUTCOMES):  # audit.toml may hold a list, which has no hash
        raise InputError(f"--fail-on takes findings or inconclusive, not '{fail_on}'.")
    return _FAILING_OUTCOMES[fail_on]


_COLUMN = "COLUMN"

# Key in ReadOptions and audit.toml: (type, placeholder, help).
_OPTIONS: dict[str, tuple[Any, str | None, str]] = {
    "time": (str, _COLUMN, "The column of times. DATE+HOUR joins two columns."),
    "seller": (str, _COLUMN, "The column that identifies the seller."),
    "price": (list[str], _COLUMN, "The column of prices. Repeat it when each product has a column."),
    "product": (str, _COLUMN, "The column of products."),
    "market": (str, _COLUMN, "The column of markets, in the prices or in --sellers."),
    "owner": (str, _COLUMN, "The column of owners, in the prices or in --sellers."),
    "label": (str, _COLUMN, "The column of names to show for sellers, in the prices or in --sellers."),
    "cost": (str, _COLUMN, "The column of unit costs, in the prices or in --costs."),
    "quantity": (str, _COLUMN, "The column of quantities sold."),
    "dispersion": (str, _COLUMN, "For averages: the column of standard deviation over mean price."),
    "control": (list[str], _COLUMN, "A column that shifts demand. May be repeated."),
    "instrument": (list[str], _COLUMN, "A column that shifts cost but not demand. May be repeated."),
    "only": (list[str], "COLUMN=VALUE", "Keep the matching rows. May be repeated."),
    "wide": (bool, None, "The file has one column for each seller."),
    "columns": (str, "A,B,C", "Names for the columns of a file with no header."),
    "seller_from_filename": (bool, None, "Each file holds one seller, and is named after it."),
    "time_from_filename": (bool, None, "Each file holds one day or hour, and is named after it."),
    "fill_down": (bool, None, "A blank cell repeats the one above (never the price)."),
    "timezone": (str, "ZONE", "The zone of times that have none, such as Europe/Berlin. Default: UTC."),
    "date_order": (str, "dmy|mdy", "Whether 03/04/2024 starts with the day or the month."),
    "decimal": (str, "point|comma", "The decimal mark, where 1,234 could be read either way."),
    "repeated_hour": (str, "first|second", "Which is meant by a time that daylight saving made come twice."),
    "independent": (list[str], "OWNER", "An owner, such as Unbranded, that means no common owner."),
    "ignore_case": (bool, None, "Markets whose names differ in letter case or a full stop are one market."),
    "keep_outliers": (bool, None, "Keep prices that look like errors, such as 1599 among prices near 1.599."),
    "sheet": (list[str], "NAME", "The workbook's sheet, by name or number. May be repeated."),
    "encoding": (str, "NAME", "The text's encoding, such as cp1250."),
}


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading options. Its `reading` parameter gets a dict of those that were typed."""

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        values = {key: arguments.pop(key) for key in _OPTIONS}
        given = {key: value for key, value in values.items() if value not in (None, False, [])}
        command(**arguments, reading=given)

    own = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for parameter in inspect.signature(command, eval_str=True).parameters.values()
        if parameter.name != "reading"
    ]
    parameters = [*own, *(_parameter(key) for key in _OPTIONS)]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_options


def _parameter(key: str) -> inspect.Parameter:
    kind, placeholder, description = _OPTIONS[key]
    option = typer.Option(flag(key), metavar=placeholder, help=description)
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
