"""A watch's files, and what a call prints."""

from collections.abc import Collection, Iterator
from pathlib import Path

from undercut.core.results.watch import WatchResult
from undercut.core.text import count, printable
from undercut.panel.export import write_csv
from undercut.report.document import Badge, Block, Bullets, Code, Facts, Paragraph
from undercut.report.formats import listing
from undercut.report.terminal import print_summary
from undercut.report.watch import words

PAIRS = "firms.csv"
TITLES = words.TITLES
ALARMS_IN_FULL, CHANGES_PRINTED = 5, 12


def render_watch(result: WatchResult, document_hash: str, formats: Collection[str]) -> dict[str, bytes]:
    """firms.csv always; `formats` holds "html", "pdf", both or neither."""
    table = {PAIRS: write_csv(result.to_frame())}
    if formats:
        from undercut.report.render import render_document
        from undercut.report.watch.page import watch_document

        return table | render_document(watch_document(result, document_hash), formats)
    return table


def print_changes(result: WatchResult, changed: bool, out: Path) -> None:
    """A call that changed nothing of note prints one line."""
    look, new = result.looks[-1], result.new_alarms
    notes = [*(words.changes(result, look) if changed else ()), *look.warnings]
    headline = _headline(result, changed)
    if not (new or notes):
        print(printable(headline))
        return
    if len(notes) > CHANGES_PRINTED:
        more = len(notes) - CHANGES_PRINTED
        notes = [*notes[-CHANGES_PRINTED:], f"And {more:,} more, in the report."]
    folder = Facts([("Folder", Code(str(out)))] if new else [])
    print_summary(Badge(headline, "alert" if new else "neutral"), [*_alarms(result), Bullets(notes), folder])


def _headline(result: WatchResult, changed: bool) -> str:
    new, older = len(result.new_alarms), len(result.alarms) - len(result.new_alarms)
    news = count(new, "new alarm") if new else "No new alarm" if older else "No alarm"
    building = sum(pair.status == "building" for pair in result.pairs)
    states = [
        f"{count(older, 'earlier alarm stands', 'earlier alarms stand')}." * bool(older),
        f"Evidence is building in {count(building, 'pair')}." * bool(building),
        f"No data from {count(len(result.silent), 'firm')}." * bool(result.silent),
    ]
    opening = "" if changed else "Nothing new in these files."
    return " ".join(filter(None, [opening, f"{news} {words.standing(result)}.", *states]))


def _alarms(result: WatchResult) -> Iterator[Block]:
    for alarm in result.new_alarms[:ALARMS_IN_FULL]:
        yield Paragraph(alarm.summary)
        yield words.examples(result, alarm)
    if rest := result.new_alarms[ALARMS_IN_FULL:]:
        yield Paragraph(f"Also: {listing([words.direction(result, a.leader, a.follower) for a in rest])}.")
