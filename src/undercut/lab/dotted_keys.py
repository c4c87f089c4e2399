"""Settings named by dotted keys, such as "market.mu". Study files, seats and options all use them."""

import tomllib
from collections.abc import Iterator, Mapping
from typing import Any

from undercut.core.errors import InputError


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
                    f"'{parent}' has one value, so '{key}' cannot be set. Remove one of the two."
                )
        place[name] = value
    return nested


def parse_assignment(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where the value is read as TOML, or else as plain text."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals and value):
        raise InputError(f"--set takes KEY=VALUE, such as rounds=2000, not '{text}'.")
    return key, parse_value(value)


def parse_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text
