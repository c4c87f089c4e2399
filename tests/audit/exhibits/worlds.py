"""Simulated markets for the exhibits, and short cuts that make one without testing the pairs of firms."""

from datetime import UTC, datetime

import numpy as np
import polars as pl

from undercut import audit_prices, read_prices
from undercut.audit.build import build_case
from undercut.audit.exhibits.collect import collect_exhibits
from undercut.audit.following.pairs import find_meetings
from undercut.audit.options import AuditOptions
from undercut.audit.timeline import DAY, HOUR

START = datetime(2024, 1, 1, tzinfo=UTC)
NO_LEADER = ("outlets", "firms", "mixed", "by_size")
"""Outlets move on their own; whole firms do; both; or a random outlet sets off its firm."""


def exhibits(prices, reading=None, **options):
    case = build_case(read_prices(prices, **(reading or {})), AuditOptions.parse(options))
    return collect_exhibits(case, find_meetings(case), (), ())


def sawtooth(rng, jumps, end, depth=0.12):
    """Seconds and prices: each jump goes back to 200, and about ten cuts a cycle wear it down."""
    cuts = rng.uniform(0, end, 10 * (len(jumps) + 1))
    times = np.unique(np.concatenate([[0], cuts, jumps, [end]]).round())
    since = (
        times
        - np.append(-end / (len(jumps) + 1) / 2, np.sort(jumps).round())[
            np.sort(jumps).round().searchsorted(times, side="right")
        ]
    )
    return times, (200 * np.exp(-depth * since * (len(jumps) + 1) / end)).round(1)


def frame_of(tracks, market="all"):
    """From (owner, seconds, prices) for each outlet."""
    lengths = [len(times) for _, times, _ in tracks]
    seconds, prices = (np.concatenate(parts) for parts in list(zip(*tracks, strict=True))[1:])
    return pl.DataFrame(
        {
            "time": np.datetime64("2024-01-01", "us") + seconds.astype("timedelta64[s]"),
            "seller": np.repeat([f"{market} {at}" for at in range(len(tracks))], lengths),
            "owner": np.repeat([owner for owner, _, _ in tracks], lengths),
            "price": prices,
        }
    ).with_columns(market=pl.lit(market))


def unequal_sizes(rng):
    """Three to seven firms, of which the largest has up to half of the outlets."""
    while True:
        sizes = np.exp(rng.uniform(0, 3.5, rng.integers(3, 8))).astype(int)
        if 2 * sizes.max() <= sizes.sum():
            return sizes


def round_times(rng, rounds=8):
    """When each round begins, and when the records end."""
    times = (rng.uniform(10, 35) * DAY * rng.uniform(0.7, 1.3, rounds + 1)).cumsum()
    return times[:-1], times[-1]


def cycling(rng, sizes, leader=None, order="mixed", times=None, market="all"):
    """Firm Fn has `sizes[n]` outlets, of which nine in ten join each round."""
    starts, end = times or round_times(rng)
    scale, tracks = rng.uniform(6, 24) * HOUR, []
    for firm, size in enumerate(sizes):
        own = {"outlets": 0, "by_size": np.sum(sizes) / size / len(sizes)}.get(order, 1) * scale
        lags = rng.exponential(own, len(starts))
        if leader is not None:
            lags = 0 * lags if firm == leader else lags + scale / 2
        scatter = scale * {"outlets": 1, "mixed": 0.25}.get(order, 0.01)
        for _ in range(size):
            jumps = (starts + lags + rng.exponential(scatter, len(starts))).clip(max=end - 1)
            joined = rng.random(len(starts)) < (1 if size < 4 else 0.9)
            tracks.append((f"F{firm}", *sawtooth(rng, jumps[joined], end)))
    return frame_of(tracks, market)


def own_cycles(rng, sizes, as_firms=False, market="all"):
    """Every outlet, or every firm, cycles on its own."""
    tracks, end = [], 200 * DAY
    for firm, size in enumerate(sizes):
        shared = rng.uniform(0, end, 9)
        for _ in range(size):
            jumps = shared + rng.uniform(0, HOUR, 9) if as_firms else rng.uniform(0, end, 9)
            tracks.append((f"F{firm}", *sawtooth(rng, jumps, end + HOUR)))
    return frame_of(tracks, market)


def polled(frame, every="1d"):
    polls = frame.select(time=pl.datetime_range(pl.min("time"), pl.max("time"), every))
    grid = polls.join(frame.select("seller").unique(), how="cross").sort("time")
    return grid.join_asof(frame.sort("time"), on="time", by="seller", check_sortedness=False)


def overcharged(rng, costs=True):
    """Three years of weekly sales, of which the first is competitive; and each firm's true harm."""
    weeks = np.arange(156)
    cost = np.exp(np.cumsum(rng.normal(0, 0.01, (156, 1)), axis=0))
    fair = (cost + 0.4) * np.exp(rng.normal(0, 0.01, (156, 1)) + rng.normal(0, 0.005, (156, 3)))
    first, last = (52, 156) if rng.random() < 0.5 else (rng.integers(52, 90), rng.integers(120, 157))
    paid = fair * (1 + rng.uniform(0.03, 0.25) * ((weeks >= first) & (weeks < last)))[:, None]
    sold = rng.poisson(rng.uniform(200, 3000, 3) * (paid / fair) ** -rng.uniform(0.2, 1))
    frame = pl.DataFrame(
        {
            "time": np.repeat(np.datetime64("2021-01-04") + 7 * weeks, 3),
            "seller": ["A", "B", "C"] * 156,
            "price": paid.ravel(),
            "quantity": sold.ravel(),
            "cost": np.repeat(cost, 3),
        }
    )
    return frame if costs else frame.drop("cost"), ((paid - fair) * sold).sum(axis=0)


def harm_of(frame, **options):
    return audit_prices(frame, reference="2021-01-04..2022-01-02", workers=1, **options)
