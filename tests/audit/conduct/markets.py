"""Small simulated markets, written apart from the scoreboard's. A seller is a (times, prices) pair."""

import numpy as np
import polars as pl

from undercut import audit_prices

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


def audit(prices, **options):
    """The result for the market called "here"."""
    prices = prices if isinstance(prices, pl.DataFrame) else frame(prices)
    return next(
        one
        for one in audit_prices(prices, method="undercut-1", workers=1, **options).markets
        if one.market == "here"
    )


def findings(market):
    return {(flag.name, flag.rival, flag.seller) for flag in market.flags if flag.is_finding}


def pair(market, leader="A", follower="B"):
    return next(one for one in market.pairs if (one.leader, one.follower) == (leader, follower))
