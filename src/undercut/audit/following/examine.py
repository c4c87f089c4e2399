"""Examining each firm against all its rivals, in batches that do not depend on the worker count."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from undercut.audit.case import Case
from undercut.audit.following import outlets, records
from undercut.audit.following.baskets import Basket, find_basket
from undercut.audit.following.constants import FEWEST_BLOCKS, IN_STEP_SHARE, RETEST_LEVEL, THIN_RISES
from undercut.audit.following.decision import Decision, decide
from undercut.audit.following.pairs import Firms, Meeting, Meetings, Pair
from undercut.audit.following.recent_rules import recent_rules
from undercut.audit.following.regression import MOST_ITEMS, Item, Regression, item_key, items_of
from undercut.audit.following.scan import scan
from undercut.audit.following.signatures import Signature, find_signature, signatures_on_any_rival, surest
from undercut.audit.following.views import PairContext
from undercut.audit.following.wording import Wording
from undercut.core.checkpoints import json_codec
from undercut.core.results.base import Record
from undercut.core.results.firms import Basis, FirmPair, PriceRule
from undercut.core.results.markets import PairResult
from undercut.core.runner import Runner

MEETINGS_PER_BATCH = 100
MOST_PAIRS_IN_DETAIL = 1_000
MOST_THIN_PAIRS_LISTED = 5_000
"""Past this many pairs of outlets too thin to test alone, only those that show following are listed."""
MOST_THIN_PAIRS = 20_000
"""Past this many, none is listed, and only findings are flagged."""
MOST_BYTES_KEPT = 250_000
"""A larger pair is made twice, since a chain's pairs with all its rivals would not fit in memory together."""
COMPLETE_RULE = 0.9
"""A rule on one rival that gives this share of a firm's changes leaves nothing for a basket to explain."""

CLOSELY_IN_STEP = 0.75
"""A basket must beat one rival that is in step this closely, or bystanders would be named with it."""

_OWN_FIELDS = {"leader", "items", "rises", "meetings", "match", "window_s"}
"""What a pair keeps when it takes its figures from a basket."""

Bet = Callable[[Pair, Decision, PairContext], float]
"""A watch's e-value, from the very events on which a pair was decided."""


class Examined(Record):
    """Meetings are named by their position among the two firms'."""

    firms: FirmPair
    rule: PriceRule | None
    outlets: dict[int, PairResult]
    leads: bool = False
    """The follower moves first."""
    in_step: float
    """In the part of the data where it is most surely high."""
    shows: frozenset[int]
    """Where a finding, or strong following, can be seen."""
    rests_on: frozenset[int] = frozenset()
    """For a basket, where its rule holds or, with none, where the following that is named shows."""
    cleared: list[bool]
    """Whether each meeting's own prices clear it."""
    strengths: list[float]
    """How surely each meeting's own prices show following, for ranking markets."""
    e_value: float = 0.0


@dataclass(frozen=True, slots=True)
class _Settings:
    tests: int
    fewest_rises_stored: float
    lists_what_shows: bool
    detail: bool
    words: Wording
    bet: Bet | None


@dataclass(frozen=True, slots=True)
class _Follower:
    firm: str
    meetings: Mapping[str, Sequence[Meeting]]
    """By leader."""
    rivals: Mapping[str, frozenset[str]]
    settings: _Settings


def is_brief(case: Case, meetings: Meetings) -> bool:
    """Whether thin pairs of outlets are too many even to be flagged, or to give their markets markers."""
    return case.outcome_only or bool(np.count_nonzero(meetings.rises < THIN_RISES) > MOST_THIN_PAIRS)


def examine_firms(
    case: Case, meetings: Meetings, runner: Runner, bet: Bet | None = None
) -> dict[Firms, Examined]:
    pairs = meetings.by_firms
    tests = int((np.bincount(meetings.table["firms"], meetings.rises) >= FEWEST_BLOCKS).sum())
    brief = is_brief(case, meetings)
    many = brief or np.count_nonzero(meetings.rises < THIN_RISES) > MOST_THIN_PAIRS_LISTED
    fewest = math.inf if case.outcome_only else THIN_RISES if many else 0
    detail = len(pairs) <= MOST_PAIRS_IN_DETAIL and not case.outcome_only
    settings = _Settings(
        max(tests, 1), fewest, not brief, detail, Wording(case.timeline, case.labels, case.item_noun), bet
    )
    by_follower: dict[str, dict[str, Sequence[Meeting]]] = defaultdict(dict)
    for (leader, follower), own in pairs.items():
        by_follower[follower][leader] = own
    tasks = [
        _Follower(firm, own, {one: meetings.rivals[one] for one in (firm, *own)}, settings)
        for firm, own in by_follower.items()
    ]
    done = runner.map(
        "Testing pairs", _examine_each, list(_batches(tasks)), json_codec(list[Examined]), in_python=True
    )
    found = {(one.firms.leader, one.firms.follower): one for one in chain.from_iterable(done)}
    return {firms: found[firms] for firms in pairs}


