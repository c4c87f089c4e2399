"""The words that an audit's views use for its outcomes, indices, markets and times."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime

from undercut.audit.methods import stored_method
from undercut.core.results.audit import AuditResult, MarketResult, PairStatus
from undercut.core.results.base import Flag, Outcome, Severity
from undercut.core.results.firms import Example
from undercut.core.text import duration
from undercut.panel.model import ALL
from undercut.report.document import Badge, Table, Tone
from undercut.report.formats import MISSING, shorten, shorten_name

NAME_CHARACTERS = 80
SENTENCE_CHARACTERS = 600
MAX_FLAGS = 12

TITLES: dict[Outcome, str] = {
    "certificate": "Certificate of Independent Action",
    "inconclusive": "Inconclusive Audit Report",
    "findings": "Audit Findings Report",
}
OUTCOMES: dict[Outcome, Badge] = {
    "findings": Badge("Findings", "alert"),
    "inconclusive": Badge("Inconclusive", "caution"),
    "certificate": Badge("Certificate", "good"),
}
STATUSES: dict[PairStatus, Badge] = {
    "finding": Badge("Finding", "alert"),
    "responsive": Badge("Responsive", "caution"),
    "clear": Badge("No finding", "good"),
    "untested": Badge("Not tested", "neutral"),
}
_SEVERITIES: dict[Severity, Tone] = {
    "critical": "alert",
    "high": "alert",
    "medium": "caution",
    "information": "neutral",
}

INDICES = {
    "follow_rate": (
        "Follow rate",
        "The share of the leader's price changes after which the follower moved the same way.",
    ),
    "median_latency_s": (
        "Median latency",
        "The typical wait between the leader's change and the follower's.",
    ),
    "ppi": (
        "Parallelism (PPI)",
        "How closely two sellers' price changes move together, from 0 (not at all) to 1 (in step).",
    ),
    "ratchet": ("Ratchet", "How much more readily rises are followed than cuts, from 0 to 1."),
    "lead": ("Lead", "Near 1 when the leader's changes predict the follower's, and not the reverse."),
    "reaction_speed": ("Reaction speed", "The median latency on a scale from 0 (a day) to 1 (at once)."),
    "floor_rigidity": ("Floor rigidity", "The share of the leader's cuts that the follower did not follow."),
    "null_significance": (
        "Null significance",
        "Near 1 when none of three simulated competitive markets shows as much parallelism.",
    ),
    "risk": ("Risk", "A weighted sum of six indices, from 0 to 1. A certificate needs less than 0.30."),
}
"""For each index: its name, and what it means."""
FAMILIAR = ("follow_rate", "median_latency_s", "ppi", "ratchet")
"""The indices that undercut-1 shows beside what chance gives."""


_LABELS = {name: title for name, (title, _) in INDICES.items()} | {
    "adf_leader": "Leader's stationarity (ADF)",
    "adf_follower": "Follower's stationarity (ADF)",
    "granger": "Leader predicts follower (Granger)",
    "granger_reverse": "Follower predicts leader (Granger)",
    "null_calibration": "Simulated competition",
    "beyond_competitive_nulls": "Beyond simulated competition",
    "conduct": "Following",
    "level": "Price level",
    "deviation_gain": "Profitable price cut",
    "profitable_deviation": "Profitable price cut",
}


def label(name: str) -> str:
    """A stored name such as "automated_agent", as words."""
    return _LABELS.get(name) or sentence(name.replace("_", " ")).removesuffix(".")


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}{'' if text.endswith('.') else '.'}"


def short(name: str) -> str:
    return shorten_name(name, NAME_CHARACTERS)


def name_of(result: AuditResult, seller: str) -> str:
    """The name to show for a seller or a firm."""
    return short(shown_labels(result).get(seller, seller))


def shown_labels(result: AuditResult) -> Mapping[str, str]:
    """A method that judges no firms names sellers by their ids in its sentences, so its tables do too."""
    return result.labels if result.scope else {}


def labelled(result: AuditResult, text: str, seller: str | None) -> str:
    """A stored sentence about `seller`, who is named as its subject or as an owner."""
    if seller is None or seller not in shown_labels(result):
        return text
    by_id, by_label = (
        rf"(^|, |^For | of ){re.escape(n)}(?='s|[ :])" for n in (seller, result.labels[seller])
    )
    if re.search(by_label, text):
        return text
    return re.sub(by_id, lambda match: match[1] + result.labels[seller], text, count=1)


def clip(text: str) -> str:
    """A sentence of a result, which may hold names of any length."""
    return shorten(text, SENTENCE_CHARACTERS)


def market_name(result: AuditResult, market: MarketResult | Example) -> str:
    """The product is named where it tells markets apart, or where the market has no name."""
    place = "" if market.market == ALL else short(market.market)
    if radius_km(result):
        place = f"Around {name_of(result, market.market)}"
    needless = market.product == ALL or (place and result.reading.products == 1)
    return " · ".join(filter(None, [place, "" if needless else short(market.product)])) or "All sellers"


def anchor(market: MarketResult) -> str:
    return f"market-{market.rank}"


def is_calibrated(result: AuditResult) -> bool:
    """Whether the method compares with chance and gives p-values, or gives a risk score."""
    return stored_method(result.method).calibrated


def radius_km(result: AuditResult) -> float | None:
    radius: float | None = result.options["audit"]["radius"]
    return radius


def is_period(time: str) -> bool:
    """Whether a stored time is a period's number rather than ISO 8601."""
    return time.removeprefix("-").isdigit()


def day(time: str) -> str:
    if is_period(time):
        return f"period {time}"
    moment = datetime.fromisoformat(time)
    return f"{moment.day} {moment:%B %Y}"


def span(start: str, end: str) -> str:
    if day(start) == day(end):
        return day(start)
    return f"periods {start} to {end}" if is_period(start) else f"{day(start)} to {day(end)}"


def wait(result: AuditResult, seconds: float | None) -> str:
    return MISSING if seconds is None else duration(seconds, is_period(result.start))


def first_of(sentences: Sequence[str], limit: int) -> list[str]:
    """At most `limit` lines; the last says where to find any that were left out."""
    if len(sentences) > limit:
        sentences = [*sentences[: limit - 1], f"{len(sentences) - limit + 1:,} more are in result.json."]
    return [clip(text) for text in sentences]


def cut_note(shown: int, total: int, file: str = "result.json") -> str:
    return f"The first {shown:,} of {total:,} are shown; {file} has them all." if total > shown else ""


def flag_table(flags: Sequence[Flag]) -> Table:
    gravest = sorted(flags, key=lambda flag: list(_SEVERITIES).index(flag.severity))[:MAX_FLAGS]
    rows = [
        (
            label(flag.name),
            Badge(label(flag.severity), _SEVERITIES[flag.severity]),
            clip(flag.summary),
        )
        for flag in gravest
    ]
    note = f"Only high and critical flags bar a certificate. {cut_note(MAX_FLAGS, len(flags))}"
    return Table(["Flag", "Severity", "What was seen"], rows, "Flags", note)
