"""Worlds in which firms set the prices of many outlets or products, and the whole file is under test."""

from undercut.scoreboard.worlds.firms import catalogues, chains

WORLDS = (*chains.WORLDS, *catalogues.WORLDS)
