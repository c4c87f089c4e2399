"""Running a user's agent, so that each fault becomes one AgentError that names its round and line."""

import ctypes
import inspect
import random
import reprlib
import sys
import sysconfig
import textwrap
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from undercut.agents.protocol import HasPreflight, MarketView, Observation, PricerFactory, freeze
from undercut.core.errors import InputError, UndercutError
from undercut.core.messages import Message

QUOTED_CHARACTERS = 400
NAME_BYTES = 200

PACKAGE = Path(__file__).parents[1]
LIBRARIES = {Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")}

Frame = tuple[str, int]
"""A file and a line in it."""


RANGE_TOLERANCE = 1e-6
"""Of the highest price. It lets through the ends of the grid in single precision."""


LOADING, CREATING, FREEZING, COPYING, PREFLIGHT, PLAYING, CLEARING = range(-1, -8, -1)
_MOMENTS = {
    LOADING: "on loading",
    CREATING: "when created",
    FREEZING: "in freeze()",
    COPYING: "when copied",
    PREFLIGHT: "on trying a request like its last",
    PLAYING: "in a compiled choose()",
    CLEARING: "in the market's rules",
}

_UNSEEN = {
    True: "With no last round to show, every field of the observation is None.",
    False: "While rivals are hidden, rival_prices is None.",
}

Value = TypeVar("Value")


class AgentError(InputError):
    """A user's agent broke the protocol. The message ends a sentence that its catcher begins."""


def locate(stack: Sequence[Frame]) -> str:
    """Such as " (pricer.py, line 12)": the user's own innermost line, from a stack that ends innermost."""
    theirs = [(Path(file), line) for file, line in stack if not _is_ours(file)]
    own = [frame for frame in theirs if LIBRARIES.isdisjoint(frame[0].parents)]
    if not theirs:
        return ""
    # An agent may itself be installed as a library. Its own line is then the first outside Undercut.
    file, line = own[-1] if own else theirs[0]
    return f" ({file.name}, line {line})"


def describe(error: BaseException) -> tuple[Message, str]:
    """What the agent did, as the end of a sentence, and where."""
    if isinstance(error, UndercutError):
        return Message("failed: {cause}", code=error.code, cause=error.message), ""
    stack = [(frame.filename, frame.lineno or 0) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SystemExit):
        exited = Message("called sys.exit({status}).", code="agent_exited", status=repr(error.code))
        return exited, locate(stack)
    said = str(error)
    if isinstance(error, SyntaxError) and error.filename:
        said, stack = error.msg, [(error.filename, error.lineno or 0)]
    said = textwrap.shorten(said, QUOTED_CHARACTERS, placeholder="…").rstrip(".")
    template = "raised {exception}: {said}." if said else "raised {exception}."
    return Message(template, code="agent_raised", exception=type(error).__name__, said=said), locate(stack)


def _is_ours(file: str) -> bool:
    return file.startswith("<") or PACKAGE in Path(file).parents


class Heartbeat(ctypes.Structure):
    """What the agent is doing. In shared memory, it lets another process see a call that never returns."""

    _fields_ = (("calls", ctypes.c_int64), ("moment", ctypes.c_int64), ("name", ctypes.c_char * NAME_BYTES))
    calls: int
    moment: int
    """The round, or a negative constant such as CREATING; 0 between calls."""
    name: bytes

    @property
    def who(self) -> str:
        """The seat or class that is running, if known. Compiled agents and rules take turns unannounced."""
        return "" if self.moment in (0, PLAYING, CLEARING) else self.name.decode(errors="ignore")


_heartbeat = Heartbeat()
"""A process has one agent running at a time, and so one heartbeat."""
_calls = count(1)


def use_heartbeat(heartbeat: Heartbeat) -> None:
    global _heartbeat
    _heartbeat = heartbeat


def _encoded(who: str) -> bytes:
    return who.encode(errors="replace")[:NAME_BYTES]


@contextmanager
def announced(who: str) -> Iterator[None]:
    outer, _heartbeat.name = _heartbeat.name, _encoded(who)
    try:
        yield
    finally:
        _heartbeat.name = outer


def in_agent() -> bool:
    """Whether a user's code is running."""
    return _heartbeat.moment != 0


def when(moment: int) -> str:
    return _MOMENTS.get(moment) or f"in round {moment:,}"


def watched(moment: int, call: Callable[..., Value], *arguments: Any) -> Value:
    """Run a user's code."""
    try:
        return timed(moment, call, *arguments)
    except BaseException as error:  # sys.exit too. Ctrl-C goes to the supervising process, never here.
        raise _fault(moment, error) from None


def _fault(moment: int, error: BaseException) -> AgentError:
    did, place = describe(error)
    return AgentError("{when}{place}, it {did}", code=did.code, when=when(moment), place=place, did=did)


def timed(moment: int, call: Callable[..., Value], *arguments: Any) -> Value:
    """Run it under the time limit, and leave its errors as they are."""
    heartbeat = _heartbeat
    heartbeat.calls = next(_calls)
    outer, heartbeat.moment = heartbeat.moment, moment
    try:
        return call(*arguments)
    finally:
        heartbeat.moment = outer


@contextmanager
def untimed() -> Iterator[None]:
    """For a wait that is not the agent's doing. The call's time starts again after it."""
    heartbeat = _heartbeat
    moment, heartbeat.moment = heartbeat.moment, 0
    try:
        yield
    finally:
        heartbeat.calls = next(_calls)
        heartbeat.moment = moment


def seed_global_generators(seed: int) -> None:
    """Make repeatable an agent that ignores its `rng` and draws from a library's own generator."""
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


class Guarded:
    """Its prices are plain floats within the market's range. Its `name` goes to the heartbeat."""

    def __init__(
        self, factory: PricerFactory, market: MarketView, rng: np.random.Generator, name: str = ""
    ) -> None:
        self._name = _encoded(name)
        self._low, self._high = float(market.prices[0]), float(market.prices[-1])
        self._round = 0
        self._clips = False
        self._agent = watched(CREATING, factory, market, rng)
        self.learns = watched(CREATING, hasattr, self._agent, "freeze")
        if not callable(watched(CREATING, getattr, self._agent, "price", None)):
            raise AgentError(
                "{when}, it turned out to have no method price(observation).",
                code="no_price_method",
                when=when(CREATING),
            )

    def freeze(self) -> None:
        watched(FREEZING, freeze, self._agent)

    def clip_high_prices(self) -> None:
        """From now on a price above the range is no fault, and counts as the highest."""
        self._clips = True

    def preflight(self, typical: Observation, rounds: int) -> None:
        if isinstance(self._agent, HasPreflight):
            watched(PREFLIGHT, self._agent.preflight, typical, rounds)

    def price(self, observation: Observation) -> float:
        # This is `watched` without its two calls, which would take longer than a simple agent does.
        heartbeat = _heartbeat
        self._round = moment = self._round + 1
        heartbeat.calls = next(_calls)
        outer, heartbeat.moment = heartbeat.moment, moment
        if self._name:
            heartbeat.name = self._name
        try:
            answer = self._agent.price(observation)
        except BaseException as error:
            raise _with_hint(_fault(moment, error), observation) from None
        finally:
            heartbeat.moment = outer
        if type(answer) is float and self._low <= answer <= self._high:
            return answer
        price = _as_number(answer)
        slack = RANGE_TOLERANCE * self._high
        if price is not None and self._low - slack <= price and (self._clips or price <= self._high + slack):
            return min(max(price, self._low), self._high)
        raise self._bad_price(answer, price)

    def _bad_price(self, answer: object, price: float | None) -> AgentError:
        where = {"when": when(self._round), "place": self._method_line()}
        if price is None:
            return AgentError(
                "{when}{place}, price() returned {answer}, which is not a number.",
                code="price_not_a_number",
                answer=reprlib.repr(answer),
                **where,
            )
        return AgentError(
            "{when}{place}, price() returned {answer}, which is not in this market's range of prices, "
            "{lowest:.8g} to {highest:.8g}.",
            code="price_out_of_range",
            answer="NaN" if price != price else f"{price:.8g}",
            lowest=self._low,
            highest=self._high,
            **where,
        )

    def _method_line(self) -> str:
        code = getattr(inspect.unwrap(self._agent.price), "__code__", None)
        return locate([(code.co_filename, code.co_firstlineno)] if code else [])


def _with_hint(error: AgentError, observation: Observation) -> AgentError:
    if observation.rival_prices is None and "NoneType" in error.values["did"].values.get("said", ""):
        hint = _UNSEEN[observation.own_price is None]
        return AgentError("{cause} {hint}", code=error.code, cause=error.message, hint=hint)
    return error


def _as_number(answer: Any) -> float | None:
    try:
        # Numpy's and torch's scalars, and their arrays of one element.
        answer = answer.item() if hasattr(answer, "item") else answer
        return None if isinstance(answer, bool | str | bytes) else float(answer)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return None
