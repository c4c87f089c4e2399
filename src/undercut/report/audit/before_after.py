"""The exhibit on an event: how pricing differed on either side of its date."""

from collections.abc import Callable, Sequence

from undercut.core.results.audit import AuditResult
from undercut.core.results.exhibits import BeforeAndAfter, ChangeMeasure, MeasureChange
from undercut.core.text import count, day, decimals, is_period
from undercut.report.audit.words import cut_note, name_of, unit_of, wait, zone_of
from undercut.report.document import Bullets, Paragraph, Section, Table
from undercut.report.formats import MISSING, listing, number, percent

MAX_FIRMS = 8
AT_ONE_HOUR = 0.8
"""With this concentration, rises can be said to come at their mean time of day."""

_LABELS: dict[ChangeMeasure, str] = {
    "changes_per_day": "Changes a {day}",
    "rises_per_day": "Rises a {day}",
    "rise_size": "Median rise",
    "rise_hour": "Mean time of rises",
    "rise_hour_concentration": "Bunching of rises in the day",
    "followed": "Rivals' rises followed",
    "followed_by_chance": "Followed by chance alone",
    "price": "Mean price",
    "margin": "Mean margin",
    "spread": "Spread of prices",
}


def _label(result: AuditResult, measure: ChangeMeasure) -> str:
    return _LABELS[measure].format(day="period" if is_period(result.start) else "day")


def _clock(hours: float) -> str:
    minutes = round(hours * 60) % (24 * 60)
    return f"{minutes // 60:02}:{minutes % 60:02}"


def _formats(one: MeasureChange) -> tuple[Callable[[float], str], Callable[[float], str]]:
    """For a level, and for a difference."""
    size = max(abs(one.before or 0), abs(one.after or 0))
    if one.measure == "rise_hour":
        return _clock, lambda hours: f"{number(hours, 1, signed=True)} h"
    if one.measure in ("followed", "followed_by_chance", "spread"):
        digits = 2 if one.measure == "spread" else 0
        return lambda share: percent(share, digits), lambda share: percent(share, digits, signed=True)
    digits = max(decimals(size) - (one.measure not in ("price", "margin")), 0)
    return lambda value: number(value, digits), lambda value: number(value, digits, signed=True)


def _row(result: AuditResult, one: MeasureChange, peers: bool) -> list[str]:
    level, difference = _formats(one)
    before, after = (MISSING if value is None else level(value) for value in (one.before, one.after))
    elsewhere, change = (
        MISSING if value is None else difference(value) for value in (one.peers_change, one.change)
    )
    interval = " to ".join(map(difference, one.ci)) if one.ci else MISSING
    clear = "Yes" if one.is_clear else "No" if one.ci else MISSING
    return [_label(result, one.measure), before, after, *[elsewhere] * peers, change, interval, clear]


def _table(result: AuditResult, event: BeforeAndAfter, firm: str | None, note: str = "") -> Table:
    own = sorted(
        (one for one in event.changes if one.firm == firm), key=lambda one: list(_LABELS).index(one.measure)
    )
    change = ["Change in peers", "Change beyond that"] if event.peers else ["Change"]
    return Table(
        ["Measure", "Before", "After", *change, "95% interval", "Excludes 0?"],
        [_row(result, one, bool(event.peers)) for one in own],
        "All firms" if firm is None else name_of(result, firm),
        note,
    )


def _title(event: BeforeAndAfter) -> str:
    return f"Before and after {day(event.date)}"


def _moved(result: AuditResult, changes: Sequence[MeasureChange]) -> str:
    """A measure can rise and yet fall behind its peers, so their change is given too."""
    parts = []
    for one in changes:
        level, difference = _formats(one)
        if one.before is not None and one.after is not None:
            peers = "" if one.peers_change is None else f" ({difference(one.peers_change)} in those markets)"
            label = _label(result, one.measure).lower()
            parts.append(f"{label} from {level(one.before)} to {level(one.after)}{peers}")
    return listing(parts, len(_LABELS))


def event_in_brief(result: AuditResult) -> Bullets:
    if not (event := result.exhibits.event):
        return Bullets([])
    whole = {one.measure: one for one in event.changes if one.firm is None}
    clear = [one for name, one in whole.items() if one.is_clear and not name.startswith("rise_hour")]
    against = "the untouched markets and " * bool(event.peers)
    if clear:
        said = [f"Changes beyond what {against}ordinary drift can explain: {_moved(result, clear)}."]
    elif any(one.ci for one in whole.values()):
        said = [
            f"No count, size, share or price is shown to have changed beyond what {against}ordinary drift "
            "can explain. A change that came later or slowly can pass for drift."
        ]
    else:
        said = ["The history is too short for intervals, so no change can be told from ordinary drift."]
    if (hour := whole.get("rise_hour")) and (bunched := whole.get("rise_hour_concentration")):
        sides = {"Before": (hour.before, bunched.before), "Afterwards": (hour.after, bunched.after)}
        said[0] += "".join(
            f" {side}, rises came at about {_clock(round(2 * time) / 2)} ({zone_of(result)})."
            for side, (time, concentration) in sides.items()
            if time is not None and (concentration or 0) >= AT_ONE_HOUR
        )
    return Bullets([*said, *event.warnings], _title(event))


def event_section(result: AuditResult) -> Section:
    if not (event := result.exhibits.event):
        return Section("", [])
    before, after = event.periods
    peers = f", against {count(event.peers, 'market')} that the event did not touch" * bool(event.peers)
    intro = (
        f"This compares {count(before, 'stretch', 'stretches')} of {wait(result, event.period_s)} before the "
        f"date with {after:,} from it on, in {count(event.markets, 'market')}{peers}. It decides nothing, "
        "and anything else that happened at the same time is part of the change. The intervals allow for "
        "measures that drift over time, and are not corrected for their number."
    )
    money = f" Amounts are in {unit}." if (unit := unit_of(result)) else ""
    note = f"Counts are for one outlet and product. The spread is a coefficient of variation.{money}"
    if any(one.measure.startswith("rise_hour") for one in event.changes):
        note += (
            f" Times are in {zone_of(result)}. Bunching runs from 0 (spread evenly) to 1 (all at one time)."
        )
    firms = list(dict.fromkeys(one.firm for one in event.changes if one.firm is not None))
    rest = cut_note(MAX_FIRMS, len(firms), "changes.csv")
    if event.firms_left_out:
        rest += f" {count(event.firms_left_out, 'smaller firm')} count only towards all firms."
    each = [_table(result, event, firm) for firm in firms[:MAX_FIRMS]] if len(firms) > 1 else []
    by_firm = Section("Firm by firm, largest first", [*[Paragraph(rest)] * bool(rest), *each], folded=True)
    blocks = Paragraph(intro), Bullets(event.warnings), _table(result, event, None, note), by_firm
    return Section(_title(event), blocks, anchor="event")
