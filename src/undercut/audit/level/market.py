"""The level tests of one market, and their verdict."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from undercut.audit.case import AuditedMarket, Series
from undercut.audit.level import wording
from undercut.audit.level.common_steps import unexplained_step
from undercut.audit.level.comparisons import Comparisons, compare
from undercut.audit.level.constants import (
    ALPHA,
    CLEARED_OVERCHARGE,
    COVERED_PERIODS,
    HIGH_NOISES,
    STEP_DEVIATIONS,
)
from undercut.audit.level.deviation import Deviations, judge_deviations
from undercut.audit.level.periods import Calendar, PeriodSeries, Spans, market_history, within
from undercut.audit.level.pooled_demand import pool_demand, pooled_response
from undercut.audit.level.profit import SalesResponse, curve_response
from undercut.audit.level.real_prices import PriceAdjustment
from undercut.audit.level.sales import FEWEST_PERIODS, Sales, gather_sales, promotes, revenue
from undercut.audit.level.sales_panel import StoreProduct
from undercut.audit.level.shifts import DatedShifts, date_shifts
from undercut.audit.level.verdict import LevelVerdict, NotTestable, Reason
from undercut.audit.timeline import Timeline
from undercut.core.results.base import Flag, Untested, round_figure
from undercut.core.results.level import Course, DeviationTest, Level, PeerTest, ReferenceTest

_Plotted = TypeVar("_Plotted", ReferenceTest, PeerTest, DeviationTest, Course)


_NO_EVIDENCE = {"no_rivals", "few_periods"}
"""Refusals that say nothing about the prices. After any other, a high, steady price is an open question."""
_TOO_THIN_ALONE = {"never_apart", "never_cut", "imprecise", "few_periods"}
"""Why a seller's own curve could not be fitted, where pooling may yet serve."""


@dataclass(frozen=True, slots=True)
class MarketTask:
    """A market with all that its tests need from the rest of the case."""

    market: AuditedMarket
    timeline: Timeline
    reference: Spans
    plots: bool
    """Whether to keep plots where there is no finding."""
    adjustment: PriceAdjustment
    calendar: Calendar | None = None
    peers: tuple[PeriodSeries, ...] | None = None
    other_products: tuple[Series, ...] = ()
    pooled: Mapping[str, SalesResponse | Reason] = field(default_factory=dict)
    """For each owner with several series, its result over all of them, or why there is none."""
    labels: Mapping[str, str] = field(default_factory=dict)

    def name(self, seller: str) -> str:
        return self.labels.get(seller, seller)


def judge_market(task: MarketTask) -> LevelVerdict:
    calendar = task.calendar
    history = task.adjustment.real(market_history(task.market, calendar), calendar) if calendar else None
    dated = date_shifts(task.market, history, task.peers or (), calendar) if history and calendar else None
    selling = any(revenue(task.market.series[at]) is not None for at in task.market.subjects)
    tail = ALPHA / max(bool(task.reference) + bool(task.peers) + selling, 1)
    tax = dated.tax if dated else None
    compared = compare(
        history, task.peers, calendar, bool(task.reference), task.adjustment, tax, tail, task.plots
    )
    cuts, cleared = _cuts(task, dated, tail)
    doubts = [*compared.doubts, *filter(None, [cuts.doubt])]
    open_questions = {reason.code for reason in cuts.refused.values()} - _NO_EVIDENCE
    if selling and cuts.p is None and open_questions and not (compared.reference or compared.peers):
        doubts.append(wording.LEVEL_OPEN)
    if compared.ceiling > CLEARED_OVERCHARGE and cuts.p is None:
        doubts.append(wording.too_loose(compared.ceiling))
    high = dated.record if dated and dated.high and not cleared else None
    if high:
        doubts.insert(
            len(compared.doubts),
            wording.high_margin(high, task.adjustment, bool(task.reference), task.timeline),
        )
    verdict = _verdict(task, compared, cuts, dated.record if dated else None, doubts)
    verdict = replace(
        verdict,
        bounds_gain=verdict.bounds_gain and _mostly_costed(history),
        strength=max(verdict.strength, _shift_strength(high))
        if high and high.plainly_high
        else verdict.strength,
        swings=dated.swings if dated else None,
        only_margin=bool(high) and len(doubts) == 1,
    )
    if calendar is None:
        return verdict
    return with_common_step(verdict, task, dated.high if dated and cleared else ())


