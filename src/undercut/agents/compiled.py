"""Learners written for numba: one function, which a study calls at compiled speed."""

import inspect
from functools import cache
from typing import Any, ClassVar

import numba
import numpy as np
from numba.core.errors import NumbaError
from numba.extending import is_jitted

from undercut.agents.guard import untimed
from undercut.agents.protocol import MarketView, Observation
from undercut.core.errors import InputError
from undercut.core.native import address_of
from undercut.markets.settings import MAX_FIRMS

# A Python agent's observation is read from the fields up to `rival_prices`, which are 8 bytes each.
_SHOWN = [
    ("cost", "f8"),
    ("signal", "i8"),
    ("history", "i8"),
    ("rivals", "i8"),
    ("own_price", "f8"),
    ("profit", "f8"),
    ("quantity", "f8"),
    ("rival_prices", "f8", (MAX_FIRMS - 1,)),
    ("own_bin", "i8"),
    ("rival_bins", "i8", (MAX_FIRMS - 1,)),
    ("last_signal", "i8"),
    ("round", "i8"),
    ("rounds", "i8"),
    ("worth", "f8"),
    ("weight", "f8"),
    ("draw", "f8"),
    ("learning", "i8"),
    ("changed", "i8"),
]
SEEN = np.dtype(_SHOWN, align=True)
"""The first argument of `choose`. docs/seats.md says what each field holds."""

_ARGUMENTS = (numba.from_dtype(SEEN), numba.float64[::1], numba.float64[:, ::1])


class CompiledPricer:
    """Subclass it with a static method `choose(seen, memory, table)` that returns a position on the grid.

    `table` holds what the agent has learned. It is shared by all its seats, saved as its policy, and left
    alone once `seen.learning` is false. `memory` holds a few numbers for each seat, such as its last choice.
    """

    choose: ClassVar[Any]
    discount = 1.0
    """Weights the rounds between two choices, in `seen.worth`."""
    counterfactual = False
    """Whether what each price would have earned is added up in the last entries of `memory`."""

    def __init__(
        self, market: MarketView, rng: np.random.Generator, table: Any = ((0.0,),), memory: Any = ()
    ) -> None:
        self.market, self.rng = market, rng
        self.table = np.ascontiguousarray(np.atleast_2d(table), dtype=np.float64)
        self.memory = np.array(memory, dtype=np.float64).ravel()
        if self.table.ndim != 2:
            raise InputError(
                "its table has {axes} axes. Reshape it to rows and columns.",
                code="bad_table_shape",
                axes=self.table.ndim,
            )
        self._seen = np.zeros(1, SEEN)
        self._round = self._signal = 0
        self._learning = True

    def freeze(self) -> None:
        self._learning = False

    def price(self, observation: Observation) -> float:
        market, seen = self.market, self._seen[0]
        history, rivals = observation.own_price is not None, observation.rival_prices or ()
        prices = (observation.own_price or 0.0, *rivals, *(0.0,) * (MAX_FIRMS - 1 - len(rivals)))
        bins = [*map(market.bin, prices[: 1 + len(rivals)]), *(0,) * (MAX_FIRMS - 1 - len(rivals))]
        profit, learns = observation.profit or 0.0, history and self._round > 0
        self._seen[0] = (
            *(market.cost, market.signal, history, len(rivals), prices[0], profit, observation.quantity or 0),
            *(prices[1:], bins[0], bins[1:], self._signal, self._round, learns, profit, self.discount),
            *(self.rng.random(), self._learning, False),
        )
        if self.counterfactual and learns and self._learning:
            if not rivals:
                raise InputError(
                    "Synchronous updates need the rivals' prices. Make them visible.", code="rivals_hidden"
                )
            self.memory[-len(market.prices) :] = market.profits_against(rivals)
        self._round, self._signal = self._round + 1, market.signal
        choice = compiled(type(self).choose)[0](seen, self.memory, self.table)
        if not 0 <= choice < len(market.prices):
            raise IndexError(OFF_THE_GRID)
        return float(market.prices[choice])


OFF_THE_GRID = "choose() returned a position that is not on the grid"


@cache
def compiled(choose: Any) -> tuple[Any, int]:
    """The compiled function and its address. A plain function is compiled with checks on its indices."""
    function = choose if is_jitted(choose) else numba.njit(nogil=True, boundscheck=True)(choose)
    try:
        with untimed():
            return function, address_of(function, _ARGUMENTS)
    except (NumbaError, TypeError, KeyError) as error:
        raise InputError(
            "numba cannot compile choose(seen, memory, table): {reason}",
            code="cannot_compile",
            reason=_why(choose, error),
        ) from None


def _why(choose: Any, error: Exception) -> str:
    if len(inspect.signature(choose).parameters) != len(_ARGUMENTS):
        return "make it a @staticmethod with these three arguments, and no self."
    if isinstance(error, KeyError):
        return f"`seen` has no field {error}. It has {', '.join(SEEN.names or ())}."
    if isinstance(error, TypeError):
        return f"{error}. Return a position on the grid, not a price."
    return "a function that it calls needs @numba.njit. " * ("<class 'function'>" in str(error)) + str(error)
