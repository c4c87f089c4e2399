"""The reading options, as keywords, command-line options or keys of audit.toml."""

import codecs
import functools
import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from undercut.core.errors import InputError
from undercut.core.messages import TERMINAL, Option, Remedy
from undercut.core.settings import Settings
from undercut.panel.vocabulary import key

_OFFSET = re.compile(r"(?:UTC|GMT)?\s*([+-])(0?\d|1[0-4])(?::?([0-5]\d))?", re.IGNORECASE)


def advice(template: str, /, *options: Option, **values: Any) -> Remedy:
    """Each field of the template that is not among `values` asks for an option, as in `{timezone:Give}`.

    Pass an `Option` only to give it an argument or a proposed value.
    """
    asked = {name: Option(name) for _, name, _, _ in TERMINAL.parse(template) if name and name not in values}
    asked |= {option.key: option for option in options}
    return Remedy(template, code=f"set_{next(iter(asked))}", **asked, **values)


def _several(value: Any) -> Any:
    return (value,) if isinstance(value, str | int) else value


def _comma_list(value: Any) -> Any:
    return tuple(name.strip() for name in value.split(",")) if isinstance(value, str) else value


def _conditions(value: Any) -> Any:
    if isinstance(value, Mapping):
        return tuple(f"{column}={one}" for column, wanted in value.items() for one in _listed(wanted))
    return _several(value)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _condition(text: str) -> str:
    if "=" not in text[1:]:
        raise InputError(
            "'{text}' must have the form COLUMN=VALUE, such as product=E10.", code="bad_condition", text=text
        )
    return text


@functools.cache
def _zone(name: str) -> str:
    """The zone's IANA name in its own letter case, or an offset as +HH:MM."""
    if offset := _OFFSET.fullmatch(name.strip()):
        return f"{offset[1]}{int(offset[2]):02}:{offset[3] or '00'}"
    for known in available_timezones() - {"localtime", "Factory"}:
        if known.lower() == name.strip().lower().replace(" ", "_"):
            return str(ZoneInfo(known))
    raise InputError(
        "'{name}' is not a time zone. Give one such as Australia/Sydney, UTC or +02:00.",
        code="unknown_timezone",
        name=name,
    )


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise InputError(
            "'{name}' is not a text encoding. Give one such as utf-8 or cp1252.",
            code="unknown_encoding",
            name=name,
        ) from None
    return codecs.lookup(name).name


_Texts = Annotated[tuple[str, ...], BeforeValidator(_several)]
_Lowered = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class ReadOptions(Settings):
    """docs/input.md says what each one means."""

    model_config = ConfigDict(coerce_numbers_to_str=True)
    keeps_lowest: ClassVar[bool] = False

    time: str | None = None
    seller: str | None = None
    price: _Texts = ()
    product: str | None = None
    market: str | None = None
    owner: str | None = None
    cost: str | None = None
    quantity: str | None = None
    dispersion: str | None = None
    control: _Texts = ()
    instrument: _Texts = ()
    only: Annotated[tuple[Annotated[str, AfterValidator(_condition)], ...], BeforeValidator(_conditions)] = ()
    wide: bool = False
    columns: Annotated[tuple[str, ...], BeforeValidator(_comma_list)] = ()
    seller_from_filename: bool = False
    fill_down: bool = False
    timezone: Annotated[str, AfterValidator(_zone)] | None = None
    date_order: Annotated[Literal["dmy", "mdy", "ymd"], _Lowered] | None = None
    decimal: Annotated[Literal["point", "comma"], _Lowered] | None = None
    repeated_hour: Annotated[Literal["first", "second"], _Lowered] | None = None
    independent: _Texts = ()
    ignore_case: bool = False
    keep_outliers: bool = False
    sheet: _Texts = ()
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    label: str | None = Field(None, exclude_if=lambda label: label is None)
    time_from_filename: bool = Field(False, exclude_if=lambda given: not given)

    @model_validator(mode="after")
    def _one_source_for_each_field(self) -> Self:
        for one, other in (("wide", "seller_from_filename"), ("time", "time_from_filename")):
            if getattr(self, one) and getattr(self, other):
                raise InputError(
                    "{one:give} or {other}, not both.",
                    code="conflicting_options",
                    one=Option(one),
                    other=Option(other),
                )
        if self.product and "product" in self.fields_without_a_column():
            raise InputError(
                "several {one} columns are the products, so leave {other} out.",
                code="conflicting_options",
                one=Option("price"),
                other=Option("product"),
            )
        return self

    def fields_without_a_column(self) -> set[str]:
        """The fields that these options supply, so that no column should be recognised as one."""
        supplied = {
            "price": self.wide or self.price,
            "seller": self.wide or self.seller_from_filename,
            "product": len(self.price) > 1 and not self.wide,
        }
        return {name for name, holds in supplied.items() if holds}

    def conditions(self) -> dict[str, list[str]]:
        """The values that `only` allows in each column."""
        allowed: dict[str, list[str]] = {}
        titles: dict[str, str] = {}
        for condition in self.only:
            column, _, value = condition.partition("=")
            allowed.setdefault(titles.setdefault(key(column), column.strip()), []).append(value)
        return allowed

    def named_columns(self) -> list[str]:
        fields = (self.time, self.seller, self.product, self.market, self.owner, self.cost, self.quantity)
        return [*filter(None, fields), *self.price, *self.control, *self.instrument, *self.conditions()]


class WatchReadOptions(ReadOptions):
    """For a history that comes in pieces. Which of two conflicting rows is kept cannot depend on the cuts."""

    keeps_lowest: ClassVar[bool] = True
