"""Settings that users type, as keywords or in TOML, with errors that name the key."""

import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from undercut.core.errors import InputError


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], origin: str = "options") -> Self:
        """Validate `values`; `origin` tells the user where they typed them."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            for problem in error.errors():
                cause = problem.get("ctx", {}).get("error")
                if isinstance(cause, InputError) and cause.code == "withdrawn_method":
                    raise cause from None
            problems = "; ".join(_describe(problem, cls.model_fields) for problem in error.errors())
            raise InputError(f"{origin}: {problems}.") from None


def _describe(problem: Mapping[str, Any], known: Iterable[str]) -> str:
    key = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        near = get_close_matches(key, list(known), n=1)
        hint = f"did you mean '{near[0]}'?" if near else "check its spelling"
        return f"'{key}' is not a known setting ({hint})"
    message = str(problem["msg"]).removeprefix("Value error, ").rstrip(".")
    return f"'{key}': {message}" if key else message


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: is not valid TOML: {error}. Correct that line.") from None
