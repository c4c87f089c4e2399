"""Drawing a verified result's reports and tables again, and comparing them with those that were issued."""

import csv
import hashlib
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar, cast

from undercut.core.errors import InputError, VerificationError
from undercut.core.messages import Message, Option, Remedy
from undercut.core.releases import VERSION, describe_release
from undercut.core.text import some_names
from undercut.core.withdrawn import WITHDRAWN
from undercut.evidence.canonical import sha256_hex
from undercut.evidence.chain import DRAWN_WITH, Entry
from undercut.evidence.disk import check_writable, write_new
from undercut.evidence.folder import open_result
from undercut.evidence.verification import Claims
from undercut.report.choice import FILE_NAMES, FORMATS

_CHART = re.compile(rb"<svg\b.*?</svg>", re.DOTALL)
_TITLE = re.compile(rb"<(title|h1|dc:title)>(.*?)</\1>", re.DOTALL)
"""In a page, or in a PDF's metadata."""

_REDRAW = Remedy("{option:Add} to get true ones.", code="redraw", option=Option("redraw", "DIR"))

Outcome = TypeVar("Outcome")
Draw = Callable[[Collection[str]], Mapping[str, bytes]]
"""From the formats of the reports to all of a result's views, by file name."""


def check_destination(folder: Path) -> None:
    check_writable(folder, "redraw")
    if folder.is_dir() and any(folder.iterdir()):
        raise InputError(
            "{file}: is not empty, and is never overwritten. {option:Give} a new folder.",
            code="would_overwrite",
            file=folder,
            option=Option("redraw"),
        )


def redraw_trial(folder: Path, entry: Entry, claims: Claims, fresh: Path | None) -> None:
    """A trial's views need nothing but its result. A withdrawn method's can no longer be drawn."""
    from undercut.core.results.trial import TrialResult
    from undercut.report.trial.page import render_trial
    from undercut.report.trial.summary import TITLES

    result = open_result(folder, TrialResult)
    if result.method not in WITHDRAWN:
        redraw_views(folder, entry, partial(render_trial, result, entry.body.document), claims, fresh)
    check_titles(folder, entry, TITLES, result.outcome)


def redraw_views(folder: Path, entry: Entry, draw: Draw, claims: Claims, fresh: Path | None) -> None:
    """A view that differs fails, unless another release or machine can account for the difference."""
    body = entry.body
    issued = {name for name, file in FILE_NAMES.items() if file in body.views}
    drawn = draw(issued or (FORMATS if fresh else ()))
    if fresh is not None:
        fresh.mkdir(parents=True, exist_ok=True)
        for name, data in drawn.items():
            write_new(fresh / name, data)
        claims.proved.append(f"Fresh files in {fresh} show the verified result: {', '.join(sorted(drawn))}.")
    same = [name for name in body.views if name in drawn and _agrees(folder / name, entry, drawn[name])]
    if same:
        claims.proved.append(f"Drawn again from the result, these are the same: {some_names(same)}.")
    others = [name for name in body.views if name not in same]
    if not others:
        return
    advice = f"Read those in {fresh} instead." if fresh else _REDRAW
    if body.release != VERSION:
        cause = f"{describe_release(body.release)} drew them, and this is {VERSION}"
    elif false := [name for name in others if not _may_be_the_machine(folder / name, entry, drawn.get(name))]:
        raise VerificationError(
            "{files}: not what result.json gives when it is drawn again. "
            "Entry {number} records a view that was altered. {remedy}",
            code="view_altered",
            files=", ".join(str(folder / name) for name in false),
            number=body.number,
            remedy=advice,
        )
    else:
        cause = "they were drawn with other fonts or libraries, so charts and pages cannot be compared"
    claims.not_proved.insert(
        0,
        Message(
            "That these show the result: {names}. Drawn again, they differ. "
            "According to the entry, {cause}. {remedy}",
            code="not_proved",
            names=some_names(others),
            cause=cause,
            remedy=advice,
        ),
    )


def check_titles(folder: Path, entry: Entry, titles: Mapping[Outcome, str], outcome: Outcome) -> None:
    """No release and no font gives a report the title of another outcome."""
    for file in (folder / name for name in entry.body.views):
        found = _TITLE.findall(file.read_bytes()) if file.suffix[1:] in FORMATS and file.is_file() else []
        for other, title in titles.items():
            if other != outcome and any(title.encode() in text for _, text in found):
                raise VerificationError(
                    "{file}: is titled '{title}', but the result's outcome is {outcome}. "
                    "The report was altered. {remedy}",
                    code="view_altered",
                    file=file,
                    title=title,
                    outcome=outcome,
                    remedy=_REDRAW,
                )


def _agrees(file: Path, entry: Entry, drawn: bytes) -> bool:
    if sha256_hex(drawn) == entry.body.views[file.name]:
        return True
    content = {".csv": _cells, ".xlsx": _unpacked, ".parquet": _columns}.get(file.suffix)
    try:
        return content is not None and file.is_file() and content(file.read_bytes()) == content(drawn)
    except (ValueError, csv.Error, zipfile.BadZipFile, zlib.error):
        return False


def _unpacked(workbook: bytes) -> list[tuple[str, bytes]]:
    """Builds of zlib compress the same parts differently."""
    with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        return [
            (
                part.filename,
                hashlib.file_digest(cast(zipfile.ZipExtFile, archive.open(part)), "sha256").digest(),
            )
            for part in archive.infolist()
        ]


def _columns(table: bytes) -> str | None:
    """Parquet's bytes depend on the release of polars and on its threads."""
    import polars as pl

    from undercut.panel.model import frame_digest

    try:
        return frame_digest(pl.read_parquet(table))
    except pl.exceptions.PolarsError:
        return None


def _cells(table: bytes) -> list[list[str | float]]:
    """Releases of polars spell very large and very small numbers differently."""
    rows = csv.reader(io.StringIO(table.decode(), newline=""))
    small_or_large = re.compile(r"-?(0\.0000\d+|\d(\.\d+)?e[+-]?\d+)")
    return [[float(cell) if small_or_large.fullmatch(cell) else cell for cell in row] for row in rows]


def _may_be_the_machine(file: Path, entry: Entry, drawn: bytes | None) -> bool:
    """Fonts and libraries move the marks of a chart and the lines of a PDF, and nothing else."""
    if drawn is None or file.name not in FILE_NAMES.values() or DRAWN_WITH not in entry.body.details:
        return False
    from undercut.report.render import drawing_fingerprint

    if entry.body.details[DRAWN_WITH] == drawing_fingerprint():
        return False
    if file.suffix == ".html" and file.is_file():
        return _CHART.sub(b"", file.read_bytes()) == _CHART.sub(b"", drawn)
    return True
