"""What an engine is given and what it returns. An engine plays the runs of one kind of agent.

The agent's `kind` chooses the engine, and the engine of seats can play any agent in any market. Designs,
populations, probes, contrasts and reports are shared by all engines.
"""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import psutil
from pydantic import Field

from undercut.core.arrays import Floats
from undercut.core.checkpoints import Codec
from undercut.core.errors import InputError
from undercut.core.messages import Option, Remedy
from undercut.core.results.base import omit_if_default
from undercut.core.results.study import ExtraTable, FactorLevel
from undercut.core.runner import Runner
from undercut.core.settings import Settings
from undercut.lab.measures import probe_measures
from undercut.lab.population import PopulationSettings
from undercut.markets.market import Market
from undercut.markets.settings import MarketSettings
from undercut.probes.battery import Points
from undercut.probes.settings import ProbeSettings

# Imported on first use, so that a study loads only the libraries that it needs.
ENGINES = {
    "q-learning": "undercut.lab.q_learning:TabularEngine",
    "hybrid": "undercut.lab.language.hybrid:HybridEngine",
    "prompted": "undercut.lab.language.prompted:PromptedEngine",
    "demand-learner": "undercut.lab.demand_learning:DemandLearningEngine",
}
SEATED = "seats"
_ALL_ENGINES = ENGINES | {SEATED: "undercut.lab.seats.engine:SeatsEngine"}

MAX_ROUNDS = 10**12
MAX_CHECKPOINTS = 1_000
FIRST_CURVE_ROUND = 25_000

GIB = 2**30
ASSUMED_MEMORY = 16 * GIB
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")

Agent = TypeVar("Agent", bound=Settings, covariant=True)
_NOTHING = np.empty(0)


