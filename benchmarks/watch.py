"""A watch's 100th weekly call, against its 10th.

    python benchmarks/watch.py [--firms N] [--products N]

The catalogue is that of catalogue.py, scraped daily. Every week has a file and a call of its own. Times are
CPU times of `watch_prices`, from the file to the entry in the log, with no reports.
"""

import argparse
import tempfile
import time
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
    size = parser.parse_args()
    rng = np.random.default_rng(0)
    usual = rng.uniform(2, 30, size.products)
    levels = np.stack([own_prices(rng, size.products, 7 * TIMED[-1]) for _ in range(size.firms)], axis=1)
    levels[1:, 1] = levels[:-1, 0]
    day, firm, product = np.indices((7, size.firms, size.products)).reshape(3, -1)
    taken = {}
    with tempfile.TemporaryDirectory() as scratch:
        file, out, log = (Path(scratch, name) for name in ("week.csv", "watch", "log.jsonl"))
        for week in range(TIMED[-1]):
            prices = (usual * np.exp(levels[7 * week : 7 * week + 7])).round(2).ravel()
            seconds = START + (7 * week + day) * DAY + firm * 60
            rows = pl.DataFrame({"time": seconds, "seller": firm, "product": product, "price": prices})
            rows.with_columns(pl.from_epoch("time")).write_csv(file, datetime_format="%Y-%m-%dT%H:%M:%SZ")
            began = time.process_time()
            result = watch_prices(file, out=out, log=log, report="none")
            taken[week + 1] = time.process_time() - began
            if week + 1 in TIMED:
                stored = (out / "state.zip").stat().st_size / 1e6
                print(f"call {week + 1}: {taken[week + 1]:.2f} s, state {stored:.1f} MB", flush=True)
    print(f"ratio: {taken[TIMED[-1]] / taken[TIMED[0]]:.2f}\n{result}")


if __name__ == "__main__":
    main()
