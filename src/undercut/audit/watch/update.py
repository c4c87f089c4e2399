"""One update of a watch: take in new rows, score the weeks that they complete, and raise alarms."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from undercut.audit.following import constants as following
from undercut.audit.following.events import PRICE, TIME
from undercut.audit.methods import DEFAULT_METHOD
from undercut.audit.timeline import DAY, WEEK
from undercut.audit.watch import bets, constants
from undercut.audit.watch.constants import ALARM, BUILDING, TAIL_S, WINDOWS, Window
from undercut.audit.watch.intake import series_key, take_costs, take_prices
from undercut.audit.watch.scores import delays, pair_steps, paired_rises, score_week
from undercut.audit.watch.state import State
from undercut.audit.watch.week import Pairings, Week, drop_old_rows, longest_silence, make_pairings
from undercut.core.arrays import Ints
from undercut.core.results.base import Source
from undercut.core.results.firms import Example
from undercut.core.results.watch import Alarm, Silence, WatchedPair, WatchResult, WatchStatus, WatchUpdate
from undercut.core.runner import Progress, silent
from undercut.core.text import count
from undercut.panel.model import Panel

CURVES_STORED = 60
WEEKS_TO_SHOW_RISES = 4

LIMITS = (
    "This is a statistical screen. An alarm does not show an agreement or an offence.",
    "No alarm is not a certificate. Only an audit bounds the share of rises copied, tests the price level, "
    "or looks for a ratchet or for copies more than a week late.",
    "The order of moves within one step of the records cannot be seen, so a copier that is quicker than the "
    "polls raises no alarm. Nor does one whose leader rises only on a timetable, or whom most rivals join.",
    "A cost that only two firms share, and that one always passes on later, gives the very prices of "
    "copying. Each third firm is assumed to show a common shock at least half of the time, whatever the "
    "others do, and supplied costs nine times in ten.",
)

LONE_DAYS = 7
MOST_CAPITAL = 1e30
"""Setting winnings aside keeps the figures finite, and can only lower the e-value."""
EXAMPLES = 5
Check = Literal["third_firms", "costs", "nothing"]
_CHECKS: dict[Check, str] = {
    "third_firms": "Third firms' prices do not explain it.",
    "costs": "The supplied costs do not explain it.",
    "nothing": "No costs and no third firm could show a common cause, so only costs could clear it.",
}


@dataclass(frozen=True)
class Batch:
    """What one update read, and how."""

    panel: Panel
    costs: pl.DataFrame | None
    input_hash: str
    sources: tuple[Source, ...]
    files: dict[str, Any] | None
    reading: dict[str, Any]
    end: str | None
    warnings: tuple[str, ...]
    brings_side_files: bool


def apply_update(
    state: State,
    earlier: WatchResult | None,
    batch: Batch,
    options: Mapping[str, Any],
    progress: Progress = silent,
) -> WatchResult | None:
    """None if the call brought nothing new. The state is then not worth storing."""
    header, updates = state.header, earlier.looks if earlier else ()
    known, scored_before = set(_watched(state) or header.firms), state.scored_until
    prices = take_prices(state, batch.panel)
    costs = None if batch.costs is None else take_costs(state, batch.costs)
    statuses = {*prices.rows, *(costs.rows if costs else ())}
    seen_before = any(update.input_hash == batch.input_hash for update in updates)
    if "added" not in statuses and not batch.brings_side_files and (seen_before or statuses == {"repeated"}):
        return None
    for done, due in score_weeks(state):
        progress("Scoring weeks", done, due)
    last = {firm: time for firm, time in zip(header.firms, header.last_seen, strict=True) if time is not None}
    through, pairs = max(last.values()), _pairs(state)
    # One firm's stray date must not make all the others seem to have stopped.
    now = max((time for time in last.values() if time <= reached(state) + WEEK), default=through)
    silences = tuple(_silences(state, last, now))
    was_silent = {one.firm for one in earlier.silent} if earlier else set()
    was = {(pair.leader, pair.follower): pair.status for pair in (earlier.pairs if earlier else ())}

    def newly(status: WatchStatus) -> tuple[tuple[str, str], ...]:
        named = ((pair.leader, pair.follower) for pair in pairs if pair.status == status)
        return tuple(names for names in named if was.get(names) != status)

    update = WatchUpdate(
        number=len(updates) + 1,
        through=state.timeline.label(through),
        weeks=header.weeks,
        input_hash=batch.input_hash,
        sources=batch.sources,
        files=batch.files,
        reading=batch.reading,
        end=batch.end,
        reading_warnings=batch.warnings,
        prices=prices,
        costs=costs,
        alarms=len(header.alarms),
        building=newly("building"),
        together=newly("moves_together"),
        joined=tuple(sorted(_watched(state).keys() - known)) if earlier else (),
        stopped=tuple(one for one in silences if one.firm not in was_silent),
        resumed=tuple(sorted(was_silent - {one.firm for one in silences})),
        warnings=(*_gap(state, scored_before), *_warnings(state, now, through)),
    )
    return WatchResult(
        method=DEFAULT_METHOD,
        outcome="findings" if header.alarms else "quiet",
        through=update.through,
        alarms=tuple(header.alarms),
        new_alarms=tuple(header.alarms[updates[-1].alarms if updates else 0 :]),
        line=ALARM,
        term=header.term,
        week_ends=tuple(state.timeline.label(state.end_of(week + 1)) for week in range(header.weeks)),
        pairs=pairs,
        firms=len(last),
        silent=silences,
        looks=(*updates, update),
        labels=header.labels,
        numbered=header.numbered,
        options=dict(options),
        parameters={"following": following.stored(), "watch": constants.stored()},
        limits=LIMITS,
    )


def _pairs(state: State) -> tuple[WatchedPair, ...]:
    alarmed = {(alarm.leader, alarm.follower) for alarm in state.header.alarms}
    totals, claims = bets.e_values(state.pairs).sum(axis=(1, 2)), state.pairs["claim"].sum(axis=(1, 2, 3))
    rises, days, answered, by_chance = np.moveaxis(state.pairs["totals"], -1, 0)
    beyond = np.where(days >= following.FEWEST_BLOCKS, (answered - by_chance) / days.clip(1), -np.inf)
    pairs = []
    for at, best in enumerate(beyond.argmax(axis=1).tolist()):
        leader, follower = state.names_of(at)
        status: WatchStatus = (
            "building" if totals[at] >= BUILDING else "moves_together" if claims[at] >= ALARM else "quiet"
        )
        enough = beyond[at, best] > -np.inf
        pair = WatchedPair(
            leader=leader,
            follower=follower,
            status="alarm" if (leader, follower) in alarmed else status,
            evidence=totals[at],
            rises=round(rises[at].max()),
            followed=answered[at, best] / days[at, best] if enough else None,
            chance=by_chance[at, best] / days[at, best] if enough else None,
            within_s=WINDOWS[best].delay_s if enough else None,
        )
        pairs.append((at, pair))
    gravity = ("alarm", "building", "moves_together", "quiet")

    def order(at: int, pair: WatchedPair) -> tuple[Any, ...]:
        """A quiet pair's e-value is mostly its unspent stake, which would put the thinnest data first."""
        weight = beyond[at].max() if pair.status == "quiet" else pair.evidence
        return gravity.index(pair.status), -weight, -pair.rises, pair.leader, pair.follower

    pairs.sort(key=lambda one: order(*one))
    # Curves are held in single precision, of which three digits are enough to draw.
    return tuple(
        pair.model_copy(update={"curve": tuple(float(f"{value:.3g}") for value in state.curves[at].tolist())})
        if rank < CURVES_STORED
        else pair
        for rank, (at, pair) in enumerate(pairs)
    )


