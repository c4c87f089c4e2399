"""A model behind an OpenAI-compatible server: llama.cpp, vLLM, Ollama or a hosted service."""

import json
import re
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import replace
from threading import Event, Lock
from typing import Any

import openai
from pydantic import BaseModel, ValidationError

from undercut.agents.language.model import (
    KEY_VARIABLE,
    URL_VARIABLE,
    ModelError,
    ModelSettings,
    Receive,
    Reply,
    Request,
)
from undercut.agents.remote import read_credential

NO_KEY = "no-key"
"""The client insists on some key, and would otherwise send OPENAI_API_KEY to whichever server is named."""

SHORTEST_SECRET = 8
"""Shorter keys are placeholders such as "1", and blanking those would corrupt honest replies."""

SEEDS = 2**31
HEADERS = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "undercut"}

SMALLEST_CONTEXT = 500
"""No server cuts a prompt to fewer tokens."""
PADDING_SHARE = 12
"""A prompt that is measured gains a word for this many characters, so that few prompts need to be."""
FEW_TOKENS = 16


QUOTED_CHARACTERS = 400
KEY_FRAGMENT = 4
CONTEXT_REMEDY = (
    "Give the server a larger context (llama.cpp shares --ctx-size among its --parallel slots, and Ollama "
    "reads OLLAMA_CONTEXT_LENGTH), or lower history or model.max_tokens"
)
WITHHELD_REMEDY = (
    f"The key in {KEY_VARIABLE} was not sent, because only a file names this address. If you trust the "
    f"address, give it yourself, in {URL_VARIABLE} or by setting model.url in the command"
)
_BY_STATUS = {
    401: f"Check the key in {KEY_VARIABLE}",
    403: f"Check the key in {KEY_VARIABLE}",
    404: "Check model.name, and that model.url ends in /v1",
    408: "Try again later",
    429: "Lower model.concurrency, or wait",
}
_OTHER_NAMES = {"max_completion_tokens": "max_tokens", "seed": "random_seed"}
_OVERFLOW = re.compile(
    r"context[ _](size|length|window)|(prompt|input) is too long|too large for model", re.I
)
_SCHEMA = re.compile(r"response_format|schema|grammar|structured output", re.I)


class _ChatMessage(BaseModel):
    content: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None
    """The same, as llama.cpp and DeepSeek call it."""


class _ChatChoice(BaseModel):
    message: _ChatMessage
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(BaseModel):
    choices: list[_ChatChoice]
    usage: _Usage | None = None


class _ErrorBody(BaseModel):
    error: Any


