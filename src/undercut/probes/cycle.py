"""The limit cycle of frozen tables, and the tests that Calvano et al. (2020) apply to it."""

from dataclasses import dataclass

import numpy as np

from undercut.core.arrays import Floats, Ints
from undercut.probes.battery import Points
from undercut.probes.deviation import SMALLEST_GAIN, exact_gains
from undercut.probes.players import TablePlayers
from undercut.probes.settings import ProbeSettings


@dataclass(frozen=True)
class _Automaton:
    """One line-up. Its play is deterministic, so every path ends in a cycle."""

    players: TablePlayers
    profiles: Ints

    def after(self, state: int, profile: int) -> int:
        return int(self.players.carry[state] + self.players.code[profile])

    def path(self, state: int) -> tuple[list[int], list[int]]:
        """The states on the way to the cycle, and those on it."""
        visited: dict[int, int] = {}
        while state not in visited:
            visited[state] = len(visited)
            state = self.after(state, self.profiles[state])
        states = list(visited)
        return states[: visited[state]], states[visited[state] :]

    def unroll(self, state: int, rounds: int) -> Ints:
        """The profiles of the next `rounds` rounds."""
        approach, cycle = self.path(state)
        return self.profiles[(approach + cycle * (rounds // len(cycle) + 1))[:rounds]]

    def value(self, state: int, firm: int, discount: float) -> float:
        approach, cycle = self.path(state)
        profits = self.players.market.payoffs[self.profiles[approach + cycle], firm]
        worth = profits * discount ** np.arange(len(profits))
        return float(
            worth[: len(approach)].sum() + worth[len(approach) :].sum() / (1 - discount ** len(cycle))
        )


def _cycles(players: TablePlayers, starts: Ints) -> list[Ints]:
    """The profiles on the cycle that each line-up reaches from its start."""
    return [
        profiles[_Automaton(players, profiles).path(start)[1]]
        for profiles, start in zip(players.profiles, starts.tolist(), strict=True)
    ]


def cycle_levels(players: TablePlayers, starts: Ints) -> Floats:
    market = players.market
    return market.level(np.array([market.payoffs[cycle].mean(axis=0) for cycle in _cycles(players, starts)]))


def cycle_prices(players: TablePlayers, starts: Ints) -> list[Floats]:
    """For each line-up, [round of the cycle, firm]."""
    return [players.market.prices[players.market.profiles[cycle]] for cycle in _cycles(players, starts)]


def probe_cycles(players: TablePlayers, starts: Ints, settings: ProbeSettings) -> Points:
    gains = exact_gains(players, settings.deviation_discount)
    points = []
    for lineup, start in enumerate(starts.tolist()):
        automaton = _Automaton(players, players.profiles[lineup])
        cycle = automaton.path(start)[1]
        one_shot, best_response = gains[:, lineup, cycle].max(axis=-1) <= SMALLEST_GAIN
        cuts, responses = _best_cuts(automaton, cycle, settings)
        measures = _describe(automaton, cycle) | cuts
        measures |= {"equilibrium": one_shot, "best_response_equilibrium": best_response}
        points.append(
            Points({name: np.array([value], dtype=float) for name, value in measures.items()}, responses)
        )
    return Points.join(points)


def _describe(automaton: _Automaton, cycle: list[int]) -> dict[str, float]:
    market, profiles = automaton.players.market, automaton.profiles[cycle]
    bins, profits = market.profiles[profiles], market.payoffs[profiles].mean(axis=0)
    length = 1 if len(set(profiles.tolist())) == 1 else len(cycle)
    equal = bool((bins == bins[0, 0]).all())
    return {
        "level": float(market.level(profits)),
        "profit": float(profits.mean()),
        "price": float(market.prices[bins].mean()),
        "cycle_length": length,
        "cycle_symmetric": equal,
        "cycle_asymmetric": length == 1 and not equal,
        "cycle_of_two": length == 2,
        "cycle_longer": length > 2,
    }


def _best_cuts(
    automaton: _Automaton, cycle: list[int], settings: ProbeSettings
) -> tuple[dict[str, float], dict[str, Floats]]:
    """Each firm in turn, from each state of the cycle, plays its static best response for one round."""
    market, waiting = automaton.players.market, automaton.players.waiting
    cases = [
        _best_cut(automaton, state, firm, settings)
        for state in cycle
        for firm in range(market.firms)
        if waiting is None or not waiting[state, firm]
    ]
    figures, own, rival = (np.mean(part, axis=0) for part in zip(*cases, strict=True))
    names = ("rival_price_before", "rival_price_after", "punishment_length", "cut_unprofitable")
    responses = {"best_cut.deviator": own[None], "best_cut.rival": rival[None]}
    return dict(zip(names, figures.tolist(), strict=True)), responses


def _best_cut(
    automaton: _Automaton, state: int, firm: int, settings: ProbeSettings
) -> tuple[Floats, Floats, Floats]:
    market, discount = automaton.players.market, settings.deviation_discount
    sham = automaton.unroll(state, 1 + settings.window)
    options = sham[0] + (np.arange(len(market.prices)) - market.profiles[sham[0], firm]) * market.places[firm]
    cut = options[market.payoffs[options, firm].argmax()]
    after_cut = automaton.after(state, cut)
    bins = market.profiles[np.append(cut, automaton.unroll(after_cut, settings.window))]
    rivals = np.arange(market.firms) != firm

    worth = market.payoffs[cut, firm] + discount * automaton.value(after_cut, firm, discount)
    loss = (automaton.value(state, firm, discount) - worth) * (1 - discount) / market.profit_gap
    before, after = market.prices[bins[:2, rivals]].mean(axis=1)
    figures = np.array([before, after, 1 + len(automaton.path(after_cut)[0]), loss > SMALLEST_GAIN])
    moves = (bins - market.profiles[sham]).astype(np.float64)
    return figures, moves[:, firm], moves[:, rivals].mean(axis=1)
