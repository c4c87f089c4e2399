"""The kinds of chart that reports use: series on two axes, bars, estimates with intervals, and maps."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from undercut.core.arrays import Floats, Ints
from undercut.core.text import printable
from undercut.report.drawing import BENCHMARK, INK, MUTED, NAME_WIDTH, PENS, SHADE, Chart, Mark, Pen, key
from undercut.report.formats import keep_in_order, shorten, shorten_name

MAX_POINTS = 1200
HEIGHT = 190
SPAN_HEIGHT = 130
Y_TICKS = 5
LABEL_CHARACTERS, WIDE_MAP_CHARACTERS = 24, 40
LABEL_LINES = 3
LINE_HEIGHT = 14
HALF_A_DATE = 28

MAX_MARKS = 1200
"""On a map, for each group of places."""
FINEST_CELLS = 250
SMALLEST_SPAN_DEGREES = 0.02
WIDE_ASPECT = 0.62
CROWD_SHARE = 0.6
CROWD_PLACES = 20
CROWD_ZOOM = 5
MAX_PLACE_NAMES = 10
NAME_ROOM = 0.42, 0.06
"""What a name takes of a narrow map's width and height."""
STRIP_HEIGHT = 15


_TIME_LABELS = {
    "year": "%b %Y",
    "quarter": "%b %Y",
    "month": "%b %Y",
    "week": "%-d %b",
    "date": "%-d %b",
    "hours": "%H:%M",
    "minutes": "%H:%M",
    "seconds": "%H:%M:%S",
}


@dataclass(frozen=True)
class Axis:
    """`format` is a d3 format, such as ".0%". On a "time" axis, values are seconds since 1970."""

    title: str
    format: str = ",~f"
    scale: Literal["linear", "log", "time"] = "linear"
    domain: tuple[float, float] | None = None


@dataclass(frozen=True)
class PlottedSeries:
    """`low` and `high` draw a band, or whiskers on points. A series with no name is not in the legend."""

    name: str
    x: ArrayLike
    y: ArrayLike
    mark: Mark = "line"
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    pen: Pen | None = None
    size: int = 55
    """The area of each point."""


@dataclass(frozen=True)
class ReferenceLine:
    """A labelled reference line at `value` on one axis."""

    axis: Literal["x", "y"]
    value: float
    label: str = ""


@dataclass(frozen=True)
class Shading:
    """Stretches of the x axis, each from a start to an end."""

    name: str
    spans: Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Interval:
    """Intervals with one label share a row; their group sets the colour and shape."""

    label: str
    estimate: float
    low: float | None = None
    high: float | None = None
    group: str = ""


@dataclass(frozen=True)
class Strip:
    """A row of dots, with a mark at one position."""

    label: str
    dots: Sequence[float]
    mark: float | None


class PlaceName(NamedTuple):
    text: str
    longitude: float
    latitude: float


