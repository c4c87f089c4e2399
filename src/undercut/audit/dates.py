"""Keeping to the dates that `--start` and `--end` name."""

from dataclasses import replace

import polars as pl

from undercut.audit.options import AuditOptions
from undercut.audit.timeline import Timeline
from undercut.core.errors import InputError
from undercut.panel.model import Panel


def date_limits(options: AuditOptions, timeline: Timeline) -> dict[str, float]:
    """In seconds, for those given: the start of the first day, and the end of the last."""
    typed = {"start": (options.start, 0), "end": (options.end, 1)}
    return {name: timeline.boundary(f"--{name}", text, days) for name, (text, days) in typed.items() if text}


def within_dates(panel: Panel, options: AuditOptions) -> Panel:
    timeline = Timeline.of(panel)
    limits = date_limits(options, timeline)
    if not limits:
        return panel
    start, end = limits.get("start", float("-inf")), limits.get("end", float("inf"))
    if end <= start:
        raise InputError(f"--end {options.end} is before --start {options.start}. Swap them.")
    seconds = pl.col("time").dt.epoch("us") / 1e6
    kept = panel.frame.filter(seconds >= start, seconds < end)
    if kept.is_empty():
        first, last = map(timeline.day_label, panel.frame.select(a=seconds.min(), b=seconds.max()).row(0))
        raise InputError(
            f"No prices lie within --start and --end. They run from {first} to {last}: name days with prices."
        )
    return replace(panel, frame=kept)
