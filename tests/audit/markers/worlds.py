"""Small markets with one pattern planted in the first seller, or none. A track is (times, log prices)."""

import numpy as np

from undercut.audit.case import AuditedMarket, Series
from undercut.audit.timeline import DAY, HOUR, WEEK

START = 1_704_067_200.0  # 2024-01-01 UTC
DAYS = 120
TURN = 60 * DAY
SPELL = (40 * DAY, 80 * DAY)


def market_of(tracks, scale=100.0, owners="ABCDEFGH"):
    series = tuple(
        Series(name, owner, "fuel", START + times, scale * np.exp(levels))
        for name, owner, (times, levels) in zip("ABCDEFGH", owners, tracks, strict=False)
    )
    start, end = min(one.times[0] for one in series), max(one.times[-1] for one in series)
    return AuditedMarket("town", "fuel", series, (), tuple(range(len(series))), start, end)


def polled(track, step, end=DAYS * DAY):
    times, levels = track
    polls = np.arange(0, end + 1, step)
    return polls, levels[times.searchsorted(polls, "right") - 1]


def without(track, start, end):
    kept = (track[0] < start) | (track[0] >= end)
    return track[0][kept], track[1][kept]


def slowed(track, factor=7):
    return track[0] * factor, track[1]


def arrivals(rng, per_day, start=0.0, end=DAYS * DAY):
    return np.unique(np.ceil(rng.uniform(start, end, rng.poisson(per_day * (end - start) / DAY))))


def from_moves(times, moves):
    order = np.argsort(times)
    return np.r_[0.0, times[order]], np.r_[0.0, np.cumsum(moves[order])]


def _pace(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def walker(rng, per_day=None, drift=0.0):
    times = arrivals(rng, per_day or _pace(rng, 0.2, 20))
    return from_moves(times, rng.normal(drift, 1, len(times)) * _pace(rng, 0.003, 0.02))


def walkers(rng):
    return [walker(rng) for _ in range(3)]


def drifters(rng):
    return [walker(rng, drift=rng.uniform(-1, 1)) for _ in range(3)]


def reverters(rng):
    """Each price is a fresh draw around a fixed mean."""
    times = [np.r_[0.0, arrivals(rng, _pace(rng, 0.2, 20))] for _ in range(3)]
    return [(moments, rng.normal(0, 0.02, len(moments))) for moments in times]


def office_hours(rng):
    """Changes come only on weekdays, between 9:00 and 17:00."""
    tracks = []
    for _ in range(3):
        times = arrivals(rng, _pace(rng, 1, 40))
        times = times[(times % WEEK < 5 * DAY) & (np.abs(times % DAY - 13 * HOUR) < 4 * HOUR)]
        tracks.append(from_moves(times, rng.normal(0, 0.01, len(times))))
    return tracks


def busy_days(rng):
    busyness = rng.gamma(0.5, 2, DAYS)
    tracks = []
    for _ in range(3):
        days = np.repeat(np.arange(DAYS), rng.poisson(_pace(rng, 0.5, 10) * busyness))
        times = np.unique(np.ceil((days + rng.random(len(days))) * DAY))
        tracks.append(from_moves(times, rng.normal(0, 0.01, len(times))))
    return tracks


def outage(rng):
    """Nobody is observed for two to six weeks."""
    start = rng.uniform(10, 60) * DAY
    end = start + rng.uniform(2, 6) * WEEK
    return [without(track, start, end) for track in walkers(rng)]


def daily_survey(rng):
    return [polled(track, DAY) for track in walkers(rng)]


def weekly_survey(rng):
    return [slowed(track) for track in daily_survey(rng)]


def sawtooth(rng, rises, cuts_per_day):
    """The price returns to the top at each of `rises`, and is cut in between."""
    times = np.union1d(arrivals(rng, cuts_per_day), rises[rises < DAYS * DAY])
    fallen = np.cumsum(0.005 * rng.lognormal(0, 0.3, len(times)))
    at_last_rise = np.maximum.accumulate(np.where(np.isin(times, rises), fallen, 0))
    return np.r_[0.0, times], np.r_[0.0, at_last_rise - fallen]


def _cycle_starts(rng, days):
    return np.ceil(np.cumsum(rng.uniform(0.7, 1.3, 60)) * days * DAY)


def led_cycles(rng):
    rises = _cycle_starts(rng, rng.uniform(5, 9))
    lags = [0, *np.ceil(rng.uniform(1, 12, (2, len(rises))) * HOUR)]
    return [sawtooth(rng, rises + lag, rng.uniform(1.5, 4)) for lag in lags]


def resets(rng, hour=22):
    rises = np.ceil(np.arange(DAYS) * DAY + (hour + rng.normal(0, 0.3, DAYS)) * HOUR)
    return [sawtooth(rng, rises[rng.random(DAYS) < rng.uniform(0.6, 1)], rng.uniform(2, 10)), walker(rng)]


def adopter(rng):
    """From TURN, the seller copies half of each move of a busy rival within ten minutes."""
    rival = walker(rng, rng.uniform(3, 10))
    manual = arrivals(rng, rng.uniform(0.3, 1), end=TURN)
    copied = rival[0][1:] > TURN
    times = np.r_[manual, rival[0][1:][copied] + rng.uniform(5, 600, copied.sum())]
    moves = np.r_[rng.normal(0, 0.02, len(manual)), np.diff(rival[1])[copied] / 2]
    return [from_moves(times, moves), rival, walker(rng, 1)]


def busier(rng):
    """From TURN the seller changes three times as often, and that is all."""
    times = np.union1d(arrivals(rng, 1), arrivals(rng, 2, start=TURN))
    return [from_moves(times, rng.normal(0, 0.01, len(times))), walker(rng), walker(rng)]


def steady(rng, premium=0.08):
    """During SPELL the price is higher, and wanders a fifth as far."""
    times = np.r_[0.0, arrivals(rng, _pace(rng, 1, 10))]
    inside = (times >= SPELL[0]) & (times < SPELL[1])
    return [(times, rng.normal(premium * inside, np.where(inside, 0.004, 0.02))), walker(rng)]


def turbulent(rng):
    """From TURN the changes are four times as large."""
    times = arrivals(rng, _pace(rng, 1, 10))
    return [from_moves(times, rng.normal(0, np.where(times < TURN, 0.004, 0.016))), walker(rng)]


QUIET = (walkers, drifters, reverters, office_hours, busy_days, outage, daily_survey, weekly_survey)
PLANTED = (
    (led_cycles, "edgeworth_cycles"),
    (resets, "nightly_reset"),
    (adopter, "algorithmic_repricing"),
    (steady, "variance_screen"),
    (turbulent, "volatility_break"),
)
LOOKALIKES = (
    (led_cycles, "nightly_reset"),
    (busier, "algorithmic_repricing"),
)
