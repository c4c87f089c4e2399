"""Finding worlds by name."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from undercut.core.errors import InputError
from undercut.scoreboard import worlds
from undercut.scoreboard.world import World


@cache
def all_worlds() -> dict[str, World]:
    """By name, conduct worlds first."""
    modules = (import_module(f"{worlds.__name__}.{found.name}") for found in iter_modules(worlds.__path__))
    listed: list[World] = [world for module in modules for world in getattr(module, "WORLDS", ())]
    return {world.name: world for world in sorted(listed, key=lambda world: world.family)}


def find_world(name: str) -> World:
    if name not in all_worlds():
        raise InputError(f"No world is named '{name}'. `undercut scoreboard --list` names them all.")
    return all_worlds()[name]


def select_worlds(patterns: Sequence[str]) -> tuple[World, ...]:
    """The worlds that match a name, a family or a pattern such as `copier-*`; all, given none."""
    known = all_worlds().values()
    for pattern in patterns:
        if not any(_matches(world, pattern) for world in known):
            raise InputError(f"No world matches '{pattern}'. `undercut scoreboard --list` names them all.")
    return tuple(world for world in known if any(_matches(world, pattern) for pattern in patterns or ["*"]))


def _matches(world: World, pattern: str) -> bool:
    wanted = pattern.strip().lower()
    return wanted == world.family or fnmatchcase(world.name, wanted)
