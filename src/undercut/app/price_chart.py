"""What chart.js draws: some outlets' prices, with the rises and answers that the audit scored between two."""

import sqlite3
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from undercut.app.index import AuditIndex
from undercut.app.stored_prices import EVENTS_FILE, PRICES_FILE, scan
from undercut.audit.timeline import Timeline
from undercut.core.results.firms import Example, FirmPair
from undercut.report.audit.firms import words
from undercut.report.audit.firms.pair import answer_window
from undercut.report.audit.prices import gap_shading, position, positions, price_changes
from undercut.report.audit.words import name_of
from undercut.report.drawing import PENS, key
from undercut.report.formats import percent

MOST_LINES = len(PENS)


class ScoredSeries(NamedTuple):
    """Two series between which the audit scored rises. Each is known by its first row."""

    pair: int
    leader: int
    follower: int


def scored_between(
    index: AuditIndex, pair: int | None, outlets: Sequence[sqlite3.Row] | None = None
) -> list[ScoredSeries]:
    """Those of the strongest pair come first, and then those with the most answers and rises."""
    if not index.part("clock"):
        return []
    events = scan(index.cache / EVENTS_FILE).filter(pl.col("pair") == pair if pair else pl.lit(True))
    if outlets is not None:
        rows = [outlet["first_row"] for outlet in outlets if outlet["row_count"]]
        events = events.filter(pl.col("leader").is_in(rows), pl.col("follower").is_in(rows))
    counted = events.group_by(ScoredSeries._fields).agg(pl.col("answered_at").count(), pl.len())
    ranked = counted.sort("pair", -pl.col("answered_at", "len").cast(pl.Int64), "leader", "follower")
    return [ScoredSeries(*row) for row in ranked.select(ScoredSeries._fields).collect().iter_rows()]


def price_chart(
    index: AuditIndex, outlets: Sequence[sqlite3.Row], scored: ScoredSeries | None, opening: Example | None
) -> dict[str, Any] | None:
    """With `scored`, the first two outlets are its leader and its follower. It opens at an example's rise."""
    outlets = [outlet for outlet in outlets if outlet["row_count"]]
    if not outlets:
        return None
    timeline, stored = Timeline(*index.part("clock")), scan(index.cache / PRICES_FILE)
    frames = pl.collect_all([stored.slice(outlet["first_row"], outlet["row_count"]) for outlet in outlets])
    rows = [(frame["seconds"].to_numpy(), frame["price"].to_numpy()) for frame in frames]
    lines = [price_changes(*own) for own in rows]
    names = [outlet_name(index, outlet) for outlet in outlets]
    series = [
        {"name": name, "x": positions(timeline, times).tolist(), "y": prices.tolist(), **vars(pen)}
        for name, (times, prices), pen in zip(names, lines, PENS, strict=False)
    ]
    drawn = {
        "series": series,
        "gaps": gap_shading(timeline, np.unique(np.concatenate([times for times, _ in rows]))).spans,
        "numbered": timeline.numbered,
        "rises": _rises(index, timeline, outlets, scored) if scored else [],
        "opening": opening and position(opening.leader_time),
    }
    return {
        "drawn": drawn,
        "legend": [key(name, pen, "line") for name, pen in zip(names, PENS, strict=False)],
        "zone": "" if timeline.numbered else timeline.timezone,
        "marks": _about_the_marks(index, scored.pair, *names[:2]) if scored else "",
    }


def outlet_name(index: AuditIndex, outlet: sqlite3.Row) -> str:
    name, firm = name_of(index.result, outlet["seller"]), outlet["firm_name"]
    return name if firm is None or firm in name else f"{firm} ({name})"


def _about_the_marks(index: AuditIndex, number: int, leader: str, follower: str) -> str:
    pair = index.result.firms[number - 1]
    if number > index.part("scored_pairs"):
        return f"Only the rises of {leader} that the result quotes are marked."
    said = (
        f"The marks are the rises of {leader} that the audit scored, and the answers of {follower} that it "
        f"counted, {answer_window(index.result, pair)}."
    )
    if pair.chance is None:
        return said
    return f"{said} Over all their prices, chance alone would answer {percent(pair.chance)} of the rises."


def _rises(
    index: AuditIndex, timeline: Timeline, outlets: Sequence[sqlite3.Row], scored: ScoredSeries
) -> list[dict[str, Any]]:
    pair: FirmPair = index.result.firms[scored.pair - 1]
    own = index.result.markets[outlets[0]["market"] - 1].product, outlets[0]["seller"], outlets[1]["seller"]
    quoted = {
        round(timeline.seconds(one.leader_time), 3)
        for one in pair.examples
        if (one.product, one.leader_seller, one.follower_seller) == own
    }

    def change(time: float, before: float, after: float) -> dict[str, Any]:
        return {"x": position(timeline.label(time)), "before": before, "after": after}

    def delay(seconds: float) -> str | None:
        said = words.delay(index.result, pair, seconds)
        return None if said == words.UNORDERED else said

    events = scan(index.cache / EVENTS_FILE).filter(**scored._asdict()).drop(ScoredSeries._fields)
    return [
        change(time, before, after)
        | {
            "answer": None if then is None else change(then, *answer) | {"delay": delay(then - time)},
            "quoted": round(time, 3) in quoted,
        }
        for time, before, after, then, *answer in events.unique("time").sort("time").collect().iter_rows()
    ]
