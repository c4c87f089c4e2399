"""The reports' charts, drawn only when a browser asks for them, and in a process of their own.

Drawing takes longer than all the rest of a page. It also holds the GIL, so every other page would wait.
"""

import hashlib
import json
from functools import partial
from pathlib import Path

from undercut.app.workspace import save
from undercut.core.worker import Channel, LazyWorker, Worker
from undercut.report.drawing import Chart
from undercut.report.layout import Node

CHARTS = "charts"


def defer_chart(cache: Path, chart: Chart) -> Node:
    """Store the chart's specification, and return the images that will ask for it to be drawn."""
    text = json.dumps({"spec": chart.spec, "wide": chart.wide, "aspect": chart.aspect})
    name = hashlib.sha256(text.encode()).hexdigest()
    if not (path := cache / CHARTS / f"{name}.json").exists():
        save(path, text)
    picture = f'<img src="{CHARTS}/{name}/{{}}.svg" alt="" loading="lazy">'
    return {"svg": picture.format("full"), "phone_svg": picture.format("narrow") if chart.wide else None}


class ChartWorker:
    def __init__(self) -> None:
        self._worker = LazyWorker(partial(Worker, _serve))

    def warm_up(self) -> None:
        """The first chart takes a second, which can pass while the user reads."""
        self._worker.get()

    def draw(self, cache: Path, name: str, narrow: bool) -> Path | None:
        """The SVG file of a deferred chart, or None if there is no such chart."""
        stored = cache / CHARTS / f"{name}.json"
        if not (name.isalnum() and len(name) == 64 and stored.is_file()):
            return None
        if not (drawn := stored.with_suffix(".narrow.svg" if narrow else ".svg")).exists():
            save(drawn, self._worker.call((Chart(**json.loads(stored.read_bytes())), narrow)))
        return drawn


def _serve(channel: Channel) -> None:
    Chart({"data": {"values": [{}]}, "mark": {"type": "text", "text": "Loads the fonts"}}).svg()
    while True:
        chart, narrow = channel.receive()
        channel.send(chart.svg(narrow))
