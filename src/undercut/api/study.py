"""Running a study from Python."""

import io
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from undercut.api.job import Cancel, Delivery, Output, Warn, given, run_job, unheard
from undercut.api.publish import Render
from undercut.core.errors import InputError
from undercut.core.results.study import StudyResult
from undercut.core.runner import Progress, Runner, silent
from undercut.core.settings import Settings
from undercut.evidence.log import PathLike
from undercut.lab.design import Design, load_design
from undercut.lab.dotted_keys import parse_assignment
from undercut.lab.engine import Context
from undercut.lab.policies import FILE_NAME as POLICIES
from undercut.lab.policies import pack_policies
from undercut.lab.registration import registration_status
from undercut.lab.study import StudyRuns, analyse, panel_frame, play, runs_frame, saved_policies
from undercut.panel.export import write_csv
from undercut.report.choice import ReportFormats

RUNS = "runs.parquet"
PANEL = "panel.csv"


class DesignOptions(Settings):
    """The options that change the study itself."""

    blocks: int | None = None
    seed: int | None = None
    set: Mapping[str, Any] | Sequence[str] | str = ()

    def load(self, study: PathLike, **more: Any) -> Design:
        typed = [self.set] if isinstance(self.set, str) else self.set
        overrides = dict(typed) if isinstance(typed, Mapping) else dict(map(parse_assignment, typed))
        overrides = more | overrides | self.model_dump(include={"blocks", "seed"}, exclude_none=True)
        return load_design(study if isinstance(study, str) else Path(study), overrides)


class StudyOptions(DesignOptions, Delivery):
    report: ReportFormats = frozenset({"html"})
    export: bool = False


def run_study(
    study: PathLike,
    *,
    blocks: int | None = None,
    seed: int | None = None,
    set: Mapping[str, Any] | Sequence[str] | str | None = None,
    export: bool | None = None,
    out: PathLike | None = None,
    report: str | Collection[str] | None = None,
    log: PathLike | None = None,
    sign: PathLike | None = None,
    timestamp: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    warn: Warn | None = None,
    cancel: Cancel | None = None,
    **unknown: Any,
) -> StudyResult:
    """Run a study, as `undercut lab run` does.

    Args:
        study: A built-in study's name, or a TOML file.
        blocks: Runs of each cell. Default: the study's.
        seed: Another seed draws other runs.
        set: Settings, or a factor's levels, to change: {"rounds": 2000}.
        export: Also write the first block's prices to panel.csv, to audit.
        out: The folder for the result, its runs and its report. Without it, nothing is written or resumed.
        report: "html" (the default), "pdf", "html,pdf" or "none".
        log: The evidence log, which also holds the design's registration.
        sign: A private key from `undercut keygen`.
        timestamp: The URL of an RFC 3161 authority, to date the result.
        workers: The cores to use. Default: all.
        scheduler: The address of a Dask cluster to run on.
        progress: Is called with a stage's name, the tasks done and the tasks in all.
        warn: Is called with each notice, such as how long the study will take.
        cancel: A `threading.Event`, or a function. Once it is set or true, the job stops.
        unknown: Any other keyword is refused, with the nearest known one.

    Raises:
        InputError: If the design cannot be run, with the cause and the remedy.
        Cancelled: Within two seconds of `cancel`. With `out`, the same call then resumes.
    """
    typed = given(locals(), "study", "unknown") | given(unknown)
    return carry_out(study, StudyOptions.parse(typed), progress or silent, warn or unheard, cancel)[0]


def carry_out(
    study: PathLike,
    options: StudyOptions,
    progress: Progress = silent,
    notify: Warn = unheard,
    cancel: Cancel | None = None,
) -> tuple[StudyResult, str | None]:
    """The result and, if it was written, its hash."""
    design = options.load(study, **({"export.blocks": 1} if options.export else {}))
    if options.out is None and (options.sign or options.timestamp or options.export):
        raise InputError("sign, timestamp and export apply to a written result. Give out=FOLDER too.")

    def compute(runner: Runner) -> tuple[StudyResult, Render]:
        registration, registered = registration_status(design, options.log)
        for warning in design.warnings:
            notify(f"Warning: {warning}")
        checkpoints = options.checkpoints(design.fingerprint)
        played = play(design, Context(replace(runner, checkpoints=checkpoints), options.out, notify))
        with runner.stage("Analysing"):
            result = analyse(design, played, registration, registered)

        def render(document_hash: str) -> Mapping[str, bytes]:
            from undercut.report.study.views import render_study

            return _data_files(design, played) | render_study(result, document_hash, options.report)

        return result, render

    # With no folder, the log is only read.
    delivery = options if options.out else options.model_copy(update={"log": None})
    export = design.file.export
    tables = [RUNS, *[PANEL] * bool(export.blocks), *[POLICIES] * bool(export.policies)]
    return run_job(Output("study", delivery, tables, design.inputs), compute, progress, cancel)


def _data_files(design: Design, played: StudyRuns) -> dict[str, bytes]:
    runs = io.BytesIO()
    runs_frame(design, played).write_parquet(runs)
    panel = panel_frame(played)
    files = {RUNS: runs.getvalue()} | ({} if panel is None else {PANEL: write_csv(panel)})
    if design.file.export.policies:
        files[POLICIES] = pack_policies(saved_policies(design, played))
    return files
