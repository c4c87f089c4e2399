"""Every core against one, for whole commands. Linux only.

    python benchmarks/cores.py [JOB...]

A JOB is a part of a job's name, such as `"200 blocks"`.
The country audit's ratio comes from `country.py --one-core`.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from country import on_one_core, write_country


def run(folder: Path, arguments: list[str], one_core: bool) -> tuple[float, bytes]:
    with tempfile.TemporaryDirectory(dir=folder) as own:
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "undercut", *arguments, "--out", "out"],
            cwd=own,
            check=True,
            capture_output=True,
            preexec_fn=on_one_core if one_core else None,
        )
        return time.perf_counter() - began, Path(own, "out", "result.json").read_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=[""], metavar="JOB")
    asked = parser.parse_args().jobs
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_country(folder / "towns.csv", 60)
        small_markets(folder / "small.csv")
        jobs = {
            "An audit of 60 sellers": ["audit", str(folder / "towns.csv")],
            "An audit of 400 small markets": ["audit", str(folder / "small.csv")],
            "The partners study, 4 blocks": ["lab", "run", "partners", "--blocks", "4"],
            "The partners study, 200 blocks": ["lab", "run", "partners", "--blocks", "200"],
            "The Calvano study, 3000 blocks": ["lab", "run", "calvano", "--blocks", "3000"],
        }
        for name, arguments in jobs.items():
            if not any(part in name for part in asked):
                continue
            short = [*arguments[:-1], "4"] if "--blocks" in arguments else arguments
            run(folder, short, one_core=False)  # compiles the kernels
            (alone, first), (shared, second) = (run(folder, arguments, one) for one in (True, False))
            print(
                f"{name}: {alone:.1f} s on one core and {shared:.1f} s on all, {alone / shared:.2f} times "
                f"as fast. Same bytes: {first == second}.",
                flush=True,
            )


def small_markets(path: Path) -> None:
    """Three sellers each, with a price a day for 120 days."""
    rng, shape = np.random.default_rng(0), (400, 3, 120)
    moves = rng.normal(0, 0.02, shape) * (rng.random(shape) < 0.4)
    market, seller, day = np.indices(shape).reshape(3, -1)
    rows = {
        "time": np.datetime64("2026-01-01") + day,
        "market": market,
        "seller": 3 * market + seller,
        "price": (10 * np.exp(moves.cumsum(axis=2))).round(2).ravel(),
    }
    pl.DataFrame(rows).write_csv(path)


if __name__ == "__main__":
    main()
