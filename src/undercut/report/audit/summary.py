"""An audit's first page: the outcome, its reasons, what it covers, its limits and its hashes."""

from collections import Counter
from datetime import datetime

from undercut.audit.methods import stored_method
from undercut.core.results.audit import AuditResult
from undercut.core.results.base import Reading
from undercut.core.text import count
from undercut.panel.model import ALL
from undercut.report.audit.words import (
    clip,
    first_of,
    is_period,
    name_of,
    radius_km,
    short,
    shown_labels,
    span,
    wait,
)
from undercut.report.document import Block, Bullets, Cell, Code, Facts, Paragraph, Tiles
from undercut.report.formats import listing, number, percent

MAX_REASONS = 8
MAX_NEEDS = 3
MAX_NOTES = 3
NAMES_CHARACTERS = 220

_VERDICTS = {
    "certificate": (
        "The tests that these data allow found nothing that independent pricing does not explain. That holds "
        "only for the sellers, period and tests named here, and this certificate has no legal force."
    ),
    "inconclusive": (
        "The data are not enough to decide{where}. {tests} missing evidence earns no certificate. This is "
        "no mark against any seller."
    ),
    "findings": (
        "The audit found pricing that calls for an explanation{where}. A finding describes prices or how "
        "they were set. It does not establish an agreement or an offence, and may have an innocent cause."
    ),
}


def verdict(result: AuditResult) -> str:
    affected = sum(market.outcome == result.outcome for market in result.markets)
    several = len(result.markets) > 1 and affected > 0
    tested = any(market.coverage.pairs_tested or market.level_tested for market in result.markets)
    return _VERDICTS[result.outcome].format(
        where=f" in {affected:,} of {len(result.markets):,} markets" if several else "",
        tests="The tests that could run gave no finding, but"
        if tested
        else "Neither following nor the price level could be tested, and",
    )


def outcome_blocks(result: AuditResult) -> list[Block]:
    return [*_tally(result), *reasons(result)]


def scope_blocks(result: AuditResult, document_hash: str) -> list[Block]:
    misses = stored_method(result.method).known_misses
    return [
        Facts(scope(result), "What this covers"),
        Bullets([*filter(None, [misses]), *result.limits, *first_of(result.notes, MAX_NOTES)], "Limits"),
        hashes(result, document_hash),
    ]


def hashes(result: AuditResult, document_hash: str) -> Facts:
    return Facts([("Document hash", Code(document_hash)), ("Input hash", Code(result.input_hash))])


def _tally(result: AuditResult) -> list[Block]:
    if len(result.markets) == 1:
        return []
    outcomes = Counter(market.outcome for market in result.markets)
    tiles = [
        (f"{len(result.markets):,}", "markets"),
        (f"{outcomes['findings']:,}", "with findings"),
        (f"{outcomes['inconclusive']:,}", "inconclusive"),
        (f"{outcomes['certificate']:,}", "with a certificate"),
    ]
    return [Tiles(tiles), *(Paragraph(text) for text in by_chance(result))]


def by_chance(result: AuditResult) -> list[str]:
    """Among many markets, some findings are expected even if all sellers compete."""
    expected = result.expected_false_findings
    if not expected or len(result.markets) == 1 or result.outcome != "findings":
        return []
    found = sum(market.outcome == "findings" for market in result.markets)
    return [
        "If every market were competitive, chance alone would still give findings in up to "
        f"{number(expected, 2 if expected < 1 else 1)} markets out of {len(result.markets):,}, on average."
        + (" This audit found no more than that." if found <= expected else "")
    ]


def reasons(result: AuditResult) -> list[Bullets]:
    """Why this outcome, and the data that most markets still need."""
    needs = Counter(need for market in result.markets for need in market.needed)
    wanted = [clip(need) for need, _ in needs.most_common(MAX_NEEDS) if result.outcome == "inconclusive"]
    return [Bullets(first_of(result.reasons, MAX_REASONS), "Why"), Bullets(wanted, "What would settle it")]


