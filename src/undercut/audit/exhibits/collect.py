"""All the exhibits of one audit."""

from collections.abc import Sequence

from undercut.audit.case import Case
from undercut.audit.exhibits.areas import find_areas
from undercut.audit.exhibits.before_after import compare_periods
from undercut.audit.exhibits.harm import measure_harm
from undercut.audit.exhibits.rounds import find_rounds
from undercut.audit.following.pairs import Meetings
from undercut.core.results.exhibits import Exhibits
from undercut.core.results.firms import FirmPair
from undercut.core.results.markets import MarketResult


def collect_exhibits(
    case: Case, meetings: Meetings, firms: Sequence[FirmPair], markets: Sequence[MarketResult]
) -> Exhibits:
    """They are made from what the method has already decided, so they cannot change it."""
    if case.outcome_only:
        return Exhibits()
    areas = find_areas(case, meetings.events)
    rounds, left_out = find_rounds(areas, case.timeline)
    return Exhibits(
        rounds=rounds,
        in_rounds=sum(one.outlets for one in rounds) / max(sum(len(one.sellers) for one in areas), 1),
        areas_left_out=left_out,
        event=compare_periods(case, meetings, firms) if case.options.event else None,
        harm=measure_harm(case, markets),
    )
