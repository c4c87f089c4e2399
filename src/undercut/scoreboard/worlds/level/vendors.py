"""Three years of monthly prices in many towns, whose sellers take up pricing software at different times."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator

from undercut.scoreboard.world import Sample, World
from undercut.scoreboard.worlds.level.records import autoregression
from undercut.scoreboard.worlds.tracks import whole

MONTHS = 36
TOWNS = (80, 150)
HUB_EFFECT = 0.03


def _draw(rng: Generator, hub: float = 0.0, software: bool = False, growth: str = "") -> Sample:
    """Arrays are [month, seller].

    `hub` is the effect on a user's price with all its rivals on its own vendor. With `software`, each vendor
    raises its users' prices by its own amount, and rivals answer. With `growth`, the first vendor courts
    whole towns whose prices are on a "straight" or "curved" way up.
    """
    towns, vendors = whole(rng, *TOWNS), whole(rng, 2, 4)
    town = np.repeat(np.arange(towns), rng.choice([2, 2, 3, 3, 4], towns))
    rivals = (town[:, None] == town) & ~np.eye(len(town), dtype=bool)
    rivals = rivals / rivals.sum(axis=0)
    months = np.arange(MONTHS)[:, None]

    # A vendor's sales force works town by town, so neighbours often buy the same thing at about one time.
    reach = rng.dirichlet(np.full(vendors, 6.0))
    local = rng.choice(vendors, towns, p=reach)[town]
    vendor = np.where(rng.random(len(town)) < 0.3, local, rng.choice(vendors, len(town), p=reach))
    wave = rng.uniform(6, 28, towns)
    start = np.round(wave[town] + rng.normal(0, 4, len(town)))
    buys = rng.random(len(town)) < rng.uniform(0.6, 0.85)
    drift = rng.normal(0, 0.0004, towns) * months
    if growth:
        courted = rng.random(towns) < 0.3
        vendor, buys = np.where(courted[town], 0, vendor), buys | courted[town]
        boom = np.clip(months - wave + rng.uniform(6, 14, towns), 0, None) ** 1.3 / 2
        drift = drift + courted * rng.uniform(0.001, 0.002) * (boom if growth == "curved" else months)
    using = buys & (months >= start)

    on = [using & (vendor == one) for one in range(vendors)]
    same = np.sum([users * (users @ rivals) for users in on], axis=0)
    effect, sharing = hub * same, same[-1] > 0
    if software:
        # Software learns for a year, helps early buyers most, and does more against rivals who have any.
        learned = using * np.clip((months - start + 1) / 12, 0, 1) * (1.3 - start / MONTHS)
        own = rng.uniform(0, 0.04, vendors)[vendor] * learned
        effect = effect + own + 0.4 * own @ rivals + rng.uniform(0, 0.02) * using * (using @ rivals)
    national = np.cumsum(rng.normal(0.002, 0.02, (MONTHS, 1)), axis=0)
    local_swings = (drift + autoregression(rng, (MONTHS, towns), 0.6, rng.uniform(0.005, 0.012)))[:, town]
    noise = autoregression(rng, using.shape, 0.3, rng.uniform(0.004, 0.01)) + rng.normal(0, 0.03, len(town))
    prices = np.round(1.6 * np.exp(national + local_swings + noise + effect), 3)

    first, names = np.datetime64("2020-01"), np.char.add("S", np.arange(len(town)).astype(str))
    table = pl.DataFrame(
        {
            "time": np.repeat((first + months[:, 0]).astype("datetime64[D]"), len(town)),
            "market": np.tile(np.char.add("Town ", town.astype(str)), MONTHS),
            "seller": np.tile(names, MONTHS),
            "price": prices.ravel(),
        }
    )
    listed = pl.DataFrame(
        {
            "seller": names[buys],
            "vendor": np.char.add("Vendor ", vendor[buys].astype(str)),
            "start": (first + start[buys].astype(int)).astype("datetime64[D]"),
        }
    )
    # The vendor test reads the whole file. A client spares the hundreds of pairs that other worlds score.
    return Sample(
        table,
        "coordinated" if hub else "competitive",
        options={"client": str(names[sharing.argmax()])},
        enough=False,
        side={"vendors": listed},
    )


def _world(name: str, summary: str, **effects: Any) -> World:
    return World(f"vendors-{name}", summary, partial(_draw, **effects), "level")


WORLDS = (
    _world("idle", "Software that changes nothing."),
    _world("software", "Better software, which differs by vendor and by cohort.", software=True),
    _world("growth", "A vendor that courts steadily growing towns.", growth="straight"),
    _world("boom", "A vendor that arrives months after a town starts to boom.", growth="curved"),
    _world(
        "hub",
        "Better software, and prices 3% higher where rivals share a vendor.",
        hub=HUB_EFFECT,
        software=True,
    ),
)
