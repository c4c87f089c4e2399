"""The answer that opens a report: its headline, figures and reasons, and what it does and does not cover."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from undercut.audit.following.wording import ceiling
from undercut.core.results.audit import AuditResult, MarketResult
from undercut.core.results.firms import FirmPair, Scope
from undercut.core.text import count
from undercut.panel.side_tables.products import who_matched
from undercut.report.audit import overview, rounds
from undercut.report.audit.firms import words
from undercut.report.audit.firms.level import vendors_in_brief
from undercut.report.audit.firms.rule import rule_of
from undercut.report.audit.words import (
    MARKETS_WITH,
    capital,
    clip,
    first_of,
    item_meaning,
    item_noun,
    market_name,
    name_of,
    radius_km,
    span,
    wait,
)
from undercut.report.document import Bullets, Cell, Tiles, filled
from undercut.report.formats import MISSING, listing, number, percent

MAX_REASONS = 4
MAX_NEEDS = 3
MAX_NAMED = 3
SCOPE_SECTION = "Scope, limits and terms"
MAX_NAMES = 8
MAX_FIRMS_CLEARED = 4
MAX_NOTES = 8
MAX_NAMES_IN_SECTION = 15

_NO_OFFENCE = "A finding calls for an explanation. It does not establish an agreement or an offence."
_NO_FORCE = "This holds only for the firms, dates and tests named here, and it has no legal force."
_NO_MARK = "Missing evidence earns no certificate, and is no mark against any firm."
_NO_FINDING = "This is no finding, but it bars a certificate."

Rows = list[tuple[str, Cell]]


class Answer(NamedTuple):
    headline: str
    verdict: str


def answer(result: AuditResult) -> Answer:
    headline, verdict = _answer(result)
    if not (compared_little(result) and (scope := result.scope)):
        return Answer(headline, verdict)
    some = f"Only {scope.items_compared:,} of" if scope.items_compared else "None of the"
    remedy = (
        "Reviewing more of the proposed matches would add to them."
        if result.reading.matches.get("review")
        else "If rivals have other names for the same products, Undercut can match them for you."
    )
    return Answer(
        headline, f"{some} {scope.items:,} {item_noun(result)}s could be compared. {remedy} {verdict}"
    )


def compared_little(result: AuditResult) -> bool:
    """Whether most items met no rival, in a file where the products' names may be why."""
    scope, reading = result.scope, result.reading
    named = reading.sellers > 1 and reading.products > reading.markets
    return bool(scope and named and 2 * scope.items_compared < scope.items)


def _answer(result: AuditResult) -> Answer:
    """Where a market moves in rounds, they come first, unless a finding or a certificate must."""
    on_pairs = _outcome_answer(result)
    if result.outcome != "inconclusive" or not (area := rounds.featured(result)):
        return on_pairs
    why = f"{on_pairs.headline}. {_NO_FINDING if _unsettled(result) else _NO_MARK}"
    said = f"{rounds.summary(result, area)} {rounds.NO_OFFENCE}"
    return Answer(rounds.headline(result, area), f"{said} The outcome rests on the pairs of firms: {why}")


def _outcome_answer(result: AuditResult) -> Answer:
    if result.outcome == "certificate":
        return Answer(
            _bound(result), f"{_whose(result)}{clip(result.reasons[0])} {_reach(result)}{_NO_FORCE}"
        )
    if findings := words.with_status(result, "finding"):
        return Answer(_who_follows_where(result, findings), f"{_strongest(findings)} {_NO_OFFENCE}")
    if result.vendors and vendors_decide(result):
        headline = "Prices are higher where rivals share a pricing vendor"
        return Answer(headline, f"{result.vendors.summary} {_NO_OFFENCE}")
    if others := other_findings(result):
        affected = sum(market.outcome == "findings" for market in result.markets)
        where = f" in {affected:,} of {len(result.markets):,} markets" if len(result.markets) > 1 else ""
        return Answer(f"Pricing calls for an explanation{where}", f"{clip(others[0])} {_NO_OFFENCE}")
    if following := words.with_status(result, "follows"):
        shared = words.shared_timetable(following[0]) if len(following) == 1 else ""
        why = f"both raise prices {shared}" if shared else "why is not settled"
        headline = f"{_who_follows_where(result, following)}, and {why}"
        return Answer(headline, f"{_strongest(following)} {_NO_FINDING}")
    if unsettled := _unsettled(result):
        closing = _NO_FINDING if unsettled[0].is_strong else _NO_MARK
        return Answer(_who_is_open(result, unsettled[0]), f"{_strongest(unsettled)} {closing}")
    open_level = any(market.level_tested or market.level.course for market in result.markets)
    decidable = result.firms or result.vendors or open_level
    headline = "The data are not enough to decide" if decidable else "There are no rivals to compare"
    return Answer(headline, f"{clip(result.reasons[0])} {_NO_MARK}")


