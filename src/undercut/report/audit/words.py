"""The words that an audit's views use for its outcomes, indices, markets and times."""

from collections.abc import Container, Mapping, Sequence
from datetime import datetime

from undercut.core.messages import Option
from undercut.core.results.audit import AuditResult, MarketResult
from undercut.core.results.base import Outcome
from undercut.core.results.firms import Example, PriceRule
from undercut.core.results.markets import PairResult, PairStatus
from undercut.core.text import day, duration, is_period
from undercut.panel.model import ALL
from undercut.report.document import Badge, Cell, Code, Link
from undercut.report.formats import MISSING, shorten, shorten_name

NAME_CHARACTERS = 80
SENTENCE_CHARACTERS = 600

VERIFY_COMMAND = Code("undercut verify FOLDER")
REPLAY_COMMAND = Code(f"{VERIFY_COMMAND.text} {Option('replay').flag} FILE...")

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
MARKETS_WITH: dict[Outcome, str] = {
    "findings": "with findings",
    "inconclusive": "inconclusive",
    "certificate": "with a certificate",
}
"""What follows a count of markets."""
STATUSES: dict[PairStatus, Badge] = {
    "finding": Badge("Finding", "alert"),
    "responsive": Badge("Responsive", "caution"),
    "clear": Badge("No finding", "good"),
    "untested": Badge("Not tested", "neutral"),
}
"""For a pair of sellers or a single test, the gravest first. Pairs of firms have a table of their own."""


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


_LABELS = {name: title for name, (title, _) in INDICES.items()} | {
    "adf_leader": "Leader's stationarity (ADF)",
    "adf_follower": "Follower's stationarity (ADF)",
    "granger": "Leader predicts follower (Granger)",
    "granger_reverse": "Follower predicts leader (Granger)",
    "null_calibration": "Simulated competition",
    "beyond_competitive_nulls": "Beyond simulated competition",
    "conduct": "Following",
    "copying": "Following most rises",
    "level": "Price level",
    "deviation_gain": "Profitable price cut",
    "profitable_deviation": "Profitable price cut",
}


def label(name: str) -> str:
    """A stored name such as "automated_agent", as words."""
    return _LABELS.get(name) or capital(name.replace("_", " "))


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def sentence(text: str) -> str:
    """Some stored reasons are bare phrases, with no capital or full stop."""
    return f"{capital(text.removesuffix('.'))}."


def short(name: str) -> str:
    return shorten_name(name, NAME_CHARACTERS)


def name_of(result: AuditResult, seller: str) -> str:
    """The name to show for a seller or a firm."""
    return short(shown_labels(result).get(seller, seller))


def shown_labels(result: AuditResult) -> Mapping[str, str]:
    """A method that judges no firms names sellers by their ids in its sentences, so its tables do too."""
    return result.labels if result.scope else {}


def clip(text: str) -> str:
    """A sentence of a result, which may hold names of any length."""
    return shorten(text, SENTENCE_CHARACTERS)


def market_name(
    result: AuditResult, market: MarketResult | Example | PriceRule, around: str = "Around "
) -> str:
    """The product is named where it tells markets apart, or where the market has no name."""
    place = "" if market.market == ALL else short(market.market)
    if radius_km(result):
        place = around + name_of(result, market.market)
    needless = market.product == ALL or (place and result.reading.products == 1)
    return " · ".join(filter(None, [place, "" if needless else short(market.product)])) or "All sellers"


def anchor(market: MarketResult) -> str:
    return f"market-{market.rank}"


def market_link(result: AuditResult, market: MarketResult, anchors: Container[str]) -> Cell:
    """The market's name, as a link if its section is among `anchors`."""
    name = market_name(result, market)
    return Link(name, anchor(market)) if anchor(market) in anchors else name


def by_evidence(pairs: Sequence[PairResult]) -> list[PairResult]:
    def strength(pair: PairResult) -> tuple[float, ...]:
        excess = pair.conduct.excess.estimate if pair.conduct and pair.conduct.excess else 0
        return list(STATUSES).index(pair.status), -(pair.indices.risk or 0), pair.smallest_q or 1, -excess

    return sorted(pairs, key=strength)


def radius_km(result: AuditResult) -> float | None:
    radius: float | None = result.options["audit"]["radius"]
    return radius


def unit_of(result: AuditResult) -> str:
    """Of the prices, if the user gave one."""
    unit: str = result.options["audit"].get("unit") or ""
    return unit


def price_title(result: AuditResult) -> str:
    return f"Price ({unit})" if (unit := unit_of(result)) else "Price"


def zone_of(result: AuditResult) -> str:
    if is_period(result.start):
        return ""
    zone: str = result.options.get("reading", {}).get("timezone", "")
    return zone if "/" in zone else str(datetime.fromisoformat(result.end).tzname())


def item_noun(result: AuditResult) -> str:
    """What one product in one market is called."""
    return "neighbourhood" if radius_km(result) else "item"


def item_meaning(result: AuditResult) -> str:
    if not (radius := radius_km(result)):
        return "a product in a market"
    each = ", counted once for each product" * (result.reading.products > 1)
    return f"one outlet with its rivals within {radius:g} km{each}"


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