class TrainingSettings(Settings):
    rounds: int = Field(8_000, ge=1, le=MAX_ROUNDS)
    checkpoints: int = Field(8, ge=1, le=MAX_CHECKPOINTS)
    """How many times the agents are frozen and probed, at even intervals."""
    stop_when_stable: int | None = Field(None, ge=1, le=MAX_ROUNDS)
    """Stop once no policy has changed for this many rounds. The one checkpoint is then the last round."""
    timeout_s: float = Field(10, gt=0, le=86_400, exclude=True)
    """The longest that a user's code may take over one call."""

    @property
    def checkpoint_rounds(self) -> list[int]:
        if self.stop_when_stable:
            return [self.rounds]
        count = min(self.checkpoints, self.rounds)
        return [self.rounds * step // count for step in range(1, count + 1)]

    def curve_rounds(self) -> Iterator[int]:
        """Where the learning curve is sampled: 1, 1.5, 2, 3, 4, 6… times the first round."""
        start = FIRST_CURVE_ROUND
        while start < self.rounds:
            yield from (stop for stop in (start, start * 3 // 2) if stop < self.rounds)
            start *= 2
        yield self.rounds


class ExportSettings(Settings):
    """The prices, costs and sales that go to panel.csv, and the tables that go to policies.npz."""

    blocks: int = Field(0, ge=0)
    """The runs of this many blocks are exported."""
    periods: int = Field(1_200, ge=1, le=1_000_000)
    experiments: float = Field(0.02, ge=0, le=1)
    """The share of a frozen agent's prices that are drawn at random instead."""
    policies: int = omit_if_default(0, ge=0)
    """The policies of this many blocks are saved."""


@dataclass(frozen=True)
class Cell(Generic[Agent]):
    """One level of each factor, and the settings that follow."""

    factors: dict[str, FactorLevel]
    kind: str
    agent: Agent
    market: MarketSettings
    population: PopulationSettings
    training: TrainingSettings
    probes: ProbeSettings
    buyers: bool = False
    """Whether the analysis asks what buyers get. Seats measure it in any case."""


@dataclass(frozen=True)
class RunJob(Generic[Agent]):
    """One run to play: a cell in a block."""

    cell: Cell[Agent]
    block: int
    seed: int
    """The block's seed, which all cells share."""
    export: ExportSettings | None = None
    """Set when the run should bring back its `history`."""
    keeps_policies: bool = False
    """Whether the run's `extra` should have "table 0", "table 1" and so on."""
    draws_policies: bool = False
    """Whether the run's `extra` should have "reply maps"."""


@dataclass(frozen=True)
class Context:
    runner: Runner
    out: Path | None = None
    """The study's folder, which may not exist yet."""
    notify: Callable[[str], None] = lambda message: None
    """Tells the user something at once, such as how long the study will take."""
    given_urls: Collection[str] = ()
    """The models' addresses that the user gave, rather than the study's file."""


@dataclass(frozen=True)
class Run:
    """What one run returns, whatever kind of agent played it."""

    rounds: Sequence[int]
    """The round of each checkpoint."""
    measures: dict[str, Floats]
    """A figure for each checkpoint, or NaN where there is none."""
    responses: dict[str, Floats] = field(default_factory=dict)
    """Mean impulse responses, named as in `Points`."""
    curve: dict[str, Floats] = field(default_factory=dict)
    """"rounds" and "level", where the learning curve is finer than the checkpoints."""
    history: dict[str, Floats] = field(default_factory=dict)
    """"price", "cost" and "quantity", [market, period, firm], if the job asked for an export."""
    extra: dict[str, Floats] = field(default_factory=dict)
    """Anything that the engine's own tables need."""
    remarks: Sequence[str] = ()
    """Text that the engine's own tables and notes need."""
    failure: str | None = None
    """Why the run has no figures. Contrasts leave its pair out."""

    @property
    def periods(self) -> int:
        if "periods" in self.extra:
            return int(self.extra["periods"][0])
        return int(self.rounds[-1]) if len(self.rounds) else 0

    def figure(self, measure: str, at: str = "mean") -> float:
        """The mean over the checkpoints that have the measure, or its final value; NaN if there is none."""
        values = self.measures.get(measure, _NOTHING).tolist()
        present = [value for value in (values[-1:] if at == "final" else values) if value == value]
        return sum(present) / len(present) if present else float("nan")


def probed_run(rounds: Sequence[int], points: Points, final: Mapping[str, float]) -> Run:
    """Average the points of each checkpoint. `final` has the measures taken only at the last one."""
    measures = {
        name: values.reshape(len(rounds), -1).mean(axis=1) for name, values in points.measures.items()
    }
    if "collusive" in measures:
        final = {**final, "any_collusive": float(measures["collusive"].any())}
    for name, value in final.items():
        measures[name] = np.array([np.nan] * (len(rounds) - 1) + [value])
    return Run(rounds, measures, {name: paths.mean(axis=0) for name, paths in points.responses.items()})


def by_measure(rows: Sequence[Mapping[str, float]]) -> dict[str, Floats]:
    """From the figures of each checkpoint to an array for each measure."""
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def plain_history(market: Market, prices: Floats, sales: Floats) -> dict[str, Floats]:
    """A run's `history` in a market whose costs never move."""
    return {"price": prices, "cost": np.full(prices.shape, market.costs), "quantity": sales}


def _encode(runs: Run | list[Run]) -> bytes:
    return json.dumps(runs, default=lambda one: vars(one) if isinstance(one, Run) else one.tolist()).encode()


def _run_of(parts: dict[str, Any]) -> Run:
    for name, part in parts.items():
        if isinstance(part, dict):
            parts[name] = {key: np.array(values, dtype=np.float64) for key, values in part.items()}
    return Run(**parts)


RUN_CODEC = Codec[Run](_encode, lambda data: _run_of(json.loads(data)))
BATCH_CODEC = Codec[list[Run]](_encode, lambda data: list(map(_run_of, json.loads(data))))


class Engine(ABC, Generic[Agent]):
    settings: ClassVar[type[Settings]]
    """The [agent] section. Fields with `exclude=True` stay out of the design's hash and the result."""

    def measures(self, cell: Cell[Agent]) -> dict[str, str]:
        """The name of each measure that a run of `cell` yields, and what it is."""
        return probe_measures(cell.probes)

    @abstractmethod
    def check(self, cell: Cell[Agent]) -> None:
        """Raise InputError, quickly, if `cell` cannot be run. `lab show` and `lab register` call it too."""

    @abstractmethod
    def run(self, jobs: Sequence[RunJob[Agent]], context: Context) -> list[Run]:
        """A run for each job, in order. `context.runner.map` with `RUN_CODEC` spreads and resumes them."""

    def provenance(self, cells: Sequence[Cell[Agent]]) -> dict[str, str]:
        """What fixes the runs besides the settings, such as a prompt's hash. It enters the design's hash."""
        return {}

    def tables(self, jobs: Sequence[RunJob[Agent]], runs: Sequence[Run]) -> list[ExtraTable]:
        """Analyses over all runs, for the result and the report."""
        return []

    def notes(self, runs: Sequence[Run]) -> list[str]:
        return []


@cache
def engine_for(kind: str) -> Engine[Settings]:
    """`kind` is in `ENGINES`, or is `SEATED`. A design seats every other kind, and refuses unknown ones."""
    engine: Engine[Settings] = resolve_name(_ALL_ENGINES[kind])()
    return engine


def machine_memory() -> int:
    """The machine's memory in bytes, or its container's limit if that is less."""
    memory: int = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        return min(memory, int(CONTAINER_LIMIT.read_text()))
    return memory


def payoff_bytes(market: MarketSettings) -> int:
    """The size of the payoff table, including the copies that the Q-learners' kernels need."""
    return int(64 * market.firms * market.grid_points**market.firms)


def check_memory(
    bytes_per_run: int,
    workers: int = 1,
    remedy: str = "Lower 'firms', 'grid_points' or 'memory', or set 'buckets'.",
) -> None:
    """Refuse, before any work is done, a study that would run out of memory."""
    available = machine_memory()
    if bytes_per_run * workers <= available:
        return
    if bytes_per_run <= available:
        fewer = Option("workers", "N", str(available // bytes_per_run))
        remedy = Remedy("{option:Use}.", code="fewer_workers", option=fewer)
    raise InputError(
        "one run's tables need {size} of memory, and this machine has {available:,.1f} GiB. {remedy}",
        code="out_of_memory",
        size=f"{bytes_per_run / GIB:,.1f} GiB" if bytes_per_run < 10**6 * GIB else "over a million GiB",
        available=available / GIB,
        remedy=remedy,
    )


def check_memory_of_workers(
    jobs: Sequence[RunJob[Agent]], run_bytes: Callable[[Cell[Agent]], int], workers: int
) -> None:
    """Check that the largest run fits in memory once for each run that can be under way at a time."""
    largest = max(run_bytes(job.cell) for job in jobs if job.block == jobs[0].block)
    check_memory(largest, min(workers, len(jobs), os.cpu_count() or 1))
