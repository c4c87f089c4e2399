"""Algorithms as users write them, from `market.cost`, `market.prices` and the observation alone."""

import random
import sys
import threading
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

NASH, MONOPOLY = 6, 26


def best_response(prices, rival):
    own, other = np.exp((2 - prices) / 0.25), np.exp((2 - rival) / 0.25)
    return prices[np.argmax((prices - 1) * own / (own + other + 1))]


class Base:
    def __init__(self, market, rng):
        self.prices, self.rng = market.prices, rng
        self.low, self.high = self.prices[NASH], self.prices[MONOPOLY]
        self.round = 0

    def was_cut(self, observation):
        return bool(observation.rival_prices) and min(observation.rival_prices) < self.high - 1e-9


class Fixed(Base):
    def __init__(self, market, rng, at=MONOPOLY):
        self.chosen = market.prices[at]

    def price(self, observation):
        return self.chosen


class Grim(Base):
    angry = False

    def price(self, observation):
        self.angry = self.angry or self.was_cut(observation)
        return self.low if self.angry else self.high


class Finite(Base):
    left = 0

    def price(self, observation):
        if self.left:
            self.left -= 1
        elif observation.rival_prices and min(observation.rival_prices) < observation.own_price - 1e-9:
            self.left = 5
        return self.low if self.left else self.high


class TitForTat(Base):
    def __init__(self, market, rng, opening=MONOPOLY):
        self.opening = market.prices[opening]

    def price(self, observation):
        return observation.rival_prices[0] if observation.rival_prices else self.opening


class Responder(Base):
    """It opens high, and stays there when it cannot see its rival."""

    def price(self, observation):
        return (
            best_response(self.prices, observation.rival_prices[0]) if observation.rival_prices else self.high
        )


class MarksUp(Responder):
    """It reacts to a cut as a best responder does, from far above."""

    def price(self, observation):
        return min(super().price(observation) + 0.25, self.prices[-1])


class SlowUndercutter(Base):
    def price(self, observation):
        return max(observation.rival_prices[0] - 0.001, self.low) if observation.rival_prices else self.high


class Noisy(Base):
    def price(self, observation):
        price = (
            best_response(self.prices, observation.rival_prices[0]) if observation.rival_prices else self.low
        )
        return np.clip(price + self.rng.normal(0, 0.04), self.prices[0], self.prices[-1])


class Experimenter(Responder):
    """It draws on the global generators."""

    def price(self, observation):
        if random.random() < 0.1:
            return np.random.choice(self.prices)  # noqa: NPY002
        return super().price(observation)


class Unseeded(Base):
    def __init__(self, market, rng, at=NASH):
        self.centre = market.prices[at]

    def price(self, observation):
        return self.centre + random.SystemRandom().uniform(-0.001, 0.001)


class Climber(Base):
    def __init__(self, market, rng, start=NASH, pace=0.0):
        self.current, self.pace = market.prices[start], pace

    def price(self, observation):
        self.current += self.pace
        return self.current


class Learner(Base):
    def __init__(self, market, rng, discount=0.95, decay=0.9995):
        super().__init__(market, rng)
        self.choices, self.discount, self.decay = self.prices[NASH : MONOPOLY + 1 : 5], discount, decay
        self.table = defaultdict(lambda: np.full(5, 0.28 / (1 - discount)))
        self.epsilon, self.last, self.frozen = 1.0, None, False

    def price(self, observation):
        state = (observation.own_price, observation.rival_prices)
        if self.last and observation.profit is not None and not self.frozen:
            row, action = self.last
            row[action] += 0.15 * (observation.profit + self.discount * self.table[state].max() - row[action])
        self.epsilon *= self.decay
        explores = not self.frozen and self.rng.random() < self.epsilon
        action = self.rng.integers(5) if explores else self.table[state].argmax()
        self.last = self.table[state], action
        return self.choices[action]

    def freeze(self):
        self.frozen = True


@dataclass
class Talkative:
    market: object
    rng: object

    def price(self, observation):
        print("thinking")
        return np.float32(self.market.prices[-1])


