"""Which files in a folder a new result may replace: an earlier result's, unchanged, and never an input."""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from undercut.core.errors import InputError, UndercutError
from undercut.evidence.canonical import file_sha256
from undercut.evidence.entry import Entry
from undercut.evidence.folder import RECEIPT, RESULT, check_names, read_receipt

REMEDY = "Move it, or choose another --out."


def replaceable(
    folder: Path, kind: str | None, views: Collection[str], logged: Sequence[Entry], inputs: Iterable[Path]
) -> set[str]:
    """The files that give way to a result of `kind` with these `views`. Refuses if anything would be lost."""
    names = [*sorted(views), RESULT, RECEIPT]
    check_names(folder, names)
    earlier = _earlier_entries(folder, logged)
    issued = {name for entry in earlier for name in _unchanged(folder, entry)}
    _spare_inputs(folder, [*names, *issued], inputs)
    if earlier and kind not in (None, earlier[-1].body.kind):
        raise InputError(
            f"{folder / RESULT}: is an earlier {earlier[-1].body.kind}'s result, which this {kind} would "
            "replace. Choose another --out."
        )
    listed = {name for entry in earlier for name in (RESULT, *entry.body.views)}
    for name in names:
        if os.path.lexists(folder / name) and name not in issued:
            cause = (
                "was changed after Undercut wrote it" if name in listed else "is part of no earlier result"
            )
            raise InputError(f"{folder / name}: {cause}, and would be overwritten. {REMEDY}")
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
            raise InputError(f"{path}: is an input, and the result in {folder} would replace it. {REMEDY}")
