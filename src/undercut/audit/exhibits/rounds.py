"""Market-wide rounds of rises: who started each, who joined and when, at what price, and whether it held."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from undercut.audit.exhibits.areas import Area
from undercut.audit.exhibits.jumps import Jumps
from undercut.audit.exhibits.leaders import (
    LEADER_LEVEL,
    NOBODY,
    chances_to_start,
    leading_p,
    ranked_firms,
    surely_first,
)
from undercut.audit.following.events import PRICE, SIZE
from undercut.audit.following.timetables import timetable_of
from undercut.audit.timeline import DAY, WEEK, Timeline
from undercut.core.arrays import Bools, Floats, Ints
from undercut.core.results.exhibits import AreaRounds, FirmInRound, PriceRound, Standing
from undercut.core.results.firms import Timetable

JOINED_SHARE = 1 / 3
START_SHARE = 1 / 4
FEWEST_OUTLETS, FEWEST_FIRMS, FEWEST_ROUNDS = 3, 2, 2
HELD_CYCLES, WITHDRAWN_CYCLES = 1 / 10, 1 / 4
"""When a round is asked whether it held, and when a lone firm's attempt is asked whether it was withdrawn."""
LONGEST_ROUND = 0.4
"""In cycles. Clusters this close are one round, if different outlets make them."""
FEWEST_JOINS = 15
"""Over all of an area's rounds."""
FALSE_AREAS = 0.001
SURE_OF_A_POLL = 0.9
"""A poll may come a little early."""

MOST_ROUNDS, MOST_ROWS = 5_000, 20_000
"""Of an audit, so that a country's result stays small. Its largest areas and firms come first."""
CHARTED_AREAS, CHARTED_ROUNDS, CHARTED_FIRMS, CHARTED_JUMPS = 3, 8, 10, 150


