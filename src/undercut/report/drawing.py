"""The look of every chart, and its conversion to static SVG."""

import sys
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from undercut.core.messages import Message
from undercut.core.worker import Channel, Worker, WorkerEnded

INK = "#1b2430"
MUTED = "#566170"
GRID = "#e3e7ec"
FONT = "Helvetica Neue, Helvetica, Arial, Liberation Sans, sans-serif"

NARROW_WIDTH = 380
WIDE_WIDTH = 800
AXIS_WIDTH = 60
NAME_WIDTH = 180
"""A name on an axis is cut short at this many pixels."""

NO_CHARTS = Message(
    "The reports have no charts, because the library that draws them cannot start under this cap on address "
    "space (ulimit -v). The result is complete. For charts, run this again without the cap.",
    code="no_charts",
)
_NOT_DRAWN = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="380" height="24" viewBox="0 0 380 24">'
    f'<text y="16" font-family="{FONT}" font-size="12">No chart could be drawn under a cap on address space.'
    "</text></svg>"
)

Mark = Literal["line", "step", "points", "bar", "area"]

_SHAPES = {
    "circle": "M-1,0A1,1 0 1 0 1,0A1,1 0 1 0 -1,0Z",
    "triangle": "M0,-1.2L1.2,0.9L-1.2,0.9Z",
    "square": "M-0.9,-0.9H0.9V0.9H-0.9Z",
    "diamond": "M0,-1.25L1.25,0L0,1.25L-1.25,0Z",
    "wedge": "M0,1.2L1.2,-0.9L-1.2,-0.9Z",
    "cross": "M-.4,-1.1H.4V-.4H1.1V.4H.4V1.1H-.4V.4H-1.1V-.4H-.4Z",
}

_CONFIG = {
    "aria": False,
    "font": FONT,
    "background": None,
    "padding": 4,
    "view": {"stroke": None},
    "axis": {
        "domainColor": MUTED,
        "tickColor": MUTED,
        "gridColor": GRID,
        "labelColor": MUTED,
        "titleColor": INK,
        "labelFontSize": 12,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titlePadding": 8,
        "labelSeparation": 6,
        "labelLimit": 0,  # Numbers and dates are never cut short, and measuring them for it is slow.
    },
    "axisY": {"domain": False, "ticks": False, "labelPadding": 6},
    "text": {"fontSize": 12, "color": INK},
}


@dataclass(frozen=True)
class Pen:
    """Series differ in dash, shape or fill as well as in colour."""

    colour: str
    dash: tuple[int, ...] = ()
    shape: str = "circle"
    hollow: bool = False
    width: float | None = None
    """Of a line, if it is not the usual one."""

    @property
    def path(self) -> str:
        return _SHAPES[self.shape]

    @property
    def fill(self) -> str:
        return "#ffffff" if self.hollow else self.colour


# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PENS = (
    Pen("#0072b2"),
    Pen("#d55e00", (5, 2), "triangle", hollow=True),
    Pen("#009e73", (2, 2), "square"),
    Pen("#b8508c", (8, 2, 2, 2), "diamond", hollow=True),
    Pen("#b98000", (10, 3), "wedge"),
    Pen(INK, (1, 3), "cross"),
)
BENCHMARK = Pen(MUTED, (5, 3), "diamond", hollow=True)
"""For what the data are compared with: chance, a forecast, a reference."""
SHADE = Pen("#c9d1db")


@dataclass(frozen=True)
class Key:
    """An entry in a legend. Legends are set as text beside the chart, where long names can wrap."""

    name: str
    swatch: str


def key(name: str, pen: Pen, mark: Mark) -> Key:
    if mark == "points":
        shape = f'<path d="{pen.path}" transform="translate(12 6) scale(4)" stroke-width="0.35"'
    elif mark in ("bar", "area"):
        shape = '<rect x="5" y="1" width="14" height="10" stroke-width="1.4"'
    else:
        dashes = ",".join(map(str, pen.dash)) or "none"
        shape = f'<path d="M0,6H24" stroke-width="2" stroke-dasharray="{dashes}"'
    frame = '<svg xmlns="http://www.w3.org/2000/svg" width="24" height="12" viewBox="0 0 24 12">'
    return Key(name, f'{frame}{shape} stroke="{pen.colour}" fill="{pen.fill}"/></svg>')


@dataclass(frozen=True)
class Chart:
    """A Vega-Lite specification with no width. A wide chart is drawn again, narrow, for phones."""

    spec: dict[str, Any]
    legend: tuple[Key, ...] = ()
    wide: bool = False
    aspect: float | None = None
    """Height over width of the plot, where it must hold at any size."""
    _drawn: dict[int, str] = field(default_factory=dict, repr=False, compare=False)

    def svg(self, narrow: bool = False) -> str:
        if not can_draw():
            return _NOT_DRAWN
        width = WIDE_WIDTH if self.wide and not narrow else NARROW_WIDTH
        if width not in self._drawn:
            sized = {"width": width, "autosize": {"type": "fit-x", "contains": "padding"}, "config": _CONFIG}
            if self.aspect:
                sized["height"] = round(self.aspect * (width - AXIS_WIDTH))
            self._drawn[width] = _to_svg(self.spec | sized)
        return self._drawn[width]


def _to_svg(spec: dict[str, Any]) -> str:
    import vl_convert

    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])


@cache
def can_draw() -> bool:
    """vl-convert reserves a vast range of addresses, and kills its process if a cap forbids that."""
    if sys.platform == "win32":
        return True
    import resource

    if resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY:
        return True
    worker, drawn = Worker(_try_drawing, quiet=True), False
    with suppress(WorkerEnded):
        drawn = worker.receive()
    worker.kill()
    return drawn


def _try_drawing(parent: Channel) -> None:
    parent.send(bool(_to_svg({"mark": "point"})))
