"""Running an audit or a watch again from its sources, and naming any difference."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from undercut.api.audit import rerun_with_panel
from undercut.api.redraw import check_titles, redraw_views
from undercut.api.watch import look_again, new_state
from undercut.core.errors import InputError, VerificationError
from undercut.core.releases import VERSION
from undercut.core.results.audit import AuditResult
from undercut.core.results.base import Reading, Source
from undercut.core.results.watch import WatchResult
from undercut.core.text import count
from undercut.evidence.canonical import canonical_bytes, file_sha256, sha256_hex
from undercut.evidence.chain import Entry
from undercut.evidence.folder import RESULT, json_path, open_result
from undercut.evidence.verification import STATE, Claims, check_named, some_names
from undercut.panel.model import Panel
from undercut.report import watch
from undercut.report.audit.views import render_audit
from undercut.report.audit.words import TITLES
from undercut.report.choice import FORMATS

MAX_DIFFERENCES_SHOWN = 20
MAX_VALUE_LENGTH = 80
REMARKS = ("warnings", "notes", "unused_columns")

_ABSENT = object()


def replay_audit(
    folder: Path,
    entry: Entry,
    files: Sequence[Path],
    claims: Claims | None = None,
    redraw: Path | None = None,
) -> str:
    """What the replay proved of the result, as a sentence. `claims` gains what it showed of the views and
    of other files. Raises VerificationError if it gives other bytes. `redraw` is a folder for fresh views.
    """
    claims = claims or Claims()
    if entry.body.kind != "audit":
        raise InputError(
            f"{folder}: holds a {entry.body.kind}, and only an audit can be replayed. Leave --replay out; "
            f"to repeat the {entry.body.kind}, run its command again and compare the hashes of {RESULT}."
        )
    stored = open_result(folder, AuditResult)
    if "files" not in stored.options:
        raise InputError(
            f"{folder}: was audited from a data frame, which --replay cannot be given. "
            "Audit the same frame again and compare input_hash."
        )
    digests = _digests(files)
    result, panel = _rerun(stored, _match(stored.sources, digests))
    replayed = canonical_bytes(result.model_dump(mode="json"))
    sources = count(len(stored.sources), "source file")
    proved = f"Running the audit again on {sources} gave the same bytes."
    if sha256_hex(replayed) != entry.body.document:
        release, result = entry.body.release, _with_remarks_of(stored, result)
        same = sha256_hex(canonical_bytes(result.model_dump(mode="json"))) == entry.body.document
        if release == VERSION or not same:
            raise VerificationError(_describe_failure(folder / RESULT, replayed, release))
        proved = f"{proved[:-1]}, but for the remarks on how the files were read."
        found = list(differences(stored.model_dump(mode="json"), json.loads(replayed)))
        claims.not_proved.insert(
            0,
            f"The remarks on how the files were read. By the entry's own word, Undercut {release} wrote "
            f"them. `undercut inspect` shows today's, which differ in {count(len(found), 'place')}: "
            f"{'; '.join(found[:MAX_DIFFERENCES_SHOWN])}",
        )
    _note_strays(folder, entry, stored.sources, files, digests, claims)
    redraw_views(folder, entry, partial(render_audit, result, panel, entry.body.document), claims, redraw)
    check_titles(folder, entry, TITLES, result.outcome)
    return proved


def replay_watch(
    folder: Path, entry: Entry, files: Sequence[Path], claims: Claims, redraw: Path | None
) -> str:
    """As `replay_audit`. Every look is taken again, from its own files and in its turn."""
    stored, digests = open_result(folder, WatchResult), _digests(files)
    if frames := [look.number for look in stored.looks if look.files is None]:
        raise InputError(f"{folder}: look {frames[0]} read a data frame, which --replay cannot be given.")
    sources = list(dict.fromkeys(source for look in stored.looks for source in look.sources))
    _match(sources, digests)
    try:
        state, result = new_state(stored.options), None
        for number, look in enumerate(stored.looks):
            with _under_their_names(_match(look.sources, digests)) as named:
                result = look_again(state, result, stored, number, named) or result
    except (InputError, KeyError) as error:
        raise VerificationError(f"The watch does not run again with its recorded options: {error}") from None
    if result is None:
        raise VerificationError(f"{folder / RESULT}: records no look.")
    if sha256_hex(replayed := canonical_bytes(result.model_dump(mode="json"))) != entry.body.document:
        raise VerificationError(_describe_failure(folder / RESULT, replayed, entry.body.release))
    _note_strays(folder, entry, sources, files, digests, claims)
    # The state holds unrounded figures, which differ between processors. The next look's replay checks it.
    views = {name: digest for name, digest in entry.body.views.items() if name != STATE}
    drawn = replace(entry, body=entry.body.model_copy(update={"views": views}))
    redraw_views(folder, drawn, partial(watch.render_watch, result, entry.body.document), claims, redraw)
    check_titles(folder, entry, watch.TITLES, result.outcome)
    looks, given = count(len(stored.looks), "look"), count(len(sources), "source file")
    return f"Taking the watch's {looks} again on {given} gave the same bytes."


def _note_strays(
    folder: Path,
    entry: Entry,
    sources: Sequence[Source],
    files: Sequence[Path],
    digests: Mapping[Path, str],
    claims: Claims,
) -> None:
    audited = {source.sha256 for source in sources}
    if strays := [str(file) for file, digest in digests.items() if digest not in audited]:
        claims.not_proved.insert(0, f"Anything about files that were never audited: {some_names(strays)}.")
    for file in files:  # a report is no source, so whoever names one here is asking about it
        if file.suffix.lower()[1:] in FORMATS and file.is_file() and digests[file] not in audited:
            check_named(file, entry, folder)


def _with_remarks_of(stored: AuditResult, result: AuditResult) -> AuditResult:
    """A later release may say more about a file from which it takes the same prices."""

    def restored(now: Reading, then: Reading) -> Reading:
        return now.model_copy(update={name: getattr(then, name) for name in REMARKS})

    side = {
        role: restored(now, stored.side_readings.get(role, now)) for role, now in result.side_readings.items()
    }
    return result.model_copy(
        update={"reading": restored(result.reading, stored.reading), "side_readings": side}
    )


def match_sources(sources: Sequence[Source], paths: Sequence[Path]) -> dict[str, Path]:
    """Each source's file, found by its bytes whatever it is now called. Other files are ignored.

    A folder stands for the files in it.
    """
    return _match(sources, _digests(paths))


def _digests(paths: Sequence[Path]) -> dict[Path, str]:
    return {file: file_sha256(file) for path in paths for file in _files_at(path)}


def _match(sources: Sequence[Source], digests: Mapping[Path, str]) -> dict[str, Path]:
    by_digest = {digest: file for file, digest in digests.items()}
    problems = []
    for source in sources:
        if source.sha256 in by_digest:
            continue
        if namesake := next((file for file in digests if file.name == Path(source.name).name), None):
            problems.append(
                f"{namesake}: was changed since the audit. Its SHA-256 is {digests[namesake]}, "
                f"but the result records {source.sha256}."
            )
        else:
            problems.append(
                f"{source.name}: this source is missing. No file given to --replay has its SHA-256, "
                f"{source.sha256}."
            )
    if problems:
        raise VerificationError("\n".join(problems))
    return {source.name: by_digest[source.sha256] for source in sources}


def _files_at(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(filter(Path.is_file, path.iterdir()))
    if not path.is_file():
        raise InputError(f"{path}: is not a file. Give --replay the audit's source files.")
    return [path]


def _rerun(stored: AuditResult, files: dict[str, Path]) -> tuple[AuditResult, Panel]:
    with _under_their_names(files) as named:
        try:
            return rerun_with_panel(stored.options, named)
        except (InputError, KeyError) as error:
            raise VerificationError(
                f"The audit does not run again with its recorded options: {error}"
            ) from None


@contextmanager
def _under_their_names(files: dict[str, Path]) -> Iterator[dict[str, Path]]:
    with TemporaryDirectory() as scratch:
        yield {
            name: _under_name(file, name, Path(scratch, str(index)))
            for index, (name, file) in enumerate(files.items())
        }


def _under_name(file: Path, name: str, scratch: Path) -> Path:
    """A file's name can set its type and its seller, so a renamed file is read under its old one."""
    if file.name == name:
        return file
    copy = (scratch / name).resolve()
    if scratch.resolve() not in copy.parents:  # a result may come from anyone
        raise VerificationError(f"The result names a source '{name}', which is not a file's name.")
    copy.parent.mkdir(parents=True)
    return shutil.copyfile(file, copy)


