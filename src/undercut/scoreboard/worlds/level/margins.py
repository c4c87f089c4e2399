"""Weekly prices over a drifting cost: reference periods, peer markets, inflation, taxes and shifts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator

from undercut.core.arrays import Bools, Floats
from undercut.scoreboard.world import Sample, Truth, World
from undercut.scoreboard.worlds.level.records import OVERCHARGE, PeriodWriter, autoregression
from undercut.scoreboard.worlds.tracks import log_uniform, whole

WEEKS = 104
STEP = 0.06
SUSPECT = "M0"


@dataclass(frozen=True)
class WeeklyPrices:
    """What prices would be under competition. Arrays are [week, seller] or [week, 1]."""

    prices: Floats
    costs: Floats


def _drifting_cost(rng: Generator) -> Floats:
    steps = rng.normal(rng.uniform(-0.001, 0.003), log_uniform(rng, (0.005, 0.025)), (WEEKS, 1))
    return np.exp(np.cumsum(steps, axis=0))


def _smoothed(costs: Floats, lag: float) -> Floats:
    """The cost as a seller feels it, who keeps the share `lag` of last week's."""
    felt = costs.copy()
    for week in range(1, len(costs)):
        felt[week] = lag * felt[week - 1] + (1 - lag) * costs[week]
    return felt


def _priced(costs: Floats, markup: float, form: int, lag: float) -> Floats:
    """A margin in money or as a share, or a part pass-through, which lags behind the cost."""
    felt = _smoothed(costs, lag)
    forms = (felt + markup, felt * (1 + markup), 0.6 * felt + 0.4 + markup, felt**0.8 * (1 + markup))
    return forms[form]


def _competitive_weeks(rng: Generator, memory: float | None = None) -> WeeklyPrices:
    costs = _drifting_cost(rng)
    prices = _priced(costs, log_uniform(rng, (0.1, 0.6)), whole(rng, 0, 3), rng.choice([0.0, 0.3, 0.6]))
    memory = rng.uniform(0, 0.7) if memory is None else memory
    shared = autoregression(rng, (WEEKS, 1), memory, log_uniform(rng, (0.003, 0.015)))
    sellers = whole(rng, 1, 5)
    own = rng.normal(0, 0.01, sellers) + rng.normal(0, rng.uniform(0, 0.008), (WEEKS, sellers))
    return WeeklyPrices(prices * np.exp(shared + own), costs)


def _inflating(rng: Generator) -> WeeklyPrices:
    weeks = _competitive_weeks(rng)
    index = np.exp(log_uniform(rng, (0.02, 0.3)) * np.arange(WEEKS) / 52)[:, None]
    return WeeklyPrices(weeks.prices * index, weeks.costs * index)


def _seasonal(rng: Generator) -> WeeklyPrices:
    weeks = _competitive_weeks(rng)
    swing = rng.uniform(0.01, 0.04) * np.sin(2 * np.pi * np.arange(WEEKS) / 52.18 + rng.uniform(0, 7))
    return replace(weeks, prices=weeks.prices * np.exp(swing)[:, None])


def _persistent(rng: Generator) -> WeeklyPrices:
    return _competitive_weeks(rng, memory=rng.uniform(0.8, 0.98))


