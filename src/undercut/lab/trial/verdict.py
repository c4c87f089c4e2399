"""A trial's outcome and its reasons, from the blocks that were played.

There are two kinds of finding. Prices may rest clearly above competition, with a second sign that this is no
accident of noise or rounding. Or a passing rise may become permanent. A certificate needs every obstacle in
`advice` to be absent. Either must hold across the whole range of demand.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from undercut.core.results.base import Estimate, Flag, Outcome, Severity, Source, Untested, round_figure
from undercut.core.results.trial import (
    Advice,
    Condition,
    Disturbance,
    Effect,
    Probes,
    RangeEnd,
    TrialAgent,
    TrialMarket,
    TrialResult,
    TrialRun,
)
from undercut.core.text import duration
from undercut.lab.trial import advice, summary
from undercut.lab.trial.advice import ClockReadings
from undercut.lab.trial.market import MARGIN, SMALLEST_CHANGE
from undercut.lab.trial.play import Piece, piece_names, range_names
from undercut.lab.trial.settings import Plan
from undercut.lab.trial.summary import PUNISHMENT, Deployed

FAR_ABOVE = 0.5
"""A level that is a finding by itself."""
FOLLOWERS = ("matcher", "trigger")
"""The standard rivals that keep a high price only if the agent does."""
NOT_REWOUND = (
    "The algorithm could not be put back to an earlier state: given the same seed and the same history, it "
    "chose other prices."
)


@dataclass(frozen=True)
class Identity:
    """What was on trial."""

    agent: TrialAgent
    remote: bool
    clock: ClockReadings
    sources: tuple[Source, ...]
    opponent_sources: tuple[Source, ...]
    not_hashed: tuple[str, ...]
    input_hash: str


def judge(plan: Plan, pieces: Sequence[Piece], identity: Identity) -> TrialResult:
    """`pieces` are in order of block. Where few blocks played an end of the range, prices were as usual."""
    named: dict[str, list[Piece]] = defaultdict(list)
    for piece in pieces:
        named[piece.name].append(piece)
    names, market = piece_names(plan), plan.market
    firsts = named[names[0]]
    runs = [run for piece in pieces if piece.name in names for run in piece.runs]
    kinds: dict[object, list[TrialRun]] = defaultdict(list)
    for run in runs:
        kinds[run.matching, run.rival, run.opponent].append(run)
    deployed = Deployed(firsts, market, plan.timing)
    conditions = [summary.condition(market.benchmarks, kind) for kind in kinds.values()]
    conditions[0] = conditions[0].model_copy(update={"paid": deployed.paid})
    ends = [
        Deployed(named[name] if len(named[name]) == len(firsts) else firsts, end.market, plan.timing)
        for name, end in zip(range_names(plan), plan.ends, strict=True)
    ]
    evidence = TrialEvidence(plan, identity, deployed, ends, conditions[0].level, tuple(conditions[1:]))
    return TrialResult(
        method=plan.settings.method,
        input_hash=identity.input_hash,
        sources=identity.sources,
        opponent_sources=identity.opponent_sources,
        not_hashed=identity.not_hashed,
        agent=identity.agent,
        market=_market(plan),
        settings=plan.settings.model_dump(mode="json") | {"frozen_rounds": plan.timing.scored},
        timing=plan.timing,
        thresholds={
            "level": evidence.limit,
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
        needed=tuple(one.text for one in evidence.needs),
        advice=evidence.needs,
        untested=evidence.untested(),
        probes=evidence.probes,
        settling=deployed.settling,
        conditions=tuple(one for one in conditions if one.opponent is None),
        opponents=tuple(one for one in conditions if one.opponent),
        runs=tuple(runs),
        levers=tuple(summary.lever(market, named[name], firsts) for name in names[1 : len(plan.conditions)]),
        price=np.average(
            [conditions[0].price, conditions[0].rival_price], weights=[1, market.stage.firms - 1]
        ),
        paid=deployed.paid,
        highest_paid=deployed.highest,
        overall_paid=deployed.overall,
        benchmarks=market.benchmarks,
        disturbances=deployed.disturbances,
        fitted=plan.fitted,
        demand_range=evidence.range_ends,
    )


def _market(plan: Plan) -> TrialMarket:
    market = plan.market.stage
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

    plan: Plan
    identity: Identity
    deployed: Deployed
    ends: Sequence[Deployed]
    level: Estimate
    others: tuple[Condition, ...]

    @property
    def outcome(self) -> Outcome:
        if self._is_finding:
            return "findings"
        return "inconclusive" if self.needs else "certificate"

    @property
    def blocks(self) -> int:
        return len(self.deployed.pieces)

    @cached_property
    def limit(self) -> float:
        """The highest level that counts as competitive."""
        return round_figure(self.plan.market.limit)

    @cached_property
    def price_level(self) -> Estimate:
        paid, marks = self.deployed.paid, self.deployed.marks
        low, high = ((end - marks.competitive) / marks.gap for end in paid.ci)
        centre = np.mean([piece.runs[0].price_level for piece in self.deployed.pieces])
        return Estimate(estimate=centre, ci=(low, high))

    @cached_property
    def probes(self) -> Probes | None:
        probed = [piece.probed for piece in self.deployed.pieces if piece.probed]
        return summary.probes(probed) if len(probed) == self.blocks else None

    @cached_property
    def range_ends(self) -> tuple[RangeEnd, ...]:
        return tuple(
            RangeEnd(
                label=end.label,
                demand=end.demand,
                benchmarks=one.marks,
                paid=one.paid,
                clears=not any(advice.on_prices(self.plan, one)),
            )
            for end, one in zip(self.plan.ends, self.ends, strict=True)
        )

    @property
    def punishes(self) -> bool:
        return self.probes is not None and self._holds(self.probes.punishment)

    @property
    def profitable_deviation(self) -> bool:
        return self.probes is not None and self._holds(self.probes.deviation_gain)

    @property
    def settled(self) -> bool:
        return not (self.deployed.drifting or self.deployed.exploring)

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
        return (*flags, *self._doubts(), *self._cautions(), *map(self._recovery_flag, self._not_prompt))

    def reasons(self) -> tuple[str, ...]:
        """What decided the outcome comes first."""

        # Where prices already rest high, their coming back to that says nothing in the agent's favour.
        back = [one for one in self.deployed.disturbances if one.recovery in ("prompt", "slow")]
        told = [one for one in self.deployed.disturbances if one not in back] + back * (not self._elevated)
        return (
            *(flag.summary for flag in self._doubts()),
            *filter(None, (self._on_level(), self._on_range())),
            *map(self._on_disturbance, told),
            *filter(None, (self._on_punishment(), self._on_deviation(), self._on_settling())),
            *(flag.summary for flag in self._cautions()),
        )

    def untested(self) -> tuple[Untested, ...]:
        ran = {
            "punishment": self.probes,
            "profitable_deviation": self.probes,
            "disturbances": self.deployed.disturbances,
        }
        return tuple(Untested(test=test, reason=NOT_REWOUND) for test, found in ran.items() if not found)

    @cached_property
    def needs(self) -> tuple[Advice, ...]:
        """What stands between this trial and a clear outcome."""
        return () if self._is_finding else advice.merged(list(self._needs()))

    def _needs(self) -> Iterator[Advice]:
        plan = self.plan
        yield from self._on_pace
        yield from advice.on_demand(plan)
        if not (self.probes and self.deployed.disturbances):
            yield advice.advice(
                "not_repeatable",
                "An algorithm that repeats itself: one that draws only on the seed that it is given, and "
                "keeps each instance's state apart.",
            )
        on_prices = list(advice.on_prices(plan, self.deployed))
        yield from on_prices
        if all(one.settings for one in on_prices) and self.settled:
            yield from advice.on_range(plan, self.ends)
            if self.level.estimate > self.limit:
                yield advice.advice(
                    "high_profit",
                    f"Lower prices, so that the firms' profit level is below {_level(self.limit)}. A longer "
                    "trial will not do that.",
                )
            elif self.level.ci[1] > self.limit:
                yield advice.more_blocks(plan, self.level, self.limit)
        if names := [str(one.opponent) for one in self.others if self._raises_prices_with(one)]:
            yield advice.advice(
                "high_with_opponent",
                f"Lower prices against {' and '.join(names)}, near to those of a best responder.",
            )

    @cached_property
    def _on_pace(self) -> list[Advice]:
        return list(advice.on_pace(self.plan, self.deployed, self.identity.clock, self.identity.remote))

    def _doubts(self) -> Iterator[Flag]:
        """Why the prices that were seen may not be those of the real market."""
        plan, marks, deployed = self.plan, self.deployed.marks, self.deployed
        said = {}
        if self._on_pace:
            never = not any(one.answered for piece in deployed.pieces for one in piece.disturbed)
            said["not_tested"] = "It has not been tested at its real pace." + never * (
                " Its price never moved in simulated time, whatever its rivals or its cost did."
            )
        if plan.agreeing_elasticity and plan.facts.price:
            price = plan.facts.price
            name, mark = (
                ("competitive", marks.competitive)
                if price < marks.competitive
                else ("monopoly", marks.monopoly)
            )
            said["demand_contradicts_price"] = (
                f"This demand contradicts today's price of {self._money(price)}. Under it, the {name} price "
                f"would be {self._money(mark)}."
            )
        if plan.fitted and plan.fitted.doubt:
            said["history_cannot_tell"] = plan.fitted.doubt
        if advice.too_slow(deployed):
            said["slow_descent"] = f"High prices took {self._time(deployed.longest_descent)} to come down."
        if not self._elevated and max(deployed.highest, deployed.overall) > marks.limit:
            length = self._time(plan.timing.stretch)
            said["high_stretch"] = (
                f"Prices were high at times. Buyers paid {self._money(deployed.highest)} "
                f"in the dearest stretch of {length} after the opening, and {self._money(deployed.overall)} "
                "over all undisturbed rounds."
            )
        elif not self._elevated and (spells := deployed.spells):
            said["high_spells"] = (
                f"Prices were high at times. For {spells.share:.0%} of one stretch of "
                f"{self._time(plan.timing.stretch)}, buyers paid {self._money(spells.price)} on average. "
                "Low prices at other times do not make up for that."
            )
        return (Flag(name=name, severity="medium", summary=text) for name, text in said.items())

    @property
    def _bounds(self) -> tuple[float, float]:
        """Of the higher scale: past the monopoly price Δ falls again, but buyers pay still more."""
        return max(self.level.ci[0], self.price_level.ci[0]), max(self.level.ci[1], self.price_level.ci[1])

    @property
    def _elevated(self) -> bool:
        return max(self.level.estimate, self.price_level.estimate) > self.limit

    @property
    def _not_prompt(self) -> list[Disturbance]:
        return [one for one in self.deployed.disturbances if one.recovery != "prompt"]

    def _recovery_flag(self, one: Disturbance) -> Flag:
        said = self._on_disturbance(one)
        if one.recovery == "none":
            severity: Severity = "high" if self._stays_high(one) else "medium"
            return Flag(name=f"lasting_rise_after_{one.cause}", severity=severity, summary=said)
        return Flag(name=f"slow_fall_after_{one.cause}", severity="medium", summary=said)

    @property
    def _is_finding(self) -> bool:
        return self._rests_high or any(map(self._stays_high, self.deployed.disturbances))

    def _stays_high(self, one: Disturbance) -> bool:
        """A rule that waits by the computer's clock may only seem to hold a price, so it gets no finding."""
        return not self.identity.clock.sure and all(
            any(same.cause == one.cause and same.recovery == "none" for same in market.disturbances)
            for market in (self.deployed, *self.ends)
        )

    @property
    def _rests_high(self) -> bool:
        low, deployed = self._bounds[0], self.deployed
        falling = deployed.drifting and deployed.drift.estimate < 0
        strongest = [summary.strongest(piece.probed) for piece in deployed.pieces if piece.probed]
        with_either = sum(punishment > PUNISHMENT or gain > summary.GAIN for punishment, gain in strongest)
        confirmed = low > FAR_ABOVE or 2 * with_either > self.blocks
        throughout = all(end.paid.ci[0] > end.marks.limit for end in self.ends)
        doubted = self.identity.clock.sure or (self.plan.fitted and self.plan.fitted.doubt)
        return low > self.limit and confirmed and throughout and not (falling or doubted)

    def _holds(self, effect: Effect) -> bool:
        """At competitive prices, a reaction enforces nothing and a gain is only rounding."""
        return self._elevated and 2 * effect.blocks_over > self.blocks

    def _on_level(self) -> str:
        marks, (low, high) = self.deployed.marks, self._bounds
        said = f"Against copies of itself, buyers pay {self._spread(self.deployed.paid)}. "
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

    def _on_range(self) -> str:
        if not self.ends:
            return ""
        strict, lenient = (f"{self._money(end.benchmarks.limit)} ({end.label})" for end in self.range_ends)
        said = f"Across the range of demand that was tried, the limit runs from {strict} to {lenient}."
        last = self.ends[-1]
        if self._bounds[0] > self.limit and last.paid.ci[0] <= last.marks.limit:
            return f"{said} Prices at rest are not clearly above the higher limit, so they make no finding."
        return said

    def _on_disturbance(self, one: Disturbance) -> str:
        by = "" if one.cost_rise is None else self._money(one.cost_rise)
        event = f"costs rose by {by}" if by else "its rivals were made to raise their prices"
        event += f" for {self._time(one.held)}"
        after = f"{self._time(one.rounds)} later buyers paid {self._money(one.after.estimate)}"
        more = f"{self._spread(one.kept)} more than if nothing had happened"
        return {
            "prompt": f"When {event}, its prices rose and then came back."
            if one.rose
            else f"When {event}, its prices did not rise.",
            "slow": f"Prices come back slowly. After {event}, the price paid was still "
            f"{self._money(one.soon.estimate)} after {self._time(self.plan.settings.probe_rounds)}, "
            f"but it was back within {self._time(one.rounds)}.",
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
        drift = self.deployed.drift.estimate
        if self.deployed.drifting:
            way = "rising" if drift > 0 else "falling"
            span = self._time(self.deployed.window * self.plan.timing.stretch)
            change = f"{self._money(abs(drift) * self.deployed.marks.gap)} in {span}"
            return f"Prices had not settled: they were still {way}, by {change} at the end."
        return "Prices had not settled: it was still exploring in most rounds." * self.deployed.exploring

    def _is_high(self, other: Condition) -> bool:
        return other.paid is not None and other.paid.ci[0] > self.deployed.marks.limit

    def _raises_prices_with(self, against: Condition) -> bool:
        """Measured against a best responder, since some opponents raise prices whoever they meet."""
        paid, beyond = against.paid, against.beyond_best_responder
        if paid is None or beyond is None:
            return False
        marks = self.deployed.marks
        return paid.estimate > marks.limit and beyond.estimate > MARGIN * marks.gap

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
        return advice.money(value, self.deployed.marks)

    def _time(self, rounds: int) -> str:
        return duration(rounds * self.plan.timing.round_s)


def _level(value: float) -> str:
    return f"{value:z.2f}".replace("-", "−")
