"""Running an audit or a watch again from its sources, and naming any difference.

This release's results must come out byte for byte. Another release's must have the same figures, names and
statuses, but may differ in wording. A withdrawn method's cannot be run at all.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from undercut.api.audit import rerun
from undercut.api.read import locate_files
from undercut.api.redraw import check_titles, redraw_views
from undercut.api.watch import Watch
from undercut.audit.options import AuditOptions
from undercut.audit.watch.state import State
from undercut.core.errors import InputError, VerificationError
from undercut.core.messages import Option, Remedy
from undercut.core.releases import VERSION, describe_release
from undercut.core.results.audit import AuditResult
from undercut.core.results.base import Source
from undercut.core.results.watch import WatchResult
from undercut.core.text import as_arguments, as_command, count, some_names
from undercut.core.withdrawn import WithdrawnMethod
from undercut.evidence.canonical import canonical_bytes, file_sha256, sha256_hex
from undercut.evidence.chain import ISSUED, WATCH, Entry
from undercut.evidence.folder import RESULT, json_path, open_result
from undercut.evidence.verification import Claims, check_named
from undercut.panel.formats.inputs import files_at
from undercut.report import watch
from undercut.report.audit.views import render_audit
from undercut.report.audit.words import TITLES
from undercut.report.choice import FORMATS

MAX_DIFFERENCES_SHOWN = 20
MAX_VALUE_LENGTH = 80
_ABOUT_THE_VERDICT = {"reason", "reasons", "summary", "needed", "caveat"}
_ABOUT_THE_METHOD = {"assumptions", "hypotheses", "limits", "parameters", "notes", "warnings"}
_ABOUT_THE_READING = {"reading_warnings", "unused_columns", "dropped", "repaired", "suspect", "samples"}
WORDING = _ABOUT_THE_VERDICT | _ABOUT_THE_METHOD | _ABOUT_THE_READING
"""The fields that explain a result. A release may change them without giving its method a new version."""

CONFIG_ONLY = ("automated_threshold_s", "terms", "table")
"""Settings that the command line has no option for."""

_ABSENT = object()


class Difference(NamedTuple):
    steps: tuple[str | int, ...]
    stored: Any
    replayed: Any

    @property
    def excused_field(self) -> str | None:
        """The field's name, if it holds wording or is newer than the stored result."""
        if self.stored is _ABSENT and isinstance(self.steps[-1], str) and WORDING.isdisjoint(self.steps):
            return self.steps[-1]
        return next((str(step) for step in self.steps if step in WORDING), None)

    def __str__(self) -> str:
        return f"{json_path(self.steps)}: stored {_show(self.stored)}, replayed {_show(self.replayed)}"


def replay(
    folder: Path, history: Sequence[Entry], files: Sequence[Path], claims: Claims, redraw: Path | None
) -> None:
    """Add what the replay shows to `claims`, or raise VerificationError.

    `history` is the result's entry, followed by those of a watch's earlier updates. `redraw` is a folder for
    fresh views.
    """
    kind = history[0].body.kind
    if kind not in ("audit", WATCH):
        raise InputError(
            "{folder}: holds a {kind}, and only an audit or a watch can be replayed. Leave {option} out. "
            "To repeat the {kind}, run its command again and compare the hashes of result.json.",
            code="cannot_replay",
            folder=folder,
            kind=kind,
            option=Option("replay"),
        )
    (_replay_watch if kind == WATCH else _replay_audit)(folder, history, files, claims, redraw)


def _replay_audit(
    folder: Path, history: Sequence[Entry], files: Sequence[Path], claims: Claims, redraw: Path | None
) -> None:
    entry, stored, digests = history[0], open_result(folder, AuditResult), _digests(files)
    if "files" not in stored.options:
        raise InputError(
            "{folder}: was audited from a data frame, so there are no files to replay. "
            "Audit the same frame again and compare input_hash.",
            code="cannot_replay",
            folder=folder,
        )
    named = _match(stored.sources, digests)
    with _with_recorded_options("audit"):
        result, panel = rerun(stored.options, named)
    same = _compare(folder, entry, result, entry.body.release != VERSION, claims)
    _note_other_files(folder, entry, stored.sources, files, digests, claims)
    issued = entry.body.details.get(ISSUED, entry.body.time[:10])
    draw = partial(render_audit, result, panel, entry.body.document, issued=issued)
    redraw_views(folder, entry, draw, claims, redraw)
    check_titles(folder, entry, TITLES, result.outcome)
    claims.proved.append(
        f"Running the audit again on {count(len(stored.sources), 'source file')} gave {same}."
    )


