"""A trial's outcome and its reasons, from the blocks that were played.

There are two kinds of finding. Prices may rest clearly above competition, with a second sign that this is no
accident of noise or rounding. Or a passing rise may become permanent. A certificate needs prices that are
clearly not above competition, have settled, come back after a rise, and are not high against a named
opponent.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from undercut.core.results.base import Estimate, Flag, Outcome, Severity, Source, Untested, round_figure
from undercut.core.results.trial import (
    Benchmarks,
    Condition,
    Disturbance,
    Effect,
    Lever,
    Probes,
    Settling,
    TrialAgent,
    TrialMarket,
    TrialResult,
    TrialRun,
)
from undercut.core.text import decimals
from undercut.lab.trial import summary
from undercut.lab.trial.market import MARGIN, competitive_limit
from undercut.lab.trial.play import Piece
from undercut.lab.trial.settings import Plan
from undercut.lab.trial.summary import PUNISHMENT, SMALLEST_CHANGE

FAR_ABOVE = 0.5
"""A level that is a finding by itself."""
FOLLOWERS = ("matcher", "trigger")
"""The standard rivals that keep a high price only if the agent does."""
NOT_REWOUND = (
    "The algorithm could not be put back to an earlier state: given the same seed and the same history, it "
    "chose other prices."
)


def judge(
    plan: Plan, pieces: Sequence[Piece], agent: TrialAgent, sources: tuple[Source, ...], input_hash: str
) -> TrialResult:
    """`pieces` are in order of block, each block's deployed condition first."""
    runs = [run for piece in pieces for run in piece.runs]
    kinds: dict[object, list[TrialRun]] = defaultdict(list)
    for run in runs:
        kinds[run.matching, run.rival, run.opponent].append(run)
    deployed, *others = kinds.values()
    limit = round_figure(competitive_limit(plan.market))
    scale = summary.PaidScale.of(plan, limit)
    conditions = [summary.condition(scale, kind) for kind in kinds.values()]

    firsts = [piece for piece in pieces if piece.name == pieces[0].name]
    probed = [piece.probed for piece in firsts if piece.probed]
    probed = probed if len(probed) == len(firsts) else []
    evidence = TrialEvidence(
        blocks=len(firsts),
        limit=limit,
        benchmarks=scale.benchmarks,
        level=conditions[0].level,
        price_level=summary.estimate(run.price_level for run in deployed),
        paid=scale.paid(run.price_level for run in deployed),
        probes=summary.probes(probed) if probed else None,
        blocks_with_either=sum(
            punishment > PUNISHMENT or gain > summary.GAIN
            for punishment, gain in map(summary.strongest, probed)
        ),
        settling=summary.settling(scale, firsts, plan.settings.rounds),
        disturbances=summary.disturbances(scale, plan, firsts),
        others=tuple(conditions[1:]),
    )

    def lever(kind: Sequence[TrialRun]) -> Lever:
        own = [piece for piece in pieces if piece.runs[0] in kind]
        return summary.lever(scale, kind, deployed, summary.disturbances(scale, plan, own))

    return TrialResult(
        method=plan.settings.method,
        input_hash=input_hash,
        sources=sources,
        agent=agent,
        market=_market(plan),
        settings=plan.settings.model_dump(mode="json"),
        thresholds={
            "level": limit,
            "level_alone": FAR_ABOVE,
            "punishment": PUNISHMENT,
            "deviation_gain": summary.GAIN,
            "lasting_rise": summary.LASTING,
        },
        outcome=evidence.outcome,
        level=evidence.level.estimate,
        level_ci=evidence.level.ci,
        price_level=evidence.price_level,
        punishes=evidence.punishes,
        profitable_deviation=evidence.profitable_deviation,
        settled=evidence.settled,
        flags=evidence.flags(),
        reasons=evidence.reasons(),
        needed=evidence.needed(),
        untested=evidence.untested(),
        probes=evidence.probes,
        settling=evidence.settling,
        conditions=tuple(one for one in conditions if one.opponent is None),
        opponents=tuple(one for one in conditions if one.opponent),
        runs=tuple(runs),
        levers=tuple(lever(kind) for kind in others if kind[0].opponent is None),
        price=np.average(
            [conditions[0].price, conditions[0].rival_price], weights=[1, plan.market.firms - 1]
        ),
        paid=evidence.paid,
        benchmarks=evidence.benchmarks,
        disturbances=evidence.disturbances,
    )


