"""How a watch stands after an update, and what that update changed."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from undercut.audit.following import constants as following
from undercut.audit.following.pairs import Firms
from undercut.audit.methods import DEFAULT_METHOD
from undercut.audit.timeline import DAY
from undercut.audit.watch import constants
from undercut.audit.watch.constants import ALARM, BUILDING, GAP_DAYS, QUIET_DAYS
from undercut.audit.watch.intake import History
from undercut.audit.watch.state import State
from undercut.core.results.watch import (
    NOTICE_WEEKS,
    STATUSES,
    Alarm,
    Condition,
    Correction,
    Lead,
    Silence,
    WatchedPair,
    WatchResult,
    WatchUpdate,
    names_of,
)

CURVES_STORED = 60

LIMITS = (
    "This is a statistical screen. An alarm does not show an agreement or an offence.",
    "No alarm is not a certificate. Only an audit bounds the share followed, or tests the price level.",
    "The order of moves within one step of the records cannot be seen, so a copier that is quicker than the "
    "polls raises no alarm.",
    "A cost that only two firms share, and that one always passes on later, gives the very prices of "
    "copying. Each third firm is assumed to show a common shock at least half of the time, and supplied "
    "costs nine times in ten.",
)

_PAIR = ["leader", "follower"]
_CLEARED = ("clear", "responsive")
_DAY, _WEEK = pl.col("day"), pl.col("week")


def conclude(
    history: History, earlier: WatchResult | None, update: WatchUpdate, fixed: Mapping[str, Any]
) -> WatchResult:
    """`update` says what the call brought. What that changed is added to it here."""
    state, updates = history.state, earlier.looks if earlier else ()
    header, calendar = state.header, state.calendar
    alarms, raised = _standing_alarms(state, update.number)
    leads = _standing_leads(state, alarms)
    pairs, silent = _pairs(state, alarms, leads), tuple(_silences(history))
    was_silent = {one.firm for one in earlier.silent} if earlier else set()
    watched = {pair.leader for pair in earlier.pairs} if earlier else set()

    def first_time(field: str, named: Iterator[Firms]) -> tuple[Firms, ...]:
        told = {names for one in updates for names in getattr(one, field)}
        return tuple(names for names in named if names not in told)

    condition, warnings = _condition(history, update, fixed["term"] * calendar.terms)
    latest = state.read_rows(_DAY.eq(history.last))["time"].sort()
    through = state.timeline.label(latest[-1].timestamp()) if len(latest) else ""
    update = update.model_copy(
        update={
            "through": through,
            "weeks": max(calendar.weeks, 0),
            "alarms": len(alarms),
            "raised": raised,
            "leads": first_time("leads", map(names_of, leads)),
            "building": first_time("building", (names_of(one) for one in pairs if one.status == "building")),
            "together": first_time(
                "together", (names_of(one) for one in pairs if one.status == "moves_together")
            ),
            "joined": tuple(sorted({pair.leader for pair in pairs} - watched)) if watched else (),
            "stopped": tuple(one for one in silent if one.firm not in was_silent),
            "resumed": tuple(sorted(was_silent - {one.firm for one in silent})),
            "corrections": tuple(_corrections(state, earlier, alarms, leads)) if earlier else (),
            "warnings": (*warnings, *_gaps(history)),
        }
    )
    return WatchResult(
        method=DEFAULT_METHOD,
        outcome="findings" if alarms else "quiet" if condition == "watching" else "inconclusive",
        condition=condition,
        through=through,
        alarms=alarms,
        new_alarms=tuple(one for one in alarms if names_of(one) in raised),
        leads=leads,
        new_leads=tuple(one for one in leads if names_of(one) in update.leads),
        line=ALARM,
        term=fixed["term"] * calendar.terms,
        baseline=None
        if calendar.origin is None or calendar.start is None or calendar.origin >= calendar.start
        else (state.day_label(calendar.origin), state.day_label(calendar.start - 1)),
        week_ends=tuple(state.day_label(calendar.end(week + 1) - 1) for week in range(calendar.weeks)),
        pairs=pairs,
        firms=history.firms.height,
        silent=silent,
        held_back=tuple(history.held_back()),
        looks=(*updates, update),
        migrated=header.migrated,
        labels=history.labels,
        numbered=header.numbered,
        options=dict(fixed),
        parameters={"following": following.stored(), "watch": constants.stored()},
        limits=LIMITS,
    )


def _standing_alarms(state: State, update: int) -> tuple[tuple[Alarm, ...], tuple[Firms, ...]]:
    """All that were ever raised, as the rows now give them if they still do; and the new ones' pairs."""
    header = state.header
    now, known = {names_of(one): one for one in header.alarms}, {names_of(one) for _, one in header.issued}
    raised = tuple(names for names in now if names not in known)
    header.issued = [*header.issued, *((update, now[names]) for names in raised)]
    standing = (now.get(names_of(one), one) if number else one for number, one in header.issued)
    return tuple(sorted(standing, key=lambda one: (one.raised.zfill(10), names_of(one)))), raised


