"""The app's folder: ordinary result folders and their log, with the app's own files beside them in `app`."""

import hashlib
import json
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from threading import RLock
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, ValidationError

from undercut.core.checkpoints import Checkpoints
from undercut.core.errors import InputError, UndercutError
from undercut.core.messages import Option, from_json, to_json
from undercut.evidence.chain import Entry, refuse_newer_format
from undercut.evidence.disk import DEVICE_NAME, OWNER_ONLY, write_new
from undercut.evidence.folder import RECEIPT, RESULT, read_receipt
from undercut.evidence.log import DEFAULT_LOG
from undercut.report.document import Badge

FORMAT = 1
MARKER = "undercut-app.json"
CASE_FILE = "dossier.json"
"""Holds a `CaseRecord`. The name is part of the folder's format."""
PRICES, IGNORE = "prices", "ignore"
NAME_BYTES = 180

Model = TypeVar("Model", bound=BaseModel)
Kind = Literal["audit", "watch", "verification"]
JobName = Literal["read", "check", "match", "preview", "run", "index", "verify"]

SECTIONS: dict[Kind, str] = {"audit": "audits", "watch": "watches", "verification": "verify"}
_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"|?*\ud800-\udfff\u202a-\u202e\u2066-\u2069]')


def _load_message(stored: Any) -> str:
    try:
        return from_json(stored)
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError("not a message") from error


StoredMessage = Annotated[str, PlainValidator(_load_message), PlainSerializer(to_json)]
"""A field that keeps a message's code and values. It takes plain text too."""


class Upload(BaseModel):
    number: int
    name: str
    size: int
    role: str | None = None
    """`PRICES`, or the option that takes it. None until the file has been looked at."""
    taken: bool = False
    """Whether a watch has read it."""
    typed: bool = False
    """Whether the app made it from the case's `owners`."""
    tables: dict[str, dict[str, Any]] = {}
    """The answers about each table in it, as the reader's `table` option takes them."""
    confirmed: list[str] = []
    """The tables whose role the user gave."""

    @property
    def roles(self) -> dict[str, str | None]:
        """By table, if it holds several, and otherwise under its own name."""
        return {key: own["role"] for key, own in self.tables.items() if "role" in own} or {
            self.name: self.role
        }

    @property
    def has_prices(self) -> bool:
        return not {PRICES, None}.isdisjoint(self.roles.values())

    def role_of(self, key: str) -> str:
        return self.tables.get(key, {}).get("role") or self.role or PRICES

    def confirm_role(self, key: str, role: str) -> None:
        if any("role" in own for own in self.tables.values()):
            self.tables.setdefault(key, {})["role"] = role
        else:
            self.role = role
        self.confirmed = sorted({*self.confirmed, key})


class AnsweredTable(BaseModel):
    """A table that was removed, or is of an audit that is run again. One like it gets its answers."""

    name: str
    """Of the file, or of the sheet."""
    header: list[str]
    role: str
    confirmed: bool
    answers: dict[str, Any]
    shared: dict[str, Any] = {}
    """The answers about all the files, if they went with it."""


class Amendment(BaseModel):
    """An update of a watch that brings no files."""

    action: Literal["undo", "renew"]
    after: str
    """The hash of the entry that the user saw, so that neither a second click nor a restart does it twice."""


class Job(BaseModel):
    """Work that a case waits for, or the reason that it stopped."""

    name: JobName
    state: Literal["busy", "failed", "cancelled"] = "busy"
    message: str = ""
    """Why it stopped, in the terminal's words."""
    coded: StoredMessage = ""
    """The same message with its code and values. Earlier releases did not store it."""
    amendment: Amendment | None = None

    @property
    def reason(self) -> str:
        return self.coded or self.message


