"""Verifying a result folder or an evidence log."""

import os
from collections.abc import Iterable
from pathlib import Path

from undercut.api.redraw import check_destination, redraw_trial
from undercut.core.errors import InputError, VerificationError
from undercut.evidence.chain import Entry, looks_like_log
from undercut.evidence.folder import RECEIPT, RESULT, USUAL_FILES, read_verdict
from undercut.evidence.log import DEFAULT_LOG, PathLike, repair_log
from undercut.evidence.verification import (
    Claims,
    Trust,
    Verification,
    check_folder,
    check_log_alone,
    check_looks,
    check_named,
    choose_log,
)


def verify_chain(
    path: PathLike | None = None,
    *,
    log: PathLike | None = None,
    key: PathLike | None = None,
    head: str | None = None,
    replay: PathLike | Iterable[PathLike] | None = None,
    timestamp_root: PathLike | None = None,
    receipt_only: bool = False,
    repair: bool = False,
    redraw: PathLike | None = None,
) -> Verification:
    """Check a result folder against its log, or a log by itself. Raises VerificationError on failure.

    `path` is the folder, a file in it, or the log; with none, the log in the working folder is checked.
    `key` is the signer's public key file, `head` the hash of an entry noted earlier, and `timestamp_root`
    the root certificate of a timestamp authority. `replay` lists an audit's source files, to run it and draw
    its reports again; `redraw` is a new folder in which to keep those reports, or a trial's.
    `receipt_only` checks a folder that came without its log. `repair` sets a torn last line aside.
    """
    folder, named_log = _folder_and_log(_path(path), _path(log))
    trust = Trust.read(_path(key), head, _path(timestamp_root))
    if folder is None and (replay is not None or redraw is not None or receipt_only):
        raise InputError("--replay, --redraw and --receipt-only check a document. Name its folder.")
    if receipt_only and (named_log or repair):
        raise InputError("--receipt-only reads no log. Leave it out, or leave out --log and --repair.")
    claims = Claims()
    if folder is None:
        entries = check_log_alone(_open_log(named_log, None, repair, claims), trust, claims)
        last = entries[-1].hash
        return Verification(tuple(claims.proved), tuple(claims.not_proved), None, len(entries), last)
    found_log = None if receipt_only else _open_log(named_log, folder, repair, claims)
    entry, entries = check_folder(folder, found_log, trust, claims)
    if path is not None and Path(path) != folder:
        check_named(Path(path), entry, folder)
    if entry.body.kind == "watch":
        check_looks(entry, entries, trust.signer, claims)
    files = [replay] if isinstance(replay, str | os.PathLike) else replay
    _check_content(folder, entry, None if files is None else [*map(Path, files)], _path(redraw), claims)
    claims.not_proved.append("That the inputs are true and complete. No check of a document can show it.")
    return Verification(
        tuple(claims.proved),
        tuple(claims.not_proved),
        entry.body.document,
        len(entries),
        entries[-1].hash if entries else None,
        entry.body.kind,
        **read_verdict(folder).model_dump(),
    )


def _check_content(
    folder: Path, entry: Entry, sources: list[Path] | None, redraw: Path | None, claims: Claims
) -> None:
    """Whether the result follows from its sources, and its views from the result."""
    kind = entry.body.kind
    if redraw is not None:
        if kind != "trial" and sources is None:
            raise InputError("--redraw needs a trial, or an audit with its source files after --replay.")
        check_destination(redraw)
    if sources is not None:
        from undercut.api.replay import replay_audit, replay_watch  # it needs the numerical libraries

        replay = replay_watch if kind == "watch" else replay_audit
        claims.proved.append(replay(folder, entry, sources, claims, redraw))
    elif kind in ("audit", "watch"):
        claims.not_proved.append(
            "That the result follows from its sources, and the reports from the result. "
            "Give --replay the source files."
        )
    elif kind == "trial":
        redraw_trial(folder, entry, claims, redraw)
        claims.not_proved.append("That the trial was run as stated. Run its command again and compare.")
    else:
        claims.not_proved.append(
            f"That the {kind} was run as stated, and that its reports show the result. "
            "Run its command again and compare."
        )


def _path(value: PathLike | None) -> Path | None:
    return None if value is None else Path(value)


def _folder_and_log(path: Path | None, log: Path | None) -> tuple[Path | None, Path | None]:
    if path is None:
        return None, log
    if not path.exists():
        raise InputError(f"{path}: does not exist. Name a result folder or an evidence log.")
    if path.is_dir() or _belongs_to_a_result(path):
        folder = path if path.is_dir() else path.parent
        if not _holds_a_result(folder):
            inner = next(iter(sorted(folder.glob(f"*/{RESULT}"))), None)
            example = f", such as {inner.parent}" if inner else ""
            raise InputError(f"{folder}: holds no {RESULT}. Name the folder that --out was given{example}.")
        return folder, log
    if log is not None:
        raise InputError(f"{path}: is not a result folder. With --log, name the folder that --out was given.")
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
    missing = f"{places[0]}: there is no evidence log here, so no chain was checked. Name the log with --log"
    if folder is None:
        raise InputError(f"{missing}.")
    raise VerificationError(f"{missing}, or add --receipt-only to check the folder without it.")
