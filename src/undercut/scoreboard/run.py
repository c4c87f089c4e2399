"""Auditing every market of the chosen worlds, and adding up."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from undercut.core.checkpoints import json_codec
from undercut.core.results.audit import MethodName
from undercut.core.results.base import Source
from undercut.core.results.scoreboard import OutcomeCurve, Score, ScoreboardResult, Total, WorldScore
from undercut.core.runner import Runner
from undercut.evidence.canonical import sha256_hex
from undercut.scoreboard.judge import ENOUGH_MOVES, Verdict, judge_market
from undercut.scoreboard.options import ScoreboardOptions
from undercut.scoreboard.rates import curve_points, part_scores, score
from undercut.scoreboard.registry import find_world, select_worlds
from undercut.scoreboard.watching import watch_file
from undercut.scoreboard.world import World

MARKETS_PER_TASK = 5
POOLS = {
    "conduct": ("ordinary conduct worlds", "hard cases"),
    "level": ("ordinary level worlds", "hard cases"),
    "firms": ("ordinary worlds with firms", "hard cases with firms"),
    "generated": ("generated worlds", "hard generated worlds"),
    "real": ("real files", "hard cases on real files"),
    "watch": ("watch worlds", "hard watch worlds"),
}


@dataclass(frozen=True)
class _Task:
    world: str
    numbers: range
    seed: int
    methods: tuple[MethodName, ...]
    data: Path | None


def judge_worlds(options: ScoreboardOptions, runner: Runner) -> list[Verdict]:
    """By world, market and method."""
    tasks = []
    for world in select_worlds(options.world, options.data):
        size, batch = (
            (options.files_per_world, 1) if world.draws_files else (options.markets, MARKETS_PER_TASK)
        )
        tasks += [
            _Task(world.name, range(size)[first : first + batch], options.seed, options.method, options.data)
            for first in range(0, size, batch)
        ]
    batches = runner.map(
        "Auditing batches of markets", _judge_task, tasks, json_codec(list[Verdict]), in_python=True
    )
    return [verdict for batch in batches for verdict in batch]


def _judge_task(task: _Task) -> list[Verdict]:
    world = find_world(task.world, task.data)
    verdicts = []
    for number in task.numbers:
        try:
            if world.family == "watch":
                verdicts.append(watch_file(world, task.seed, number))
            else:
                verdicts += judge_market(world, task.seed, number, task.methods)
        except Exception as error:
            error.add_note(f"In market {number} of the world {world.name}, with seed {task.seed}.")
            raise
    return verdicts


def summarise(verdicts: Sequence[Verdict], options: ScoreboardOptions) -> ScoreboardResult:
    worlds = select_worlds(options.world, options.data)
    if worlds[0].family == "watch":
        options = options.model_copy(update={"method": ("undercut-2",)})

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
