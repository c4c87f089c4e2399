"""The options that shape a scoreboard's result."""

from math import ceil
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from undercut.audit.methods import METHODS
from undercut.audit.options import LivingMethod, Texts
from undercut.core.settings import Settings

MAX_MARKETS = 10_000
MARKETS_A_FILE = 10
MAX_SEED = 2**53 - 1

Methods = Annotated[
    tuple[LivingMethod, ...],
    BeforeValidator(lambda value: (value,) if isinstance(value, str) else value),
    AfterValidator(lambda names: tuple(dict.fromkeys(names or METHODS))),
]


class ScoreboardOptions(Settings):
    markets: int = Field(200, ge=1, le=MAX_MARKETS)
    """For each world that draws one market at a time."""
    files: int | None = Field(None, ge=1, le=MAX_MARKETS)
    """For each world that draws whole files."""
    seed: int = Field(0, ge=0, le=MAX_SEED)
    world: Texts = ()
    """Names, families or patterns. None means all."""
    method: Methods = tuple(METHODS)
    data: Path | None = None
    """The folder of real price files."""

    @property
    def files_per_world(self) -> int:
        return self.files or ceil(self.markets / MARKETS_A_FILE)
