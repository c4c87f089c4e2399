"""Fitting a trial's demand to a firm's sales history, with the audit's own estimator."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax, stdtrit

from undercut.api.job import Warn
from undercut.api.read import read_inputs
from undercut.audit.case import Path, Series
from undercut.audit.level import wording
from undercut.audit.level.averages import known_mean
from undercut.audit.level.constants import (
    POOLED_BLOCK_PERIODS,
    POOLED_BLOCKS,
    PROMOTED_OVER_RAISED,
    PROMOTION_DEPTH,
)
from undercut.audit.level.demand import PROBE, DemandCurve, measure_demand
from undercut.audit.level.regression import fit_sales
from undercut.audit.level.sales import (
    MovesFromUsual,
    Sales,
    gather_sales,
    measure_moves,
    off_regular,
    promotes,
    regular_window,
    revenue,
)
from undercut.audit.level.sales_panel import records_offers
from undercut.audit.level.uncertainty import TAIL, jackknife_error
from undercut.audit.level.verdict import NotTestable
from undercut.audit.rivals import find_client, is_client
from undercut.audit.series import split_series
from undercut.audit.timeline import Timeline
from undercut.core.arrays import Floats
from undercut.core.errors import InputError
from undercut.core.messages import Message, Option
from undercut.core.results.base import Estimate
from undercut.core.results.trial import FittedDemand
from undercut.core.text import some_names
from undercut.panel.model import Panel
from undercut.panel.options import ReadOptions

DIVERSIONS = (0.02, 0.98)
"""Beyond these, firms hardly compete or buyers never leave, and the benchmarks lose their meaning."""
RECENT_SHARE = 0.1
"""The part of the history that gives today's price and cost."""
STANDS_OUT = 3.0
"""An offer is this many times as deep as the median move."""
FEWEST_OFFERS = 0.04
"""As a share of the periods."""
REPLACED = ("price", "quantity", "elasticity", "diversion", "competitive_price", "monopoly_price")

_UNRECORDED = "The history's cuts look like promotions, but no column records them. That biases the fit."
_WHY = {
    wording.NEVER_APART.code: "the price seldom or never moved apart from rivals' prices.",
    wording.NEVER_CUT.code: "the price never fell below its usual level on its own.",
}
"""The audit's words for these speak of its own test."""


def fit_history(
    history: Any, client: str | None, reading: Mapping[str, Any], typed: Mapping[str, Any], warn: Warn
) -> FittedDemand:
    """`typed` holds the trial's settings. Their cost serves if the history has none."""
    panel = (
        history if isinstance(history, Panel) else read_inputs(history, ReadOptions.parse(reading), {}).panel
    )
    for warning in panel.warnings:
        warn(warning)
    timeline = Timeline.of(panel)
    name, outlets, rivals, notes = _client_and_rivals(panel, client, typed.get("cost"))
    try:
        sales = gather_sales(outlets, rivals, (), timeline)
        fitted = _fit(name, sales, timeline)
    except NotTestable as refusal:
        reason = refusal.reason
        raise _cannot_tell(name, _WHY.get(reason.code, reason.text[0].lower() + reason.text[1:])) from None
    notes += fitted.notes
    if unused := [key for key in REPLACED if key in typed]:
        notes.append(f"The history is used in place of the typed {', '.join(unused)}.")
    for note in notes:
        warn(Message(note, code="history_note"))
    owners = len({rival.owner for rival in rivals})
    return fitted.model_copy(update={"rivals": owners, "notes": tuple(notes), "sources": panel.sources})


def _cannot_tell(client: str, cause: str) -> InputError:
    return InputError(
        "The history cannot tell the demand for {client}: {cause} Give a history with price experiments, or "
        "leave out {history} and type price, elasticity and diversion in the settings.",
        code="history_cannot_tell",
        client=client,
        cause=cause,
        history=Option("history"),
    )


