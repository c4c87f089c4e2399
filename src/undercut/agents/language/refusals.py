"""A server's refusal, in its own words and with the remedy that fits them."""

import json
import re
from collections.abc import Collection

from undercut.agents.language.settings import KEY_VARIABLE

QUOTED_CHARACTERS = 400
KEY_FRAGMENT = 4

CONTEXT_REMEDY = (
    "Give the server a larger context (llama.cpp shares --ctx-size among its --parallel slots, and Ollama "
    "reads OLLAMA_CONTEXT_LENGTH), or lower history or model.max_tokens"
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


def reason(body: object, key: str, status: int) -> str:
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


def explain(url: str, status: int, said: str, sent: Collection[tuple[str, str]]) -> str:
    """`sent` holds each parameter of the request: its usual name, and the name that it went under."""
    quoted = said if len(said) <= QUOTED_CHARACTERS else f"{said[:QUOTED_CHARACTERS]}…"
    return f"{url} answered {status} ({quoted}). {_remedy(status, said, sent)}."


def _remedy(status: int, said: str, sent: Collection[tuple[str, str]]) -> str:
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
