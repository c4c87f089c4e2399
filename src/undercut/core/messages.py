"""Messages as data: a code and its values, which each interface puts into its own words.

The terminal names an option by its flag, and the app by the label of its control. Neither reads the other's
text.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from string import Formatter
from typing import Any, Self


@dataclass(frozen=True)
class Option:
    """An option that a message asks for. In a template, `{price:Give}` puts that verb before it."""

    key: str
    argument: str = ""
    """What the terminal shows after the flag, such as COLUMN."""
    value: str | None = None
    """The value that the message proposes, if it knows one."""

    @property
    def flag(self) -> str:
        return "--" + self.key.replace("_", "-")


class Interface(Formatter):
    """Words messages for the terminal and for Python. Another interface overrides `option` and `offers`."""

    def option(self, option: Option, verb: str) -> str:
        argument = option.argument if option.value is None else f"'{option.value}'"
        return " ".join(part for part in (verb, option.flag, argument) if part)

    def offers(self, option: Option) -> bool:
        return True

    def word(self, text: str) -> str:
        if not isinstance(text, Message):
            return text
        if isinstance(text, Remedy) and not all(map(self.offers, text.options)):
            return ""
        return self.fill(text.template, text.values)

    def fill(self, template: str, values: Mapping[str, Any]) -> str:
        # Text with no values is no template, so it may hold braces.
        return self.vformat(template, (), values).rstrip(" ") if values else template

    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, Option):
            return self.option(value, format_spec)
        return self.word(value) if isinstance(value, Message) else format(value, format_spec)


TERMINAL = Interface()


class Message(str):
    """The terminal's wording of a message, with the code and values from which any other can be made.

    A user's text goes in `values` and never in the template. A value may be an `Option` or another message.
    """

    code: str
    template: str
    values: dict[str, Any]

    def __new__(cls, template: str, /, *, code: str, **values: Any) -> Self:
        message = super().__new__(cls, TERMINAL.fill(template, values))
        message.code, message.template, message.values = code, template, values
        return message

    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, Any]]:
        return (self.template,), {"code": self.code, **self.values}

    @property
    def options(self) -> tuple[Option, ...]:
        """Those that it asks for, also in the messages that it holds."""
        found: list[Option] = []
        for value in self.values.values():
            if isinstance(value, Option):
                found.append(value)
            elif isinstance(value, Message):
                found += value.options
        return tuple(dict.fromkeys(found))

    def followed_by(self, remedy: str) -> "Message":
        """With more to say, under the same code."""
        return Message("{problem} {remedy}", code=self.code, problem=self, remedy=remedy)


class Remedy(Message):
    """Advice, which an interface leaves out if it lacks an option that the advice needs."""


def joined(parts: Iterable[str], separator: str = " ", *, code: str = "several") -> Message:
    """Several messages as one, in which each keeps its code and values."""
    values = {f"part_{number}": part for number, part in enumerate(parts)}
    return Message(_escaped(separator).join(f"{{{name}}}" for name in values), code=code, **values)


def to_json(text: str) -> Any:
    """A message as plain data, to be stored and worded later. Any other text stays a string.

    A value that JSON cannot hold, such as a path or a date, is kept as the template would show it.
    """
    if not isinstance(text, Message):
        return text
    values = {name: _value_to_json(value) for name, value in text.values.items() if _fits_json(value)}
    template = "" if text.values else text.template
    for literal, name, spec, conversion in TERMINAL.parse(text.template if text.values else ""):
        template += _escaped(literal)
        if name is None:
            continue
        field = "{" + name + (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "") + "}"
        if not (name in text.values and _fits_json(text.values[name])):
            key = name if name.isidentifier() and name not in values else f"shown_{len(values)}"
            values[key], field = TERMINAL.vformat(field, (), text.values), f"{{{key}}}"
        template += field
    if not values:
        template = str(text)
    return {"code": text.code, "template": template, "values": values, "remedy": isinstance(text, Remedy)}


def from_json(data: Any) -> str:
    """The reverse of `to_json`."""
    if isinstance(data, str):
        return data
    values = {name: _value_from_json(value) for name, value in data["values"].items()}
    return (Remedy if data["remedy"] else Message)(data["template"], code=data["code"], **values)


def _fits_json(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or isinstance(value, str | int | Option)


def _value_to_json(value: Any) -> Any:
    if isinstance(value, Option):
        return {"option": asdict(value)}
    return to_json(value) if isinstance(value, str) else value


def _value_from_json(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return Option(**value["option"]) if "option" in value else from_json(value)


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
