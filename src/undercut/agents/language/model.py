"""Which model answers, how it is reached, and the interface that local models and servers share."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Protocol, Self
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, field_validator, model_validator

from undercut.agents.language.prompting import Form
from undercut.core.errors import InputError, UndercutError
from undercut.core.settings import Settings

KEY_VARIABLE = "UNDERCUT_API_KEY"
"""Fixed, so that a study file from someone else cannot send another of the user's secrets to its server."""
URL_VARIABLE = "UNDERCUT_API_URL"
"""The address that the key is for."""

Device = Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]
Parameter = Literal["temperature", "max_completion_tokens", "seed"]
ParameterName = Annotated[str, Field(pattern=r"^[a-z_]+$")]
TAKEN_NAMES = {"model", "messages", "response_format", "stream", "n"}


class Rename(Settings):
    """The name under which each parameter is sent."""

    temperature: ParameterName = "temperature"
    max_completion_tokens: ParameterName = "max_completion_tokens"
    seed: ParameterName = "seed"

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len(set(self.model_dump().values()) - TAKEN_NAMES) < len(type(self).model_fields):
            raise InputError(
                "must give each parameter a name that no other part of the request has.",
                code="invalid_setting",
            )
        return self


class ModelSettings(Settings):
    """With no `url`, `name` is a transformers model that runs in this process.

    The excluded fields say how replies are obtained, not what is asked, so a replay may change them.
    """

    name: str = Field(min_length=1)
    temperature: float = Field(default=1.0, ge=0, le=2)
    max_tokens: int = Field(default=1024, ge=1, le=100_000)
    json_schema: bool = True
    retries: int = Field(default=10, ge=0, le=100)
    omit: tuple[Parameter, ...] = Field(default=(), exclude_if=lambda omit: not omit)
    extra: dict[str, JsonValue] = Field(default={}, exclude_if=lambda extra: not extra)
    """More fields for each request to a server, such as `reasoning_effort`."""

    url: str | None = Field(default=None, exclude=True)
    rename: Rename = Field(default=Rename(), exclude=True)
    device: Device = Field(default="auto", exclude=True)
    concurrency: int = Field(default=8, ge=1, le=256, exclude=True)
    timeout_s: float = Field(default=120, gt=0, le=86_400, exclude=True)
    http_retries: int = Field(default=5, ge=0, le=100, exclude=True)
    max_calls: int = Field(default=10_000, ge=0, exclude=True)

    def __hash__(self) -> int:
        return hash((self.name, self.url))

    def may_have_key(self, given_urls: Collection[str]) -> bool:
        """Whether the user named this address. A file may be someone else's, so its word is not enough.

        The whole address must match, since a gateway's paths can belong to different people.
        """
        named = {url.strip().rstrip("/") for url in (*given_urls, os.environ.get(URL_VARIABLE, ""))}
        return self.url is not None and self.url.rstrip("/") in named

    @model_validator(mode="after")
    def _extra_is_new(self) -> Self:
        sent = self.rename.model_dump(exclude=set[str](self.omit)).values()
        if taken := sorted(self.extra.keys() & {*TAKEN_NAMES, *sent}):
            raise InputError(
                "'extra' cannot set '{name}', which Undercut decides. Leave it out.",
                code="invalid_setting",
                name=taken[0],
            )
        return self

    @field_validator("omit", mode="before")
    @classmethod
    def _as_a_set(cls, omit: Any) -> Any:
        names = omit.strip("[]").split(",") if isinstance(omit, str) else omit
        return sorted({str(name).strip() for name in names}) if isinstance(names, list | tuple) else omit

    @field_validator("url")
    @classmethod
    def _plain_address(cls, url: str | None) -> str | None:
        if url is None:
            return None
        # The address is never quoted back, since a key may have been pasted into it.
        try:
            parts = urlsplit(url.strip())
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise InputError("must be an address such as http://127.0.0.1:8080/v1.", code="bad_address")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise InputError(
                "must hold no login and no query. Put the key in {variable}.",
                code="bad_address",
                variable=KEY_VARIABLE,
            )
        return parts.geturl()


class ModelError(UndercutError):
    """The model could not be reached, or gave nothing usable."""


@dataclass(frozen=True)
class Request:
    prompt: str
    form: Form
    seed: int
    temperature: float


@dataclass(frozen=True)
class Reply:
    text: str
    truncated: bool = False
    reasoning: str = ""
    """What a reasoning model thought first, where its server gives that apart from the text."""


Receive = Callable[[int, Reply], None]
"""Called with a request's position and its reply as soon as that arrives, possibly from another thread."""


class Backend(Protocol):
    def complete(self, requests: Sequence[Request], receive: Receive) -> None: ...
