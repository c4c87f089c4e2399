"""Structural breaks in how a seller prices, each tested by shuffling its days.

The turn to algorithmic repricing follows Assad, Clark, Ershov and Xu (2024). Three series can break: changes
become more frequent, smaller, and quicker to follow a rival's. Two must break at about the same date.
The variance screen looks for a steady, high spell, and the volatility break for a lasting change in movement.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from undercut.audit.markers.history import Periods, SellerHistory, period_label
from undercut.audit.markers.scan import (
    MIN_SPELL,
    ScannedStretch,
    Streams,
    endings,
    highest,
    ranked,
    scale_ranked,
    spells,
)
from undercut.audit.order_statistics import median
from undercut.audit.reactions import median_spacing
from undercut.audit.timeline import DAY, Timeline
from undercut.core.arrays import Floats, kernel
from undercut.core.results.markets import Marker

MIN_RATIO = 1.5
MIN_SIDE = 5
MIN_SIDE_WITH_CHANGES = 3
TOGETHER_S = 28 * DAY
TOGETHER_PERIODS = 4

VOLATILITY_RATIO = 2
TRIM = 0.15
"""A break must leave this share of the periods on each side."""
STEADY_SHARE = 0.5
"""A steady spell varies less than this share of the usual amount."""
MIN_PREMIUM = 0.002
SPELL_MARGIN = 0.2
GAP_SPACINGS = 20
"""A gap is worth a marker when this many rows would usually have fitted in it."""


@dataclass(frozen=True, slots=True)
class _SeriesBreak:
    name: str
    time: float
    before: float
    after: float
    p: float


def algorithmic_turn(
    history: SellerHistory,
    periods: Periods,
    rivals: Iterable[SellerHistory],
    streams: Streams,
    timeline: Timeline,
) -> Marker | None:
    shifts = [shift for shift in (_frequency(periods, streams), _size(periods, streams)) if shift]
    if shifts and (response := _response(history, rivals, periods, streams)):
        shifts.append(response)
    reach = max(TOGETHER_S, TOGETHER_PERIODS * periods.length_s)
    groups = ([other for other in shifts if abs(other.time - shift.time) <= reach] for shift in shifts)
    together = next((group for group in groups if len(group) >= 2), None)
    if together is None:
        return None
    time = together[0].time
    signs = "; ".join(_in_words(shift, timeline) for shift in together)
    return Marker(
        name="algorithmic_repricing",
        seller=history.series.seller,
        summary=f"From about {period_label(timeline, time)}, {history.label} repriced as an algorithm would: "
        f"{signs}.",
        time=timeline.label(time),
        p=max(shift.p for shift in together),
        figures={
            f"{shift.name}_{side}": value
            for shift in together
            for side, value in (("before", shift.before), ("after", shift.after))
        },
    )


def _in_words(shift: _SeriesBreak, timeline: Timeline) -> str:
    if shift.name == "changes_per_day":
        unit = "period" if timeline.numbered else "day"
        return f"its changes a {unit} rose from {shift.before:.3g} to {shift.after:.3g}"
    if shift.name == "size":
        return f"their mean size fell from {shift.before:.2%} to {shift.after:.2%}"
    before, after = timeline.duration(shift.before), timeline.duration(shift.after)
    return f"its median time to move after a rival fell from {before} to {after}"


def _frequency(periods: Periods, streams: Streams) -> _SeriesBreak | None:
    later = highest(ranked(periods.changes), endings(len(periods), MIN_SIDE))
    daily = periods.changes * (DAY / periods.length_s)
    before, after = daily[: later.start].mean(), daily[later.start :].mean()
    if after <= MIN_RATIO * before:
        return None
    return _confirmed("changes_per_day", later, periods.starts, before, after, streams)


def _size(periods: Periods, streams: Streams) -> _SeriesBreak | None:
    active = periods.changes > 0
    movement, changes = periods.movement[active], periods.changes[active]
    if len(changes) < 2 * MIN_SIDE_WITH_CHANGES:
        return None
    later = highest(-ranked(movement / changes), endings(len(changes), MIN_SIDE_WITH_CHANGES))
    split = later.start
    before, after = (
        movement[:split].sum() / changes[:split].sum(),
        movement[split:].sum() / changes[split:].sum(),
    )
    if before <= MIN_RATIO * after:
        return None
    return _confirmed("size", later, periods.starts[active], before, after, streams)


def _response(
    history: SellerHistory, rivals: Iterable[SellerHistory], periods: Periods, streams: Streams
) -> _SeriesBreak | None:
    """Frequent changes shorten every wait, so the test is on the wait as a share of the seller's interval."""
    events = np.concatenate([np.empty((0, 3)), *(_waits(history.times, rival.times) for rival in rivals)])
    period = periods.holding(events[:, 0])
    times, waits, shares = events[period >= 0].T
    period = period[period >= 0]
    counts = np.bincount(period, minlength=len(periods))
    active = counts > 0
    if active.sum() < 2 * MIN_SIDE_WITH_CHANGES:
        return None
    # Dividing by the root of the count gives busy and slow periods the same noise.
    promptness = np.bincount(period, 0.5 - shares, len(periods))[active] / np.sqrt(counts[active])
    later = highest(ranked(promptness), endings(len(promptness), MIN_SIDE_WITH_CHANGES))
    earlier = times < periods.starts[active][later.start]
    before, after = median(waits[earlier]), median(waits[~earlier])
    if before <= MIN_RATIO * after:
        return None
    return _confirmed("response_s", later, periods.starts[active], before, after, streams)


