"""A Q-learner's settings, apart from its kernels so that reading a study file does not load numba.

The defaults are those of Calvano et al. (2020).
"""

from typing import Literal

from pydantic import Field

from undercut.core.settings import Settings

MAX_MEMORY = 16


class QSettings(Settings):
    learning_rate: float = Field(0.15, gt=0, le=1)
    discount: float = Field(0.95, ge=0, le=0.9999)

    exploration: float = Field(1.0, ge=0, le=1)
    """In round t, from 0, a price is random with probability exploration·exp(−exploration_decay·t)."""
    exploration_decay: float = Field(4e-6, ge=0, le=100)
    exploration_floor: float = Field(0.0, ge=0, le=1)

    memory: int = Field(1, ge=0, le=MAX_MEMORY)
    """Rounds of prices in the state."""
    buckets: int | None = Field(None, ge=1)
    """How many price ranges the state tells apart. By default, every price on the grid."""

    update: Literal["asynchronous", "synchronous"] = "asynchronous"
    """Learn about the price that was played, or about every price, as if it had been."""
    moves: Literal["simultaneous", "alternating"] = "simultaneous"
    initial: Literal["random-rival", "zero"] = "random-rival"
    """Tables start at each price's value against rivals who price at random, or at zero."""
