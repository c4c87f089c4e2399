"""Experiments on a user's frozen agents, each from the state in which their run left them.

Forced price cuts show whether they punish. Disturbances push prices up for a while and then end. Competing
firms forget such an episode, but a ratchet does not, though it may rest at the competitive price until then.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NoReturn, cast

import numpy as np

from undercut.agents.guard import AgentError, Guarded, seed_global_generators
from undercut.agents.protocol import Observation
from undercut.agents.rewind import NotRepeatable, Snapshot
from undercut.core.arrays import Floats
from undercut.core.results.base import Figure, Record
from undercut.core.results.trial import Cause, Move
from undercut.lab.trial.market import ON_GRID, SMALLEST_CHANGE
from undercut.lab.trial.settings import WEEK_S, WEEKS_SEEN, Plan, tiles_year
from undercut.lab.trial.simulation import Override, PlayedRounds, Simulation
from undercut.markets.market import Market
from undercut.probes.forced_moves import ForcedMove, Rest, force

SHOWN_ROUNDS = 26
SMALLEST_PROFIT = 0.1
"""Of the profit gap. A gain is a share of at least this much, since a firm may earn nothing at rest."""

COST_RISE = 0.5
FOLLOWED = {"rivals": 0.9, "cost": 0.25}
"""A disturbance has worked once prices are this far above the competitive price, or above their resting
price after a rise in cost. These three are shares of the gap from Nash to monopoly."""
FEWEST_WATCHED = 4
"""Stretches, before a rise is said to stay."""
CHART_POINTS = 300

Rewinding = Literal["copy", "replay"]


class Probed(Record):
    method: Rewinding
    moves: tuple[Move, ...]


class Disturbed(Record):
    """One block's disturbance. Figures are prices paid, and changes are from a branch that was left alone."""

    cause: Cause
    sudden: bool
    held: int
    watched: int
    answered: bool
    """Whether any price of the firm that was left free differed."""
    rise: Figure
    soon: Figure
    soon_kept: Figure
    after: Figure
    kept: Figure
    fall: Figure
    """Towards the other branch or the limit, for each round of the second half of the watch."""
    path: tuple[Figure, ...]
    sham_path: tuple[Figure, ...]
    step: int


def cost_rise(market: Market) -> float:
    return COST_RISE * float((market.monopoly - market.nash).mean())


def follows_at_once(new_firm: Callable[[], Simulation]) -> bool:
    """Whether a new instance charges more if its first round shows rivals at the monopoly price.

    No cooldown or timetable can have started by then, so this shows a response that is too slow to be seen.
    """

    def first_price(own: float | None, rivals: float | None) -> float:
        seed_global_generators(0)
        simulation = new_firm()
        [firm], market = simulation.firms, simulation.market
        shown = None if rivals is None else (rivals,) * (market.stage.firms - 1)
        nothing = None if own is None else 0.0
        return firm.agent.price(Observation(own, shown, nothing, nothing, (), simulation.time, market.stock))

    with suppress(AgentError):  # it was promised a first round with no history
        opening, stage = first_price(None, None), new_firm().market.stage
        return first_price(opening, float(stage.prices[stage.bins(stage.monopoly)[-1]])) > first_price(
            opening, opening
        )
    return False


@dataclass(frozen=True)
class _Players:
    """Branches of one market, in the shape that the forced moves need."""

    market: Market
    visible: bool
    rewind: Callable[[], Simulation]
    resolution: None = None

    def __len__(self) -> int:
        return 1

    def earn(self, script: Floats) -> tuple[Floats, Floats]:
        # Agents look prices up by equality, so a forced price on the grid must be the grid's to the last bit.
        nearest = self.market.prices[self.market.bins(np.nan_to_num(script))]
        exact = np.where(np.abs(script - nearest) < ON_GRID * self.market.step, nearest, script)
        paths = [self.rewind().play(len(forced), _forcing(forced)) for forced in exact[0].tolist()]
        return np.array([[path.prices for path in paths]]), np.array([[path.profits for path in paths]])

    def play(self, script: Floats) -> Floats:
        return self.earn(script)[0]

    def masked(self) -> NoReturn:
        raise TypeError("a trial hides rivals in a run of its own")


