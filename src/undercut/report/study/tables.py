"""A study's figures as tables, for the terminal and the page alike."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from undercut.core.results.study import (
    CellResult,
    ContrastResult,
    ExtraTable,
    PublishedComparison,
    StudyResult,
    describe,
)
from undercut.lab.measures import contrast_name
from undercut.report.document import Badge, Cell, Table, Tone
from undercut.report.formats import MISSING, number, probability

CELLS_ACROSS = 6
MEASURES_ACROSS = 5
LONG_TABLE = 40

TONES: dict[str, Tone] = {"inconclusive": "caution", "precise null": "neutral"}


def cell_name(cell: CellResult) -> str:
    return describe(cell.factors) or "all runs"


def is_averaged(result: StudyResult, measure: str) -> bool:
    """Whether its mean over checkpoints is another figure than its last."""
    summaries = (cell.measures[measure] for cell in result.cells if measure in cell.measures)
    return any(one.final not in (None, one.mean) for one in summaries)


def figure(value: float | None, signed: bool = False) -> str:
    """With the decimals that suit its size."""
    size = abs(value or 0)
    return number(value, 3 if size < 10 else 1 if size < 1000 else 0, signed)


def with_range(value: float | None, ci: tuple[float, float] | None, signed: bool = False) -> str:
    return figure(value, signed) + (f" ({figure(ci[0])} to {figure(ci[1])})" if ci else "")


def _by_cell(
    cells: Sequence[CellResult], columns: Sequence[str], rows: Sequence[Sequence[str]], note: str = ""
) -> Table:
    """A column for each factor, and then these."""
    factors = list(cells[0].factors) or ["Cell"]
    named = [
        [*map(str, cell.factors.values() or [cell_name(cell)]), *row]
        for cell, row in zip(cells, rows, strict=False)
    ]
    return Table(
        (*factors, *columns), named, note=note, searchable=len(named) > LONG_TABLE, text_columns=len(factors)
    )


def levels_table(result: StudyResult, cells: Sequence[CellResult]) -> Table:
    rows = [
        [
            with_range(cell.level, cell.measures["level"].ci if cell.level is not None else None),
            figure(cell.level_final),
            f"{cell.runs:,}",
        ]
        for cell in cells
        if "level" in result.measures
    ]
    note = "Level: 0 is Nash profit and 1 joint monopoly, averaged over checkpoints. Final: the last."
    return _by_cell(cells, ("Level (95% interval)", "Final", "Runs"), rows, note)


def buyers_table(cells: Sequence[CellResult]) -> Table:
    titles = {"consumer_surplus": "Consumer surplus", "output": "Output", "price_paid": "Price paid"}
    finals = {
        title: [cell.measures[name].final if name in cell.measures else None for cell in cells]
        for name, title in titles.items()
    }
    # An auction, for one, has no consumer surplus.
    shown = {title: column for title, column in finals.items() if any(one is not None for one in column)}
    rows = [[figure(one) for one in row] for row in zip(*shown.values(), strict=True)]
    note = "In a round, at the last checkpoint. Price paid: that of the average unit sold."
    return _by_cell(cells, tuple(shown), rows, note)


def firms_table(cells: Sequence[CellResult], shared: Mapping[str, Any]) -> Table:
    seated = [(cell, seat, firm) for cell in cells for seat, firm in enumerate(cell.firms, 1)]
    rows = []
    for cell, seat, firm in seated:
        settings = {**shared, **cell.settings}
        kind = settings.get(f"seats.{seat}.kind", settings["agent.kind"])
        rows.append([f"{seat}: {kind}", figure(firm.price), figure(firm.profit), figure(firm.level)])
    table = _by_cell([cell for cell, _, _ in seated], ("Firm", "Price", "Profit", "Level"), rows)
    return replace(table, text_columns=table.text_columns + 1)


def contrasts_table(contrasts: Sequence[ContrastResult]) -> Table:
    rows: list[list[Cell]] = [
        [
            contrast.name,
            with_range(contrast.estimate, contrast.ci, signed=True),
            probability(contrast.p),
            Badge(contrast.verdict, TONES.get(contrast.verdict, "good")),
            contrast.status,
        ]
        for contrast in contrasts
    ]
    reasons = " ".join(dict.fromkeys(contrast.reason for contrast in contrasts if contrast.reason))
    return Table(("Contrast", "Estimate (95% interval)", "p", "Verdict", "Analysis"), rows, note=reasons)


def tests_table(contrasts: Sequence[ContrastResult]) -> Table:
    rows = [
        [
            contrast.name,
            contrast_name(contrast),
            contrast.direction,
            f"{contrast.alpha:g}",
            probability(contrast.q),
            "yes" if contrast.rejected else "no",
            MISSING if contrast.sesoi is None else f"{contrast.sesoi:g}",
            f"{contrast.positive_pairs:,} of {contrast.pairs:,}",
        ]
        for contrast in contrasts
    ]
    columns = (
        "Contrast",
        "What is compared",
        "Direction",
        "α",
        "Corrected p",
        "Rejects",
        "Smallest effect",
        "Pairs above 0",
    )
    note = (
        "Runs are paired within block and other factors, and p comes from flipping the pairs' signs. "
        "Substantial: rejects, with the whole interval beyond the smallest effect of interest. Precise null: "
        "the interval lies within it. Positive or negative: rejects otherwise."
    )
    return Table(columns, rows, note=note)


def published_table(comparisons: Sequence[PublishedComparison]) -> Table:
    tones: dict[str, Tone] = {"matches": "good", "miss": "alert", "uninformative": "caution"}
    rows: list[list[Cell]] = [
        [
            one.label,
            with_range(one.published, one.published_ci),
            with_range(one.ours, one.ci),
            Badge(one.verdict, tones[one.verdict]) if one.verdict else MISSING,
            one.source,
        ]
        for one in comparisons
    ]
    note = (
        "A miss is a difference larger than the two 95% intervals together allow. A comparison is "
        "uninformative if it is so loose that half the published figure would match as well. Where a "
        "paper gives no interval, we scale ours to its number of blocks, or use the study file's tolerance."
    )
    return Table(("Figure", "Published", "Ours", "Result", "Source"), rows, note=note)


def measures_tables(result: StudyResult, cells: Sequence[CellResult]) -> list[Table]:
    """Measures that run across the page are cut into groups that fit it."""
    if len(cells) <= CELLS_ACROSS:
        return [measures_table(result, cells)]
    names = _measured(result, cells)
    groups = (names[start : start + MEASURES_ACROSS] for start in range(0, len(names), MEASURES_ACROSS))
    return [measures_table(result, cells, few) for few in groups]


def _measured(result: StudyResult, cells: Sequence[CellResult]) -> list[str]:
    return [name for name in result.measures if any(name in cell.measures for cell in cells)]


def measures_table(result: StudyResult, cells: Sequence[CellResult], names: Sequence[str] = ()) -> Table:
    """Measures run down the page while the cells are few enough to run across it."""
    names = names or _measured(result, cells)

    def mean(cell: CellResult, name: str) -> str:
        return figure(cell.measures[name].mean if name in cell.measures else None)

    if len(cells) > CELLS_ACROSS:
        return _by_cell(cells, names, [[mean(cell, name) for name in names] for cell in cells])
    rows = [[name, *(mean(cell, name) for cell in cells)] for name in names]
    return Table(("Measure", *map(cell_name, cells)), rows)


def extra_table(table: ExtraTable) -> Table:
    def shown(value: str | int | float | None) -> str:
        return value if isinstance(value, str) else f"{value:,}" if isinstance(value, int) else figure(value)

    rows = [[shown(value) for value in row] for row in table.rows]
    return Table(
        table.columns,
        rows,
        table.title,
        table.note,
        searchable=len(rows) > LONG_TABLE,
        text_columns=1 + (table.name == "ranking"),
    )


def settings_table(cells: Iterable[Mapping[str, Any]]) -> Table:
    """Each setting, with the values that it takes in any of the cells."""
    seen: dict[str, dict[str, None]] = {}
    for settings in cells:
        for key, value in settings.items():
            shown = "not set" if value is None else json.dumps(value, ensure_ascii=False)
            seen.setdefault(key, {})[shown] = None
    return Table(("Setting", "Value"), [(key, " | ".join(values)) for key, values in sorted(seen.items())])


def definitions_table(measures: Mapping[str, str]) -> Table:
    return Table(("Measure", "What it is"), list(measures.items()))
