"""Loading a user's class that a study file names, hashing its files, and reporting its faults."""

import ast
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any, Self

import numpy as np

from undercut.agents.guard import AgentError, describe, seed_global_generators
from undercut.agents.loading import name_candidate
from undercut.core.arrays import kernel
from undercut.core.errors import InputError
from undercut.core.settings import Settings
from undercut.evidence.canonical import file_sha256

_loading = Lock()


class UserClass(Settings):
    label: str
    """The name as typed, but without an absolute folder, which would differ between machines."""
    target: str
    hashes: tuple[tuple[str, str], ...]
    """The hashes of its file, and of the files beside it that it imports."""

    @classmethod
    def named(cls, typed: str, folder: Path) -> Self:
        home, _, name = typed.strip().rpartition(":")
        if "://" in typed:
            raise InputError(
                "an endpoint cannot be seated in a study. Give it to `undercut trial`.",
                code="endpoint_in_study",
            )
        if not home.lower().endswith(".py"):
            file = getattr(sys.modules.get(_load(typed.strip(), ()).__module__), "__file__", None)
            own = ((home, file_sha256(Path(file))),) if file and Path(file).is_file() else ()
            return cls(label=typed.strip(), target=typed.strip(), hashes=own)
        path = Path(home).expanduser()
        file, shown = (folder / path).resolve(), Path(path.name) if path.is_absolute() else path
        name_candidate(f"{file}:{name}")
        hashes = tuple(
            ((shown.parent / one.relative_to(file.parent)).as_posix(), file_sha256(one))
            for one in _imported(file)
        )
        return cls(label=f"{shown.as_posix()}:{name}", target=f"{file}:{name}", hashes=hashes)

    def load(self) -> Any:
        with _loading, faults_of(self.label):
            return _load(self.target, self.hashes)


@cache
def _load(target: str, hashes: tuple[tuple[str, str], ...]) -> Any:
    """Load the class once for each version of its files, so that an edit takes effect in a notebook too."""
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
    return name_candidate(target).load({}).factory.func  # type: ignore[attr-defined]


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
