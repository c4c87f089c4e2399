"""What chart.js draws: some outlets' prices, and one outlet's rises with another's answers."""

import sqlite3
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from undercut.app.index import PRICES_FILE, AuditIndex
from undercut.audit.timeline import Timeline
from undercut.core.arrays import Floats
from undercut.core.results.firms import FirmPair
from undercut.report.audit.firms.pair import answer_window
from undercut.report.audit.prices import gap_shading, positions, price_changes, seconds_at
from undercut.report.audit.words import name_of, wait
from undercut.report.drawing import PENS, key

MOST_LINES = len(PENS)

Line = tuple[Floats, Floats]


def price_chart(
    index: AuditIndex, outlets: Sequence[sqlite3.Row], pair: FirmPair | None
) -> dict[str, Any] | None:
    """With `pair`, the first two outlets are its leader's and its follower's."""
    outlets = [outlet for outlet in outlets if outlet["row_count"]]
    if not outlets:
        return None
    timeline, stored = Timeline(*index.part("clock")), pl.scan_parquet(index.cache / PRICES_FILE)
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
        "rises": _rises(index, outlets, lines, pair) if pair and len(lines) > 1 else [],
    }
    return {
        "drawn": drawn,
        "legend": [key(name, pen, "line") for name, pen in zip(names, PENS, strict=False)],
        "zone": "" if timeline.numbered else timeline.timezone,
        "delays": answer_window(index.result, pair) if pair and pair.follows and pair.delay_s else "",
    }


def outlet_name(index: AuditIndex, outlet: sqlite3.Row) -> str:
    name, firm = name_of(index.result, outlet["seller"]), outlet["firm_name"]
    return name if firm is None or firm in name else f"{firm} ({name})"


def _rises(
    index: AuditIndex, outlets: Sequence[sqlite3.Row], lines: Sequence[Line], pair: FirmPair
) -> list[tuple[int, int | None, str, bool]]:
    """Each rise's place in the leader's line, its answer's in the follower's, the delay, and if it is quoted.

    This is only a visual aid. The audit also sets promotions aside, and subtracts what chance would answer.
    """
    constants = index.result.parameters["following"]
    (times, prices), (later, answers) = lines[:2]
    sizes, answer_sizes = (np.diff(np.log(own), prepend=np.nan) for own in (prices, answers))
    product = index.result.markets[outlets[0]["market"] - 1].product
    quoted = {
        round(seconds_at(one.leader_time), 3): seconds_at(one.follower_time)
        for one in pair.examples
        if (one.product, one.leader_seller, one.follower_seller)
        == (product, outlets[0]["seller"], outlets[1]["seller"])
    }
    smallest = constants.get("smallest_change") or constants["rise"]  # the second is undercut-2's
    found = []
    for at in np.flatnonzero(sizes >= smallest).tolist():
        answer, is_quoted = None, round(times[at], 3) in quoted
        if is_quoted:
            answer = int(np.abs(later - quoted[round(times[at], 3)]).argmin())
        elif pair.follows and pair.delay_s:
            first, last = later.searchsorted(
                times[at] + np.array(pair.window_s or pair.delay_s), side="right"
            )
            large = np.flatnonzero(answer_sizes[first:last] >= constants["answer_size"] * sizes[at])
            answer = int(first + large[0]) if len(large) else None
        delay = "" if answer is None else wait(index.result, max(later[answer] - times[at], 0))
        found.append((at, answer, delay, is_quoted))
    return found
