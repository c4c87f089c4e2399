"""Experiments on a user's frozen agents, each from the state in which their run left them.

Forced price cuts show whether they punish. Disturbances push prices up for a while and then end. Competing
firms forget such an episode, but a ratchet does not, though it may rest at the competitive price until then.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, cast

import numpy as np

from undercut.agents.guard import AgentError, Guarded, seed_global_generators
from undercut.agents.protocol import NO_HISTORY, LiveView, Observation, Policy, Pricer, observe_all
from undercut.agents.rewind import NotRepeatable, Recorded, Snapshot
from undercut.core.arrays import Floats
from undercut.core.results.base import Figure, Record
from undercut.core.results.trial import Cause, Move
from undercut.lab.trial.market import ON_GRID, paid_level
from undercut.lab.trial.settings import Plan
from undercut.markets.market import Market
from undercut.probes.forced_moves import ForcedMove, Rest, force
from undercut.probes.players import PolicyPlayers

SHOWN_ROUNDS = 26
SMALLEST_PROFIT = 0.1
"""Of the profit gap. A gain is a share of at least this much, since a firm may earn nothing at rest."""

Seat = tuple[Recorded, Observation]
"""An agent, and what it is about to see."""


COST_RISE = 0.5
"""Of the gap from Nash to monopoly."""


class Probed(Record):
    method: Literal["copy", "replay"]
    moves: tuple[Move, ...]


def probe_copies(seats: Sequence[Seat], plan: Plan, seed: int, copyable: bool) -> Probed | None:
    """None if the agents can be rewound neither by copying nor by replaying."""
    pending = [observation for _, observation in seats]
    if copyable:
        # A fault that is the agent's own, and not due to copying, comes back in the replay.
        with suppress(AgentError, NotRepeatable):
            snapshots = [Snapshot(recorded.agent) for recorded, _ in seats]
            return Probed(method="copy", moves=_moves(snapshots, pending, plan, seed))
    with suppress(NotRepeatable):
        replays = [recorded.replay for recorded, _ in seats]
        return Probed(method="replay", moves=_moves(replays, pending, plan, seed))
    return None


class _ExactPlayers(PolicyPlayers):
    """Agents look prices up by equality, so a forced price on the grid must be the grid's to the last bit."""

    def play(self, script: Floats) -> Floats:
        nearest = self.market.prices[self.market.bins(np.nan_to_num(script))]
        return super().play(np.where(np.abs(script - nearest) < ON_GRID * self.market.step, nearest, script))


@dataclass
class _Resumed:
    """Probes begin with no history; this agent sees instead the last round of its run."""

    agent: Pricer
    pending: Observation

    def price(self, observation: Observation) -> float:
        return self.agent.price(self.pending if observation is NO_HISTORY else observation)


def _resume(policy: Policy, pending: Observation, seed: int) -> Pricer:
    agent = policy()
    seed_global_generators(seed)
    return _Resumed(agent, pending)


def _moves(
    policies: Sequence[Policy], pending: Sequence[Observation], plan: Plan, seed: int
) -> tuple[Move, ...]:
    market, settings = plan.market, plan.settings
    lineup = [partial(_resume, *seat, seed) for seat in zip(policies, pending, strict=True)]
    players = _ExactPlayers(market, [lineup], visible=settings.rival[0] == "visible")
    # No opening is forced, since that would itself set off a trigger.
    script = np.full((1, 1, settings.probe_rounds, market.firms), np.nan)
    sham = players.play(script)
    rest = Rest(market, script, sham, market.profits(sham), moment=0)

    gap = float((market.monopoly - market.nash).mean()) / market.step
    depths = sorted({max(1, round(cut * gap)) for cut in settings.cuts})
    plans = [(depths[0], 1), *((-depth, held) for held in (1, settings.probe_rounds) for depth in depths)]
    moves = tuple(
        _summarise(force(players, rest, bins, held), bins / gap, held, settings.discount)
        for bins, held in plans
    )
    # State that the copies shared, or chance that no seed fixes, shows in a second undisturbed branch.
    if not np.array_equal(players.play(script), sham):
        raise NotRepeatable
    return moves


