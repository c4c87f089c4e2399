"""Running a study from Python."""

import io
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from undercut.api.publish import check, publish
from undercut.core.checkpoints import Checkpoints
from undercut.core.errors import InputError
from undercut.core.results.study import StudyResult
from undercut.core.runner import Progress, open_runner, silent
from undercut.core.settings import Settings
from undercut.evidence.log import PathLike
from undercut.lab.design import Design, load_design
from undercut.lab.engine import Context
from undercut.lab.export import panel_frame, runs_frame
from undercut.lab.keys import parse_assignment
from undercut.lab.registration import standing
from undercut.lab.study import Played, analyse, play
from undercut.panel.export import write_csv
from undercut.report.choice import ReportFormats, report_names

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


class StudyOptions(DesignOptions):
    out: Path | None = None
    report: ReportFormats = frozenset({"html"})
    export: bool = False
    log: Path | None = None
    sign: Path | None = None
    timestamp: str | None = None
    workers: int | None = None
    scheduler: str | None = None


def run_study(study: PathLike, **options: Any) -> StudyResult:
    """Run a built-in study, by name, or a TOML file.

    The keywords are the options of `undercut lab run`, such as `blocks=100`, `seed=2` or
    `set={"rounds": 2000}`. With `out`, the result, its runs, its report and its entry in the evidence log
    are written, and an interrupted study resumes; without it, nothing is written. Raises `InputError`, with
    the cause and the remedy, if the design cannot be run.
    """
    given = {key: value for key, value in options.items() if value is not None}
    return carry_out(study, StudyOptions.parse(given))[0]


def carry_out(
    study: PathLike,
    options: StudyOptions,
    progress: Progress = silent,
    notify: Callable[[str], None] = Context.notify,
) -> tuple[StudyResult, str | None]:
    """The result and, if it was written, its hash."""
    design = options.load(study, **({"export.blocks": 1} if options.export else {}))
    out, evidence = options.out, options.model_dump(include={"log", "sign", "timestamp"})
    if out is not None:
        tables = [RUNS, PANEL] if design.file.export.blocks else [RUNS]
        check(out, kind="study", views=[*tables, *report_names(options.report)], **evidence)
    elif options.sign or options.timestamp or options.export:
        raise InputError("sign, timestamp and export apply to a written result. Give out=FOLDER too.")
    registration, registered = standing(design, options.log)

    # Blocks and contrasts are left out, so that finished runs still count when only they have changed.
    job = f"{design.input_hash} {design.file.export.model_dump_json()}"
    checkpoints = None if out is None else Checkpoints(out, job)
    with open_runner(options.workers, options.scheduler, progress, checkpoints) as runner:
        played = play(design, Context(runner, out, notify))
    result = analyse(design, played, registration, registered)
    if out is None:
        return result, None

    def render(document_hash: str) -> Mapping[str, bytes]:
        from undercut.report.study import render_study

        return _data_files(design, played) | render_study(result, document_hash, options.report)

    return result, publish(result, out, render, **evidence)


def _data_files(design: Design, played: Played) -> dict[str, bytes]:
    runs = io.BytesIO()
    runs_frame(design, played).write_parquet(runs)
    panel = panel_frame(played)
    return {RUNS: runs.getvalue()} | ({} if panel is None else {PANEL: write_csv(panel)})
