"""Deciding the overcharge and peer tests, with allowances for inflation and taxes that are not on file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from undercut.audit.level import wording
from undercut.audit.level.averages import known_mean
from undercut.audit.level.common_steps import PossibleTax
from undercut.audit.level.constants import (
    ALPHA,
    CLEARLY_LOW,
    COVERED_PERIODS,
    HIDDEN_BY_INFLATION,
    NEAR_FINDING,
)
from undercut.audit.level.forecast import YEAR
from undercut.audit.level.overcharge import LARGEST_LOG_GAP, SharedMovement, measure_overcharge
from undercut.audit.level.peers import Gaps, compare_with_peers, dispersion_gaps, level_gaps, shared_movement
from undercut.audit.level.periods import Calendar, PeriodSeries
from undercut.audit.level.real_prices import PriceAdjustment, yearly_inflation
from undercut.audit.level.verdict import NotTestable, Reason, bonferroni, rounded_up
from undercut.audit.timeline import DAY
from undercut.core.results.base import Estimate, Untested, round_figure
from undercut.core.results.level import OverchargeBound, PeerTest, ReferenceTest


@dataclass
class Comparisons:
    reference: ReferenceTest | None = None
    peers: list[PeerTest] = field(default_factory=list)
    strengths: list[float] = field(default_factory=list)
    untested: list[Untested] = field(default_factory=list)
    doubts: list[Reason] = field(default_factory=list)
    hidden: float = 0.0
    """The share by which inflation may have lifted a later reference period's prices."""

    @property
    def ceiling(self) -> float:
        """The largest excess in price that no comparison rules out."""
        gaps = [test.change or test.gap for test in self.peers if test.measure != "dispersion"]
        overcharges = [self.reference.overcharge] if self.reference else []
        return min((gap.ci[1] for gap in (*gaps, *overcharges)), default=0.0)

    @property
    def bound(self) -> OverchargeBound | None:
        """From one test, chosen in advance. The lower of two bounds would be wrong more often."""
        if self.reference:
            most = (1 + self.reference.overcharge.ci[1]) * (1 + self.hidden) - 1
            return OverchargeBound(at_most=rounded_up(most), against="reference")
        if not self.peers:
            return None
        test = self.peers[0]
        gap = (test.change or test.gap).ci[1]
        most = gap / max(1 - test.actual, 0.01) if test.measure == "margin" else gap
        return OverchargeBound(at_most=rounded_up(most), against="peers")

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        try:
            yield
        except NotTestable as refusal:
            self.untested.append(refusal.reason.untested(name))


def compare(
    history: PeriodSeries | None,
    peers: Sequence[PeriodSeries] | None,
    calendar: Calendar | None,
    referenced: bool,
    adjustment: PriceAdjustment,
    tax: PossibleTax | None,
    tail: float,
    in_detail: bool,
) -> Comparisons:
    """`tail` is the false rate of each of the two kinds of comparison. A finding is always in detail."""
    found, shared = Comparisons(), None
    with found.attempt("peers"):
        if not (calendar and history and peers):
            raise NotTestable(wording.NO_PEERS_OPTION if peers is None else wording.NO_PEERS)
        levels = level_gaps(history, peers, calendar)
        shared = shared_movement(levels)
        _against_peers(found, levels, history, peers, tail)
    with found.attempt("overcharge"):
        if not (calendar and history and referenced):
            raise NotTestable(wording.NO_REFERENCE)
        _overcharge(found, history, calendar, shared, adjustment, tax, tail, in_detail)
    if any(test and test.p <= NEAR_FINDING for test in (found.reference, *found.peers)):
        found.doubts.append(wording.NEAR_A_FINDING)
    return found


def _against_peers(
    found: Comparisons, levels: Gaps, history: PeriodSeries, peers: Sequence[PeriodSeries], tail: float
) -> None:
    """The margin or price, and the dispersion if it is known. The two share the false rate."""
    dispersions = None
    with found.attempt("peer_dispersion"):
        dispersions = dispersion_gaps(history, peers, levels.calendar)
        tail /= 2

    def add(record: PeerTest, strength: float) -> None:
        found.peers.append(record.model_copy(update=bonferroni(record.p, tail)))
        found.strengths.append(strength)

    level = compare_with_peers(levels, tail)
    add(level.record, level.strength)
    if dispersions is None:
        return
    with found.attempt("peer_dispersion"):
        test = compare_with_peers(dispersions, tail)
        if level.strength < CLEARLY_LOW:
            assumptions = (*test.record.assumptions, wording.LOW_MARGIN)
            add(test.record.model_copy(update={"p": 1.0, "assumptions": assumptions}), 0.0)
        else:
            add(test.record, test.strength)


