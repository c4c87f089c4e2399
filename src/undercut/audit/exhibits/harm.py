"""Harm in money: each market's overcharge, applied to what its firms sold outside the reference period."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np

from undercut.audit.case import AuditedMarket, Case, Series
from undercut.audit.level.periods import Spans, within
from undercut.audit.level.real_prices import PriceAdjustment, PriceAdjustments
from undercut.audit.timeline import Timeline
from undercut.core.arrays import Floats
from undercut.core.results.base import Estimate
from undercut.core.results.exhibits import Harm
from undercut.core.results.level import ReferenceTest
from undercut.core.results.markets import MarketResult


def measure_harm(case: Case, results: Sequence[MarketResult]) -> tuple[Harm, ...]:
    """`results` are in the order of the case's markets."""
    if not case.options.reference:
        return ()
    spans, adjustments = (
        [case.timeline.span(text) for text in case.options.reference],
        PriceAdjustments.of(case),
    )
    return tuple(
        harm
        for market, result in zip(case.markets, results, strict=True)
        if result.level.reference
        for harm in _of_market(market, result.level.reference, spans, adjustments(market), case.timeline)
    )


def _of_market(
    market: AuditedMarket,
    test: ReferenceTest,
    reference: Spans,
    adjustment: PriceAdjustment,
    timeline: Timeline,
) -> Iterator[Harm]:
    years, new_years = _years(market, timeline)
    totals: dict[tuple[str, int | None], Floats] = defaultdict(lambda: np.zeros(5))
    for series in (market.series[at] for at in market.subjects):
        amounts = _amounts(series, market.end, adjustment, "cost" in test.controls)
        in_year, outside = (
            new_years.searchsorted(series.times, side="right"),
            ~within(reference, series.times),
        )
        tenures = series.tenures or ((0, series.owner),)
        owners = np.searchsorted([first for first, _ in tenures], np.arange(len(in_year)), side="right") - 1
        for key in np.unique((owners * len(years) + in_year)[outside]).tolist():
            owner, year = divmod(key, len(years))
            rows = outside & (owners == owner) & (in_year == year)
            totals[tenures[owner][1], years[year]] += amounts[:, rows].sum(axis=1)
    for (firm, when), (quantity, sales, marked_up, seconds, priced) in sorted(totals.items()):
        yield Harm(
            market=market.name,
            product=market.product,
            firm=firm,
            year=when,
            quantity=quantity or None,
            sales=sales or None,
            harm=_excess(marked_up, test.overcharge) if quantity else None,
            per_unit=_excess(marked_up / quantity if quantity else priced / seconds, test.overcharge),
        )


def _amounts(series: Series, end: float, adjustment: PriceAdjustment, costed: bool) -> Floats:
    """For each row: units, sales, those that the overcharge applies to, seconds, and price times seconds."""
    price = series.prices
    if adjustment.taxed and not costed:
        # With no costs, the overcharge was measured on the price less the duty.
        price = price - adjustment.break_even(np.zeros(len(price)), series.times, series.times + 1)
    sold = np.zeros(len(price)) if series.quantities is None else np.nan_to_num(series.quantities)
    seconds = np.diff(series.times, append=end).clip(1)
    return np.array([sold, sold * series.prices, sold * price, seconds, seconds * price])


def _years(market: AuditedMarket, timeline: Timeline) -> tuple[Sequence[int | None], Floats]:
    """The calendar years of a market's rows, and when each but the first begins."""
    if timeline.numbered:
        return [None], np.zeros(0)
    years = range(timeline.moment(market.start).year, timeline.moment(market.end).year + 1)
    return years, np.array([datetime(year, 1, 1, tzinfo=timeline.zone).timestamp() for year in years[1:]])


def _excess(paid: float, overcharge: Estimate) -> Estimate:
    """The overcharge is a share of the benchmark price, which is lower than the price paid."""
    middle, low, high = (paid * share / (1 + share) for share in (overcharge.estimate, *overcharge.ci))
    return Estimate(estimate=middle, ci=(low, high))