class Server:
    """The client library backs off on time-outs, 429 and 5xx, for as long as Retry-After asks."""

    def __init__(self, settings: ModelSettings, given_urls: Collection[str]) -> None:
        self._settings = settings
        key = read_credential(KEY_VARIABLE, "key")
        self._key = key if settings.may_have_key(given_urls) else ""
        self._withheld = key != self._key
        self._client = openai.OpenAI(
            base_url=settings.url,
            api_key=self._key or NO_KEY,
            timeout=settings.timeout_s,
            max_retries=settings.http_retries,
            http_client=openai.DefaultHttpxClient(event_hooks={"request": [self._own_headers_only]}),
        )
        self._names: dict[str, str] = settings.rename.model_dump(exclude=set[str](settings.omit))
        if settings.json_schema:
            self._names["response_format"] = "response_format"
        self._longest_whole = 0
        self._measuring = Lock()

    def complete(self, requests: Sequence[Request], receive: Receive) -> None:
        stop = Event()

        def send(position: int) -> None:
            if stop.is_set():
                return
            try:
                receive(position, self._ask(requests[position]))
            except BaseException:
                stop.set()
                raise

        # Leaving the pool waits for the requests in flight, so a reply that was paid for is kept.
        with ThreadPoolExecutor(self._settings.concurrency) as pool:
            try:
                for sent in as_completed(pool.submit(send, position) for position in range(len(requests))):
                    sent.result()
            finally:
                stop.set()

    def _ask(self, request: Request) -> Reply:
        completion = self._send(request, self._settings.max_tokens)
        self._check_limit_was_kept(completion.usage)
        self._check_prompt_was_whole(request, completion.usage)
        if not completion.choices:
            return Reply("")
        message, truncated = completion.choices[0].message, completion.choices[0].finish_reason == "length"
        thoughts = (one for one in (message.reasoning, message.reasoning_content) if isinstance(one, str))
        reasoning = next(filter(None, thoughts), "")
        return Reply(self._without_key(message.content or ""), truncated, self._without_key(reasoning))

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if len(self._key) >= SHORTEST_SECRET else text

    def _send(self, request: Request, max_tokens: int) -> _Completion:
        settings = self._settings
        values = {
            "temperature": request.temperature,
            "max_completion_tokens": max_tokens,
            "seed": request.seed % SEEDS,
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "reply", "strict": True, "schema": request.form.schema},
            },
        }
        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=settings.name,
                messages=[{"role": "user", "content": request.prompt}],
                extra_body=settings.extra | {name: values[usual] for usual, name in self._names.items()},
            )
        except openai.APIError as error:
            raise self._failure(error) from None
        return self._read(response.http_response.content)

    def _read(self, body: bytes) -> _Completion:
        with suppress(ValidationError):
            return _Completion.model_validate_json(body)
        with suppress(ValidationError):  # a gateway may pass on a refusal under status 200
            raise self._refusal(200, _ErrorBody.model_validate_json(body).error)
        raise ModelError(
            "{url} did not answer with a chat completion. Check model.url.",
            code="not_a_completion",
            url=self._settings.url,
        )

    def _check_limit_was_kept(self, usage: _Usage | None) -> None:
        limit, name = self._settings.max_tokens, self._names.get("max_completion_tokens")
        if name and usage and (usage.completion_tokens or 0) > limit + FEW_TOKENS:
            raise ModelError(
                "{url} wrote {written:,} tokens where {parameter} was {limit:,}, so it ignores that "
                "parameter, as Ollama does. Set model.rename.max_completion_tokens=max_tokens, or "
                "model.omit=max_completion_tokens for no limit.",
                code="token_limit_ignored",
                url=self._settings.url,
                written=usage.completion_tokens,
                parameter=name,
                limit=limit,
            )

    def _check_prompt_was_whole(self, request: Request, usage: _Usage | None) -> None:
        """Some servers cut a prompt to fit, and do not say so. A longer one then counts as many tokens."""
        read = (usage and usage.prompt_tokens) or 0
        with self._measuring:
            if read < SMALLEST_CONTEXT or len(request.prompt) <= self._longest_whole:
                return
            words = len(request.prompt) // PADDING_SHARE
            padded = replace(request, prompt=request.prompt + " a" * words)
            try:
                again = self._send(padded, FEW_TOKENS).usage
                gained = ((again and again.prompt_tokens) or 0) - read
            except ModelError:  # a server that refuses a long prompt does not cut one
                gained = words
            if gained == 0:
                raise ModelError(
                    "{url} reads only {tokens:,} tokens of a prompt of {characters:,} characters, and drops "
                    "the rest. {remedy}.",
                    code="context_too_small",
                    url=self._settings.url,
                    tokens=read,
                    characters=len(request.prompt),
                    remedy=CONTEXT_REMEDY,
                )
            self._longest_whole = len(padded.prompt if gained >= words - FEW_TOKENS else request.prompt)

    def _failure(self, error: openai.APIError) -> ModelError:
        url = self._settings.url
        if isinstance(error, openai.APITimeoutError):
            return ModelError(
                "{url} did not answer within {seconds:g} s. Raise model.timeout_s.",
                code="model_timeout",
                url=url,
                seconds=self._settings.timeout_s,
            )
        if isinstance(error, openai.APIStatusError):
            return self._refusal(error.status_code, error.body)
        return ModelError(
            "No server answers at {url}. Start it, or correct model.url.", code="no_server", url=url
        )

    def _refusal(self, status: int, body: object) -> ModelError:
        said = _reason(body, self._key, status)
        withheld = self._withheld and status in (401, 403)
        return ModelError(
            "{url} answered {status} ({said}). {remedy}.",
            code="request_refused",
            url=self._settings.url,
            status=status,
            said=said if len(said) <= QUOTED_CHARACTERS else f"{said[:QUOTED_CHARACTERS]}…",
            remedy=WITHHELD_REMEDY if withheld else _remedy(status, said, self._names.items()),
        )

    def _own_headers_only(self, request: Any) -> None:
        """The client adds headers from OPENAI_* variables, which were set for another service."""
        # A redirect to another host has lost its Authorization, and must not regain it.
        authorised = "Authorization" in request.headers
        # These two describe the body, and tell the client itself how to hand back the response.
        kept = {name: request.headers.get(name) for name in ("Content-Length", "X-Stainless-Raw-Response")}
        request.headers.clear()
        request.headers.update({name: value for name, value in kept.items() if value} | HEADERS)
        request.headers["Host"] = request.url.netloc.decode()
        if authorised:
            request.headers["Authorization"] = f"Bearer {self._key or NO_KEY}"


def _reason(body: object, key: str, status: int) -> str:
    """What the server said, without the key."""
    said = body.get("message", body) if isinstance(body, dict) else body
    text = (said if isinstance(said, str) else json.dumps(said, ensure_ascii=False)) if said else "no reason"
    words = (text.replace(key, "[key]") if key else text).split()
    if status in (401, 403):  # services quote the ends of a rejected key
        fragments = {key[start : start + KEY_FRAGMENT] for start in range(len(key) - KEY_FRAGMENT + 1)}
        words = [
            "[key]" if "**" in word or any(part in word for part in fragments) else word for word in words
        ]
    return " ".join(words)


def _remedy(status: int, said: str, sent: Collection[tuple[str, str]]) -> str:
    """`sent` holds each parameter of the request: its usual name, and the name that it went under."""
    if status in _BY_STATUS:
        return _BY_STATUS[status]
    if status == 413 or _OVERFLOW.search(said):
        return CONTEXT_REMEDY
    changes = [_change(usual, name) for usual, name in sent if re.search(rf"\b{name}\b", said)]
    if "response_format" in dict(sent) and _SCHEMA.search(said):
        changes.append("model.json_schema=false")
    if changes := list(dict.fromkeys(changes)):
        return f"If the server does not take that, set {' and '.join(changes)}"
    return "Try again later" if status >= 500 else "Correct what it names: the same request would fail again"


def _change(usual: str, name: str) -> str:
    if usual == "response_format":
        return "model.json_schema=false"
    if name == usual and usual in _OTHER_NAMES:
        return f"model.rename.{usual}={_OTHER_NAMES[usual]} (or model.omit={usual})"
    return f"model.omit={usual}"
