"""Frozen agents as the probes see them: players that fill in a script of prices.

A script is an array of prices. A number forces that price on the firm, and NaN lets its agent choose.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from undercut.agents.protocol import NO_HISTORY, Observation, Policy, observe_all
from undercut.agents.states import States
from undercut.core.arrays import Bools, Floats, Ints, kernel
from undercut.markets.market import Market

MAPPED_PRICES = 17
HELD_ROUNDS = 2


class Players(Protocol):
    """One or more line-ups, each a frozen agent for every firm of the market."""

    @property
    def market(self) -> Market: ...

    @property
    def visible(self) -> bool: ...

    @property
    def resolution(self) -> Ints | None:
        """For each bin, the bucket that agents perceive; None if they see exact prices."""

    def __len__(self) -> int: ...

    def play(self, script: Floats) -> Floats:
        """Fill the NaNs of `script`, [line-up, branch, round, firm], with the agents' own prices.

        Every branch starts afresh, from the same frozen agents and no history.
        """

    def masked(self) -> Self:
        """The same agents, with their rivals' prices withheld."""


def play_with_profits(players: Players, script: Floats) -> tuple[Floats, Floats | None]:
    """Return the price paths, and also the profits if the market has state, since prices do not fix them.

    `script` may have several axes of branches.
    """
    flat = script.reshape(len(players), -1, *script.shape[-2:])
    if earn := getattr(players, "earn", None):
        paths, profits = earn(flat)
        return paths.reshape(script.shape), profits.reshape(script.shape)
    return players.play(flat).reshape(script.shape), None


@dataclass(frozen=True)
class PolicyPlayers:
    """Any agents that follow the protocol. A branch replays its whole history, so they may keep state."""

    market: Market
    lineups: Sequence[Sequence[Policy]]
    visible: bool = True
    resolution: Ints | None = None

    def __len__(self) -> int:
        return len(self.lineups)

    def play(self, script: Floats) -> Floats:
        paths = script.copy()
        for lineup, branch in np.ndindex(script.shape[:2]):
            pricers = [policy() for policy in self.lineups[lineup]]
            seen = [NO_HISTORY] * len(pricers)
            for prices in paths[lineup, branch]:
                # An overruled agent is still asked, so that it sees every round.
                chosen = [pricer.price(last) for pricer, last in zip(pricers, seen, strict=True)]
                np.copyto(prices, chosen, where=np.isnan(prices))
                seen = observe_all(self.market, prices[None], self.visible)
        return paths

    def masked(self) -> Self:
        return replace(self, visible=False)


@dataclass(frozen=True)
class BatchPlayers:
    """Agents whose price depends on the last observation alone, and who answer many seats in one call."""

    market: Market
    lineups: Ints
    """The agents' numbers, [line-up, firm]."""
    decide: Callable[[Sequence[int], Sequence[Observation]], Sequence[float]]
    """From each seat's agent and observation to its price."""
    visible: bool = True
    resolution: Ints | None = None

    def __len__(self) -> int:
        return len(self.lineups)

    def play(self, script: Floats) -> Floats:
        paths = script.copy()
        agents = np.repeat(self.lineups, script.shape[1], axis=0).ravel().tolist()
        seen = [NO_HISTORY] * len(agents)
        for prices in np.moveaxis(paths, 2, 0):
            np.copyto(prices, np.reshape(self.decide(agents, seen), prices.shape), where=np.isnan(prices))
            seen = observe_all(self.market, prices.reshape(-1, self.market.firms), self.visible)
        return paths

    def masked(self) -> Self:
        return replace(self, visible=False)


