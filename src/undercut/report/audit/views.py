"""An audit's views: the files beside its result.json, and its summary on the terminal."""

from collections.abc import Collection
from dataclasses import replace
from os import PathLike
from pathlib import Path

from undercut.core.messages import Message, Option
from undercut.core.results.audit import TABLES, AuditResult
from undercut.evidence.folder import RECEIPT, RESULT, read_receipt
from undercut.panel.model import Panel
from undercut.report.audit import aac, appendix, overview
from undercut.report.audit.firms import answer, market, pages, ranking, rule
from undercut.report.audit.tables import audit_tables, events_note, table_files, workbook
from undercut.report.audit.words import OUTCOMES, TITLES
from undercut.report.choice import FILE_NAMES, FORMATS, WORKBOOK
from undercut.report.document import Badge, Block, Cell, Code, Facts, Paragraph
from undercut.report.terminal import print_summary

MAX_MARKETS = MAX_PAIRS = 10
FILES = (*FILE_NAMES.values(), *(f"{name}.csv" for name in TABLES), "events.parquet", RESULT, RECEIPT)
_MATCH = Message(
    "Run undercut match, and give the file that it writes as {option}.",
    code="match_products",
    option=Option("products"),
)


def render_audit(
    result: AuditResult, panel: Panel, document_hash: str, formats: Collection[str], issued: str | None = None
) -> dict[str, bytes]:
    """A file for each table, and a report in each of `formats`. `issued` is the date in the log's entry."""
    tables = audit_tables(result)
    files, byline = table_files(tables), overview.byline(result, issued)
    if "xlsx" in formats:
        about = {TITLES[result.outcome]: f"Method {result.method}", **byline, "Document hash": document_hash}
        files[WORKBOOK] = workbook(tables, about)
    note = events_note(tables)
    del tables  # Drawing needs the memory.
    if reports := FORMATS.intersection(formats):
        # An audit with no report need not load the libraries that draw one.
        from undercut.report.render import render_document

        if result.scope:
            documents = pages.documents(result, panel, document_hash, reports, note)
        else:
            documents = aac.documents(result, panel, document_hash, reports)
        for name, document in documents.items():
            files |= render_document(replace(document, byline=list(byline.items())), [name])
    return files


def print_audit(
    result: AuditResult, document_hash: str | None = None, out: str | PathLike[str] | None = None
) -> None:
    """`out` is the folder that the audit was written to, if any."""
    blocks, facts = _about_firms(result) if result.scope else _about_markets(result)
    if options := appendix.options_for_more_tests(result):
        facts.append(("To test more", options))
    if answer.compared_little(result):
        facts.append(("To compare more", _MATCH))
    facts.append(("Method", result.method))
    if document_hash:
        facts.append(("Document hash", Code(document_hash)))
    if out is not None:
        # A user's own report.pdf may lie beside the result.
        issued = {RESULT, RECEIPT, *receipt.body.views} if (receipt := read_receipt(Path(out))) else FILES
        written = [name for name in FILES if name in issued and Path(out, name).exists()]
        facts.append(("Written to", Code(f"{Path(out)} ({', '.join(written)})")))
    title = ". ".join(filter(None, [TITLES[result.outcome], answer.subtitle(result)]))
    print_summary(Badge(title, OUTCOMES[result.outcome].tone), [*blocks, Facts(facts)])


def _about_firms(result: AuditResult) -> tuple[list[Block], list[tuple[str, Cell]]]:
    said, quoted, reasons = answer.answer(result), answer.quoted_pair(result), answer.reasons(result)
    blocks: list[Block] = [
        Paragraph(f"{said.headline}."),
        Paragraph(said.verdict),
        *pages.exhibits_in_brief(result),
        ranking.leading_pairs(result, MAX_PAIRS),
        *reasons,
        rule.other_rules(result, rule.rule_of(result, quoted) if quoted else None, reasons),
    ]
    if len(result.markets) > 1 and answer.other_findings(result):
        blocks.append(market.market_table(result, result.ranked()[:MAX_MARKETS]))
    return blocks, answer.scope_in_brief(result)


def _about_markets(result: AuditResult) -> tuple[list[Block], list[tuple[str, Cell]]]:
    blocks: list[Block] = [Paragraph(aac.verdict(result)), *aac.reasons(result)]
    if len(result.markets) > 1:
        blocks.append(aac.ranking_table(result, result.ranked()[:MAX_MARKETS]))
    return blocks, aac.scope(result)
