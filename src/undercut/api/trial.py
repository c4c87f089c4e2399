"""Putting a pricing algorithm on trial, from Python."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from undercut.agents.conformance import Conformance
from undercut.agents.guard import AgentError
from undercut.agents.kinds import KINDS, built_in_agent
from undercut.agents.loading import Candidate, name_candidate
from undercut.api.job import Cancel, LocalDelivery, Output, Render, Warn, given, ignore_warning, run_job
from undercut.core.checkpoints import Checkpoints
from undercut.core.errors import InputError
from undercut.core.messages import Message, Option
from undercut.core.results.trial import FittedDemand, TrialResult, runs_frame
from undercut.core.runner import MAX_WORKERS, Progress, Runner, silent
from undercut.core.settings import read_toml
from undercut.core.text import count
from undercut.evidence.canonical import canonical_bytes
from undercut.evidence.disk import would_overwrite
from undercut.evidence.log import PathLike
from undercut.lab.trial.run import Trial, examine
from undercut.lab.trial.settings import Plan, make_plan, normalise_keys, relative_to_folder

FINISHED_RUNS = "finished-runs.csv"
HISTORY_KEYS = ("history", "client", "reading")


class TrialDelivery(LocalDelivery):
    workers: int | None = Field(None, ge=1, le=MAX_WORKERS)


def run_trial(
    agent: Any,
    *,
    config: PathLike | None = None,
    history: Any = None,
    client: str | None = None,
    reading: Mapping[str, Any] | None = None,
    method: str | None = None,
    blocks: int | None = None,
    rounds: int | None = None,
    seed: int | None = None,
    timeout: float | None = None,
    out: PathLike | None = None,
    report: str | Collection[str] | None = None,
    log: PathLike | None = None,
    sign: PathLike | None = None,
    timestamp: str | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
    warn: Warn | None = None,
    cancel: Cancel | None = None,
    **settings: Any,
) -> TrialResult:
    """Try a pricing algorithm in a simulated market, as `undercut trial` does.

    Args:
        agent: A class, "FILE.py:CLASS", "MODULE:CLASS", an endpoint's URL, or a built-in kind such as "ucb".
        config: A market.toml with the firm's costs, demand and price range. A keyword overrides it.
        history: A price file with the client's quantities, a frame, or a panel. Demand is fitted to it.
        client: The seller or owner in `history` whose algorithm this is. Default: the only one with sales.
        reading: Keywords of `read_prices` for `history`, such as `{"quantity": "units"}`.
        method: "trial-3", which is the default and the only method.
        blocks: Repetitions. Default: 6; for a URL, 4.
        rounds: The fewest rounds before scoring. Default: 10,000; for a URL, two days.
        seed: Default: 1.
        timeout: The longest wait for one price, in seconds. Default: 10.
        out: The folder for the result and its reports. Without it, nothing is written or resumed.
        report: "html", "pdf", "html,pdf" (the default) or "none".
        log: The evidence log. Default: undercut-evidence.jsonl in the working folder.
        sign: A private key from `undercut keygen`.
        timestamp: The URL of an RFC 3161 authority, to date the result.
        workers: The processes to use. Default: one for each core; for a URL, 1.
        progress: Is called with a stage's name, the tasks done and the tasks in all.
        warn: Is called with each notice, such as how long the trial will take.
        cancel: A `threading.Event`, or a function. Once it is set or true, the job stops.
        settings: Any key of market.toml, such as `cost=40` or `opponents=["q-learning", MyRival]`.

    Raises:
        InputError: On bad input, or when the agent raises, hangs or returns no valid price.
        Cancelled: Within two seconds of `cancel`. With `out`, the same call then resumes.
    """
    options = given(locals() | settings, "agent", "config", "settings")
    return carry_out(agent, config, options, progress or silent, warn or ignore_warning, cancel)[0]


def check_agent(agent: Any, *, config: PathLike | None = None, **options: Any) -> Conformance:
    """Check in a few rounds that an agent, named as for `run_trial`, follows the protocol.

    The answer is true if a trial can run it, and its `requirements` say what was tried and what went wrong.
    """
    return examine(*_prepare(agent, config, options))


def carry_out(
    agent: Any,
    config: PathLike | None,
    options: Mapping[str, Any],
    progress: Progress,
    warn: Warn,
    cancel: Cancel | None = None,
) -> tuple[TrialResult, str | None]:
    """The result and, if it was written, its hash."""
    where = {key: options[key] for key in TrialDelivery.model_fields if options.get(key) is not None}
    delivery = TrialDelivery.parse(where)
    candidate, plan = _prepare(agent, config, options, warn)
    if delivery.out is not None:
        _check_kept_runs(delivery.out)
    if candidate.remote and delivery.workers is None:
        # A server may take one connection at a time, and would keep a second waiting past its time-out.
        delivery = delivery.model_copy(update={"workers": 1})

    def compute(runner: Runner) -> tuple[TrialResult, Render]:
        trial = Trial(candidate, plan, runner.workers, delivery.out, runner.progress, warn)
        try:
            result = trial.run()
        except AgentError as error:
            raise AgentError(
                "The trial of {agent} stopped: {cause}{kept}",
                code=error.code,
                agent=candidate.name,
                cause=error.message,
                kept=_keep_runs(trial),
            ) from None

        def render(document_hash: str) -> Mapping[str, bytes]:
            from undercut.report.trial.page import render_trial

            # Drawn from the stored form, in which keys are sorted, so that `verify` draws the same.
            stored = TrialResult.model_validate_json(canonical_bytes(result.model_dump(mode="json")))
            return render_trial(stored, document_hash, delivery.report)

        return result, render

    inputs = [Path(history)] if isinstance(history := options.get("history"), str | os.PathLike) else []
    finished = run_job(Output("trial", delivery, ["runs.csv"], inputs), compute, progress, cancel, warn)
    if delivery.out is not None:
        (delivery.out / FINISHED_RUNS).unlink(missing_ok=True)
    return finished


def _prepare(
    agent: Any, config: PathLike | None, options: Mapping[str, Any], warn: Warn = ignore_warning
) -> tuple[Candidate, Plan]:
    folder = Path() if config is None else Path(config).parent
    stored = {} if config is None else normalise_keys(read_toml(Path(config)), str(config), HISTORY_KEYS)
    if "opponents" in stored:
        stored["opponents"] = relative_to_folder(folder, stored["opponents"])
    if "history" in stored:
        stored["history"] = folder / Path(str(stored["history"])).expanduser()
    own = {key: options[key] for key in options if key not in TrialDelivery.model_fields}
    typed = normalise_keys({key: one for key, one in own.items() if one is not None}, "options", HISTORY_KEYS)
    origin = " and ".join([str(config)] * bool(stored) + ["options"] * bool(typed)) or "options"
    values, kind = stored | typed, agent.strip().lower() if isinstance(agent, str) else None
    candidate = None if kind in KINDS else name_candidate(agent)
    remote = bool(candidate and candidate.remote)
    plan = make_plan(values, origin, remote, _fitted(values, warn), Path() if "rules" in typed else folder)
    if candidate:
        return candidate, plan
    if "rounds" in plan.settings.parameters:
        raise InputError(
            "{origin}: 'rounds' is the trial's setting. Take it out of [parameters].",
            code="conflicting_settings",
            origin=origin,
        )
    factory = built_in_agent(str(kind), rounds=plan.settings.rounds, **plan.settings.parameters)
    return name_candidate(factory), plan


def _fitted(values: Mapping[str, Any], warn: Warn) -> FittedDemand | None:
    history, client, reading = (values.get(key) for key in HISTORY_KEYS)
    if history is None:
        if client is not None or reading:
            raise InputError(
                "{client} and the options for reading a file apply to a sales history. Give {history} too.",
                code="no_history",
                client=Option("client"),
                history=Option("history", "FILE"),
            )
        return None
    if not isinstance(reading, Mapping | None):
        raise InputError("'reading' takes a table of the options for reading a file.", code="bad_setting")
    from undercut.api.history import fit_history

    return fit_history(history, None if client is None else str(client), reading or {}, values, warn)


def _check_kept_runs(out: Path) -> None:
    """No entry lists the runs that a stopped trial kept, so they are known by a copy among its pieces."""
    file, copy = out / FINISHED_RUNS, Checkpoints(out, FINISHED_RUNS).get(FINISHED_RUNS)
    if os.path.lexists(file) and not (file.is_file() and file.read_bytes() == copy):
        raise would_overwrite("{file}: is not as a stopped trial left it, and would be replaced.", file)


def _keep_runs(trial: Trial) -> Message | str:
    """Write the finished runs where the user can read them, and say so."""
    runs = trial.finished_runs()
    if trial.out is None or not runs:
        return ""
    from undercut.panel.export import write_csv

    file, table = trial.out / FINISHED_RUNS, write_csv(runs_frame(runs))
    Checkpoints(trial.out, FINISHED_RUNS).put(FINISHED_RUNS, table)
    file.write_bytes(table)
    reuse = " Another try reuses what is kept, if the agent and the settings are unchanged." * trial.reusable
    kept = count(len(runs), "finished run")
    return Message(" Kept {runs} in {file}." + reuse, code="runs_kept", runs=kept, file=file)
