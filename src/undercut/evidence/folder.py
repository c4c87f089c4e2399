"""A result folder: result.json, its views and the receipt, which are replaced all together or not at all."""

import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from undercut.core.errors import InputError, UndercutError, VerificationError, unreadable
from undercut.evidence.canonical import file_sha256
from undercut.evidence.chain import Entry, parse_entry, refuse_newer_format
from undercut.evidence.disk import bad_path, check_not_open, sync_folder, would_overwrite, write_new

RESULT = "result.json"
RECEIPT = "receipt.json"
"""A copy of the document's line in the log."""
USUAL_FILES = (RESULT, RECEIPT, "report.html", "report.pdf", "pairs.csv", "runs.parquet")
STAGING = ".publishing"

Result = TypeVar("Result", bound=BaseModel)


def read_receipt(folder: Path) -> Entry | None:
    path = folder / RECEIPT
    if not path.is_file():
        return None
    return parse_entry(path.read_bytes().removesuffix(b"\n").removesuffix(b"\r"), str(path))


def check_names(folder: Path, names: Collection[str]) -> None:
    for name in names:
        if (folder / name).is_dir():
            raise bad_path("{file}: is a folder, where a file must go.", "not_a_file", folder / name, "out")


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


def replaceable(
    folder: Path, kind: str, views: Collection[str], logged: Sequence[Entry], inputs: Iterable[Path]
) -> set[str]:
    """The files that a result of `kind` with these `views` may replace. Refuses if anything would be lost.

    Only an earlier result's unchanged files may go, and never an input.
    """
    names = [*sorted(views), RESULT, RECEIPT]
    check_names(folder, names)
    earlier = _earlier_entries(folder, logged)
    issued = {name for entry in earlier for name in _unchanged(folder, entry)}
    _spare_inputs(folder, [*names, *issued], inputs)
    if earlier and kind != earlier[-1].body.kind:
        fault = "{file}: is an earlier {earlier}'s result, which this {kind} would replace."
        raise bad_path(
            fault, "would_overwrite", folder / RESULT, "out", earlier=earlier[-1].body.kind, kind=kind
        )
    listed = {name for entry in earlier for name in (RESULT, *entry.body.views)}
    for name in names:
        if os.path.lexists(folder / name) and name not in issued:
            cause = (
                "was changed after Undercut wrote it" if name in listed else "is part of no earlier result"
            )
            raise would_overwrite("{file}: {cause}, and would be overwritten.", folder / name, cause=cause)
    for name in sorted(issued):
        check_not_open(folder / name)
    return issued


def _earlier_entries(folder: Path, logged: Sequence[Entry]) -> list[Entry]:
    """What was issued into the folder, by its receipt or else by the log."""
    with suppress(UndercutError):
        if receipt := read_receipt(folder):
            return [receipt]
    if not (folder / RESULT).is_file():
        return []
    document = file_sha256(folder / RESULT)
    return [entry for entry in logged if entry.body.document == document]


def _unchanged(folder: Path, entry: Entry) -> list[str]:
    digests = entry.body.views | {RESULT: entry.body.document}
    present = [name for name in digests if (folder / name).is_file()]
    names = [name for name in present if file_sha256(folder / name) == digests[name]]
    with suppress(UndercutError):
        if read_receipt(folder):
            names.append(RECEIPT)
    return names


def _spare_inputs(folder: Path, names: Collection[str], inputs: Iterable[Path]) -> None:
    targets = [folder / name for name in names if (folder / name).exists()]
    for path in filter(Path.exists, inputs):
        if any(map(path.samefile, targets)):
            raise would_overwrite(
                "{file}: is an input, and the result in {folder} would replace it.", path, folder=folder
            )


class _ResultLabel(BaseModel):
    kind: str
    format: int


class Conclusion(BaseModel):
    method: str | None = None
    methods: tuple[str, ...] = ()
    """A scoreboard's."""
    outcome: str | None = None


def read_conclusion(folder: Path) -> Conclusion:
    """What a result of any kind and format concludes, if it concludes anything."""
    try:
        return Conclusion.model_validate_json((folder / RESULT).read_bytes())
    except ValidationError:
        raise VerificationError(
            "{file}: is not a result that Undercut wrote.", code="not_a_result", file=folder / RESULT
        ) from None


def open_result(path: Path, shape: type[Result]) -> Result:
    """Read a result.json, or its folder, as `shape`, whose defaults give its kind and newest format.

    This proves nothing about the file: that is verification's job.
    """
    file = path / RESULT if path.is_dir() else path
    try:
        data = file.read_bytes()
        label = _ResultLabel.model_validate_json(data)
    except OSError as error:
        raise unreadable(file, error) from None
    except ValidationError:
        raise InputError(
            "{file}: is not a result that Undercut wrote. Check the path.", code="not_a_result", file=file
        ) from None
    kind = shape.model_fields["kind"].default
    if label.kind != kind:
        raise InputError(
            "{file}: is a result of kind '{found}', not '{kind}'. Check the path.",
            code="wrong_kind",
            file=file,
            found=label.kind,
            kind=kind,
        )
    refuse_newer_format(label.format, shape.model_fields["format"].default, str(file))
    try:
        return shape.model_validate_json(data)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(
            "{file}: {field} does not fit format {format} ({cause}). "
            "Run `undercut verify` on its folder. If that passes, upgrade Undercut.",
            code="wrong_shape",
            file=file,
            field=json_path(problem["loc"]),
            format=label.format,
            cause=problem["msg"],
        ) from None


def json_path(steps: tuple[str | int, ...]) -> str:
    """Such as $.markets[0].outcome."""
    return "$" + "".join(
        f".{step}" if str(step).isidentifier() else f"[{json.dumps(step, ensure_ascii=False)}]"
        for step in steps
    )
