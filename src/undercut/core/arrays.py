"""Array types, and the one way that kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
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

    from undercut.core.kernel_cache import KernelCache

    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **options)(function)  # none is called from C
    with suppress(RuntimeError):  # there is no folder in which the cache could be written
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def inner_kernel(function: Function) -> Function:
    """Only other kernels can call it, and it cannot make an array. It is quicker to call and to compile."""
    return kernel(function, _nrt=False, error_model="numpy", no_cpython_wrapper=True)
