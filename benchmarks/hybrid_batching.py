"""One round of the hybrid agents' price heads: all seats in one pass, against a pass for each seat.

python benchmarks/hybrid_batching.py [MODEL]
"""

import sys
import time

import numpy as np

from undercut.agents.language.hybrid import HybridAgents
from undercut.agents.language.hybrid_policy import HybridModel, HybridSettings
from undercut.agents.protocol import Observation
from undercut.markets.market import make_market

AGENTS, SEATS = 4, 32


def main(model: str = "HuggingFaceTB/SmolLM2-135M-Instruct") -> None:
    market = make_market()
    agents = HybridAgents(market, HybridSettings(model=HybridModel(name=model)), AGENTS, True, seed=0)
    network, prices = agents.network, market.prices.tolist()
    assert network
    # No two seats have the same prompt, so nothing is saved by repeats.
    views = [agents.view(seat % AGENTS, Observation(prices[seat], (prices[-seat],))) for seat in range(SEATS)]
    network.head_values([agents.view(0, Observation())])
    start, untrained = time.process_time(), agents.state()
    together = network.head_values(views)
    batched_s = time.process_time() - start

    # Restoring forgets the prompts that were just read.
    agents.restore(untrained)
    start = time.process_time()
    apart = np.vstack([network.head_values([view]) for view in views])
    baseline_s = time.process_time() - start
    print(f"a pass for each seat  {baseline_s:.2f} CPU-s")
    print(f"one pass              {batched_s:.2f} CPU-s, {baseline_s / batched_s:.1f} times as fast")
    print(f"largest difference    {np.abs(together - apart).max():.0e}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
