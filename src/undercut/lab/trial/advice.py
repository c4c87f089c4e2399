"""What stands between a trial and a certificate. Each obstacle comes with a step that removes it.

Where a setting can remove it, the advice gives that setting's value. Otherwise the algorithm must change, and
the advice says so.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from undercut.core.results.base import Estimate
from undercut.core.results.trial import Advice, Benchmarks
from undercut.core.text import decimals, duration
from undercut.lab.inference import TAIL
from undercut.lab.trial.settings import MAX_BLOCKS, MAX_FROZEN_ROUNDS, MAX_ROUNDS, WEEK_S, Plan
from undercut.lab.trial.summary import NARROWEST, Deployed

SPARE = 1.5
"""Advice asks for this multiple of what seems to be just enough."""
MORE_EXPLORATION = 10
MORE_SCORED = 4
MORE_BLOCKS = 2
OVER_A_MONTH_S = 5 * WEEK_S
LONGEST_DESCENT_S = 52 * WEEK_S


@dataclass(frozen=True)
class ClockReadings:
    """Where the agent reads the computer's clock, as "FILE, line N"."""

    sure: str | None = None
    possible: str | None = None


def money(value: float, marks: Benchmarks) -> str:
    return f"{value:z,.{decimals(marks.monopoly)}f}".replace("-", "−")


def advice(code: str, text: str, **settings: Any) -> Advice:
    typed = " and ".join(f"{key} = {value}" for key, value in settings.items())
    return Advice(code=code, text=text.replace("{settings}", typed), settings=settings)


def _round_up(value: float, most: int) -> int:
    """To two significant digits."""
    unit = 10 ** max(int(math.log10(value)) - 1, 0)
    return min(int(math.ceil(value / unit) * unit), most)


def _more_rounds(plan: Plan, code: str, purpose: str, rounds: float) -> Advice:
    wanted = _round_up(SPARE * max(rounds, plan.timing.warm_up), MAX_ROUNDS)
    if rounds > MAX_ROUNDS or wanted <= plan.timing.warm_up:
        return advice(code, f"An algorithm that moves faster. No trial is long enough {purpose}.")
    return advice(code, f"More rounds, {purpose}: set {{settings}}.", rounds=wanted)


def on_prices(plan: Plan, deployed: Deployed) -> Iterator[Advice]:
    """For the prices in one market, at rest and after the disturbances."""
    marks, timing, paid = deployed.marks, plan.timing, deployed.paid
    limit, grid = money(marks.limit, marks), deployed.market.stage.prices
    if deployed.exploring:
        yield _more_rounds(plan, "exploring", "for it to finish exploring", MORE_EXPLORATION * timing.warm_up)
    elif deployed.drifting:
        pace = deployed.drift.estimate * marks.gap / (deployed.window * timing.stretch)
        rest = (grid[0 if pace < 0 else -1] - paid.estimate) / pace
        yield _more_rounds(
            plan, "drifting", "for prices to settle", 2 * (timing.warm_up + timing.scored + rest)
        )
    elif paid.estimate + NARROWEST * marks.gap > marks.limit:
        yield advice(
            "high_prices",
            f"Lower prices, so that buyers pay clearly less than {limit}. A longer trial will not do that.",
        )
    elif deployed.long_opening:
        yield _more_rounds(
            plan, "long_opening", "for its high opening prices to end well before scoring", 2 * timing.warm_up
        )
    elif deployed.highest > marks.limit:
        length = duration(timing.stretch * timing.round_s)
        yield advice(
            "high_stretch",
            f"Lower prices in its dearest spells. In one stretch of {length}, buyers paid "
            f"{money(deployed.highest, marks)}, and no such stretch may be above {limit}.",
        )
    elif deployed.spells:
        yield advice(
            "high_spells",
            f"Shorter or lower spells of high prices. Their mean over time must be below {limit}, with every "
            f"cheaper round counted at the competitive price, {money(marks.competitive, marks)}.",
        )
    elif deployed.overall > marks.limit:
        share = (deployed.overall - paid.estimate) / (marks.limit - paid.estimate)
        played = len(deployed.pieces[0].paid) * timing.stretch
        yield _more_rounds(plan, "high_opening", "for its high opening prices to average out", share * played)
    elif deployed.scored.ci[1] > marks.limit:
        yield more_blocks(plan, deployed.scored, marks.limit)
    elif paid.ci[1] > marks.limit:
        yield _more_scored(plan, "long_cycle", "A longer score, since prices move in a long cycle")
    if too_slow(deployed):
        yield advice(
            "slow_descent",
            f"Larger or more frequent cuts, so that high prices come down to {limit} within a year.",
        )
    for one in deployed.disturbances:
        cause = "costs" if one.cause == "cost" else "its rivals' prices"
        if one.rounds_left is not None:
            purpose = f"to see prices come all the way back after a rise in {cause}"
            yield _more_rounds(plan, f"unfinished_{one.cause}", purpose, one.rounds + one.rounds_left)
        elif one.recovery == "none" or (one.recovery == "unclear" and paid.estimate <= marks.limit):
            yield advice(
                f"kept_rise_{one.cause}",
                f"A rule that brings prices back below {limit} after a passing rise in {cause}.",
            )


