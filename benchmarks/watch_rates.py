"""What a watch reports, beside an audit of the same rows.

    python benchmarks/watch_rates.py WHAT... [--seed N] [--files N] [--data FOLDER]

WHAT is `copiers` (generated pricing rules), `quick` (copiers that answer within minutes), `wa` or `brisbane`
(copiers planted in the fuel prices under FOLDER), or an innocent kind of generated design. `innocent` stands
for all those kinds.
"""

import argparse
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from undercut import audit_prices, watch_prices
from undercut.core.results.watch import WatchResult, names_of
from undercut.core.seeds import stream
from undercut.scoreboard.draw import draw_market
from undercut.scoreboard.judge import watch_file
from undercut.scoreboard.registry import select_worlds
from undercut.scoreboard.world import Sample
from undercut.scoreboard.worlds.generated import draw_design
from undercut.scoreboard.worlds.generated.design import INNOCENT_KINDS
from undercut.scoreboard.worlds.real import WESTERN_AUSTRALIA, Plant, RealSource
from undercut.scoreboard.worlds.watch import whole_term

BRISBANE = RealSource(
    "brisbane",
    "Brisbane fuel",
    ("brisbane/prices.parquet",),
    {"independent": "Independent"},
    WESTERN_AUSTRALIA.cut,
    polled=False,
    digits=1,
    sellers="brisbane/stations.csv",
    radius=2,
)
SOURCES = {source.name: source for source in (WESTERN_AUSTRALIA, BRISBANE)}


def options_of(sample: Sample) -> dict[str, object]:
    return {**sample.reading, **sample.options, "costs": sample.costs, "workers": 1}


def watched(sample: Sample) -> WatchResult:
    """Each week is scored from the rows up to its end alone. The term ends with the file."""
    days = (sample.prices["time"].max() - sample.prices["time"].min()).days
    return watch_prices(sample.prices, term=days // 7 + 1, start="1970-01-01", **options_of(sample))


def with_copier(sample: Sample) -> dict[str, int]:
    watch, firms = watched(sample), audit_prices(sample.prices, **options_of(sample)).firms
    named = {names_of(one) for one in firms if one.status in ("finding", "follows")}
    findings = {names_of(one) for one in firms if one.status == "finding"}
    true, alarms = set(map(names_of, sample.copying or ())), set(map(names_of, watch.alarms))
    reported = alarms | set(map(names_of, watch.leads))
    return {
        "the audit names the copier": bool(true & named),
        "the watch reports it": bool(true & reported),
        "as a finding": bool(true & findings),
        "as an alarm": bool(true & alarms),
        "another alarm": bool(alarms - true),
        "pairs that the audit names": len(named),
        "of those reported": len(named & reported),
    }


def without_copier(sample: Sample) -> dict[str, int]:
    watch = watched(sample)
    return {"an alarm": bool(watch.alarms), "a lead at the end": bool(watch.leads)}


def planted(source: RealSource, folder: Path, seed: int, number: int) -> Sample:
    rng = stream(seed, source.name, number)
    rows, (leader, follower, *_) = source.draw(rng, folder, shuffled=False)
    rows, following = Plant().insert(rng, source, rows, leader, follower)
    options, reading = {"radius": source.radius}, {"timezone": source.timezone}
    return Sample(rows, "coordinated", options=options, reading=reading, copying=(following,))


def of_kind(kind: str, seed: int, number: int) -> Sample:
    rng = stream(seed, kind, number)
    while True:
        if (design := draw_design(rng, False)).kind == kind and (sample := whole_term(design, rng)).truth:
            return sample


def show(title: str, files: Iterable[dict[str, int]]) -> None:
    totals = Counter[str]()
    for counts in files:
        totals.update({"files": 1, **counts})
    print(f"{title}: " + "; ".join(f"{name} {total:d}" for name, total in totals.items()), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    kinds = list(dict.fromkeys(INNOCENT_KINDS))
    parser.add_argument("what", nargs="+", choices=["copiers", "quick", "innocent", *SOURCES, *kinds])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--files", type=int, default=10)
    parser.add_argument("--data", type=Path)
    run = parser.parse_args()
    numbers = range(run.files)
    for what in (one for given in run.what for one in (kinds if given == "innocent" else [given])):
        if what == "quick":
            for world in select_worlds(["watch-market-copier*"]):
                weeks = [watch_file(world, run.seed, number).weeks for number in numbers]
                print(f"{world.name}: weeks to the alarm", *(one and round(one, 1) for one in weeks))
        elif what == "copiers":
            (world,) = select_worlds(["generated-coordinated"])
            show(what, (with_copier(draw_market(world, run.seed, number)) for number in numbers))
        elif what in SOURCES:
            show(what, (with_copier(planted(SOURCES[what], run.data, run.seed, one)) for one in numbers))
        else:
            show(what, (without_copier(of_kind(what, run.seed, number)) for number in numbers))


if __name__ == "__main__":
    main()
