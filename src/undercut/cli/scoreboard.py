"""The `undercut scoreboard` command."""

from pathlib import Path
from typing import Annotated

import typer

from undercut.cli import options as shared
from undercut.cli.console import progress_bars
from undercut.cli.options import option


def _list_worlds(asked: bool) -> None:
    if not asked:
        return
    from undercut.report.scoreboard import print_worlds
    from undercut.scoreboard.registry import listed_worlds

    print_worlds(listed_worlds())
    raise typer.Exit


def _print_tables(folder: Path | None) -> None:
    if folder is None:
        return
    from undercut.core.results.scoreboard import ScoreboardResult
    from undercut.evidence.folder import open_result
    from undercut.report.scoreboard import manual_tables

    print(manual_tables(open_result(folder, ScoreboardResult)), end="")
    raise typer.Exit


def scoreboard(
    out: Annotated[Path, option("DIR", "The folder for the result.")],
    markets: Annotated[
        int, option("N", "How many markets to simulate in each world, or kind of market.")
    ] = 200,
    files: Annotated[
        int | None,
        option("N", "How many files to simulate in each world of firms. Default: a tenth of --markets."),
    ] = None,
    seed: Annotated[int, option("N", "The random seed.")] = 0,
    world: Annotated[
        list[str] | None,
        option("NAME", "A world, a family, or a pattern such as 'copier-*'. May be repeated. Default: all."),
    ] = None,
    method: Annotated[
        list[str] | None, option("NAME", "An audit method to measure. May be repeated. Default: all.")
    ] = None,
    data: Annotated[
        Path | None,
        option(
            "FOLDER",
            "A folder of real prices, from which to make placebos and markets with a planted copier.",
        ),
    ] = None,
    report: shared.HtmlReport = "html",
    log: shared.Log = None,
    sign: shared.Sign = None,
    timestamp: shared.Timestamp = None,
    workers: shared.Workers = None,
    scheduler: shared.Scheduler = None,
    _list: Annotated[
        bool, typer.Option("--list", callback=_list_worlds, is_eager=True, help="List the worlds and stop.")
    ] = False,
    _tables: Annotated[
        Path | None,
        typer.Option(
            "--tables",
            metavar="DIR",
            callback=_print_tables,
            is_eager=True,
            help="Print a stored scoreboard's totals, hard cases and weak worlds as Markdown, and stop.",
        ),
    ] = None,
) -> None:
    """Measure the audit's error rates on simulated markets whose truth is known.

    If a run is interrupted, the same command resumes it.
    """
    from undercut.api.scoreboard import ScoreboardDelivery, run_scoreboard
    from undercut.report.scoreboard import print_scoreboard
    from undercut.scoreboard.run import ScoreboardOptions

    chosen = {"world": world or (), "method": method or (), "data": data}
    options = ScoreboardOptions.parse({"markets": markets, "files": files, "seed": seed, **chosen})
    evidence = {"log": log, "sign": sign, "timestamp": timestamp}
    delivery = ScoreboardDelivery.parse(
        {"out": out, "report": report, "workers": workers, "scheduler": scheduler, **evidence}
    )
    with progress_bars() as progress:
        result, document_hash = run_scoreboard(options, delivery, progress)
    print_scoreboard(result, document_hash, out)