def _unsettled(result: AuditResult) -> list[FirmPair]:
    pairs = [pair for pair in result.firms if pair.bars_certificate]
    return [pairs[at] for at in words.distinct(pairs)]


def quoted_pair(result: AuditResult) -> FirmPair | None:
    """The pair whose summary the verdict gives, if any."""
    if result.outcome == "inconclusive" and rounds.featured(result):
        return None
    pairs = words.with_status(result, "finding") if result.outcome == "findings" else _unsettled(result)
    return next(iter(pairs), None)


def subtitle(result: AuditResult) -> str:
    """A certificate's title says whom it is for, its dates, and how much of their pricing it covers."""
    if result.outcome != "certificate" or not (scope := result.scope):
        return ""
    bounded = _rests_on_following(result)
    firms = _firms_in(pair for pair in result.firms if pair.is_cleared or not bounded)
    if result.client:
        who = name_of(result, result.client)
    elif 0 < len(firms) <= MAX_NAMED:
        who = listing(sorted(name_of(result, firm) for firm in firms))
    else:
        who = count(len(firms), "firm") if firms else count(len(result.markets), "market")
    covered = (
        f" · covers {_floor(scope.covered)} of price changes" if bounded and scope.covered is not None else ""
    )
    return f"For {who} · {span(result.start, result.end)}{covered if bounded else ' · the price level only'}"


def _firms_in(pairs: Iterable[FirmPair]) -> set[str]:
    return {firm for pair in pairs for firm in (pair.leader, pair.follower)}


