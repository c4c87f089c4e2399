"""Array types, and the one way that kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, **options: Any) -> Function:
    """Compile with numba: cached on disk, and free of the GIL so that threads use every core."""
    import numba

    options |= {
        "nogil": True,
        "no_cfunc_wrapper": True,
    }  # nothing calls a kernel from C
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # there is no folder in which the cache could be written
        return cast(Function, numba.njit(**options)(function))
