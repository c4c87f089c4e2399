"""The report of aac-0.3.0. That method scores pairs of sellers, so its report goes market by market."""

from collections import Counter
from collections.abc import Collection, Container, Sequence
from dataclasses import replace

from undercut.audit.methods import stored_method
from undercut.core.results.audit import AuditResult, MarketResult
from undercut.core.results.markets import LATENCY_EDGES_S, PairResult, SimulatedNull
from undercut.core.text import duration, is_period
from undercut.panel.model import Panel
from undercut.report.audit import appendix, overview, words
from undercut.report.audit.prices import ChartedPrices
from undercut.report.audit.sellers import flag_table, sellers_section
from undercut.report.audit.words import (
    INDICES,
    OUTCOMES,
    STATUSES,
    cut_note,
    first_of,
    label,
    sentence,
    short,
)
from undercut.report.charts import Axis, Interval, ReferenceLine, bar_chart, interval_chart
from undercut.report.document import (
    Block,
    Bullets,
    Cell,
    Document,
    Facts,
    Figure,
    Paragraph,
    Section,
    Table,
    Tiles,
    filled,
)
from undercut.report.formats import MISSING, listing, number, percent, probability
from undercut.report.layout import FIRST_ROWS

FEW_MARKETS = 10
"""Up to this many, every market has its own section. With more, only the top cases do."""
TOP_CASES = 5
PRINTED_IN_FULL = 3
BRIEF_CASES = {"html": 100, "pdf": FEW_MARKETS}
"""How far down the ranking a market with findings still gets a short section."""
CHARTED_PAIRS = 4
"""Shared among the markets, with at least one each."""
FULL_PAIRS, BRIEF_PAIRS = 20, 6
MAX_REASONS = 8
MAX_NEEDS = 3
MAX_NOTES = 3
MAX_MARKERS = 12
MAX_SELLERS = 30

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
_LISTED_INDICES = ("follow_rate", "median_latency_s", "ppi", "ratchet", "risk")
_UNITS = {"second": "s", "minute": "min", "hour": "h", "day": "d", "week": "wk"}