class _Layers:
    """Vega-Lite marks on one pair of axes."""

    def __init__(self, x: Axis, y: Axis) -> None:
        self.axes = {"x": x, "y": y}
        self.channels: dict[str, Any] = {"x": _channel("x", x), "y": _channel("y", y)}
        self.layers: list[dict[str, Any]] = []
        self.params: list[dict[str, Any]] = []

    def add(self, mark: dict[str, Any], **columns: ArrayLike) -> None:
        """Columns are named for their channels: x, y, x2, y2."""
        values = [self._values(channel, column) for channel, column in columns.items()]
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]
        encoding = {channel: self.channels.get(channel, {"field": channel}) for channel in columns}
        self.layers.append({"data": {"values": rows}, "mark": mark, "encoding": encoding})

    def _values(self, channel: str, column: ArrayLike) -> list[float | None]:
        milliseconds = 1000 if self.axes[channel[0]].scale == "time" else 1
        numbers = np.asarray(column, dtype=float) * milliseconds
        return list(np.where(np.isfinite(numbers), numbers.astype(object), np.array(None)))

    def add_rule(self, rule: ReferenceLine) -> None:
        at = {rule.axis: [rule.value]}
        self.add({"type": "rule", "color": INK, "strokeDash": [3, 3], "strokeWidth": 1}, **at)
        if rule.label:
            above = {"y": 0, "dy": -8} if rule.axis == "x" else {"x": "width", "align": "right", "dy": -8}
            self.add({"type": "text", "text": printable(rule.label), "color": MUTED, **above}, **at)

    def name_positions(self, channel: str, labels: Sequence[Sequence[str]]) -> None:
        """Label positions 0, 1, 2… of an axis. Labels travel as data, never inside an expression."""
        self.params.append({"name": "labels", "value": labels})
        self.channels[channel]["axis"] |= {
            "values": list(range(len(labels))),
            "tickCount": len(labels),
            "labelExpr": "labels[datum.value]",
            "labelLimit": NAME_WIDTH,
            "labelOverlap": False,
            "labelFlush": False,
            "grid": False,
        }

    def spec(self, height: int) -> dict[str, Any]:
        return {"layer": self.layers, "params": self.params, "height": height}


def _channel(name: str, axis: Axis) -> dict[str, Any]:
    timed = axis.scale == "time"
    scale: dict[str, Any] = {
        "type": "utc" if timed else axis.scale,
        "zero": False,
        "nice": name == "y" and Y_TICKS,
    }
    if not axis.domain:
        scale["padding"] = 6
    if axis.domain:
        scale |= {"domain": [end * (1000 if timed else 1) for end in axis.domain], "nice": False}
    ticks = {"expr": "max(4, ceil(width / 110))"} if name == "x" else Y_TICKS
    labels: dict[str, Any] = {
        "format": _TIME_LABELS if timed else axis.format,
        "tickCount": ticks,
        "grid": name == "y",
    }
    if timed:  # a date near the end of the axis would run off the page
        labels["labelFlush"] = HALF_A_DATE
    if axis.format.endswith("d"):
        labels["tickMinStep"] = 1
    return {
        "field": name,
        "type": "temporal" if timed else "quantitative",
        "scale": scale,
        "axis": labels | {"title": printable(axis.title) or None},
    }


def _wrap(label: str, width: int) -> list[str]:
    """A label with line breaks of its own keeps them."""
    text = printable(label)
    lines = text.split("\n") if "\n" in text else textwrap.wrap(text, width) or [""]
    lines = [*lines[: LABEL_LINES - 1], *filter(None, [" ".join(lines[LABEL_LINES - 1 :])])]
    return [keep_in_order(shorten_name(line, LABEL_CHARACTERS)) for line in lines]