def _floor(share: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{math.floor(round(100 * share, 6))}%"


def _whose(result: AuditResult) -> str:
    """A client's certificate must not be read as clearing its rivals of following each other."""
    if not result.client or len({pair.leader for pair in result.firms}) <= 2:
        return ""
    return (
        f"{name_of(result, result.client)} was compared with its rivals, but they were not with each other. "
    )


def _reach(result: AuditResult) -> str:
    """A certificate for a small part of the file must not be read as clearing all of it."""
    if not (_rests_on_following(result) and (scope := result.scope)):
        return ""
    cleared, everyone = _firms_in(pair for pair in result.firms if pair.is_cleared), _firms_in(result.firms)
    everyone |= set(() if result.client else scope.never_compared)
    said = ""
    if cleared != everyone:
        who = sorted(name_of(result, firm) for firm in cleared)
        named = f" ({listing(who)})" if len(who) <= MAX_NAMED else ""
        said = f"It covers only {len(who):,} of the {len(everyone):,} firms{named}. "
    if 2 * scope.items_compared < scope.items and not compared_little(result):
        said += f"Only {scope.items_compared:,} of {scope.items:,} {item_noun(result)}s could be compared. "
    return said


def vendors_decide(result: AuditResult) -> bool:
    followed = any(pair.status == "finding" for pair in result.firms)
    return not followed and result.vendors is not None and result.vendors.outcome == "findings"


def _rests_on_following(result: AuditResult) -> bool:
    """Whether this is a certificate that cleared pairs have earned, and not the price level alone."""
    scope, constants = result.scope, result.parameters["following"]
    if result.outcome != "certificate" or not scope or not result.firms:
        return False
    if scope.covered is None:  # undercut-2 counted meetings
        return bool(scope.meetings_cleared >= constants["cleared_share"] * scope.meetings)
    least = min(scope.covered, scope.least_covered[1] if scope.least_covered else 1)
    return least >= constants["covered_share"] and all(pair.is_cleared or pair.thin for pair in result.firms)


def _bounded(result: AuditResult) -> list[FirmPair]:
    """The pairs that a certificate's bound covers."""
    return [pair for pair in result.firms if words.is_bounded(pair)] if _rests_on_following(result) else []


def _any_explained(result: AuditResult) -> bool:
    return any(pair.is_cleared and pair.cause for pair in result.firms)


def _most(pairs: Sequence[FirmPair]) -> float:
    return max(pair.bound for pair in pairs)


def _bound(result: AuditResult) -> str:
    bounded = _bounded(result)
    if not bounded:
        return "Nothing was found that independent pricing does not explain"
    said = f"at most {ceiling(_most(bounded))} of a rival's rises were followed"
    if _any_explained(result):
        return f"Innocent causes aside, {said}"
    return capital(said) if len(bounded) == len(result.firms) else f"Where the data can tell, {said}"


def _who_follows_where(result: AuditResult, pairs: Sequence[FirmPair]) -> str:
    place = words.only_item(result, pairs[0]) if len(pairs) == 1 else ""
    return _who_follows(result, pairs) + (f" in one {item_noun(result)}: {place}" if place else "")


def _who_follows(result: AuditResult, findings: Sequence[FirmPair]) -> str:
    leader, follower = words.names(result, findings[0])
    if findings[0].basket and len(findings) == 1:
        return f"{follower} follows {leader}' prices"
    references = {pair.basket or pair.leader: words.names(result, pair)[0] for pair in findings}
    leaders = list(references.values())
    followers = list(dict.fromkeys(name_of(result, pair.follower) for pair in findings))
    if len(findings) == 2 and set(leaders) == set(followers):
        return f"{follower} and {leader} follow each other's price rises"
    if len(leaders) == 1:
        return (
            f"{listing(followers, MAX_NAMED)} follow{'s' * (len(followers) == 1)} the price rises of {leader}"
        )
    if len(followers) == 1:
        return f"{follower} follows the price rises of {listing(leaders, MAX_NAMED)}"
    return f"{len(followers):,} firms follow a rival's price rises"


def _who_is_open(result: AuditResult, pair: FirmPair) -> str:
    leader, follower = words.names(result, pair)
    where = f" {words.part(pair)}" if pair.extent_share else ""
    if pair.basket:
        leader = "its rivals" if pair.is_strong else leader
    if pair.is_strong and (shared := words.shared_timetable(pair)):
        return f"{follower} and {leader} {'all' if pair.basket else 'both'} raise prices {shared}"
    return words.status(pair).headline.format(leader=leader, follower=follower, where=where)


def _strongest(pairs: Sequence[FirmPair]) -> str:
    opening = "The strongest such pair: " if len(pairs) > 1 else ""
    return opening + clip(pairs[0].summary)


def tiles(result: AuditResult) -> Tiles:
    """How often, how fast and since when; for a certificate, what it rules out and what that covers."""
    if result.outcome == "certificate":
        return Tiles([*_following_ruled_out(result), *_level_ruled_out(result)])
    named = words.with_status(result, "finding" if result.outcome == "findings" else "follows")
    if len(named) != 1:
        return Tiles([])
    (pair,) = named
    rule, (figure, what) = rule_of(result, pair), words.main_figure(pair)
    figures = [(percent(figure.estimate), what)]
    if pair.extent_share and figure is pair.share:
        figures.append((percent(pair.extent_share.estimate), words.part(pair)))
    if rule:
        figures.append((_floor(rule.share), f"of {count(rule.changes, 'change')} fit one rule"))
    figures.append((words.usual_delay(result, pair), "usual delay"))
    ends = {"estimated start": pair.since, "estimated end": pair.until}
    figures += [(capital(words.brief_day(one.estimate)), name) for name, one in ends.items() if one]
    if not (pair.since or pair.until or (rule and rule.partial)) and words.holds_throughout(pair):
        figures.append(("Throughout", "no start or end shows"))
    if pair.items > 1 and not (pair.extent_share or rule or pair.basket):
        figures.append((f"{pair.items:,}", f"{pair.item_noun}s compared"))
    return Tiles([figure for figure in figures if figure[0] != MISSING])


def _following_ruled_out(result: AuditResult) -> list[tuple[str, str]]:
    if not ((bounded := _bounded(result)) and (scope := result.scope)):
        return []
    reach = min(pair.longest_delay_s or 0 for pair in bounded)
    aside = ", innocent causes aside" * _any_explained(result)
    figures = [
        (f"At most {ceiling(_most(bounded))}", f"of rises followed{aside}"),
        (f"Up to {wait(result, reach)}", "of delay covered"),
    ]
    if scope.covered is not None:
        figures.append((_floor(scope.covered), "of price changes covered"))
    if len(bounded) < len(result.firms) or scope.covered is None:
        figures.append((f"{len(bounded):,} of {len(result.firms):,}", "pairs of firms covered"))
    return figures


def _level_ruled_out(result: AuditResult) -> list[tuple[str, str]]:
    """The loosest bound among the markets that have one."""
    levels = [market.level for market in result.markets]
    bounds = {
        "overcharge, on average": [one.overcharge_bound.at_most for one in levels if one.overcharge_bound],
        "to gain from a price cut": [one.gain_bound.at_most for one in levels if one.gain_bound],
    }
    return [
        (
            f"At most {percent(max(own), 1)}",
            what + f", in {len(own):,} of {len(levels):,} markets" * (len(own) < len(levels)),
        )
        for what, own in bounds.items()
        if own
    ]


def other_findings(result: AuditResult) -> list[str]:
    """Those on price levels and on how prices were decided, strongest first."""
    found = [result.vendors.summary] if result.vendors and result.vendors.outcome == "findings" else []
    for market in result.ranked():
        for flag in (flag for flag in market.flags if flag.is_finding and not flag.rival):
            # A flag with no p is about a seller, wherever it trades.
            place = (
                f"{market_name(result, market)}: " if len(result.markets) > 1 and flag.p is not None else ""
            )
            found.append(place + flag.summary)
    return list(dict.fromkeys(found))


def reasons(result: AuditResult) -> list[Bullets]:
    """What the verdict and the pairs leave unsaid, and the data that would settle an open audit."""
    if result.outcome == "findings":
        quoted = not any(pair.status == "finding" for pair in result.firms)
        following = words.with_status(result, "follows")
        return [
            Bullets(first_of(other_findings(result)[quoted:], MAX_REASONS), "Other findings"),
            Bullets(
                first_of([pair.summary for pair in following], MAX_NEEDS), "Following that is no finding"
            ),
            Bullets(_needs(following, ()), "What would settle it"),
        ]
    unsettled = _unsettled(result)
    quoted_reason = unsettled[0].summary if unsettled else result.reasons[0]
    on_pairs, others = _split_reasons(result)
    rest = [text for text in (*on_pairs, *others) if text != quoted_reason]
    if result.outcome == "inconclusive" and rounds.featured(result):
        rest = [*on_pairs[MAX_NAMED:], *others]  # the verdict quotes no reason, and the arrows give the pairs
    if result.outcome == "certificate":  # none of its conditions may be cut
        return [Bullets(rest)]
    # A product that has no rival asks for one, but that is not what holds up the firms that do meet.
    markets = [market for market in result.markets if market.coverage.pairs] or result.markets
    return [Bullets(first_of(rest, MAX_REASONS)), Bullets(_needs(unsettled, markets), "What would settle it")]


def _split_reasons(result: AuditResult) -> tuple[list[str], Sequence[str]]:
    """Those on the pairs that bar a certificate, with a count of them by status; and the others."""
    reasons, barring = _reasons_for_outcome(result), [pair for pair in result.firms if pair.bars_certificate]
    summaries = {pair.summary for pair in barring}
    quoted = list(takewhile(summaries.__contains__, reasons))
    if len(quoted) in (0, len(summaries)):
        return quoted, reasons[len(quoted) :]
    tally = [f"{pairs:,} “{status.badge.text}”" for status, pairs in words.tally(barring).items()]
    counted = f"In all, {len(barring):,} of {len(result.firms):,} pairs bar a certificate: {listing(tally)}."
    cleared = sum(pair.is_cleared for pair in result.firms)
    if undecided := len(result.firms) - len(barring) - cleared:
        counted += f" Of the others, {cleared:,} are cleared and {undecided:,} undecided."
    return [*quoted, counted], reasons[len(quoted) + 1 :]


def _reasons_for_outcome(result: AuditResult) -> Sequence[str]:
    """Without the last ones: the method ends with a reason for each gap that "Never compared" gives."""
    if not (result.firms and (scope := result.scope)):
        return result.reasons
    gaps = (scope.items_compared < scope.items) + bool(scope.never_compared)
    return result.reasons[: len(result.reasons) - gaps]


def _needs(unsettled: Sequence[FirmPair], markets: Sequence[MarketResult]) -> list[str]:
    of_markets = Counter(need for market in markets for need in market.needed)
    needs = [
        *(pair.needed for pair in unsettled if pair.needed),
        *(need for need, _ in of_markets.most_common()),
    ]
    return [clip(need) for need in dict.fromkeys(needs)][:MAX_NEEDS]


def scope_in_brief(result: AuditResult) -> Rows:
    """For the terminal, which has no later section to point to."""
    rows = [*main_scope(result, pointer=""), *further_scope(result)]
    return [row for row in rows if row[0] not in ("Firms never compared", "Sellers", "Products")]


def main_scope(result: AuditResult, pointer: str = f"; see “{SCOPE_SECTION}”") -> Rows:
    """What a reader of page one must know before relying on it."""
    scope = result.scope
    assert scope is not None
    rows = {
        "Client": overview.client(result),
        "Dates audited": overview.period(result),
        "Compared": _compared(result, scope),
        "Product matches": str(who_matched(result.reading.matches)) if result.reading.matches else "",
        "Cleared": _cleared(result, scope),
        "Too few rises to judge": _too_thin(result),
        "Never compared": _never_compared(result, scope, pointer),
        "Price level": overview.level_scope(result),
        "Shared vendor": result.vendors and vendors_in_brief(result.vendors),
        "Risk of error": _by_chance(result),
        "Notes": " ".join(first_of(result.notes, MAX_NOTES)) if notes_on_page_one(result) else "",
    }
    return filled(rows)


def notes_on_page_one(result: AuditResult) -> bool:
    """They say which part of the audit a side file leaves out, and what else a certificate does not cover."""
    return result.outcome == "certificate" or bool(result.side_readings)


def further_scope(result: AuditResult) -> Rows:
    rows = {
        **overview.subjects(result),
        "Firms never compared": _absent(result),
        "Market outcomes": _outcomes(result),
        "Timing": _timing(result),
        "Data": overview.rows_read(result.reading),
    }
    return filled(rows)


def _compared(result: AuditResult, scope: Scope) -> str:
    if not result.firms:
        return "No two rivals sold the same product in the same market at the same time."
    firms = _firms_in(result.firms)
    who = (
        listing(sorted(name_of(result, name) for name in firms))
        if len(firms) <= 3
        else f"{scope.firms:,} firms"
    )
    items = (
        ""
        if scope.items == 1
        else f", in {count(scope.items_compared, item_noun(result))} (each is {item_meaning(result)})"
    )
    text = f"{who}{items}."
    if scope.pairs_not_stored:
        text += (
            f" {scope.pairs_not_stored:,} of {count(scope.meetings, 'pair')} of outlets had too few rises to "
            "list alone, and count only towards their firms."
        )
    return text


def _cleared(result: AuditResult, scope: Scope) -> str:
    """What an audit that earned no certificate did settle."""
    if result.outcome != "inconclusive" or not (cleared := [one for one in result.firms if one.is_cleared]):
        return ""
    leaders: dict[str, list[str]] = defaultdict(list)
    for pair in sorted(cleared, key=lambda pair: (-pair.meetings, pair.leader)):  # chains before lone outlets
        leaders[pair.follower].append(name_of(result, pair.leader))
    still_open = {pair.follower for pair in result.firms if not pair.is_cleared}
    wholly = sorted(
        name_of(result, firm) for firm, own in leaders.items() if firm not in still_open and own[1:]
    )
    partly = [(firm, own) for firm, own in leaders.items() if firm in still_open or not own[1:]]
    parts = [f"{listing(wholly, MAX_NAMES)}, of following any rival compared"] if wholly else []
    parts += [
        f"{name_of(result, follower)}, of following {listing(own, MAX_NAMED)}"
        for follower, own in partly[:MAX_FIRMS_CLEARED]
    ]
    if rest := len(partly[MAX_FIRMS_CLEARED:]):
        parts.append(f"and {count(rest, 'more firm')} in firms.csv")
    barred = any(pair.bars_certificate for pair in result.firms)
    covered = (
        "" if barred or scope.covered is None else f", covering {_floor(scope.covered)} of price changes"
    )
    return f"{len(cleared):,} of {count(len(result.firms), 'pair')}{covered}: {'; '.join(parts)}."


def _too_thin(result: AuditResult) -> str:
    if result.outcome == "findings":
        return ""
    followers: dict[str, list[str]] = defaultdict(list)
    for pair in (pair for pair in result.firms if pair.thin):
        followers[pair.leader].append(name_of(result, pair.follower))
    parts = [
        f"{listing(sorted(own), MAX_NAMED)} follow{'s' * (len(own) == 1)} {name_of(result, leader)}"
        for leader, own in list(followers.items())[:MAX_NAMES]
    ]
    if rest := len(followers) - len(parts):
        parts.append(f"anyone follows {count(rest, 'more firm')}, named in firms.csv")
    others = sum(not (pair.thin or pair.is_cleared or pair.bars_certificate) for pair in result.firms)
    also = f" Also undecided: {count(others, 'pair')}, named in firms.csv." * bool(others)
    return f"Whether {'; whether '.join(parts)}.{also}" if parts else ""


def _never_compared(result: AuditResult, scope: Scope, pointer: str) -> str:
    parts = []
    if missing := scope.items - scope.items_compared:
        whose = f"{name_of(result, result.client)}'s " if result.client else ""
        fraction = missing / scope.items
        part = "under 1%" if fraction < 0.01 else "over 99%" if 0.99 < fraction < 1 else percent(fraction)
        lone = "outlet" if radius_km(result) and result.reading.products == 1 else item_noun(result)
        parts.append(f"{missing:,} of {whose}{count(scope.items, lone)} ({part}) met no rival.")
    if absent := sorted(name_of(result, name) for name in scope.never_compared):
        met = f"never met {'the client' if result.client else 'a rival'}"
        if len(absent) > MAX_NAMES:
            parts.append(f"{len(absent):,} firms {met}{pointer}.")
        else:
            parts.append(f"{listing(absent, MAX_NAMES)} {met}.")
    return " ".join(parts) if result.firms else ""


def _absent(result: AuditResult) -> str:
    """Those too many for page one."""
    absent = sorted(name_of(result, name) for name in (result.scope.never_compared if result.scope else ()))
    if len(absent) <= MAX_NAMES or not result.firms:
        return ""
    rest = " result.json names them all." if len(absent) > MAX_NAMES_IN_SECTION else ""
    return f"{listing(absent, MAX_NAMES_IN_SECTION)}.{rest}"


def _outcomes(result: AuditResult) -> str:
    if len(result.markets) == 1:
        return ""
    outcomes = Counter(market.outcome for market in result.markets)
    return listing([f"{outcomes[name]:,} {said}" for name, said in MARKETS_WITH.items() if outcomes[name]])


def _timing(result: AuditResult) -> str:
    steps = sorted(pair.resolution_s for pair in result.firms if pair.resolution_s > 1)
    if not steps:
        return ""
    whose = (
        "Prices" if len(steps) == len(result.firms) else f"For {count(len(steps), 'pair')} of firms, prices"
    )
    shortest, longest = wait(result, steps[0]), wait(result, steps[-1])
    step = longest if shortest == longest else f"{shortest} to {longest}"
    return f"{whose} were recorded in steps of {step}. Who moved first within one step cannot be seen."


def _by_chance(result: AuditResult) -> str:
    """One allowance covers following in the whole file; the rest is for the markets' price levels."""
    if result.outcome != "findings" or not result.expected_false_findings:
        return ""
    following = result.parameters["following"]["finding_level"] if result.firms else 0
    levels = round(result.expected_false_findings - following, 6)
    tested = sum(market.level_tested for market in result.markets)
    parts = [f"a finding of following in at most {percent(following)} of such audits"] if following else []
    if tested == 1:
        parts.append(f"a finding on the price level in at most {percent(levels, 1)} of such audits")
    elif tested:
        expected = f"{number(levels, 2)} of the {tested:,} markets tested"
        parts.append(f"findings on the price level in up to {expected}, on average")
    return f"If all firms competed, chance alone would give {', and '.join(parts)}."
