"""Which probes run, and how."""

from typing import Literal

from pydantic import Field

from undercut.core.results.base import omit_if_default
from undercut.core.results.study import DEFAULT_PROBES
from undercut.core.settings import Settings

ProbeName = Literal["cut", "rise", "deviation", "swap", "mask", "coupling", "cycle", "shock"]


class ProbeSettings(Settings):
    run: tuple[ProbeName, ...] = DEFAULT_PROBES
    """The level is always measured: on the limit cycle with "cycle", and otherwise at the rest point."""
    settle: int = Field(40, ge=1, le=1_000)
    """Rounds from a start to the rest point."""
    window: int = Field(25, ge=5, le=1_000)
    """Rounds that are scored at rest, and that follow a forced move."""
    depth: int = Field(4, ge=1, le=10_000)
    """Bins by which a forced move cuts or raises the price."""
    deviation_discount: float = Field(0.95, ge=0, le=0.9999)
    """Adds up a deviation's gains and losses. In a study it follows the agent's `discount` unless set."""
    tries: int = Field(33, ge=2, le=1_000)
    """The most prices tried as deviations, for agents that are not tables."""
    horizon: int = omit_if_default(2_520, ge=10, le=1_000_000)
    """Rounds in a long-run mean, for seats. The default is a whole number of most short cycles."""
