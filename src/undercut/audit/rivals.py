"""Who competes with whom: sellers of one product, in one market or radius, with different owners."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import permutations

import numpy as np

from undercut.audit.case import AuditedMarket, Series
from undercut.core.errors import InputError
from undercut.core.messages import Option, Remedy

EARTH_RADIUS_KM = 6371.0088
MAX_PAIRS_IN_MARKET = 50_000
MAX_PAIRS = 500_000
"""Both limits count two rivals as one pair."""

_AUDIT_PART = Remedy(
    "Audit one product or region at a time with {only}.", code="audit_part", only=Option("only")
)
_SMALLER_RADIUS = Remedy(
    "Use a smaller {radius}, or audit one product or region at a time with {only}.",
    code="smaller_radius",
    radius=Option("radius"),
    only=Option("only"),
)


class Owner(str):
    """A client's name that stands for every seller of that owner."""


def is_client(series: Series, client: str) -> bool:
    return client == (series.owner if isinstance(client, Owner) else series.seller)


def named_markets(series: Iterable[tuple[str, Series]], client: str | None) -> list[AuditedMarket]:
    groups: dict[tuple[str, str], list[Series]] = defaultdict(list)
    for market, one in series:
        groups[market, one.product].append(one)
    counts = {key: _count_pairs(members, client) for key, members in groups.items()}
    (name, product), largest = max(counts.items(), key=lambda item: item[1])
    if largest > MAX_PAIRS_IN_MARKET:
        raise InputError(
            "Market '{name}' ({product}) has {count:,} sellers and {pairs:,} rival pairs; the limit is "
            "{limit:,} pairs in a market. Name a column of local markets with {market}, or use {sellers} "
            "with {radius}, or audit one seller with {client}.",
            code="market_too_large",
            name=name,
            product=product,
            count=len(groups[name, product]),
            pairs=largest,
            limit=MAX_PAIRS_IN_MARKET,
            market=Option("market"),
            sellers=Option("sellers"),
            radius=Option("radius"),
            client=Option("client"),
        )
    _check_total(sum(counts.values()), _AUDIT_PART)
    # A catalogue has the same sellers in thousands of markets, which can share their pairs.
    pairs: dict[Hashable, tuple[tuple[int, int], ...]] = {}
    markets = []
    for (name, _), members in groups.items():
        if (key := tuple((one.seller, one.owner, one.former_owners) for one in members)) not in pairs:
            pairs[key] = tuple(_pairs(members, client))
        markets.append(_market(name, members, pairs[key], range(len(members)), _centre(members)))
    return markets


def radius_markets(series: Iterable[Series], radius_km: float) -> list[AuditedMarket]:
    """A market around each seller that has a rival in reach, with the pairs in which it is the follower."""
    from scipy.spatial import KDTree

    by_product: dict[str, list[Series]] = defaultdict(list)
    for one in series:
        if one.location:
            by_product[one.product].append(one)
    chord = 2 * np.sin(radius_km / EARTH_RADIUS_KM / 2)
    trees = {product: KDTree(_on_unit_sphere(members)) for product, members in by_product.items()}
    near = sum(int(tree.count_neighbors(tree, chord)) - tree.n for tree in trees.values()) // 2
    _check_total(near, _SMALLER_RADIUS)
    markets = []
    for product, members in by_product.items():
        tree = trees[product]
        for centre, reach in zip(members, tree.query_ball_point(tree.data, chord), strict=True):
            rivals = [members[index] for index in sorted(reach) if members[index].is_rival_of(centre)]
            if rivals:
                pairs = [(leader, 0) for leader in range(1, len(rivals) + 1)]
                markets.append(_market(centre.seller, [centre, *rivals], pairs, [0], centre.location))
    return sorted(markets, key=lambda market: (market.name, market.product))


def client_markets(markets: Iterable[AuditedMarket], client: str) -> list[AuditedMarket]:
    """The client's markets, cut down to its own pairs in both orders."""
    return [
        replace(market, pairs=tuple(_pairs(market.series, client)), subjects=subjects)
        for market in markets
        if (subjects := tuple(at for at in market.subjects if is_client(market.series[at], client)))
    ]


def find_client(typed: str, sellers: Iterable[str], owners: Iterable[str] = ()) -> str:
    """The seller, or else the owner, that `typed` names, allowing for letter case and stray spaces."""
    outlets = set(sellers)
    firms = sorted(map(Owner, set(owners) - outlets))
    names = [*firms, *sorted(outlets)]
    if typed in names:
        return names[names.index(typed)]
    alike = [name for name in names if name.casefold().split() == typed.casefold().split()]
    alike = [name for name in alike if name in outlets] or alike
    if len(alike) == 1:
        return alike[0]
    hints = alike or get_close_matches(typed, names, cutoff=0.4) or names[:3]
    listed = ", ".join(f"'{name}'" for name in hints)
    raise InputError(
        "{client} '{typed}' is not a seller in the prices, nor an owner. Give its exact name, such as "
        "{hints}.",
        code="unknown_client",
        client=Option("client"),
        typed=typed,
        hints=listed,
    )


def _pairs(members: Sequence[Series], client: str | None) -> list[tuple[int, int]]:
    positions = range(len(members))
    if client is None:
        orders = list(permutations(positions, 2))
    else:
        own = [index for index in positions if is_client(members[index], client)]
        orders = [order for one in own for other in positions for order in ((other, one), (one, other))]
    return [(a, b) for a, b in orders if members[a].is_rival_of(members[b])]


def _count_pairs(members: Sequence[Series], client: str | None) -> int:
    if client is not None:
        return len(_pairs(members, client)) // 2
    owned = Counter(one.owner for one in members)
    return (len(members) ** 2 - sum(size**2 for size in owned.values())) // 2


def _check_total(pairs: int, remedy: Remedy) -> None:
    if pairs > MAX_PAIRS:
        raise InputError(
            "This audit has {pairs:,} pairs of sellers; the limit is {limit:,}. {remedy}",
            code="too_many_pairs",
            pairs=pairs,
            limit=MAX_PAIRS,
            remedy=remedy,
        )


def _market(
    name: str,
    members: Sequence[Series],
    pairs: Iterable[tuple[int, int]],
    subjects: Iterable[int],
    location: tuple[float, float] | None,
) -> AuditedMarket:
    return AuditedMarket(
        name=name,
        product=members[0].product,
        series=tuple(members),
        pairs=tuple(pairs),
        subjects=tuple(subjects),
        start=float(min(one.times[0] for one in members)),
        end=float(max(one.times[-1] for one in members)),
        location=location,
    )


def _centre(members: Sequence[Series]) -> tuple[float, float] | None:
    known = [one.location for one in members if one.location]
    if not known:
        return None
    latitude, longitude = np.median(known, axis=0).round(6)
    return float(latitude), float(longitude)


def _on_unit_sphere(members: Sequence[Series]) -> np.ndarray:
    latitude, longitude = np.radians([one.location for one in members if one.location]).T
    across = np.cos(latitude)
    return np.column_stack([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)])
