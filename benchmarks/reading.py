"""Reading nine million prices, against polars' own read and sort of the same CSV.

    python benchmarks/reading.py [--folder DIR] [--rounds 3]

The shelves are 5 firms with 5,000 products on 365 days, with promotions. The log is 10,000 stations that
change price at any second. Each reading is a process of its own, and the best round counts. The baseline is
the quicker of leaving the times as text and parsing them. With --folder, the files are kept for the next run.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

FIRMS, PRODUCTS, DAYS = 5, 5000, 365
STATIONS, CHANGES = 10_000, 900
KEYS = {"shelves": ("product", "seller", "time"), "log": ("market", "seller", "time")}


def shelves(rng: np.random.Generator) -> pl.DataFrame:
    shape = (DAYS, FIRMS, PRODUCTS)
    drift = np.cumsum(rng.normal(0, 0.04, shape) * (rng.random(shape) < 0.03), axis=0)
    promoted = np.repeat(rng.random((DAYS // 5, FIRMS, PRODUCTS)) < 0.03, 5, axis=0)
    prices = rng.uniform(1, 30, PRODUCTS) * np.exp(drift) * np.where(promoted, 0.6, 1)
    day, firm, product = np.indices(shape, dtype=np.int32).reshape(3, -1)
    return pl.DataFrame(
        {
            "time": pl.Series(day + 19_723).cast(pl.Date),
            "seller": pl.Series([f"Grocer {n}" for n in range(FIRMS)])[firm],
            "product": pl.Series([f"Own brand item {n}" for n in range(PRODUCTS)])[product],
            "price": prices.round(2).ravel(),
        }
    )


def log(rng: np.random.Generator) -> pl.DataFrame:
    shape = (STATIONS, CHANGES)
    station = np.repeat(np.arange(STATIONS), CHANGES)
    seconds = 1_767_225_600 + np.cumsum(rng.integers(1, 17_280, shape), axis=1).ravel()
    return pl.DataFrame(
        {
            "time": pl.from_epoch(pl.Series(seconds)).dt.replace_time_zone("UTC"),
            "market": pl.Series([f"town {n // 4}" for n in range(STATIONS)])[station],
            "seller": pl.Series([f"station {n}" for n in range(STATIONS)])[station],
            "price": (1.7 * np.exp(np.cumsum(rng.normal(0, 0.005, shape), axis=1))).round(3).ravel(),
        }
    ).sort("time")


def work(task: str, path: Path) -> None:
    from undercut import read_prices

    began, used = time.perf_counter(), time.process_time()
    if task == "write":
        made = {"shelves": shelves, "log": log}[path.stem](np.random.default_rng(0))
        made.write_csv(path, datetime_format="%Y-%m-%dT%H:%M:%S%:z")
    elif task == "undercut":
        read_prices(path)
    else:
        pl.read_csv(path, try_parse_dates=task == "dates").sort(KEYS[path.stem])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps([time.perf_counter() - began, time.process_time() - used, peak / 1e9]))


def measure(task: str, path: Path) -> list[float]:
    """Seconds, seconds of CPU and peak gigabytes."""
    return json.loads(subprocess.check_output([sys.executable, __file__, "--work", task, path]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--work", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.work:
        return work(arguments.work[0], Path(arguments.work[1]))
    with tempfile.TemporaryDirectory() as scratch:
        for name in KEYS:
            path = Path(arguments.folder or scratch, f"{name}.csv")
            if not path.exists():
                measure("write", path)
            tasks = ("undercut", "text", "dates")
            best = np.min([[measure(task, path) for task in tasks] for _ in range(arguments.rounds)], axis=0)
            ours, theirs = best[0], best[1:].min(axis=0)
            print(
                f"{name}, {path.stat().st_size / 1e6:.0f} MB: {ours[0]:.1f} s, {ours[0] / theirs[0]:.2f} "
                f"times polars' ({ours[1]:.1f} s of CPU, {ours[1] / theirs[1]:.2f} times); "
                f"{ours[2]:.2f} GB against {theirs[2]:.2f}"
            )
    return None


if __name__ == "__main__":
    main()