def _replay_watch(
    folder: Path, history: Sequence[Entry], files: Sequence[Path], claims: Claims, redraw: Path | None
) -> None:
    """Every update is made again, from its own files and in its turn."""
    entry, stored, digests = history[0], open_result(folder, WatchResult), _digests(files)
    updates = stored.looks
    if stored.migrated:
        raise InputError(
            "{folder}: its files are as they were issued, but {release} made its first {updates} by another "
            "method, so it cannot be replayed. Give all the files to a new watch to check its alarms.",
            code="cannot_replay",
            folder=folder,
            release=describe_release("0.2.0"),
            updates=count(stored.migrated, "update"),
        )
    if frames := [update.number for update in updates if update.files is None]:
        raise InputError(
            "{folder}: update {number} read a data frame, so there are no files to replay.",
            code="cannot_replay",
            folder=folder,
            number=frames[0],
        )
    sources = list(dict.fromkeys(source for update in updates for source in update.sources))
    _match(sources, digests)
    with _with_recorded_options("watch"):
        again = Watch(State(), None, stored.options)
        for update in updates:
            again = again.repeat(update, _match(update.sources, digests))
    if (result := again.earlier) is None:
        raise VerificationError("{file}: records no update.", code="replay_differs", file=folder / RESULT)
    # Earlier updates keep the words of the release that made them. Only the log says which that was.
    all_ours = [one.body.release for one in history] == [VERSION] * len(updates)
    same = _compare(folder, entry, result, not all_ours, claims)
    _note_other_files(folder, entry, sources, files, digests, claims)
    # This release drew the reports from the stored words, whichever release wrote those.
    shown = stored if entry.body.release == VERSION and not all_ours else result
    redraw_views(folder, entry, partial(watch.render_watch, shown, entry.body.document), claims, redraw)
    check_titles(folder, entry, watch.TITLES, result.outcome)
    made, given = count(len(updates), "update"), count(len(sources), "source file")
    claims.proved.append(f"Making the watch's {made} again on {given} gave {same}.")


@contextmanager
def _with_recorded_options(kind: str) -> Iterator[None]:
    try:
        yield
    except (InputError, KeyError) as error:
        raise VerificationError(
            "The {kind} does not run again with its recorded options: {cause}",
            code="replay_failed",
            kind=kind,
            cause=error.message if isinstance(error, InputError) else str(error),
        ) from None


def _compare(
    folder: Path, entry: Entry, result: AuditResult | WatchResult, other_release: bool, claims: Claims
) -> str:
    """What the replayed result shares with the stored one. Raises VerificationError if it is too little."""
    file, replayed = folder / RESULT, canonical_bytes(result.stored())
    if sha256_hex(replayed) == entry.body.document:
        return "the same bytes"
    found = list(differences(json.loads(file.read_bytes()), json.loads(replayed)))
    if not found:
        raise VerificationError(
            "{file}: holds the replayed values, but not as the canonical JSON that Undercut writes.",
            code="replay_differs",
            file=file,
        )
    if failures := [one for one in found if not (other_release and one.excused_field)]:
        raise _replay_differs(file, failures, entry.body.release)
    fields = ", ".join(sorted({str(one.excused_field) for one in found}))
    issuer = entry.body.release
    advice = f" To check them too, replay with {describe_release(issuer)}." if issuer != VERSION else ""
    claims.not_proved.insert(
        0,
        f"The result's wording, which may be another release's. This one words or adds these fields "
        f"differently: {fields}.{advice}",
    )
    return "the same figures, names and statuses"


def _replay_differs(file: Path, found: Sequence[Difference], release: str) -> VerificationError:
    lines = [f"  {difference}" for difference in found[:MAX_DIFFERENCES_SHOWN]]
    if len(found) > MAX_DIFFERENCES_SHOWN:
        lines.append(f"  and {len(found) - MAX_DIFFERENCES_SHOWN:,} more.")
    if release != VERSION:
        lines.append(
            f"{describe_release(release)} issued it, and this is {VERSION}, which may read the files "
            "differently. Replay with that release to settle whether the result is sound."
        )
    return VerificationError(
        "{file}: the replay differs in {places}.\n{lines}",
        code="replay_differs",
        file=file,
        places=count(len(found), "place"),
        lines="\n".join(lines),
    )


