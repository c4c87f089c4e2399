"""How often the lab's sign-flip test rejects a true null, beside the rate that it promises."""

import numpy as np

from undercut.core.runner import open_runner
from undercut.lab.analysis import differences
from undercut.lab.design import load_design
from undercut.lab.engine import Context
from undercut.lab.inference import sign_flip
from undercut.lab.study import play

ALPHA = 0.03
SEED = 20_260
DESIGNS = 2_000
SHAPES = ((4, 2), (6, 4), (25, 2))
LAB_DESIGNS = 500
LAB_BLOCKS = 6

NULLS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy tails": lambda rng, shape: rng.standard_t(2, shape) * np.arange(1, shape[1] + 1),
    "pairs correlated 0.5": lambda rng, shape: rng.normal(size=shape) + rng.normal(size=(shape[0], 1)),
}


def rejections(designs, rng) -> float:
    return float(np.mean([sign_flip(pairs, "greater", rng, interval=False).p <= ALPHA for pairs in designs]))


def lab_nulls():
    """With two agents, shuffling only makes them change seats, so the true effect is nil."""
    short = {"agents": 2, "markets": 4, "rounds": 2_000, "checkpoints": 2, "run": []}
    design = load_design("partners-population", short | {"blocks": LAB_DESIGNS * LAB_BLOCKS, "seed": SEED})
    with open_runner() as runner:
        runs = play(design, Context(runner)).runs
    return differences(design, runs, design.contrasts[0]).reshape(LAB_DESIGNS, LAB_BLOCKS, -1)


if __name__ == "__main__":
    rng = np.random.default_rng(SEED)
    print(f"Share rejected at {ALPHA}, of {DESIGNS:,} designs; blocks × pairs across")
    print(" " * 22 + "".join(f"{f'{blocks} × {pairs}':>8}" for blocks, pairs in SHAPES))
    for name, draw in NULLS.items():
        rates = [rejections((draw(rng, shape) for _ in range(DESIGNS)), rng) for shape in SHAPES]
        print(f"{name:22}" + "".join(f"{rate:8.3f}" for rate in rates))
    print(f"{LAB_DESIGNS} Q-learning studies of {LAB_BLOCKS} blocks: {rejections(lab_nulls(), rng):.3f}")
