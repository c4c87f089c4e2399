"""Each level test both ways on real prices: as they are or shuffled, and with a truth planted in them.

python benchmarks/level_real.py FOLDER [--seed N]

FOLDER holds brazil/states_weekly.csv (ANP's survey of petrol) and dominicks/{tuna,orange_juice}.csv.
"""

import argparse
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from undercut.audit.build import SideTables, build_case
from undercut.audit.level.assess import assess_level
from undercut.audit.level.vendors import assess_vendors
from undercut.audit.options import AuditOptions
from undercut.core.runner import Runner
from undercut.panel.options import ReadOptions
from undercut.panel.read import read_panel
from undercut.panel.side_tables.level import LEVEL_READERS

INFLATION = (7.60, 5.69, 3.14, 4.46, 5.90, 4.31, 5.91, 6.50, 5.84, 5.91, 6.41, 10.67, 6.29, 2.95, 3.75, 4.31)
"""Brazil's consumer prices (IBGE's IPCA), in percent a year from 2004."""
DEFLATOR = pl.DataFrame(
    {
        "time": [date(2004 + year, 1, 1) for year in range(len(INFLATION) + 1)],
        "index": np.cumprod([100, *(1 + rate / 100 for rate in INFLATION)]),
    }
)
STEP, HUB_EFFECT, DRAWS = 0.06, 0.03, 50
YEARS = (2006, 2009, 2012, 2014, 2017)
TIME, PRICE, MARKET = pl.col("time"), pl.col("price"), pl.col("market")


def case_of(frame, reading=None, **options):
    reading = ReadOptions.parse(reading or {})
    panel = read_panel(frame, reading)
    side = {
        role: read(options.pop(role), reading, panel)
        for role, read in LEVEL_READERS.items()
        if role in options
    }
    return build_case(panel, AuditOptions.parse(options), SideTables(**side))


def levels(frame, only=None, **options):
    case = case_of(frame, **options)
    markets = tuple(market for market in case.markets if only in (None, market.name))
    return assess_level(replace(case, markets=markets), Runner())


def show(name, verdicts):
    outcomes = Counter(
        "finding" if any(flag.is_finding for flag in one.flags) else "doubt" if one.doubt else "clear"
        for one in verdicts
    )
    print(f"{name}: {dict(outcomes)}", flush=True)


def years(frame, first, last):
    return frame.filter(TIME.dt.year().is_between(first, last))


def raised(frame, where, step=STEP):
    return frame.with_columns(PRICE * (1 + step * where))


def comparisons(states):
    """Each of five years against the year before. Among peers, one state at a time gets the step."""
    found = defaultdict(list)
    for turn, year in enumerate(YEARS):
        frame, later = years(states, year, year + 1), TIME.dt.year() > year
        reference = [f"{year}-01-01..{year}-12-31"]
        for step in (0, STEP):
            prices = raised(frame, later, step)
            found[f"Overcharge, step {step}"] += levels(prices, reference=reference, deflator=DEFLATOR)
        for name, when, spans in (("Peers", True, []), ("Peers and a reference", later, reference)):
            found[name] += levels(frame, peers=True, reference=spans)
            for one in states["market"].unique().sort()[turn :: len(YEARS)]:
                prices = raised(frame, (one == MARKET) & when)
                found[f"{name}, step {STEP}"] += levels(prices, one, peers=True, reference=spans)
    for name, side in (("no deflator", {}), ("deflated", {"deflator": DEFLATOR})):
        prices = years(states, 2005, 2014)
        found[f"Ten years, {name}"] = levels(prices, reference=["2005-01-01..2006-12-31"], **side)
    for name, verdicts in found.items():
        show(name, verdicts)


def shifts(states, rng):
    frame, onset = years(states, 2011, 2014), date(2013, 6, 2)

    def dated(frame):
        return [one.level.course.shifts if one.level.course else () for one in levels(frame)]

    def shuffled():
        weeks = frame["time"].unique().sort().to_numpy()
        order = np.argsort(rng.permutation(len(weeks))[np.arange(len(weeks)) // 4], kind="stable")
        return frame.with_columns(TIME.replace_strict(weeks[order], weeks))

    print(f"Steps dated, as they are: {sum(map(bool, dated(frame)))} of {states['market'].n_unique()}")
    found = [bool(own) for _ in range(4) for own in dated(shuffled())]
    print(f"Steps dated, with runs of four weeks shuffled: {sum(found)} of {len(found)}")
    planted = dated(raised(frame, onset <= TIME))
    found = [any(one.ci[0][:10] <= str(onset) <= one.ci[1][:10] for one in own) for own in planted]
    print(f"A step of {STEP} dated right: {sum(found)} of {len(found)}", flush=True)


def deviations(folder):
    for name, reading in (
        ("tuna", {"control": ["display", "customers"]}),
        ("orange_juice", {"seller": "brand", "market": "store", "control": ["deal", "feat"]}),
    ):
        frame = pl.read_csv(folder / "dominicks" / f"{name}.csv", infer_schema_length=None)
        for share in (1, 0.5, 0.25):
            verdicts = levels(frame.with_columns(pl.col("cost") * share), reading=reading)
            show(f"Deviation, {name}, costs times {share}", verdicts)


def vendors(states, rng):
    """States stand for sellers, three to a town, and take one of two vendors at random times."""
    frame = years(states, 2011, 2014).rename({"market": "seller"})
    outcomes = {effect: Counter() for effect in (0, HUB_EFFECT)}
    for _ in range(DRAWS):
        names = rng.permutation(states["market"].unique().sort().to_numpy().astype(str))
        starts = (np.datetime64("2012-01") + rng.integers(24, size=len(names))).astype("datetime64[D]")
        listed = pl.DataFrame(
            {"seller": names, "vendor": rng.choice(["A", "B"], len(names)), "start": starts}
        )
        towns = frame.join(
            listed.with_columns(market=(pl.int_range(pl.len()) // 3).cast(pl.String)), "seller"
        )
        using = pl.col("start") <= TIME
        same = using * (using.sum().over("time", "market", "vendor").cast(float) - 1) / 2
        for effect, counts in outcomes.items():
            prices = raised(towns, same, effect).drop("vendor", "start")
            counts[assess_vendors(case_of(prices, vendors=listed)).test.outcome] += 1
    for effect, counts in outcomes.items():
        print(f"Vendors, effect {effect}: {dict(counts)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    survey = pl.read_csv(
        arguments.folder / "brazil" / "states_weekly.csv", infer_schema_length=None, null_values="-"
    )
    # Without Distrito Federal, the one state known to have had a cartel.
    states = survey.filter(pl.col("State") != "DISTRITO FEDERAL").select(
        time=pl.col("Analysis_Date").str.to_date(), market="State", price="Mean_Price", cost="Mean_Dist_Price"
    )
    rng = np.random.default_rng(arguments.seed)
    comparisons(states)
    shifts(states, rng)
    deviations(arguments.folder)
    vendors(states, rng)


if __name__ == "__main__":
    main()