class CaseRecord(BaseModel):
    """What the app keeps about one audit, watch or verification."""

    model_config = ConfigDict(serialize_by_alias=True)

    number: int
    kind: Kind
    folder: str
    """The name of its result folder."""
    name: str = ""
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    uploads: list[Upload] = []
    options: dict[str, Any] = {}
    """Keywords of `audit_prices` or `watch_prices`."""
    answered: list[AnsweredTable] = []
    choosing_client: bool = False
    """The user asked for one firm, and has not yet said which."""
    owners: dict[str, str] = {}
    """Those that the user typed, by seller."""
    sample: str | None = None
    """A simulated market that is still to be made."""
    job: Job | None = Field(default=None, alias="errand")
    """The alias is its name in stored files."""
    outcome: str | None = None
    badge: Badge | None = None
    """A watch's, which says more than its outcome."""
    headline: str = ""
    notice: str = ""
    """What its last job had to say."""
    warnings: list[StoredMessage] = []
    """The warnings from reading a watch's files, of which its result keeps only the terminal's text."""

    @property
    def address(self) -> str:
        return f"{SECTIONS[self.kind]}/{self.number}/"

    @property
    def title(self) -> str:
        names = (Path(one.name).stem.replace("_", " ").strip() or one.name for one in self.uploads)
        more = sum(one.has_prices for one in self.uploads[1:]) if self.kind == "audit" else 0
        return self.name or next(names, f"New {self.kind}") + f" and {more:,} more" * bool(more)

    @property
    def revision(self) -> str:
        """Changes with any answer or file. A form carries it, so that an outdated page changes nothing."""
        return fingerprint(
            self.model_dump(include={"name", "uploads", "options", "choosing_client", "owners"})
        )

    @property
    def is_blank(self) -> bool:
        return not (self.uploads or self.name or self.job or self.sample)

    @property
    def is_adopted(self) -> bool:
        """Whether the command line made its result."""
        return self.folder != f"{self.kind}-{self.number}"

    @property
    def roles(self) -> tuple[str, ...]:
        """What its files may hold."""
        watched = (PRICES, "sellers", "products", "costs")
        audited = ("deflator", "taxes", "vendors", "decisions", "features")
        return (*watched, *(audited if self.kind == "audit" else ()), IGNORE)

    @property
    def keywords(self) -> dict[str, Any]:
        """Its options, with each table's own."""
        used = (upload for upload in self.pending if upload.role != IGNORE)
        tables = {key: own for upload in used for key, own in upload.tables.items() if own}
        return self.options | ({"table": tables} if tables else {})

    @property
    def pending(self) -> list[Upload]:
        return [one for one in self.uploads if not one.taken]

    def is_busy(self, *names: JobName) -> bool:
        job = self.job
        return job is not None and job.state == "busy" and (not names or job.name in names)


class ServerAddress(BaseModel):
    """The port and the secret. They are stored, so that bookmarks work after a restart."""

    secret: str = Field(default_factory=lambda: secrets.token_urlsafe(24))
    port: int = 0


class _Marker(BaseModel):
    format: int


