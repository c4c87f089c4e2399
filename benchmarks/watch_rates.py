"""What a watch reports, beside an audit of the same rows.

    python benchmarks/watch_rates.py copiers|quick|real|KIND [--seed N] [--files N] [--data FOLDER]

`copiers` are generated pricing rules, `quick` are copiers that answer within minutes, and `real` are copiers
planted in the fuel prices under FOLDER. KIND is one innocent kind of generated design, such as private-cost.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from undercut import audit_prices, watch_prices
from undercut.core.results.watch import names_of
from undercut.core.seeds import stream
from undercut.scoreboard.draw import draw_market
from undercut.scoreboard.judge import watch_file
from undercut.scoreboard.registry import select_worlds
from undercut.scoreboard.world import Sample
from undercut.scoreboard.worlds.generated import draw_design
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


def compare(title: str, samples: Iterator[Sample]) -> None:
    """The term ends with the file."""
    totals = dict.fromkeys(
        ("files", "reported", "alarm", "other alarms", "audit's pairs", "of those reported"), 0
    )
    for sample in samples:
        first, last = sample.prices["time"].min(), sample.prices["time"].max()
        options = {**sample.reading, **sample.options, "costs": sample.costs, "workers": 1}
        watch = watch_prices(sample.prices, term=(last - first).days // 7 + 1, start="1970-01-01", **options)
        firms = audit_prices(sample.prices, **options).firms
        named = {(one.leader, one.follower) for one in firms if one.status in ("finding", "follows")}
        true, alarms = (
            {(one.leader, one.follower) for one in sample.copying or ()},
            set(map(names_of, watch.alarms)),
        )
        reported = alarms | set(map(names_of, watch.leads))
        counts = (
            1,
            bool(true & reported),
            bool(true & alarms),
            bool(alarms - true),
            len(named),
            len(named & reported),
        )
        totals = {name: total + count for (name, total), count in zip(totals.items(), counts, strict=True)}
        print(title, totals, flush=True)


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--files", type=int, default=10)
    parser.add_argument("--data", type=Path)
    run = parser.parse_args()
    numbers = range(run.files)
    if run.what == "copiers":
        (world,) = select_worlds(["generated-coordinated"])
        compare(world.name, (draw_market(world, run.seed, number) for number in numbers))
    elif run.what == "quick":
        for world in select_worlds(["watch-market-copier*"]):
            weeks = [watch_file(world, run.seed, number).weeks for number in numbers]
            print(world.name, "weeks to the alarm:", [one and round(one, 1) for one in weeks], flush=True)
    elif run.what == "real":
        for source in (WESTERN_AUSTRALIA, BRISBANE):
            compare(source.title, (planted(source, run.data, run.seed, number) for number in numbers))
    else:
        alarms = 0
        for number in numbers:
            sample = of_kind(run.what, run.seed, number)
            alarms += bool(
                watch_prices(sample.prices, costs=sample.costs, start="1970-01-01", workers=1).alarms
            )
            print(f"{run.what}: an alarm in {alarms} of {number + 1}", flush=True)


if __name__ == "__main__":
    main()
