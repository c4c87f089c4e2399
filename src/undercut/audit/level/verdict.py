"""What a level test hands back: a record, or the reason that it could not run; and a market's verdict."""

import math
from dataclasses import dataclass
from typing import Generic, TypeVar

from undercut.audit.level.constants import ALPHA
from undercut.audit.level.uncertainty import Mixture
from undercut.core.results.base import Flag, Untested, round_probability
from undercut.core.results.level import Level, PeerTest, ReferenceTest

Test = TypeVar("Test", ReferenceTest, PeerTest)

LONGER_HISTORY = "A longer or fuller history, to settle the price-level test."


@dataclass(frozen=True, slots=True)
class Reason:
    """Why a test could not run, or why it leaves a doubt. Code branches on `code` and never on `text`."""

    code: str
    text: str
    options: tuple[str, ...] = ()
    """The keys of the options that could remove it. The text names none, so that any interface can."""
    needed: str = LONGER_HISTORY
    """The data that would settle it, if it is a doubt."""

    def untested(self, test: str, prefix: str = "") -> Untested:
        return Untested(test=test, reason=prefix + self.text, options=self.options)


class NotTestable(Exception):
    """The data do not allow a test."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True, slots=True)
class Tested(Generic[Test]):
    """A comparison's record, whose p is not yet corrected for the market's other tests."""

    record: Test
    effect: Mixture

    @property
    def strength(self) -> float:
        return self.effect.mean / self.effect.spread


@dataclass(frozen=True, slots=True)
class LevelVerdict:
    level: Level
    flags: tuple[Flag, ...] = ()
    tested: bool = False
    bounds_gain: bool = False
    """A deviation test covers every seller under audit, and bounds each one's gain below 1%."""
    p: float | None = None
    """Corrected over tests and sellers. There is a finding if and only if it is at most `ALPHA`."""
    strength: float = 0.0
    """The largest test statistic, to rank markets whose p ties."""
    untested: tuple[Untested, ...] = ()
    doubt: Reason | None = None
    """Why no certificate should issue, though there is no finding."""
    swings: tuple[float, float] | None = None
    """The margin's largest rise and largest fall between stretches of the history, as shares of price."""
    only_margin: bool = False
    """The one doubt is a margin that stood high."""


def bonferroni(p: float, tail: float) -> dict[str, float | bool]:
    """A record's corrected `p` and its `finding`, for a test whose share of the false rate is `tail`."""
    corrected = round_probability(min(p * ALPHA / tail, 1.0))
    return {"p": corrected, "finding": corrected <= ALPHA}


def rounded_up(bound: float) -> float:
    """To the tenth of a percent that a sentence shows, so that rounding cannot make it false."""
    return max(math.ceil(1000 * bound - 1e-6), 1) / 1000