def _batches(tasks: Sequence[_Follower]) -> Iterator[list[_Follower]]:
    batch, meetings = [], 0
    for task in tasks:
        batch.append(task)
        meetings += sum(map(len, task.meetings.values()))
        if meetings >= MEETINGS_PER_BATCH:
            yield batch
            batch, meetings = [], 0
    if batch:
        yield batch


def _examine_each(tasks: Sequence[_Follower]) -> list[Examined]:
    return [examined for task in tasks for examined in _examine_follower(task)]


class _Reference(NamedTuple):
    """What a firm may be following: one rival, or a basket of them."""

    pair: Callable[[], Pair]
    signature: Signature | None
    basis: Basis
    rivals: tuple[str, ...]
    pass_through: float | None
    tries: int
    better: bool

    @classmethod
    def of(
        cls, basis: Basis, rivals: tuple[str, ...], meetings: Sequence[Meeting], pass_through: float | None,
        tries: int = 1, better: bool = True,
    ) -> "_Reference":  # fmt: skip
        pair = Pair.of(meetings)
        signature = find_signature(meetings, pair.leaders, pair.followers, pair.plan)
        small = pair.leaders.changes.nbytes + pair.followers.changes.nbytes <= MOST_BYTES_KEPT
        # A copy, so that what is computed for it goes when it has been examined.
        again = partial(replace, pair) if small else partial(Pair.of, meetings)
        return cls(again, signature, basis, rivals, pass_through, tries, better)

    @property
    def passed_on(self) -> float:
        return self.signature.passed_on if self.signature else 0.0

    def with_signature(self, by_rival: Mapping[str, Signature]) -> "_Reference":
        return self._replace(signature=surest([self.signature, by_rival.get(self.rivals[0])]))


def _examine_follower(task: _Follower) -> list[Examined]:
    items = items_of(chain(*task.meetings.values()))
    regression, shared = Regression.of(items), [item for item in items if len(item) > 1]
    references = [
        _Reference.of("rival", (leader,), own, regression.pass_through(leader))
        for leader, own in task.meetings.items()
    ]
    passed_on = sum(one.passed_on for one in references)
    if not any(
        one.signature and one.signature.exact and one.signature.p <= RETEST_LEVEL**2 for one in references
    ):
        found = signatures_on_any_rival(shared[:MOST_ITEMS])
        references = [one.with_signature(found) for one in references]
    # A run in one item would say less than a signature that already shows following.
    runs = recent_rules(items)
    references = [
        one if one.signature and one.signature.shows_following(passed_on) else one.with_signature(runs)
        for one in references
    ]
    alone = {one.rivals[0]: _examine(task, one, passed_on) for one in references}
    explained = any(
        one.rule and one.rule.share >= COMPLETE_RULE and not one.rule.partial for one in alone.values()
    )
    answered = {leader for leader, one in alone.items() if one.firms.repetition or one.firms.follows}
    # A rival that follows this firm would make any basket seem to explain it.
    followers = {leader for leader, one in alone.items() if one.leads and one.in_step >= CLOSELY_IN_STEP}
    if not explained and (basket := find_basket(regression, shared, answered, followers)):
        alone |= _judge_basket(task, basket, shared, alone)
    return list(alone.values())


def _judge_basket(
    task: _Follower, basket: Basket, items: Sequence[Item], alone: Mapping[str, Examined]
) -> dict[str, Examined]:
    """The pairs with its rivals, if it says more than they do alone."""
    combined = _Reference.of(*basket)
    together = _examine(task, combined, combined.passed_on)
    if not _explains_more(together, [alone[leader] for leader in basket.rivals]):
        return {}
    # What one outlet of a chain does says nothing of rivals that only its other outlets meet.
    met = basket.rivals_at(items, together.rests_on) if together.rests_on else basket.rivals
    if met != basket.rivals:
        narrower = basket.among(items, met)
        judged = _judge_basket(task, narrower, items, alone) if narrower else {}
        if judged or any(alone[leader].firms.bars_certificate for leader in met):
            return judged
    shows = {item_key(basket.meetings[at]) for at in together.shows}
    return {leader: _through_basket(alone[leader], together, task.meetings[leader], shows) for leader in met}


