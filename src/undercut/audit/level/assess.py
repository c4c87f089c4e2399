"""Running every level test that a case's data allow."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from undercut.audit.case import AuditedMarket, Case, Series
from undercut.audit.level import constants, wording
from undercut.audit.level.market import MarketTask, judge_market, with_common_step
from undercut.audit.level.overcharge import FEWEST_REFERENCE_PERIODS, MODEL_ERROR
from undercut.audit.level.peers import FEWEST_PEERS
from undercut.audit.level.periods import (
    Calendar,
    PeriodSeries,
    Spans,
    make_calendar,
    market_history,
    row_times,
    within,
)
from undercut.audit.level.pooled_demand import pool_demand, pooled_response
from undercut.audit.level.profit import MATERIAL_GAIN, SLOPE_ERROR, SalesResponse
from undercut.audit.level.real_prices import PriceAdjustments
from undercut.audit.level.sales import SMALLEST_MOVE, revenue
from undercut.audit.level.sales_panel import StoreProduct
from undercut.audit.level.verdict import LevelVerdict, NotTestable, Reason
from undercut.audit.timeline import Timeline
from undercut.core.checkpoints import json_codec
from undercut.core.errors import InputError
from undercut.core.messages import Option
from undercut.core.runner import Runner
from undercut.core.seeds import stream

MOST_PEERS = 100
MOST_OTHER_PRODUCTS = 20
MOST_PLOTTED_MARKETS = 100
MARKETS_PER_TASK = 8

_Item = tuple[str, str]
"""A market's name, and a product."""


@dataclass(frozen=True, slots=True)
class _ProductMarkets:
    calendar: Calendar
    pool: list[tuple[AuditedMarket, PeriodSeries]]


@dataclass(frozen=True, slots=True)
class _Firm:
    owner: str
    store_products: Sequence[StoreProduct]
    reference: Spans
    timeline: Timeline


def level_hypotheses() -> dict[str, str]:
    return dict(wording.HYPOTHESES)


def level_parameters() -> dict[str, Any]:
    return {
        "material_gain": MATERIAL_GAIN,
        "slope_error": SLOPE_ERROR,
        "smallest_own_move": SMALLEST_MOVE,
        "level_model_error": MODEL_ERROR,
        "fewest_reference_periods": FEWEST_REFERENCE_PERIODS,
        "fewest_peers": FEWEST_PEERS,
        "most_peers": MOST_PEERS,
        **constants.stored(),
    }


def assess_level(case: Case, runner: Runner) -> list[LevelVerdict]:
    """In the order of the case's markets. A competitive market gets a finding with a chance under `ALPHA`."""
    spans, adjustments = reference_spans(case), PriceAdjustments.of(case)
    plots = len(case.markets) <= MOST_PLOTTED_MARKETS
    compared = bool(spans or case.options.peers)
    # A series with no rivals has only its own course to tell. In a catalogue such series are strays.
    alone = plots and not any(market.pairs for market in case.markets)
    always = compared or alone or case.deflator is not None
    dated = [
        case.scored_market in (None, market.name) and (always or any(one.cost for one in market.series))
        for market in case.markets
    ]

    def bare(market: AuditedMarket) -> MarketTask:
        return MarketTask(market, case.timeline, spans, plots, adjustments(market))

    plain = [market for market, wanted in zip(case.markets, dated, strict=True) if not wanted]
    untested = [
        with_common_step(verdict, bare(market)) if case.scored_market in (None, market.name) else verdict
        for market, verdict in zip(plain, _without_data(plain, bare), strict=True)
    ]
    if len(plain) == len(case.markets):
        return untested
    chosen = [market for market, wanted in zip(case.markets, dated, strict=True) if wanted]
    products = _by_product(case, chosen, spans, adjustments)
    stocked = _best_sellers(case)
    pooled = _pool(case, stocked, spans, adjustments, runner)

    def task(market: AuditedMarket) -> MarketTask:
        product = products[market.product]
        names = (name for series in market.series for name in (series.seller, series.owner))
        return replace(
            bare(market),
            calendar=product.calendar,
            peers=_peers_of(market, product, case) if case.options.peers else None,
            other_products=tuple(s for s in stocked.get(market.name, ()) if s.product != market.product),
            pooled=pooled.get((market.name, market.product), {}),
            labels={name: case.labels[name] for name in names if name in case.labels},
        )

    tasks = [[task(market) for market in chosen]]
    codec = json_codec(list[LevelVerdict])
    (judged,) = runner.map_groups("Testing price levels", judge_market, tasks, MARKETS_PER_TASK, codec)
    verdicts = iter(untested), iter(judged)
    return [next(verdicts[wanted]) for wanted in dated]


