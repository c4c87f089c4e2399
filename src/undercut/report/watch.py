"""A watch's views: what each call prints, firms.csv and the report."""

import math
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np

from undercut.core.results.watch import (
    Alarm,
    Intake,
    RefusedRow,
    RowStatus,
    WatchedPair,
    WatchResult,
    WatchStatus,
    WatchUpdate,
)
from undercut.core.text import count, duration, printable
from undercut.panel.export import write_csv
from undercut.panel.model import ALL
from undercut.report.audit.words import REPLAY_COMMAND
from undercut.report.charts import Axis, PlottedSeries, ReferenceLine, line_chart
from undercut.report.document import (
    Badge,
    Block,
    Bullets,
    Cell,
    Code,
    Document,
    Facts,
    Figure,
    Paragraph,
    Section,
    Table,
    Tiles,
)
from undercut.report.formats import listing, shorten_name
from undercut.report.terminal import print_summary

PAIRS = "firms.csv"
ALARMS_IN_FULL, CHANGES_PRINTED = 5, 12
PAIRS_TOGETHER, PAIRS_CHARTED, PAIRS_LISTED, ALARMS_SHOWN, NOTES_SHOWN = 4, 12, 500, 20, 6
HIGHEST_DRAWN, LOWEST_DRAWN = 1e3, 1e-6
NAME_CHARACTERS = 60


TITLES = {"findings": "Watch Alarm Report", "quiet": "Watch Report: No Alarm"}
STATUSES: dict[WatchStatus, Badge] = {
    "alarm": Badge("Alarm", "alert"),
    "building": Badge("Building", "caution"),
    "moves_together": Badge("Moves together", "caution"),
    "quiet": Badge("Quiet"),
}
_REFUSALS: dict[RowStatus, str] = {
    "contradicting": "contradicting what was given before",
    "late": "for weeks that were already scored",
    "altered": "on old days whose rows are not those that were scored",
    "unchecked": "on old days that were given only in part, and so cannot be compared",
    "after_term": "from after the term",
}


def render_watch(result: WatchResult, document_hash: str, formats: Collection[str]) -> dict[str, bytes]:
    """firms.csv always; `formats` holds "html", "pdf", both or neither."""
    table = {PAIRS: write_csv(result.to_frame())}
    if formats:
        from undercut.report.render import render_document

        return table | render_document(watch_document(result, document_hash), formats)
    return table


def print_changes(result: WatchResult, changed: bool, out: Path) -> None:
    """A call that changed nothing of note prints one line."""
    update, new = result.looks[-1], result.new_alarms
    notes = [*(_changes(result, update) if changed else ()), *update.warnings]
    headline = _headline(result, changed)
    if not (new or notes):
        print(printable(headline))
        return
    if len(notes) > CHANGES_PRINTED:
        more = len(notes) - CHANGES_PRINTED
        notes = [*notes[-CHANGES_PRINTED:], f"And {more:,} more, in the report."]
    folder = Facts([("Folder", Code(str(out)))] if new else [])
    print_summary(
        Badge(headline, "alert" if new else "neutral"), [*_new_alarms(result), Bullets(notes), folder]
    )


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
    return " ".join(filter(None, [opening, f"{news} {standing(result)}.", *states]))


def _new_alarms(result: WatchResult) -> Iterator[Block]:
    for alarm in result.new_alarms[:ALARMS_IN_FULL]:
        yield Paragraph(alarm.summary)
        yield _examples(result, alarm)
    if rest := result.new_alarms[ALARMS_IN_FULL:]:
        yield Paragraph(f"Also: {listing([_direction(result, a.leader, a.follower) for a in rest])}.")


def _name(result: WatchResult, firm: str) -> str:
    return result.labels.get(firm, firm)


def _day(result: WatchResult, time: str) -> str:
    return f"period {time}" if result.numbered else time[:10]


def _moment(result: WatchResult, time: str) -> str:
    return _day(result, time) if result.numbered else time[:19].replace("T", " ").removesuffix(" 00:00:00")


def _direction(result: WatchResult, leader: str, follower: str) -> str:
    return f"{_name(result, follower)} following {_name(result, leader)}"


def _evidence(value: float) -> str:
    return "< 0.001" if value < 0.001 else "> 1,000,000" if value > 1e6 else f"{float(f'{value:.3g}'):,g}"


def _shares(result: WatchResult, pair: WatchedPair) -> list[str]:
    if pair.within_s is None:
        return ["–"] * 3
    return [f"{pair.followed:.0%}", f"{pair.chance:.0%}", duration(pair.within_s, result.numbered)]


def standing(result: WatchResult) -> str:
    return f"through {_day(result, result.through)}, week {len(result.week_ends)} of {result.term}"


