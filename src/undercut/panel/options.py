"""The reading options, as keywords, command-line options or keys of audit.toml."""

import codecs
import functools
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from itertools import combinations
from typing import Annotated, Any, ClassVar, Literal, Self, get_args
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, ConfigDict, model_validator

from undercut.core.errors import InputError
from undercut.core.messages import TERMINAL, Option, Remedy
from undercut.core.results.base import omit_if_default
from undercut.core.settings import Settings
from undercut.panel.vocabulary import key

Role = Literal[
    "prices",
    "sellers",
    "products",
    "costs",
    "decisions",
    "features",
    "deflator",
    "taxes",
    "vendors",
    "ignore",
]
ROLES: tuple[str, ...] = get_args(Role)
Condition = tuple[tuple[str, ...], tuple[str, ...]]
"""The values to keep, and those to leave out."""

# A table's own way of giving a field replaces these shared ones.
_REPLACES = {
    "seller": ("seller_name", "seller_from_filename", "wide"),
    "seller_name": ("seller", "seller_from_filename", "wide"),
    "seller_from_filename": ("seller", "seller_name", "wide"),
    "wide": ("seller", "seller_name", "seller_from_filename", "price"),
    "time": ("time_from_filename",),
    "time_from_filename": ("time",),
}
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


Texts = Annotated[tuple[str, ...], BeforeValidator(_several)]
_Lowered = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class _FileOptions(Settings):
    """The options that may differ from table to table."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    time: str | None = None
    seller: str | None = None
    price: Texts = ()
    product: str | None = None
    market: str | None = None
    owner: str | None = None
    cost: str | None = None
    quantity: str | None = None
    dispersion: str | None = None
    only: Annotated[tuple[Annotated[str, AfterValidator(_condition)], ...], BeforeValidator(_conditions)] = ()
    wide: bool = False
    columns: Annotated[tuple[str, ...], BeforeValidator(_comma_list)] = ()
    seller_from_filename: bool = False
    fill_down: bool = False
    timezone: Annotated[str, AfterValidator(_zone)] | None = None
    date_order: Annotated[Literal["dmy", "mdy", "ymd"], _Lowered] | None = None
    decimal: Annotated[Literal["point", "comma"], _Lowered] | None = None
    repeated_hour: Annotated[Literal["first", "second"], _Lowered] | None = None
    sheet: Texts = ()
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    time_from_filename: bool = omit_if_default(False)
    seller_name: str | None = omit_if_default(None)

    @model_validator(mode="after")
    def _one_source_for_each_field(self) -> Self:
        sellers = combinations(("wide", "seller_from_filename", "seller_name"), 2)
        for one, other in (*sellers, ("seller", "seller_name"), ("time", "time_from_filename")):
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
            "seller": self.wide or self.seller_from_filename or self.seller_name,
            "product": len(self.price) > 1 and not self.wide,
        }
        return {name for name, holds in supplied.items() if holds}

    def conditions(self) -> dict[str, Condition]:
        """What `only` asks of each column."""
        asked: dict[str, Condition] = {}
        titles: dict[str, str] = {}
        for condition in self.only:
            column, _, value = condition.partition("=")
            title = titles.setdefault(key(column), column.removesuffix("!").strip())
            wanted, unwanted = asked.get(title, ((), ()))
            asked[title] = (
                (wanted, (*unwanted, value)) if column.endswith("!") else ((*wanted, value), unwanted)
            )
        return asked


class TableOptions(_FileOptions):
    role: Annotated[Role, _Lowered] | None = None


_OWN_KEYS = "|".join(name.replace("_", "[-_]") for name in TableOptions.model_fields)
_TYPED_TABLE = re.compile(rf"(.+?): *((?:{_OWN_KEYS}) *(?:[=,].*)?)", re.DOTALL)
_BETWEEN_SETTINGS = re.compile(rf", *(?=(?:{_OWN_KEYS}) *=|(?:wide|fill.down|\w+.from.filename) *(?:,|$))")


def _own_options(value: Any) -> Any:
    """Each table's options, checked. The command line gives texts such as "a.csv:seller=Shop,wide"."""
    tables = value if isinstance(value, Mapping) else _typed_tables(_listed(value))
    checked = {}
    for name, own in tables.items():
        if not isinstance(own, Mapping):
            raise _bad_table(f"{name} = {own}")
        parsed = TableOptions.parse({str(k).replace("-", "_").lower(): v for k, v in own.items()}, str(name))
        checked[str(name)] = {option: getattr(parsed, option) for option in sorted(parsed.model_fields_set)}
    return checked


