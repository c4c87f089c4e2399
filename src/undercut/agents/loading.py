"""From what a user names, FILE.py:CLASS, MODULE:CLASS, a URL or a class, to a factory of agents."""

import importlib
import inspect
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from undercut.agents.guard import LIBRARIES, LOADING, PACKAGE, AgentError, watched, when
from undercut.agents.kinds import KINDS
from undercut.agents.protocol import PricerFactory
from undercut.agents.remote import Endpoint, RemotePricer
from undercut.core.errors import InputError
from undercut.core.results.base import Source
from undercut.evidence.canonical import file_sha256

FORMS = "FILE.py:CLASS, MODULE:CLASS or a URL"


@dataclass(frozen=True)
class LoadedAgent:
    factory: PricerFactory
    module: ModuleType | None = None
    endpoint: Endpoint | None = None
    files: tuple[Path, ...] = ()
    """In place of `module`, which a fresh process may lack: its file, and those that the caller imported."""

    def sources(self) -> tuple[Source, ...]:
        """The agent's file, then the modules that have been imported from its folder so far."""
        own = self.files[0] if self.files else _file_of(self.module)
        if own is None:
            return ()
        others = sorted({*self.files, *_neighbours(own).values()} - {own})
        return tuple(
            Source(name=file.relative_to(own.parent).as_posix(), sha256=file_sha256(file))
            for file in (own, *others)
        )


@dataclass(frozen=True)
class Candidate:
    """The agent on trial. Naming it runs none of its code; `load` does."""

    name: str
    """Holds no folder and no credentials."""
    load: Callable[[Mapping[str, Any]], LoadedAgent]
    """Takes the keywords for the agent's constructor."""
    remote: bool = False
    fixed_by_source: bool = True
    """False for a class made by a function, whose arguments no file records."""
    modules: tuple[str, ...] = ()
    """The user's own modules in which the class lives, whose variables the caller may have changed."""


def name_candidate(agent: Any) -> Candidate:
    if isinstance(agent, str | os.PathLike):
        return _from_text(os.fspath(agent).strip())
    if not callable(agent):
        raise InputError(
            "Give the agent's class itself, or {forms}, not an instance of {given}.",
            code="not_a_class",
            forms=FORMS,
            given=type(agent).__name__,
        )
    name = getattr(agent, "__name__", type(agent).__name__)
    module = inspect.getmodule(getattr(agent, "func", agent))
    return _from_class(name, agent, module, fixed_by_source=getattr(module, name, None) is agent)


def _from_class(name: str, agent: Any, module: ModuleType | None, fixed_by_source: bool = True) -> Candidate:
    own = _file_of(module)
    imported = {module.__name__: own, **_neighbours(own)} if module and own else {}
    theirs = [
        home
        for home, file in imported.items()
        if file.suffix == ".py" and {PACKAGE, *LIBRARIES}.isdisjoint(file.parents)
    ]
    load = partial(_load_class, agent, tuple(imported.values()))
    return Candidate(name, load, fixed_by_source=fixed_by_source, modules=tuple(theirs))


def _from_text(text: str) -> Candidate:
    if text.lower().startswith(("http://", "https://")):
        return Candidate(Endpoint(text).name, partial(_load_endpoint, text), remote=True)
    if "://" in text:
        raise InputError("An endpoint's address must start with http:// or https://.", code="bad_url")
    home, _, attribute = text.rpartition(":")
    if not home or not attribute.isidentifier():
        raise InputError(
            "'{given}' does not name a class. Give {forms}, such as pricer.py:MyPricer, or a built-in kind: "
            "{kinds}.",
            code="not_a_class",
            given=text,
            forms=FORMS,
            kinds=", ".join(KINDS),
        )
    if not home.lower().endswith(".py"):
        if not all(part.isidentifier() for part in home.split(".")):
            raise InputError(
                "'{given}' is neither a .py file nor a module. Give {forms}.",
                code="not_a_class",
                given=home,
                forms=FORMS,
            )
        if callable(agent := getattr(sys.modules.get(home), attribute, None)):
            return _from_class(text, agent, sys.modules[home])
        return Candidate(text, partial(_load_named, partial(_import_module, home), attribute))
    file = Path(home).expanduser()
    if not file.is_file():
        raise InputError("{file}: there is no such file. Check the path.", code="no_such_file", file=file)
    importer = partial(_import_file, file.resolve())
    return Candidate(f"{file.name}:{attribute}", partial(_load_named, importer, attribute))


def _load_class(agent: Any, files: tuple[Path, ...], parameters: Mapping[str, Any]) -> LoadedAgent:
    return LoadedAgent(partial(agent, **parameters), files=files)


def _load_endpoint(url: str, parameters: Mapping[str, Any]) -> LoadedAgent:
    endpoint = Endpoint(url)
    return LoadedAgent(partial(RemotePricer, endpoint, **parameters), endpoint=endpoint)


def _load_named(
    importer: Callable[[], ModuleType], attribute: str, parameters: Mapping[str, Any]
) -> LoadedAgent:
    module = watched(LOADING, importer)
    agent = getattr(module, attribute, None)
    if not callable(agent):
        offered = [
            name
            for name, one in vars(module).items()
            if inspect.isclass(one)
            and (hasattr(one, "price") or hasattr(one, "step"))
            and not one.__module__.startswith("undercut.")
        ]
        hint = f" (it has {', '.join(offered)})" if offered else ""
        raise AgentError(
            "{when}, its module turned out to have no class {name}{hint}.",
            code="no_such_class",
            when=when(LOADING),
            name=attribute,
            hint=hint,
        )
    return LoadedAgent(partial(agent, **parameters), module)


def _import_module(name: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))
    importlib.invalidate_caches()
    return importlib.import_module(name)


def _import_file(file: Path) -> ModuleType:
    """As Python runs a script, beside its siblings, but not under the name __main__."""
    sys.path.insert(0, str(file.parent))
    importlib.invalidate_caches()
    module = ModuleType(f"{file.stem}_on_trial" if file.stem in sys.modules else file.stem)
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    # Compiled from the very bytes that are hashed, never from a cached .pyc.
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module


def _file_of(module: ModuleType | None) -> Path | None:
    file = getattr(module, "__dict__", {}).get("__file__")
    return Path(file).resolve() if isinstance(file, str) and Path(file).is_file() else None


def _neighbours(own: Path) -> dict[str, Path]:
    """The modules that came from the agent's folder, but not from an environment installed below it."""
    if own.parent in LIBRARIES:
        return {}
    tops = {entry.stem for entry in own.parent.iterdir()}
    tops |= {folder.name for folder in own.parents if (folder / "__init__.py").is_file()}
    tops.discard("undercut")
    files = {name: _file_of(one) for name, one in list(sys.modules.items()) if name.partition(".")[0] in tops}
    return {name: file for name, file in files.items() if file and own.parent in file.parents}
