"""Canonical JSON of a country-sized result, against the rfc8785 library."""

import random
import time

import rfc8785

from undercut.core.results.base import Check
from undercut.core.results.markets import Indices, PairResult
from undercut.evidence.canonical import canonical_bytes

PAIRS = 60_000


def pair(rng: random.Random) -> PairResult:
    return PairResult(
        leader=f"Station {rng.randrange(15_000)}",
        follower=f"Tankstelle Müller {rng.randrange(15_000)}",
        status="clear",
        indices=Indices(ppi=rng.random(), follow_rate=rng.random(), median_latency_s=rng.randrange(9000)),
        reasons={"risk": "This method has no composite."},
        checks=tuple(
            Check(name=name, statistic=rng.gauss(0, 1), p=rng.random() ** 3, q=rng.random(), n=400)
            for name in ("rises", "cuts", "asymmetry", "latency", "leadership")
        ),
        latency_counts=tuple(rng.randrange(50) for _ in range(11)),
    )


def main() -> None:
    rng = random.Random(0)
    value = [pair(rng).model_dump(mode="json") for _ in range(PAIRS)]
    start = time.process_time()
    ours = canonical_bytes(value)
    middle = time.process_time()
    reference = rfc8785.dumps(value)
    end = time.process_time()
    if ours != reference:
        raise SystemExit("The bytes differ.")
    print(f"{len(ours) / 1e6:.0f} MB: Undercut {middle - start:.1f} s, rfc8785 {end - middle:.1f} s of CPU")
    print(f"{(end - middle) / (middle - start):.1f} times faster, the same bytes")


if __name__ == "__main__":
    main()