def _client_and_rivals(
    panel: Panel, client: str | None, cost: Any
) -> tuple[str, list[Series], list[Series], list[str]]:
    """In the market and for the product in which the client's revenue is largest."""
    named = split_series(panel.frame)
    selling = {
        one.seller for _, one in named if one.quantities is not None and np.isfinite(one.quantities).any()
    }
    if client is None and len(selling) > 1:
        raise InputError(
            "The history has the sales of {sellers}. Say which is yours, with {client}.",
            code="no_client",
            sellers=some_names(sorted(selling)),
            client=Option("client", "SELLER"),
        )
    sellers, owners = {one.seller for _, one in named}, {one.owner for _, one in named}
    name = next(iter(selling), "") if client is None else find_client(client, sellers, owners)
    places: dict[tuple[str, str], list[Series]] = defaultdict(list)
    for market, one in named:
        if is_client(one, name) and one.seller in selling:
            if one.cost is None and isinstance(cost, int | float):
                one = replace(one, cost=Path(one.times[:1], np.array([float(cost)])))
            places[market, one.product] += [one] if revenue(one) else []
    if not any(places.values()):
        raise InputError(
            "The history needs the client's {missing}. Name that column with {column}{other}.",
            code="history_lacks_column",
            missing="unit cost" if places else "quantities sold",
            column=Option("cost" if places else "quantity", "COLUMN"),
            other=", or give 'cost' in the settings" if places else "",
        )
    place = max(places, key=lambda at: sum(revenue(one) or 0 for one in places[at]))
    outlets = places[place]
    rivals = [one for market, one in named if (market, one.product) == place and one.is_rival_of(outlets[0])]
    if not rivals:
        raise _cannot_tell(name, "it has no rival's prices for the same product and market.")
    named_by = zip(("market", "product"), place, zip(*places, strict=True), strict=True)
    where = " and ".join(f"{kind} '{at}'" for kind, at, others in named_by if len(set(others)) > 1)
    notes = [f"Of the client's {len(places)} markets and products, the largest is used: {where}."]
    return str(name), outlets, rivals, notes * (len(places) > 1)


class _Slopes(NamedTuple):
    """Elasticities, as jackknife replicates."""

    own: list[Floats]
    """Under each form of demand, the plainest first."""
    cross: Floats | None
    """When all rivals move."""
    degrees: float
    doubt: str | None


def _fit(client: str, sales: Sales, timeline: Timeline) -> FittedDemand:
    """Diversion is the cross elasticity over the own one, since two firms' prices affect each other alike."""
    moves = measure_moves(sales)
    slopes = _log_linear(sales, timeline) if promotes(sales, timeline) else _from_curve(moves)
    if not slopes.own[0][0] > 0:
        raise NotTestable(wording.NO_SLOPE)
    elasticity = _estimate(slopes.own, slopes.degrees)
    if elasticity.ci[0] <= 0:
        span = f"{elasticity.ci[0]:.3g} to {elasticity.ci[1]:.3g}"
        raise _cannot_tell(client, f"its elasticity could be anything from {span}.")
    if slopes.cross is None:
        raise _cannot_tell(
            client, "rivals' prices never moved in a way that shows their effect on its sales."
        )
    diversion = _estimate([slopes.cross / slopes.own[0]], slopes.degrees)
    if diversion.ci[1] <= DIVERSIONS[0]:
        raise _cannot_tell(client, "its sales do not rise when rivals raise their prices.")
    diversion = _possible(diversion)
    unknown = "The history cannot tell what share of lost sales goes to rivals, so every share is tried."
    recent = slice(-max(round(RECENT_SHARE * len(moves.own)), 1), None)
    return FittedDemand(
        elasticity=elasticity,
        diversion=diversion,
        client=client,
        price=np.median(moves.usual_price[recent]),
        cost=np.median(moves.sales.cost[recent]),
        quantity=moves.sales.quantity.mean(),
        periods=len(moves.own),
        period_s=np.median(np.diff(moves.sales.times)),
        rivals=sales.rival_prices.shape[1],
        doubt=slopes.doubt,
        notes=(unknown,) if diversion.ci == DIVERSIONS else (),
    )


