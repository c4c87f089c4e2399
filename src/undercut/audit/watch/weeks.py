"""The calendar: which weeks are complete, which must be scored again, and which are reviewed in full."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from undercut.audit.case import Case
from undercut.audit.options import AuditOptions
from undercut.audit.timeline import DAY
from undercut.audit.watch.constants import (
    FEWEST_WEEKS,
    RECENT_WEEKS,
    REVIEW_STEPS,
    TRIES,
)
from undercut.audit.watch.intake import History
from undercut.audit.watch.scoring import Week, form_case
from undercut.audit.watch.state import NAMES, WeekLayout
from undercut.core.runner import Progress, Runner
from undercut.panel.checks.outliers import without_errors
from undercut.panel.model import Panel, SideTable
from undercut.panel.side_tables.products import join_products

_PAIR = ["leader", "follower"]
_DAY, _WEEK = pl.col("day"), pl.col("week")


def first_difference(before: pl.DataFrame, after: pl.DataFrame) -> float:
    both = pl.concat([before, after])
    days = both.filter(both.is_unique())["day"].sort()
    return days[0] if len(days) else math.inf


def next_calendar(history: History, fixed: Mapping[str, Any]) -> WeekLayout:
    state, term = history.state, fixed["term"]
    old = state.calendar
    if history.met is None:
        return old.model_copy(update={"weeks": -1})
    (origin, reached), start = history.met, old.start
    if start is None or (origin != old.origin and not state.header.migrated):
        # A history that would use up the term is its baseline instead.
        fits = reached < origin + 7 * term * old.terms or "start" in fixed["audit"]
        start = origin if fits else reached + 1 if start is None else max(start, origin)
    weeks = min(max((reached + 1 - start) // 7, 0), term * old.terms)
    return old.model_copy(update={"origin": origin, "start": start, "weeks": weeks or -(start <= origin)})


@dataclass(frozen=True)
class Scorer:
    history: History
    fixed: Mapping[str, Any]
    products: SideTable | None = None

    def rescore(self, before: WeekLayout, changed: float, runner: Runner) -> Iterator[int]:
        """Score each week that is new, or that ends after the day `changed`. Yields its number."""
        state, now = self.history.state, self.history.state.calendar
        header, first = state.header, 0
        if now.start is not None and (now.start, now.origin) == (before.start, before.origin):
            first = int(min(before.weeks + 1, max((min(changed, 1e9) - now.start) // 7 + 1, 0)))
        first = min(first, now.weeks + 1)
        state.scores = state.scores.filter(first > _WEEK)
        header.alarms = [one for one in header.alarms if one.week < first]
        header.leads = [one for one in header.leads if one.week < first]
        due = range(max(first, not self._baseline_days), now.weeks + 1)
        rows = _RecentRows(self, now.end(due[0]) - 7 * RECENT_WEEKS) if due else None
        for number in due:
            assert rows is not None
            progress = _one_week(runner, number - due[0], len(due))
            progress("", 0, 0)
            self._score(number, rows, replace(runner, progress=progress))
            yield number
        runner.progress("Scoring weeks", len(due), len(due))

    @property
    def _baseline_days(self) -> int:
        calendar = self.history.state.calendar
        return (
            0
            if calendar.start is None or calendar.origin is None
            else max(calendar.start - calendar.origin, 0)
        )

    def _is_review(self, week: int) -> bool:
        """A term's last week closes only with a row on its last day, so the one before is reviewed too."""
        step = next(step for first, step in REVIEW_STEPS if week >= first)
        return week % step == 0 or (week + 1) % self.fixed["term"] < 2

    def _score(self, number: int, rows: "_RecentRows", runner: Runner) -> None:
        state, end = self.history.state, self.history.state.calendar.end(number)
        header, is_due = state.header, self._is_review(number)
        counts = 7 * number + self._baseline_days >= 7 * FEWEST_WEEKS
        week = Week(
            number,
            state.day_label(end - 1),
            end * DAY,
            counts / (7 * self.fixed["term"] + self._baseline_days),
            header,
        )
        scores = screened = week.screen(rows.case(end - 7 * RECENT_WEEKS, end))
        since = next(earlier for earlier in range(number, -1, -1) if self._is_review(earlier))
        if counts and (is_due or self._still_asking(scores, "suspect", since + 1).height):
            reviewed = week.review(rows.case(self.history.first, end), runner)
            header.alarms, header.leads = header.alarms + reviewed.alarms, header.leads + reviewed.leads
            scores = reviewed.scores.update(scores.select(*_PAIR, "suspect", "quick"), _PAIR)
        # An audit of a long history is slow to be sure of its last few days.
        if (quick := self._still_asking(screened, "quick", 0)).height:
            header.alarms = header.alarms + week.confirm(
                rows.case(end - 7 * FEWEST_WEEKS, end), quick, runner
            )
        state.scores = pl.concat([state.scores, scores])

    def _still_asking(self, scores: pl.DataFrame, mark: str, since: int) -> pl.DataFrame:
        """The pairs with this mark that have not had it too often. Each try is a chance of a false alarm."""
        tries = self.history.state.scores.filter(mark, since <= _WEEK).group_by(_PAIR).len()
        return scores.filter(mark).join(tries.filter(pl.col("len") >= TRIES), _PAIR, "anti")


def _one_week(runner: Runner, done: int, total: int) -> Progress:
    """A review's own stages all count as one week."""
    return lambda *_: runner.progress("Scoring weeks", done, total)


@dataclass
class _RecentRows:
    """The rows from one day on. Earlier ones are read only if a review asks for them."""

    scorer: Scorer
    first: int

    @cached_property
    def panel(self) -> Panel:
        return self.scorer.history.panel(self.first, self.scorer.history.last)

    @cached_property
    def costs(self) -> pl.DataFrame:
        costs = self.scorer.history.state.tables["costs"].sort(*NAMES, "time", "cost")
        return costs.unique([*NAMES, "time"], keep="first", maintain_order=True)

    def case(self, first: int, end: int) -> Case | None:
        scorer = self.scorer
        if first < self.first:
            self.first = first
            vars(self).pop("panel", None)
        frame = self.panel.frame.filter(first <= _DAY, end > _DAY).drop("day")
        # Errors show only beside their neighbours, so judging them file by file would depend on the cuts.
        frame = frame if scorer.fixed.get("reading", {}).get("keep_outliers") else without_errors(frame)
        panel = replace(self.panel, frame=frame)
        panel = join_products(panel, scorer.products) if scorer.products and frame.height else panel
        options = AuditOptions.parse({**scorer.fixed["audit"], "start": None})
        return form_case(panel, self.costs.filter(end > _DAY).drop("update", "day"), options)