def _pool(
    case: Case,
    stocked: Mapping[str, Sequence[Series]],
    spans: Spans,
    adjustments: PriceAdjustments,
    runner: Runner,
) -> dict[_Item, dict[str, SalesResponse | Reason]]:
    """For each market, the pooled results of its owners that have several series."""
    store_products = defaultdict(list)
    for market in case.all_markets:
        for series in (market.series[position] for position in market.subjects):
            if revenue(series) is not None:
                rivals = tuple(other for other in market.series if other.owner != series.owner)
                around = tuple(other for other in stocked.get(market.name, ()) if other.owner != series.owner)
                store_products[series.owner].append(
                    StoreProduct(market.name, series, rivals, adjustments(market), around)
                )
    audited = {market.series[position].owner for market in case.markets for position in market.subjects}
    firms = [
        _Firm(owner, own, spans, case.timeline)
        for owner, own in store_products.items()
        if len(own) > 1 and owner in audited
    ]
    pooled: dict[_Item, dict[str, SalesResponse | Reason]] = defaultdict(dict)
    for firm, found in zip(
        firms, runner.map("Pooling sales", _judge_firm, firms) if firms else (), strict=True
    ):
        for item, response in found.items():
            pooled[item][firm.owner] = response
    return pooled


def _judge_firm(firm: _Firm) -> dict[_Item, SalesResponse | Reason]:
    items = dict.fromkeys((item.market, item.series.product) for item in firm.store_products)
    try:
        whole = pool_demand(firm.store_products, firm.reference, firm.timeline)
    except NotTestable as refusal:
        return dict.fromkeys(items, refusal.reason)
    found: dict[_Item, SalesResponse | Reason] = {}
    for item in items:
        try:
            found[item] = pooled_response(whole, firm.owner, *item)
        except NotTestable as refusal:
            found[item] = refusal.reason
    return found


def _without_data(
    markets: Sequence[AuditedMarket], task: Callable[[AuditedMarket], MarketTask]
) -> list[LevelVerdict]:
    """Markets that lack the same columns share one verdict, which keeps a country's audit quick."""
    verdicts: dict[frozenset[tuple[bool, bool]], LevelVerdict] = {}
    judged = []
    for market in markets:
        lacks = frozenset((series.cost is None, series.quantities is None) for series in market.series)
        if lacks not in verdicts or len(lacks) > 1:
            verdicts[lacks] = judge_market(task(market))
        judged.append(verdicts[lacks])
    return judged


def reference_spans(case: Case) -> Spans:
    spans = [case.timeline.span(text) for text in case.options.reference]
    if not spans:
        return spans
    times = row_times(case.all_markets)
    first, last = times[0], times[-1]
    extent = {"first": case.timeline.day_label(first), "last": case.timeline.day_label(last)}
    for text, (start, end) in zip(case.options.reference, spans, strict=True):
        if end <= first or start > last:
            raise InputError(
                "{reference} {text}: it covers no prices. The prices run from {first} to {last}. Name a part "
                "of that.",
                code="reference_without_prices",
                reference=Option("reference"),
                text=text,
                **extent,
            )
    if within(spans, times).all():
        raise InputError(
            "{reference} covers every price, which leaves none to test. The prices run from {first} to "
            "{last}. Shorten it.",
            code="reference_covers_all",
            reference=Option("reference"),
            **extent,
        )
    return spans


def _by_product(
    case: Case, chosen: Sequence[AuditedMarket], spans: Spans, adjustments: PriceAdjustments
) -> dict[str, _ProductMarkets]:
    """One calendar for each product and, if peers are compared, one pool drawn from all its markets."""
    selling = defaultdict(list)
    for market in case.all_markets:
        selling[market.product].append(market)
    products = {}
    for product in {market.product for market in chosen}:
        markets = selling[product]
        calendar = make_calendar(markets, spans, case.timeline)
        drawn = stream(case.input_hash, "peers", product).permutation(len(markets))[: MOST_PEERS + 1]
        pool = [markets[position] for position in sorted(drawn)] if case.options.peers else []
        products[product] = _ProductMarkets(
            calendar,
            [(peer, adjustments(peer).real(market_history(peer, calendar), calendar)) for peer in pool],
        )
    return products


def _peers_of(market: AuditedMarket, product: _ProductMarkets, case: Case) -> tuple[PeriodSeries, ...]:
    # Markets drawn by radius overlap, and a market must not be its own yardstick.
    sellers = {series.seller for series in market.series} if case.options.radius else set()
    return tuple(
        history
        for peer, history in product.pool
        if peer.name != market.name and not (sellers and sellers & {series.seller for series in peer.series})
    )[:MOST_PEERS]


def _best_sellers(case: Case) -> dict[str, list[Series]]:
    """For each market's name, every owner's best-selling products that have costs and sales."""
    ranges: dict[tuple[str, str], list[Series]] = defaultdict(list)
    for market in case.all_markets:
        for series in filter(revenue, market.series):
            ranges[market.name, series.owner].append(series)
    stocked: dict[str, list[Series]] = defaultdict(list)
    for (name, _), products in ranges.items():
        stocked[name] += sorted(products, key=lambda series: -(revenue(series) or 0))[:MOST_OTHER_PRODUCTS]
    return {name: sorted(own, key=lambda series: -(revenue(series) or 0)) for name, own in stocked.items()}
