"""A deep Q-learner for the long-run average profit, after Hettich (2021).

The network is so small that a library's cost per call would outweigh its arithmetic a hundredfold.
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import Field

from undercut.agents.compiled import CompiledPricer
from undercut.agents.protocol import MarketView
from undercut.core.arrays import Floats, kernel
from undercut.core.native import roll
from undercut.core.settings import Settings

UNKNOWN = -1.0
LAYERS = 3
BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-7
"""Adam's β₁, β₂ and ε."""
SMALLEST_GRADIENT = 1e-100
"""Keeps the moments of a dead unit clear of the subnormal numbers, whose arithmetic is slow."""

# `memory` holds the settings, the last choice and its inputs, and then room to work in.
LEARNING_RATE, START, DECAY, FLOOR, AVERAGE_STEP, BATCH, TARGET_EVERY, REPLAY, SIGNALS, WEIGHTS = range(10)
CHOICE, WIDTHS, LAST_INPUTS = 10, 11, 12 + LAYERS
# The table's one row holds these, then four copies of the weights' shape, and then the rounds to replay.
STORED, STEPS, AVERAGE, HEAD = range(4)


class DeepSettings(Settings):
    learning_rate: float = Field(0.001, gt=0, le=1)
    exploration: float = Field(1.0, ge=0, le=1)
    exploration_decay: float = Field(8.4e-5, ge=0, le=100)
    exploration_floor: float = Field(0.0, ge=0, le=1)
    units: int = Field(32, ge=1, le=512)
    """In each of the two hidden layers."""
    batch: int = Field(32, ge=1, le=4_096)
    target_every: int = Field(100, ge=1, le=10**9)
    """Updates between two copies of the network to its target."""
    replay: int = Field(10_000, ge=1, le=10**6)
    average_step: float = Field(0.01, gt=0, le=1)


def forward(weights: Floats, widths: Floats, inputs: Floats, units: Floats) -> int:
    """Fill `units`, layer after layer, and return the best output. A layer's biases follow its weights."""
    at, first = 0, 0
    for unit in range(len(inputs)):
        units[unit] = inputs[unit]
    for layer in range(LAYERS):
        before, after = int(widths[layer]), int(widths[layer + 1])
        out, biases = units[first + before :], weights[at + before * after :]
        for unit in range(after):
            out[unit] = biases[unit]
        for source in range(before):
            signal, row = units[first + source], weights[at + source * after :]
            if signal != 0:
                for unit in range(after):
                    out[unit] += signal * row[unit]
        for unit in range(after if layer < LAYERS - 1 else 0):
            out[unit] = max(out[unit], 0.0)
        at, first = at + (before + 1) * after, first + before
    best = 0
    for unit in range(len(units) - first):
        best = unit if units[first + unit] > units[first + best] else best
    return best


def backward(weights: Floats, widths: Floats, units: Floats, errors: Floats, gradient: Floats) -> None:
    """Add to `gradient`, from the loss's slopes at the outputs, which are the last of `errors`."""
    at, end = len(weights), len(units)
    for layer in range(LAYERS - 1, -1, -1):
        before, after = int(widths[layer]), int(widths[layer + 1])
        at, end = at - (before + 1) * after, end - after
        slopes = errors[end:]
        for source in range(before + 1):
            signal = units[end - before + source] if source < before else 1.0
            row, change, slope = weights[at + source * after :], gradient[at + source * after :], 0.0
            if signal != 0:
                for unit in range(after):
                    change[unit] += signal * slopes[unit]
                for unit in range(after):
                    slope += row[unit] * slopes[unit]
            if source < before:
                errors[end - before + source] = slope


_forward = kernel(forward, _nrt=False)
_backward = kernel(backward, _nrt=False)