def thin(y: Floats, limit: int = MAX_POINTS) -> Ints:
    """At most `limit` positions that keep a series' outline: the ends, and each stretch's extremes."""
    if len(y) <= limit:
        return np.arange(len(y))
    stretch = np.arange(len(y)) * (limit // 2 - 1) // len(y)
    by_height = np.lexsort((y, stretch))
    firsts = np.flatnonzero(np.diff(stretch, prepend=-1))
    return np.unique(np.concatenate([[0, len(y) - 1], by_height[firsts], by_height[firsts - 1]]))


def _point(pen: Pen, size: int) -> dict[str, Any]:
    outline = {"stroke": pen.colour, "strokeWidth": 1.4 if pen.hollow else 0}
    return {"type": "point", "shape": pen.path, "fill": pen.fill, "size": size, "opacity": 1, **outline}


def _add_series(layers: _Layers, series: PlottedSeries, pen: Pen) -> None:
    x, y = np.asarray(series.x, dtype=float), np.asarray(series.y, dtype=float)
    kept = np.arange(len(y)) if series.mark == "points" else thin(y)
    x, y = x[kept], y[kept]
    curve = {"interpolate": "step-after" if series.mark == "step" else "linear", "color": pen.colour}
    if series.low is not None and series.high is not None:
        spread = {"type": "rule"} if series.mark == "points" else {"type": "area", "opacity": 0.16}
        low, high = (np.asarray(edge, dtype=float)[kept] for edge in (series.low, series.high))
        layers.add(curve | spread, x=x, y=low, y2=high)
    if series.mark == "points" or len(y) == 1:
        layers.add(_point(pen, series.size), x=x, y=y)
    else:
        width = pen.width or (1.7 if len(y) < 300 else 1)
        stroke = {"strokeWidth": width, "strokeDash": list(pen.dash) or [1, 0]}
        layers.add({"type": "line", "strokeJoin": "round", **curve, **stroke}, x=x, y=y)


def line_chart(
    series: Sequence[PlottedSeries],
    x: Axis,
    y: Axis,
    *,
    rules: Sequence[ReferenceLine] = (),
    shading: Shading | None = None,
    wide: bool = False,
    height: int = HEIGHT,
) -> Chart:
    """Lines, steps and points. Long lines are thinned, and a NaN leaves a gap."""
    layers = _Layers(x, y)
    pens = [one.pen or PENS[index % len(PENS)] for index, one in enumerate(series)]
    legend = [key(one.name, pen, one.mark) for one, pen in zip(series, pens, strict=True) if one.name]
    if shading and shading.spans:
        starts, ends = zip(*shading.spans, strict=True)
        layers.add({"type": "rect", "color": SHADE.colour, "opacity": 0.45}, x=starts, x2=ends)
        legend.append(key(shading.name, SHADE, "area"))
    for one, pen in zip(series, pens, strict=True):
        _add_series(layers, one, pen)
    for rule in rules:
        layers.add_rule(rule)
    return Chart(layers.spec(height), tuple(legend), wide)


def span_chart(
    spans: Sequence[tuple[float, float]],
    groups: Mapping[str, ArrayLike],
    x: Axis,
    y: Axis,
    *,
    rules: Sequence[ReferenceLine] = (),
    shading: Shading,
) -> Chart:
    """A bar over each span of x for the first group, and a dashed level for the second, its benchmark."""
    layers = _Layers(x, y)
    (name, heights), (benchmark, levels) = groups.items()
    legend = [key(name, PENS[0], "bar"), key(benchmark, Pen(INK, (4, 2)), "line")]
    if shading.spans:
        first, last = zip(*shading.spans, strict=True)
        layers.add({"type": "rect", "color": PENS[4].colour, "opacity": 0.25}, x=first, x2=last)
        legend.append(key(shading.name, Pen("#eddfbf"), "area"))
    starts, ends = np.array(spans, dtype=float).T
    # The margin keeps a span of one moment in view.
    across = {"xOffset": -1.5, "x2Offset": 1.5}
    bar = {"type": "rect", "color": PENS[0].colour, "opacity": 0.55, **across}
    layers.add(bar, x=starts, x2=ends, y=heights, y2=np.zeros(len(starts)))
    top = {"type": "rule", "color": PENS[0].colour, "strokeWidth": 2.5, **across}
    layers.add(top, x=starts, x2=ends, y=heights)
    level = {"type": "rule", "color": INK, "strokeWidth": 1.5, "strokeDash": [4, 2], **across}
    layers.add(level, x=starts, x2=ends, y=levels)
    for rule in rules:
        layers.add_rule(rule)
    return Chart(layers.spec(SPAN_HEIGHT), tuple(legend), wide=True)


def bar_chart(
    categories: Sequence[str], groups: Mapping[str, ArrayLike], x_title: str, y: Axis, *, wide: bool = False
) -> Chart:
    """A bar for each category and group. The second group is hollow, as suits a benchmark."""
    layers = _Layers(Axis(x_title, domain=(-0.5, len(categories) - 0.5)), y)
    layers.name_positions("x", [_wrap(name, max(3, 40 // len(categories))) for name in categories])
    layers.channels["y"]["scale"] |= {"padding": 0, "zero": True}
    layers.add({"type": "rule", "color": MUTED}, y=[0])
    pens = [PENS[0], BENCHMARK, *PENS[2:]][: len(groups)]
    width = 0.8 / len(groups)
    for index, (heights, pen) in enumerate(zip(groups.values(), pens, strict=True)):
        left = np.arange(len(categories)) - 0.4 + index * width
        bar = {"type": "rect", "fill": pen.fill, "stroke": pen.colour, "strokeWidth": 1}
        tops = np.where(np.equal(heights, 0), np.nan, heights)
        layers.add(bar, x=left, x2=left + 0.88 * width, y=tops, y2=np.zeros(len(categories)))
    legend = tuple(key(name, pen, "bar") for name, pen in zip(groups, pens, strict=True) if name)
    return Chart(layers.spec(HEIGHT), legend, wide)


def interval_chart(
    intervals: Sequence[Interval], x: Axis, *, rules: Sequence[ReferenceLine] = (), wide: bool = False
) -> Chart:
    """Estimates with their intervals, a row for each label, from the top down."""
    labels = list(dict.fromkeys(interval.label for interval in intervals))
    groups = list(dict.fromkeys(interval.group for interval in intervals))
    layers = _Layers(x, Axis("", domain=(len(labels) - 0.5, -0.5)))
    lines = [_wrap(label, LABEL_CHARACTERS) for label in labels]
    layers.name_positions("y", lines)
    # Vega centres a label's first line on its tick.
    lift = f"(1 - length(labels[datum.value])) * {LINE_HEIGHT / 2}"
    layers.channels["y"]["axis"] |= {"labelOffset": {"expr": lift}, "labelPadding": 12, "labelLimit": 190}
    layers.channels["x"]["axis"]["grid"] = True
    for rule in rules:
        layers.add_rule(rule)
    legend = []
    for index, group in enumerate(groups):
        pen = PENS[index % len(PENS)]
        members = [interval for interval in intervals if interval.group == group]
        rows = [labels.index(one.label) + 0.7 * ((index + 0.5) / len(groups) - 0.5) for one in members]
        estimate, low, high = np.array([(one.estimate, one.low, one.high) for one in members], dtype=float).T
        layers.add({"type": "rule", "color": pen.colour, "strokeWidth": 2}, x=low, x2=high, y=rows)
        layers.add(_point(pen, 70), x=estimate, y=rows)
        if group:
            legend.append(key(group, pen, "points"))
    row_height = 14 + LINE_HEIGHT * max(len(groups), *map(len, lines))
    return Chart(
        layers.spec(max(row_height, min(50, HEIGHT // len(labels))) * len(labels)), tuple(legend), wide
    )


def strip_chart(strips: Sequence[Strip], x: Axis, dots: str, marks: str) -> Chart:
    """A row for each strip, from the top down. `dots` and `marks` are their names in the legend."""
    layers = _Layers(x, Axis("", domain=(len(strips) - 0.5, -0.5)))
    layers.name_positions("y", [[keep_in_order(shorten_name(printable(one.label), 18))] for one in strips])
    layers.channels["x"]["axis"]["grid"] = True
    rows = np.repeat(np.arange(len(strips)), [len(one.dots) for one in strips])
    # Dots are spread across their row, so that many at one time do not look like one.
    spread = 0.5 * ((np.arange(len(rows)) * 0.618) % 1 - 0.5)
    dot, mark = _point(PENS[0], 12) | {"opacity": 0.6}, PENS[1]
    layers.add(_point(mark, 130), x=np.array([one.mark for one in strips], float), y=np.arange(len(strips)))
    layers.add(dot, x=np.concatenate([one.dots for one in strips]), y=(rows + spread).round(2))
    legend = key(dots, PENS[0], "points"), key(marks, mark, "points")
    return Chart(layers.spec(STRIP_HEIGHT * len(strips)), legend)


def point_maps(groups: Sequence[PlottedSeries], names: Sequence[PlaceName] = ()) -> list[Chart]:
    """A map of all places and, if most of them crowd into a small part of it, a closer one of that part.

    Each series holds longitudes as x and latitudes as y. Later series are drawn on top. The map is a plain
    grid, which needs no tiles from a server. Where `names` would overlap, the earlier one is shown.
    """
    places = np.vstack([_places(group) for group in groups])
    distances = np.abs(places - np.median(places, axis=0)).max(axis=1)
    crowd = places[distances <= np.quantile(distances, CROWD_SHARE)]
    if len(crowd) < CROWD_PLACES or CROWD_ZOOM * np.ptp(crowd, axis=0).max() >= np.ptp(places, axis=0).max():
        return [_map(groups, names, places, wide=True)]
    return [_map(groups, names, places, wide=False), _map(groups, names, crowd, wide=False)]


def _places(group: PlottedSeries) -> Floats:
    return np.column_stack([np.asarray(group.x, dtype=float), np.asarray(group.y, dtype=float)])


def _map(groups: Sequence[PlottedSeries], names: Sequence[PlaceName], framed: Floats, wide: bool) -> Chart:
    aspect = WIDE_ASPECT if wide else 1
    centre = (framed.min(axis=0) + framed.max(axis=0)) / 2
    # Degrees of longitude shrink towards the poles; this shape keeps distances true in both directions.
    shape = np.array([1 / max(np.cos(np.radians(centre[1])), 0.1), aspect])
    extent = shape * 1.1 * max(*(np.ptp(framed, axis=0) / shape), SMALLEST_SPAN_DEGREES)
    marks = []
    for group in groups:
        places = _places(group)
        shown = _spaced(places[(np.abs(places - centre) <= extent / 2).all(axis=1)], extent / [1, aspect])
        marks.append(replace(group, x=shown[:, 0], y=shown[:, 1], size=80 if len(places) < 50 else 22))
    low, high = centre - extent / 2, centre + extent / 2
    x, y = Axis("Longitude (°)", domain=(low[0], high[0])), Axis("Latitude (°)", domain=(low[1], high[1]))
    chart, labels = line_chart(marks, x, y, wide=wide), _Layers(x, y)
    for name in _with_room(names, low, extent):
        way = 1 if name.longitude < centre[0] else -1
        text = keep_in_order(shorten(printable(name.text), WIDE_MAP_CHARACTERS if wide else LABEL_CHARACTERS))
        label = {"type": "text", "text": text, "align": "left" if way > 0 else "right", "dx": 7 * way}
        ring = {"type": "point", "size": 70, "stroke": INK, "strokeWidth": 1.5, "opacity": 1}
        for mark in (ring, label | {"stroke": "#ffffff", "strokeWidth": 5, "strokeJoin": "round"}, label):
            labels.add(mark, x=[name.longitude], y=[name.latitude])
    return replace(chart, spec=chart.spec | {"layer": chart.spec["layer"] + labels.layers}, aspect=aspect)


def _with_room(names: Sequence[PlaceName], corner: Floats, extent: Floats) -> list[PlaceName]:
    """Those inside the frame that no earlier name would cover. Each runs towards the middle."""
    kept: list[PlaceName] = []
    taken = np.zeros((0, 2))
    for name in names:
        place = (np.array(name[1:]) - corner) / extent
        middle = place + np.array([np.copysign(NAME_ROOM[0] / 2, 0.5 - place[0]), 0])
        if ((place >= 0) & (place <= 1)).all() and not (np.abs(taken - middle) < NAME_ROOM).all(axis=1).any():
            kept, taken = [*kept, name], np.vstack([taken, middle])
        if len(kept) == MAX_PLACE_NAMES:
            break
    return kept


def _spaced(places: Floats, extent: Floats) -> Floats:
    """One place for each cell of the finest grid that leaves few enough."""
    cells = float(FINEST_CELLS)
    while len(kept := np.unique(np.floor(places / extent * cells), axis=0, return_index=True)[1]) > MAX_MARKS:
        cells /= 1.25
    return places[kept]