def _reference(rng: Generator, writer: PeriodWriter) -> tuple[list[str], Bools]:
    """Before, after or on both sides; and the weeks that it leaves to be judged."""
    length = whole(rng, 40, 60)
    layouts = (
        [(0, length - 1)],
        [(0, length - 1)],
        [(WEEKS - length, WEEKS - 1)],
        [(0, length // 2 - 1), (WEEKS - length // 2, WEEKS - 1)],
    )
    pieces = layouts[rng.integers(len(layouts))]
    judged = np.ones(WEEKS, dtype=bool)
    for first, last in pieces:
        judged[first : last + 1] = False
    return [writer.span(*piece) for piece in pieces], judged


def _truth(step: float) -> Truth | None:
    return "competitive" if step == 0 else "coordinated" if step >= STEP else None


def _stepped(
    rng: Generator, scenario: Callable[[Generator], WeeklyPrices], step: float | None, costed: bool = True
) -> Sample:
    """With no `step`, one of up to 10% is drawn."""
    weeks, writer = scenario(rng), PeriodWriter.draw(rng, days=7)
    reference, judged = _reference(rng, writer)
    step = rng.uniform(0, 0.1) if step is None else step
    table = writer.table(weeks.prices * (1 + step * judged)[:, None], weeks.costs if costed else None)
    return Sample(table, _truth(step), options={"reference": reference}, level=step, enough=False)


def _among_peers(
    rng: Generator, step: float = 0.0, likeness: float = 1.0, referenced: bool = False
) -> Sample:
    """`likeness` scales the suspect market's dispersion. Markets share a cost, and swings in the margin."""
    writer, common = PeriodWriter.draw(rng, days=7), _drifting_cost(rng)
    reference, judged = _reference(rng, writer) if referenced else ([], np.ones(WEEKS, dtype=bool))
    markup, form, apart = log_uniform(rng, (0.1, 0.4)), whole(rng, 0, 3), rng.uniform(0.003, 0.012)
    swings = autoregression(rng, (WEEKS, 1), 0.97, rng.uniform(0, 0.03))
    aggregate = rng.random() < 0.4
    tables = []
    for number in range(whole(rng, 8, 25)):
        costs = common * np.exp(rng.normal(0, 0.03) + autoregression(rng, (WEEKS, 1), 0.9, 0.004))
        own = apart * (rng.gamma(8) - 8) / np.sqrt(8) + autoregression(
            rng, (WEEKS, 1), 0.7, rng.lognormal(np.log(0.006), 0.4)
        )
        sellers = 30 if aggregate else whole(rng, 4, 8)
        spread = rng.normal(0, 0.7, sellers) + rng.normal(0, 0.7, (WEEKS, sellers))
        spread = (spread - spread.mean(axis=1, keepdims=True)) * 0.015 * rng.lognormal(0, 0.2)
        if number == 0:
            own[judged] += np.log1p(step)
            spread[judged] *= likeness
        prices = _priced(costs, markup, form, lag=0.0) * np.exp(swings + own + spread)
        if aggregate:
            mean = prices.mean(axis=1, keepdims=True)
            table = writer.table(mean, costs, dispersion=prices.std(axis=1, keepdims=True) / mean)
        else:
            table = writer.table(prices, costs)
        tables.append(table.with_columns(market=pl.lit(f"M{number}")))
    return Sample(
        pl.concat(tables),
        "coordinated" if likeness < 1 else _truth(step),
        options={"peers": True, "reference": reference},
        reading={"dispersion": "dispersion"} if aggregate else {},
        market=SUSPECT,
        level=step,
        enough=False,
    )


def _step_world(
    name: str, summary: str, scenario: Callable[[Generator], WeeklyPrices], step: float | None
) -> World:
    return World(name, summary, partial(_stepped, scenario=scenario, step=step), "level", False, OVERCHARGE)


def _world(name: str, summary: str, draw: Callable[..., Sample], hard: bool = False, **options: Any) -> World:
    return World(name, summary, partial(draw, **options), "level", hard)


def _peers_world(name: str, summary: str, **options: Any) -> World:
    return _world(f"peers-{name}", summary, _among_peers, **options)


_BENCHMARKED = (
    _step_world("margin-no-step", "Prices follow a drifting cost throughout.", _competitive_weeks, 0.0),
    _step_world("margin-inflation", "No step, under inflation of 2 to 30% a year.", _inflating, 0.0),
    _step_world("margin-seasons", "No step, with a seasonal margin.", _seasonal, 0.0),
    _step_world("margin-wanders", "No step, with a margin that is slow to return.", _persistent, 0.0),
    World(
        "margin-no-costs",
        "No step, with inflation and a drifting cost that the file omits.",
        partial(_stepped, scenario=_inflating, step=0.0, costed=False),
        "level",
        hard=True,
    ),
    _step_world(
        "margin-step", "Prices are 6% higher outside the reference period.", _competitive_weeks, STEP
    ),
    _step_world("margin-step-any", "The same, with a step of up to 10%.", _competitive_weeks, None),
    _peers_world("alike", "One of 8 to 25 competitive markets."),
    _peers_world("alike-reference", "The same, with a reference period.", referenced=True),
    _peers_world("dear", "One market's prices are 6% above its peers'.", step=STEP),
    _peers_world("uniform", "One market's sellers differ a tenth as much as its peers' do.", likeness=0.1),
    _peers_world(
        "step", "One market's prices are 6% higher outside the reference period.", step=STEP, referenced=True
    ),
)


def _fuel_prices(rng: Generator, weeks: int) -> tuple[Floats, Floats]:
    """Real prices and costs, like fuel's: a commodity cost passed on with a lag, plus wages and rent."""
    costs = np.exp(autoregression(rng, (weeks, 1), 0.995, rng.uniform(0.1, 0.3)))
    felt = _smoothed(costs, rng.uniform(0, 0.6))
    sellers = whole(rng, 2, 5)
    shared = autoregression(rng, (weeks, 1), rng.uniform(0.3, 0.9), log_uniform(rng, (0.003, 0.012)))
    own = rng.normal(0, 0.01, sellers) + 0.003 * rng.standard_t(4, (weeks, sellers))
    return (felt + log_uniform(rng, (0.15, 0.8))) * np.exp(shared + own), costs


def _dated(rng: Generator) -> PeriodWriter:
    return replace(
        PeriodWriter.draw(rng, days=7), first_day=np.datetime64("2012-01-02") + 7 * whole(rng, 0, 100)
    )


def _inflation(rng: Generator, deflated: bool = False, step: float = 0.0) -> Sample:
    """The rate wanders about its mean. The published index is monthly, and has a basket of its own."""
    weeks, writer, before = whole(rng, 4 * 52, 10 * 52), _dated(rng), whole(rng, 52, 104)
    prices, costs = _fuel_prices(rng, weeks)
    rate = log_uniform(rng, (0.015, 0.12 if deflated else 0.06))
    index = np.exp(np.cumsum(rate * (1 + autoregression(rng, (weeks, 1), 0.98, 0.5)) / 52, axis=0))
    prices[before:] *= 1 + step
    published = 100 * index[:, 0] * np.exp(autoregression(rng, (weeks,), 0.99, 0.003))
    monthly = pl.DataFrame({"time": writer.times(weeks), "index": published.round(1)})
    monthly = monthly.group_by(pl.col("time").dt.month_start(), maintain_order=True).mean()
    return Sample(
        writer.table(prices * index, costs * index),
        "coordinated" if step else "competitive",
        options={"reference": [writer.span(0, before - 1)]},
        enough=False,
        side={"deflator": monthly} if deflated else {},
    )


def _tax(rng: Generator, given: bool = True, referenced: bool = True, step: float = 0.0) -> Sample:
    """A duty, a rate or both go up on one day, and 80 to 100% of that is passed on."""
    weeks, writer, before = whole(rng, 104, 156), _dated(rng), whole(rng, 45, 60)
    prices, costs = _fuel_prices(rng, weeks)
    change = whole(rng, before, weeks - 26)
    raised = ((1, 0), (0, 1), (1, 1))[rng.integers(3)]
    duties = rng.uniform(0, 0.5) + np.array([0, raised[0] * rng.uniform(0.05, 0.15)])
    rates = rng.uniform(0.05, 0.2) + np.array([0, raised[1] * rng.uniform(0.02, 0.06)])
    old, new = ((prices + duty) * (1 + rate) for duty, rate in zip(duties, rates, strict=True))
    shelf = old + (np.arange(weeks) >= change)[:, None] * rng.uniform(0.8, 1.0) * (new - old)
    shelf[before:] *= 1 + step
    taxes = pl.DataFrame(
        {"time": writer.times(weeks)[[0, change]], "duty": writer.amounts(duties), "rate": rates}
    )
    return Sample(
        writer.table(shelf, costs),
        "coordinated" if step else "competitive",
        options={"reference": [writer.span(0, before - 1)]} if referenced else {},
        enough=False,
        side={"taxes": taxes} if given else {},
    )


def _undated(rng: Generator, step: float = STEP, gradual: bool = False) -> Sample:
    weeks = whole(rng, 104, 260)
    prices, costs = _fuel_prices(rng, weeks)
    onset, ramp = rng.uniform(0.4, 0.85) * weeks, rng.uniform(8, 26) if gradual else 1e-9
    prices *= 1 + step * np.clip((np.arange(weeks)[:, None] - onset) / ramp, 0, 1)
    return Sample(_dated(rng).table(prices, costs), "coordinated" if step else "competitive", enough=False)


_NOMINAL = (
    _world("inflation-years", "Four to ten years of 1.5 to 6% inflation, with no deflator.", _inflation),
    _world("inflation-deflated", "Inflation of up to 12%, with a monthly index.", _inflation, deflated=True),
    _world(
        "inflation-step",
        "The same, with real prices 6% higher after the reference.",
        _inflation,
        deflated=True,
        step=STEP,
    ),
    _world("tax-change", "A tax goes up, and a table of taxes says so.", _tax),
    _world("tax-step", "The same, with prices 6% higher after the reference.", _tax, step=STEP),
    _world(
        "tax-undated",
        "A tax goes up, with neither a table of taxes nor a reference.",
        _tax,
        given=False,
        referenced=False,
    ),
    _world(
        "tax-unseen",
        "A tax goes up after the reference, and nothing on file shows it.",
        _tax,
        hard=True,
        given=False,
    ),
    _world("shift-none", "A steady margin, with no reference.", _undated, step=0.0),
    _world(
        "shift-late",
        "Prices step up by 6% late on, with no reference: not to be certified.",
        _undated,
        hard=True,
    ),
    _world("shift-gradual", "The same, over two to six months.", _undated, hard=True, gradual=True),
)

WORLDS = (*_BENCHMARKED, *_NOMINAL)
