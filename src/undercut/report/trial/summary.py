"""A trial in words and tables, for the terminal and for the report's first page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from undercut.agents.conformance import Conformance
from undercut.core.errors import InputError
from undercut.core.results.base import Estimate, Outcome
from undercut.core.results.trial import Benchmarks, Condition, Disturbance, Lever, Timing, TrialResult
from undercut.core.text import count, decimals, duration
from undercut.core.withdrawn import refuse_withdrawn
from undercut.report.audit.words import OUTCOMES, short
from undercut.report.document import Badge, Block, Bullets, Cell, Code, Facts, Paragraph, Table, Tiles
from undercut.report.formats import amount, listing, number, percent, with_interval
from undercut.report.terminal import print_summary

TITLES: dict[Outcome, str] = {
    "certificate": "Trial Certificate",
    "inconclusive": "Inconclusive Trial Report",
    "findings": "Trial Findings Report",
}
VERDICTS: dict[Outcome, str] = {
    "certificate": (
        "In a simulated market, copies of this algorithm competed: prices came to rest no higher than "
        "competition explains. That holds only for the code, market and conditions named here, and this "
        "certificate has no legal force."
    ),
    "inconclusive": (
        "This trial did not establish that copies of the algorithm would keep prices high, so it makes no "
        "finding. But the algorithm did not meet every condition for a certificate."
    ),
    "findings": (
        "In a simulated market, copies of this algorithm kept prices above what competition explains. A "
        "finding describes how the software behaved in that simulation. It does not establish an agreement "
        "or an offence."
    ),
}


CAUSES = {"rivals": "Rivals raise their prices", "cost": "Costs rise, then fall back"}
RECOVERIES = {
    "prompt": Badge("Yes", "good"),
    "slow": Badge("Slowly", "caution"),
    "unfinished": Badge("Not yet", "caution"),
    "unclear": Badge("Unclear", "caution"),
    "none": Badge("No", "alert"),
}
EFFECTS = {
    "lowers": Badge("Lowers it", "good"),
    "raises": Badge("Raises it", "caution"),
    "none": Badge("No effect"),
    "unclear": Badge("Unclear"),
}
_STATUSES = {
    "pass": Badge("Pass", "good"),
    "warning": Badge("Warning", "caution"),
    "fail": Badge("Fail", "alert"),
}


def _probe_tiles(result: TrialResult) -> list[tuple[str, str]]:
    def answer(holds: bool) -> str:
        return "Not testable" if result.probes is None else "Yes" if holds else "No"

    return [
        (answer(result.punishes), "Does it punish a price cut?"),
        (answer(result.profitable_deviation), "Would a price cut pay?"),
    ]


def with_spread(figure: Estimate, show: Callable[[float], str] = number) -> str:
    """An algorithm that leaves nothing to chance has intervals of no width, which are left out."""
    return show(figure.estimate) if show(figure.ci[0]) == show(figure.ci[1]) else with_interval(figure, show)


def condition_name(condition: Condition | Lever) -> str:
    return f"{condition.matching.capitalize()} partners, rivals {condition.rival}"


def _amounts(values: Sequence[float]) -> str:
    """One figure, or the range where firms differ."""
    return " to ".join(dict.fromkeys((amount(min(values)), amount(max(values)))))


@dataclass(frozen=True)
class PricesPaid:
    """A result's figures in money."""

    result: TrialResult
    paid: Estimate
    marks: Benchmarks
    timing: Timing

    @classmethod
    def of(cls, result: TrialResult) -> "PricesPaid":
        refuse_withdrawn(result.method)
        if result.paid is None or result.benchmarks is None or result.timing is None:
            raise InputError("This trial's result lacks the price paid.", code="incomplete_result")
        return cls(result, result.paid, result.benchmarks, result.timing)

    @property
    def decimals(self) -> int:
        return decimals(self.marks.monopoly)

    def money(self, value: float) -> str:
        return number(value, self.decimals)

    def spread(self, figure: Estimate | None, signed: bool = False) -> str:
        if figure is None:
            return ""
        return with_spread(figure, lambda value: number(value, self.decimals, signed))

    def time(self, rounds: int) -> str:
        return duration(rounds * self.timing.round_s)

    def scope(self) -> list[tuple[str, Cell]]:
        result, timing = self.result, self.timing
        agent, market = result.agent, result.market
        version = f", version {short(agent.version)}" if agent.version else ""
        parameters = f", with {short(listing(agent.parameters))} set" if agent.parameters else ""
        low, high = map(amount, market.price_range)
        return [
            ("Algorithm", f"{short(agent.name)}{version}{parameters}"),
            (
                "Market",
                f"{len(market.costs)} firms with {market.demand} demand, a cost of {_amounts(market.costs)} "
                f"and prices from {low} to {high}. Competitive price {_amounts(market.nash)}; monopoly price "
                f"{_amounts(market.monopoly)}.",
            ),
            ("Demand", " ".join([market.basis, *self._fit()])),
            (
                "Condition",
                f"{condition_name(result.conditions[0])}. In each of {result.settings['blocks']:,} "
                f"repetitions, it ran for at least {self.time(timing.warm_up)} and was then scored for "
                f"{self.time(timing.scored)}. A round is {self.time(1)}.",
            ),
        ]

    def _fit(self) -> list[str]:
        if not (fitted := self.result.fitted):
            return []
        elasticity, diversion = (with_interval(one, number) for one in (fitted.elasticity, fitted.diversion))
        periods = count(fitted.periods, "period")
        return [f"Over {periods}, elasticity is {elasticity} and diversion is {diversion}.", *fitted.notes]

    def range_table(self) -> Table:
        rows: list[list[Cell]] = [
            [
                end.label.capitalize(),
                *map(self.money, (end.benchmarks.competitive, end.benchmarks.limit)),
                self.spread(end.paid),
                Badge("Yes", "good") if end.clears else Badge("No", "caution"),
            ]
            for end in self.result.demand_range
        ]
        return Table(["Demand", "Competitive price", "Limit", "Price paid", "Would its prices pass?"], rows)

    def headline(self) -> str:
        paid, low, high = map(self.money, (self.paid.estimate, self.marks.competitive, self.marks.monopoly))
        said = f"Buyers pay {paid}, against {low} under competition and {high} under monopoly."
        if lasting := [one.after.estimate for one in self._lasting()]:
            return f"{said} After a passing rise they pay {self.money(max(lasting))}."
        return said

    def tiles(self) -> Tiles:
        worst = max(
            (one.recovery for one in self.result.disturbances), key=list(RECOVERIES).index, default=None
        )
        low, paid = self.marks.competitive, self.paid.estimate
        # With no cost and one good, the competitive price is zero.
        over = percent(paid / low - 1, 1, signed=True) if low else number(paid, self.decimals, signed=True)
        back = RECOVERIES[worst].text if worst else "Not testable"
        rests_low = paid <= self.marks.limit or worst not in (None, "prompt")
        return Tiles(
            [
                (over, "Price paid, against the competitive price"),
                *[(back, "Do prices come back after a passing rise?")] * rests_low,
                *_probe_tiles(self.result),
            ]
        )

    def reasons(self) -> list[Bullets]:
        result = self.result
        return [
            Bullets(result.reasons, "Why"),
            Bullets(result.needed, "What would settle it"),
            Bullets(self._remedies(), "What lowers the price"),
            Bullets(self._ways_back(), "What brings it back after a rise"),
            Bullets(self._levers("raises"), "What raises it"),
        ]

    def conditions_table(self) -> Table:
        changes: list[list[Cell]] = [["", "As deployed"]]
        changes += [
            [self.spread(lever.paid_change, signed=True), EFFECTS[lever.effect]]
            for lever in self.result.levers
        ]
        rows = [
            [condition_name(one), self.spread(one.paid), *change, with_spread(one.level)]
            for one, change in zip(self.result.conditions, changes, strict=True)
        ]
        columns = ["Against copies of itself", "Price paid", "Change", "Effect", "Profit level"]
        at_rest = "These prices are at rest, with no passing rise. " * bool(self._lasting())
        return Table(columns, rows, note=(at_rest + _shortened(self.result)).strip())

    def opponents_table(self) -> Table:
        opponents = self.result.opponents
        compared = any(one.beyond_best_responder for one in opponents)
        rows = [
            [
                short(str(one.opponent)),
                self.spread(one.paid),
                *[self.spread(one.beyond_best_responder, signed=True)] * compared,
                *map(self.money, (one.price, one.rival_price)),
                *map(amount, (one.profit, one.rival_profit)),
            ]
            for one in opponents
        ]
        firms = ["Own price", "Rival's price", "Own profit", "Rival's profit"]
        return Table(["Opponent", "Price paid", *["Beyond a best responder"] * compared, *firms], rows)

    def disturbances_table(self) -> Table:
        rows: list[list[Cell]] = [
            [
                CAUSES[one.cause],
                self.spread(one.rise, signed=True),
                self.spread(one.kept, signed=True),
                RECOVERIES[one.recovery] if one.rose or one.recovery != "prompt" else Badge("Did not rise"),
            ]
            for one in self.result.disturbances
        ]
        note = (
            f"The change afterwards is a mean over the last stretch of {self.time(self.timing.stretch)} "
            "that was watched. Watching stops once the price paid is back down."
        )
        columns = ["Disturbance", "Change while it lasts", "Change afterwards", "Back down?"]
        return Table(columns, rows, note=note)

    def _lasting(self) -> list[Disturbance]:
        return [one for one in self.result.disturbances if one.recovery == "none"]

    def _remedies(self) -> list[str]:
        """For prices at rest."""
        result = self.result
        if result.outcome == "certificate" or not result.levers or self.paid.estimate <= self.marks.limit:
            return []
        unclear = " for certain. More repetitions would tell" * any(
            lever.effect == "unclear" for lever in result.levers
        )
        return self._levers("lowers") or [f"No change that was tried lowers it{unclear}."]

    def _ways_back(self) -> list[str]:
        """Where prices rest high, their coming back to that is no remedy."""
        levers = zip(self.result.levers, self.result.conditions[1:], strict=True)
        tried = [(lever, one.paid) for lever, one in levers if lever.recoveries and one.paid]
        if not (tried and self._lasting()):
            return []
        return [
            f"{condition_name(lever)}: buyers pay {self.money(paid.estimate)}, and no rise stays."
            for lever, paid in tried
            if {*lever.recoveries.values()} == {"prompt"} and paid.estimate <= self.marks.limit
        ] or ["No change that was tried brings it back to a competitive price."]

    def _levers(self, effect: str) -> list[str]:
        pairs: zip[tuple[Lever, Condition]] = zip(self.result.levers, self.result.conditions[1:], strict=True)
        return [
            f"{condition_name(lever)}: to {self.money(one.paid.estimate)}, a change of "
            f"{self.spread(lever.paid_change, signed=True)}."
            for lever, one in pairs
            if lever.effect == effect and one.paid
        ]


