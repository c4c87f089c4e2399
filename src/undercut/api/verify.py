"""Verifying a result folder or an evidence log."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from undercut.api.redraw import check_destination, redraw_trial
from undercut.core.errors import InputError, VerificationError
from undercut.core.messages import Message, Option
from undercut.core.releases import VERSION, describe_release
from undercut.core.withdrawn import WITHDRAWN, WithdrawnMethod
from undercut.evidence.chain import WATCH, Entry, looks_like_log
from undercut.evidence.folder import RECEIPT, RESULT, USUAL_FILES, Conclusion, read_conclusion
from undercut.evidence.log import DEFAULT_LOG, PathLike, repair_log
from undercut.evidence.verification import (
    Claims,
    Trust,
    Verification,
    check_complete,
    check_folder,
    check_log_alone,
    check_named,
    check_updates,
    choose_log,
)

_REPLAY, _REDRAW, _LOG, _RECEIPT_ONLY = map(Option, ("replay", "redraw", "log", "receipt_only"))


def verify_chain(
    path: PathLike | None = None,
    *,
    log: PathLike | None = None,
    key: PathLike | None = None,
    head: str | None = None,
    replay: PathLike | Iterable[PathLike] | None = None,
    timestamp_root: PathLike | None = None,
    receipt_only: bool = False,
    complete: bool = False,
    repair: bool = False,
    redraw: PathLike | None = None,
) -> Verification:
    """Check a result folder against its log, or a log by itself.

    Args:
        path: The folder, a file in it, or the log. With none, the log in the working folder is checked.
        log: The evidence log, if it is not undercut-evidence.jsonl.
        key: The signer's public key file.
        head: The hash of an entry that was noted earlier.
        replay: The source files of an audit or a watch, to run it and draw its reports again.
        timestamp_root: The root certificate of a timestamp authority.
        receipt_only: Check a folder that came without its log.
        complete: Fail if any issued file is missing, or any other was added.
        repair: First move a torn last line out of the log.
        redraw: A new folder for the reports that are drawn again.

    Raises:
        VerificationError: If a check fails.
        InputError: If a check cannot be made, such as the replay of a withdrawn method's result.
    """
    folder, named_log = _folder_and_log(_path(path), _path(log))
    trust = Trust.read(_path(key), head, _path(timestamp_root))
    if folder is None and (replay is not None or redraw is not None or receipt_only):
        raise InputError(
            "{replay}, {redraw} and {receipt_only} check a document. Name its folder.",
            code="conflicting_options",
            replay=_REPLAY,
            redraw=_REDRAW,
            receipt_only=_RECEIPT_ONLY,
        )
    if receipt_only and (named_log or repair):
        raise InputError(
            "{receipt_only} reads no log. Leave it out, or leave out {log} and {repair}.",
            code="conflicting_options",
            receipt_only=_RECEIPT_ONLY,
            log=_LOG,
            repair=Option("repair"),
        )
    claims = Claims()
    if folder is None:
        entries = check_log_alone(_open_log(named_log, None, repair, claims), trust, claims)
        last = entries[-1].hash
        return Verification(tuple(claims.proved), tuple(claims.not_proved), None, len(entries), last)
    found_log = None if receipt_only else _open_log(named_log, folder, repair, claims)
    entry, entries = check_folder(folder, found_log, trust, claims)
    if complete:
        check_complete(folder, entry)
    if path is not None and Path(path) != folder:
        check_named(Path(path), entry, folder)
    history = check_updates(entry, entries, trust.signer, claims) if entry.body.kind == WATCH else [entry]
    conclusion = read_conclusion(folder)
    files = [replay] if isinstance(replay, str | os.PathLike) else replay
    sources = None if files is None else [*map(Path, files)]
    _check_content(folder, history, conclusion, sources, _path(redraw), claims)
    used = (conclusion.method, *conclusion.methods)
    claims.not_proved[:0] = (_withdrawal(one, entry) for name, one in WITHDRAWN.items() if name in used)
    claims.not_proved.append("That the inputs are true and complete. No check of a document can show it.")
    return Verification(
        tuple(claims.proved),
        tuple(claims.not_proved),
        entry.body.document,
        len(entries),
        entries[-1].hash if entries else None,
        entry.body.kind,
        conclusion.method,
        conclusion.outcome,
        claims.vouched,
    )


def _check_content(
    folder: Path,
    history: Sequence[Entry],
    conclusion: Conclusion,
    sources: list[Path] | None,
    redraw: Path | None,
    claims: Claims,
) -> None:
    """Whether the result follows from its sources, and its views from the result.

    `history` is the result's entry, followed by those of a watch's earlier updates.
    """
    entry, withdrawn = history[0], WITHDRAWN.get(conclusion.method or "")
    kind, release = entry.body.kind, entry.body.release
    if withdrawn and (sources is not None or redraw is not None):
        from undercut.api.replay import cannot_replay

        raise cannot_replay(folder, entry, withdrawn, sources)
    if redraw is not None:
        if kind != "trial" and sources is None:
            raise InputError(
                "{redraw} needs a trial, or an audit with its source files after {replay}.",
                code="conflicting_options",
                redraw=_REDRAW,
                replay=_REPLAY,
            )
        check_destination(redraw)
    if sources is not None:
        from undercut.api.replay import replay  # it needs the numerical libraries

        replay(folder, history, sources, claims, redraw)
        return
    if kind == "trial":
        redraw_trial(folder, entry, claims, redraw)
    claim = f"That the {kind} was run as stated, and that its reports show the result."
    if replayable := kind in ("audit", WATCH):
        claim = "That the result follows from its sources, and the reports from the result."
    elif kind == "trial" and not withdrawn:  # its reports have just been drawn again
        claim = "That the trial was run as stated."
    if withdrawn:
        claims.not_proved.append(claim)
        return
    if release != VERSION:
        claim += f" {describe_release(release)} issued it, and only that release gives the same wording."
    if replayable:
        claims.needs(claim, "replay", "the source files")
    else:
        claims.not_proved.append(f"{claim} Run its command again and compare.")


def _withdrawal(method: WithdrawnMethod, entry: Entry) -> Message:
    return Message(
        "That its method is sound. {notice} {release} can still replay this result.",
        code="withdrawn_method",
        notice=method.notice,
        release=method.release_for(entry.body.release),
    )


def _path(value: PathLike | None) -> Path | None:
    return None if value is None else Path(value)


def _folder_and_log(path: Path | None, log: Path | None) -> tuple[Path | None, Path | None]:
    if path is None:
        return None, log
    if not path.exists():
        raise InputError(
            "{file}: does not exist. Name a result folder or an evidence log.", code="no_such_file", file=path
        )
    if path.is_dir() or _belongs_to_a_result(path):
        folder = path if path.is_dir() else path.parent
        if not _holds_a_result(folder):
            inner = next(iter(sorted(folder.glob(f"*/{RESULT}"))), None)
            example = f", such as {inner.parent}" if inner else ""
            raise InputError(
                "{folder}: holds no result.json. Name the folder that a result was written to{example}.",
                code="no_result",
                folder=folder,
                example=example,
            )
        return folder, log
    if log is not None:
        raise InputError(
            "{file}: is not a result folder. With {log}, name the folder that a result was written to.",
            code="no_result",
            file=path,
            log=_LOG,
        )
    return None, path


def _holds_a_result(folder: Path) -> bool:
    return (folder / RESULT).exists() or (folder / RECEIPT).exists()


def _belongs_to_a_result(file: Path) -> bool:
    return file.name in USUAL_FILES or (_holds_a_result(file.parent) and not looks_like_log(file))


def _open_log(named: Path | None, folder: Path | None, repair: bool, claims: Claims) -> Path:
    log = _find_log(named, folder)
    if repair and (aside := repair_log(log)):
        claims.not_proved.append(f"Anything about the log's torn last line, which is now in {aside}.")
    return log


def _find_log(named: Path | None, folder: Path | None) -> Path:
    places = [named or Path(DEFAULT_LOG)]
    if folder and not named:
        # A folder that was handed over often has its log inside it or beside it.
        places += [folder / DEFAULT_LOG, folder.resolve().parent / DEFAULT_LOG]
    if found := [place for place in places if place.is_file()]:
        return choose_log(folder, found) if folder else found[0]
    missing = "{file}: there is no evidence log here, so no chain was checked. Name the log with {log}"
    if folder is None:
        raise InputError(missing + ".", code="no_log", file=places[0], log=_LOG)
    raise VerificationError(
        missing + ", or add {receipt_only} to check the folder without it.",
        code="no_log",
        file=places[0],
        log=_LOG,
        receipt_only=_RECEIPT_ONLY,
    )
