"""Price patterns that repeat.

In an Edgeworth cycle a sharp rise undoes a run of small cuts. In a daily reset a price jumps at the same hour
day after day, and is cut back in between.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from undercut.audit.markers.history import LocalClock, SellerHistory
from undercut.audit.markers.scan import LEVEL
from undercut.audit.order_statistics import median
from undercut.audit.reactions import MATERIAL_SIZE, ROUNDING
from undercut.audit.timeline import DAY, HOUR, Timeline
from undercut.core.arrays import Floats, kernel
from undercut.core.results.markets import Marker

MIN_RESTORATIONS = 2
CUTS_PER_RISE = 2
SIZE_RATIO = 2.5
"""A restoration is a run of rises that adds up to at least this many median cuts."""
LARGE_SHARE = 0.4
"""It is also at least this share of the typical run, in which runs count by their size."""
UNDONE_SHARE = 0.5

WINDOW_HOURS = 3
NIGHT_HOURS = (18, 6)
MIN_DAYS_SHARE = 1 / 3
RISES_PER_CUT = 4
MIN_RISING_SHARE = 0.3
RESET_UNDONE_SHARE = 0.5

_HOURS = 24


@dataclass(frozen=True, slots=True)
class Cycles:
    restorations: Floats
    """When each began."""
    length_s: float
    rise: float
    cut: float
    cuts: int
    p: float
    """Of so many cuts among the changes, if rises and cuts were equally likely."""


def find_cycles(history: SellerHistory) -> Cycles | None:
    """A day and night tariff hides a slower cycle beneath it, which then shows in each day's net move."""
    return _cycles_in(history.times, history.moves) or _cycles_in(*_net_by_day(history.times, history.moves))


def _cycles_in(times: Floats, moves: Floats) -> Cycles | None:
    cuts = int(np.count_nonzero(moves < 0))
    if cuts < max(CUTS_PER_RISE * (len(moves) - cuts), 1):
        return None
    starts, rise, cut, balance = _restorations(times, moves)
    p = float(bdtrc(cuts - 1, len(moves), 0.5))
    if len(starts) < MIN_RESTORATIONS or p > LEVEL or balance < UNDONE_SHARE:
        return None
    return Cycles(starts, median(starts[1:] - starts[:-1]), math.expm1(rise), -math.expm1(-cut), cuts, p)


def cycle_marker(history: SellerHistory, timeline: Timeline) -> Marker | None:
    if not (cycles := find_cycles(history)):
        return None
    count = len(cycles.restorations)
    return Marker(
        name="edgeworth_cycles",
        seller=history.series.seller,
        summary=f"{history.label}'s price cycles: {count:,} sharp rises of about {cycles.rise:.1%}, "
        f"typically {timeline.duration(cycles.length_s)} apart, each worn down by cuts of about "
        f"{cycles.cut:.1%}.",
        p=cycles.p,
        figures={
            "restorations": count,
            "cycle_s": cycles.length_s,
            "rise": cycles.rise,
            "cut": cycles.cut,
            "cuts_per_cycle": cycles.cuts / count,
        },
    )


@kernel
def _net_by_day(times: Floats, moves: Floats) -> tuple[Floats, Floats]:
    """Each day's net move, where there is one, at the time of its largest change."""
    dated, nets = np.empty(len(times)), np.empty(len(times))
    used, net, largest = 0, 0.0, 0.0
    for index in range(len(times)):
        net += moves[index]
        if abs(moves[index]) > largest:
            dated[used], largest = times[index], abs(moves[index])
        if index + 1 == len(times) or np.floor(times[index + 1] / DAY) > np.floor(times[index] / DAY):
            nets[used] = net
            used, net, largest = used + (abs(net) > ROUNDING), 0.0, 0.0
    return dated[:used], nets[:used]


@kernel
def _restorations(times: Floats, moves: Floats) -> tuple[Floats, float, float, float]:
    """Their times and median size, the median cut, and how nearly restorations and cuts balance (0 to 1)."""
    size = len(moves)
    cuts, starts, runs = np.empty(size), np.empty(size), np.zeros(size)
    cut_count = run_count = 0
    fallen = largest = 0.0
    for index in range(size):
        move = moves[index]
        if move < 0:
            cuts[cut_count] = -move
            cut_count, fallen = cut_count + 1, fallen - move
            continue
        if index == 0 or moves[index - 1] < 0:
            run_count, largest = run_count + 1, 0.0
        runs[run_count - 1] += move
        # A token rise may come days before the real one, so a run is dated by its first large step.
        if move * LARGE_SHARE > largest:
            starts[run_count - 1], largest = times[index], move
    cut, risen, squares = median(cuts[:cut_count]), 0.0, 0.0
    for run in runs[:run_count]:
        risen, squares = risen + run, squares + run * run
    kept, restored = 0, 0.0
    for index in range(run_count):
        if runs[index] >= max(SIZE_RATIO * cut, LARGE_SHARE * squares / risen):
            restored += runs[index]
            starts[kept], runs[kept] = starts[index], runs[index]
            kept += 1
    return starts[:kept], median(runs[:kept]), cut, min(restored, fallen) / max(restored, fallen)


