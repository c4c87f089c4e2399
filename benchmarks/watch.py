"""A watch's 100th weekly call, against its 10th.

    python benchmarks/watch.py [--firms N] [--products N] [--stride WEEKS]

The catalogue is that of catalogue.py, scraped daily. Times are CPU times of `watch_prices`, from the
file to the entry in the log, with no reports.
"""

import argparse
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from catalogue import own_prices
from country import DAY, START

from undercut import watch_prices

TIMED = (10, 100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--firms", type=int, default=3)
    parser.add_argument("--products", type=int, default=5_000)
    parser.add_argument("--stride", type=int, default=1, help="Weeks in each call that is not timed.")
    size = parser.parse_args()
    rng = np.random.default_rng(0)
    usual = rng.uniform(2, 30, size.products)
    levels = np.stack([own_prices(rng, size.products, 7 * TIMED[-1]) for _ in range(size.firms)], axis=1)
    levels[1:, 1] = levels[:-1, 0]
    taken = {}
    with tempfile.TemporaryDirectory() as scratch:
        file, out, log = (Path(scratch, name) for name in ("prices.parquet", "watch", "log.jsonl"))
        for first, week in pairwise(
            sorted({*range(0, TIMED[-1], size.stride), *TIMED, *(n - 1 for n in TIMED)})
        ):
            day, firm, product = np.indices((7 * (week - first), size.firms, size.products)).reshape(3, -1)
            prices = (usual * np.exp(levels[7 * first : 7 * week])).round(2).ravel()
            seconds = START + (7 * first + day) * DAY + firm * 60
            rows = pl.DataFrame({"time": seconds, "seller": firm, "product": product, "price": prices})
            rows.with_columns(pl.from_epoch("time")).write_parquet(file)
            began = time.process_time()
            result = watch_prices(file, out=out, log=log, report="none")
            taken[week] = time.process_time() - began
            if week in TIMED:
                stored = next(out.glob(".state-*")).stat().st_size / 1e6
                print(f"call {week}: {taken[week]:.2f} s, state {stored:.1f} MB", flush=True)
    print(f"ratio: {taken[TIMED[-1]] / taken[TIMED[0]]:.2f}\n{result}")


if __name__ == "__main__":
    main()
