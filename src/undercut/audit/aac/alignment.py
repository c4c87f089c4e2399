"""Two price paths on one grid, by forward fill. Only the returns that are not zero are kept."""

import math
from dataclasses import dataclass

import numpy as np

from undercut.audit.reactions import ROUNDING, Changes
from undercut.core.arrays import Floats, Ints, kernel

MAX_CELLS = 200_000
LADDER_S = (2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400)
"""Steps for a grid that would be too long. Past the last, the step is a whole number of days."""
MIN_CHANGES = 3


@dataclass(frozen=True, slots=True)
class TimeGrid:
    """Prices are read at `start` and after each of `length` steps, which gives `length` returns."""

    start: float
    step_s: int
    length: int
    coarsened: bool = False


@dataclass(frozen=True, slots=True)
class Returns:
    """Log returns on a grid of `length` cells. Every cell that is not listed holds zero."""

    cells: Ints
    values: Floats
    length: int

    def __len__(self) -> int:
        return len(self.cells)

    def dense(self) -> Floats:
        values = np.zeros(self.length)
        values[self.cells] = self.values
        return values


def make_grid(start: float, end: float, spacing_s: float) -> TimeGrid:
    """The grid whose step is `spacing_s` in whole seconds, or the next on the ladder that fits."""
    span = max(end - start, 0.0)
    step = max(round(min(spacing_s, span + 1)), 1)
    if span // step <= MAX_CELLS:
        return TimeGrid(start, step, int(span // step))
    days = math.ceil(span / MAX_CELLS / LADDER_S[-1]) * LADDER_S[-1]
    step = next((rung for rung in LADDER_S if span // rung <= MAX_CELLS), days)
    return TimeGrid(start, step, int(span // step), coarsened=True)


def align(changes: Changes, grid: TimeGrid) -> Returns:
    cells, values = _net_by_cell(changes.times, changes.sizes, float(grid.start), grid.step_s, grid.length)
    return Returns(cells, values, grid.length)


def too_flat(*series: Returns) -> str | None:
    """Why nothing can be estimated from these returns, if that is so."""
    fewest = min(len(returns) for returns in series)
    if fewest == 0:
        return "Too few changes: a price is constant on the grid, so correlation is undefined."
    if fewest < MIN_CHANGES:
        return f"Too few changes: a price has only {fewest} on the grid, and {MIN_CHANGES} are needed."
    return None


@kernel
def _net_by_cell(times: Floats, sizes: Floats, start: float, step: int, length: int) -> tuple[Ints, Floats]:
    cells, values = np.empty(len(times), np.int64), np.empty(len(times))
    used = 0
    for index in range(len(times)):
        cell = math.ceil((times[index] - start) / step) - 1
        if cell < 0 or cell >= length:
            continue
        if used == 0 or cells[used - 1] != cell:
            cells[used], values[used] = cell, 0.0
            used += 1
        values[used - 1] += math.log1p(sizes[index])
    kept = 0
    for index in range(used):
        # Rounding makes equal moves tie, and a round trip within one cell exactly zero.
        cells[kept], values[kept] = cells[index], np.rint(values[index] / ROUNDING) * ROUNDING
        kept += values[kept] != 0
    return cells[:kept], values[:kept]
