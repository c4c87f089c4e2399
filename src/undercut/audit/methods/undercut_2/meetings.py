"""Which firms meet, and in which items."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from undercut.audit.case import Case, Market, Series
from undercut.audit.methods.undercut_2.constants import FETCH_S, MOST_WITNESSES
from undercut.audit.methods.undercut_2.events import Events, firm_events, shared_time
from undercut.audit.methods.undercut_2.pair import Meeting, Place

Firms = tuple[str, str]
"""A leader and a follower."""


@dataclass(frozen=True)
class Meetings:
    by_firms: dict[Firms, list[Meeting]]
    by_market: list[list[Meeting]]
    """In the order of the case's markets and of their pairs."""
    rivals: dict[str, frozenset[str]]
    """The firms that share any market with each firm, under audit or not."""


def find_meetings(case: Case) -> Meetings:
    events = _events(case)
    elsewhere = _some_sellers(events.values())
    by_firms: dict[Firms, list[Meeting]] = defaultdict(list)
    by_market = []
    for market in case.markets:
        sellers = [events[id(series)] for series in market.series]
        met = list(
            _meetings(market, sellers, Place(market.name, _busiest_first(sellers), elsewhere[market.product]))
        )
        for meeting in met:
            by_firms[meeting.leader.firm, meeting.follower.firm].append(meeting)
        by_market.append(met)
    return Meetings(dict(sorted(by_firms.items())), by_market, _rivals(case.all_markets))


def _events(case: Case) -> dict[int, Events]:
    """Made once for each series, though with `--radius` it stands in many markets."""
    by_firm: dict[str, dict[int, Series]] = defaultdict(dict)
    for series in chain(*(market.series for market in case.all_markets), case.unplaced):
        by_firm[series.owner][id(series)] = series
    end = max(market.end for market in case.all_markets)
    fetch_s = FETCH_S * (sum(map(len, by_firm.values())) - 1)
    return {
        key: events
        for own in by_firm.values()
        for key, events in zip(own, firm_events(list(own.values()), end, fetch_s), strict=True)
    }


def _meetings(market: Market, sellers: Sequence[Events], place: Place) -> Iterator[Meeting]:
    for leader, follower in market.pairs:
        seconds = shared_time(sellers[leader].spans, sellers[follower].spans)
        if seconds >= 0:
            yield Meeting(sellers[leader], sellers[follower], place, seconds)


def _busiest_first(sellers: Sequence[Events]) -> list[Events]:
    """An order from the sellers' own prices, so that renaming them does not change who is a witness."""
    return sorted(sellers, key=lambda one: (-one.rises, -len(one.changes), one.first))


def _some_sellers(events: Iterable[Events]) -> dict[str, list[Events]]:
    """For each product, a seller of each of enough firms to fill both kinds of witness."""
    by_product: dict[str, dict[str, Events]] = defaultdict(dict)
    for one in _busiest_first(list(events)):
        if len(by_product[one.product]) < 4 * MOST_WITNESSES:
            by_product[one.product].setdefault(one.firm, one)
    return {product: list(firms.values()) for product, firms in by_product.items()}


def _rivals(markets: Sequence[Market]) -> dict[str, frozenset[str]]:
    rivals: dict[str, set[str]] = defaultdict(set)
    for firms in {frozenset(series.owner for series in market.series) for market in markets}:
        for firm in firms:
            rivals[firm] |= firms
    return {firm: frozenset(others) for firm, others in rivals.items()}
