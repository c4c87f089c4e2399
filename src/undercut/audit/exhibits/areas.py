"""Where rounds are sought: markets or connected groups of outlets, pooled if they move as one."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from undercut.audit.case import AuditedMarket, Case, Series
from undercut.audit.exhibits.jumps import Jumps
from undercut.audit.following.events import Events
from undercut.audit.rivals import is_client
from undercut.core.text import count

LARGE_MARKET = 30
"""A named market with this many outlets is never pooled."""
POOL_CORRELATION = 0.4
POOL_PART = 0.5
"""An outlet in a place must take this part in a pool's jumps, compared with its average outlet."""
POOL_SCORE = 4.0
SMALLEST_POOL, NEARLY_ALL = 0.1, 0.9
"""Shares of the outlets."""
IN_CHAINS = 1 / 3
"""Of a pool's outlets, this share must belong to firms that trade in several of its markets."""
POOLING_BINS = 600
REFINEMENTS = 3

EventsBySeries = Mapping[int, Sequence[Events]]


class Area(NamedTuple):
    product: str
    markets: tuple[str, ...]
    sellers: Sequence[Events]
    share: float
    """Of the outlets that sell the product."""

    @property
    def name(self) -> str:
        first, *rest = self.markets
        return f"{first} and {count(len(rest), 'other')}" if rest else first


def find_areas(case: Case, events: EventsBySeries) -> list[Area]:
    """Largest first. With a client, only those in which it trades."""
    by_product: dict[str, list[AuditedMarket]] = defaultdict(list)
    for market in case.all_markets:
        by_product[market.product].append(market)
    unplaced: dict[str, list[Series]] = defaultdict(list)
    for series in case.unplaced:
        unplaced[series.product].append(series)
    client, areas = case.options.client, []
    for product, markets in by_product.items():
        places = _places(case, markets, unplaced[product])
        sellers = {name: [one for s in own for one in events[id(s)]] for name, own in places.items()}
        by_size = dict(sorted(sellers.items(), key=lambda item: (-len(item[1]), item[0])))
        total = sum(map(len, sellers.values()))
        for names in _pooled(by_size, case):
            if not client or any(is_client(series, client) for name in names for series in places[name]):
                members = list(chain.from_iterable(sellers[name] for name in names))
                areas.append(Area(product, names, members, len(members) / total))
    return sorted(areas, key=lambda area: (-len(area.sellers), area.markets[0], area.product))


def _places(
    case: Case, markets: Sequence[AuditedMarket], unplaced: Sequence[Series]
) -> dict[str, list[Series]]:
    """One product's series, by the user's area, or else by market or connected group."""
    if case.options.radius is None and not case.options.area:
        return {market.name: list(market.series) for market in markets}
    everyone = {id(one): one for one in chain(*(market.series for market in markets), unplaced)}
    groups = {} if case.options.area else _connected(markets)
    places = defaultdict(list)
    for series in everyone.values():
        seller = groups.get(series.seller, series.seller)
        if name := series.area if case.options.area else f"Around {case.labels.get(seller, seller)}":
            places[name].append(series)
    return places


def _connected(markets: Sequence[AuditedMarket]) -> dict[str, str]:
    """For each seller, the one with most rivals among those to which a chain of rivals links it."""
    rivals = {market.name: [one.seller for one in market.series] for market in markets}
    groups: dict[str, str] = {}
    for hub in sorted(rivals, key=lambda name: -len(rivals[name])):
        waiting = [hub]
        while waiting:
            if (seller := waiting.pop()) not in groups:
                groups[seller] = hub
                waiting += rivals.get(seller, ())
    return groups


def _pooled(places: Mapping[str, Sequence[Events]], case: Case) -> Iterator[tuple[str, ...]]:
    """The names of each area's places, which are given largest first."""
    small = [name for name, own in places.items() if case.options.radius or len(own) < LARGE_MARKET]
    left = [] if case.options.area else small
    fewest, pooled = SMALLEST_POOL * sum(len(places[name]) for name in left), set[str]()
    while len(left) > 1 and len(chosen := _moving_as_one([places[name] for name in left])) > 1:
        pool = tuple(left[at] for at in chosen)
        members = [places[name] for name in pool]
        if sum(map(len, members)) < fewest or not _share_chains(members):
            break
        yield pool
        pooled.update(pool)
        left = [name for name in left if name not in pooled]
    yield from ((name,) for name in places if name not in pooled)


def _moving_as_one(places: Sequence[Sequence[Events]]) -> list[int]:
    """The places whose jumps come with those of the most typical one, if that is more than coincidence.

    Those with the largest part in the common jumps come first.
    """
    if not (jumps := Jumps.of(list(chain.from_iterable(places)), POOLING_BINS)):
        return []
    sizes = np.array([len(own) for own in places])
    densities = jumps.densities(np.repeat(np.arange(len(places)), sizes), len(places))
    standard = jumps.standardised(densities)
    # Among many independent places some always agree, so all of them are tested before any is chosen.
    if jumps.agreement(standard, sizes).score < POOL_SCORE:
        return []
    chosen = np.arange(len(places)) == (standard @ (sizes @ standard)).argmax()
    for _ in range(REFINEMENTS):
        common = jumps.standardised((chosen @ densities)[None])[0]
        parts, correlations = densities @ common, standard @ common
        chosen = correlations >= POOL_CORRELATION
        chosen &= parts * sizes[chosen].sum() >= POOL_PART * sizes * parts[chosen].sum()
    chosen |= sizes[chosen].sum() >= NEARLY_ALL * sizes.sum()
    return [at for at in (-(parts * correlations).round(6)).argsort(kind="stable").tolist() if chosen[at]]


def _share_chains(places: Sequence[Sequence[Events]]) -> bool:
    present = Counter(firm for own in places for firm in {one.firm for one in own})
    return bool(np.mean([present[one.firm] > 1 for own in places for one in own]) >= IN_CHAINS)
