"""Checking a log and a result folder. Each check fails, or says what it proved and what it left open."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.x509 import Certificate

from undercut.core.errors import InputError, VerificationError
from undercut.core.messages import Message, Option, Remedy
from undercut.core.text import count, some_names
from undercut.evidence.canonical import file_sha256
from undercut.evidence.chain import FOLLOWS, UPDATE, WATCH, Chain, Entry
from undercut.evidence.folder import RECEIPT, RESULT, read_receipt
from undercut.evidence.keys import read_signer
from undercut.evidence.log import DEFAULT_LOG, read_chain
from undercut.evidence.timestamps import read_roots, verify_timestamp

_OTHER_LOG = Remedy("Name that log with {option}.", code="name_the_log", option=Option("log"))
_REPORT_NAME = re.compile(r"\.(pdf|x?html?|mht(ml)?)$", re.IGNORECASE)


@dataclass(frozen=True)
class Verification:
    """What a verification that passed does and does not show, in plain sentences."""

    proved: tuple[str, ...]
    not_proved: tuple[str, ...]
    document: str | None
    """The SHA-256 of result.json; None if only a log was checked."""
    entries: int
    head: str | None
    """The hash of the log's last entry; None if only a receipt was checked."""
    kind: str | None = None
    """Such as "audit" or "study"; None if only a log was checked."""
    method: str | None = None
    outcome: str | None = None
    """As result.json states it, whatever a report says. A study and a scoreboard have none."""
    vouched: bool = False
    """Whether the key or the hash that was given vouches for the document and its reports."""


@dataclass
class Claims:
    proved: list[str] = field(default_factory=list)
    not_proved: list[str] = field(default_factory=list)
    vouched: bool = False

    def needs(self, claim: str, option: str, what: str) -> None:
        """Note a claim that stays unproved until `option` is given `what`."""
        remedy = Remedy("{option:Give} {what}.", code="give_option", option=Option(option), what=what)
        self.not_proved.append(Message("{claim} {remedy}", code="not_proved", claim=claim, remedy=remedy))


@dataclass(frozen=True)
class Trust:
    """What the verifier brings from elsewhere. Nothing in a log or folder can vouch for itself."""

    signer: str | None = None
    head: str | None = None
    roots: list[Certificate] | None = None

    @classmethod
    def read(cls, key: Path | None, head: str | None, timestamp_root: Path | None) -> "Trust":
        if head is not None:
            head = head.strip().lower()
            if not re.fullmatch("[0-9a-f]{64}", head):
                raise InputError(
                    "{option} needs an entry's whole hash, 64 hexadecimal digits, not '{head}'.",
                    code="bad_head",
                    option=Option("head"),
                    head=head,
                )
        signer = read_signer(key) if key else None
        return cls(signer, head, read_roots(timestamp_root) if timestamp_root else None)


def check_log_alone(log: Path, trust: Trust, claims: Claims) -> tuple[Entry, ...]:
    chain = read_chain(log)
    _check_chain(log, chain, claims)
    _check_head(log, chain.entries, chain.entries[-1], trust, claims)
    places = {f"{log}, entry {entry.body.number}": entry for entry in chain.entries}
    _check_signers(places, "Every entry", trust, claims)
    _check_timestamps(places, trust, claims)
    claims.not_proved.append("That any document matches its entry. Give a result folder to check one.")
    return chain.entries


def check_folder(
    folder: Path, log: Path | None, trust: Trust, claims: Claims
) -> tuple[Entry, tuple[Entry, ...]]:
    """The document's entry, and all the log's. With no log, the folder is held to its receipt alone."""
    entries: tuple[Entry, ...] = ()
    if log is None:
        entry = read_receipt(folder)
        if entry is None:
            raise VerificationError(
                "{file}: is missing. Check the folder against its log.",
                code="no_receipt",
                file=folder / RECEIPT,
            )
        claims.not_proved.append("That this entry is in any log. Only the folder's receipt was read.")
    else:
        chain = read_chain(log)
        entry, entries = _own_entry(folder, log, chain.entries, trust), chain.entries
        _check_chain(log, chain, claims)
    _check_files(folder, entry, claims)
    _check_head(log or folder / RECEIPT, entries or (entry,), entry, trust, claims)
    places = {str(folder / RESULT): entry}
    _check_signers(places, "The document's entry, with the hashes of its files,", trust, claims)
    _check_timestamps(places, trust, claims)
    return entry, entries


