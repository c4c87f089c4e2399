"""Real prices fed to a watch by the week: as they are, and with a planted copier.

    python benchmarks/watch_real.py FOLDER [--seed N] [--files N]

FOLDER is that of `undercut scoreboard --data`, and the copiers are those of its worlds `wa-copier` and
`grocers-copier`. Each real file, and the first with a copier, is also fed by the month and all at once.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import polars as pl

from undercut import read_prices, watch_prices
from undercut.core.results.watch import WatchResult
from undercut.panel.export import export_frame
from undercut.scoreboard.draw import draw_market
from undercut.scoreboard.registry import find_world
from undercut.scoreboard.worlds.real import GROCERS, WESTERN_AUSTRALIA, RealSource


def fed(rows: pl.DataFrame, period: str, options: dict[str, Any]) -> WatchResult:
    """One call for each week or month, through a folder."""
    with tempfile.TemporaryDirectory() as scratch:
        out, log = Path(scratch, "watch"), Path(scratch, "log.jsonl")
        for _, part in rows.sort("time").group_by(pl.col("time").dt.truncate(period), maintain_order=True):
            result = watch_prices(part, out=out, log=log, report="none", **options)
    return result


def watch(rows: pl.DataFrame, source: RealSource, every_way: bool) -> WatchResult:
    options: dict[str, Any] = {"timezone": source.timezone, "radius": source.radius}
    weekly = fed(rows, "1w", options)
    if every_way:
        others = (fed(rows, "1mo", options), watch_prices(rows, **options))
        same = all((one.alarms, one.pairs) == (weekly.alarms, weekly.pairs) for one in others)
        print(f"  by the week, by the month and at once: {'the same' if same else 'DIFFERENT'}", flush=True)
    return weekly


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--files", type=int, default=10, help="Copiers to plant in each source.")
    run = parser.parse_args()
    for source in (WESTERN_AUSTRALIA, GROCERS):
        print(source.title)
        sellers = source.sellers and run.folder / source.sellers
        panel = read_prices([run.folder / name for name in source.prices], sellers=sellers, **source.reading)
        real = watch(export_frame(panel), source, every_way=True)
        print(f"  as it is, {len(real.week_ends)} weeks: {dict(Counter(one.status for one in real.pairs))}")
        for number in range(run.files):
            sample = draw_market(find_world(f"{source.name}-copier", run.folder), run.seed, number)
            (planted,) = ((one.leader, one.follower) for one in sample.copying or ())
            result = watch(sample.prices, source, every_way=number == 0)
            (status,) = (one.status for one in result.pairs if (one.leader, one.follower) == planted)
            weeks = {(alarm.leader, alarm.follower): alarm.week for alarm in result.alarms}
            when = f" in week {weeks.pop(planted)}" if planted in weeks else ""
            print(f"  copier {number}: {status}{when}; {len(weeks)} other alarms", flush=True)


if __name__ == "__main__":
    main()
