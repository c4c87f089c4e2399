"""Settings named by dotted keys, such as "market.mu". Study files, seats and options all use them."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

from undercut.core.errors import InputError
from undercut.core.messages import Option, Remedy


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def nest(values: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in values.items():
        *parents, name = key.split(".")
        place = nested
        for parent in parents:
            place = place.setdefault(parent, {})
            if not isinstance(place, dict):
                raise InputError(
                    "'{parent}' has one value, so '{key}' cannot be set. Remove one of the two.",
                    code="conflicting_settings",
                    parent=parent,
                    key=key,
                )
        place[name] = value
    return nested


def parse_assignment(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where the value is read as TOML, or else as plain text."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals and value):
        raise InputError(
            "{option} takes KEY=VALUE, such as rounds=2000, not '{text}'.",
            code="invalid_assignment",
            option=Option("set"),
            text=text,
        )
    return key, parse_value(value)


def parse_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text


def suggest_key(key: str, known: Iterable[str]) -> Remedy | None:
    """Offer the known key that `key` may be a misspelling of."""
    near = get_close_matches(key, sorted(known), n=1)
    if not near or near == [key]:
        return None
    return Remedy("Did you mean '{near}'?", code="did_you_mean", near=near[0])


@contextmanager
def errors_in(place: str) -> Iterator[None]:
    """Put the file or the cell in which settings were typed, if there is one, before any error within."""
    try:
        yield
    except InputError as error:
        if not place:
            raise
        raise InputError("{place}: {cause}", code=error.code, place=place, cause=error.message) from None


def unknown_setting(key: str, remedy: str) -> InputError:
    return InputError(
        "'{key}' is not a known setting. {remedy}", code="unknown_setting", key=key, remedy=remedy
    )
