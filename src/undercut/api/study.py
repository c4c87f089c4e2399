"""Running a study from Python, and probing agents that are already trained."""

import io
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from undercut.api.job import (
    Cancel,
    Delivery,
    Output,
    Render,
    Warn,
    given,
    ignore_warning,
    needs_folder,
    run_job,
)
from undercut.core.errors import InputError
from undercut.core.messages import Message
from undercut.core.results.study import StudyResult
from undercut.core.runner import Progress, Runner, silent
from undercut.core.settings import Settings
from undercut.evidence.log import PathLike
from undercut.lab.design import Design, load_design
from undercut.lab.dotted_keys import parse_assignment
from undercut.lab.engine import Context
from undercut.lab.external_policies import ProbedAgents, probe_lineup
from undercut.lab.policies import FILE_NAME as POLICIES
from undercut.lab.policies import pack_policies
from undercut.lab.registration import registration_status
from undercut.lab.study import StudyRuns, analyse, play, saved_policies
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
    return carry_out(study, StudyOptions.parse(typed), progress or silent, warn or ignore_warning, cancel)[0]


def carry_out(
    study: PathLike,
    options: StudyOptions,
    progress: Progress = silent,
    warn: Warn = ignore_warning,
    cancel: Cancel | None = None,
) -> tuple[StudyResult, str | None]:
    """The result and, if it was written, its hash."""
    design = options.load(study, **({"export.blocks": 1} if options.export else {}))
    if options.out is None and (options.sign or options.timestamp or options.export):
        raise needs_folder("sign, timestamp and export")

    def compute(runner: Runner) -> tuple[StudyResult, Render]:
        registration, registered = registration_status(design, options.log)
        for warning in design.warnings:
            warn(Message("Warning: {warning}", code="study_warning", warning=warning))
        checkpoints = options.checkpoints(design.fingerprint)
        context = Context(replace(runner, checkpoints=checkpoints), options.out, warn, design.given_urls)
        played = play(design, context)
        result = analyse(design, played, registration, registered, runner)

        def render(document_hash: str) -> Mapping[str, bytes]:
            from undercut.report.study.views import render_study

            return _data_files(design, played) | render_study(result, document_hash, options.report)

        return result, render

    # With no folder, the log is only read.
    delivery = options if options.out else options.model_copy(update={"log": None})
    export = design.file.export
    tables = [RUNS, *[PANEL] * bool(export.blocks), *[POLICIES] * bool(export.policies)]
    return run_job(Output("study", delivery, tables, design.inputs), compute, progress, cancel, warn)


def _data_files(design: Design, played: StudyRuns) -> dict[str, bytes]:
    from undercut.lab.frames import panel_frame, runs_frame
    from undercut.panel.export import write_csv

    runs = io.BytesIO()
    runs_frame(design, played).write_parquet(runs)
    panel = panel_frame(played)
    files = {RUNS: runs.getvalue()} | ({} if panel is None else {PANEL: write_csv(panel)})
    if design.file.export.policies:
        files[POLICIES] = pack_policies(saved_policies(design, played))
    return files


def probe_agents(agents: Sequence[Any], *, seed: int = 1, **settings: Any) -> ProbedAgents:
    """Run a study's probes on frozen copies of trained agents. The agents themselves are left as they are.

    Args:
        agents: One for each firm. Each is a saved policy, an object with a method `price`, a class, or a
            function from the PettingZoo environment's observation to its action.
        seed: Draws the market's shocks.
        settings: The keys of a study's [market] and [probes], `rival`, and the environment's `actions`.
            Saved policies bring the market that trained them, which these then change.

    Raises:
        InputError: If a setting is not valid, or an agent breaks the protocol.
    """
    if not isinstance(agents, Sequence) or isinstance(agents, str) or len(agents) < 2:
        raise InputError(
            "Give a list of agents, one for each firm. To probe one against itself, list it twice.",
            code="too_few_agents",
        )
    return probe_lineup(agents, settings, seed)


def plot_policies(agents: Sequence[Any], file: PathLike, **settings: Any) -> None:
    """Draw the price that each agent sets after every pair of its own and its rivals' prices.

    Args:
        agents: As for `probe_agents`.
        file: The page to write, which ends in .html or .pdf and does not exist yet.
        settings: As for `probe_agents`.

    Raises:
        InputError: If the file cannot be written, or the agents cannot be probed.
    """
    from undercut.report.study.views import render_policies

    path = Path(file)
    if (form := path.suffix.lower().removeprefix(".")) not in ("html", "pdf"):
        raise InputError("{file}: must end in .html or .pdf.", code="wrong_suffix", file=path)
    page = render_policies(probe_agents(agents, **{"run": (), **settings}).policies, form)
    try:
        with path.open("xb") as written:
            written.write(page)
    except OSError as error:
        raise InputError(
            "{file}: cannot be written ({cause}). Choose another name.",
            code="unwritable",
            file=path,
            cause=error.strerror,
        ) from None
