"""Settings that users type, as keywords or in TOML, with errors that name the key."""

import codecs
import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from undercut.core.errors import InputError, UndercutError, unreadable
from undercut.core.messages import Message, joined


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], origin: str = "options") -> Self:
        """Validate `values`; `origin` tells the user where they typed them.

        The error lists every problem, and has the code of the first. A validator raises `InputError` with a
        whole sentence.
        """
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            for problem in error.errors():
                cause = problem.get("ctx", {}).get("error")
                if isinstance(cause, InputError) and cause.code == "withdrawn_method":
                    raise cause from None
            problems = [_describe(problem, cls.model_fields) for problem in error.errors()]
            raise InputError(
                "{origin}: {problems}", code=problems[0].code, origin=origin, problems=joined(problems)
            ) from None


def _describe(problem: Mapping[str, Any], known: Iterable[str]) -> Message:
    """One of pydantic's errors, as a sentence. A validator's own message keeps its code and values."""
    key = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        near = get_close_matches(key, list(known), n=1)
        hint = f"did you mean '{near[0]}'?" if near else "check its spelling"
        return Message("'{key}' is not a known setting ({hint}).", code="unknown_setting", key=key, hint=hint)
    cause = problem.get("ctx", {}).get("error")
    if isinstance(cause, UndercutError):
        said = cause.message
    else:  # pydantic ends no sentence
        fault = str(cause) if problem["type"] == "value_error" else problem["msg"]
        said = Message("{fault}.", code="invalid_setting", fault=fault)
    return Message("'{key}': {cause}", code=said.code, key=key, cause=said) if key else said


def read_toml(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        # In Windows PowerShell, `>` writes UTF-16.
        return tomllib.loads(data.decode("utf-16" if data.startswith(codecs.BOM_UTF16_LE) else "utf-8-sig"))
    except OSError as error:
        raise unreadable(path, error) from None
    except UnicodeDecodeError:
        raise InputError(
            "{file}: is not UTF-8 text, as TOML must be. Save it as UTF-8.", code="not_utf8", file=str(path)
        ) from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            "{file}: is not valid TOML: {cause}. Correct that line.",
            code="invalid_toml",
            file=str(path),
            cause=str(error),
        ) from None