def cannot_replay(
    folder: Path, entry: Entry, method: WithdrawnMethod, files: Sequence[Path] | None
) -> InputError:
    """The answer when a withdrawn method's result is to be replayed or drawn again.

    It is an error, so that no script takes it for a replay that passed, but it is no failed verification.
    """
    kind = entry.body.kind
    advice: str = f"For a new result, run the {kind} again with this release."
    if kind == "audit" and "files" in (stored := open_result(folder, AuditResult)).options:
        names = {source.name: Path(source.name) for source in stored.sources}
        found = names if files is None else match_sources(stored.sources, files)
        with _with_recorded_options(kind):
            advice = _fresh_audit(stored.options, found)
    return InputError(
        "{folder}: its files are as they were issued, but this release cannot run or draw it again. "
        "{notice} {release} can still replay this result. {remedy}",
        code="withdrawn_method",
        folder=folder,
        notice=method.notice,
        release=method.release_for(entry.body.release),
        remedy=advice,
    )


def _fresh_audit(options: Mapping[str, Any], files: Mapping[str, Path]) -> Remedy:
    """The command that audits the same files with the same options, under the default method."""
    prices, side = locate_files(options["files"], files)
    defaults = AuditOptions().model_dump(mode="json")
    chosen = {key: value for key, value in options["audit"].items() if value != defaults[key]}
    settings = options["reading"] | {key: value for key, value in chosen.items() if key != "method"}
    in_config = [key for key in CONFIG_ONLY if settings.pop(key, None) is not None]
    return Remedy(
        "For a fresh audit of the same files, run: undercut audit {prices} {arguments}{config}",
        code="fresh_audit",
        prices=as_command(prices),
        arguments=as_arguments(settings | side | {"out": "fresh"}),
        config=f" (with {' and '.join(in_config)} from its config file)" if in_config else "",
    )


def _note_other_files(
    folder: Path,
    entry: Entry,
    sources: Sequence[Source],
    files: Sequence[Path],
    digests: Mapping[Path, str],
    claims: Claims,
) -> None:
    audited = {source.sha256 for source in sources}
    if others := [str(file) for file, digest in digests.items() if digest not in audited]:
        claims.not_proved.insert(0, f"Anything about files that were never audited: {some_names(others)}.")
    for file in files:  # a report is no source, so whoever names one here is asking about it
        if file.suffix.lower()[1:] in FORMATS and file.is_file() and digests[file] not in audited:
            check_named(file, entry, folder)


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
        if namesake := next(
            (file for file in digests if f"/{file.as_posix()}".endswith(f"/{source.name}")), None
        ):
            problems.append(
                f"{namesake}: was changed since the audit. Its SHA-256 is {digests[namesake]}, "
                f"but the result records {source.sha256}."
            )
        else:
            problems.append(
                f"{source.name}: this source is missing. No file given has its SHA-256, {source.sha256}."
            )
    if problems:
        raise VerificationError("{problems}", code="source_differs", problems="\n".join(problems))
    return {source.name: by_digest[source.sha256] for source in sources}


def _files_at(path: Path) -> list[Path]:
    if path.is_dir():
        return list(filter(Path.is_file, files_at(path)))
    if not path.is_file():
        raise InputError(
            "{file}: is not a file. {option:Give} the audit's source files.",
            code="not_a_file",
            file=path,
            option=Option("replay"),
        )
    return [path]


def differences(stored: Any, replayed: Any, steps: tuple[str | int, ...] = ()) -> Iterator[Difference]:
    """Each place where two JSON values differ, by its path."""
    if isinstance(stored, list) and isinstance(replayed, list):
        stored, replayed = dict(enumerate(stored)), dict(enumerate(replayed))
    elif not (isinstance(stored, dict) and isinstance(replayed, dict)):
        if stored != replayed or isinstance(stored, bool) != isinstance(replayed, bool):
            yield Difference(steps, stored, replayed)
        return
    for step in stored | replayed:
        yield from differences(stored.get(step, _ABSENT), replayed.get(step, _ABSENT), (*steps, step))


def _show(value: Any) -> str:
    text = "nothing" if value is _ABSENT else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= MAX_VALUE_LENGTH else text[:MAX_VALUE_LENGTH] + "…"
