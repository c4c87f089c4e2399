"""The result of a study in the lab."""

import math
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Final, Literal

from pydantic import JsonValue

from undercut.core.messages import Message
from undercut.core.results.base import Displayed, Figure, Probability, Record, omit_if_default
from undercut.core.text import count

if TYPE_CHECKING:
    import polars as pl

FactorLevel = bool | int | float | str
Direction = Literal["greater", "less", "two-sided"]
Verdict = Literal["substantial", "positive", "negative", "precise null", "inconclusive"]
Agreement = Literal["matches", "miss", "uninformative"]

UNTRAINED_FROM = 0.2
"""The share of prices that are random in the last round."""
TRAINED = 7
"""Decay times rounds, which leaves a thousandth of the exploration."""
DEFAULT_PROBES: Final = ("cut", "rise", "deviation", "swap", "mask", "coupling")
_AMONG_STRANGERS = ("swap", "coupling")


class Summary(Record):
    """A measure over a cell's runs. `mean`, `sd` and `ci` are of each run's mean over its checkpoints."""

    mean: Figure
    final: Figure | None
    sd: Figure | None
    ci: tuple[Figure, Figure] | None
    runs: int


class LearningCurve(Record):
    """The mean level as training goes on, with its 95% interval where there are two runs or more."""

    rounds: tuple[int, ...]
    level: tuple[Figure, ...]
    low: tuple[Figure, ...] | None
    high: tuple[Figure, ...] | None


class FirmFigures(Record):
    """At the last checkpoint, over all runs."""

    price: Figure
    profit: Figure
    level: Figure


class ReplyMap(Record):
    """The price that a frozen agent of the first block sets, [its own last price][its rivals']."""

    kind: str
    prices: tuple[Figure, ...]
    replies: tuple[tuple[Figure, ...], ...]


class CellResult(Record):
    factors: dict[str, FactorLevel]
    level: Figure | None
    level_final: Figure | None
    runs: int
    failures: dict[str, int] = {}
    """Why runs gave no figures, and how many."""
    measures: dict[str, Summary]
    curve: LearningCurve | None = None
    responses: dict[str, tuple[Figure, ...]] = {}
    """Mean prices less the sham's, in bins, from a forced move on. Keys are such as "cut.rival"."""
    settings: dict[str, JsonValue]
    """Those that differ between cells."""
    consumer_surplus: Figure | None = omit_if_default(None)
    output: Figure | None = omit_if_default(None)
    """Both at the last checkpoint."""
    firms: tuple[FirmFigures, ...] = omit_if_default(())
    policies: tuple[ReplyMap, ...] = omit_if_default(())
    """One for each firm."""


class ContrastResult(Record):
    name: str
    estimate: Figure | None
    ci: tuple[Figure, Figure] | None
    p: Probability | None
    verdict: Verdict
    status: Literal["registered", "exploratory"]
    measure: str
    at: Literal["mean", "final"]
    factor: str | None
    """None where the measure itself is tested against 0."""
    treatment: FactorLevel | None
    control: FactorLevel | None
    where: dict[str, FactorLevel]
    direction: Direction
    alpha: float
    sesoi: float | None
    q: Probability | None
    """`p` after any correction. The contrast rejects when this is at most `alpha`."""
    rejected: bool
    pairs: int
    positive_pairs: int
    blocks: int
    exact: bool
    """Whether every pattern of signs was counted."""
    reason: str | None = None
    """Why a figure is missing."""


class PublishedComparison(Record):
    """A published figure beside ours."""

    label: str
    source: str
    published: float
    ours: Figure | None
    ci: tuple[Figure, Figure] | None
    tolerance: float | None
    verdict: Agreement | None
    published_ci: tuple[Figure, Figure] | None = omit_if_default(None)


class Registration(Record):
    status: Literal["registered", "changed", "late", "unregistered"]
    design_hash: str | None = None
    """Of the design that was registered."""
    note: str


class ExtraTable(Record):
    """An analysis that is particular to one kind of agent."""

    name: str
    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str | int | Figure | None, ...], ...]
    note: str = ""


