"""A study's charts: learning curves, contrasts, impulse responses and the heat map of a sweep."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from undercut.core.results.study import (
    CellResult,
    ContrastResult,
    FactorLevel,
    ReplyMap,
    StudyResult,
    describe,
)
from undercut.core.text import printable
from undercut.lab.measures import measure_name
from undercut.report.charts import Axis, Interval, PlottedSeries, ReferenceLine, interval_chart, line_chart
from undercut.report.document import Figure
from undercut.report.drawing import INK, NAME_WIDTH, PENS, Chart
from undercut.report.formats import number
from undercut.report.study.tables import cell_name, is_averaged

MAX_CELLS_DRAWN = 12
MAX_CELLS_MAPPED = 4
MAX_FIRMS_MAPPED = 4
SWEEP_LEVELS = 3
LOG_SPAN = 50

PALEST = "#eef5fa"
MAX_LABELLED = 12
LONGEST_LABEL = 30
ROW_HEIGHT = 30
TALLEST = 420
MAP_HEIGHT = 220


MOVES = {
    "cut": "After a forced cut",
    "best_cut": "After a cut to the static best response",
    "rise": "After a forced rise",
}


def drawn_cells(result: StudyResult) -> Sequence[CellResult]:
    """All cells, or six spread over a design too large for a line each."""
    cells, lines = result.cells, len(PENS)
    if len(cells) <= MAX_CELLS_DRAWN:
        return cells
    return [cells[index * (len(cells) - 1) // (lines - 1)] for index in range(lines)]


def _panels(result: StudyResult) -> list[Sequence[CellResult]]:
    """Split the cells into charts, so that no two lines in a chart look alike."""
    cells = drawn_cells(result)
    size = len(cells) if len(cells) <= len(PENS) else -(-len(cells) // 2)
    return [cells[start : start + size] for start in range(0, len(cells), size)]


def learning_curves(result: StudyResult) -> Iterator[Figure]:
    for cells in _panels(result):
        curves = [(cell_name(cell), cell.curve) for cell in cells if cell.curve and cell.curve.rounds]
        if all(len(curve.rounds) == 1 for _, curve in curves):
            continue
        rounds = [number for _, curve in curves for number in curve.rounds]
        x = Axis("Rounds of learning", "~s", "log" if max(rounds) > LOG_SPAN * min(rounds) > 0 else "linear")
        series = [
            PlottedSeries(name, curve.rounds, curve.level, low=curve.low, high=curve.high)
            for name, curve in curves
        ]
        rules = [ReferenceLine("y", 0, "Nash"), ReferenceLine("y", 1, "Joint monopoly")]
        chart = line_chart(series, x, Axis("Level"), rules=rules, wide=True, height=260)
        yield Figure(chart, "The level as training goes on", "Means over runs, with 95% intervals.")


def contrast_charts(result: StudyResult) -> Iterator[Figure]:
    """Contrasts share a chart when they share a smallest effect, or else a measure, and so a scale."""
    scales: dict[float | str, list[ContrastResult]] = {}
    for contrast in result.contrasts:
        if contrast.estimate is not None:
            scales.setdefault(contrast.sesoi or contrast.measure, []).append(contrast)
    for members in scales.values():
        intervals = [Interval(one.name, one.estimate or 0.0, *(one.ci or (None, None))) for one in members]
        rules, caption = [ReferenceLine("x", 0)], "Estimates with 95% intervals."
        if sesoi := members[0].sesoi:
            rules += [ReferenceLine("x", -sesoi, f"−{sesoi:g}"), ReferenceLine("x", sesoi, f"+{sesoi:g}")]
            caption += " The outer lines mark the smallest effect of interest."
        title = f"Effects on {measure_name(members[0].measure)}"
        yield Figure(interval_chart(intervals, Axis("Difference"), rules=rules), title, caption)


def impulse_responses(result: StudyResult) -> Iterator[Figure]:
    for cells in _panels(result):
        for move, title in MOVES.items():
            for side in ("deviator", "rival"):
                if chart := _responses(
                    cells, f"{move}.{side}", "Rounds since the move", "Price less sham, in bins"
                ):
                    yield Figure(chart, f"{title}: the {side}")


def shock_responses(result: StudyResult) -> Iterator[Figure]:
    for cells in _panels(result):
        if chart := _responses(cells, "shock.firms", "Rounds since the shock was drawn", "Price, in bins"):
            caption = "Beside a branch with a good shock in that round, and the same draws in every other."
            yield Figure(chart, "After one bad shock", caption)


def _responses(cells: Sequence[CellResult], name: str, x: str, y: str) -> Chart | None:
    paths = [(cell_name(cell), cell.responses.get(name)) for cell in cells]
    series = [PlottedSeries(label, range(len(path)), path) for label, path in paths if path]
    return line_chart(series, Axis(x, "d"), Axis(y), rules=[ReferenceLine("y", 0)]) if series else None


def mapped_cells(result: StudyResult) -> Sequence[CellResult]:
    """The few cells whose policies are drawn, spread over the design."""
    cells = [cell for cell in result.cells if cell.policies]
    return cells[:: -(-len(cells) // MAX_CELLS_MAPPED) or 1]


def policy_maps(result: StudyResult) -> Iterator[Figure]:
    for cell in mapped_cells(result):
        yield from firms_maps(cell.policies[:MAX_FIRMS_MAPPED], f" ({cell_name(cell)})" * bool(cell.factors))


def firms_maps(policies: Sequence[ReplyMap], where: str = "") -> Iterator[Figure]:
    for firm, policy in enumerate(policies, 1):
        yield Figure(_reply_map(policy.prices, policy.replies), f"Firm {firm}: {policy.kind}{where}")


def heat_maps(result: StudyResult) -> Iterator[Figure]:
    """For the first two factors with several levels: a map for each setting of the others.

    Unless the study names its measures, that is the level, and only over a sweep of numbers.
    """
    levels = {name: {cell.factors[name] for cell in result.cells} for name in result.cells[0].factors}
    swept = [
        name
        for name, seen in levels.items()
        if len(seen) > 1 and (result.heat_maps or all(map(_is_number, seen)))
    ][:2]
    if len(swept) < 2:
        return
    sweep = max(len(levels[name]) for name in swept) >= SWEEP_LEVELS
    usual = [name for name in ("level", "consumer_surplus") if sweep and name in result.measures]
    for measure in result.heat_maps or usual:
        maps: dict[str, dict[tuple[FactorLevel, FactorLevel], float | None]] = {}
        for cell in result.cells:
            others = describe({name: level for name, level in cell.factors.items() if name not in swept})
            row, column = (cell.factors[name] for name in swept)
            summary = cell.measures.get(measure)
            maps.setdefault(others, {})[row, column] = summary.mean if summary else None
        for others, values in list(maps.items())[:MAX_CELLS_DRAWN]:
            where = f" ({others})" if others else ""
            title = f"The {measure_name(measure)} by {swept[0]} and {swept[1]}{where}"
            decimals, darker = (2, "closer to joint monopoly") if measure == "level" else (3, "higher")
            caption = f"Darker is {darker}." + " Averaged over checkpoints." * is_averaged(result, measure)
            yield Figure(_heat_map(values, swept[0], swept[1], decimals), title, caption)


def _heat_map(
    values: Mapping[tuple[Any, Any], float | None], row_title: str, column_title: str, decimals: int
) -> Chart:
    """From (row, column) to a value. Squares show their values where there is room; else there is a key."""
    known = [value for value in values.values() if value is not None] or [0.0]
    dark_from = min(known) + 0.65 * (max(known) - min(known))
    squares = [
        {
            "y": _label(row),
            "x": _label(column),
            "value": value,
            "text": number(value, decimals),
            "ink": "#ffffff" if value > dark_from else INK,
        }
        for (row, column), value in values.items()
        if value is not None
    ]
    rows, columns = (len(set(axis)) for axis in zip(*values, strict=True))
    labelled = max(rows, columns) <= MAX_LABELLED
    shade = {
        "field": "value",
        "type": "quantitative",
        "scale": {"range": [PALEST, PENS[0].colour], "interpolate": "rgb"},
        "legend": None if labelled else {"title": None},
    }
    layers: list[dict[str, Any]] = [
        {"mark": {"type": "rect", "stroke": "#ffffff"}, "encoding": {"fill": shade}}
    ]
    if labelled:
        text = {"text": {"field": "text"}, "color": {"field": "ink", "type": "nominal", "scale": None}}
        layers.append({"mark": {"type": "text", "fontSize": 11}, "encoding": text})
    # Words keep the order in which the study lists them.
    y_order, x_order = (
        order if all(map(_is_number, axis)) else None
        for order, axis in zip(("descending", "ascending"), zip(*values, strict=True), strict=True)
    )
    axes = {"x": _axis("x", column_title, x_order), "y": _axis("y", row_title, y_order)}
    # A reader's font may be wider than the one that the labels were measured in.
    axes["y"]["axis"]["titlePadding"] = 8 + min(max(len(str(row)) for row, _ in values), LONGEST_LABEL)
    spec = {
        "data": {"values": squares},
        "encoding": axes,
        "layer": layers,
        "height": min(ROW_HEIGHT * rows, TALLEST),
    }
    return Chart(spec, wide=True)


def _reply_map(prices: Sequence[float], replies: Sequence[Sequence[float]]) -> Chart:
    """Every map is shaded over the whole grid, so that two can be compared."""
    squares = [
        {"y": own, "x": rival, "value": reply}
        for own, row in zip(prices, replies, strict=True)
        for rival, reply in zip(prices, row, strict=True)
    ]
    scale = {"range": [PALEST, PENS[0].colour], "interpolate": "rgb", "domain": [prices[0], prices[-1]]}
    shade = {"field": "value", "type": "quantitative", "scale": scale, "legend": {"title": "Price"}}
    axes = {
        "x": _axis("x", "Rivals' last price", "ascending"),
        "y": _axis("y", "Own last price", "descending"),
    }
    for axis in axes.values():
        axis["axis"] |= {"labelExpr": "format(datum.value, '.3~r')", "labelSeparation": 6}
    layer = {"mark": {"type": "rect"}, "encoding": {"fill": shade}}
    return Chart({"data": {"values": squares}, "encoding": axes, "layer": [layer], "height": MAP_HEIGHT})


def _is_number(level: FactorLevel) -> bool:
    return not isinstance(level, str | bool)


def _label(level: FactorLevel) -> FactorLevel:
    return level if _is_number(level) else printable(str(level))


def _axis(field: str, title: str, order: str | None) -> dict[str, Any]:
    labels = "abs(datum.value) < 1e-3 && datum.value != 0 ? format(datum.value, '~e') : datum.value"
    axis = {"title": printable(title), "labelExpr": labels, "labelAngle": 0, "labelOverlap": True}
    return {"field": field, "type": "ordinal", "sort": order, "axis": axis | {"labelLimit": NAME_WIDTH}}
