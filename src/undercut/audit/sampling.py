"""How a seller's prices were recorded: as a log or by polls, and at what real resolution."""

from dataclasses import dataclass

import numpy as np

from undercut.audit.order_statistics import median
from undercut.audit.timeline import DAY, HOUR, WEEK
from undercut.core.arrays import Floats, Ints, kernel

MINUTE = 60.0
LATTICES_S = np.array(
    [4 * WEEK, 2 * WEEK, WEEK, 2 * DAY, DAY]
    + [hours * HOUR for hours in (12, 8, 6, 4, 3, 2, 1)]
    + [minutes * MINUTE for minutes in (45, 30, 20, 15, 10, 6, 5, 4, 3, 2, 1)]
    + [30.0, 20.0, 15.0, 10.0]
)
LATTICE_SHARE = 0.9
LATTICE_SLACK = 0.1
MAX_JITTER_S = 2 * HOUR
MIN_LATTICE_GAPS = 5

POLL_REPEATS = 0.2
IRREGULAR_POLL_REPEATS = 0.5
REGULAR_SHARE = 0.6
REGULAR_SLACK = 0.3


@dataclass(frozen=True, slots=True)
class Sampling:
    step_s: float
    """The time between chances to see a change; 0 when any moment is possible."""
    polled: bool
    """The rows show that prices were looked up, so a change happened some time before its stamp."""
    sellers: int = 2
    """How many sellers one sweep of a scraper could have had to fetch."""


def infer_sampling(times: Floats, changed: Ints) -> Sampling:
    """`changed` lists the rows whose price differs from the row before."""
    spacing = times[1:] - times[:-1]
    if len(spacing) == 0:
        return Sampling(0.0, False)
    repeats = 1 - len(changed) / len(spacing)
    if repeats >= POLL_REPEATS:
        usual = median(spacing)
        regular = np.abs(spacing - usual) <= REGULAR_SLACK * usual
        # A log with a periodic heartbeat has repeats too, but its changes fall between the beats.
        if len(changed) == 0 or regular[changed - 1].mean() >= REGULAR_SHARE:
            return Sampling(_nearest_lattice(usual), True)
        repeated = np.delete(times[1:], changed - 1)
        if repeats >= IRREGULAR_POLL_REPEATS and not _is_heartbeat(repeated):
            return Sampling(_nearest_lattice(float(spacing.mean().clip(max=2 * usual))), True)
        spacing = np.diff(times[changed])
    step = _lattice(spacing, LATTICES_S)
    return _as_survey(spacing, step) if step >= DAY else Sampling(step, False)


def _as_survey(spacing: Floats, step: float) -> Sampling:
    """Weekly or monthly rounds may fall on any day, and their prices may change every time."""
    usual = median(spacing)
    if usual >= 5 * DAY and np.mean(np.abs(spacing - usual) <= REGULAR_SLACK * usual) >= REGULAR_SHARE:
        return Sampling(_nearest_lattice(usual), True)
    return Sampling(step, step > DAY)


def _is_heartbeat(repeated: Floats) -> bool:
    spacing = np.diff(repeated)
    return len(spacing) == 0 or _lattice(spacing, np.append(LATTICES_S, median(spacing))) > 0


def _nearest_lattice(spacing: float) -> float:
    """Jitter must not give two sellers of one scraper two different steps."""
    nearest = float(LATTICES_S[np.abs(LATTICES_S - spacing).argmin()])
    return nearest if abs(nearest - spacing) <= LATTICE_SLACK * nearest else spacing


@kernel
def _lattice(spacing: Floats, steps: Floats) -> float:
    """The first of `steps` of which nearly every spacing is a multiple, or 0."""
    if len(spacing) < MIN_LATTICE_GAPS:
        return 0.0
    for step in steps:
        slack = min(LATTICE_SLACK * step, max(MAX_JITTER_S, LATTICE_SLACK * step / 2))
        misses_left = int((1 - LATTICE_SHARE) * len(spacing) + 0.5)
        for gap in spacing:
            if abs(gap - step * max(np.rint(gap / step), 1.0)) > slack:
                misses_left -= 1
                if misses_left < 0:
                    break
        else:
            return float(step)
    return 0.0