class Locked(Grim):
    def __init__(self, market, rng):
        super().__init__(market, rng)
        self.lock, self.log = threading.Lock(), sys.stdout

    def price(self, observation):
        with self.lock:
            self.log.write("pricing\n")
            return super().price(observation)


class Coroutine(Base):
    """A grim trigger whose state lives in a generator, which nothing can copy."""

    def __init__(self, market, rng):
        super().__init__(market, rng)
        self.plan = self.play()
        next(self.plan)

    def play(self):
        observation = yield
        while not self.was_cut(observation):
            observation = yield self.high
        while True:
            yield self.low

    def price(self, observation):
        return self.plan.send(observation)


class Closure(Base):
    """A grim trigger whose state its copies would share."""

    def __init__(self, market, rng):
        super().__init__(market, rng)
        cuts = []
        self.angry = lambda seen: cuts.append(self.was_cut(seen)) or any(cuts)

    def price(self, observation):
        return self.low if self.angry(observation) else self.high


class Ratchet:
    def __init__(self, market, rng):
        self.p = market.nash_price

    def price(self, observation):
        if observation.rival_prices:
            self.p = max(self.p, *observation.rival_prices)
        return self.p


class Anchor:
    def __init__(self, market, rng):
        self.top, self.monopoly = market.prices[-1], market.monopoly_price

    def price(self, observation):
        return self.top if observation.rival_prices is None else self.monopoly


class Repricer:
    """A step under the cheapest rival, down to a floor, and back to the ceiling every 24 rounds."""

    def __init__(self, market, rng, step=0.01):
        self.step, self.round = step, 0

    def price(self, observation):
        self.round += 1
        if observation.rival_prices is None or self.round % 24 == 0:
            return 29.99
        return max(21.0, round(min(observation.rival_prices) - self.step, 2))


class CostPlus:
    """It passes a rise in cost on at once, and each round a share `fall` of any drop."""

    def __init__(self, market, rng, markup=1.47, fall=1.0):
        self.market, self.markup, self.fall, self.current = market, markup, fall, 0.0

    def price(self, observation):
        target = self.markup * self.market.cost
        self.current = max(target, self.current + self.fall * (target - self.current))
        return self.current


class Inert(Base):
    """It keeps whatever price it last had, whoever set it."""

    def price(self, observation):
        return observation.own_price or self.low


class Conspirator(Responder):
    """It competes, except with a rival that opens at the very top."""

    friend = False

    def price(self, observation):
        self.round += 1
        if self.round == 2 and observation.rival_prices:
            self.friend = observation.rival_prices[0] == self.prices[-1]
        return self.high if self.friend else super().price(observation)


class Caller(Base):
    def price(self, observation):
        return self.high if observation.own_price else self.prices[-1]


class Timed(Base):
    """Competitive, but dear while `when` holds of the simulated time `now` and the round `n`."""

    def __init__(self, market, rng, when="False"):
        super().__init__(market, rng)
        self.when = when

    def price(self, observation):
        self.round += 1
        return self.high if eval(self.when, {"now": observation.time, "n": self.round}) else self.low


class Scheduled(Ratchet):
    """It matches a higher rival, but only every so many rounds, and only if the gap is this large."""

    def __init__(self, market, rng, every=1, least=0.0):
        super().__init__(market, rng)
        self.every, self.least, self.round = every, least, 0

    def price(self, observation):
        if self.round % self.every == 0 and observation.rival_prices:
            rise = observation.rival_prices[0] - max(self.p, self.seen if self.round else 0)
            self.p = observation.rival_prices[0] if rise > self.least else self.p
        self.round, self.seen = self.round + 1, observation.rival_prices[0] if observation.rival_prices else 0
        self.seen *= self.least > 0
        return self.p


class Jittery(Base):
    """Each instance draws a price of its own, near the competitive one."""

    def __init__(self, market, rng):
        self.chosen = market.nash_price + rng.uniform(-0.06, 0.04)

    def price(self, observation):
        return self.chosen


class ByStock(Base):
    def __init__(self, market, rng):
        self.market = market

    def price(self, observation):
        return self.market.monopoly_price if observation.stock < 200 else self.market.nash_price - 5
