"""The `--report` option: which reports to write."""

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import BeforeValidator

FORMATS = frozenset({"html", "pdf"})


def _parse(value: Any) -> frozenset[str]:
    words = value if isinstance(value, list | tuple | set | frozenset) else str(value).split(",")
    chosen = frozenset(str(word).strip().lower() for word in words)
    if chosen == {"none"}:
        return frozenset()
    if not chosen <= FORMATS:
        raise ValueError(f"give html, pdf, html,pdf or none, not '{value}'")
    return chosen


def report_names(formats: Collection[str]) -> list[str]:
    return [f"report.{name}" for name in sorted(formats)]


ReportFormats = Annotated[frozenset[str], BeforeValidator(_parse)]
