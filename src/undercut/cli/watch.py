"""`undercut watch`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from undercut.cli.console import print_warning, progress_bars
from undercut.cli.options import FAIL_ON_STATUS, Log, Report, Sign, Timestamp
from undercut.cli.reading import reading_options
from undercut.core.errors import InputError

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
