"""Writes that survive a power cut, and the errors for a path that cannot be used."""

import os
import tempfile
from pathlib import Path

from undercut.core.errors import InputError
from undercut.core.messages import Option, Remedy


def write_new(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Create a file that must not exist yet. A failure leaves no part of it."""
    file = open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
    try:
        with file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        path.unlink()
        raise


def sync_folder(folder: Path) -> None:
    """Make new names durable. Windows cannot open a folder, and journals names itself."""
    if os.name == "nt":
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def check_writable(folder: Path, option: str) -> None:
    """Refuse a folder that cannot be created or written in. `option` is the key that named it."""
    try:
        upward = (folder, *folder.absolute().parents)
        nearest = next(filter(_exists, upward))
        if not nearest.is_dir():
            raise bad_path("{file}: is a file, where a folder is needed.", "not_a_folder", nearest, option)
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise bad_path(
            "{file}: cannot be written in ({cause}).", "unwritable", folder, option, cause=error.strerror
        ) from None


def _exists(path: Path) -> bool:
    """Raises if the name is too long or cannot be reached, which `Path.exists` hides from Python 3.14 on."""
    try:
        path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def bad_path(template: str, code: str, file: Path, option: str, **values: object) -> InputError:
    """The fault in `template`, followed by the advice to give `option` another path."""
    remedy = Remedy("Choose another {option}.", code="choose_another", option=Option(option))
    return InputError(template + " {remedy}", code=code, file=file, remedy=remedy, **values)


def would_overwrite(template: str, file: Path, **values: object) -> InputError:
    remedy = Remedy("Move it, or choose another {option}.", code="move_file", option=Option("out"))
    return InputError(template + " {remedy}", code="would_overwrite", file=file, remedy=remedy, **values)