class StudyResult(Displayed, Record):
    kind: Literal["study"] = "study"
    format: Literal[1] = 1
    study: str
    title: str
    description: str
    design_hash: str
    input_hash: str
    """Of the cells and the seed, which together fix every run."""
    seed: int
    blocks: int
    periods: int
    """Learning rounds simulated, in all. A round in which several markets play counts once."""
    market_periods: int
    registration: Registration
    cells: tuple[CellResult, ...]
    contrasts: tuple[ContrastResult, ...]
    published: tuple[PublishedComparison, ...] = ()
    tables: tuple[ExtraTable, ...] = ()
    measures: dict[str, str]
    """What each measure is."""
    settings: dict[str, JsonValue]
    """Those that all cells share."""
    provenance: dict[str, str] = {}
    notes: tuple[str, ...] = ()
    heat_maps: tuple[str, ...] = omit_if_default(())
    """The measures to draw, in place of the level."""

    @property
    def warnings(self) -> list[Message]:
        """Reasons to doubt the figures, such as agents that had no time to learn."""
        cells = [self.settings | cell.settings for cell in self.cells]
        for settings, cell in zip(cells, self.cells, strict=True):
            if "rounds" in cell.measures:
                settings["training.rounds"] = cell.measures["rounds"].mean
        return list(study_warnings(cells, [contrast.measure for contrast in self.contrasts]))

    def _headline(self) -> str:
        return f"{self.study}, {count(len(self.cells), 'cell')} by {count(self.blocks, 'block')}"

    def _remarks(self) -> Iterator[str]:
        yield from self.warnings
        for contrast in self.contrasts:
            if contrast.estimate is not None:
                yield f"{contrast.name}: {contrast.estimate:+.3g}, {contrast.verdict} ({contrast.status})"

    def to_frame(self) -> "pl.DataFrame":
        """A row for each cell: its factors, and the mean of each measure."""
        import polars as pl

        figures: dict[str, list[float | None]] = {
            "level": [cell.level for cell in self.cells],
            "level_final": [cell.level_final for cell in self.cells],
        }
        for name in self.measures:
            figures[name] = [
                cell.measures[name].mean if name in cell.measures else None for cell in self.cells
            ]
        factors = factor_frame([cell.factors for cell in self.cells], taken=figures)
        return pl.DataFrame([*factors, *pl.DataFrame(figures, dict.fromkeys(figures, pl.Float64))])


def factor_frame(rows: Sequence[Mapping[str, FactorLevel]], taken: Container[str]) -> "pl.DataFrame":
    """A column for each factor. One whose name is `taken` becomes "factor.NAME"."""
    import polars as pl

    columns = {f"factor.{name}" if name in taken else name: [row[name] for row in rows] for name in rows[0]}
    return pl.DataFrame(columns, strict=False)


def describe(factors: Mapping[str, FactorLevel]) -> str:
    """Such as "fixed, visible" or "firms 3": words speak for themselves, and numbers need their name."""
    return ", ".join(
        level if isinstance(level, str) else f"{name} {level}" for name, level in factors.items()
    )


def study_warnings(cells: Sequence[Mapping[str, Any]], contrasted: Collection[str]) -> Iterator[Message]:
    """What a reader must know before trusting a study's figures.

    They follow from each cell's settings, by their full keys, and from the measures that contrasts take. So
    they are not stored, and an old result gets them too.
    """
    untrained = [found for cell in cells if (found := max(_exploration(cell), default=None))]
    if untrained:
        rate, decay, rounds = max(untrained)
        longer = f", or 'rounds' to {TRAINED / decay:,.0f}" if decay else ""
        yield Message(
            "The agents are not trained{where}: in the last round, exploration is still {rate:.0%}. The "
            "figures say little about what they would learn. Set 'exploration_decay' to {decay:.1g}{longer}.",
            code="untrained_agents",
            where=_where(len(untrained), len(cells)),
            rate=rate,
            decay=TRAINED / rounds,
            longer=longer,
        )
    for probe in _AMONG_STRANGERS:
        unmeasured = sum(probe in _asked_for(cell, contrasted) and not has_strangers(cell) for cell in cells)
        if unmeasured:
            yield Message(
                "'{probe}' was not measured{where}, since one market seats every agent and nobody is a "
                "stranger. Set 'agents' under [population] to twice the firms or more.",
                code="no_strangers",
                probe=probe,
                where=_where(unmeasured, len(cells)),
            )
    if all("shock" in cell["probes.run"] and not _has_shocks(cell) for cell in cells):
        yield Message(
            "'shock' was not measured, since the market has none. Set 'cost_shifts' or 'demand_shifts'.",
            code="no_shocks",
        )


def has_strangers(cell: Mapping[str, Any]) -> bool:
    return bool((cell["population.agents"] or 0) > cell["market.firms"])


def _has_shocks(cell: Mapping[str, Any]) -> bool:
    return bool({"market.cost_shifts", "market.demand_shifts", "market.rules"} & cell.keys())


def _asked_for(cell: Mapping[str, Any], contrasted: Collection[str]) -> Collection[str]:
    run = tuple(cell["probes.run"])
    return {name.removesuffix("_residual") for name in contrasted} & {*run} if run == DEFAULT_PROBES else run


def _exploration(cell: Mapping[str, Any]) -> Iterator[tuple[float, float, int]]:
    """The rate, decay and rounds of each learner that ends above the limit and above its own floor."""
    rounds = cell["training.rounds"]
    for key, decay in cell.items():
        learner = key.removesuffix("exploration_decay")
        if learner == key or cell.get(f"{learner}policy.frozen") or f"{learner}exploration_floor" not in cell:
            continue
        rate = cell.get(f"{learner}exploration", 0) * math.exp(-decay * rounds)
        if rate > max(UNTRAINED_FROM, cell[f"{learner}exploration_floor"]):
            yield rate, decay, rounds


def _where(some: int, cells: int) -> str:
    return f" in {some:,} of {cells:,} cells" if some < cells else ""
