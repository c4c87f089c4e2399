"""Putting a pricing algorithm on trial, from Python."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from undercut.agents.conformance import Conformance
from undercut.agents.faults import AgentError
from undercut.agents.loading import Candidate, name_candidate
from undercut.api.publish import check, publish
from undercut.core.checkpoints import Checkpoints
from undercut.core.errors import InputError
from undercut.core.results.trial import TrialResult, runs_frame
from undercut.core.runner import MAX_WORKERS, Progress, available_cores, silent
from undercut.core.settings import Settings, read_toml
from undercut.core.text import count
from undercut.evidence.canonical import canonical_bytes
from undercut.evidence.log import PathLike
from undercut.evidence.ownership import REMEDY
from undercut.lab.trial.run import Trial, examine
from undercut.lab.trial.settings import Plan, make_plan, tidy_keys
from undercut.report.choice import ReportFormats, report_names

FINISHED_RUNS = "finished-runs.csv"


class TrialDelivery(Settings):
    """The options that say where and how a trial runs. None of them changes its result."""

    out: Path | None = None
    report: ReportFormats = frozenset({"html", "pdf"})
    log: Path | None = None
    sign: Path | None = None
    timestamp: str | None = None
    workers: int | None = Field(None, ge=1, le=MAX_WORKERS)


def run_trial(agent: Any, *, config: PathLike | None = None, **options: Any) -> TrialResult:
    """Try a pricing algorithm: a class, "FILE.py:CLASS", "MODULE:CLASS" or an endpoint's URL.

    The keywords are the options of `undercut trial` and the keys of market.toml, such as `rounds=2000` or
    `cost=40`; they override the `config` file. With `out`, the result, its reports and its entry in the
    evidence log are written; without it, nothing is. Raises `InputError`, with the cause and the remedy, on
    bad input or when the agent raises, hangs or returns no valid price.
    """
    return carry_out(agent, config, options)[0]


def check_agent(agent: Any, *, config: PathLike | None = None, **options: Any) -> Conformance:
    """Check in a few rounds that an agent, named as for `run_trial`, follows the protocol.

    The answer is true if a trial can run it, and its `requirements` say what was tried and what went wrong.
    """
    return examine(*_prepare(agent, config, options))


def carry_out(
    agent: Any,
    config: PathLike | None,
    options: Mapping[str, Any],
    progress: Progress = silent,
    notify: Callable[[str], None] = lambda message: None,
) -> tuple[TrialResult, str | None]:
    """The result and, if it was written, its hash."""
    where = {key: options[key] for key in TrialDelivery.model_fields if options.get(key) is not None}
    delivery = TrialDelivery.parse(where)
    candidate, plan = _prepare(agent, config, options)
    out, evidence = delivery.out, delivery.model_dump(include={"log", "sign", "timestamp"})
    if out is not None:
        check(out, kind="trial", views=["runs.csv", *report_names(delivery.report)], **evidence)
        _check_kept_runs(out)
    elif any(evidence.values()):
        raise InputError("log, sign and timestamp apply to a written result. Give out=FOLDER too.")

    # A server may take one connection at a time, and would keep a second waiting past its time-out.
    workers = delivery.workers or (1 if candidate.remote else available_cores())
    trial = Trial(candidate, plan, workers, out, progress, notify)
    try:
        result = trial.run()
    except AgentError as error:
        raise AgentError(f"The trial of {candidate.name} stopped: {error}.{_keep_runs(trial)}") from None
    if out is None:
        return result, None

    def render(document_hash: str) -> Mapping[str, bytes]:
        from undercut.report.trial import render_trial

        # Drawn from the stored form, in which keys are sorted, so that `verify` draws the same.
        stored = TrialResult.model_validate_json(canonical_bytes(result.model_dump(mode="json")))
        return render_trial(stored, document_hash, delivery.report)

    document_hash = publish(result, out, render, **evidence)
    (out / FINISHED_RUNS).unlink(missing_ok=True)
    return result, document_hash


def _prepare(agent: Any, config: PathLike | None, options: Mapping[str, Any]) -> tuple[Candidate, Plan]:
    stored = {} if config is None else tidy_keys(read_toml(Path(config)), str(config))
    typed = tidy_keys(
        {
            key: one
            for key, one in options.items()
            if one is not None and key not in TrialDelivery.model_fields
        },
        "options",
    )
    origin = " and ".join([str(config)] * bool(stored) + ["options"] * bool(typed)) or "options"
    candidate = name_candidate(agent)
    return candidate, make_plan(stored | typed, origin, candidate.remote)


def _check_kept_runs(out: Path) -> None:
    """No entry lists the runs that a stopped trial kept, so they are known by a copy among its pieces."""
    file, copy = out / FINISHED_RUNS, Checkpoints(out, FINISHED_RUNS).get(FINISHED_RUNS)
    if os.path.lexists(file) and not (file.is_file() and file.read_bytes() == copy):
        raise InputError(f"{file}: is not as a stopped trial left it, and would be replaced. {REMEDY}")


def _keep_runs(trial: Trial) -> str:
    """Write the finished runs where the user can read them, and say so."""
    runs = trial.finished_runs()
    if trial.out is None or not runs:
        return ""
    from undercut.panel.export import write_csv

    file, table = trial.out / FINISHED_RUNS, write_csv(runs_frame(runs))
    Checkpoints(trial.out, FINISHED_RUNS).put(FINISHED_RUNS, table)
    file.write_bytes(table)
    reuse = " Another try reuses what is kept, if the agent and the settings are unchanged." * trial.reusable
    return f" Kept {count(len(runs), 'finished run')} in {file}.{reuse}"