def scope(result: AuditResult) -> list[tuple[str, Cell]]:
    labels = shown_labels(result)
    sellers = {labels.get(seller, seller) for market in result.markets for seller in market.sellers}
    rows = {
        "Client": result.client and f"{name_of(result, result.client)}; only its own pairs were audited",
        # A file of aggregates has one series for each market, under the market's name.
        "Sellers": None
        if all(one.sellers == (one.market,) for one in result.markets)
        else some_names(sellers),
        "Markets": _markets(result),
        "Products": some_names({market.product for market in result.markets} - {ALL}),
        "Period": period(result),
        "Responses to rivals": _responses(result),
        "Price level": level_scope(result),
        "Data": _data(result.reading),
    }
    return [(name, value) for name, value in rows.items() if value]


def some_names(names: set[str]) -> str:
    """All of them if they fit a line or two; otherwise a count and the first few."""
    first = [short(name) for name in sorted(names)[:NAMES_CHARACTERS]]
    fit = max(
        (n for n in range(1, len(first) + 1) if len(", ".join(first[:n])) <= NAMES_CHARACTERS), default=0
    )
    return (
        listing(first, fit)
        if fit == len(names)
        else f"{len(names):,}, among them {listing(first[: min(fit, 3)])}"
    )


def period(result: AuditResult) -> str:
    text = span(result.start, result.end)
    if is_period(result.start):
        return text.capitalize()
    zone = result.options.get("reading", {}).get("timezone", "")
    return f"{text} ({zone if '/' in zone else datetime.fromisoformat(result.end).tzname()})"


def _data(reading: Reading) -> str:
    dropped = [f"{reason} ({rows:,})" for reason, rows in Counter(reading.dropped).most_common()]
    text = f"{count(reading.rows_read, 'row')} read, {count(reading.rows_kept, 'price')} kept."
    if dropped:
        text += f" Dropped: {listing(dropped, 3)}."
    if reading.warnings:
        text += f" Reading the input raised {count(len(reading.warnings), 'warning')}."
    return text


def _markets(result: AuditResult) -> str:
    if radius := radius_km(result):
        return f"One around each seller, taking in its rivals within {radius:g} km"
    return some_names({market.market for market in result.markets} - {ALL})


def _responses(result: AuditResult) -> str:
    coverages = [market.coverage for market in result.markets]
    pairs, tested = sum(one.pairs for one in coverages), sum(one.pairs_tested for one in coverages)
    if not pairs:
        return "Not tested: no market has two rival sellers."
    text = f"{'Tested for' if tested else 'Not tested:'} {tested:,} of {pairs:,} leader–follower pairs."
    detectable = [one.detectable_excess for one in coverages if one.detectable_excess is not None]
    # A single market's reasons give its own smallest effect.
    if result.outcome == "certificate" and detectable and len(coverages) > 1:
        text += (
            f" Copying {percent(max(detectable))} of a rival's rises would usually have shown in any of them."
        )
    if (coarsest := max(one.resolution_s or 0 for one in coverages)) > 1:
        text += f" Reactions quicker than {wait(result, coarsest)} may not show in these records."
    return text


def level_scope(result: AuditResult) -> str:
    levels = [market.level for market in result.markets if market.level_tested]
    if not levels and any(market.level.course for market in result.markets):
        return "Only searched for shifts. Prices that were high throughout would not have been noticed."
    if not levels:
        return "Not tested. Prices that are high but steady would not have been noticed."
    ways = {
        "against a reference period": any(level.reference for level in levels),
        "against peer markets": any(level.peers for level in levels),
        "for a profitable price cut": any(level.deviations for level in levels),
    }
    text = f"Tested {listing([way for way, used in ways.items() if used])}"
    if untested := len(result.markets) - len(levels):
        return f"{text} in {count(len(levels), 'market')}. Not tested in the other {untested:,}."
    return f"{text}."