def _changes(result: WatchResult, update: WatchUpdate) -> Iterator[str]:
    """All that a update changed, but for its alarms."""
    for names in update.building:
        yield f"Evidence is building, short of an alarm: {_direction(result, *names)}."
    for names in update.together:
        yield f"Moves together, but a common cause is possible: {_direction(result, *names)}."
    if update.building or update.together:
        yield "An audit of the same files may settle this sooner."
    if update.stopped:
        last = [
            f"{_name(result, one.firm)} (last seen {_day(result, one.last_seen)})" for one in update.stopped
        ]
        yield f"Data stopped: {listing(last)}."
    for title, firms in (("Data resumed", update.resumed), ("New in the watch", update.joined)):
        if firms:
            yield f"{title}: {listing([_name(result, firm) for firm in firms])}."
    for noun, intake in (("price", update.prices), ("cost", update.costs)):
        yield from _refusals(result, noun, intake) if intake else ()


def _refusals(result: WatchResult, noun: str, intake: Intake) -> Iterator[str]:
    for fate in (fate for fate in _REFUSALS if fate in intake.rows):
        first = next(one for one in intake.examples if one.fate == fate)
        effect = "Used only from now on" if (noun, fate) == ("cost", "late") else "Left out"
        rows = count(intake.rows[fate], noun)
        yield f"{effect}: {rows} {_REFUSALS[fate]}. The first: {_row(result, first)}."


def _row(result: WatchResult, row: RefusedRow) -> str:
    names = [row.seller and _name(result, row.seller), row.product, row.market]
    where = [one for one in names if one and one != ALL]
    kept = "" if row.kept is None else f", where {row.kept:.10g} stands"
    return f"{', '.join([*where, _moment(result, row.time)])}, at {row.value:.10g}{kept}"


def _examples(result: WatchResult, alarm: Alarm) -> Table:
    rows = []
    for one in alarm.examples:
        item = [part for part in (one.product, one.market) if part != ALL]
        outlets = [_name(result, seller) for seller in (one.leader_seller, one.follower_seller)]
        named = (one.leader_seller, one.follower_seller) != (alarm.leader, alarm.follower)
        rows.append(
            [
                ", ".join([*item, *[" → ".join(outlets)] * named]) or "–",
                _moment(result, one.leader_time),
                f"{one.leader_from:.10g} → {one.leader_to:.10g}",
                f"{one.follower_from:.10g} → {one.follower_to:.10g}",
                duration(one.latency_s, result.numbered),
            ]
        )
    firms = (_name(result, alarm.leader), _name(result, alarm.follower))
    columns = ["Item", "Rise at", *firms, "Delay"]
    first = int(all(row[0] == "–" for row in rows))
    return Table(columns[first:], [row[first:] for row in rows], text_columns=2 - first)


def watch_document(result: WatchResult, document_hash: str) -> Document:
    alarms, update = result.alarms, result.looks[-1]
    named = listing([_direction(result, alarm.leader, alarm.follower) for alarm in alarms], limit=3)
    quiet = "No firm has been shown to copy another's rises. That is not a certificate."
    no_proof = "An alarm calls for an explanation. It does not establish an agreement or an offence."
    tiles = [
        (f"{len(alarms):,}", "alarm" if len(alarms) == 1 else "alarms"),
        (f"{sum(pair.status == 'building' for pair in result.pairs):,}", "with evidence building"),
        (f"{sum(pair.rises > 0 for pair in result.pairs):,}", f"pairs scored, of {len(result.pairs):,}"),
        (f"{len(result.week_ends)} of {result.term}", "weeks scored"),
    ]
    raised = [f"Alarm: {alarm.summary}" for alarm in result.new_alarms[:2]]
    notes = [*raised, *update.warnings, *_changes(result, update)]
    return Document(
        kind=f"Price watch · method {result.method}",
        title=TITLES[result.outcome],
        tone="alert" if alarms else "neutral",
        verdict=f"{count(len(alarms), 'alarm')} {standing(result)}: {named}. {no_proof}"
        if alarms
        else f"No alarm {standing(result)}. {quiet}",
        summary=[
            Tiles(tiles),
            Bullets(notes[:NOTES_SHOWN], "What the last update changed"),
            *_chart(result, result.pairs[:PAIRS_TOGETHER], "The pairs that follow most closely", wide=True),
            Facts([("Document hash", Code(document_hash))]),
        ],
        sections=[_alarms(result), _pairs(result), _silences(result), _looks(result), _method(result)],
        document_hash=document_hash,
    )