def with_common_step(verdict: LevelVerdict, task: MarketTask, cleared: Spans = ()) -> LevelVerdict:
    """With a doubt if the rivals took a large step together, unless sales have `cleared` the time after."""
    step = unexplained_step(task.market, task.adjustment, task.reference, task.timeline)
    if step is None or within(cleared, np.array([step.time])).any():
        return verdict
    doubt = wording.common_step(step, task.adjustment, task.timeline)
    found = verdict.p is not None and verdict.p <= ALPHA
    return replace(
        verdict,
        flags=(*verdict.flags, Flag(name="common_step", severity="medium", summary=doubt.text)),
        doubt=None if found else verdict.doubt or doubt,
        bounds_gain=False,
        only_margin=False,
        strength=max(verdict.strength, STEP_DEVIATIONS),
    )


def _mostly_costed(history: PeriodSeries | None) -> bool:
    if history is None:
        return False
    priced = np.isfinite(history.price)
    return bool(np.isfinite(history.cost[priced]).sum() >= COVERED_PERIODS * priced.sum())


def _shift_strength(high: Course) -> float:
    """About a standard score, so that a market whose margin stood high ranks above those with no sign."""
    scores = (np.sqrt(-2 * np.log(shift.p)) for shift in high.shifts if shift.measure == high.measure)
    return round_figure(float(max([HIGH_NOISES, *scores])))


def _cuts(task: MarketTask, dated: DatedShifts | None, tail: float) -> tuple[Deviations, bool]:
    """Over the whole history, and again where the margin was high; and whether that stretch is cleared."""
    if not (dated and dated.high):
        return judge_deviations(*_responses(task, ()), tail), False
    high = judge_deviations(*_responses(task, dated.high), tail / 2)
    whole = judge_deviations(*_responses(task, ()), tail / 2)
    if high.p is not None and high.p < min(whole.p or 1.0, 1.0):
        return replace(high, doubt=high.doubt or whole.doubt), high.bounded
    return whole, high.bounded


def _responses(task: MarketTask, during: Spans) -> tuple[list[SalesResponse], dict[str, Reason]]:
    market = task.market
    owners = defaultdict(list)
    for series in market.series:
        owners[series.owner].append(series)
    responses, refused = [], {}
    for owner in dict.fromkeys(market.series[position].owner for position in market.subjects):
        seller = owners[owner][0].seller if len(owners[owner]) == 1 else owner
        try:
            response = _response(task, seller, owners[owner], during)
            responses.append(replace(response, record=response.record.model_copy(update={"seller": seller})))
        except NotTestable as refusal:
            refused[seller] = refusal.reason
    return responses, refused


def _response(task: MarketTask, seller: str, outlets: Sequence[Series], during: Spans) -> SalesResponse:
    """A firm with a range or with promotions is pooled. Any other gets its own curve, if its sales allow."""
    owner = outlets[0].owner
    if any(revenue(series) is None for series in outlets):
        raise NotTestable(wording.needs_columns(outlets))
    rivals = tuple(series for series in task.market.series if series.owner != owner)
    if not rivals:
        raise NotTestable(wording.NO_RIVALS)
    others = [series for series in task.other_products if series.owner == owner]
    instrumented = any(series.instruments for series in outlets)
    pooled = task.pooled.get(owner)
    if others and not instrumented and pooled != wording.UNEVEN_SALES:
        return _pooled(task, outlets, rivals, during)
    try:
        sales = _sales(task, outlets, rivals, others, during)
        if instrumented or len(sales.times) < FEWEST_PERIODS or not promotes(sales, task.timeline):
            return curve_response(seller, sales, task.timeline)
    except NotTestable as refusal:
        if refusal.reason.code not in _TOO_THIN_ALONE or instrumented:
            raise
        try:
            response = _pooled(task, outlets, rivals, during)
        except NotTestable:
            raise refusal from None
        # With one series and no promotions, the pooled fit knows nothing that the curve did not.
        if pooled is None and response.record.pooled and response.record.pooled.promotions == "none":
            raise
        return response
    return _pooled(task, outlets, rivals, during)


