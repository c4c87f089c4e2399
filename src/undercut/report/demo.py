"""The demo's story, on the terminal."""

from collections.abc import Sequence
from pathlib import Path

from undercut.core.messages import Option
from undercut.core.results.audit import AuditResult
from undercut.core.text import as_command, count
from undercut.evidence.verification import Verification
from undercut.report.audit.words import OUTCOMES
from undercut.report.document import Badge, Cell, Code, Facts
from undercut.report.terminal import print_summary
from undercut.scoreboard.demo import DemoMarket


def print_demo_market(market: DemoMarket, result: AuditResult, folder: Path) -> None:
    outcome = OUTCOMES[result.outcome]
    facts: list[tuple[str, Cell]] = [
        ("Truth", market.truth),
        ("Audit", result.reasons[0]),
        ("Report", Code(str(folder / "report.html"))),
    ]
    print_summary(Badge(f"The {market.name} market: {outcome.text}", outcome.tone), [Facts(facts)])
    print()


def print_demo_verification(checked: Sequence[Verification], folder: Path, log: Path) -> None:
    command = as_command(["undercut", "verify", str(folder), Option("replay").flag, f"{folder}.csv"])
    headline = f"Verified: {count(len(checked), 'document')}, against the hash chain in {log}"
    print_summary(Badge(headline, "good"), [Facts([("To rerun one from its source", Code(command))])])
