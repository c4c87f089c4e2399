"""A firm that follows several rivals at once, through their mean, median, lowest or highest price.

No one rival's rises are then copied. So a regression picks out the rivals that matter, their combined price
is made into a leader, and that leader is judged like any other.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from undercut.audit.case import Series
from undercut.audit.following.constants import COPY_SHARE, MOST_RIVALS, TIME_BLOCKS, WINDOWS_A_HISTORY
from undercut.audit.following.events import TIME, Events, Stack, member, shared_time
from undercut.audit.following.in_step import StepGrid, in_step, log_prices
from undercut.audit.following.pairs import Meeting, Place, plan_for, record_step
from undercut.audit.following.rules import fit_rule
from undercut.core.arrays import Floats, Ints, kernel
from undercut.core.results.firms import Basis

COMBINED: dict[Basis, Callable[..., Floats]] = {
    "mean": np.mean,
    "median": np.median,
    "lowest": np.min,
    "highest": np.max,
}
SURE_T, LIKELY_T = 3.0, 1.5
"""Of a rival's coefficient. Two rivals must be sure, and the likely ones are tried as well."""
JOINT_T = 5.0
"""Of the sum of the coefficients. Among many rivals, each may count for too little to be sure alone."""
LEAST_WEIGHT = 0.03
FEW_ITEMS = 6
MOST_ITEMS_SCREENED = 100
MOST_ITEMS_COMPARED = 12

Item = Sequence[Meeting]
"""The meetings of one of the follower's series with all its rivals."""


class Basket(NamedTuple):
    basis: Basis
    rivals: tuple[str, ...]
    meetings: list[Meeting]
    """Their leader is the combined price."""
    tries: int
    shown: bool
    """The regression alone surely shows that most of a rise by all the rivals is passed on."""


def shared_items(meetings: Iterable[Meeting]) -> list[Item]:
    """From all the meetings in which one firm is the follower, its items that have several rivals."""
    grouped: dict[tuple[int, int], list[Meeting]] = {}
    for meeting in meetings:
        grouped.setdefault((id(meeting.follower), id(meeting.place)), []).append(meeting)
    return sorted((item for item in grouped.values() if len(item) > 1), key=_busiest_first)


def find_basket(items: Sequence[Item], answered: tuple[str, ...]) -> Basket | None:
    """The follower is known to answer the rivals `answered`."""
    found, shown = _groups(items[:MOST_ITEMS_SCREENED], bool(answered))
    # Among a few items, one busy and independent one could drown the rest.
    for item in items if not found and 1 < len(items) <= FEW_ITEMS else ():
        found = found or _groups([item], False)[0]
    groups = dict.fromkeys([*found, answered] if len(answered) > 1 else found)
    candidates = [(basis, group) for group in groups for basis in COMBINED]
    if not candidates:
        return None
    basis, rivals = max(candidates, key=lambda one: _score(_combine(items[:MOST_ITEMS_COMPARED], *one)))
    combined = _combine(items, basis, rivals)
    return Basket(basis, rivals, combined, len(candidates), shown) if combined else None


def _busiest_first(item: Item) -> tuple[int, tuple[float, float]]:
    return -len(item[0].follower.changes), item[0].follower.first


def _groups(items: Sequence[Item], suspected: bool) -> tuple[list[tuple[str, ...]], bool]:
    """The rivals whose moves surely help to predict the follower's, those that may, and all of them.

    Also whether they surely predict it between them.
    """
    meetings = [meeting for item in items for meeting in item]
    firms = [firm for firm, _ in Counter(meeting.leader.firm for meeting in meetings).most_common()]
    if len(firms) < 2:
        return [], False
    columns = {firm: at for at, firm in enumerate(firms[:MOST_RIVALS])}
    leaders, followers = (
        Stack.of([one.leader for one in meetings]),
        Stack.of([one[0].follower for one in items]),
    )
    grid = StepGrid.of(
        leaders, followers, record_step(meetings[0].leader.recording, meetings[0].follower.recording)
    )
    scales = grid.scales()
    scales = scales[scales[:, 1] <= scales[:, 0]]
    products, counts = _cross_products(
        leaders, followers, grid.cell(leaders.changes[:, TIME]), grid.cell(followers.changes[:, TIME]),
        np.cumsum([0, *map(len, items)]), np.array([columns.get(one.leader.firm, -1) for one in meetings]),
        len(columns), grid.cells, grid.step_s, scales,
    )  # fmt: skip
    t, jointly = _t_values(products.reshape(-1, *products.shape[2:]), counts.ravel())
    second, groups = np.sort(t, axis=1)[:, -2], []
    if second.max() >= SURE_T:
        for least in (SURE_T, LIKELY_T):
            groups.append(
                tuple(sorted(firm for firm, at in columns.items() if t[second.argmax(), at] >= least))
            )
    # One coincidence of large moves can give one coefficient a high t, but hardly three.
    shown = bool(((jointly >= JOINT_T) & ((t >= LIKELY_T).sum(axis=1) >= 3)).any())
    if groups or jointly.max() >= JOINT_T - 1 or suspected:
        groups.append(tuple(sorted(firms)))
    return groups, shown


