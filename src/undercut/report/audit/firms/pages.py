"""The order of the report, and how much detail each format has room for."""

from collections.abc import Collection, Container, Sequence
from dataclasses import replace
from typing import NamedTuple

from undercut.audit.methods import stored_method
from undercut.core.results.audit import AuditResult, MarketResult
from undercut.core.results.firms import PriceRule
from undercut.panel.model import Panel
from undercut.report.audit import appendix, overview, rounds
from undercut.report.audit.before_after import event_in_brief, event_section
from undercut.report.audit.firms import answer, ranking, words
from undercut.report.audit.firms.level import dated_steps, event_study, vendors_section
from undercut.report.audit.firms.market import market_groups, market_section, market_table
from undercut.report.audit.firms.pair import pair_section, tests_table, timeline
from undercut.report.audit.firms.rule import other_rules, rule_chart, rule_of
from undercut.report.audit.harm import harm_in_brief, harm_section
from undercut.report.audit.prices import ChartedPrices
from undercut.report.audit.sellers import sellers_section
from undercut.report.audit.words import capital, first_of, item_meaning, item_noun, sentence
from undercut.report.document import Block, Bullets, Document, Facts, Figure, Grid, Paragraph, Section


class Room(NamedTuple):
    pairs: int
    listed_pairs: int
    charted_markets: int
    quoted_markets: int
    """How far down the ranking a finding on the price level is still quoted."""


ROOM = {"html": Room(15, 5_000, 4, 100), "pdf": Room(6, 25, 2, 10)}
CHARTED_EXAMPLES = 6
CLOSEST_PAIRS = 2
"""Shown where no pair bars a certificate."""
SMALL_GRID_PAIRS = 30
MAX_NOTES = 5
FEW_MARKETS = 10

_TERMS = [
    ("Firm", "An owner with all its outlets, or a seller with no owner."),
    ("Chance", "How often the follower seems to answer at the same times of other weeks."),
    (
        "Share followed",
        "Of the leader's rises that chance would leave unanswered, the share that the follower answered. "
        "Rises that end a promotion are left out, and a move made in many outlets counts about once.",
    ),
    (
        "In step",
        "The share of the leader's rises, by size, that the follower matched within stretches of the length "
        "stated. A large rise counts for more than a small one. Rises on a "
        "shared timetable or in a market-wide round count too.",
    ),
    (
        "Pricing rule",
        "A formula on rivals' prices that gives a firm's own. If it is stated for only some places or dates, "
        "those were chosen because it fits there, and it says nothing of the others.",
    ),
    (
        "At most",
        "The upper limit of the share followed, at any delay up to the one stated, in the whole history and "
        "in its last stretch. It is rounded up.",
    ),
    (
        "Last stretch",
        "About the last quarter of the leader's rises, or more in a short history. Following that began only "
        "near its end may not show.",
    ),
]


def documents(
    result: AuditResult, panel: Panel, document_hash: str, formats: Collection[str], events_note: str = ""
) -> dict[str, Document]:
    """The report for each format."""
    most = max(ROOM[name] for name in formats)
    ranked, positions = result.ranked(), _pairs_that_matter(result)
    examples = [one for at in positions[: most.pairs] for one in result.firms[at].examples]
    prices = ChartedPrices(panel, result, ranked[: most.charted_markets], examples)
    pairs = [
        pair_section(result, at, prices, _drawn_first(result, at), charted=place < CHARTED_EXAMPLES)
        for place, at in enumerate(positions[: most.pairs])
    ]
    charted = [market_section(result, market, prices) for market in ranked[: most.charted_markets]]
    places = overview.map_figures(result)
    decided = sellers_section(result)
    back = [
        scope_section(result),
        _appendix(result, positions[: ROOM["pdf"].listed_pairs], document_hash, events_note),
    ]
    headline, verdict = answer.answer(result)
    vendors = vendors_section(result.vendors, chart=not answer.vendors_decide(result))
    # Whatever decided the outcome comes first.
    levels_first = answer.other_findings(result) and not any(one.status == "finding" for one in result.firms)
    exhibits, reports = exhibit_sections(result), {}
    for name in formats:
        room, on_screen = ROOM[name], name == "html"
        shown = pairs[: room.pairs]
        anchors = {section.anchor for section in shown}
        summary, displaced = first_page(result, anchors, document_hash)
        ranks = _ranking_section(result, room, anchors, displaced, on_screen)
        firms = [_pairs_section(shown, len(positions)), ranks]
        markets = [_markets_section(result, ranked, charted, places, room, on_screen), decided]
        evidence = [vendors, *(markets + firms if levels_first else firms + markets)]
        first = result.outcome == "inconclusive" and (rounds.featured(result) or result.exhibits.event)
        sections = [*(exhibits + evidence if first else evidence + exhibits), *back]
        document = overview.document(result, verdict, summary, sections, document_hash, headline)
        reports[name] = replace(document, subtitle=answer.subtitle(result))
    return reports


