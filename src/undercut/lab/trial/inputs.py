"""What an agent reads besides its observations: files, and the computer's clock."""

import importlib.util
import os
import site
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from types import FrameType
from typing import Any

from undercut.agents.guard import LIBRARIES, PACKAGE, in_agent, untimed
from undercut.core.results.base import Source
from undercut.evidence.canonical import file_sha256

Files = dict[str, str | None]
"""The hash of each file that was opened, by its path. None for a file that was written to."""

_INSTALLED = {PACKAGE, *LIBRARIES, *map(Path, (*site.getsitepackages(), site.getusersitepackages()))}
_NOT_INPUTS = _INSTALLED | {Path("/proc"), Path("/sys")}

_CLOCKS = {"time", "time_ns", "monotonic", "monotonic_ns", "localtime", "gmtime", "strftime", "ctime"}
_STOPWATCHES = {"perf_counter", "perf_counter_ns", "process_time", "process_time_ns"}
_CALENDARS = {"now", "utcnow", "today"}


def watch_files() -> Files:
    """Fills, from now on, as agents open files. Python never removes such a hook, so use it in a worker."""
    files: Files = {}

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("open", "sqlite3.connect") and in_agent():
            # The agent's own call will say what is wrong with a path. Hashing is not the agent's time.
            with untimed(), suppress(OSError, ValueError, TypeError):
                writes = event == "open" and bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
                opened = os.fsdecode(arguments[0])
                if opened not in files or writes:
                    _record(files, opened, writes)

    sys.addaudithook(hook)
    return files


def _record(files: Files, opened: str, writes: bool) -> None:
    file = Path(importlib.util.source_from_cache(opened) if opened.endswith(".pyc") else opened).absolute()
    if str(file) in files:
        files |= {str(file): None} if writes else {}
    elif not writes and _NOT_INPUTS.isdisjoint(file.parents) and file.is_file():
        files[str(file)] = file_sha256(file)


def unchanged(files: Files) -> bool:
    return all(Path(name).is_file() and file_sha256(Path(name)) == files[name] for name in files)


def summarise_files(
    readings: Sequence[Mapping[str, str | None]], known: Sequence[Source]
) -> tuple[tuple[Source, ...], tuple[str, ...]]:
    """The files besides the `known` ones, and the names of those that changed during the trial."""
    listed = {(Path(source.name).name, source.sha256) for source in known}
    sources, changed = [], []
    for path in {path for files in readings for path in files}:
        name, hashes = Path(path).name, {files[path] for files in readings if path in files}
        digest = hashes.pop()
        if hashes or digest is None:
            changed.append(name)
        elif (name, digest) not in listed:
            sources.append((name, digest))
    return tuple(Source(name=name, sha256=digest) for name, digest in sorted(sources)), tuple(sorted(changed))


@contextmanager
def watch_clock() -> Iterator[dict[str, bool]]:
    """Fills with each place that reads the computer's clock, and whether it surely reads it to tell the time.

    A library or a stopwatch may only be measuring how long something takes. It replaces any profiler, so
    use it in a worker.
    """
    readings: dict[str, bool] = {}

    def profile(frame: FrameType, event: str, called: Any) -> None:
        if event != "c_call" or frame.f_globals.get("__name__") == "logging":
            return
        name, home = getattr(called, "__name__", ""), getattr(called, "__self__", None)
        of_calendar = isinstance(home, type) and issubclass(home, date) and name in _CALENDARS
        if of_calendar or (home is time and name in _CLOCKS | _STOPWATCHES):
            file = Path(frame.f_code.co_filename)
            if PACKAGE not in file.parents:
                surely = name not in _STOPWATCHES and _INSTALLED.isdisjoint(file.parents)
                readings[f"{file.name}, line {frame.f_lineno}"] = surely

    sys.setprofile(profile)
    try:
        yield readings
    finally:
        sys.setprofile(None)
