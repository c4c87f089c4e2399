"""The commands that judge price histories: audit, watch and demo."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from undercut.cli.console import print_warning, progress_bars
from undercut.cli.options import (
    FAIL_ON_STATUS,
    FailOn,
    Log,
    Report,
    Scheduler,
    Sign,
    Timestamp,
    Workers,
    failing_outcomes,
    reading_options,
)
from undercut.core.errors import InputError


def _file(description: str) -> Any:
    return Option(metavar="FILE", help=description)


@reading_options
def audit(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Price histories.")],
    reading: dict[str, Any],
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder for the result.  [required]")] = None,
    method: Annotated[str | None, Option(metavar="NAME", help="undercut-2 (default) or aac-0.3.0.")] = None,
    client: Annotated[
        str | None, Option(metavar="SELLER|OWNER", help="Audit only this seller or firm against its rivals.")
    ] = None,
    sellers: Annotated[Path | None, _file("A table of owners, markets and coordinates.")] = None,
    radius: Annotated[float | None, Option(metavar="KM", help="Make a market around each seller.")] = None,
    costs: Annotated[Path | None, _file("A cost index: time, cost.")] = None,
    reference: Annotated[
        list[str] | None, Option(metavar="START..END", help="A competitive period. May be repeated.")
    ] = None,
    peers: Annotated[bool, Option("--peers", help="Compare each market's level with the others'.")] = False,
    decisions: Annotated[Path | None, _file("Recommended prices, and whether each was accepted.")] = None,
    features: Annotated[Path | None, _file("The inputs of each seller's pricing model.")] = None,
    config: Annotated[Path | None, _file("A TOML file with the same keys as these options.")] = None,
    log: Log = None,
    sign: Sign = None,
    timestamp: Timestamp = None,
    report: Report = None,
    fail_on: FailOn = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    start: Annotated[str | None, Option(metavar="DATE", help="The first day to audit.")] = None,
    end: Annotated[str | None, Option(metavar="DATE", help="The last day to audit.")] = None,
    products: Annotated[Path | None, _file("Rivals' names for one item: product, item.")] = None,
    deflator: Annotated[Path | None, _file("A price index, to take out inflation: time, index.")] = None,
    taxes: Annotated[Path | None, _file("The taxes in the prices: time, and duty or rate.")] = None,
    vendors: Annotated[Path | None, _file("Who uses which pricing vendor: seller, vendor, start.")] = None,
) -> None:
    """Audit price histories, and issue a certificate or a findings report."""
    typed = {key: value for key, value in locals().items() if key not in ("files", "reading", "config")}
    from undercut.api.audit import carry_out, merge_config, parse_request
    from undercut.report.audit.views import print_audit

    options = merge_config(config, typed | reading | {"peers": peers or None, "reference": reference or None})
    failing = failing_outcomes(options.pop("fail_on", None))
    request = parse_request(options)
    if request.delivery.out is None:
        raise InputError("Say where the result should go, with --out DIR.")
    with progress_bars() as progress:
        result, document_hash = carry_out(files, request, progress, print_warning)
    print_audit(result, document_hash, request.delivery.out)
    if result.outcome in failing:
        raise typer.Exit(FAIL_ON_STATUS)


File = Path | None


@reading_options
def watch(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="New prices. They may overlap old ones.")],
    reading: dict[str, Any],
    out: Annotated[File, Option(metavar="DIR", help="The watch's folder.  [required]")] = None,
    term: Annotated[int | None, Option(metavar="WEEKS", help="How long to watch. Default: 104.")] = None,
    client: Annotated[
        str | None, Option(metavar="SELLER|OWNER", help="Watch only this seller or firm and its rivals.")
    ] = None,
    sellers: Annotated[File, Option(metavar="FILE", help="Owners, markets and places. It is kept.")] = None,
    products: Annotated[File, Option(metavar="FILE", help="Rivals' names for one item. It is kept.")] = None,
    costs: Annotated[File, Option(metavar="FILE", help="New costs. They may overlap old ones.")] = None,
    radius: Annotated[float | None, Option(metavar="KM", help="Rivals are sellers this near.")] = None,
    start: Annotated[str | None, Option(metavar="DATE", help="The first day to watch.")] = None,
    end: Annotated[str | None, Option(metavar="DATE", help="The last day to take in this call.")] = None,
    fail_on: Annotated[
        str | None, Option(metavar="findings", help="Exit with status 3 if an alarm stands.")
    ] = None,
    config: Annotated[File, Option(metavar="FILE", help="An audit's TOML file of options.")] = None,
    report: Report = None,
    log: Log = None,
    sign: Sign = None,
    timestamp: Timestamp = None,
    # So that an audit's command line serves for a watch.
    method: Annotated[str | None, Option(hidden=True)] = None,
    workers: Annotated[int | None, Option(hidden=True)] = None,
) -> None:
    """Add new prices to a watch, and hear only what changed.

    The first call fixes the options. Later calls need only the new files and --out.
    """
    typed = {key: value for key, value in locals().items() if key not in ("files", "reading", "config")}
    from undercut.api.audit import merge_config
    from undercut.api.watch import keep_watch
    from undercut.core.results.watch import WatchResult
    from undercut.report.watch import print_changes

    options = merge_config(config, typed | reading)
    if (failing := options.pop("fail_on", None)) not in (None, "findings"):
        raise InputError(f"--fail-on takes only findings in a watch, not '{failing}'.")
    if "out" not in options:
        raise InputError("Say where the watch is kept, with --out DIR.")
    with ExitStack() as bars:
        progress = bars.enter_context(progress_bars())

        def announce(result: WatchResult, changed: bool) -> None:
            bars.close()
            print_changes(result, changed, Path(options["out"]))
            sys.stdout.flush()

        outcome = keep_watch(files, options, progress, print_warning, announce).outcome
    if outcome == failing:
        raise typer.Exit(FAIL_ON_STATUS)


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the results.")] = Path("demo"),
) -> None:
    """Audit four simulated markets whose truth is known, and verify the evidence."""
    from undercut.api.demo import audit_demo_markets, demo_log
    from undercut.api.verify import verify_chain
    from undercut.report.demo import print_demo_market, print_demo_verification

    folders = []
    for market, result, folder in audit_demo_markets(out):
        print_demo_market(market, result, folder)
        folders.append(folder)
    checked = [verify_chain(folder, log=demo_log(out)) for folder in folders]
    print_demo_verification(checked, folders[-1], demo_log(out))
