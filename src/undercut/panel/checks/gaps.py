"""Stretches in which nothing was observed, which must not be read as prices standing still."""

import numpy as np

from undercut.core import scratch
from undercut.core.arrays import Floats, Ints
from undercut.core.text import count, duration
from undercut.panel.dates import DAY_US, SECOND_US
from undercut.panel.parsing.rows import Rows

FEWEST_TIMES = 10
# A gap is this many usual steps in data that are polled, and this many long steps in a log of changes.
POLLED_STEPS = 1.5
LOGGED_STEPS = 4
REGULAR_SHARE = 0.6
LONG_WEEKEND_S = 5 * DAY_US / SECOND_US


def find_gaps(times: Floats) -> tuple[Floats, Floats]:
    """The starts and ends of the gaps among distinct, rising times in seconds. No gap is under a day."""
    steps = np.diff(times)
    if len(times) < FEWEST_TIMES:
        return times[:0], times[:0]
    usual = np.median(steps)
    polled = np.mean(np.abs(steps - usual) <= usual / 8) >= REGULAR_SHARE
    longest = POLLED_STEPS * usual if polled else LOGGED_STEPS * np.quantile(steps, 0.95)
    gaps = np.flatnonzero(steps > max(longest, DAY_US / SECOND_US))
    return times[gaps], times[gaps + 1]


def minutes_seen(micros: Ints) -> Floats:
    """The distinct times, in seconds. Whole minutes are fine enough for gaps of a day, and far fewer."""
    seen = np.zeros(0, np.int64)
    for chunk in scratch.chunks(len(micros)):
        seen = _distinct(np.append(seen, micros[chunk] // (60 * SECOND_US)))
    return (60 * seen).astype(np.float64)


def _distinct(minutes: Ints) -> Ints:
    first, last = minutes.min(), minutes.max()
    if last - first > 10 * len(minutes):
        return np.unique(minutes)
    marks = np.zeros(last - first + 1, dtype=bool)
    marks[minutes - first] = True
    return np.asarray(first + np.flatnonzero(marks))


def check_gaps(rows: Rows) -> None:
    starts, ends = find_gaps(minutes_seen(rows.time))
    if len(starts):
        longest = np.argmax(ends - starts)
        length = duration(ends[longest] - starts[longest], rows.clock == "periods")
        since = rows.label(np.int64(starts[longest] * SECOND_US))
        log, serious = rows.cells.log, ends[longest] - starts[longest] > LONG_WEEKEND_S
        (log.warn if serious else log.note)(
            "{file}: has {gaps} with no price from any seller. The longest is {length}, from {instant}.",
            code="gaps",
            file=rows.cells.name,
            gaps=count(len(starts), "gap"),
            length=length,
            instant=since,
        )
