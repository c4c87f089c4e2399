"""All the markers of one market."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from undercut.audit.case import AuditedMarket
from undercut.audit.markers import breaks, cycles, history, scan
from undercut.audit.markers.history import MIN_PERIODS, LocalClock, SellerHistory, by_period
from undercut.audit.timeline import Timeline
from undercut.core.results.markets import Marker
from undercut.core.seeds import stream

MARKER_PARAMETERS: dict[str, Any] = {
    "level": scan.LEVEL,
    "permutations": scan.PERMUTATIONS,
    "min_periods": history.MIN_PERIODS,
    "gap": {"min_s": history.MIN_GAP_S, "factor": history.GAP_FACTOR},
    "cycles": {
        "min_restorations": cycles.MIN_RESTORATIONS,
        "cuts_per_rise": cycles.CUTS_PER_RISE,
        "size_ratio": cycles.SIZE_RATIO,
        "large_share": cycles.LARGE_SHARE,
        "undone_share": cycles.UNDONE_SHARE,
    },
    "resets": {
        "window_hours": cycles.WINDOW_HOURS,
        "night_hours": list(cycles.NIGHT_HOURS),
        "min_days_share": cycles.MIN_DAYS_SHARE,
        "undone_share": cycles.RESET_UNDONE_SHARE,
        "rises_per_cut": cycles.RISES_PER_CUT,
        "min_rising_share": cycles.MIN_RISING_SHARE,
    },
    "algorithmic_repricing": {"min_ratio": breaks.MIN_RATIO, "together_s": breaks.TOGETHER_S},
    "variance_screen": {
        "min_periods": scan.MIN_SPELL,
        "min_premium": breaks.MIN_PREMIUM,
        "margin": breaks.SPELL_MARGIN,
    },
    "volatility_break": {"min_ratio": breaks.VOLATILITY_RATIO},
}


def describe_market(
    market: AuditedMarket, timeline: Timeline, seed: int | str, labels: Mapping[str, str] | None = None
) -> tuple[Marker, ...]:
    """The patterns found among the market's subjects. One that is absent leaves no marker."""
    describer = _Describer(market, timeline, seed, labels or {})
    return tuple(marker for subject in market.subjects for marker in describer.markers(subject) if marker)


class _Describer:
    """Rivals are read only when a subject's own pattern calls for them, and then only once."""

    def __init__(
        self, market: AuditedMarket, timeline: Timeline, seed: int | str, labels: Mapping[str, str]
    ) -> None:
        self._market, self._timeline, self._seed, self._labels = market, timeline, seed, labels
        self._clock = LocalClock.over(timeline, market.start, market.end)
        self._histories: dict[int, SellerHistory] = {}

    def markers(self, subject: int) -> Iterator[Marker | None]:
        own, timeline = self._history(subject), self._timeline
        yield cycles.cycle_marker(own, timeline)
        yield cycles.daily_reset(own, self._clock)
        table = by_period(own, self._clock)
        if len(table) >= MIN_PERIODS:
            streams = partial(stream, self._seed, self._market.name, self._market.product, own.series.seller)
            rivals = map(self._history, self._rivals(subject))
            yield breaks.algorithmic_turn(own, table, rivals, streams, timeline)
            yield breaks.steady_spell(own, table, streams, timeline)
            yield breaks.volatility_break(own, table, streams, timeline)
        yield breaks.observation_gap(own, timeline)

    def _rivals(self, subject: int) -> Iterator[int]:
        members = self._market.series
        return (position for position, one in enumerate(members) if one.owner != members[subject].owner)

    def _history(self, position: int) -> SellerHistory:
        if position not in self._histories:
            series = self._market.series[position]
            label = self._labels.get(series.seller, series.seller)
            self._histories[position] = SellerHistory.of(series, label, self._market.end)
        return self._histories[position]
