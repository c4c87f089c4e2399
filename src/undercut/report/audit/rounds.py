"""The exhibit on rounds: what page one says of them, the league table, and a strip for each round."""

import math
from datetime import datetime
from statistics import median_low

from undercut.audit.timeline import DAY
from undercut.core.results.audit import AuditResult
from undercut.core.results.exhibits import AreaRounds, PriceRound, Standing
from undercut.core.text import count, is_period
from undercut.panel.model import ALL
from undercut.report.audit.firms.words import brief_day, timetable
from undercut.report.audit.prices import position, time_axis
from undercut.report.audit.words import capital, cut_note, name_of, radius_km, short, unit_of, wait, zone_of
from undercut.report.charts import Strip, strip_chart
from undercut.report.document import Block, Figure, Paragraph, Section, Table
from undercut.report.formats import MISSING, exact_digits, listing, number, percent, probability

TITLE = "Rounds of rises"
FEATURED_SHARE, FEATURED_FIRMS = 0.25, 3
"""Page one has the rounds if they take in this share of the prices, and usually this many firms."""
WHOLE_MARKET = 0.9
MAX_AREAS, MAX_LISTED_AREAS, MAX_ROUNDS, MAX_FIRMS, MAX_MARKETS = 3, 15, 20, 12, 12

NO_OFFENCE = "Rounds can arise without any agreement, for example from a common cost."
_UNKNOWN = "Not known"


def featured(result: AuditResult) -> AreaRounds | None:
    """The first area, if the market as a whole can be said to move in rounds."""
    if result.exhibits.in_rounds < FEATURED_SHARE:
        return None
    area = result.exhibits.rounds[0]
    joining = median_low(sum(firm.start is not None for firm in one.firms) for one in area.joined)
    return area if joining >= FEATURED_FIRMS else None


def headline(result: AuditResult, area: AreaRounds) -> str:
    said = "Prices rise in market-wide rounds" if area.share >= WHOLE_MARKET else "Prices rise in rounds"
    if area.timetable:
        return f"{said} that keep to a timetable: {timetable(area.timetable)}"
    if leader := area.leader:
        rounds = len(area.joined)
        part = f"all {rounds:,}" if leader.started == rounds else f"{leader.started:,} of {rounds:,}"
        if any(2 * led <= rounds for led in _other_counts(leader).values()):
            part += ", though who is first depends on that share"
        return f"{said}, and {_first_firm(result, area, leader)} in {part}"
    return f"{said}, and no firm is shown to lead them"


def _other_counts(leader: Standing) -> dict[str, int]:
    """The rounds that it led to other shares of its outlets, if those give it fewer."""
    counts = {"a tenth": leader.first_to_tenth, "half": leader.first_to_half}
    known = {share: led for share, led in counts.items() if led is not None}
    return known if any(led < leader.started for led in known.values()) else {}


def _first_firm(result: AuditResult, area: AreaRounds, leader: Standing) -> str:
    who = "the first large firm" if area.ranked_firms < area.firms else "the first"
    what = "its price" if leader.outlets == 1 else "a quarter of its outlets"
    return f"{name_of(result, leader.firm)} was {who} to raise {what}"


def _place(result: AuditResult, area: AreaRounds) -> str:
    """Empty for the whole of a file with one product."""
    first, *rest = map(short, area.markets)
    place = first
    if area.share == 1 or first == ALL:
        place = ""
    elif radius_km(result) and not result.options["audit"].get("area"):
        place = f"{first} and {count(len(rest), 'other group')} of outlets" if rest else first
    elif rest:
        named = [first, *rest[:2]]
        place = listing([*named, count(len(rest) - 2, "other market")] if rest[2:] else named)
    return " · ".join(filter(None, [place, short(area.product) * (result.reading.products > 1)]))


def summary(result: AuditResult, area: AreaRounds) -> str:
    rounds, place = area.joined, _place(result, area)
    fewest, most = min(one.jumped for one in rounds), max(one.jumped for one in rounds)
    joined = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    said = f"{count(len(rounds), 'round')} of large rises, each joined by {joined}"
    return f"{f'{place}: there' if place else 'There'} were {said} outlets. {_order(result, area)}"


