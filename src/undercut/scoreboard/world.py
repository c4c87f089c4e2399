"""A world draws markets whose truth is known."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

Truth = Literal["competitive", "coordinated"]
Family = Literal["conduct", "firms", "generated", "level", "real", "watch"]
FILE_FAMILIES = ("firms", "real", "watch")


@dataclass(frozen=True)
class Following:
    """One firm answers another's rises. A firm is an owner, or a seller with no owner."""

    leader: str
    follower: str
    share: float | None
    """Of the leader's rises where both sell and are seen, those repeated. Ends of promotions do not count.

    None in a generated world, whose rule may follow a mean or a minimum rather than any one rival.
    """
    since: datetime | None = None
    """None if it follows throughout."""


@dataclass(frozen=True)
class Sample:
    """One file as an analyst would receive it, and what the analyst is not told."""

    prices: pl.DataFrame
    """Tidy: `time`, `seller`, `price`, and any of `market`, `product`, `owner`, `cost` and more."""
    truth: Truth | None
    """None for a market that is neither: it counts on the curve over the level, and in no error rate."""
    costs: pl.DataFrame | None = None
    """The table of costs, if one is supplied."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Audit options other than the method, such as `reference` or `peers`."""
    reading: Mapping[str, Any] = field(default_factory=dict)
    """Reading options, such as `control` or `instrument`."""
    market: str | None = None
    """The market under test, when the file holds others."""
    level: float | None = None
    """The true price level, on the world's `level_scale`."""
    enough: bool | None = None
    """Whether the data should suffice for a certificate. By default, decided by counting price moves."""
    copying: tuple[Following, ...] | None = None
    """Every pair of firms that copies, where the whole file is under test. None where one market is."""
    answering: tuple[Following, ...] = ()
    """The pairs in which an honest competitor repeats a few rises."""
    others_innocent: bool = True
    """False where the other pairs of firms are real ones, of which nothing is known."""
    side: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    """Other tables that are supplied: a deflator, taxes or vendors."""
    design: Mapping[str, str] = field(default_factory=dict)
    """In a generated world, the name of each part that was drawn."""
    passed_on: float | None = None
    """In a generated world, the share of the reference's rises that the rule passed on, by size."""
    order_visible: bool | None = None
    """In a generated world, whether most of the copier's answers are recorded after the rises they answer."""


@dataclass(frozen=True)
class LevelScale:
    """Worlds that share a scale are pooled into one curve of findings over the true level."""

    name: str
    edges: tuple[float, ...]
    """Where one bin ends and the next starts, rising. The first and last bins are open."""


@dataclass(frozen=True)
class World:
    name: str
    """Lower case with hyphens. It seeds the world's markets, so it stays for good."""
    summary: str
    """One sentence for the report."""
    draw: Callable[[np.random.Generator], Sample]
    """Takes all its randomness from the generator, and may run in several threads at once."""
    family: Family = "conduct"
    """Where the truth lies: between two sellers, between firms, in the price level, or in a real file.

    A watch world is watched week by week, rather than audited.
    """
    hard: bool = False
    """The data hide the truth so well that no method is expected to meet the usual error rates."""
    level_scale: LevelScale | None = None
    files: tuple[Path, ...] = ()
    """The real files that it starts from."""

    @property
    def draws_files(self) -> bool:
        """Whether each draw is a whole file of many markets, which costs more to audit than one."""
        return self.family in FILE_FAMILIES
