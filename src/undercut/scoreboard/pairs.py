"""Comparing what a method says about pairs of firms with the truth."""

from datetime import datetime

from undercut.audit.methods import stored_method
from undercut.core.results.audit import AuditResult
from undercut.core.results.base import Record
from undercut.core.results.firms import FirmPair
from undercut.scoreboard.draw import File
from undercut.scoreboard.world import Family

SHARE_SHOWN = 0.9
"""Missed polls, and moves that cancel between two polls, hide some copies. No bound need be higher."""
NAMING_STATUSES = ("finding", "follows")


class PairMarks(Record):
    """Each is null where it does not apply to the file or the method. `Score` says what they mean."""

    named: bool | None = None
    innocents_following: bool | None = None
    pairs_found: bool | None = None
    wrong_pairs: bool | None = None
    copiers_cleared: bool | None = None
    starts_covered: bool | None = None
    bounds_true: bool | None = None


def mark_pairs(result: AuditResult, file: File, family: Family = "firms") -> PairMarks:
    truth, said = file.truth, {(pair.leader, pair.follower): pair for pair in result.firms}
    copying = {(pair.leader, pair.follower): pair for pair in truth.copying or ()}
    bounds = [
        answer.bound >= min(pair.share, SHARE_SHOWN)
        for pair in (*copying.values(), *truth.answering)
        if pair.share is not None and (answer := said.get((pair.leader, pair.follower)))
    ]
    bounds_true = all(bounds) if bounds else None
    following = {names for names, pair in said.items() if str(pair.status) == "follows"}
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
        if pair.since and answer.status in NAMING_STATUSES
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
