"""Who can answer whose rises in a week, and who can bear witness."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from undercut.audit.following.constants import FEWEST_PRODUCTS, MOST_WITNESSES
from undercut.audit.rivals import named_markets, radius_markets
from undercut.audit.watch.constants import OTHER_PRODUCTS
from undercut.audit.watch.intake import fold
from undercut.audit.watch.state import joined
from undercut.audit.watch.week import Week
from undercut.core.arrays import Bools, Ints


@dataclass(frozen=True)
class Roster:
    """A row for each series and each other that hears its rises, in the order of the first."""

    ids: Ints
    firms: Ints
    """The week's, for which this roster holds."""
    leaders: Ints
    followers: Ints
    starts: Ints
    judged: Bools
    """The others are only witnesses."""
    spokesmen: Ints
    """The row that speaks, as a witness to this leader, for the follower's firm; or -1."""
    pairs: Ints
    """The codes of the pairs of firms that are judged, in order."""
    pair_of: Ints
    sample: Ints
    """One row of each pair."""
    others: Ints
    """Rows of the same pair for other products, where it has a catalogue; or -1."""

    def fits(self, week: Week) -> bool:
        return np.array_equal(self.ids, week.ids) and np.array_equal(self.firms, week.firms)


def make_roster(week: Week) -> Roster:
    header = week.state.header
    products = np.unique([fold(one.product) or "" for one in week.series], return_inverse=True)[1]
    rows = np.array(_hearers(week, _rivals(week), products.tolist()), np.int64).reshape(-1, 4)
    leaders, followers, judged, spokesmen = rows[:, 0].copy(), rows[:, 1].copy(), rows[:, 2] > 0, rows[:, 3]
    codes, others = (
        joined(week.firms[leaders], week.firms[followers]),
        np.full((len(rows), OTHER_PRODUCTS), -1),
    )
    others[judged] = _other_products(np.flatnonzero(judged), codes[judged], products[leaders[judged]])
    if header.client is not None:
        own = np.array([fold(header.client) in (fold(one.seller), fold(one.owner)) for one in week.series])
        judged &= own[leaders] | own[followers]
    rivals = np.flatnonzero(judged)
    pair_of = np.full(len(rows), -1)
    pairs, first, pair_of[rivals] = np.unique(codes[rivals], return_index=True, return_inverse=True)
    starts = leaders.searchsorted(np.arange(len(week.ids) + 1))
    return Roster(
        week.ids, week.firms, leaders, followers, starts, judged, spokesmen,
        pairs, pair_of, rivals[first], others,
    )  # fmt: skip


def _rivals(week: Week) -> dict[int, list[int]]:
    header = week.state.header
    series = [
        replace(one, seller=fold(one.seller) or "", product=fold(one.product) or "") for one in week.series
    ]
    if header.radius is None:
        names = (header.series[own][0] for own in week.ids.tolist())
        markets = named_markets(zip(names, series, strict=True), {}, None)
    else:
        markets = radius_markets(series, header.places, header.radius)
    position, rivals = {id(one): at for at, one in enumerate(series)}, defaultdict(list)
    for market in markets:
        members = [position[id(one)] for one in market.series]
        for leader, follower in market.pairs:
            rivals[members[leader]].append(members[follower])
    return rivals


def _hearers(week: Week, rivals: dict[int, list[int]], products: list[int]) -> list[tuple[int, ...]]:
    """Leader, hearer, whether they are rivals, and the spokesman. Two firms alone are heard from afar."""
    firms, rows = week.firms.tolist(), list[tuple[int, ...]]()
    elsewhere: dict[int, dict[int, int]] = defaultdict(dict)
    for at, product in enumerate(products):
        if len(elsewhere[product]) < MOST_WITNESSES + 2:
            elsewhere[product].setdefault(firms[at], at)
    for leader, own in sorted(rivals.items()):
        speaking: dict[int, int] = {}
        for follower in sorted(own):
            if len(speaking) <= MOST_WITNESSES:
                speaking.setdefault(firms[follower], len(rows))
            rows.append((leader, follower, True, speaking.get(firms[follower], -1)))
        for firm, outsider in elsewhere[products[leader]].items() if len(speaking) == 1 else ():
            if firm != firms[leader] and firm not in speaking:
                rows.append((leader, outsider, False, len(rows)))
    return rows


def _other_products(rows: Ints, codes: Ints, products: Ints) -> Ints:
    pairs = np.unique(codes, return_inverse=True)[1]
    order, sizes = np.lexsort((products, pairs)), np.bincount(pairs)
    ranges = np.bincount(np.unique(joined(pairs, products)) >> 32)
    starts, size = (sizes.cumsum() - sizes)[pairs, None], sizes[pairs, None]
    turns = np.arange(1, OTHER_PRODUCTS + 1) * size // (OTHER_PRODUCTS + 1)
    others = rows[order[starts + (order.argsort()[:, None] - starts + turns) % size]]
    return np.where(ranges[pairs, None] >= FEWEST_PRODUCTS, others, -1)