def fingerprint(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def file_name(given: str) -> str:
    """The last part of an uploaded name, made safe to use as a file name on any system."""
    name = _UNSAFE.sub("_", re.split(r"[/\\]", given)[-1]).strip(". ")
    name = f"_{name}" if DEVICE_NAME.fullmatch(name) else name
    stem, suffix = (name, "") if len(Path(name).suffix) > 10 else (Path(name).stem, Path(name).suffix)
    return stem.encode()[:NAME_BYTES].decode(errors="ignore") + suffix or "file"


def save(path: Path, text: str, mode: int = 0o666) -> None:
    """Write the whole file or, if interrupted, leave it as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}")
    write_new(draft, text.encode(), mode)
    draft.replace(path)


class Storage:
    """The paths in the app's folder. Worker processes get this, and only the server edits the cases."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.private = self.root / "app"
        self.log = self.root / DEFAULT_LOG
        self.key = self.private / "signer.key"

    def own(self, case: CaseRecord) -> Path:
        return self.private / str(case.number)

    def cache(self, case: CaseRecord) -> Path:
        """The folder for files that can be made again."""
        return self.own(case) / "cache"

    def result(self, case: CaseRecord) -> Path:
        return self.root / case.folder

    def receipt(self, case: CaseRecord) -> Entry | None:
        return read_receipt(self.result(case)) if self.has_result(case) else None

    def has_result(self, case: CaseRecord) -> bool:
        return (self.result(case) / RESULT).is_file()

    def path(self, case: CaseRecord, upload: Upload) -> Path:
        return self.own(case) / "files" / str(upload.number) / upload.name

    def inputs(self, case: CaseRecord) -> tuple[list[Path], dict[str, Path]]:
        """The files of prices, and the side files by their option."""
        prices: list[Path] = []
        side: dict[str, Path] = {}
        for upload in case.pending:
            if upload.role in (None, PRICES):
                prices.append(self.path(case, upload))
            elif upload.role in side:
                raise InputError(
                    "{first} and {second} are both marked as {option}, which takes one file. "
                    "Remove one, or say what else it holds.",
                    code="two_side_files",
                    first=side[upload.role].name,
                    second=upload.name,
                    option=Option(str(upload.role)),
                )
            elif upload.role != IGNORE:
                side[str(upload.role)] = self.path(case, upload)
        is_running_watch = case.kind == "watch" and self.has_result(case)
        if not any(upload.has_prices for upload in case.pending) and not (side and is_running_watch):
            raise InputError(
                "None of the files is marked as holding prices. Mark one, or add one.", code="no_price_file"
            )
        return prices, side


class Workspace:
    """The cases, held in memory and saved at each change. Only the server has one."""

    def __init__(self, root: Path) -> None:
        self.storage = Storage(root)
        self.lock = RLock()
        self._cases: dict[int, CaseRecord] = {}
        self._begun_by: dict[str, int] = {}
        for path in self.storage.private.glob(f"*/{CASE_FILE}"):
            case = _read(CaseRecord, path)
            self._cases[case.number] = case
        for case in [one for one in self._cases.values() if one.is_blank]:
            self.delete(case.number)
        shutil.rmtree(self.scratch(), ignore_errors=True)

    def scratch(self) -> Path:
        """For files on their way in or out. It is emptied at each start."""
        (folder := self.storage.private / "scratch").mkdir(exist_ok=True)
        return folder

    def get(self, number: int) -> CaseRecord | None:
        return self._cases.get(number)

    def cases(self) -> list[CaseRecord]:
        """Newest first, with any result that the command line has put in the folder."""
        with self.lock:
            known = {case.folder for case in self._cases.values()}
            for path in sorted(self.storage.root.glob(f"*/{RECEIPT}")):
                if path.parent.name not in known:
                    self._adopt(path.parent)
            return sorted(self._cases.values(), key=lambda case: -case.number)

    def _adopt(self, folder: Path) -> None:
        with suppress(UndercutError, OSError):
            receipt = read_receipt(folder)
            for kind in ("audit", "watch"):
                if receipt and receipt.body.kind == kind:
                    self.create(kind, folder=folder.name, name=folder.name, created=receipt.body.time)

    def create(self, kind: str, **fields: Any) -> CaseRecord:
        with self.lock:
            # A deleted case leaves its empty folder, so that its address never comes to mean another.
            taken = [int(path.name) for path in self.storage.private.iterdir() if path.name.isdecimal()]
            number = max(taken, default=0) + 1
            while os.path.lexists(self.storage.root / f"{kind}-{number}"):
                number += 1
            fields = {"number": number, "kind": kind, "folder": f"{kind}-{number}"} | fields
            return self._keep(CaseRecord.model_validate(fields))

    def begun_by(self, form: str, begin: Callable[[], CaseRecord]) -> CaseRecord:
        """A form begins one case, however often it is sent."""
        with self.lock:
            case = self._cases.get(self._begun_by.get(form, 0)) or begin()
            self._begun_by[form] = case.number
            return case

    @contextmanager
    def editing(self, number: int) -> Iterator[CaseRecord]:
        """A copy of the case, which replaces it unless the block raises an error."""
        with self.lock:
            if number not in self._cases:
                raise InputError("This has been deleted.", code="deleted")
            case = self._cases[number].model_copy(deep=True)
            yield case
            self._keep(case)

    def _keep(self, case: CaseRecord) -> CaseRecord:
        self._cases[case.number] = case  # first, so that on a full disk a job still ends
        save(self.storage.own(case) / CASE_FILE, case.model_dump_json(indent=1))
        return case

    def add_file(self, number: int, arrived: Path, name: str, role: str | None = None) -> None:
        with self.editing(number) as case:
            place_file(self.storage, case, arrived, name, role)

    def remove_file(self, number: int, upload: int) -> None:
        with self.editing(number) as case:
            leaving = [one for one in case.pending if one.number == upload]
            case.uploads = [one for one in case.uploads if one not in leaving]
        for one in leaving:
            # Its empty folder stays, or the next file would get its number and all that is cached under it.
            with suppress(OSError):
                self.storage.path(case, one).unlink()

    def delete(self, number: int) -> None:
        """Its entry stays in the log, and so does any file that someone else put in its result folder."""
        with self.lock:
            case = self._cases.pop(number)
            folder, issued = self.storage.result(case), [RESULT, RECEIPT]
            with suppress(UndercutError):
                issued += receipt.body.views if (receipt := read_receipt(folder)) else ()
            watch_state = folder.glob(".*") if case.kind == "watch" else ()
            for path in [*(folder / name for name in issued), *watch_state]:
                with suppress(OSError):
                    path.unlink()
            with suppress(OSError):
                Checkpoints(folder, "").clear()
            with suppress(OSError):
                folder.rmdir()
            shutil.rmtree(self.storage.own(case))
            self.storage.own(case).mkdir()


def place_file(storage: Storage, case: CaseRecord, arrived: Path, name: str, role: str | None) -> Upload:
    """Each file has a numbered folder to itself, so it keeps its name, which may give a seller or a date."""
    folder = storage.own(case) / "files"
    number = max((int(path.name) for path in folder.glob("[0-9]*")), default=0) + 1
    upload = Upload(number=number, name=file_name(name), size=arrived.stat().st_size, role=role)
    (path := storage.path(case, upload)).parent.mkdir(parents=True)
    arrived.replace(path)
    for emptied in folder.iterdir():  # only the highest number has to be remembered
        with suppress(OSError):
            emptied.rmdir()
    for namesake in (one for one in case.pending if one.name == upload.name):
        # The reader knows a table by its name, so an answer about the other file would reach this one.
        namesake.tables = {
            key: {"role": own["role"]} for key, own in namesake.tables.items() if "role" in own
        }
    case.uploads.append(upload)
    return upload


def prepare_folder(root: Path) -> Storage:
    """Make the folder the app's, or check that this release can read it."""
    storage = Storage(root)
    marker = storage.root / MARKER
    if marker.exists():
        refuse_newer_format(_read(_Marker, marker).format, FORMAT, str(marker))
    elif os.path.lexists(storage.private):
        raise InputError(
            "{file}: is in the way of the app's own files. Name another folder.",
            code="folder_in_use",
            file=storage.private,
        )
    else:
        storage.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        save(marker, _Marker(format=FORMAT).model_dump_json())
    storage.private.mkdir(mode=0o700, exist_ok=True)
    return storage


def read_address(storage: Storage) -> ServerAddress:
    path = storage.private / "address.json"
    return _read(ServerAddress, path) if path.exists() else ServerAddress()


def write_address(storage: Storage, address: ServerAddress) -> None:
    save(storage.private / "address.json", address.model_dump_json(), OWNER_ONLY)


def _read(shape: type[Model], path: Path) -> Model:
    try:
        return shape.model_validate_json(path.read_bytes())
    except ValidationError:
        raise InputError(
            "{file}: is damaged. Restore it, or move it out of the folder.", code="damaged_file", file=path
        ) from None
