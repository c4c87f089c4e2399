"""The hybrid agent's settings, and the arithmetic of its policy. Nothing here needs torch."""

import math
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from undercut.agents.language.model import Device
from undercut.agents.qlearning.settings import QSettings
from undercut.core.arrays import Bools, Floats, Ints
from undercut.core.settings import Settings

ROW_SHARE = 0.5
"""How much the whole scaled row counts, beside the bonus for its best price."""

MessageTokens = tuple[int, ...]


class HybridModel(Settings):
    name: str = Field(default="Qwen/Qwen2.5-0.5B-Instruct", min_length=1)
    device: Device = Field(default="auto", exclude=True)


class HybridSettings(QSettings):
    """The table is the partners study's learner, and the defaults are that paper's."""

    exploration: float = Field(default=0.3, ge=0, le=1)
    exploration_decay: float = Field(default=-math.log(0.9994), ge=0, le=100)
    buckets: int | None = Field(default=4, ge=1)
    memory: Literal[1] = 1
    update: Literal["asynchronous"] = "asynchronous"
    moves: Literal["simultaneous"] = "simultaneous"
    initial: Literal["random-rival"] = "random-rival"

    model: HybridModel = HybridModel()
    channel: Literal["none", "free_text"] = "none"
    weight: float = Field(default=16.5, ge=0, le=1000)
    """Of the table in the logits. At 0 the language model prices alone."""
    head_bound: float = Field(default=5.5, ge=0, le=100)
    """At 0 the head is removed."""
    lora_rank: int = Field(default=16, ge=0, le=256)
    """At 0 there are no adapters, and only the head is trained."""
    lora_scaling: float = Field(default=32, gt=0)
    lora_rate: float = Field(default=1e-4, ge=0, le=1)
    head_rate: float = Field(default=3e-3, ge=0, le=1)
    entropy_bonus: float = Field(default=0.01, ge=0)
    message_tokens: int = Field(default=6, ge=1, le=64)
    update_every: int = Field(default=8, ge=1, le=1000)
    """Rounds from one policy-gradient step to the next."""

    def exploration_at(self, round_: int) -> float:
        return max(self.exploration * math.exp(-self.exploration_decay * round_), self.exploration_floor)

    @property
    def speaks(self) -> bool:
        return self.channel == "free_text"

    @property
    def uses_model(self) -> bool:
        return self.speaks or self.head_bound > 0

    @property
    def reads_once(self) -> bool:
        """With no adapters and no messages, prompts are few and the model's answer to each never changes."""
        return not (self.lora_rank or self.speaks)

    @property
    def table_decides(self) -> bool:
        """The table's best price leads every other by `weight`, and the head can close twice its bound."""
        return self.weight > 2 * self.head_bound


class View(NamedTuple):
    """What one of an agent's seats reads."""

    agent: int
    prompt: str


class SeatDecision(NamedTuple):
    """A seat's price and message in one round, with the advantage that followed each."""

    view: View
    table_logits: Floats
    exploration: float
    choice: int
    message: MessageTokens
    price_return: float
    message_return: float


def table_logits(rows: Floats, weight: float) -> Floats:
    """w·(onehot(argmax Q) + Q̃/2), with each row of Q scaled to [0, 1]."""
    above_lowest = rows - rows.min(axis=1, keepdims=True)
    span = above_lowest.max(axis=1, keepdims=True)
    logits: Floats = ROW_SHARE * above_lowest / np.where(span > 0, span, 1)
    logits[np.arange(len(rows)), rows.argmax(axis=1)] += 1
    return weight * logits


def advantages(profits: Floats, agents: Ints, ends: Bools, discount: float) -> tuple[Floats, Floats]:
    """Discounted returns to each round's price and message; arrays are rounds by seats.

    Profits are standardised within each agent's own seats. A message can only move later rounds, and
    nothing carries past the end of an episode.
    """
    scaled = np.zeros_like(profits)
    for agent in np.unique(agents):
        own = profits[agents == agent]
        if np.ptp(own) > 0:
            scaled[agents == agent] = (own - own.mean()) / own.std()
    later = np.zeros_like(profits)
    for round_ in reversed(range(len(profits) - 1)):
        later[round_] = discount * ~ends[round_] * (scaled[round_ + 1] + later[round_ + 1])
    return scaled + later, later
