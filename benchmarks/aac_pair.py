"""One pair under aac-0.3.0 (90 days, all 597 null draws), against plain scipy and statsmodels.

Run from the repository's root: python benchmarks/aac_pair.py [DRAWS]
The baseline takes minutes. With DRAWS under 199 it makes that many draws a world, and its time is scaled up.
"""

import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np

from undercut.audit.aac.nulls import DRAWS
from undercut.audit.methods.aac_0_3_0 import judge
from undercut.core.runner import Runner

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
markets = import_module("tests.audit.aac.aac_markets")
reference = import_module("tests.audit.aac.reference")

DAYS = 90
GRIDS = (("hourly", 3_600, 50), ("one-minute", 60, 10))


def timed(work):
    start = time.process_time()
    value = work()
    return value, time.process_time() - start


def tracks(step, seed):
    return [markets.polled(markets.wanderer(seed + seller, days=DAYS), step, DAYS) for seller in range(2)]


def undercut(step, seed):
    """The whole method: both orders of the pair, and each seller's screens. Nothing is cached."""
    leader, follower = tracks(step, seed)
    case = markets.case_of(markets.frame_of(A=leader, B=follower))
    result, seconds = timed(lambda: judge(case, Runner()))
    return result.markets[0].pairs[0].indices.ppi, seconds


def plain_statistics(leader, follower, step):
    end = DAYS * 86_400
    b, a = (reference.grid_returns(*track, 0, end, step) for track in (leader, follower))
    for returns, other in ((a, b), (b, a)):
        reference.adf(returns)
        reference.granger(returns, other)
    reference.asymmetry(b, a)
    moves = [(times[1:], prices[1:] / prices[:-1] - 1) for times, prices in (leader, follower)]
    changes = [(times[sizes != 0], sizes[sizes != 0]) for times, sizes in moves]
    reference.event_indices(reference.events(*changes, 0, end))
    return reference.ppi(b, a, step)


def baseline(step, seed, draws):
    """Less work than Undercut does: one order of the pair, and the headline horizon only."""
    leader, follower = tracks(step, seed)
    rng = np.random.default_rng(seed)
    ppi, seconds = timed(lambda: plain_statistics(leader, follower, step))
    _, nulls = timed(lambda: [reference.null_draw(DAYS * 86_400 // step, step, rng) for _ in range(draws)])
    return ppi, seconds + nulls * DRAWS / draws


def main(draws=DRAWS):
    undercut(3_600, seed=10)  # Compiles the kernels.
    scaled = "" if draws == DRAWS else f" (scaled up from {3 * draws} draws)"
    for name, step, target in GRIDS:
        (ppi, ours), (plain_ppi, plain) = undercut(step, seed=0), baseline(step, 0, draws)
        np.testing.assert_allclose(ppi, plain_ppi, rtol=1e-5)
        print(
            f"{name} grid: Undercut {ours:.3f} s, scipy and statsmodels {plain:.1f} s{scaled}: "
            f"{plain / ours:.0f} times faster (target {target})"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
