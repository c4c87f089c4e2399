"""Results go to standard output; progress, warnings and errors to standard error."""

import io
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from undercut.core.text import printable

if TYPE_CHECKING:
    from undercut.core.runner import Progress

BAR_INTERVAL_S = 0.1
PLAIN_PROGRESS_INTERVAL_S = 10


class _Pipe(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return memoryview(data).nbytes


def prepare_output() -> None:
    """Keep the exit status true when a reader such as `head` leaves early, or a name cannot be encoded."""
    stream = sys.stdout
    if stream is sys.__stdout__ and stream is not None and not stream.isatty():
        # Windows would use its old code page, and our own commands read files as UTF-8.
        encoding = stream.encoding if "PYTHONIOENCODING" in os.environ else "utf-8"
        pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(pipe, encoding, line_buffering=True)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def print_error(message: str) -> None:
    print(f"Error: {printable(message)}", file=sys.stderr)


def print_warning(message: str) -> None:
    print(f"Warning: {printable(message)}", file=sys.stderr)


def print_notice(message: str) -> None:
    print(printable(message), file=sys.stderr)


@contextmanager
def progress_bars() -> Iterator["Progress"]:
    """A bar for each stage on a terminal; elsewhere, such as in a log file, a line now and then."""
    if not sys.stderr.isatty():
        yield _plain_progress()
        return
    from rich import progress as rich_progress
    from rich.console import Console

    bars = rich_progress.Progress(
        rich_progress.TextColumn("{task.description}", markup=False),
        rich_progress.BarColumn(),
        rich_progress.TaskProgressColumn(),
        rich_progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,  # its thread would keep workers from being forked
    )
    stages: dict[str, rich_progress.TaskID] = {}
    last_shown = 0.0

    def show(stage: str, done: int, total: int) -> None:
        nonlocal last_shown
        if stage not in stages:
            stages[stage] = bars.add_task(printable(stage))
        bars.update(stages[stage], completed=done, total=total, visible=done < total)
        if done in (0, total) or time.monotonic() - last_shown >= BAR_INTERVAL_S:
            last_shown = time.monotonic()
            bars.refresh()

    with bars:
        yield show


def _plain_progress() -> "Progress":
    last_shown = time.monotonic()

    def show(stage: str, done: int, total: int) -> None:
        nonlocal last_shown
        if time.monotonic() - last_shown >= PLAIN_PROGRESS_INTERVAL_S:
            last_shown = time.monotonic()
            print(f"{printable(stage)}: {done:,} of {total:,}", file=sys.stderr)

    return show