def _confirmed(
    name: str, later: ScannedStretch, starts: Floats, before: float, after: float, streams: Streams
) -> _SeriesBreak | None:
    p = later.p_value(streams(name))
    return (
        None if p is None else _SeriesBreak(name, float(starts[later.start]), float(before), float(after), p)
    )


@kernel
def _waits(own: Floats, rival: Floats) -> Floats:
    """A row for each rival change between two of the seller's: its time, the wait, and the wait's share."""
    events = np.empty((len(rival), 3))
    following = used = 0
    for time in rival:
        while following < len(own) and own[following] < time:
            following += 1
        if 0 < following < len(own) and own[following] > time:
            wait = own[following] - time
            events[used, 0], events[used, 1] = time, wait
            events[used, 2] = wait / (own[following] - own[following - 1])
            used += 1
    return events[:used]


def steady_spell(
    history: SellerHistory, periods: Periods, streams: Streams, timeline: Timeline
) -> Marker | None:
    spell = highest(-scale_ranked(periods.movement), spells(len(periods)))
    movement, usual = _inside_and_outside(periods.movement, spell.start, spell.stop)
    if movement >= STEADY_SHARE * usual:
        return None
    price, other_price = _inside_and_outside(periods.mean_price, spell.start, spell.stop)
    # The spell's ends are uncertain, and one day from outside would bring the step up to it in.
    margin = round(SPELL_MARGIN * (spell.stop - spell.start))
    variation = _variation(periods, spell.start + margin, spell.stop - margin)
    baseline = _variation(periods, 0, len(periods))
    premium = price / other_price - 1
    if premium < MIN_PREMIUM or variation >= STEADY_SHARE * baseline:
        return None
    start, end = periods.starts[spell.start], periods.starts[spell.stop - 1] + periods.length_s
    if _mostly_one_silence(history, start, end) or (p := spell.p_value(streams("variance"))) is None:
        return None
    return Marker(
        name="variance_screen",
        seller=history.series.seller,
        summary=f"For {timeline.duration(end - start)} from about {period_label(timeline, start)}, "
        f"{history.label}'s price was unusually steady, and {premium:.1%} above its mean at other times. Its "
        f"coefficient of variation was {variation:.2%}, against {baseline:.2%} overall.",
        time=timeline.label(start),
        p=p,
        figures={"duration_s": end - start, "premium": premium, "variation": variation, "baseline": baseline},
    )


def volatility_break(
    history: SellerHistory, periods: Periods, streams: Streams, timeline: Timeline
) -> Marker | None:
    size = len(periods)
    later = highest(scale_ranked(periods.movement), endings(size, math.ceil(TRIM * size)), either_way=True)
    after, before = _inside_and_outside(periods.movement, later.start, size)
    if max(before, after) <= VOLATILITY_RATIO * min(before, after):
        return None
    time = periods.starts[later.start]
    quiet = (time, history.end) if after < before else (periods.starts[0], time)
    if _mostly_one_silence(history, *quiet) or (p := later.p_value(streams("volatility"))) is None:
        return None
    return Marker(
        name="volatility_break",
        seller=history.series.seller,
        summary=f"From about {period_label(timeline, time)}, {history.label}'s price became "
        f"{'calmer' if after < before else 'more volatile'}: its changes added up to {after:.2%} in "
        f"{timeline.duration(periods.length_s)}, on average, against {before:.2%} before.",
        time=timeline.label(time),
        p=p,
        figures={"before": before, "after": after, "period_s": periods.length_s},
    )


def observation_gap(history: SellerHistory, timeline: Timeline) -> Marker | None:
    if not len(history.gaps):
        return None
    lengths = history.gaps[:, 1] - history.gaps[:, 0]
    start, longest = history.gaps[lengths.argmax(), 0], float(lengths.max())
    if longest < max(MIN_SPELL * DAY, GAP_SPACINGS * median_spacing(history.series.times)):
        return None
    return Marker(
        name="observation_gap",
        seller=history.series.seller,
        summary=f"{history.label} has no rows for {timeline.duration(longest)} from "
        f"{timeline.day_label(start)}. Its price was either held or not observed, so the markers leave that "
        "time out.",
        time=timeline.label(start),
        figures={"duration_s": longest},
    )


def _inside_and_outside(values: Floats, start: int, stop: int) -> tuple[float, float]:
    inside, outside = values[start:stop].sum(), values[:start].sum() + values[stop:].sum()
    return float(inside) / (stop - start), float(outside) / (len(values) - stop + start)


def _variation(periods: Periods, start: int, stop: int) -> float:
    relative = periods.mean_square[start:stop].mean() / periods.mean_price[start:stop].mean() ** 2 - 1
    # The square root would blow a constant price's rounding error up into the stored digits.
    return math.sqrt(max(round(float(relative), 13), 0.0))


def _mostly_one_silence(history: SellerHistory, start: float, end: float) -> bool:
    """Calm that no row confirms may be a gap too short to have been recognised as one."""
    times = history.series.times
    inside = times[times.searchsorted(start) : times.searchsorted(end)]
    return bool(np.diff(inside, prepend=start, append=end).max() > (end - start) / 2)
