"""The zip that is handed over: making one, and verifying one that came from someone else."""

import json
import lzma
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from undercut.api.verify import verify_chain
from undercut.app.workspace import IGNORE, CaseRecord, Storage, file_name, save
from undercut.core.errors import InputError, UndercutError, VerificationError
from undercut.core.messages import Option, from_json, to_json
from undercut.core.results.watch import WatchResult
from undercut.core.runner import Progress
from undercut.core.withdrawn import WITHDRAWN
from undercut.evidence.canonical import file_sha256
from undercut.evidence.chain import Entry, Statement
from undercut.evidence.folder import RECEIPT, RESULT, open_result, read_conclusion
from undercut.evidence.keys import generate_keys, read_private_key, read_signer
from undercut.evidence.log import DEFAULT_LOG, check_log, writing
from undercut.evidence.verification import Claims, Trust, check_folder, looks_like_report, not_issued
from undercut.panel import limits

RESULT_FOLDER, SOURCES = "result", "sources"
README, REPORT, VERDICT = "README.txt", "report.pdf", "verdict.json"
MOST_MEMBERS = 10_000
_NO_CONTENT = re.compile(r"/$|^__MACOSX/(.*/)?\._[^/]*$|(^|/)(\.DS_Store|Thumbs\.db|desktop\.ini)$")
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)
_INSTRUCTIONS = """This zip holds a result of Undercut, in the folder "result". Start with report.pdf.

To check that nothing was changed, open Undercut's app, choose Verify and drop the zip there.
Or unpack it, and run this in its folder:

    undercut verify {arguments}

{signed}
"""
_SIGNED = """It is signed. Get the signer's public key from the signer, by another way than this zip,
and drop it beside the zip, or add {key} and its file."""


def signing_key(storage: Storage) -> Path:
    """The app's private key, which is made when it is first needed."""
    if not storage.key.exists():
        generate_keys(str(storage.key.with_suffix("")))
    return storage.key


