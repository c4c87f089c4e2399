"""The files that paths stand for, and the names by which messages and results cite them."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from undercut.core.errors import InputError, unreadable
from undercut.panel.formats.frames import is_frame


@dataclass(frozen=True)
class InputFile:
    path: Path
    name: str
    """Its path within the folder that was given, if any. Results must hold no other folders."""
    in_folder: bool = False

    @classmethod
    def of(cls, source: str | os.PathLike[str]) -> Self:
        return source if isinstance(source, cls) else cls(Path(source), _decoded(Path(source).name))

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__


def input_name(data: Any, position: int = 1) -> str:
    """A file's name, or for one of several frames its place among the inputs."""
    return InputFile.of(data).name if isinstance(data, str | os.PathLike) else f"frame {position}"


def inputs_of(data: Any, what: str) -> list[Any]:
    """Each is an `InputFile` or a frame. A folder stands for its files."""
    several = isinstance(data, Iterable) and not isinstance(data, str | dict) and not is_frame(data)
    given = list(data) if several else [data]
    if not given or not all(isinstance(one, str | os.PathLike) or is_frame(one) for one in given):
        raise InputError(
            "Give {what} as a path, a list of paths, or a polars or pandas frame.",
            code="not_a_path",
            what=what,
        )
    folders = {Path(one): _names_in(Path(one)) for one in given if _is_folder(one)}
    if max(Counter(name for names in folders.values() for name in names.values()).values(), default=0) > 1:
        # Only the folders' own names tell their files apart.
        for folder, names in folders.items():
            own = _decoded(folder.resolve().name)
            folders[folder] = {file: f"{own}/{name}" for file, name in names.items()}
    inputs = []
    for one in given:
        if _is_folder(one):
            inputs += [InputFile(file, name, in_folder=True) for file, name in folders[Path(one)].items()]
        else:
            inputs.append(one if is_frame(one) else InputFile.of(one))
    return inputs


def with_folders_listed(data: Any) -> Any:
    """The same prices with files in place of folders, so that all the steps of a job see the same files."""
    given = data if isinstance(data, list | tuple) else [data]
    return inputs_of(given, "the prices") if any(map(_is_folder, given)) else data


def files_at(path: Path) -> list[Path]:
    """The file itself, or all in the folder and the folders within it, but for hidden ones."""
    # A link is not followed to a folder that has been listed, nor to one that holds this one.
    return list(_walk(path, set(Path(os.path.realpath(path)).parents)))


def _walk(path: Path, seen: set[Path]) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    elif (real := path.resolve()) not in seen:
        seen.add(real)
        try:
            inside = sorted(one for one in path.iterdir() if not one.name.startswith("."))
        except OSError as error:
            raise unreadable(path, error) from None
        for one in inside:
            yield from _walk(one, seen)


def _is_folder(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).is_dir()


def _names_in(folder: Path) -> dict[Path, str]:
    if not (files := files_at(folder)):
        raise InputError("{file}: is a folder that has no files.", code="empty_folder", file=str(folder))
    return {file: _decoded(file.relative_to(folder).as_posix()) for file in files}


def _decoded(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")
