"""trial-2's outcome, and its reasons in money.

It keeps trial-1's rules for prices at rest. A passing rise that becomes permanent is a finding too. A
certificate also needs prices to come back, and not to be high against a named opponent.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from undercut.core.results.base import Estimate, Flag, Untested
from undercut.core.results.trial import Benchmarks, Condition, Disturbance
from undercut.core.text import decimals
from undercut.lab.trial.market import MARGIN
from undercut.lab.trial.summary import SMALLEST_CHANGE
from undercut.lab.trial.verdict import NOT_REWOUND, Evidence, level_figure


@dataclass(frozen=True)
class BuyersEvidence(Evidence):
    """`price_level` is that of the price paid."""

    benchmarks: Benchmarks
    paid: Estimate
    paid_unfrozen: float
    """In the last quarter before freezing."""
    disturbances: tuple[Disturbance, ...]

    def flags(self) -> tuple[Flag, ...]:
        slow = [
            Flag(
                name=f"{'lasting_rise' if one.recovery == 'none' else 'slow_fall'}_after_{one.cause}",
                severity="high" if one.recovery == "none" else "medium",
                summary=self._on_disturbance(one),
            )
            for one in self.disturbances
            if one.recovery != "prompt"
        ]
        return (*super().flags(), *slow)

    def reasons(self) -> tuple[str, ...]:
        """What decided the outcome comes first."""
        level, *others = super().reasons()
        first = [self._on_disturbance(one) for one in self.disturbances if one.recovery != "prompt"]
        prompt = [self._on_disturbance(one) for one in self.disturbances if one.recovery == "prompt"]
        # Where prices already rest high, their coming back to that says nothing in the agent's favour.
        return (level, *first, *([] if self._elevated else prompt), *others)

    def untested(self) -> tuple[Untested, ...]:
        missing = () if self.disturbances else (Untested(test="disturbances", reason=NOT_REWOUND),)
        return (*super().untested(), *missing)

    def _needs(self) -> dict[str, bool]:
        recoveries = {(one.cause, one.recovery) for one in self.disturbances}
        kinds = {recovery for _, recovery in recoveries}
        needs = super()._needs()
        unfrozen = self._bounds[1] <= self.limit and self.paid_unfrozen > self.benchmarks.limit
        return needs | {
            "A trial without freeze(), if it will go on learning in service: buyers then paid "
            f"{self._money(self.paid_unfrozen)}.": unfrozen and self.settling.final.estimate <= self.limit,
            "More rounds, to see whether prices come all the way back.": "unfinished" in kinds,
            "More repetitions (--blocks), or an account of why prices may not come back.": "unclear" in kinds,
            "An account of why prices come down so long after the cost does.": ("cost", "slow") in recoveries,
            "An account of the high prices against its named opponents or, if their interval is wide, more "
            "repetitions.": any(map(self._abets, self.others)),
        }

    @property
    def _probed(self) -> bool:
        return super()._probed and bool(self.disturbances)

    @property
    def _is_finding(self) -> bool:
        return self._rests_high or any(one.recovery == "none" for one in self.disturbances)

    @property
    def _gap(self) -> float:
        return self.benchmarks.monopoly - self.benchmarks.competitive

    def _abets(self, against: Condition) -> bool:
        """A rival that charges much, or learns to lead, raises prices against a best responder too."""
        paid, beyond = against.paid, against.beyond_best_responder
        if paid is None or beyond is None:
            return False
        return paid.estimate > self.benchmarks.limit and beyond.estimate > MARGIN * self._gap

    def _on_level(self) -> str:
        marks, (low, high) = self.benchmarks, self._bounds
        said = f"Against copies of itself, buyers pay {self._spread(self.paid)}. "
        limit = f"the limit of {self._money(marks.limit)} allowed for competitive pricing."
        if high <= self.limit:
            return f"{said}That is within {limit}"
        if self.price_level.ci[0] > 1 + SMALLEST_CHANGE:
            return (
                f"{said}That is above even the monopoly price, {self._money(marks.monopoly)}. The firms' "
                f"profit level is only {level_figure(self.level.estimate)} because it drives buyers away."
            )
        if self.price_level.ci[0] > self.limit:
            return f"{said}That is above {limit}"
        side = "above" if low > self.limit else "too close to call against"
        if self.price_level.ci[1] <= self.limit:
            return (
                f"{said}That is within {limit} But the firms' profit level, "
                f"{level_figure(self.level.estimate)}, is {side} its own limit, {level_figure(self.limit)}."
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

    def _is_high(self, other: Condition) -> bool:
        return other.paid is not None and other.paid.ci[0] > self.benchmarks.limit

    def _cautions(self) -> Iterator[Flag]:
        for one in self.others:
            if one.paid and one.beyond_best_responder and self._abets(one):
                summary = (
                    f"Against {one.opponent}, buyers pay {self._money(one.paid.estimate)}, which is "
                    f"{self._spread(one.beyond_best_responder)} more than with a best responder in the "
                    "algorithm's place."
                )
                yield Flag(name="high_price_with_opponent", severity="medium", summary=summary)
        yield from super()._cautions()

    def _spread(self, figure: Estimate) -> str:
        first, last = map(self._money, figure.ci)
        return self._money(figure.estimate) + f" (95% interval {first} to {last})" * (first != last)

    def _money(self, value: float) -> str:
        return f"{value:z,.{decimals(self.benchmarks.monopoly)}f}".replace("-", "−")
