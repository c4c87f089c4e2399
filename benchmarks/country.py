"""Auditing a whole country, against the time that polars needs to read and sort the same files.

    python benchmarks/country.py [--sellers 15000] [--days 365] [--changes 20] [--one-core] [--folder DIR]

Sellers stand in towns of two to six, and there is a file for each day. Half of a seller's changes keep to a
daily timetable. In one town in twenty a seller copies a rival, and in one in five a seller follows a rival's
cuts. The audit is the whole command with its default reports, in a process of its own. It also runs on a
tenth of the days, to show how time and memory grow.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

DAY = 86_400
START = 1_767_225_600
TOWN_SIZES, TOWN_ODDS = (2, 3, 4, 5, 6), (0.28, 0.3, 0.24, 0.12, 0.06)
BASELINE = """
import sys, time, polars as pl
began = time.perf_counter()
rows = pl.scan_csv(sys.argv[1], try_parse_dates=sys.argv[2] == "dates").sort(sys.argv[3:])
rows.collect(engine="streaming")
print(time.perf_counter() - began)
"""
SAMPLE_EVERY_S = 0.05


def own_moves(rng: np.random.Generator, days: int, changes: int) -> tuple[np.ndarray, np.ndarray]:
    timetable = np.arange(days)[:, None] * DAY + rng.uniform(0, DAY, changes // 2)
    timetable += rng.uniform(0, 600, timetable.shape)
    times = np.r_[timetable.ravel(), rng.uniform(0, days * DAY, timetable.size)]
    return times, rng.choice([-1, 1], len(times)) * rng.integers(4, 30, len(times)) / 1000


def town(
    rng: np.random.Generator, size: int, days: int, changes: int
) -> tuple[list[tuple[np.ndarray, np.ndarray]], bool]:
    moves, kind = [own_moves(rng, days, changes) for _ in range(size)], rng.random()
    (times, steps), (own_times, own_steps) = moves[:2]
    answers = times + rng.uniform(1, 2, len(times)) * rng.choice([20, 600, 4 * 3600])
    if kind < 0.05:
        moves[1] = answers, steps
    elif kind < 0.25:
        cuts, rises = steps < 0, own_steps > 0
        moves[1] = np.r_[answers[cuts], own_times[rises]], np.r_[steps[cuts], own_steps[rises]]
    return moves, kind < 0.05


def write_country(path: Path, sellers: int, days: int = 90, changes: int = 10) -> set[str]:
    """As one file if `path` ends in .csv, or else as a folder of days. Returns the towns with a copier."""
    rng, frames, copying, made = np.random.default_rng(sellers), [], set(), 0
    while made < sellers:
        size = min(int(rng.choice(TOWN_SIZES, p=TOWN_ODDS)), max(sellers - made, 2))
        (moves, copies), market = town(rng, size, days, changes), f"town {made}"
        copying |= {market} if copies else set()
        for times, steps in moves:
            order = np.argsort(times)
            seconds, first = np.unique(times[order].astype(np.int64), return_index=True)
            prices = (1.7 * np.exp(np.cumsum(steps[order]) / 2)[first]).round(3)
            names = {"market": market, "seller": f"station {made}"}
            frames.append(
                pl.DataFrame({"time": START + seconds, "price": prices}).select(
                    "time", *(pl.lit(name, pl.Categorical).alias(key) for key, name in names.items()), "price"
                )
            )
            made += 1
    rows = pl.concat(frames).sort("time").with_columns(pl.from_epoch("time").dt.replace_time_zone("UTC"))
    files, first = {path: rows}, 0
    if path.suffix != ".csv":
        path.mkdir()
        files = {}
        for length, day in rows["time"].dt.date().rle().struct.unnest().iter_rows():
            files[path / f"{day}-prices.csv"], first = rows.slice(first, length), first + length
    for file, part in files.items():
        part.write_csv(file, datetime_format="%Y-%m-%dT%H:%M:%S%:z")
    return copying


def on_one_core() -> None:
    """Unlike `--workers 1`, this also holds polars to one."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def resident(pid: int) -> int:
    """The bytes in memory of a process and all that it has started. Linux only."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        lists = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")]
    except OSError:
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(resident(int(child)) for child in " ".join(lists).split())


def audit(path: Path, one_core: bool = False) -> tuple[float, float]:
    """Seconds, and the peak gigabytes of all its processes together."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "undercut", "audit", path.name, "--out", "out"]
    process = subprocess.Popen(
        command,
        cwd=path.parent,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        preexec_fn=on_one_core if one_core else None,
    )
    together = 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        together = max(together, resident(process.pid))
        time.sleep(SAMPLE_EVERY_S)
    _, status, usage = ended
    if status:
        sys.exit(f"The audit failed with status {os.waitstatus_to_exitcode(status)}.")
    alone = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - began, max(alone, together) / 1e9