def _watched(state: State) -> dict[str, int]:
    """The firms that have met a rival, with their positions. The others' comings and goings are no news."""
    return {state.header.firms[firm]: firm for firm in np.unique(state.pairs["firms"] >> 32).tolist()}


def _silences(state: State, last: Mapping[str, float], now: float) -> Iterator[Silence]:
    rows = state.rows[state.rows["time"].searchsorted(now - 2 * TAIL_S) :]
    for name, firm in sorted(_watched(state).items()):
        silence = now - last[name]
        if silence > following.SHORTEST_GAP_S and silence > longest_silence(
            rows["time"][rows["firm"] == firm]
        ):
            yield Silence(firm=name, last_seen=state.timeline.label(last[name]))


def _gap(state: State, scored_before: float) -> Iterator[str]:
    """The longest stretch with no rows that this update has scored. It may be a file that was skipped."""
    days, day = state.days["day"] * DAY, state.timeline.day_label
    starts, ends = days[:-1], days[1:]
    scored = (starts >= max(scored_before - DAY, state.header.origin or 0)) & (
        starts < state.scored_until - DAY
    )
    lengths = (ends - starts) * scored
    if lengths.max(initial=0) > longest_silence(days):
        at = lengths.argmax()
        yield (
            f"No firm has a row between {day(starts[at])} and {day(ends[at])}, and a scored week takes no "
            "more rows. If a file was skipped, give all the files to a new watch in another folder."
        )