def _standing_leads(state: State, alarms: tuple[Alarm, ...]) -> tuple[Lead, ...]:
    """A lead is settled by an alarm, or by a review that clears the pair."""
    reviews = state.scores.filter("reviewed").unique(_PAIR, keep="last")
    cleared = reviews.filter(pl.col("status").is_in(_CLEARED)).select(_PAIR)
    settled = {*map(names_of, alarms), *cleared.iter_rows()}
    return tuple(one for one in state.header.leads if names_of(one) not in settled)


def _corrections(
    state: State, earlier: WatchResult, alarms: tuple[Alarm, ...], leads: tuple[Lead, ...]
) -> Iterator[Correction]:
    """Each alarm or lead that the weeks which had been reported on now date differently, or do not give."""
    if len(earlier.looks) == state.header.migrated:
        return
    given = {names_of(one) for one in state.header.alarms} | {
        names_of(one) for at, one in state.header.issued if not at
    }
    reported = (earlier.week_ends or earlier.baseline or ("",))[-1].zfill(10)
    lapsed = {(one.leader, one.follower) for one in earlier.lapsed}
    standing = {names_of(one): one.raised for one in alarms}
    for kind, old, new in (
        (
            "alarm",
            [one for one in earlier.alarms if names_of(one) not in lapsed],
            [one for one in alarms if names_of(one) in given],
        ),
        ("lead", [one for one in earlier.leads if names_of(one) not in standing], leads),
    ):
        was, now = ({names_of(one): one.raised for one in own} for own in (old, new))
        for names in sorted(was.keys() | now.keys()):
            if was.get(names) != now.get(names) and (
                names in was or now[names].zfill(10) <= reported or names in lapsed
            ):
                yield Correction(
                    of=kind, leader=names[0], follower=names[1], was=was.get(names), now=now.get(names)
                )


def _latest_scores(state: State) -> pl.DataFrame:
    """For each pair, the last review's figures with any graver news since."""
    reviewed = pl.when("reviewed").then(_WEEK).max().fill_null(0)
    rows = state.scores.filter((reviewed == _WEEK) | (_WEEK.max() == _WEEK))
    return rows.group_by(_PAIR, maintain_order=True).agg(
        pl.max("evidence", "rises"),
        pl.first("followed", "chance", "within_s"),
        pl.col("status").drop_nulls().last(),
        in_view=(pl.col("in_view") & (state.calendar.weeks == _WEEK)).any(),
    )


def _pairs(state: State, alarms: tuple[Alarm, ...], leads: tuple[Lead, ...]) -> tuple[WatchedPair, ...]:
    named: dict[Firms, Any] = dict.fromkeys(map(names_of, leads), "follows")
    named |= dict.fromkeys(map(names_of, alarms), "alarm")
    scored = {(row["leader"], row["follower"]): row for row in _latest_scores(state).iter_rows(named=True)}
    pairs = []
    for names in sorted(scored.keys() | named.keys()):
        row = scored.get(names, {"evidence": 0.0, "rises": 0})
        building = row["evidence"] >= BUILDING and row["status"] not in _CLEARED
        unnamed = (
            "moves_together" if row.get("status") == "moves_together" else "building" if building else "quiet"
        )
        figures = {name: row.get(name) for name in ("evidence", "rises", "followed", "chance", "within_s")}
        pairs.append(
            WatchedPair(leader=names[0], follower=names[1], status=named.get(names, unnamed), **figures)
        )

    def order(pair: WatchedPair) -> tuple[float, ...]:
        """A quiet pair's e-value is mostly its unspent stake, which says nothing."""
        beyond = (pair.followed or 0) - (pair.chance or 0) if pair.rises >= following.FEWEST_BLOCKS else -1
        return (
            STATUSES.index(pair.status),
            -(beyond if pair.status == "quiet" else pair.evidence),
            -pair.rises,
        )

    pairs.sort(key=order)
    first = pl.DataFrame(
        [names_of(pair) for pair in pairs[:CURVES_STORED]], dict.fromkeys(_PAIR, pl.String), orient="row"
    )
    curves = np.zeros((first.height, max(state.calendar.weeks, 0) + 1))
    points = state.scores.join(first.with_row_index(), _PAIR)
    curves[points["index"].to_numpy(), points["week"].to_numpy()] = points["evidence"].to_numpy()
    for at, curve in enumerate(curves[:, 1:].tolist()):
        pairs[at] = pairs[at].model_copy(update={"curve": tuple(float(f"{value:.3g}") for value in curve)})
    return tuple(pairs)


