"""A firm that follows several rivals at once, through their mean, median, lowest or highest price.

No one rival's rises are then copied. So a regression picks out the rivals that matter, their combined price
is made into a leader, and that leader is judged like any other.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from undercut.audit.case import Series
from undercut.audit.following.events import Events, shared_time
from undercut.audit.following.pairs import Meeting, Place
from undercut.audit.following.regression import (
    PART_Z,
    SURE_EVIDENCE,
    Item,
    Regression,
    RegressionRows,
    item_key,
)
from undercut.core.arrays import Bools, Floats, kernel
from undercut.core.results.firms import Basis

COMBINED: dict[Basis, Callable[..., Floats]] = {
    "mean": np.mean,
    "median": np.median,
    "lowest": np.min,
    "highest": np.max,
}
WORTH_TRYING = 3.0
"""Of the regression's evidence. About one independent seller in five passes it. Until the evidence is sure,
the basket's tests are corrected for every group of rivals of its size."""


class Basket(NamedTuple):
    basis: Basis
    rivals: tuple[str, ...]
    meetings: list[Meeting]
    """Their leader is the combined price."""
    pass_through: float | None
    """Only if it is `better`."""
    tries: int
    better: bool
    """It predicts the changes better than any one of its rivals."""

    def rivals_at(self, items: Sequence[Item], meetings: Collection[int]) -> tuple[str, ...]:
        """Those of its rivals who sell the items of these of its meetings."""
        here = {item_key(self.meetings[at]) for at in meetings}
        met = {meeting.leader.firm for item in items if item_key(item[0]) in here for meeting in item}
        return tuple(one for one in self.rivals if one in met)

    def among(self, items: Sequence[Item], rivals: tuple[str, ...]) -> "Basket | None":
        """With only these rivals. One is no basket."""
        meetings = _combine(items, self.basis, rivals) if len(rivals) > 1 else []
        return self._replace(rivals=rivals, meetings=meetings) if meetings else None


def find_basket(
    regression: Regression, items: Sequence[Item], answered: Collection[str], left_out: Collection[str]
) -> Basket | None:
    """The follower is known to answer the rivals `answered`, who are tried if the regression finds none."""
    among = np.array([firm not in left_out for firm in regression.firms])
    if among.sum() < 2:
        return None
    found, known = regression.strongest(among, 2), among & [firm in answered for firm in regression.firms]
    searched = found.evidence >= WORTH_TRYING
    if not ((searched or known.sum() > 1) and (changes := found.changes())):
        return None
    chosen = _stepwise(changes, found.rivals, among) if searched else known
    z = changes.z(each_basis(changes.prices, chosen))
    at, rivals = int(z.argmax()), tuple(sorted(compress(regression.firms, chosen)))
    basis = list(COMBINED)[at]
    if not (combined := _combine(items, basis, rivals)):
        return None
    groups = math.comb(among.sum(), len(rivals)) if searched and found.evidence < SURE_EVIDENCE else 1
    better = z[at] ** 2 - changes.z(changes.prices[chosen]).max() ** 2 >= PART_Z**2
    share = found.pass_through(lambda prices: each_basis(prices, chosen)[at]) if better else None
    return Basket(basis, rivals, combined, share, groups * len(COMBINED), bool(better))


def _stepwise(changes: RegressionRows, rivals: Bools, among: Bools) -> Bools:
    """One rival is added or dropped at a time, for as long as that predicts the changes better."""
    while True:
        steps = np.eye(len(rivals), dtype=np.bool_)[among]
        groups = [one for one in (rivals, *(rivals ^ steps)) if one.sum() > 1]
        z = changes.z(np.vstack([each_basis(changes.prices, one) for one in groups]))
        if (best := int(z.argmax()) // len(COMBINED)) == 0:
            return rivals
        rivals = groups[best]


@kernel
def each_basis(prices: Floats, rivals: Bools) -> Floats:
    """A row for each of `COMBINED`. A rival that does not sell an item is left out there."""
    combined, ordered = np.empty((4, prices.shape[1])), np.empty(len(rivals))
    for change in range(prices.shape[1]):
        ordered[0], count, above = np.nan, 0, 0.0
        for rival in range(len(rivals)):
            if rivals[rival] and not np.isnan(prices[rival, change]):
                at, count = count, count + 1
                while at and ordered[at - 1] > prices[rival, change]:
                    ordered[at], at = ordered[at - 1], at - 1
                ordered[at] = prices[rival, change]
        last = max(count - 1, 0)
        for at in range(count):
            above += ordered[at] - ordered[0]
        combined[0, change] = ordered[0] + above / (last + 1)
        combined[1, change] = (ordered[last // 2] + ordered[(last + 1) // 2]) / 2
        combined[2, change], combined[3, change] = ordered[0], ordered[last]
    return combined


def _combine(items: Sequence[Item], basis: Basis, rivals: tuple[str, ...]) -> list[Meeting]:
    combined, chosen = [], frozenset(rivals)
    for item in items:
        members = [meeting.leader for meeting in item if meeting.leader.firm in chosen]
        if not members:
            continue
        leader, follower, place = _combined_events(members, basis), item[0].follower, item[0].place
        others = (
            [one for one in sellers if one.firm not in chosen] for sellers in (place.sellers, place.elsewhere)
        )
        if (seconds := shared_time(leader.spans, follower.spans)) >= 0:
            combined.append(Meeting(leader, follower, Place(place.market, *others), seconds))
    return combined


def _combined_events(members: Sequence[Events], basis: Basis) -> Events:
    """It is in view when the member that was seen longest is."""
    paths, longest = [one.path() for one in members], max(members, key=lambda one: np.diff(one.spans).sum())
    times = np.unique(np.concatenate([path.times for path in paths]))
    # Rivals that are seen in one round of polls make one change between them.
    times = times[np.diff(times, append=np.inf) > min(one.recording.step_s for one in members) / 4]
    prices = COMBINED[basis]([path.at(times) for path in paths], axis=0)
    series = Series("", "", longest.product, times, prices, longest.cost)
    made = Events.of(series, replace(longest.recording, unbroken=False), longest.spans[-1, 1])
    return replace(made, spans=longest.spans, recording=longest.recording)
