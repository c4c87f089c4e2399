"""The commands that judge price histories: audit, watch and demo."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from undercut.cli import options as shared
from undercut.cli.console import print_warning, progress_bars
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
def audit(
    files: Annotated[list[Path], argument("FILE...", "Files of prices, or folders of them.")],
    reading: dict[str, Any],
    out: shared.Out = None,
    method: Annotated[
        str | None, option("NAME", "The audit method: undercut-3 (the default) or aac-0.3.0.")
    ] = None,
    client: Annotated[
        str | None, option("SELLER|OWNER", "Audit only this seller or firm against its rivals.")
    ] = None,
    sellers: shared.Sellers = None,
    radius: shared.Radius = None,
    costs: shared.Costs = None,
    reference: Annotated[
        list[str] | None, option("START..END", "A period in which the firms competed. May be repeated.")
    ] = None,
    peers: Annotated[
        bool, switch("--peers", "Compare each market's price level with the other markets'.")
    ] = False,
    decisions: shared.Decisions = None,
    features: shared.Features = None,
    config: shared.Config = None,
    log: shared.Log = None,
    sign: shared.Sign = None,
    timestamp: shared.Timestamp = None,
    report: Annotated[
        str | None, option("html,pdf,xlsx|none", "The reports to write. Default: html,pdf.")
    ] = None,
    fail_on: shared.AuditFailOn = None,
    workers: shared.Workers = None,
    scheduler: shared.Scheduler = None,
    start: Annotated[str | None, option("DATE", "The first day to audit.")] = None,
    end: Annotated[str | None, option("DATE", "The last day to audit.")] = None,
    products: shared.Products = None,
    deflator: shared.Deflator = None,
    taxes: shared.Taxes = None,
    vendors: shared.Vendors = None,
    area: Annotated[
        str | None, option("COLUMN", "Seek rounds of rises in these areas, from the prices or --sellers.")
    ] = None,
    event: Annotated[str | None, option("DATE", "Compare pricing before and after this day began.")] = None,
    event_markets: Annotated[
        list[str] | None,
        option("NAME", "A market that the event touched. With --peers, the others are controls."),
    ] = None,
    matter: Annotated[str | None, option("TEXT", "The name of the case, for the report.")] = None,
    author: Annotated[str | None, option("TEXT", "Who prepared the report.")] = None,
    unit: Annotated[str | None, option("TEXT", "The unit of the prices, such as 'cents a litre'.")] = None,
) -> None:
    """Audit price histories, and issue a certificate or a findings report."""
    typed = {key: value for key, value in locals().items() if key not in ("files", "reading", "config")}
    from undercut.api.audit import carry_out, merge_config, parse_request
    from undercut.report.audit.views import print_audit

    unset = {key: typed[key] or None for key in ("peers", "reference", "event_markets")}
    options = merge_config(config, typed | reading | unset)
    failing = failing_outcomes(options.pop("fail_on", None))
    request = parse_request(options)
    if request.delivery.out is None:
        raise missing_out()
    with progress_bars() as progress:
        result, document_hash = carry_out(files, request, progress, print_warning)
    print_audit(result, document_hash, request.delivery.out)
    if result.outcome in failing or any(
        pair.status == "follows" and "follows" in failing for pair in result.firms
    ):
        raise typer.Exit(FAIL_ON_STATUS)


@reading_options
def watch(
    reading: dict[str, Any],
    files: Annotated[
        list[Path] | None, argument("FILE...", "New prices, which may overlap earlier ones or come late.")
    ] = None,
    out: Annotated[Path | None, option("DIR", "The watch's folder.  [required]")] = None,
    term: Annotated[int | None, option("WEEKS", "How many weeks to watch. Default: 104.")] = None,
    client: Annotated[
        str | None, option("SELLER|OWNER", "Watch only this seller or firm and its rivals.")
    ] = None,
    sellers: Annotated[
        Path | None, option("FILE", "A table of owners, markets and coordinates. The watch keeps it.")
    ] = None,
    products: Annotated[
        Path | None, option("FILE", "A table that says which products are the same item. The watch keeps it.")
    ] = None,
    costs: Annotated[Path | None, option("FILE", "New costs, which may overlap earlier ones.")] = None,
    radius: shared.Radius = None,
    start: Annotated[str | None, option("DATE", "The first day to watch.")] = None,
    end: Annotated[str | None, option("DATE", "The last day to take in this call.")] = None,
    dry_run: Annotated[
        bool, switch("--dry-run", "Show the files' dates, sellers and rows, and change nothing.")
    ] = False,
    undo: Annotated[bool, switch("--undo", "Take back the last update, as a new entry in the log.")] = False,
    renew: Annotated[bool, switch("--renew", "Add another term of the same length.")] = False,
    fail_on: Annotated[
        str | None,
        option(
            "findings|follows",
            "Exit with status 3 on an alarm or a starved or expired watch, or also on a lead.",
        ),
    ] = None,
    config: shared.Config = None,
    report: shared.Report = None,
    log: shared.Log = None,
    sign: shared.Sign = None,
    timestamp: shared.Timestamp = None,
    # These are accepted so that an audit's command line also works for a watch.
    method: Annotated[str | None, Option(hidden=True)] = None,
    workers: Annotated[int | None, Option(hidden=True)] = None,
) -> None:
    """Add new prices to a watch, and report only what changed.

    The first call fixes the options. Later calls need only the new files and --out.
    """
    typed = {key: value for key, value in locals().items() if key not in ("files", "reading", "config")}
    from undercut.api.audit import merge_config
    from undercut.api.watch import keep_watch
    from undercut.core.results.watch import WatchResult
    from undercut.report.watch import print_changes

    options = merge_config(config, typed | reading)
    failing = failing_outcomes(options.pop("fail_on", None), ("findings", "follows"))
    if "out" not in options:
        raise InputError("Say where the watch is kept, with --out DIR.", code="no_output_folder")
    with ExitStack() as bars:
        progress = bars.enter_context(progress_bars())

        def announce(result: WatchResult, changed: bool) -> None:
            bars.close()
            print_changes(result, changed, Path(options["out"]))
            sys.stdout.flush()

        result = keep_watch(files or None, options, progress, print_warning, announce)
    needs_attention = result.alarms or result.condition in ("starved", "expired")
    if failing and not dry_run and (needs_attention or ("follows" in failing and result.leads)):
        raise typer.Exit(FAIL_ON_STATUS)


def demo(out: Annotated[Path, option("DIR", "The folder for the results.")] = Path("demo")) -> None:
    """Audit five simulated markets whose truth is known, and verify the evidence."""
    from undercut.api.demo import audit_demo_markets, demo_log
    from undercut.api.verify import verify_chain
    from undercut.report.demo import print_demo_market, print_demo_verification

    folders = []
    for market, result, folder in audit_demo_markets(out):
        print_demo_market(market, result, folder)
        folders.append(folder)
    checked = [verify_chain(folder, log=demo_log(out)) for folder in folders]
    print_demo_verification(checked, folders[-1], demo_log(out))
