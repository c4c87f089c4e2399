"""The exhibits' error rates.

Run from the repository's root: python benchmarks/exhibits.py leaders|harm|placebo [MARKETS] [SEED]
`placebo` reads the public files in ../shared/data, or in the folder that UNDERCUT_DATA names.
"""

import os
import sys
from collections import Counter
from dataclasses import replace
from datetime import date, timedelta
from importlib import import_module
from pathlib import Path

from undercut import audit_prices
from undercut.api.audit import parse_request, prepare
from undercut.audit.exhibits.before_after import compare_periods
from undercut.audit.following.pairs import find_meetings
from undercut.core.runner import Runner
from undercut.core.seeds import stream

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))
worlds = import_module("tests.audit.exhibits.worlds")

DATA = Path(os.environ.get("UNDERCUT_DATA", ROOT.parent / "shared" / "data"))
BRISBANE = {"sellers": DATA / "brisbane/stations.csv", "independent": "Independent", "radius": 3}
PERTH = {"sellers": DATA / "wa/stations.csv", "seller": "stationId", "price": "priceToday"}
MERSEBURG = {"price": "e5", "timezone": "Europe/Berlin"}
FILES = {
    "Brisbane": (DATA / "brisbane/prices.parquet", BRISBANE),
    "Western Australia": (DATA / "wa/prices.csv", PERTH | {"owner": "brandName", "market": "suburb"}),
    "Merseburg before its law": (DATA / "merseburg/prices.parquet", MERSEBURG | {"end": "2026-03-31"}),
    "Merseburg after it": (DATA / "merseburg/prices.parquet", MERSEBURG | {"start": "2026-04-01"}),
    "Distant stations": (
        sorted(DATA.glob("germany/distant/*.csv")),
        {"columns": "time,price", "seller_from_filename": True},
    ),
    "Sydney": (DATA / "nsw/e10_tidy.csv", {}),
    "Tuna": (DATA / "dominicks/tuna.csv", {}),
    "Grocers": (
        DATA / "canada/grocers.parquet",
        {"time": "nowtime", "seller": "vendor", "price": "current_price"},
    ),
}


def leaders(markets, seed):
    def named(frame):
        areas = worlds.exhibits(frame).rounds
        return bool(areas), [area.leader.firm for area in areas if area.leader]

    tally = Counter()
    for number in range(markets):
        rng = stream(seed, "leaders", number)
        sizes = worlds.unequal_sizes(rng)
        leader = int(rng.integers(len(sizes)))
        found = named(worlds.cycling(rng, sizes, leader))[1]
        tally["planted leader: named"] += found == [f"F{leader}"]
        tally["planted leader: another named"] += bool(set(found) - {f"F{leader}"})
        for order in worlds.NO_LEADER:
            in_rounds, found = named(worlds.cycling(rng, sizes, order=order))
            tally[f"no leader ({order}): rounds found"] += in_rounds
            tally[f"no leader ({order}): one named"] += bool(found)
        for as_firms in (False, True):
            tally[f"own cycles (as firms: {as_firms}): rounds found"] += named(
                worlds.own_cycles(rng, sizes, as_firms)
            )[0]
    for name, times in tally.items():
        print(f"{name}: {times} of {markets}")


def harm(markets, seed):
    for costs in (True, False):
        covered = Counter()
        for number in range(markets):
            frame, truth = worlds.overcharged(stream(seed, "harm", number), costs)
            table = worlds.harm_of(frame).to_frame("harm")
            for name, own, true in (
                ("all", table, truth.sum()),
                ("one firm", table.filter(firm="A"), truth[0]),
            ):
                covered[name] += int(own["harm_low"].sum() <= true <= own["harm_high"].sum())
        print(f"costs: {costs}. The interval holds the true harm in {dict(covered)} of {markets}")


def placebo(dates, seed):
    """Dates are drawn from the middle four fifths of each file."""
    tried, excluded = Counter(), Counter()
    for name, (data, options) in FILES.items():
        case = prepare(data, parse_request(options), Runner())[0]
        result, meetings, own = audit_prices(data, workers=1, **options), find_meetings(case), Counter()
        read = int if case.timeline.numbered else lambda text: date.fromisoformat(text[:10])
        first, last = read(result.start), read(result.end)
        for part in stream(seed, "placebo", name).uniform(0.1, 0.9, dates):
            gone = (last - first) * part
            event = first + (round(gone) if case.timeline.numbered else timedelta(gone.days))
            dated = replace(case, options=case.options.model_copy(update={"event": str(event)}))
            for one in compare_periods(dated, meetings, result.firms).changes:
                key = one.measure, "all firms" if one.firm is None else "each firm"
                tried[key] += one.ci is not None
                excluded[key] += one.is_clear
                own[one.measure] += one.is_clear and one.firm is None
        print(f"{name}: of {dates} dates, zero was excluded for {dict(+own)}")
    for key in sorted(+tried):
        print(
            f"{key[0]:24} {key[1]:10} {excluded[key]:4} of {tried[key]:5} {excluded[key] / tried[key]:6.1%}"
        )


if __name__ == "__main__":
    run, size = {"leaders": (leaders, 300), "harm": (harm, 200), "placebo": (placebo, 20)}[sys.argv[1]]
    given = list(map(int, sys.argv[2:]))
    run(given[0] if given else size, given[1] if given[1:] else 0)
