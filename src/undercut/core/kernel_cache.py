"""numba's cache of compiled kernels, without the part of its start-up that only compiling needs."""

from typing import Any

import numba.cpython.hashing  # noqa: F401  It defines symbols that compiled code may use.
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class KernelCache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """numba's own first imports its version of all numpy, which takes a tenth of a short job."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)
