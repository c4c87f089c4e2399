"""Drawing one file of a world, and reading it the way a user's file is read."""

from pathlib import Path
from typing import NamedTuple

from undercut.audit.build import SideTables
from undercut.core.seeds import stream
from undercut.panel.model import Panel
from undercut.panel.options import ReadOptions
from undercut.panel.read import read_panel
from undercut.panel.side_tables.costs import read_costs
from undercut.panel.side_tables.level import LEVEL_READERS
from undercut.scoreboard.registry import find_world
from undercut.scoreboard.world import Sample, World


class File(NamedTuple):
    panel: Panel
    side: SideTables
    truth: Sample
    """`truth.copying` says who copies whom, and since when. `truth.options` are the audit's options."""


def draw_market(world: World, seed: int, number: int) -> Sample:
    """The same market whichever other worlds, and however many other markets, are drawn."""
    return world.draw(stream(seed, world.name, number))


def draw_file(world: World | str, seed: int, number: int = 0, data: Path | None = None) -> File:
    """The file that a scoreboard with this seed audits, whichever other worlds and files it draws.

    `data` is the folder of real price files, for the worlds that start from them. For example:

        panel, side, truth = draw_file("catalogue-copier-late", seed=1)
        result = run_audit(panel, AuditOptions.parse(truth.options), side)
    """
    world = find_world(world, data) if isinstance(world, str) else world
    sample = draw_market(world, seed, number)
    reading = ReadOptions.parse(sample.reading)
    panel = read_panel(sample.prices, reading)
    costs = None if sample.costs is None else read_costs(sample.costs, reading, panel)
    side = {role: LEVEL_READERS[role](table, reading, panel) for role, table in sample.side.items()}
    return File(panel, SideTables(costs=costs, **side), sample)
