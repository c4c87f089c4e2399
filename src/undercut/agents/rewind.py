"""Putting a stateful agent back where it stood, so that probes can try several futures."""

import copy
import io
import pickle
from types import AsyncGeneratorType, CoroutineType, FunctionType, GeneratorType
from typing import Any

import numpy as np

from undercut.agents.guard import COPYING, Guarded, watched
from undercut.agents.protocol import Pricer
from undercut.markets.market import Market

# An array's numbers come as a PickleBuffer, which would otherwise pass for something to share.
_PLAIN = frozenset({float, int, str, bytes, bool, type(None), list, tuple, dict, set, pickle.PickleBuffer})


class NotRepeatable(Exception):
    """The agent was put back, and priced otherwise than it had."""


class Snapshot:
    """An agent as it stands; each call gives a copy. Its locks, files and connections are shared.

    Unlike `copy.deepcopy` it does not fail on those, and a large table is several times quicker to restore.
    """

    def __init__(self, agent: Guarded) -> None:
        self._kept: list[Any] = []
        buffer = io.BytesIO()
        pickler = _Pickler(buffer, self._kept)
        watched(COPYING, pickler.dump, agent)
        self._state = buffer.getvalue()

    def __call__(self) -> Pricer:
        agent: Pricer = watched(COPYING, _Unpickler(io.BytesIO(self._state), self._kept).load)
        return agent


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, kept: list[Any]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._kept = kept

    def persistent_id(self, part: Any) -> int | None:
        if isinstance(part, GeneratorType | CoroutineType | AsyncGeneratorType):
            raise TypeError("a generator in mid-run cannot be copied")
        if type(part) in _PLAIN or not (_copies_itself(part) or _is_shared(part)):
            return None
        self._kept.append(part)
        return len(self._kept) - 1


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, kept: list[Any]) -> None:
        super().__init__(file)
        self._kept = kept
        self._copies: dict[int, Any] = {}

    def persistent_load(self, position: Any) -> Any:
        part = self._kept[position]
        return copy.deepcopy(part, self._copies) if _copies_itself(part) else part


def _copies_itself(part: Any) -> bool:
    return hasattr(type(part), "__deepcopy__") and not isinstance(part, np.ndarray | np.generic)


def _is_shared(part: Any) -> bool:
    if isinstance(part, type | FunctionType | Market):
        return True
    try:
        part.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
    except Exception:  # libraries refuse with all kinds of error
        return True
    return False