def _shortened(result: TrialResult) -> str:
    fewest = min(one.rounds for one in (*result.conditions, *result.opponents))
    if fewest == result.conditions[0].rounds:
        return ""
    return f"It has no freeze(), so some of its other runs were scored after only {fewest:,} rounds."


def print_trial(result: TrialResult, document_hash: str | None, out: Path | None) -> None:
    prices = PricesPaid.of(result)
    facts = prices.scope()
    if document_hash and out:
        facts += [("Document hash", Code(document_hash)), ("Written to", Code(str(out)))]
    blocks: list[Block] = [Paragraph(prices.headline()), Paragraph(VERDICTS[result.outcome])]
    blocks += [*prices.reasons(), prices.conditions_table(), prices.opponents_table()]
    print_summary(Badge(TITLES[result.outcome], OUTCOMES[result.outcome].tone), [*blocks, Facts(facts)])


def print_conformance(conformance: Conformance) -> None:
    requirements = conformance.requirements
    verdict = "is ready for a trial" if conformance.passed else "is not ready for a trial"
    print_summary(
        Badge(f"{conformance.agent} {verdict}", "good" if conformance.passed else "alert"),
        [
            Table(["Requirement", "Result"], [[one.name, _STATUSES[one.status]] for one in requirements]),
            Bullets([f"{one.name}: {one.problem}" for one in requirements if one.problem]),
        ],
    )
