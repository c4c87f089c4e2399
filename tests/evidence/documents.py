"""A small result to publish, and ways to look at what was written."""

import json
from pathlib import Path
from typing import Literal

from undercut.api.job import LocalDelivery, Output, run_job
from undercut.core.results.base import Record
from undercut.evidence.canonical import canonical_bytes, sha256_hex
from undercut.evidence.log import DEFAULT_LOG

LOG = Path(DEFAULT_LOG)
VIEWS = ("report.html", "pairs.csv")


class Note(Record):
    format: Literal[1] = 1
    kind: Literal["study"] = "study"
    study: str = "東京"
    value: int | float = 0.5


def output(out, kind="study", inputs=(), **options):
    return Output(kind, LocalDelivery(out=out, report="none", workers=1, **options), inputs=inputs)


def publish(result, out, render, **options):
    """Record a ready-made result as a job would, and return its hash."""
    return run_job(output(out, result.kind, **options), lambda runner: (result, render))[1]


def issue(out="out", value=0.5, views=VIEWS, **options):
    return publish(
        Note(value=value),
        out,
        lambda digest: {name: f"{name} {digest}".encode() for name in views},
        **options,
    )


def log_lines():
    return LOG.read_bytes().splitlines(keepends=True)


def rehashed(line, **changes):
    """The line as someone who knows the format would edit it."""
    entry = json.loads(line)
    entry["body"].update(changes)
    entry["hash"] = sha256_hex(canonical_bytes(entry["body"]))
    return canonical_bytes(entry) + b"\n"


def snapshot():
    """Everything under the working folder, but for the log's lock."""
    paths = (path for path in Path().rglob("*") if path.suffix != ".lock")
    return {str(path): path.is_file() and path.read_bytes() for path in paths}