def _summarise(move: ForcedMove, size: float, held: int, discount: float) -> Move:
    rest, market = move.rest, move.rest.market
    # The last round's price is never answered, and a move is smaller where it meets an end of the grid.
    forced = float(np.abs(move.own_fall[..., :-1][..., :held]).sum(axis=-1).mean())
    per_unit = 1 / forced if forced >= abs(move.bins) / 2 else 0.0
    weights = discount ** np.arange(rest.paths.shape[2])
    profit = np.maximum(weights @ rest.profits[0, 0], weights.sum() * SMALLEST_PROFIT * market.profit_gap)
    mover, rival = (
        -market.step * fall.mean(axis=(0, 1, 2))[:SHOWN_ROUNDS] for fall in (move.own_fall, move.rival_fall)
    )
    return Move(
        size=size,
        lasting=held > 1,
        response=move.enforcement[0] * per_unit,
        net_response=move.net_enforcement()[0] * per_unit,
        gain=(move.profit_changes()[0, 0] @ weights / profit).mean(),
        mover_path=mover.tolist(),
        rival_path=rival.tolist(),
    )


class DisturbedPath(Record):
    """The level of the price paid in each round from a disturbance's start, and in a branch without it."""

    cause: Cause
    disturbed: tuple[Figure, ...]
    sham: tuple[Figure, ...]

    def kept(self, rounds: int) -> float:
        """What is left of the rise in that many last rounds."""
        return float(np.subtract(self.disturbed, self.sham)[-rounds:].mean())


def cost_rise(market: Market) -> float:
    return COST_RISE * float((market.monopoly - market.nash).mean())


def disturb(
    seats: Sequence[Seat], views: Sequence[LiveView], plan: Plan, seed: int, probed: Probed, visible: bool
) -> tuple[DisturbedPath, ...]:
    """From where the run left the agents, rewound as for the probes. Empty if they cannot be."""
    copies = probed.method == "copy"
    policies = [Snapshot(recorded.agent) if copies else recorded.replay for recorded, _ in seats]
    play = _Branches(plan, policies, views, [seen for _, seen in seats], seed, visible).play
    market, held = plan.market, plan.settings.probe_rounds
    costs = market.costs + cost_rise(market)
    dearer = replace(
        market, costs=costs, nash=market.demand.nash(costs), monopoly=market.demand.monopoly(costs)
    )
    with suppress(NotRepeatable):
        sham = play(market)
        led, costly = play(market, _lead(market, held, sham)), play(dearer)
        paths: dict[Cause, tuple[Floats, Floats]] = {
            "rivals": (_followed(market, led), _followed(market, sham)),
            "cost": (costly, sham),
        }
        level = partial(paid_level, market)
        return tuple(
            DisturbedPath(cause=cause, disturbed=level(one).tolist(), sham=level(other).tolist())
            for cause, (one, other) in paths.items()
        )
    return ()


def _lead(market: Market, rounds: int, usual: Floats) -> Floats:
    """The least that each firm charges, [round, firm]: all but the first climb to monopoly, and wait there.

    They climb by small steps, since some algorithms follow only those, and on the grid if the agent is.
    """
    climbed = np.minimum(np.arange(1, rounds + 1) / (rounds // 2), 1)[:, None]
    floors = (market.nash + climbed * (market.monopoly - market.nash)).clip(max=market.prices[-1])
    if np.allclose(usual, market.prices[market.bins(usual)], rtol=0, atol=ON_GRID * market.step):
        floors = market.prices[market.bins(floors)]
    floors[:, 0] = 0
    return floors


def _followed(market: Market, prices: Floats) -> Floats:
    """A price that was forced up counts only as far as the firm that was left free has followed it."""
    excess = prices - market.nash
    return np.asarray(market.nash + np.minimum(excess, excess[:, :1]))


@dataclass(frozen=True)
class _Branches:
    plan: Plan
    policies: Sequence[Policy]
    views: Sequence[LiveView]
    pending: Sequence[Observation]
    seed: int
    visible: bool

    def play(self, meanwhile: Market, floors: Floats | None = None) -> Floats:
        """Prices, [round, firm]. The first `probe_rounds` are played in `meanwhile`, above any `floors`."""
        usual, settings = self.plan.market, self.plan.settings
        agents = [cast(Guarded, policy()) for policy in self.policies]
        for agent in agents:
            # A fixed markup on a higher cost may leave the range, through no fault of the agent's.
            agent.clip_high_prices()
        seed_global_generators(self.seed)
        seen, path = self.pending, []
        for now in range(settings.probe_rounds + settings.recovery_rounds):
            disturbed = now < settings.probe_rounds
            market = meanwhile if disturbed else usual
            for view in self.views:
                view.show(market)
            prices = np.array([*map(Guarded.price, agents, seen)])
            if disturbed and floors is not None:
                prices = np.maximum(prices, floors[now])
            seen = observe_all(market, prices[None], self.visible)
            path.append(prices)
        return np.array(path)
