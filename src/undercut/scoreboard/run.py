"""A scoreboard's options, auditing every market of the chosen worlds, and adding up."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from undercut.audit.methods import METHODS
from undercut.audit.options import LivingMethod, Texts
from undercut.core.checkpoints import json_codec
from undercut.core.results.audit import MethodName
from undercut.core.results.base import Source
from undercut.core.results.scoreboard import OutcomeCurve, Score, ScoreboardResult, Total, WorldScore
from undercut.core.runner import Runner
from undercut.core.settings import Settings
from undercut.evidence.canonical import sha256_hex
from undercut.scoreboard.judge import ENOUGH_MOVES, Verdict, judge_market, watch_file
from undercut.scoreboard.rates import curve_points, part_scores, score
from undercut.scoreboard.registry import find_world, select_worlds
from undercut.scoreboard.world import World

MAX_MARKETS = 10_000
MARKETS_A_FILE = 10
MAX_SEED = 2**53 - 1

Methods = Annotated[
    tuple[LivingMethod, ...],
    BeforeValidator(lambda value: (value,) if isinstance(value, str) else value),
    AfterValidator(lambda names: tuple(dict.fromkeys(names or METHODS))),
]
MARKETS_A_BATCH = 5
POOLS = {
    "conduct": ("ordinary conduct worlds", "hard cases"),
    "level": ("ordinary level worlds", "hard cases"),
    "firms": ("ordinary worlds with firms", "hard cases with firms"),
    "generated": ("generated worlds", "hard generated worlds"),
    "real": ("real files", "hard cases on real files"),
    "watch": ("watch worlds", "hard watch worlds"),
}


class ScoreboardOptions(Settings):
    markets: int = Field(200, ge=1, le=MAX_MARKETS)
    """For each world that draws one market at a time."""
    files: int | None = Field(None, ge=1, le=MAX_MARKETS)
    """For each world that draws whole files."""
    seed: int = Field(0, ge=0, le=MAX_SEED)
    world: Texts = ()
    """Names, families or patterns. None means all."""
    method: Methods = tuple(METHODS)
    data: Path | None = None
    """The folder of real price files."""

    @property
    def files_per_world(self) -> int:
        return self.files or ceil(self.markets / MARKETS_A_FILE)


@dataclass(frozen=True)
class _Batch:
    world: str
    numbers: range
    seed: int
    methods: tuple[MethodName, ...]
    data: Path | None


def judge_worlds(options: ScoreboardOptions, runner: Runner) -> list[Verdict]:
    """By world, market and method."""
    batches = []
    for world in select_worlds(options.world, options.data):
        size, step = (options.files_per_world, 1) if world.draws_files else (options.markets, MARKETS_A_BATCH)
        batches += [
            _Batch(world.name, range(size)[first : first + step], options.seed, options.method, options.data)
            for first in range(0, size, step)
        ]
    judged = runner.map(
        "Auditing batches of markets", _judge_batch, batches, json_codec(list[Verdict]), in_python=True
    )
    return [verdict for batch in judged for verdict in batch]


def _judge_batch(batch: _Batch) -> list[Verdict]:
    world = find_world(batch.world, batch.data)
    verdicts = []
    for number in batch.numbers:
        try:
            if world.family == "watch":
                verdicts.append(watch_file(world, batch.seed, number))
            else:
                verdicts += judge_market(world, batch.seed, number, batch.methods)
        except Exception as error:
            error.add_note(f"In market {number} of the world {world.name}, with seed {batch.seed}.")
            raise
    return verdicts


def summarise(verdicts: Sequence[Verdict], options: ScoreboardOptions) -> ScoreboardResult:
    worlds = select_worlds(options.world, options.data)
    if worlds[0].family == "watch":
        options = options.model_copy(update={"method": ("undercut-3",)})

    def of(names: Sequence[str]) -> list[Verdict]:
        return [verdict for verdict in verdicts if verdict.world in names]

    def scores(names: Sequence[str]) -> tuple[Score, ...]:
        return tuple(score(of(names), method) for method in options.method)

    curves = []
    for scale in dict.fromkeys(world.level_scale for world in worlds if world.level_scale):
        names = tuple(world.name for world in worlds if world.level_scale == scale)
        points = [
            point for method in options.method for point in curve_points(of(names), method, scale.edges)
        ]
        curves.append(OutcomeCurve(scale=scale.name, worlds=names, points=tuple(points)))
    return ScoreboardResult(
        seed=options.seed,
        markets_per_world=options.markets,
        files_per_world=options.files_per_world if any(world.draws_files for world in worlds) else None,
        data=tuple(map(_source, dict.fromkeys(path for world in worlds for path in world.files))),
        methods=options.method,
        enough_moves=ENOUGH_MOVES,
        totals=tuple(Total(name=name, worlds=names, scores=scores(names)) for name, names in _pools(worlds)),
        worlds=tuple(
            WorldScore(
                name=world.name,
                summary=world.summary,
                family=world.family,
                hard=world.hard,
                scores=scores([world.name]),
                parts=part_scores(of([world.name]), options.method),
            )
            for world in worlds
        ),
        curves=tuple(curves),
    )


def _source(path: Path) -> Source:
    return Source(name=path.name, sha256=sha256_hex(path.read_bytes()))


def _pools(worlds: Sequence[World]) -> list[tuple[str, tuple[str, ...]]]:
    """All worlds, and then their parts if there are several."""
    parts: dict[str, tuple[str, ...]] = {}
    for world in sorted(worlds, key=lambda world: world.hard):
        part = POOLS[world.family][world.hard]
        parts[part] = (*parts.get(part, ()), world.name)
    everything = ("all worlds", tuple(world.name for world in worlds))
    return [everything, *parts.items()] if len(parts) > 1 else [everything]
