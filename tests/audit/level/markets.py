"""Small markets with a planted truth, and a short way to their level verdicts."""

import numpy as np
import polars as pl

from undercut.audit.build import SideTables, build_case
from undercut.audit.level.assess import assess_level
from undercut.audit.options import AuditOptions
from undercut.core.runner import Runner
from undercut.panel.options import ReadOptions
from undercut.panel.read import read_panel
from undercut.panel.side_tables.costs import read_costs
from undercut.panel.side_tables.level import LEVEL_READERS

NASH, MONOPOLY = 1.472927, 1.924981
"""In Calvano's market, where cost is 1."""

MONDAY = np.datetime64("2015-01-05")


def table(prices, times=None, **columns):
    """From arrays that are [period, seller]. Periods are numbered from 1 unless `times` dates them."""
    periods, sellers = prices.shape
    times = np.arange(1, periods + 1) if times is None else times
    keys = {"time": np.repeat(times, sellers), "seller": list("ABCDEFGH"[:sellers]) * periods}
    values = {name: np.broadcast_to(one, prices.shape).ravel() for name, one in columns.items()}
    return pl.DataFrame(keys | {"price": prices.ravel()} | values)


def logit(prices, appeal=0.0):
    odds = np.exp((2 + appeal - prices) / 0.25)
    return odds / (1 + odds.sum(axis=-1, keepdims=True))


def experimenting(rng, price, periods=1_200, share=0.05, low=-0.3, high=0.3, sellers=2):
    shape = (periods, sellers)
    return price + (rng.random(shape) < share) * rng.uniform(low, high, shape)


def trading(rng, prices, noise=0.03, cost=1.0, appeal=0.0, **columns):
    sold = 1_000 * logit(prices, appeal) * rng.lognormal(0, noise, prices.shape)
    return table(prices, cost=cost, quantity=sold, **columns)


def covers(figure, value):
    return figure.ci[0] <= value <= figure.ci[1]


def reason(found, test):
    (entry,) = (entry for entry in found.untested if entry.test == test)
    return entry.reason


def case_of(frame, reading=None, **options):
    reading = ReadOptions.parse(reading or {})
    panel = read_panel(frame, reading)
    side = {
        role: read(options.pop(role), reading, panel)
        for role, read in (LEVEL_READERS | {"costs": read_costs}).items()
        if role in options
    }
    return build_case(panel, AuditOptions.parse(options), SideTables(**side))


def verdicts(frame, **options):
    return assess_level(case_of(frame, **options), Runner())


def by_market(frame, reading=None, runner=None, **options):
    case = case_of(frame, reading, **options)
    found = assess_level(case, runner or Runner())
    return {(market.name, market.product): one for market, one in zip(case.markets, found, strict=True)}


def verdict(frame, market=None, **options):
    (found,) = (one for (name, _), one in by_market(frame, **options).items() if market in (None, name))
    return found


def findings(found):
    return [flag.name for flag in found.flags if flag.is_finding]


def weeks(count):
    return MONDAY + 7 * np.arange(count)


def fuel(rng, count=156):
    """Prices and costs as [week, seller]: a margin of 0.4 over a wandering cost of about 1."""
    costs = np.exp(np.cumsum(rng.normal(0, 0.01, (count, 1)), axis=0))
    return (costs + 0.4) * np.exp(rng.normal(0, 0.004, (count, 1)) + rng.normal(0, 0.002, (count, 3))), costs


def weekly(prices, costs):
    return table(prices, weeks(len(prices)), cost=costs)


def grocers(rng, margin, stores=4, products=1, cross=0.0, advertising=0.5, count=150, offers=0.25):
    """Two chains. Each elasticity is -4, and `cross` to the mean of the same chain's other prices."""
    shape = (count, 1, 2, products)
    costs = np.exp(np.repeat(rng.normal(0, 0.05, (count // 15, *shape[1:])), 15, axis=0))
    depth = (rng.random(shape) < offers) * rng.uniform(0.06, 0.2, shape)
    featured = (depth > 0) & (rng.random(shape) < 0.6)
    logs = np.log(costs * (1 - depth)) + np.zeros((stores, 1, 1))
    siblings = (logs.sum(axis=-1, keepdims=True) - logs) / max(products - 1, 1)
    utility = -4 * logs + cross * siblings + logs[:, :, ::-1] + advertising * featured
    week, store, chain, product = np.indices(logs.shape).reshape(4, -1)
    columns = {
        "price": np.exp(logs) / (1 - margin),
        "cost": costs,
        "quantity": 100 * np.exp(utility + rng.normal(0, 0.1, logs.shape)),
        "feature": featured * 1.0,
    }
    return pl.DataFrame(
        {
            "time": weeks(count)[week],
            "market": store.astype(str),
            "seller": np.array(["Alder", "Birch"])[chain],
            "product": product.astype(str),
            **{name: np.broadcast_to(values, logs.shape).ravel() for name, values in columns.items()},
        }
    )


def towns(rng, effect=0.0, software=0.0, vendors=2, early=0, count=90):
    """Three sellers a town over 36 months. With `early`, the effect comes that many months too soon."""
    town, months = np.repeat(np.arange(count), 3), np.arange(36)[:, None]
    vendor, start = rng.integers(vendors, size=len(town)), rng.integers(12, 28, len(town))
    start[rng.random(len(town)) < 0.2] = 99
    rivals = ((town[:, None] == town) & ~np.eye(len(town), dtype=bool)) / 2
    on = [(vendor == one) & (months + early >= start) for one in range(vendors)]
    logs = effect * sum(users * (users @ rivals) for users in on)
    better = software * (vendor == 0) * (months >= start)
    logs = logs + better + better @ rivals + rng.normal(0, 0.008, logs.shape)
    dates = (np.datetime64("2020-01") + np.arange(100)).astype("datetime64[D]")
    names = np.char.add("S", np.arange(len(town)).astype(str))
    prices = pl.DataFrame(
        {
            "time": np.repeat(dates[:36], len(town)),
            "market": np.tile(town.astype(str), 36),
            "seller": np.tile(names, 36),
            "price": np.exp(logs).ravel(),
        }
    )
    listed = pl.DataFrame(
        {"seller": names, "vendor": np.char.add("V", vendor.astype(str)), "start": dates[start]}
    )
    return prices, listed