def _order(result: AuditResult, area: AreaRounds) -> str:
    rounds, leader = area.joined, area.leader
    unordered = sum(one.starter is None for one in rounds)
    if area.timetable:
        when = f"{timetable(area.timetable)}{f' ({zone_of(result)})' * bool(area.timetable.time)}"
        same = f" In {count(unordered, 'round')}, the records cannot show who started." * bool(unordered)
        share = percent(area.timetable.share)
        return f"By size, {share} of the large rises came {when}, so no leader is named.{same}"
    if leader:
        own = f" The very first outlet to rise was its own in {leader.moved_first or 'none'}."
        others = [f"to {share} in {led or 'none'}" for share, led in _other_counts(leader).items()]
        depends = f" It was first {', and '.join(others)}." if others else ""
        return (
            f"{_first_firm(result, area, leader)} in {leader.started:,} of them, where chance would give "
            f"about {number(leader.chance, 1)}.{depends}{own * (area.outlets > area.firms)}"
        )
    if 2 * unordered > len(rounds):
        return f"In {unordered:,} of them the records cannot show who started, so no leader is named."
    return "No firm started so many of them that chance is ruled out for a firm of its size."


def league_table(result: AuditResult, area: AreaRounds) -> Table:
    ranked = [one for one in area.standings if one.p is not None][:MAX_FIRMS]
    rows = [
        [
            name_of(result, one.firm),
            *(f"{figure:,}" for figure in (one.outlets, one.rounds, one.started)),
            number(one.chance, 1),
            _behind(result, area, one),
            f"{one.moved_first:,}",
            probability(one.p),
        ]
        for one in ranked
    ]
    note = (
        "A firm has joined a round once a quarter of its outlets have risen, and the first of these firms to "
        "do so is said to start it. “By chance” is generous to each firm, so its sum can exceed the rounds. "
        "“First outlet” counts the rounds in which the very first outlet was its own."
    )
    if small := area.firms - area.ranked_firms:
        note += f" Left out: {count(small, 'small firm')} with under a tenth of the largest firm's outlets."
    note += f" {cut_note(len(rows), area.ranked_firms, 'leaders.csv')}"
    columns = [
        "Firm",
        "Outlets",
        "Joined",
        "Started",
        "By chance",
        "Usually behind",
        "First outlet",
        "Corrected p",
    ]
    return Table(columns, rows, f"Who started the {count(len(area.joined), 'round')}", note.strip())


def _behind(result: AuditResult, area: AreaRounds, one: Standing) -> str:
    """Less than a step of the records is no delay."""
    if one.median_behind_s is None:
        return MISSING
    if one.median_behind_s <= area.resolution_s / 2:
        return "0"
    days = one.median_behind_s / DAY
    return (
        f"{days:.1f} days" if days >= 2 and not is_period(result.start) else wait(result, one.median_behind_s)
    )


def _numbered(area: AreaRounds) -> list[tuple[int, PriceRound]]:
    return list(enumerate(area.rounds, 1))


def _round_table(result: AuditResult, area: AreaRounds) -> Table:
    def name(firm: str | None) -> str:
        return _UNKNOWN if firm is None else name_of(result, firm)

    digits = exact_digits([one.price for one in area.rounds])
    rows = [
        [
            f"{at:,}",
            capital(brief_day(one.middle)),
            name(one.starter),
            name(one.first_mover),
            "Failed" if one.failed else "Yes" if one.held else "No",
            f"{one.jumped:,} of {one.outlets:,}",
            number(one.price, digits),
        ]
        for at, one in _numbered(area)[-MAX_ROUNDS:]
    ]
    note = (
        "The middle is when half of the round's outlets had risen. It held if most of them kept half of the "
        f"rise for {wait(result, _rounded(area.held_s))}. Outlets are counted only while they were on record."
    )
    if len(area.joined) < len(area.rounds):
        note += " A failed round was withdrawn before rivals joined, and is not counted elsewhere."
    if len(rows) < len(area.rounds):
        note += f" The last {len(rows)} are shown; rounds.csv has all {len(area.rounds):,}."
    price = f"Commonest new price{f' ({unit})' if (unit := unit_of(result)) else ''}"
    columns = ["Round", "Middle", "Started by", "First outlet", "Held?", "Outlets that rose", price]
    return Table(columns, rows, "Round by round", note, text_columns=5)


