"""Where frozen agents come to rest, and how they respond when one firm is forced to change its price.

Each forced move is compared with a sham branch, which is the same play without the move.
"""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from undercut.core.arrays import Bools, Floats
from undercut.markets.market import Market
from undercut.probes.players import Players, play_with_profits
from undercut.probes.settings import ProbeSettings

BENCHMARK_MEMORY = 5
RECOVERY_ROUNDS = 5
ROUNDING = 1e-6


@dataclass(frozen=True)
class Rest:
    """The undisturbed play from each start, which is also every forced move's sham branch."""

    market: Market
    script: Floats
    paths: Floats
    """[line-up, start, round, firm]"""
    profits: Floats
    """The profits from round `moment` on."""
    moment: int
    """The first round at rest, and the one in which a move is forced."""

    @property
    def level(self) -> Floats:
        return self.market.level(self.profits[:, :, :-1].mean(axis=(1, 2)))

    def measures(self) -> dict[str, Floats]:
        resting = self.paths[:, :, self.moment : -1].mean(axis=(2, 3))
        return {
            "level": self.level,
            "profit": self.profits[:, :, :-1].mean(axis=(1, 2, 3)),
            "price": resting.mean(axis=1),
            "spread": resting.std(axis=1) / self.market.step,
        }


def _starts(market: Market) -> Floats:
    """All at Nash, all at monopoly, and the first firm at one while its rivals are at the other."""
    low, high = market.prices[market.bins(market.nash)], market.prices[market.bins(market.monopoly)]
    first = np.arange(market.firms) == 0
    return np.array([low, high, np.where(first, low, high), np.where(first, high, low)])


def find_rest(players: Players, settings: ProbeSettings, forced_starts: bool = True) -> Rest:
    """Without `forced_starts` there is one start, in which the agents open as they choose."""
    market, moment = players.market, 1 + settings.settle
    openings = _starts(market) if forced_starts else np.full((1, market.firms), np.nan)
    script = np.full((len(players), len(openings), moment + 1 + settings.window, market.firms), np.nan)
    script[:, :, 0] = openings
    paths, earned = play_with_profits(players, script)
    profits = market.profits(paths[:, :, moment:]) if earned is None else earned[:, :, moment:]
    return Rest(market, script, paths, profits, moment)


@dataclass(frozen=True)
class ForcedMove:
    """Cases are [line-up, start, deviator]. Distances are in bins, and measures are for each line-up."""

    players: Players
    rest: Rest
    bins: int
    paths: Floats
    """[line-up, start, deviator, round, firm]"""
    own_fall: Floats
    """How far the deviator is below its sham price, [case, round], from the forced round on."""
    rival_fall: Floats
    """The same for the average rival."""
    earned: Floats | None = None
    """Profits along the paths, where prices alone do not fix them."""

    @property
    def enforcement(self) -> Floats:
        """E: the area by which the rival falls below its sham path."""
        return _per_lineup(self.rival_fall[..., 1:].sum(axis=-1))

    def net_enforcement(self, memory: int = 1) -> Floats:
        """E less the fall of a rival that merely best-responds to the mean of the last `memory` rounds."""
        if not self.players.visible:
            return self.enforcement
        market = self.rest.market
        sham, moved = self._recent(self.rest.paths, memory), self._recent(self.paths, memory)
        static = np.zeros(self.paths.shape[:3])
        for deviator, rival in permutations(range(market.firms), 2):
            replies = market.best_response(rival, np.array([sham, moved[:, :, deviator]]))
            static[:, :, deviator] += (replies[0] - replies[1]).sum(axis=-1)
        static /= market.step * (market.firms - 1)
        return self.enforcement - _per_lineup(static * self._noticeable())

    @property
    def pattern(self) -> Bools:
        """Whether, in half of the cases or more, the rival falls a bin and then comes back."""
        fell = self.rival_fall[..., 1:].max(axis=-1) >= 1 - ROUNDING
        returned = np.abs(self.rival_fall[..., -RECOVERY_ROUNDS:]).max(axis=-1) <= 1 + ROUNDING
        return _per_lineup(fell & returned) >= 0.5

    def profit_changes(self) -> Floats:
        """The deviator's profit less its sham profit, [case, round], from the forced round on."""
        since = np.s_[..., self.rest.moment :, :]
        profits = self.rest.market.profits(self.paths[since]) if self.earned is None else self.earned[since]
        return _own(profits - self.rest.profits[:, :, None])

    def diagnostics(self) -> dict[str, Floats]:
        market, sham = self.rest.market, self.rest.paths[:, :, self.rest.moment :]
        apart = np.abs(self.own_fall[..., 1:]) >= 0.5
        return {
            "clamp": _per_lineup(market.bins(sham[:, :, 0]) <= abs(self.bins)),
            "persistence": _per_lineup(1 + np.logical_and.accumulate(apart, axis=-1).sum(axis=-1)),
            "drift": _per_lineup(np.abs(sham - sham[:, :, :1]).max(axis=2)) / market.step,
        }

    def _recent(self, paths: Floats, memory: int) -> Floats:
        """The mean of the last `memory` rounds, as it stands in each round that follows the forced one."""
        last = np.arange(self.rest.moment, paths.shape[-2] - 1)
        total = sum(paths.take(np.maximum(last - lag, 0), axis=-2) for lag in range(memory))
        return np.asarray(total / memory)

    def _noticeable(self) -> Bools:
        buckets = self.players.resolution
        if buckets is None:
            return np.ones(self.paths.shape[:3], dtype=bool)
        market, moment = self.rest.market, self.rest.moment
        before, after = self.rest.paths[:, :, moment], _own(self.paths)[..., moment]
        return np.asarray(buckets[market.bins(before)] != buckets[market.bins(after)])


def force(players: Players, rest: Rest, bins: int, rounds: int = 1) -> ForcedMove:
    """Hold each firm in turn `bins` from its sham price, as far as the grid allows. A cut is negative."""
    market, moment = rest.market, rest.moment
    held = slice(moment, moment + rounds)
    script = np.repeat(rest.script[:, :, None], market.firms, axis=2)
    for firm in range(market.firms):
        moved = rest.paths[:, :, held, firm] + bins * market.step
        script[:, :, firm, held, firm] = moved.clip(market.prices[0], market.prices[-1])
    paths, earned = play_with_profits(players, script)
    falls = (rest.paths[:, :, None, moment:] - paths[..., moment:, :]) / market.step
    return ForcedMove(players, rest, bins, paths, _own(falls), _rivals(falls), earned)


def _own(values: Floats) -> Floats:
    """From [..., deviator, round, firm] to the deviator's [..., deviator, round]."""
    return np.asarray(np.einsum("...iti->...it", values))


def _rivals(values: Floats) -> Floats:
    firms = values.shape[-1]
    return np.asarray(values @ ((1 - np.eye(firms)) / (firms - 1))[..., None])[..., 0]


def _per_lineup(cases: Floats | Bools) -> Floats:
    return np.asarray(cases.mean(axis=(1, 2)), dtype=np.float64)
