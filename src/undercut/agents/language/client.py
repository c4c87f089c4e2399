"""Asking a model: stored replies are used first, and new calls are retried and capped."""

import hashlib
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from threading import Lock
from typing import Any, Self

from undercut.agents.language.model import Backend, ModelError, ModelSettings, Reply, Request
from undercut.agents.language.prompting import FilledForm, Form, UnusableReply
from undercut.agents.language.transcripts import AskedTurn, Exchange, Transcripts
from undercut.core.errors import Cancelled, missing_extra
from undercut.core.seeds import derive_seed
from undercut.core.text import count


@dataclass(frozen=True)
class Question:
    turn: AskedTurn
    prompt: str
    form: Form
    seed: int
    greedy: bool = False


@dataclass(frozen=True)
class Response:
    """`answer` is None when every attempt was unusable; nothing is ever put in its place."""

    answer: FilledForm | None
    problems: tuple[str, ...]

    def failure(self) -> ModelError:
        return ModelError(
            "The model gave no usable reply in {attempts} (in the last, {problem}). Read the transcripts, "
            "then raise model.retries or use an abler model.",
            code="no_usable_reply",
            attempts=count(len(self.problems), "attempt"),
            problem=self.problems[-1],
        )


class ModelClient:
    """The model is loaded or contacted only when a reply is missing, so a replay needs none.

    `given_urls` are the addresses that the user gave, rather than a file. Only they are sent the key.
    """

    def __init__(
        self, settings: ModelSettings, transcripts: Transcripts, given_urls: Collection[str] = ()
    ) -> None:
        self._given_urls = given_urls
        self.settings = settings
        self.calls = 0
        self._closed = False
        self._transcripts = transcripts
        self._lock = Lock()

    def __deepcopy__(self, memo: object) -> Self:
        """Copies of an agent share one model, one store and one cap."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelClient, (self.settings, self._transcripts, self._given_urls)

    def close(self) -> None:
        """Refuse any more calls, so that runs on other threads end."""
        self._closed = True

    def preflight(self, first: Question, later: Question) -> None:
        """Before `first` is paid for, check that the server accepts a request like `later`."""
        is_new = self._key(first, 0) not in self._transcripts
        if self.settings.url and is_new and self.calls < self.settings.max_calls:
            self._transcripts.check_writable()
            self.calls += 1
            self._backend.complete([self._request(later, 0)], lambda position, reply: None)

    def ask(self, questions: Sequence[Question]) -> list[Response]:
        answers: dict[int, FilledForm] = {}
        problems: list[list[str]] = [[] for _ in questions]
        for attempt in range(self.settings.retries + 1):
            waiting = [index for index in range(len(questions)) if index not in answers]
            replies = self._replies([questions[index] for index in waiting], attempt)
            for index, reply in zip(waiting, replies, strict=True):
                reading = _read(reply, questions[index].form)
                if isinstance(reading, FilledForm):
                    answers[index] = reading
                else:
                    problems[index].append(reading)
        return [Response(answers.get(index), tuple(found)) for index, found in enumerate(problems)]

    @cached_property
    def _backend(self) -> Backend:
        return open_backend(self.settings, self._given_urls)

    def _replies(self, questions: Sequence[Question], attempt: int) -> list[Reply]:
        keys = [self._key(question, attempt) for question in questions]
        missing = {
            key: question
            for key, question in zip(keys, questions, strict=True)
            if key not in self._transcripts
        }
        with self._lock:
            allowed = list(missing.items())[: self.settings.max_calls - self.calls]
            self.calls += len(allowed)
        if allowed:
            self._call(allowed, attempt)
        if len(allowed) < len(missing):
            raise self._cap_reached()
        return [self._transcripts[key] for key in keys]

    def _call(self, missing: list[tuple[str, Question]], attempt: int) -> None:
        if self._closed:
            raise Cancelled
        with self._lock:
            backend = self._backend
        self._transcripts.check_writable()

        def store(position: int, reply: Reply) -> None:
            key, question = missing[position]
            reading = _read(reply, question.form)
            exchange = Exchange(
                key=key,
                model=self.settings.name,
                turn=question.turn,
                attempt=attempt,
                prompt=question.prompt,
                reply=reply.text,
                reasoning=reply.reasoning,
                truncated=reply.truncated,
                problem=None if isinstance(reading, FilledForm) else reading,
            )
            self._transcripts.add(exchange)
            if reply.truncated:
                raise self._cut_off(reply)

        backend.complete([self._request(question, attempt) for _, question in missing], store)

    def _cut_off(self, reply: Reply) -> ModelError:
        """A retry would most likely be cut off too. The reply is stored, so running again does retry it."""
        template = "A reply was cut off at model.max_tokens ({limit:,}). Raise model.max_tokens"
        if reply.reasoning:
            template += ", or have the model reason less, as with model.extra.reasoning_effort=low"
        if self._transcripts.path:
            template += ". If the reply was a rare runaway, run the same command to ask again"
        return ModelError(template + ".", code="reply_cut_off", limit=self.settings.max_tokens)

    def _cap_reached(self) -> ModelError:
        file = self._transcripts.path
        if self.settings.max_calls == 0:
            return ModelError(
                "A reply is missing from {file}, and model.max_calls is 0. "
                "To replay, use the settings and seed of the first run; to go on, raise model.max_calls.",
                code="reply_missing",
                file=file or "the transcripts",
            )
        remedy = "The replies are in {file}: run the same command to go on, or raise" if file else "Raise"
        return ModelError(
            "Stopped at model.max_calls, after {calls}. " + remedy + " the cap.",
            code="call_limit",
            calls=count(self.calls, "call"),
            file=file,
        )

    def _request(self, question: Question, attempt: int) -> Request:
        # A greedy retry would only repeat the unusable reply.
        temperature = 0.0 if question.greedy and attempt == 0 else self.settings.temperature
        return Request(question.prompt, question.form, derive_seed(question.seed, attempt), temperature)

    def _key(self, question: Question, attempt: int) -> str:
        request, settings, turn = self._request(question, attempt), self.settings, question.turn
        asked = [
            [settings.name, settings.max_tokens, settings.json_schema, *settings.omit],
            [turn.run, turn.agent, turn.period],
            [request.prompt, request.form.schema, request.seed, request.temperature],
            *([json.dumps(settings.extra, sort_keys=True)] if settings.extra else []),
        ]
        return hashlib.sha256(json.dumps(asked).encode()).hexdigest()


def _read(reply: Reply, form: Form) -> FilledForm | str:
    """The answer in a reply, or the reason that it has none."""
    if reply.truncated:
        return "the reply was cut off at model.max_tokens"
    try:
        return form.read(reply.text)
    except UnusableReply as problem:
        return str(problem)


def open_backend(settings: ModelSettings, given_urls: Collection[str] = ()) -> Backend:
    try:
        if settings.url is None:
            from undercut.agents.language.local import LocalModel

            return LocalModel(settings)
        from undercut.agents.language.server import Server

        return Server(settings, given_urls)
    except ModuleNotFoundError:
        raise missing_extra("A language-model agent", "llm") from None