def check_complete(folder: Path, entry: Entry) -> None:
    """The folder holds all that was issued, and nothing else. A watch's state is never handed over."""
    present = _names_in(folder)
    if added := sorted(present - {RESULT, RECEIPT, DEFAULT_LOG, *entry.body.views}):
        raise not_issued([folder / name for name in added])
    if missing := sorted(set(entry.body.public_views) - present):
        raise VerificationError(
            "{files}: missing, though entry {number} records it as issued with this result.",
            code="view_missing",
            files=some_names([str(folder / name) for name in missing]),
            number=entry.body.number,
        )


def looks_like_report(name: str) -> bool:
    return bool(_REPORT_NAME.search(name))


def not_issued(files: Sequence[Path | str]) -> VerificationError:
    return VerificationError(
        "{files}: not issued with this result, so it was added or renamed since. Do not rely on it.",
        code="unlisted_file",
        files=some_names([*map(str, files)]),
    )


def _names_in(folder: Path) -> set[str]:
    """As they are spelled there: Windows and macOS would also find Report.pdf under the name report.pdf."""
    names = (path.name for path in folder.iterdir())
    return {name for name in names if not name.startswith(".") or looks_like_report(name)}


def check_named(file: Path, entry: Entry, folder: Path) -> None:
    """Someone who names a file is asking about that file. Its bytes were checked with its folder."""
    vouched = (folder / name for name in (RESULT, RECEIPT, *entry.body.views))
    if not any(path.is_file() and path.samefile(file) for path in vouched):
        raise VerificationError(
            "{file}: entry {number} does not list this file, so nothing vouches for it. "
            "The entry lists {names}.",
            code="unlisted_file",
            file=file,
            number=entry.body.number,
            names=some_names([RESULT, *entry.body.views]),
        )


