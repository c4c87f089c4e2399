"""The vendor test's outcomes on the scoreboard's worlds, without the cost of the rest of each audit.

python benchmarks/vendor_rates.py [--files N] [--seed N]
"""

import argparse
from collections import Counter

from undercut.audit.build import build_case
from undercut.audit.methods.undercut_2.vendors import assess_vendors
from undercut.audit.options import AuditOptions
from undercut.scoreboard.draw import draw_file
from undercut.scoreboard.registry import select_worlds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for world in select_worlds(["vendors-*"]):
        files = (draw_file(world, arguments.seed, number) for number in range(arguments.files))
        tests = (assess_vendors(build_case(panel, AuditOptions(), side)).test for panel, side, _ in files)
        print(world.name, dict(Counter(test.outcome for test in tests)), flush=True)


if __name__ == "__main__":
    main()
