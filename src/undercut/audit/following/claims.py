"""The patterns of following that are findings, unless something innocent explains them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from undercut.audit.following import scan
from undercut.audit.following.answers import Match, Triggers
from undercut.audit.following.constants import RATCHET_GAP, SAME_PRICE, TIMETABLE_CHANCE, UNWITNESSED_SHARE
from undercut.audit.following.pairs import IN_ORDER, Pair, WindowPlan
from undercut.audit.following.shares import Share, chance_p, share_of
from undercut.core.arrays import Bools, Floats


@dataclass(frozen=True, slots=True)
class Hypothesis:
    """One window, one match and one part of the rises, measured exactly."""

    extent: int
    window: int
    match: Match
    kept: Bools
    outcomes: Floats
    share: Share
    looks: float
    """How many periods or items this one was chosen from."""
    p: float
    """Against chance, corrected for every look at this pair."""

    def above(self, least: float) -> float:
        return self.share.above(least) * self.looks


def measure_hypothesis(pair: Pair, found: scan.Scan, extent: int, window: int, match: int) -> Hypothesis:
    best, triggers, plan = found.best[extent, window, match], pair.triggers, pair.plan
    outcomes, kept = pair.outcomes(window, match), np.ones(len(triggers), np.bool_)
    if extent == scan.PERIOD:
        kept = (triggers.times >= best[scan.START]) & (triggers.times <= best[scan.END])
    elif extent == scan.ITEM:
        kept = triggers.targets == best[scan.MEETING]
    elif extent == scan.GROUP:
        kept, reach = ~kept, plan.delays(window)[1]
        kept[scan.after_a_copy(outcomes, triggers.times, triggers.targets, len(pair.meetings), reach)] = True
    blocks = pair.blocks(outcomes, window, kept)
    # Each extent has an equal part of the error rate, which its own looks share.
    tries = len(scan.EXTENTS) * max(found.best[extent, :, :, scan.LOOKS].sum(), 1)
    p = min(chance_p(blocks) * tries, 1.0) if best[scan.CHANCE_Z] else 1.0
    return Hypothesis(
        extent, window, Match(match), kept, outcomes, share_of(blocks), max(best[scan.LOOKS], 1), p
    )


def without_echoes(pair: Pair, look: Hypothesis) -> Hypothesis:
    """Only the rises that do not themselves copy the follower.

    Where two firms copy each other, half of each one's rises are answers, which are not answered in turn.
    """
    earlier = pair.plan.delays_before(look.window)
    kept = look.kept & (pair.triggers.first_answers(pair.followers, *earlier, Match.SAME) < 0)
    return replace(look, kept=kept, share=share_of(pair.blocks(look.outcomes, look.window, kept)))


def strongest(pair: Pair, found: scan.Scan) -> list[Hypothesis]:
    """For each match that shows any, the clearest following over the whole history."""
    z = found.best[scan.WHOLE, :, :, scan.CHANCE_Z]
    return [
        measure_hypothesis(pair, found, scan.WHOLE, int(z[:, match].argmax()), match)
        for match in Match
        if z[:, match].any()
    ]


def suspects(pair: Pair, found: scan.Scan) -> list[Hypothesis]:
    """The surest case of each claim in each extent, those with most rises followed first."""
    best = found.best
    # A part of the data that is not surely above the claim's share is only the luckiest of many.
    plausible = (best[..., scan.CHANCE_Z] > 0) & (
        best[..., scan.SIZE_Z] > np.sqrt(np.log(best[..., scan.LOOKS].clip(1)))
    )
    plausible[scan.WHOLE, :, Match.COPY] |= best[scan.WHOLE, :, Match.COPY, scan.SHARE] > RATCHET_GAP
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


def is_ratchet(pair: Pair, look: Hypothesis) -> bool:
    """Whether rises are surely copied more often than cuts, even if cuts are allowed longer."""
    cuts, rises = Pair.of(pair.meetings, direction=-1), look.share
    times = pair.triggers.times[look.kept]
    kept = (cuts.triggers.times >= times[0]) & (cuts.triggers.times <= times[-1])
    kept &= np.isin(cuts.triggers.targets, pair.triggers.targets[look.kept])
    starts, ends = cuts.plan.windows.T
    windows = np.flatnonzero((starts >= IN_ORDER) & (ends <= ends[look.window] + 1)).tolist()
    shares = [share_of(cuts.blocks(cuts.outcomes(window, Match.ANY), window, kept)) for window in windows]
    # The delay at which cuts are most surely followed, or the rises' own if that shows more.
    cut = max(max(shares, key=lambda share: share.low), shares[windows.index(look.window)])
    doubt = np.hypot(rises.estimate - rises.low, cut.high - cut.estimate)
    return bool(rises.estimate - max(cut.estimate, 0) - doubt > RATCHET_GAP)


def timetabled(pair: Pair, found: scan.Scan) -> Bools:
    """The windows in which chance answers nearly every rise, though the follower is not that busy."""
    lengths = np.diff(pair.plan.edges[pair.plan.windows])[:, 0]
    regular: Bools = (found.bounds[0, :, scan.CHANCE_RATE] >= TIMETABLE_CHANCE) & (lengths < 2 * pair.wait_s)
    return regular


def tracks_the_price(pair: Pair) -> bool:
    """Whether the follower's rises go to the leader's standing price. A rule that looks seldom copies a busy
    leader's price in full, though it answers few of the rises that made it."""
    rises = Triggers.of(pair.followers, pair.leaders, 1, pair.plan.blind_s)
    return bool(
        np.count_nonzero(np.abs(rises.gaps) <= SAME_PRICE * rises.sizes) > UNWITNESSED_SHARE * len(rises)
    )