def _warnings(state: State, now: float, through: float) -> Iterator[str]:
    """Whatever would make a quiet watch mean less than it seems to."""
    header, day = state.header, state.timeline.day_label
    if header.weeks == header.term:
        yield (
            f"The term of {count(header.term, 'week')} ended on {day(state.scored_until)}, and nothing later "
            "is watched. Start another watch in a new folder, from that day."
        )
        return
    if header.origin is None or (header.weeks and not len(state.pairs)):
        yield "No two rivals have met yet, so nothing is watched. Check the sellers, products and markets."
    elif header.weeks >= WEEKS_TO_SHOW_RISES and not state.pairs["totals"].any():
        yield "No rise could be scored yet. That needs rivals whose prices are recorded at least weekly."
    if through > now:
        yield (
            f"One firm has rows up to {day(through)}, and the others only to {day(now)}. They wait until the "
            "others catch up; check their dates."
        )
    if len(state.costs) and (lag := now - (newest := state.costs["time"][-1])) > WEEK:
        stopped = lag > longest_silence(state.costs["time"])
        effect = "no longer scored" if stopped else "scored as if no cost had moved since"
        yield (
            f"The costs end on {day(newest)}, so rises are {effect}. Supply costs with each update. If none "
            "has changed, repeat one with a new date."
        )


def reached(state: State) -> float:
    """How far the data have come. A week cannot be opened again, so one firm's stray date must not close it:
    that takes two firms, or rows on seven later days."""
    if len(state.header.outlasting) > 1:
        return np.inf
    last = sorted(time for time in state.header.last_seen if time is not None)
    days = state.days["day"][-LONE_DAYS:] * DAY
    return float(max(last[-2] if len(last) > 1 else -np.inf, days[0] if len(days) == LONE_DAYS else -np.inf))


def score_weeks(state: State) -> Iterator[tuple[int, int]]:
    """After each, how many have been scored and how many were due."""
    header = state.header
    if header.origin is None:
        return
    until, first = reached(state), header.weeks
    due = [week for week in range(first + 1, header.term + 1) if state.end_of(week) <= until]
    keys = [series_key(names) for names in header.series] if due else []
    # The narrowest type lets numpy sort by radix.
    ranks = np.argsort(sorted(range(len(keys)), key=keys.__getitem__)).astype(np.min_scalar_type(len(keys)))
    pairings = None
    for number in due:
        end = state.end_of(number)
        if len(state.rows) and state.rows["time"][0] < end:
            week = Week.ending(state, end, ranks)
            pairings = pairings if pairings and pairings.fits(week) else make_pairings(week)
            _score(week, pairings)
            drop_old_rows(week)
        totals = bets.e_values(state.pairs).sum(axis=(1, 2))
        state.curves, header.weeks = np.column_stack((state.curves, totals.astype("<f4"))), number
        yield number - first, len(due)


