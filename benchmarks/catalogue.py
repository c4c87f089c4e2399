"""Auditing retailers' catalogues, against the time that polars needs to read and sort the same file.

    python benchmarks/catalogue.py [--shape FIRMS PRODUCTS DAYS]...

Every firm's every product is scraped once a day. A price changes about six times a year, and goes on
promotion for a week twice a year. The second firm repeats the first one's changes a day later. The audit
is the whole command with its default reports, in a process of its own.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from country import DAY, START, audit, read_and_sort

SHAPES = ((5, 5_000, 365), (14, 5_000, 7))
WARM_UP = (3, 30, 120)
CHANGES_A_YEAR, PROMOTIONS_A_YEAR = 6, 2


def own_prices(rng: np.random.Generator, products: int, days: int) -> np.ndarray:
    """In logs, by day and product."""
    changed = rng.random((days, products)) < CHANGES_A_YEAR / 365
    promoted = rng.random((days // 7 + 2, products)) < PROMOTIONS_A_YEAR / 52
    weeks = (np.arange(days) + rng.integers(7)) // 7
    return (changed * rng.normal(0.01, 0.06, changed.shape)).cumsum(axis=0) - 0.2 * promoted[weeks]


def write_catalogue(path: Path, firms: int, products: int, days: int) -> None:
    rng = np.random.default_rng([firms, products, days])
    usual, levels = rng.uniform(2, 30, products), [own_prices(rng, products, days) for _ in range(firms)]
    levels[1] = levels[0][np.maximum(np.arange(days) - 1, 0)]
    day, firm, product = np.indices((days, firms, products)).reshape(3, -1)
    prices = (usual * np.exp(np.stack(levels, axis=1))).round(2).ravel()
    rows = pl.DataFrame({"day": day, "firm": firm, "number": product, "price": prices})
    rows.select(
        pl.from_epoch(START + pl.col("day") * DAY + pl.col("firm") * 60).alias("time"),
        pl.format("firm {}", "firm").alias("seller"),
        pl.format("product {}", "number").alias("product"),
        "price",
    ).write_csv(path, datetime_format="%Y-%m-%dT%H:%M:%SZ")


def prepare(scratch: str, shape: tuple[int, ...]) -> Path:
    """A child inherits its parent's peak memory, so the file is made in another process."""
    path = Path(tempfile.mkdtemp(dir=scratch), "prices.csv")
    subprocess.check_call([sys.executable, __file__, "--shape", *map(str, shape), "--write", path])
    return path


def measure(path: Path) -> str:
    baseline = read_and_sort(path, "product", "seller", "time")
    seconds, gigabytes = audit(path)
    written = sum(file.stat().st_size for file in (path.parent / "out").iterdir())
    pairs = json.loads((path.parent / "out" / "result.json").read_bytes()).get("firms", ())
    found = [f"{pair['follower']} follows {pair['leader']}" for pair in pairs if pair["status"] == "finding"]
    return (
        f"{seconds:.1f} s, {seconds / baseline:.1f} times polars' {baseline:.2f} s; {gigabytes:.2f} GB; "
        f"{written / 1e6:.1f} MB written; findings between firms: {', '.join(found) or 'none'}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--shape", type=int, nargs=3, action="append", metavar=("FIRMS", "PRODUCTS", "DAYS"))
    parser.add_argument("--write", type=Path, metavar="FILE", help="only write the first shape, to this file")
    arguments = parser.parse_args()
    shapes = arguments.shape or SHAPES
    if any(min(shape) < 2 for shape in shapes):
        parser.error("--shape needs at least 2 firms, products and days")
    if arguments.write:
        write_catalogue(arguments.write, *shapes[0])
        return
    with tempfile.TemporaryDirectory() as scratch:
        audit(prepare(scratch, WARM_UP))  # compiles the kernels
        for shape in shapes:
            print("{} firms, {:,} products, {} days:".format(*shape), measure(prepare(scratch, shape)))


if __name__ == "__main__":
    main()