def _t_values(products: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """Least squares from cross-products of the rivals' moves, a constant and, last, the follower's moves.

    Also the t of the coefficients' sum, where it passes on most of a rise that all the rivals make.
    """
    rivals = products.shape[-1] - 2
    inverse = np.linalg.inv(products[:, :-1, :-1] + 1e-12 * np.eye(rivals + 1))
    weights = (inverse @ products[:, :-1, -1:])[..., 0]
    left = products[:, -1, -1] - (weights * products[:, :-1, -1]).sum(axis=1)
    variance = left.clip(1e-12) / (counts - rivals - 1).clip(1e-12)
    errors = np.sqrt(variance[:, None] * np.abs(np.diagonal(inverse, axis1=1, axis2=2)))
    t: Floats = np.where(weights >= LEAST_WEIGHT, weights / errors, 0)[:, :rivals].round(6)
    total, spread = weights[:, :rivals].sum(axis=1), inverse[:, :rivals, :rivals].sum(axis=(1, 2))
    jointly = np.where(total >= COPY_SHARE, total / np.sqrt(variance * np.abs(spread)), 0)
    return t, jointly.round(6)


@kernel
def _cross_products(
    leaders: Stack, followers: Stack, led_cells: Ints, own_cells: Ints, item_starts: Ints, columns: Ints,
    rivals: int, cells: int, step: float, scales: Ints,
) -> tuple[Floats, Floats]:  # fmt: skip
    """For the whole history and its last quarter, at each scale. Also the windows in which a price moved."""
    products, counts = np.zeros((2, len(scales), rivals + 2, rivals + 2)), np.zeros((2, len(scales)))
    levels, one, moves = np.empty((rivals + 2, cells + 1)), np.empty(cells + 1), np.empty(rivals + 2)
    bridged = cells * step / TIME_BLOCKS
    for item in range(len(item_starts) - 1):
        own, spans = member(followers, item)
        levels.fill(0.0)
        log_prices(own, own_cells[followers.change_starts[item] :], spans, spans, bridged, levels[-1])
        for at in range(item_starts[item], item_starts[item + 1]):
            if columns[at] >= 0:
                led, led_spans = member(leaders, at)
                log_prices(led, led_cells[leaders.change_starts[at] :], led_spans, spans, bridged, one)
                for cell in range(cells + 1):
                    levels[columns[at], cell] += one[cell]
        for scale in range(len(scales)):
            window, lag = scales[scale]
            for cell in range(0, cells + 1 - window - lag, max(window // 2, 1)):
                moved = moves[-1] = levels[-1, cell + lag + window] - levels[-1, cell + lag]
                for rival in range(rivals):
                    moves[rival] = levels[rival, cell + window] - levels[rival, cell]
                    moved = max(abs(moved), abs(moves[rival]))
                moves[-2] = 1.0
                late = 4 * cell >= 3 * cells and 2 * window * WINDOWS_A_HISTORY <= cells
                for part in range((1 + late) * (moved > 0)):
                    counts[part, scale] += max(window // 2, 1) / window
                    for row in range(rivals + 2):
                        for column in range((rivals + 2) * (moves[row] != 0)):
                            products[part, scale, row, column] += moves[row] * moves[column]
    return products, counts


def _score(meetings: Sequence[Meeting]) -> tuple[float, float]:
    """A rule that reproduces prices is the better guide. Without one, the share in step decides."""
    if not meetings:
        return -1.0, -1.0
    plan = plan_for(meetings)
    leaders, followers = (
        Stack.of([one.leader for one in meetings]),
        Stack.of([one.follower for one in meetings]),
    )
    rule = fit_rule(leaders, followers, plan.blind_s, plan.cycle_s, suspected=False)
    if rule:
        return float((rule.fitted & rule.kept).sum() * (1 - rule.chance)), 0.0
    return 0.0, in_step(leaders, followers, plan).low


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