def exhibit_sections(result: AuditResult) -> list[Section]:
    return [rounds.rounds_section(result), event_section(result), harm_section(result)]


def exhibits_in_brief(result: AuditResult) -> list[Block]:
    """For page one and the terminal. An inconclusive audit's verdict has already described the rounds."""
    blocks: list[Block] = [harm_in_brief(result), event_in_brief(result)]
    if not (area := rounds.featured(result)):
        return blocks
    said = Bullets([rounds.summary(result, area)] * (result.outcome != "inconclusive"), rounds.TITLE)
    return [said, rounds.league_table(result, area), *blocks]


def _pairs_that_matter(result: AuditResult) -> list[int]:
    """Their positions in `firms`, which is ranked."""
    barred = any(pair.bars_certificate for pair in result.firms)
    return words.leading(result.firms)[: None if barred else CLOSEST_PAIRS]


def _rounds_lead(result: AuditResult) -> bool:
    """They take the place of a rule's chart on page one, unless following is a finding."""
    return rounds.featured(result) is not None and not words.with_status(result, "finding")


def _opening_rule(result: AuditResult) -> PriceRule | None:
    return (
        result.rules[0]
        if result.rules and not (answer.vendors_decide(result) or _rounds_lead(result))
        else None
    )


def _opening_timeline(result: AuditResult) -> list[Figure]:
    """Among few firms, page one has room for the first pair's timeline, unless it shows a rule."""
    barring = sum(pair.bars_certificate for pair in result.firms)
    small_grid = barring == 1 and ranking.FEW_PAIRS < len(result.firms) <= SMALL_GRID_PAIRS
    if not (small_grid or (barring and len(result.firms) <= 2)):
        return []
    if (
        result.rules
        or rounds.featured(result)
        or words.shows_in_step(result.firms[0])
        or answer.vendors_decide(result)
    ):
        return []
    leader, follower = words.names(result, result.firms[0])
    return timeline(result, result.firms[0], f"Timeline: how {follower} responds to {leader}")


def _drawn_first(result: AuditResult, at: int) -> set[str]:
    """Which of a pair's charts page one has."""
    if (rule := _opening_rule(result)) and rule is rule_of(result, result.firms[at]):
        return {"rule"}
    return {"timeline"} if at == 0 and _opening_timeline(result) else set()


def _limits_on_page_one(result: AuditResult) -> bool:
    """A certificate is shown to others on its own, so its limits go with it even where room is short."""
    return result.outcome == "certificate" or len(result.firms) <= ranking.FEW_PAIRS


def first_page(
    result: AuditResult, anchors: Container[str], document_hash: str
) -> tuple[list[Block], list[Block]]:
    """Its blocks, and the grid of all pairs if a rule's chart or the rounds have taken its place."""
    limits = [Paragraph(f"Limits. {' '.join(result.limits)}", small=True)]
    rule, pairs = _opening_rule(result), ranking.pictures(result, anchors)
    chart, reasons = rule_chart(result, rule), answer.reasons(result)
    displaced: list[Block] = [
        block for block in pairs if (chart or rounds.featured(result)) and isinstance(block, Grid)
    ]
    kept = [block for block in pairs if block not in displaced]
    pictures: list[Block] = [*chart, *kept, *_opening_timeline(result)]
    if result.outcome != "inconclusive" or not _rounds_lead(result):
        pictures.insert(0, answer.tiles(result))
    if answer.vendors_decide(result) and result.vendors:
        pictures = [*event_study(result.vendors)]
    rules = other_rules(result, rule if chart else None, reasons)
    blocks: list[Block] = [
        Bullets([*filter(None, [stored_method(result.method).known_misses])]),
        *exhibits_in_brief(result),
        *pictures,
        *reasons,
        *([] if _rounds_lead(result) else [rules]),
        Facts([*answer.main_scope(result), *overview.hashes(result, document_hash).rows], "What this covers"),
        *(limits if _limits_on_page_one(result) else []),
    ]
    return blocks, [*displaced, *([rules] if _rounds_lead(result) else [])]