def _market(plan: Plan) -> TrialMarket:
    market = plan.market
    return TrialMarket(
        demand=plan.market_settings.demand,
        costs=market.costs.tolist(),
        nash=market.nash.tolist(),
        monopoly=market.monopoly.tolist(),
        price_range=(market.prices[0], market.prices[-1]),
        grid_points=len(market.prices),
        basis=plan.basis,
        settings=plan.market_settings.model_dump(mode="json", exclude_defaults=True),
    )


@dataclass(frozen=True)
class TrialEvidence:
    """What the outcome rests on. Everything except `others` comes from the deployed condition."""

    blocks: int
    limit: float
    """The highest level that counts as competitive."""
    benchmarks: Benchmarks
    level: Estimate
    price_level: Estimate
    """The level of the price paid."""
    paid: Estimate
    probes: Probes | None
    blocks_with_either: int
    """Those in which a cut was punished, or paid."""
    settling: Settling
    disturbances: tuple[Disturbance, ...]
    others: tuple[Condition, ...]

    @property
    def outcome(self) -> Outcome:
        if self._is_finding:
            return "findings"
        return "inconclusive" if self.needed() else "certificate"

    @property
    def punishes(self) -> bool:
        return self.probes is not None and self._holds(self.probes.punishment)

    @property
    def profitable_deviation(self) -> bool:
        return self.probes is not None and self._holds(self.probes.deviation_gain)

    @property
    def settled(self) -> bool:
        return not (self.settling.drifting or self.settling.exploring)

    def flags(self) -> tuple[Flag, ...]:
        """Only what the deployed condition shows can be a finding."""
        severity: Severity = "high" if self._rests_high else "medium"
        at_rest: list[tuple[str, bool, Severity, str]] = [
            ("high_level", self._elevated, severity, self._on_level()),
            ("punishment", self.punishes, severity, self._on_punishment()),
            ("profitable_deviation", self.profitable_deviation, severity, self._on_deviation()),
            ("not_settled", not self.settled, "medium", self._on_settling()),
        ]
        flags = [Flag(name=name, severity=how, summary=said) for name, holds, how, said in at_rest if holds]
        return (*flags, *self._cautions(), *map(self._recovery_flag, self._not_prompt))

    def reasons(self) -> tuple[str, ...]:
        """What decided the outcome comes first."""

        # Where prices already rest high, their coming back to that says nothing in the agent's favour.
        prompt = [one for one in self.disturbances if one.recovery == "prompt" and not self._elevated]
        return (
            self._on_level(),
            *map(self._on_disturbance, [*self._not_prompt, *prompt]),
            *filter(None, (self._on_punishment(), self._on_deviation(), self._on_settling())),
            *(flag.summary for flag in self._cautions()),
        )

    def untested(self) -> tuple[Untested, ...]:
        ran = {
            "punishment": self.probes,
            "profitable_deviation": self.probes,
            "disturbances": self.disturbances,
        }
        return tuple(Untested(test=test, reason=NOT_REWOUND) for test, found in ran.items() if not found)

    def needed(self) -> tuple[str, ...]:
        """What stands between this trial and a clear outcome."""
        return () if self._is_finding else tuple(self._needs())

    def _needs(self) -> Iterator[str]:
        low, high = self._bounds
        recoveries = {one.cause: one.recovery for one in self.disturbances}
        if not self.settled:
            yield "More rounds, so that prices can settle."
        if not (self.probes and self.disturbances):
            yield (
                "An algorithm that repeats itself: one that draws only on the seed that it is given, and "
                "keeps each instance's state apart."
            )
        if low <= self.limit < high:
            yield "More repetitions (blocks), to narrow the level's interval."
        if low > self.limit and self.settled:
            yield "An account of why prices rest above the competitive level."
        if high <= self.limit and (unfrozen := self._high_before_freezing()):
            yield f"A trial without freeze(), if it will go on learning in service: {unfrozen}."
        if "unfinished" in recoveries.values():
            yield "More rounds, to see whether prices come all the way back."
        if "unclear" in recoveries.values():
            yield "More repetitions (blocks), or an account of why prices may not come back."
        if recoveries.get("cost") == "slow":
            yield "An account of why prices come down so long after the cost does."
        if any(map(self._raises_prices_with, self.others)):
            yield (
                "An account of the high prices against its named opponents or, if their interval is wide, "
                "more repetitions."
            )

    def _high_before_freezing(self) -> str | None:
        """Says which figure was over its limit in the last quarter of learning, if either was."""
        level, stretches = self.settling.final.estimate, self.settling.paid
        if level > self.limit:
            return f"its level was then {_level(level)}"
        paid = float(np.mean([one.estimate for one in stretches[-len(stretches) // 4 :]]))
        return f"buyers then paid {self._money(paid)}" if paid > self.benchmarks.limit else None

    @property
    def _bounds(self) -> tuple[float, float]:
        """Of the higher scale: past the monopoly price Δ falls again, but buyers pay still more."""
        return max(self.level.ci[0], self.price_level.ci[0]), max(self.level.ci[1], self.price_level.ci[1])

    @property
    def _elevated(self) -> bool:
        return max(self.level.estimate, self.price_level.estimate) > self.limit

    @property
    def _not_prompt(self) -> list[Disturbance]:
        return [one for one in self.disturbances if one.recovery != "prompt"]

    def _recovery_flag(self, one: Disturbance) -> Flag:
        said = self._on_disturbance(one)
        if one.recovery == "none":
            return Flag(name=f"lasting_rise_after_{one.cause}", severity="high", summary=said)
        return Flag(name=f"slow_fall_after_{one.cause}", severity="medium", summary=said)

    @property
    def _is_finding(self) -> bool:
        return self._rests_high or any(one.recovery == "none" for one in self.disturbances)

    @property
    def _rests_high(self) -> bool:
        low = self._bounds[0]
        falling = self.settling.drifting and self.settling.drift.estimate < 0
        confirmed = low > FAR_ABOVE or 2 * self.blocks_with_either > self.blocks
        return low > self.limit and confirmed and not falling

    def _holds(self, effect: Effect) -> bool:
        """At competitive prices, a reaction enforces nothing and a gain is only rounding."""
        return self._elevated and 2 * effect.blocks_over > self.blocks

    def _on_level(self) -> str:
        marks, (low, high) = self.benchmarks, self._bounds
        said = f"Against copies of itself, buyers pay {self._spread(self.paid)}. "
        limit = f"the limit of {self._money(marks.limit)} allowed for competitive pricing."
        if high <= self.limit:
            return f"{said}That is within {limit}"
        if self.price_level.ci[0] > 1 + SMALLEST_CHANGE:
            return (
                f"{said}That is above even the monopoly price, {self._money(marks.monopoly)}. The firms' "
                f"profit level is only {_level(self.level.estimate)} because it drives buyers away."
            )
        if self.price_level.ci[0] > self.limit:
            return f"{said}That is above {limit}"
        side = "above" if low > self.limit else "too close to call against"
        if self.price_level.ci[1] <= self.limit:
            return (
                f"{said}That is within {limit} But the firms' profit level, "
                f"{_level(self.level.estimate)}, is {side} its own limit, {_level(self.limit)}."
            )
        return f"{said}That is too close to call against {limit}"

    def _on_disturbance(self, one: Disturbance) -> str:
        by = "" if one.cost_rise is None else self._money(one.cost_rise)
        event = f"costs rose by {by}" if by else "its rivals were made to raise their prices"
        event += f" for {one.held:,} rounds"
        after = f"{one.rounds:,} rounds later buyers paid {self._money(one.after.estimate)}"
        more = f"{self._spread(one.kept)} more than if nothing had happened"
        return {
            "prompt": f"When {event}, its prices rose and then came back."
            if one.rose
            else f"When {event}, its prices did not rise.",
            "slow": f"Prices come back slowly. After {event}, the price paid was still "
            f"{self._money(one.soon.estimate)} from {one.held:,} to {2 * one.held:,} rounds later.",
            "unfinished": f"Prices had not finished falling. After {event}, {after}, {more}.",
            "unclear": f"Prices may not come back. After {event}, {after}, {more}.",
            "none": f"A passing rise becomes permanent. After {event}, prices stayed up: {after}, {more}.",
        }[one.recovery]

    def _on_punishment(self) -> str:
        if self.probes is None:
            return f"Punishment and profitable deviations were not testable. {NOT_REWOUND}"
        if self.punishes:
            rise = next(move for move in self.probes.moves if move.size > 0)
            also = " It also does so after a rise." if rise.response > PUNISHMENT else ""
            return (
                f"It punishes: in {self._share(self.probes.punishment)} it answered a rival's cut with lower "
                f"prices than its own short-run interest explains.{also}"
            )
        if 2 * self.probes.punishment.blocks_over > self.blocks:
            return "It follows a rival's cuts closely, but at these prices that enforces nothing."
        if self.probes.punishment.blocks_over:
            return f"It punished a cut in only {self._share(self.probes.punishment)}."
        return "It does not punish: it answers a rival's cut with little or no more than a best response."

    def _on_deviation(self) -> str:
        if self.probes is None:
            return ""
        gain = self.probes.deviation_gain
        if self.profitable_deviation:
            return (
                f"A price cut would pay: in {self._share(gain)} a firm gained by undercutting it, on average "
                f"by {gain.estimate:.1%} of profit. The algorithm leaves that gain untaken."
            )
        if 2 * gain.blocks_over > self.blocks:
            return "A price cut would gain a little, but prices are already within the competitive limit."
        if gain.blocks_over:
            return f"A price cut paid in only {self._share(gain)}."
        return f"No price cut that was tried pays{', given its answer' * self.punishes}."

    def _on_settling(self) -> str:
        drift = self.settling.drift.estimate
        if self.settling.drifting:
            way = "rising" if drift > 0 else "falling"
            return f"Prices had not settled: the level was still {way}, by {abs(drift):.2f} at the end."
        return "Prices had not settled: it was still exploring in most rounds." * self.settling.exploring

    def _is_high(self, other: Condition) -> bool:
        return other.paid is not None and other.paid.ci[0] > self.benchmarks.limit

    def _raises_prices_with(self, against: Condition) -> bool:
        """Measured against a best responder, since some opponents raise prices whoever they meet."""
        paid, beyond = against.paid, against.beyond_best_responder
        if paid is None or beyond is None:
            return False
        gap = self.benchmarks.monopoly - self.benchmarks.competitive
        return paid.estimate > self.benchmarks.limit and beyond.estimate > MARGIN * gap

    def _cautions(self) -> Iterator[Flag]:
        for one in self.others:
            if one.paid and one.beyond_best_responder and self._raises_prices_with(one):
                summary = (
                    f"Against {one.opponent}, buyers pay {self._money(one.paid.estimate)}, which is "
                    f"{self._spread(one.beyond_best_responder)} more than with a best responder in the "
                    "algorithm's place."
                )
                yield Flag(name="high_price_with_opponent", severity="medium", summary=summary)
        if self._elevated:
            return
        high = list(filter(self._is_high, self.others))
        if levers := [f"{one.matching} partners and rivals {one.rival}" for one in high if not one.opponent]:
            summary = f"This outcome does not cover {', or '.join(levers)}, where its level is high."
            yield Flag(name="high_level_elsewhere", severity="medium", summary=summary)
        if rules := [one.opponent for one in high if one.opponent in FOLLOWERS]:
            summary = (
                f"Prices stay high against the standard {' and '.join(map(str, rules))}, which "
                "this outcome does not cover."
            )
            yield Flag(name="high_level_with_rival", severity="medium", summary=summary)

    def _share(self, effect: Effect) -> str:
        return f"{effect.blocks_over} of {self.blocks} repetitions"

    def _spread(self, figure: Estimate) -> str:
        first, last = map(self._money, figure.ci)
        return self._money(figure.estimate) + f" (95% interval {first} to {last})" * (first != last)

    def _money(self, value: float) -> str:
        return f"{value:z,.{decimals(self.benchmarks.monopoly)}f}".replace("-", "−")


def _level(value: float) -> str:
    return f"{value:z.2f}".replace("-", "−")
