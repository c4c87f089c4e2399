"""A seller who treats each price as a bandit's arm, and never looks at its rivals."""

import math
from typing import Any, Literal

import numpy as np
from pydantic import Field

from undercut.agents.compiled import CompiledPricer
from undercut.agents.protocol import MarketView
from undercut.core.arrays import Floats, kernel
from undercut.core.settings import Settings

TUNED, CAP, RANGE, ROW, CHOICE = range(5)
TRIES, MEAN, SQUARES, PARTS = range(4)
"""The rows of one bandit. Each of the market's signals has a bandit of its own."""


class BanditSettings(Settings):
    bonus: Literal["tuned", "plain"] = "tuned"
    """UCB1-tuned or UCB1 (Auer, Cesa-Bianchi and Fischer, 2002)."""
    variance_cap: float | None = Field(None, gt=0)
    """UCB1-tuned's is 1/4, which holds only for rewards that never leave their range."""
    profit_range: float | None = Field(None, gt=0)
    """The unit of the rewards. By default, the most that a firm can earn in a round."""
    signals: int = Field(1, ge=0, le=1)


def _learn_and_choose(seen: Any, memory: Floats, table: Floats) -> int:
    bins = table.shape[1]
    if seen.learning and seen.rounds:
        row, choice, reward = int(memory[ROW]), int(memory[CHOICE]), seen.profit / memory[RANGE]
        error = reward - table[row + MEAN, choice]
        table[row + TRIES, choice] += 1
        table[row + MEAN, choice] += error / table[row + TRIES, choice]
        table[row + SQUARES, choice] += error * (reward - table[row + MEAN, choice])

    row, tries, untried, choice = min(seen.signal * PARTS, len(table) - PARTS), 0.0, 0, 0
    for arm in range(bins):
        tries += table[row + TRIES, arm]
        untried += table[row + TRIES, arm] == 0
        choice = arm if table[row + TRIES, arm] > table[row + TRIES, choice] else choice
    if seen.learning and untried:
        left = int(seen.draw * untried)
        for arm in range(bins):
            if table[row + TRIES, arm] == 0:
                choice, left = arm if left == 0 else choice, left - 1
    elif seen.learning:
        log_tries, highest = math.log(tries), -math.inf
        for arm in range(bins):
            rarity, spread = log_tries / table[row + TRIES, arm], 2.0
            if memory[TUNED]:
                variance = table[row + SQUARES, arm] / table[row + TRIES, arm]
                spread = min(variance + math.sqrt(2 * rarity), memory[CAP])
            bound = table[row + MEAN, arm] + math.sqrt(rarity * spread)
            if bound > highest:
                choice, highest = arm, bound
    memory[ROW], memory[CHOICE] = row, choice
    return choice


class BanditPricer(CompiledPricer):
    """Tries each price once, in a random order. Frozen, it charges the price that it has tried most."""

    choose = staticmethod(kernel(_learn_and_choose, _nrt=False, error_model="numpy"))

    def __init__(self, market: MarketView, rng: np.random.Generator, **keywords: Any) -> None:
        settings = BanditSettings.parse(keywords, "ucb")
        unit = settings.profit_range or market.highest_profit()
        memory = (settings.bonus == "tuned", settings.variance_cap or math.inf, unit, 0, 0)
        table = np.zeros((PARTS * market.signals**settings.signals, len(market.prices)))
        super().__init__(market, rng, table, memory)
