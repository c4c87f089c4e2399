"""A shared vendor: do prices rise with the share of a seller's rivals who use its own pricing vendor?

Better software raises prices whichever vendor the rivals use. Only a hub makes the vendor's identity matter,
so the effect sought is that of rivals on the seller's own vendor, beyond that of rivals on any. The design is
a difference in differences on monthly prices, with an event study that checks for a trend before adoption.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import polars as pl

from undercut.audit.case import AuditedMarket, Case, Series
from undercut.audit.level import wording
from undercut.audit.level.averages import average_column, average_cost, known_mean
from undercut.audit.level.constants import ALPHA
from undercut.audit.level.real_prices import PriceAdjustments
from undercut.audit.level.regression import Coefficient, FixedEffects, PanelFit
from undercut.audit.level.verdict import LevelVerdict, Reason
from undercut.audit.rivals import EARTH_RADIUS_KM
from undercut.audit.series import seconds
from undercut.audit.timeline import DAY
from undercut.core.arrays import Bools, Floats, Ints
from undercut.core.errors import InputError
from undercut.core.messages import Option, Remedy
from undercut.core.results.audit import EventQuarter, VendorTest, VendorUse
from undercut.core.results.base import Estimate, Flag, Outcome
from undercut.core.text import count

SMALLEST_EFFECT = 0.005
"""With enough markets any misfit is significant, so an estimate under this is no finding."""
CLEARED_EFFECT = 0.02
"""A certificate needs the whole interval below this."""
PRE_TREND_LEVEL = 0.025
"""Two-sided: a dip before adoption inflates the effect as surely as a rise does."""
QUARTER = 3
QUARTERS = 4
"""The event study looks a year each way, and so do the bins of months since adoption."""
FEWEST_MONTHS = 12
NUMBERED_MONTHS = 40
"""Numbered periods are grouped into about this many, which stand for months."""
FEWEST_CLUSTERS = 5.0
"""With fewer effective markets or owners, their spread cannot be measured."""
NAMED_VENDORS = 4
"""The most used vendors each get their own effects, since their software may differ in quality."""
CELL_RADII = 4.0
"""Markets drawn by radius overlap, so errors are clustered in squares of this many radii."""
MOST_CELLS = 3_000_000
"""Of series times months: about 1 GB."""


_PARAMETERS = {
    "alpha": ALPHA,
    "smallest_effect": SMALLEST_EFFECT,
    "cleared_effect": CLEARED_EFFECT,
    "pre_trend_level": PRE_TREND_LEVEL,
    "quarter": QUARTER,
    "quarters": QUARTERS,
    "fewest_months": FEWEST_MONTHS,
    "numbered_months": NUMBERED_MONTHS,
    "fewest_clusters": FEWEST_CLUSTERS,
    "named_vendors": NAMED_VENDORS,
    "cell_radii": CELL_RADII,
    "most_cells": MOST_CELLS,
}


if TYPE_CHECKING:
    from scipy.sparse import csr_array
_LARGEST_LOG = 5.0

_HYPOTHESES = {"vendors": "A price is no higher with rivals on the seller's vendor than on another."}

ASSUMPTIONS = (
    "Which vendor rivals chose, and when, had nothing to do with shocks to their market, beyond a straight "
    "or curved trend in each seller's price.",
    "The list names every vendor in use. A seller with no row is taken to use none.",
    "Most vendors are not hubs for each other: a rise that comes with rivals on any vendor is put down to "
    "the software.",
)

FINDING = (
    f"Better software does not explain that, and no such effect shows in the year before. "
    f"{wording.OUTCOME_ONLY}"
)
PRE_TREND = (
    "But prices there were already moving apart in the year before, so the vendor may have followed the "
    "market. Costs, or other dates of adoption, could settle it."
)
NO_YEAR_BEFORE = "But the prices hold too little of the time before to check for a trend. Add earlier prices."
CURVED = (
    "It is sure if each seller's trend is straight, but not if it may bend. More markets would settle it."
)
IMPRECISE = f"That does not rule out {CLEARED_EFFECT:.0%}. More markets or months would settle it."
CLEARED = f"That rules out an effect of {CLEARED_EFFECT:.0%}."
NOT_SHARED = "No seller under audit used the same pricing vendor as a rival."
_NEEDED = "More markets, months or vendors, or the vendor's records of its advice."
SHARED_HERE = {
    outcome: Reason("shared_vendor", f"Rivals here share a pricing vendor, and {text}.", needed=_NEEDED)
    for outcome, text in (
        ("findings", "across the file that goes with higher prices"),
        ("inconclusive", "the test of its effect is inconclusive"),
    )
}


@dataclass(frozen=True, slots=True)
class MonthlyPanel:
    """Tables are [series, month]."""

    members: list[tuple[AuditedMarket, Series]]
    prices: Floats
    """Logs, before any tax. NaN where not known."""
    costs: Floats
    names: list[str]
    """The vendors, the most used first."""
    vendor: Ints
    """A position in `names`, or -1."""
    since: Floats
    """MonthlyPanel since the seller first used any vendor; negative before."""
    rivals: "csr_array"
    """Each row has equal weights on a series' rivals, which sum to 1."""
    products: Ints
    markets: Ints
    owners: Ints

    def share(self, users: Floats) -> Floats:
        return np.asarray(self.rivals @ users)

    def users(self, position: int) -> Floats:
        return np.asarray(self.vendor == position, dtype=float)


