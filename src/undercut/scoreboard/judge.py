"""Auditing or watching one drawn file as a user would, and comparing the answer with the truth."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Literal

import polars as pl

from undercut.audit.build import build_case
from undercut.audit.methods import METHODS, stored_method
from undercut.audit.options import AuditOptions
from undercut.audit.run import judge_case
from undercut.audit.timeline import DAY, WEEK
from undercut.audit.watch.constants import TERM_WEEKS
from undercut.audit.watch.intake import History, take_costs, take_prices
from undercut.audit.watch.state import State, WeekLayout
from undercut.audit.watch.weeks import Scorer, next_calendar
from undercut.core.results.audit import AuditResult, MethodName
from undercut.core.results.base import Figure, Outcome, Record, omit_if_default
from undercut.core.results.firms import FirmPair
from undercut.core.results.watch import names_of
from undercut.core.runner import IN_THIS_THREAD
from undercut.scoreboard.draw import File, draw_file
from undercut.scoreboard.world import Family, Sample, Truth, World

SHARE_SHOWN = 0.9
"""Missed polls, and moves that cancel between two polls, hide some copies. No bound need be higher."""
FOLLOWS = "follows"
ENOUGH_MOVES = 20
SMALLEST_MOVE = 0.002


class PairMarks(Record):
    """Each is null where it does not apply to the file or the method. `Score` says what they mean."""

    named: bool | None = None
    innocents_following: bool | None = None
    pairs_found: bool | None = None
    wrong_pairs: bool | None = None
    copiers_cleared: bool | None = None
    starts_covered: bool | None = None
    bounds_true: bool | None = None


class Verdict(PairMarks):
    """What one method made of one market or file, beside the truth."""

    world: str
    number: int
    method: MethodName
    truth: Truth | None
    level: Figure | None
    sellers: int
    enough: bool
    outcome: Outcome | Literal["quiet"]
    findings: tuple[str, ...]
    weeks: Figure | None = omit_if_default(None)
    """In a watch, from the start of the copying to its alarm."""
    passed_on: Figure | None = omit_if_default(None)
    order_visible: bool | None = omit_if_default(None)
    design: dict[str, str] = {}
    """These three are the sample's, in a generated world."""


def judge_market(world: World, seed: int, number: int, methods: Sequence[MethodName]) -> list[Verdict]:
    panel, side, sample = file = draw_file(world, seed, number)
    enough = has_enough_moves(sample) if sample.enough is None else sample.enough
    verdicts = []
    for method in methods:
        readable = replace(side, **{role: None for role in sample.side if role not in METHODS[method].reads})
        case = build_case(panel, AuditOptions.parse({**sample.options, "method": method}), readable)
        case = replace(case, outcome_only=True, scored_market=sample.market)
        result = judge_case(case, panel, readable, IN_THIS_THREAD)
        markets = [market for market in result.markets if sample.market in (None, market.market)]
        flags = [flag for market in markets for flag in market.flags]
        verdicts.append(
            Verdict(
                world=world.name,
                number=number,
                method=method,
                truth=sample.truth,
                level=sample.level,
                sellers=len({seller for market in markets for seller in market.sellers}),
                enough=enough,
                passed_on=sample.passed_on,
                order_visible=sample.order_visible,
                design=dict(sample.design),
                outcome=result.outcome if sample.market is None else markets[0].outcome,
                findings=tuple(sorted({flag.name for flag in flags if flag.is_finding})),
                **mark_pairs(result, file, world.family).model_dump(),
            )
        )
    return verdicts


def has_enough_moves(sample: Sample) -> bool:
    """Whether two or more sellers are on file, each with enough rises and cuts. No method has a say."""
    prices = sample.prices if sample.market is None else sample.prices.filter(market=sample.market)
    if "seller" not in prices.columns:
        return False
    moves = pl.col("price").sort_by("time").pct_change()
    fewer = pl.min_horizontal((moves >= SMALLEST_MOVE).sum(), (moves <= -SMALLEST_MOVE).sum())
    enough = prices.group_by("seller").agg(enough=fewer >= ENOUGH_MOVES)["enough"]
    return len(enough) >= 2 and enough.all()


