"""A scoreboard's files, and its summary on the terminal."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import polars as pl

from undercut.core.results.scoreboard import ScoreboardResult
from undercut.panel.export import write_csv
from undercut.report.document import Badge, Cell, Code, Facts, Paragraph, Table
from undercut.report.scoreboard import tables
from undercut.report.terminal import print_summary
from undercut.scoreboard.judge import PairMarks, Verdict
from undercut.scoreboard.world import World


def render_scoreboard(
    result: ScoreboardResult, verdicts: Sequence[Verdict], document_hash: str, formats: Collection[str]
) -> dict[str, bytes]:
    """scoreboard.md and markets.csv always; `formats` holds "html", "pdf", both or neither."""
    rows = [
        verdict.model_dump(exclude={"design"}) | {"findings": " ".join(verdict.findings), **verdict.design}
        for verdict in verdicts
    ]
    marks = list(PairMarks.model_fields)
    files = {
        "scoreboard.md": tables.markdown(_tables(result)).encode(),
        "markets.csv": write_csv(
            pl.DataFrame(rows, infer_schema_length=None).select(pl.exclude(marks), *marks)
        ),
    }
    if not formats:
        return files
    # The chart libraries take seconds to import.
    from undercut.report.render import render_document
    from undercut.report.scoreboard.page import scoreboard_document

    return files | render_document(scoreboard_document(result, document_hash), formats)


def print_scoreboard(result: ScoreboardResult, document_hash: str, out: Path) -> None:
    facts: list[tuple[str, Cell]] = [
        *tables.settings(result),
        ("Folder", Code(str(out))),
        ("Hash", Code(document_hash)),
    ]
    intervals = Paragraph("Rates are followed by their 95% intervals.", small=True)
    print_summary(
        Badge("Scoreboard"), [*_tables(result), intervals, Paragraph(tables.verdict(result)), Facts(facts)]
    )


def print_worlds(worlds: Iterable[World]) -> None:
    rows = [[tables.label(world), world.family, world.summary] for world in worlds]
    print_summary(Badge("Worlds"), [Table(["World", "Family", "What happens"], rows)])


def _tables(result: ScoreboardResult) -> list[Table]:
    competitive = {name: title for name, title in tables.COMPETITIVE.items() if name != "certificates"}
    others = tuple(world for world in result.worlds if not world.scores[0].pairs_found)
    return [
        tables.brief_table(result, competitive, "Competitive markets"),
        tables.brief_table(
            result.model_copy(update={"worlds": others}), tables.COORDINATED, "Coordinated markets"
        ),
        tables.brief_table(result, tables.COPIERS, "Files with a copier"),
        tables.delays_table(result),
        *tables.part_tables(result),
        *(tables.curve_table(curve) for curve in result.curves),
        tables.totals_table(result),
    ]
