"""The `undercut trial` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from undercut.cli import options as shared
from undercut.cli.console import print_notice, progress_bars
from undercut.cli.options import (
    FAIL_ON_STATUS,
    argument,
    failing_outcomes,
    missing_out,
    option,
    reading_options,
    switch,
)
from undercut.core.errors import InputError


@reading_options
def trial(
    agent: Annotated[
        str, argument("FILE.py:CLASS|MODULE:CLASS|URL", "The algorithm, or a built-in kind such as ucb.")
    ],
    reading: dict[str, Any],
    out: shared.Out = None,
    config: Annotated[
        Path | None, option("market.toml", "A file that gives the firm's costs, demand and range of prices.")
    ] = None,
    history: Annotated[
        Path | None, option("FILE", "Fit demand to this file of your sales and your rivals' prices.")
    ] = None,
    client: Annotated[
        str | None, option("SELLER|OWNER", "Which seller in --history is yours. Default: the one with sales.")
    ] = None,
    check: Annotated[
        bool, switch("--check", "Only check that the algorithm follows the protocol. This needs no --out.")
    ] = False,
    blocks: Annotated[
        int | None, option("N", "How many times to repeat the trial. Default: 6, or 4 for a URL.")
    ] = None,
    rounds: Annotated[
        int | None, option("N", "The fewest rounds before scoring. Default: 10,000, or two days for a URL.")
    ] = None,
    seed: Annotated[int | None, option("N", "The random seed. Default: 1.")] = None,
    timeout: Annotated[
        float | None, option("SECONDS", "The longest wait for one price. Default: 10.")
    ] = None,
    report: shared.Report = None,
    fail_on: shared.FailOn = None,
    log: shared.Log = None,
    sign: shared.Sign = None,
    timestamp: shared.Timestamp = None,
    workers: Annotated[
        int | None, option("N", "How many processes to use. Default: one for each core, or 1 for a URL.")
    ] = None,
    method: Annotated[
        str | None, option("NAME", "trial-3, which is the default and the only method.")
    ] = None,
) -> None:
    """Try a pricing algorithm in a simulated market, before it goes live."""
    options = {
        key: one for key, one in locals().items() if key not in ("agent", "config", "check", "fail_on")
    }
    options["reading"] = reading or None
    failing = failing_outcomes(fail_on, ("findings", "inconclusive"))
    if out is None and not check:
        raise missing_out()
    from undercut.api.trial import carry_out, check_agent

    if check:
        conformance = check_agent(agent, config=config, **options)
        from undercut.report.trial.summary import print_conformance

        print_conformance(conformance)
        raise typer.Exit(0 if conformance.passed else InputError.exit_status)
    with progress_bars() as progress:
        result, document_hash = carry_out(agent, config, options, progress, print_notice)
    from undercut.report.trial.summary import print_trial

    print_trial(result, document_hash, out)
    if result.outcome in failing:
        raise typer.Exit(FAIL_ON_STATUS)
