"""Measuring the methods' error rates on simulated markets."""

from dataclasses import replace
from pathlib import Path

from undercut.api.job import Delivery, Output, Render, run_job
from undercut.core.results.scoreboard import ScoreboardResult
from undercut.core.runner import Progress, Runner
from undercut.report.scoreboard import render_scoreboard
from undercut.scoreboard.registry import select_worlds
from undercut.scoreboard.run import ScoreboardOptions, judge_worlds, summarise


class ScoreboardDelivery(Delivery):
    out: Path


def run_scoreboard(
    options: ScoreboardOptions, delivery: ScoreboardDelivery, progress: Progress
) -> tuple[ScoreboardResult, str]:
    """Write the scoreboard's folder, and return the result with its hash. An interrupted run resumes."""
    names = tuple(world.name for world in select_worlds(options.world, options.data))
    checkpoints = delivery.checkpoints(options.model_copy(update={"world": names}).model_dump_json())

    def compute(runner: Runner) -> tuple[ScoreboardResult, Render]:
        verdicts = judge_worlds(options, replace(runner, checkpoints=checkpoints))
        result = summarise(verdicts, options)

        return result, lambda digest: render_scoreboard(result, verdicts, digest, delivery.report)

    output = Output("scoreboard", delivery, ["scoreboard.md", "markets.csv"])
    result, document_hash = run_job(output, compute, progress)
    assert document_hash is not None
    return result, document_hash
