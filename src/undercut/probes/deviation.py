"""Would a firm gain by leaving its policy, while its rivals keep to theirs?

A gain is the steady extra profit that is worth as much, in units of the level.
"""

import math

import numpy as np

from undercut.core.arrays import Bools, Floats, Ints, kernel
from undercut.probes.forced_moves import Rest
from undercut.probes.players import Players, TablePlayers, play_with_profits
from undercut.probes.settings import ProbeSettings

SMALLEST_GAIN = 1e-7
NEGLIGIBLE_WEIGHT = 0.01
MAX_ROLLOUT = 200
DRAWS = 8


def deviation_measures(players: Players, rest: Rest, settings: ProbeSettings) -> dict[str, Floats]:
    """Gains from the rest point. They are exact for tables, and a lower bound for other agents."""
    if isinstance(players, TablePlayers):
        resting = players.trace(rest.script[:, :, : rest.moment + 1])[1][..., -1]
        gains = np.take_along_axis(exact_gains(players, settings.deviation_discount), resting[None], axis=2)
    else:
        gains = np.max([_tried_gains(players, rest, firm, settings) for firm in range(rest.market.firms)], 0)
    return _summarise_gains(gains)


def deviation_under_chance(players: Players, rest: Rest, settings: ProbeSettings) -> dict[str, Floats]:
    """Line-ups come in equal runs of `DRAWS`, which differ only in their shocks.

    The best of many tries on one draw would gain by luck. So a deviation is chosen on half of the draws, and
    scored on the others.
    """
    gains = np.stack([_gains_by_try(players, rest, firm, settings) for firm in range(rest.market.firms)], 2)
    halves = gains.reshape(-1, DRAWS // 2, 2, *gains.shape[2:]).mean(axis=1)
    scored = []
    for tries in (halves[..., 1::2], halves):
        chosen_on, scored_on = tries.reshape(len(tries), 2, -1).swapaxes(0, 1)
        best = np.take_along_axis(scored_on, chosen_on.argmax(axis=1)[:, None], axis=1)
        scored.append(best * (chosen_on.max(axis=1, keepdims=True) > SMALLEST_GAIN))
    return _summarise_gains(np.array(scored))


def _summarise_gains(gains: Floats) -> dict[str, Floats]:
    """Summarise gains that are laid out as [one-shot or best response, line-up, start]."""
    pays = gains > SMALLEST_GAIN
    sizes, shares = (gains * pays).mean(axis=-1), pays.mean(axis=-1)
    return {
        "one_shot_gain": sizes[0],
        "best_response_gain": sizes[1],
        "one_shot_pays": shares[0],
        "best_response_pays": shares[1],
    }


def exact_gains(players: TablePlayers, discount: float) -> Floats:
    """The gain of the firm that gains most, [one-shot or best response, line-up, state]."""
    market = players.market
    waiting = np.zeros(players.actions.shape[1:], dtype=bool) if players.waiting is None else players.waiting
    payoffs = market.payoffs * ((1 - discount) / market.profit_gap)
    gains = np.zeros((2, *players.actions.shape[:2]))
    values = np.zeros((3, len(players.carry)))
    links = np.zeros((3, len(players.carry)), dtype=np.int64)
    transitions = (players.carry, players.code, np.array(market.places), len(market.prices))
    _solve(players.profiles, *transitions, waiting, payoffs, discount, values, links, gains)
    return gains


def _tried_gains(players: Players, rest: Rest, firm: int, settings: ProbeSettings) -> Floats:
    gains = _gains_by_try(players, rest, firm, settings)
    return np.array([gains[..., 1::2].max(axis=-1).clip(min=0), gains.max(axis=-1)])


def _gains_by_try(players: Players, rest: Rest, firm: int, settings: ProbeSettings) -> Floats:
    """Try prices across the grid, each for one round and for good, against a branch that tries none."""
    market, moment, discount = rest.market, rest.moment, settings.deviation_discount
    bins = np.linspace(0, len(market.prices) - 1, min(settings.tries, len(market.prices)))
    tried = market.prices[np.rint(bins).astype(np.int64)]
    rounds = min(math.ceil(math.log(NEGLIGIBLE_WEIGHT, discount)), MAX_ROLLOUT) if discount else 1
    script = np.full((*rest.script.shape[:2], 1 + 2 * len(tried), moment + rounds, market.firms), np.nan)
    script[:, :, :, 0] = rest.script[:, :, None, 0]
    script[:, :, 1::2, moment, firm] = tried
    script[:, :, 2::2, moment:, firm] = tried[:, None]
    paths, earned = play_with_profits(players, script)
    profits = market.profits(paths[..., moment:, :]) if earned is None else earned[..., moment:, :]
    weights = (1 - discount) * discount ** np.arange(rounds) / market.profit_gap
    values = profits[..., firm] @ weights
    return np.asarray(values - values[..., :1])


@kernel
def _solve(
    profiles: Ints,
    carry: Ints,
    code: Ints,
    places: Ints,
    bins: int,
    waiting: Bools,
    payoffs: Floats,
    discount: float,
    values: Floats,
    links: Ints,
    gains: Floats,
) -> None:
    """Policy iteration from the firm's own policy, whose first step is the best one-shot deviation."""
    value, kept, spare_value = values[0], values[1], values[2]
    played, ahead, spare_ahead = links[0], links[1], links[2]
    states = len(carry)
    for lineup in range(len(profiles)):
        for firm in range(len(places)):
            for state in range(states):
                played[state] = profiles[lineup, state]
            first, improved = True, True
            while improved:
                for state in range(states):
                    value[state] = payoffs[played[state], firm]
                    ahead[state] = carry[state] + code[played[state]]
                _discounted_sums(value, ahead, spare_value, spare_ahead, discount)
                improved = False
                for state in range(states):
                    best = value[state]
                    lowest = played[state] - played[state] // places[firm] % bins * places[firm]
                    for choice in range(0 if waiting[state, firm] else bins):
                        profile = lowest + choice * places[firm]
                        worth = payoffs[profile, firm] + discount * value[carry[state] + code[profile]]
                        if worth > best + 1e-11 * (1 + abs(best)):
                            best, played[state], improved = worth, profile, True
                    if first:
                        kept[state] = value[state]
                        gains[0, lineup, state] = max(gains[0, lineup, state], best - kept[state])
                    gains[1, lineup, state] = max(gains[1, lineup, state], best - kept[state])
                first = False


@kernel
def _discounted_sums(
    value: Floats, ahead: Ints, spare_value: Floats, spare_ahead: Ints, weight: float
) -> None:
    """Turn each state's profit into its discounted sum, doubling the rounds covered at every pass."""
    while weight > 1e-17:
        for state in range(len(value)):
            spare_value[state] = value[state] + weight * value[ahead[state]]
            spare_ahead[state] = ahead[ahead[state]]
        for state in range(len(value)):
            value[state], ahead[state] = spare_value[state], spare_ahead[state]
        weight *= weight
