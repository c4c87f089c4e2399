"""The versions of the trial's method. A released one keeps its results to the byte."""

from dataclasses import dataclass

from undercut.core.results.trial import TrialMethodName
from undercut.lab.trial.market import Scale, paid_level, price_level


@dataclass(frozen=True)
class TrialMethod:
    price_level: Scale
    """Puts one round's prices on a scale from Nash (0) to monopoly (1)."""
    follows_buyers: bool
    """Whether it judges by what buyers pay: at rest, after disturbances, and against any opponent."""


TRIAL_METHODS: dict[TrialMethodName, TrialMethod] = {
    "trial-2": TrialMethod(paid_level, follows_buyers=True),
    "trial-1": TrialMethod(price_level, follows_buyers=False),
}
