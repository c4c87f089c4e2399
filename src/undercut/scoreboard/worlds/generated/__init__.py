"""Worlds that draw a whole design at random, from parts that combine freely.

They judge the audit's method, so they are never tuned to it.
"""

from functools import partial
from pathlib import Path

from numpy.random import Generator

from undercut.scoreboard.world import Sample, World
from undercut.scoreboard.worlds.generated.design import MarketDesign, draw_design
from undercut.scoreboard.worlds.generated.leaders import REAL_FILES
from undercut.scoreboard.worlds.generated.samples import draw_random_sample, draw_sample

__all__ = ["WORLDS", "MarketDesign", "draw_design", "draw_random_sample", "draw_sample", "generated_worlds"]

_SUMMARIES = {
    "coordinated": "A pricing rule drawn at random passes on at least half of its rivals' rises",
    "innocent": "Sellers price alone, share a cause or respond in part, in a design drawn at random",
}


def generated_worlds(data: Path | None = None) -> list[World]:
    """The two worlds with simulated leaders or, given the folder of real files, the two with real ones."""
    return [
        World(
            f"generated-real-{truth}" if data else f"generated-{truth}",
            f"{summary}, on real price series." if data else f"{summary}.",
            partial(_draw, truth == "coordinated", data),
            "generated",
            files=tuple(data / name for name in REAL_FILES) if data else (),
        )
        for truth, summary in _SUMMARIES.items()
    ]


def _draw(coordinated: bool, data: Path | None, rng: Generator) -> Sample:
    return draw_random_sample(rng, coordinated, data)[1]


WORLDS = generated_worlds()