@dataclass(frozen=True)
class _Clusters:
    """Each outlet's jump in each cluster. Tables have a row for each cluster and a column for each firm."""

    jumps: Jumps
    which: Ints
    """Positions in `jumps`, in time order."""
    labels: Ints
    """Their clusters, which are numbered from 0 without a break."""

    @cached_property
    def times(self) -> Floats:
        return self.jumps.times[self.which]

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.labels)

    @cached_property
    def firsts(self) -> Ints:
        return np.append(0, self.sizes.cumsum())[:-1]

    @cached_property
    def middles(self) -> Floats:
        middles: Floats = self.times[self.firsts + (self.sizes - 1) // 2]
        return middles

    @cached_property
    def cells(self) -> Ints:
        """Each jump's place in a flattened table."""
        firms = self.jumps.firm_of[self.jumps.outlets[self.which]]
        return self.labels * len(self.jumps.firm_names) + firms

    @cached_property
    def jumped(self) -> Ints:
        shape = len(self.sizes), len(self.jumps.firm_names)
        return np.bincount(self.cells, minlength=shape[0] * shape[1]).reshape(shape)

    @cached_property
    def outlets(self) -> Ints:
        """Those whose records had begun and not yet ended."""
        steps = np.zeros((len(self.sizes) + 1, self.jumped.shape[1]), np.int64)
        opened, closed = np.array([(one.spans[0, 0], one.spans[-1, 1]) for one in self.jumps.sellers]).T
        np.add.at(steps, (self.middles.searchsorted(opened), self.jumps.firm_of), 1)
        np.add.at(steps, (self.middles.searchsorted(closed, side="right"), self.jumps.firm_of), -1)
        trading: Ints = np.maximum(steps.cumsum(axis=0)[:-1], self.jumped)
        return trading

    @cached_property
    def needed(self) -> Ints:
        """The jumps that make a firm's start."""
        return self.jumps_for(START_SHARE)

    def jumps_for(self, share: float) -> Ints:
        needed: Ints = np.ceil((share * self.outlets).round(9)).astype(np.int64).clip(1)
        return needed

    @cached_property
    def by_cell(self) -> tuple[Floats, Ints]:
        """The times, cell by cell, and where each cell's begin."""
        return self.times[self.cells.argsort(kind="stable")], self.jumped.cumsum() - self.jumped.ravel()

    def time_of(self, number: Ints | int) -> Floats:
        """When each firm had made this many jumps, or infinity."""
        times, begins = self.by_cell
        found = times.take(begins.reshape(self.jumped.shape) + number - 1, mode="clip")
        return np.where(self.jumped >= number, found, np.inf)

    def mostly_stand_at(self, times: Floats) -> Bools:
        """For each cluster, given a time for each jump."""
        return 2 * np.bincount(self.labels, self.jumps.stand_at(self.which, times)) > self.sizes

    @cached_property
    def held_s(self) -> float:
        return max(HELD_CYCLES * self.jumps.cycle_s, self.jumps.step_s)

    @cached_property
    def held(self) -> Bools:
        return self.joined & self.mostly_stand_at(self.times + self.held_s)

    @cached_property
    def joined(self) -> Bools:
        """Outlets that never jump, such as a cycling city's truck stops, do not count against a round."""
        jumping = np.minimum(self.outlets.sum(axis=1), len(np.unique(self.jumps.outlets)))
        enough: Bools = self.sizes >= np.maximum(JOINED_SHARE * jumping, FEWEST_OUTLETS)
        by_firms: Bools = (self.jumped >= self.needed).sum(axis=1) >= FEWEST_FIRMS
        return enough & by_firms

    def only(self, kept: Bools) -> "_Clusters":
        chosen = kept[self.labels]
        return _Clusters(self.jumps, self.which[chosen], (kept.cumsum() - 1)[self.labels[chosen]])


def _clusters(jumps: Jumps, labels: Ints, reach_s: float = np.inf) -> _Clusters:
    """An outlet counts once in a cluster, for its first jump within `reach_s` of the middle."""
    _, firsts, labels, sizes = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
    near = np.flatnonzero(np.abs(jumps.times - jumps.times[firsts + sizes // 2][labels]) <= reach_s)
    which = near[np.sort(np.unique((jumps.outlets * len(labels) + labels)[near], return_index=True)[1])]
    return _Clusters(jumps, which, labels[which])


def _cut_at_minima(jumps: Jumps) -> _Clusters:
    """A firm that is well ahead or behind makes a cluster of its own, which is then joined to its round."""
    slope = np.diff(jumps.density.round(9))
    labels = np.flatnonzero((slope[:-1] < 0) & (slope[1:] >= 0)).searchsorted(jumps.bins - 1)
    labels = np.unique(labels, return_inverse=True)[1]
    parts = _clusters(jumps, labels)
    keys = jumps.outlets[parts.which] * (len(labels) + 1) + parts.labels
    repeated = np.bincount(parts.labels, np.isin(keys + 1, keys))[:-1]
    next_start = np.append(parts.times[parts.firsts[1:]], np.inf)[parts.labels]
    continued = (2 * repeated < np.minimum(parts.sizes[:-1], parts.sizes[1:])) & parts.mostly_stand_at(
        next_start
    )[:-1]
    merged, middles = np.arange(len(parts.sizes)), parts.middles
    for at in np.flatnonzero(continued).tolist():
        if middles[at + 1] - middles[merged[at]] <= LONGEST_ROUND * jumps.cycle_s:
            merged[at + 1] = merged[at]
    return _clusters(jumps, merged[labels], jumps.cycle_s / 2)


@dataclass(frozen=True)
class _Found:
    area: Area
    rounds: _Clusters
    timetable: Timetable | None

    @property
    def risen(self) -> float:
        """The sum of its rounds' jumps."""
        return round(float(self.rounds.jumps.changes[self.rounds.which, SIZE].sum()), 6)


class _Led(NamedTuple):
    """For each firm, the rounds that it led. Who is first can depend on the share of outlets chosen."""

    started: Ints
    to_tenth: Ints
    to_half: Ints


def find_rounds(areas: Sequence[Area], timeline: Timeline) -> tuple[tuple[AreaRounds, ...], int]:
    """The areas that move in rounds, and how many were not searched."""
    areas = [
        area
        for area in areas
        if len(area.sellers) >= FEWEST_OUTLETS and len({one.firm for one in area.sellers}) >= FEWEST_FIRMS
    ]
    least_score = float(-ndtri(FALSE_AREAS / max(len(areas), 1)))
    found, rounds, searched = [], 0, 0
    while searched < len(areas) and rounds < MOST_ROUNDS:
        if one := _search(areas[searched], least_score, timeline):
            found.append(one)
            rounds += len(one.rounds.sizes)
        searched += 1
    found.sort(key=lambda one: -one.risen)
    listed = max(MOST_ROWS // max(rounds, 1), FEWEST_OUTLETS)
    records = (_record(one, len(found), listed, at < CHARTED_AREAS, timeline) for at, one in enumerate(found))
    return tuple(records), len(areas) - searched


def _search(area: Area, least_score: float, timeline: Timeline) -> _Found | None:
    jumps = Jumps.of(area.sellers)
    if jumps is None or not jumps.come_together(least_score):
        return None
    clusters = _cut_at_minima(jumps)
    joined = clusters.joined
    if joined.sum() < FEWEST_ROUNDS or clusters.sizes[joined].sum() < max(
        clusters.sizes.sum() / 2, FEWEST_JOINS
    ):
        return None
    timetable = _timetable(jumps, clusters.middles[joined], timeline)
    if not timetable and jumps.keep_opening_hours():
        return None
    tried = (clusters.jumped >= clusters.needed)[:, ranked_firms(np.bincount(jumps.firm_of))].sum(axis=1)
    withdrawn = ~clusters.mostly_stand_at(clusters.times + WITHDRAWN_CYCLES * jumps.cycle_s)
    return _Found(area, clusters.only(joined | ((tried == 1) & withdrawn)), timetable)


def _timetable(jumps: Jumps, middles: Floats, timeline: Timeline) -> Timetable | None:
    """Only if a round comes most days or most weeks. Otherwise somebody still chooses the date."""
    gap = np.median(np.diff(middles))
    if timeline.numbered or gap > 1.5 * WEEK:
        return None
    recording = jumps.sellers[int(np.bincount(jumps.outlets).argmax())].recording
    found = timetable_of(jumps.changes, recording, jumps.step_s, timeline)
    return found if found and (found.weekday is not None or gap <= 1.5 * DAY) else None


def _usual_prices(groups: Ints, prices: Floats) -> dict[int, float]:
    """The commonest in each group, and the highest of those that tie."""
    values, codes = np.unique(prices, return_inverse=True)
    keys, counts = np.unique(groups * len(values) + codes, return_counts=True)
    group, code = np.divmod(keys[counts.argsort(kind="stable")], len(values))
    return dict(zip(group.tolist(), values[code].tolist(), strict=True))


def _record(found: _Found, areas: int, most_firms: int, charted: bool, timeline: Timeline) -> AreaRounds:
    rounds, jumps = found.rounds, found.rounds.jumps
    names, sizes = jumps.firm_names, np.bincount(jumps.firm_of)
    blind, ranked = np.zeros(len(names)), ranked_firms(sizes)
    blind[jumps.firm_of] = [max(one.recording.step_s, one.recording.longest_wait_s) for one in jumps.sellers]
    firsts, starts = rounds.time_of(1), rounds.time_of(rounds.needed)

    def first_to(share: float) -> tuple[Ints, Ints]:
        """The ranked firm that led each round to this share of its outlets, and how many rounds each led."""
        times = np.where(ranked, rounds.time_of(rounds.jumps_for(share)), np.inf)
        leaders = surely_first(times, SURE_OF_A_POLL * blind)
        return leaders, np.bincount(leaders[rounds.joined] + 1, minlength=len(names) + 1)[1:]

    (starters, started), movers = first_to(START_SHARE), surely_first(firsts, SURE_OF_A_POLL * blind)
    led = _Led(started, first_to(1 / 10)[1], first_to(1 / 2)[1])
    listed = np.lexsort((-sizes, 2 * started <= rounds.joined.sum()))[:most_firms].tolist()

    prices = jumps.changes[rounds.which, PRICE]
    usual, of_firms = _usual_prices(rounds.labels, prices), _usual_prices(rounds.cells, prices)
    drawn = set(np.flatnonzero(rounds.joined)[-CHARTED_ROUNDS:].tolist()) if charted else set()
    drawn_firms = {firm for firm in listed[:CHARTED_FIRMS] if ranked[firm]}

    @cache
    def label(time: float) -> str | None:
        return None if time == np.inf else timeline.label(time)

    def dots(at: int, firm: int) -> tuple[float, ...]:
        times, begins = rounds.by_cell
        own = times[begins[at * len(names) + firm] :][: rounds.jumped[at, firm]]
        return tuple((own[:: len(own) // CHARTED_JUMPS + 1] - firsts[at].min()).round().tolist())

    def entries(at: int) -> tuple[FirmInRound, ...]:
        tables = (table[at, listed].tolist() for table in (starts, firsts, rounds.outlets, rounds.jumped))
        return tuple(
            FirmInRound(
                firm=names[firm],
                outlets=outlets,
                jumped=jumped,
                first=label(first),
                start=label(start),
                price=of_firms.get(at * len(names) + firm),
                jumps_s=dots(at, firm) if at in drawn and firm in drawn_firms else (),
            )
            for start, first, outlets, jumped, firm in sorted(zip(*tables, listed, strict=True))
            if outlets
        )

    return AreaRounds(
        area=found.area.name,
        product=found.area.product,
        markets=found.area.markets,
        outlets=len(jumps.sellers),
        share=found.area.share,
        firms=len(names),
        ranked_firms=int(ranked.sum()),
        least_jump=jumps.least,
        cycle_s=jumps.cycle_s,
        held_s=rounds.held_s,
        resolution_s=jumps.step_s,
        timetable=found.timetable,
        rounds=tuple(
            PriceRound(
                first=timeline.label(firsts[at].min()),
                middle=timeline.label(middle),
                outlets=int(rounds.outlets[at].sum()),
                jumped=int(rounds.sizes[at]),
                price=usual[at],
                held=bool(rounds.held[at]),
                failed=not rounds.joined[at],
                starter=None if starters[at] == NOBODY else names[starters[at]],
                first_mover=None if movers[at] == NOBODY else names[movers[at]],
                firms=entries(at),
            )
            for at, middle in enumerate(rounds.middles.tolist())
        ),
        standings=_standings(found, starts[rounds.joined], led, movers[rounds.joined], listed, areas),
    )


def _standings(
    found: _Found, starts: Floats, led: _Led, movers: Ints, listed: Sequence[int], areas: int
) -> tuple[Standing, ...]:
    rounds, names, started = found.rounds, found.rounds.jumps.firm_names, led.started
    sizes = np.bincount(rounds.jumps.firm_of)
    ranked, p, expected = ranked_firms(sizes), np.ones(len(names)), np.zeros(len(names))
    chances = chances_to_start(*(table[rounds.joined][:, ranked] for table in (rounds.needed, rounds.jumped)))
    p[ranked], expected[ranked] = (
        leading_p(started[ranked], chances, sizes[ranked], areas),
        chances.sum(axis=0),
    )
    earliest = starts[:, ranked].min(axis=1)

    def standing(firm: int) -> Standing:
        timed = np.isfinite(starts[:, firm] + earliest)
        return Standing(
            firm=names[firm],
            outlets=int(sizes[firm]),
            rounds=int(np.isfinite(starts[:, firm]).sum()),
            started=int(started[firm]),
            first_to_tenth=int(led.to_tenth[firm]),
            first_to_half=int(led.to_half[firm]),
            moved_first=int((movers == firm).sum()),
            median_behind_s=np.median(starts[timed, firm] - earliest[timed]) if timed.any() else None,
            chance=expected[firm] if ranked[firm] else None,
            p=p[firm] if ranked[firm] else None,
            leads=bool(p[firm] <= LEADER_LEVEL and 2 * started[firm] > len(starts) and not found.timetable),
        )

    def place(one: Standing) -> tuple[bool, int, float]:
        return one.p is None, -one.started, np.inf if one.median_behind_s is None else one.median_behind_s

    return tuple(sorted(map(standing, listed), key=place))