def _forcing(script: list[list[float]]) -> Override:
    return lambda now, chosen: [
        own if math.isnan(forced) else forced for forced, own in zip(script[now], chosen, strict=True)
    ]


@dataclass(frozen=True)
class Experiments:
    plan: Plan
    frozen: Simulation
    replay: Callable[[], Simulation]
    """Plays the whole run again, with new agents."""
    resting: float
    """The price paid in the scored rounds."""
    seed: int
    copyable: bool

    def probe(self) -> Probed | None:
        """None if the agents can be rewound neither by copying nor by replaying."""
        if self.copyable:
            # A fault that is the agent's own, and not due to copying, comes back in the replay.
            with suppress(AgentError, NotRepeatable):
                return Probed(method="copy", moves=self._moves("copy"))
        with suppress(NotRepeatable):
            return Probed(method="replay", moves=self._moves("replay"))
        return None

    def disturb(self, probed: Probed) -> tuple[tuple[Disturbed, ...], list[PlayedRounds]]:
        """A gradual and a sudden rise by rivals, then one in cost; and the undisturbed branch's stretches."""
        kinds: list[tuple[Cause, bool]] = [("rivals", False), ("rivals", True), ("cost", True)]
        stretch = self.plan.timing.stretch
        with suppress(NotRepeatable):
            branches = [self._disturbed(probed.method, *kind) for kind in kinds]
            stretches = math.ceil(max(self._rest_of_season, *(len(path) for _, path in branches)) / stretch)
            sham = self._rewind(probed.method).play(stretches * stretch)
            measured = [self._measure(*kind, *one, sham) for kind, one in zip(kinds, branches, strict=True)]
            return tuple(measured), [sham[at * stretch :][:stretch] for at in range(stretches)]
        return (), []

    @property
    def _rest_of_season(self) -> float:
        """The rounds from the scored ones to where the next block takes over the calendar."""
        timing = self.plan.timing
        if not tiles_year(timing, self.plan.settings.blocks):
            return 0
        return WEEKS_SEEN * WEEK_S / timing.round_s - timing.warm_up - timing.scored

    @cached_property
    def _snapshots(self) -> list[Snapshot]:
        return [Snapshot(cast(Guarded, firm.agent)) for firm in self.frozen.firms]

    def _rewind(self, method: Rewinding) -> Simulation:
        branch = self.frozen.branch([one() for one in self._snapshots]) if method == "copy" else self.replay()
        seed_global_generators(self.seed)
        return branch

    def _moves(self, method: Rewinding) -> tuple[Move, ...]:
        market, settings = self.frozen.market.stage, self.plan.settings
        players = _Players(market, self.frozen.visible, lambda: self._rewind(method))
        # No opening is forced, since that would itself set off a trigger.
        script = np.full((1, 1, settings.probe_rounds, market.firms), np.nan)
        sham, profits = players.earn(script)
        rest = Rest(market, script, sham, profits, moment=0)

        gap = float((market.monopoly - market.nash).mean()) / market.step
        depths = sorted({max(1, round(cut * gap)) for cut in settings.cuts})
        # A brief move stands until every firm has had its turn to see it.
        brief, lasting = min(max(self.plan.turns)[0], settings.probe_rounds - 1), settings.probe_rounds
        plans = [(depths[0], brief), *((-depth, held) for held in (brief, lasting) for depth in depths)]
        moves = tuple(
            _summarise(force(players, rest, bins, held), bins / gap, held, settings.discount)
            for bins, held in plans
        )
        # State that the copies shared, or chance that no seed fixes, shows in a second undisturbed branch.
        if not np.array_equal(players.play(script), sham):
            raise NotRepeatable
        return moves

    def _disturbed(self, method: Rewinding, cause: Cause, sudden: bool) -> tuple[int, PlayedRounds]:
        """How long it was held, and the path from its start.

        It lasts until prices have followed it, or as long as the scored rounds, so that a slow rule sees it.
        Prices are then watched until they are back, or for as long as the warm-up.
        """
        market, timing, least = self.frozen.market, self.plan.timing, self.plan.settings.probe_rounds
        marks, branch = market.benchmarks, self._rewind(method)
        for firm in branch.firms:
            # A fixed markup on a higher cost may leave the range, through no fault of the agent's.
            cast(Guarded, firm.agent).clip_high_prices()
        base = marks.competitive if cause == "rivals" else self.resting
        climb = 0 if sudden else least // 2
        paths: list[PlayedRounds] = []
        held = 0
        while held < timing.scored + least:
            rounds = min(max(held, least), timing.scored + least - held)
            if cause == "rivals":
                paths.append(branch.play(rounds, self._lead(0 if held else climb)).followed())
            else:
                paths.append(branch.play(rounds, cost_rise=cost_rise(market.stage)))
            held += rounds
            if market.paid(paths[-1][-max(rounds // 4, 1) :]) >= base + FOLLOWED[cause] * marks.gap:
                break
        back = max(self.plan.lowest_limit, self.resting + SMALLEST_CHANGE * marks.gap / 2)
        for watched in range(1, max(timing.warm_up // timing.stretch, FEWEST_WATCHED) + 1):
            later = branch.play(timing.stretch)
            paths.append(later.followed() if cause == "rivals" else later)
            if market.paid(paths[-1]) <= back and watched * timing.stretch >= 2 * least:
                break
        return held, PlayedRounds.join(paths)

    def _lead(self, climb: int) -> Override:
        """All firms but the first charge at least the monopoly price, reached in `climb` rounds.

        They keep to the grid if the agents do.
        """
        market = self.frozen.market.stage
        climbed = np.arange(1, climb + 2)[:, None] / (climb + 1)
        floors = (market.nash + climbed * (market.monopoly - market.nash)).clip(max=market.prices[-1])
        usual = np.array([firm.price for firm in self.frozen.firms])
        if np.allclose(usual, market.prices[market.bins(usual)], rtol=0, atol=ON_GRID * market.step):
            floors = market.prices[market.bins(floors)]
        floors[:, 0] = 0
        rows = floors.tolist()
        return lambda now, chosen: [*map(max, chosen, rows[min(now, climb)])]

    def _measure(
        self, cause: Cause, sudden: bool, held: int, path: PlayedRounds, sham: PlayedRounds
    ) -> Disturbed:
        paid, stretch, least = (
            self.frozen.market.paid,
            self.plan.timing.stretch,
            self.plan.settings.probe_rounds,
        )
        marks, usual = self.frozen.market.benchmarks, sham[: len(path)]
        if cause == "rivals":
            usual = usual.followed()

        def kept(span: slice) -> float:
            return paid(path[span]) - paid(usual[span])

        watched = len(path) - held
        apart = watched // stretch // 2 * stretch
        last, earlier = slice(-stretch, None), slice(len(path) - apart - stretch, len(path) - apart)
        soon = slice(held + min(least, watched // 2), held + 2 * least)
        fall = kept(earlier) - kept(last)
        if paid(usual[last]) > marks.limit:
            # Both branches may still be coming down side by side, with a steady distance between them.
            fall = max(fall, paid(path[earlier]) - paid(path[last]))
        # Once prices are back, the rest of a long wait would only squeeze the picture.
        returned = max(kept(soon), kept(last)) <= SMALLEST_CHANGE * marks.gap
        shown = min(len(path), held + max(held, 2 * least)) if returned else len(path)
        step = math.ceil(shown / CHART_POINTS)
        chart, sham_chart = (
            (marks.competitive + one[:shown].mean_excesses(step)).tolist() for one in (path, usual)
        )
        return Disturbed(
            cause=cause,
            sudden=sudden,
            held=held,
            watched=watched,
            answered=not np.array_equal(path.prices[:, 0], usual.prices[:, 0]),
            rise=kept(slice(held - max(held // 8, 1), held)),
            soon=paid(path[soon]),
            soon_kept=kept(soon),
            after=paid(path[last]),
            kept=kept(last),
            fall=fall / max(apart, 1),
            path=chart,
            sham_path=sham_chart,
            step=step,
        )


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
        lasting=held == len(weights),
        response=move.enforcement[0] * per_unit,
        net_response=move.net_enforcement()[0] * per_unit,
        gain=(move.profit_changes()[0, 0] @ weights / profit).mean(),
        mover_path=mover.tolist(),
        rival_path=rival.tolist(),
    )
