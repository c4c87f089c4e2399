"""A result folder: result.json, its views and the receipt, replaced all together or not at all."""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from undercut.core.errors import InputError
from undercut.evidence.canonical import file_sha256
from undercut.evidence.disk import sync_folder, write_new
from undercut.evidence.entry import Entry, parse_entry

RESULT = "result.json"
RECEIPT = "receipt.json"
"""A copy of the document's line in the log."""
USUAL_FILES = (RESULT, RECEIPT, "report.html", "report.pdf", "pairs.csv", "runs.parquet")
STAGING = ".publishing"


def read_receipt(folder: Path) -> Entry | None:
    path = folder / RECEIPT
    if not path.is_file():
        return None
    return parse_entry(path.read_bytes().removesuffix(b"\n").removesuffix(b"\r"), str(path))


def check_names(folder: Path, names: Collection[str]) -> None:
    for name in names:
        if (folder / name).is_dir():
            raise InputError(f"{folder / name}: is a folder, where a file must go. Choose another --out.")


class Staging:
    """New files wait inside the folder, so that putting them in place needs no more space."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._new, self._old = folder / STAGING / "new", folder / STAGING / "old"
        self._names: list[str] = []
        self._new.mkdir(parents=True)
        self._old.mkdir()

    def add(self, files: Mapping[str, bytes]) -> None:
        check_names(self._folder, files)
        for name, data in files.items():
            try:
                write_new(self._new / name, data)
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(self._folder / name)) from None
            self._names.append(name)

    def commit(self, stale: Collection[str]) -> None:
        """Swap the files in, and remove the `stale` views of an earlier result.

        result.json leaves first and arrives last, so even after a kill a folder that has one is whole.
        The receipt leaves last and arrives first, so the next run knows which views to clear.
        """
        views = sorted(set(self._names) - {RESULT, RECEIPT})
        leaving = [RESULT, *sorted({*views, *stale} - {RESULT, RECEIPT}), RECEIPT]
        moves = [
            (self._folder / name, self._old / name) for name in leaving if _is_file(self._folder / name)
        ] + [(self._new / name, self._folder / name) for name in (RECEIPT, *views, RESULT)]
        begun = []
        try:
            for source, target in moves:
                begun.append((source, target))
                source.replace(target)
            sync_folder(self._folder)
        except BaseException:
            for source, target in reversed(begun):
                if not os.path.lexists(source):
                    target.replace(source)
            raise


@contextmanager
def staging(folder: Path) -> Iterator[Staging]:
    """On failure, the folders that had to be created are removed again."""
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    shutil.rmtree(folder / STAGING, ignore_errors=True)  # left by a run that was killed
    try:
        yield Staging(folder)
    finally:
        shutil.rmtree(folder / STAGING, ignore_errors=True)
        for path in created:
            with suppress(OSError):  # only an empty folder goes
                path.rmdir()


def is_half_committed(folder: Path) -> bool:
    return (folder / STAGING / "new" / RESULT).is_file()


def finish_commit(folder: Path, entries: Sequence[Entry]) -> None:
    """After a kill, put the staged files in place if one of `entries` records them. Hold the log's lock."""
    new = folder / STAGING / "new"
    document = file_sha256(new / RESULT)
    for entry in (entry for entry in reversed(entries) if entry.body.document == document):
        places = {name: new / name if (new / name).exists() else folder / name for name in entry.body.views}
        if all(
            path.is_file() and file_sha256(path) == entry.body.views[name] for name, path in places.items()
        ):
            (new / RECEIPT).unlink(missing_ok=True)
            write_new(new / RECEIPT, entry.line + b"\n")
            (folder / RESULT).unlink(missing_ok=True)
            for path in (new / RECEIPT, *places.values(), new / RESULT):
                path.replace(folder / path.name)
            sync_folder(folder)
            shutil.rmtree(folder / STAGING, ignore_errors=True)
            return


def _is_file(path: Path) -> bool:
    return os.path.lexists(path) and not path.is_dir()