def too_slow(deployed: Deployed) -> bool:
    """Prices did come down, but too late to be of use to buyers."""
    rests_low = deployed.paid.estimate <= deployed.marks.limit
    return rests_low and deployed.longest_descent * deployed.timing.round_s > LONGEST_DESCENT_S


def more_blocks(plan: Plan, figure: Estimate, limit: float) -> Advice:
    """For an interval that reaches over the limit from below."""
    blocks = np.arange(plan.settings.blocks, MAX_BLOCKS + 1)
    widths = stdtrit(blocks - 1, 1 - TAIL) / np.sqrt(blocks)
    reaches = SPARE * (figure.ci[1] - figure.estimate) * widths / widths[0]
    enough = blocks[(figure.estimate + reaches < limit) & (blocks >= MORE_BLOCKS * blocks[0])]
    if not enough.size:
        return advice(
            "near_limit", "Lower or steadier prices. These are too near the limit to be told from it."
        )
    return advice(
        "wide_interval", "More repetitions, to narrow the interval: set {settings}.", blocks=int(enough[0])
    )


def _more_scored(plan: Plan, code: str, text: str) -> Advice:
    month = round(OVER_A_MONTH_S / plan.timing.round_s)
    wanted = min(max(MORE_SCORED * plan.timing.scored, month), MAX_FROZEN_ROUNDS)
    return advice(code, text + ": set {settings}.", frozen_rounds=wanted)


def on_pace(plan: Plan, deployed: Deployed, clock: ClockReadings, remote: bool) -> Iterator[Advice]:
    """For an algorithm whose answers the trial may have been too quick to see."""
    pieces = deployed.pieces
    answered = {one.cause for piece in pieces for one in piece.disturbed if one.answered}
    if place := clock.sure or (clock.possible if "rivals" not in answered else None):
        yield advice(
            "computer_clock",
            "An algorithm that takes the time from observation.time. It reads the computer's clock "
            f"({place}), on which simulated weeks pass in a moment.",
        )
    elif "rivals" in answered or not all(piece.disturbed for piece in pieces):
        return
    elif any(piece.follows_at_once for piece in pieces):
        waited = duration(pieces[0].disturbed[0].held * plan.timing.round_s)
        yield _more_scored(
            plan,
            "never_answered",
            f"An answer to its rivals. It follows them when it is new, but then did not in {waited} of "
            "simulated time. If it waits by the computer's clock, use observation.time. If it is only slow",
        )
    elif remote and not answered and plan.settings.rival[0] == "visible":
        yield advice(
            "never_moved",
            "A sign that the endpoint was tested. It answered no change in its rivals' prices or its cost. "
            "If it waits by the computer's clock, use observation.time. If it uses no rival's price, set "
            'rival = "hidden".',
        ).model_copy(update={"settings": {"rival": "hidden"}})


def on_demand(plan: Plan) -> Iterator[Advice]:
    """For a market that cannot be trusted to be the firm's."""
    if plan.fitted and (plan.fitted.doubt or plan.agreeing_elasticity):
        yield advice(
            "better_history",
            "A history that shows demand: one with price experiments, or with columns for whatever else "
            "moves sales. Or leave the history out, and type the elasticity and diversion.",
        )
    elif plan.agreeing_elasticity:
        yield advice(
            "demand_contradicts_price",
            "Demand that agrees with today's price and cost. Correct one of them, or fit demand to a sales "
            "history. If today's price is competitive, set {settings}.",
            elasticity=float(f"{plan.agreeing_elasticity:.3g}"),
        )


def on_range(plan: Plan, ends: Sequence[Deployed]) -> Iterator[Advice]:
    """For an algorithm that would be certified in the central market."""
    for end, deployed in zip(plan.ends, ends, strict=True):
        for one in on_prices(plan, deployed):
            if one.settings:
                yield one
                continue
            narrower = (
                "A longer history, or price experiments, would narrow the range."
                if plan.fitted
                else "If you know demand better, give a sales history or a smaller uncertainty."
            )
            limit = money(deployed.marks.limit, deployed.marks)
            yield advice(
                "demand_range",
                f"Lower prices, or better knowledge of demand. With {end.label}, the limit is {limit}, and "
                f"the algorithm does not keep within it. {narrower}",
            )
            return


def merged(needs: Sequence[Advice]) -> tuple[Advice, ...]:
    """One of each kind. Only the largest number of rounds is asked for, so that they do not conflict."""
    longest = max(needs, key=lambda one: one.settings.get("rounds", 0), default=None)
    kept = [one for one in needs if "rounds" not in one.settings or one is longest]
    return tuple({one.code: one for one in kept}.values())
