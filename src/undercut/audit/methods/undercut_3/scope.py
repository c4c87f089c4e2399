"""What an audit compared, what it cleared, and what it never could."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain, compress

import numpy as np

from undercut.audit.case import Case
from undercut.audit.following.constants import COVERED_SHARE, THIN_RISES
from undercut.audit.following.examine import Examined
from undercut.audit.following.pairs import Firms, Meetings
from undercut.core.results.firms import Scope
from undercut.core.text import count

NAMES_SHOWN = 5


def measure_scope(case: Case, meetings: Meetings, examined: Mapping[Firms, Examined]) -> Scope:
    client = case.options.client
    everyone = {
        series.owner for series in chain(*(market.series for market in case.all_markets), case.unplaced)
    }
    audited = {market.series[subject].owner for market in case.markets for subject in market.subjects}
    compared = set(chain.from_iterable(meetings.by_firms))
    alone = sum(client in (None, series.seller, series.owner) for series in case.unplaced)
    covered, least = _covered(meetings, examined, compared)
    return Scope(
        firms=len(compared),
        meetings=sum(one.firms.meetings for one in examined.values()),
        meetings_cleared=sum(one.firms.meetings for one in examined.values() if one.firms.is_cleared),
        pairs_not_stored=sum(one.firms.meetings - len(one.outlets) for one in examined.values()),
        items=len(case.markets) + alone,
        items_compared=np.count_nonzero(np.bincount(meetings.table["market"])),
        covered=covered,
        least_covered=least,
        never_compared=tuple(sorted(everyone - compared - (audited if client else set()))),
    )


def _covered(
    meetings: Meetings, examined: Mapping[Firms, Examined], compared: set[str]
) -> tuple[float, tuple[str, float] | None]:
    """A series is covered if it met a rival, and its firm is cleared with each that it met, in either order.

    The share is taken firm by firm too, so that other firms' data cannot make up for one that is not covered.
    """
    cleared = {frozenset(firms) for firms, one in examined.items() if one.firms.is_cleared}
    table, kept = meetings.table, np.zeros(len(meetings.sellers), np.bool_)
    left = table[np.array([frozenset(firms) not in cleared for firms in examined], np.bool_)[table["firms"]]]
    kept[table["leader"]] = kept[table["follower"]] = True
    kept[left["leader"]] = kept[left["follower"]] = False
    covered = set(map(id, compress(meetings.sellers, kept.tolist())))
    changes: Counter[str] = Counter()
    counted: Counter[str] = Counter()
    for series in meetings.audited:
        changes[series.firm] += len(series.changes)
        counted[series.firm] += len(series.changes) * (id(series) in covered)
    shares = {firm: counted[firm] / changes[firm] for firm in sorted(compared) if changes[firm]}
    return counted.total() / max(changes.total(), 1), min(
        shares.items(), key=lambda one: one[1], default=None
    )


def shortfall(case: Case, scope: Scope) -> str | None:
    """Why the cleared pairs cover too little for a certificate, if they do."""
    firm, share = scope.least_covered or ("", 1.0)
    whose = f"{case.labels.get(firm, firm)}'s"
    if share >= COVERED_SHARE:
        whose, share = "the", scope.covered or 0
    if share >= COVERED_SHARE:
        return None
    covered = f"{math.floor(100 * share)}% of {whose} price changes"
    return f"The cleared pairs cover {covered}, and a certificate needs {COVERED_SHARE:.0%}."


def gaps_in_scope(case: Case, scope: Scope) -> Iterator[str]:
    """What a certificate would otherwise seem to cover."""
    client = case.options.client and case.labels.get(case.options.client, case.options.client)
    if missing := scope.items - scope.items_compared:
        whose = f"{client}'s " * bool(client) + count(scope.items, case.item_noun)
        yield f"{missing:,} of {whose} ({missing / scope.items:.0%}) met no rival, and were not compared."
    if names := [case.labels.get(name, name) for name in scope.never_compared]:
        more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
        yield f"Never compared with {client or 'a rival'}: {', '.join(names[:NAMES_SHOWN])}{more}."


def storage_notes(scope: Scope, brief: bool) -> Iterator[str]:
    if scope.pairs_not_stored:
        markers = ", and a market with no other pairs has no markers" * brief
        yield (
            f"{count(scope.pairs_not_stored, 'pair')} of outlets had fewer than {THIN_RISES} rises each. "
            f"They count towards their firms, but are not listed one by one{markers}. "
            "Audit fewer products or places to see them."
        )
