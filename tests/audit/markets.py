"""Small simulated markets, written apart from the scoreboard's. A seller is a (times, prices) pair."""

import numpy as np
import polars as pl

MINUTE, HOUR, DAY = 60, 3_600, 86_400
MONDAY = 1_704_067_200
DAYS = np.arange(90.0) * DAY


def arrivals(rng, per_day, days=90):
    return np.r_[0, np.sort(rng.uniform(1, days * DAY, rng.poisson(per_day * days)))].round()


def walk(rng, times, step=0.015):
    return times, 100 * np.exp(np.cumsum(rng.normal(0, step, len(times))))


def wanderer(rng, per_day=3, days=90):
    return walk(rng, arrivals(rng, per_day, days))


def from_steps(times, steps):
    order = np.argsort(times)
    return np.r_[0, times[order]], 100 * np.exp(np.r_[0, np.cumsum(steps[order])])


def follower(rng, leader, delay, rises=1.0, cuts=1.0, size=1.0, own_per_day=0):
    """Repeats these shares of the leader's rises and cuts, after a delay within the given range."""
    steps = np.diff(np.log(leader[1]))
    chosen = rng.random(len(steps)) < np.where(steps > 0, rises, cuts)
    answers = leader[0][1:][chosen] + rng.uniform(*delay, chosen.sum())
    own = arrivals(rng, own_per_day, leader[0][-1] / DAY)[1:]
    return from_steps(np.r_[answers, own], np.r_[size * steps[chosen], rng.normal(0, 0.015, len(own))])


def price_at(seller, times):
    return seller[1][(np.searchsorted(seller[0], times, side="right") - 1).clip(0)]


def polled(seller, times):
    return times, price_at(seller, times)


def without_repeats(seller):
    prices = seller[1].round(2)
    changed = np.r_[True, prices[1:] != prices[:-1]]
    return seller[0][changed], prices[changed]


def nightly_resets(rng, peaks):
    """Cuts through the day, and a rise at 22:00 sharp to that night's peak."""
    times, prices = [0.0], [peaks[0]]
    for day, peak in zip(DAYS, peaks, strict=True):
        for time in np.sort(rng.uniform(6 * HOUR, 20 * HOUR, 4)):
            times, prices = [*times, day + time], [*prices, prices[-1] - rng.uniform(1, 2)]
        times, prices = [*times, day + 22 * HOUR], [*prices, peak]
    return np.array(times), np.array(prices)


def sets_the_price(rng, leader, delay, share, own_per_day):
    """Goes to a cent under the leader's new price after some of its moves, and otherwise drifts alone."""
    chosen = rng.random(len(leader[0])) < share
    own = arrivals(rng, own_per_day)
    times = np.r_[own, leader[0][chosen] + rng.uniform(*delay, chosen.sum())]
    prices = np.r_[price_at(leader, own) * rng.normal(1, 0.03, len(own)), leader[1][chosen] - 0.01]
    return np.sort(times), prices[np.argsort(times)]


def after_a_steady_delay(rng, cost, hours):
    return follower(rng, cost, (hours * HOUR, hours * HOUR + 600))


def at_a_set_hour(rng, cost, hours):
    return without_repeats(polled(cost, np.r_[0, DAYS + hours * HOUR + rng.uniform(0, 60, 90)]))


def stamps(times):
    return pl.Series((MONDAY + np.floor(times)).astype(np.int64) * 10**6).cast(pl.Datetime("us", "UTC"))


def frame(sellers, market="here", cost=None):
    parts = []
    for name, (times, prices) in zip("ABCDEFGH", sellers, strict=False):
        part = pl.DataFrame(
            {"time": stamps(times), "market": market, "seller": name, "price": prices.round(2)}
        )
        parts.append(part if cost is None else part.with_columns(cost=price_at(cost, times)))
    return pl.concat(parts).unique(["seller", "time"], keep="last", maintain_order=True)


def cost_index(cost):
    return pl.DataFrame({"time": stamps(cost[0]), "cost": cost[1]}).unique("time")
