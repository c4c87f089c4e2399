"""A firm that follows several rivals at once, through their mean, median, lowest or highest price.

No one rival's rises are then copied. So a regression picks out the rivals that matter, their combined price
is made into a leader, and that leader is judged like any other.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from undercut.audit.case import Series
from undercut.audit.following.constants import COPY_SHARE, MOST_RIVALS
from undercut.audit.following.events import Events, shared_time
from undercut.audit.following.pairs import Meeting, Place
from undercut.audit.following.regression import Changes, Dependence, Item, strongest_dependence
from undercut.audit.following.shares import SURE_Z
from undercut.core.arrays import Bools, Floats
from undercut.core.results.firms import Basis

COMBINED: dict[Basis, Callable[..., Floats]] = {
    "mean": np.mean,
    "median": np.median,
    "lowest": np.min,
    "highest": np.max,
}
WORTH_TRYING, SURE = 3.0, 10.0
"""Of the regression's evidence. About one independent seller in five passes the first, and one in fifty the
second. Below the second, the basket's tests are corrected for every group of rivals of its size."""
SHOWN_Z, PART_Z = 5.0, 3.0
"""The first allows for a search of some hundred thousand lags and groups. The second is for one test."""
MOST_ITEMS_SCREENED = 100


class Basket(NamedTuple):
    basis: Basis
    rivals: tuple[str, ...]
    meetings: list[Meeting]
    """Their leader is the combined price."""
    tries: int
    shown: bool
    """The regression by itself shows following that is not bounded."""


def shared_items(meetings: Iterable[Meeting]) -> list[Item]:
    """From all the meetings in which one firm is the follower, its items that have several rivals."""
    grouped: dict[tuple[int, int], list[Meeting]] = {}
    for meeting in meetings:
        grouped.setdefault((id(meeting.follower), id(meeting.place)), []).append(meeting)
    return sorted((item for item in grouped.values() if len(item) > 1), key=_busiest_first)


def _busiest_first(item: Item) -> tuple[int, tuple[float, float]]:
    return -len(item[0].follower.changes), item[0].follower.first


def find_basket(items: Sequence[Item], answered: Collection[str]) -> Basket | None:
    """The follower is known to answer the rivals `answered`, who are tried if the regression finds none."""
    screened = items[:MOST_ITEMS_SCREENED]
    met = Counter(meeting.leader.firm for item in screened for meeting in item)
    firms = [firm for firm, _ in met.most_common(MOST_RIVALS)]
    if len(firms) < 2:
        return None
    found, known = strongest_dependence(screened, firms), np.array([firm in answered for firm in firms])
    searched = found.evidence >= WORTH_TRYING
    if not ((searched or known.sum() > 1) and (changes := found.changes())):
        return None
    chosen = _stepwise(changes, found.rivals) if searched else known
    at = int(changes.z(_each_basis(changes.prices, chosen)).argmax())
    basis, rivals = list(COMBINED)[at], tuple(sorted(compress(firms, chosen)))
    groups = math.comb(len(firms), len(rivals)) if searched and found.evidence < SURE else 1
    combined, shown = _combine(items, basis, rivals), _is_shown(found, changes, chosen, at)
    return Basket(basis, rivals, combined, groups * len(COMBINED), shown) if combined else None


def _is_shown(found: Dependence, changes: Changes, rivals: Bools, basis: int) -> bool:
    """Whether the basket surely predicts the changes, better than any one rival, and the rises as well.

    Also, the share of its moves that is taken on must not be bounded below a half.
    """
    prices = _each_basis(changes.prices, rivals)[basis]
    z, *alone = changes.z(np.vstack([prices, changes.prices[rivals]])).tolist()
    if z < SHOWN_Z or z**2 - max(alone) ** 2 < PART_Z**2:
        return False
    rises = found.changes(rises_only=True)
    if not rises or rises.z(_each_basis(rises.prices, rivals))[basis] < PART_Z:
        return False
    return changes.slope(prices) * (1 + SURE_Z / z) >= COPY_SHARE


def _stepwise(changes: Changes, rivals: Bools) -> Bools:
    """One rival is added or dropped at a time, for as long as that predicts the changes better."""
    while True:
        groups = [one for one in (rivals, *(rivals ^ np.eye(len(rivals), dtype=np.bool_))) if one.sum() > 1]
        z = changes.z(np.vstack([_each_basis(changes.prices, one) for one in groups]))
        if (best := int(z.argmax()) // len(COMBINED)) == 0:
            return rivals
        rivals = groups[best]


def _each_basis(prices: Floats, rivals: Bools) -> Floats:
    """A row for each of `COMBINED`. A rival that does not sell an item is left out there."""
    ordered, changes = np.sort(prices[rivals], axis=0), np.arange(prices.shape[1])
    last = (~np.isnan(ordered)).sum(axis=0).clip(1) - 1
    mean = ordered[0] + np.nansum(ordered - ordered[0], axis=0) / (last + 1)
    median = (ordered[last // 2, changes] + ordered[-(-last // 2), changes]) / 2
    return np.array([mean, median, ordered[0], ordered[last, changes]])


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