def monthly_panel(case: Case) -> MonthlyPanel:
    from scipy.sparse import csr_array

    assert case.vendors is not None
    members = [(market, market.series[at]) for market in case.all_markets for at in market.subjects]
    edges = _edges(case)
    if len(members) * len(edges) > MOST_CELLS:
        raise InputError(
            "{vendors}: {series:,} series over {months:,} months is more than {limit:,} in all. {advice}",
            code="too_many_vendor_months",
            vendors=Option("vendors"),
            series=len(members),
            months=len(edges) - 1,
            limit=MOST_CELLS,
            advice=Remedy(
                "Audit one product at a time with {only}, or fewer years with {start}.",
                code="narrow_audit",
                only=Option("only"),
                start=Option("start"),
            ),
        )
    starts, ends, adjustments = edges[:-1], edges[1:], PriceAdjustments.of(case)
    prices, costs = np.full((2, len(members), len(starts)), np.nan)
    for row, (market, series) in enumerate(members):
        duty, rate = adjustments(market).taxes(starts, ends)
        prices[row] = average_column(series, series.prices, starts, ends) / (1 + rate) - duty
        if series.cost is not None:
            costs[row] = average_cost(series.cost, starts, ends)
    position = {id(series): row for row, (_, series) in enumerate(members)}
    links = [
        (row, position[id(rival)])
        for row, (market, series) in enumerate(members)
        for rival in market.series
        if rival.is_rival_of(series) and id(rival) in position
    ]
    rows, columns = np.array(links, dtype=int).reshape(-1, 2).T
    names, vendor, since = _vendors(case.vendors, [series for _, series in members], edges)
    return MonthlyPanel(
        members=members,
        prices=np.log(np.where(prices > 0, prices, np.nan)),
        costs=np.log(np.where(costs > 0, costs, np.nan)),
        names=names,
        vendor=vendor,
        since=since,
        rivals=csr_array((1 / np.bincount(rows)[rows], (rows, columns)), shape=(len(members), len(members))),
        products=_codes([series.product for _, series in members]),
        markets=_codes([_place(market, case.options.radius) for market, _ in members]),
        owners=_codes([series.owner for _, series in members]),
    )


