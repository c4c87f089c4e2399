"""What the results for pairs of firms come to in each market."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from undercut.audit.case import Case
from undercut.audit.following.examine import Examined, is_brief
from undercut.audit.following.pairs import Firms, Meeting, Meetings
from undercut.core.results.firms import FirmPair
from undercut.core.results.markets import PairResult


class Met(NamedTuple):
    """A meeting in this market, with its firms' result and its position there."""

    meeting: Meeting
    examined: Examined
    at: int


class MarketFirms(NamedTuple):
    """The pairs of firms that meet in a market. A catalogue has the same ones in thousands of markets."""

    pairs: Sequence[FirmPair]
    barring: Sequence[FirmPair]
    resolution_s: float | None
    longest_delay_s: float | None

    @classmethod
    def of(cls, pairs: Sequence[FirmPair]) -> "MarketFirms":
        return cls(
            pairs,
            [pair for pair in pairs if pair.bars_certificate],
            max((pair.resolution_s for pair in pairs), default=None),
            min(
                (pair.longest_delay_s for pair in pairs if pair.is_cleared and pair.longest_delay_s),
                default=None,
            ),
        )


class MarketPairs(NamedTuple):
    firms: MarketFirms
    listed: Sequence[Met]
    """The meetings that have a record or a flag."""
    meetings: int
    decided: int
    cleared: int
    """Of the meetings, those that their own prices clear."""
    strength: float

    @property
    def stored(self) -> tuple[PairResult, ...]:
        return tuple(one.examined.outlets[one.at] for one in self.listed if one.at in one.examined.outlets)


def by_market(case: Case, meetings: Meetings, examined: Mapping[Firms, Examined]) -> Iterator[MarketPairs]:
    table, found, markets = meetings.table, list(examined.values()), len(case.markets)
    cleared = np.fromiter(chain.from_iterable(one.cleared for one in found), np.bool_)
    decided = cleared | np.array([one.firms.is_strong for one in found], np.bool_)[table["firms"]]
    counts = [
        np.bincount(table["market"][kept], minlength=markets).tolist() for kept in (..., decided, cleared)
    ]
    strengths = np.zeros(markets)
    np.maximum.at(strengths, table["market"], np.fromiter(chain(*(one.strengths for one in found)), float))
    firms = np.split(table["firms"][table["number"].argsort()], np.cumsum(counts[0])[:-1])
    listed = _listed(meetings, found, is_brief(case, meetings))

    @cache
    def summarise(*numbers: int) -> MarketFirms:
        return MarketFirms.of([found[number].firms for number in dict.fromkeys(numbers)])

    for at, (own, strength) in enumerate(zip(firms, strengths.tolist(), strict=True)):
        yield MarketPairs(
            summarise(*own.tolist()),
            listed[at],
            counts[0][at],
            counts[1][at],
            counts[2][at],
            round(strength, 4),
        )


def _listed(meetings: Meetings, examined: Sequence[Examined], brief: bool) -> dict[int, list[Met]]:
    """By market, in the order of its pairs."""
    rows, met, first = [], [], 0
    for own, one in zip(meetings.by_firms.values(), examined, strict=True):
        shows = one.shows if one.firms.claim or not brief else ()
        for at in [0] if len(own) == 1 and one.firms.status == "responsive" else {*one.outlets, *shows}:
            rows.append(first + at)
            met.append(Met(own[at], one, at))
        first += len(own)
    listed, table = defaultdict(list), meetings.table[rows]
    for at in table["number"].argsort().tolist():
        listed[int(table["market"][at])].append(met[at])
    return listed
