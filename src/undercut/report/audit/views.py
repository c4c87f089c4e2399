"""An audit's views: the files beside its result.json, and its summary on the terminal."""

from collections.abc import Collection
from os import PathLike
from pathlib import Path

from undercut.core.results.audit import AuditResult
from undercut.evidence.folder import RECEIPT, RESULT, read_receipt
from undercut.panel.export import write_csv
from undercut.panel.model import Panel
from undercut.report.audit import aac, appendix
from undercut.report.audit.firms import answer, market, pages, ranking, rule
from undercut.report.audit.words import OUTCOMES, TITLES
from undercut.report.document import Badge, Block, Cell, Code, Facts, Paragraph
from undercut.report.terminal import print_summary

MAX_MARKETS = MAX_PAIRS = 10
FILES = ("report.html", "report.pdf", "firms.csv", "rules.csv", "pairs.csv", "result.json", "receipt.json")


def render_audit(
    result: AuditResult, panel: Panel, document_hash: str, formats: Collection[str]
) -> dict[str, bytes]:
    """pairs.csv, firms.csv and rules.csv where they apply, and a report in each of `formats`."""
    files = {"pairs.csv": write_csv(result.to_frame("pairs"))}
    if result.scope:
        files["firms.csv"] = write_csv(result.to_frame("firms"))
    if result.rules:
        files["rules.csv"] = write_csv(result.to_frame("rules"))
    if formats:
        # An audit with no report need not load the libraries that draw one.
        from undercut.report.render import render_document

        documents = pages.documents if result.scope else aac.documents
        for name, document in documents(result, panel, document_hash, formats).items():
            files |= render_document(document, [name])
    return files


def print_audit(
    result: AuditResult, document_hash: str | None = None, out: str | PathLike[str] | None = None
) -> None:
    """`out` is the folder that the audit was written to, if any."""
    blocks, facts = _about_firms(result) if result.scope else _about_markets(result)
    if options := appendix.options_for_more_tests(result):
        facts.append(("To test more", options))
    if answer.compared_little(result):
        facts.append(
            ("To compare more", "Run undercut match, and give the file that it writes as --products.")
        )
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
