"""Profitable deviation: would a cut have paid? A market's sellers one by one, and taken together."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from undercut.audit.level import wording
from undercut.audit.level.constants import (
    ALPHA,
    CLEARED_RESPONSE,
    GUARD_SLACK,
    JOINT_BAR,
    JOINT_SHARE,
    NEAR_FINDING,
    USELESS_GAIN,
)
from undercut.audit.level.profit import MATERIAL_GAIN, SalesResponse
from undercut.audit.level.uncertainty import TAIL, Slope
from undercut.audit.level.verdict import Reason, bonferroni, rounded_up
from undercut.core.results.base import Estimate
from undercut.core.results.level import DeviationTest, GainBound, JointTest


@dataclass(frozen=True, slots=True)
class Deviations:
    deviations: tuple[DeviationTest, ...]
    """The strongest evidence first."""
    joint: JointTest | None
    refused: dict[str, Reason]
    """For each seller that was not tested, why."""
    doubt: Reason | None = None
    """Why the sellers tested do not clear the market."""
    strength: float = 0.0

    @property
    def p(self) -> float | None:
        return min((test.p for test in (*self.deviations, self.joint) if test), default=None)

    @property
    def bounded(self) -> bool:
        everyone = bool(self.deviations) and not self.refused
        return everyone and not self.doubt and all(test.bounded for test in self.deviations)

    @property
    def bound(self) -> GainBound | None:
        """The largest of the sellers' bounds needs no correction: it is wrong only if the top seller's is."""
        if not self.deviations:
            return None
        cut = min(1 - test.plot.prices[0] / test.price for test in self.deviations if test.plot)
        return GainBound(
            at_most=rounded_up(max(test.gain.ci[1] for test in self.deviations)),
            cut=math.floor(1000 * cut + 1e-3) / 1000,
            sellers=len(self.deviations),
            sellers_untested=len(self.refused),
        )


def judge_deviations(
    responses: Sequence[SalesResponse], refusals: Mapping[str, Reason], tail: float
) -> Deviations:
    """`tail` is the false rate for all of these tests."""
    refused, kept, records = dict(refusals), [], []
    several = len(responses) > 1
    for response in responses:
        record = _alone(response, tail * (1 - JOINT_SHARE * several) / len(responses))
        if record.gain.ci[1] >= USELESS_GAIN and record.p > NEAR_FINDING:
            refused[record.seller] = wording.BOUNDS_NOTHING
        else:
            kept.append(response)
            records.append(record)
    # A wide interval is often a high one, so it still counts toward the sellers' mean.
    joint, strength = _together(responses, tail * JOINT_SHARE) if several else (None, 0.0)
    if not (records or (joint and joint.finding)):
        return Deviations((), None, refused)
    records.sort(key=lambda record: (record.p, -record.gain.ci[1], record.seller))
    if not several:
        strength = min(form.profit.strength for form in responses[0].forms)
    doubt = _doubt(responses, records, len(refused), joint)
    return Deviations(tuple(records), joint, refused, doubt, strength)


def _alone(response: SalesResponse, tail: float) -> DeviationTest:
    """The gain's lower end is over 1% if and only if there is a finding."""
    tails = [*((form, 1.0) for form in response.forms), (response.guard, GUARD_SLACK)]
    p = max(form.profit.p / slack for form, slack in tails)
    low = min(form.profit.gain(-1, tail * slack) for form, slack in tails)
    gain = response.record.gain
    shown = Estimate(estimate=gain.estimate, ci=(min(low, gain.estimate), gain.ci[1]))
    return response.record.model_copy(update={"gain": shown, **bonferroni(p, tail)})


def _means(responses: Sequence[SalesResponse]) -> list[Slope]:
    return [Slope.mean([one.forms[at].slope for one in responses])[0] for at in (0, 1)]


def _highest(responses: Sequence[SalesResponse]) -> float:
    return Slope.mean([one.clearing for one in responses])[0].quantile(1 - TAIL)


def _together(responses: Sequence[SalesResponse], tail: float) -> tuple[JointTest, float]:
    means, (guard, _) = _means(responses), Slope.mean([one.guard.slope for one in responses])
    lows = [mean.quantile(tail) for mean in means]
    low = min(*lows, guard.quantile(tail * GUARD_SLACK) + JOINT_BAR - 1)
    p = max(*(mean.below(JOINT_BAR) for mean in means), guard.below(1) / GUARD_SLACK)
    shown = min(means, key=lambda mean: (mean.error > 2 * means[0].error, mean.value))
    gains = np.array([(one.record.gain.estimate, one.record.gain.ci[1]) for one in responses])
    gain, highest = Slope.mean([one.forms[0].slope for one in responses])[1] @ gains
    # Under linear demand, which is the cautious case.
    least = (low - 1) ** 2 / (4 * low) if low > 1 else 0.0
    record = JointTest(
        sellers=len(responses),
        response=Estimate(
            estimate=shown.value, ci=(max(low, 0.0), max(shown.quantile(1 - TAIL), _highest(responses)))
        ),
        bar=JOINT_BAR,
        gain=Estimate(estimate=gain, ci=(min(least, gain), highest)),
        p=1.0,
    )
    material = gains[:, 0].max() > MATERIAL_GAIN
    strength = (shown.value - JOINT_BAR) / np.hypot(shown.error, shown.misfit)
    return record.model_copy(update=bonferroni(p if material else 1.0, tail)), float(strength)


def _doubt(
    responses: Sequence[SalesResponse],
    records: Sequence[DeviationTest],
    refused: int,
    joint: JointTest | None,
) -> Reason | None:
    plain, rich = _means(responses)
    unrecorded = any(record.pooled and record.pooled.promotions == "unrecorded" for record in records)
    means = (plain,) if unrecorded else (plain, rich)
    # With no guard, and under the plainest form alone: a kink or an advertisement may explain it, or may not.
    gaining = [one.forms[0].profit.p for one in responses if one.record.gain.estimate > MATERIAL_GAIN]
    unguarded = min(max(mean.below(1) for mean in means), min(gaining, default=1) * len(responses))
    if unguarded <= ALPHA or any(test and test.p <= NEAR_FINDING for test in (*records, joint)):
        return wording.UNRECORDED_PROMOTIONS if unrecorded else wording.NEAR_A_FINDING
    if all(record.bounded for record in records) and refused <= len(records):
        return None
    if _highest(responses) > CLEARED_RESPONSE or refused > len(records):
        return wording.NOT_BOUNDED
    doubts = [one.doubt for one in responses if one.doubt]
    singled_out = wording.HIGH_MARGIN_STORE in doubts or wording.HIGH_MARGIN_PRODUCT in doubts
    return doubts[0] if 2 * len(doubts) >= len(responses) or singled_out else None