def _overcharge(
    found: Comparisons,
    history: PeriodSeries,
    calendar: Calendar,
    shared: SharedMovement | None,
    adjustment: PriceAdjustment,
    tax: PossibleTax | None,
    tail: float,
    in_detail: bool,
) -> None:
    test = measure_overcharge(history, calendar, shared, pass_through=in_detail)
    record, gap = test.record, test.effect
    # A model of costs can stray when they jump. The plain change against peers shows by how much.
    if shared and found.peers and (plain := _log_change(found.peers[0])) is not None:
        gap = gap.widened(abs(gap.mean - plain))
    costed = "cost" in record.controls
    # Peers share the inflation and most taxes, so those went out with their movement.
    drift = 0.0 if adjustment.index or shared else _inflation(history, calendar, costed)
    tax = None if adjustment.taxed or shared else tax
    inflation, found.hidden = max(drift, 0.0), float(np.expm1(max(-drift, 0.0)))
    allowance = inflation + (tax.effect if tax else 0.0)
    verdict = bonferroni(gap.below(allowance), tail)
    if verdict["finding"] and not in_detail:
        record = measure_overcharge(history, calendar, shared).record
    low, high = np.expm1(np.clip(gap.interval(tail), -LARGEST_LOG_GAP, LARGEST_LOG_GAP))
    found.reference = record.model_copy(
        update={
            "overcharge": Estimate(estimate=record.overcharge.estimate, ci=(low, high)),
            "inflation": round_figure(float(np.expm1(inflation))) or None,
            "tax": tax and round_figure(float(np.exp(allowance) - np.exp(inflation))),
            "controls": (
                *record.controls,
                *["inflation"] * bool(adjustment.index),
                *["taxes"] * adjustment.taxed,
            ),
            "assumptions": wording.reference_assumptions(costed, bool(shared), adjustment, drift),
            **verdict,
        }
    )
    found.strengths.append((gap.mean - allowance) / gap.spread)
    near = gap.below(0) * ALPHA / tail <= NEAR_FINDING
    if tax and near:
        found.doubts.append(wording.could_be_tax(found.reference, tax.start, calendar.timeline))
    elif drift > 0 and near:
        found.doubts.append(wording.could_be_inflation(found.reference))
    elif drift < -HIDDEN_BY_INFLATION and gap.below(drift) <= tail:
        found.doubts.append(wording.LATER_REFERENCE)
    elif near:
        found.doubts.append(wording.NEAR_A_FINDING)
    priced = int(np.count_nonzero(np.isfinite(history.price) & ~calendar.in_reference))
    if record.periods < COVERED_PERIODS * priced:
        found.doubts.append(wording.periods_left_out(record.periods, priced))
        raise NotTestable(found.doubts[-1])


def _log_change(test: PeerTest) -> float | None:
    """What the change in the gap to the peers is worth in log price."""
    if test.change is None:
        return None
    change = test.change.estimate
    return change / max(1 - test.actual, 0.01) if test.measure == "margin" else float(np.log1p(change))


def _inflation(history: PeriodSeries, calendar: Calendar, costed: bool) -> float:
    """What ordinary inflation of the margin adds to log prices. Negative if the reference comes later."""
    margin = history.price - history.cost if costed else history.price
    known, inside = np.isfinite(margin), calendar.in_reference
    years = calendar.middles / (52 * DAY if calendar.timeline.numbered else YEAR)
    # Numbered periods may be many thousands, and far shorter than weeks.
    elapsed = np.clip(years[known & ~inside] - years[known & inside].mean(), -100, 100)
    added = max(float(known_mean(margin[inside])), 0.0) * (
        np.mean((1 + yearly_inflation(costed)) ** elapsed) - 1
    )
    price = float(history.price[known & ~inside].mean())
    return float(-np.log(max(1 - added / price, np.exp(-LARGEST_LOG_GAP / 2))))