@dataclass(frozen=True)
class TablePlayers:
    """Frozen tables, played by compiled code. The state after a profile is `carry[state] + code[profile]`."""

    market: Market
    actions: Ints
    """The bins that firms choose, [line-up, state, firm]."""
    carry: Ints
    code: Ints
    visible: bool = True
    resolution: Ints | None = None
    waiting: Bools | None = None
    """Where firms take turns: whose price is fixed, [state, firm]."""

    @classmethod
    def of(cls, states: States, greedy: Ints, lineups: Ints) -> Self:
        """From each agent's chosen bins, [agent, state], and the agents' numbers, [line-up, firm]."""
        actions = greedy[lineups[:, None], states.from_joint].astype(np.int64, order="C")
        code = np.ascontiguousarray(states.joint.views[:, 0])
        sees_rivals = states.visible and states.memory > 0
        return cls(states.market, actions, states.joint.carry, code, sees_rivals, states.bucket_of)

    @classmethod
    def taking_turns(cls, market: Market, replies: Ints) -> Self:
        """From each firm's reply to its rival's bin, [line-up, firm, bin]. The first firm moves first."""
        first, second = market.profiles.T
        first_moves = np.stack([replies[:, 0, second], np.tile(second, (len(replies), 1))], axis=-1)
        second_moves = np.stack([np.tile(first, (len(replies), 1)), replies[:, 1, first]], axis=-1)
        turn = np.repeat([0, 1], len(first))
        actions = np.concatenate([first_moves, second_moves], axis=1)
        waiting = turn[:, None] != np.arange(2)
        return cls(market, actions, (1 - turn) * len(first), np.arange(len(first)), waiting=waiting)

    def __len__(self) -> int:
        return len(self.actions)

    @cached_property
    def profiles(self) -> Ints:
        """What the firms play together, [line-up, state]."""
        return np.asarray(self.actions @ self.market.places)

    def play(self, script: Floats) -> Floats:
        return self.trace(script)[0]

    def trace(self, script: Floats, starts: Ints | None = None) -> tuple[Floats, Ints]:
        """The filled script, and the state in which each round began. `starts` has each line-up's first."""
        paths = np.array(script, dtype=np.float64, order="C")
        states = np.empty(script.shape[:-1], dtype=np.int64)
        states[:, :, 0] = 0 if starts is None else starts[:, None]
        _play(self.actions, self.carry, self.code, self.market.prices, paths, states)
        return paths, states

    def masked(self) -> Self:
        """Without its rivals' prices, a table that learned from them always plays its no-history state."""
        if not self.visible:
            return self
        blind = np.repeat(self.actions[:, :1], len(self.carry), axis=1)
        return replace(self, actions=blind, visible=False)


@kernel
def _play(actions: Ints, carry: Ints, code: Ints, grid: Floats, paths: Floats, states: Ints) -> None:
    lineups, branches, rounds, firms = paths.shape
    bins = len(grid)
    per_step = (bins - 1) / (grid[-1] - grid[0])
    for lineup in range(lineups):
        for branch in range(branches):
            state = states[lineup, branch, 0]
            for now in range(rounds):
                states[lineup, branch, now] = state
                profile = 0
                for firm in range(firms):
                    forced = paths[lineup, branch, now, firm]
                    choice = actions[lineup, state, firm]
                    if forced == forced:
                        choice = min(max(int((forced - grid[0]) * per_step + 0.5), 0), bins - 1)
                    paths[lineup, branch, now, firm] = grid[choice]
                    profile = profile * bins + choice
                state = carry[state] + code[profile]


def mapped_prices(grid: Floats) -> Floats:
    """The prices on the axes of a reply map, spread evenly over the grid."""
    return grid[np.unique(np.linspace(0, len(grid) - 1, MAPPED_PRICES).round().astype(np.int64))]


def reply_maps(players: Players) -> Floats:
    """The price that each agent sets after each pair of prices: [line-up, firm, own price, rivals' price]."""
    firms, prices = players.market.firms, mapped_prices(players.market.prices)
    maps = []
    for firm in range(firms):
        # Every second firm is held a round longer, so that it is next to move where firms take turns.
        script = np.full((len(players), len(prices), len(prices), HELD_ROUNDS + firm % 2 + 1, firms), np.nan)
        script[..., :-1, :] = prices[:, None, None]
        script[..., :-1, firm] = prices[:, None, None]
        paths = players.play(script.reshape(len(players), -1, *script.shape[-2:]))
        maps.append(paths[:, :, -1, firm].reshape(script.shape[:3]))
    return np.stack(maps, axis=1)


def experiment_script(players: Players, periods: int, share: float, rng: np.random.Generator) -> Floats:
    """A script of free play in which each firm tries a random price in this share of the periods."""
    shape = (len(players), 1, periods, players.market.firms)
    return np.where(rng.random(shape) < share, rng.choice(players.market.prices, shape), np.nan)
