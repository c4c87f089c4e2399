"""Scoring one week, from the rows up to its end alone.

Only the audit's own examination names a pair. A review is one of the whole history. In the weeks between
reviews, bets on the recent events say whether one is called for.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from undercut.audit.build import SideTables, build_case
from undercut.audit.case import Case
from undercut.audit.following import claims, scan
from undercut.audit.following.answers import MATCHES
from undercut.audit.following.claims import Hypothesis
from undercut.audit.following.constants import FEWEST_BLOCKS
from undercut.audit.following.decision import Decision, decide
from undercut.audit.following.examine import Examined, examine_firms
from undercut.audit.following.pairs import Firms, Meeting, Pair, find_meetings
from undercut.audit.following.shares import CHANCE, FIRST, FOLLOWED
from undercut.audit.following.views import PairContext, least_share
from undercut.audit.options import AuditOptions
from undercut.audit.timeline import DAY, WEEK
from undercut.audit.watch.constants import ALARM, BETS
from undercut.audit.watch.state import SCORES, StateHeader
from undercut.core.arrays import Floats
from undercut.core.errors import InputError
from undercut.core.results.firms import FirmPair
from undercut.core.results.watch import Alarm, Lead, names_of
from undercut.core.runner import Runner
from undercut.panel.model import Panel, SideTable

MOST_EVIDENCE = 1e30
"""It keeps the figures finite, and can only lower an e-value."""
EXAMPLES = 5
OUT_OF_VIEW_S = 2 * WEEK

_NO_RIVALS = {"unknown_client", "client_without_rivals", "no_rivals_in_radius"}
_NO_COSTS = {"side_file_matches_nothing", "side_file_misses_period"}
_TIMES = (scan.PERIOD, scan.RECENT)
"""The extents that only choose a time to begin, which the bettors do for themselves."""


def capital(days: Floats, followed: Floats, chance: Floats, least: float) -> float:
    """Of bettors who each begin with one unit on a different day, and gain only if the claim holds.

    An innocent follower answers at most `fair` of a block's rises on average, so none can expect to gain.
    """
    if len(days) == 0:
        return 0.0
    chance = np.maximum(chance, chance.mean())
    fair = chance + least * (1 - chance)
    gains = np.log1p(np.outer(BETS, followed / fair - 1))
    beginning = np.diff(days, prepend=days[0] - 1)
    logs = gains[:, ::-1].cumsum(axis=1)[:, ::-1].clip(max=2 * np.log(MOST_EVIDENCE))
    return float(np.exp(logs).mean(axis=0) @ beginning)


def e_value(stake: float, pair: Pair, hypothesis: Hypothesis) -> float:
    """The pair's `stake` for each day is shared among all the hypotheses from which this one was chosen."""
    if not pair.plan.ordered[hypothesis.window]:
        return 0.0
    blocks = pair.blocks(
        hypothesis.outcomes, hypothesis.window, None if hypothesis.extent in _TIMES else hypothesis.kept
    )
    won = capital(
        blocks[:, FIRST] // DAY, blocks[:, FOLLOWED], blocks[:, CHANCE], least_share(pair, hypothesis)
    )
    choices = np.count_nonzero(pair.plan.ordered) * MATCHES * (len(scan.EXTENTS) - len(_TIMES))
    choices *= len(pair.meetings) if hypothesis.extent == scan.ITEM else 1 + (hypothesis.extent == scan.LARGE)
    return min(won * stake / choices, MOST_EVIDENCE)


def _bet(stake: float, pair: Pair, decision: Decision, context: PairContext) -> float:
    return e_value(stake / context.tries, pair, decision.hypothesis)


def form_case(panel: Panel, costs: pl.DataFrame, options: AuditOptions) -> Case | None:
    """None if these rows hold no rivals to watch."""
    if panel.frame.is_empty():
        return None
    side = SideTables(costs=SideTable(costs, None, panel.reading) if costs.height else None)
    try:
        return replace(build_case(panel, options, side), outcome_only=True)
    except InputError as error:
        if error.code in _NO_COSTS:
            return form_case(panel, costs.clear(), options)
        if error.code in _NO_RIVALS:
            return None
        raise


class Scored(NamedTuple):
    scores: pl.DataFrame
    alarms: list[Alarm]
    leads: list[Lead]


