"""Matching 100,000 names against 100,000, against polars' own read of the same CSV.

    python benchmarks/matching.py [--names 100000] [--seed 1]

The names are invented from a skewed vocabulary, with variants and sizes. The second seller has half of the
first's products, under other spellings. The limits are two minutes and 2 GB.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from undercut import match_products

SYLLABLES = [a + b + c for a in "bcdfghklmnprstvw" for b in "aeiou" for c in ("", "n", "r", "l", "t")]


def catalogues(names: int, rng: np.random.Generator) -> pl.DataFrame:
    def vocabulary(size: int) -> list[str]:
        return ["".join(rng.choice(SYLLABLES, rng.integers(2, 4))) for _ in range(size)]

    def skewed(words: list[str], number: int) -> list[str]:
        weights = 1 / np.arange(10, len(words) + 10)
        return rng.choice(words, number, p=weights / weights.sum()).tolist()

    total = names * 3 // 2
    brands, words, flavours = (
        skewed(vocabulary(2000), total),
        skewed(vocabulary(8000), 5 * total),
        vocabulary(40),
    )
    rows = []
    for n in range(total):
        # Three products in a row are one range, in different flavours or sizes.
        first = n - n % 3
        body = [*words[5 * first : 5 * first + 3 + first % 2 * 2], flavours[rng.integers(40)]]
        grams, price = 50 * (1 + n % 3 + first % 17), round(rng.uniform(1, 40), 2)
        code = f" {brands[first][:2].upper()}-{1000 + n}" if first % 4 == 0 else ""
        if n % 3 != 2:
            rows.append(("Alder", f"{brands[first].title()} {' '.join(body)} {grams} g{code}", price, n))
        if n % 3 != 1:
            shuffled = ", ".join(rng.permutation(body))
            name = f"{shuffled} - {brands[first]}{code.replace('-', '')} {grams / 1000}kg"
            rows.append(("Birch", name.upper(), round(price * rng.uniform(0.9, 1.1), 2), n))
    return pl.DataFrame(rows, ["seller", "product", "price", "truth"], orient="row")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--names", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    truth = catalogues(arguments.names, np.random.default_rng(arguments.seed))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "products.csv")
        truth.drop("truth").write_csv(path)
        used = time.process_time()
        pl.read_csv(path)
        reading = time.process_time() - used
        began, used = time.perf_counter(), time.process_time()
        matches = match_products(path)
        wall, processor = time.perf_counter() - began, time.process_time() - used
    sure = matches.filter(status="sure").join(truth, ["seller", "product"])
    right = sure.group_by("item").agg(right=pl.col("truth").n_unique() == 1)["right"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{truth.height:,} names: {wall:.0f} s, {processor:.0f} processor seconds, {peak:.2f} GB at most")
    print(f"That is {processor / reading:,.0f} times the {reading:.3f} s that reading the file takes.")
    print(
        f"{len(right):,} sure items, of which {right.mean():.2%} are right; {arguments.names // 2:,} exist."
    )


if __name__ == "__main__":
    main()
