"""The vendor test's verdict, and what it means for each market."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from undercut.audit.case import AuditedMarket, Case
from undercut.audit.level.verdict import LevelVerdict
from undercut.audit.methods.undercut_2.vendors import constants, wording
from undercut.audit.methods.undercut_2.vendors.constants import (
    ALPHA,
    CLEARED_EFFECT,
    FEWEST_CLUSTERS,
    FEWEST_MONTHS,
    PRE_TREND_LEVEL,
    SMALLEST_EFFECT,
)
from undercut.audit.methods.undercut_2.vendors.model import Estimates, estimate, same_vendor
from undercut.audit.methods.undercut_2.vendors.months import Months, lay_months
from undercut.audit.methods.undercut_2.vendors.regression import Coefficient
from undercut.core.arrays import Bools
from undercut.core.results.audit import EventQuarter, VendorTest, VendorUse
from undercut.core.results.base import Estimate, Flag, Outcome

_NOTHING = Estimates(None, None, None, {}, None)
_LARGEST_LOG = 5.0


@dataclass(frozen=True, slots=True)
class Vendors:
    test: VendorTest
    sharing: frozenset[tuple[str, str]]
    """The markets, by name and product, in which a seller under audit used a rival's vendor."""

    parameters: ClassVar = {"vendors": constants.stored()}
    hypotheses: ClassVar = wording.HYPOTHESES

    def applied(self, markets: Sequence[AuditedMarket], levels: Sequence[LevelVerdict]) -> list[LevelVerdict]:
        """The evidence is the whole file's. It convicts no one market, but none that it covers is cleared."""
        if self.test.outcome == "certificate":
            return list(levels)
        doubt = wording.SHARED_HERE[self.test.outcome]
        flag = Flag(name="shared_vendor", severity="medium", summary=doubt)
        return [
            replace(level, doubt=level.doubt or doubt, flags=(*level.flags, flag))
            if (market.name, market.product) in self.sharing
            else level
            for market, level in zip(markets, levels, strict=True)
        ]

    def over(self, outcome: Outcome, reasons: Sequence[str]) -> tuple[Outcome, tuple[str, ...]]:
        """The audit's verdict, given the one that it would have without this test."""
        if not self.sharing:
            return outcome, (*reasons, wording.NOT_SHARED)
        if self.test.outcome == "findings":
            return "findings", (self.test.summary, *(reasons if outcome == "findings" else ()))
        if self.test.outcome == "inconclusive" and outcome != "findings":
            return "inconclusive", (self.test.summary, *reasons)
        return outcome, (*reasons, self.test.summary)


def assess_vendors(case: Case) -> Vendors:
    months = lay_months(case)
    priced = np.isfinite(months.prices)
    shared = (same_vendor(months) > 0) & priced
    seen = int(priced.any(axis=0).sum())
    found = estimate(months) if seen >= FEWEST_MONTHS and months.names else _NOTHING
    pair = [one for one in (found.straight, found.curved) if one and one.clusters >= FEWEST_CLUSTERS]
    effect = _shown(pair) if len(pair) == 2 else None
    pre_trend = 2 * min(found.pre_trend.p, 1 - found.pre_trend.p) if found.pre_trend else None
    homes = [months.homes[row] for row in np.flatnonzero(shared.any(axis=1))]
    outcome: Outcome
    if effect:
        outcome, summary = _decide(effect, _shown(pair[:1]), pre_trend)
    else:
        sharing, markets = len({market.name for market, _ in homes}), len(set(months.markets))
        outcome, summary = "inconclusive", wording.untested(len(months.names), seen, sharing, markets)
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
        sellers=len({series.seller for _, series in months.homes}),
        markets=len({market.name for market, _ in months.homes}),
        effective_markets=pair[0].clusters if effect else None,
        months=seen,
        assumptions=wording.ASSUMPTIONS,
    )
    audited = {id(market.series[at]) for market in case.markets for at in market.subjects}
    return Vendors(test, frozenset((m.name, m.product) for m, series in homes if id(series) in audited))


def _shown(fits: Sequence[Coefficient]) -> Estimate:
    """The first fit's estimate, in an interval that holds every fit's."""
    ends = [end for fit in fits for end in (fit.quantile(ALPHA), fit.quantile(1 - ALPHA))]
    value, low, high = np.expm1(np.clip([fits[0].value, min(ends), max(ends)], -_LARGEST_LOG, _LARGEST_LOG))
    return Estimate(estimate=value, ci=(low, high))


def _decide(effect: Estimate, straight: Estimate, pre_trend: float | None) -> tuple[Outcome, str]:
    said = wording.measured(effect)
    if pre_trend is None:
        return "inconclusive", f"{said} {wording.NO_YEAR_BEFORE}"
    if pre_trend < PRE_TREND_LEVEL:
        return "inconclusive", f"{said} {wording.PRE_TREND}"
    if effect.estimate >= SMALLEST_EFFECT and effect.ci[0] > 0:
        return "findings", f"{said} {wording.FINDING}"
    if effect.estimate >= SMALLEST_EFFECT and straight.ci[0] > 0:
        return "inconclusive", f"{said} {wording.CURVED}"
    if effect.ci[1] >= CLEARED_EFFECT:
        return "inconclusive", f"{said} {wording.IMPRECISE}"
    return "certificate", f"{said} {wording.CLEARED}"


def _use(months: Months, position: int, shared: Bools) -> VendorUse:
    users = months.vendor == position
    return VendorUse(
        vendor=months.names[position],
        sellers=len({months.homes[row][1].seller for row in np.flatnonzero(users.any(axis=1))}),
        markets_shared=len(
            {months.homes[row][0].name for row in np.flatnonzero((users & shared).any(axis=1))}
        ),
    )