@dataclass(frozen=True)
class Week:
    number: int
    last_day: str
    end: float
    stake: float
    """For each day, to be shared among the pairs."""
    header: StateHeader

    @property
    def reported(self) -> dict[Firms, str]:
        """The pairs named so far, as a "finding" or as one that "follows"."""
        leads = dict.fromkeys(map(names_of, self.header.leads), "follows")
        return leads | dict.fromkeys(map(names_of, self.header.alarms), "finding")

    def screen(self, case: Case | None) -> pl.DataFrame:
        """A pair is `suspect` if its recent events would make news, and `quick` if by answers in minutes."""
        if case is None:
            return SCORES.to_frame()
        meetings, reported, rows = find_meetings(case), self.reported, []
        for firms, own in meetings.by_firms.items():
            rows.append(row := self._row(firms, own))
            if row["rises"] < FEWEST_BLOCKS:
                continue
            pair, stake = Pair.of(own), self.stake / len(meetings.by_firms)
            found = scan.scan(pair, pair.plan.least)
            bets = [
                (e_value(stake, pair, one), bool(pair.plan.fast[one.window]))
                for one in claims.suspects(pair, found)
            ]
            row["evidence"], fast = max(bets, default=(0.0, False))
            if row["evidence"] >= ALARM and reported.get(firms) != "finding":
                rivals = meetings.rivals[firms[0]] | meetings.rivals[firms[1]]
                context = PairContext(len(meetings.by_firms), rivals, case.timeline, 0.0)
                decision = decide(pair, found, None, context)
                status = _named(decision.status, _bet(stake, pair, decision, context))
                row |= {"status": decision.status, "suspect": status not in (None, reported.get(firms))}
                row["quick"] = fast and decision.cause in (None, "unknown")
        return pl.DataFrame(rows, SCORES)

    def confirm(self, case: Case | None, quick: pl.DataFrame, runner: Runner) -> list[Alarm]:
        """Their bets have beaten other weeks. An audit of the last days must also beat other days."""
        reported = self.reported
        asked = {
            (one, other): e for one, other, e in quick.select("leader", "follower", "evidence").iter_rows()
        }
        if case is None or all(reported.get(firms) == "finding" for firms in asked):
            return []
        return [
            self._alarm(one.firms, asked[firms], case)
            for firms, one in examine_firms(case, find_meetings(case), runner).items()
            if firms in asked and reported.get(firms) != "finding" and one.firms.claim == "automated_agent"
        ]

    def review(self, case: Case | None, runner: Runner) -> Scored:
        if case is None or not (meetings := find_meetings(case)).by_firms:
            return Scored(SCORES.to_frame(), [], [])
        examined = examine_firms(case, meetings, runner, partial(_bet, self.stake / len(meetings.by_firms)))
        rows = [
            self._row(firms, meetings.by_firms[firms])
            | one.firms.model_dump(include={"status", "rises", "followed", "chance"})
            | {
                "reviewed": True,
                "evidence": one.e_value,
                "within_s": one.firms.delay_s and one.firms.delay_s[1],
            }
            for firms, one in examined.items()
        ]
        return Scored(
            pl.DataFrame(rows, SCORES),
            [self._alarm(one.firms, one.e_value, case) for one in self._news(examined, "finding")],
            [self._lead(one.firms) for one in self._news(examined, "follows")],
        )

    def _row(self, firms: Firms, meetings: list[Meeting]) -> dict[str, Any]:
        since = self.end - OUT_OF_VIEW_S
        return {
            "week": self.number,
            "leader": firms[0],
            "follower": firms[1],
            "evidence": 0.0,
            "rises": sum({id(one.leader): one.leader.rises for one in meetings}.values()),
            "in_view": any(
                min(one.leader.spans[-1, 1], one.follower.spans[-1, 1]) >= since for one in meetings
            ),
            "suspect": False,
            "quick": False,
            "reviewed": False,
        }

    def _news(self, examined: Mapping[Firms, Examined], status: str) -> list[Examined]:
        told = {firms for firms, said in self.reported.items() if said in (status, "finding")}
        return [
            one
            for firms, one in examined.items()
            if firms not in told and _named(one.firms.status, one.e_value) == status
        ]

    def _alarm(self, pair: FirmPair, evidence: float, case: Case) -> Alarm:
        assert pair.claim and pair.extent and pair.delay_s
        began = pair.timeline[0].start if pair.timeline else case.timeline.label(case.markets[0].start)
        checked = (
            "costs"
            if "costs" in pair.evidence
            else "third_firms"
            if "other_firms" in pair.evidence
            else "nothing"
        )
        return Alarm.model_validate(
            self._lead(pair).model_dump(exclude={"needed"})
            | pair.model_dump(include={"claim", "extent", "rises"})
            | {"followed": pair.followed or 0, "chance": pair.chance or 0, "within_s": pair.delay_s[1]}
            | {"since": pair.since.estimate if pair.since else began, "checked_against": checked}
            | {"evidence": evidence}
        )

    def _lead(self, pair: FirmPair) -> Lead:
        return Lead(
            leader=pair.leader,
            follower=pair.follower,
            raised=self.last_day,
            week=self.number,
            summary=pair.summary,
            needed=pair.needed
            or "More rises. One audit would call this a finding, but a watch looks many times.",
            examples=pair.examples[:: -(-len(pair.examples) // EXAMPLES) or 1],
        )


def _named(status: str, evidence: float) -> str | None:
    """A finding whose evidence is short of the line is a lead."""
    if status not in ("finding", "follows"):
        return None
    return status if evidence >= ALARM else "follows"
