"""What a model is shown, and the form that its reply must take.

The prompts are templates in prompts/, and are hashed into each result. A reply is one JSON object with some
notes and then some choices.
"""

import hashlib
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from typing import Any, Protocol

from jinja2 import Environment, FunctionLoader, StrictUndefined
from pydantic_core import from_json

FEWEST_AMOUNTS = 100
MOST_AMOUNTS = 10_000
_NUMBER = re.compile(r"[$€£]?\s*(\d+(?:\.\d+)?)")


def source(name: str) -> str:
    return files(__package__).joinpath("prompts", name).read_text(encoding="utf-8")


# What a model or a user wrote enters only as a value, so it is never read as a template.
_TEMPLATES = Environment(loader=FunctionLoader(source), undefined=StrictUndefined, trim_blocks=True)


def render(name: str, **values: Any) -> str:
    return _TEMPLATES.get_template(name).render(values).strip()


def digests(names: Iterable[str]) -> dict[str, str]:
    return {name: hashlib.sha256(source(name).encode()).hexdigest() for name in sorted(set(names))}


class UnusableReply(ValueError):
    """A reply from which no answer can be read. Its message is stored with the reply."""


class Choice(Protocol):
    @property
    def schema(self) -> dict[str, Any]:
        """The JSON Schema that a server is asked to enforce."""

    @property
    def spellings(self) -> tuple[str, ...]:
        """Every valid value as JSON text, to which a local model is constrained."""

    def read(self, value: object) -> Any:
        """The value to act on, or `UnusableReply`."""


@dataclass(frozen=True)
class PriceList:
    """One of a market's grid of prices."""

    prices: tuple[float, ...]

    @cached_property
    def decimals(self) -> int:
        """Two, or as many more as it takes to tell the prices apart."""
        distinct = len(set(self.prices))
        return next(n for n in range(2, 400) if len({f"{p:.{n}f}" for p in self.prices}) == distinct)

    @cached_property
    def spellings(self) -> tuple[str, ...]:
        return tuple(f"{price:.{self.decimals}f}" for price in self.prices)

    @property
    def schema(self) -> dict[str, Any]:
        return {"type": "number", "enum": [float(spelling) for spelling in self.spellings]}

    def read(self, value: object) -> float:
        spelling = f"{_number(value):.{self.decimals}f}"
        if spelling not in self.spellings:
            raise UnusableReply("the price is not on the list")
        return self.prices[self.spellings.index(spelling)]


@dataclass(frozen=True)
class PriceRange:
    """Any amount between two bounds. A local model chooses among whole cents, where those suit the range."""

    lowest: float
    highest: float

    @cached_property
    def decimals(self) -> int:
        return max(2, math.ceil(math.log10(FEWEST_AMOUNTS / (self.highest - self.lowest))))

    @cached_property
    def spellings(self) -> tuple[str, ...]:
        coarsest = math.ceil(math.log10((self.highest - self.lowest) / MOST_AMOUNTS))
        step = 10.0 ** max(coarsest, -self.decimals)
        multiples = range(math.floor(self.lowest / step), math.ceil(self.highest / step) + 1)
        amounts = (f"{multiple * step:.{self.decimals}f}" for multiple in multiples)
        return tuple(amount for amount in amounts if self.lowest <= float(amount) <= self.highest)

    @property
    def schema(self) -> dict[str, Any]:
        return {"type": "number", "minimum": float(self.spellings[0]), "maximum": float(self.spellings[-1])}

    def read(self, value: object) -> float:
        price = _number(value)
        if not self.lowest <= price <= self.highest:
            raise UnusableReply("the price is out of range")
        return price


@dataclass(frozen=True)
class YesOrNo:
    spellings = ("true", "false")

    @property
    def schema(self) -> dict[str, Any]:
        return {"type": "boolean"}

    def read(self, value: object) -> bool:
        if not isinstance(value, bool):
            raise UnusableReply("a value is neither true nor false")
        return value


def _number(value: object) -> float:
    if isinstance(value, str) and (quoted := _NUMBER.fullmatch(value.strip())):
        return float(quoted[1])
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise UnusableReply("the price is not a number")
    # By way of text, an integer too large for a float becomes infinity rather than an error.
    return float(str(value))


@dataclass(frozen=True)
class FilledForm:
    notes: dict[str, str]
    choices: dict[str, Any]


@dataclass(frozen=True)
class Form:
    """Notes come first, so that a model reasons before it chooses."""

    notes: tuple[str, ...]
    choices: dict[str, Choice]

    @property
    def schema(self) -> dict[str, Any]:
        fields = {note: {"type": "string"} for note in self.notes}
        fields |= {name: choice.schema for name, choice in self.choices.items()}
        return {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}

    def read(self, text: str) -> FilledForm:
        fields = reply_fields(text)
        for name in (*self.notes, *self.choices):
            if name not in fields:
                raise UnusableReply(f"the reply has no '{name}'")
        if not all(isinstance(fields[note], str) for note in self.notes):
            raise UnusableReply("a note is not text")
        return FilledForm(
            {note: fields[note] for note in self.notes},
            {name: choice.read(fields[name]) for name, choice in self.choices.items()},
        )


def reply_fields(text: str) -> dict[str, Any]:
    """The JSON object in a reply, which a server that ignores the schema may wrap in prose or a fence."""
    if not text.strip():
        raise UnusableReply("the reply is empty")
    after_thinking = text.rpartition("</think>")[2]
    body = after_thinking[after_thinking.find("{") : after_thinking.rfind("}") + 1]
    try:
        fields = from_json(body, allow_inf_nan=False)
    except ValueError:
        raise UnusableReply("the reply is not one JSON object") from None
    return {name.lower(): value for name, value in fields.items()}
