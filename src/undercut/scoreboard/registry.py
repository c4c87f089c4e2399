"""Finding worlds by name."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from undercut.core.errors import InputError
from undercut.core.messages import Option, Remedy
from undercut.scoreboard import worlds
from undercut.scoreboard.world import World
from undercut.scoreboard.worlds.generated import generated_worlds
from undercut.scoreboard.worlds.real import real_worlds
from undercut.scoreboard.worlds.watch import WATCH_WORLDS

_LIST = Remedy("`undercut scoreboard {list}` names them all.", code="list_worlds", list=Option("list"))


@cache
def all_worlds(data: Path | None = None) -> dict[str, World]:
    """By name, conduct worlds first. Those that start from real files need the folder `data`."""
    modules = (import_module(f"{worlds.__name__}.{found.name}") for found in iter_modules(worlds.__path__))
    listed: list[World] = [world for module in modules for world in getattr(module, "WORLDS", ())]
    listed += [*real_worlds(data), *generated_worlds(data)] if data else []
    return {world.name: world for world in sorted(listed, key=lambda world: world.family)}


def listed_worlds() -> list[World]:
    """Every world, to name and not to draw."""
    return [*all_worlds(Path()).values(), *WATCH_WORLDS]


def find_world(name: str, data: Path | None = None) -> World:
    if name not in (world.name for world in listed_worlds()):
        raise InputError(
            "No world is named '{name}'. {remedy}", code="unknown_world", name=name, remedy=_LIST
        )
    return select_worlds([name], data)[0]


def select_worlds(patterns: Sequence[str], data: Path | None = None) -> tuple[World, ...]:
    """The worlds that match a name, a family or a pattern such as `copier-*`; all, given none.

    Watch worlds are measured in another way, and so are chosen only by patterns that start with "watch".
    """
    if any(watching := [pattern.strip().lower().startswith("watch") for pattern in patterns]):
        if not all(watching):
            raise InputError(
                "Watch worlds have a scoreboard of their own. Run the other worlds separately.",
                code="watch_worlds_mixed",
            )
        for pattern in (one for one in patterns if not any(_matches(world, one) for world in WATCH_WORLDS)):
            raise _unknown(pattern)
        return tuple(world for world in WATCH_WORLDS if any(_matches(world, one) for one in patterns))
    known = all_worlds(data).values()
    for pattern in patterns:
        if any(_matches(world, pattern) for world in known):
            continue
        if any(_matches(world, pattern) for world in all_worlds(Path()).values()):
            raise InputError(
                "'{name}' starts from real price files. Name their folder with {data}.",
                code="world_needs_data",
                name=pattern,
                data=Option("data"),
            )
        raise _unknown(pattern)
    chosen = tuple(world for world in known if any(_matches(world, pattern) for pattern in patterns or ["*"]))
    if missing := [path for world in chosen for path in world.files if not path.is_file()]:
        raise InputError(
            "{file}: no such file. Check {data}, or choose other worlds with {world}.",
            code="no_such_file",
            file=str(missing[0]),
            data=Option("data"),
            world=Option("world"),
        )
    return chosen


def _unknown(name: str) -> InputError:
    return InputError("No world matches '{name}'. {remedy}", code="unknown_world", name=name, remedy=_LIST)


def _matches(world: World, pattern: str) -> bool:
    wanted = pattern.strip().lower()
    return wanted == world.family or fnmatchcase(world.name, wanted)
