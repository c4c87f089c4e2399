"""What the level tests tell a method about one market."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from undercut.audit.level.uncertainty import Mixture
from undercut.core.results.base import Flag, Untested
from undercut.core.results.level import DeviationTest, Level, PeerTest, ReferenceTest

Test = TypeVar("Test", ReferenceTest, PeerTest, DeviationTest)


@dataclass(frozen=True, slots=True)
class LevelVerdict:
    level: Level
    flags: tuple[Flag, ...] = ()
    tested: bool = False
    bounds_gain: bool = False
    """A deviation test covers every seller under audit, and bounds each one's gain below 1%."""
    p: float | None = None
    """Corrected over tests and sellers. There is a finding if and only if it is at most alpha."""
    strength: float = 0.0
    """The largest test statistic, to rank markets whose p ties."""
    untested: tuple[Untested, ...] = ()
    doubt: str | None = None
    """Why no certificate should issue: a near finding, or costs and sales that leave the level open."""
    swings: tuple[float, float] | None = None
    """Under undercut-2, the margin's largest rise and largest fall between stretches, as shares of price."""
    only_margin: bool = False
    """The one doubt is a margin that stood high."""


@dataclass(frozen=True, slots=True)
class Tested(Generic[Test]):
    """A test's record, whose p is not yet corrected for the market's other tests."""

    record: Test
    strength: float
    vague: bool = False
    """Too imprecise to count as a test of the level, unless it finds something."""
    plain_p: float = 1.0
    """Under the plainest model alone, if every model puts the effect on the suspect side."""
    effect: Mixture | None = None
    """For an overcharge, the log of actual over benchmark prices."""


class NotTestable(Exception):
    """The data do not allow a test. The message says what would."""