def read_and_sort(path: Path, *columns: str, ways: tuple[str, ...] = ("text", "dates") * 2) -> float:
    """Seconds, for whichever is quicker of leaving the times as text and parsing them."""
    return min(
        float(subprocess.check_output([sys.executable, "-c", BASELINE, path, times, *columns]))
        for times in ways
    )


def prepare(folder: Path, sellers: int, days: int, changes: int) -> tuple[Path, set[str]]:
    """A child inherits its parent's peak memory, so the files are made in another process."""
    path = Path(tempfile.mkdtemp(dir=folder, prefix=f"{days}-days-"), "prices")
    shape = ["--sellers", str(sellers), "--days", str(days), "--changes", str(changes)]
    return path, set(json.loads(subprocess.check_output([sys.executable, __file__, *shape, "--write", path])))


def verdicts(result: dict, copying: set[str]) -> str:
    """A town is named after its first station, which is the one that is copied."""
    planted = {(f"station {town.split()[1]}", f"station {int(town.split()[1]) + 1}") for town in copying}
    statuses = {(pair["leader"], pair["follower"]): pair["status"] for pair in result["firms"]}
    outcomes = {market["market"]: market["outcome"] for market in result["markets"]}
    false = sum(outcome == "findings" for town, outcome in outcomes.items() if town not in copying)
    return (
        f"{len(planted)} copiers: {dict(Counter(statuses[pair] for pair in planted))}; "
        f"{false} findings in {len(outcomes) - len(copying):,} other towns"
    )


def measure(path: Path, copying: set[str], one_core: bool = False) -> tuple[float, float]:
    # For a year, polars needs some 17 GB, and more with the times as text.
    baseline = read_and_sort(path, "market", "seller", "time", ways=("dates",))
    seconds, gigabytes = audit(path)
    result = path.parent / "out" / "result.json"
    print(
        f"{len(list(path.iterdir()))} files: {seconds:.1f} s, {seconds / baseline:.1f} times polars' "
        f"{baseline:.2f} s; {gigabytes:.2f} GB; {verdicts(json.loads(result.read_bytes()), copying)}",
        flush=True,
    )
    if one_core:
        document, alone = result.read_bytes(), audit(path, one_core=True)[0]
        same = result.read_bytes() == document
        print(f"On one core: {alone:.1f} s, {alone / seconds:.2f} times as long. Same bytes: {same}.")
    return seconds, gigabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sellers", type=int, default=15_000)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--changes", type=int, default=20, help="of each seller, in a day")
    parser.add_argument("--write", type=Path, metavar="PATH", help="only write the prices, here")
    parser.add_argument(
        "--one-core", action="store_true", help="time one core, not a tenth of the days (Linux)"
    )
    parser.add_argument("--folder", type=Path, metavar="DIR", help="keep the prices and the results here")
    arguments = parser.parse_args()
    sellers, days, changes = arguments.sellers, arguments.days, arguments.changes
    if arguments.write:
        print(json.dumps(sorted(write_country(arguments.write, sellers, days, changes))))
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        folder.mkdir(exist_ok=True)
        audit(prepare(folder, 200, 90, 10)[0])  # compiles the kernels
        whole = measure(*prepare(folder, sellers, days, changes), arguments.one_core)
        if not arguments.one_core:
            longer, larger = np.divide(whole, measure(*prepare(folder, sellers, days // 10, changes)))
            print(f"Ten times the days: {longer:.1f} times the time, and {larger:.1f} times the memory.")


if __name__ == "__main__":
    main()