def _chart(result: WatchResult, pairs: Sequence[WatchedPair], title: str, wide: bool = False) -> list[Figure]:
    pairs = [pair for pair in pairs if pair.curve and pair.rises]
    if not pairs or len(result.week_ends) < 2:
        return []
    ends = [float(end) if result.numbered else _wall_clock(end) for end in result.week_ends]
    curves = np.array([pair.curve for pair in pairs])
    curves = np.where(curves > 0, curves.clip(LOWEST_DRAWN, HIGHEST_DRAWN), np.nan)
    lowest = 10.0 ** math.floor(math.log10(np.nanmin(curves, initial=0.01)))
    series = [
        PlottedSeries(_title(result, pair) * wide, ends, curve)
        for pair, curve in zip(pairs, curves, strict=True)
    ]
    x = Axis("Period", "d") if result.numbered else Axis("", scale="time")
    y = Axis("Evidence", ",~f", "log", (lowest, HIGHEST_DRAWN))
    chart = line_chart(series, x, y, rules=[ReferenceLine("y", result.line, "Alarm")], wide=wide, height=170)
    caption = f"At the end of each week. An alarm is raised at {result.line:g}; the scale stops at 1,000."
    return [Figure(chart, title, caption * wide)]


def _wall_clock(time: str) -> float:
    """Charts are drawn in UTC."""
    return datetime.fromisoformat(f"{time[:19]}+00:00").timestamp()


def _title(result: WatchResult, pair: WatchedPair) -> str:
    return shorten_name(_direction(result, pair.leader, pair.follower), NAME_CHARACTERS)


def _alarms(result: WatchResult) -> Section:
    blocks: list[Block] = []
    for alarm in result.alarms[::-1][:ALARMS_SHOWN]:
        dates = [("Raised", _day(result, alarm.raised)), ("Since about", _day(result, alarm.since))]
        own: list[Block] = [Paragraph(alarm.summary), Facts(dates), _examples(result, alarm)]
        blocks.append(Section(_direction(result, alarm.leader, alarm.follower), own))
    if len(result.alarms) > ALARMS_SHOWN:
        blocks.append(Paragraph(f"These are the latest {ALARMS_SHOWN}. result.json and firms.csv hold all."))
    return Section("Alarms", blocks)


def _pairs(result: WatchResult) -> Section:
    rows: list[list[Cell]] = [
        [
            _name(result, pair.leader),
            _name(result, pair.follower),
            STATUSES[pair.status],
            _evidence(pair.evidence),
            f"{pair.rises:,}",
            *_shares(result, pair),
        ]
        for pair in result.pairs[:PAIRS_LISTED]
    ]
    note = (
        "Evidence is building from 1. Where firms move together, most rises are answered, but a common cause "
        "is possible: costs could settle it. The shares cover the whole watch, and decide nothing. "
        "firms.csv lists every pair."
    )
    columns = ["Leader", "Follower", "Status", "Evidence", "Rises scored", "Followed", "By chance", "Within"]
    charted = result.pairs[:PAIRS_CHARTED]
    charts = [figure for pair in charted for figure in _chart(result, [pair], _title(result, pair))]
    table = Table(columns, rows, note=note, searchable=True, text_columns=2)
    return Section("Each pair's evidence", [table, *charts] if rows else [])


def _silences(result: WatchResult) -> Section:
    rows = [[_name(result, one.firm), _day(result, one.last_seen)] for one in result.silent]
    table = Table(["Firm", "Last seen"], rows, note="They are not watched until their prices return.")
    return Section("Firms whose data stopped", [table] if rows else [])


def _looks(result: WatchResult) -> Section:
    rows, raised = [], 0
    for update in result.looks:
        alarms = result.alarms[raised : update.alarms]
        said = [f"Alarm: {_direction(result, one.leader, one.follower)}." for one in alarms]
        said += _changes(result, update)
        files = (
            listing([shorten_name(source.name, 30) for source in update.sources], limit=2) or "a data frame"
        )
        added = f"{update.prices.rows.get('added', 0):,}"
        rows.append([str(update.number), _day(result, update.through), files, added, " ".join(said) or "–"])
        raised = update.alarms
    columns = ["Update", "Through", "Files", "New prices", "What changed"]
    return Section("Every update", [Table(columns, rows[::-1], searchable=True, text_columns=3)])


def _method(result: WatchResult) -> Section:
    # The first call holds its options in another order than result.json, from which a replay takes them.
    chosen = sorted((result.options["audit"] | result.options["reading"]).items())
    options = [("term", count(result.term, "week")), *chosen]
    fixed = [(name.replace("_", " ").capitalize(), _spell(value)) for name, value in options]
    return Section(
        "How to read and check this",
        [
            Paragraph(
                "Each of a leader's rises is scored once, against what the follower did at the same time of "
                "earlier weeks. Evidence is the capital of a bettor who gains only if most rises are copied, "
                "or one in twenty is answered within five minutes, and no timetable, cost or third firm "
                "explains it. One unit is staked over all the pairs and the whole term. So under the "
                "assumptions below, the chance of any false alarm is at most 5%, however often one looks."
            ),
            Bullets(result.limits, "Limits"),
            Facts(fixed, "Fixed by the first call"),
            Facts([("Check every update", REPLAY_COMMAND)]),
        ],
    )


def _spell(value: object) -> str:
    if isinstance(value, float):  # result.json stores 2.0 as 2
        return str(value).removesuffix(".0")
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
