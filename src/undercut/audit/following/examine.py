"""Examining every ordered pair of firms, in batches that do not depend on the worker count."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from undercut.audit.case import Case
from undercut.audit.following import outlets, records
from undercut.audit.following.constants import FEWEST_BLOCKS, THIN_RISES
from undercut.audit.following.decision import decide
from undercut.audit.following.pairs import Firms, Meeting, Meetings, Pair
from undercut.audit.following.scan import scan
from undercut.audit.following.wording import Wording
from undercut.core.checkpoints import json_codec
from undercut.core.results.base import Record
from undercut.core.results.firms import FirmPair
from undercut.core.results.markets import PairResult
from undercut.core.runner import Runner

MEETINGS_PER_BATCH = 100
MOST_PAIRS_IN_DETAIL = 1_000
MOST_THIN_PAIRS = 20_000
"""Past this many pairs of outlets that are too thin to test alone, they are only counted."""


class Examined(Record):
    """Meetings are named by their position among the two firms'."""

    firms: FirmPair
    outlets: dict[int, PairResult]
    shows: frozenset[int]
    """Where a finding, or strong following, can be seen."""
    shares: list[float]


@dataclass(frozen=True, slots=True)
class _Task:
    meetings: Sequence[Meeting]
    rivals: tuple[frozenset[str], frozenset[str]]
    tests: int
    fewest_rises_stored: float
    detail: bool
    words: Wording


def examine_firms(case: Case, meetings: Meetings, runner: Runner) -> dict[Firms, Examined]:
    pairs = meetings.by_firms
    tests = sum(sum(meeting.leader.rises for meeting in own) >= FEWEST_BLOCKS for own in pairs.values())
    thin = sum(meeting.leader.rises < THIN_RISES for meeting in chain(*meetings.by_market))
    fewest = math.inf if case.outcome_only else THIN_RISES if thin > MOST_THIN_PAIRS else 0
    detail = len(pairs) <= MOST_PAIRS_IN_DETAIL and not case.outcome_only
    words, rivals = Wording(case.timeline, case.labels), meetings.rivals
    tasks = [
        _Task(own, (rivals[leader], rivals[follower]), max(tests, 1), fewest, detail, words)
        for (leader, follower), own in pairs.items()
    ]
    done = runner.map(
        "Testing pairs", _examine_each, list(_batches(tasks)), json_codec(list[Examined]), in_python=True
    )
    return dict(zip(pairs, chain.from_iterable(done), strict=True))


def _batches(tasks: Sequence[_Task]) -> Iterator[list[_Task]]:
    batch, meetings = [], 0
    for task in tasks:
        batch.append(task)
        meetings += len(task.meetings)
        if meetings >= MEETINGS_PER_BATCH:
            yield batch
            batch, meetings = [], 0
    if batch:
        yield batch


def _examine_each(tasks: Sequence[_Task]) -> list[Examined]:
    return [_examine(task) for task in tasks]


def _examine(task: _Task) -> Examined:
    pair = Pair.of(task.meetings)
    found = scan(pair, pair.plan.least)
    decision = decide(pair, found, task.tests, task.rivals[0] | task.rivals[1])
    shown = records.shown_rises(pair, decision)
    firms = records.firm_record(pair, decision, shown, task.tests, task.words, task.detail)
    shares = outlets.own_shares(pair, decision, shown)
    shows = set(outlets.where_it_shows(pair, decision, shares))
    stored = [
        at for at, meeting in enumerate(task.meetings) if meeting.leader.rises >= task.fewest_rises_stored
    ]
    own = outlets.outlet_records(pair, decision, shown, firms, found, stored, shows)
    return Examined(firms=firms, outlets=own, shows=frozenset(shows), shares=shares.tolist())
