"""A watch's views: what each call prints, firms.csv and the report."""

import math
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np

from undercut.core.messages import Option
from undercut.core.results.watch import (
    Alarm,
    Condition,
    Correction,
    HeldBack,
    Lead,
    RefusedRow,
    RowStatus,
    WatchedPair,
    WatchResult,
    WatchStatus,
    WatchUpdate,
    names_of,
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


TITLES = {
    "findings": "Watch Alarm Report",
    "quiet": "Watch Report: No Alarm",
    "inconclusive": "Watch Report: Not Scored",
}
CONDITIONS: dict[Condition, str] = {
    "starting": "Starting: no rise has been scored yet.",
    "starved": "Starved: the watch is not getting prices that it can score.",
    "expired": "Expired: the term is over, and the latest prices were not scored.",
}
STATUSES: dict[WatchStatus, Badge] = {
    "alarm": Badge("Alarm", "alert"),
    "follows": Badge("Lead", "caution"),
    "building": Badge("Building", "caution"),
    "moves_together": Badge("Moves together", "caution"),
    "quiet": Badge("Quiet"),
}
_FATES: dict[RowStatus, str] = {
    "added": "new",
    "late": "new, for weeks that are scored again",
    "repeated": "given before",
    "contradicting": "at odds with what was given before",
    "stray_date": "held back, with dates far from the rest",
    "unknown_seller": "held back, from unknown sellers in another period",
    "after_term": "kept for a renewal, since the term is over",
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
    if result.preview:
        print_summary(Badge("Dry run: nothing was changed."), preview_blocks(result))
        return
    update, new = result.looks[-1], result.new_alarms
    notes = [*(_changes(result, update) if changed else ()), *_cautions(result)]
    notes += [f"To add another term, give {Option('renew').flag}."] * result.is_ending
    if not (new or result.new_leads or notes):
        print(printable(_headline(result, changed)))
        return
    if len(notes) > CHANGES_PRINTED:
        more = len(notes) - CHANGES_PRINTED
        notes = [*notes[-CHANGES_PRINTED:], f"And {more:,} more, in the report."]
    folder = Facts([("Folder", Code(str(out)))] if new else [])
    news = [*_news(result, "Alarm", new), *_news(result, "Lead", result.new_leads)]
    print_summary(Badge(_headline(result, changed), badge(result).tone), [*news, Bullets(notes), folder])


def badge(result: WatchResult) -> Badge:
    """An alarm is never hidden, and "No alarm" is said only of prices that were scored."""
    states = ["Alarm"] * bool(result.alarms) + [result.condition] * (result.condition != "watching")
    text = ", ".join(states).capitalize() or ("Lead" if result.leads else "No alarm")
    is_calm = result.condition in ("watching", "starting") and not result.leads
    return Badge(text, "alert" if result.alarms else "neutral" if is_calm else "caution")


def preview_blocks(result: WatchResult) -> list[Block]:
    update, blocks = result.preview, list[Block]()
    assert update is not None
    for title, intake in (("Prices", update.prices), ("Costs", update.costs)):
        if intake and intake.first and intake.last:
            facts = [("Dates", _days(result, intake.first, intake.last))]
            more = intake.seller_count - len(intake.sellers)
            names = ", ".join(_name(result, one) for one in intake.sellers) + f" and {more:,} more" * bool(
                more
            )
            facts += [("Sellers", names)] * bool(names)
            fates = (
                f"{intake.rows[fate]:,} {words}" for fate, words in _FATES.items() if fate in intake.rows
            )
            blocks.append(Facts([*facts, ("Rows", "; ".join(fates))], title))
    notes = [f"{_undone(result, update.undoes)} would be taken back."] if update.undoes else []
    notes += ["The term would be renewed."] * update.renews
    notes += [*_contradictions(result, update), *(_held_back(result, one) for one in result.held_back)]
    return [*blocks, Bullets(notes)]


def _headline(result: WatchResult, changed: bool) -> str:
    new, older = len(result.new_alarms), len(result.alarms) - len(result.new_alarms)
    news = count(new, "new alarm") if new else "No new alarm" if older else "No alarm"
    building = sum(pair.status == "building" for pair in result.pairs)
    states = [
        "Nothing new in these files." * (not changed),
        CONDITIONS.get(result.condition),
        f"{news} {result.scored}." * (result.condition == "watching" or bool(new)),
        f"{count(older, 'earlier alarm stands', 'earlier alarms stand')}." * bool(older),
        f"{count(len(result.leads), 'lead')}." * bool(result.leads),
        f"Evidence is building in {count(building, 'pair')}." * bool(building),
        f"No data from {count(len(result.silent), 'firm')}." * bool(result.silent),
    ]
    return " ".join(filter(None, states))


def _news(result: WatchResult, kind: str, named: Sequence[Alarm | Lead]) -> Iterator[Block]:
    """A firm that follows several rivals at once has one summary for them all."""
    distinct = list({one.summary: one for one in named}.values())
    for one in distinct[:ALARMS_IN_FULL]:
        yield Paragraph(f"{kind}: {one.summary}")
        yield from _examples(result, one) if kind == "Alarm" else ()
    if rest := distinct[ALARMS_IN_FULL:]:
        yield Paragraph(f"Also: {listing([_direction(result, *names_of(one)) for one in rest])}.")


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


def _days(result: WatchResult, first: str, last: str) -> str:
    return " to ".join(dict.fromkeys(_day(result, one) for one in (first, last)))


def _cautions(result: WatchResult) -> list[str]:
    """What is said on every call, for as long as it holds."""
    return [*(_held_back(result, one) for one in result.held_back), *result.looks[-1].warnings]


def _held_back(result: WatchResult, held: HeldBack) -> str:
    sellers = listing([_name(result, seller) for seller in held.sellers], limit=3)
    why = "dated far from the rest" if held.reason == "stray_date" else "unknown sellers in another period"
    days = _days(result, held.first, held.last)
    return f"Held back: {count(held.rows, 'price')} of {sellers}, {why} ({days})."


def _correction(result: WatchResult, one: Correction) -> str:
    name = f"{one.of} for {_direction(result, *names_of(one))}"
    if one.now:
        earlier = f"not {_day(result, one.was)}" if one.was else "a week that was reported without it"
        return f"Correction: the {name} dates from {_day(result, one.now)}, {earlier}."
    stands = one.of == "alarm" and names_of(one) in map(names_of, result.alarms)
    fate = "stands" if stands else "stays in the log"
    return f"Correction: the prices now held do not give the {name}. It {fate}."


def _undone(result: WatchResult, number: int) -> str:
    """With its files, since whoever undoes twice needs to know what to give again."""
    update = result.looks[number - 1]
    brought = [*(source.name for source in update.sources), *["a renewal"] * update.renews]
    return f"Update {number}" + (f" ({listing(brought, limit=3)})" if brought else "")


def _changes(result: WatchResult, update: WatchUpdate) -> Iterator[str]:
    """All that an update changed, but for its alarms and leads."""
    if update.undoes:
        yield f"{_undone(result, update.undoes)} was taken back."
    if update.renews:
        yield "The term was renewed."
    is_first = update.number == 1 or not result.looks[update.number - 2].through
    if is_first and result.baseline and update.through and not update.weeks:
        yield f"The term starts now. The prices from {_days(result, *result.baseline)} are its baseline."
    if update.number == result.migrated + 1 > 1:
        yield "The earlier release kept only nine weeks of prices. Give the older files again to use them."
    if building := [_direction(result, *names) for names in update.building]:
        yield f"Evidence is building, short of an alarm: {listing(building, limit=3)}."
    if together := list(dict.fromkeys(tuple(sorted(names)) for names in update.together)):
        pairs = [" with ".join(_name(result, firm) for firm in names) for names in together]
        yield f"Moving together, in an order that the records do not show: {listing(pairs, limit=3)}."
    if update.stopped:
        last = [
            f"{_name(result, one.firm)} (last seen {_day(result, one.last_seen)})" for one in update.stopped
        ]
        yield f"Data stopped: {listing(last)}."
    for title, firms in (("Data resumed", update.resumed), ("New in the watch", update.joined)):
        if firms:
            yield f"{title}: {listing([_name(result, firm) for firm in firms])}."
    if update.number > result.migrated:
        if late := update.prices.rows.get("late"):
            yield f"{count(late, 'price')} came late, so those weeks were scored again."
        yield from _contradictions(result, update)
    yield from (_correction(result, one) for one in update.corrections)


def _contradictions(result: WatchResult, update: WatchUpdate) -> Iterator[str]:
    for noun, intake in (("price", update.prices), ("cost", update.costs)):
        if intake and intake.examples:
            rows, first = count(intake.rows["contradicting"], noun), _row(result, intake.examples[0])
            yield f"At odds with what was given before: {rows}. The lower stands. The first: {first}."


def _row(result: WatchResult, row: RefusedRow) -> str:
    names = [row.seller and _name(result, row.seller), row.product, row.market]
    where = [one for one in names if one and one != ALL]
    value = [] if row.value is None else [f"given as {row.value:.10g}"]
    return ", ".join([*where, _moment(result, row.time), *value])


def _examples(result: WatchResult, alarm: Alarm | Lead) -> list[Block]:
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
    return [Table(columns[first:], [row[first:] for row in rows], text_columns=2 - first)] if rows else []


def watch_document(result: WatchResult, document_hash: str) -> Document:
    alarms, update = result.alarms, result.looks[-1]
    named = listing([_direction(result, alarm.leader, alarm.follower) for alarm in alarms], limit=3)
    quiet = "No firm has been shown to copy another's rises. That is not a certificate."
    no_proof = "An alarm calls for an explanation. It does not establish an agreement or an offence."
    tiles = [
        (f"{len(alarms):,}", "alarm" if len(alarms) == 1 else "alarms"),
        (f"{len(result.leads):,}", "lead" if len(result.leads) == 1 else "leads"),
        (f"{sum(pair.rises > 0 for pair in result.pairs):,}", f"pairs scored, of {len(result.pairs):,}"),
        (f"{len(result.week_ends)} of {result.term}", "weeks scored"),
    ]
    news = [f"Alarm: {one.summary}" for one in result.new_alarms] + [
        f"Lead: {one.summary}" for one in result.new_leads
    ]
    notes = [*list(dict.fromkeys(news))[:2], *_cautions(result), *_changes(result, update)]
    lapsed = [_correction(result, one) for one in result.lapsed if one not in update.corrections]
    verdict = [CONDITIONS.get(result.condition)]
    if alarms:
        verdict.append(f"{count(len(alarms), 'alarm')} {result.scored}: {named}. {no_proof}")
    elif result.condition == "watching":
        verdict.append(f"No alarm {result.scored}. {quiet * (not result.leads)}".strip())
    if leads := [_direction(result, *names_of(one)) for one in result.leads]:
        verdict.append(f"{count(len(leads), 'lead')} to look into: {listing(leads, limit=3)}.")
    return Document(
        kind=f"Price watch · method {result.method}",
        title=TITLES[result.outcome],
        tone=badge(result).tone,
        verdict=" ".join(filter(None, verdict)),
        summary=[
            Tiles(tiles),
            Bullets(notes[:NOTES_SHOWN], "What the last update changed"),
            Bullets(lapsed[:NOTES_SHOWN], "Earlier corrections"),
            *_chart(result, result.pairs[:PAIRS_TOGETHER], "The evidence, week by week", wide=True),
            Facts([("Document hash", Code(document_hash))]),
        ],
        sections=[
            _named(result, "Alarms", alarms),
            _named(result, "Leads", result.leads),
            _pairs(result),
            _silences(result),
            _looks(result),
            _method(result),
        ],
        document_hash=document_hash,
    )


def _chart(result: WatchResult, pairs: Sequence[WatchedPair], title: str, wide: bool = False) -> list[Figure]:
    pairs = [pair for pair in pairs if any(pair.curve)]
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
    caption = f"By week, up to 1,000. An alarm needs {result.line:g}, and no common cause."
    return [Figure(chart, title, caption * wide)]


def _wall_clock(time: str) -> float:
    """Charts are drawn in UTC."""
    return datetime.fromisoformat(f"{time[:10]}T00:00+00:00").timestamp()


def _title(result: WatchResult, pair: WatchedPair) -> str:
    return shorten_name(_direction(result, pair.leader, pair.follower), NAME_CHARACTERS)


def _named(result: WatchResult, title: str, named: Sequence[Alarm | Lead]) -> Section:
    blocks: list[Block] = []
    for one in named[::-1][:ALARMS_SHOWN]:
        last = (
            ("Since about", _day(result, one.since))
            if isinstance(one, Alarm)
            else ("What would settle it", one.needed)
        )
        own = [
            Paragraph(one.summary),
            Facts([("Raised", _day(result, one.raised)), last]),
            *_examples(result, one),
        ]
        blocks.append(Section(_direction(result, *names_of(one)), own))
    if len(named) > ALARMS_SHOWN:
        blocks.append(Paragraph(f"These are the latest {ALARMS_SHOWN}. result.json and firms.csv hold all."))
    return Section(title, blocks)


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
        "Evidence is against chance alone, and is building from 1. A lead follows its rival, but the "
        "cause is not shown. Where firms move together, the order is unknown. The shares are those of the "
        "last review. firms.csv lists every pair."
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
        # Release 0.2.0 only counted an update's alarms.
        earlier = result.alarms[raised : update.alarms] if update.number <= result.migrated else ()
        said = [
            f"Alarm: {_direction(result, *names)}." for names in (*map(names_of, earlier), *update.raised)
        ]
        said += [f"Lead: {_direction(result, *names)}." for names in update.leads]
        said += _changes(result, update)
        files = listing([shorten_name(source.name, 30) for source in update.sources], limit=2) or (
            "–" if update.files else "a data frame"
        )
        added = f"{sum(update.prices.rows.get(fate, 0) for fate in ('added', 'late')):,}"
        rows.append([str(update.number), _day(result, update.through), files, added, " ".join(said) or "–"])
        raised = update.alarms
    columns = ["Update", "Through", "Files", "New prices", "What changed"]
    return Section("Every update", [Table(columns, rows[::-1], searchable=True, text_columns=3)])


def _method(result: WatchResult) -> Section:
    # The first call holds its options in another order than result.json, from which a replay takes them.
    chosen = sorted((result.options["audit"] | result.options["reading"]).items())
    options = [("term", count(result.options["term"], "week")), *chosen]
    fixed = [(name.replace("_", " ").capitalize(), _spell(value)) for name, value in options]
    return Section(
        "How to read and check this",
        [
            Paragraph(
                "Each week, a leader's rises are scored as in an audit. The evidence is an e-value: the "
                "capital of a bettor who gains only if more rises are followed than the claim allows. One "
                "unit is staked over all the pairs and the whole term, so chance alone takes any pair to 20 "
                "in at most one term in twenty, however often one looks. An alarm needs that much, and a "
                "finding by an audit of all the prices so far. Any other pair that it names is a lead."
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