def _sales(
    task: MarketTask,
    outlets: Sequence[Series],
    rivals: Sequence[Series],
    others: Sequence[Series],
    during: Spans,
) -> Sales:
    sales = gather_sales(outlets, rivals, others, task.timeline)
    if task.adjustment.taxed and len(sales.times):
        sales = replace(sales, cost=task.adjustment.break_even(sales.cost, sales.times, sales.times + 1))
    chosen = within(during, sales.times) if during else True
    return sales.select(chosen & ~within(task.reference, sales.times))


def _pooled(
    task: MarketTask, outlets: Sequence[Series], rivals: tuple[Series, ...], during: Spans
) -> SalesResponse:
    owner = outlets[0].owner
    if (found := task.pooled.get(owner)) is not None:
        if during:
            raise NotTestable(wording.HIGH_STRETCH)
        if isinstance(found, Reason):
            raise NotTestable(found)
        return found
    edges = np.array([-np.inf, *np.ravel(during), np.inf]).reshape(-1, 2).tolist() if during else []
    around = tuple(s for s in (*rivals, *task.other_products) if s.owner != owner and revenue(s))
    store_products = [
        StoreProduct(task.market.name, series, rivals, task.adjustment, around) for series in outlets
    ]
    whole = pool_demand(store_products, [*task.reference, *map(tuple, edges)], task.timeline)
    return pooled_response(whole, owner, task.market.name, task.market.product)


def _verdict(
    task: MarketTask, compared: Comparisons, cuts: Deviations, course: Course | None, doubts: Sequence[Reason]
) -> LevelVerdict:
    def kept(record: _Plotted, notable: bool) -> _Plotted:
        plots = (name for name in type(record).model_fields if name.endswith("plot"))
        return record if notable or task.plots else record.model_copy(update=dict.fromkeys(plots))

    references = [kept(test, test.finding) for test in filter(None, [compared.reference])]
    peers = [kept(test, test.finding) for test in compared.peers]
    deviations = [kept(test, test.finding) for test in cuts.deviations]
    untested = [*compared.untested, *_refusals(cuts, task)]
    p = min(
        filter(None, (cuts.p, *(test.p for test in references), *(test.p for test in peers))), default=None
    )
    found = p is not None and p <= ALPHA
    gain = deviations[0].gain if deviations else None
    if cuts.joint and cuts.joint.finding and not any(test.finding for test in deviations):
        gain = cuts.joint.gain

    def why(test: str) -> str:
        return " ".join(entry.reason for entry in untested if entry.test == test)

    level = Level(
        overcharge=references[0].overcharge if references else None,
        deviation_gain=gain,
        reasons=({} if references else {"overcharge": why("overcharge")})
        | ({} if gain else {"deviation_gain": why("profitable_deviation")}),
        reference=references[0] if references else None,
        peers=tuple(peers),
        deviations=tuple(deviations),
        joint=cuts.joint,
        course=course and kept(course, False),
        overcharge_bound=None if found else compared.bound,
        gain_bound=None if found else cuts.bound,
    )
    return LevelVerdict(
        level=level,
        flags=tuple(_flags(level, task)),
        tested=p is not None,
        bounds_gain=cuts.bounded and not doubts,
        p=p,
        strength=round_figure(max([*compared.strengths, *[cuts.strength] * bool(cuts.p)], default=0.0)),
        untested=tuple(untested),
        doubt=None if found else next(iter(doubts), None),
    )


def _refusals(cuts: Deviations, task: MarketTask) -> Iterator[Untested]:
    by_reason = defaultdict(list)
    for seller, reason in cuts.refused.items():
        by_reason[reason].append(task.name(seller))
    for reason, sellers in by_reason.items():
        prefix = wording.for_sellers(sellers) if cuts.deviations or len(by_reason) > 1 else ""
        yield reason.untested("profitable_deviation", prefix)


def _flags(level: Level, task: MarketTask) -> Iterator[Flag]:
    timeline = task.timeline
    if level.reference and level.reference.finding:
        yield wording.overcharge_flag(level.reference, level.course, task.adjustment, timeline)
    yield from (wording.peer_flag(test) for test in level.peers if test.finding)
    alone = [
        wording.deviation_flag(test, task.name(test.seller)) for test in level.deviations if test.finding
    ]
    yield from alone
    if level.joint and level.joint.finding and not alone:
        yield wording.joint_flag(level.joint)
    if level.course and level.course.shifts:
        yield wording.shift_flag(level.course, task.adjustment, timeline)