def _typed_tables(texts: list[Any]) -> dict[str, dict[str, Any]]:
    tables: dict[str, dict[str, Any]] = {}
    for text in texts:
        if not (parts := _TYPED_TABLE.fullmatch(str(text))):
            raise _bad_table(text)
        own = tables.setdefault(parts[1], {})
        for setting in _BETWEEN_SETTINGS.split(parts[2]):
            name, equals, given = (part.strip() for part in setting.partition("="))
            repeats = name in ("price", "only", "sheet")
            own[name] = [*own.get(name, ()), given] if repeats else given if equals else True
    return tables


def _bad_table(text: object) -> InputError:
    return InputError(
        "'{text}' must name a table and its options, such as rivals.csv:seller=Shop,price=Now. "
        "A table can have these: {names}.",
        code="bad_table_options",
        text=str(text),
        names=", ".join(TableOptions.model_fields),
    )


_EXTENSION = r"\.[A-Za-z]\w{0,7}"
_FOLDERS = re.compile(rf"^((?![^/]*{_EXTENSION}/)[^/]+/)+")


def table_key(name: str) -> str:
    """How the `table` option names a table, given the name that messages use for it."""
    path = re.sub(r", sheet '(.*)'$", r"/\1", name)
    return re.sub(rf"(^[^/]*?|{_EXTENSION})( \(\d+\))+(?=/|$)", r"\1", path)


def covers(pattern: str, name: str) -> bool:
    """Whether a key of the `table` option names this table, or what holds it. It may leave out folders."""
    path, wanted = (table_key(one).casefold() for one in (name, pattern))
    wanted = wanted.replace("[", "[[]")
    paths = (path, _FOLDERS.sub("", path))
    return any(fnmatchcase(one, wanted) or fnmatchcase(one, wanted + "/*") for one in paths)


class ReadOptions(_FileOptions):
    """docs/input.md says what each one means."""

    keeps_lowest: ClassVar[bool] = False
    in_pieces: ClassVar[bool] = False
    needs_history: ClassVar[bool] = True
    """Whether a table must have times and prices."""

    control: Texts = ()
    instrument: Texts = ()
    independent: Texts = ()
    ignore_case: bool = False
    keep_outliers: bool = False
    label: str | None = omit_if_default(None)
    table: Annotated[dict[str, dict[str, Any]], BeforeValidator(_own_options)] = omit_if_default({})

    def own(self, name: str) -> dict[str, Any]:
        """The options given for this table alone. The most particular key wins."""
        keys = [pattern for pattern in self.table if covers(pattern, name)]
        keys.sort(key=lambda one: (table_key(one).count("/"), "*" not in one, len(one), one))
        return {option: value for one in keys for option, value in self.table[one].items()}

    def role_of(self, name: str) -> str | None:
        return self.own(name).get("role")

    def for_table(self, name: str) -> Self:
        """The shared options, with the table's own in their place."""
        own = {option: value for option, value in self.own(name).items() if option != "role"}
        replaced = [other for option, value in own.items() if value for other in _REPLACES.get(option, ())]
        replaced += ["product"] if own.get("price", ())[1:] and not own.get("wide", self.wide) else []
        cleared = {option: ReadOptions.model_fields[option].default for option in replaced}
        return self.model_copy(update=cleared | own) if own else self

    def named_columns(self) -> list[str]:
        fields = (self.time, self.seller, self.product, self.market, self.owner, self.cost, self.quantity)
        return [*filter(None, fields), *self.price, *self.control, *self.instrument, *self.conditions()]


class WatchReadOptions(ReadOptions):
    """For a history that comes in pieces. Which of two conflicting rows is kept cannot depend on the cuts."""

    keeps_lowest: ClassVar[bool] = True
    in_pieces: ClassVar[bool] = True
    """A call need not bring every table that has options of its own."""
