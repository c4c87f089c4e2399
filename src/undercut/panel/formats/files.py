"""Opening paths, archives and frames. A file's kind is told from its bytes, not its name."""

import bz2
import codecs
import contextlib
import gzip
import hashlib
import io
import lzma
import math
import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import puremagic
from charset_normalizer import from_bytes

from undercut.core import scratch
from undercut.core.errors import InputError, unreadable
from undercut.core.messages import Message
from undercut.core.results.base import Source
from undercut.core.runner import Progress, silent
from undercut.panel import limits
from undercut.panel.batches import StoredFrame
from undercut.panel.formats.delimited import read_delimited
from undercut.panel.formats.frames import is_frame, read_frame
from undercut.panel.formats.inputs import InputFile, input_name, inputs_of
from undercut.panel.formats.known import BINARY, TEXT, recognise
from undercut.panel.formats.workbook import OTHER_ROLE, is_workbook, sheet_names, starts_as_workbook
from undercut.panel.options import ReadOptions, advice, table_key
from undercut.panel.table import RawTable, TableCheck, damaged, empty_table, numbered
from undercut.panel.vocabulary import key

# The key says whether the text starts with zero bytes. The library judges a chunk as if it were prose, which
# shop names are not. With no chunk it takes the first encoding that fits every byte. Only UTF-16 with no byte
# order mark needs its judgement.
ENCODINGS: dict[bool, dict[str, Any]] = {
    False: {"cp_isolation": ["utf_8", "utf_16", "cp1252"], "chunk_size": 0},
    True: {"cp_isolation": ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"], "chunk_size": 512},
}
CHUNK_BYTES = 2**24
MOST_CONTROL_CHARACTERS = 10
SNIFFED_BYTES = 2**16
# The library is less sure than this of a signature under four bytes, which any file may start with.
SURE_KIND = 0.4
SCRATCH_BYTES_A_ROW = 150
BYTES_READ_AHEAD = 2**26

_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_ZIP = b"PK\x03\x04"
_DAMAGE = (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
_MARKUP = re.compile(
    rb"\s*(%PDF|<(\?xml|!doctype|html|table)|<\w[^>]*>.*?(</|/>))", re.IGNORECASE | re.DOTALL
)
_CONTROLS = re.compile(rb"[\x00-\x08\x0e-\x19]")
_EXPORTS = {
    "SQLite": ': sqlite3 -header -csv FILE "select * from TABLE" > prices.csv',
    "Stata": ": in Stata, export delimited prices.csv",
    "XML": ", with a row for each price: Excel's Data > From XML does that, as does pandas.read_xml",
    "HTML": ". If it was downloaded, the link gave a web page in place of the data",
    "Archive": ", or unpack it first",
    "Compressed": ", or unpack it first",
}
_EXTENSIONS = re.compile(r"(\.[A-Za-z]\w{0,7})?(\.(gz|bz2|xz))?$", re.IGNORECASE)


@dataclass
class LoadedTables:
    tables: list[RawTable] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)


class ListedTable(NamedTuple):
    key: str
    """Its name in the `table` option."""
    table: RawTable | None
    problem: Message | None = None
    """Why it cannot be opened."""


def load(
    data: Any,
    options: ReadOptions,
    check: TableCheck,
    frame_name: str,
    taken: Iterable[Source] = (),
    progress: Progress = silent,
) -> LoadedTables:
    """The tables in `data`. No source gets the name of another, or of one that is `taken`.

    `frame_name` is "the" and a role, such as "the costs". Tables that were given another role are left out.
    """
    if is_frame(data):
        return LoadedTables([read_frame(frame_name, data)])
    inputs, seen = inputs_of(data, frame_name), Counter(source.name for source in taken)
    names = [numbered(input_name(one, position), seen) for position, one in enumerate(inputs, 1)]
    sizes = [
        one.path.stat().st_size if isinstance(one, InputFile) and one.path.is_file() else 0 for one in inputs
    ]

    def open_input(at: int) -> LoadedTables:
        name, one = names[at], inputs[at]
        if not isinstance(one, InputFile):
            return LoadedTables([replace(read_frame(name, one), stem=name)])
        content = _read_bytes(one.path)
        tables = _in_role(name, content, options, check, frame_name.removeprefix("the "))
        return LoadedTables(list(tables), [Source(name=name, sha256=hashlib.sha256(content).hexdigest())])

    loaded, rows, file = LoadedTables(), 0, None
    each = scratch.in_threads if max(sizes) <= BYTES_READ_AHEAD else map
    for at, opened in enumerate(each(open_input, range(len(inputs)))):
        loaded.sources += opened.sources
        for table in opened.tables:
            rows += table.rows.height
            limits.check_rows_in_all(f"{names[at]}, with the files before it", rows)
            if rows > scratch.CHUNK_ROWS and loaded.tables:
                if file is None:
                    file = scratch.ScratchFile()
                    share_read = sum(sizes[: at + 1]) / sum(sizes) if all(sizes[: at + 1]) else 1
                    scratch.require_space(SCRATCH_BYTES_A_ROW * rows / share_read)
                table = replace(table, rows=StoredFrame.of(table.frame, file))
            loaded.tables.append(table)
        if inputs[1:]:
            progress("Reading files", at + 1, len(inputs))
    return loaded


def load_side_file(
    data: Any, options: ReadOptions, check: TableCheck, frame_name: str, taken: Iterable[Source] = ()
) -> LoadedTables:
    """As `load`, without the options that describe only the files of prices."""
    sheets = {key(sheet) for sheet in sheets_of(data)} if options.sheet else set()
    own = tuple(sheet for sheet in options.sheet if key(sheet) in sheets)
    loaded = load(data, options.model_copy(update={"columns": (), "sheet": own}), check, frame_name, taken)
    if len(loaded.sources) > 1:
        raise InputError("Give {what} as one file.", code="one_file_needed", what=frame_name)
    return loaded


def sheets_of(data: Any) -> list[str]:
    """The names of the sheets, if `data` is the path of a workbook."""
    if not isinstance(data, str | os.PathLike):
        return []
    content = _read_bytes(Path(data))
    try:
        return sheet_names(Path(data).name, content)
    except (InputError, *_DAMAGE):
        return []


def list_tables(path: Path, options: ReadOptions) -> list[ListedTable]:
    """Every table in a file, whatever its role, each opened with its own options."""
    listed = []
    for member, content in _unpack(input_name(path), _read_bytes(path)):
        sheets: Sequence[str | None] = _sheets(member, content)
        for sheet in sheets or [None]:
            name = member if sheet is None else f"{member}/{sheet}"
            own = options.for_table(member).model_copy(update={"sheet": (sheet,) if sheet else ()})
            try:
                (table,) = _read_member(member, content, own, lambda table: None)
                listed.append(ListedTable(table_key(name), table))
            except InputError as problem:
                listed.append(ListedTable(table_key(name), None, problem.message))
    return listed


def table_names(file: InputFile) -> list[str]:
    """The key of each table in a file, found without reading the tables."""
    name, path = file.name, file.path
    # A pipe can be read only once.
    if not path.is_file():
        return [name]
    with contextlib.suppress(OSError), path.open("rb") as stream:
        if not starts_as_workbook(stream.read(len(_ZIP))):
            return [name]
    members = _unpack(name, _read_bytes(path))
    return [one for member, content in members for one in _parts(member, _sheets(member, content))]


def _sheets(name: str, data: bytes) -> list[str]:
    """None unless it is a workbook of several."""
    with _refusing_damage(name, "a workbook"):
        sheets = sheet_names(name, data) if starts_as_workbook(data) else []
    return sheets if sheets[1:] else []


def _parts(member: str, sheets: list[str]) -> list[str]:
    return [f"{member}/{sheet}" for sheet in sheets] or [member]


def _read_bytes(path: Path) -> bytes:
    try:
        limits.check_size(path.name, path.stat().st_size, limits.MAX_BYTES)
        with path.open("rb") as stream:
            # A pipe does not know its size in advance.
            return stream.read() if path.is_file() else _inflate(path.name, stream, limits.MAX_BYTES)
    except OSError as error:
        raise unreadable(path, error) from None


def _in_role(
    name: str, data: bytes, options: ReadOptions, check: TableCheck, role: str
) -> Iterator[RawTable]:
    """A table with no role of its own is prices, or has the role in which its whole file was given."""
    members = _unpack(name, data)
    sheets = {member: _sheets(member, content) if options.table else [] for member, content in members}
    roles = {part: options.role_of(part) for member, own in sheets.items() for part in _parts(member, own)}
    wanted = {role} if role != "prices" and role in roles.values() else {role, None}
    for member, content in members:
        if not any(roles[part] in wanted for part in _parts(member, sheets[member])):
            continue
        own = options.for_table(member)
        free = [sheet for sheet in sheets[member] if roles[f"{member}/{sheet}"] in wanted]
        chosen = [s for s in free if roles[f"{member}/{s}"] == role != options.role_of(member)]
        if chosen:
            # A sheet that was given this role is read, or else its fault is reported.
            for sheet in chosen:
                yield from _read_member(member, content, own.model_copy(update={"sheet": (sheet,)}), check)
        else:
            yield from _read_member(member, content, own, partial(_check_role, options, wanted, check))


def _check_role(
    options: ReadOptions, wanted: Container[str | None], check: TableCheck, table: RawTable
) -> None:
    if options.role_of(table.name) not in wanted:
        raise InputError("{file}: has another role.", code=OTHER_ROLE, file=table.name)
    check(table)


def _read_member(name: str, data: bytes, options: ReadOptions, check: TableCheck) -> list[RawTable]:
    stem = _EXTENSIONS.sub("", re.sub(r" \(\d+\)$", "", name).rsplit("/", 1)[-1], count=1)
    if binary := recognise(data, BINARY):
        with _refusing_damage(name, binary.name):
            tables = binary.read(name, data, options, check)
    else:
        tables = _read_text(name, data, options, check)
    return [replace(table, stem=stem) for table in tables]


def _unpack(name: str, data: bytes) -> list[tuple[str, bytes]]:
    with _refusing_damage(name, "a workbook or archive that opens without a password"):
        for magic, unpacker in _UNPACKERS.items():
            if data.startswith(magic):
                return [(name, _inflate(name, unpacker(io.BytesIO(data)), len(data)))]
        return _unzip(name, data) if data.startswith(_ZIP) else [(name, data)]


@contextlib.contextmanager
def _refusing_damage(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:  # which is a ValueError too
        raise
    except _DAMAGE:
        raise damaged(name, kind) from None


def _inflate(name: str, stream: IO[bytes], packed: int) -> bytes:
    unpacked = io.BytesIO()
    while chunk := stream.read(CHUNK_BYTES):
        unpacked.write(chunk)
        limits.check_unpacked(name, packed, unpacked.tell(), limits.MAX_BYTES)
    return unpacked.getvalue()


def _unzip(name: str, data: bytes) -> list[tuple[str, bytes]]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if is_workbook(archive):
            return [(name, data)]
        members = [m for m in archive.infolist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", m.filename)]
        limits.check_unpacked(name, len(data), sum(m.file_size for m in members), limits.MAX_BYTES)
        return [(f"{name}/{member.filename}", archive.read(member)) for member in members] or [(name, b"")]


def _read_text(name: str, data: bytes, options: ReadOptions, check: TableCheck) -> list[RawTable]:
    encoding = options.encoding or _encoding(name, data)
    try:
        text = data.decode(encoding).encode() if options.encoding or encoding != "utf_8" else data
    except UnicodeError:
        raise InputError(
            "{file}: is not {encoding} text. {remedy}",
            code="wrong_encoding",
            file=name,
            encoding=encoding,
            remedy=advice("Correct {encoding}, or leave it out."),
        ) from None
    text = text.removeprefix(codecs.BOM_UTF8).rstrip(b"\x1a\0")
    if not text or text.isspace():
        return [empty_table(name)]
    if known := recognise(text, TEXT):
        tables = known.read(name, text, options, check)
    elif _MARKUP.match(text, 0, SNIFFED_BYTES):
        raise _other_kind(name, data, markup=True)
    elif len(_CONTROLS.findall(text, 0, 1000)) > MOST_CONTROL_CHARACTERS:
        raise _other_kind(name, data)
    else:
        tables = [read_delimited(name, text, options)]
    if encoding == "cp1252" and not options.encoding:
        remedy = advice("If names look wrong, {encoding:give}.")
        note = Message("Read the text as Windows-1252. {remedy}", code="assumed_encoding", remedy=remedy)
        return [table.noting(note) for table in tables]
    return tables


def _encoding(name: str, data: bytes) -> str:
    best = from_bytes(
        data, steps=1, threshold=math.inf, preemptive_behaviour=False, **ENCODINGS[b"\0" in data[:16]]
    ).best()
    if best is None:
        raise _other_kind(name, data)
    return best.encoding


def _other_kind(name: str, data: bytes, markup: bool = False) -> InputError:
    # The library knows neither Stata nor XML that lacks a declaration.
    kind = "XML" if markup else None
    if data.startswith(b"<stata_dta>") or name.lower().endswith(".dta"):
        kind = "Stata data"
    else:
        with contextlib.suppress(puremagic.PureError):
            # For an unknown kind, version 1 raises and version 2 finds nothing.
            found = puremagic.magic_string(data[:SNIFFED_BYTES])
            kind = found[0].name if found and found[0].confidence >= SURE_KIND else kind
    if kind is None:
        return InputError(
            "{file}: is not a table in UTF-8, UTF-16 or Windows-1252 text. Save it as CSV or xlsx. {remedy}",
            code="unknown_format",
            file=name,
            remedy=advice("If it is text in another encoding, such as cp1250 or shift_jis, {encoding:give}."),
        )
    how = next((how for word, how in _EXPORTS.items() if word in kind), "")
    return InputError(
        "{file}: is of a kind that Undercut does not read ({kind}). Export it as CSV{how}.",
        code="unsupported_format",
        file=name,
        kind=kind,
        how=how,
    )
