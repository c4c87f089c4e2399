"""Which reports to write. Commands read this as they start, so it must not import the renderers."""

from collections.abc import Collection
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator

from undercut.core.errors import InputError

FORMATS = frozenset({"html", "pdf"})
WORKBOOK = "evidence.xlsx"
FILE_NAMES = {"html": "report.html", "pdf": "report.pdf", "xlsx": WORKBOOK}
"""Only an audit has a workbook."""


def _parse(offered: Collection[str], value: Any) -> frozenset[str]:
    words = value if isinstance(value, list | tuple | set | frozenset) else str(value).split(",")
    chosen = frozenset(str(word).strip().lower() for word in words)
    if chosen == {"none"}:
        return frozenset()
    if not chosen.issubset(offered):
        raise InputError(
            "give {choices} or none, not '{value}'.",
            code="unknown_report_format",
            choices=", ".join([*sorted(offered), ",".join(sorted(offered))]),
            value=value,
        )
    return chosen


def report_names(formats: Collection[str]) -> list[str]:
    return [FILE_NAMES[name] for name in sorted(formats)]


ReportFormats = Annotated[frozenset[str], BeforeValidator(partial(_parse, FORMATS))]
AuditFormats = Annotated[frozenset[str], BeforeValidator(partial(_parse, FILE_NAMES))]
