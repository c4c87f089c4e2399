"""Measure the default method's error rates again, and redraw the tables of docs/scoreboard.md.

    python benchmarks/error_rates.py generated conduct --seed 12345
    python benchmarks/error_rates.py

Each scoreboard that is named is run and stored under docs/scoreboard. Every table on the page is then drawn
from the stored results. An interrupted run resumes.
"""

import argparse
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from undercut.api.scoreboard import ScoreboardDelivery, run_scoreboard
from undercut.audit.methods import DEFAULT_METHOD
from undercut.cli.console import progress_bars
from undercut.core.results.scoreboard import ScoreboardResult
from undercut.evidence.folder import open_result
from undercut.report.scoreboard import manual_tables
from undercut.scoreboard.run import ScoreboardOptions

DOCS = Path(__file__).parents[1] / "docs"
BOARDS: dict[str, dict[str, Any]] = {
    "generated": {"world": ("generated-coordinated", "generated-innocent"), "markets": 2_000},
    "generated-real": {"world": "generated-real-*", "markets": 250},
    "conduct": {"world": "conduct", "markets": 25},
    "firms": {"world": "firms", "files": 5},
    "real": {"world": "real", "files": 10},
}
TABLES = re.compile(r"(<!-- tables: (\S+) -->\n).*?(<!-- end of tables -->)", re.DOTALL)


def measure(name: str, seed: int, data: Path | None, workers: int | None) -> None:
    options = ScoreboardOptions.parse({**BOARDS[name], "seed": seed, "method": DEFAULT_METHOD, "data": data})
    out = Path(tempfile.gettempdir(), f"undercut-scoreboard-{name}-{seed}")
    delivery = ScoreboardDelivery.parse({"out": out, "report": "none", "workers": workers})
    with progress_bars() as progress:
        run_scoreboard(options, delivery, progress)
    stored = DOCS / "scoreboard" / name
    stored.mkdir(exist_ok=True)
    shutil.copyfile(out / "result.json", stored / "result.json")
    print(f"Stored {name}. The outcome of every draw is in {out / 'markets.csv'}.")


def redraw_page() -> None:
    def tables(found: re.Match[str]) -> str:
        folder = DOCS / "scoreboard" / found[2]
        drawn = f"\n{manual_tables(open_result(folder, ScoreboardResult))}\n" if folder.is_dir() else ""
        return found[1] + drawn + found[3]

    page = DOCS / "scoreboard.md"
    page.write_text(TABLES.sub(tables, page.read_text(encoding="utf-8")), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("boards", nargs="*", metavar="NAME", help=", ".join(BOARDS))
    parser.add_argument("--seed", type=int, help="one that the method was not developed on")
    parser.add_argument("--data", type=Path, help="the folder of real price files")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.boards if name not in BOARDS]:
        parser.error(f"no scoreboard is named {unknown[0]}")
    if arguments.boards and arguments.seed is None:
        parser.error("give --seed")
    for name in arguments.boards:
        measure(name, arguments.seed, arguments.data, arguments.workers)
    redraw_page()


if __name__ == "__main__":
    main()
