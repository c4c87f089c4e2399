"""Which reports to write. Commands read this as they start, so it must not import the renderers."""

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import BeforeValidator

from undercut.core.errors import InputError

FORMATS = frozenset({"html", "pdf"})


def _parse(value: Any) -> frozenset[str]:
    words = value if isinstance(value, list | tuple | set | frozenset) else str(value).split(",")
    chosen = frozenset(str(word).strip().lower() for word in words)
    if chosen == {"none"}:
        return frozenset()
    if not chosen <= FORMATS:
        raise InputError(
            "give html, pdf, html,pdf or none, not '{value}'.", code="unknown_report_format", value=value
        )
    return chosen


def report_names(formats: Collection[str]) -> list[str]:
    return [f"report.{name}" for name in sorted(formats)]


ReportFormats = Annotated[frozenset[str], BeforeValidator(_parse)]