def _score(week: Week, pairings: Pairings) -> None:
    state = week.state
    bets.place_stakes(week, pairings)
    for rises, windows in score_week(week, pairings):
        bets.settle(week, pairings, rises, windows)
    for capital in (state.pairs["claim"], state.pairs["cause"], state.pairs["streak"][..., bets.GAIN]):
        np.minimum(capital, MOST_CAPITAL, out=capital)
    high = np.flatnonzero(bets.e_values(state.pairs).sum(axis=(1, 2)) >= ALARM)
    known = {(alarm.leader, alarm.follower) for alarm in state.header.alarms}
    fresh = sorted((names, at) for at in high.tolist() if (names := state.names_of(at)) not in known)
    state.header.alarms += [raise_alarm(week, pairings, at) for _, at in fresh]


def raise_alarm(week: Week, pairings: Pairings, at: int) -> Alarm:
    state, pair = week.state, week.state.pairs[at]
    cells = bets.e_values(state.pairs[at : at + 1])[0]
    # Of two windows that tie, the narrower says more.
    index, extent = divmod(int(np.argmax(cells >= cells.max() * (1 - 1e-6))), cells.shape[1])
    window, timeline, labels = WINDOWS[index], state.timeline, state.header.labels
    _, since, rises, answered, by_chance = pair["streak"][index, extent].tolist()
    since = min(since, week.end)
    followed, chance = answered / max(rises, 1), by_chance / max(rises, 1)
    controlled, costed = (
        2 * part > whole for part, whole in pair["rates"][index, [bets.CONTROLLED, bets.COSTED]]
    )
    check: Check = "third_firms" if controlled else "costs" if costed else "nothing"
    leader, follower = state.names_of(at)
    summary = (
        f"{labels.get(follower, follower)} {'answered' if window.fast else 'copied'} {followed:.0%} of "
        f"{labels.get(leader, leader)}'s rises within {timeline.duration(window.delay_s)}"
        f"{', in the items where it had done so the time before,' * extent} "
        f"since {timeline.day_label(since)} "
        f"({answered:,.0f} of {rises:,.0f}; {chance:.0%} by chance). {_CHECKS[check]}"
    )
    own = pairings.judged & (pairings.pairs[pairings.pair_of] == pair["firms"])
    return Alarm(
        leader=leader,
        follower=follower,
        raised=timeline.label(week.end),
        since=timeline.label(since),
        week=state.header.weeks + 1,
        claim="automated_agent" if window.fast else "copying",
        extent="group" if extent else "whole",
        within_s=window.delay_s,
        rises=round(rises),
        followed=followed,
        chance=chance,
        checked_against=check,
        summary=summary,
        examples=tuple(_examples(week, pairings, np.flatnonzero(own), window, since)),
    )


def _examples(week: Week, pairings: Pairings, own: Ints, window: Window, since: float) -> Iterator[Example]:
    """Evenly spread over the part of the streak that is still in the tail."""
    after, until = delays(window, float(pair_steps(week, pairings, own[:1]).max(initial=0))) or (0.0, 0.0)
    which, meetings = paired_rises(week.rises, pairings)
    kept = np.isin(meetings, own) & (week.rises.times[which] >= since)
    rises = week.rises.take(which[kept])
    followers, changes, timeline = pairings.followers[meetings[kept]], week.stack.changes, week.state.timeline
    aimed = rises.aimed_at(followers).landing(week.stack, week.stack, after)
    answers = aimed.first_answers(week.stack, after, until, window.match)
    found = np.flatnonzero(answers >= 0)

    def before(series: int, row: int) -> float:
        is_first = row == week.stack.change_starts[series]
        return float(week.prices[week.starts[series]] if is_first else changes[row - 1, PRICE])

    for at in found[np.linspace(0, len(found) - 1, min(EXAMPLES, len(found))).round().astype(int)]:
        leader, follower, answer = rises.targets[at], followers[at], answers[at]
        market, product, seller = week.state.header.series[week.ids[leader]]
        yield Example(
            market=market,
            product=product,
            leader_seller=seller,
            follower_seller=week.state.header.series[week.ids[follower]][2],
            leader_time=timeline.label(rises.times[at]),
            leader_from=before(leader, rises.rows[at]),
            leader_to=changes[rises.rows[at], PRICE],
            follower_time=timeline.label(changes[answer, TIME]),
            follower_from=before(follower, answer),
            follower_to=changes[answer, PRICE],
            latency_s=changes[answer, TIME] - rises.times[at],
        )
