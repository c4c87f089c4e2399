"""Measuring the methods' error rates on simulated markets."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from undercut.api.audit import Delivery
from undercut.api.publish import check, publish
from undercut.core.checkpoints import Checkpoints
from undercut.core.results.scoreboard import ScoreboardResult
from undercut.core.runner import Progress, open_runner, silent
from undercut.report.choice import report_names
from undercut.report.scoreboard import render_scoreboard
from undercut.scoreboard.options import ScoreboardOptions
from undercut.scoreboard.processes import in_processes
from undercut.scoreboard.registry import select_worlds
from undercut.scoreboard.run import judge_worlds, summarise


class ScoreboardDelivery(Delivery):
    out: Path


def run_scoreboard(
    options: ScoreboardOptions, delivery: ScoreboardDelivery, progress: Progress = silent
) -> tuple[ScoreboardResult, str]:
    """Write the scoreboard's folder, and return the result with its hash. An interrupted run resumes."""
    names = tuple(world.name for world in select_worlds(options.world, options.data))
    evidence: dict[str, Any] = delivery.model_dump(include={"log", "sign", "timestamp"})
    views = ["scoreboard.md", "markets.csv", *report_names(delivery.report)]
    check(delivery.out, kind="scoreboard", views=views, **evidence)
    checkpoints = Checkpoints(delivery.out, options.model_copy(update={"world": names}).model_dump_json())
    with (
        open_runner(delivery.workers, delivery.scheduler, progress, checkpoints) as opened,
        in_processes(opened) as runner,
    ):
        verdicts = judge_worlds(options, runner)
    result = summarise(verdicts, options)

    def render(document_hash: str) -> Mapping[str, bytes]:
        return render_scoreboard(result, verdicts, document_hash, delivery.report)

    return result, publish(result, delivery.out, render, **evidence)
