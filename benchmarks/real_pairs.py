"""Error rates on real prices: stations too far apart to be rivals, and copiers planted on them.

    python benchmarks/real_pairs.py FOLDER

FOLDER holds one German station a file, as `time;price` with no header. Each series is cut into 98-day
windows. Windows of two stations from different dates, laid over each other weekday on weekday and hour on
hour, share their clocks and nothing else, so any finding is false. On the same dates they also share a
wholesale cost that the audit is not given. aac-0.3.0 is the baseline.
"""

import argparse
from collections.abc import Iterator
from itertools import combinations, permutations
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl

from undercut.audit.options import AuditOptions
from undercut.audit.run import run_audit
from undercut.core.results.audit import MethodName
from undercut.core.seeds import stream
from undercut.panel.options import ReadOptions
from undercut.panel.read import read_panel
from undercut.report.document import Badge, Paragraph, Table
from undercut.report.scoreboard.tables import show
from undercut.report.terminal import print_summary
from undercut.scoreboard.rates import rate
from undercut.scoreboard.worlds.records import FIRST_START_DAY, RowWriter
from undercut.scoreboard.worlds.tracks import COPIERS, DAY, WEEK, Response, Setting, Track

WINDOW = 14 * WEEK
LONGEST_SILENCE = 2 * WEEK
LEDGER = RowWriter(start=FIRST_START_DAY * DAY, span=WINDOW, usual_price=1.5, cost_share=1)

Stations = list[dict[int, Track]]
"""Each station's windows, by their position in time."""


def read_stations(folder: Path) -> Stations:
    options = ReadOptions.parse({"columns": "time,price", "seller_from_filename": True})
    frame = read_panel(sorted(folder.glob("*.csv")), options).frame
    # Wall-clock time, so that a summer window and a winter window keep the same tariff hours.
    local = pl.col("time").dt.convert_time_zone("Europe/Berlin").dt.replace_time_zone(None).dt.epoch("s")
    frame = frame.with_columns(second=local.cast(pl.Float64)).sort("seller", "second", maintain_order=True)
    first = (frame.group_by("seller").agg(pl.col("second").min())["second"].max() // DAY + 1) * DAY
    starts = np.arange(first, frame["second"].max() - WINDOW, WINDOW)
    series = frame.partition_by("seller")
    return [
        _windows(Track(one["second"].to_numpy(), one["price"].log().to_numpy()), starts) for one in series
    ]


def _windows(track: Track, starts: np.ndarray) -> dict[int, Track]:
    """Leaves out windows in which the station was closed or not recorded."""
    windows = {}
    for position, start in enumerate(starts):
        times = np.r_[start, track.times[(track.times > start) & (track.times < start + WINDOW)]]
        if np.diff(times, append=start + WINDOW).max() <= LONGEST_SILENCE:
            levels = track.at(times)
            windows[position] = Track(times - start, levels - levels[0])
    return windows


def distant_pairs(stations: Stations, same_dates: bool) -> Iterator[list[Track]]:
    for first, second in combinations(stations, 2):
        for position, track in first.items():
            yield from ([track, other] for at, other in second.items() if (at == position) == same_dates)


def planted(stations: Stations, respond: Response, seed: int) -> Iterator[list[Track]]:
    """A simulated seller who watches a real one."""
    for number, leader in enumerate(track for windows in stations for track in windows.values()):
        yield [leader, respond(stream(seed, "planted", number), _setting(leader), leader)]


def overlaid(stations: Stations, respond: Response, seed: int) -> Iterator[list[Track]]:
    """A real station that keeps its own moves, from other dates, and copies as well."""
    for number, (first, second) in enumerate(permutations(stations, 2)):
        for position, leader in first.items():
            rng = stream(seed, "overlaid", number, position)
            own = second[rng.choice([at for at in second if at != position])]
            yield [leader, own + respond(rng, _setting(leader), leader)]


def _setting(leader: Track) -> Setting:
    return Setting(WINDOW, float(np.median(np.abs(leader.moves()[1]))))


def outcome_rows(
    name: str, markets: Iterator[list[Track]], methods: list[str], seed: int
) -> Iterator[list[str]]:
    panels = [
        read_panel(LEDGER.prices(stream(seed, name, number), one)) for number, one in enumerate(markets)
    ]
    for method in methods:
        outcomes = [run_audit(panel, AuditOptions(method=method)).outcome for panel in panels]
        rates = (rate(outcomes.count(outcome), len(outcomes)) for outcome in ("findings", "inconclusive"))
        yield [name, method, f"{outcomes.count('findings')} of {len(outcomes)}", *map(show, rates)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="for the planted copiers")
    parser.add_argument("--method", action="append", choices=get_args(MethodName), help="default: all")
    arguments = parser.parse_args()
    if len(list(arguments.folder.glob("*.csv"))) < 2:
        parser.error(f"{arguments.folder} must hold the .csv files of two stations or more")
    stations, seed = read_stations(arguments.folder), arguments.seed
    cases = {
        "distant, different dates": distant_pairs(stations, same_dates=False),
        "distant, same dates": distant_pairs(stations, same_dates=True),
        **{f"{name} copier": planted(stations, respond, seed) for name, respond in COPIERS.items()},
        **{
            f"{name} copier with real moves": overlaid(stations, COPIERS[name], seed)
            for name in ("fast", "slow")
        },
    }
    methods = arguments.method or list(get_args(MethodName))
    rows = [row for name, markets in cases.items() for row in outcome_rows(name, markets, methods, seed)]
    table = Table(["Markets", "Method", "Count", "Findings", "Inconclusive"], rows)
    caution = Paragraph("Markets share windows, so the 95% intervals are too narrow.", small=True)
    print_summary(Badge(f"{sum(map(len, stations))} windows of {len(stations)} stations"), [table, caution])


if __name__ == "__main__":
    main()