def _edges(case: Case) -> Floats:
    first, last = min(m.start for m in case.all_markets), max(m.end for m in case.all_markets)
    if case.timeline.numbered:
        step = DAY * max(round((last - first) / DAY / NUMBERED_MONTHS), 1)
        return first + step * np.arange((last - first) // step + 2)
    start, end = (moment.year * 12 + moment.month - 1 for moment in map(case.timeline.moment, (first, last)))
    zone = case.timeline.zone
    return np.array(
        [datetime(m // 12, m % 12 + 1, 1, tzinfo=zone).timestamp() for m in range(start, end + 2)]
    )


def _vendors(table: pl.DataFrame, series: Sequence[Series], edges: Floats) -> tuple[list[str], Ints, Floats]:
    """A month has the vendor in use at its middle. A seller's own rows come before its owner's."""
    spells: dict[str, list[tuple[str | None, float, float]]] = {}
    ends = np.nan_to_num(seconds(table["end"]) + DAY, nan=np.inf)
    for seller, name, start, end in zip(
        table["seller"], table["vendor"], seconds(table["time"]), ends, strict=True
    ):
        spells.setdefault(seller, []).append((name, start, end))
    middles = (edges[:-1] + edges[1:]) / 2
    own = [spells.get(one.seller) or spells.get(one.owner, []) for one in series]
    used = Counter(
        name for one in own for name, start, end in one if name and start <= middles[-1] and end > middles[0]
    )
    names = sorted(used, key=lambda name: (-used[name], name))
    codes = {name: at for at, name in enumerate(names)}
    vendor, since = np.full((len(series), len(middles)), -1), np.full((len(series), len(middles)), -1.0)
    for row, one in enumerate(own):
        for name, start, end in one:
            vendor[row, middles >= start] = -1
            vendor[row, (middles >= start) & (middles < end)] = codes.get(name or "", -1)
        if starts := [start for name, start, _ in one if name]:
            since[row] = (middles - starts[0]) / np.diff(edges).mean()
    return names, vendor, since


def _place(market: AuditedMarket, radius: float | None) -> Hashable:
    if radius is None or market.location is None:
        return market.name
    latitude, longitude = np.radians(market.location) * EARTH_RADIUS_KM / (CELL_RADII * radius)
    row = np.floor(latitude)
    return row, np.floor(longitude * np.cos(row * CELL_RADII * radius / EARTH_RADIUS_KM))


def _codes(keys: Sequence[Hashable]) -> Ints:
    seen: dict[Hashable, int] = {}
    return np.array([seen.setdefault(key, len(seen)) for key in keys])


@dataclass(frozen=True, slots=True)
class _Estimates:
    """Each is None where the data cannot tell it from the controls."""

    straight: Coefficient | None
    curved: Coefficient | None
    """With a quadratic trend for each seller in place of a straight one."""
    pre_trend: Coefficient | None
    quarters: dict[int, Coefficient | None]
    adoption: Coefficient | None


def _same_vendor(months: MonthlyPanel) -> Floats:
    """The share of each seller's rivals that use its own vendor."""
    same = np.zeros(months.vendor.shape)
    for position in range(len(months.names)):
        users = months.users(position)
        same += users * months.share(users)
    return same


def _controls(months: MonthlyPanel) -> list[Floats]:
    adopted = (months.vendor >= 0).astype(float)
    anyone = months.share(adopted)
    age = np.clip(months.since // QUARTER, 0, QUARTERS)
    columns = [anyone, anyone * adopted, *(adopted * (age == quarter) for quarter in range(QUARTERS + 1))]
    # The big vendor's users have the most rivals on their own vendor, and may just have the best software.
    for position in range(min(NAMED_VENDORS, len(months.names) - 1)):
        users = months.users(position)
        share = months.share(users)
        columns += [users, share, users * anyone, adopted * share]
    return columns + _costs(months)


def _costs(months: MonthlyPanel) -> list[Floats]:
    known = np.isfinite(months.costs)
    centred = np.nan_to_num(months.costs - known_mean(months.costs, axis=1)[:, None])
    return [centred, known.astype(float)] if known.any() else []


def _estimate(months: MonthlyPanel) -> _Estimates:
    known, clusterings = np.isfinite(months.prices), (months.markets, months.owners)
    straight = FixedEffects(known, months.products, degree=1)
    same, others = _same_vendor(months), _controls(months)
    adopted = (months.vendor >= 0).astype(float)

    def first(columns: list[Floats], effects: FixedEffects) -> Coefficient | None:
        return PanelFit(months.prices, columns, effects).contrast([1], clusterings)

    adoption = first([adopted, *_costs(months)], straight)
    if len(months.names) < 2:
        return _Estimates(None, None, None, {}, adoption)
    quarters = range(-QUARTERS, QUARTERS + 1)
    steps = [
        _lagged(same, quarter) - _lagged(same, quarter + 1) * (quarter < QUARTERS) for quarter in quarters
    ]
    # What comes before any adoption must not pass for what comes before a shared one.
    before = [
        _lagged(column, -lead) for column in (adopted, *others[:2]) for lead in (QUARTERS, QUARTERS // 2)
    ]
    study = PanelFit(months.prices, [*steps, *others, *before], straight)
    return _Estimates(
        straight=first([same, *others], straight),
        curved=first([same, *others], FixedEffects(known, months.products, degree=2)),
        pre_trend=study.contrast([1 / QUARTERS] * QUARTERS, clusterings),
        quarters={q: study.contrast([0] * at + [1], clusterings) for at, q in enumerate(quarters)},
        adoption=adoption,
    )


def _lagged(table: Floats, quarters: int) -> Floats:
    """Beyond either end, things are taken to have stood as they did at that end."""
    months = np.arange(table.shape[1])
    return table[:, np.clip(months - QUARTER * quarters, 0, months[-1])]


_NOTHING = _Estimates(None, None, None, {}, None)


@dataclass(frozen=True, slots=True)
class Vendors:
    test: VendorTest
    sharing: frozenset[tuple[str, str]]
    """The markets, by name and product, in which a seller under audit used a rival's vendor."""

    parameters: ClassVar = {"vendors": _PARAMETERS}
    hypotheses: ClassVar = _HYPOTHESES

    def applied(self, markets: Sequence[AuditedMarket], levels: Sequence[LevelVerdict]) -> list[LevelVerdict]:
        """The evidence is the whole file's. It convicts no one market, but none that it covers is cleared."""
        if self.test.outcome == "certificate":
            return list(levels)
        doubt = SHARED_HERE[self.test.outcome]
        flag = Flag(name="shared_vendor", severity="medium", summary=doubt.text)
        return [
            replace(level, doubt=level.doubt or doubt, flags=(*level.flags, flag))
            if (market.name, market.product) in self.sharing
            else level
            for market, level in zip(markets, levels, strict=True)
        ]

    def over(self, outcome: Outcome, reasons: Sequence[str]) -> tuple[Outcome, tuple[str, ...]]:
        """The audit's verdict, given the one that it would have without this test."""
        if not self.sharing:
            return outcome, (*reasons, NOT_SHARED)
        if self.test.outcome == "findings":
            return "findings", (self.test.summary, *(reasons if outcome == "findings" else ()))
        if self.test.outcome == "inconclusive" and outcome != "findings":
            return "inconclusive", (self.test.summary, *reasons)
        return outcome, (*reasons, self.test.summary)


def assess_vendors(case: Case) -> Vendors:
    months = monthly_panel(case)
    priced = np.isfinite(months.prices)
    shared = (_same_vendor(months) > 0) & priced
    seen = int(priced.any(axis=0).sum())
    found = _estimate(months) if seen >= FEWEST_MONTHS and months.names else _NOTHING
    pair = [one for one in (found.straight, found.curved) if one and one.clusters >= FEWEST_CLUSTERS]
    effect = _shown(pair) if len(pair) == 2 else None
    pre_trend = 2 * min(found.pre_trend.p, 1 - found.pre_trend.p) if found.pre_trend else None
    members = [months.members[row] for row in np.flatnonzero(shared.any(axis=1))]
    outcome: Outcome
    if effect:
        outcome, summary = _decide(effect, _shown(pair[:1]), pre_trend)
    else:
        sharing, markets = len({market.name for market, _ in members}), len(set(months.markets))
        outcome, summary = "inconclusive", _why_untested(len(months.names), seen, sharing, markets)
    test = VendorTest(
        outcome=outcome,
        summary=summary,
        effect=effect,
        p=max(one.p for one in pair) if effect else None,
        pre_trend_p=pre_trend if effect else None,
        event_study=tuple(
            EventQuarter(quarter=q, effect=_shown([one]))
            for q, one in found.quarters.items()
            if one and effect
        ),
        adoption=found.adoption and _shown([found.adoption]),
        vendors=tuple(_use(months, position, shared) for position in range(len(months.names))),
        sellers=len({series.seller for _, series in months.members}),
        markets=len({market.name for market, _ in months.members}),
        effective_markets=pair[0].clusters if effect else None,
        months=seen,
        assumptions=ASSUMPTIONS,
    )
    audited = {id(market.series[at]) for market in case.markets for at in market.subjects}
    return Vendors(test, frozenset((m.name, m.product) for m, series in members if id(series) in audited))


def _shown(fits: Sequence[Coefficient]) -> Estimate:
    """The first fit's estimate, in an interval that holds every fit's."""
    ends = [end for fit in fits for end in (fit.quantile(ALPHA), fit.quantile(1 - ALPHA))]
    value, low, high = np.expm1(np.clip([fits[0].value, min(ends), max(ends)], -_LARGEST_LOG, _LARGEST_LOG))
    return Estimate(estimate=value, ci=(low, high))


def _decide(effect: Estimate, straight: Estimate, pre_trend: float | None) -> tuple[Outcome, str]:
    said = _effect_sentence(effect)
    if pre_trend is None:
        return "inconclusive", f"{said} {NO_YEAR_BEFORE}"
    if pre_trend < PRE_TREND_LEVEL:
        return "inconclusive", f"{said} {PRE_TREND}"
    if effect.estimate >= SMALLEST_EFFECT and effect.ci[0] > 0:
        return "findings", f"{said} {FINDING}"
    if effect.estimate >= SMALLEST_EFFECT and straight.ci[0] > 0:
        return "inconclusive", f"{said} {CURVED}"
    if effect.ci[1] >= CLEARED_EFFECT:
        return "inconclusive", f"{said} {IMPRECISE}"
    return "certificate", f"{said} {CLEARED}"


def _use(months: MonthlyPanel, position: int, shared: Bools) -> VendorUse:
    users = months.vendor == position
    return VendorUse(
        vendor=months.names[position],
        sellers=len({months.members[row][1].seller for row in np.flatnonzero(users.any(axis=1))}),
        markets_shared=len(
            {months.members[row][0].name for row in np.flatnonzero((users & shared).any(axis=1))}
        ),
    )


def _effect_sentence(effect: Estimate) -> str:
    sign, word = (1, "higher") if effect.estimate >= 0 else (-1, "lower")
    return (
        f"A seller's price was {wording.percent(effect, sign=sign)} {word} with all its rivals on its "
        "own pricing vendor than with all on another."
    )


def _why_untested(vendors: int, months: int, sharing: int, markets: int) -> str:
    if months < FEWEST_MONTHS:
        why = f"it needs prices for {FEWEST_MONTHS} months, and there are {months}"
    elif vendors == 0:
        why = "no seller used a vendor while the prices ran"
    elif vendors == 1:
        why = "with one vendor, a hub cannot be told from better software. Add the users of a second"
    elif not sharing:
        why = "no two rivals used one vendor at the same time"
    elif markets < FEWEST_CLUSTERS:
        why = f"it needs {FEWEST_CLUSTERS:g} local markets or more. Name them, or draw them by distance"
    else:
        why = (
            f"rivals shared a vendor in {count(sharing, 'market')}, but the estimate would rest on fewer "
            f"than {FEWEST_CLUSTERS:g} independent markets or owners. Add markets in which rivals came to "
            "share a vendor, or took different ones, while the prices ran"
        )
    return f"The effect of a shared vendor could not be tested: {why}."
