"""The sections of a study file that belong to no other module."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from undercut.core.results.base import omit_if_default
from undercut.core.results.study import Direction, FactorLevel
from undercut.core.settings import Settings

MAX_ROUNDS = 10**12
MAX_CHECKPOINTS = 1_000
FIRST_CURVE_ROUND = 25_000

Name = Annotated[str, Field(min_length=1, max_length=80)]


class TrainingSettings(Settings):
    rounds: int = Field(8_000, ge=1, le=MAX_ROUNDS)
    checkpoints: int = Field(8, ge=1, le=MAX_CHECKPOINTS)
    """How many times the agents are frozen and probed, at even intervals."""
    stop_when_stable: int | None = Field(None, ge=1, le=MAX_ROUNDS)
    """Stop once no policy has changed for this many rounds. The one checkpoint is then the last round."""

    @property
    def checkpoint_rounds(self) -> list[int]:
        if self.stop_when_stable:
            return [self.rounds]
        count = min(self.checkpoints, self.rounds)
        return [self.rounds * step // count for step in range(1, count + 1)]

    def curve_rounds(self) -> Iterator[int]:
        """1, 1.5, 2, 3, 4, 6… times the first, so that even a very long run has few."""
        start = FIRST_CURVE_ROUND
        while start < self.rounds:
            yield from (stop for stop in (start, start * 3 // 2) if stop < self.rounds)
            start *= 2
        yield self.rounds


class ExportSettings(Settings):
    """The prices, costs and sales that go to panel.csv, and the tables that go to policies.npz."""

    blocks: int = Field(0, ge=0)
    """The runs of this many blocks are exported."""
    periods: int = Field(1_200, ge=1, le=1_000_000)
    experiments: float = Field(0.02, ge=0, le=1)
    """The share of a frozen agent's prices that are drawn at random instead."""
    policies: int = omit_if_default(0, ge=0)
    """The policies of this many blocks are saved."""


class FigureChoice(Settings):
    """Which figure is taken from each run, and from which runs."""

    measure: Name = "level"
    at: Literal["mean", "final"] = "mean"
    """The mean over a run's checkpoints, or its last."""
    where: dict[str, FactorLevel] = {}


class ContrastPlan(FigureChoice):
    """Treatment less control, paired within block and other factors. With no factor, the measure itself."""

    name: Name
    factor: str | None = None
    treatment: FactorLevel | None = None
    control: FactorLevel | None = None
    direction: Direction = "two-sided"
    alpha: float = Field(0.05, gt=0, lt=0.5)
    sesoi: float | None = Field(None, gt=0)
    """The smallest effect size of interest."""
    holm: Name | None = None
    """Contrasts with the same label are corrected together."""
    joint: Name | None = None
    """Contrasts with the same label reject only if all of them do."""
    exploratory: bool = False

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if len({self.factor is None, self.treatment is None, self.control is None}) > 1:
            raise ValueError("give 'factor', 'treatment' and 'control' together, or none of them")
        if self.factor is not None and (self.treatment == self.control or self.factor in self.where):
            raise ValueError("'treatment' and 'control' must differ, and 'where' must not fix their factor")
        if self.holm and self.joint:
            raise ValueError("give 'holm' or 'joint', not both")
        return self

    def is_tested_with(self, other: Self) -> bool:
        """Whether `other` is this contrast, or of its Holm or joint family."""
        shares_label = (self.holm, self.joint) == (other.holm, other.joint) != (None, None)
        return shares_label or other.name == self.name


class RankingPlan(FigureChoice):
    """The levels of `factor`, in order of how far they raise the measure above `control`."""

    factor: str
    control: FactorLevel


class PublishedFigure(FigureChoice):
    """A figure to show beside ours: a contrast's estimate, or the mean of a measure."""

    value: float
    source: Annotated[str, Field(max_length=200)] = ""
    contrast: Name | None = None
    relative: bool = False
    """Whether the contrast is given as a share of its control's mean."""
    statistic: Literal["mean", "sd"] = "mean"
    tolerance: float | None = Field(None, ge=0)
    """Ours is called a miss when it is farther off than this."""
