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

ALPHA = 0.03
NASH, MONOPOLY = 1.472927, 1.924981
"""In Calvano's market, where cost is 1."""


def verdicts(frame, reading=None, costs=None, runner=None, **options):
    reading = ReadOptions.parse(reading or {})
    panel = read_panel(frame, reading)
    side = SideTables(costs=None if costs is None else read_costs(costs, reading, panel))
    case = build_case(panel, AuditOptions.parse(options), side)
    found = assess_level(case, runner or Runner(), ALPHA)
    return {(market.name, market.product): one for market, one in zip(case.markets, found, strict=True)}


def verdict(frame, market=None, **options):
    (found,) = (one for (name, _), one in verdicts(frame, **options).items() if market in (None, name))
    return found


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
