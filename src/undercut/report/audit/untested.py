"""Everything that could not be tested, gathered by cause."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache

from undercut.core.results.audit import AuditResult, MarketResult
from undercut.core.text import count
from undercut.report.audit.words import clip, cut_note, is_calibrated, label, labelled, market_name, sentence
from undercut.report.document import Paragraph, Section, Table
from undercut.report.formats import listing

MAX_CAUSES = 25
AAC_ONLY = {"lead", "null_significance", "risk"}


def untested_section(result: AuditResult) -> Section:
    # Reasons that differ only in their counts are one cause, and the first stands for them all.
    cause = cache(lambda reason: re.sub(r"\d[\d,.]*", "0", reason))
    skipped = {"status"} | (AAC_ONLY if is_calibrated(result) else set())
    reasons: dict[str, dict[str, None]] = defaultdict(dict)
    tests: dict[str, dict[str, None]] = defaultdict(dict)
    places: dict[str, dict[int, MarketResult]] = defaultdict(dict)
    pairs: dict[str, set[tuple[int, int]]] = defaultdict(set)
    for place, market in enumerate(result.markets):
        for test, reason, pair in _gaps(market, skipped):
            key = cause(reason)
            reasons[key][reason] = tests[key][test] = None
            places[key][place] = market
            if pair is not None:
                pairs[key].add((place, pair))
    rows = [
        (
            listing(list(dict.fromkeys(map(label, tests[key]))), 9),
            f"{'For example: ' if len(reasons[key]) > 1 else ''}{_first(result, reasons[key], places[key])}",
            _where(result, list(places[key].values()), len(pairs[key])),
        )
        for key in sorted(places, key=lambda key: -len(places[key]))[:MAX_CAUSES]
    ]
    intro = "None of these counts as passed." if rows else "Every test of this method ran."
    table = Table(
        ["Test or figure", "Why not, or what it needs", "Where"], rows, note=cut_note(MAX_CAUSES, len(places))
    )
    return Section("What could not be tested", [Paragraph(intro), table])


def _first(result: AuditResult, reasons: Iterable[str], markets: Mapping[int, MarketResult]) -> str:
    """The first reason comes from the first market, and may open with the name of one of its sellers."""
    reason, sellers = next(iter(reasons)), next(iter(markets.values())).sellers
    named = (labelled(result, reason, seller) for seller in sorted(sellers, key=len, reverse=True))
    return clip(sentence(next((text for text in named if text != reason), reason)))


def _gaps(market: MarketResult, skipped: set[str]) -> list[tuple[str, str, int | None]]:
    """Each test that did not run, why, and the position of the pair that it concerns."""
    gaps: list[tuple[str, str, int | None]] = [
        (name, why, None) for name, why in market.level.reasons.items()
    ]
    for index, pair in enumerate(market.pairs):
        gaps += [(check.name, check.reason, index) for check in pair.checks if check.reason]
        gaps += [(name, why, index) for name, why in pair.reasons.items() if name not in skipped]
    # A market's own list also counts its pairs' reasons.
    listed = tuple({why for _, why, _ in gaps})
    return gaps + [(gap.test, gap.reason, None) for gap in market.untested if not gap.reason.endswith(listed)]


def _where(result: AuditResult, markets: list[MarketResult], pairs: int) -> str:
    if len(result.markets) == 1:
        return count(pairs, "pair") if pairs else "Whole market"
    where = market_name(result, markets[0]) if len(markets) == 1 else count(len(markets), "market")
    return f"{count(pairs, 'pair')} in {where}" if pairs else where