def documents(
    result: AuditResult, panel: Panel, document_hash: str, formats: Collection[str]
) -> dict[str, Document]:
    """The report for each format. The screen has room for more markets than the PDF."""
    ranked = result.ranked()
    few = len(ranked) <= FEW_MARKETS
    top = ranked[: PRINTED_IN_FULL if "html" not in formats else FEW_MARKETS if few else TOP_CASES]
    prices = ChartedPrices(panel, result, top)
    in_full = [_full_market(result, market, prices, max(1, CHARTED_PAIRS // len(ranked))) for market in top]
    places = overview.map_figures(result)
    findings, scope = outcome_blocks(result), scope_blocks(result, document_hash)
    back = [
        sellers_section(result),
        appendix.untested_section(result),
        appendix.reading_section(result),
        appendix.method_section(result),
        appendix.checking_section(result, document_hash),
    ]
    reports = {}
    for name in formats:
        on_screen = name == "html"
        cases = in_full[: None if on_screen else PRINTED_IN_FULL]
        rest = ranked[len(cases) : BRIEF_CASES[name]]
        cases += [brief_market(result, market) for market in rest if few or market.outcome == "findings"]
        # On screen, a long list of markets comes straight after the reasons.
        ranking_first = on_screen and not few
        sections = [
            _ranking_section(result, {case.anchor for case in cases}, places, on_screen),
            Section("Scope and limits", scope if ranking_first else []),
            _cases_section(cases, len(ranked)),
            *back,
        ]
        summary = findings if ranking_first else findings + scope
        reports[name] = overview.document(result, verdict(result), summary, sections, document_hash)
    return reports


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
    outcomes = Counter(market.outcome for market in result.markets)
    tally = [(f"{outcomes[outcome]:,}", said) for outcome, said in words.MARKETS_WITH.items()]
    tiles = [(f"{len(result.markets):,}", "markets"), *tally] if len(result.markets) > 1 else []
    return [Tiles(tiles), *reasons(result)]


def reasons(result: AuditResult) -> list[Bullets]:
    """Why this outcome, and the data that most markets still need."""
    needs = Counter(need for market in result.markets for need in market.needed)
    wanted = [
        words.clip(need) for need, _ in needs.most_common(MAX_NEEDS) if result.outcome == "inconclusive"
    ]
    return [Bullets(first_of(result.reasons, MAX_REASONS), "Why"), Bullets(wanted, "What would settle it")]


def scope_blocks(result: AuditResult, document_hash: str) -> list[Block]:
    misses = stored_method(result.method).known_misses
    return [
        Facts(scope(result), "What this covers"),
        Bullets([*filter(None, [misses]), *result.limits, *first_of(result.notes, MAX_NOTES)], "Limits"),
        overview.hashes(result, document_hash),
    ]


def scope(result: AuditResult) -> list[tuple[str, Cell]]:
    return filled(
        {
            "Client": overview.client(result),
            **overview.subjects(result),
            "Period": overview.period(result),
            "Responses to rivals": _responses(result),
            "Price level": overview.level_scope(result),
            "Data": overview.rows_read(result.reading),
        }
    )


def _responses(result: AuditResult) -> str:
    pairs = sum(market.coverage.pairs for market in result.markets)
    tested = sum(market.coverage.pairs_tested for market in result.markets)
    if not pairs:
        return "Not tested: no market has two rival sellers."
    return f"{'Tested for' if tested else 'Not tested:'} {tested:,} of {pairs:,} leader–follower pairs."


def _ranking_section(
    result: AuditResult, anchors: Container[str], places: Sequence[Block], searchable: bool
) -> Section:
    if len(result.markets) == 1:
        return Section("", [])
    ranked = result.ranked()
    markets, keywords = overview.within_budget(result, ranked) if searchable else (ranked[:FIRST_ROWS], [])
    table = replace(ranking_table(result, markets, anchors), searchable=searchable, keywords=keywords)
    return Section("Markets, ranked by evidence", [table, *places])


def ranking_table(
    result: AuditResult, markets: Sequence[MarketResult], anchors: Container[str] = ()
) -> Table:
    """A market whose anchor is among `anchors` links to its details."""
    rows = [
        [
            f"{market.rank:,}",
            words.market_link(result, market, anchors),
            OUTCOMES[market.outcome],
            _grounds(market),
            f"{market.coverage.pairs_tested:,} of {market.coverage.pairs:,}"
            if market.coverage.pairs
            else MISSING,
            number(market.risk),
        ]
        for market in markets
    ]
    note = cut_note(len(markets), len(result.markets))
    if result.risk is not None:
        note = f"Risk is the market's highest score, from 0 to 1. A certificate needs less than 0.30. {note}"
    columns = ["Rank", "Market", "Outcome", "Grounds", "Pairs tested", "Risk"]
    return Table(columns, rows, note=note.strip(), text_columns=4)


def _grounds(market: MarketResult) -> str:
    if market.outcome == "certificate":
        return MISSING
    found = market.outcome == "findings"
    flags = (flag for flag in market.flags if (flag.is_finding if found else flag.severity == "medium"))
    names = ", ".join(dict.fromkeys(label(flag.name).lower() for flag in flags))
    if names or found:
        return names.capitalize() or "High risk score"
    return "Too little data" if market.coverage.pairs else "No rivals to compare"


def _cases_section(cases: list[Section], markets: int) -> Section:
    if markets == 1:
        return replace(cases[0], title="The evidence", badge=None)
    shown = [replace(case, folded=index > 0) for index, case in enumerate(cases)]
    if len(cases) == markets:
        return Section("Market by market", shown)
    rest = f"These are the first {len(cases)} of {markets:,} markets. result.json covers them all."
    return Section("Top cases", [Paragraph(rest), *shown])


def _full_market(
    result: AuditResult, market: MarketResult, prices: ChartedPrices, charted_pairs: int
) -> Section:
    """The strongest findings get charts. Where there is none, the pair that came closest does."""
    ordered = words.by_evidence(market.pairs)
    findings = [pair for pair in ordered if pair.status == "finding"]
    charted = findings[:charted_pairs] or [pair for pair in ordered[:1] if pair.status != "untested"]
    blocks = [
        *_opening(result, market),
        prices.whole_period(market, ordered),
        _pair_table(result, ordered, FULL_PAIRS),
    ]
    for pair in charted:
        close_up = prices.close_up(market, pair) if findings and pair is findings[0] else []
        blocks.append(_pair_section(result, pair, close_up))
    return overview.market_section(result, market, [*blocks, _observations(result, market)])


def brief_market(result: AuditResult, market: MarketResult) -> Section:
    table = _pair_table(result, words.by_evidence(market.pairs), BRIEF_PAIRS)
    return overview.market_section(result, market, [*_opening(result, market), table])


def _opening(result: AuditResult, market: MarketResult) -> list[Block]:
    sellers = listing([short(seller) for seller in market.sellers], MAX_SELLERS)
    dates = sentence(words.span(market.start, market.end))
    level = "tested" if market.level_tested else "not tested"
    covers = Paragraph(f"Sellers: {sellers}. {dates} Price level {level}.", small=True)
    if len(result.markets) == 1:
        return [covers]
    needed = Bullets(first_of(market.needed, MAX_REASONS), "What would settle it")
    return [covers, Bullets(first_of(market.reasons, MAX_REASONS)), needed]


def _observations(result: AuditResult, market: MarketResult) -> Section:
    """The markers, and the flags that neither the reasons nor the sellers' section give."""
    said = {*market.reasons, *(flag.summary for seller in result.sellers for flag in seller.flags)}
    flags = [flag for flag in market.flags if flag.summary not in said]
    rows = [(label(marker.name), words.clip(marker.summary)) for marker in market.markers[:MAX_MARKERS]]
    note = f"These describe the market and decide nothing. {cut_note(MAX_MARKERS, len(market.markers))}"
    blocks = [flag_table(flags), Table(["Pattern", "What was seen"], rows, "Pricing patterns", note)]
    folded = len(flags) + len(rows) > 4 and not any(flag.is_finding for flag in flags)
    return Section("Other observations", blocks, folded=folded)


def _index(result: AuditResult, pair: PairResult, name: str) -> str:
    value = getattr(pair.indices, name)
    if name == "median_latency_s":
        return words.wait(result, value)
    return percent(value) if name in ("follow_rate", "floor_rigidity") else number(value)


def _pair_table(result: AuditResult, pairs: Sequence[PairResult], limit: int) -> Table:
    rows: list[list[Cell]] = [
        [
            short(pair.leader),
            short(pair.follower),
            STATUSES[pair.status],
            *(_index(result, pair, name) for name in _LISTED_INDICES),
        ]
        for pair in pairs[:limit]
    ]
    notes = []
    if any(MISSING in row for row in rows):
        notes.append("A dash is a figure that could not be computed.")
    if any(pair.status == "untested" for pair in pairs[:limit]):
        notes.append("The figures of a pair that was not tested count neither for nor against it.")
    note = " ".join([*notes, cut_note(limit, len(pairs), "pairs.csv")]).strip()
    indices = ("PPI" if name == "ppi" else label(name) for name in _LISTED_INDICES)
    title = "How each seller responds to each rival"
    return Table(["Leader", "Follower", "Result", *indices], rows, title, note, text_columns=2)


def _pair_section(result: AuditResult, pair: PairResult, close_up: Sequence[Figure]) -> Section:
    blocks: list[Block] = [*close_up]
    # Every wait in numbered periods is a day or more, which the histogram's bins do not tell apart.
    if any(pair.latency_counts) and not is_period(result.start):
        blocks.append(_latencies(pair))
    if pair.aac and pair.aac.nulls and pair.indices.ppi is not None:
        blocks.append(_nulls(pair.aac.nulls, pair.indices.ppi))
    blocks += [_indices(result, pair), Section("Statistical tests", [_checks(pair)], folded=True)]
    return Section(
        f"How {short(pair.follower)} responds to {short(pair.leader)}", blocks, STATUSES[pair.status]
    )


def _indices(result: AuditResult, pair: PairResult) -> Table:
    rows = []
    for name, (title, meaning) in INDICES.items():
        if getattr(pair.indices, name) is None:
            meaning = (
                f"Not computed. {sentence(pair.reasons[name])}" if name in pair.reasons else "Not computed."
            )
        rows.append([title, _index(result, pair, name), meaning])
    return Table(["Index", "Observed", "Meaning"], rows)


def _checks(pair: PairResult) -> Table:
    rows = [
        (label(check.name), f"{check.n:,}", probability(check.p), probability(check.q))
        for check in pair.checks
        if check.p is not None
    ]
    skipped = [f"Not tested: {label(c.name)}. {sentence(c.reason)}" for c in pair.checks if c.reason]
    return Table(["Test", "Sample", "p", "Corrected p"], rows, note=" ".join(skipped))


def _latencies(pair: PairResult) -> Figure:
    edges = (duration(seconds).split() for seconds in LATENCY_EDGES_S)
    bins = [*(f"{amount}\n{_UNITS[unit.removesuffix('s')]}" for amount, unit in edges), "over\n1 d"]
    chart = bar_chart(bins, {"Observed": pair.latency_counts}, "Wait, up to", Axis("Changes followed", ",d"))
    caption = "Each bar counts the waits up to its label and longer than the label before."
    return Figure(chart, "How long the follower took", caption)


def _nulls(nulls: Sequence[SimulatedNull], ppi: float) -> Figure:
    intervals = []
    for null in nulls:
        low, _, median, _, high = null.quantiles
        name = f"{label(null.name)} (p\N{NO-BREAK SPACE}{probability(null.p)})"
        intervals.append(Interval(name, median, low, high))
    chart = interval_chart(
        intervals, Axis("Parallelism (PPI)"), rules=[ReferenceLine("x", ppi, f"Observed {number(ppi)}")]
    )
    caption = (
        "Each line spans the middle 90% of simulations. An observed value far to the right of all three is "
        "more parallel than these competitive markets produce."
    )
    return Figure(chart, "Against three simulated competitive markets", caption)
