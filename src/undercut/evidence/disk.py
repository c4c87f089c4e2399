"""Writes that survive a power cut, and the errors for a path that cannot be used."""

import os
import re
import secrets
import sys
from contextlib import suppress
from pathlib import Path

from undercut.core.errors import InputError
from undercut.core.messages import Option, Remedy

OWNER_ONLY = 0o600
DEVICE_NAME = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\..*)?", re.IGNORECASE)
"""Windows takes such a name for a device, in any folder. What is written to NUL is lost."""
_IN_USE = (32, 33)
"""Windows' errors for a file that another program has open."""


def write_new(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Create a file that must not exist yet. A failure leaves no part of it."""
    file = open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
    try:
        with file:
            if sys.platform == "win32" and mode == OWNER_ONLY:
                from undercut.core.windows import restrict_to_owner

                restrict_to_owner(path)
            file.write(data)
            file.flush()
            sync(file.fileno())
    except BaseException:
        path.unlink()
        raise


def sync(descriptor: int) -> None:
    """On macOS, fsync leaves the data in the drive's cache. Some network drives offer nothing more."""
    os.fsync(descriptor)
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def sync_folder(folder: Path) -> None:
    """Make new names durable. Windows cannot open a folder, and journals names itself."""
    if os.name == "nt":
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def check_writable(folder: Path, option: str) -> None:
    """Refuse a folder that cannot be created or written in. `option` is the key that named it."""
    check_not_a_device(folder)
    try:
        upward = (folder, *folder.absolute().parents)
        nearest = next(filter(_exists, upward))
        if not nearest.is_dir():
            raise bad_path("{file}: is a file, where a folder is needed.", "not_a_folder", nearest, option)
        # Not tempfile, which on Windows tries new names for hours where it may not write.
        (probe := nearest / f".{secrets.token_hex(8)}").touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise bad_path(
            "{file}: cannot be written in ({cause}).", "unwritable", folder, option, cause=error.strerror
        ) from None


def check_not_a_device(path: Path) -> None:
    if sys.platform == "win32" and any(map(DEVICE_NAME.fullmatch, path.parts)):
        raise InputError(
            "{file}: Windows keeps this name for a device. Choose another.", code="device_name", file=path
        )


def check_not_open(path: Path) -> None:
    """Windows cannot replace a file that another program has open. Renaming it to its own name shows that."""
    if sys.platform == "win32":
        try:
            path.replace(path)
        except OSError as error:
            if error.winerror in _IN_USE:
                raise InputError(
                    "{file}: is open in another program, so it cannot be replaced. Close it, and try again.",
                    code="file_in_use",
                    file=path,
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