def _pairs_section(shown: Sequence[Section], total: int) -> Section:
    blocks: list[Block] = [
        replace(section, folded=place >= CLOSEST_PAIRS) for place, section in enumerate(shown)
    ]
    if len(shown) < total:
        rest = f"These are the first {len(shown)} in the ranking of the pairs that bar a certificate."
        blocks.insert(0, Paragraph(f"{rest} result.json has the timelines and examples of the others."))
    return Section("The evidence, pair by pair", blocks)


def _ranking_section(
    result: AuditResult, room: Room, anchors: Container[str], grid: Sequence[Block], on_screen: bool
) -> Section:
    if len(result.firms) <= ranking.FEW_PAIRS:
        return Section("Pricing rules", grid)
    searchable = on_screen and len(result.firms) > ROOM["pdf"].listed_pairs
    table = ranking.leading_pairs(result, room.listed_pairs, anchors, fold=not searchable)
    return Section(
        "Pairs of firms, ranked", [*grid, replace(table, title="The ranking", searchable=searchable)]
    )


def _markets_section(
    result: AuditResult,
    ranked: list[MarketResult],
    charted: Sequence[Section],
    places: Sequence[Block],
    room: Room,
    on_screen: bool,
) -> Section:
    if len(ranked) == 1:
        return replace(charted[0], title="The market", badge=None)
    cases = list(charted[: room.charted_markets])
    for market in ranked[len(cases) : room.quoted_markets]:
        own_finding = any(flag.is_finding and not flag.rival and flag.p is not None for flag in market.flags)
        if own_finding or (on_screen and len(ranked) <= FEW_MARKETS):
            cases.append(market_section(result, market, None))
    anchors = {case.anchor for case in cases}
    if len(ranked) <= FEW_MARKETS:
        blocks: list[Block] = [market_table(result, ranked, anchors)]
    else:
        blocks = [market_groups(result)]
        if on_screen:
            listed, keywords = overview.within_budget(result, ranked)
            table = replace(market_table(result, listed, anchors), searchable=True, keywords=keywords)
            blocks.append(Section(f"Find any of the {len(listed):,} markets", [table], folded=True))
    folded = [replace(case, folded=place > 0) for place, case in enumerate(cases)]
    return Section("Markets", [*blocks, *places, *folded, dated_steps(result, on_screen)])


def scope_section(result: AuditResult) -> Section:
    results = [(status.badge.text, status.meaning) for status in words.tally(result.firms)]
    blocks: list[Block] = [
        Facts(answer.further_scope(result)),
        Bullets([] if _limits_on_page_one(result) else result.limits, "Limits"),
        Bullets([] if answer.notes_on_page_one(result) else first_of(result.notes, MAX_NOTES), "Notes"),
        Facts(results, "What a pair's result means"),
        Facts(
            [(capital(item_noun(result)), sentence(item_meaning(result))), *_TERMS] if result.firms else [],
            "Terms",
        ),
    ]
    return Section(answer.SCOPE_SECTION, blocks)


def _appendix(result: AuditResult, positions: Sequence[int], document_hash: str, events_note: str) -> Section:
    parts = [
        Section("Statistical tests", [tests_table(result, [result.firms[at] for at in positions])]),
        appendix.untested_section(result),
        appendix.reading_section(result),
        appendix.method_section(result),
        appendix.checking_section(result, document_hash),
    ]
    intro = Paragraph(
        f"For the analyst who ran the audit, and for anyone who checks it. {events_note}".strip()
    )
    return Section(
        "Technical appendix", [intro, *(replace(part, folded=True) for part in parts)], new_page=True
    )