def check_updates(last: Entry, entries: Sequence[Entry], signer: str | None, claims: Claims) -> list[Entry]:
    """The entries of a watch's updates, from `last` back to the first. `signer` is the trusted key."""
    updates = [last]
    if not entries:
        claims.not_proved.append("Anything about the watch's earlier updates, which only its log shows.")
        return updates
    by_hash = {entry.hash: entry for entry in entries}
    successors: dict[str | None, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.body.kind == WATCH:
            successors[entry.body.details.get(FOLLOWS)].append(entry)
    while previous := updates[-1].body.details.get(FOLLOWS):
        body = updates[-1].body
        if previous not in by_hash:
            raise VerificationError(
                "Entry {number} follows an update that is not in the log.",
                code="update_missing",
                number=body.number,
            )
        for other in successors[previous]:
            if other.body.document != body.document:
                raise VerificationError(
                    "Entries {other} and {number} are different updates that follow the same one. "
                    "The watch was wound back, and an update withdrawn.",
                    code="update_replaced",
                    other=other.body.number,
                    number=body.number,
                )
        updates.append(by_hash[previous])
    if [entry.body.details.get(UPDATE) for entry in updates] != [str(n) for n in range(len(updates), 0, -1)]:
        raise VerificationError(
            "The updates that lead to entry {number} are not numbered in turn.",
            code="update_missing",
            number=last.body.number,
        )
    claims.proved.append(
        f"The log holds the watch's {count(len(updates), 'update')} up to this one, each naming the one "
        "before, and none was replaced."
    )
    if signer and (others := sum(entry.body.signer != signer for entry in updates)):
        claims.not_proved.append(
            f"Who issued {count(others, 'earlier update')}, which that key did not sign."
        )
    if later := successors[last.hash]:
        claims.not_proved.insert(
            0, f"That this is how the watch now stands: entry {later[0].body.number} records a later update."
        )
    if others := len(successors[None]) - 1:
        claims.not_proved.append(
            f"That this watch was not chosen for its result: the log holds {count(others, 'other')}."
        )
    return updates


def choose_log(folder: Path, logs: Sequence[Path]) -> Path:
    """The first log, unless it is a whole chain of other work and a later one holds the document.

    A copy that starts as the first log does is never preferred: it would hide a cut in the first.
    """
    first, *others = logs
    known = read_chain(first).entries if others else ()
    if not known or _holds(known, folder):
        return first
    for log in others:
        entries = read_chain(log).entries
        if _holds(entries, folder) and entries[0] != known[0]:
            return log
    return first


def _holds(entries: tuple[Entry, ...], folder: Path) -> bool:
    if receipt := read_receipt(folder):
        return receipt in entries
    return _result_hash(folder) in {entry.body.document for entry in entries}


def _check_chain(log: Path, chain: Chain, claims: Claims) -> None:
    entries = chain.entries
    if chain.torn:
        raise VerificationError(
            "{log}: the last line is torn: entry {number} is incomplete, as after a crash or a power cut "
            "during a write. Everything before it is intact. {remedy}",
            code="torn_log",
            log=log,
            number=len(entries) + 1,
            remedy=Remedy(
                "{option:Add} to move the fragment to a file of its own. No whole entry is touched.",
                code="repair_log",
                option=Option("repair"),
            ),
        )
    if not entries:
        raise VerificationError(
            "{log}: holds no entries. It was emptied, or it is not the log.", code="empty_log", log=log
        )
    claims.proved.append(
        f"The chain in {log} is intact: {count(len(entries), 'entry', 'entries')}, "
        "with every hash and link recomputed."
    )


def _own_entry(folder: Path, log: Path, entries: tuple[Entry, ...], trust: Trust) -> Entry:
    """The same inputs give the same document, so a log may hold it often. The receipt tells which entry."""
    if receipt := read_receipt(folder):
        number = receipt.body.number
        if receipt in entries:
            return receipt
        cause = (
            f"has {count(len(entries), 'whole entry', 'whole entries')}, and lacks entry {number}"
            if number > len(entries)
            else f"entry {number} is not the one"
        )
        raise VerificationError(
            "{log}: {cause} that {receipt} holds for this document. The entry was removed, cut short or "
            "replaced, or the document was recorded in another log. {remedy}",
            code="not_in_log",
            log=log,
            cause=cause,
            receipt=folder / RECEIPT,
            remedy=_OTHER_LOG,
        )
    digest = _result_hash(folder)
    matches = [entry for entry in entries if entry.body.document == digest]
    if not matches:
        raise VerificationError(
            "{file}: no entry in {log} has its SHA-256, {digest}. The file was changed, its entry was "
            "removed, or it was recorded in another log. {remedy}",
            code="not_in_log",
            file=folder / RESULT,
            log=log,
            digest=digest,
            remedy=_OTHER_LOG,
        )
    return max(
        reversed(matches),
        key=lambda entry: (not _changed_views(folder, entry), entry.body.signer == trust.signer),
    )


def _result_hash(folder: Path) -> str:
    if not (folder / RESULT).is_file():
        raise VerificationError(
            "{file}: is missing. It was removed, or a run was cut short.",
            code="no_result",
            file=folder / RESULT,
        )
    return file_sha256(folder / RESULT)


def _changed_views(folder: Path, entry: Entry) -> list[str]:
    return [
        name
        for name, digest in entry.body.views.items()
        if (folder / name).is_file() and file_sha256(folder / name) != digest
    ]


def _check_files(folder: Path, entry: Entry, claims: Claims) -> None:
    body = entry.body
    if (digest := _result_hash(folder)) != body.document:
        raise VerificationError(
            "{file}: was changed. Its SHA-256 is {found}, but entry {number} records {recorded}.",
            code="result_changed",
            file=folder / RESULT,
            found=digest,
            number=body.number,
            recorded=body.document,
        )
    if changed := _changed_views(folder, entry):
        raise VerificationError(
            "{files}: changed since being issued. The SHA-256 is not the one that entry {number} records.",
            code="view_changed",
            files=", ".join(str(folder / name) for name in changed),
            number=body.number,
        )
    present = [name for name in body.views if (folder / name).is_file()]
    claims.proved.append(
        f"Entry {body.number} records these files, byte for byte: {some_names([RESULT, *present])}."
    )
    if absent := [name for name in body.public_views if name not in present]:
        claims.not_proved.append(
            f"Anything about files that were issued but are missing: {some_names(absent)}."
        )
    others = _names_in(folder) - {RESULT, RECEIPT, *body.views}
    if reports := sorted(filter(looks_like_report, others)):
        raise not_issued([folder / name for name in reports])
    if others:
        claims.not_proved.append(f"Anything about files that the entry omits: {some_names(sorted(others))}.")


def _check_head(place: Path, entries: tuple[Entry, ...], own: Entry, trust: Trust, claims: Claims) -> None:
    pinned = next((entry.body.number for entry in entries if entry.hash == trust.head), None)
    if pinned is not None:
        claims.proved.append(f"Entry {pinned} has the hash you gave, which fixes it and all before it.")
        later = f"That nothing after entry {pinned} was cut off or rewritten"
        # Signing a result later puts the same files on record again.
        files = own.body.document, own.body.views
        claims.vouched = any(
            (one.body.document, one.body.views) == files for one in entries if one.body.number <= pinned
        )
        claims.not_proved.append(later + ("." if claims.vouched else f", entry {own.body.number} included."))
        return
    if trust.head is not None:
        if all(entry.body.document != trust.head for entry in entries):
            raise VerificationError(
                "{place}: no entry has the hash {head}. The log was cut short or rewritten since that hash "
                "was noted, or it is another log.",
                code="head_not_found",
                place=place,
                head=trust.head,
            )
        claims.proved.append("An entry records a document with the hash you gave. That pins no entry.")
    claims.needs(
        "That the log was not cut short or rewritten as a whole.", "head", "an entry's hash, noted earlier"
    )


def _check_signers(places: dict[str, Entry], subject: str, trust: Trust, claims: Claims) -> None:
    if trust.signer is None:
        if any(entry.body.signer for entry in places.values()):
            claims.needs("Who issued it.", "key", "the signer's public key")
        else:
            claims.not_proved.append("Who issued it. There is no signature.")
        return
    for place, entry in places.items():
        if entry.body.signer is None:
            raise VerificationError(
                "{place}: is not signed, so the key you gave does not vouch for it.",
                code="unsigned",
                place=place,
            )
        if entry.body.signer != trust.signer:
            raise VerificationError(
                "{place}: is signed by another key, {signer}, not by the one you gave.",
                code="other_signer",
                place=place,
                signer=entry.body.signer,
            )
    claims.vouched = True
    claims.proved.append(f"{subject} was signed by the holder of the key you gave.")


def _check_timestamps(places: dict[str, Entry], trust: Trust, claims: Claims) -> None:
    if trust.roots is None:
        if any(entry.body.timestamp for entry in places.values()):
            claims.needs("When it was issued.", "timestamp_root", "the authority's certificate")
        else:
            claims.not_proved.append("When it was issued. There is no timestamp.")
        return
    for place, entry in places.items():
        if entry.body.timestamp is None:
            raise VerificationError(
                "{place}: has no timestamp, so the authority does not vouch for it.",
                code="no_timestamp",
                place=place,
            )
        seen = verify_timestamp(entry.body.timestamp, entry.body.document, trust.roots, place)
        claims.proved.append(
            f"The document of entry {entry.body.number} existed by {seen:%Y-%m-%d %H:%M:%S} UTC, "
            "on the word of the authority you named."
        )
