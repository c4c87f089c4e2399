"""Loading a user's class that a study file names, hashing its files, and reporting its faults."""

import ast
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple, Self

import numpy as np

from undercut.agents.guard import LIBRARIES, PACKAGE, AgentError, announced, describe, seed_global_generators
from undercut.agents.loading import name_candidate
from undercut.core.arrays import kernel
from undercut.core.errors import InputError
from undercut.core.settings import Settings
from undercut.evidence.canonical import file_sha256

_loading = Lock()


class LoadedClass(NamedTuple):
    agent: Any
    file: Path | None
    """Where it was defined."""

    @classmethod
    def of(cls, agent: Any) -> Self:
        file = getattr(sys.modules.get(agent.__module__), "__file__", None)
        return cls(agent, Path(file) if file and Path(file).is_file() else None)


handed_over: dict[str, LoadedClass] = {}
"""The caller's classes in a worker process, by their targets, since a notebook's cannot be imported."""


class UserClass(Settings):
    label: str
    """The name as typed, but without an absolute folder, which would differ between machines."""
    target: str
    hashes: tuple[tuple[str, str], ...]
    """The hashes of its file, and of the files beside it that it imports."""
    file: Path | None = None

    @classmethod
    def named(cls, typed: str, folder: Path, run_code: bool = True) -> Self:
        """Without `run_code`, a class in a module has no hashes, since finding a module can run code."""
        typed = typed.strip()
        home, _, name = typed.rpartition(":")
        if "://" in typed:
            raise InputError(
                "an endpoint cannot be seated in a study. Give it to `undercut trial`.",
                code="endpoint_in_study",
            )
        if not home.lower().endswith(".py"):
            name_candidate(typed)
            file = _load(typed, ()).file if run_code else None
            own = ((home, file_sha256(file)),) if file else ()
            return cls(label=typed, target=typed, hashes=own, file=file)
        path = Path(home).expanduser()
        file, shown = (folder / path).resolve(), Path(path.name) if path.is_absolute() else path
        name_candidate(f"{file}:{name}")
        hashes = tuple(
            ((shown.parent / one.relative_to(file.parent)).as_posix(), file_sha256(one))
            for one in _imported(file)
        )
        return cls(label=f"{shown.as_posix()}:{name}", target=f"{file}:{name}", hashes=hashes, file=file)

    @property
    def own_files(self) -> list[Path]:
        """Its file, and those beside it that it imports. None for a class in a package, or in the caller."""
        home, file = self.target.rpartition(":")[0], self.file
        if file is None or home == "__main__":
            return []
        is_loose_module = home == file.stem and {PACKAGE, *LIBRARIES}.isdisjoint(file.parents)
        return _imported(file) if is_loose_module or home.lower().endswith(".py") else []

    def already_imported(self) -> LoadedClass | None:
        home, _, name = self.target.rpartition(":")
        agent = getattr(sys.modules.get(home), "__dict__", {}).get(name)
        return LoadedClass.of(agent) if callable(agent) else None

    def moved_to(self, file: Path) -> Self:
        """The same class, in a copy of its files."""
        moved = self.named(f"{file}:{self.target.rpartition(':')[2]}", file.parent)
        return moved.model_copy(update={"label": self.label})

    def load(self) -> Any:
        with _loading, faults_of(self.label):
            return _load(self.target, self.hashes).agent


@cache
def _load(target: str, hashes: tuple[tuple[str, str], ...]) -> LoadedClass:
    """Load the class once for each version of its files, so that an edit takes effect in a notebook too."""
    if target in handed_over:
        return handed_over[target]
    file = Path(target.rpartition(":")[0])
    if file.suffix.lower() == ".py":
        files = _imported(file)
        if [file_sha256(one) for one in files] != [digest for _, digest in hashes]:
            raise InputError(
                "its files changed after the study began. Run the study again.", code="code_changed"
            )
        for one in files[1:]:
            module = ".".join(one.relative_to(file.parent).with_suffix("").parts)
            sys.modules.pop(module.removesuffix(".__init__"), None)
    return LoadedClass.of(name_candidate(target).load({}).factory.func)  # type: ignore[attr-defined]


def _imported(file: Path) -> list[Path]:
    """The file and its local imports. They are read from the source, so every process finds the same ones."""
    files = [file]
    for one in files:
        with suppress(SyntaxError, ValueError):  # loading it will say what is wrong
            for node in ast.walk(ast.parse(one.read_bytes())):
                files += [found for found in _files_of(node, file.parent, one) if found not in files]
    return [file, *sorted(set(files) - {file})]


def _files_of(node: ast.AST, root: Path, importer: Path) -> Iterator[Path]:
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return
    start, package = root, ""
    if isinstance(node, ast.ImportFrom):
        package = node.module or ""
        start = importer.joinpath(*[".."] * node.level).resolve() if node.level else root
    for alias in node.names:
        place = start
        for part in f"{package}.{alias.name}".strip(".").split("."):
            place /= part
            found = (place.with_name(f"{part}.py"), place / "__init__.py")
            yield from (one for one in found if one.is_file() and root in one.parents)


def seed_users_generators(seed: int) -> None:
    seed_global_generators(seed)
    _seed_compiled_generators(seed % 2**32)


@kernel
def _seed_compiled_generators(seed: int) -> None:
    """Under numba these two names mean other generators, which only compiled code can seed."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002


@contextmanager
def faults_of(who: str) -> Iterator[None]:
    """Turn any fault in a user's code into one message, which names the seat or class and the line."""
    try:
        with announced(who):
            yield
    except AgentError as error:
        if isinstance(error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise AgentError("{who}: {cause}", code=error.code, who=who, cause=error.message) from None
    except InputError as error:
        raise InputError("{who}: {cause}", code=error.code, who=who, cause=error.message) from None
    except (Exception, SystemExit) as error:
        did, place = describe(error)
        raise AgentError("{who}{place} {did}", code="agent_raised", who=who, place=place, did=did) from None