def _rounded(seconds: float) -> float:
    unit = DAY if seconds >= 2 * DAY else 60
    return max(round(seconds / unit), 1) * unit


def strips(result: AuditResult, area: AreaRounds) -> list[Figure]:
    """For the latest rounds, which are those that keep each outlet's time."""
    figures = []
    for at, one in _numbered(area):
        first, scale = position(one.first), DAY if is_period(one.first) else 1
        rows = [
            Strip(
                name_of(result, firm.firm),
                [first + seconds / scale for seconds in firm.jumps_s],
                first + _between(one.first, firm.start) if firm.start else None,
            )
            for firm in one.firms
            if firm.jumps_s
        ]
        if rows:
            axis = time_axis(one.first, f"Time ({zone_of(result)})")
            chart = strip_chart(rows, axis, "An outlet rises", "A quarter have risen")
            figures.append(Figure(chart, f"Round {at:,}, around {brief_day(one.middle)}"))
    return figures


def _between(first: str, later: str) -> float:
    if is_period(first):
        return int(later) - int(first)
    return (datetime.fromisoformat(later) - datetime.fromisoformat(first)).total_seconds()


def _area_blocks(result: AuditResult, area: AreaRounds, charted: bool) -> list[Block]:
    least = math.floor(1000 * area.least_jump) / 10
    scope = (
        f"A large rise is one of {least:g}% or more. An outlet counts for its first in each round, even if "
        f"it withdrew that and rose again. Rises over about {wait(result, _rounded(area.cycle_s / 2))} from "
        "a round's middle are left out. "
        f"The {area.outlets:,} outlets belong to {count(area.firms, 'firm')}"
    )
    scope += ", and may include some that have no rival within the radius." if radius_km(result) else "."
    if len(area.markets) > 1 and area.share < 1:
        scope += (
            f" Pooled because they move together: {listing(list(map(short, area.markets)), MAX_MARKETS)}."
        )
    charts = strips(result, area) if charted else []
    if len(charts) < len(area.joined) and charts:
        scope += f" The last {len(charts)} rounds are drawn."
    return [Paragraph(f"{summary(result, area)} {scope}"), _round_table(result, area), *charts]


def rounds_section(result: AuditResult, charted_areas: int = 1) -> Section:
    """Page one has the featured area's league table."""
    areas, on_page_one = result.exhibits.rounds, featured(result)
    blocks: list[Block] = []
    for at, area in enumerate(areas[:MAX_AREAS]):
        said, *rest = _area_blocks(result, area, at < charted_areas)
        own = [said, *([] if area is on_page_one else [league_table(result, area)]), *rest]
        title = _place(result, area) or "All sellers"
        blocks += [Section(title, own, folded=at > 0)] if len(areas) > 1 else own
    if rest_of_areas := areas[MAX_AREAS:]:
        rows = [
            [_place(result, one), _who(result, one), f"{one.outlets:,}", f"{len(one.joined):,}"]
            for one in rest_of_areas[:MAX_LISTED_AREAS]
        ]
        note = cut_note(len(rows), len(rest_of_areas), "rounds.csv")
        table = Table(["Area", "Leader", "Outlets", "Rounds"], rows, note=note, text_columns=2)
        blocks.append(Section("Other areas that move in rounds", [table], folded=True))
    if blocks:
        left_out = result.exhibits.areas_left_out
        unseen = f" To keep the result small, {count(left_out, 'smaller area')} went unsearched." * bool(
            left_out
        )
        blocks.insert(0, Paragraph(f"This describes the prices, and decides nothing. {NO_OFFENCE}{unseen}"))
    return Section(TITLE, blocks, anchor="rounds")


def _who(result: AuditResult, area: AreaRounds) -> str:
    if area.timetable:
        return f"None: {timetable(area.timetable)}"
    return name_of(result, area.leader.firm) if area.leader else "None shown"