def _learn_and_choose(seen: Any, memory: Floats, table: Floats) -> int:
    store, widths, size = table[0], memory[WIDTHS:LAST_INPUTS], int(memory[WEIGHTS])
    width, bins = int(widths[0]), int(widths[LAYERS])
    count = int(widths[0] + widths[1] + widths[2] + widths[3])
    last, work = memory[LAST_INPUTS:], memory[LAST_INPUTS + width :]
    inputs, units, errors = work[:width], work[width : width + count], work[width + count :]
    gradient, values = errors[count:], units[count - bins :]
    weights, target = store[HEAD : HEAD + size], store[HEAD + size : HEAD + 2 * size]

    prices = width - (memory[SIGNALS] > 1)
    inputs[width - 1] = seen.signal / max(memory[SIGNALS] - 1, 1)
    inputs[0] = seen.own_bin / (bins - 1) if seen.history else UNKNOWN
    for rival in range(prices - 1):
        inputs[1 + rival] = seen.rival_bins[rival] / (bins - 1) if seen.history and seen.rivals else UNKNOWN

    if seen.learning and seen.rounds:
        length, replays = 2 * width + 2, store[HEAD + 4 * size :]
        newest = replays[int(store[STORED]) % int(memory[REPLAY]) * length :]
        for place in range(width):
            newest[place], newest[width + place] = last[place], inputs[place]
        newest[2 * width], newest[2 * width + 1] = memory[CHOICE], seen.profit
        store[STORED] += 1
        if store[STORED] > memory[BATCH]:
            counter = np.uint64(seen.draw * 2.0**53)
            for _ in range(int(memory[BATCH])):
                counter, draw = roll(counter)
                old = replays[int(draw * min(store[STORED], memory[REPLAY])) * length :]
                ahead = values[_forward(target, widths, old[width : 2 * width], units)]
                _forward(weights, widths, old[:width], units)
                for unit in range(bins):
                    errors[count - bins + unit] = 0.0
                taken, wanted = int(old[2 * width]), old[2 * width + 1] - store[AVERAGE] + ahead
                errors[count - bins + taken] = 2 * (values[taken] - wanted) / (memory[BATCH] * bins)
                _backward(weights, widths, units, errors, gradient)
            store[STEPS] += 1
            step_size = memory[LEARNING_RATE] * math.sqrt(1 - BETA_2 ** store[STEPS])
            step_size /= 1 - BETA_1 ** store[STEPS]
            means, squares = store[HEAD + 2 * size :], store[HEAD + 3 * size :]
            for place in range(size):
                slope, gradient[place] = gradient[place] + SMALLEST_GRADIENT, 0.0
                means[place] += (1 - BETA_1) * (slope - means[place])
                squares[place] += (1 - BETA_2) * (slope * slope - squares[place])
                weights[place] -= step_size * means[place] / (math.sqrt(squares[place]) + EPSILON)
            estimate = seen.profit - store[AVERAGE] + values[_forward(target, widths, inputs, units)]
            _forward(target, widths, last[:width], units)
            store[AVERAGE] += memory[AVERAGE_STEP] * (estimate - values[int(memory[CHOICE])])
            for place in range(0 if store[STEPS] % memory[TARGET_EVERY] else size):
                target[place] = weights[place]

    choice = _forward(weights, widths, inputs, units)
    rate = max(memory[START] * math.exp(-memory[DECAY] * seen.round), memory[FLOOR])
    if seen.learning and seen.draw < rate:
        choice = min(int(seen.draw / rate * bins), bins - 1)
    for place in range(width):
        last[place] = inputs[place]
    memory[CHOICE] = choice
    return choice


class DeepPricer(CompiledPricer):
    """Its inputs are the last prices and the market's signal, from 0 to 1. Keywords: `DeepSettings`."""

    choose = staticmethod(kernel(_learn_and_choose, _nrt=False, error_model="numpy"))

    def __init__(self, market: MarketView, rng: np.random.Generator, **keywords: Any) -> None:
        settings = DeepSettings.parse(keywords, "deep-q")
        widths = (market.firms + (market.signals > 1), settings.units, settings.units, len(market.prices))
        weights = np.concatenate([_glorot(*shape, rng) for shape in pairwise(widths)])
        replays = settings.replay * (2 * widths[0] + 2)
        table = np.concatenate([np.zeros(HEAD), weights, weights, np.zeros(2 * len(weights) + replays)])
        head = (
            *(settings.learning_rate, settings.exploration, settings.exploration_decay),
            *(settings.exploration_floor, settings.average_step, settings.batch, settings.target_every),
            *(settings.replay, market.signals, len(weights), 0, *widths),
        )
        room = np.zeros(2 * widths[0] + 2 * sum(widths) + len(weights))
        super().__init__(market, rng, table, np.concatenate([head, room]))

    def take_up_table(self) -> None:
        """After a saved table is put in. Its rounds to replay are dropped, as the kernel would trust them."""
        self.table[0, STORED] = 0


def _glorot(before: int, after: int, rng: np.random.Generator) -> Floats:
    reach = math.sqrt(6 / (before + after))
    return np.concatenate([rng.uniform(-reach, reach, before * after), np.zeros(after)])