def daily_reset(history: SellerHistory, clock: LocalClock) -> Marker | None:
    local = clock.read(history.times)
    first_hour, rising_share, undone_share = _best_window(local, history.moves)
    if rising_share < MIN_RISING_SHARE or undone_share < RESET_UNDONE_SHARE:
        return None
    rises, cuts, delay, rise = _days(local - first_hour * HOUR, history.moves)
    unobserved = float((history.gaps[:, 1] - history.gaps[:, 0]).sum())
    days = max(round((history.end - history.series.times[0] - unobserved) / DAY), rises)
    if rises < max(MIN_DAYS_SHARE * days, RISES_PER_CUT * cuts, 1):
        return None
    p = _HOURS * float(bdtrc(rises - 1, rises + cuts, 0.5))
    if p > LEVEL:
        return None
    hour, minute = divmod(round(first_hour * 60 + delay / 60) % (_HOURS * 60), 60)
    at_night = hour >= NIGHT_HOURS[0] or hour < NIGHT_HOURS[1]
    return Marker(
        name="nightly_reset" if at_night else "daily_reset",
        seller=history.series.seller,
        summary=f"{history.label} raised its price at about {hour:02}:{minute:02} on {rises:,} of {days:,} "
        f"days, typically by {math.expm1(rise):.1%}, and cut it back at other hours.",
        p=p,
        figures={"hour": hour + minute / 60, "resets": rises, "days": days, "rise": math.expm1(rise)},
    )


@kernel
def _best_window(local: Floats, moves: Floats) -> tuple[int, float, float]:
    """The hour that opens the window of largest net rise; its share of all rising; the share undone later."""
    net, risen = np.zeros(_HOURS), np.zeros(_HOURS)
    all_net = all_risen = 0.0
    for index in range(len(moves)):
        hour, rise = math.floor(local[index] / HOUR) % _HOURS, max(moves[index], 0.0)
        net[hour], risen[hour] = net[hour] + moves[index], risen[hour] + rise
        all_net, all_risen = all_net + moves[index], all_risen + rise
    best, best_net, best_risen = 0, 0.0, 0.0
    for first in range(_HOURS):
        window_net = window_risen = 0.0
        for hour in range(first, first + WINDOW_HOURS):
            window_net, window_risen = window_net + net[hour % _HOURS], window_risen + risen[hour % _HOURS]
        if window_net > best_net:
            best, best_net, best_risen = first, window_net, window_risen
    return (best, best_risen / all_risen, 1 - all_net / best_net) if best_net else (0, 0.0, 0.0)


@kernel
def _days(since_opening: Floats, moves: Floats) -> tuple[int, int, float, float]:
    """Days with a sizeable net rise in the window, with such a cut, and the rises' median delay and size."""
    nets, delays = np.zeros(len(moves)), np.empty(len(moves))
    used, today, largest = 0, -np.inf, 0.0
    for index in range(len(moves)):
        day = np.floor(since_opening[index] / DAY)
        delay = since_opening[index] - day * DAY
        if delay >= WINDOW_HOURS * HOUR:
            continue
        if day != today:
            used, today, largest = used + 1, day, 0.0
        nets[used - 1] += moves[index]
        if moves[index] > largest:
            delays[used - 1], largest = delay, moves[index]
    risen, count = np.empty(used), 0
    for index in range(used):
        risen[count], count = nets[index], count + (nets[index] > 0)
    # Routine small cuts on the days with no reset say nothing against the pattern.
    sizeable = max(MATERIAL_SIZE, median(risen[:count]) / 2)
    rises = cuts = 0
    for index in range(used):
        cuts += nets[index] <= -sizeable
        if nets[index] >= sizeable:
            nets[rises], delays[rises] = nets[index], delays[index]
            rises += 1
    return rises, cuts, median(delays[:rises]), median(nets[:rises])
