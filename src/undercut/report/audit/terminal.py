"""An audit's summary on standard output."""

from os import PathLike
from pathlib import Path

from undercut.core.results.audit import AuditResult
from undercut.report.audit import summary
from undercut.report.audit.ranking import ranking_table
from undercut.report.audit.words import OUTCOMES, TITLES
from undercut.report.document import Badge, Block, Code, Facts, Paragraph
from undercut.report.terminal import print_summary

MAX_MARKETS = 10
FILES = ("report.html", "report.pdf", "firms.csv", "pairs.csv", "result.json", "receipt.json")


def print_audit(
    result: AuditResult, document_hash: str | None = None, out: str | PathLike[str] | None = None
) -> None:
    """`out` is the folder that the audit was written to, if any."""
    blocks: list[Block] = [
        Paragraph(" ".join([summary.verdict(result), *summary.by_chance(result)])),
        *summary.reasons(result),
    ]
    if len(result.markets) > 1:
        blocks.append(ranking_table(result, result.ranked()[:MAX_MARKETS]))
    facts = [*summary.scope(result), ("Method", result.method)]
    if document_hash:
        facts.append(("Document hash", Code(document_hash)))
    if out is not None:
        written = [name for name in FILES if Path(out, name).exists()]
        facts.append(("Written to", Code(f"{Path(out)} ({', '.join(written)})")))
    print_summary(Badge(TITLES[result.outcome], OUTCOMES[result.outcome].tone), [*blocks, Facts(facts)])
