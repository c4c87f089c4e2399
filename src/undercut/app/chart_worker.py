"""Charts are drawn in a process of their own: vl-convert holds the GIL, so every page would wait for it."""

import signal
from contextlib import suppress
from multiprocessing.connection import Connection
from threading import Lock

from undercut.app.job_queue import Worker, spawn
from undercut.report.drawing import Chart


class ChartWorker:
    def __init__(self) -> None:
        self._worker: Worker | None = None
        self._hiring, self._drawing = Lock(), Lock()

    def prepare(self) -> Connection:
        """Its first chart takes a second, which can pass while the user reads."""
        with self._hiring:
            if self._worker is None or not self._worker[0].is_alive():
                self._worker = spawn(_draw_until_closed)
            return self._worker[1]

    def svg(self, chart: Chart, narrow: bool) -> str:
        with self._drawing:
            pipe = self.prepare()
            pipe.send((chart, narrow))
            return str(pipe.recv())


def _draw_until_closed(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server answers Ctrl-C
    Chart({"data": {"values": [{}]}, "mark": {"type": "text", "text": "Loads the fonts"}}).svg()
    with suppress(EOFError, OSError):
        while True:
            chart, narrow = pipe.recv()
            pipe.send(chart.svg(narrow))