def write_bundle(storage: Storage, case: CaseRecord, target: Path, sign: bool, sources: bool) -> None:
    folder = storage.result(case)
    entry, _ = check_folder(folder, None, Trust(), Claims())
    if absent := [name for name in entry.body.public_views if not (folder / name).is_file()]:
        raise InputError(
            "{file}: is missing, so the zip would fail its check. Restore it, or run the {kind} again.",
            code="view_missing",
            file=folder / absent[0],
            kind=case.kind,
        )
    if sign:
        entry = _signed(storage, entry)
    log = check_log(storage.log)
    given = _sources(storage, case) if sources and not missing_sources(storage, case) else []
    included = {f"{SOURCES}/{path.parent.name}/{path.name}": path for path in given}
    arguments = f"{RESULT_FOLDER} {Option('complete').flag}"
    if entry not in log:
        arguments += f" {Option('receipt_only').flag}"
    if included:
        arguments += f" {Option('replay').flag} {SOURCES}/*"
    with zipfile.ZipFile(
        target, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as archive:
        signed = _SIGNED.format(key=Option("key").flag) if entry.body.signer else "It is not signed."
        archive.writestr(README, _INSTRUCTIONS.format(arguments=arguments, signed=signed))
        if entry in log:
            archive.writestr(DEFAULT_LOG, b"".join(one.line + b"\n" for one in log))
        archive.writestr(f"{RESULT_FOLDER}/{RECEIPT}", entry.line + b"\n")
        issued = {f"{RESULT_FOLDER}/{name}": folder / name for name in (RESULT, *entry.body.public_views)}
        for name, path in (issued | included).items():
            if path.is_file():
                archive.write(path, name)


def _sources(storage: Storage, case: CaseRecord) -> list[Path]:
    """The files that the result was made from. One that was not used stays here."""
    read = (one for one in case.uploads if one.taken or case.kind == "audit")
    return [storage.path(case, one) for one in read if set(one.roles.values()) != {IGNORE}]


def missing_sources(storage: Storage, case: CaseRecord) -> list[str]:
    """The names of a watch's source files that the app lacks, since the command line gave them."""
    if case.kind != "watch":
        return []
    held = set(map(file_sha256, _sources(storage, case)))
    updates = open_result(storage.result(case), WatchResult).looks
    return list(
        dict.fromkeys(one.name for update in updates for one in update.sources if one.sha256 not in held)
    )


def _signed(storage: Storage, entry: Entry) -> Entry:
    """A log is never rewritten, so the same statement is put on record again, with a signature."""
    key, fields = signing_key(storage), set(Statement.model_fields)
    signer, statement = read_signer(key.with_suffix(".pub")), entry.body.model_dump(include=fields)
    with writing(storage.log) as writer:
        for earlier in writer.entries:
            if earlier.body.signer == signer and earlier.body.model_dump(include=fields) == statement:
                return earlier
        with writer.appending(Statement(**statement), read_private_key(key)) as signed:
            return signed


def verify_bundle(storage: Storage, case: CaseRecord, progress: Progress) -> dict[str, Any]:
    files = [storage.path(case, upload) for upload in case.uploads]
    keys = [path for path in files if path.suffix.lower() in (".pub", ".pem")]
    zips = [path for path in files if path not in keys]
    if len(zips) != 1 or len(keys) > 1:
        raise InputError(
            "Give one zip and, if you have it, the signer's key, whose name ends in .pub.", code="not_one_zip"
        )
    (cache := storage.cache(case)).mkdir(exist_ok=True)
    (cache / REPORT).unlink(missing_ok=True)
    key, head = next(iter(keys), None), case.options.get("head")
    with TemporaryDirectory(dir=cache) as scratch:
        progress("Unpacking", 0, 1)
        extra = _unpack(zips[0], Path(scratch))
        progress("Unpacking", 1, 1)
        try:
            if extra:
                raise not_issued(extra)
            verdict = _verify(Path(scratch), key, head, progress)
            _keep_report(Path(scratch, RESULT_FOLDER), cache)
            outcome = "verified" if verdict["vouched"] else "intact"  # anyone can issue a zip that is intact
        except VerificationError as failure:
            outcome, verdict = "failed", {"failure": failure.message}
        # Files are named as they are in the zip, without the folder that it was unpacked into.
        text = json.dumps(_converted(verdict, to_json)).replace(json.dumps(str(Path(scratch, "_")))[1:-2], "")
    save(cache / VERDICT, text)
    return {"outcome": outcome}


def read_verdict(path: Path) -> dict[str, Any]:
    return _converted(json.loads(path.read_bytes()), from_json)


def _converted(verdict: dict[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    """The verdict, with each of its messages passed through `convert`."""
    if "failure" in verdict:
        return {"failure": convert(verdict["failure"])}
    return verdict | {name: [convert(claim) for claim in verdict[name]] for name in ("proved", "not_proved")}


def _keep_report(folder: Path, cache: Path) -> None:
    """Keep the PDF, so that the copy which the user reads is the one that was checked."""
    if (folder / REPORT).is_file():
        (folder / REPORT).replace(cache / REPORT)


def _unpack(path: Path, scratch: Path) -> list[str]:
    """Unpack the result, its log and its sources under safe names. Returns the names of any other files."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [one for one in archive.infolist() if not _NO_CONTENT.search(one.filename)]
            if len(members) > MOST_MEMBERS:
                raise InputError(
                    "{file}: holds more than the limit of {limit:,} files.",
                    code="too_many_files",
                    file=path.name,
                    limit=MOST_MEMBERS,
                )
            size = sum(member.file_size for member in members)
            limits.check_unpacked(path.name, path.stat().st_size, size, limits.MAX_BYTES)
            places = _places(path.name, members)
            for target, member in places.items():
                (scratch / target).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as source, (scratch / target).open("xb") as copy:
                    shutil.copyfileobj(source, copy)
            unpacked = set(places.values())
            others = (one.filename for one in members if one not in unpacked)
            return [name for name in others if PurePosixPath(name).name != README]
    except InputError:
        raise
    except _DAMAGE:
        raise InputError(
            "{file}: is damaged, or is not a zip that opens without a password.",
            code="damaged_file",
            file=path.name,
        ) from None


def _places(name: str, members: list[zipfile.ZipInfo]) -> dict[Path, zipfile.ZipInfo]:
    paths = [(PurePosixPath(one.filename.replace("\\", "/")), one) for one in members]
    homes = [path.parent for path, _ in paths if path.name == RESULT and SOURCES not in path.parts[:-1]]
    if len(homes) != 1:
        raise InputError(
            "{file}: holds {results} results of Undercut. Ask for a zip with one.",
            code="not_one_result",
            file=name,
            results=len(homes) or "no",
        )
    places, seen = {}, dict[str, int]()
    for number, (path, member) in enumerate(paths):
        if path.name == DEFAULT_LOG and path.parent in (homes[0], homes[0].parent):
            place = Path(DEFAULT_LOG)
        elif path.parent == homes[0] and file_name(path.name) == path.name:
            place = Path(RESULT_FOLDER, path.name)
        elif SOURCES in path.parts[:-1] and not looks_like_report(path.name):
            place = Path(SOURCES, str(number), file_name(path.name))
        else:
            continue
        # A reader could be shown the one that was not checked. Some systems ignore letter case.
        if seen.setdefault(str(place).casefold(), number) != number:
            raise InputError(
                "{file}: holds two files named {name}. Ask for it again.",
                code="duplicate_file",
                file=name,
                name=place.name,
            )
        places[place] = member
    return places


def _verify(scratch: Path, key: Path | None, head: str | None, progress: Progress) -> dict[str, Any]:
    folder, log = scratch / RESULT_FOLDER, scratch / DEFAULT_LOG
    sources = sorted(scratch.glob(f"{SOURCES}/*/*"))
    if sources and (folder / RESULT).is_file() and read_conclusion(folder).method in WITHDRAWN:
        sources = []  # the verdict names the release that can replay it
    stage = "Running it again from its source files" if sources else "Checking"
    progress(stage, 0, 1)
    if sources:
        _check_options(folder)
    found: dict[str, Any] = {"log": log} if log.exists() else {"receipt_only": True}
    return asdict(verify_chain(folder, complete=True, key=key, head=head, replay=sources or None, **found))


def _check_options(folder: Path) -> None:
    """A replay obeys the recorded options, so they must not name a place to read from or write to."""
    from undercut.audit.options import AuditOptions
    from undercut.panel.options import ReadOptions

    with suppress(UndercutError, ValueError, KeyError, TypeError):
        options = json.loads((folder / RESULT).read_bytes())["options"]
        AuditOptions.parse(options["audit"])
        ReadOptions.parse(options["reading"])
        return
    raise VerificationError(
        "{file}: does not hold options that Undercut records. It was changed.",
        code="unknown_options",
        file=RESULT,
    )