def _describe_failure(stored: Path, replayed: bytes, release: str) -> str:
    found = list(differences(json.loads(stored.read_bytes()), json.loads(replayed)))
    if not found:
        return f"{stored}: holds the replayed values, but not as the canonical JSON that Undercut writes."
    lines = [f"{stored}: the replay differs in {count(len(found), 'place')}."]
    lines += [f"  {difference}" for difference in found[:MAX_DIFFERENCES_SHOWN]]
    if len(found) > MAX_DIFFERENCES_SHOWN:
        lines.append(f"  and {len(found) - MAX_DIFFERENCES_SHOWN:,} more.")
    if release != VERSION:
        lines.append(f"Undercut {release} issued it and this is {VERSION}: replay with {release}.")
    return "\n".join(lines)


def differences(stored: Any, replayed: Any, steps: tuple[str | int, ...] = ()) -> Iterator[str]:
    """Each place where two JSON values differ, by its path."""
    if isinstance(stored, list) and isinstance(replayed, list):
        stored, replayed = dict(enumerate(stored)), dict(enumerate(replayed))
    elif not (isinstance(stored, dict) and isinstance(replayed, dict)):
        if stored != replayed or isinstance(stored, bool) != isinstance(replayed, bool):
            yield f"{json_path(steps)}: stored {_show(stored)}, replayed {_show(replayed)}"
        return
    for step in stored | replayed:
        yield from differences(stored.get(step, _ABSENT), replayed.get(step, _ABSENT), (*steps, step))


def _show(value: Any) -> str:
    text = "nothing" if value is _ABSENT else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= MAX_VALUE_LENGTH else text[:MAX_VALUE_LENGTH] + "…"
