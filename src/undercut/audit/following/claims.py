"""The hypotheses of following that deserve an exact test, and what each would be called if it held."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from undercut.audit.following import scan
from undercut.audit.following.answers import Match, answers_in
from undercut.audit.following.constants import RATCHET_GAP
from undercut.audit.following.pairs import IN_ORDER, Pair, WindowPlan
from undercut.audit.following.shares import SURE_Z, Share, chance_p, share_of
from undercut.core.arrays import Bools, Floats


@dataclass(frozen=True, slots=True)
class Hypothesis:
    """That rises are followed in one window, with one match and in one part of the rises."""

    extent: int
    window: int
    match: Match
    kept: Bools
    outcomes: Floats
    share: Share
    tries: float
    """How many periods or items this one was chosen from."""
    p: float
    """Against chance, with Bonferroni's correction for every hypothesis about this pair."""

    def above(self, least: float) -> float:
        return self.share.above(least) * self.tries


def measure_hypothesis(pair: Pair, found: scan.Scan, extent: int, window: int, match: int) -> Hypothesis:
    best, triggers, plan = found.best[extent, window, match], pair.triggers, pair.plan
    outcomes, kept = pair.outcomes(window, match), np.ones(len(triggers), np.bool_)
    if extent in (scan.PERIOD, scan.RECENT):
        kept = (triggers.times >= best[scan.START]) & (triggers.times <= best[scan.END])
    elif extent == scan.ITEM:
        kept = triggers.targets == best[scan.WHICH]
    elif extent == scan.LARGE:
        kept = triggers.sizes >= best[scan.WHICH]
    elif extent == scan.GROUP:
        kept, reach = ~kept, plan.delays(window)[1]
        low, high = plan.windows[window]
        answers = answers_in(pair.marks, plan.shifts, plan.edges, low, high, int(match))
        kept[scan.after_a_copy(*answers, triggers.times, triggers.targets, len(pair.meetings), reach)] = True
    blocks, z = pair.blocks(outcomes, window, kept), best[scan.CHANCE_Z]
    p = 1.0 if not z else math.exp(-z * z / 2) if extent == scan.RECENT else chance_p(blocks)
    # Each extent has an equal part of the error rate, which its own hypotheses share.
    p *= len(scan.EXTENTS) * max(found.best[extent, :, :, scan.TRIES].sum(), 1)
    tries = max(best[scan.TRIES], 1)
    return Hypothesis(extent, window, Match(match), kept, outcomes, share_of(blocks), tries, min(p, 1.0))


def strongest(pair: Pair, found: scan.Scan) -> list[Hypothesis]:
    """For each match that shows any, the clearest following over the whole history."""
    z = found.best[scan.WHOLE, :, :, scan.CHANCE_Z]
    return [
        measure_hypothesis(pair, found, scan.WHOLE, int(z[:, match].argmax()), match)
        for match in Match
        if z[:, match].max() > scan.WORTH_TESTING_Z + 1
    ]


def suspects(pair: Pair, found: scan.Scan) -> list[Hypothesis]:
    """The surest case of each claim in each extent, those with most rises followed first."""
    best = found.best
    # The luckiest of many periods or items must be above the claim's share by more than luck would put it.
    needed = np.sqrt(np.log(best[..., scan.TRIES].clip(1)))
    needed[: scan.PERIOD], needed[scan.PERIOD] = -SURE_Z, 0
    plausible = best[..., scan.SIZE_Z] > needed
    plausible[scan.WHOLE, :, Match.COPY] |= best[scan.WHOLE, :, Match.COPY, scan.SHARE] > RATCHET_GAP
    plausible &= best[..., scan.CHANCE_Z] > scan.WORTH_TESTING_Z + 1
    if not plausible.any():
        return []
    # Longer windows hold the quick answers too, and must find clearly more to name the claim.
    favour = np.where(pair.plan.fast, 1.25, 1.0)
    cells = sorted(
        _best_cells(pair.plan, best, plausible), key=lambda cell: -best[cell][scan.EXCESS] * favour[cell[1]]
    )
    return [measure_hypothesis(pair, found, *cell) for cell in cells]


def _best_cells(plan: WindowPlan, best: Floats, plausible: Bools) -> Iterator[tuple[int, int, int]]:
    kinds = ((plan.fast, Match.ANY), (plan.ordered & ~plan.fast, Match.COPY), (~plan.ordered, Match.COPY))
    for windows, loosest in kinds:
        allowed = plausible & windows[:, None]
        for extent, match in np.argwhere(allowed.any(axis=1)).tolist():
            if match >= loosest:
                sureness = np.where(allowed[extent, :, match], best[extent, :, match, scan.SIZE_Z], -np.inf)
                yield extent, int(sureness.argmax()), match


def is_ratchet(pair: Pair, hypothesis: Hypothesis) -> bool:
    """Whether rises are surely copied more often than cuts, even if cuts are allowed longer.

    Large rises and groups of items have no cuts that answer to them.
    """
    if hypothesis.extent in (scan.GROUP, scan.LARGE):
        return False
    cuts, rises, own = pair.cuts, hypothesis.share, hypothesis.window
    times = pair.triggers.times[hypothesis.kept]
    kept = (cuts.triggers.times >= times[0]) & (cuts.triggers.times <= times[-1])
    kept &= np.isin(cuts.triggers.targets, pair.triggers.targets[hypothesis.kept])
    starts, ends = cuts.plan.windows.T
    windows = np.flatnonzero((starts >= IN_ORDER) & (ends <= ends[own] + 1)).tolist()
    shares = [share_of(cuts.blocks(cuts.outcomes(window, Match.ANY), window, kept)) for window in windows]
    # The delay at which cuts are most surely followed, or the rises' own if that shows more.
    cut = max(max(shares, key=lambda share: share.low), shares[windows.index(own)])
    doubt = np.hypot(rises.estimate - rises.low, cut.high - cut.estimate)
    # Cuts that chance would answer too are still answered.
    raw = rises.followed - shares[windows.index(own)].followed
    return bool(min(rises.estimate - max(cut.estimate, 0) - doubt, raw) > RATCHET_GAP)