def watch_file(world: World, seed: int, number: int) -> Verdict:
    """Each week is scored from earlier rows alone, as if it had come in a call of its own.

    A file with a copier is watched until the copier raises an alarm.
    """
    panel, side, truth = draw_file(world, seed, number)
    state, fixed = State(), {"term": TERM_WEEKS, "audit": {"start": panel.reading.start[:10]}}
    take_prices(state, 1, panel)
    if side.costs:
        take_costs(state, 1, side.costs.frame)
    history, header = History.of(state), state.header
    header.calendars.append(next_calendar(history, fixed))
    copying, weeks = {(one.leader, one.follower): one for one in truth.copying or ()}, None
    for week in Scorer(history, fixed).rescore(WeekLayout(), 0, IN_THIS_THREAD):
        if caught := next((names for names in map(names_of, header.alarms) if names in copying), None):
            began = copying[caught].since or datetime.fromisoformat(panel.reading.start)
            weeks = (state.calendar.end(week) * DAY - began.timestamp()) / WEEK
            break
    alarms, reported = header.alarms, {*map(names_of, header.alarms), *map(names_of, header.leads)}
    wrong = any(names_of(alarm) not in copying for alarm in alarms)
    return Verdict(
        world=world.name,
        number=number,
        method="undercut-3",
        truth=truth.truth,
        level=None,
        sellers=panel.reading.sellers,
        enough=False,
        outcome="findings" if alarms else "quiet",
        findings=tuple(sorted({alarm.claim for alarm in alarms})),
        pairs_found=weeks is not None if copying else None,
        wrong_pairs=wrong if copying else None,
        named=not reported.isdisjoint(copying) if copying else None,
        innocents_following=None if copying else bool(header.leads),
        weeks=weeks,
        design={"kind": truth.design["kind"]} if truth.design and not copying else {},
    )


def mark_pairs(result: AuditResult, file: File, family: Family) -> PairMarks:
    truth, said = file.truth, {(pair.leader, pair.follower): pair for pair in result.firms}
    copying = {(pair.leader, pair.follower): pair for pair in truth.copying or ()}
    bounds = [
        answer.bound >= min(pair.share, SHARE_SHOWN)
        for pair in (*copying.values(), *truth.answering)
        if pair.share is not None and (answer := said.get((pair.leader, pair.follower)))
    ]
    bounds_true = all(bounds) if bounds else None
    following = {names for names, pair in said.items() if pair.status == FOLLOWS}
    if not copying:
        competitive = truth.truth == "competitive" and stored_method(result.method).judges_firms
        # A conduct world does not say which seller copies, so there any pair counts.
        has_copier = truth.truth == "coordinated" and family == "conduct"
        return PairMarks(
            named=result.outcome == "findings" or bool(following) if has_copier else None,
            innocents_following=bool(following) if competitive else None,
            bounds_true=bounds_true,
        )
    accused = _accused(result, file)
    answers = [(said[names], pair) for names, pair in copying.items() if names in said]
    starts = [
        _covers(answer, pair.since)
        for answer, pair in answers
        if pair.since and answer.status in ("finding", FOLLOWS)
    ]
    cleared = [answer.is_cleared for answer, _ in answers]
    # A rule on the lowest of five rivals need not follow each of them.
    pairs_cleared = sum(cleared) == len(copying) if family == "generated" else any(cleared)
    return PairMarks(
        named=not (accused | following).isdisjoint(copying),
        pairs_found=not accused.isdisjoint(copying),
        wrong_pairs=not accused.issubset(copying) if truth.others_innocent else None,
        copiers_cleared=result.outcome == "certificate" or pairs_cleared,
        starts_covered=all(starts) if starts else None,
        bounds_true=bounds_true,
    )


def _accused(result: AuditResult, file: File) -> set[tuple[str, str]]:
    """Leaders and followers. A method that does not judge firms accuses the owners of the sellers named."""
    if stored_method(result.method).judges_firms:
        return {(pair.leader, pair.follower) for pair in result.firms if pair.status == "finding"}
    owners = dict(file.panel.frame.select("seller", "owner").unique().iter_rows())
    flags = (flag for market in result.markets for flag in market.flags if flag.is_finding)
    return {(owners[flag.rival], owners[flag.seller]) for flag in flags if flag.rival and flag.seller}


def _covers(answer: FirmPair, since: datetime) -> bool:
    if answer.since is None:
        return False
    earliest, latest = map(datetime.fromisoformat, answer.since.ci)
    return earliest <= since <= latest
