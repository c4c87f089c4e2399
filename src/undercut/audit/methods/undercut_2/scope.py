"""What was compared, and what never was."""

from collections.abc import Iterator, Mapping
from itertools import chain

from undercut.audit.case import Case
from undercut.audit.methods.undercut_2.constants import THIN_RISES
from undercut.audit.methods.undercut_2.firms import Examined
from undercut.audit.methods.undercut_2.meetings import Firms, Meetings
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
    return Scope(
        firms=len(compared),
        meetings=sum(one.firms.meetings for one in examined.values()),
        meetings_cleared=sum(one.firms.meetings for one in examined.values() if one.firms.is_cleared),
        pairs_not_stored=sum(one.firms.meetings - len(one.outlets) for one in examined.values()),
        items=len(case.markets) + alone,
        items_compared=sum(map(bool, meetings.by_market)),
        never_compared=tuple(sorted(everyone - compared - (audited if client else set()))),
    )


def gaps_in_scope(case: Case, scope: Scope) -> Iterator[str]:
    """What a certificate would otherwise seem to cover."""
    client = case.options.client and case.labels.get(case.options.client, case.options.client)
    if missing := scope.items - scope.items_compared:
        whose = f"{client}'s {count(scope.items, 'item')}" if client else count(scope.items, "item")
        yield f"{missing:,} of {whose} ({missing / scope.items:.0%}) met no rival, and were not compared."
    if names := [case.labels.get(name, name) for name in scope.never_compared]:
        more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
        yield f"Never compared with {client or 'a rival'}: {', '.join(names[:NAMES_SHOWN])}{more}."


def storage_notes(scope: Scope) -> Iterator[str]:
    if scope.pairs_not_stored:
        yield (
            f"{count(scope.pairs_not_stored, 'pair')} of outlets had fewer than {THIN_RISES} rises each. "
            "They count towards their firms, but are not listed one by one, and a market with no other pairs "
            "has no markers. Audit fewer products or places to see them."
        )
