"""Price frames with a known story, and audits of them under aac-0.3.0."""

import numpy as np
import polars as pl

from undercut.audit.build import build_case
from undercut.audit.methods.aac_0_3_0 import judge
from undercut.audit.options import AuditOptions
from undercut.core.runner import Runner
from undercut.panel.read import read_panel

START = 1_704_067_200
HOUR, DAY = 3_600, 86_400


def wanderer(seed, per_day=10, days=60):
    rng = np.random.default_rng(seed)
    times = np.r_[0, np.unique(rng.integers(1, days * DAY, per_day * days))]
    moves = rng.choice([-1, 1], len(times)) * rng.uniform(0.004, 0.02, len(times))
    return times, (100 * np.exp(moves.cumsum())).round(3)


def copier(leader, delay):
    return np.r_[0, leader[0][1:] + delay], leader[1]


def polled(track, step, days=60):
    polls = np.arange(0, days * DAY + 1, step)
    return polls, track[1][track[0].searchsorted(polls, "right") - 1]


def frame_of(market="town", **tracks):
    return pl.concat(
        pl.DataFrame({"time": (START + times) * 1_000_000, "price": prices}).with_columns(
            pl.col("time").cast(pl.Datetime("us", "UTC")), seller=pl.lit(seller), market=pl.lit(market)
        )
        for seller, (times, prices) in tracks.items()
    )


def case_of(frame, **options):
    return build_case(read_panel(frame), AuditOptions(method="aac-0.3.0", **options))


def judged(frame, **options):
    return judge(case_of(frame, **options), Runner())


def pair_of(market, leader, follower):
    return next(pair for pair in market.pairs if (pair.leader, pair.follower) == (leader, follower))


def flag_names(market, seller=None):
    return {flag.name for flag in market.flags if seller in (None, flag.seller)}
