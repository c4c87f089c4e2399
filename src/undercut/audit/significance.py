"""The result of one significance test, and the Benjamini-Hochberg correction for many."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from undercut.core.results.base import Check


@dataclass(frozen=True, slots=True)
class ScreenResult:
    null: str
    """The null hypothesis, in words."""
    statistic: float | None = None
    p: float | None = None
    n: int = 0
    reason: str | None = None
    """Why the test could not run. Then there is no statistic and no p."""

    def as_check(self, name: str, q: float | None = None) -> Check:
        return Check(name=name, statistic=self.statistic, p=self.p, q=q, n=self.n, reason=self.reason)


def q_values(p_values: Sequence[float | None]) -> list[float | None]:
    """The smallest false discovery rate at which each test is rejected.

    A test that could not run (None or NaN) gets None, and is not counted among the tests.
    """
    raw = np.array(p_values, dtype=np.float64)
    tested = int(np.count_nonzero(~np.isnan(raw)))
    order = np.argsort(raw)[:tested]
    scaled = raw[order] * tested / np.arange(1, tested + 1)
    corrected = np.full(len(raw), None)
    corrected[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return list(corrected)
