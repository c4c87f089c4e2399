"""Small markets for the watch's tests, and ways to feed them."""

from datetime import UTC, datetime

import numpy as np
import polars as pl

from undercut import watch_prices

DAY, WEEK = 86_400, 7 * 86_400
START = datetime(2024, 1, 1, tzinfo=UTC)


def moves(rng, weeks, a_day):
    times = np.sort(rng.uniform(0, weeks * WEEK, rng.poisson(a_day * 7 * weeks)))
    return times, rng.choice([-1, 1], len(times)) * rng.uniform(0.01, 0.02, len(times))


def later(rng, own, least, most, share=1.0, size=1.0, since=0):
    times, steps = own
    kept = (rng.random(len(times)) < share) & (times >= since * WEEK)
    return times[kept] + rng.uniform(least, most, kept.sum()), size * steps[kept]


def path(*parts):
    times, steps = np.concatenate([([0.0], [0.0]), *parts], axis=1)
    rows = pl.DataFrame({"second": times.astype(int), "step": steps}).sort("second", maintain_order=True)
    return rows.select(
        time=pl.lit(START) + pl.duration(seconds="second"),
        price=(100 * pl.col("step").cum_sum().exp()).round(2),
    ).unique("time", keep="last", maintain_order=True)


def market(weeks, **sellers):
    rows = pl.concat(path(*parts).with_columns(seller=pl.lit(name)) for name, parts in sellers.items())
    return between(rows.sort("time", "seller"), 0, weeks)


def copier(seed=1, weeks=6, delay=(30, 200), **answers):
    """Birch answers Alder, and Cedar prices alone."""
    rng = np.random.default_rng(seed)
    leader = moves(rng, weeks, 4)
    follower = [later(rng, leader, *delay, **answers), moves(rng, weeks, 0.5)]
    return market(weeks, Alder=[leader], Birch=follower, Cedar=[moves(rng, weeks, 1)])


def between(rows, first, last):
    """In weeks from the start."""
    seconds = (pl.col("time") - START).dt.total_seconds()
    return rows.filter(seconds >= first * WEEK, seconds < last * WEEK)


def feed(rows, out="w", **options):
    return watch_prices(rows, out=out, **{"report": "none"} | options)


def write_weeks(rows, weeks):
    names = [f"week-{week + 1}.csv" for week in range(weeks)]
    for week, name in enumerate(names):
        between(rows, week, week + 1).write_csv(name)
    return names


def accused(result):
    return [(alarm.leader, alarm.follower) for alarm in result.alarms]


def reported(result):
    return accused(result) + [(lead.leader, lead.follower) for lead in result.leads]


def answer(result):
    """All that must not depend on how the rows came."""
    return result.model_dump(include={"outcome", "through", "alarms", "leads", "pairs", "week_ends", "term"})