def _longest_silence(days: Any) -> float:
    """After this many days with no row at all, a firm's prices, or the costs, have stopped."""
    waits = np.sort(np.diff(days))
    if len(waits) < following.FEWEST_BLOCKS - 2:
        return GAP_DAYS[1]
    return max(3 * float(waits[len(waits) * 9 // 10 - (len(waits) >= 10)]), following.SHORTEST_GAP_S / DAY)


def _silences(history: History) -> Iterator[Silence]:
    """The comings and goings of firms that meet no rival are no news."""
    watched = set(history.state.scores["leader"].unique())
    for firm, days in history.firms.iter_rows():
        if firm in watched and history.last - days[-1] > _longest_silence(days):
            yield Silence(firm=firm, last_seen=history.state.day_label(days[-1]))


def _condition(history: History, update: WatchUpdate, term: int) -> tuple[Condition, list[str]]:
    """With whatever makes a quiet watch mean less than it seems to."""
    state, calendar = history.state, history.state.calendar
    if history.met is None or calendar.start is None:
        return "starved", ["The watch needs the prices of two firms. Give the rivals' too."]
    end, reached, day = calendar.end(term), history.met[1], _day_name(state)
    if reached >= end:
        return "expired", [f"The term ended on {day(end - 1)}. Later prices are kept until it is renewed."]
    notes = [f"The term ends on {day(end - 1)}."] * (0 < term - NOTICE_WEEKS < calendar.weeks)
    costs = state.tables["costs"]["day"].unique().sort()
    if len(costs) and reached - costs[-1] > max(7, _longest_silence(costs.to_numpy())):
        notes.append(
            f"The costs end on {day(costs[-1])}, so they cannot explain later rises. Supply costs with each "
            "update. If none has changed, repeat one with a new date."
        )
    # An export that repeats its old rows must not hide that its new ones are lost, or have stopped.
    fates = update.prices.rows.keys() - {"repeated"}
    if fates and fates <= {"stray_date", "unknown_seller"}:
        return "starved", ["Every new price in this update was held back.", *notes]
    if update.prices.rows and not fates and len(costs) and costs[-1] - history.last > 7 * NOTICE_WEEKS:
        return "starved", [f"The costs go on, but the prices end on {day(history.last)}.", *notes]
    if history.last - reached > 7 and all(
        history.last - days[-1] > _longest_silence(days)
        for days in history.firms["days"]
        if days[-1] <= reached
    ):
        return "starved", [
            f"Only one firm has prices after {day(reached - QUIET_DAYS)}. Give the others' too.",
            *notes,
        ]
    scores = _latest_scores(state)
    if scores.filter("in_view", pl.col("rises") > 0).height:
        return "watching", notes
    if calendar.weeks < 0 or (scores.height and calendar.weeks < NOTICE_WEEKS):
        return "starting", notes
    cause = "No two rivals have prices for the same product and market" + " any longer" * bool(scores.height)
    cause = "No firm has raised a price while a rival's was recorded" if scores["in_view"].any() else cause
    return "starved", [f"{cause}. Check the sellers, products and markets.", *notes]


def _day_name(state: State) -> Any:
    return lambda day: "period " * state.header.numbered + state.day_label(day)


def _gaps(history: History) -> Iterator[str]:
    """The longest stretch with no rows, if this update left one. It may be a file that was skipped."""
    state, day = history.state, _day_name(history.state)
    days = history.days.group_by("day").agg(pl.min("update")).sort("day")
    new = (days["update"] == state.calendar.update).to_numpy()
    steps = np.diff(days["day"].to_numpy())
    lengths, usual = steps * (new[1:] | new[:-1]), np.sort(steps)[:-2].max(initial=0)
    if lengths.max(initial=0) > max(_longest_silence(days["day"].to_numpy()), 2 * usual):
        first, last = days["day"][int(lengths.argmax()) :].head(2)
        yield f"No firm has a row between {day(first)} and {day(last)}. If a file was skipped, give it now."
