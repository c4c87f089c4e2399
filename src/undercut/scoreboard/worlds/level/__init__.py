"""Worlds whose truth lies in the level of prices."""

from undercut.scoreboard.worlds.level import learners, margins, promotions, sales, vendors

WORLDS = (*learners.WORLDS, *margins.WORLDS, *promotions.WORLDS, *sales.WORLDS, *vendors.WORLDS)
