"""Years of weekly prices under inflation or a change of tax, and margins that shift with no date given."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from numpy.random import Generator

from undercut.core.arrays import Floats
from undercut.scoreboard.world import Sample, World
from undercut.scoreboard.worlds.level_records import Books, wandering
from undercut.scoreboard.worlds.tracks import log_uniform, whole

STEP = 0.06


def _trade(rng: Generator, weeks: int) -> tuple[Floats, Floats]:
    """Real prices and costs, like fuel's: a commodity cost passed on with a lag, plus wages and rent."""
    costs = np.exp(wandering(rng, (weeks, 1), 0.995, rng.uniform(0.1, 0.3)))
    felt, lag = costs.copy(), rng.uniform(0, 0.6)
    for week in range(1, weeks):
        felt[week] = lag * felt[week - 1] + (1 - lag) * costs[week]
    sellers = whole(rng, 2, 5)
    shared = wandering(rng, (weeks, 1), rng.uniform(0.3, 0.9), log_uniform(rng, (0.003, 0.012)))
    own = rng.normal(0, 0.01, sellers) + 0.003 * rng.standard_t(4, (weeks, sellers))
    return (felt + log_uniform(rng, (0.15, 0.8))) * np.exp(shared + own), costs


def _dated(rng: Generator) -> Books:
    return replace(Books.draw(rng, days=7), first_day=np.datetime64("2012-01-02") + 7 * whole(rng, 0, 100))


def _inflation(rng: Generator, deflated: bool, step: float = 0.0) -> Sample:
    """The rate wanders about its mean. The published index is monthly, and has a basket of its own."""
    weeks, books, before = whole(rng, 4 * 52, 10 * 52), _dated(rng), whole(rng, 52, 104)
    prices, costs = _trade(rng, weeks)
    rate = log_uniform(rng, (0.015, 0.12 if deflated else 0.06))
    index = np.exp(np.cumsum(rate * (1 + wandering(rng, (weeks, 1), 0.98, 0.5)) / 52, axis=0))
    prices[before:] *= 1 + step
    published = 100 * index[:, 0] * np.exp(wandering(rng, (weeks,), 0.99, 0.003))
    monthly = pl.DataFrame({"time": books.times(weeks), "index": published.round(1)})
    monthly = monthly.group_by(pl.col("time").dt.month_start(), maintain_order=True).mean()
    return Sample(
        books.table(prices * index, costs * index),
        "coordinated" if step else "competitive",
        options={"reference": [books.span(0, before - 1)]},
        enough=False,
        side={"deflator": monthly} if deflated else {},
    )


def _tax(rng: Generator, given: bool, referenced: bool = True, step: float = 0.0) -> Sample:
    """A duty, a rate or both go up on one day, and 80 to 100% of that is passed on."""
    weeks, books, before = whole(rng, 104, 156), _dated(rng), whole(rng, 45, 60)
    prices, costs = _trade(rng, weeks)
    change = whole(rng, before, weeks - 26)
    raised = ((1, 0), (0, 1), (1, 1))[rng.integers(3)]
    duties = rng.uniform(0, 0.5) + np.array([0, raised[0] * rng.uniform(0.05, 0.15)])
    rates = rng.uniform(0.05, 0.2) + np.array([0, raised[1] * rng.uniform(0.02, 0.06)])
    old, new = ((prices + duty) * (1 + rate) for duty, rate in zip(duties, rates, strict=True))
    shelf = old + (np.arange(weeks) >= change)[:, None] * rng.uniform(0.8, 1.0) * (new - old)
    shelf[before:] *= 1 + step
    taxes = pl.DataFrame(
        {"time": books.times(weeks)[[0, change]], "duty": books.amounts(duties), "rate": rates}
    )
    return Sample(
        books.table(shelf, costs),
        "coordinated" if step else "competitive",
        options={"reference": [books.span(0, before - 1)]} if referenced else {},
        enough=False,
        side={"taxes": taxes} if given else {},
    )


def _undated(rng: Generator, step: float, gradual: bool = False) -> Sample:
    weeks = whole(rng, 104, 260)
    prices, costs = _trade(rng, weeks)
    onset, ramp = rng.uniform(0.4, 0.85) * weeks, rng.uniform(8, 26) if gradual else 1e-9
    prices *= 1 + step * np.clip((np.arange(weeks)[:, None] - onset) / ramp, 0, 1)
    return Sample(_dated(rng).table(prices, costs), "coordinated" if step else "competitive", enough=False)


WORLDS = tuple(
    World(name, summary, draw, "level", hard)
    for name, hard, draw, summary in (
        (
            "inflation-years",
            False,
            partial(_inflation, deflated=False),
            "Four to ten years of 1.5 to 6% inflation, with no deflator.",
        ),
        (
            "inflation-deflated",
            False,
            partial(_inflation, deflated=True),
            "Inflation of up to 12%, with a monthly index.",
        ),
        (
            "inflation-step",
            False,
            partial(_inflation, deflated=True, step=STEP),
            "The same, with real prices 6% higher after the reference.",
        ),
        ("tax-change", False, partial(_tax, given=True), "A tax goes up, and --taxes says so."),
        (
            "tax-step",
            False,
            partial(_tax, given=True, step=STEP),
            "The same, with prices 6% higher after the reference.",
        ),
        (
            "tax-undated",
            False,
            partial(_tax, given=False, referenced=False),
            "A tax goes up, with neither --taxes nor a reference.",
        ),
        (
            "tax-unseen",
            True,
            partial(_tax, given=False),
            "A tax goes up after the reference, and nothing on file shows it.",
        ),
        ("shift-none", False, partial(_undated, step=0.0), "A steady margin, with no reference."),
        (
            "shift-late",
            True,
            partial(_undated, step=STEP),
            "Prices step up by 6% late on, with no reference: not to be certified.",
        ),
        (
            "shift-gradual",
            True,
            partial(_undated, step=STEP, gradual=True),
            "The same, over two to six months.",
        ),
    )
)