def _possible(diversion: Estimate) -> Estimate:
    """Its mean over the possible part of its interval, by the normal likelihood.

    A vague estimate that was merely clipped could leave no gap to monopoly, and so nothing to disturb.
    """
    low, high = np.clip(diversion.ci, *DIVERSIONS).tolist()
    shares, error = np.linspace(low, high, 101), max((diversion.ci[1] - diversion.ci[0]) / 4, 1e-9)
    weights = softmax(-(((shares - diversion.estimate) / error) ** 2) / 2)
    return Estimate(estimate=np.clip(weights @ shares, low, high), ci=(low, high))


def _from_curve(moves: MovesFromUsual) -> _Slopes:
    demand, margin = measure_demand(moves), float(moves.margin.mean())
    doubt = (
        "Prices in the history seem to follow demand, which biases the fit." if demand.endogenous else None
    )
    if demand.variation == "own moves" and _unrecorded_offers(moves):
        doubt = _UNRECORDED
    return _Slopes(
        [_slope_at_usual(curve) / margin for curve in demand.curves],
        None if demand.cross_slopes is None else demand.cross_slopes / margin,
        max(demand.plain.degrees, 1.0),
        doubt,
    )


def _unrecorded_offers(moves: MovesFromUsual) -> bool:
    """A repricer holds no regular price, so its offers are lone cuts that stand out from its other moves."""
    own, rivals = (one * moves.margin for one in (moves.own, moves.rivals.mean(axis=1)))
    own = own - np.median(own)
    depth = max(PROMOTION_DEPTH, STANDS_OUT * float(np.median(np.abs(own))))
    offered = (own <= -depth) & (own - rivals <= -PROMOTION_DEPTH)
    often = offered.mean() >= max(FEWEST_OFFERS, PROMOTED_OVER_RAISED * np.mean(own >= depth))
    return bool(often) and not records_offers(moves.controls, offered)


def _slope_at_usual(curve: DemandCurve) -> Floats:
    """The audit's own slope is over a cut, where demand is less elastic. That would raise the limit."""
    cut, rise = curve.log_sales(np.array([-PROBE, PROBE])).T
    return np.asarray((cut - rise) / (2 * PROBE))


def _log_linear(sales: Sales, timeline: Timeline) -> _Slopes:
    """As in the audit, a seller that runs promotions gets one constant elasticity in place of a curve."""
    periods = len(sales.times)
    table = np.column_stack([np.log(sales.price), np.log(sales.rival_prices), sales.controls])
    table = np.nan_to_num(table - known_mean(table))
    count = int(np.clip(periods // POOLED_BLOCK_PERIODS, *POOLED_BLOCKS))
    blocks = np.arange(periods) * count // periods
    fit = fit_sales(sales.quantity, table, np.zeros_like(blocks), blocks, count)
    if not np.isfinite(fit[:, 0]).all():
        raise NotTestable(wording.NEVER_APART)
    controls = 1 + sales.rival_prices.shape[1]
    cross = np.nansum(fit[:, 1:controls], axis=1)
    offered = off_regular(sales.price, regular_window(sales.times, timeline)) <= -PROMOTION_DEPTH
    recorded = records_offers(table[:, controls:], offered)
    return _Slopes([-fit[:, 0]], cross if cross.any() else None, count - 1, None if recorded else _UNRECORDED)


def _estimate(fits: list[Floats], degrees: float) -> Estimate:
    """The first fit's figure, with an interval that holds each fit's own."""
    reaches = [stdtrit(degrees, 1 - TAIL) * jackknife_error(replicates) for replicates in fits]
    ends = [fit[0] + sign * reach for fit, reach in zip(fits, reaches, strict=True) for sign in (-1, 1)]
    return Estimate(estimate=fits[0][0], ci=(min(ends), max(ends)))