def _examine(task: _Follower, reference: _Reference, passed_on: float) -> Examined:
    settings, pair, is_basket = task.settings, reference.pair(), reference.basis != "rival"
    meetings = pair.meetings
    timeline, found = settings.words.timeline, scan(pair, pair.plan.least)
    rivals = task.rivals[task.firm].union(*(task.rivals[one] for one in reference.rivals))
    context = PairContext(
        settings.tests, rivals, timeline, passed_on, reference.pass_through, reference.tries, reference.better
    )
    decision = decide(pair, found, reference.signature, context)
    shown, rule = records.shown_rises(pair, decision), None
    firms = records.firm_record(pair, decision, shown, settings.tests, timeline, settings.detail)
    # A rule between two firms whose order is unknown could as well be written the other way round.
    named = decision.status in ("finding", "follows") or (is_basket and decision.status == "moves_together")
    if decision.rule and named:
        rule = records.rule_record(pair, decision.rule, reference.basis, reference.rivals, timeline)
        rule = rule.model_copy(update={"summary": settings.words.rule(rule, firms.items)})
    if is_basket:
        firms = firms.model_copy(update={"basis": reference.basis, "basket": reference.rivals})
        # The regression chose these rivals, though none of the four bases may be the one that is followed.
        looks_so = decision.status == "undecided" and decision.views.in_step.low > IN_STEP_SHARE
        if looks_so and decision.views.order != "before":
            firms = firms.model_copy(update={"follows": True, "thin": False, "bound": 1.0})
    firms = firms.model_copy(
        update=settings.words.sentences(firms, rule, decision.costed, pair.history_s)
        | {"item_noun": settings.words.item}
    )
    shares = outlets.own_shares(pair, decision, shown)
    shows = set(outlets.where_it_shows(pair, decision, shares))
    stored = {
        at for at, meeting in enumerate(meetings) if meeting.leader.rises >= settings.fewest_rises_stored
    }
    stored |= shows if settings.lists_what_shows else set()
    return Examined(
        firms=firms,
        rule=rule,
        outlets=outlets.outlet_records(
            pair, decision, shown, firms, found, [] if is_basket else sorted(stored), shows
        ),
        leads=decision.views.order == "before",
        in_step=decision.views.in_step.estimate,
        shows=frozenset(shows),
        rests_on=frozenset(_rests_on(pair, decision, shows) if is_basket and named else ()),
        cleared=outlets.cleared_alone(pair, decision),
        strengths=outlets.strengths(pair, decision, shares),
        e_value=settings.bet(pair, decision, context) if settings.bet else 0.0,
    )


def _rests_on(pair: Pair, decision: Decision, shows: set[int]) -> set[int]:
    if decision.rule:
        return set(pair.followers.members()[decision.rule.kept].tolist())
    return shows.intersection(pair.triggers.targets[decision.hypothesis.kept].tolist())


def gravity(pair: FirmPair) -> int:
    """How much a pair's status says against it."""
    return (
        ("moves_together", "follows", "finding").index(pair.status) + 2
        if pair.is_strong
        else pair.bars_certificate
    )


def _explains_more(together: Examined, alone: Sequence[Examined]) -> bool:
    """Whether a basket's rule fits clearly more changes than any one rival's, or its status is graver."""
    best = max((one.in_step for one in alone if one.firms.is_strong), default=0.0)
    if best >= CLOSELY_IN_STEP and together.in_step <= best:
        return False
    fitted = max((one.rule.fitted for one in alone if one.rule), default=0)
    if together.rule and together.rule.fitted * COMPLETE_RULE > fitted:
        return True
    return not any(one.firms.status in ("finding", "follows") for one in alone) and gravity(
        together.firms
    ) > max(gravity(one.firms) for one in alone)


def _through_basket(
    own: Examined, together: Examined, meetings: Sequence[Meeting], shows: set[tuple[str, int]]
) -> Examined:
    if gravity(own.firms) > gravity(together.firms):
        return own.model_copy(update={"rule": together.rule or own.rule})
    firms = together.firms.model_copy(update=own.firms.model_dump(include=_OWN_FIELDS))
    showing = frozenset(at for at, meeting in enumerate(meetings) if item_key(meeting) in shows)
    strength = max(together.strengths)
    return Examined(
        firms=firms,
        rule=together.rule,
        outlets={at: outlets.restated(one, firms, at in showing) for at, one in own.outlets.items()},
        in_step=together.in_step,
        shows=showing,
        cleared=[False] * len(meetings),
        strengths=[max(one, strength * (at in showing)) for at, one in enumerate(own.strengths)],
        e_value=together.e_value,
    )
