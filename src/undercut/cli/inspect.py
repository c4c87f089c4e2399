"""`undercut inspect`: how a file is understood, before it is audited."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from undercut.cli import options as shared
from undercut.cli.console import print_warning, progress_bars
from undercut.cli.options import argument, option, reading_options, switch
from undercut.core.errors import InputError
from undercut.core.text import as_arguments, as_command, count, printable

if TYPE_CHECKING:
    from undercut.core.results.base import Reading
    from undercut.panel.model import Panel, SideTable
    from undercut.panel.options import ReadOptions

NAMES_WIDTH = 80
ROWS_SHOWN = 3
LARGE_MARKET = 50
STARTING_RADIUS_KM = 2
NOT_CSV = (".xlsx", ".xls", ".ods", ".parquet", ".json", ".jsonl", ".gz", ".zip")


@reading_options
def inspect(
    files: Annotated[list[Path], argument("FILE...", "Files of prices, or folders of them.")],
    reading: dict[str, Any],
    sellers: shared.Sellers = None,
    products: shared.Products = None,
    costs: shared.Costs = None,
    decisions: shared.Decisions = None,
    features: shared.Features = None,
    config: shared.Config = None,
    as_json: Annotated[bool, switch("--json", "Print the same facts as JSON.")] = False,
    export: Annotated[
        str | None,
        option("FILE.csv|-", "Write the prices, as they were read, to a CSV file. Give - to print them."),
    ] = None,
    deflator: shared.Deflator = None,
    taxes: shared.Taxes = None,
    vendors: shared.Vendors = None,
) -> None:
    """Show how price files are understood, what is left out, and the audit command to run next."""
    from undercut.api.read import read_inputs

    given = {"sellers": sellers, "products": products, "costs": costs, "decisions": decisions}
    given |= {"features": features, "deflator": deflator, "taxes": taxes, "vendors": vendors}
    given = {role: path for role, path in given.items() if path}
    options, side = _request(reading, given, config)
    _check_export(export, as_json, [*files, *side.values(), *filter(None, [config])])
    with progress_bars() as progress:
        panel, tables = inputs = read_inputs(files, options, side, progress=progress)
    for warning in inputs.warnings:
        print_warning(warning)
    if export is not None:
        _export(panel, export)
    if as_json:
        print(json.dumps(_facts(panel, tables), indent=2))
    elif export != "-":
        lines = [*_summary(panel), *_columns(panel.reading), *_account(panel.reading)]
        lines += [line for role, table in tables.items() for line in _side_file(role, table)]
        typed = reading | given | ({"config": config} if config else {})
        print(printable("\n".join([*lines, *_next_step(panel, files, typed)])))


def _request(
    reading: dict[str, Any], side: dict[str, Any], config: Path | None
) -> tuple["ReadOptions", dict[str, Any]]:
    """The options and side files with which an audit would read the prices."""
    from undercut.panel.options import ReadOptions

    if config is None:
        return ReadOptions.parse(reading), side
    from undercut.api.audit import merge_config, parse_request

    request = parse_request(merge_config(config, reading, skip={"fail_on"}))
    return request.reading, {**request.side, **side}


def _facts(panel: "Panel", tables: dict[str, "SideTable"]) -> dict[str, Any]:
    from undercut.panel.model import frame_digest, panel_digest

    facts = {"clock": panel.clock, "timezone": panel.timezone, "panel_hash": panel_digest(panel)}
    side = {role: t.reading.model_dump() | {"hash": frame_digest(t.frame)} for role, t in tables.items()}
    extras = {"labels": dict(panel.labels), "side_files": side}
    return panel.reading.model_dump() | facts | {name: extra for name, extra in extras.items() if extra}


def _check_export(export: str | None, as_json: bool, inputs: list[Path]) -> None:
    if export == "-" and as_json:
        raise InputError(
            "--json and --export - both print. Give --export a file name.", code="conflicting_options"
        )
    target = Path(export or "-")
    if target.suffix.lower() in NOT_CSV:
        raise InputError(
            "{file}: --export writes CSV. Give it a name such as {stem}.csv.",
            code="export_not_csv",
            file=export,
            stem=target.stem,
        )
    if export in (None, "-") or not target.exists():
        return
    if any(p.exists() and p.samefile(target) for p in inputs):
        raise InputError(
            "{file}: is one of the files being read. Give --export another name.",
            code="would_overwrite",
            file=export,
        )
    from undercut.panel.export import may_replace

    if not may_replace(target):
        raise InputError(
            "{file}: is not an earlier export, so it will not be overwritten. Give --export another name.",
            code="would_overwrite",
            file=export,
        )


def _export(panel: "Panel", target: str) -> None:
    from undercut.panel.export import export_panel, save

    data = export_panel(panel)
    if target == "-":
        sys.stdout.buffer.write(data)
    else:
        save(Path(target), data)


def _summary(panel: "Panel") -> list[str]:
    from undercut.panel.table import shorten

    reading = panel.reading
    span = f"{reading.start} to {reading.end}"
    lines = [
        f"Read {count(reading.rows_read, 'row')} and kept {count(reading.rows_kept, 'price')}.",
        "",
        f"  {'periods' if panel.clock == 'periods' else 'times':<10}{span}",
    ]
    counts = {"seller": reading.sellers, "product": reading.products, "market": reading.markets}
    for name, number in counts.items():
        labels = panel.labels if name == "seller" else {}
        names = panel.frame[name].unique().sort().head(NAMES_WIDTH)
        shown = shorten("; ".join(labels.get(one, one) for one in names), NAMES_WIDTH)
        lines.append(f"  {name + 's':<10}{number:,} ({shown})")
    low, middle, high = (panel.frame["price"].quantile(share) for share in (0, 0.5, 1))
    return [*lines, f"  {'prices':<10}{low:g} to {high:g}, median {middle:g}"]


def _side_file(role: str, table: "SideTable") -> list[str]:
    from undercut.panel.table import shorten

    reading, frame = table.reading, table.frame
    span = f", from {reading.start} to {reading.end}" if reading.start else ""
    title = f"--{role}: read {count(reading.rows_read, 'row')} and kept {reading.rows_kept:,}{span}."
    lines = [*_columns(reading)[1:], "", "First rows, as read", "  " + ", ".join(frame.columns)]
    for row in frame.head(ROWS_SHOWN).iter_rows():
        lines.append("  " + ", ".join("(blank)" if cell is None else shorten(str(cell)) for cell in row))
    return ["", title, *(f"  {line}" if line else "" for line in [*lines, *_account(reading)])]


def _columns(reading: "Reading") -> list[str]:
    used = reading.columns | ({"unused": ", ".join(reading.unused_columns)} if reading.unused_columns else {})
    width = max(8, *map(len, used)) + 2
    return ["", "Columns", *(f"  {name:<{width}}{title}" for name, title in used.items())]


def _account(reading: "Reading") -> list[str]:
    lines = []
    sections = (
        ("Left out", reading.dropped),
        ("Repaired", reading.repaired),
        ("Kept, but check", reading.suspect),
    )
    for title, counts in sections:
        lines += ["", title] if counts else []
        for reason, number in counts.items():
            lines.append(f"  {reason}: {number:,}")
            lines += [f"      {s.file}, row {s.row}: {s.text}" for s in reading.samples.get(reason, ())]
    return lines + (["", "Notes", *(f"  {note}" for note in reading.notes)] if reading.notes else [])


def _next_step(panel: "Panel", files: Sequence[Path], typed: Mapping[str, Any]) -> list[str]:
    """The audit command to run. If a whole region's sellers would be rivals, it makes local markets."""
    from undercut.panel.checks.unused_columns import likely_columns

    likely, added, advice = likely_columns(panel), dict[str, Any](), []
    if panel.reading.markets == 1 and panel.reading.sellers > LARGE_MARKET and "config" not in typed:
        crowded = f"All {panel.reading.sellers:,} sellers are in one market"
        if panel.locations is not None:
            added = {"radius": STARTING_RADIUS_KM}
            likely.pop("market", None)
        elif "market" in likely:
            added = {"market": likely.pop("market")}
        advice = [
            f"{crowded}, so this adds {as_arguments(added)} for local rivals. Check that this is right."
            if added
            else f"{crowded}. For local rivals, add --market COLUMN, or --sellers FILE and --radius KM."
        ]
    advice += [
        f"If '{title}' gives the {name}, add {as_arguments({name: title})}." for name, title in likely.items()
    ]
    arguments = as_arguments({**typed, **added, "out": "audit"})
    command = f"undercut audit {as_command(files)} {arguments}"
    return ["", "Next", *(f"  {line}" for line in (command, *advice))]
